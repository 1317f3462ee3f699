//! The CSV files that `stansummary` and `diagnose` are given.

use std::path::PathBuf;

use rayon::prelude::*;

use crate::cli::cmdstan::model::PROBLEM_KEY;
use crate::diagnostics::{Summary, summarize};
use crate::error::{Error, Result};
use crate::output::{Table, read_table};

/// Files with the same columns, and equally many draws.
pub struct Chains(pub Vec<Table>);

impl Chains {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let tables: Vec<Table> = paths.par_iter().map(|path| read_table(path)).collect::<Result<_>>()?;
        let rows = |table: &Table| table.columns.first().map_or(0, Vec::len);
        for (table, path) in tables.iter().zip(paths) {
            let fault = match rows(table) {
                0 => "has no draws".into(),
                _ if table.names != tables[0].names => format!("has other columns than {}", paths[0].display()),
                count if count != rows(&tables[0]) => format!("is not as long as {}", paths[0].display()),
                _ => continue,
            };
            return Err(Error::Store(format!("{} {fault}", path.display()).into()));
        }
        Ok(Self(tables))
    }

    /// The columns' names, as in the files.
    pub fn names(&self) -> &[String] {
        &self.0[0].names
    }

    /// The draws of each chain.
    pub fn length(&self) -> usize {
        self.0[0].columns[0].len()
    }

    /// One column, with the chain varying fastest.
    pub fn column(&self, column: usize) -> Vec<f64> {
        (0..self.length()).flat_map(|draw| self.0.iter().map(move |table| table.columns[column][draw])).collect()
    }

    pub fn named(&self, name: &str) -> Option<Vec<f64>> {
        self.names().iter().position(|other| other == name).map(|column| self.column(column))
    }

    pub fn summaries(&self) -> Vec<Summary> {
        let columns: Vec<Vec<f64>> = (0..self.names().len()).map(|column| self.column(column)).collect();
        summarize(&columns, self.0.len(), &[])
    }

    /// What gpu-hmc found wrong as it made the files, a line for each problem of each.
    pub fn problems(&self) -> Vec<String> {
        let opening = format!("# {PROBLEM_KEY} = ");
        let mut lines = Vec::new();
        for table in &self.0 {
            let chain = table.setting("id").unwrap_or("1");
            let problems = table.comments.iter().filter_map(|line| line.strip_prefix(&opening));
            lines.extend(problems.map(|problem| format!("Chain {chain}: {problem}")));
        }
        lines
    }
}
