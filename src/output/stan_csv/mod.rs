//! Stan CSV: one file for each chain, in the form that CmdStanPy, CmdStanR and stansummary read.
//!
//! After every block each file is complete, with its count of draws at the top and its timings at the end. The next
//! block overwrites both.

mod parse;

use std::fs::{self, File};
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use serde_json::json;

pub(super) use parse::read_foreign;

use super::store::{DESCRIPTION, Description, Files, State, damaged, folder_of, read_json, remove, replace, to_json};
use crate::draws::{Draws, Share};
use crate::error::{Error, Result};
use crate::fit::{Record, Source};

/// Stan's names for the [`Statistic`](crate::draws::Statistic)s.
const STATISTICS: [&str; 7] =
    ["lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"];
const STATE: &str = "run.json";
const CONFIG: &str = "1_config.json";
/// Rows are written out whenever they pass this many bytes.
const BUFFER: usize = 1 << 20;

/// The files `folder/stem_*`.
pub(super) struct StanCsv {
    folder: PathBuf,
    stem: String,
}

pub(super) fn is_csv(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"))
}

impl StanCsv {
    /// The files that `NAME.csv` stands for, or those for `model` in a folder.
    pub fn new(path: &Path, model: &str) -> StanCsv {
        if is_csv(path) {
            let stem = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
            return StanCsv { folder: folder_of(path).to_owned(), stem };
        }
        // Tools take all the CSV files in a folder for one run, so a folder holds only one.
        StanCsv::find(path).unwrap_or_else(|| StanCsv { folder: path.to_owned(), stem: identifier(model) })
    }

    /// The run of ours that `NAME.csv` stands for, or the only one in a folder.
    pub fn find(path: &Path) -> Option<StanCsv> {
        if is_csv(path) {
            return Some(StanCsv::new(path, "")).filter(|files| files.companion(DESCRIPTION).exists());
        }
        let stem = |name: String| Some(name.strip_suffix(DESCRIPTION)?.strip_suffix('_')?.to_owned());
        let [stem] = <[String; 1]>::try_from(names_in(path).filter_map(stem).collect::<Vec<_>>()).ok()?;
        Some(StanCsv { folder: path.to_owned(), stem })
    }

    /// The run of ours whose chains are exactly `paths`, in any order.
    pub fn of_chains(paths: &[PathBuf]) -> Option<StanCsv> {
        let (stem, _) = paths[0].file_stem()?.to_str()?.rsplit_once('_')?;
        let files = StanCsv { folder: paths[0].parent()?.to_owned(), stem: stem.to_owned() };
        let chains = files.state().ok()?.chains;
        let (mut given, mut ours) = (paths.to_vec(), files.chains(chains.min(paths.len() + 1)));
        given.sort();
        ours.sort();
        (given == ours).then_some(files)
    }

    fn chain(&self, chain: usize) -> PathBuf {
        self.companion(&format!("{}.csv", chain + 1))
    }

    fn chains(&self, count: usize) -> Vec<PathBuf> {
        (0..count).map(|chain| self.chain(chain)).collect()
    }

    /// The files in the folder that belong to a result of this name.
    fn members(&self) -> Vec<PathBuf> {
        let numbered = |rest: &str, before: &str, after: &str| {
            rest.strip_prefix(before)
                .and_then(|rest| rest.strip_suffix(after))
                .is_some_and(|n| n.parse::<u64>().is_ok())
        };
        let belongs = |name: &String| {
            name.strip_prefix(&self.stem).and_then(|rest| rest.strip_prefix('_')).is_some_and(|rest| {
                let known = [DESCRIPTION, STATE, CONFIG].contains(&rest);
                known || numbered(rest, "", ".csv") || numbered(rest, "checkpoint-", ".bin")
            })
        };
        names_in(&self.folder).filter(belongs).map(|name| self.folder.join(name)).collect()
    }

    /// Writes `block` to every file, and returns where the rows of each now end.
    fn write_chains(&self, source: &Source, state: &State, block: &Draws) -> Result<Vec<u64>> {
        let counts = counts(state.draws + block.len(), &state.record);
        let preamble = if state.draws == 0 { preamble(source, &state.record) } else { String::new() };
        let timings = timings(&state.record);
        let vectors: Vec<&[f64]> = block.vectors().map(Vec::as_slice).collect();
        let write = |text: &mut Vec<u8>, chain: usize| -> io::Result<u64> {
            let mut file = File::options().write(true).create(true).truncate(false).open(self.chain(chain))?;
            text.clear();
            if state.draws == 0 {
                write!(text, "{counts}# id = {}\n{preamble}", chain + 1)?;
            } else {
                file.write_all(counts.as_bytes())?;
                file.seek(SeekFrom::Start(state.ends[chain]))?;
            }
            for draw in 0..block.len() {
                for vector in &vectors {
                    push_number(text, vector[draw * block.chains + chain]);
                    text.push(b',');
                }
                text.pop();
                text.push(b'\n');
                if text.len() > BUFFER {
                    file.write_all(text)?;
                    text.clear();
                }
            }
            text.extend_from_slice(timings.as_bytes());
            file.write_all(text)?;
            let length = file.stream_position()?;
            file.set_len(length)?;
            Ok(length - timings.len() as u64)
        };
        let write = |text: &mut _, chain| write(text, chain).map_err(|error| Error::writing(&self.chain(chain))(error));
        (0..state.chains).into_par_iter().map_init(Vec::new, write).collect()
    }
}

impl Files for StanCsv {
    fn companion(&self, name: &str) -> PathBuf {
        self.folder.join(format!("{}_{name}", self.stem))
    }

    fn occupied(&self) -> Result<bool> {
        if self.folder.is_file() {
            return Err(Error::Store(format!("{} is a file; name a folder, or NAME.csv", self.folder.display())));
        }
        Ok(!self.members().is_empty())
    }

    fn clear(&self) -> Result<()> {
        remove(&self.companion(STATE))?;
        self.members().iter().try_for_each(|path| remove(path))
    }

    fn write(&self, description: &Description, state: &mut State, block: &Draws) -> Result<()> {
        let source = &description.source;
        state.ends = self.write_chains(source, state, block).inspect_err(|_| {
            // Other tools need equally long files, so try to cut them all back to the last commit.
            self.write_chains(source, state, &Draws::new(block.chains, 0)).ok();
        })?;
        Ok(())
    }

    fn commit(&self, description: &Description, state: &State) -> Result<()> {
        let record = &state.record;
        let names: Vec<String> = (1..=state.chains).map(|chain| format!("{}_{chain}.csv", self.stem)).collect();
        let thin = record.thin.max(1);
        let config = json!({
            "stan_major_version": "2", "stan_minor_version": "39", "stan_patch_version": "0",
            "model_name": identifier(&description.source.name), "id": 1, "output": {"file": names.join(",")},
            "method": {"value": "sample", "sample": {
                "algorithm": "hmc", "max_depth": record.max_depth.max(1), "num_samples": state.draws * thin,
                "num_warmup": record.warmup, "save_warmup": false, "thin": thin, "num_chains": state.chains,
            }},
        });
        replace(&self.companion(CONFIG), to_json(&config).as_bytes())?;
        replace(&self.companion(STATE), to_json(state).as_bytes())
    }

    fn state(&self) -> Result<State> {
        let path = self.companion(STATE);
        let state: State = read_json(&path)?;
        let whole = state.draws == 0 || state.ends.len() == state.chains;
        if whole { Ok(state) } else { Err(damaged(&path, "it does not list every chain")) }
    }

    fn read(&self, description: &mut Description, state: &State, share: &Share) -> Result<Draws> {
        let columns = description.source.columns.len();
        if state.draws == 0 {
            return Ok(Draws::new(share.chains, share.columns.len()));
        }
        let paths = self.chains(share.chains);
        let chains = parse::read_chains(&paths, state.draws, Some(share))?;
        for (chain, path) in chains.iter().zip(&paths) {
            if chain.rows < state.draws || chain.fields != STATISTICS.len() + columns {
                return Err(damaged(path, format!("it should have {} draws of {columns} columns", state.draws)));
            }
        }
        Ok(parse::interleave(&chains, state.draws.div_ceil(share.every)))
    }
}

fn names_in(folder: &Path) -> impl Iterator<Item = String> {
    fs::read_dir(folder).into_iter().flatten().filter_map(|entry| entry.ok()?.file_name().into_string().ok())
}

/// A model's name, made safe for a file name and for a comment line.
fn identifier(name: &str) -> String {
    let name: String = name.chars().map(|c| if c.is_alphanumeric() || c == '-' { c } else { '_' }).collect();
    if name.is_empty() { "model".into() } else { name }
}

/// The opening lines, whose length never changes.
fn counts(draws: usize, record: &Record) -> String {
    let samples = draws * record.thin.max(1);
    format!(
        "# stan_version_major = 2\n# stan_version_minor = 39\n# stan_version_patch = 0\n\
         # method = sample\n#   sample\n#     num_samples = {samples:<12}\n"
    )
}

/// The rest of the configuration, the column names and the result of adaptation.
fn preamble(source: &Source, record: &Record) -> String {
    let Record { warmup, sampler, step_size, .. } = record;
    let names = source.columns.iter().map(|column| column.name.replace(['[', ','], ".").replace(']', ""));
    let names: Vec<String> = STATISTICS.into_iter().map(String::from).chain(names).collect();
    let metric: Vec<String> = record.inverse_metric.iter().map(|x| zmij::Buffer::new().format(*x).into()).collect();
    // Readers know the statistics' columns only as those of Stan's NUTS, so the true sampler has a line of its own.
    format!(
        "#     num_warmup = {warmup}\n#     save_warmup = false\n#     thin = {}\n#     algorithm = hmc\n\
         #       hmc\n#         engine = nuts\n#           nuts\n#             max_depth = {}\n\
         #         metric = diag_e\n# model = {}\n# seed = {}\n# gpu_hmc_version = {}\n# gpu_hmc_sampler = {sampler}\n\
         {}\n# Adaptation terminated\n# Step size = {step_size}\n# Diagonal elements of inverse mass matrix:\n# {}\n",
        record.thin.max(1),
        record.max_depth.max(1),
        identifier(&source.name),
        record.seeds.first().unwrap_or(&0),
        env!("CARGO_PKG_VERSION"),
        names.join(","),
        metric.join(", "),
    )
}

fn timings(record: &Record) -> String {
    let (warmup, sampling) = (record.seconds.warmup, record.seconds.sampling);
    format!(
        "# \n#  Elapsed Time: {warmup:.6} seconds (Warm-up)\n#                {sampling:.6} seconds (Sampling)\n\
         #                {:.6} seconds (Total)\n# \n",
        warmup + sampling
    )
}

/// Writes the shortest text that reads back as `value`.
fn push_number(text: &mut Vec<u8>, value: f64) {
    let mut buffer = zmij::Buffer::new();
    let digits = if value.is_nan() { "nan" } else { buffer.format(value) };
    text.extend_from_slice(digits.strip_suffix(".0").unwrap_or(digits).as_bytes());
}
