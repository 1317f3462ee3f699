//! Factorises a precision matrix into one conditional normal for each latent coordinate, in an order of least degree.
//!
//! In a funnel's neck a link's factor is huge, and the usual Schur complement would subtract it from itself. So each
//! latent is eliminated together with one link `f c cᵀ`, apart from the matrix `H`. With `p = f c₀² + H₀₀`, the others
//! are left with `(f (H₀₀ c cᵀ - c₀ c hᵀ - c₀ h cᵀ) - h hᵀ) / p`, where `h` is its column, and nothing large cancels.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, VecDeque};

use rustc_hash::{FxHashMap, FxHashSet};

use super::TooDear;
use super::forms::UNIT;
use super::precision::{Coupling, Link, Precision};
use super::terms::{Monomial, Products, merged, total};
use crate::graph::{self, Real};

/// Elimination may shrink a diagonal entry to this share and no further, past which f32 has no digits of it left.
const LEAST_SHARE: f64 = 1e-7;
/// Where the approximation knows nothing of a latent, it takes this share of the precision that the chains show.
const LEAST_PRECISION: f64 = 1e-12;

/// A latent's distribution, given those that are eliminated after it.
pub struct Conditional {
    pub coordinate: usize,
    /// Conditionals of one part have the same shape, and get loops of their own.
    pub part: usize,
    /// Its row of the precision matrix, without the diagonal. The last latent may be [`UNIT`].
    pub row: Vec<(u32, Monomial)>,
    pub variance: Real,
}

/// What is known of a latent coordinate beforehand.
#[derive(Clone, Copy)]
pub struct Latent {
    pub coordinate: usize,
    /// Tells the variables apart.
    pub variable: usize,
    pub variance: f64,
}

struct Eliminator {
    precision: Precision,
    coupling: Coupling,
    products: Products,
    /// For each latent, the numbers of its links that are not yet used.
    pending: FxHashMap<u32, BTreeSet<usize>>,
    /// The latent whose prior each link is, unless it lies on a cycle, as in a field.
    owners: Vec<Option<u32>>,
    /// The latents whose entries have changed. The others are *leaves*, whose entries are made of a few shared nodes.
    inner: FxHashSet<u32>,
    /// For each latent whose diagonal has been reduced, the least that may be left.
    floors: FxHashMap<u32, Real>,
    /// By their pivots, which are the same in groups of one size.
    variances: FxHashMap<Vec<[u64; 2]>, Real>,
    work: usize,
}

/// One neighbour of the latent being eliminated, with `h` and `c` there.
struct Column {
    other: u32,
    entry: Vec<Monomial>,
    coefficient: Vec<Monomial>,
}

/// The conditionals, in the order of elimination. It refuses to take over `most_work` multiplications.
pub fn eliminate(
    precision: Precision,
    latents: &[Latent],
    coupling: Coupling,
    most_work: usize,
) -> Result<Vec<Conditional>, TooDear> {
    let mut eliminator = Eliminator::new(precision, coupling);
    let mut left = FxHashMap::from_iter(latents.iter().map(|&latent| (latent.coordinate as u32, latent)));
    let mut queue = BinaryHeap::from_iter(left.keys().map(|&latent| eliminator.priority(latent)));
    let mut conditionals = Vec::with_capacity(latents.len());
    while let Some(priority @ Reverse((.., next))) = queue.pop() {
        let is_current = priority == eliminator.priority(next);
        let Some(latent) = is_current.then(|| left.remove(&next)).flatten() else { continue };
        let part = if eliminator.inner.contains(&next) { 0 } else { latent.variable };
        let link = graph::as_part(part, || eliminator.own_link(next));
        let neighbours = eliminator.precision.detach(next);
        conditionals.push(graph::as_part(part, || eliminator.eliminate(latent, part, &link, &neighbours)));
        queue.extend(neighbours.into_iter().map(|neighbour| eliminator.priority(neighbour)));
        if eliminator.work > most_work {
            return Err(TooDear);
        }
    }
    Ok(conditionals)
}

impl Eliminator {
    fn new(mut precision: Precision, coupling: Coupling) -> Self {
        let mut pending: FxHashMap<u32, BTreeSet<usize>> = FxHashMap::default();
        for number in 0..precision.links.len() {
            let latents = Vec::from_iter(precision.links[number].latents());
            for (at, &latent) in latents.iter().enumerate() {
                pending.entry(latent).or_default().insert(number);
                latents[..at].iter().for_each(|&other| precision.join(latent, other));
            }
        }
        let (products, inner, floors, variances) = Default::default();
        let owners = owners(&precision.links, pending.clone());
        Self { precision, coupling, products, pending, owners, inner, floors, variances, work: 0 }
    }

    /// A location waits for the latents whose priors it is in, so that each of those keeps its link.
    fn priority(&self, latent: u32) -> Reverse<(bool, usize, u32)> {
        let mut links = self.pending.get(&latent).into_iter().flatten();
        let must_wait = links.any(|&number| self.owners[number].is_some_and(|owner| owner != latent));
        Reverse((must_wait, self.precision.neighbours.get(&latent).map_or(0, BTreeSet::len), latent))
    }

    /// Takes a latent's first link for its own, and adds the others to the matrix.
    fn own_link(&mut self, latent: u32) -> Link {
        let mut links = Vec::new();
        for number in self.pending.remove(&latent).unwrap_or_default() {
            let link = std::mem::take(&mut self.precision.links[number]);
            link.latents().for_each(|other| _ = self.pending.get_mut(&other).map(|numbers| numbers.remove(&number)));
            links.push(link);
        }
        for link in links.split_off(links.len().min(1)) {
            for first in link.latents() {
                let weighted = self.products.expand(&[link.factor], link.coefficient(first));
                let last = if self.coupling == Coupling::Tree { first } else { UNIT };
                for (&second, coefficient) in link.coefficients.range(first..=last) {
                    let product = self.products.expand(&weighted, coefficient);
                    self.add([first, second], product, Real::ONE);
                }
            }
        }
        links.pop().unwrap_or_default()
    }

    fn add(&mut self, latents: [u32; 2], common: Vec<Monomial>, own: Real) {
        self.work += common.len();
        common.into_iter().for_each(|common| self.precision.add(latents, common, own));
    }

    fn eliminate(&mut self, latent: Latent, part: usize, link: &Link, neighbours: &BTreeSet<u32>) -> Conditional {
        let own = latent.coordinate as u32;
        let mut diagonal = self.precision.take([own; 2]).finish();
        if let Some(floor) = self.floors.remove(&own) {
            diagonal = vec![(1.0, total(&diagonal).max(floor))];
        }
        let weighted = self.products.expand(&[link.factor], link.coefficient(own));
        let pivot = merged([self.products.expand(&weighted, link.coefficient(own)), diagonal.clone()].concat());
        let key = pivot.iter().map(|(weight, node)| [weight.to_bits(), node.bits()]).collect();
        let invert = || total(&pivot).max(LEAST_PRECISION / latent.variance).recip();
        let variance = *self.variances.entry(key).or_insert_with(invert);

        let mut columns = Vec::new();
        for other in neighbours.iter().copied().chain([UNIT]) {
            let entry = self.precision.take([own, other]).finish();
            let column = Column { other, entry, coefficient: link.coefficient(other).to_vec() };
            columns.extend((!column.entry.is_empty() || !column.coefficient.is_empty()).then_some(column));
        }
        let mut row = Vec::new();
        for Column { other, entry, coefficient } in &columns {
            let sum = merged([self.products.expand(&weighted, coefficient), entry.clone()].concat());
            row.extend(sum.into_iter().map(|monomial| (*other, monomial)));
        }
        let of_diagonal = self.products.expand(&[link.factor], &diagonal);
        self.pass_on(&columns, [&of_diagonal, &negated(&weighted)], variance, part != 0);
        Conditional { coordinate: latent.coordinate, part, row, variance }
    }

    /// Adds the Schur complement, given `f H₀₀` and `-f c₀`.
    fn pass_on(&mut self, columns: &[Column], [of_link, of_both]: [&[Monomial]; 2], variance: Real, is_leaf: bool) {
        for (at, first) in columns.iter().enumerate().filter(|(_, first)| first.other != UNIT) {
            self.inner.insert(first.other);
            if !first.entry.is_empty() && !self.floors.contains_key(&first.other) {
                let floor = total(&self.precision.entry([first.other; 2]).finish()) * LEAST_SHARE;
                self.floors.insert(first.other, floor);
            }
            let Column { entry, coefficient, .. } = first;
            let by_coefficient = [self.products.expand(of_link, coefficient), self.products.expand(of_both, entry)];
            let by_entry = [self.products.expand(of_both, coefficient), negated(entry)];
            // Leaves differ only in their variances, which therefore come last.
            let [by_coefficient, by_entry] = [by_coefficient, by_entry].map(|parts| match merged(parts.concat()) {
                sum if is_leaf || sum.is_empty() => sum,
                sum => vec![(1.0, total(&sum) * variance)],
            });
            for second in &columns[at..] {
                if self.coupling == Coupling::Tree && second.other != first.other && second.other != UNIT {
                    continue;
                }
                let latents = [first.other, second.other];
                for (left, right) in [(&by_coefficient, &second.coefficient), (&by_entry, &second.entry)] {
                    match left[..] {
                        [(_, scaled)] if !is_leaf => self.add(latents, right.clone(), scaled),
                        _ => {
                            let product = self.products.expand(left, right);
                            self.add(latents, product, variance);
                        }
                    }
                }
            }
        }
    }
}

/// Gives a link to a latent that has no other, again and again.
fn owners(links: &[Link], mut pending: FxHashMap<u32, BTreeSet<usize>>) -> Vec<Option<u32>> {
    let mut owners = vec![None; links.len()];
    let mut queue = VecDeque::from_iter(links.iter().flat_map(Link::latents).filter(|it| pending[it].len() == 1));
    while let Some(latent) = queue.pop_front() {
        let Some(&number) = pending[&latent].first() else { continue };
        owners[number] = Some(latent);
        for other in links[number].latents() {
            let theirs = pending.entry(other).or_default();
            theirs.remove(&number);
            queue.extend((theirs.len() == 1).then_some(other));
        }
    }
    owners
}

fn negated(sum: &[Monomial]) -> Vec<Monomial> {
    sum.iter().map(|&(weight, node)| (-weight, node)).collect()
}
