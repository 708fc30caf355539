//! The sysfs files that describe one CPU node, and a node for each GPU after it.

use crate::config::Config;
use crate::device::{GLOBAL_BARRIERS, gpu_id};

pub const FIRST_RENDER_MINOR: u64 = 128;

const HOST_HEAP: u64 = 0;
/// VRAM that the host and peers can reach.
const PUBLIC_HEAP: u64 = 1;
const PCIE: u64 = 2;
const XGMI: u64 = 11;
/// In megabytes a second.
const BANDWIDTH: u64 = 64_000;
/// Libraries look a GPU up among the machine's PCI devices, and must not find another in its place.
const PCI_DOMAIN: u64 = 0x5a11;

// Bits of `capability`.
const DOORBELLS_64_BIT: u64 = 2 << 12;
const SRAM_ECC: u64 = 1 << 26;
/// Keeps pinned host memory at its own address.
const SHARED_VIRTUAL_MEMORY: u64 = 1 << 27;
/// Makes the runtime list its code objects and listen for traps.
const DEBUG_FIRMWARE: u64 = 1 << 29;

/// Paths and their contents.
pub type Files = Vec<(String, String)>;
type Properties = Vec<(&'static str, u64)>;

struct Node {
    gpu_id: u32,
    properties: Properties,
    bank: Properties,
    caches: Vec<Properties>,
    links: Vec<Properties>,
}

pub fn files(config: &Config) -> Files {
    let text = |properties: Properties| properties.into_iter().map(|(key, value)| format!("{key} {value}\n")).collect();
    let system = vec![("platform_oem", 0), ("platform_id", 0), ("platform_rev", 0)];
    let mut files = vec![
        ("module/initstate".to_owned(), "live\n".to_owned()),
        ("kfd/topology/generation_id".to_owned(), "1\n".to_owned()),
        ("kfd/topology/system_properties".to_owned(), text(system)),
    ];
    let nodes = std::iter::once(cpu(config)).chain((0..config.gpus).map(|index| gpu(config, index)));
    for (number, mut node) in nodes.enumerate() {
        let folder = format!("kfd/topology/nodes/{number}");
        let [caches, links] = [node.caches.len(), node.links.len()].map(|count| count as u64);
        node.properties.extend([("mem_banks_count", 1), ("caches_count", caches), ("io_links_count", links)]);
        files.push((format!("{folder}/gpu_id"), format!("{}\n", node.gpu_id)));
        files.push((format!("{folder}/properties"), text(node.properties)));
        for (kind, parts) in [("mem_banks", vec![node.bank]), ("caches", node.caches), ("io_links", node.links)] {
            let file = |(index, properties)| (format!("{folder}/{kind}/{index}/properties"), text(properties));
            files.extend(parts.into_iter().enumerate().map(file));
        }
    }
    files
}

fn system_value(name: i32) -> u64 {
    // SAFETY: `sysconf` has no preconditions.
    unsafe { libc::sysconf(name) }.max(1) as u64
}

fn host_memory_bytes() -> u64 {
    system_value(libc::_SC_PHYS_PAGES) * system_value(libc::_SC_PAGESIZE)
}

fn cpu(config: &Config) -> Node {
    Node {
        gpu_id: 0,
        properties: vec![
            ("cpu_cores_count", system_value(libc::_SC_NPROCESSORS_ONLN)),
            ("simd_count", 0),
            ("cpu_core_id_base", 0),
            ("max_engine_clk_ccompute", 1000),
        ],
        bank: bank(HOST_HEAP, host_memory_bytes()),
        caches: Vec::new(),
        links: (1..=config.gpus as u64).map(|node| link(0, node)).collect(),
    }
}

fn gpu(config: &Config, index: usize) -> Node {
    let node = index as u64 + 1;
    let first_simd = (1 << 31) + ((index as u64) << 20);
    Node {
        gpu_id: gpu_id(index),
        properties: gpu_properties(config, index, first_simd),
        bank: bank(PUBLIC_HEAP, config.card.vram_bytes),
        caches: vec![cache(first_simd, 1, 32), cache(first_simd, 2, 4096)],
        links: (0..=config.gpus as u64).filter(|other| *other != node).map(|other| link(node, other)).collect(),
    }
}

fn gpu_properties(config: &Config, index: usize, first_simd: u64) -> Properties {
    let facts = config.target.facts();
    let paired = u64::from(facts.paired_units);
    let units = u64::from(config.card.compute_units);
    let simds = u64::from(facts.simds) / paired;
    // Code built for `sramecc+`, as some libraries are, loads only on a device that has it.
    let ecc = if facts.has_sram_ecc { SRAM_ECC } else { 0 };
    vec![
        ("cpu_cores_count", 0),
        ("simd_count", units * simds),
        ("simd_id_base", first_simd),
        ("max_waves_per_simd", facts.waves_per_simd.into()),
        ("lds_size_in_kb", (facts.max_workgroup_lds_bytes >> 10).into()),
        ("num_gws", GLOBAL_BARRIERS as u64),
        ("wave_front_size", config.target.default_wave_size().lanes().into()),
        ("array_count", paired),
        ("simd_arrays_per_engine", paired),
        ("cu_per_simd_array", units / paired),
        ("simd_per_cu", simds),
        ("max_slots_scratch_cu", 32),
        ("gfx_target_version", config.target.driver_version().into()),
        ("vendor_id", 0x1002),
        ("device_id", config.card.pci_id.into()),
        // Each has a PCI bus of its own.
        ("location_id", (index as u64 + 1) << 8),
        ("domain", PCI_DOMAIN),
        ("drm_render_minor", FIRST_RENDER_MINOR + index as u64),
        // With none the runtime divides by zero. Their queues are refused, so it copies with kernels.
        ("num_sdma_engines", 2),
        ("num_sdma_xgmi_engines", 0),
        ("num_sdma_queues_per_engine", 8),
        ("num_cp_queues", 24),
        ("max_engine_clk_fcompute", crate::clock::TICKS_PER_SECOND / 1_000_000),
        // Later firmware reclaims scratch asynchronously.
        ("fw_version", 20),
        ("capability", DOORBELLS_64_BIT | SHARED_VIRTUAL_MEMORY | DEBUG_FIRMWARE | ecc),
        ("unique_id", gpu_id(index).into()),
        ("hive_id", (config.gpus > 1).into()),
        ("num_xcc", 1),
    ]
}

fn bank(heap_type: u64, bytes: u64) -> Properties {
    vec![("heap_type", heap_type), ("size_in_bytes", bytes), ("flags", 0), ("width", 64), ("mem_clk_max", 1000)]
}

/// PCIe with atomics to the host, and XGMI between GPUs.
fn link(from: u64, to: u64) -> Properties {
    let (kind, weight) = if from == 0 || to == 0 { (PCIE, 20) } else { (XGMI, 15) };
    vec![
        ("type", kind),
        ("node_from", from),
        ("node_to", to),
        ("weight", weight),
        ("flags", 1),
        ("min_bandwidth", BANDWIDTH),
        ("max_bandwidth", BANDWIDTH),
    ]
}

fn cache(first_simd: u64, level: u64, kibibytes: u64) -> Properties {
    vec![("processor_id_low", first_simd), ("level", level), ("size", kibibytes), ("cache_line_size", 128), ("type", 9)]
}
