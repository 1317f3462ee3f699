//! Finds the expressions whose values are compared or rounded, which must be recorded exactly.
//!
//! It follows variables and arguments backwards from each comparison, with no regard for the order of statements. Ints
//! need no following, since their arithmetic is always exact. A function that is called from an exact expression is
//! exact throughout, which the interpreter sees to. So are `generated quantities`, which have a graph of their own.

use rustc_hash::FxHashMap;

use super::walk::{self, Part, Walk};
use crate::stan::Program;
use crate::stan::ast::{
    BinaryOperator, Call, Callee, Expr, ExprKind, Pattern, Slot, Statement, StatementKind, UnaryOperator,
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

/// For the `id` of each expression and statement, whether it is exact.
pub fn find(program: &Program) -> Vec<bool> {
    let is_exact = vec![false; program.node_count as usize];
    let mut search = Search { program, is_exact, definitions: FxHashMap::default(), pending: Vec::new() };
    let blocks = [&program.transformed_parameters, &program.model].map(|block| (block, None));
    let functions = program.functions.iter().enumerate().map(|(index, function)| (&function.body, Some(index)));
    for (statements, scope) in blocks.into_iter().chain(functions) {
        let note = |part| match part {
            Part::Statement(statement) => search.note_statement(statement, scope),
            Part::Expr(expr) => search.note_expression(expr, scope),
            _ => {}
        };
        Walk(note).statements(statements);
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

    /// Makes an expression exact, with all that its value comes from.
    fn follow(&mut self, expr: &'a Expr, scope: Scope) {
        if expr.ty.is_discrete() {
            return;
        }
        self.is_exact[expr.id as usize] = true;
        match &expr.kind {
            ExprKind::Variable(slot) => {
                self.pending.extend(self.definitions.remove(&(scope, *slot)).unwrap_or_default())
            }
            _ => {
                _ = walk::any_operand(expr, |operand| {
                    self.follow(operand, scope);
                    false
                })
            }
        }
    }
}
