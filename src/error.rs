//! The ways in which a command ends early, each with its exit status.

use std::io;
use std::path::{Path, PathBuf};

use crate::status::Status;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Usage(String),
    #[error("cannot start {}: {source}", program.display())]
    Start { program: PathBuf, source: io::Error },
    #[error("cannot {action} {}: {source}", path.display())]
    File { action: &'static str, path: PathBuf, source: io::Error },
    /// A file that could be read, but does not hold what it should.
    #[error("{}: {source}", path.display())]
    Content { path: PathBuf, source: Box<dyn std::error::Error + Send + Sync> },
    /// Anything else that keeps consan from doing its job.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// For `map_err`: `Error::file("read", path)`.
    pub fn file(action: &'static str, path: &Path) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::File { action, path: path.to_owned(), source }
    }

    pub fn content(path: &Path, source: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> Self {
        Self::Content { path: path.to_owned(), source: source.into() }
    }

    pub fn status(&self) -> Status {
        match self {
            Self::Usage(_) => Status::USAGE,
            Self::Start { source, .. } if source.kind() == io::ErrorKind::NotFound => Status::NOT_FOUND,
            Self::Start { .. } => Status::NOT_EXECUTABLE,
            Self::File { .. } | Self::Content { .. } | Self::Failed(_) => Status::FAILED,
        }
    }
}
