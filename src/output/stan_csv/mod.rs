//! Stan CSV: one file for each chain, or just one for a method without chains, in the form that CmdStanPy, CmdStanR and stansummary read.
//!
//! After every block each file is complete, with its count of draws at the top and its timings at the end. The next
//! block overwrites both.

mod layout;
mod parse;
mod rows;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use rayon::prelude::*;
use rustc_hash::FxHashSet;

pub(crate) use layout::STATISTICS;
pub(super) use parse::Foreign;
pub use parse::{Table, bracketed, read_table};
pub use rows::{CsvStyle, csv_name, push_number, write_csv};

use super::disk::{
    damaged, folder_of, has_marks, in_the_way, is_taken, names_in, no_result, read_json, replace, to_json,
};
use super::files::{Cursor, DESCRIPTION, Description, Files, State};
use crate::draws::{Draws, Share};
use crate::error::{Error, Result};
use crate::fit::{Method, Source};
use layout::identifier;
use parse::Chains;

const STATE: &str = "run.json";
/// The configurations of a run with chains, and of one without.
const CONFIGS: [&str; 2] = ["1_config.json", "config.json"];
/// The optimum that CmdStanPy reads with a Laplace approximation, and its configuration. Tools take every CSV file in a
/// folder for a part of the draws, so it has another ending.
const MODE: [&str; 2] = ["mode.txt", "mode_config.json"];
const OUR_MARK: &str = "\n# gpu_hmc_version = ";
const CONFIG_MARK: &str = "\"stan_major_version\"";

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
        _ if let Some(run) = StanCsv::find(path)
            && run.wrote_lone() =>
        {
            vec![run.name()]
        }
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

    /// The files of a run of this method.
    fn chains(&self, method: Method, count: usize) -> Vec<PathBuf> {
        if method.has_chains() { (0..count).map(|chain| self.chain(chain)).collect() } else { vec![self.name()] }
    }

    /// The files that go with those for CmdStanPy.
    fn configs(&self, method: Method) -> Vec<PathBuf> {
        let mode = MODE.into_iter().filter(|_| method == Method::Laplace);
        [CONFIGS[usize::from(!method.has_chains())]].into_iter().chain(mode).map(|name| self.companion(name)).collect()
    }

    /// Whether `NAME.csv` itself is ours: the one file of a method without chains.
    pub fn wrote_lone(&self) -> bool {
        let is_lone =
            || read_json(&self.companion(DESCRIPTION)).is_ok_and(|it: Description| !it.source.method.has_chains());
        has_marks(&self.name(), &[OUR_MARK]) && is_lone()
    }

    /// The chains whose names some file has, whoever wrote it. Only the file system knows whether `Fit` is `fit`.
    fn numbered(&self) -> impl Iterator<Item = usize> {
        let numbers = names_in(&self.folder).filter_map(|name| split_chain(&name).map(|(_, chain)| chain));
        BTreeSet::from_iter(numbers).into_iter().filter(|&chain| is_taken(&self.chain(chain)))
    }

    fn is_described(&self) -> bool {
        Description::is_at(&self.companion(DESCRIPTION))
    }

    /// Whether the file of this chain is ours, and not a copy of another chain's.
    fn wrote_chain(&self, chain: usize) -> bool {
        has_marks(&self.chain(chain), &[&format!("\n# id = {}\n", chain + 1), OUR_MARK])
    }

    /// The files of the first so many chains, at their first draws.
    fn open(&self, source: &Source, count: usize) -> Result<Chains> {
        let paths = self.chains(source.method, count);
        let chains = Chains::open(&paths, false)?;
        let columns = source.columns.len();
        if chains.names().count() == columns {
            Ok(chains)
        } else {
            Err(damaged(&paths[0], format!("it should have {columns} columns")))
        }
    }

    /// Writes `block` to every file, and returns where the rows of each now end.
    fn write_chains(&self, source: &Source, state: &State, block: &Draws) -> Result<Vec<u64>> {
        let State { record, .. } = state;
        let method = source.method;
        let counts = layout::counts(method, state.draws + block.len(), record);
        let preamble = || layout::configuration(source, record) + &rows::opening(method, &source.columns, record, None);
        let preamble = if state.draws == 0 { preamble() } else { String::new() };
        let timings = layout::closing(method, record, state.problems.as_deref().unwrap_or_default());
        let fields = rows::fields(method, block, block.columns.iter());
        let paths = self.chains(method, state.chains);
        let write = |text: &mut Vec<u8>, chain: usize| -> io::Result<u64> {
            let mut file = File::options().write(true).create(true).truncate(false).open(&paths[chain])?;
            text.clear();
            if state.draws == 0 {
                write!(text, "{counts}# id = {}\n{preamble}", chain + 1)?;
            } else {
                file.write_all(counts.as_bytes())?;
                file.seek(SeekFrom::Start(state.ends[chain]))?;
            }
            file.write_all(text)?;
            rows::write(&mut file, &fields, (0..block.len()).map(|draw| draw * block.chains + chain), None)?;
            file.write_all(timings.as_bytes())?;
            let length = file.stream_position()?;
            file.set_len(length)?;
            Ok(length - timings.len() as u64)
        };
        let write = |text: &mut _, chain| write(text, chain).map_err(|error| Error::writing(&paths[chain])(error));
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
        written.extend(has_marks(&state, &["\"chains\"", "\"draws\"", "\"record\"", "\"seeds\""]).then_some(state));
        // CmdStan writes a configuration under the same name.
        let is_config = |path: &PathBuf| has_marks(path, &[CONFIG_MARK]);
        let is_lone = self.wrote_lone();
        let is_ours = !is_lone && is_described || self.wrote_chain(0);
        written.extend(Some(self.companion(CONFIGS[0])).filter(|path| is_ours && is_config(path)));
        if is_lone {
            written.push(self.name());
            let is_ours = |path: &PathBuf| has_marks(path, &["gpu_hmc_version"]);
            written.extend(self.configs(Method::Laplace).into_iter().filter(is_ours));
        }
        Ok(written)
    }

    fn check_room(&self, description: &Description, chains: usize) -> Result<()> {
        if self.folder.is_file() {
            return Err(Error::Store(
                format!("{} is a file; name a folder, or NAME.csv", self.folder.display()).into(),
            ));
        }
        let written = FxHashSet::from_iter(self.written()?);
        let method = description.source.method;
        let mut needed = [self.chains(method, chains), self.configs(method), vec![self.state_path()]].concat();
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
        let source = &description.source;
        let name = |path: &PathBuf| path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let names = Vec::from_iter(self.chains(source.method, state.chains).iter().map(name)).join(",");
        let configs = self.configs(source.method);
        let mut config = layout::config(source, source.method, state, &names);
        if let [_, mode, mode_config] = &configs[..] {
            config["method"]["laplace"]["mode"] = name(mode).into();
            replace(mode, rows::mode(source, &state.record).as_bytes())?;
            replace(mode_config, to_json(&layout::config(source, Method::Optimize, state, &name(mode))).as_bytes())?;
        }
        replace(&configs[0], to_json(&config).as_bytes())?;
        replace(&self.state_path(), to_json(state).as_bytes())
    }

    fn state(&self) -> Result<State> {
        let path = self.state_path();
        let state: State = read_json(&path)?;
        let whole = state.draws == 0 || state.ends.len() == state.chains;
        if whole { Ok(state) } else { Err(damaged(&path, "it does not list every chain")) }
    }

    fn read(&self, description: &mut Description, state: &State, share: &Share) -> Result<Draws> {
        if state.draws == 0 {
            return Ok(Draws::new(share.chains, share.columns.len()));
        }
        let mut chains = self.open(&description.source, share.chains)?;
        chains.read(state.draws, share.every, &Vec::from_iter(share.columns.clone()))
    }

    fn cursor(&self, description: Description, state: State) -> Result<Box<dyn Cursor>> {
        Ok(Box::new(self.open(&description.source, state.chains)?))
    }
}
