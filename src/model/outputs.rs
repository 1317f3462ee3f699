//! Turns unconstrained positions into a model's columns, in f64 whatever precision the sampler used.

use std::sync::Mutex;

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::batch::Batch;
use crate::draws::Role;
use crate::error::Result;
use crate::graph::Graph;
use crate::plan;
use crate::threads::lock;
use crate::trace::Instance;

/// How many draws a thread interprets at a time.
const INTERPRETED_CHUNK: usize = 256;

/// The second kernel, made on first use for each number of columns that is asked for.
pub struct Outputs {
    /// Absent if the generated quantities cannot be traced, and the interpreter must run them.
    graph: Option<Graph>,
    batches: Mutex<FxHashMap<usize, Batch>>,
}

impl Outputs {
    pub fn new(graph: Option<Graph>) -> Self {
        Self { graph, batches: Mutex::default() }
    }

    pub fn append(&self, instance: &Instance, positions: &[f64], keys: &[u64], columns: &mut [Vec<f64>]) -> Result<()> {
        let Some(graph) = &self.graph else {
            let interpret = |(chunk, chunk_keys): (usize, &[u64])| {
                let point = |at| positions.iter().skip(chunk * INTERPRETED_CHUNK + at).step_by(keys.len()).copied();
                instance.evaluate_outputs(&(0..chunk_keys.len()).flat_map(point).collect::<Vec<_>>(), chunk_keys)
            };
            let rows =
                keys.par_chunks(INTERPRETED_CHUNK).enumerate().map(interpret).collect::<Result<Vec<_>>>()?.concat();
            for (at, column) in columns.iter_mut().enumerate() {
                column.extend(rows.iter().skip(at).step_by(instance.columns().len()));
            }
            return Ok(());
        };

        let held = columns.first().map_or(0, Vec::len);
        let valid = self.with_batch(instance, graph, columns.len(), |batch| batch.append(positions, keys, columns))?;
        // As in Stan, a draw whose generated quantities are rejected has NaN for all of them.
        for (point, _) in (held..).zip(valid).filter(|&(_, valid)| valid == 0.0) {
            columns.iter_mut().skip(end_of(instance, Role::Transformed)).for_each(|column| column[point] = f64::NAN);
        }
        Ok(())
    }

    pub fn preload(&self, instance: &Instance) -> Result<()> {
        let Some(graph) = &self.graph else { return Ok(()) };
        Ok(self.with_batch(instance, graph, graph.outputs.len(), |batch| batch.load(512).map(drop))?)
    }

    /// Works with the function that gives the first `count` columns.
    fn with_batch<T>(&self, instance: &Instance, graph: &Graph, count: usize, work: impl FnOnce(&mut Batch) -> T) -> T {
        let make = || {
            let (mut graph, inputs) = (graph.clone(), instance.coordinates().len());
            graph.outputs.truncate(count);
            if count <= end_of(instance, Role::Transformed) {
                graph.checks.clear();
            }
            Batch::results(&plan::results(graph, inputs), inputs, count)
        };
        work(lock(&self.batches).entry(count).or_insert_with(make))
    }
}

/// How many columns this block and the earlier ones have.
pub fn end_of(instance: &Instance, role: Role) -> usize {
    instance.columns().partition_point(|column| column.role as u8 <= role as u8)
}
