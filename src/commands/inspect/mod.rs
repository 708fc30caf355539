//! `consan inspect`: what `run` would make of a file's kernels, or what a trace holds.

mod code;
mod input;
mod kernel;
mod options;
mod trace;

use consan_trace::Trace;

use self::input::Input;
pub use self::options::Inspect;
use crate::error::Error;
use crate::output::{Files, is_stdout};
use crate::status::Status;

pub fn execute(options: &Inspect) -> Result<Status, Error> {
    if options.dump.as_deref().is_some_and(is_stdout) {
        return Err(Error::Usage("--dump cannot write to standard output; name a folder".into()));
    }
    Files { inputs: options.files.clone(), trace: None, outputs: Vec::from_iter(options.json.clone()) }.check()?;
    let inputs: Result<Vec<_>, _> = options.files.iter().map(|path| Input::open(path)?.into_code()).collect();
    let inputs = inputs.map(|inputs| Vec::from_iter(inputs.into_iter().flatten()));
    let result = inputs.and_then(|inputs| match inputs.iter().find(|input| Trace::has_magic(input.bytes())) {
        None => code::inspect(options, &inputs),
        Some(input) if inputs.len() == 1 => trace::inspect(options, input),
        Some(input) => Err(Error::Usage(format!("{} is a trace: inspect it alone", input.path.display()))),
    });
    if let Err(error) = &result {
        // The first error is the one to report, even if the file cannot be replaced.
        let _ = options.write_json(error.status(), &serde_json::json!({ "error": error.to_string() }));
    }
    result
}
