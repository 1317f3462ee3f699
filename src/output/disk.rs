//! Plain operations on files. None of them writes over a file unless that is its whole purpose.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use rustc_hash::FxHashSet;
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::sharing;
use crate::error::{Error, Explanation, Result};

/// How the name of every temporary file and folder begins.
const TEMPORARY: &str = ".gpu-hmc-";
/// The marks by which we know our own files lie within this many bytes of their start.
const HEAD_BYTES: u64 = 4096;

pub(super) fn damaged(path: &Path, reason: impl Display) -> Error {
    Error::Store(format!("{} is damaged: {reason}", path.display()).into())
}

pub(super) fn unparsable(path: &Path, cause: serde_json::Error) -> Error {
    Error::Store(Explanation::because(damaged(path, &cause).to_string(), cause))
}

pub(super) fn no_result(path: &Path) -> Error {
    Error::Store(format!("there is no stored run at {}", path.display()).into())
}

/// The refusal to replace what we did not write.
pub(super) fn in_the_way(path: &Path) -> Error {
    Error::Store(
        format!("{} was not written by gpu-hmc, so it is left alone: choose another name", path.display()).into(),
    )
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The names in a folder; none if it cannot be read.
pub(super) fn names_in(folder: &Path) -> impl Iterator<Item = String> + use<> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// Whether anything has this name, even a link that leads nowhere.
pub(super) fn is_taken(path: &Path) -> bool {
    path.symlink_metadata().is_ok()
}

/// Whether this is a plain file with all these marks near its start.
pub(crate) fn has_marks(path: &Path, marks: &[&str]) -> bool {
    let mut head = Vec::new();
    // Opening a pipe could wait for ever.
    let is_read =
        path.is_file() && File::open(path).and_then(|file| file.take(HEAD_BYTES).read_to_end(&mut head)).is_ok();
    let head = String::from_utf8_lossy(&head);
    is_read && marks.iter().all(|mark| head.contains(mark))
}

/// A name in `folder` that nothing has.
pub(super) fn temporary_in(folder: &Path) -> PathBuf {
    folder.join(format!("{TEMPORARY}{:016x}", rand::random::<u64>()))
}

/// Whether a name is one that [`temporary_in`] made.
pub(super) fn is_temporary(name: &str) -> bool {
    name.strip_prefix(TEMPORARY).is_some_and(|rest| rest.len() == 16 && u64::from_str_radix(rest, 16).is_ok())
}

/// Fails unless a file can be made at `path`. It leaves nothing behind.
pub(super) fn check_writable(path: &Path) -> Result<()> {
    let probe = temporary_in(folder_of(path));
    let written = File::create_new(&probe).and_then(|mut file| file.write_all(b"\n"));
    remove(&probe).ok();
    written.map_err(Error::writing(path))
}

/// Whether the file system under `folder` takes `a` and `A` for one name.
pub(super) fn folds_case(folder: &Path) -> Result<bool> {
    let probe = temporary_in(folder);
    File::create_new(&probe).map_err(Error::writing(folder))?;
    let folds = probe.with_file_name(probe.file_name().unwrap_or_default().to_ascii_uppercase()).exists();
    remove(&probe).map(|()| folds)
}

/// Keeps other runs from a file for as long as the result is held.
pub(super) fn lock(path: &Path) -> Result<sharing::Lock> {
    let refusal = || Error::Store(format!("another run is writing to {}", folder_of(path).display()).into());
    sharing::try_lock(path).map_err(Error::reading(path))?.ok_or_else(refusal)
}

/// Writes a file so that it is at every moment wholly old or wholly new, unless Windows [forbids it](sharing).
pub(crate) fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    let partial = temporary_in(folder_of(path));
    let written = File::create_new(&partial).and_then(|mut file| file.write_all(contents));
    written.and_then(|()| sharing::rename(&partial, path)).map_err(Error::writing(path)).inspect_err(|_| {
        remove(&partial).ok();
    })
}

/// Removes a file if it exists.
pub(super) fn remove(path: &Path) -> Result<()> {
    match sharing::remove(path) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::writing(path)(error)),
        _ => Ok(()),
    }
}

/// Moves all that is in one folder into another, except the file `except`.
pub(super) fn move_contents(from: &Path, to: &Path, except: &Path) -> Result<()> {
    fs::create_dir_all(to).map_err(Error::writing(to))?;
    for name in names_in(from).collect::<Vec<_>>() {
        let source = from.join(&name);
        let destination = to.join(&name);
        if source.is_dir() {
            move_contents(&source, &destination, except)?;
        } else if source != except {
            sharing::rename(&source, &destination).map_err(Error::writing(&destination))?;
        }
    }
    Ok(())
}

pub(super) fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("our documents have only strings for keys")
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    serde_json::from_slice(&fs::read(path).map_err(Error::reading(path))?).map_err(|error| unparsable(path, error))
}

/// An input is never replaced, even one that is empty or that we once wrote.
pub(crate) fn spare_inputs(inputs: &[PathBuf], outputs: &[PathBuf]) -> Result<()> {
    let is_file = |path: &PathBuf| path.is_file();
    let inputs = FxHashSet::from_iter(inputs.iter().filter_map(|path| path.canonicalize().ok()).filter(is_file));
    match outputs.iter().find(|output| output.canonicalize().is_ok_and(|output| inputs.contains(&output))) {
        Some(path) => {
            Err(Error::Store(format!("{} is an input of this run, so it is left alone", path.display()).into()))
        }
        None => Ok(()),
    }
}
