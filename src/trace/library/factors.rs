//! Remembers decompositions, since programs often use one covariance matrix for each observation in turn.

use std::cell::RefCell;
use std::hash::Hasher;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHasher};

use super::tiles::Tiled;
use crate::graph::{self, Real, Routine};
use crate::trace::Matrix;

/// All is forgotten when the matrices have this many elements. Otherwise a long loop over data could fill the memory.
const MOST_ELEMENTS: usize = 1 << 21;
/// What remembering a matrix costs besides, in elements.
const OVERHEAD: usize = 32;

/// A matrix and its Cholesky factor.
pub(super) struct Factored {
    pub matrix: Matrix,
    pub factor: Matrix,
    pub is_definite: Real,
    /// The factor as a routine left it, which other routines can read where it lies.
    pub tiled: Option<Tiled>,
}

/// Finds a matrix again: by its elements, or as the latest one if it is computed in the same way from the same numbers,
/// as one that is built inside a loop is.
#[derive(Default)]
pub(super) struct MatrixIndex {
    places: FxHashMap<u64, usize>,
    latest: Option<usize>,
}

impl MatrixIndex {
    /// The place of a matrix that equals this one, where `at` gives the elements of the matrix at a place.
    pub fn find<'a>(&self, elements: &[Real], at: impl Fn(usize) -> &'a [Real]) -> Option<usize> {
        let is_equal = |&place: &usize| {
            let other = at(place);
            other.len() == elements.len() && other.iter().zip(elements).all(|(&x, &y)| x == y || graph::are_equal(x, y))
        };
        self.latest.filter(is_equal).or_else(|| self.places.get(&hash(elements)).copied().filter(is_equal))
    }

    pub fn insert(&mut self, elements: &[Real], place: usize) {
        self.places.insert(hash(elements), place);
        self.latest = Some(place);
    }
}

fn hash(elements: &[Real]) -> u64 {
    let mut hasher = FxHasher::default();
    elements.iter().for_each(|element| hasher.write_u64(element.bits()));
    hasher.finish()
}

#[derive(Default)]
struct Memory {
    all: Vec<Rc<Factored>>,
    by_matrix: MatrixIndex,
    by_factor: MatrixIndex,
    elements: usize,
    /// The results of other routines, by their inputs.
    calls: FxHashMap<(Routine, Vec<u64>), Vec<Real>>,
}

thread_local! {
    /// It lasts for one recording of a program, so the nodes stay meaningful. A loop body or a Jacobian may number
    /// its nodes afresh, so nothing is remembered or recalled there.
    static MEMORY: RefCell<Memory> = RefCell::default();
}

pub(super) fn reset_thread() {
    MEMORY.take();
}

pub(super) fn remember(factored: Factored) -> Rc<Factored> {
    let factored = Rc::new(factored);
    if !graph::in_loop() {
        MEMORY.with_borrow_mut(|memory| {
            if memory.elements > MOST_ELEMENTS {
                *memory = Memory::default();
            }
            memory.by_matrix.insert(factored.matrix.values(), memory.all.len());
            memory.by_factor.insert(factored.factor.values(), memory.all.len());
            memory.elements += OVERHEAD + factored.matrix.values().len();
            memory.all.push(factored.clone());
        });
    }
    factored
}

/// Calls a routine, unless it has been called on these inputs, as when eigenvalues are asked for after eigenvectors.
#[track_caller]
pub(super) fn call_once(routine: Routine, inputs: &[&[Real]]) -> Vec<Real> {
    let key = (routine.clone(), inputs.iter().copied().flatten().map(|input| input.bits()).collect());
    if let Some(results) = MEMORY.with_borrow(|memory| memory.calls.get(&key).cloned()) {
        return results;
    }
    let results = graph::routine(routine, inputs);
    MEMORY.with_borrow_mut(|memory| memory.calls.insert(key, results.clone()));
    results
}

/// What is remembered of this matrix.
pub(super) fn of_matrix(matrix: &Matrix) -> Option<Rc<Factored>> {
    recall(|memory| memory.by_matrix.find(matrix.values(), |at| memory.all[at].matrix.values()))
}

/// What is remembered of the matrix with this factor.
pub(super) fn with_factor(factor: &Matrix) -> Option<Rc<Factored>> {
    let found = recall(|memory| memory.by_factor.find(factor.values(), |at| memory.all[at].factor.values()));
    found.filter(|found| found.factor.rows() == factor.rows())
}

fn recall(find: impl FnOnce(&Memory) -> Option<usize>) -> Option<Rc<Factored>> {
    if graph::in_loop() {
        return None;
    }
    MEMORY.with_borrow(|memory| find(memory).map(|at| memory.all[at].clone()))
}
