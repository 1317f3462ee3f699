//! What every method takes from its arguments, and the files that it writes.

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::arguments::Arguments;
use super::extras::Extras;
use super::{Executable, PROBLEM_KEY, console, version_lines};
use crate::cli::cmdstan::VERSION;
use crate::cli::terminal;
use crate::data::Data;
use crate::error::{Error, Result};
use crate::fit::Problem;
use crate::model::{Model, Options, View};
use crate::run::Init;
use crate::stan::Program;

/// CmdStan's significant figures, and the most that it allows.
const DEFAULT_DIGITS: usize = 8;
const MOST_DIGITS: usize = 18;

pub struct Job<'a> {
    executable: &'a Executable,
    pub arguments: Arguments,
    /// As given or drawn. It alone seeds `transformed data`, so that all chains have one posterior.
    seed: u32,
    /// The id of the first chain.
    pub id: usize,
    /// One CSV file for each chain.
    pub outputs: Vec<PathBuf>,
    pub digits: usize,
    pub extras: Extras,
}

impl<'a> Job<'a> {
    /// Repeats the arguments, and fails now if the output could not be written later.
    pub fn start(executable: &'a Executable, mut arguments: Arguments) -> Result<Self> {
        let seed = arguments.given("seed").unwrap_or_else(|| rand::random::<u32>() >> 1);
        arguments.settle("seed", seed);
        let threads = arguments.given("num_threads").or_else(|| std::env::var("STAN_NUM_THREADS").ok()?.parse().ok());
        let threads = threads.filter(|&threads| threads > 0);
        threads.inspect(|threads| arguments.settle("num_threads", threads));
        crate::cli::start_threads(threads)?;
        terminal::print(&(arguments.lines().join("\n") + "\n\n"))?;

        let digits = arguments.given("sig_figs").unwrap_or(DEFAULT_DIGITS);
        if digits > MOST_DIGITS {
            return Err(Error::Settings(format!("sig_figs must be at most {MOST_DIGITS}")));
        }
        let id = arguments.get("id");
        let mut job = Self { executable, arguments, seed, id, outputs: Vec::new(), digits, extras: Extras::read()? };
        job.outputs = job.files_for_chains("output file")?;
        job.check_outputs()?;
        if job.arguments.get("save_cmdstan_config") {
            let first = job.arguments.text("output file").split(',').next().unwrap_or_default();
            let named = if job.chains() == 1 { &job.outputs[0] } else { Path::new(first) };
            write_json(&beside(named, "config.json"), &job.configuration())?;
        }
        Ok(job)
    }

    pub fn chains(&self) -> usize {
        self.arguments.get::<usize>("num_chains").max(1)
    }

    /// The seed of the method's own random numbers.
    pub fn stream(&self) -> u64 {
        self.stream_of(0)
    }

    /// That of one chain, counted from 0. No other pair of seed and id has it.
    pub fn stream_of(&self, chain: usize) -> u64 {
        ((self.id + chain) as u64) << 32 | u64::from(self.seed)
    }

    /// The density that the argument `jacobian` asks for.
    pub fn view(&self) -> View {
        if self.arguments.get("jacobian") { View::Posterior } else { View::WithoutJacobian }
    }

    /// A file that the method cannot do without.
    pub fn needed(&self, argument: &str) -> Result<&Path> {
        let path = Some(self.arguments.text(argument)).filter(|path| !path.is_empty());
        path.map(Path::new).ok_or_else(|| Error::Settings(format!("this method needs the argument {argument}=FILE")))
    }

    /// An input is never replaced.
    fn check_outputs(&self) -> Result<()> {
        let inputs =
            ["data file", "init", "metric_file", "fitted_params", "mode", "constrained_params", "unconstrained_params"];
        let inputs = inputs.iter().flat_map(|name| self.arguments.text(name).split(','));
        let inputs: Vec<PathBuf> = inputs.filter_map(|path| Path::new(path).canonicalize().ok()).collect();
        for path in &self.outputs {
            if path.canonicalize().is_ok_and(|path| inputs.contains(&path)) {
                return Err(Error::Settings(format!(
                    "{} is an input of this run, so it is left alone",
                    path.display()
                )));
            }
            File::options().append(true).create(true).open(path).map_err(Error::writing(path))?;
        }
        Ok(())
    }

    /// The file of each chain, from an argument that lists them or gives the name that they are numbered from.
    pub fn files_for_chains(&self, argument: &str) -> Result<Vec<PathBuf>> {
        self.numbered(argument, self.chains())
    }

    fn numbered(&self, argument: &str, count: usize) -> Result<Vec<PathBuf>> {
        let text = self.arguments.text(argument);
        let listed: Vec<PathBuf> = text.split(',').map(PathBuf::from).collect();
        match listed.len() {
            _ if text.is_empty() => Ok(Vec::new()),
            _ if count == 1 => Ok(vec![text.into()]),
            1 => {
                let extension = listed[0].extension().map_or("csv".into(), |extension| extension.to_string_lossy());
                Ok((self.id..self.id + count).map(|id| beside(&listed[0], &format!("{id}.{extension}"))).collect())
            }
            length if length == count => Ok(listed),
            length => Err(Error::Settings(format!("{argument} lists {length} files, but {count} are needed"))),
        }
    }

    /// The files that an argument names for `count` chains or paths to read. All may share one.
    pub fn inputs(&self, argument: &str, count: usize) -> Result<Vec<PathBuf>> {
        let text = self.arguments.text(argument);
        let numbered = self.numbered(argument, count)?;
        let is_shared = !text.contains(',') && numbered.first().is_some_and(|first| !first.exists());
        Ok(if is_shared { vec![text.into(); count] } else { numbered })
    }

    /// Compiles the program with its data, and shows what its `transformed data` printed.
    pub fn model(&self, view: View) -> Result<Model> {
        let program = Program::from_sources(self.executable.sources.clone())?;
        let data = match self.arguments.text("data file") {
            "" => Data::default(),
            path => Data::read(Path::new(path))?,
        };
        let has_profile = program.has_word("profile");
        let model = Model::compile(
            &self.executable.name,
            program,
            data,
            Options { seed: self.seed.into(), view, ..Options::default() },
        )?;
        terminal::print(model.instance().printed())?;
        if has_profile {
            console::note("`profile` blocks are run but not timed, so no profile_file is written");
        }
        Ok(model)
    }

    /// Where `count` chains or paths start. Files that name no parameter leave them all to start at random.
    pub fn init(&self, model: &Model, count: usize) -> Result<Init> {
        if let Ok(radius) = self.arguments.text("init").parse() {
            return Ok(Init::Radius(radius));
        }
        let paths = self.inputs("init", count)?;
        let mut starts = paths.iter().map(|path| Data::read(path)).collect::<Result<Vec<_>, _>>()?;
        starts.retain(|start| start.iter().next().is_some());
        if starts.is_empty() || model.coordinates() == 0 {
            Ok(Init::default())
        } else {
            Init::from_data(model, &starts)
        }
    }

    /// The comments that open the CSV file of one chain, counted from 0, in a run with these problems.
    pub fn header(&self, chain: usize, problems: &[Problem]) -> String {
        let Executable { name, flags, .. } = self.executable;
        let mut lines = version_lines();
        lines.push(format!("model = {name}"));
        let own_id = |line: String| if line.starts_with("id = ") { format!("id = {}", self.id + chain) } else { line };
        lines.extend(self.arguments.lines().into_iter().map(own_id));
        lines.push(format!("stanc_version = {}", stanc_version()));
        lines.push(format!("stancflags = {flags}"));
        lines.push(format!("gpu_hmc_version = {}", env!("CARGO_PKG_VERSION")));
        lines.extend(problems.iter().map(|problem| format!("{PROBLEM_KEY} = {}", console::describe(problem))));
        lines.iter().map(|line| format!("# {}\n", line.replace(char::is_control, " "))).collect()
    }

    fn configuration(&self) -> Value {
        let [major, minor, patch] = VERSION;
        let mut configuration = json!({
            "stan_major_version": major, "stan_minor_version": minor, "stan_patch_version": patch,
            "model_name": self.executable.name, "mpi_enabled": false, "stanc_version": stanc_version(),
            "stancflags": self.executable.flags,
        });
        self.arguments.json(None).into_iter().for_each(|(name, value)| configuration[name] = value);
        configuration
    }
}

fn stanc_version() -> String {
    format!("stanc3 v{}", VERSION.join("."))
}

/// `fit_ENDING` for `fit.csv`.
pub fn beside(path: &Path, ending: &str) -> PathBuf {
    path.with_file_name(format!("{}_{ending}", path.file_stem().unwrap_or_default().to_string_lossy()))
}

pub fn write_file(path: &Path, write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let written =
        File::create(path).map(BufWriter::new).and_then(|mut file| write(&mut file).and_then(|()| file.flush()));
    written.map_err(Error::writing(path))
}

pub fn write_json(path: &Path, document: &Value) -> Result<()> {
    write_file(path, |file| writeln!(file, "{document:#}"))
}
