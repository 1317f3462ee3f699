//! Many runs at once, each on cores of its own. A small run is mostly serial, so this gains where more threads would not.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use super::{Observer, Phase, Progress, Settings, sample};
use crate::error::{Error, Result};
use crate::fit::Fit;
use crate::model::Model;

/// How often the observer is asked whether to cancel.
const POLL: Duration = Duration::from_millis(50);

struct Shared<'a>(&'a AtomicBool);

impl Observer for Shared<'_> {
    fn cancelled(&mut self) -> bool {
        self.0.load(Ordering::Relaxed)
    }
}

/// Samples `count` models, such as one program with many data sets, using every core.
///
/// `prepare` gives each one's model and settings, and may be called on any thread. `receive` gets each outcome as it comes,
/// on the calling thread. A run that fails does not stop the others. The observer's iterations count the runs that have
/// ended. Once it cancels, or `max_seconds` have passed in all, runs that have not begun end in an error.
pub fn sample_each(
    count: usize,
    max_seconds: Option<f64>,
    prepare: impl Fn(usize) -> Result<(Model, Settings)> + Sync,
    mut receive: impl FnMut(usize, Result<Fit>),
    observer: &mut dyn Observer,
) -> Result<()> {
    let started = Instant::now();
    let cores = rayon::current_num_threads();
    let workers = cores.min(count);
    let pool = |_| crate::threads::pool(cores / workers).build();
    let pools = (0..workers).map(pool).collect::<Result<Vec<_>, _>>();
    let pools = pools.map_err(|error| Error::Device(format!("cannot start threads: {error}").into()))?;
    let next = AtomicUsize::new(0);
    let is_cancelled = AtomicBool::new(false);
    let time_left = || match max_seconds.map(|most| most - started.elapsed().as_secs_f64()) {
        _ if is_cancelled.load(Ordering::Relaxed) => Err(Error::Interrupted),
        Some(..=0.0) => Err(Error::Sampling("--max-seconds had passed before this run began; allow more time".into())),
        left => Ok(left),
    };
    let run = |index: usize| {
        let (model, settings) = time_left().and_then(|_| prepare(index))?;
        let max_seconds = time_left()?.into_iter().chain(settings.max_seconds).reduce(f64::min);
        sample(&model, &Settings { max_seconds, ..settings }, &mut Shared(&is_cancelled))
    };
    let (sender, outcomes) = mpsc::channel();
    std::thread::scope(|scope| {
        for pool in &pools {
            let indices =
                std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&index| index < count);
            let sender = sender.clone();
            let run = &run;
            scope.spawn(move || indices.for_each(|index| _ = sender.send((index, pool.install(|| run(index))))));
        }
        drop(sender);
        let mut progress = Progress {
            phase: Phase::Sampling,
            chains: 1,
            iterations: 0,
            planned: Some(count),
            gradients: 0,
            ess: None,
        };
        loop {
            match outcomes.recv_timeout(POLL) {
                Ok((index, outcome)) => {
                    progress.iterations += 1;
                    receive(index, outcome);
                }
                Err(RecvTimeoutError::Timeout) => {}
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
            observer.progress(&progress);
            is_cancelled.fetch_or(observer.cancelled(), Ordering::Relaxed);
        }
    })
}
