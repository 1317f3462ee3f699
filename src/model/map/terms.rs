//! Sums of products, kept symbolic for as long as that lets many latents share their nodes.

use rustc_hash::FxHashMap;

use crate::graph::{self, Real};

/// A constant times a node, or times 1.
pub type Monomial = (f64, Real);

/// A sum with more monomials than this becomes one node, since products of sums multiply their lengths.
const MOST_MONOMIALS: usize = 2;

/// Makes each product of two nodes once.
#[derive(Default)]
pub struct Products(FxHashMap<[u64; 2], Real>);

impl Products {
    #[track_caller]
    pub fn of(&mut self, left: Real, right: Real) -> Real {
        if left.known().is_some() || right.known().is_some() {
            return left.scale(right);
        }
        let key = [left.bits().min(right.bits()), left.bits().max(right.bits())];
        if let Some(&made) = self.0.get(&key) {
            return made;
        }
        let made = left * right;
        self.0.insert(key, made);
        made
    }

    /// The product of two sums.
    #[track_caller]
    pub fn expand(&mut self, left: &[Monomial], right: &[Monomial]) -> Vec<Monomial> {
        let mut product = Vec::with_capacity(left.len() * right.len());
        for &(left_weight, left_node) in left {
            for &(right_weight, right_node) in right {
                product.push(monomial(left_weight * right_weight, self.of(left_node, right_node)));
            }
        }
        product
    }
}

pub fn monomial(weight: f64, value: Real) -> Monomial {
    value.known().map_or((weight, value), |known| (weight * known, Real::ONE))
}

/// The sum as one number.
#[track_caller]
pub fn total(sum: &[Monomial]) -> Real {
    let (weights, nodes): (Vec<Real>, Vec<Real>) = sum.iter().map(|&(weight, node)| (Real::from(weight), node)).unzip();
    graph::dot(&weights, &nodes)
}

/// Adds up the weights of equal nodes.
pub fn merged(mut sum: Vec<Monomial>) -> Vec<Monomial> {
    sum.sort_by_key(|(_, node)| node.bits());
    let add_up = |like: &[Monomial]| (like.iter().map(|(weight, _)| weight).sum(), like[0].1);
    sum.chunk_by(|a, b| a.1 == b.1).map(add_up).filter(|&(weight, _)| weight != 0.0).collect()
}

/// A sum that is still growing. Each term is a node that many of them have in common, times a monomial of its own.
#[derive(Clone, Default)]
pub struct Terms(Vec<(Real, Monomial)>);

impl Terms {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn add(&mut self, (weight, common): Monomial, own: Real) {
        self.0.extend((!own.is(0.0)).then(|| (common, monomial(weight, own))));
    }

    /// As a few monomials. Each common node multiplies one sum with constant weights.
    #[track_caller]
    pub fn finish(mut self) -> Vec<Monomial> {
        self.0.sort_by_key(|(common, _)| common.bits());
        let mut sum = Vec::new();
        for like in self.0.chunk_by(|a, b| a.0 == b.0) {
            let common = like[0].0;
            match merged(like.iter().map(|&(_, own)| own).collect())[..] {
                [] => {}
                [(weight, own)] => sum.push(monomial(weight, common.scale(own))),
                ref several => sum.push(monomial(1.0, common.scale(total(several)))),
            }
        }
        let is_shared = self.0.iter().all(|(_, (_, own))| own.is(1.0));
        if sum.len() <= if is_shared { MOST_MONOMIALS } else { 1 } { sum } else { vec![monomial(1.0, total(&sum))] }
    }
}
