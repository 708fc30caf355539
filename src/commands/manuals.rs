//! `consan manuals`, which packaging uses.

use std::fs;
use std::path::PathBuf;

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::Cli;
use crate::error::Error;
use crate::status::Status;

/// Write the man pages and shell completions, laid out as under /usr/share
#[derive(Debug, Args)]
#[command(hide = true)]
pub struct Manuals {
    folder: PathBuf,
}

impl Manuals {
    pub fn execute(self) -> Result<Status, Error> {
        let write_all = || {
            let made = |name| {
                let folder = self.folder.join(name);
                fs::create_dir_all(&folder).map(|()| folder)
            };
            clap_mangen::generate_to(Cli::command().disable_help_subcommand(true), made("man/man1")?)?;
            for (shell, name) in [
                (Shell::Bash, "bash-completion/completions"),
                (Shell::Zsh, "zsh/site-functions"),
                (Shell::Fish, "fish/vendor_completions.d"),
            ] {
                clap_complete::generate_to(shell, &mut Cli::command(), "consan", made(name)?)?;
            }
            Ok(Status::CLEAN)
        };
        write_all().map_err(Error::file("write to", &self.folder))
    }
}
