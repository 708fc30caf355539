//! Bundles, host files and code objects, as `consan inspect` and the recorder read them.

use consan_instrument::object::{CodeObject, demangle, images, processors};

use crate::{compiled, kernels};

/// More would only slow the fuzzer down.
const MAX_LOADED_BYTES: u64 = 16 << 20;

pub fn seeds() -> Vec<Vec<u8>> {
    let bundle = || kernels().flags("--cuda-device-only -c");
    let builds = [
        kernels().code_object(),
        bundle().flags("-g0 --offload-arch=gfx1100"),
        bundle().flags("-g0 --offload-compress"),
        kernels().flags("-g0 -shared -fPIC"),
    ];
    builds.map(compiled).into()
}

pub fn run(input: &[u8]) -> bool {
    let _ = processors(input);
    let mut is_accepted = false;
    for image in images(input).unwrap_or_default().iter().filter(|image| image.size() <= MAX_LOADED_BYTES) {
        if let Ok(bytes) = image.load()
            && let Ok(object) = CodeObject::parse(&bytes)
        {
            read_everything(&object);
            is_accepted = true;
        }
    }
    is_accepted
}

fn read_everything(object: &CodeObject) {
    for kernel in object.kernels() {
        let _ = (demangle(&kernel.name), object.metadata(kernel), object.lds_variables(kernel));
        assert!(object.kernel_at_descriptor(kernel.descriptor_address).is_some());
        let code = object.code_at(kernel.entry).unwrap_or_default();
        for offset in (0..code.len().min(256) as u64).step_by(32) {
            let _ = (object.frames(kernel.entry + offset), object.function_at(kernel.entry + offset));
        }
    }
    let _ = (object.functions().count(), object.taken_functions());
}
