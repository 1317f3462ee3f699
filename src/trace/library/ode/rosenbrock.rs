//! Hairer and Wanner's Rodas, an L-stable Rosenbrock pair of orders 4 and 3, for stiff systems. Its sibling of order 5
//! takes fewer steps, but its error estimate misses a jump in a forcing term, such as a dose.
//!
//! A step solves six linear systems with one matrix, I - γ h J, and needs no Newton iteration. The matrix is factored
//! without pivoting, which keeps the Jacobian's zeros out of the graph. A bad pivot shows as a large error, and the
//! shorter step that follows brings the matrix closer to I.

use super::combine;
use crate::graph::{self, Real, select};
use crate::trace::Result;

/// The derivative of the state, at a time and a state.
type System<'a> = dyn FnMut(Real, &[Real]) -> Result<Vec<Real>> + 'a;

const GAMMA: f64 = 0.25;

/// Stage `i` solves (I - γ h J) u = γ h (f(t + time h, y + Σ point u) + drift h ∂f/∂t) + γ Σ memory u.
struct Stage {
    time: f64,
    drift: f64,
    point: &'static [f64],
    memory: &'static [f64],
}

const STAGES: [Stage; 6] = [
    Stage { time: 0.0, drift: 0.25, point: &[], memory: &[] },
    Stage { time: 0.386, drift: -0.1043, point: &[1.544], memory: &[-5.6688] },
    Stage {
        time: 0.21,
        drift: 0.1035,
        point: &[0.9466785280815826, 0.2557011698983284],
        memory: &[-2.430093356833875, -0.2063599157091915],
    },
    Stage {
        time: 0.63,
        drift: -0.0362,
        point: &[3.314825187068521, 2.896124015972201, 0.9986419139977817],
        memory: &[-0.1073529058151375, -9.594562251023355, -20.47028614809616],
    },
    Stage {
        time: 1.0,
        drift: 0.0,
        point: &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895],
        memory: &[7.496443313967647, -10.24680431464352, -33.99990352819905, 11.7089089320616],
    },
    Stage {
        time: 1.0,
        drift: 0.0,
        point: &[1.221224509226641, 6.019134481288629, 12.53708332932087, -0.687886036105895, 1.0],
        memory: &[8.083246795921522, -7.981132988064893, -31.52159432874371, 16.31930543123136, -6.058818238834054],
    },
];

/// The state after one step, and an estimate of its error.
pub(super) fn step(system: &mut System, time: Real, state: &[Real], length: Real) -> Result<(Vec<Real>, Vec<Real>)> {
    let size = state.len();
    let jacobian = linearise(system, time, state)?;
    let scale = length * GAMMA;
    let factors = Factors::new(size, |row, column| Real::from(row == column) + jacobian[row][column].scale(-scale));
    let (mut point, mut stages) = (Vec::new(), Vec::<Vec<Real>>::new());
    for stage in &STAGES {
        point = combine(state, Real::ONE, stage.point, &stages);
        let slope = system(time + length.scale(stage.time), &point)?;
        let forced = slope
            .iter()
            .zip(&jacobian)
            .map(|(&slope, row)| scale * (slope + row[size].scale(length.scale(stage.drift))));
        stages.push(factors.solve(combine(&forced.collect::<Vec<_>>(), GAMMA.into(), stage.memory, &stages)));
    }
    // The last point is the solution of order 3, and the last stage corrects it.
    let correction = stages.swap_remove(STAGES.len() - 1);
    Ok((point.iter().zip(&correction).map(|(&rough, &correction)| rough + correction).collect(), correction))
}

/// The rows of the system's Jacobian, in the state and then the time.
///
/// Systems often start from an exact zero, where terms such as `t^0.5` or `y^1.5` have an infinite first or second
/// derivative. Those are left out, and the error control makes up for it.
fn linearise(system: &mut System, time: Real, state: &[Real]) -> Result<Vec<Vec<Real>>> {
    let point: Vec<_> = state.iter().chain([&time]).map(|&x| select(x.equals(0.0), 0.0, x)).collect();
    let (_, entries) = graph::jacobian(&point, |point| system(point[state.len()], &point[..state.len()]))?;
    let finite = |row: &[Real]| row.iter().map(|&entry| select(entry.is_finite(), entry, 0.0)).collect();
    Ok(entries.chunks(point.len()).map(finite).collect())
}

/// L and U in one matrix, with the reciprocals of the pivots on the diagonal.
struct Factors(Vec<Vec<Real>>);

impl Factors {
    fn new(size: usize, entry: impl Fn(usize, usize) -> Real) -> Self {
        let mut rows: Vec<Vec<_>> = (0..size).map(|row| (0..size).map(|column| entry(row, column)).collect()).collect();
        for at in 0..size {
            rows[at][at] = rows[at][at].recip();
            let (above, below) = rows.split_at_mut(at + 1);
            for row in below {
                row[at] = row[at].scale(above[at][at]);
                let multiplier = -row[at];
                for (entry, &pivot_entry) in row.iter_mut().zip(&above[at]).skip(at + 1) {
                    *entry += pivot_entry.scale(multiplier);
                }
            }
        }
        Self(rows)
    }

    fn solve(&self, mut x: Vec<Real>) -> Vec<Real> {
        let less = |x: Real, row: &[Real], solved: &[Real]| {
            row.iter()
                .zip(solved)
                .filter(|(entry, _)| !entry.is(0.0))
                .fold(x, |x, (&entry, &solved)| x - entry * solved)
        };
        for (at, row) in self.0.iter().enumerate() {
            x[at] = less(x[at], &row[..at], &x);
        }
        for (at, row) in self.0.iter().enumerate().rev() {
            x[at] = less(x[at], &row[at + 1..], &x[at + 1..]).scale(row[at]);
        }
        x
    }
}
