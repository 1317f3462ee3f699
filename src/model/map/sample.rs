//! The values of a reading's atoms and factors at the points that a map is fitted to.

use super::forms::{Form, UNIT};
use super::reading::Reading;
use crate::diagnostics::mean;
use crate::graph::Real;

pub struct Sample<'a> {
    reading: &'a Reading,
    pub points: &'a [Vec<f64>],
    /// For each point, the nodes of the reading's factors.
    factors: Vec<Vec<Real>>,
    /// For each point, its atoms.
    atoms: Vec<Vec<f64>>,
}

impl<'a> Sample<'a> {
    pub fn new(reading: &'a Reading, points: &'a [Vec<f64>]) -> Self {
        let replay = |point: &Vec<f64>| reading.factors.replay_nodes(&Vec::from_iter(point.iter().map(|&x| x.into())));
        let mut sample = Self { reading, points, factors: points.iter().map(replay).collect(), atoms: Vec::new() };
        for (at, point) in points.iter().enumerate() {
            let latent = |latent: u32| if latent == UNIT { 1.0 } else { point[latent as usize] };
            let atoms = reading.atoms.iter().map(|atom| latent(atom.latent) * sample.factor(atom.factor, at)).collect();
            sample.atoms.push(atoms);
        }
        sample
    }

    fn factor(&self, factor: Real, point: usize) -> f64 {
        factor.node().map_or(factor, |node| self.factors[point][node]).known().expect("factors are scalar functions")
    }

    pub fn value(&self, form: &Form, point: usize) -> f64 {
        let sum: f64 = form.entries.iter().map(|&(atom, weight)| weight * self.atoms[point][atom as usize]).sum();
        sum * self.factor(form.scale, point)
    }

    pub fn without_offsets(&self, form: &Form) -> Form {
        let latents = form.entries.iter().filter(|(atom, _)| self.reading.atoms[*atom as usize].latent != UNIT);
        Form { scale: form.scale, entries: latents.copied().collect() }
    }

    pub fn mean_atoms(&self) -> Vec<f64> {
        (0..self.atoms[0].len()).map(|atom| mean(self.atoms.iter().map(|atoms| atoms[atom]))).collect()
    }
}
