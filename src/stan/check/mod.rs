//! The type checker, which turns the syntax tree into the checked one. This file has scopes, blocks and functions.

mod advice;
mod assignment;
mod call;
mod declaration;
mod expression;
mod older;
mod overload;
mod statement;

use rustc_hash::FxHashMap;

use super::ast::{Expr, ExprKind, Function, Program, Slot};
use super::syntax::{self, Block, Name};
use super::{Diagnostic, MAX_NODES, OlderSyntax, Span, Type, signatures};
use statement::Exit;

type Result<T> = std::result::Result<T, Diagnostic>;

/// Resolving a call takes time in proportion to this, or to its square if functions are passed.
const MAX_OVERLOADS: usize = 256;

pub fn check(source: &syntax::Program) -> Result<Program> {
    let program = check_knowing(source, source.older.clone())?;
    // What came before the first sign of an older program was read as today's Stan.
    if program.older.is_used() && !source.older.is_used() { check_knowing(source, program.older) } else { Ok(program) }
}

fn check_knowing(source: &syntax::Program, older: OlderSyntax) -> Result<Program> {
    let mut checker = Checker { adjusts_jacobian: source.adjusts_jacobian, ..Checker::default() };
    checker.program.older = older;
    checker.declare_functions(&source.functions)?;
    for function in checker.functions.clone() {
        let function = checker.function(function)?;
        checker.program.functions.push(function);
    }
    for (block, statements) in &source.blocks {
        checker.block = *block;
        let program = match block {
            Block::Model => checker.scoped(statements)?.0,
            _ => checker.statements(statements)?.0,
        };
        *match block {
            Block::Functions | Block::Data => &mut checker.program.data,
            Block::TransformedData => &mut checker.program.transformed_data,
            Block::Parameters => &mut checker.program.parameters,
            Block::TransformedParameters => &mut checker.program.transformed_parameters,
            Block::Model => &mut checker.program.model,
            Block::GeneratedQuantities => &mut checker.program.generated_quantities,
        } = program;
    }
    checker.program.slots = checker.take_frame();
    Ok(checker.program)
}

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// Declared at the top level of a block other than `model`.
    Global,
    Local,
    Argument {
        data_only: bool,
    },
    Loop,
}

struct Variable<'a> {
    name: &'a str,
    ty: Type,
    block: Block,
    role: Role,
}

#[derive(Default)]
struct Checker<'a> {
    program: Program,
    /// The definitions, in the order of [`Program::functions`].
    functions: Vec<&'a syntax::Function<'a>>,
    overloads: FxHashMap<&'a str, Vec<usize>>,
    /// The current frame, by slot.
    variables: Vec<Variable<'a>>,
    visible: FxHashMap<&'a str, Slot>,
    /// The visible names, in the order that they were declared.
    declared: Vec<&'a str>,
    block: Block,
    function: Option<&'a syntax::Function<'a>>,
    scopes: usize,
    loops: usize,
    /// Whether we are in the size of a global variable, which must be fixed by the data.
    in_global_size: bool,
    /// The library's functions that an older program defines for itself.
    hidden: Vec<&'a str>,
    adjusts_jacobian: bool,
}

fn ends_with_any(name: &str, suffixes: &[&str]) -> bool {
    suffixes.iter().any(|suffix| name.ends_with(suffix))
}

fn is_density(name: &str) -> bool {
    ends_with_any(name, &["_lpdf", "_lpmf"])
}

fn is_unnormalized(name: &str) -> bool {
    ends_with_any(name, &["_lupdf", "_lupmf"])
}

/// Whether a call has `|` after its first argument.
fn is_conditional(name: &str) -> bool {
    is_density(name) || is_unnormalized(name) || ends_with_any(name, &["_cdf", "_lcdf", "_lccdf"])
}

fn fail<T>(span: Span, message: impl Into<String>, help: impl Into<String>) -> Result<T> {
    Err(Diagnostic::new(span, message).with_help(help))
}

impl<'a> Checker<'a> {
    fn next_id(&mut self, span: Span) -> Result<u32> {
        if self.program.node_count as usize == MAX_NODES {
            return fail(span, "the program is too long", "move numbers to a data file");
        }
        self.program.node_count += 1;
        Ok(self.program.node_count - 1)
    }

    fn node(&mut self, span: Span, ty: Type, kind: ExprKind) -> Result<Expr> {
        Ok(Expr { id: self.next_id(span)?, span, ty, kind })
    }

    fn declare(&mut self, name: Name<'a>, ty: Type, role: Role) -> Result<Slot> {
        if is_unnormalized(name.text) {
            return fail(name.span, "a variable's name cannot end in `_lupdf` or `_lupmf`", "choose another name");
        }
        let slot = self.variables.len();
        if let Some(earlier) = self.visible.insert(name.text, slot) {
            let message =
                format!("`{}` is already declared in `{}`", name.text, self.variables[earlier].block.heading());
            return fail(name.span, message, "choose another name: one variable cannot hide another");
        }
        self.variables.push(Variable { name: name.text, ty, block: self.block, role });
        self.declared.push(name.text);
        Ok(slot)
    }

    /// Runs `check`, then forgets the names that it declared.
    fn scope<T>(&mut self, check: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let outer = self.declared.len();
        self.scopes += 1;
        let result = check(self);
        self.scopes -= 1;
        for name in self.declared.drain(outer..) {
            self.visible.remove(name);
        }
        result
    }

    fn take_frame(&mut self) -> Vec<String> {
        self.variables.drain(..).map(|variable| variable.name.to_owned()).collect()
    }

    /// Whether we are in a function whose name has this suffix.
    fn inside(&self, suffix: &str) -> bool {
        self.function.is_some_and(|function| function.name.text.ends_with(suffix))
    }

    /// Lists the definitions, so that any function may call any other.
    fn declare_functions(&mut self, functions: &'a [syntax::Function<'a>]) -> Result<()> {
        for function in functions.iter().filter(|function| function.body.is_some()) {
            let name = function.name;
            check_signature(function)?;
            if self.twin(function).is_some() || self.clashes_with_library(function) {
                let message = format!("`{}` is already defined for these argument types", name.text);
                return fail(name.span, message, "rename this function, or remove it");
            }
            let overloads = self.overloads.entry(name.text).or_default();
            if overloads.len() == MAX_OVERLOADS {
                return fail(name.span, format!("a name has at most {MAX_OVERLOADS} overloads"), "rename some of them");
            }
            overloads.push(self.functions.len());
            self.functions.push(function);
        }
        for forward in functions.iter().filter(|function| function.body.is_none()) {
            let data_only =
                |function: &'a syntax::Function| function.arguments.iter().map(|argument| argument.data_only);
            if !self
                .twin(forward)
                .is_some_and(|twin| twin.returns == forward.returns && data_only(twin).eq(data_only(forward)))
            {
                let message = format!("`{}` is declared, but never defined with this signature", forward.name.text);
                return fail(forward.name.span, message, "write its body in Stan; external C++ cannot be run");
            }
        }
        Ok(())
    }

    /// The definition with the same name and argument types.
    fn twin(&self, function: &'a syntax::Function<'a>) -> Option<&'a syntax::Function<'a>> {
        let types = |function: &'a syntax::Function| function.arguments.iter().map(|argument| &argument.ty);
        let mut overloads = self.overloads.get(function.name.text)?.iter().map(|&index| self.functions[index]);
        overloads.find(|other| types(other).eq(types(function)))
    }

    fn function(&mut self, function: &'a syntax::Function<'a>) -> Result<Function> {
        self.function = Some(function);
        let (body, exit) = self.scope(|checker| {
            for argument in &function.arguments {
                checker.declare(
                    argument.name,
                    argument.ty.clone(),
                    Role::Argument { data_only: argument.data_only },
                )?;
            }
            checker.statements(function.body.as_deref().unwrap_or_default())
        })?;
        self.function = None;
        let name = function.name;
        if function.returns != Type::Void && exit != Exit::Returns {
            let message = format!("`{}` can reach its end without returning a value", name.text);
            return fail(name.span, message, "end it with `return` or `reject`");
        }
        Ok(Function {
            name: name.text.to_owned(),
            span: name.span,
            arguments: function.arguments.iter().map(|argument| argument.ty.clone()).collect(),
            returns: function.returns.clone(),
            body,
            slots: self.take_frame(),
        })
    }
}

/// Checks what a function's name implies.
fn check_signature(function: &syntax::Function) -> Result<()> {
    let Name { text: name, span } = function.name;
    let discrete = function.arguments.first().map(|outcome| !outcome.ty.any_leaf(&|leaf| *leaf != Type::Int));
    let forwards = |form: &signatures::Form| form.arguments.iter().any(overload::is_forwarded);
    if is_unnormalized(name) {
        fail(
            span,
            "a function's name cannot end in `_lupdf` or `_lupmf`",
            "define the `_lpdf` or `_lpmf`; both can then be called",
        )
    } else if signatures::forms(name).iter().any(forwards) {
        fail(span, format!("the library's `{name}` cannot be overloaded"), "choose another name")
    } else if is_conditional(name) && function.returns != Type::Real {
        fail(span, format!("`{name}` must return a real"), "its suffix makes it a probability function")
    } else if name.ends_with("_lpdf") && discrete != Some(false) {
        fail(span, format!("the first argument of `{name}` must be real-valued"), "for ints, use the suffix `_lpmf`")
    } else if name.ends_with("_lpmf") && discrete != Some(true) {
        fail(span, format!("the first argument of `{name}` must be ints"), "for reals, use the suffix `_lpdf`")
    } else {
        Ok(())
    }
}
