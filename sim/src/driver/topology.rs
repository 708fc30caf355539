//! The sysfs files that describe one CPU node and one GPU node.

use super::GPU_ID;
use crate::config::Config;

pub const NODES: [&str; 2] = ["0", "1"];
pub const RENDER_MINOR: u64 = 128;
pub const VRAM_BYTES: u64 = 16 << 30;

const FIRST_SIMD_ID: u64 = 1 << 31;
const DOORBELLS_64_BIT: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;
/// Keeps pinned host memory at its own address.
const SHARED_VIRTUAL_MEMORY: u64 = 1 << 27;
/// Makes the runtime list its code objects and listen for traps.
const DEBUG_FIRMWARE: u64 = 1 << 29;

/// The part of a path below the topology's root.
pub fn relative(path: &[u8]) -> Option<&str> {
    let roots: [&[u8]; 2] = [b"/sys/devices/virtual/kfd/kfd/topology/", b"/sys/class/kfd/kfd/topology/"];
    str::from_utf8(roots.into_iter().find_map(|root| path.strip_prefix(root))?).ok()
}

pub fn file(config: &Config, path: &str) -> Option<String> {
    let parts: Vec<&str> = path.split('/').filter(|part| !part.is_empty()).collect();
    let properties = match parts[..] {
        ["generation_id"] => return Some("1\n".to_owned()),
        ["nodes", "0", "gpu_id"] => return Some("0\n".to_owned()),
        ["nodes", "1", "gpu_id"] => return Some(format!("{GPU_ID}\n")),
        ["system_properties"] => vec![("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)],
        ["nodes", "0", "properties"] => cpu(),
        ["nodes", "1", "properties"] => gpu(config),
        ["nodes", "0", "mem_banks", "0", "properties"] => bank(0, host_memory_bytes()),
        ["nodes", "1", "mem_banks", "0", "properties"] => bank(1, VRAM_BYTES),
        ["nodes", "0", "io_links", "0", "properties"] => link(0, 1),
        ["nodes", "1", "io_links", "0", "properties"] => link(1, 0),
        ["nodes", "1", "caches", "0", "properties"] => cache(1, 32),
        ["nodes", "1", "caches", "1", "properties"] => cache(2, 4096),
        _ => return None,
    };
    Some(properties.into_iter().map(|(key, value)| format!("{key} {value}\n")).collect())
}

type Properties = Vec<(&'static str, u64)>;

fn system_value(name: i32) -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) }.max(1) as u64
}

fn host_memory_bytes() -> u64 {
    system_value(libc::_SC_PHYS_PAGES) * system_value(libc::_SC_PAGESIZE)
}

fn cpu() -> Properties {
    vec![
        ("cpu_cores_count", system_value(libc::_SC_NPROCESSORS_ONLN)),
        ("simd_count", 0),
        ("mem_banks_count", 1),
        ("caches_count", 0),
        ("io_links_count", 1),
        ("cpu_core_id_base", 0),
        ("max_engine_clk_ccompute", 1000),
    ]
}

fn gpu(config: &Config) -> Properties {
    let facts = config.target.facts();
    let paired = u64::from(facts.paired_units);
    let units = u64::from(config.compute_units);
    let simds = u64::from(facts.simds) / paired;
    // Code built for `sramecc+`, as some libraries are, loads only on a device that has it.
    let ecc = if facts.has_sram_ecc { SRAM_ECC } else { 0 };
    vec![
        ("cpu_cores_count", 0),
        ("simd_count", units * simds),
        ("mem_banks_count", 1),
        ("caches_count", 2),
        ("io_links_count", 1),
        ("simd_id_base", FIRST_SIMD_ID),
        ("max_waves_per_simd", facts.waves_per_simd.into()),
        ("lds_size_in_kb", (facts.max_workgroup_lds_bytes >> 10).into()),
        ("num_gws", 64),
        ("wave_front_size", config.target.default_wave_size().lanes().into()),
        ("array_count", paired),
        ("simd_arrays_per_engine", paired),
        ("cu_per_simd_array", units / paired),
        ("simd_per_cu", simds),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", config.target.driver_version().into()),
        ("vendor_id", 0x1002),
        // A known id would override the target.
        ("device_id", 0xffff),
        ("location_id", 0x100),
        ("domain", 0),
        ("drm_render_minor", RENDER_MINOR),
        // With none the runtime divides by zero. Their queues are refused, so it copies with kernels.
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", crate::clock::TICKS_PER_SECOND / 1_000_000),
        // Later firmware reclaims scratch asynchronously.
        ("fw_version", 20),
        ("capability", DOORBELLS_64_BIT | SHARED_VIRTUAL_MEMORY | DEBUG_FIRMWARE | ecc),
        ("unique_id", GPU_ID.into()),
        ("num_xcc", 1),
    ]
}

fn bank(heap_type: u64, bytes: u64) -> Properties {
    vec![("heap_type", heap_type), ("size_in_bytes", bytes), ("flags", 0), ("width", 64), ("mem_clk_max", 1000)]
}

/// PCIe, with atomics.
fn link(from: u64, to: u64) -> Properties {
    vec![("type", 2), ("node_from", from), ("node_to", to), ("weight", 20), ("flags", 1)]
}

fn cache(level: u64, kibibytes: u64) -> Properties {
    vec![
        ("processor_id_low", FIRST_SIMD_ID),
        ("level", level),
        ("size", kibibytes),
        ("cache_line_size", 128),
        ("type", 9),
    ]
}
