//! Rodas5 (Di Marzo, 1993), an L-stable Rosenbrock pair of orders 5 and 4, for stiff systems.
//!
//! A step solves eight linear systems with one matrix, I - γ h J, and needs no Newton iteration. The matrix is factored
//! without pivoting, which keeps the Jacobian's zeros out of the graph. A bad pivot shows as a large error, and the
//! shorter step that follows brings the matrix closer to I.

use super::combine;
use crate::graph::{self, Real, select};
use crate::trace::Result;

/// The derivative of the state, at a time and a state.
type System<'a> = dyn FnMut(Real, &[Real]) -> Result<Vec<Real>> + 'a;

const GAMMA: f64 = 0.19;

/// Stage `i` solves (I - γ h J) u = γ h (f(t + time h, y + Σ point u) + drift h ∂f/∂t) + γ Σ memory u.
struct Stage {
    time: f64,
    drift: f64,
    /// If there are no weights, the point is the previous one plus the previous stage.
    point: Option<&'static [f64]>,
    memory: &'static [f64],
}

const STAGES: [Stage; 8] = [
    Stage { time: 0.0, drift: GAMMA, point: Some(&[]), memory: &[] },
    Stage { time: 0.38, drift: -0.18230792253337146, point: Some(&[2.0]), memory: &[-10.31323885133993] },
    Stage {
        time: 0.3878509998321533,
        drift: -0.3192318321868749,
        point: Some(&[3.040894194418781, 1.041747909077569]),
        memory: &[-21.04823117650003, -7.234992135176716],
    },
    Stage {
        time: 0.483971893787384,
        drift: 0.3449828624725343,
        point: Some(&[2.576417536461461, 1.62208306077664, -0.9089668560264532]),
        memory: &[32.22751541853323, -4.943732386540191, 19.44922031041879],
    },
    Stage {
        time: 0.457047700881958,
        drift: -0.3774175643920898,
        point: Some(&[2.760842080225597, 1.446624659844071, -0.3036980084553738, 0.2877498600325443]),
        memory: &[-20.69865579590063, -8.816374604402768, 1.260436877740897, -0.7495647613787146],
    },
    Stage {
        time: 1.0,
        drift: 0.0,
        point: Some(&[-14.09640773051259, 6.925207756232704, -41.47510893210728, 2.343771018586405, 24.13215229196062]),
        memory: &[-46.22004352711257, -17.49534862857472, -289.6389582892057, 93.60855400400906, 318.3822534212147],
    },
    Stage {
        time: 1.0,
        drift: 0.0,
        point: None,
        memory: &[
            34.20013733472935,
            -14.1553540271769,
            57.823356409884,
            25.83362985412365,
            1.408950972071624,
            -6.551835421242162,
        ],
    },
    Stage {
        time: 1.0,
        drift: 0.0,
        point: None,
        memory: &[
            42.57076742291101,
            -13.80770672017997,
            93.98938432427124,
            18.77919633714503,
            -31.5835918722337,
            -6.685968952921985,
            -5.810979938412932,
        ],
    },
];

/// The state after one step, and an estimate of its error.
pub(super) fn step(system: &mut System, time: Real, state: &[Real], length: Real) -> Result<(Vec<Real>, Vec<Real>)> {
    let size = state.len();
    let jacobian = linearise(system, time, state)?;
    let scale = length * GAMMA;
    let factors = Factors::new(size, |row, column| Real::from(row == column) + jacobian[row][column].scale(-scale));
    let (mut point, mut stages) = (Vec::new(), Vec::<Vec<Real>>::new());
    let advance = |point: &[Real], stages: &[Vec<Real>]| combine(point, Real::ONE, &[1.0], &stages[stages.len() - 1..]);
    for stage in &STAGES {
        point =
            stage.point.map_or_else(|| advance(&point, &stages), |weights| combine(state, Real::ONE, weights, &stages));
        let slope = system(time + length.scale(stage.time), &point)?;
        let forced = slope
            .iter()
            .zip(&jacobian)
            .map(|(&slope, row)| scale * (slope + row[size].scale(length.scale(stage.drift))));
        stages.push(factors.solve(combine(&forced.collect::<Vec<_>>(), GAMMA.into(), stage.memory, &stages)));
    }
    Ok((advance(&point, &stages), stages.swap_remove(STAGES.len() - 1)))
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
