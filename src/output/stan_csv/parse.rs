//! Reading Stan CSV files, ours or CmdStan's.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::STATISTICS;
use crate::draws::{Column, Draws, Role, Share, Statistic};
use crate::error::{Error, Result};
use crate::fit::{Record, Source};
use crate::output::disk::damaged;

/// One file's contents.
#[derive(Default)]
pub(super) struct Chain {
    /// The `# key = value` lines; of two with one key, the first.
    settings: FxHashMap<String, String>,
    /// How many columns the file has, and the names of those that are kept.
    pub fields: usize,
    names: Vec<String>,
    /// The number of draws after warm-up, before thinning.
    pub rows: usize,
    /// The draws kept, row by row.
    values: Vec<f64>,
}

/// Reads at most `limit` draws from each file. Of a file of ours, it may keep only a `share`.
pub(super) fn read_chains(paths: &[PathBuf], limit: usize, share: Option<&Share>) -> Result<Vec<Chain>> {
    paths.par_iter().map(|path| read_chain(path, limit, share)).collect()
}

/// The fields of a line that `share` keeps.
fn kept<'a>(line: &'a str, share: Option<&Share>) -> impl Iterator<Item = &'a str> {
    let is_kept = move |(field, _): &(usize, _)| share.is_none_or(|share| share.place(*field).is_some());
    line.split(',').enumerate().filter(is_kept).map(|(_, text)| text)
}

fn read_chain(path: &Path, limit: usize, share: Option<&Share>) -> Result<Chain> {
    let mut reader = BufReader::with_capacity(1 << 16, File::open(path).map_err(Error::reading(path))?);
    let mut chain = Chain::default();
    let mut line = String::new();
    let mut number = 0;
    let mut warmup = 0;
    let foreign =
        |reason: &str| Error::Store(format!("{} is no Stan CSV file of draws: {reason}", path.display()).into());
    while chain.rows < limit {
        line.clear();
        number += 1;
        reader.read_line(&mut line).map_err(Error::reading(path))?;
        // A last line with no end was cut short as it was written.
        let Some(text) = line.strip_suffix('\n').map(str::trim) else { break };
        if let Some(comment) = text.strip_prefix('#') {
            if let Some((key, value)) = comment.split_once('=') {
                let value = value.trim().trim_end_matches("(Default)").trim();
                chain.settings.entry(key.trim().into()).or_insert_with(|| value.into());
            }
        } else if text.is_empty() {
            continue;
        } else if chain.names.is_empty() {
            chain.fields = text.split(',').count();
            chain.names = kept(text, share).map(|name| name.trim_matches(['"', ' ']).into()).collect();
            if chain.names[0] != STATISTICS[0] {
                return Err(foreign("its first column is not lp__"));
            }
            if let Some(method) = chain.settings.get("method").filter(|&method| method != "sample") {
                return Err(foreign(&format!("it comes from method {method}")));
            }
            if chain.settings.get("save_warmup").is_some_and(|saved| ["1", "true"].contains(&&saved[..])) {
                warmup = chain.setting::<usize>("num_warmup").div_ceil(chain.setting::<usize>("thin").max(1));
            }
        } else if warmup > 0 {
            warmup -= 1;
        } else {
            if chain.rows.is_multiple_of(share.map_or(1, |share| share.every)) {
                chain.push_row(text, share).map_err(|reason| damaged(path, format!("line {number} {reason}")))?;
            }
            chain.rows += 1;
        }
    }
    if chain.rows == 0 { Err(foreign("it has none after warm-up")) } else { Ok(chain) }
}

impl Chain {
    fn setting<T: std::str::FromStr + Default>(&self, key: &str) -> T {
        self.settings.get(key).and_then(|value| value.parse().ok()).unwrap_or_default()
    }

    fn push_row(&mut self, text: &str, share: Option<&Share>) -> Result<(), String> {
        for field in kept(text, share) {
            self.values.push(field.trim().parse().map_err(|_| format!("has {field:?} for a number"))?);
        }
        let found = 1 + text.bytes().filter(|&byte| byte == b',').count();
        if found == self.fields { Ok(()) } else { Err(format!("has {found} values for {} columns", self.fields)) }
    }
}

/// Gathers the first `length` kept draws of chains that have the same columns. A statistic that they lack is 0.
pub(super) fn interleave(chains: &[Chain], length: usize) -> Draws {
    let names = &chains[0].names;
    let gather = |field: Option<usize>| match field {
        None => vec![0.0; length * chains.len()],
        Some(field) => (0..length)
            .flat_map(|draw| chains.iter().map(move |chain| chain.values[draw * names.len() + field]))
            .collect(),
    };
    let fields = (0..names.len()).into_par_iter().filter(|&field| !names[field].ends_with("__"));
    Draws {
        chains: chains.len(),
        columns: fields.map(|field| gather(Some(field))).collect(),
        statistics: STATISTICS.map(|statistic| gather(names.iter().position(|name| name == statistic))),
    }
}

/// Reads files about which nothing is known but what they say.
pub(in crate::output) fn read_foreign(paths: &[PathBuf]) -> Result<(Source, Record, Draws)> {
    let chains = read_chains(paths, usize::MAX, None)?;
    let first = &chains[0];
    if let Some(odd) = chains.iter().position(|chain| chain.names != first.names) {
        let first = paths[0].display();
        let odd = paths[odd].display();
        return Err(Error::Store(format!("{first} and {odd} have different columns, so they are not one run").into()));
    }
    let length = chains.iter().map(|chain| chain.rows).fold(usize::MAX, usize::min);
    let draws = interleave(&chains, length);

    let column = |name: &String| Column { name: bracketed(name), role: Role::Parameter, integer: false };
    let columns = first.names.iter().filter(|name| !name.ends_with("__")).map(column).collect();
    let source = Source { name: first.setting("model"), columns, ..Source::default() };
    let total = |statistic| draws.statistic(statistic).iter().sum::<f64>();
    let sampler = ["gpu_hmc_sampler", "engine", "algorithm"].into_iter().find_map(|key| first.settings.get(key));
    let mut record = Record {
        seeds: first.settings.get("seed").and_then(|seed| seed.parse().ok()).into_iter().collect(),
        sampler: sampler.cloned().unwrap_or_default(),
        warmup: first.setting("num_warmup"),
        chains: chains.len(),
        iterations: length,
        max_depth: first.setting("max_depth"),
        step_size: first.setting("Step size"),
        accept_rate: total(Statistic::AcceptRate) / (length * chains.len()) as f64,
        divergences: total(Statistic::Diverging) as u64,
        ..Record::default()
    };
    record.gradients.sampling = total(Statistic::Steps) as u64;
    if chains.iter().any(|chain| chain.rows > length) {
        record.notes.push(format!("the files differ in length, so this uses the first {length} draws of each"));
    }
    Ok((source, record, draws))
}

/// Turns `a.3:2.1.4` into `a[3]:2[1,4]`.
fn bracketed(name: &str) -> String {
    let part = |part: &str| match part.split_once('.') {
        Some((stem, index)) => format!("{stem}[{}]", index.replace('.', ",")),
        None => part.to_owned(),
    };
    name.split(':').map(part).collect::<Vec<_>>().join(":")
}
