//! Finds the swap of labels, or change of signs, that takes one mode to another.
//!
//! In many dimensions two such modes look nothing alike coordinate by coordinate, so jumps between charts of their own
//! fail. If one chart is the other's image, every jump is accepted.

use std::ops::Range;

use crate::approximate::Surface;
use crate::draws::{Role, Variable};
use crate::error::Result;
use crate::model::{Chart, Factor, Model};

/// The most labels along one axis of a variable.
const MOST_LABELS: usize = 8;
/// It must change the log density by less than this at this many of the chains' points.
const SAME_DENSITY: f64 = 0.01;
const TESTED_POINTS: usize = 4;

/// A way to match labels is as good as the best if it leaves under this many times the squared distance.
const AS_NEAR: f64 = 4.0;
/// The most guesses for each number of labels.
const MOST_GUESSES: usize = 64;

type Sources = Vec<(usize, f64)>;

/// For each continuous coordinate, the one that it is taken from, and with what sign.
pub struct Relabelling(Sources);

impl Relabelling {
    /// The one that brings the first point nearest to the second.
    pub fn between(model: &Model, tops: [&[f64]; 2]) -> Self {
        let best = |variable: Range<usize>| {
            let ways = (1..=MOST_LABELS).filter(|&labels| variable.len().is_multiple_of(labels));
            let ways = ways.flat_map(|labels| [true, false].map(|runs| slices(variable.clone(), labels, runs)));
            let ways = Vec::from_iter(ways.filter_map(|slices| matched(&slices, tops)));
            let least = ways.iter().map(|&(distance, _)| distance).fold(f64::INFINITY, f64::min);
            // More labels can always fit the errors of the tops a little better.
            let simplest = ways.into_iter().find(|&(distance, _)| distance <= AS_NEAR * least);
            simplest.map(|(_, sources)| sources).unwrap_or_default()
        };
        Self(variables(model).into_iter().map(|(coordinates, _)| coordinates).flat_map(best).collect())
    }

    /// Those that exchange the first two labels along axes of one length, and keep the density at the `points`.
    pub fn guess(surface: &mut Surface, points: &[Vec<f64>]) -> Result<Vec<Self>> {
        let variables = variables(surface.model);
        let mut guesses = Vec::new();
        for labels in (2..=MOST_LABELS).filter(|labels| variables.iter().any(|(_, shape)| shape.contains(labels))) {
            let mut partial = vec![Sources::new()];
            for (coordinates, shape) in &variables {
                let ways = exchanges(coordinates.clone(), shape, labels);
                let longer = partial.iter().flat_map(|first| ways.iter().map(move |way| [&first[..], way].concat()));
                partial = longer.take(MOST_GUESSES).collect();
            }
            guesses.extend(partial.into_iter().map(Self));
        }
        let images = guesses.iter().map(|guess| guess.apply(&points[0]));
        let levels = surface.levels(&Vec::from_iter(points[..1].iter().cloned().chain(images)))?;
        let mut found = Vec::new();
        for (guess, level) in guesses.into_iter().zip(&levels[1..]) {
            if (level - levels[0]).abs() < SAME_DENSITY && guess.is_symmetry(surface, points)? {
                found.push(guess);
            }
        }
        Ok(found)
    }

    /// Whether it moves some coordinate, and leaves the density at these points as it is.
    pub fn is_symmetry(&self, surface: &mut Surface, points: &[Vec<f64>]) -> Result<bool> {
        if self.0.iter().enumerate().all(|(at, &source)| source == (at, 1.0)) {
            return Ok(false);
        }
        let points = &points[..points.len().min(TESTED_POINTS)];
        let images = points.iter().map(|point| self.apply(point));
        let levels = surface.levels(&Vec::from_iter(points.iter().cloned().chain(images)))?;
        let (before, after) = levels.split_at(points.len());
        Ok(!points.is_empty() && before.iter().zip(after).all(|(a, b)| (a - b).abs() < SAME_DENSITY))
    }

    pub fn apply(&self, point: &[f64]) -> Vec<f64> {
        let mut image = point.to_vec();
        image.iter_mut().zip(&self.0).for_each(|(x, &(source, sign))| *x = sign * point[source]);
        image
    }

    /// The image of a chart, without its correlations.
    pub fn of_chart(&self, chart: &Chart, mode: usize) -> Chart {
        let entries = self.0.iter().map(|&(source, sign)| (source, sign * chart.factor.spread(source)));
        Chart { centre: self.apply(&chart.centre), factor: Factor::Permuted(entries.collect()), mode, ..*chart }
    }
}

/// The continuous coordinates of each variable, and its shape.
fn variables(model: &Model) -> Vec<(Range<usize>, Vec<usize>)> {
    let variables = Variable::group(&model.columns()[..model.columns_up_to(Role::Parameter)]);
    let mut owners = vec![0; model.columns_up_to(Role::Parameter)];
    for (number, variable) in variables.iter().enumerate() {
        variable.columns.iter().for_each(|&column| owners[column] = number);
    }
    let owner = |at: usize| owners[model.instance().coordinates()[at].column];
    let all = Vec::from_iter(0..model.dimension());
    let own = all.chunk_by(|&a, &b| owner(a) == owner(b));
    own.map(|own| (own[0]..own[0] + own.len(), variables[owner(own[0])].shape.clone())).collect()
}

/// What exchanging two of so many labels might do to one variable, the likeliest first.
fn exchanges(coordinates: Range<usize>, shape: &[usize], labels: usize) -> Vec<Sources> {
    let same = Sources::from_iter(coordinates.clone().map(|at| (at, 1.0)));
    let mut ways = Vec::new();
    // A simplex has one coordinate less, of which the first is the contrast of the first two labels. So has a share.
    let is_simplex = shape.last() == Some(&labels) && shape.iter().product::<usize>() > coordinates.len();
    if is_simplex || shape.is_empty() && labels == 2 {
        let mut negated = same.clone();
        negated.iter_mut().step_by(labels - 1).for_each(|(_, sign)| *sign = -1.0);
        ways.push(negated);
    }
    if shape.contains(&labels) && coordinates.len().is_multiple_of(labels) {
        for runs in [true, false] {
            let mut swapped = same.clone();
            let slices = slices(0..coordinates.len(), labels, runs);
            slices[0].iter().zip(&slices[1]).for_each(|(&first, &second)| swapped.swap(first, second));
            ways.push(swapped);
        }
    }
    ways.dedup();
    ways.insert(if shape.is_empty() { 0 } else { ways.len() }, same);
    ways
}

/// A variable's coordinates for each label, which come in runs or take turns.
fn slices(variable: Range<usize>, labels: usize, runs: bool) -> Vec<Vec<usize>> {
    let length = variable.len() / labels;
    let place = |label, at| variable.start + if runs { label * length + at } else { at * labels + label };
    (0..labels).map(|label| (0..length).map(|at| place(label, at)).collect()).collect()
}

/// Takes each slice from the nearest one that is still free. Returns the squared distance that is left, and the sources.
fn matched(slices: &[Vec<usize>], [from, to]: [&[f64]; 2]) -> Option<(f64, Sources)> {
    let mut free = Vec::from_iter(slices);
    let mut sources = Vec::new();
    let mut total = 0.0;
    for slice in slices {
        let distance = |(place, sign): (usize, f64)| {
            let squares = slice.iter().zip(free[place]).map(|(&at, &source)| (to[at] - sign * from[source]).powi(2));
            (squares.sum::<f64>(), place, sign)
        };
        let choices = (0..free.len()).flat_map(|place| [(place, 1.0), (place, -1.0)]);
        let (distance, place, sign) = choices.map(distance).min_by(|a, b| a.0.total_cmp(&b.0))?;
        sources.extend(slice.iter().zip(free.remove(place)).map(|(&at, &source)| (at, (source, sign))));
        total += distance;
    }
    sources.sort_by_key(|&(at, _)| at);
    Some((total, sources.into_iter().map(|(_, source)| source).collect()))
}
