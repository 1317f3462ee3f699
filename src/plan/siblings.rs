//! Joins terms of the target that share their intermediate values, such as the `y η` and `-exp η` of one count.
//!
//! As separate rows they would pass what they share through memory, forward and back. As one row they store nothing.

use super::linear::{Term, count_uses, sum_operands};
use super::sites::{Sites, derived};
use crate::graph::{Graph, Op};

/// A site with a node that has more uses than this holds something that many observations share.
const MOST_USES: u32 = 8;
const LARGEST_GROUP: usize = 8;
/// With fewer terms than this at a site, joining them would only multiply templates.
const MANY_TERMS: usize = 8;

/// Replaces each group of siblings by their sum. A group has at most one term from each site.
pub fn join(graph: &mut Graph, terms: Vec<Term>) -> Vec<Term> {
    let groups = group(graph, &terms);
    let mut joined = Vec::new();
    for mut members in groups.into_iter().filter(|members| !members.is_empty()) {
        if let [only] = members[..] {
            joined.push(terms[only]);
            continue;
        }
        members.sort_by_key(|&member| graph.nodes[terms[member].1].site);
        let members: Vec<_> = members.into_iter().map(|member| terms[member]).collect();
        let site = members.iter().fold(0, |site, term| derived(site, graph.nodes[term.1].site));
        joined.extend(graph.push(Op::Sum, site, &sum_operands(&members, None)).node().map(|sum| (1.0, sum)));
    }
    joined
}

/// For each term, the members of the group that it leads.
fn group(graph: &Graph, terms: &[Term]) -> Vec<Vec<usize>> {
    let sites = Sites::new(graph);
    let uses = count_uses(graph, terms.iter().map(|term| term.1));
    let (mut is_local, mut term_counts) = (vec![true; sites.count], vec![0; sites.count]);
    (0..uses.len()).filter(|&node| uses[node] > MOST_USES).for_each(|node| is_local[sites.of(node)] = false);
    terms.iter().for_each(|term| term_counts[sites.of(term.1)] += 1);

    let mut groups: Vec<_> = (0..terms.len()).map(|term| vec![term]).collect();
    let mut leaders: Vec<_> = (0..terms.len()).collect();
    let mut first_reached_by = vec![u32::MAX; uses.len()];
    let mut pending = Vec::new();
    for (term, &(_, top)) in terms.iter().enumerate() {
        pending.extend((term_counts[sites.of(top)] >= MANY_TERMS).then_some(top));
        while let Some(node) = pending.pop() {
            if !is_local[sites.of(node)] {
                continue;
            }
            let Some(&theirs) = leaders.get(first_reached_by[node] as usize) else {
                first_reached_by[node] = term as u32;
                pending.extend(graph.sources(node));
                continue;
            };
            let (ours, site) = (leaders[term], |&member: &usize| sites.of(terms[member].1));
            let overlap = groups[ours].iter().any(|a| groups[theirs].iter().any(|b| site(a) == site(b)));
            if !overlap && groups[ours].len() + groups[theirs].len() <= LARGEST_GROUP {
                let moved = std::mem::take(&mut groups[ours]);
                moved.iter().for_each(|&member| leaders[member] = theirs);
                groups[theirs].extend(moved);
            }
        }
    }
    groups
}
