//! Turns unconstrained positions into a model's columns, in f64 whatever precision the sampler used.

use std::sync::Mutex;

use rayon::prelude::*;

use super::batch::Batch;
use crate::draws::Role;
use crate::error::Result;
use crate::graph::Graph;
use crate::plan;
use crate::trace::Instance;

/// How many draws a thread interprets at a time.
const INTERPRETED_CHUNK: usize = 256;

/// The second kernel, made on first use for each number of columns that is asked for.
pub struct Outputs {
    /// Absent if the generated quantities cannot be traced, and the interpreter must run them.
    graph: Option<Graph>,
    batches: Mutex<Vec<(usize, Batch)>>,
}

impl Outputs {
    pub fn new(graph: Option<Graph>) -> Self {
        Self { graph, batches: Mutex::default() }
    }

    pub fn compute(&self, instance: &Instance, positions: &[f64], keys: &[u64], up_to: Role) -> Result<Vec<Vec<f64>>> {
        let columns = instance.columns();
        let end_of = |role: Role| columns.partition_point(|column| column.role as u8 <= role as u8);
        let (count, inputs) = (end_of(up_to), instance.coordinates().len());
        let Some(graph) = &self.graph else {
            let interpret = |(chunk, chunk_keys): (usize, &[u64])| {
                let point = |at| positions.iter().skip(chunk * INTERPRETED_CHUNK + at).step_by(keys.len()).copied();
                instance.evaluate_outputs(&(0..chunk_keys.len()).flat_map(point).collect::<Vec<_>>(), chunk_keys)
            };
            let rows =
                keys.par_chunks(INTERPRETED_CHUNK).enumerate().map(interpret).collect::<Result<Vec<_>>>()?.concat();
            return Ok((0..count).map(|at| rows.iter().skip(at).step_by(columns.len()).copied().collect()).collect());
        };

        let mut batches = self.batches.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        let at = batches.iter().position(|(columns, _)| *columns == count).unwrap_or_else(|| {
            let mut graph = graph.clone();
            graph.outputs.truncate(count);
            if count == end_of(Role::Transformed) || up_to != Role::Generated {
                graph.checks.clear();
            }
            batches.push((count, Batch::results(&plan::results(graph, inputs), inputs, count)));
            batches.len() - 1
        });
        let mut values = batches[at].1.map(positions, keys)?;
        // As in Stan, a draw whose generated quantities are rejected has NaN for all of them.
        for (point, _) in values.remove(0).into_iter().enumerate().filter(|&(_, valid)| valid == 0.0) {
            values.iter_mut().skip(end_of(Role::Transformed)).for_each(|column| column[point] = f64::NAN);
        }
        Ok(values)
    }
}
