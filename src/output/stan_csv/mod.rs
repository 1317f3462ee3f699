//! Stan CSV: one file for each chain, in the form that CmdStanPy, CmdStanR and stansummary read.
//!
//! After every block each file is complete, with its count of draws at the top and its timings at the end. The next
//! block overwrites both.

mod parse;

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde_json::json;

pub(super) use parse::read_foreign;

use super::disk::{
    damaged, folder_of, has_marks, in_the_way, is_taken, names_in, no_result, read_json, replace, to_json,
};
use super::files::{DESCRIPTION, Description, Files, State};
use crate::draws::{Draws, Share, Statistic};
use crate::error::{Error, Result};
use crate::fit::{Record, Source};

/// Stan's names for the [`Statistic`]s.
pub(crate) const STATISTICS: [&str; Statistic::COUNT] =
    ["lp__", "accept_stat__", "stepsize__", "treedepth__", "n_leapfrog__", "divergent__", "energy__"];
const STATE: &str = "run.json";
const CONFIG: &str = "1_config.json";
/// Rows are written out whenever they pass this many bytes.
const BUFFER: usize = 1 << 20;

/// The files `folder/stem_*`.
#[derive(PartialEq)]
pub(super) struct StanCsv {
    folder: PathBuf,
    stem: String,
}

pub(super) fn is_csv(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("csv"))
}

/// The CSV files that a path stands for: itself, those in a folder, or `NAME_1.csv` and so on for `NAME.csv`.
pub(super) fn named_by(path: &Path) -> Result<Vec<PathBuf>> {
    let mut found: Vec<PathBuf> = match path {
        _ if path.exists() && !path.is_dir() => return Ok(vec![path.to_owned()]),
        _ if let Some(run) = StanCsv::find(path) => {
            run.numbered().filter(|&chain| run.wrote_chain(chain)).map(|chain| run.chain(chain)).collect()
        }
        _ if path.is_dir() => names_in(path).map(|name| path.join(name)).filter(|path| is_csv(path)).collect(),
        _ if is_csv(path) => {
            let files = StanCsv::new(path, "");
            files.numbered().map(|chain| files.chain(chain)).collect()
        }
        _ => Vec::new(),
    };
    // Shorter names first, so that chain 2 comes before chain 10.
    found.sort_by_key(|path| (path.as_os_str().len(), path.clone()));
    if found.is_empty() { Err(no_result(path)) } else { Ok(found) }
}

/// The stem and the chain, counted from 0, in a name such as `fit_12.csv`.
fn split_chain(name: &str) -> Option<(&str, usize)> {
    let (stem, number) = name.strip_suffix(".csv")?.rsplit_once('_')?;
    let chain = number.parse::<usize>().ok().filter(|parsed| parsed.to_string() == number)?;
    Some((stem, chain.checked_sub(1)?))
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
            return Some(StanCsv::new(path, "")).filter(StanCsv::is_described);
        }
        let stem = |name: String| Some(name.strip_suffix(DESCRIPTION)?.strip_suffix('_')?.to_owned());
        let runs = names_in(path).filter_map(stem).map(|stem| StanCsv { folder: path.to_owned(), stem });
        let [run] = <[StanCsv; 1]>::try_from(runs.filter(StanCsv::is_described).collect::<Vec<_>>()).ok()?;
        Some(run)
    }

    /// The runs of ours that some of these files are chains of, and whether the files are just all their chains.
    pub fn owners(paths: &[PathBuf]) -> (Vec<StanCsv>, bool) {
        let mut owners: Vec<(StanCsv, FxHashSet<usize>)> = Vec::new();
        for path in paths {
            let Some((stem, chain)) = path.file_name().and_then(|name| split_chain(name.to_str()?)) else { continue };
            let files = StanCsv { folder: folder_of(path).to_owned(), stem: stem.to_owned() };
            if files.wrote_chain(chain) && files.is_described() {
                match owners.iter_mut().find(|(owner, _)| *owner == files) {
                    Some((_, chains)) => _ = chains.insert(chain),
                    None => owners.push((files, FxHashSet::from_iter([chain]))),
                }
            }
        }
        let is_whole = |(files, chains): &(StanCsv, FxHashSet<usize>)| {
            files.state().is_ok_and(|state| state.chains == chains.len() && chains.iter().all(|&at| at < state.chains))
        };
        let owned: usize = owners.iter().map(|(_, chains)| chains.len()).sum();
        let are_whole = owned == paths.len() && owners.iter().all(is_whole);
        (owners.into_iter().map(|(files, _)| files).collect(), are_whole)
    }

    /// The `NAME.csv` that stands for these files.
    pub fn name(&self) -> PathBuf {
        self.folder.join(format!("{}.csv", self.stem))
    }

    fn chain(&self, chain: usize) -> PathBuf {
        self.companion(&format!("{}.csv", chain + 1))
    }

    fn chains(&self, count: usize) -> Vec<PathBuf> {
        (0..count).map(|chain| self.chain(chain)).collect()
    }

    /// The chains whose names some file has, whoever wrote it.
    fn numbered(&self) -> impl Iterator<Item = usize> {
        let chain = |name: String| split_chain(&name).filter(|(stem, _)| *stem == self.stem).map(|(_, chain)| chain);
        names_in(&self.folder).filter_map(chain)
    }

    fn is_described(&self) -> bool {
        Description::is_at(&self.companion(DESCRIPTION))
    }

    /// Whether the file of this chain is ours, and not a copy of another chain's.
    fn wrote_chain(&self, chain: usize) -> bool {
        has_marks(&self.chain(chain), &[&format!("\n# id = {}\n", chain + 1), "\n# gpu_hmc_version = "])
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

    fn state_path(&self) -> PathBuf {
        self.companion(STATE)
    }

    fn moved_to(&self, folder: &Path) -> Box<dyn Files> {
        Box::new(StanCsv { folder: folder.to_owned(), stem: self.stem.clone() })
    }

    fn written(&self) -> Result<Vec<PathBuf>> {
        let is_described = self.is_described();
        // A run that died in its first block may have made a file and written nothing to it.
        let is_unfinished = is_described && !self.state_path().exists();
        let is_empty = |chain: usize| self.chain(chain).metadata().is_ok_and(|file| file.is_file() && file.len() == 0);
        let chains = self.numbered().filter(|&chain| self.wrote_chain(chain) || (is_unfinished && is_empty(chain)));
        let mut written: Vec<PathBuf> = chains.map(|chain| self.chain(chain)).collect();
        let state = self.state_path();
        let config = self.companion(CONFIG);
        written.extend(has_marks(&state, &["\"chains\"", "\"draws\"", "\"record\"", "\"seeds\""]).then_some(state));
        // CmdStan writes a configuration under the same name.
        let is_ours = is_described || self.wrote_chain(0);
        written.extend((is_ours && has_marks(&config, &["\"stan_major_version\""])).then_some(config));
        Ok(written)
    }

    fn check_room(&self, _description: &Description, chains: usize) -> Result<()> {
        if self.folder.is_file() {
            return Err(Error::Store(
                format!("{} is a file; name a folder, or NAME.csv", self.folder.display()).into(),
            ));
        }
        let written = FxHashSet::from_iter(self.written()?);
        let mut needed = self.chains(chains);
        needed.extend([STATE, CONFIG].map(|name| self.companion(name)));
        needed.extend((!self.is_described()).then(|| self.companion(DESCRIPTION)));
        let foreign = needed.iter().find(|&path| is_taken(path) && !written.contains(path));
        foreign.map_or(Ok(()), |path| Err(in_the_way(path)))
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
        replace(&self.state_path(), to_json(state).as_bytes())
    }

    fn state(&self) -> Result<State> {
        let path = self.state_path();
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
    let warmup = record.seconds.warmup;
    let sampling = record.seconds.sampling;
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
