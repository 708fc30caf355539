use std::fs;
use std::io::Write;

use consan_harness::{Build, Config, assemble, succeed, tool};

use super::*;

fn fixture() -> Build {
    Build::fixture("objects/kernels.hip")
}

fn bytes(build: Build) -> Vec<u8> {
    fs::read(build.compile()).unwrap()
}

fn named<'a>(object: &'a CodeObject, name: &str) -> &'a Kernel {
    object.kernels().iter().find(|kernel| demangle(&kernel.name).contains(name)).unwrap()
}

/// A kernel as people write them in assembly: no `.size`, and a note of its own.
fn assembly_kernel(name: &str, threads: u32) -> String {
    format!(
        ".globl {name}\n.p2align 8\n.type {name},@function\n{name}: s_nop 0\n s_endpgm
        .rodata\n.p2align 6\n.amdhsa_kernel {name}
        .amdhsa_next_free_vgpr 4\n.amdhsa_next_free_sgpr 8\n.amdhsa_accum_offset 4\n.end_amdhsa_kernel
        .amdgpu_metadata\n{{amdhsa.version: [1, 0], amdhsa.kernels: [{{.name: {name}, .symbol: {name}.kd, \
        .max_flat_workgroup_size: {threads}, .kernarg_segment_size: 24, .kernarg_segment_align: 8, \
        .group_segment_fixed_size: 0, .private_segment_fixed_size: 0, .wavefront_size: 64, .sgpr_count: 8, \
        .vgpr_count: 4}}]}}\n.end_amdgpu_metadata\n"
    )
}

#[test]
fn kernels_and_metadata_are_read_from_versions_4_to_6() {
    for version in 4..=6 {
        let bytes = bytes(fixture().code_object().flags(&format!("-mcode-object-version={version}")));
        let object = CodeObject::parse(&bytes).unwrap();
        assert_eq!((object.target(), object.kernels().len()), (Target::Gfx942, 3));

        let reverse = named(&object, "reverse");
        assert_eq!(object.kernel_at_descriptor(reverse.descriptor_address), Some(reverse));
        assert_eq!(object.function_at(reverse.entry + 8).unwrap().name, "reverse");
        let metadata = object.metadata(reverse).unwrap();
        assert_eq!((metadata.max_workgroup_size, metadata.multigrid_sync_offset), (256, None));

        // An indirect call may need every hidden argument.
        let metadata = object.metadata(named(&object, "indirect<3>")).unwrap();
        assert_eq!(metadata.multigrid_sync_offset, Some(8 + if version == 4 { 48 } else { 88 }));
        assert!(metadata.has_dynamic_stack || version == 4);
    }
}

#[test]
fn function_tables_are_found_through_relocations() {
    let bytes = bytes(fixture().code_object());
    let object = CodeObject::parse(&bytes).unwrap();
    let callees = symbols::relocated_pointers(&object.file).into_iter().filter_map(|target| object.function_at(target));
    assert_eq!(callees.map(|function| demangle(function.name)).collect::<Vec<_>>(), ["twice(int)"; 2]);
}

#[test]
fn inlined_frames_have_columns_and_declaration_lines() {
    for flags in ["", "-gdwarf-4", "-gz=zlib"] {
        let bytes = bytes(fixture().code_object().flags(flags));
        let object = CodeObject::parse(&bytes).unwrap();
        let function = object.function_at(named(&object, "reverse").entry).unwrap();
        let mut stacks = (0..function.size / 4).map(|word| object.frames(function.start + 4 * word));
        let frames = stacks.rfind(|frames| frames.first().is_some_and(|frame| frame.line == 5)).unwrap();
        let places: Vec<_> = frames.iter().map(|f| (f.function.as_str(), f.line, f.column, f.function_line)).collect();
        assert_eq!(places, [("put(int*, int)", 5, 21, 4), ("reverse", 10, 3, 8)], "{flags}");
        assert!(frames.iter().all(|frame| frame.file.ends_with("/objects/kernels.hip")));
    }
}

#[test]
fn without_debug_information_nothing_is_named() {
    let bytes = bytes(fixture().code_object().flags("-g0"));
    let object = CodeObject::parse(&bytes).unwrap();
    let kernel = named(&object, "reverse");
    assert_eq!((object.frames(kernel.entry), object.lds_variables(kernel)), (vec![], vec![]));
}

#[test]
fn lds_variables_lie_where_the_compiler_puts_them() {
    // The offsets of the kernel's `ds_` instructions under clang 19 and 22.
    let expected = [
        ("widest", 0, 800),
        ("first", 800, 256),
        ("second", 1056, 256),
        ("odd", 1312, 18),
        ("flag", 1330, 1),
        ("count", 1332, 4),
    ];
    for config in Config::each_toolchain().chain([Config { level: "-O0", ..Config::default() }]) {
        let bytes = bytes(fixture().config(config).code_object());
        let object = CodeObject::parse(&bytes).unwrap();
        let variables = object.lds_variables(named(&object, "variables"));
        let found: Vec<_> = variables.iter().map(|v| (v.name.as_str(), v.start, v.bytes)).collect();
        assert_eq!(found, expected, "{config}");
    }
}

#[test]
fn lds_variables_that_do_not_add_up_stay_unnamed() {
    let source = "#include <hip/hip_runtime.h>
        __shared__ int elsewhere[99];
        extern \"C\" __global__ void mixed(int* p) {
          __shared__ int here[8];
          here[p[0]] = elsewhere[p[1]] = 1;
          p[0] = here[p[2]] + elsewhere[p[3]];
        }";
    let bytes = bytes(Build::text("mixed.hip", source).code_object());
    let object = CodeObject::parse(&bytes).unwrap();
    assert_eq!(object.lds_variables(&object.kernels()[0]), []);
}

#[test]
fn assembly_kernels_have_no_size_and_a_note_each() {
    let bytes = assemble("gfx90a", &[assembly_kernel("first", 64), assembly_kernel("second", 512)]);
    let object = CodeObject::parse(&bytes).unwrap();
    let threads = object.kernels().iter().map(|kernel| object.metadata(kernel).unwrap().max_workgroup_size);
    assert_eq!(threads.collect::<Vec<_>>(), [64, 512]);
    let functions: Vec<_> = object.functions().map(|function| (function.name, function.size)).collect();
    assert_eq!(functions, [("first", 256), ("second", 8)]);
}

#[test]
fn another_target_is_named_beside_the_supported_ones() {
    let error = CodeObject::parse(&assemble("gfx1030", &["s_endpgm".into()])).err().unwrap();
    assert!(matches!(error, ObjectError::UnsupportedTarget(_)));
    assert!(error.to_string().contains("gfx1030") && error.to_string().contains("gfx1201"), "{error}");
}

#[test]
fn a_clone_reads_back_and_disassembles() {
    let bytes = bytes(fixture().code_object());
    let object = CodeObject::parse(&bytes).unwrap();
    let kernel = named(&object, "reverse");
    let code = [0xbf80_0005u32, 0xbf81_0000].map(u32::to_le_bytes).concat();
    let clone = object.write_clone(kernel, kernel.descriptor, &code);

    let reread = CodeObject::parse(&clone).unwrap();
    let [copy] = reread.kernels() else { panic!("a clone has one kernel") };
    assert_eq!((&copy.name, copy.entry % 256, reread.target()), (&kernel.name, 0, object.target()));
    assert_eq!(copy.descriptor[24..], kernel.descriptor[24..]);
    assert!(reread.code_at(copy.entry).unwrap().starts_with(&code));

    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(&clone).unwrap();
    let listing = succeed(tool("llvm-objdump-22").arg("-d").arg(file.path()));
    assert!(listing.contains("<reverse>:\n\ts_nop 5"), "{listing}");
    let headers = tool("llvm-readelf-22").arg("--all").arg(file.path()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&headers.stderr), "");
}

#[test]
fn every_container_gives_the_same_kernels() {
    let two_targets = "--offload-arch=gfx1201 -g0";
    for config in Config::each_toolchain() {
        for kind in ["", "--offload-compress", "--cuda-device-only -c", "--cuda-device-only -c --offload-compress"] {
            let file = bytes(fixture().config(config).flags(two_targets).flags(kind));
            assert_eq!(processors(&file).unwrap(), ["gfx1201", "gfx942"], "{config} {kind}");
            for image in images(&file).unwrap() {
                let bytes = image.load().unwrap();
                let object = CodeObject::parse(&bytes).unwrap();
                assert_eq!((object.target(), object.kernels().len()), (image.target().unwrap(), 3));
            }
        }
    }
}

fn plain_bundle(object: &[u8]) -> Vec<u8> {
    let id = b"hipv4-amdgcn-amd-amdhsa--gfx942:xnack-";
    let fields = [1, 4096, object.len() as u64, id.len() as u64].map(u64::to_le_bytes).concat();
    let mut bundle = [b"__CLANG_OFFLOAD_BUNDLE__".as_slice(), &fields, id].concat();
    bundle.resize(4096, 0);
    bundle.extend(object);
    bundle
}

fn compressed_bundle(version: u8, is_zstd: bool, plain: &[u8], claimed: u64) -> Vec<u8> {
    let stream = if is_zstd {
        zstd::encode_all(plain, 1).unwrap()
    } else {
        let mut encoder = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(plain).unwrap();
        encoder.finish().unwrap()
    };
    let sizes = match version {
        1 => (claimed as u32).to_le_bytes().to_vec(),
        2 => [stream.len() as u32 + 24, claimed as u32].map(u32::to_le_bytes).concat(),
        _ => [stream.len() as u64 + 32, claimed].map(u64::to_le_bytes).concat(),
    };
    [b"CCOB".as_slice(), &[version, 0, is_zstd.into(), 0], &sizes, &[0; 8], &stream].concat()
}

#[test]
fn padded_bundles_of_every_version_and_method_follow_each_other() {
    let plain = plain_bundle(b"payload");
    let mut file = plain.clone();
    for version in 1..=3 {
        for is_zstd in [false, true] {
            file.resize(file.len().next_multiple_of(512), 0);
            file.extend(compressed_bundle(version, is_zstd, &plain, plain.len() as u64));
        }
    }
    let loaded: Vec<_> = images(&file).unwrap().iter().map(|image| image.load().unwrap()).collect();
    assert_eq!(loaded, [b"payload".as_slice(); 7]);
}

#[test]
fn damage_is_named_by_its_field() {
    let object = assemble("gfx942", &[assembly_kernel("only", 64)]);
    let descriptor = CodeObject::parse(&object).unwrap().kernels()[0].descriptor_address as usize;
    let plain = plain_bundle(&object);
    let compressed = compressed_bundle(3, true, &plain, plain.len() as u64);
    let changed = |bytes: &[u8], at: usize| [&bytes[..at], &[0x7f], &bytes[at + 1..]].concat();
    let damaged = [
        (object[..40].to_vec(), "ELF header"),
        (changed(&object, 44), "e_shoff"),
        (changed(&object, descriptor + 20), "kernel_code_entry_byte_offset of kernel only"),
        (changed(&plain, 30), "entry count"),
        (changed(&plain, 38), "entry's offset"),
        (changed(&plain, 55), "id length"),
        (plain[..5000].to_vec(), "entry's size"),
        (changed(&compressed, 4), "version"),
        (changed(&compressed, 6), "method"),
        (compressed[..100].to_vec(), "total size"),
        (compressed_bundle(3, true, &plain, 1 << 50), "uncompressed size"),
        (compressed_bundle(1, false, &plain, u32::MAX.into()), "uncompressed size"),
    ];
    for (file, field) in damaged {
        let error = images(&file).and_then(|images| CodeObject::parse(&images[0].load()?).map(drop)).unwrap_err();
        assert!(
            matches!(&error, ObjectError::Damaged { field: named, .. } if named.contains(field)),
            "{field}: {error}"
        );
    }
    assert_eq!(images(b"#!/bin/sh\n").unwrap_err(), ObjectError::NotCodeObject);
    assert_eq!(images(&fs::read("/bin/sh").unwrap()).unwrap_err(), ObjectError::NoDeviceCode);
}

#[test]
fn no_changed_byte_causes_a_panic() {
    let mut bytes = bytes(fixture().code_object());
    let mut random = fastrand::Rng::with_seed(1);
    let mut refused = 0;
    for _ in 0..1000 {
        let at = random.usize(..bytes.len());
        let original = std::mem::replace(&mut bytes[at], random.u8(..));
        match CodeObject::parse(&bytes) {
            Ok(object) => object.kernels().iter().for_each(|kernel| {
                let _ = (object.metadata(kernel), object.frames(kernel.entry), object.lds_variables(kernel));
                let _ = (object.function_at(kernel.entry), object.taken_functions());
            }),
            Err(_) => refused += 1,
        }
        bytes[at] = original;
    }
    assert!((1..500).contains(&refused), "{refused} were refused");
}
