//! `stanc`: checks a program, describes it or lays it out. For `make`, it writes the model's executable.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use clap::{Parser, ValueEnum};

use super::{info, parsed};
use crate::cli::cmdstan::launcher::{self, Form};
use crate::cli::cmdstan::model::Executable;
use crate::cli::cmdstan::{Role, VERSION};
use crate::cli::{Status, terminal};
use crate::error::{Error, Result};
use crate::stan::{Layout, Program};

/// It is also part of the makefile, so it has no `$`, `#` or brackets.
pub const NEEDS_CPP: &str = "expose_functions, log_prob, unconstrain_draws and the other model methods of cmdstanr \
                             compile C++, which gpu-hmc does not write. Use a real CmdStan for them";
const DEFAULT_LINE_LENGTH: usize = 78;

/// Check a Stan program with gpu-hmc
#[derive(Parser)]
#[command(name = "stanc", args_override_self = true)]
pub struct Options {
    /// The Stan program
    #[arg(required_unless_present = "version")]
    file: Option<PathBuf>,
    /// Print the version of Stan
    #[arg(long)]
    version: bool,
    /// Print the program's variables, functions and includes as JSON
    #[arg(long)]
    info: bool,
    /// Folders for #include
    #[arg(long, short = 'I', alias = "include_paths", value_delimiter = ',')]
    include_paths: Vec<String>,
    /// The model's name
    #[arg(long)]
    name: Option<String>,
    /// The file's name in messages
    #[arg(long)]
    filename_in_msg: Option<String>,
    /// Where to write the formatted program, or a stand-in for the C++
    #[arg(long, short, alias = "o")]
    output: Option<PathBuf>,
    /// Print the program, indented and spaced afresh
    #[arg(long)]
    auto_format: bool,
    /// The width for that
    #[arg(long, default_value_t = DEFAULT_LINE_LENGTH)]
    max_line_length: usize,
    /// What else to change
    #[arg(long, value_delimiter = ',')]
    canonicalize: Vec<Change>,
    /// The same as --auto-format --canonicalize=deprecations,includes,parentheses,braces
    #[arg(long)]
    print_canonical: bool,
    /// Has only a warning: gpu-hmc has no such checks
    #[arg(long, alias = "warn-uninitialized")]
    warn_pedantic: bool,
    /// These concern only C++, and have no effect: also --O0, --O1, --Oexperimental, --use-opencl, --allow-undefined and
    /// --standalone-functions
    #[arg(long = "O", action = clap::ArgAction::Count)]
    #[arg(aliases = ["O0", "O1", "Oexperimental", "use-opencl", "allow-undefined", "standalone-functions"])]
    _for_cpp: u8,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Change {
    Deprecations,
    Parentheses,
    Braces,
    Includes,
    StripComments,
}

pub fn run(options: Options) -> Result<()> {
    let Some(file) = options.file.as_deref().filter(|_| !options.version) else {
        return terminal::print(&format!("stanc3 v{} (gpu-hmc {})\n", VERSION.join("."), env!("CARGO_PKG_VERSION")));
    };
    let program = options.read(file)?;
    let write = |path: &Path, text: &str| std::fs::write(path, text).map_err(Error::writing(path));
    if options.info {
        terminal::print(&format!("{:#}\n", info::describe(&program, &options.folders(file))))
    } else if options.auto_format || options.print_canonical {
        let text = options.format(&program)?;
        options.output.as_deref().map_or_else(|| terminal::print(&text), |path| write(path, &text))
    } else {
        // cmdstanr goes on to compile only if it finds a function marked in this way.
        let stub = format!("#error \"{NEEDS_CPP}\"\n// [[stan::function]]\nint needs_cpp() {{\n}}\n");
        options.output.as_deref().map_or(Ok(()), |path| write(path, &stub))
    }
}

/// Builds the executable that the makefile names in the environment.
pub fn make() -> Result<Status> {
    let variable = |name: &str| std::env::var_os(format!("GPU_HMC_{name}")).unwrap_or_default();
    if !variable("USER_HEADER").is_empty() {
        return Err(Error::Settings(
            "USER_HEADER names external C++, which gpu-hmc cannot run: write its functions in Stan".into(),
        ));
    }
    let flags = variable("STANCFLAGS").to_string_lossy().trim().to_owned();
    // CmdStanPy escapes only the spaces in a file's name, so a quote in it may have no partner.
    let words = shlex::split(&flags).or_else(|| shlex::split(&flags.replace('\'', r"\'").replace('"', "\\\"")));
    let words = words.ok_or_else(|| Error::Settings(format!("STANCFLAGS cannot be read: {flags}")))?;
    let file = PathBuf::from(variable("SOURCE"));
    let arguments: Vec<OsString> = words.into_iter().map(Into::into).chain([file.clone().into()]).collect();
    parsed(&arguments, |options: Options| {
        let sources = options.read(&file)?.sources;
        let stem = file.file_stem().unwrap_or_default().to_string_lossy();
        let name = options.name.as_deref().map_or_else(|| format!("{stem}_model"), |name| unquoted(name).into());
        let executable = Executable { name, sources, flags, has_threads: !variable("THREADS").is_empty() };
        launcher::write(Path::new(&variable("TARGET")), &Role::Model(executable), Form::current())
    })
}

/// cmdstanr quotes some values for a shell, even where no shell reads them.
fn unquoted(text: &str) -> &str {
    text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')).unwrap_or(text)
}

impl Options {
    /// Where `#include` looks: as in Stan, and then beside the program.
    fn folders(&self, file: &Path) -> Vec<PathBuf> {
        let named = self.include_paths.iter().map(|folder| Path::new(unquoted(folder)));
        named.chain(file.parent()).map(Path::to_owned).collect()
    }

    fn read(&self, file: &Path) -> Result<Program> {
        let text = crate::stan::read_text(file).map_err(Error::reading(file))?;
        let name = self.filename_in_msg.clone().unwrap_or_else(|| file.display().to_string());
        let program = Program::parse(&name, &text, &self.folders(file))?;
        // CmdStanPy shows only the lines that begin with this word.
        if self.warn_pedantic {
            terminal::relay("Warning: gpu-hmc has no pedantic checks, so it checked only the syntax and types.\n");
        }
        Ok(program)
    }

    fn format(&self, program: &Program) -> Result<String> {
        let asks =
            |change| self.canonicalize.contains(&change) || self.print_canonical && change != Change::StripComments;
        if let Some(note) = program.note().filter(|_| asks(Change::Deprecations)) {
            return Err(Error::Program(format!("gpu-hmc cannot canonicalize deprecations; {note}").into()));
        }
        if asks(Change::Parentheses) || asks(Change::Braces) {
            terminal::relay("Warning: gpu-hmc leaves parentheses and braces as they are.\n");
        }
        Ok(program.format(Layout {
            width: self.max_line_length,
            inlines_includes: asks(Change::Includes),
            strips_comments: asks(Change::StripComments),
        }))
    }
}
