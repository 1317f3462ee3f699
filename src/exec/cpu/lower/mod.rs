//! Lowers naga's IR to single-assignment form: inlines every call, drops branches on constants and unrolls short loops.

mod arithmetic;
mod expression;
mod flow;
mod intrinsic;
mod link;
mod loops;

use naga::{Block, Expression, Handle, Statement, SwitchCase, SwitchValue};

use self::expression::{Item, Kind};
use self::flow::{Depth, Flow};
use self::link::{Definition, Linked, Unit};
use super::builder::Builder;
use super::layout::Layout;
use super::op::Op;
use super::ssa::{Program, Value};
use super::template::Parsed;
use super::unsupported;
use crate::exec::{ExecError, Kernel};

type Result<T> = std::result::Result<T, ExecError>;

/// Inlining stops here, long before memory runs out.
const MOST_NODES: usize = 8_000_000;

/// What calling a function or running a block involves.
#[derive(Default)]
struct Summary {
    /// A measure of its size once inlined.
    weight: u64,
    /// The pointers through which it may assign: expressions of its own function, and the slots of private variables.
    pointers: Vec<Handle<Expression>>,
    privates: Vec<usize>,
}

/// A function being inlined.
struct Frame<'a> {
    expressions: &'a naga::Arena<Expression>,
    items: Vec<Item>,
    arguments: Vec<Item>,
    locals: Vec<Item>,
    result: Item,
    /// The blocks that `return`, `break` and `continue` leave.
    returns: Depth,
    breaks: Depth,
    continues: Depth,
}

impl<'a> Frame<'a> {
    fn new(expressions: &'a naga::Arena<Expression>, arguments: Vec<Item>) -> Self {
        let items = vec![Item::Unknown; expressions.len()];
        Self {
            expressions,
            items,
            arguments,
            locals: Vec::new(),
            result: Item::Unknown,
            returns: 0,
            breaks: 0,
            continues: 0,
        }
    }
}

struct Lowering<'a> {
    linked: &'a Linked<'a>,
    /// That of the function being lowered.
    unit: &'a Unit<'a>,
    table: &'a [u32],
    layout: &'a mut Layout,
    /// How often the statement being lowered is thought to run, for each pass of the loops of unknown length.
    heat: u64,
    flow: Flow,
    frame: Frame<'a>,
    /// Each unit's constant expressions, and pointers to its private variables.
    constants: Vec<Vec<Item>>,
    privates: Vec<Vec<Item>>,
    /// The values of the template's overrides.
    settings: Vec<Item>,
}

/// The program that the function `entry` of a kernel stands for.
pub(super) fn lower(parsed: &Parsed, entry: &str, kernel: &Kernel, layout: &mut Layout) -> Result<Program> {
    let linked = Linked::new(parsed, kernel.precision);
    let unknown = |count: usize| vec![Item::Unknown; count];
    let mut lowering = Lowering {
        linked: &linked,
        unit: &linked.units[0],
        table: &kernel.table,
        layout,
        heat: 1,
        flow: Flow::new(Builder::new(kernel.precision)),
        frame: Frame::new(&parsed.own.global_expressions, Vec::new()),
        constants: linked.units.iter().map(|unit| unknown(unit.module.global_expressions.len())).collect(),
        privates: Vec::new(),
        settings: unknown(parsed.template.unwrap_or(&parsed.own).overrides.len()),
    };
    lowering.declare_privates()?;
    lowering.call_named(entry, Vec::new())?;
    Ok(lowering.flow.builder.program)
}

/// The variable or argument that a pointer expression points into.
fn root(expressions: &naga::Arena<Expression>, pointer: Handle<Expression>) -> Handle<Expression> {
    match expressions[pointer] {
        Expression::Access { base, .. } | Expression::AccessIndex { base, .. } => root(expressions, base),
        _ => pointer,
    }
}

/// The name of an enum's variant, for messages.
fn variant(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}

fn invalid(what: impl Into<String>) -> ExecError {
    ExecError::InvalidShader(what.into())
}

impl<'a> Lowering<'a> {
    fn summary(&self, definition: &'a Definition) -> &'a Summary {
        definition.summary.get_or_init(|| {
            let Definition { unit, function, .. } = *definition;
            let mut summary = Summary::default();
            self.summarise(unit, &function.body, &mut summary);
            for pointer in std::mem::take(&mut summary.pointers) {
                if let Expression::GlobalVariable(global) = function.expressions[root(&function.expressions, pointer)] {
                    summary.privates.extend(self.linked.units[unit].slots(&self.privates[unit][global.index()]));
                }
            }
            summary.privates.sort_unstable();
            summary.privates.dedup();
            summary
        })
    }

    fn summarise(&self, unit: usize, block: &Block, summary: &mut Summary) {
        for statement in block {
            let before = summary.weight;
            match statement {
                Statement::Emit(range) => summary.weight += range.clone().count() as u64,
                Statement::Block(inner) => self.summarise(unit, inner, summary),
                Statement::If { accept, reject, .. } => {
                    [accept, reject].iter().for_each(|arm| self.summarise(unit, arm, summary))
                }
                Statement::Switch { cases, .. } => {
                    cases.iter().for_each(|case| self.summarise(unit, &case.body, summary))
                }
                Statement::Loop { body, continuing, .. } => {
                    [body, continuing].iter().for_each(|part| self.summarise(unit, part, summary));
                    summary.weight += 3 * (summary.weight - before);
                }
                Statement::Store { pointer, .. } => summary.pointers.push(*pointer),
                Statement::Call { function, arguments, .. } => {
                    let module = self.linked.units[unit].module;
                    let parameters = &module.functions[*function].arguments;
                    let is_pointer = |ty| matches!(module.types[ty].inner, naga::TypeInner::Pointer { .. });
                    summary
                        .pointers
                        .extend(arguments.iter().zip(parameters).filter(|(_, p)| is_pointer(p.ty)).map(|(a, _)| a));
                    let callee = self.summary(self.linked.callee(unit, *function));
                    summary.privates.extend(&callee.privates);
                    summary.weight += callee.weight + 1;
                }
                _ => {}
            }
            summary.weight = summary.weight.min(u32::MAX.into());
        }
    }

    fn call_named(&mut self, name: &str, arguments: Vec<Item>) -> Result<Item> {
        self.call(self.linked.named(name)?, arguments)
    }

    fn call(&mut self, definition: &'a Definition, arguments: Vec<Item>) -> Result<Item> {
        let caller = std::mem::replace(&mut self.unit, &self.linked.units[definition.unit]);
        let result = self.inline(definition.function, arguments);
        self.unit = caller;
        result
    }

    fn inline(&mut self, function: &'a naga::Function, arguments: Vec<Item>) -> Result<Item> {
        let name = function.name.as_deref().unwrap_or_default();
        let fits = |(item, parameter): (&Item, &naga::FunctionArgument)| self.has_type(item, parameter.ty);
        if arguments.len() != function.arguments.len() || !arguments.iter().zip(&function.arguments).all(fits) {
            return Err(invalid(format!("`{name}` is called with the wrong arguments")));
        }
        if let Some(result) = self.intrinsic(name, &arguments) {
            return Ok(result);
        }
        if self.flow.builder.program.nodes.len() > MOST_NODES {
            return Err(unsupported(format!("kernels of over {MOST_NODES} operations once inlined")));
        }
        let caller = std::mem::replace(&mut self.frame, Frame::new(&function.expressions, arguments));
        let height = self.flow.variables.len();
        if let Some(result) = &function.result {
            self.frame.result = self.declare(result.ty, None)?;
        }
        let results = self.flow.variables.len();
        self.frame.returns = self.flow.begin();
        for (_, local) in function.local_variables.iter() {
            let initial = local.init.map(|init| self.item(init)).transpose()?;
            let pointer = self.declare(local.ty, initial)?;
            self.frame.locals.push(pointer);
        }
        self.block(&function.body)?;
        self.flow.variables.truncate(results);
        self.flow.end();
        let result = std::mem::replace(&mut self.frame, caller).result;
        let result = if function.result.is_some() { self.read(&result)? } else { Item::Unknown };
        self.flow.variables.truncate(height);
        Ok(result)
    }

    fn block(&mut self, statements: &[Statement]) -> Result<()> {
        for statement in statements {
            if !self.flow.reachable {
                break;
            }
            self.flow.builder.clock = self.flow.builder.clock.wrapping_add(1);
            self.statement(statement)?;
        }
        Ok(())
    }

    fn statement(&mut self, statement: &Statement) -> Result<()> {
        match statement {
            Statement::Emit(range) => {
                for handle in range.clone() {
                    self.frame.items[handle.index()] = self.evaluate(handle)?;
                }
            }
            Statement::Block(inner) => self.block(inner)?,
            Statement::If { condition, accept, reject } => {
                let condition = self.condition(*condition)?;
                self.branch(condition, accept, reject)?;
            }
            Statement::Switch { selector, cases } => self.switch(*selector, cases)?,
            Statement::Loop { body, continuing, break_if } => self.repeat(body, continuing, *break_if)?,
            Statement::Break => self.flow.exit(self.frame.breaks),
            Statement::Continue => self.flow.exit(self.frame.continues),
            Statement::Return { value } => {
                if let Some(value) = value {
                    let value = self.item(*value)?;
                    self.write(&self.frame.result.clone(), &value)?;
                }
                self.flow.exit(self.frame.returns);
            }
            Statement::Store { pointer, value } => {
                let (pointer, value) = (self.item(*pointer)?, self.item(*value)?);
                self.write(&pointer, &value)?;
            }
            Statement::Call { function, arguments, result } => {
                let arguments = arguments.iter().map(|&argument| self.item(argument)).collect::<Result<_>>()?;
                let value = self.call(self.linked.callee(self.unit.index, *function), arguments)?;
                if let Some(result) = result {
                    self.frame.items[result.index()] = value;
                }
            }
            other => return Err(unsupported(format!("the WGSL statement `{}`", variant(other)))),
        }
        Ok(())
    }

    fn condition(&mut self, handle: Handle<Expression>) -> Result<Value> {
        match self.item(handle)? {
            Item::Scalar(value, Kind::Bool) => Ok(value),
            _ => Err(invalid("a condition is not a bool")),
        }
    }

    /// Where `block` goes if it is nothing but a `break` or `continue`.
    fn jump(&self, block: &[Statement]) -> Option<Depth> {
        match block {
            [Statement::Break] => Some(self.frame.breaks),
            [Statement::Continue] => Some(self.frame.continues),
            [Statement::Block(inner)] => self.jump(inner),
            _ => None,
        }
    }

    fn branch(&mut self, condition: Value, accept: &Block, reject: &Block) -> Result<()> {
        if let Some(bits) = self.flow.builder.program.constant(condition) {
            return self.block(if bits == 0 { reject } else { accept });
        }
        for (when, arm, other) in [(true, accept, reject), (false, reject, accept)] {
            if let Some(depth) = self.jump(arm) {
                self.flow.exit_if(depth, condition, when);
                return self.block(other);
            }
        }
        let first_exit = if reject.is_empty() { self.flow.builder.negate(condition) } else { condition };
        let knowledge = self.flow.builder.knowledge();
        let whole = self.flow.begin();
        if reject.is_empty() {
            self.flow.exit_if(whole, condition, false);
            self.block(accept)?;
        } else {
            let first = self.flow.begin();
            self.flow.exit_if(first, condition, false);
            self.block(accept)?;
            self.flow.exit(whole);
            self.flow.end();
            self.block(reject)?;
        }
        self.flow.end_branch(first_exit, knowledge);
        Ok(())
    }

    fn switch(&mut self, selector: Handle<Expression>, cases: &[SwitchCase]) -> Result<()> {
        let Item::Scalar(selector, Kind::Unsigned | Kind::Signed) = self.item(selector)? else {
            return Err(invalid("a switch needs an integer"));
        };
        let whole = self.flow.begin();
        let outer = std::mem::replace(&mut self.frame.breaks, whole);
        let mut default: &[Statement] = &[];
        // `case 1, 2` arrives as an empty case that falls through to the next.
        for group in cases.split_inclusive(|case| !case.fall_through) {
            let body = &group[group.len() - 1].body;
            let mut matches = Some(self.flow.builder.bool(false));
            for case in group {
                let number = match case.value {
                    SwitchValue::I32(number) => number as u32,
                    SwitchValue::U32(number) => number,
                    SwitchValue::Default => {
                        (default, matches) = (body, None);
                        break;
                    }
                };
                let equal = self.flow.builder.with_int(Op::IntEqual, selector, number);
                matches = matches.map(|earlier| self.flow.builder.binary(Op::Or, earlier, equal));
            }
            if let Some(matches) = matches {
                let case = self.flow.begin();
                self.flow.exit_if(case, matches, false);
                self.block(body)?;
                self.flow.exit(whole);
                self.flow.end();
            }
        }
        self.block(default)?;
        self.flow.end();
        self.frame.breaks = outer;
        Ok(())
    }
}
