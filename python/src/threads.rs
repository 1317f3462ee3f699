//! Runs work without the GIL, on threads that last for one call.
//!
//! Rayon's global pool is never used: a child that `multiprocessing` forks would inherit it without its threads, and
//! wait for ever. And while the workers sample, the calling thread is free to serve Python's signals and callbacks.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, mpsc};
use std::time::Duration;

use gpu_hmc::error::{Error, Result};
use gpu_hmc::run::{Observer, Phase, Progress};
use pyo3::prelude::*;

use crate::convert::raise;

/// How often the calling thread looks for Ctrl-C and reports progress.
const POLL: Duration = Duration::from_millis(50);

/// Zero threads means one for each core.
fn on_pool<T: Send>(threads: usize, work: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    let pool = gpu_hmc::internals::pool(threads).build();
    pool.map_err(|error| Error::Device(format!("cannot start threads: {error}").into()))?.install(work)
}

/// Runs work that is too short to need interrupting.
pub fn detached<T: Send>(py: Python, threads: usize, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    py.detach(|| on_pool(threads, work)).map_err(raise)
}

/// What the workers and the calling thread tell each other.
#[derive(Default)]
pub struct Mailbox {
    progress: Mutex<Option<Progress>>,
    notes: Mutex<Vec<String>>,
    printed: Mutex<String>,
    cancelled: AtomicBool,
}

fn take<T: Default>(shared: &Mutex<T>) -> T {
    shared.lock().map(|mut held| std::mem::take(&mut *held)).unwrap_or_default()
}

impl Observer for &Mailbox {
    fn progress(&mut self, progress: &Progress) {
        self.progress.lock().iter_mut().for_each(|latest| **latest = Some(*progress));
    }

    fn note(&mut self, message: &str) {
        self.notes.lock().iter_mut().for_each(|notes| notes.push(message.into()));
    }

    fn cancelled(&mut self) -> bool {
        self.cancelled.load(Ordering::Relaxed)
    }
}

impl Mailbox {
    /// Passes on what a program printed.
    pub fn relay(&self, text: &str) {
        self.printed.lock().iter_mut().for_each(|printed| printed.push_str(text));
    }

    fn deliver(&self, listener: &Bound<PyAny>) -> PyResult<()> {
        listener.py().check_signals()?;
        let printed = take(&self.printed);
        if !printed.is_empty() {
            listener.call_method1("relay", (printed,))?;
        }
        for note in take(&self.notes) {
            listener.call_method1("note", (note,))?;
        }
        if let Some(Progress { phase, chains, iterations, planned, gradients, ess }) = take(&self.progress) {
            let phase = match phase {
                Phase::Warmup => "warmup",
                Phase::Sampling => "sampling",
                Phase::Fitting => "fitting",
            };
            listener.call_method1("progress", (phase, chains, iterations, planned, gradients, ess))?;
        }
        Ok(())
    }
}

/// Runs work that reports to `listener`. The first Python exception cancels it, and is returned with its outcome.
pub fn observed<T: Send>(
    listener: &Bound<PyAny>,
    threads: usize,
    work: impl FnOnce(&Mailbox) -> Result<T> + Send,
) -> (Result<T>, Option<PyErr>) {
    let py = listener.py();
    let mailbox = &Mailbox::default();
    let mut exception = None;
    let (running, mut ended) = mpsc::channel::<()>();
    let outcome = std::thread::scope(|scope| {
        let worker = scope.spawn(move || {
            let _running = running;
            on_pool(threads, || work(mailbox))
        });
        loop {
            let ended = &mut ended;
            let finished = py.detach(move || ended.recv_timeout(POLL)) == Err(mpsc::RecvTimeoutError::Disconnected);
            exception = exception.take().or_else(|| mailbox.deliver(listener).err());
            mailbox.cancelled.store(exception.is_some(), Ordering::Relaxed);
            if finished {
                return worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            }
        }
    });
    (outcome, exception)
}
