//! `consan manuals`, which packaging uses.

use std::fs;
use std::path::PathBuf;

use clap::Args;
use clap_complete::Shell;

use crate::error::Error;
use crate::status::Status;

/// Write the man pages and shell completions, laid out as under /usr/share
#[derive(Debug, Args)]
#[command(hide = true)]
pub struct Manuals {
    folder: PathBuf,
}

impl Manuals {
    pub fn execute(self, mut root: clap::Command) -> Result<Status, Error> {
        let mut write_all = || {
            let made = |name| {
                let folder = self.folder.join(name);
                fs::create_dir_all(&folder).map(|()| folder)
            };
            clap_mangen::generate_to(root.clone().disable_help_subcommand(true), made("man/man1")?)?;
            for (shell, name) in [
                (Shell::Bash, "bash-completion/completions"),
                (Shell::Zsh, "zsh/site-functions"),
                (Shell::Fish, "fish/vendor_completions.d"),
            ] {
                clap_complete::generate_to(shell, &mut root, "consan", made(name)?)?;
            }
            Ok(Status::CLEAN)
        };
        write_all().map_err(Error::file("write to", &self.folder))
    }
}
