//! Operations on files that other processes may have open.
//!
//! On Windows an open file usually cannot be replaced or removed. Virus scanners and indexers let go at once, so we wait
//! for them. A reader such as Python may never let go, but allows writing, so there the file is changed in place.

use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::time::{Duration, Instant};

/// How long we wait for a file before changing it in place, and before giving up.
const BRIEFLY: Duration = Duration::from_millis(200);
const AT_MOST: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(10);

/// Windows' error codes.
const ACCESS_DENIED: i32 = 5;
const SHARING_VIOLATION: i32 = 32;

/// A file that no other run can hold, until this is dropped.
pub(super) struct Lock(File);

impl Drop for Lock {
    /// Closing the file would not do: a child that another thread has forked shares the lock.
    fn drop(&mut self) {
        self.0.unlock().ok();
    }
}

/// The file, held so that no other run can hold it; None if another does.
#[cfg(not(windows))]
pub(super) fn try_lock(path: &Path) -> io::Result<Option<Lock>> {
    let file = File::open(path)?;
    // A file system without locks is no reason to refuse.
    let is_held = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock));
    Ok((!is_held).then(|| Lock(file)))
}

/// The same. Windows enforces locks, which would shut out readers, so here the holder is the file's only writer.
#[cfg(windows)]
pub(super) fn try_lock(path: &Path) -> io::Result<Option<Lock>> {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_READ: u32 = 1;
    const SHARE_DELETE: u32 = 4;
    match patiently(BRIEFLY, || File::options().write(true).share_mode(SHARE_READ | SHARE_DELETE).open(path)) {
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => Ok(None),
        opened => opened.or_else(|_| File::open(path)).map(Lock).map(Some),
    }
}

/// Moves a file, over any that is there.
pub(super) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    let in_place = || fs::write(to, fs::read(from)?).and_then(|()| remove(from));
    or_in_place(|| fs::rename(from, to), in_place)
}

pub(super) fn remove(path: &Path) -> io::Result<()> {
    patiently(AT_MOST, || fs::remove_file(path))
}

/// Removes a file if it exists, or failing that empties it.
pub(super) fn withdraw(path: &Path) -> io::Result<()> {
    match or_in_place(|| fs::remove_file(path), || fs::write(path, [])) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome,
    }
}

fn or_in_place(whole: impl Fn() -> io::Result<()>, in_place: impl Fn() -> io::Result<()>) -> io::Result<()> {
    patiently(AT_MOST, || {
        patiently(BRIEFLY, &whole).or_else(|error| if is_busy(&error) { in_place() } else { Err(error) })
    })
}

fn patiently<T>(limit: Duration, operation: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let start = Instant::now();
    loop {
        match operation() {
            Err(error) if is_busy(&error) && start.elapsed() < limit => std::thread::sleep(PAUSE),
            outcome => return outcome,
        }
    }
}

fn is_busy(error: &io::Error) -> bool {
    cfg!(windows) && matches!(error.raw_os_error(), Some(ACCESS_DENIED | SHARING_VIOLATION))
}

#[cfg(all(test, unix))]
mod tests {
    use super::try_lock;

    #[test]
    fn a_lock_ends_though_a_child_still_has_its_file() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let lock = try_lock(file.path()).unwrap().unwrap();
        let _inherited = lock.0.try_clone().unwrap();
        assert!(try_lock(file.path()).unwrap().is_none());
        drop(lock);
        assert!(try_lock(file.path()).unwrap().is_some());
    }
}
