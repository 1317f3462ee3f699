//! What the user sees during a run, and Ctrl-C.

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};

use super::{Status, terminal};
use crate::run::{Observer, Phase, Progress};

/// A run that ends sooner shows no bar.
const DELAY: Duration = Duration::from_millis(200);
const PLANNED: &str = "{prefix:8} [{bar:28}] {pos}/{len}  {wide_msg}";
const OPEN_ENDED: &str = "{prefix:8} {spinner} {pos}  {wide_msg}";

static INTERRUPTED: AtomicBool = AtomicBool::new(false);

/// Shows progress and notes on standard error, and cancels the run at Ctrl-C.
pub(super) struct Watcher {
    quiet: bool,
    is_terminal: bool,
    start: Instant,
    bar: Option<ProgressBar>,
}

impl Watcher {
    /// From now on, one Ctrl-C ends the run in good order, and a second ends the process at once.
    pub fn start(quiet: bool) -> Watcher {
        // Without a handler Ctrl-C still ends the process, and a store keeps its finished blocks.
        let _ = ctrlc::set_handler(|| {
            if INTERRUPTED.swap(true, Ordering::Relaxed) {
                std::process::exit(Status::Interrupted as i32);
            }
        });
        Watcher { quiet, is_terminal: std::io::stderr().is_terminal(), start: Instant::now(), bar: None }
    }
}

impl Observer for Watcher {
    fn progress(&mut self, progress: &Progress) {
        let elapsed = self.start.elapsed();
        if self.quiet || !self.is_terminal || elapsed < DELAY {
            return;
        }
        let bar = self.bar.get_or_insert_with(ProgressBar::no_length);
        if let Ok(style) = ProgressStyle::with_template(if progress.planned.is_some() { PLANNED } else { OPEN_ENDED }) {
            bar.set_style(style.progress_chars("=> "));
        }
        bar.update(|state| {
            state.set_len(progress.planned.unwrap_or(0) as u64);
            state.set_pos(progress.iterations as u64);
        });
        bar.set_prefix(match progress.phase {
            Phase::Warmup => "Warm-up",
            Phase::Sampling => "Sampling",
            Phase::Fitting => "Fitting",
        });
        let seconds = elapsed.as_secs_f64();
        let chains = progress.chains;
        let ess = progress.ess.map_or(String::new(), |ess| format!(", least ESS {ess:.0}"));
        let rate = match progress.gradients {
            0 => String::new(),
            gradients => format!(", {:.1e} gradients/s", gradients as f64 / seconds),
        };
        let chains = if chains > 1 { format!(", {chains} chains") } else { String::new() };
        bar.set_message(format!("{seconds:.0} s{chains}{ess}{rate}"));
    }

    fn note(&mut self, message: &str) {
        let tell = || terminal::tell(terminal::NOTE, message);
        match &self.bar {
            _ if self.quiet => {}
            Some(bar) => bar.suspend(tell),
            None => tell(),
        }
    }

    fn cancelled(&mut self) -> bool {
        INTERRUPTED.load(Ordering::Relaxed)
    }
}

impl Drop for Watcher {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
