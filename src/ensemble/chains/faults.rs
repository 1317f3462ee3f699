//! The points at which the model reported something worse than a rejection. `shaders/faults.wgsl` keeps them.

use super::Ensemble;
use crate::ensemble::EnsembleError;

/// The host interprets each point, and one real fault is enough.
const MOST_SUSPECTS: usize = 4;

/// A point at which a kernel reported a fault.
#[derive(Clone, Debug, PartialEq)]
pub struct Suspect {
    /// The continuous coordinates, then the int parameters.
    pub position: Vec<f64>,
    /// Whether only a diverging trajectory reached it.
    pub is_wild: bool,
}

impl Ensemble {
    /// A few of the points that were reported since the last call.
    pub fn take_suspects(&mut self) -> Result<Vec<Suspect>, EnsembleError> {
        let chains = self.chains();
        let mut suspects = Vec::new();
        for (record, is_wild) in self.joined.layout.faults.clone().into_iter().flatten().zip([false, true]) {
            let flags = self.executor.read_state(record.start..record.start + 1)?;
            if !flags.contains(&1.0) {
                continue;
            }
            let positions = self.executor.read_state(record.start + 1..record.end)?;
            self.executor.write_state(record.start, &vec![0.0; chains])?;
            let flagged = (0..chains).filter(|&chain| flags[chain] == 1.0).take(MOST_SUSPECTS);
            let position = |chain| positions.iter().skip(chain).step_by(chains).copied().collect();
            suspects.extend(flagged.map(|chain| Suspect { position: position(chain), is_wild }));
        }
        Ok(suspects)
    }
}
