//! A model in other variables. Samplers see another density, and users the same columns.
//!
//! A *point* has the program's own unconstrained coordinates, and a *position* a sampler's. Between them there may be a
//! [`Map`], and between that and the sampler an [`Atlas`].

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock};

use super::map::{Map, Roles};
use super::{Atlas, Model};
use crate::error::Result;
use crate::plan::{Code, Density};

/// The rows of an array that show whether there is a hierarchy. A prior has at most three for each coordinate.
const FEWEST_SHOWN_ROWS: usize = 256;
const SHOWN_ROWS_A_COORDINATE: usize = 8;
/// A map is fitted to at most this many rows of an array, or this many for each coordinate. A row takes about a kilobyte,
/// and a hundred give a latent's curvature to a tenth.
const FITTED_ROWS: usize = 100_000;
const FITTED_ROWS_A_COORDINATE: usize = 100;

/// The points that some positions stand for.
pub(crate) struct Unfolded<'a> {
    /// Laid out `[coordinate][point]`.
    pub points: Cow<'a, [f64]>,
    /// The log density of each position, less that of its point.
    pub changes: Vec<f64>,
}

impl Model {
    fn with_variables(&self, density: Arc<Density>, plain: Arc<Code>, atlas: Option<Atlas>) -> Self {
        Self {
            name: self.name.clone(),
            data: self.data.clone(),
            options: self.options,
            instance: self.instance.clone(),
            density,
            solo: atlas.as_ref().map_or_else(|| plain.clone(), |atlas| Arc::new(atlas.wrap(&plain))),
            plain,
            variants: Mutex::default(),
            reference: Mutex::default(),
            first_failure: self.first_failure.clone(),
            outputs: self.outputs.clone(),
            compile_seconds: self.compile_seconds,
            roles: OnceLock::new(),
            map: self.map.clone(),
            atlas,
        }
    }

    /// The same model, with positions in this atlas.
    pub(crate) fn with_atlas(&self, atlas: Atlas) -> Self {
        self.with_variables(self.density.clone(), self.plain.clone(), Some(atlas))
    }

    /// What a map would do with each coordinate of this model, which is as the program has it.
    pub(crate) fn roles(&self) -> &Roles {
        self.roles.get_or_init(|| {
            let glimpse = self.density.unrolled(FEWEST_SHOWN_ROWS + SHOWN_ROWS_A_COORDINATE * self.dimension());
            self.roles_in(glimpse.as_ref().unwrap_or(&self.density))
        })
    }

    fn roles_in(&self, density: &Density) -> Roles {
        Roles::of(density, &self.instance.coordinates()[..self.dimension()])
    }

    fn fitted_rows(&self) -> usize {
        FITTED_ROWS.max(FITTED_ROWS_A_COORDINATE * self.dimension())
    }

    /// A map reads a node for each row, so it is fitted to an estimate of any arrays. That cannot make it wrong.
    fn fit_map(&self, points: &[Vec<f64>]) -> Result<Option<Map>> {
        match self.density.unrolled(self.fitted_rows()) {
            Some(unrolled) => Map::fit(&unrolled, &self.roles_in(&unrolled), points, self.cost()),
            None => Map::fit(&self.density, self.roles(), points, self.cost()),
        }
    }

    /// The same model through a map that is fitted to these points, unless that would be too dear.
    #[doc(hidden)]
    pub fn with_map(&self, points: &[Vec<f64>]) -> Result<Option<Self>> {
        let Some(map) = self.fit_map(points)? else { return Ok(None) };
        let density = map.compose(&self.density);
        // A Gibbs sweep that was only just small enough may no longer be.
        let Ok(code) = density.code(super::split::for_threads(), false) else { return Ok(None) };
        let model = self.with_variables(density.into(), code.into(), None);
        Ok(Some(Self { map: Some(map.into()), first_failure: Arc::default(), ..model }))
    }

    pub(crate) fn atlas(&self) -> Option<&Atlas> {
        self.atlas.as_ref()
    }

    /// The size of the graph that a map would read, to which the time to fit and compile one is proportional.
    pub(crate) fn nodes(&self) -> usize {
        let (graph, longest) = (self.density.graph(), self.fitted_rows());
        let rows = |(node, length)| if graph.column(node).is_some() { 0 } else { (length as usize).clamp(1, longest) };
        graph.lengths().into_iter().enumerate().map(rows).sum()
    }

    /// What the density's graph takes for its inputs at one position.
    pub(super) fn inputs_at(&self, position: &[f64]) -> Vec<f64> {
        self.atlas.as_ref().map_or_else(|| position.to_vec(), |atlas| atlas.unfold(position))
    }

    /// The points of `count` positions that are laid out `[coordinate][position]`.
    pub(crate) fn unfold<'a>(&self, positions: &'a [f64], count: usize) -> Result<Unfolded<'a>> {
        let mut unfolded = Unfolded { points: positions.into(), changes: vec![0.0; count] };
        if let Some(atlas) = &self.atlas {
            let change = atlas.log_density_change();
            let mut points = vec![0.0; positions.len() - count];
            for at in 0..count {
                let position = column(positions, count, at);
                points.iter_mut().skip(at).step_by(count).zip(atlas.unfold(&position)).for_each(|(to, x)| *to = x);
                unfolded.changes[at] = change(&position);
            }
            unfolded.points = points.into();
        }
        if let Some(map) = &self.map {
            let log_jacobians = map.unfold(unfolded.points.to_mut(), count)?;
            unfolded.changes.iter_mut().zip(log_jacobians).for_each(|(change, more)| *change += more);
        }
        Ok(unfolded)
    }

    /// The positions of `count` points, in a model that has no atlas.
    pub(crate) fn fold(&self, mut points: Vec<f64>, count: usize) -> Result<Vec<f64>> {
        self.map.iter().try_for_each(|map| map.fold(&mut points, count)).map(|()| points)
    }

    /// Roughly the variances of the program's coordinates, in the first chart, given those of a position's.
    pub(crate) fn own_variances(&self, variances: Vec<f64>) -> Vec<f64> {
        if let Some(map) = &self.map {
            return map.variances.clone();
        }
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
