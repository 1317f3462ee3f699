//! The throughput of a tuned sampler on one device.

use std::time::Instant;

use super::driver::{Driver, Job, Views};
use super::{ReparameterizeChoice, SearchChoice, Settings, placement};
use crate::diagnostics::summarize;
use crate::draws::Statistic;
use crate::ensemble::Block;
use crate::error::{Error, Result};
use crate::fit::DeviceUsed;
use crate::model::Model;

/// The bytes of draws, and the fewest and most draws of each chain, from which the ESS of a draw is estimated.
const ESS_BYTES: usize = 256 << 20;
const ESS_DRAWS: (usize, usize) = (20, 400);
/// Those come in at least this many blocks, as a run's would.
const ESS_BLOCKS: usize = 4;
/// The draws of each chain that the kernel is chosen for.
const LONG_RUN: usize = 1 << 24;
/// The iterations that are timed first, however dear they are: the fewest that have an ESS.
const FIRST_ITERATIONS: usize = 4;
/// The most iterations that are timed at once.
const LONGEST_ADVANCE: usize = 1 << 16;

/// What [`measure`] found. Rates count all chains, after warm-up.
#[derive(Clone, Debug, PartialEq)]
pub struct Throughput {
    /// The device.
    pub device: DeviceUsed,
    /// The sampler that warm-up ended with.
    pub sampler: String,
    /// The precision that warm-up ended with.
    pub precision: String,
    /// The number of chains.
    pub chains: usize,
    /// Gradients, with the integrator and the accept step. No draws are recorded.
    pub gradients_per_second: f64,
    /// The least bulk ESS over the unconstrained parameters, with each draw copied to the host.
    pub ess_per_second: f64,
    /// Compiling the model and its kernel.
    pub compile_seconds: f64,
}

/// Warms up as [`sample`](super::sample) would, then times transitions for about `seconds`, half with their draws and half without.
pub fn measure(model: &Model, settings: &Settings, seconds: f64) -> Result<Throughput> {
    settings.validate().map_err(Error::Settings)?;
    let settings = &Settings {
        reparameterize: ReparameterizeChoice::Off,
        search: SearchChoice::Off,
        // A benchmark stands for a long run, for which every optimisation is worth its start.
        draws: Some(LONG_RUN),
        ..settings.clone()
    };
    let recompiled = settings.recompile(model)?;
    let model = recompiled.as_ref().unwrap_or(model);
    let device = placement::device(model, settings)?;
    let state = super::first_state(model, settings, &device)?;
    let chains = state.config.chains;
    let mut silent = ();
    let views = &Views::default();
    let job = Job {
        model,
        views,
        settings,
        observer: &mut silent,
        device,
        is_placed: false,
        storage: None,
        started: Instant::now(),
    };
    let mut driver = Driver::new(job, state)?;
    driver.begin()?;

    let draw_bytes = size_of::<f64>() * chains * (model.coordinates() + Statistic::ALL.len());
    let held = (ESS_BYTES / draw_bytes).clamp(ESS_DRAWS.0, ESS_DRAWS.1);
    let mut columns = vec![Vec::new(); model.coordinates()];
    let mut draws = 0;
    let recording = time(
        seconds / 2.0,
        held / ESS_BLOCKS,
        |iterations| driver.idle(iterations, 0),
        |block| {
            for draw in block.draws().take(held - draws) {
                columns
                    .iter_mut()
                    .zip(draw.positions().chunks(chains))
                    .for_each(|(all, row)| all.extend_from_slice(row));
                draws += 1;
            }
        },
    )?;
    let moving = time(seconds / 2.0, LONGEST_ADVANCE, |iterations| driver.idle(iterations, usize::MAX), |_| ())?;
    let ess = summarize(&columns, chains, &[]).iter().map(|row| row.ess_bulk).fold(f64::NAN, f64::min);
    let record = driver.record();
    Ok(Throughput {
        device: record.device,
        sampler: record.sampler,
        precision: record.precision,
        chains,
        gradients_per_second: moving.gradients as f64 / moving.seconds,
        ess_per_second: ess / draws as f64 * recording.iterations as f64 / recording.seconds,
        compile_seconds: record.seconds.compile,
    })
}

#[derive(Default)]
struct Timing {
    seconds: f64,
    iterations: usize,
    gradients: u64,
}

/// Makes blocks of up to `most` iterations for about this many `seconds`. What `take` does with them is not timed.
fn time(
    seconds: f64,
    most: usize,
    mut make: impl FnMut(usize) -> Result<Block>,
    mut take: impl FnMut(&Block),
) -> Result<Timing> {
    let mut timing = Timing::default();
    let mut iterations = FIRST_ITERATIONS;
    while timing.seconds < seconds {
        let started = Instant::now();
        let block = make(iterations)?;
        timing.seconds += started.elapsed().as_secs_f64();
        timing.iterations += block.iterations;
        timing.gradients += block.gradients;
        take(&block);
        let fitting = (seconds - timing.seconds) / timing.seconds * timing.iterations as f64;
        iterations = (fitting as usize).clamp(1, most);
    }
    Ok(timing)
}
