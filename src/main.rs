//! The `consan` command: the launcher and the reports.

mod allocator;
mod commands;
mod error;
mod launch;
mod live;
mod options;
mod output;
mod publish;
mod report;
mod self_test;
mod status;
mod terminal;

use std::env;
use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;

use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};

use crate::error::Error;
use crate::options::defaults;
use crate::publish::Publisher;

const EPILOGUE: &str = "\
Exit status (the first that applies):
  2, 126, 127  bad usage, or the program could not be started
  89           a race was found
  92           consan could not do its job
  124          --timeout ended the program
  other        the program failed with this status
  90           the check is incomplete
  86           nothing was checked
  88           --expect-race, and no race was found
  0            all that was selected was checked, and is clean

CONSAN_OPTIONS holds default options; each command takes those that it has.
CONSAN_LOG=info, debug or trace shows what consan does.
Output paths expand %p (process id), %h (host) and %q{VAR}; a report named - goes to standard output.";

/// A data-race sanitizer for AMD GPU kernels
#[derive(Debug, Parser)]
#[command(name = "consan", version, args_override_self = true, after_help = EPILOGUE)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    allocator::grow_in_large_steps();
    env_logger::Builder::from_env(env_logger::Env::new().filter_or("CONSAN_LOG", "off"))
        .format(|out, record| writeln!(out, "consan launcher: {}", record.args()))
        .init();
    let status =
        parse(env::args_os().collect()).and_then(|cli| cli.command.execute(Cli::command())).unwrap_or_else(|error| {
            terminal::say(format_args!("error: {error}"));
            error.status()
        });
    status.into()
}

/// The command line is parsed alone first, to learn which defaults it overrides.
fn parse(mut arguments: Vec<OsString>) -> Result<Cli, Error> {
    let given = Cli::command().try_get_matches_from(&arguments).unwrap_or_else(|error| refuse(&error, &arguments));
    let defaults = env::var_os(defaults::VARIABLE).unwrap_or_default();
    let defaults = defaults::applicable(&defaults.to_string_lossy(), &Cli::command(), &given)
        .inspect_err(|error| Publisher::salvaged_from(&arguments).write_error(error))?;
    arguments.splice(2..2, defaults);
    Ok(Cli::try_parse_from(&arguments).unwrap_or_else(|error| {
        terminal::say(format_args!("this comes from {}:", defaults::VARIABLE));
        refuse(&error, &arguments)
    }))
}

/// It also ends the process after `--help` and `--version`.
fn refuse(error: &clap::Error, arguments: &[OsString]) -> ! {
    if error.use_stderr() {
        let message = error.to_string();
        let cause = message.lines().next().unwrap_or_default().trim_start_matches("error: ");
        // In `consan merge --json a.json`, what was forgotten may be the output's name.
        let lacks_input = error.kind() == ErrorKind::MissingRequiredArgument && arguments[1] == "merge";
        if !lacks_input {
            Publisher::salvaged_from(arguments).write_error(&Error::Usage(cause.to_owned()));
        }
    }
    error.exit()
}
