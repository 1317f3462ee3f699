//! Sorts rows into templates by shape. What differs between a template's rows becomes the cells of its table.

use rustc_hash::FxHashMap;

use super::cut::Cuts;
use super::slots::Slots;
use super::sums::{Spans, spans_by_slots};
use crate::graph::{Binary, Column, Flow, Op, Operand, Unary};

/// One step of a row, for a stack machine.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    /// Pushes the next cell.
    Constant,
    /// Pushes this many halves. Only arrays have these, to spare each of their rows the cells of their sums' weights.
    Halves(i8),
    /// Pushes the slot that the next cell names.
    Slot,
    /// Pushes the product of this many cells with consecutive slots, whose first is named by the cell before them.
    Span(u32),
    /// Pushes one of this many slots. Two cells name the first of them, and the slot that holds the index.
    Gather(u32),
    /// Pops this many operands, and pushes the operation's value.
    Apply(Op, u32),
    /// Pushes again the value of an earlier `Apply` or `Gather`.
    Again(u32),
    /// Pops a condition that must hold.
    Check,
}

impl Token {
    /// How many cells it takes.
    pub fn cells(self) -> usize {
        match self {
            Self::Constant | Self::Slot => 1,
            Self::Span(length) => 1 + length as usize,
            Self::Gather(_) => 2,
            Self::Halves(_) | Self::Apply(..) | Self::Again(_) | Self::Check => 0,
        }
    }
}

/// What becomes of a row's value. The first cell of every row names a slot, where one is needed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Sink {
    Store,
    Add,
    /// It is added to the log density. The second cell is then its weight.
    Target,
    Check,
}

/// Rows of one shape.
pub struct Template {
    pub tokens: Vec<Token>,
    pub sink: Sink,
    /// The site of the nodes that its rows write.
    pub site: usize,
    pub width: usize,
    /// Row by row.
    pub cells: Vec<f64>,
    /// Whether each cell may differ between rows. Most do not, and reading them would be a pass over all the cells.
    pub varies: Vec<bool>,
    /// The weakest and the strongest way in which the target's adjoint reaches one of its rows.
    pub flows: (Flow, Flow),
    /// The node at the top of each row, for rows that have one.
    pub tops: Vec<u32>,
}

impl Template {
    pub fn rows(&self) -> usize {
        self.cells.len() / self.width
    }

    pub fn row(&self, at: usize) -> &[f64] {
        &self.cells[at * self.width..][..self.width]
    }

    pub fn column(&self, at: usize) -> impl Iterator<Item = f64> + Clone {
        let stride = if self.varies[at] { self.width } else { 0 };
        (0..self.rows()).map(move |row| self.cells[at + row * stride])
    }

    /// The column, or just its first entry if the others are the same.
    pub fn short_column(&self, at: usize) -> impl Iterator<Item = f64> {
        self.column(at).take(if self.varies[at] { usize::MAX } else { 1 })
    }

    /// Which of a plan's strips its rows are, if they are any.
    pub fn strips<'a, S>(&self, all: &'a [S]) -> Option<&'a S> {
        self.tokens.iter().find_map(|token| match *token {
            Token::Apply(Op::Strip(number), _) => Some(&all[number as usize]),
            _ => None,
        })
    }

    /// Each token with the index of its first cell.
    pub fn steps(&self) -> impl Iterator<Item = (Token, usize)> {
        self.tokens.iter().scan(1, |next, &token| Some((token, std::mem::replace(next, *next + token.cells()))))
    }

    /// Replaces identical terms of the target by one of their total weight, if that saves a tenth of them.
    pub fn merge_rows(&mut self) {
        if self.rows() == 1 {
            return;
        }
        let bits = |at| bytemuck::cast_slice::<f64, u64>(&self.row(at)[2..]);
        // Continuous data show themselves early, which saves hashing the rest.
        const TRIAL: usize = 20_000;
        let mut places: FxHashMap<&[u64], usize> = FxHashMap::default();
        let mut merged: Vec<(usize, f64)> = Vec::new();
        for at in 0..self.rows() {
            let place = *places.entry(bits(at)).or_insert(merged.len());
            merged.resize(merged.len().max(place + 1), (at, 0.0));
            merged[place].1 += self.row(at)[1];
            if at == TRIAL && merged.len() > TRIAL * 99 / 100 {
                return;
            }
        }
        if merged.len() * 10 <= self.rows() * 9 {
            let row = |&(at, weight): &(usize, f64)| [0.0, weight].into_iter().chain(self.row(at)[2..].iter().copied());
            self.cells = merged.iter().flat_map(row).collect();
            self.varies[1] = true;
        }
    }
}

/// All the rows of a graph.
pub struct Rows {
    pub templates: Vec<Template>,
    /// The template of each row, in an order in which they can run.
    pub order: Vec<u32>,
}

struct Reader<'a> {
    cuts: &'a Cuts<'a>,
    slots: &'a Slots,
    rows: Rows,
    shapes: FxHashMap<(Sink, usize, Option<usize>, Vec<Token>), usize>,
    /// The template that the latest row with each top site had, which the next will probably have too.
    latest: Vec<usize>,
    /// For a node inside a row, which of the row's values it is.
    values: Vec<u32>,
    value_count: u32,
    tokens: Vec<Token>,
    cells: Vec<f64>,
    /// Where the row stands for many: the cells that differ between them, and its arrays.
    columns: Vec<(usize, Column)>,
    arrays: Vec<usize>,
}

impl Rows {
    pub fn read(cuts: &Cuts, slots: &Slots) -> Self {
        let graph = cuts.graph;
        let mut reader = Reader {
            cuts,
            slots,
            rows: Rows { templates: Vec::new(), order: Vec::new() },
            shapes: FxHashMap::default(),
            latest: vec![usize::MAX; cuts.sites.count + 1],
            values: vec![u32::MAX; graph.nodes.len()],
            value_count: 0,
            tokens: Vec::new(),
            cells: Vec::new(),
            columns: Vec::new(),
            arrays: Vec::new(),
        };
        for (node, flow) in flows(cuts).into_iter().enumerate() {
            if cuts.live[node] && cuts.is_cut(node) {
                reader.node_rows(node, flow);
            }
        }
        for &check in &cuts.loose_checks {
            reader.cells.push(0.0);
            reader.operand(check);
            reader.finish(Sink::Check, cuts.sites.count, check, Flow::None);
        }
        reader.rows
    }
}

/// How the root's adjoint reaches each node.
fn flows(cuts: &Cuts) -> Vec<Flow> {
    let graph = cuts.graph;
    let mut flows = vec![Flow::None; graph.nodes.len()];
    flows[cuts.root] = Flow::Certain;
    for node in (0..graph.nodes.len()).rev().filter(|&node| cuts.live[node]) {
        for (at, operand) in graph.operands(node).iter().enumerate() {
            if let Some(source) = operand.node() {
                flows[source] = flows[source].max(flows[node].min(graph.nodes[node].op.flow(at)));
            }
        }
    }
    flows
}

impl Reader<'_> {
    fn node_rows(&mut self, node: usize, flow: Flow) {
        let (graph, site, slot) = (self.cuts.graph, self.cuts.sites.of(node), self.slots.of(node));
        let is_target = node == self.cuts.root && graph.nodes[node].op == Op::Sum;
        match graph.nodes[node].op {
            Op::Input(_) | Op::Result(_) => {}
            Op::Pack => {
                for (at, &entry) in graph.operands(node).iter().enumerate() {
                    self.cells.push((slot + at) as f64);
                    self.operand(entry);
                    self.finish(Sink::Store, site, entry, flow);
                }
            }
            Op::Sum if self.cuts.is_wide(node) => {
                let is_zero = |pair: &[Operand]| pair[1] == Operand::ONE && graph.known(pair[0]) == Some(0.0);
                for pair in graph.operands(node).chunks(2).filter(|pair| !is_zero(pair)) {
                    self.cells.push(slot as f64);
                    pair.iter().for_each(|&operand| self.operand(operand));
                    self.tokens.push(Token::Apply(Op::Binary(Binary::Mul), 2));
                    self.finish(if is_target { Sink::Target } else { Sink::Add }, site, pair[1], flow);
                }
            }
            Op::Total => {
                self.cells.push(slot as f64);
                self.operand(graph.operands(node)[0]);
                self.finish(Sink::Add, site, graph.operands(node)[0], flow);
            }
            _ => {
                self.cells.push(slot as f64);
                self.compute(node);
                self.finish(if is_target { Sink::Target } else { Sink::Store }, site, Operand::of_node(node), flow);
            }
        }
    }

    fn slot(&self, operand: Operand) -> f64 {
        self.slots.of(operand.node().expect("only nodes have slots")) as f64
    }

    fn operand(&mut self, operand: Operand) {
        let graph = self.cuts.graph;
        match operand.node() {
            None if !self.arrays.is_empty()
                && let Some(weight @ (-1.0 | -0.5 | 0.5 | 1.0)) = graph.known(operand) =>
            {
                self.tokens.push(Token::Halves((2.0 * weight) as i8));
            }
            node if node.is_none_or(|node| graph.column(node).is_some()) => {
                self.tokens.push(Token::Constant);
                self.datum(operand);
            }
            Some(node) if self.values[node] != u32::MAX => self.tokens.push(Token::Again(self.values[node])),
            Some(node) if self.cuts.live[node] && self.cuts.is_cut(node) => {
                self.tokens.push(Token::Slot);
                self.cells.push(self.slot(operand));
            }
            // It is a term of the target, which adds up its rows.
            Some(node) if graph.nodes[node].op == Op::Total => self.operand(graph.operands(node)[0]),
            node => self.compute(node.expect("constants come first")),
        }
    }

    /// Adds the cell of a constant or a column.
    fn datum(&mut self, operand: Operand) {
        let graph = self.cuts.graph;
        let column = operand.node().and_then(|node| graph.column(node));
        self.columns.extend(column.map(|column| (self.cells.len(), column.clone())));
        self.cells.push(graph.known(operand).unwrap_or_default());
    }

    /// The spans of a sum that is an array.
    fn array_spans(&self, node: usize) -> Option<Spans> {
        let Cuts { graph, with_spans, .. } = *self.cuts;
        if !(with_spans && self.cuts.is_array(node) && graph.nodes[node].op == Op::Sum) {
            return None;
        }
        let slot = |pair: &[Operand]| pair[1].node().filter(|&term| self.cuts.is_cut(term)).map(|it| self.slots.of(it));
        Some(spans_by_slots(&Vec::from_iter(graph.operands(node).chunks(2).map(slot))))
    }

    fn compute(&mut self, node: usize) {
        let graph = self.cuts.graph;
        let (op, operands) = (graph.nodes[node].op, graph.operands(node));
        let array_spans = self.array_spans(node);
        self.arrays.extend(self.cuts.is_array(node).then_some(node));
        let token = match array_spans.as_ref().or(self.cuts.spans(node)) {
            None if op == Op::Lookup => {
                let slots = Column::stored(operands[1..].iter().map(|&choice| self.slot(choice)).collect());
                let index = operands[0].node().and_then(|index| graph.column(index)).expect("a lookup has a column");
                self.columns.push((self.cells.len(), slots.select(index)));
                self.cells.push(0.0);
                self.tokens.push(Token::Slot);
                Token::Apply(Op::Unary(Unary::Copy), 1)
            }
            None if op == Op::Gather => {
                self.cells.extend([self.slot(operands[0]), self.slot(operands[1])]);
                Token::Gather(graph.operands(operands[0].node().expect("a pack")).len() as u32)
            }
            Some(spans) if !spans.spans.is_empty() => {
                for span in &spans.spans {
                    self.operand(Operand::ONE);
                    self.tokens.push(Token::Span(span.len() as u32));
                    self.cells.push(self.slot(operands[2 * span[0] + 1]));
                    span.iter().for_each(|&at| self.datum(operands[2 * at]));
                }
                let rest = operands.chunks(2).zip(&spans.covered).filter(|(_, covered)| !**covered);
                let count = rest.flat_map(|(pair, _)| pair).map(|&operand| self.operand(operand)).count();
                Token::Apply(op, (count + 2 * spans.spans.len()) as u32)
            }
            _ => {
                operands.iter().for_each(|&operand| self.operand(operand));
                Token::Apply(op, operands.len() as u32)
            }
        };
        self.tokens.push(token);
        self.values[node] = self.value_count;
        self.value_count += 1;
        for &check in self.cuts.attached.get(&node).into_iter().flatten() {
            self.operand(check);
            self.tokens.push(Token::Check);
        }
        if self.cuts.is_cut(node) && self.cuts.live[node] {
            self.values[node] = u32::MAX;
        }
    }

    fn finish(&mut self, sink: Sink, site: usize, top: Operand, flow: Flow) {
        let top_site = top.node().map(|node| self.cuts.sites.of(node));
        let (templates, latest) = (&mut self.rows.templates, &mut self.latest[top_site.unwrap_or(site)]);
        if !templates.get(*latest).is_some_and(|held| held.site == site && held.tokens == self.tokens) {
            // Rows that only move a slot are alike wherever it came from.
            let top_site = top_site.filter(|_| self.tokens.len() > 3);
            *latest = *self.shapes.entry((sink, site, top_site, self.tokens.clone())).or_insert_with(|| {
                let (tokens, width, flows) = (self.tokens.clone(), self.cells.len(), (flow, flow));
                let varies = vec![false; width];
                templates.push(Template {
                    tokens,
                    sink,
                    site,
                    width,
                    varies,
                    flows,
                    cells: Vec::new(),
                    tops: Vec::new(),
                });
                templates.len() - 1
            });
        }
        let template = &mut templates[*latest];
        let count = self.columns.first().map_or(1, |(_, column)| column.rows);
        self.columns.iter().for_each(|&(cell, _)| template.varies[cell] = true);
        for ((varies, cell), first) in template.varies.iter_mut().zip(&self.cells).zip(&template.cells) {
            *varies |= cell.to_bits() != first.to_bits();
        }
        template.cells.reserve(count * template.width);
        for row in 0..count {
            self.columns.iter().for_each(|(cell, column)| self.cells[*cell] = column.at(row));
            template.cells.extend_from_slice(&self.cells);
        }
        template.flows = (template.flows.0.min(flow), template.flows.1.max(flow));
        let is_inside = |&node: &usize| self.cuts.sites.of(node) == site || !self.cuts.is_cut(node);
        template.tops.extend(top.node().filter(|node| self.columns.is_empty() && is_inside(node)).map(|it| it as u32));
        self.rows.order.extend(std::iter::repeat_n(*latest as u32, count));
        self.arrays.drain(..).for_each(|array| self.values[array] = u32::MAX);
        self.columns.clear();
        self.cells.clear();
        self.tokens.clear();
        self.value_count = 0;
    }
}
