//! Lowers naga's IR to single-assignment form: inlines every call, drops branches on constants and unrolls short loops.

mod arithmetic;
mod expression;
mod flow;
mod intrinsic;
mod loops;

use std::rc::Rc;

use naga::{Block, Expression, Function, Handle, Module, Statement, SwitchCase, SwitchValue};

use self::expression::{Item, Kind};
use self::flow::{Depth, Flow};
use super::builder::Builder;
use super::layout::Layout;
use super::op::Op;
use super::ssa::{Program, Value};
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
    /// The pointers through which it may assign: expressions of its own function, and private variables.
    pointers: Vec<Handle<Expression>>,
    privates: Vec<Handle<naga::GlobalVariable>>,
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
    module: &'a Module,
    table: &'a [u32],
    layout: &'a mut Layout,
    /// How often the statement being lowered is thought to run, for each pass of the loops of unknown length.
    heat: u64,
    flow: Flow,
    frame: Frame<'a>,
    /// The module's constant expressions, and pointers to its private variables.
    constants: Vec<Item>,
    privates: Vec<Item>,
    summaries: Vec<Rc<Summary>>,
}

/// The program that the function `entry` of `module` stands for.
pub(super) fn lower(module: &Module, entry: &str, kernel: &Kernel, layout: &mut Layout) -> Result<Program> {
    let mut lowering = Lowering {
        module,
        table: &kernel.table,
        layout,
        heat: 1,
        flow: Flow::new(Builder::new(kernel.precision)),
        frame: Frame::new(&module.global_expressions, Vec::new()),
        constants: vec![Item::Unknown; module.global_expressions.len()],
        privates: Vec::new(),
        summaries: Vec::new(),
    };
    for (_, global) in module.global_variables.iter() {
        if global.space != naga::AddressSpace::Private {
            return Err(unsupported("module variables other than `var<private>`"));
        }
        let initial = global.init.map(|init| lowering.constant(init)).transpose()?;
        let pointer = lowering.declare(global.ty, initial)?;
        lowering.privates.push(pointer);
    }
    // naga puts each function after those that it calls.
    for (_, function) in module.functions.iter() {
        let mut summary = Summary::default();
        lowering.summarise(&function.body, &mut summary);
        summary.privates.extend(summary.pointers.drain(..).filter_map(|pointer| {
            if let Expression::GlobalVariable(global) = function.expressions[root(&function.expressions, pointer)] {
                return Some(global);
            }
            None
        }));
        summary.privates.sort_unstable();
        summary.privates.dedup();
        lowering.summaries.push(Rc::new(summary));
    }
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
    fn summarise(&self, block: &Block, summary: &mut Summary) {
        for statement in block {
            let before = summary.weight;
            match statement {
                Statement::Emit(range) => summary.weight += range.clone().count() as u64,
                Statement::Block(inner) => self.summarise(inner, summary),
                Statement::If { accept, reject, .. } => {
                    [accept, reject].iter().for_each(|arm| self.summarise(arm, summary))
                }
                Statement::Switch { cases, .. } => cases.iter().for_each(|case| self.summarise(&case.body, summary)),
                Statement::Loop { body, continuing, .. } => {
                    [body, continuing].iter().for_each(|part| self.summarise(part, summary));
                    summary.weight += 3 * (summary.weight - before);
                }
                Statement::Store { pointer, .. } => summary.pointers.push(*pointer),
                Statement::Call { function, arguments, .. } => {
                    let parameters = &self.module.functions[*function].arguments;
                    let is_pointer = |ty| matches!(self.module.types[ty].inner, naga::TypeInner::Pointer { .. });
                    summary
                        .pointers
                        .extend(arguments.iter().zip(parameters).filter(|(_, p)| is_pointer(p.ty)).map(|(a, _)| a));
                    let callee = &self.summaries[function.index()];
                    summary.privates.extend(&callee.privates);
                    summary.weight += callee.weight + 1;
                }
                _ => {}
            }
            summary.weight = summary.weight.min(u32::MAX.into());
        }
    }

    fn call_named(&mut self, name: &str, arguments: Vec<Item>) -> Result<Item> {
        let found = self.module.functions.iter().find(|(_, function)| function.name.as_deref() == Some(name));
        self.call(found.ok_or_else(|| invalid(format!("there is no `fn {name}`")))?.1, arguments)
    }

    fn call(&mut self, function: &'a Function, arguments: Vec<Item>) -> Result<Item> {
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
                let value = self.call(&self.module.functions[*function], arguments)?;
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
