//! A program as it was written, before names and types are resolved. It borrows from the text.

use super::ast::{BinaryOperator, SizedType, UnaryOperator};
use super::{OlderSyntax, Span, Type};

/// The blocks' headings, in the order that they must come.
pub const BLOCKS: [(&str, Block); 7] = [
    ("functions", Block::Functions),
    ("data", Block::Data),
    ("transformed data", Block::TransformedData),
    ("parameters", Block::Parameters),
    ("transformed parameters", Block::TransformedParameters),
    ("model", Block::Model),
    ("generated quantities", Block::GeneratedQuantities),
];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Block {
    #[default]
    Functions,
    Data,
    TransformedData,
    Parameters,
    TransformedParameters,
    Model,
    GeneratedQuantities,
}

impl Block {
    pub fn heading(self) -> &'static str {
        BLOCKS[self as usize].0
    }
}

#[derive(Default)]
pub struct Program<'a> {
    pub functions: Vec<Function<'a>>,
    pub blocks: Vec<(Block, Vec<Statement<'a>>)>,
    pub older: OlderSyntax,
    /// Whether it has `jacobian +=`, or calls a function of the library that does that.
    pub adjusts_jacobian: bool,
}

#[derive(Clone, Copy)]
pub struct Name<'a> {
    pub text: &'a str,
    pub span: Span,
}

pub struct Function<'a> {
    pub name: Name<'a>,
    pub returns: Type,
    pub arguments: Vec<Argument<'a>>,
    /// Absent in a forward declaration.
    pub body: Option<Vec<Statement<'a>>>,
}

pub struct Argument<'a> {
    pub name: Name<'a>,
    pub ty: Type,
    pub data_only: bool,
}

#[derive(Clone)]
pub struct Expr<'a> {
    pub span: Span,
    pub kind: ExprKind<'a>,
}

#[derive(Clone)]
pub enum ExprKind<'a> {
    Int(i32),
    Real(f64),
    Imaginary(f64),
    Name(Name<'a>),
    Target,
    Plus(Box<Expr<'a>>),
    Unary(UnaryOperator, Box<Expr<'a>>),
    /// With the operator as it was written.
    Binary(BinaryOperator, Name<'a>, Box<[Expr<'a>; 2]>),
    Conditional(Box<[Expr<'a>; 3]>),
    Call(Call<'a>),
    Array(Vec<Expr<'a>>),
    Row(Vec<Expr<'a>>),
    Tuple(Vec<Expr<'a>>),
    Index(Box<Expr<'a>>, Vec<Index<'a>>),
    /// With the position counted from one.
    Field(Box<Expr<'a>>, usize),
}

#[derive(Clone)]
pub struct Call<'a> {
    pub name: Name<'a>,
    pub arguments: Vec<Expr<'a>>,
    /// Whether `|` follows the first argument.
    pub bar: bool,
}

#[derive(Clone)]
pub enum Index<'a> {
    Value(Expr<'a>),
    Range(Option<Expr<'a>>, Option<Expr<'a>>),
}

pub struct Statement<'a> {
    pub span: Span,
    pub kind: StatementKind<'a>,
}

pub enum StatementKind<'a> {
    Empty,
    Declare(Box<SizedType<Expr<'a>>>, Vec<(Name<'a>, Option<Expr<'a>>)>),
    Assign(Expr<'a>, Option<(BinaryOperator, Name<'a>)>, Expr<'a>),
    Call(Call<'a>),
    Target(Expr<'a>),
    Jacobian(Expr<'a>),
    /// The outcome is the call's first argument; then come the bounds of a truncation.
    Tilde(Call<'a>, Option<Expr<'a>>, Option<Expr<'a>>),
    If(Expr<'a>, Box<Statement<'a>>, Option<Box<Statement<'a>>>),
    While(Expr<'a>, Box<Statement<'a>>),
    /// Over a container, or if there is a second expression, over a range.
    For(Name<'a>, Expr<'a>, Option<Expr<'a>>, Box<Statement<'a>>),
    Block(Vec<Statement<'a>>),
    Break,
    Continue,
    Return(Option<Expr<'a>>),
    /// `print`, `reject` or `fatal_error`, by its keyword.
    Message(&'a str, Vec<Printable<'a>>),
}

pub enum Printable<'a> {
    Text(&'a str),
    Value(Expr<'a>),
}
