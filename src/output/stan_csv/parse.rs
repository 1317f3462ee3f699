//! Reading Stan CSV files, ours or CmdStan's, a block at a time. A run can have more files than a process may hold open,
//! so each remembers only its place.

use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::layout;
use crate::draws::{Column, Draws, Role, Statistic};
use crate::error::{Error, Result};
use crate::fit::{Held, Method, Record, Source};
use crate::output::disk::damaged;
use crate::output::files::Cursor;

const BUFFER: usize = 1 << 16;
/// The numbers that are parsed at a time.
const BLOCK_VALUES: usize = 1 << 20;
const METHODS: [Method; 5] =
    [Method::Generate, Method::Optimize, Method::Laplace, Method::Pathfinder, Method::Variational];

/// One file's comments and names, and any columns that have been read.
#[derive(Clone, Default)]
pub struct Table {
    /// Every line that starts with `#`.
    pub comments: Vec<String>,
    /// As the file has them.
    pub names: Vec<String>,
    /// The values under each name.
    pub columns: Vec<Vec<f64>>,
}

impl Table {
    /// The value in the first comment of the form `# key = value`.
    pub fn setting(&self, key: &str) -> Option<&str> {
        let mut settings = self.comments.iter().filter_map(|comment| comment.strip_prefix('#')?.split_once('='));
        settings
            .find(|(name, _)| name.trim() == key)
            .map(|(_, value)| value.trim().trim_end_matches("(Default)").trim())
    }

    fn parsed<T: std::str::FromStr + Default>(&self, key: &str) -> T {
        self.setting(key).and_then(|value| value.parse().ok()).unwrap_or_default()
    }

    fn method(&self) -> Method {
        let named = METHODS.into_iter().find(|&method| self.setting("method") == Some(&layout::stan_name(method)));
        named.unwrap_or(if self.setting("algorithm") == Some("fixed_param") {
            Method::FixedParam
        } else {
            Method::Sample
        })
    }

    /// The rows before the draws: saved warm-up, or ADVI's means.
    fn leading_rows(&self) -> usize {
        let has_warmup = self.setting("save_warmup").is_some_and(|saved| ["1", "true"].contains(&saved));
        match self.method() {
            Method::Sample if has_warmup => {
                self.parsed::<usize>("num_warmup").div_ceil(self.parsed::<usize>("thin").max(1))
            }
            method => usize::from(method == Method::Variational),
        }
    }
}

/// A whole file, without the rows before its draws.
pub fn read_table(path: &Path) -> Result<Table> {
    let (mut table, place) = Place::open(path, false)?;
    let fields = table.names.len();
    let mut values = Vec::new();
    place
        .clone()
        .rows(Some(&mut table.comments), |row| push_row(row, &vec![true; fields], &mut values).map(|()| true))?;
    table.columns = (0..fields).map(|field| values.iter().skip(field).step_by(fields).copied().collect()).collect();
    Ok(table)
}

/// The start of a line in a file.
#[derive(Clone)]
struct Place {
    path: PathBuf,
    offset: u64,
    line: usize,
}

impl Place {
    /// Reads up to the first draw, or with `every_row` the first row.
    fn open(path: &Path, every_row: bool) -> Result<(Table, Place)> {
        let mut place = Place { path: path.to_owned(), offset: 0, line: 0 };
        let mut table = Table::default();
        place.rows(Some(&mut table.comments), |row| {
            Ok(table.names.is_empty() && {
                table.names = split_names(row);
                true
            })
        })?;
        if table.names.is_empty() {
            return Err(place.foreign("it has none after warm-up"));
        }
        let mut left = if every_row { 0 } else { table.leading_rows() };
        place.rows(Some(&mut table.comments), |_| Ok(left.checked_sub(1).inspect(|&fewer| left = fewer).is_some()))?;
        Ok((table, place))
    }

    fn foreign(&self, reason: &str) -> Error {
        Error::Store(format!("{} is no Stan CSV file of draws: {reason}", self.path.display()).into())
    }

    /// Offers each row in turn, and stops before the first that is not taken.
    fn rows(
        &mut self,
        mut comments: Option<&mut Vec<String>>,
        mut take: impl FnMut(&str) -> Result<bool, String>,
    ) -> Result<()> {
        let reading = Error::reading(&self.path);
        let mut reader = BufReader::with_capacity(BUFFER, File::open(&self.path).map_err(&reading)?);
        reader.seek(SeekFrom::Start(self.offset)).map_err(&reading)?;
        let mut line = String::new();
        loop {
            line.clear();
            reader.read_line(&mut line).map_err(&reading)?;
            // A last line with no end was cut short as it was written.
            let Some(text) = line.strip_suffix('\n') else { return Ok(()) };
            let text = text.trim_start_matches('\u{feff}').trim();
            let at_fault = |reason| damaged(&self.path, format!("line {} {reason}", self.line + 1));
            if text.starts_with('#') {
                comments.iter_mut().for_each(|comments| comments.push(text.into()));
            } else if !text.is_empty() && !take(text).map_err(at_fault)? {
                return Ok(());
            }
            self.offset += line.len() as u64;
            self.line += 1;
        }
    }

    /// The wanted fields of every so many of the next rows, row by row.
    fn read(&mut self, count: usize, every: usize, wanted: &[bool]) -> Result<Vec<f64>> {
        let mut values = Vec::new();
        let mut done = 0;
        self.rows(None, |row| {
            if done < count && done.is_multiple_of(every) {
                push_row(row, wanted, &mut values)?;
            }
            done += 1;
            Ok(done <= count)
        })?;
        if done < count { Err(damaged(&self.path, "some of its draws are missing")) } else { Ok(values) }
    }
}

/// A comma inside brackets belongs to a name, as in `"L[1,2]"`.
fn split_names(line: &str) -> Vec<String> {
    let mut depth = 0;
    let is_between = |character| {
        depth += i32::from(character == '[') - i32::from(character == ']');
        character == ',' && depth == 0
    };
    line.split(is_between).map(|name| name.trim_matches(['"', ' ']).into()).collect()
}

fn push_row(text: &str, wanted: &[bool], values: &mut Vec<f64>) -> Result<(), String> {
    let mut found = 0;
    for field in text.split(',') {
        if wanted.get(found) == Some(&true) {
            values.push(field.trim().parse().map_err(|_| format!("has {field:?} for a number"))?);
        }
        found += 1;
    }
    if found == wanted.len() { Ok(()) } else { Err(format!("has {found} values for {} columns", wanted.len())) }
}

/// The files of one run, each at the same draw.
pub(in crate::output) struct Chains {
    /// The first one's.
    table: Table,
    places: Vec<Place>,
}

impl Chains {
    pub fn open(paths: &[PathBuf], every_row: bool) -> Result<Self> {
        let (table, first) = Place::open(&paths[0], every_row)?;
        let open = |path: &PathBuf| match Place::open(path, every_row)? {
            (other, place) if other.names == table.names => Ok(place),
            _ => {
                let [first, odd] = [&paths[0], path].map(|path| path.display());
                Err(Error::Store(format!("{first} and {odd} have different columns, so they are not one run").into()))
            }
        };
        let others = paths[1..].par_iter().map(open).collect::<Result<Vec<_>>>()?;
        Ok(Self { places: [vec![first], others].concat(), table })
    }

    /// The fields that are columns, with their names. R numbers its rows under no name, or under one that starts with a dot.
    pub fn names(&self) -> impl Iterator<Item = (usize, &String)> {
        let is_column = |name: &str| !(name.ends_with("__") || name.is_empty() || name.starts_with('.'));
        self.table.names.iter().enumerate().filter(move |(_, name)| is_column(name))
    }

    /// Every so many of the next `count` draws: their statistics, and these columns. A statistic that they lack is 0.
    pub fn read(&mut self, count: usize, every: usize, columns: &[usize]) -> Result<Draws> {
        let names = &self.table.names;
        let all = Vec::from_iter(self.names().map(|(field, _)| field));
        let known = layout::statistics(self.table.method());
        let field_of = |statistic| {
            let (wanted, _) = known.iter().find(|(_, held)| *held == Some(statistic))?;
            names.iter().position(|name| name == wanted)
        };
        let fields =
            Vec::from_iter(Statistic::ALL.map(field_of).into_iter().chain(columns.iter().map(|&at| Some(all[at]))));
        let mut wanted = vec![false; names.len()];
        fields.iter().flatten().for_each(|&field| wanted[field] = true);
        let kept = Vec::from_iter((0..names.len()).filter(|&field| wanted[field]));
        let chains =
            self.places.par_iter_mut().map(|place| place.read(count, every, &wanted)).collect::<Result<Vec<_>>>()?;

        let length = count.div_ceil(every);
        let mut draws = Draws::new(chains.len(), columns.len());
        for (vector, field) in draws.vectors_mut().zip(fields) {
            let Some(at) = field.and_then(|field| kept.binary_search(&field).ok()) else { continue };
            let width = kept.len();
            vector.reserve_exact(length * chains.len());
            (0..length).for_each(|draw| vector.extend(chains.iter().map(|values| values[draw * width + at])));
        }
        draws.fill_statistics(length * chains.len());
        Ok(draws)
    }
}

impl Cursor for Chains {
    fn next(&mut self, count: usize, columns: &[usize]) -> Result<Draws> {
        self.read(count, 1, columns)
    }
}

/// Files about which nothing is known but what they say.
pub(in crate::output) struct Foreign {
    pub chains: Chains,
    /// The draws of the shortest, and of the longest.
    pub length: usize,
    longest: usize,
}

impl Foreign {
    pub fn open(paths: &[PathBuf], every_row: bool) -> Result<Self> {
        let chains = Chains::open(paths, every_row)?;
        let count = |place: &Place| {
            let mut rows = 0;
            place.clone().rows(None, |_| {
                rows += 1;
                Ok(true)
            })?;
            if rows == 0 { Err(place.foreign("it has none after warm-up")) } else { Ok(rows) }
        };
        let lengths = chains.places.par_iter().map(count).collect::<Result<Vec<usize>>>()?;
        let length = lengths.iter().copied().fold(usize::MAX, usize::min);
        Ok(Self { chains, length, longest: lengths.into_iter().fold(0, usize::max) })
    }

    /// Fails unless the first file has a sign of being Stan's.
    pub fn check_origin(&self) -> Result<()> {
        let Chains { table, places } = &self.chains;
        let is_stans = table.names[0] == layout::STATISTICS[0] || table.method() != Method::Sample;
        if is_stans { Ok(()) } else { Err(places[0].foreign("its first column is not lp__")) }
    }

    /// What the files say of their run, and as many of their draws as fit in `memory`.
    pub fn read(mut self, memory: usize) -> Result<(Source, Record, Held)> {
        let table = self.chains.table.clone();
        let method = table.method();
        let role = if method == Method::Generate { Role::Generated } else { Role::Parameter };
        let columns = self.chains.names().map(|(_, name)| Column { name: bracketed(name), role, integer: false });
        let source = Source { name: table.parsed("model"), columns: columns.collect(), method, ..Source::default() };
        let sampler = ["gpu_hmc_sampler", "engine", "algorithm"].into_iter().find_map(|key| table.setting(key));
        let chains = self.chains.places.len();
        let length = self.length;
        let mut record = Record {
            seeds: table.setting("seed").and_then(|seed| seed.parse().ok()).into_iter().collect(),
            sampler: sampler.unwrap_or_default().into(),
            warmup: table.parsed("num_warmup"),
            chains,
            iterations: length,
            max_depth: table.parsed("max_depth"),
            step_size: table.parsed("Step size"),
            ..Record::default()
        };
        let mut held = Held::new(&source.columns, chains, memory);
        held.plan(length);
        let all = Vec::from_iter(0..source.columns.len());
        let block = BLOCK_VALUES.div_ceil(chains * table.names.len());
        for first in (0..length).step_by(block) {
            let draws = self.chains.next(block.min(length - first), &all)?;
            let total = |statistic| draws.statistic(statistic).iter().sum::<f64>();
            record.accept_rate += total(Statistic::AcceptRate) / (length * chains) as f64;
            record.divergences += total(Statistic::Diverging) as u64;
            record.gradients.sampling += total(Statistic::Steps) as u64;
            held.copy(&draws, first);
        }
        if self.longest > length {
            record.notes.push(format!("the files differ in length, so this uses the first {length} draws of each"));
        }
        Ok((source, record, held))
    }
}

/// Turns `a.3:2.1.4` into `a[3]:2[1,4]`.
pub fn bracketed(name: &str) -> String {
    if name.contains('[') {
        return name.replace(' ', "");
    }
    let part = |part: &str| match part.split_once('.') {
        Some((stem, index)) => format!("{stem}[{}]", index.replace('.', ",")),
        None => part.to_owned(),
    };
    name.split(':').map(part).collect::<Vec<_>>().join(":")
}
