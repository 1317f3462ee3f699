//! The one error type of the public interface.
//!
//! A variant says whose fault it was; its text says what was wrong, where, and what to try. A divergence or a failure
//! to converge is no error: it is recorded in the [`Fit`](crate::fit::Fit).

use std::io;
use std::path::{Path, PathBuf};

/// A result whose error is this crate's.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a model could not be compiled, sampled, stored or read back.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The Stan program is invalid, or uses something that cannot be run.
    #[error("{0}")]
    Program(String),
    /// The data, initial values or metric do not fit the program.
    #[error("{0}")]
    Data(String),
    /// A setting is out of range, or two settings conflict.
    #[error("{0}")]
    Settings(String),
    /// No such device exists, or it failed.
    #[error("{0}")]
    Device(String),
    /// Sampling could not start or go on, as when the program rejects every initial point.
    #[error("{0}")]
    Sampling(String),
    /// A stored result is damaged, is in the way, or does not belong with this run.
    #[error("{0}")]
    Store(String),
    /// The operating system refused to read or write a file.
    #[error("cannot {action} {}: {source}", path.display())]
    File {
        /// What was tried: "read" or "write".
        action: &'static str,
        /// The file or folder concerned.
        path: PathBuf,
        /// The operating system's reason.
        source: io::Error,
    },
    /// The run was cancelled before it had any draws.
    #[error("interrupted before any draws were kept")]
    Interrupted,
}

impl Error {
    /// Whether a run that ends in it has found fault with the model, and not with its surroundings.
    pub(crate) fn is_of_the_model(&self) -> bool {
        matches!(self, Self::Program(_) | Self::Data(_) | Self::Sampling(_))
    }

    /// For `map_err` on a read of `path`.
    pub fn reading(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
        |source| Error::File { action: "read", path: path.to_owned(), source }
    }

    /// For `map_err` on a write to `path`.
    pub fn writing(path: &Path) -> impl Fn(io::Error) -> Error + '_ {
        |source| Error::File { action: "write", path: path.to_owned(), source }
    }
}
