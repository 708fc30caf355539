//! End-to-end tests: the `consan` command, on real HIP programs and the real ROCm runtime. See `tests/harness`.

mod command;
mod conformance;
mod damage;
mod imports;
mod inspect;
mod model;
mod pytest;
mod recorder;
mod self_test;
mod software_gpu;
mod targets;
mod triton;
mod uses;
mod vector_alu;
mod witness;
