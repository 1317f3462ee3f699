//! A model that has only some of its variables: the generated quantities that these do not need are cut from the program.

use std::sync::Arc;

use rustc_hash::FxHashSet;

use super::{Model, Options};
use crate::data::Data;
use crate::error::{Error, Result};
use crate::stan::Program;
use crate::stan::ast::{Declaration, Expr, ExprKind, Slot, Statement, StatementKind, declarations};
use crate::trace::Instance;
use crate::trace::walk::{Part, Walk};

/// Stan's users ask for it beside their variables. Every result has it.
const LOG_DENSITY: &str = "lp__";

impl Model {
    /// The same program, with these data and options, and with columns for the parameters and these variables.
    #[doc(hidden)]
    pub fn remade(&self, data: Data, options: Options, variables: &[String]) -> Result<Self> {
        let mut program = self.instance.program().clone();
        if !self.instance.variables.is_empty() {
            program = Program::from_sources(program.sources.clone())?.into();
        }
        Self::compile_only(&self.name, program, data, options, variables)
    }

    /// The model compiled afresh, unless it has these options and variables already.
    #[doc(hidden)]
    pub fn suited(&self, options: Options, variables: &[String]) -> Result<Option<Self>> {
        let Options { seed, keep_bounds, view } = self.options;
        let has_options = (seed, keep_bounds, view) == (options.seed, options.keep_bounds, options.view);
        let is_suited = has_options && self.instance.variables == variables;
        (!is_suited).then(|| self.remade(self.data().clone(), options, variables)).transpose()
    }
}

/// Binds the program, with columns for the parameters and these variables, or for all if there are none.
pub fn bind(program: Arc<Program>, data: &Data, options: Options, variables: &[String]) -> Result<Instance> {
    if variables.is_empty() {
        return Instance::bind(program, data, options);
    }
    let mut needed = slots_of(&program, variables)?;
    let mut program = Program::from_sources(program.sources.clone())?;
    while add_sources(&program.generated_quantities, &mut needed) {}
    prune(&mut program.generated_quantities, &needed);
    let mut instance = Instance::bind(program.into(), data, options)?;
    instance.keep_only(variables);
    Ok(instance)
}

fn slots_of(program: &Program, variables: &[String]) -> Result<FxHashSet<Slot>> {
    let blocks = [&program.parameters, &program.transformed_parameters, &program.generated_quantities];
    let declared: Vec<&Declaration> = blocks.into_iter().flat_map(|block| declarations(block)).collect();
    let slot = |name: &String| {
        let found = declared.iter().find(|declaration| declaration.name == *name);
        found.map(|declaration| declaration.slot).ok_or_else(|| {
            let known = Vec::from_iter(declared.iter().map(|declaration| &declaration.name[..])).join(", ");
            Error::Settings(format!("variables: `{name}` is not one of the program's whole variables: {known}"))
        })
    };
    variables.iter().filter(|&name| name != LOG_DENSITY).map(slot).collect()
}

/// Whether a statement, or one inside it, sets a needed variable or can change what happens next.
fn matters(statement: &Statement, needed: &FxHashSet<Slot>) -> bool {
    use StatementKind::*;
    let mut found = false;
    let visit = |part| {
        found |= match part {
            Part::Place(place) => needed.contains(&place.slot),
            Part::Statement(Statement { kind: Declare(declaration), .. }) => needed.contains(&declaration.slot),
            Part::Statement(Statement { kind, .. }) => {
                matches!(kind, Break | Continue | Call(_) | Reject(_) | FatalError(_))
            }
            _ => false,
        }
    };
    Walk(visit).statements(std::slice::from_ref(statement));
    found
}

/// Adds the variables that are used by the statements that matter, and says whether any was new.
fn add_sources(block: &[Statement], needed: &mut FxHashSet<Slot>) -> bool {
    let before = needed.len();
    // A statement's own expressions are visited before any statement inside it.
    let mut is_kept = false;
    let visit = |part| match part {
        Part::Statement(statement) => is_kept = matters(statement, needed),
        Part::Expr(Expr { kind: ExprKind::Variable(slot), .. }) if is_kept => _ = needed.insert(*slot),
        Part::Place(place) if is_kept => _ = needed.insert(place.slot),
        _ => {}
    };
    Walk(visit).statements(block);
    needed.len() > before
}

fn prune(block: &mut Vec<Statement>, needed: &FxHashSet<Slot>) {
    use StatementKind::*;
    block.retain(|statement| matters(statement, needed));
    for statement in block {
        match &mut statement.kind {
            If(_, then, otherwise) => [then, otherwise].into_iter().for_each(|body| prune(body, needed)),
            While(_, body) | For(.., body) | ForEach(.., body) | Block(body) => prune(body, needed),
            _ => {}
        }
    }
}
