//! Finds the expressions whose values are compared, rounded or shown, which must be recorded exactly.
//!
//! It follows variables and arguments backwards from each comparison, with no regard for the order of statements. Ints
//! need no following, since their arithmetic is always exact. A function that is called from an exact expression is
//! exact throughout, which the interpreter sees to.

use rustc_hash::FxHashMap;

use super::walk::{self, Part, Walk};
use crate::stan::Program;
use crate::stan::ast::{
    BinaryOperator, Call, Callee, Constraint, Expr, ExprKind, Pattern, SizedType, Slot, Statement, StatementKind,
    UnaryOperator, declarations,
};

/// The functions whose results jump at some value of an argument, besides those named `logical_`.
const DECIDING: [&str; 11] = [
    "ceil",
    "floor",
    "fmod",
    "int_step",
    "rank",
    "round",
    "sort_indices_asc",
    "sort_indices_desc",
    "step",
    "to_int",
    "trunc",
];

/// The user function that some code is in, if any.
type Scope = Option<usize>;

/// An expression that gives a variable its value.
struct Definition<'a> {
    /// The statement or comparison that it belongs to, or else its own.
    id: u32,
    value: &'a Expr,
    scope: Scope,
}

struct Search<'a> {
    program: &'a Program,
    is_exact: Vec<bool>,
    /// Those of the variables that are not yet known to be compared.
    definitions: FxHashMap<(Scope, Slot), Vec<Definition<'a>>>,
    pending: Vec<Definition<'a>>,
}

/// For the `id` of each expression and statement, whether it is exact in the graph of the density.
pub fn in_density(program: &Program) -> Vec<bool> {
    find(program, [&program.transformed_parameters, &program.model], &[])
}

/// The same for the graph of the outputs.
pub fn in_outputs(program: &Program) -> Vec<bool> {
    let shown = [&program.parameters[..], &program.transformed_parameters, &program.generated_quantities];
    find(program, [&program.transformed_parameters, &program.generated_quantities], &shown)
}

/// Searches these blocks, given those whose variables are shown.
fn find(program: &Program, blocks: [&Vec<Statement>; 2], shown: &[&[Statement]]) -> Vec<bool> {
    let is_exact = vec![false; program.node_count as usize];
    let mut search = Search { program, is_exact, definitions: FxHashMap::default(), pending: Vec::new() };
    let blocks = blocks.map(|block| (block, None));
    let functions = program.functions.iter().enumerate().map(|(index, function)| (&function.body, Some(index)));
    for (statements, scope) in blocks.into_iter().chain(functions) {
        let note = |part| match part {
            Part::Statement(statement) => search.note_statement(statement, scope),
            Part::Expr(expr) => search.note_expression(expr, scope),
            _ => {}
        };
        Walk(note).statements(statements);
    }
    let declared = blocks.iter().flat_map(|block| declarations(block.0));
    declared.for_each(|declaration| search.note_bounds(declaration.slot, &declaration.sized));
    for statement in shown.iter().copied().flatten() {
        if let StatementKind::Declare(declaration) = &statement.kind {
            search.is_exact[statement.id as usize] = true;
            search.require((None, declaration.slot));
            search.note_bounds(declaration.slot, &declaration.sized);
        }
    }
    while let Some(Definition { id, value, scope }) = search.pending.pop() {
        search.is_exact[id as usize] |= id != value.id;
        search.follow(value, scope);
    }
    search.is_exact
}

impl<'a> Search<'a> {
    fn note_statement(&mut self, statement: &'a Statement, scope: Scope) {
        let id = statement.id;
        match &statement.kind {
            StatementKind::Declare(declaration) if let Some(value) = &declaration.value => {
                self.define((scope, declaration.slot), Definition { id, value, scope });
            }
            StatementKind::Assign(place, _, value) => self.define((scope, place.slot), Definition { id, value, scope }),
            StatementKind::ForEach(slot, value, _) => self.define((scope, *slot), Definition { id, value, scope }),
            StatementKind::Unpack(patterns, value) => self.note_patterns(patterns, id, value, scope),
            StatementKind::Call(call) | StatementKind::Tilde(call, _) => self.note_call(call, scope),
            _ => {}
        }
    }

    /// A variable is compared with its bounds. Rearranging a product or a quotient moves none below 0 or above 1, so
    /// those two, which are most bounds, cost no speed.
    fn note_bounds(&mut self, slot: Slot, sized: &'a SizedType) {
        match sized {
            SizedType::Basic(_, _, Constraint::Bounds(first, second) | Constraint::Affine(first, second)) => {
                let sides = [(first, 0.0), (second, 1.0)].into_iter();
                for bound in sides.filter_map(|(bound, usual)| bound.as_ref().filter(|bound| !is_literal(bound, usual)))
                {
                    self.require((None, slot));
                    self.follow(bound, None);
                }
            }
            SizedType::Basic(..) => {}
            SizedType::Array(_, element) => self.note_bounds(slot, element),
            SizedType::Tuple(fields) => fields.iter().for_each(|field| self.note_bounds(slot, field)),
        }
    }

    fn note_patterns(&mut self, patterns: &'a [Pattern], id: u32, value: &'a Expr, scope: Scope) {
        for pattern in patterns {
            match pattern {
                Pattern::Place(place) => self.define((scope, place.slot), Definition { id, value, scope }),
                Pattern::Tuple(inner) => self.note_patterns(inner, id, value, scope),
            }
        }
    }

    fn note_expression(&mut self, expr: &'a Expr, scope: Scope) {
        use BinaryOperator::*;
        let operands: Vec<&Expr> = match &expr.kind {
            ExprKind::Binary(Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual | And | Or, x, y) => {
                vec![x, y]
            }
            ExprKind::Unary(UnaryOperator::Not, x) => vec![x],
            ExprKind::Call(call) if self.decides(call) => call.arguments.iter().collect(),
            ExprKind::Call(call) => return self.note_call(call, scope),
            _ => return,
        };
        self.pending.extend(operands.into_iter().map(|value| Definition { id: expr.id, value, scope }));
    }

    fn decides(&self, call: &Call) -> bool {
        let Callee::Library(index) = call.callee else { return false };
        let name = self.program.library[index].name.as_str();
        DECIDING.contains(&name) || name.starts_with("logical_")
    }

    fn note_call(&mut self, call: &'a Call, scope: Scope) {
        let given = |value: &'a Expr| Definition { id: value.id, value, scope };
        match (call.callee, call.arguments.first().map(|first| &first.kind)) {
            (Callee::User(function), _) => {
                for (slot, value) in call.arguments.iter().enumerate() {
                    self.define((Some(function), slot), given(value));
                }
            }
            // A solver may hand its function any of its own arguments that has the right type.
            (_, Some(&ExprKind::Function(Callee::User(function)))) => {
                for (slot, ty) in self.program.functions[function].arguments.iter().enumerate() {
                    let fitting = call.arguments.iter().filter(|value| value.ty == *ty);
                    fitting.for_each(|value| self.define((Some(function), slot), given(value)));
                }
            }
            _ => {}
        }
    }

    fn define(&mut self, variable: (Scope, Slot), definition: Definition<'a>) {
        self.definitions.entry(variable).or_default().push(definition);
    }

    /// Makes exact all that gives a variable its value.
    fn require(&mut self, variable: (Scope, Slot)) {
        self.pending.extend(self.definitions.remove(&variable).unwrap_or_default());
    }

    /// Whether it is one of the library's densities or draws, whose last digits depend on the method in any case.
    fn is_distribution(&self, call: &Call) -> bool {
        let Callee::Library(index) = call.callee else { return false };
        ["_lpdf", "_lpmf", "_rng"].iter().any(|suffix| self.program.library[index].name.ends_with(suffix))
    }

    /// Makes an expression exact, with all that its value comes from.
    fn follow(&mut self, expr: &'a Expr, scope: Scope) {
        if expr.ty.is_discrete() {
            return;
        }
        self.is_exact[expr.id as usize] = true;
        match &expr.kind {
            ExprKind::Variable(slot) => self.require((scope, *slot)),
            ExprKind::Call(call) if self.is_distribution(call) => {}
            _ => {
                _ = walk::any_operand(expr, |operand| {
                    self.follow(operand, scope);
                    false
                })
            }
        }
    }
}

fn is_literal(expr: &Expr, value: f64) -> bool {
    match &expr.kind {
        ExprKind::Promote(operand) => is_literal(operand, value),
        ExprKind::Int(int) => f64::from(*int) == value,
        ExprKind::Real(real) => *real == value,
        _ => false,
    }
}
