//! Executable files that start this command in a [`Role`].
//!
//! A launcher ends with its role in JSON, then [`MARK`] and the length of that JSON. Before those comes a shell script
//! that runs the command where it is installed, and so follows its upgrades. Windows starts no scripts, so there it is
//! a copy of the command itself.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::Role;
use crate::error::{Error, Result};
use crate::output;

/// The first argument from a script. Its own path comes next.
const FLAG: &str = "--as-launcher";
const MARK: &str = "\n# gpu-hmc launcher ";
const LENGTH_DIGITS: usize = 12;
const FOOTER_BYTES: usize = MARK.len() + LENGTH_DIGITS + 1;
/// The words that start the command, as a JSON list. The Python package sets it, since its process is Python's.
const COMMAND: &str = "GPU_HMC_COMMAND";
/// pip's executables end with a zip archive, which is looked for only in their last 64 KB.
const MOST_AFTER_ARCHIVE: usize = 65_000;

/// What comes before the role.
#[derive(Clone, Copy, PartialEq)]
pub enum Form {
    Script,
    Copy,
}

impl Form {
    /// That of the launcher which started this process.
    pub fn current() -> Self {
        if own_file().is_some_and(|path| is_launcher(&path)) { Self::Copy } else { Self::Script }
    }
}

/// Writes a launcher at `path`, in place of whatever is there.
pub fn write(path: &Path, role: &Role, form: Form) -> Result<()> {
    let role = serde_json::to_string(role).expect("a role has only strings for keys");
    let mut contents = match form {
        Form::Script => script(&command()?).into_bytes(),
        Form::Copy => copy(role.len())?,
    };
    contents.extend(format!("{role}{MARK}{:0LENGTH_DIGITS$}\n", role.len()).bytes());
    output::replace(path, &contents)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::PermissionsExt;
        // Whoever may read it may run it.
        let mode = fs::metadata(path).map_err(Error::reading(path))?.permissions().mode();
        fs::set_permissions(path, fs::Permissions::from_mode(mode | (mode & 0o444) >> 2))
            .map_err(Error::writing(path))?;
    }
    Ok(())
}

/// The role of the launcher that started this process, if one did, and the arguments that were given to it.
pub fn started_by(arguments: &[OsString]) -> Result<Option<(Role, &[OsString])>> {
    let (path, rest) = match arguments {
        [_, flag, path, rest @ ..] if flag == FLAG => (PathBuf::from(path), rest),
        [_, rest @ ..] if let Some(path) = own_file().filter(|path| is_launcher(path)) => (path, rest),
        _ => return Ok(None),
    };
    let role = role_text(&path).map_err(Error::reading(&path))?;
    let role = serde_json::from_slice(&role).map_err(|_| {
        let advice = "run `gpu-hmc cmdstan FOLDER` again, and recompile the model";
        Error::Store(format!("{} is damaged, or from another version of gpu-hmc: {advice}", path.display()).into())
    })?;
    Ok(Some((role, rest)))
}

pub fn is_launcher(path: &Path) -> bool {
    path.is_file() && role_text(path).is_ok()
}

fn role_text(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let mut footer = String::new();
    file.seek(SeekFrom::End(-(FOOTER_BYTES as i64)))?;
    file.read_to_string(&mut footer)?;
    let length = footer.strip_prefix(MARK).and_then(|digits| digits.trim_end().parse::<u32>().ok());
    let length = length.ok_or_else(|| io::Error::other("it is no launcher of gpu-hmc"))?;
    file.seek(SeekFrom::End(-(FOOTER_BYTES as i64) - i64::from(length)))?;
    let mut role = Vec::new();
    file.take(length.into()).read_to_end(&mut role).map(|_| role)
}

/// The words that start this command.
fn command() -> Result<Vec<String>> {
    if let Some(words) = std::env::var(COMMAND).ok().and_then(|words| serde_json::from_str(&words).ok()) {
        return Ok(words);
    }
    let path = std::env::current_exe().ok().and_then(|path| path.into_os_string().into_string().ok());
    path.map(|path| vec![path]).ok_or_else(|| Error::Store("gpu-hmc cannot tell where it is installed".into()))
}

/// The executable that is this command, unless it is run by an interpreter.
fn own_file() -> Option<PathBuf> {
    <[String; 1]>::try_from(command().ok()?).ok().map(|[path]| path.into())
}

fn script(command: &[String]) -> String {
    let quoted: Vec<String> = command.iter().map(|word| format!("'{}'", word.replace('\'', r"'\''"))).collect();
    let files = command.iter().zip(&quoted).filter(|(word, _)| !word.starts_with('-'));
    let is_installed: Vec<String> = files.map(|(_, word)| format!("[ -e {word} ]")).collect();
    format!(
        "#!/bin/sh\n\
         {} && exec {} {FLAG} \"$0\" \"$@\"\n\
         command -v gpu-hmc > /dev/null && exec gpu-hmc {FLAG} \"$0\" \"$@\"\n\
         echo 'Error: gpu-hmc has moved. Put it on the PATH, or run `gpu-hmc cmdstan FOLDER` again and recompile.' >&2\n\
         exit 1\n# ",
        is_installed.join(" && "),
        quoted.join(" "),
    )
}

/// The command's own bytes, without any role, for a role of this `length`.
fn copy(length: usize) -> Result<Vec<u8>> {
    let refuse = |reason: &str| Error::Settings(format!("{reason}; install the command with `cargo install`"));
    let path = own_file().ok_or_else(|| refuse("this gpu-hmc is no executable that can be copied"))?;
    if std::env::var_os(COMMAND).is_some() && length > MOST_AFTER_ARCHIVE {
        return Err(refuse("an executable from pip cannot carry a program of over 65 KB"));
    }
    let mut bytes = fs::read(&path).map_err(Error::reading(&path))?;
    bytes.truncate(bytes.len() - role_text(&path).map_or(0, |role| role.len() + FOOTER_BYTES));
    Ok(bytes)
}
