//! Decides, site by site, whether a sum stays inside a row or becomes a loop over its terms.

use super::sites::Sites;
use crate::graph::{Graph, Op};

const ALWAYS_INLINE: usize = 4;
const LONGEST_INLINE: usize = 64;
/// With fewer sums than this at a site, a loop over terms is the smaller code.
const MANY_SUMS: usize = 8;
const SHORTEST_SPAN: usize = 3;

/// How the sums of one site are computed.
#[derive(Clone, Debug)]
pub enum Summing {
    /// Each term is a row, which adds to the sum's slot.
    Reduction,
    /// Inside a row.
    Inline(Spans),
}

/// Terms that are the same consecutive slots in every sum of a site. Each span is one fused product with a row of data.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    /// The positions of each span's terms, in slot order.
    pub spans: Vec<Vec<usize>>,
    /// Whether the term at each position is in a span. Empty when there are none.
    pub covered: Vec<bool>,
}

#[derive(Clone, Default)]
struct Tally {
    first: usize,
    count: usize,
    lengths: Vec<usize>,
    /// The positions at which every sum so far has the first one's term.
    fixed: Vec<usize>,
}

/// The choice for each site.
pub fn choose(graph: &Graph, sites: &Sites, live: &[bool], with_spans: bool) -> Vec<Summing> {
    let term = |sum, at: usize| graph.operands(sum).get(2 * at + 1).and_then(|term| term.node());
    let mut tallies = vec![Tally::default(); sites.count];
    // Slots are given out site by site in node order, so a node's successor in its site has the next slot.
    let mut previous = vec![u32::MAX; graph.nodes.len()];
    let mut latest = vec![u32::MAX; sites.count];
    for node in (0..graph.nodes.len()).filter(|&node| live[node]) {
        previous[node] = std::mem::replace(&mut latest[sites.of(node)], node as u32);
        if graph.nodes[node].op != Op::Sum {
            continue;
        }
        let (tally, length) = (&mut tallies[sites.of(node)], graph.operands(node).len() / 2);
        if tally.count == 0 {
            (tally.first, tally.fixed) = (node, (0..length).collect());
        }
        tally.count += 1;
        tally.fixed.retain(|&at| term(node, at).is_some() && term(node, at) == term(tally.first, at));
        if !tally.lengths.contains(&length) && tally.lengths.len() <= ALWAYS_INLINE {
            tally.lengths.push(length);
        }
    }
    let follows = |before: usize, after: usize| match (graph.nodes[before].op, graph.nodes[after].op) {
        (Op::Input(i), Op::Input(j)) => j == i + 1,
        (Op::Result(i), Op::Result(j)) => j == i + 1 && graph.operands(before) == graph.operands(after),
        (Op::Input(_) | Op::Result(_), _) | (_, Op::Input(_) | Op::Result(_)) => false,
        _ => previous[after] == before as u32,
    };

    let decide = |Tally { first, count, lengths, mut fixed }: Tally| {
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let mut spans = Spans::default();
        if with_spans && count >= MANY_SUMS && lengths.len() == 1 {
            let node = |at: &usize| term(first, *at).expect("fixed terms are nodes");
            fixed.sort_by_key(node);
            let runs = fixed.chunk_by(|a, b| follows(node(a), node(b)));
            spans.spans = runs.filter(|run| run.len() >= SHORTEST_SPAN).map(<[_]>::to_vec).collect();
            spans.covered = vec![false; longest];
            spans.spans.iter().flatten().for_each(|&at| spans.covered[at] = true);
        }
        let size = longest + spans.spans.len() - spans.spans.iter().map(Vec::len).sum::<usize>();
        let regular = lengths.len() <= 2 && size <= if count >= MANY_SUMS { LONGEST_INLINE } else { MANY_SUMS };
        if longest <= ALWAYS_INLINE || regular { Summing::Inline(spans) } else { Summing::Reduction }
    };
    tallies.into_iter().map(decide).collect()
}
