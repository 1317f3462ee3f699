//! Dense numbers for the sites of a graph.

use rustc_hash::FxHashMap;

use crate::graph::Graph;

/// Numbers each node's site from 0, in order of first appearance.
pub struct Sites {
    of_node: Vec<u32>,
    pub count: usize,
}

impl Sites {
    pub fn new(graph: &Graph) -> Self {
        let mut numbers = FxHashMap::default();
        let number = |site| {
            let next = numbers.len() as u32;
            *numbers.entry(site).or_insert(next)
        };
        let of_node = graph.nodes.iter().map(|node| node.site).map(number).collect();
        Self { of_node, count: numbers.len() }
    }

    pub fn of(&self, node: usize) -> usize {
        self.of_node[node] as usize
    }
}

/// A site for nodes that a rewrite makes on behalf of another site.
pub fn derived(site: u32, step: u32) -> u32 {
    (site ^ step).wrapping_mul(0x9e37_79b9).rotate_left(15) ^ 0x5bd1_e995
}

/// Moves the odd node with very many uses out of a site whose others have few, or the whole site would be cut with it.
///
/// That happens when one line of the library serves both a shared argument and each observation.
pub fn separate_hubs(graph: &mut Graph, uses: &[u32]) {
    const HUB_USES: u32 = 16;
    let sites = Sites::new(graph);
    let mut tallies = vec![(0, 0); sites.count];
    for node in (0..uses.len()).filter(|&node| uses[node] > 0) {
        let (all, hubs) = &mut tallies[sites.of(node)];
        (*all, *hubs) = (*all + 1, *hubs + u32::from(uses[node] >= HUB_USES));
    }
    for node in (0..uses.len()).filter(|&node| uses[node] >= HUB_USES) {
        let (all, hubs) = tallies[sites.of(node)];
        if hubs * HUB_USES <= all {
            graph.nodes[node].site = derived(graph.nodes[node].site, HUB_USES);
        }
    }
}
