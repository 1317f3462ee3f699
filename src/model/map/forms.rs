//! Affine functions of the latent coordinates, whose coefficients are functions of the given ones.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::terms::{Products, total};
use crate::graph::Real;

/// In place of a latent coordinate, the constant 1. It sorts last.
pub const UNIT: u32 = u32::MAX;

/// A latent coordinate times a factor.
#[derive(Clone, Copy)]
pub struct Atom {
    pub latent: u32,
    pub factor: Real,
}

/// An atom's number, and its constant weight.
pub type Entry = (u32, f64);

/// `scale` times a sum of weighted atoms. They are in the order of their latents, and only [`UNIT`] may repeat.
#[derive(Clone)]
pub struct Form {
    pub scale: Real,
    pub entries: Rc<[Entry]>,
}

/// Makes forms. Their factors are nodes of the graph being recorded, and each is made once, so that the many rows of
/// a model have few distinct atoms.
#[derive(Default)]
pub struct Algebra {
    pub atoms: Vec<Atom>,
    numbers: FxHashMap<(u32, u64), u32>,
    products: Products,
    sums: FxHashMap<Vec<[u64; 2]>, Real>,
    /// The entries that have been added up so far.
    pub work: usize,
}

impl Algebra {
    fn number(&mut self, latent: u32, factor: Real) -> u32 {
        *self.numbers.entry((latent, factor.bits())).or_insert_with(|| {
            self.atoms.push(Atom { latent, factor });
            self.atoms.len() as u32 - 1
        })
    }

    pub fn product(&mut self, left: Real, right: Real) -> Real {
        self.products.of(left, right)
    }

    pub fn latent(&mut self, coordinate: usize) -> Form {
        Form { scale: Real::ONE, entries: [(self.number(coordinate as u32, Real::ONE), 1.0)].into() }
    }

    /// A form with no latent in it.
    pub fn offset(&mut self, value: Real) -> Form {
        let (factor, weight) = value.known().map_or((value, 1.0), |weight| (Real::ONE, weight));
        Form { scale: Real::ONE, entries: [(self.number(UNIT, factor), weight)].into() }
    }

    pub fn scaled(&mut self, form: &Form, factor: Real) -> Form {
        Form { scale: self.product(form.scale, factor), entries: form.entries.clone() }
    }

    pub fn sum(&mut self, terms: &[(f64, Form)]) -> Form {
        let shared = terms[0].1.scale;
        let is_shared = terms.iter().all(|(_, form)| form.scale == shared);
        let mut entries = Vec::new();
        for (outer, form) in terms.iter().filter(|(weight, _)| *weight != 0.0) {
            for &(mut number, weight) in form.entries.iter() {
                if !is_shared && !form.scale.is(1.0) {
                    let Atom { latent, factor } = self.atoms[number as usize];
                    let factor = self.product(factor, form.scale);
                    number = self.number(latent, factor);
                }
                entries.push((number, outer * weight));
            }
        }
        self.work += entries.len();
        Form { scale: if is_shared { shared } else { Real::ONE }, entries: self.merged(entries).into() }
    }

    fn merged(&mut self, mut entries: Vec<Entry>) -> Vec<Entry> {
        entries.sort_by_key(|&(number, _)| (self.atoms[number as usize].latent, number));
        entries.dedup_by(|later, first| {
            first.1 += if later.0 == first.0 { later.1 } else { 0.0 };
            later.0 == first.0
        });
        entries.retain(|&(_, weight)| weight != 0.0);
        let mut merged = Vec::with_capacity(entries.len());
        let mut rest = &entries[..];
        while let Some(&(first, _)) = rest.first() {
            let latent = self.atoms[first as usize].latent;
            let count = rest.iter().take_while(|entry| self.atoms[entry.0 as usize].latent == latent).count();
            let (own, others) = rest.split_at(count);
            if count == 1 || latent == UNIT {
                merged.extend(own);
            } else {
                let factor = self.sum_of_factors(own);
                merged.push((self.number(latent, factor), 1.0));
            }
            rest = others;
        }
        merged
    }

    fn sum_of_factors(&mut self, entries: &[Entry]) -> Real {
        let sum = Vec::from_iter(entries.iter().map(|&(number, weight)| (weight, self.atoms[number as usize].factor)));
        let key = sum.iter().map(|(weight, factor)| [weight.to_bits(), factor.bits()]).collect();
        *self.sums.entry(key).or_insert_with(|| total(&sum))
    }
}
