//! The throughput of a tuned sampler on one device.

use std::time::Instant;

use super::sampling::{Run, device_used};
use super::{Phase, Settings, placement, prepare};
use crate::diagnostics::summarize;

use crate::ensemble::{Advance, Block};
use crate::error::{Error, Result};
use crate::fit::DeviceUsed;
use crate::model::Model;

/// The bytes of draws, and the most and fewest draws of each chain, from which the ESS of a draw is estimated.
const ESS_BYTES: usize = 256 << 20;
const ESS_DRAWS: (usize, usize) = (20, 400);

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
    let recompiled = super::with_bounds(model, settings)?;
    let model = recompiled.as_ref().unwrap_or(model);
    // A benchmark stands for a long run, for which f32 is always worth trying.
    let long = Settings { target_ess: f64::MAX, ..settings.clone() };
    let device = placement::device(model, settings)?;
    let mut state = super::first_state(model, settings, &device);
    state.precision = placement::precision(model, &long, &device, state.chains);
    let mut silent = ();
    let mut run = Run::new(prepare(model, settings, &mut silent, device, &state, Instant::now())?, state, None);
    run.begin()?;
    let (mut chains, tuning) = run.into_parts();
    chains.watch.enter(Phase::Sampling, 0, None);

    let (count, coordinates) = (chains.count(), chains.coordinates());
    let held = (ESS_BYTES / (size_of::<f64>() * count * (coordinates + 8))).clamp(ESS_DRAWS.0, ESS_DRAWS.1);
    let (mut columns, mut draws) = (vec![Vec::new(); coordinates], 0);
    let mut time = |skip: usize, most: usize, take: &mut dyn FnMut(Block)| -> Result<f64> {
        let (mut elapsed, mut iterations, mut length) = (0.0, 0, ESS_DRAWS.0);
        while elapsed < seconds / 2.0 {
            let steps = tuning.steps(&chains, length);
            let started = Instant::now();
            let block = chains.advance(&Advance { skip, ..tuning.advance(&steps) }, false)?;
            elapsed += started.elapsed().as_secs_f64();
            iterations += block.iterations;
            take(block);
            length = (((seconds / 2.0 - elapsed) / elapsed * iterations as f64) as usize).clamp(1, most);
        }
        Ok(elapsed)
    };
    let (mut iterations, mut gradients) = (0, 0);
    let recording = time(0, (held / 4).max(1), &mut |block| {
        iterations += block.iterations;
        for draw in block.draws().take(held - draws) {
            columns.iter_mut().zip(draw.positions().chunks(count)).for_each(|(all, row)| all.extend_from_slice(row));
            draws += 1;
        }
    })?;
    let moving = time(usize::MAX, LONGEST_ADVANCE, &mut |block| gradients += block.gradients)?;
    let summary = summarize(&columns, count, &[]);
    let ess = summary.iter().map(|row| row.ess_bulk).fold(f64::NAN, f64::min);
    Ok(Throughput {
        device: device_used(&chains),
        sampler: chains.config().sampler.name().into(),
        precision: chains.config().precision.name().into(),
        chains: count,
        gradients_per_second: gradients as f64 / moving,
        ess_per_second: ess / draws as f64 * iterations as f64 / recording,
        compile_seconds: model.compile_seconds() + chains.load_seconds,
    })
}
