//! The Stan language: lexer, parser, type checker and messages.
//!
//! `lexer` turns text into tokens, following `#include`; `parser` builds the `syntax` tree; `check` resolves names,
//! types and overloads (the library's are in `signatures`) and yields the [`ast`]. The first mistake ends the work.

pub mod ast;
mod check;
mod format;
mod lexer;
mod older;
mod parser;
mod signatures;
mod source;
mod syntax;
mod types;

use std::path::{Path, PathBuf};

pub use ast::Program;
pub use format::Layout;
pub use lexer::{find_include, read_text};
use older::OlderSyntax;
pub use signatures::library_names;
pub use source::{Diagnostic, SourceFile, Sources, Span};
pub use types::Type;

/// How deeply expressions, statements and types may nest, all counted together.
pub const MAX_DEPTH: usize = 1000;

/// The most tokens in a program, and the most nodes in its tree.
const MAX_NODES: usize = 4_000_000;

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
    /// The system refused a thread.
    #[error("cannot start a thread to check the program: {0}")]
    Thread(std::io::Error),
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
        let text = lexer::read_text(path).map_err(|source| Error::Read { path: path.into(), source })?;
        let folders: Vec<_> = path.parent().map(Path::to_owned).into_iter().chain(include_paths.to_vec()).collect();
        Self::parse(&path.display().to_string(), &text, &folders)
    }

    /// Parses and checks `text`, which messages call `name`. `#include` looks in `include_paths`.
    pub fn parse(name: &str, text: &str, include_paths: &[PathBuf]) -> Result<Program, Error> {
        Self::build(Sources { files: vec![SourceFile { name: name.into(), text: text.into() }] }, include_paths)
    }

    /// Rebuilds a program from its [`Program::sources`].
    pub fn from_sources(sources: Sources) -> Result<Program, Error> {
        Self::build(sources, &[])
    }

    /// What to tell the user if the program has syntax that Stan has removed. Every run gives this among its notes.
    pub fn note(&self) -> Option<String> {
        self.older.note(&self.sources)
    }

    fn build(mut sources: Sources, include_paths: &[PathBuf]) -> Result<Program, Error> {
        let outcome = crate::threads::with_large_stack(|| {
            let mut older = OlderSyntax::default();
            let tokens = lexer::tokenize(&mut sources, include_paths, &mut older)?;
            check::check(&parser::parse(&sources, &tokens, older)?)
        });
        match outcome.map_err(Error::Thread)? {
            Ok(program) => Ok(Program { sources, ..program }),
            Err(diagnostic) => Err(Error::Invalid { diagnostic, sources }),
        }
    }
}
