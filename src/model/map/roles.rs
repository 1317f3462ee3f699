//! Which coordinates a map standardises, and which it is conditional on. They are read from the density's graph, so it
//! does not matter how the program spells them.
//!
//! A *prior* is a site of products that scale linear combinations of coordinates, and not many more of those than there
//! are coordinates in them: `(x - m) / s` in the centred form, and `s z` in the other. A site with more is data.

use std::cmp::Reverse;

use rustc_hash::{FxHashMap, FxHashSet};

use super::operation::{Degree, Degrees, Operation};
use crate::diagnostics::moments;
use crate::graph::{Graph, Op, Operand, Unary};
use crate::plan::{Density, count_uses, linear_parts};
use crate::trace::Coordinate;

/// The most combinations that a prior has for each coordinate. A planar field has up to three differences for each.
const COMBINATIONS_A_MEMBER: usize = 3;
/// Where no prior has a scale, a map is a sparse metric. With fewer coordinates than this a dense one does as well.
const FEWEST_FOR_SPARSITY: usize = 100;

/// How many standard deviations a bounded latent must be from its bounds.
const CLEARANCE: f64 = 6.0;

/// What a map does with each coordinate.
#[derive(Clone)]
pub struct Roles {
    /// For each continuous coordinate, whether the map standardises it.
    pub is_latent: Vec<bool>,
    /// Which are logits. The latent is then the bounded value, for which the program's prior is written.
    pub(super) is_logit: Vec<bool>,
    /// Each pair of a coordinate that a prior scales and one that its scale comes from, for a note.
    pub levels: Vec<[usize; 2]>,
    /// The coordinates that the scales of centred priors come from.
    pub centred_scales: Vec<usize>,
    /// The products of the centred priors.
    pub(super) priors: FxHashSet<usize>,
}

/// The coordinates of which a node is a scaled linear combination, or a sum of squares of those.
#[derive(Clone, Copy, Default)]
struct Span {
    /// How many, with repeats.
    count: u32,
    /// The site of the first, which tells variables apart.
    variable: u32,
    is_squared: bool,
    /// Whether any of them has no bounds, as a scale would.
    is_unbounded: bool,
}

/// A node that multiplies a span by something else.
#[derive(Clone, Copy)]
struct Scaling {
    node: usize,
    scaled: usize,
    scale: Operand,
}

struct Reader<'a> {
    graph: &'a Graph,
    is_logit: &'a [bool],
    uses: Vec<u32>,
    spans: Vec<Span>,
    scalings: FxHashMap<usize, Scaling>,
    /// The nodes of which a square or an absolute value is taken.
    standardised: FxHashSet<usize>,
}

impl Roles {
    /// From the continuous coordinates.
    pub(crate) fn of(density: &Density, coordinates: &[Coordinate]) -> Self {
        let graph = density.graph();
        let is_free = &Vec::from_iter(coordinates.iter().map(|it| it.lower.is_infinite() && it.upper.is_infinite()));
        let is_logit = Vec::from_iter(coordinates.iter().map(|it| it.is_logit));
        let reader = Reader::new(graph, is_free, &is_logit);
        let mut roles = Self {
            is_latent: vec![false; is_free.len()],
            is_logit: is_logit.clone(),
            levels: Vec::new(),
            centred_scales: Vec::new(),
            priors: FxHashSet::default(),
        };
        let mut is_scale = vec![false; is_free.len()];
        for site in reader.sites(density.first_collapsed) {
            let Some(members) = reader.members(&site) else { continue };
            let mut scales = coordinates_under(graph, site.iter().map(|scaling| scaling.scale));
            scales.retain(|&at| at < is_free.len());
            members.iter().for_each(|&at| roles.is_latent[at] = true);
            scales.iter().for_each(|&at| is_scale[at] = true);
            // The effects outnumber their locations.
            let typical = members[members.len() / 2];
            roles.levels.extend(scales.first().map(|&scale| [typical, scale]));
            if reader.is_centred(&site) {
                roles.priors.extend(site.iter().map(|scaling| scaling.node));
                roles.centred_scales.extend(scales);
            }
        }
        (0..is_free.len()).for_each(|at| roles.is_latent[at] &= !is_scale[at]);
        roles.levels.retain(|&[member, _]| roles.is_latent[member]);
        if roles.is_hierarchical() {
            let live = Vec::from_iter(reader.uses.iter().map(|&uses| uses > 0));
            let shared = shared_terms(graph, &live, &roles);
            shared.into_iter().for_each(|at| roles.is_latent[at] = is_free[at] && !is_scale[at]);
        } else if is_free.len() >= FEWEST_FOR_SPARSITY {
            roles.is_latent = is_free.to_vec();
            let scales = coordinates_under(graph, reader.scalings.values().map(|scaling| scaling.scale));
            scales.into_iter().filter(|&at| at < is_free.len()).for_each(|at| roles.is_latent[at] = false);
        }
        roles
    }

    /// The same, less the bounded latents that are near a bound at these points. The sampler would see it as a wall.
    pub(super) fn clear_of_bounds(&self, points: &[Vec<f64>]) -> Self {
        let mut roles = self.clone();
        for at in (0..self.is_logit.len()).filter(|&at| self.is_logit[at]) {
            let shares = Vec::from_iter(points.iter().map(|point| Unary::InvLogit.evaluate(point[at])));
            let (share, variance) = moments(&shares);
            roles.is_latent[at] &= share.min(1.0 - share) > CLEARANCE * variance.sqrt();
        }
        roles
    }

    /// The coordinates that are latent and logits.
    pub(super) fn bounded_latents(&self) -> impl Iterator<Item = usize> {
        (0..self.is_logit.len()).filter(|&at| self.is_logit[at] && self.is_latent[at])
    }

    /// Whether there is anything to map.
    pub fn has_latents(&self) -> bool {
        self.is_latent.contains(&true)
    }

    /// Whether some prior has a scale that is a parameter.
    pub fn is_hierarchical(&self) -> bool {
        !self.levels.is_empty()
    }
}

impl<'a> Reader<'a> {
    fn new(graph: &'a Graph, is_free: &[bool], is_logit: &'a [bool]) -> Self {
        let uses = count_uses(graph, graph.outputs[0].node().into_iter());
        let spans = vec![Span::default(); uses.len()];
        let mut reader =
            Self { graph, is_logit, uses, spans, scalings: FxHashMap::default(), standardised: FxHashSet::default() };
        for node in 0..graph.nodes.len() {
            if reader.uses[node] > 0 {
                reader.spans[node] = reader.read(node, is_free);
            }
        }
        reader
    }

    fn span(&self, operand: Operand) -> Span {
        operand.node().map_or_else(Span::default, |node| self.spans[node])
    }

    fn read(&mut self, node: usize, is_free: &[bool]) -> Span {
        let graph = self.graph;
        if let Op::Unary(Unary::Square | Unary::Abs) = graph.nodes[node].op {
            self.standardised.extend(graph.sources(node).filter(|source| self.scalings.contains_key(source)));
        }
        match Operation::of(graph, node, self.is_logit) {
            Operation::Input(at) if is_free.get(at) == Some(&true) => {
                Span { count: 1, variable: graph.nodes[node].site, is_squared: false, is_unbounded: !self.is_logit[at] }
            }
            Operation::Linear => graph.sources(node).map(|source| self.spans[source]).fold(Span::default(), Span::join),
            Operation::Square(base) if !self.span(base).is_squared => Span { is_squared: true, ..self.span(base) },
            Operation::Quotient([scaled, scale]) => self.scale(node, scaled, scale),
            Operation::Product([left, right]) => {
                let [first, second] = [left, right].map(|side| self.span(side));
                if first.is_linear() && second.is_linear() && first.variable == second.variable {
                    return Span { is_squared: true, ..first.join(second) };
                }
                // Where either could be the scale, it is the bounded one, or the one that more terms share.
                let rank = |side: Operand| {
                    let Span { is_unbounded, count, .. } = self.span(side);
                    (is_unbounded, count, side.node().map(|side| Reverse(self.uses[side])))
                };
                if rank(left) >= rank(right) { self.scale(node, left, right) } else { self.scale(node, right, left) }
            }
            _ => Span::default(),
        }
    }

    fn scale(&mut self, node: usize, scaled: Operand, scale: Operand) -> Span {
        let span = self.span(scaled);
        if let Some(scaled) = scaled.node().filter(|_| span.count > 0) {
            self.scalings.insert(node, Scaling { node, scaled, scale });
        }
        span
    }

    /// The scalings before the node `end`, site by site.
    fn sites(&self, end: usize) -> Vec<Vec<Scaling>> {
        let site = |scaling: &Scaling| self.graph.nodes[scaling.node].site;
        let mut scalings = Vec::from_iter(self.scalings.values().copied().filter(|scaling| scaling.node < end));
        scalings.sort_unstable_by_key(|scaling| (site(scaling), scaling.node));
        let mut sites = Vec::from_iter(scalings.chunk_by(|a, b| site(a) == site(b)).map(<[_]>::to_vec));
        sites.sort_unstable_by_key(|site| site[0].node);
        sites
    }

    fn is_centred(&self, site: &[Scaling]) -> bool {
        site.iter().any(|scaling| self.standardised.contains(&scaling.node) || self.spans[scaling.scaled].is_squared)
    }

    /// The coordinates that a site scales, in order, if it is a prior.
    fn members(&self, site: &[Scaling]) -> Option<Vec<usize>> {
        let mut seen = FxHashSet::from_iter(site.iter().map(|scaling| scaling.scaled));
        let combinations = seen.len();
        let scales = FxHashSet::from_iter(site.iter().map(|scaling| scaling.scale)).len();
        let mut pending = Vec::from_iter(seen.iter().copied());
        let mut members = Vec::new();
        while let Some(node) = pending.pop() {
            if let Operation::Input(at) = Operation::of(self.graph, node, self.is_logit) {
                members.push(at);
            }
            let scaled = self.scalings.get(&node).map(|scaling| scaling.scaled);
            let is_inside = |&source: &usize| self.spans[source].count > 0 && scaled.is_none_or(|only| only == source);
            pending.extend(self.graph.sources(node).filter(is_inside).filter(|&source| seen.insert(source)));
        }
        members.sort_unstable();
        // A scale matrix has fewer entries than a square. One product of two parameters is seldom a hierarchy.
        let has_few_scales = scales <= combinations * combinations;
        let is_data = combinations > COMBINATIONS_A_MEMBER * members.len();
        (!is_data && has_few_scales && (combinations > 1 || self.is_centred(site))).then_some(members)
    }
}

impl Span {
    fn is_linear(self) -> bool {
        self.count > 0 && !self.is_squared
    }

    fn join(self, other: Self) -> Self {
        Self {
            count: self.count.saturating_add(other.count),
            variable: if self.count > 0 { self.variable } else { other.variable },
            is_squared: self.is_squared || other.is_squared,
            is_unbounded: self.is_unbounded || other.is_unbounded,
        }
    }
}

/// The coordinates that these operands depend on, in order.
fn coordinates_under(graph: &Graph, roots: impl Iterator<Item = Operand>) -> Vec<usize> {
    let mut seen = FxHashSet::from_iter(roots.filter_map(Operand::node));
    let mut pending = Vec::from_iter(seen.iter().copied());
    let mut coordinates = Vec::new();
    while let Some(node) = pending.pop() {
        if let Op::Input(at) = graph.nodes[node].op {
            coordinates.push(at as usize);
        }
        pending.extend(graph.sources(node).filter(|&source| seen.insert(source)));
    }
    coordinates.sort_unstable();
    coordinates
}

/// Intercepts and slopes: the coordinates that meet the priors' members only by being added to them.
fn shared_terms(graph: &Graph, live: &[bool], members: &Roles) -> Vec<usize> {
    let degrees = Degrees::of(graph, live, members);
    let mut is_added = vec![false; live.len()];
    let mut is_bent = vec![false; live.len()];
    let mut shared = Vec::new();
    for node in (0..live.len()).rev().filter(|&node| live[node]) {
        let is_affine = degrees.of_node(node) == Degree::Affine;
        let is_sum = linear_parts(graph, node, |_, _| ());
        // A dispersion's log may be added to a predictor, but the term has it in other ways too.
        let mixes = degrees.of_node(node) > Degree::Affine && !is_sum;
        if !(is_affine || mixes || is_added[node] || is_bent[node]) {
            continue;
        }
        if let Operation::Input(at) = Operation::of(graph, node, &members.is_logit) {
            shared.extend((is_added[node] && !is_bent[node]).then_some(at));
        }
        let stays_added = is_sum && !is_bent[node];
        let marks = if stays_added { &mut is_added } else { &mut is_bent };
        let given = graph.sources(node).filter(|&source| degrees.of_node(source) == Degree::Given);
        given.for_each(|source| marks[source] = true);
    }
    shared
}
