//! A checked Stan program, in the form that a tree-walking interpreter wants.
//!
//! What the checker guarantees:
//! - A variable is a [`Slot`] of the current frame. Each function has a frame, and the blocks share one. Every
//!   declaration has a slot of its own.
//! - A call names one user function, or one library function whose overload follows from the argument types.
//! - Wherever a real is wanted (operands, arguments, assignments, returns, bounds, elements, the arms of `?:`), an
//!   int has been wrapped in [`ExprKind::Promote`]. An int that remains is meant as an int.
//! - Expressions and statements draw their `id` from one sequence, `0..Program::node_count`.
//! - The tree is at most [`MAX_DEPTH`](super::MAX_DEPTH) levels deep, not counting promotions.

use super::{OlderSyntax, Sources, Span, Type};

/// The index of a variable in its frame.
pub type Slot = usize;

/// A whole program. A block that is absent is empty.
#[derive(Debug, Default)]
pub struct Program {
    /// The text, for messages.
    pub sources: Sources,
    /// User functions, indexed by [`Callee::User`].
    pub functions: Vec<Function>,
    /// The distinct library functions called, indexed by [`Callee::Library`].
    pub library: Vec<LibraryFunction>,
    /// The `data` block: declarations only.
    pub data: Vec<Statement>,
    /// The `transformed data` block.
    pub transformed_data: Vec<Statement>,
    /// The `parameters` block: declarations only. Ints, and arrays of ints, have both bounds.
    pub parameters: Vec<Statement>,
    /// The `transformed parameters` block.
    pub transformed_parameters: Vec<Statement>,
    /// The `model` block.
    pub model: Vec<Statement>,
    /// The `generated quantities` block.
    pub generated_quantities: Vec<Statement>,
    /// The name of each slot in the frame that the blocks share.
    pub slots: Vec<String>,
    /// One more than the largest `id`.
    pub node_count: u32,
    /// The removed syntax that it was written with.
    pub(super) older: OlderSyntax,
}

/// The variables that a block declares at its top level, in order.
pub fn declarations(block: &[Statement]) -> impl Iterator<Item = &Declaration> {
    block.iter().filter_map(|statement| match &statement.kind {
        StatementKind::Declare(declaration) => Some(&**declaration),
        _ => None,
    })
}

/// A user-defined function.
#[derive(Debug)]
pub struct Function {
    /// Its name, suffix included.
    pub name: String,
    /// Where its name stands.
    pub span: Span,
    /// The argument types. Argument `i` is slot `i`.
    pub arguments: Vec<Type>,
    /// What it returns, or [`Type::Void`].
    pub returns: Type,
    /// Its statements.
    pub body: Vec<Statement>,
    /// The name of each slot in its frame.
    pub slots: Vec<String>,
}

/// A function of Stan's library that the program uses.
#[derive(Debug)]
pub struct LibraryFunction {
    /// Its name. `_lupdf` and `_lupmf` are spelled `_lpdf` and `_lpmf`: see [`Call::unnormalized`].
    pub name: String,
    /// Its first use.
    pub span: Span,
}

/// An expression with its type.
#[derive(Debug)]
pub struct Expr {
    /// Unique in the program.
    pub id: u32,
    /// Where it stands.
    pub span: Span,
    /// Its type.
    pub ty: Type,
    /// What it computes.
    pub kind: ExprKind,
}

/// The kinds of expression.
#[derive(Debug)]
pub enum ExprKind {
    /// An int literal.
    Int(i32),
    /// A real literal.
    Real(f64),
    /// An imaginary literal, such as `2i`.
    Imaginary(f64),
    /// A variable.
    Variable(Slot),
    /// A function passed by name to a higher-order library function.
    Function(Callee),
    /// `target()`.
    Target,
    /// Converts the operand to this expression's type, element by element through arrays and tuples.
    Promote(Box<Expr>),
    /// A prefix or postfix operator. Unary plus is dropped.
    Unary(UnaryOperator, Box<Expr>),
    /// An infix operator.
    Binary(BinaryOperator, Box<Expr>, Box<Expr>),
    /// `condition ? then : otherwise`.
    Conditional(Box<Expr>, Box<Expr>, Box<Expr>),
    /// A call.
    Call(Call),
    /// `{a, b}`.
    Array(Vec<Expr>),
    /// `[a, b]`: a row vector of scalars, or a matrix of row vectors.
    Row(Vec<Expr>),
    /// `(a, b)`.
    Tuple(Vec<Expr>),
    /// `x[i, j]`. There may be fewer indices than dimensions.
    Index(Box<Expr>, Vec<Index>),
    /// `x.1`, with the position counted from zero.
    Field(Box<Expr>, usize),
}

/// An operator with one operand.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnaryOperator {
    /// `-x`
    Negate,
    /// `!x`
    Not,
    /// `x'`
    Transpose,
}

/// An operator with two operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum BinaryOperator {
    /// `+`
    Add,
    /// `-`
    Subtract,
    /// `*`
    Multiply,
    /// `/`, which truncates when both operands are ints.
    Divide,
    /// `%/%`
    IntDivide,
    /// `%`
    Modulo,
    /// `\`
    LeftDivide,
    /// `.*`
    ElementMultiply,
    /// `./`
    ElementDivide,
    /// `^`
    Power,
    /// `.^`
    ElementPower,
    /// `||`, which skips its right operand if it can.
    Or,
    /// `&&`, which skips its right operand if it can.
    And,
    /// `==`
    Equal,
    /// `!=`
    NotEqual,
    /// `<`
    Less,
    /// `<=`
    LessOrEqual,
    /// `>`
    Greater,
    /// `>=`
    GreaterOrEqual,
}

/// The function that a call runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Callee {
    /// An index into [`Program::functions`].
    User(usize),
    /// An index into [`Program::library`].
    Library(usize),
}

/// A call. For a density, the outcome is the first argument.
#[derive(Debug)]
pub struct Call {
    /// The function.
    pub callee: Callee,
    /// Its arguments.
    pub arguments: Vec<Expr>,
    /// Whether constants may be dropped: it was written with `~`, `_lupdf` or `_lupmf`, or is `reduce_sum` of such
    /// a function. Inside a user density that was itself called normalised, they must be kept all the same.
    pub unnormalized: bool,
}

/// One index, counted from one.
#[derive(Debug)]
pub enum Index {
    /// An int, which removes a dimension.
    Single(Expr),
    /// An array of ints.
    Multiple(Expr),
    /// `a:b`, inclusive; either end may be left out.
    Range(Option<Expr>, Option<Expr>),
}

/// A statement.
#[derive(Debug)]
pub struct Statement {
    /// Unique in the program.
    pub id: u32,
    /// Where it stands.
    pub span: Span,
    /// What it does.
    pub kind: StatementKind,
}

/// The kinds of statement. Empty statements are dropped, and `profile` is a plain block.
#[derive(Debug)]
pub enum StatementKind {
    /// Declares one variable; `real a, b;` becomes two of these.
    Declare(Box<Declaration>),
    /// `place = value`, or with an operator, `place += value` and the like. There the place's type and the
    /// value's type are operand types of the operator, and the result has the place's type.
    Assign(Place, Option<BinaryOperator>, Expr),
    /// `(a, b) = value`.
    Unpack(Vec<Pattern>, Expr),
    /// A call to a void function.
    Call(Call),
    /// `target += value`; a container is summed.
    Target(Expr),
    /// `jacobian += value`; a container is summed.
    Jacobian(Expr),
    /// `y ~ family(...)`, as a call to its density.
    Tilde(Call, Option<Box<Truncation>>),
    /// `if`, with its two branches.
    If(Expr, Vec<Statement>, Vec<Statement>),
    /// `while`.
    While(Expr, Vec<Statement>),
    /// `for (slot in from:to)`.
    For(Slot, Expr, Expr, Vec<Statement>),
    /// `for (slot in container)`; a matrix is visited row by row, as CmdStan does.
    ForEach(Slot, Expr, Vec<Statement>),
    /// `{ ... }`.
    Block(Vec<Statement>),
    /// `break`.
    Break,
    /// `continue`.
    Continue,
    /// `return`.
    Return(Option<Expr>),
    /// `print`.
    Print(Vec<Printable>),
    /// `reject`.
    Reject(Vec<Printable>),
    /// `fatal_error`.
    FatalError(Vec<Printable>),
}

/// An argument of `print`, `reject` or `fatal_error`.
#[derive(Debug)]
pub enum Printable {
    /// A string literal, without its quotes.
    Text(String),
    /// An expression.
    Value(Expr),
}

/// A variable, or a part of one, that is assigned to.
#[derive(Debug)]
pub struct Place {
    /// Where it stands.
    pub span: Span,
    /// The variable.
    pub slot: Slot,
    /// The way to the part. `x[i][j]` is merged into `x[i, j]`, and only the last step has indices that are not single.
    pub path: Vec<Access>,
    /// The type of the part.
    pub ty: Type,
}

/// One step into a container.
#[derive(Debug)]
pub enum Access {
    /// `[i, j]`.
    Index(Vec<Index>),
    /// `.1`, counted from zero.
    Field(usize),
}

/// What receives one element of a tuple that is unpacked.
#[derive(Debug)]
pub enum Pattern {
    /// A place.
    Place(Place),
    /// A nested list.
    Tuple(Vec<Pattern>),
}

/// `T[lower, upper]`, with at least one bound. The functions take a bound, then the density's arguments after the outcome.
#[derive(Debug)]
pub struct Truncation {
    /// The lower bound: an int if the outcome is one, else a real.
    pub lower: Option<Expr>,
    /// The upper bound, likewise.
    pub upper: Option<Expr>,
    /// The log cdf; present if there is an upper bound.
    pub log_cdf: Option<Callee>,
    /// The log complementary cdf; present if there is only a lower bound, or both bounds and the library's cdfs.
    pub log_ccdf: Option<Callee>,
}

/// The declaration of one variable.
#[derive(Debug)]
pub struct Declaration {
    /// Its name.
    pub name: String,
    /// Where its name stands.
    pub span: Span,
    /// Its slot.
    pub slot: Slot,
    /// Its type.
    pub ty: Type,
    /// Its sizes and constraints.
    pub sized: SizedType,
    /// Its initial value.
    pub value: Option<Expr>,
}

/// A type as declared, with sizes and constraints. Before checking, `E` is an unchecked expression.
#[derive(Debug)]
pub enum SizedType<E = Expr> {
    /// A scalar (no sizes), a vector (one) or a matrix (two, even for `cov_matrix[K]`).
    Basic(Type, Vec<E>, Constraint<E>),
    /// An array with its sizes, outermost first. The element is never an array.
    Array(Vec<E>, Box<SizedType<E>>),
    /// A tuple.
    Tuple(Vec<SizedType<E>>),
}

/// A constraint. A bound, offset or multiplier is a scalar, or has the type of the whole variable with its array
/// dimensions (inside a tuple: of that field). Outside `parameters`, an array of ints may have a real as a bound.
#[derive(Debug)]
pub enum Constraint<E = Expr> {
    /// No constraint.
    None,
    /// `<lower=, upper=>`, with at least one.
    Bounds(Option<E>, Option<E>),
    /// `<offset=, multiplier=>`, with at least one.
    Affine(Option<E>, Option<E>),
    /// A constraint that a type's name implies.
    Structured(Structure),
}

/// The constrained vector and matrix types.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Structure {
    /// `simplex`
    Simplex,
    /// `ordered`
    Ordered,
    /// `positive_ordered`
    PositiveOrdered,
    /// `unit_vector`
    UnitVector,
    /// `sum_to_zero_vector`
    SumToZeroVector,
    /// `sum_to_zero_matrix`
    SumToZeroMatrix,
    /// `row_stochastic_matrix`
    RowStochastic,
    /// `column_stochastic_matrix`
    ColumnStochastic,
    /// `corr_matrix`
    Correlation,
    /// `cov_matrix`
    Covariance,
    /// `cholesky_factor_corr`
    CholeskyCorrelation,
    /// `cholesky_factor_cov`
    CholeskyCovariance,
}
