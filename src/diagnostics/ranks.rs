//! Order statistics and normal scores, mostly without sorting.
//!
//! Draws are counted into bins between their extremes, which fixes each bin's range of ranks. The bins are equal, or widen
//! along long tails. Only two kinds are then put in order: those that hold a wanted order statistic, and those whose ranks
//! span a visible range of normal scores. For a smooth density that is a few percent of the draws; for a wild one it is
//! all of them, and still right.

use std::hint::select_unpredictable;

use statrs::function::erf::erfc_inv;

/// The widest range of normal scores that may be ranked as one tie, unless exact ranks are asked for.
const TIE_WIDTH: f32 = 0.02;
/// The most bins, and the fewest. Between those there is one for every few draws.
const BINS: usize = 2048;
const FEWEST_BINS: usize = 512;

/// A bin of up to this many draws is ranked by comparing each with all, this many at a time.
const COMPARED: usize = 32;
const WINDOW: usize = 8;
/// Tails are squeezed when the range is over this many times the width of the bulk. A normal's is about 3.
const LONG_TAILS: f64 = 4.0;

/// The quantile function of the standard normal distribution.
pub fn normal_quantile(probability: f64) -> f64 {
    -std::f64::consts::SQRT_2 * erfc_inv(2.0 * probability)
}

/// Blom's normal score for each rank and half rank among `count` draws: entry `i + j` serves a tie that runs from
/// place `i` to place `j` in sorted order. All columns share it.
pub(super) fn score_table(count: usize) -> Vec<f32> {
    let score = |halves: usize| normal_quantile((halves as f64 / 2.0 + 0.625) / (count as f64 + 0.25));
    let mut table = Vec::with_capacity(2 * count - 1);
    // Away from the tail the curve is so straight that chords of this length are within 1e-6 of it.
    let mut low = score(0);
    while table.len() < count - 1 {
        let length = (1 + table.len() / 256).min(count - 1 - table.len());
        let high = score(table.len() + length);
        let slope = (high - low) / length as f64;
        table.extend((0..length as u32).map(|step| (low + slope * f64::from(step)) as f32));
        low = high;
    }
    table.push(0.0);
    for halves in (0..count - 1).rev() {
        table.push(-table[halves]);
    }
    table
}

/// A column's draws, counted into bins.
pub(super) struct Bins {
    /// The bin of each draw.
    bins: Vec<u16>,
    /// The number of draws below each bin, and at the end the total.
    starts: Vec<u32>,
    /// Whether the draws of each bin are all equal, as counts and indicators are. Then nothing needs sorting.
    is_discrete: bool,
    /// Scratch: the draws being sorted, each with its place in the column.
    sorted: Vec<(i64, u32)>,
    /// Scratch: the places of the draws being compared, those draws at their bins' ranks, and each bin's next free rank.
    compared: Vec<u32>,
    binned: Vec<f64>,
    next: Vec<u32>,
}

impl Bins {
    /// Room for columns of this many draws.
    pub fn new(draws: usize) -> Bins {
        let starts = vec![0; (draws / 3).clamp(FEWEST_BINS, BINS) + 1];
        let binned = vec![0.0; draws + WINDOW];
        Bins {
            bins: Vec::new(),
            starts,
            is_discrete: false,
            sorted: Vec::new(),
            compared: Vec::new(),
            binned,
            next: Vec::new(),
        }
    }

    /// Counts `values`, which lie from `min` to `max` and include no NaN.
    #[inline(always)]
    pub fn count(&mut self, values: &[f64], min: f64, max: f64) {
        let scale = (self.starts.len() - 2) as f64 / (max - min);
        // Halves count too, since the distances from a median may be halves.
        let is_half = |value: f64| (2.0 * value).floor() == 2.0 * value;
        self.is_discrete = scale.is_normal()
            && scale > 2.5
            && values.chunks(256).all(|chunk| chunk.iter().fold(true, |all, &value| all & is_half(value)));
        self.bins.resize(values.len(), 0);
        match Bulk::of(values).filter(|bulk| !self.is_discrete && max - min > LONG_TAILS * bulk.width) {
            Some(bulk) => self.place(values, min, max, |value| bulk.squeeze(value)),
            None => self.place(values, min, max, |value| value),
        }
        let starts = &mut self.starts[..];
        starts.fill(0);
        self.bins.iter().for_each(|&bin| starts[usize::from(bin) + 1] += 1);
        let mut total = 0;
        for start in self.starts.iter_mut() {
            total += *start;
            *start = total;
        }
    }

    /// Finds each value's bin, of those that are equal in a `measure` which never falls.
    #[inline(always)]
    fn place(&mut self, values: &[f64], min: f64, max: f64, measure: impl Fn(f64) -> f64) {
        // Adding 2^52 leaves the nearest integer in the low bits; unlike a cast, it vectorises.
        const ROUNDER: f64 = (1u64 << 52) as f64;
        let least = measure(min);
        let scale = (self.starts.len() - 2) as f64 / (measure(max) - least);
        if !scale.is_normal() {
            return self.bins.fill(0);
        }
        let bin = |value: f64| ((measure(value) - least) * scale + ROUNDER).to_bits() as u16;
        self.bins.iter_mut().zip(values).for_each(|(to, &value)| *to = bin(value));
    }

    /// The quantile of the counted `values`, interpolated as by NumPy and R.
    #[inline(always)]
    pub fn quantile(&mut self, values: &[f64], probability: f64) -> f64 {
        let position = probability * (values.len() - 1) as f64;
        let below = position.floor() as usize;
        let above = position.ceil() as usize;
        let [first, last] = [below, above].map(|place| self.starts.partition_point(|&s| s as usize <= place) - 1);
        let member = |bin: usize| self.bins.iter().position(|&held| usize::from(held) == bin).map(|at| values[at]);
        if self.is_discrete
            && let (Some(low), Some(high)) = (member(first), member(last))
        {
            return low + (high - low) * position.fract();
        }
        let wanted = |bin: u16| bin.wrapping_sub(first as u16) <= (last - first) as u16;
        self.sorted.clear();
        for (chunk, bins) in self.bins.chunks(32).enumerate() {
            if bins.iter().fold(false, |any, &bin| any | wanted(bin)) {
                let places = (32 * chunk..).zip(bins).filter(|&(_, &bin)| wanted(bin));
                self.sorted.extend(places.map(|(place, _)| (sort_key(values[place]), place as u32)));
            }
        }
        let (_, low, higher) = self.sorted.select_nth_unstable_by_key(below - self.starts[first] as usize, |e| e.0);
        let high = higher.iter().min().filter(|_| above > below).unwrap_or(low);
        let low = values[low.1 as usize];
        let high = values[high.1 as usize];
        if low == high || low.is_infinite() { low } else { low + (high - low) * position.fract() }
    }

    /// Writes the normal score of each counted value's rank, with ties given their mean rank.
    #[inline(always)]
    pub fn normal_scores(&mut self, values: &[f64], table: &[f32], exact: bool, scores: &mut [f32]) {
        let width = if exact { 0.0 } else { TIE_WIDTH };
        self.shared_scores(table, if self.is_discrete { f32::INFINITY } else { width }, scores);

        self.sorted.clear();
        self.compared.clear();
        self.next.clone_from(&self.starts);
        for (chunk, scores) in scores.chunks(32).enumerate() {
            let mut marked = mask(scores, |score| score.is_nan());
            while marked != 0 {
                let place = 32 * chunk + marked.trailing_zeros() as usize;
                let bin = usize::from(self.bins[place]);
                if (self.starts[bin + 1] - self.starts[bin]) as usize <= COMPARED {
                    self.compared.push(place as u32);
                    self.binned[self.next[bin] as usize] = values[place];
                    self.next[bin] += 1;
                } else {
                    self.sorted.push((sort_key(values[place]), place as u32));
                }
                marked &= marked - 1;
            }
        }
        self.rank_compared(values, table, scores);
        self.rank_sorted(table, scores);
    }

    /// Scores the draws in `compared`, which are whole bins. Counting has none of a sort's unpredictable branches.
    #[inline(always)]
    fn rank_compared(&self, values: &[f64], table: &[f32], scores: &mut [f32]) {
        for place in self.compared.iter().map(|&place| place as usize) {
            let value = values[place];
            let bin = usize::from(self.bins[place]);
            let [start, end] = [bin, bin + 1].map(|bin| self.starts[bin] as usize);
            // The first rank of its tie plus the last is twice the draws below it, and the others that equal it.
            let mut halves = 2 * start;
            for first in (start..end).step_by(WINDOW) {
                let window = &self.binned[first..][..WINDOW];
                let in_bin = (1 << (end - first).min(WINDOW)) - 1;
                let less = mask(window, |&other| other < value) & in_bin;
                let at_most = mask(window, |&other| other <= value) & in_bin;
                halves += (less.count_ones() + at_most.count_ones()) as usize;
            }
            scores[place] = table[halves - 1];
        }
    }

    /// Gives each draw its bin's score, or NaN if the bin's scores span more than `width`. It stays out of the
    /// vectorised caller, whose gathers would be slower than these plain loads.
    #[inline(never)]
    fn shared_scores(&self, table: &[f32], width: f32, scores: &mut [f32]) {
        let mut shared = [0.0; BINS];
        for (score, bounds) in shared.iter_mut().zip(self.starts.windows(2)) {
            // Empty bins are never looked up, so any index in range will do for them.
            let last = bounds[1].saturating_sub(1) as usize;
            let first = last.min(bounds[0] as usize);
            *score = select_unpredictable(table[2 * last] - table[2 * first] > width, f32::NAN, table[first + last]);
        }
        scores.iter_mut().zip(&self.bins).for_each(|(score, &bin)| *score = shared[usize::from(bin) % BINS]);
    }

    /// Scores the draws in `sorted`, which are whole bins.
    fn rank_sorted(&mut self, table: &[f32], scores: &mut [f32]) {
        self.sorted.sort_unstable_by_key(|entry| entry.0);
        let mut next = 0;
        for tie in self.sorted.chunk_by(|a, b| a.0 == b.0) {
            let first = next.max(self.starts[usize::from(self.bins[tie[0].1 as usize])] as usize);
            next = first + tie.len();
            tie.iter().for_each(|&(_, place)| scores[place as usize] = table[first + next - 1]);
        }
    }
}

/// Roughly where the middle three quarters of some values lie.
struct Bulk {
    centre: f64,
    width: f64,
}

impl Bulk {
    /// From a few of them, unless those are nearly all equal or infinite.
    fn of(values: &[f64]) -> Option<Self> {
        // An odd stride visits many chains when their number is a power of two.
        let stride = (values.len() / 16) | 1;
        let mut few: [f64; 15] = std::array::from_fn(|at| values[at * stride % values.len()]);
        few.sort_unstable_by_key(|&value| sort_key(value));
        let [_, low, _, _, _, _, _, centre, .., high, _] = few;
        (high - low).is_normal().then_some(Self { centre, width: high - low })
    }

    /// A value between -1 and 1 that is nearly linear in the bulk. Even with rounding, it never falls as `value` rises.
    #[inline(always)]
    fn squeeze(&self, value: f64) -> f64 {
        let offset = (value - self.centre) * self.width.recip();
        (1.0 - 1.0 / (1.0 + offset.abs())).copysign(offset)
    }
}

/// A bit for each of up to 32 items, set where `holds`.
#[inline(always)]
fn mask<T>(items: &[T], holds: impl Fn(&T) -> bool) -> u32 {
    items.iter().enumerate().fold(0, |bits, (at, item)| bits | u32::from(holds(item)) << at)
}

/// An integer that sorts as `value` does, with the two zeros equal.
#[inline(always)]
fn sort_key(value: f64) -> i64 {
    let magnitude = value.abs().to_bits() as i64;
    if value < 0.0 { -magnitude } else { magnitude }
}
