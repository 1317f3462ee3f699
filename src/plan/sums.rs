//! Decides, site by site, whether a sum stays inside a row or becomes a loop over its terms.

use super::linear::count_uses;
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

/// Terms that are consecutive slots in every sum of a site. Each span is one fused product with a row of data.
#[derive(Clone, Debug, Default)]
pub struct Spans {
    /// The positions of each span's terms, in slot order.
    pub spans: Vec<Vec<usize>>,
    /// Whether the term at each position is in a span. Empty when there are none.
    pub covered: Vec<bool>,
}

#[derive(Clone, Default)]
struct Tally {
    count: usize,
    lengths: Vec<usize>,
    /// Pairs of positions whose terms have consecutive slots in every sum so far, in the first one's order of slots.
    links: Vec<[usize; 2]>,
}

/// The choice for each site.
pub fn choose(graph: &Graph, sites: &Sites, live: &[bool], with_spans: bool) -> Vec<Summing> {
    let mut tallies = vec![Tally::default(); sites.count];
    // Slots are given out site by site in node order, so a node's successor in its site has the next slot.
    let mut previous = vec![u32::MAX; graph.nodes.len()];
    let mut latest = vec![u32::MAX; sites.count];
    let uses = count_uses(graph, graph.outputs.iter().filter_map(|root| root.node()));
    for node in (0..graph.nodes.len()).filter(|&node| live[node]) {
        previous[node] = std::mem::replace(&mut latest[sites.of(node)], node as u32);
        if graph.nodes[node].op != Op::Sum {
            continue;
        }
        let (tally, operands) = (&mut tallies[sites.of(node)], graph.operands(node));
        let length = operands.len() / 2;
        // A span forces its terms into slots, which is free only for those that many rows read.
        let term = |at: usize| operands.get(2 * at + 1)?.node().filter(|&term| uses[term] as usize >= MANY_SUMS);
        if tally.count == 0 && with_spans {
            let mut order: Vec<_> = (0..length).filter(|&at| term(at).is_some()).collect();
            order.sort_by_key(|&at| term(at));
            tally.links = order.array_windows().copied().collect();
        }
        tally.count += 1;
        tally.links.retain(|&[a, b]| term(a).zip(term(b)).is_some_and(|(a, b)| follows(graph, &previous, a, b)));
        if !tally.lengths.contains(&length) && tally.lengths.len() <= ALWAYS_INLINE {
            tally.lengths.push(length);
        }
    }
    tallies.into_iter().map(Tally::decide).collect()
}

/// The spans of a sum of arrays, given the slot of each term that has one.
pub fn spans_by_slots(slots: &[Option<usize>]) -> Spans {
    let positions = Vec::from_iter(0..slots.len());
    let runs = positions.chunk_by(|&a, &b| slots[a].is_some_and(|slot| slots[b] == Some(slot + 1)));
    Spans::new(runs.filter(|run| run.len() >= SHORTEST_SPAN).map(<[_]>::to_vec).collect(), slots.len())
}

impl Spans {
    fn new(spans: Vec<Vec<usize>>, terms: usize) -> Self {
        let mut covered = vec![false; terms];
        spans.iter().flatten().for_each(|&at| covered[at] = true);
        Self { spans, covered }
    }
}

/// Whether one node has the slot after another's.
fn follows(graph: &Graph, previous: &[u32], before: usize, after: usize) -> bool {
    match (graph.nodes[before].op, graph.nodes[after].op) {
        (Op::Input(i), Op::Input(j)) => j == i + 1,
        (Op::Result(i), Op::Result(j)) => j == i + 1 && graph.operands(before) == graph.operands(after),
        (Op::Input(_) | Op::Result(_), _) | (_, Op::Input(_) | Op::Result(_)) => false,
        _ => previous[after] == before as u32,
    }
}

impl Tally {
    fn decide(self) -> Summing {
        let Self { count, lengths, links } = self;
        let longest = lengths.iter().copied().max().unwrap_or(0);
        let mut spans = Spans::default();
        if count >= MANY_SUMS && lengths.len() == 1 {
            let chains = links.chunk_by(|a, b| a[1] == b[0]).filter(|chain| chain.len() + 1 >= SHORTEST_SPAN);
            let positions =
                |chain: &[[usize; 2]]| [chain[0][0]].into_iter().chain(chain.iter().map(|link| link[1])).collect();
            spans = Spans::new(chains.map(positions).collect(), longest);
        }
        let size = longest + spans.spans.len() - spans.spans.iter().map(Vec::len).sum::<usize>();
        let regular = lengths.len() <= 2 && size <= if count >= MANY_SUMS { LONGEST_INLINE } else { MANY_SUMS };
        if longest <= ALWAYS_INLINE || regular { Summing::Inline(spans) } else { Summing::Reduction }
    }
}
