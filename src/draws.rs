//! Arrays of draws, and the names and shapes of what they hold.
//!
//! A *column* is one scalar quantity, such as `theta[2]`. Its draws lie in one vector, draw by draw with the chain
//! varying fastest. That is how executors produce them, and it lets diagnostics work on all chains at once.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

/// The block of the program that declares a column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// `parameters`
    Parameter,
    /// `transformed parameters`
    Transformed,
    /// `generated quantities`
    Generated,
}

/// One scalar output of a model. A model lists its columns as Stan does, with the first index varying fastest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    /// As CmdStanPy names it: `mu`, `L[2,1]`, `pair:1`, `pairs[3]:2[1]`.
    pub name: String,
    /// The block that declares it.
    pub role: Role,
    /// Whether it is declared `int`.
    pub integer: bool,
}

impl Column {
    /// The name of the variable that it belongs to: `pairs` for `pairs[3]:2[1]`.
    pub fn variable(&self) -> &str {
        self.name.split(['[', ':']).next().unwrap_or_default()
    }

    /// Whether it belongs to one of these variables. An empty list stands for all.
    pub(crate) fn is_among(&self, variables: &[String]) -> bool {
        variables.is_empty() || variables.iter().any(|name| name == self.variable())
    }
}

/// The columns that make one rectangular array. Each member of a tuple is a variable of its own, such as `pair:1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Variable {
    /// The name, without indices.
    pub name: String,
    /// The size of each dimension; empty for a scalar.
    pub shape: Vec<usize>,
    /// The column of each element, with the last index varying fastest.
    pub columns: Vec<usize>,
}

impl Variable {
    /// Gathers columns into variables, in order of first appearance. Columns that do not fill a rectangle, as in a
    /// file from which some were cut, stay scalars under their full names.
    #[doc(hidden)]
    pub fn group(columns: &[Column]) -> Vec<Variable> {
        let mut places = FxHashMap::default();
        let mut groups: Vec<(String, Vec<Element>)> = Vec::new();
        for (column, Column { name, .. }) in columns.iter().enumerate() {
            let (stem, index) = split_name(name).unwrap_or_else(|| (name.clone(), Vec::new()));
            let place = *places.entry(stem).or_insert_with_key(|stem| {
                groups.push((stem.clone(), Vec::new()));
                groups.len() - 1
            });
            groups[place].1.push((index, column));
        }
        let mut variables = Vec::new();
        for (name, mut elements) in groups {
            elements.sort_unstable();
            let members = elements.iter().map(|&(_, column)| column);
            match rectangle(&elements) {
                Some(shape) => variables.push(Variable { name, shape, columns: members.collect() }),
                None => variables.extend(members.map(|column| Variable {
                    name: columns[column].name.clone(),
                    shape: Vec::new(),
                    columns: vec![column],
                })),
            }
        }
        variables
    }
}

/// An index, counted from 1, and the column that holds it.
type Element = (Vec<usize>, usize);

/// Splits `a[3]:2[1]` into `a:2` and `[3, 1]`.
fn split_name(name: &str) -> Option<(String, Vec<usize>)> {
    let mut stem = String::new();
    let mut index = Vec::new();
    let mut rest = name;
    while let Some((before, after)) = rest.split_once('[') {
        let (inside, after) = after.split_once(']')?;
        stem += before;
        for number in inside.split(',') {
            index.push(number.parse().ok().filter(|&i| i > 0)?);
        }
        rest = after;
    }
    Some((stem + rest, index))
}

/// The shape that sorted elements fill, if they fill one.
fn rectangle(elements: &[Element]) -> Option<Vec<usize>> {
    let shape = &elements.last()?.0;
    let size = shape.iter().try_fold(1usize, |size, &length| size.checked_mul(length))?;
    let inside = |(index, _): &Element| index.len() == shape.len() && index.iter().zip(shape).all(|(i, n)| i <= n);
    let distinct = elements.windows(2).all(|pair| pair[0].0 != pair[1].0);
    (size == elements.len() && distinct && elements.iter().all(inside)).then(|| shape.clone())
}

/// A variable of the `data` block, kept with a fit for predictive checks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Observed {
    /// Its name.
    pub name: String,
    /// The size of each dimension; empty for a scalar.
    pub shape: Vec<usize>,
    /// Whether it is declared `int`.
    pub integer: bool,
    /// Its elements, with the last index varying fastest. They are stored apart from the JSON, as raw numbers.
    #[serde(skip)]
    pub values: std::sync::Arc<Vec<f64>>,
}

/// What the sampler records about each transition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statistic {
    /// The log density at the draw, up to a constant.
    LogDensity,
    /// The probability of acceptance, or its mean over a NUTS tree.
    AcceptRate,
    /// The step size.
    StepSize,
    /// The depth of the NUTS tree; 0 for other samplers.
    TreeDepth,
    /// The number of leapfrog steps.
    Steps,
    /// 1 for a divergent transition, else 0.
    Diverging,
    /// The Hamiltonian at the draw.
    Energy,
}

impl Statistic {
    /// How many there are.
    pub const COUNT: usize = Self::Energy as usize + 1;

    /// Methods that make no transitions use the places of a sampler's statistics for their own. This holds the log
    /// density of an approximation.
    pub const LOG_APPROXIMATION: Statistic = Self::Energy;
    /// Pathfinder's path, counted from 1.
    pub const PATH: Statistic = Self::Steps;
    /// Stan's code for the test that ended an optimisation.
    pub const TERMINATION: Statistic = Self::StepSize;

    /// All of them, in the order of [`Draws::statistics`], which is also the order in a Stan CSV file.
    pub const ALL: [Statistic; Self::COUNT] = [
        Self::LogDensity,
        Self::AcceptRate,
        Self::StepSize,
        Self::TreeDepth,
        Self::Steps,
        Self::Diverging,
        Self::Energy,
    ];
}

/// Equally many draws from each of some chains: a whole run, or one block of it.
///
/// Every vector has the same length, and holds draw `d` of chain `c` at `d * chains + c`.
#[derive(Clone, Debug, PartialEq)]
pub struct Draws {
    /// The number of chains, at least 1.
    pub chains: usize,
    /// One vector for each [`Column`].
    pub columns: Vec<Vec<f64>>,
    /// One vector for each [`Statistic`].
    pub statistics: [Vec<f64>; Statistic::COUNT],
}

impl Draws {
    /// No draws yet.
    pub fn new(chains: usize, columns: usize) -> Draws {
        Draws { chains, columns: vec![Vec::new(); columns], statistics: Default::default() }
    }

    /// The number of draws in each chain.
    pub fn len(&self) -> usize {
        self.statistics[0].len() / self.chains
    }

    /// Whether there are no draws.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The values of one sampler statistic.
    pub fn statistic(&self, statistic: Statistic) -> &[f64] {
        &self.statistics[statistic as usize]
    }

    /// The statistics, then the columns.
    #[doc(hidden)]
    pub fn vectors(&self) -> impl Iterator<Item = &Vec<f64>> {
        self.statistics.iter().chain(&self.columns)
    }

    /// The statistics, then the columns.
    #[doc(hidden)]
    pub fn vectors_mut(&mut self) -> impl Iterator<Item = &mut Vec<f64>> {
        self.statistics.iter_mut().chain(&mut self.columns)
    }

    /// How many statistics and columns there are.
    pub(crate) fn vector_count(&self) -> usize {
        self.statistics.len() + self.columns.len()
    }

    /// The vector at one place among [`Draws::vectors`].
    pub(crate) fn vector(&self, place: usize) -> &[f64] {
        self.statistics.get(place).unwrap_or_else(|| &self.columns[place - self.statistics.len()])
    }

    /// Adds later draws of the same chains.
    #[doc(hidden)]
    pub fn append(&mut self, block: Draws) {
        if self.is_empty() {
            *self = block;
        } else {
            self.vectors_mut().zip(block.vectors()).for_each(|(vector, more)| vector.extend_from_slice(more));
        }
    }

    /// Puts the chains of these equally long blocks side by side.
    pub(crate) fn beside(mut blocks: Vec<Draws>) -> Draws {
        if blocks.len() == 1 {
            return blocks.remove(0);
        }
        let mut whole = Draws::new(blocks.iter().map(|block| block.chains).sum(), blocks[0].columns.len());
        for (place, vector) in whole.vectors_mut().enumerate() {
            for draw in 0..blocks[0].len() {
                blocks
                    .iter()
                    .for_each(|block| vector.extend(&block.vector(place)[draw * block.chains..][..block.chains]));
            }
        }
        whole
    }

    /// Gives every statistic that has no values this many zeros.
    pub(crate) fn fill_statistics(&mut self, values: usize) {
        self.statistics.iter_mut().for_each(|statistic| statistic.resize(values, 0.0));
    }

    /// Keeps the first draw of each chain, and every `every`th after it.
    pub fn thin(&mut self, every: usize) {
        self.narrow(self.chains, every);
    }

    /// Keeps the first `chains` chains, and every `every`th draw of each.
    pub(crate) fn narrow(&mut self, chains: usize, every: usize) {
        let stride = every * self.chains;
        let kept = self.len().div_ceil(every);
        for vector in self.vectors_mut() {
            for draw in 1..kept {
                vector.copy_within(draw * stride..draw * stride + chains, draw * chains);
            }
            vector.truncate(kept * chains);
        }
        self.chains = chains;
    }
}

/// A part of a run's draws: some columns, for the first chains, at every so many draws from the first.
#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    /// The columns, counted from 0.
    pub columns: Range<usize>,
    /// How many chains.
    pub chains: usize,
    /// The spacing of the draws.
    pub every: usize,
}

/// The derived columns of a fit that had room for only some of their draws.
#[derive(Clone, Debug, PartialEq)]
pub struct Thinned {
    /// The columns that follow those in the fit's own draws.
    pub draws: Draws,
    /// Which of the fit's chains these are, counted from 0.
    pub chains: Vec<usize>,
    /// Draw `d` here is the fit's draw `d * every`.
    pub every: usize,
}

/// The seed of one draw's random numbers, by SplitMix64.
pub fn key(seed: u64, point: usize) -> u64 {
    let mix = |z: u64| {
        let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        z ^ (z >> 31)
    };
    mix(mix(seed).wrapping_add((point as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15)))
}

/// Drops the items that are not marked.
pub(crate) fn keep<T>(items: &mut Vec<T>, kept: &[bool]) {
    let mut marks = kept.iter();
    items.retain(|_| marks.next() == Some(&true));
}
