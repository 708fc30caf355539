//! Options that several commands share.

pub mod defaults;
mod output_path;

use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::process::Command;
use std::thread;
use std::time::Duration;

use clap::{Args, ValueHint};
use consan_trace::request::{FilterError, KernelFilter, NamePattern, PathPattern};
use consan_trace::{Check, Checks};

pub use self::output_path::{expand, output_path};
use crate::error::Error;

#[derive(Clone, Copy, Debug, Args)]
pub struct CheckedMemory {
    /// Choose which memory is checked: lds, or lds,global
    #[arg(long = "memory", value_name = "SPACES", value_parser = includes_global, default_value = "lds")]
    #[arg(action = clap::ArgAction::Set)]
    checks_global: bool,
}

impl CheckedMemory {
    pub fn checks_global(self) -> bool {
        self.checks_global
    }
}

fn includes_global(spaces: &str) -> Result<bool, &'static str> {
    match spaces.to_lowercase().as_str() {
        "lds" => Ok(false),
        "lds,global" | "global,lds" => Ok(true),
        _ => Err("--memory takes lds or lds,global: LDS is always checked"),
    }
}

/// The value of `--check`.
pub fn checks(list: &str) -> Result<Checks, String> {
    let named = |word: &str| match word.trim().to_lowercase().as_str() {
        // What `lanes` finds is no fault on this GPU.
        "all" => Some(Check::ALL.iter().copied().filter(|&check| check != Check::Lanes).collect()),
        word => Check::ALL.iter().find(|check| check.name() == word).map(|&check| Checks::from_iter([check])),
    };
    let names = || Vec::from_iter(Check::ALL.iter().map(|check| check.name())).join(", ");
    list.split(',').try_fold(Checks::NONE, |all, word| {
        Ok(all.or(named(word).ok_or_else(|| format!("`{word}` is no check; choose from {} and all", names()))?))
    })
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Selection")]
pub struct KernelFilters {
    /// Check only kernels whose mangled or demangled name matches or contains this; unanchored and repeatable
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    pub kernel: Vec<String>,
    /// Leave out kernels whose name matches, even if --kernel selects them; repeatable
    #[arg(long, value_name = "REGEX", value_parser = pattern)]
    pub skip_kernel: Vec<String>,
}

impl KernelFilters {
    pub fn compile(&self) -> Result<KernelFilter, Error> {
        KernelFilter::new(&self.kernel, &self.skip_kernel).map_err(|error| Error::Usage(error.to_string()))
    }
}

#[derive(Clone, Debug, Default, Args)]
#[command(next_help_heading = "Selection")]
pub struct LibraryFilters {
    /// Check only kernels from a file that matches, such as 'libmine*.so'; leading folders may be left out; repeatable
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    pub library: Vec<String>,
    /// Leave out kernels from a file that matches, such as 'libtorch*', whatever else selects them; repeatable
    #[arg(long, value_name = "GLOB", value_parser = glob)]
    pub skip_library: Vec<String>,
}

impl LibraryFilters {
    pub fn add_to(&self, filter: KernelFilter) -> Result<KernelFilter, Error> {
        filter.with_libraries(&self.library, &self.skip_library).map_err(|error| Error::Usage(error.to_string()))
    }
}

fn glob(text: &str) -> Result<String, FilterError> {
    Ok(PathPattern::new(text).map(|_| text.to_owned())?)
}

fn pattern(text: &str) -> Result<String, regex::Error> {
    NamePattern::new(text).map(|_| text.to_owned())
}

#[derive(Clone, Copy, Debug, Default, Args)]
pub struct Jobs {
    /// Use at most N threads for the software GPU and the analysis [default: as affinity and cgroup limits allow]
    #[arg(long, value_name = "N", help_heading = None)]
    jobs: Option<NonZeroUsize>,
}

impl Jobs {
    pub fn count(self) -> NonZeroUsize {
        const MOST: NonZeroUsize = NonZeroUsize::new(1024).unwrap();
        self.jobs.or_else(|| thread::available_parallelism().ok()).map_or(NonZeroUsize::MIN, |count| count.min(MOST))
    }
}

#[derive(Debug, Args)]
pub struct Program {
    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true, help_heading = None, value_hint = ValueHint::CommandWithArguments)]
    pub words: Vec<OsString>,
}

impl Program {
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.words[0]);
        command.args(&self.words[1..]);
        command
    }
}

/// A number of bytes, perhaps with a unit: `500M`, `1.5 GiB`. Units are powers of 1,024.
pub fn size(text: &str) -> Result<u64, String> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = lower.split_at(lower.find(|c: char| c.is_ascii_alphabetic()).unwrap_or(lower.len()));
    let prefix = unit.strip_suffix("ib").or(unit.strip_suffix('b')).unwrap_or(unit);
    let power = ["", "k", "m", "g", "t"].iter().position(|known| *known == prefix);
    let bytes = number.trim().parse::<f64>().ok().zip(power).map(|(number, power)| number * 1024f64.powi(power as i32));
    bytes
        .filter(|&bytes| bytes >= 1.0)
        .map(|bytes| bytes as u64)
        .ok_or_else(|| "write a size such as 500M or 2G".into())
}

/// Seconds, unless it has a unit.
pub fn time(text: &str) -> Result<Duration, &'static str> {
    let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
    let units = [("", 1.0), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("min", 60.0), ("h", 3600.0), ("d", 86400.0)];
    let seconds = number.trim().parse::<f64>().ok().zip(units.into_iter().find(|(name, _)| *name == unit));
    let time = seconds.and_then(|(number, (_, unit))| Duration::try_from_secs_f64(number * unit).ok());
    time.filter(|time| !time.is_zero()).ok_or("write a time such as 90s or 10m")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_take_the_usual_units() {
        for (text, millis) in [("90", 90_000), ("90s", 90_000), ("1.5m", 90_000), ("2 h", 7_200_000), ("250ms", 250)] {
            assert_eq!(time(text), Ok(Duration::from_millis(millis)));
        }
        assert!(["", "0", "-1s", "s", "1x", "1e99", "nan", "1m30s"].iter().all(|text| time(text).is_err()));
    }

    #[test]
    fn sizes_take_the_usual_units() {
        for (text, bytes) in [("4096", 4096), ("4k", 4096), ("2MB", 2 << 20), ("1.5 GiB", 3 << 29), ("7B", 7)] {
            assert_eq!(size(text), Ok(bytes));
        }
        assert!(["", "0", "-1", "M", "1X", "1e9", "1,5G", "nan"].iter().all(|text| size(text).is_err()));
    }
}
