//! The program under test, which is consan itself: it launches one built-in kernel and checks its output.

use std::path::Path;

use consan_instrument::object::images;
use serde::{Deserialize, Serialize};

use super::cases::{Case, KERNELS, THREADS};
use super::hsa::{Gpu, HsaError, Library};
use crate::error::Error;
use crate::terminal::Console;

/// What it prints, as its last line.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Answer {
    pub gpu: String,
    pub workgroups: u32,
    /// The first word that the clean kernel would not have given.
    pub wrong_output: Option<String>,
}

impl From<HsaError> for Error {
    fn from(error: HsaError) -> Self {
        Self::Failed(error.to_string())
    }
}

/// With no kernel, it only starts the runtime.
pub fn launch(library: &Path, kernel: Option<&str>) -> Result<(), Error> {
    let library = Library::start(library)?;
    let Some(kernel) = kernel else { return Ok(()) };
    let case = Case::named(kernel).map_err(Error::Usage)?;
    let answer = answer(&Gpu::first(library)?, case, kernel)?;
    let line = serde_json::to_string(&answer).map_err(|error| Error::Failed(error.to_string()))?;
    Console::Stdout.print(&format!("\n{line}\n"))
}

fn answer(gpu: &Gpu, case: &Case, kernel: &str) -> Result<Answer, Error> {
    let image = images(KERNELS).into_iter().flatten().find(|image| image.processor() == gpu.target.name());
    let code = image.and_then(|image| image.load().ok());
    let code = code.ok_or_else(|| Error::Failed(format!("there are no built-in kernels for {}", gpu.target)))?;
    let kernel = gpu.load(code.into_owned().leak(), kernel)?;

    let grid = case.grid.workgroups(gpu.compute_units);
    let workgroups: u32 = grid.iter().product();
    let words = (workgroups * THREADS) as i32;
    let out = gpu.upload(&vec![0; words as usize])?;
    let input = gpu.upload(&Vec::from_iter(0..words))?;
    let work = gpu.upload(&vec![0; 2 * words as usize])?;
    let arguments = [out.address, input.address, work.address, case.rounds as u64];
    gpu.run(kernel, grid, case.workgroup_size, &arguments, case.launches)?;

    let wrong = (0..).zip(gpu.download(&out)?).find(|&(index, word)| word != (case.output)(index));
    let firmware = gpu.firmware.map_or_else(String::new, |version| format!(", firmware {version}"));
    Ok(Answer {
        gpu: format!("{} ({}), {} compute units{firmware}", gpu.name, gpu.target, gpu.compute_units),
        workgroups,
        wrong_output: wrong.map(|(index, word)| format!("out[{index}] is {word}, not {}", (case.output)(index))),
    })
}
