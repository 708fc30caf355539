//! `consan inspect`.

use std::fs;
use std::os::unix::fs::FileExt;
use std::path::Path;

use consan_harness::{
    Build, CLEAN, Consan, EMPTY, FAILED, INCOMPLETE, Outcome, RACE, TARGETS, USAGE, consan_binary, succeed, tool,
};
use serde_json::{Value, json};

fn kernels() -> Build {
    Build::fixture("objects/kernels.hip")
}

fn inspect(file: impl AsRef<Path>) -> Consan {
    Consan::new("inspect").arg(file.as_ref())
}

fn listed(outcome: &Outcome) -> &[Value] {
    outcome.report["kernels"].as_array().unwrap()
}

fn column<'a>(rows: &'a [Value], field: &str) -> Vec<&'a Value> {
    rows.iter().map(|row| &row[field]).collect()
}

#[test]
fn every_kind_of_file_gives_the_same_kernels() {
    let bare = inspect(kernels().code_object().compile()).exits(CLEAN).says("gfx942: 3 kernels");
    assert_eq!(column(listed(&bare), "demangled"), ["reverse", "variables", "void indirect<3>(int*)"]);
    assert_eq!(bare.report["coverage"]["sites"], bare.report["coverage"]["instrumented"]);
    for kind in
        ["--cuda-device-only -c", "--cuda-device-only -c --offload-compress", "", "-fPIC -shared --offload-compress"]
    {
        let outcome = inspect(kernels().flags(kind).compile()).exits(CLEAN);
        for field in ["name", "sites", "instrumented"] {
            assert_eq!(column(listed(&outcome), field), column(listed(&bare), field), "{outcome}");
        }
    }
}

#[test]
fn a_file_of_several_gigabytes_is_read_in_little_memory() {
    let object = fs::read(kernels().code_object().compile()).unwrap();
    let (id, far) = (b"hipv4-amdgcn-amd-amdhsa--gfx942", 5 << 30);
    let fields = [1, far, object.len() as u64, id.len() as u64].map(u64::to_le_bytes).concat();
    let sparse = tempfile::NamedTempFile::new().unwrap();
    sparse.as_file().write_all_at(&[b"__CLANG_OFFLOAD_BUNDLE__".as_slice(), &fields, id].concat(), 0).unwrap();
    sparse.as_file().write_all_at(&object, far).unwrap();

    let shell = Consan::at("sh".as_ref(), "-c").arg(r#"ulimit -d 200000 && exec "$0" inspect --jobs 2 "$1""#);
    shell.arg(consan_binary()).arg(sparse.path()).exits(CLEAN).says("gfx942: 3 kernels");
}

#[test]
fn sites_are_listed_with_their_lines() {
    let outcome = inspect(kernels().code_object().compile()).args(["--sites", "--kernel", "^rev"]).exits(CLEAN);
    let [kernel] = listed(&outcome) else { panic!("{outcome}") };
    assert_eq!(outcome.report["coverage"], json!({"sites": 3, "instrumented": 3}));
    let sites = kernel["site_list"].as_array().unwrap();
    assert_eq!(column(sites, "kind"), ["access", "barrier", "access"]);
    assert_eq!([&sites[0]["line"], &sites[2]["line"]], [5, 12]);
    outcome.says("ds_write_b32").says("kernels.hip:12");
}

#[test]
fn global_memory_adds_sites() {
    let only_reverse = ["--memory", "lds,global", "--skip-kernel", "variables", "--skip-kernel", "indirect<"];
    let outcome = inspect(kernels().code_object().compile()).args(only_reverse).exits(CLEAN);
    assert!(listed(&outcome).len() == 1 && outcome.report["coverage"]["instrumented"].as_u64() >= Some(5), "{outcome}");
}

#[test]
fn scalar_stores_and_atomics_are_sites() {
    let source = r#"#include <hip/hip_runtime.h>
        extern "C" __global__ void scalar(int* p, int v) {
          asm volatile("s_store_dword %1, %0, 0 glc\n s_atomic_inc %1, %0, 4" ::"s"(p), "s"(v) : "memory");
        }"#;
    let object = Build::text("scalar.hip", source).code_object().compile();
    inspect(object).args(["--memory", "lds,global", "--sites"]).exits(CLEAN).says("s_store_dword").says("s_atomic_inc");
}

#[test]
fn dumped_clones_disassemble_on_every_target() {
    let files = TARGETS.map(|target| kernels().target(target).code_object().compile());
    let outcome = Consan::new("inspect").args(files).args(["--dump", "new/clones", "--kernel", "reverse"]).exits(CLEAN);
    assert_eq!(column(listed(&outcome), "target"), TARGETS);
    assert_eq!(fs::read_dir(outcome.path("new/clones")).unwrap().count(), TARGETS.len());
    for kernel in listed(&outcome) {
        let listing = succeed(tool("llvm-objdump-22").arg("-d").arg(outcome.path(kernel["dump"].as_str().unwrap())));
        assert!(listing.contains("<reverse>:") && listing.contains("s_barrier"), "{listing}");
    }
}

#[test]
fn targets_are_chosen_and_unsupported_ones_named() {
    let mixed = kernels().flags("-g0 --offload-arch=gfx1100 --offload-arch=gfx1030 --cuda-device-only -c").compile();
    let all = inspect(&mixed).exits(CLEAN).says("left out: gfx1030");
    assert_eq!((listed(&all).len(), &all.report["unsupported_targets"]), (6, &json!(["gfx1030"])));
    let one = inspect(&mixed).args(["--target", "gfx1100"]).exits(CLEAN);
    assert_eq!(column(listed(&one), "target"), ["gfx1100"; 3]);

    inspect(&mixed).args(["--target", "gfx90a"]).exits(FAILED).says("only for gfx1030, gfx1100, gfx942");
    inspect(&mixed).args(["--target", "gfx1250"]).exits(FAILED).says("gfx1250 is not supported").says("gfx1201");
    let other = kernels().target("gfx1030").code_object().compile();
    inspect(other).exits(FAILED).says("gfx1030 is not supported").says("gfx1201");
}

#[test]
fn an_unknown_encoding_is_never_guessed_at() {
    let source = r#"#include <hip/hip_runtime.h>
        extern "C" __global__ void strange(int* p) {
          __shared__ int s[64];
          s[threadIdx.x] = p[0];
          asm volatile(".long 0xfe123456" ::: "memory");
          p[1] = s[p[2]];
        }"#;
    let outcome = inspect(Build::text("strange.hip", source).code_object().compile()).exits(INCOMPLETE);
    let kernel = &listed(&outcome)[0];
    assert!(kernel["instrumented"].as_u64() < kernel["sites"].as_u64() && kernel["problem"].is_string(), "{outcome}");
}

#[test]
fn bad_input_gets_one_message_and_replaces_the_json() {
    let folder = tempfile::tempdir().unwrap();
    let bundle = fs::read(kernels().flags("--cuda-device-only -c --offload-compress").compile()).unwrap();
    let absurd =
        [b"CCOB\x03\0\x01\0".as_slice(), &[64, 1 << 60, 0, 0, 0, 0, 0].map(u64::to_le_bytes).concat()].concat();
    let contents: [(&[u8], _); 4] = [
        (b"", "not a consan trace"),
        (b"hello\n", "not an AMD GPU code object"),
        (&bundle[..bundle.len() / 2], "total size"),
        (&absurd, "uncompressed size"),
    ];
    let refuses = |path: &Path, message: &str| {
        let outcome = inspect(path).exits(FAILED).says(message);
        assert_eq!(outcome.stderr.lines().count(), 1, "{outcome}");
        assert!(outcome.report["error"].as_str().unwrap().contains(message));
    };
    let file = folder.path().join("file");
    for (bytes, message) in contents {
        fs::write(&file, bytes).unwrap();
        refuses(&file, message);
    }
    refuses(&folder.path().join("missing"), "No such file");
    refuses(folder.path(), "folder");
    refuses("/bin/sh".as_ref(), "no AMD GPU code");

    inspect(&file).arg("--json").arg(&file).exits(USAGE).says("would be overwritten");
    assert_eq!(fs::read(&file).unwrap(), absurd);
    inspect(kernels().compile()).args(["--kernel", "absent"]).exits(EMPTY).says("matched nothing");
}

#[test]
fn a_trace_is_summarised() {
    let program = Build::fixture("demo/lds_reduce.hip").compile();
    let run = Consan::run("gfx942").args(["-o", "trace"]).program(program).exits(RACE);
    let outcome =
        inspect(run.path("trace")).arg("--sites").exits(CLEAN).says("1 dispatch in 1 process").says("s_barrier");
    assert_eq!(outcome.report["coverage"], run.report["coverage"]);
    assert_eq!(column(listed(&outcome), "demangled"), ["lds_reduce(int*)"]);

    let bytes = fs::read(run.path("trace")).unwrap();
    fs::write(run.path("cut"), &bytes[..bytes.len() - 1]).unwrap();
    inspect(run.path("cut")).exits(INCOMPLETE).says("incomplete: ");
}

/// An archive of these code objects, each under its key and target.
fn kpack(entries: &[(&str, &str, &[u8])], is_compressed: bool) -> Vec<u8> {
    const HEADER_BYTES: usize = 16;
    let mut body = if is_compressed { (entries.len() as u32).to_le_bytes().to_vec() } else { Vec::new() };
    let (mut toc, mut blobs) = (json!({}), Vec::new());
    for (ordinal, &(key, target, code)) in entries.iter().enumerate() {
        toc[key][target] = json!({"type": "hsaco", "ordinal": ordinal, "original_size": code.len()});
        blobs.push(json!({"offset": HEADER_BYTES + body.len(), "size": code.len()}));
        if is_compressed {
            let frame = zstd::encode_all(code, 1).unwrap();
            body.extend((frame.len() as u32).to_le_bytes().into_iter().chain(frame));
        } else {
            body.extend(code);
        }
    }
    let contents = match is_compressed {
        true => json!({"compression_scheme": "zstd-per-kernel", "zstd_offset": HEADER_BYTES, "toc": toc}),
        false => json!({"compression_scheme": "none", "blobs": blobs, "toc": toc}),
    };
    let contents_offset = ((HEADER_BYTES + body.len()) as u64).to_le_bytes();
    [&b"KPAK\x01\0\0\0"[..], &contents_offset, &body, &rmp_serde::to_vec(&contents).unwrap()].concat()
}

#[test]
fn code_is_found_in_kpack_archives() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    let reference = json!({"kernel_name": "lib/own.so", "kpack_search_paths": [".kpack/blas_@GFXARCH@.kpack"]});
    fs::write(path("reference"), rmp_serde::to_vec(&reference).unwrap()).unwrap();
    let arguments = ["--add-section", ".rocm_kpack_ref=reference", "/bin/true", "own.so"];
    succeed(tool("llvm-objcopy-22").current_dir(&folder).args(arguments));
    inspect(path("own.so")).exits(FAILED).says("none is at .kpack/blas_@GFXARCH@.kpack");

    fs::create_dir(path(".kpack")).unwrap();
    for (target, id, is_compressed) in [("gfx942", "gfx942:xnack-", true), ("gfx1201", "gfx1201", false)] {
        let code = fs::read(kernels().target(target).code_object().compile()).unwrap();
        let entries = ["lib/own.so#0", "lib/own.so.2#0"].map(|key| (key, id, &code[..]));
        fs::write(path(&format!(".kpack/blas_{id}.kpack")), kpack(&entries, is_compressed)).unwrap();
    }
    let own = inspect(path("own.so")).exits(CLEAN).says("gfx942: 3 kernels").says("gfx1201: 3 kernels");
    assert_eq!(column(listed(&own), "file"), [path("own.so").to_str().unwrap(); 6]);
    let archive = path(".kpack/blas_gfx1201.kpack");
    inspect(&archive).exits(CLEAN).says("gfx1201: 6 kernels");

    let whole = fs::read(&archive).unwrap();
    for length in [6, 100, whole.len() - 1] {
        fs::write(&archive, &whole[..length]).unwrap();
        inspect(path("own.so")).exits(FAILED).says("blas_gfx1201.kpack").says("the kpack archive's");
    }
}
