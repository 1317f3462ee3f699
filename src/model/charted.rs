//! A model as an [`Atlas`] shows it. Samplers see another density, and users the same columns.

use std::sync::{Arc, Mutex};

use super::{Atlas, Model};

impl Model {
    /// The same model, with positions in this atlas, or else with its own points for positions.
    pub(crate) fn with_atlas(&self, atlas: Option<Atlas>) -> Self {
        Self {
            name: self.name.clone(),
            data: self.data.clone(),
            options: self.options,
            instance: self.instance.clone(),
            density: self.density.clone(),
            plain: self.plain.clone(),
            solo: atlas.as_ref().map_or_else(|| self.plain.clone(), |atlas| Arc::new(atlas.wrap(&self.plain))),
            variants: Mutex::default(),
            reference: Mutex::default(),
            first_failure: self.first_failure.clone(),
            outputs: self.outputs.clone(),
            compile_seconds: self.compile_seconds,
            atlas,
        }
    }

    pub(crate) fn atlas(&self) -> Option<&Atlas> {
        self.atlas.as_ref()
    }

    /// The program's own coordinates at one position.
    pub(super) fn point_at(&self, position: &[f64]) -> Vec<f64> {
        self.atlas.as_ref().map_or_else(|| position.to_vec(), |atlas| atlas.unfold(position))
    }

    /// The same for `count` positions laid out `[coordinate][position]`, unless they are points already.
    pub(super) fn points_at(&self, positions: &[f64], count: usize) -> Option<Vec<f64>> {
        let atlas = self.atlas.as_ref()?;
        let mut points = vec![0.0; positions.len() - count];
        for at in 0..count {
            let point = atlas.unfold(&column(positions, count, at));
            points.iter_mut().skip(at).step_by(count).zip(point).for_each(|(place, x)| *place = x);
        }
        Some(points)
    }

    /// Turns the log densities of positions, which are laid out so, into the program's own.
    pub(crate) fn restore_log_densities(&self, positions: &[f64], log_densities: &mut [f64]) {
        let Some(atlas) = &self.atlas else { return };
        let change = atlas.log_density_change();
        let count = log_densities.len();
        for (at, log_density) in log_densities.iter_mut().enumerate() {
            *log_density -= change(&column(positions, count, at));
        }
    }

    /// The variances of the program's coordinates in the first chart, given those of a position's.
    pub(crate) fn own_variances(&self, variances: Vec<f64>) -> Vec<f64> {
        let Some(atlas) = &self.atlas else { return variances };
        let factor =
            atlas.charts[0].factor.stretched(&Vec::from_iter(variances.iter().map(|variance| variance.sqrt())));
        (0..variances.len()).map(|at| factor.spread(at).powi(2)).collect()
    }
}

/// One of `count` points that are laid out `[coordinate][point]`.
pub fn column(values: &[f64], count: usize, at: usize) -> Vec<f64> {
    values.iter().skip(at).step_by(count).copied().collect()
}
