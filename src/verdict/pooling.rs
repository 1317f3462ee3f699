//! What a run's verdict leaves to the runs that it is pooled with.

use super::Kind;
use crate::record::{Problem, Record};

impl Kind {
    /// Whether a problem of this kind in one run is a problem in any pool that has its draws.
    fn outlasts_pooling(self, fatal: bool) -> bool {
        match self {
            // Other runs' chains are evidence on these, for or against.
            Self::Ess | Self::Rhat | Self::Modes | Self::Limit => false,
            // Other runs' chains can dilute these, but cannot mend the draws.
            Self::NotFinite | Self::Stuck | Self::Funnel | Self::Divergences | Self::Drift => fatal,
            Self::TreeDepth | Self::Energy => fatal,
            // Draws do not show these at all.
            Self::Precision | Self::Audit | Self::Evidence | Self::Failed | Self::Unfinished => true,
            Self::Search | Self::Labels => true,
        }
    }
}

/// Adds to a pool's problems those of one `run` that pooling does not cure. A kind from a later version is kept too.
pub fn inherit(pooled: &mut Vec<Problem>, problems: &[Problem], run: &Record) {
    for problem in problems {
        let lasts = Kind::named(&problem.kind).is_none_or(|kind| kind.outlasts_pooling(problem.fatal));
        let is_known = pooled.iter().any(|known| known.kind == problem.kind && known.fatal >= problem.fatal);
        if lasts && !is_known {
            let message = match run.seeds[..] {
                [seed] => format!("with seed {seed}, {}", problem.message),
                _ => problem.message.clone(),
            };
            pooled.retain(|milder| milder.kind != problem.kind);
            pooled.push(Problem { message, ..problem.clone() });
        }
    }
    pooled.sort_by_key(|problem| !problem.fatal);
}
