//! The Stan language: lexer, parser, type checker and messages.

pub mod ast;
mod source;
mod types;

use std::path::{Path, PathBuf};

pub use ast::Program;
pub use source::{Diagnostic, SourceFile, Sources, Span};
pub use types::Type;

/// How deeply expressions, statements and types may nest, all counted together.
pub const MAX_DEPTH: usize = 500;

/// Why a program was refused.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The main file could not be read.
    #[error("cannot read {}: {source}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// The cause.
        source: std::io::Error,
    },
    /// A syntax or type error.
    #[error("{}", sources.render(diagnostic))]
    Invalid {
        /// The mistake.
        diagnostic: Diagnostic,
        /// The text that it points into.
        sources: Sources,
    },
}

impl Program {
    /// Reads, parses and checks a file. `#include` looks beside it, then in `include_paths`.
    pub fn read(path: &Path, include_paths: &[PathBuf]) -> Result<Program, Error> {
        let text = std::fs::read_to_string(path).map_err(|source| Error::Read { path: path.into(), source })?;
        Self::parse(&path.display().to_string(), &text, include_paths)
    }

    /// Parses and checks `text`, which messages call `name`. `#include` looks in `include_paths`.
    pub fn parse(name: &str, text: &str, _include_paths: &[PathBuf]) -> Result<Program, Error> {
        Self::from_sources(Sources { files: vec![SourceFile { name: name.into(), text: text.into() }] })
    }

    /// Rebuilds a program from its [`Program::sources`].
    pub fn from_sources(sources: Sources) -> Result<Program, Error> {
        Err(Error::Invalid { diagnostic: Diagnostic::new(Span::default(), "there is no parser yet"), sources })
    }
}
