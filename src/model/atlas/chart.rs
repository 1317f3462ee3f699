//! An affine map from a standardised point to one region of the posterior.

use serde::{Deserialize, Serialize};

/// Puts a standard normal at `centre + factor z`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Chart {
    /// The continuous coordinates, then the values that the ints have there.
    pub centre: Vec<f64>,
    /// Its factor.
    pub factor: Factor,
    /// The log of its mass, up to a constant that all charts share.
    pub log_mass: f64,
    /// The mode that it belongs to, counted from 0. A mode has further charts for its wide tails.
    pub mode: usize,
}

/// A lower-triangular matrix with a positive diagonal, or a diagonal one with its rows reordered.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Factor {
    /// Its diagonal, which is all that it has.
    Diagonal(Vec<f64>),
    /// Its rows, each as far as the diagonal.
    Dense(Vec<Vec<f64>>),
    /// The column and the value of the one entry in each row.
    Permuted(Vec<(usize, f64)>),
}

impl Factor {
    /// Its number of rows.
    pub fn size(&self) -> usize {
        match self {
            Self::Diagonal(scales) => scales.len(),
            Self::Dense(rows) => rows.len(),
            Self::Permuted(entries) => entries.len(),
        }
    }

    /// One row, without its leading zeros, and the column at which that starts.
    fn row(&self, at: usize) -> (usize, &[f64]) {
        match self {
            Self::Diagonal(scales) => (at, &scales[at..=at]),
            Self::Dense(rows) => (0, &rows[at]),
            Self::Permuted(entries) => (entries[at].0, std::slice::from_ref(&entries[at].1)),
        }
    }

    /// The log of its determinant.
    pub fn log_volume(&self) -> f64 {
        (0..self.size()).filter_map(|at| self.row(at).1.last()).map(|pivot| pivot.abs().ln()).sum()
    }

    /// The standard deviation that it gives one coordinate.
    pub fn spread(&self, at: usize) -> f64 {
        self.row(at).1.iter().map(|entry| entry * entry).sum::<f64>().sqrt()
    }

    /// The factor after each standardised coordinate is stretched by so much.
    pub fn stretched(&self, stretches: &[f64]) -> Self {
        let stretch = |entries: &[f64]| entries.iter().zip(stretches).map(|(entry, by)| entry * by).collect();
        match self {
            Self::Diagonal(scales) => Self::Diagonal(stretch(scales)),
            Self::Dense(rows) => Self::Dense(rows.iter().map(|row| stretch(row)).collect()),
            Self::Permuted(entries) => {
                Self::Permuted(entries.iter().map(|&(column, entry)| (column, entry * stretches[column])).collect())
            }
        }
    }

    fn times(&self, vector: &[f64]) -> impl Iterator<Item = f64> {
        (0..self.size()).map(|at| {
            let (first, row) = self.row(at);
            row.iter().zip(&vector[first..]).map(|(entry, x)| entry * x).sum()
        })
    }

    fn solve(&self, vector: &[f64]) -> Vec<f64> {
        let mut solution = vec![0.0; vector.len()];
        for (at, value) in vector.iter().enumerate() {
            let (first, row) = self.row(at);
            let (pivot, earlier) = row.split_last().expect("a row has its pivot");
            let known: f64 = earlier.iter().zip(&solution[first..]).map(|(entry, z)| entry * z).sum();
            solution[first + earlier.len()] = (value - known) / pivot;
        }
        solution
    }

    /// It and its inverse: whole squares row by row if `dense`, and otherwise each row's entry and then each one's column.
    pub(super) fn encode(&self, dense: bool) -> [Vec<f64>; 2] {
        let size = self.size();
        if !dense {
            let [mut factor, mut inverse] = [(); 2].map(|()| vec![0.0; 2 * size]);
            for at in 0..size {
                let (column, row) = self.row(at);
                [factor[at], factor[size + at]] = [row[0], column as f64];
                [inverse[column], inverse[size + column]] = [row[0].recip(), at as f64];
            }
            return [factor, inverse];
        }
        let unit = |column: usize| (0..size).map(|row| f64::from(row == column)).collect::<Vec<_>>();
        let by_rows = |columns: Vec<Vec<f64>>| (0..size * size).map(|at| columns[at % size][at / size]).collect();
        [
            by_rows((0..size).map(|column| self.times(&unit(column)).collect()).collect()),
            by_rows((0..size).map(|column| self.solve(&unit(column))).collect()),
        ]
    }
}

impl Chart {
    /// The continuous coordinates that a standardised point stands for.
    pub fn place(&self, standard: &[f64]) -> Vec<f64> {
        self.factor.times(standard).zip(&self.centre).map(|(offset, centre)| centre + offset).collect()
    }

    /// The standardised point for these continuous coordinates.
    pub fn standardise(&self, point: &[f64]) -> Vec<f64> {
        let offsets = point.iter().zip(&self.centre).take(self.factor.size()).map(|(x, centre)| x - centre);
        self.factor.solve(&Vec::from_iter(offsets))
    }

    /// The values of the ints at its centre.
    pub fn ints(&self) -> &[f64] {
        &self.centre[self.factor.size()..]
    }
}
