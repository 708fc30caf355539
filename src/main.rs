//! The `consan` command: the launcher and the reports.

mod commands;
mod error;
mod options;
mod status;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

/// A data-race sanitizer for AMD GPU kernels
#[derive(Debug, Parser)]
#[command(name = "consan", version)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
}

fn main() -> ExitCode {
    let status = Cli::parse().command.execute().unwrap_or_else(|error| {
        terminal::say(format_args!("error: {error}"));
        error.status()
    });
    status.into()
}
