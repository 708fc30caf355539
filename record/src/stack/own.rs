//! Tells the user's own code from the libraries beneath it.

use std::path::Path;

use consan_trace::table::{Frame, is_in_toolchain};

use crate::support::is_runtime_library;

/// Nobody wants to see their frames, with or without debug information.
const SYSTEM_LIBRARIES: [&str; 12] = [
    "ld-linux",
    "libc.",
    "libc-",
    "libconsan_",
    "libffi",
    "libgcc_s",
    "libgomp",
    "libomp",
    "libpthread",
    "libpython",
    "python3",
    "libstdc++",
];

/// Installed packages, Python's own library, and the code that `torch.compile` generates.
const FOREIGN_PYTHON: [&str; 4] = ["-packages/", "/lib/python3", "/lib64/python3", "/torchinductor_"];

pub fn is_system_library(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    is_runtime_library(path)
        || SYSTEM_LIBRARIES.iter().any(|library| name.starts_with(library))
        || path.parent().is_some_and(|folder| folder.ends_with("lib-dynload"))
}

/// The compiler's stub stands between `<<<...>>>` and the runtime.
pub fn is_generated(function: &str) -> bool {
    function.contains("__device_stub__") || function == "_start"
}

pub fn is_own_native(frame: &Frame) -> bool {
    frame.line != 0 && !is_generated(&frame.function) && !is_in_toolchain(&frame.file) && !is_foreign(&frame.file)
}

pub fn is_own_python(file: &str) -> bool {
    let is_command = file.contains("/bin/") && !file.ends_with(".py");
    !file.starts_with('<') && !is_command && !is_foreign(file)
}

fn is_foreign(file: &str) -> bool {
    FOREIGN_PYTHON.iter().any(|folder| file.contains(folder))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn installed_and_generated_python_is_not_the_users() {
        assert!(["/work/tests/test_ops.py", "train.py", "/work/bin/train.py"].into_iter().all(is_own_python));
        let foreign = [
            "/venv/lib/python3.12/site-packages/triton/runtime/jit.py",
            "/usr/lib/python3/dist-packages/torch/nn/modules/module.py",
            "/usr/lib/python3.11/threading.py",
            "/tmp/torchinductor_me/ab/cab.py",
            "/venv/bin/pytest",
            "<frozen runpy>",
        ];
        assert!(!foreign.into_iter().any(is_own_python));
    }
}
