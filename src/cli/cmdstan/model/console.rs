//! What an executable says as it runs, in the forms that wrappers pass on to their users.
//!
//! brms hides standard error, and cmdstanr shows standard output only until `[100%]`. CmdStanPy shows only lines that
//! begin with `Er` or `Ex`. So whatever must be seen is such a line, before the last of the progress, with a headline
//! on standard error for those who have silenced the rest.

use super::extras::VARIABLE;
use super::job::Job;
use crate::cli::terminal;
use crate::error::Error;
use crate::fit::{Fit, Problem};
use crate::output;
use crate::run::{Observer, Phase, Progress};

/// Our options as messages name them, and what stands for each among the wrappers' arguments.
const OPTIONS: [(&str, &str); 7] = [
    ("--target-accept", "adapt_delta"),
    ("--max-depth", "max_treedepth"),
    ("--target-ess", "iter_sampling"),
    ("--draws", "draws"),
    ("--warmup", "iter_warmup"),
    ("--metric dense", "metric=dense_e"),
    ("--init", "init"),
];

/// A run goes on when nobody is reading.
pub fn say(line: &str) {
    terminal::print(&format!("{line}\n")).ok();
}

fn reworded(message: &str) -> String {
    if message.contains(VARIABLE) {
        return message.into();
    }
    let text = OPTIONS.iter().fold(message.into(), |text: String, (ours, theirs)| text.replace(ours, theirs));
    let names_an_option = text.split_whitespace().any(|word| word.starts_with("--"));
    if names_an_option { format!("{text} (Such options go in {VARIABLE}.)") } else { text }
}

pub fn note(message: &str) {
    say(&format!("gpu-hmc: {}", reworded(message)));
}

pub fn fail(error: &Error) {
    let message = reworded(&error.to_string());
    let (first, rest) = message.split_once('\n').unwrap_or((&message, ""));
    let place = error.explanation().and_then(|parts| parts.place.as_ref());
    let headline = place.map_or(first.into(), |place| format!("{first} (at {place})"));
    say(format!("Error: {headline}\n{rest}").trim_end());
    terminal::relay(&format!("gpu-hmc failed: {headline}\n"));
}

/// A problem on one line.
pub fn describe(problem: &Problem) -> String {
    let gravity = if problem.fatal { "do not trust this result" } else { "warning" };
    format!("{gravity} ({}): {}", problem.kind, reworded(&problem.message).replace('\n', " "))
}

pub fn verdict(fit: &Fit) {
    for problem in &fit.problems {
        say(&format!("{}gpu-hmc: {}", if problem.fatal { "Error: " } else { "" }, describe(problem)));
    }
    if !fit.converged() {
        terminal::relay(&format!("gpu-hmc: {}\n", output::verdict(fit)));
    }
}

/// Shows notes, and no progress.
pub struct Notes;

impl Observer for Notes {
    fn note(&mut self, message: &str) {
        note(message);
    }
}

/// Shows the ensemble's progress as the iterations of the chains that were asked for.
pub struct Iterations {
    /// What begins each chain's lines.
    prefixes: Vec<String>,
    warmup: usize,
    total: usize,
    refresh: usize,
    shown: usize,
}

impl Iterations {
    pub fn new(job: &Job, warmup: usize) -> Self {
        let prefix =
            |chain: usize| if job.chains() > 1 { format!("Chain [{}] ", job.id + chain) } else { String::new() };
        Self {
            prefixes: (0..job.chains()).map(prefix).collect(),
            warmup,
            total: warmup + job.arguments.get::<usize>("num_samples"),
            refresh: job.arguments.get("refresh"),
            shown: 0,
        }
    }

    /// Prints the lines that are due up to this iteration.
    fn reach(&mut self, reached: usize) {
        let Self { warmup, total, refresh, .. } = *self;
        for iteration in self.shown + 1..=reached {
            let (phase, within) =
                if iteration <= warmup { ("Warmup", iteration) } else { ("Sampling", iteration - warmup) };
            if refresh > 0 && (within == 1 || within.is_multiple_of(refresh) || iteration == total) {
                let width = total.to_string().len();
                let percent = 100 * iteration / total;
                for prefix in &self.prefixes {
                    say(&format!("{prefix}Iteration: {iteration:width$} / {total} [{percent:3}%]  ({phase})"));
                }
            }
        }
        self.shown = self.shown.max(reached);
    }

    /// The last line of progress, after which cmdstanr shows nothing.
    pub fn finish(&mut self) {
        self.reach(self.total);
    }
}

impl Observer for Iterations {
    fn progress(&mut self, progress: &Progress) {
        let reached = match progress.planned {
            _ if progress.phase == Phase::Warmup => progress.iterations.min(self.warmup),
            Some(planned) => self.warmup + (self.total - self.warmup) * progress.iterations / planned.max(1),
            None => self.warmup,
        };
        self.reach(reached.min(self.total.saturating_sub(1)));
    }

    fn note(&mut self, message: &str) {
        note(message);
    }
}
