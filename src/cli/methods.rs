//! The commands for prediction, optimisation and the approximations. The doc comments here are the text of `--help`.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;

use super::arguments::{Keep, ModelFiles, Show};
use super::files::{initial_values, radius, read_values};
use super::progress::Watcher;
use super::{Status, results, start_threads};
use crate::error::{Error, Result};
use crate::fit::Fit;
use crate::methods::{self, Common, Earlier, Family, Lbfgs};
use crate::model::{Model, Options, View};
use crate::run::{DeviceChoice, Init, Settings};

/// The megabytes that `generate` holds by default. They serve only its summary, and its point is to stream.
const GENERATE_MEGABYTES: usize = 64;

#[derive(Args)]
struct Shared {
    #[command(flatten)]
    files: ModelFiles,
    /// The seed [default: random, and printed]
    #[arg(long, value_name = "N", help_heading = "Run")]
    seed: Option<u64>,
    /// Stop after this long, and judge what there is
    #[arg(long, value_name = "N", help_heading = "Run")]
    max_seconds: Option<f64>,
    /// auto, cpu, gpu, or an index from `gpu-hmc devices` [default: auto, which is the CPU]
    #[arg(long, help_heading = "Run")]
    device: Option<DeviceChoice>,
    /// CPU threads [default: one for each core]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=1024), help_heading = "Run")]
    threads: Option<u16>,
    /// Megabytes of draws to hold for the summary; stored draws are never thinned
    #[arg(long, value_name = "MB", help_heading = "Run")]
    memory: Option<usize>,
    #[command(flatten)]
    show: Show,
    #[command(flatten)]
    keep: Keep,
    /// Show no progress bar and no notes
    #[arg(short, long)]
    quiet: bool,
}

#[derive(Args)]
struct Climbing {
    /// A radius about 0, or files of initial values or an earlier result [default: 2]
    #[arg(long, value_name = "RADIUS|FILE", num_args = 1..)]
    init: Vec<String>,
    /// The most steps of L-BFGS
    #[arg(long, value_name = "N", alias = "iter")]
    iterations: Option<usize>,
}

#[derive(Args)]
struct Survey {
    /// How many starts [default: 16, or those that --init gives in full]
    #[arg(long, value_name = "N")]
    starts: Option<usize>,
    #[command(flatten)]
    climbing: Climbing,
}

#[derive(Args)]
pub(super) struct Generate {
    /// The earlier run: a Zarr store, or Stan CSV files, which may be CmdStan's own. Several runs are pooled
    #[arg(long, required = true, value_name = "RESULT", num_args = 1.., alias = "fitted-params")]
    fit: Vec<PathBuf>,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args)]
pub(super) struct Optimize {
    /// Find the mode of the unconstrained parameters, and not of the constrained ones
    #[arg(long)]
    jacobian: bool,
    #[command(flatten)]
    survey: Survey,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args)]
pub(super) struct Laplace {
    /// How many draws [default: 1000]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// The mode, as a file of values or the result of `optimize --jacobian` [default: found]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["starts", "init", "iterations"])]
    mode: Option<PathBuf>,
    /// Whether the density that is approximated has the Jacobian [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    jacobian: Option<bool>,
    #[command(flatten)]
    survey: Survey,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args)]
pub(super) struct Pathfinder {
    /// How many draws [default: 1000]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// How many paths [default: 4]
    #[arg(long, value_name = "N", alias = "num-paths")]
    paths: Option<usize>,
    /// The draws of each path to resample from [default: 1000, or --draws if that is more]
    #[arg(long, value_name = "N")]
    path_draws: Option<usize>,
    /// The steps that L-BFGS remembers, and so half the rank of the correlations [default: 10]
    #[arg(long, value_name = "N")]
    history_size: Option<usize>,
    #[command(flatten)]
    climbing: Climbing,
    #[command(flatten)]
    shared: Shared,
}

#[derive(Args)]
pub(super) struct Variational {
    /// How many draws [default: 1000]
    #[arg(long, value_name = "N")]
    draws: Option<usize>,
    /// The normals to choose among
    #[arg(long, default_value = "meanfield")]
    algorithm: Family,
    /// The fixed draws that the ELBO is a mean over [default: to suit the model]
    #[arg(long, value_name = "N")]
    grad_samples: Option<usize>,
    #[command(flatten)]
    climbing: Climbing,
    #[command(flatten)]
    shared: Shared,
}

impl Shared {
    /// Loads the model in the view that a method needs, runs the method, and presents its result.
    fn run(
        &self,
        view: View,
        init: &[String],
        method: impl FnOnce(&Model, Common, &mut Watcher) -> Result<Fit>,
    ) -> Result<Status> {
        let start = Instant::now();
        start_threads(self.threads)?;
        let megabytes = self.memory.or((view == View::GivenDraws).then_some(GENERATE_MEGABYTES));
        let mut settings = Settings {
            seed: self.seed,
            device: self.device.unwrap_or_default(),
            init: radius(init).unwrap_or_default(),
            max_seconds: self.max_seconds,
            memory: megabytes.map_or(Settings::default().memory, |megabytes| megabytes.saturating_mul(1 << 20)),
            variables: self.keep.variables(),
            labels: self.keep.labels()?.unwrap_or_default(),
            output: self.keep.target(self.show.force, false),
            ..Settings::default()
        };
        settings.validate().map_err(Error::Settings)?;
        results::check_report(&self.show, false)?;
        let seed = settings.seed_or_random();
        settings.seed = Some(seed);
        let model = self.files.load_only(Options { seed, view, ..Options::default() }, &settings.variables)?;
        settings.init = initial_values(&model, init)?.unwrap_or(settings.init);
        self.files.spare(&model, init, settings.output.as_ref(), &self.show)?;
        results::conclude(method(&model, Common::of(settings), &mut Watcher::start(self.quiet))?, start, &self.show)
    }
}

impl Climbing {
    fn rules(&self, usual: Lbfgs) -> Lbfgs {
        Lbfgs { iterations: self.iterations.unwrap_or(usual.iterations), ..usual }
    }
}

impl Generate {
    pub fn run(&self) -> Result<Status> {
        self.shared.run(View::GivenDraws, &[], |model, common, watcher| {
            methods::generate(
                model,
                Earlier::Files(&self.fit),
                &methods::Generate { common, every_row: false },
                watcher,
            )
        })
    }
}

impl Optimize {
    pub fn run(&self) -> Result<Status> {
        let Self { jacobian, survey: Survey { starts, ref climbing }, .. } = *self;
        self.shared.run(View::Optimum { jacobian }, &climbing.init, |model, common, watcher| {
            let lbfgs = climbing.rules(Lbfgs::default());
            Ok(methods::optimize(
                model,
                &methods::Optimize { common, lbfgs, jacobian, starts, save_iterations: false },
                watcher,
            )?
            .fit)
        })
    }
}

impl Laplace {
    pub fn run(&self) -> Result<Status> {
        let usual = methods::Laplace::default();
        let jacobian = self.jacobian.unwrap_or(usual.jacobian);
        let Survey { starts, ref climbing } = self.survey;
        self.shared.run(methods::view(jacobian), &climbing.init, |model, common, watcher| {
            let read = |path: &PathBuf| {
                self.shared.files.spare(
                    model,
                    &[path.to_string_lossy().into()],
                    common.output.as_ref(),
                    &self.shared.show,
                )?;
                methods::mode_of(&Init::from_data(model, &read_values(model, path)?)?)
            };
            let mode = self.mode.as_ref().map(read).transpose()?;
            let lbfgs = climbing.rules(usual.lbfgs);
            let draws = self.draws.unwrap_or(usual.draws);
            methods::laplace(model, &methods::Laplace { common, lbfgs, jacobian, draws, starts, mode }, watcher)
        })
    }
}

impl Pathfinder {
    pub fn run(&self) -> Result<Status> {
        self.shared.run(View::Posterior, &self.climbing.init, |model, common, watcher| {
            let usual = methods::Pathfinder::default();
            let history_size = self.history_size.unwrap_or(usual.lbfgs.history_size);
            let settings = methods::Pathfinder {
                common,
                lbfgs: Lbfgs { history_size, ..self.climbing.rules(usual.lbfgs) },
                draws: self.draws.unwrap_or(usual.draws),
                paths: self.paths.unwrap_or(usual.paths),
                path_draws: self.path_draws,
                ..usual
            };
            methods::pathfinder(model, &settings, watcher)
        })
    }
}

impl Variational {
    pub fn run(&self) -> Result<Status> {
        self.shared.run(View::Posterior, &self.climbing.init, |model, common, watcher| {
            let usual = methods::Variational::default();
            let settings = methods::Variational {
                common,
                family: self.algorithm,
                draws: self.draws.unwrap_or(usual.draws),
                iterations: self.climbing.iterations.unwrap_or(usual.iterations),
                grad_samples: self.grad_samples,
            };
            methods::variational(model, &settings, watcher)
        })
    }
}
