//! The normal approximation of the latent coordinates given the others: a sparse precision matrix with a last column
//! for the linear terms, and *links*, the rows of priors that are kept out of it.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::TooDear;
use super::forms::{Atom, UNIT};
use super::reading::{Power, Row};
use super::terms::{Monomial, Products, Terms, monomial};
use crate::graph::Real;

/// A longer row is no location and scale. If there are no more than this many, they are constraints on sums, which would
/// fill the matrix in, and are kept out of it.
const LONGEST_LINK: usize = 24;
const MOST_LONG_ROWS: usize = 4;
/// Adding up the products may take this many additions, which are under a second's work, or this many for each term.
const MOST_ADDITIONS: (usize, usize) = (50_000_000, 16);
/// In place of an atom's number, the constant 1.
const UNIT_ATOM: u32 = u32::MAX;

/// Which of the products between different latents are kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Coupling {
    /// All of them.
    Full,
    /// Those of the priors. In a row of data, each latent sees the others at their means.
    Priors,
    /// Those of one prior for each latent, so that factorising fills nothing in.
    Tree,
}

impl Coupling {
    pub const ALL: [Self; 3] = [Self::Full, Self::Priors, Self::Tree];
}

/// Minus the log density gains half of `factor` times the square of a sum of latents.
#[derive(Default)]
pub struct Link {
    pub factor: Monomial,
    pub coefficients: BTreeMap<u32, Vec<Monomial>>,
}

impl Link {
    pub fn latents(&self) -> impl Iterator<Item = u32> {
        self.coefficients.keys().copied().filter(|&latent| latent != UNIT)
    }

    pub fn coefficient(&self, latent: u32) -> &[Monomial] {
        self.coefficients.get(&latent).map_or(&[], Vec::as_slice)
    }
}

#[derive(Default)]
pub struct Precision {
    /// By their latents in order, of which the second may be [`UNIT`].
    entries: FxHashMap<[u32; 2], Terms>,
    /// For each latent, the others with which it has an entry or a link.
    pub neighbours: FxHashMap<u32, BTreeSet<u32>>,
    pub links: Vec<Link>,
    pub long_rows: Vec<Link>,
}

/// What a precision matrix is made from.
pub struct Source<'a> {
    pub rows: &'a [Row],
    pub atoms: &'a [Atom],
    pub mean_atoms: &'a [f64],
    /// The nodes of the factors, in the graph being recorded.
    pub factors: &'a [Real],
}

impl Source<'_> {
    fn factor(&self, factor: Real) -> Real {
        factor.node().map_or(factor, |node| self.factors[node])
    }

    fn atom(&self, number: u32) -> Atom {
        let atom = self.atoms.get(number as usize).copied().unwrap_or(Atom { latent: UNIT, factor: Real::ONE });
        Atom { factor: self.factor(atom.factor), ..atom }
    }

    fn latents(&self, row: &Row) -> usize {
        row.entries.partition_point(|&(number, _)| self.atoms[number as usize].latent != UNIT)
    }

    fn link(&self, row: &Row) -> Link {
        let mut terms: BTreeMap<u32, Terms> = BTreeMap::new();
        for &(number, weight) in row.entries.iter() {
            let Atom { latent, factor } = self.atom(number);
            terms.entry(latent).or_default().add(monomial(weight, factor), Real::ONE);
        }
        let coefficients = terms.into_iter().map(|(latent, terms)| (latent, terms.finish())).collect();
        Link { factor: monomial(row.weight, self.factor(row.factor)), coefficients }
    }
}

impl Precision {
    /// Refuses to have more than `most_terms`, or to add up many times that.
    pub fn new(source: &Source, coupling: Coupling, most_terms: usize) -> Result<Self, TooDear> {
        let mut precision = Self::default();
        let mut products = Products::default();
        // The weight of each product of two atoms and a row's factor. Rows of data share few of those.
        let mut weights: FxHashMap<(u32, u32, u64), (Real, f64)> = FxHashMap::default();
        let is_long = |row: &Row| row.power != Power::Linear && source.latents(row) > LONGEST_LINK;
        let has_few_long_rows = source.rows.iter().filter(|row| is_long(row)).count() <= MOST_LONG_ROWS;
        let is_paired = |row: &&Row| row.power != Power::Linear && !(has_few_long_rows && is_long(row));
        let additions: usize = source.rows.iter().filter(is_paired).map(|row| source.latents(row).pow(2) / 2).sum();
        if coupling == Coupling::Full && additions > MOST_ADDITIONS.0.max(MOST_ADDITIONS.1 * most_terms) {
            return Err(TooDear);
        }
        for row in source.rows.iter().filter(|row| row.weight != 0.0) {
            let latents = source.latents(row);
            if has_few_long_rows && is_long(row) {
                precision.long_rows.push(source.link(row));
                continue;
            }
            if row.power == Power::Prior && (2..=LONGEST_LINK).contains(&latents) {
                precision.links.push(source.link(row));
                continue;
            }
            let mut add = |first, second, weight: f64| {
                weights.entry((first, second, row.factor.bits())).or_insert((row.factor, 0.0)).1 += row.weight * weight;
            };
            let at_mean = |&(atom, weight): &(u32, f64)| weight * source.mean_atoms[atom as usize];
            let total: f64 = row.entries.iter().map(at_mean).sum();
            for (at, entry @ &(atom, weight)) in row.entries[..latents].iter().enumerate() {
                if row.power == Power::Linear {
                    add(atom, UNIT_ATOM, weight);
                } else if coupling == Coupling::Full || latents == 1 {
                    row.entries[at..].iter().for_each(|&(other, factor)| add(atom, other, weight * factor));
                } else {
                    add(atom, atom, weight * weight);
                    add(
                        atom,
                        UNIT_ATOM,
                        if row.power == Power::Prior { 0.0 } else { weight * (total - at_mean(entry)) },
                    );
                }
            }
            if weights.len() > most_terms {
                return Err(TooDear);
            }
        }
        let mut weights = Vec::from_iter(weights);
        weights.sort_unstable_by_key(|&(key, _)| key);
        for ((first, second, _), (factor, weight)) in weights {
            let [first, second] = [first, second].map(|number| source.atom(number));
            let of_atoms = products.of(first.factor, second.factor);
            let product = monomial(weight, products.of(source.factor(factor), of_atoms));
            precision.add([first.latent, second.latent], product, Real::ONE);
        }
        Ok(precision)
    }

    /// Adds a term to one entry.
    pub fn add(&mut self, [first, second]: [u32; 2], common: Monomial, own: Real) {
        if common.0 == 0.0 {
            return;
        }
        let terms = self.entries.entry([first.min(second), first.max(second)]).or_default();
        let is_new = terms.is_empty();
        terms.add(common, own);
        if is_new {
            self.join(first, second);
        }
    }

    pub fn join(&mut self, first: u32, second: u32) {
        if first != second && first != UNIT && second != UNIT {
            self.neighbours.entry(first).or_default().insert(second);
            self.neighbours.entry(second).or_default().insert(first);
        }
    }

    /// Makes a latent nobody's neighbour, and returns those whose it was.
    pub fn detach(&mut self, latent: u32) -> BTreeSet<u32> {
        let neighbours = self.neighbours.remove(&latent).unwrap_or_default();
        neighbours.iter().for_each(|other| _ = self.neighbours.get_mut(other).map(|theirs| theirs.remove(&latent)));
        neighbours
    }

    /// An entry as it is so far.
    pub fn entry(&self, key: [u32; 2]) -> Terms {
        self.entries.get(&key).cloned().unwrap_or_default()
    }

    pub fn take(&mut self, [first, second]: [u32; 2]) -> Terms {
        self.entries.remove(&[first.min(second), first.max(second)]).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn few_terms_are_refused_if_they_would_take_long_to_add_up() {
        let atoms = Vec::from_iter((0..100).map(|latent| Atom { latent, factor: Real::ONE }));
        let entries = (0..100).map(|atom| (atom, 1.0)).collect();
        let rows = vec![Row { entries, weight: 1.0, factor: Real::ONE, power: Power::Square }; 20_000];
        let is_made = |count: usize, coupling| {
            let source = Source { rows: &rows[..count], atoms: &atoms, mean_atoms: &[0.0; 100], factors: &[] };
            Precision::new(&source, coupling, 10_000).is_ok()
        };
        assert!(is_made(100, Coupling::Full) && is_made(20_000, Coupling::Priors));
        assert!(!is_made(20_000, Coupling::Full));
    }
}
