//! Turns unconstrained positions into a model's columns, in f64 whatever precision the sampler used.

use std::sync::Mutex;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::batch::Batch;
use super::rejections::{Cause, Rejections};
use crate::draws::Role;
use crate::error::Result;
use crate::graph::{Graph, Reason};
use crate::plan;
use crate::threads::lock;
use crate::trace::{Instance, Objection, OutputGraph, Randomness};

/// How many draws a thread interprets at a time.
const INTERPRETED_CHUNK: usize = 256;

/// What a kernel made from the graph of the outputs computes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Wanted {
    /// This many of the first columns, and with the last of them the random numbers.
    Columns(usize),
    /// The code of the first check that fails.
    FirstFailure,
}

/// The second kernel, and one that says why it rejects a draw. Each is made on first use.
pub struct Outputs {
    /// Absent if the interpreter is to run them, as it must if the generated quantities cannot be traced.
    traced: Option<OutputGraph>,
    batches: Mutex<FxHashMap<Wanted, Batch>>,
}

/// Some draws: their positions, laid out `[coordinate][draw]`, and the seeds of their generated quantities.
#[derive(Clone, Copy)]
pub struct Points<'a> {
    pub positions: &'a [f64],
    pub keys: &'a [u64],
}

impl Points<'_> {
    fn position(&self, draw: usize) -> impl Iterator<Item = f64> {
        self.positions.iter().skip(draw).step_by(self.keys.len()).copied()
    }
}

impl Outputs {
    pub fn new(traced: Option<OutputGraph>) -> Self {
        Self { traced, batches: Mutex::default() }
    }

    pub fn is_compiled(&self) -> bool {
        self.traced.is_some()
    }

    /// Adds the draws to the first so many columns.
    pub fn append(
        &self,
        instance: &Instance,
        points: Points,
        columns: &mut [Vec<f64>],
        rejections: &mut Rejections,
    ) -> Result<()> {
        let generated = end_of(instance, Role::Transformed)..columns.len();
        if runs_generated(instance, columns.len()) {
            rejections.draws += points.keys.len();
        }
        let Some(traced) = &self.traced else { return interpret(instance, points, columns, rejections) };
        let held = columns.first().map_or(0, Vec::len);
        let valid = self.with_batch(instance, traced, Wanted::Columns(columns.len()), |batch| {
            batch.append(points.positions, points.keys, columns)
        })?;
        let failed: Vec<usize> = (0..valid.len()).filter(|&draw| valid[draw] == 0.0).collect();
        if failed.is_empty() {
            return Ok(());
        }
        // As in Stan, a draw whose generated quantities are rejected has NaN for all of them.
        for column in &mut columns[generated] {
            failed.iter().for_each(|draw| column[held + draw] = f64::NAN);
        }
        let codes = self.map(instance, traced, Wanted::FirstFailure, points)?.remove(0);
        for (draw, reason) in failed.into_iter().filter_map(|draw| Some((draw, Reason::of_code(codes[draw])?))) {
            let position: Vec<f64> = points.position(draw).collect();
            let explain = || self.explain(instance, &position, points.keys[draw], reason);
            rejections.count(Cause::Check(reason.site, reason.severity), explain)?;
        }
        Ok(())
    }

    /// Words a failed check, with the values that the interpreter finds if it can repeat the draw.
    fn explain(&self, instance: &Instance, position: &[f64], key: u64, reason: Reason) -> Result<Objection> {
        let repeated = match self.randomness(instance, position, key)? {
            Some(randomness) => instance.generate(position, vec![randomness])?.remove(0).objection,
            None => None,
        };
        let agrees = |objection: &Objection| objection.severity == reason.severity;
        Ok(repeated.filter(agrees).unwrap_or_else(|| instance.explain_outputs(reason)))
    }

    /// What makes the interpreter repeat the generated quantities of one draw, if anything can.
    pub fn randomness(&self, instance: &Instance, position: &[f64], key: u64) -> Result<Option<Randomness>> {
        let Some(traced) = &self.traced else { return Ok(Some(Randomness::Seed(key))) };
        let Some(draws) = &traced.draws else { return Ok(None) };
        let all = Wanted::Columns(instance.columns().len());
        let outputs = self.map(instance, traced, all, Points { positions: position, keys: &[key] })?.concat();
        let reached = draws.iter().filter(|drawn| drawn.reached.is_none_or(|output| outputs[output] != 0.0));
        Ok(Some(Randomness::Given(reached.map(|drawn| outputs[drawn.value]).collect())))
    }

    pub fn preload(&self, instance: &Instance) -> Result<()> {
        self.preload_for(instance, 512)
    }

    fn preload_for(&self, instance: &Instance, points: usize) -> Result<()> {
        let Some(traced) = &self.traced else { return Ok(()) };
        let wanted = Wanted::Columns(instance.columns().len());
        Ok(self.with_batch(instance, traced, wanted, |batch| batch.load(points).map(drop))?)
    }

    fn map(&self, instance: &Instance, traced: &OutputGraph, wanted: Wanted, points: Points) -> Result<Vec<Vec<f64>>> {
        let mut results =
            self.with_batch(instance, traced, wanted, |batch| batch.map(points.positions, points.keys))?;
        Ok(results.split_off(1))
    }

    fn with_batch<T>(
        &self,
        instance: &Instance,
        traced: &OutputGraph,
        wanted: Wanted,
        work: impl FnOnce(&mut Batch) -> T,
    ) -> T {
        let make = || batch_of(graph_of(instance, traced, wanted), instance);
        work(lock(&self.batches).entry(wanted).or_insert_with(make))
    }
}

impl super::Model {
    /// Loads the kernel of the outputs for about so many points at a time. It is worth calling on an idle thread.
    pub(crate) fn preload_outputs(&self, points: usize) -> Result<()> {
        self.outputs.preload_for(&self.instance, points)
    }
}

fn graph_of(instance: &Instance, traced: &OutputGraph, wanted: Wanted) -> Graph {
    let mut graph = traced.graph.clone();
    let Wanted::Columns(count) = wanted else { return graph.into_first_failure() };
    if count < instance.columns().len() {
        graph.outputs.truncate(count);
    }
    if !runs_generated(instance, count) {
        graph.drop_checks();
    }
    graph
}

/// The kernel for a graph's outputs, whose inputs are the instance's coordinates.
pub fn batch_of(graph: Graph, instance: &Instance) -> Batch {
    let inputs = instance.coordinates().len();
    let count = graph.outputs.len();
    Batch::results(&plan::results(graph, inputs), inputs, count)
}

fn interpret(instance: &Instance, points: Points, columns: &mut [Vec<f64>], rejections: &mut Rejections) -> Result<()> {
    let generate = |(chunk, keys): (usize, &[u64])| {
        let draws = (chunk * INTERPRETED_CHUNK..).take(keys.len());
        let positions: Vec<f64> = draws.flat_map(|draw| points.position(draw)).collect();
        instance.generate(&positions, keys.iter().copied().map(Randomness::Seed).collect())
    };
    let chunks = points.keys.par_chunks(INTERPRETED_CHUNK).enumerate().map(generate).collect::<Result<Vec<_>>>()?;
    let has_generated = runs_generated(instance, columns.len());
    for draw in chunks.into_iter().flatten() {
        columns.iter_mut().zip(draw.columns).for_each(|(column, value)| column.push(value));
        if let Some(objection) = draw.objection.filter(|_| has_generated) {
            rejections.count(Cause::Statement(objection.span, objection.severity), || Ok(objection))?;
        }
    }
    Ok(())
}

/// Whether so many columns call for `generated quantities`. That block may have checks even if it has no columns.
fn runs_generated(instance: &Instance, columns: usize) -> bool {
    columns > end_of(instance, Role::Transformed) || columns == instance.columns().len()
}

/// How many columns this block and the earlier ones have.
pub fn end_of(instance: &Instance, role: Role) -> usize {
    instance.columns().partition_point(|column| column.role as u8 <= role as u8)
}
