//! The commands and their options. The doc comments here are the text of `--help`.

use std::path::PathBuf;

use clap::{Args, Parser, Subcommand, ValueEnum};

use super::methods;
use crate::exec::Precision;
use crate::output::Format;
use crate::run::{Adapt, BoundsChoice, DeviceChoice, ReparameterizeChoice, SamplerChoice, SearchChoice};

const AFTER_HELP: &str = "\
Examples:
  gpu-hmc --model eight_schools --chains 4096
  gpu-hmc --model my_model.stan --data my_data.json --output fit.zarr --report fit.html

Exit status: 0 the draws can be trusted; 1 bad program, data or file, or a device failure;
2 bad arguments; 3 the draws cannot be trusted; 130 interrupted.";

/// Sample Stan programs with thousands of HMC chains, on any GPU or on the CPU's vector units
#[derive(Parser)]
#[command(name = "gpu-hmc", version, after_help = AFTER_HELP, allow_negative_numbers = true)]
#[command(arg_required_else_help = true, args_conflicts_with_subcommands = true, subcommand_negates_reqs = true)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub model: Option<ModelFiles>,
    #[command(flatten)]
    pub sample: Sample,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Sample a model; the same as giving no command
    Sample {
        #[command(flatten)]
        model: ModelFiles,
        #[command(flatten)]
        options: Box<Sample>,
    },
    /// Run the generated quantities on the draws of an earlier run, with any new data
    Generate(Box<methods::Generate>),
    /// Find the highest mode, from many starts at once
    #[command(alias = "optimise")]
    Optimize(Box<methods::Optimize>),
    /// Draw from a normal approximation at the mode
    Laplace(Box<methods::Laplace>),
    /// Draw by multi-path Pathfinder
    Pathfinder(Box<methods::Pathfinder>),
    /// Draw from a variational approximation, by ADVI
    Variational(Box<methods::Variational>),
    /// Compile a model, and test its gradient
    Check(Check),
    /// Measure a device's throughput
    Bench(Bench),
    /// Summarise a stored run, or CmdStan's CSV files
    Summary {
        /// A Zarr store, a folder of Stan CSV files, or the files themselves. Several runs are pooled
        #[arg(required = true, value_name = "RESULT")]
        paths: Vec<PathBuf>,
        #[command(flatten)]
        show: Show,
    },
    /// List the CPU and the graphics adapters
    Devices {
        /// Check each one against known answers, and print what a bug report needs
        #[arg(long)]
        test: bool,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// List the built-in models, or print one
    Models {
        /// The model whose program to print
        name: Option<String>,
        /// Print its data instead
        #[arg(long, requires = "name", conflicts_with = "json")]
        data: bool,
        /// Print one JSON document
        #[arg(long)]
        json: bool,
    },
    /// Write a folder that brms, cmdstanr and CmdStanPy take for an installation of CmdStan
    Cmdstan {
        /// A new or empty folder, or one that this command wrote before
        folder: PathBuf,
        /// Make its executables copies of gpu-hmc, as on Windows, and not scripts that start it
        #[arg(long)]
        copies: bool,
    },
    /// Print a completion script for a shell
    Completions { shell: clap_complete::Shell },
}

#[derive(Args)]
#[command(next_help_heading = "Model")]
pub(super) struct ModelFiles {
    /// A Stan file, or the name of a built-in model
    #[arg(short, long, value_name = "NAME|FILE.stan", value_hint = clap::ValueHint::FilePath)]
    pub model: String,
    /// Its data, as JSON or an R dump. Sampling takes several files, and fits each
    #[arg(short, long, value_name = "FILE", num_args = 1..)]
    pub data: Vec<PathBuf>,
    /// More folders for #include to search
    #[arg(long, value_name = "FOLDER", value_delimiter = ',')]
    pub include_paths: Vec<PathBuf>,
}

#[derive(Args)]
pub(super) struct Sample {
    /// How many chains [default: to suit the device and the model]
    #[arg(long, value_name = "N", help_heading = "Length")]
    pub chains: Option<usize>,
    /// Warm-up iterations in each chain [default: until adapted]
    #[arg(long, value_name = "N", help_heading = "Length")]
    pub warmup: Option<usize>,
    /// Draws to keep from each chain [default: until converged]
    #[arg(long, value_name = "N", help_heading = "Length")]
    pub draws: Option<usize>,
    /// Iterations for each kept draw [default: 1 with --draws, otherwise what is fastest]
    #[arg(long, value_name = "N", help_heading = "Length")]
    pub thin: Option<usize>,
    /// The least bulk and tail ESS to stop at [default: 1000]
    #[arg(long, value_name = "N", help_heading = "Length")]
    pub target_ess: Option<f64>,
    /// Also go on until every split R-hat is under this, such as 1.01
    #[arg(long, value_name = "X", help_heading = "Length")]
    pub target_rhat: Option<f64>,
    /// Stop after this long, and judge what was drawn
    #[arg(long, value_name = "N", help_heading = "Length")]
    pub max_seconds: Option<f64>,
    /// Give up after this many gradients in each chain
    #[arg(long, value_name = "N", help_heading = "Length")]
    pub max_gradients: Option<u64>,

    /// The transition kernel [default: auto]
    #[arg(long, help_heading = "Sampler")]
    pub sampler: Option<SamplerChoice>,
    /// The warm-up schedule [default: auto]
    #[arg(long, help_heading = "Sampler")]
    pub adapt: Option<Adapt>,
    /// The search for other modes and wide tails [default: auto]
    #[arg(long, help_heading = "Sampler")]
    pub search: Option<SearchChoice>,
    /// Change variables where that helps; results are in the program's own [default: auto]
    #[arg(long, help_heading = "Sampler")]
    pub reparameterize: Option<ReparameterizeChoice>,
    /// How parameters are kept within their bounds [default: transform]
    #[arg(long, help_heading = "Sampler")]
    pub bounds: Option<BoundsChoice>,
    /// A step size, which is then not adapted
    #[arg(long, value_name = "X", help_heading = "Sampler")]
    pub step_size: Option<f64>,
    /// Leapfrog steps in each iteration, which are then not adapted
    #[arg(long, value_name = "N", help_heading = "Sampler")]
    pub steps: Option<usize>,
    /// The acceptance rate to adapt toward; Stan's adapt_delta
    #[arg(long, value_name = "X", alias = "adapt-delta", help_heading = "Sampler")]
    pub target_accept: Option<f64>,
    /// The greatest depth of a NUTS tree [default: 10]
    #[arg(long, value_name = "N", alias = "max-treedepth", help_heading = "Sampler")]
    pub max_depth: Option<usize>,
    /// auto, unit, diag, low-rank, dense, or a file that holds inv_metric [default: auto]
    #[arg(long, value_name = "KIND|FILE", help_heading = "Sampler")]
    pub metric: Option<String>,
    /// A radius about 0, or files of initial values or an earlier result, dealt to the chains in turn [default: 2]
    #[arg(long, value_name = "RADIUS|FILE", num_args = 1.., help_heading = "Sampler")]
    pub init: Vec<String>,
    /// The seed [default: random, and printed]
    #[arg(long, value_name = "N", help_heading = "Sampler")]
    pub seed: Option<u64>,

    #[command(flatten)]
    pub hardware: Hardware,
    /// Megabytes of draws to hold for the summary; stored draws are never thinned
    #[arg(long, value_name = "MB")]
    pub memory: Option<usize>,

    #[command(flatten)]
    pub show: Show,
    #[command(flatten)]
    pub keep: Keep,
    /// Also estimate the log marginal likelihood, with every constant that ~ drops
    #[arg(long)]
    pub evidence: bool,
    /// Continue the interrupted run at --output, or extend a finished one
    #[arg(long, requires = "output", conflicts_with = "force")]
    pub resume: bool,
    /// Show no progress bar and no notes
    #[arg(short, long)]
    pub quiet: bool,
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub(super) struct Keep {
    /// Hold, print and store only these variables; the verdict still sees every parameter
    #[arg(long, value_name = "NAME,NAME,...", value_delimiter = ',', num_args = 1..)]
    pub variables: Vec<String>,
    /// Store the draws as they are made: a folder, or NAME.csv (NAME_1.csv and so on, if they are in chains)
    #[arg(short, long, value_name = "PATH")]
    pub output: Option<PathBuf>,
    /// The stored format [default: stan-csv for NAME.csv, else zarr]
    #[arg(long, requires = "output")]
    pub format: Option<Format>,
    /// Name the dimensions in a Zarr store, by a file with ArviZ's {"coords": ..., "dims": ...}
    #[arg(long, value_name = "FILE.json", requires = "output")]
    pub labels: Option<PathBuf>,
}

#[derive(Args)]
#[command(next_help_heading = "Hardware")]
pub(super) struct Hardware {
    /// auto, cpu, gpu, or an index from `gpu-hmc devices` [default: auto]
    #[arg(long)]
    pub device: Option<DeviceChoice>,
    /// The working precision [default: auto]
    #[arg(long)]
    pub precision: Option<PrecisionChoice>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024))]
    pub threads: Option<u16>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum PrecisionChoice {
    Auto,
    F32,
    F64,
}

impl PrecisionChoice {
    pub fn fixed(self) -> Option<Precision> {
        match self {
            Self::Auto => None,
            Self::F32 => Some(Precision::F32),
            Self::F64 => Some(Precision::F64),
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Results")]
pub(super) struct Show {
    /// Print one JSON document in place of the table
    #[arg(long)]
    pub json: bool,
    /// Print every row of long vectors
    #[arg(long)]
    pub all: bool,
    /// Write a self-contained report with plots
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
    /// Replace a result or report that gpu-hmc wrote
    #[arg(long)]
    pub force: bool,
}

#[derive(Args)]
pub(super) struct Check {
    /// Parse and type-check, and no more; this needs no data
    #[arg(long, conflicts_with_all = ["at", "wgsl"])]
    pub syntax_only: bool,
    /// Print the log density and gradient at the unconstrained points in {"points": [{"q": [...]}, ...]}
    #[arg(long, value_name = "POINTS.json")]
    pub at: Option<PathBuf>,
    /// Print the generated WGSL instead
    #[arg(long, conflicts_with_all = ["at", "json"])]
    pub wgsl: bool,
    /// The seed for the test points and for transformed data
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub model: ModelFiles,
    #[command(flatten)]
    pub hardware: Hardware,
}

#[derive(Args)]
pub(super) struct Bench {
    /// Stan files or built-in models [default: the built-in ones]
    #[arg(short, long, value_name = "NAME|FILE.stan", value_delimiter = ',')]
    pub model: Vec<String>,
    /// Their data
    #[arg(short, long, value_name = "FILE", requires = "model")]
    pub data: Option<PathBuf>,
    /// The chain counts to sweep [default: to suit the device]
    #[arg(long, value_name = "N,N,...", value_delimiter = ',')]
    pub chains: Vec<usize>,
    /// The samplers to sweep
    #[arg(long, value_delimiter = ',', default_value = "hmc")]
    pub sampler: Vec<SamplerChoice>,
    /// Leapfrog steps in each HMC transition [default: adapted]
    #[arg(long, value_name = "N")]
    pub steps: Option<usize>,
    /// The step size; with it there is no warm-up [default: adapted]
    #[arg(long, value_name = "X")]
    pub step_size: Option<f64>,
    /// About how long to sample for each figure, after warm-up
    #[arg(long, value_name = "X", default_value_t = 0.25, value_parser = seconds)]
    pub seconds: f64,
    /// The seed
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// Print one JSON document
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub hardware: Hardware,
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|seconds| *seconds > 0.0 && *seconds <= 3600.0).ok_or("expected seconds, up to 3600")
}
