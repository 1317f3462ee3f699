//! Counts the draws whose generated quantities were rejected, by what rejected them.

use crate::error::Result;
use crate::graph::Severity;
use crate::stan::Span;
use crate::trace::Objection;

/// Wording a cause may take another trace of the program, so later ones are only counted.
const MOST_WORDED: usize = 5;

/// Tells one place in the program from another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cause {
    /// The site of a kernel's check.
    Check(u32, Severity),
    /// Where the interpreter stopped.
    Statement(Option<Span>, Severity),
}

#[derive(Clone, Debug)]
struct Tally {
    cause: Cause,
    /// The message of the first draw that it rejected.
    message: String,
    count: usize,
}

/// The rejections among the draws whose generated quantities have been computed.
#[derive(Clone, Debug, Default)]
pub struct Rejections {
    pub(super) draws: usize,
    tallies: Vec<Tally>,
    unworded: usize,
}

impl Rejections {
    /// Counts one draw, or fails if what stopped it is worse than a rejection.
    pub(super) fn count(&mut self, cause: Cause, word: impl FnOnce() -> Result<Objection>) -> Result<()> {
        let (Cause::Check(_, severity) | Cause::Statement(_, severity)) = cause;
        if severity != Severity::Rejection {
            return Err(word()?.into());
        }
        if let Some(tally) = self.tallies.iter_mut().find(|tally| tally.cause == cause) {
            tally.count += 1;
        } else if self.tallies.len() < MOST_WORDED {
            self.tallies.push(Tally { cause, message: word()?.to_string(), count: 1 });
        } else {
            self.unworded += 1;
        }
        Ok(())
    }

    /// What the user should be told, one cause at a time.
    pub fn notes(&self) -> impl Iterator<Item = String> {
        let share = |count: usize| format!("{count} of {} draws", self.draws);
        let worded = self.tallies.iter().map(move |Tally { message, count, .. }| {
            format!(
                "generated quantities are NaN in {}, which were rejected. The first: {}",
                share(*count),
                message.trim_end()
            )
        });
        let others = (self.unworded > 0).then(|| format!("other statements rejected {}", share(self.unworded)));
        worded.chain(others)
    }
}
