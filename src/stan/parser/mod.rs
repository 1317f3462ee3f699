//! A recursive-descent parser for Stan 2.39. This file has the token cursor, the blocks and the functions.

mod declaration;
mod expression;
mod older;
mod statement;

use super::lexer::{Kind, Token};
use super::syntax::{Argument, BLOCKS, Block, Function, Name, Program, Statement};
use super::{Diagnostic, MAX_DEPTH, OlderSyntax, Sources, Span, Type};

type Result<T> = std::result::Result<T, Diagnostic>;

/// Words that cannot be names, besides those of types.
fn is_keyword(word: &str) -> bool {
    const KEYWORDS: &str = "auto break continue data else export extern false fatal_error for functions generated if in \
        jacobian lower model multiplier offset parameters print profile quantities reject repeat return static struct \
        target then transformed true typedef until upper var void while";
    word.len() > 1 && (declaration::starts_type(word) || KEYWORDS.split(' ').any(|keyword| keyword == word))
}

pub fn parse<'a>(sources: &'a Sources, tokens: &'a [Token], older: OlderSyntax) -> Result<Program<'a>> {
    let mut parser = Parser { sources, tokens, at: 0, depth: 0, deepest: 0, older, reclaimed: Vec::new() };
    let mut program = Program::default();
    let mut previous = None;
    while parser.token().kind != Kind::End {
        let start = parser.token().span;
        let block = parser.heading()?;
        if let Some(previous) = previous.replace(block).filter(|&previous| previous >= block) {
            let message = format!("a `{}` block cannot follow the `{}` block", block.heading(), previous.heading());
            let order = super::types::list(BLOCKS.map(|(heading, _)| heading));
            return Err(Diagnostic::new(start, message).with_help(format!("each comes once, in this order: {order}")));
        }
        match block {
            Block::Functions => program.functions = parser.braced(Parser::function)?,
            _ => program.blocks.push((block, parser.braced(|parser| parser.top_level(block))?)),
        }
    }
    let adjusts = |pair: &[Token]| match (sources.text(pair[0].span), sources.text(pair[1].span)) {
        ("jacobian", "+=") => !parser.reclaimed.contains(&"jacobian"),
        (name, "(") => name.ends_with("_jacobian") && !super::signatures::forms(name).is_empty(),
        _ => false,
    };
    Ok(Program { adjusts_jacobian: tokens.windows(2).any(adjusts), older: parser.older, ..program })
}

struct Parser<'a> {
    sources: &'a Sources,
    tokens: &'a [Token],
    at: usize,
    /// How many constructs enclose the next token.
    depth: usize,
    /// The depth of the deepest leaf of the operand being parsed. In `a + b + c` and `a[i][j]`, each step pushes
    /// all that came before one level down.
    deepest: usize,
    older: OlderSyntax,
    /// The keywords that an older program has declared as names.
    reclaimed: Vec<&'a str>,
}

impl<'a> Parser<'a> {
    fn token(&self) -> Token {
        self.tokens[self.at]
    }

    fn peek(&self) -> &'a str {
        self.peek_at(0)
    }

    fn peek_at(&self, ahead: usize) -> &'a str {
        self.tokens.get(self.at + ahead).map_or("", |token| self.sources.text(token.span))
    }

    fn advance(&mut self) -> Name<'a> {
        let name = Name { text: self.peek(), span: self.token().span };
        self.at = (self.at + 1).min(self.tokens.len() - 1);
        name
    }

    fn eat(&mut self, text: &str) -> bool {
        let found = self.peek() == text;
        self.at += usize::from(found);
        found
    }

    fn expect(&mut self, text: &str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.expected(&format!("`{text}`"))) }
    }

    fn expected(&self, what: &str) -> Diagnostic {
        let found = match self.token().kind {
            Kind::End => "the end of the program".into(),
            _ => format!("`{}`", self.peek()),
        };
        let error = Diagnostic::new(self.token().span, format!("expected {what}, found {found}"));
        if what != "`;`" {
            return error;
        }
        // The next token is often on a later line, far from the mistake.
        let last = self.tokens[self.at.saturating_sub(1)].span;
        Diagnostic { span: Span { start: last.end, ..last }, ..error }.with_help("end the statement with `;`")
    }

    /// From `start` to the last token taken.
    fn since(&self, start: Span) -> Span {
        start.to(self.tokens[self.at.saturating_sub(1)].span)
    }

    fn name(&mut self) -> Result<Name<'a>> {
        if self.token().kind != Kind::Word {
            return Err(self.expected("a name"));
        }
        let name = self.advance();
        let reason = match name.text {
            text if text.ends_with("__") => "names that end in `__` are reserved",
            text if is_keyword(text) && !self.reclaim(name) => "it is a keyword; choose another name",
            _ => return Ok(name),
        };
        Err(Diagnostic::new(name.span, format!("`{}` cannot be a name", name.text)).with_help(reason))
    }

    /// Notes a leaf at this depth.
    fn reach(&mut self, depth: usize) -> Result<()> {
        self.deepest = self.deepest.max(depth);
        if depth > MAX_DEPTH {
            let message = format!("the program nests more than {MAX_DEPTH} levels deep");
            return Err(Diagnostic::new(self.token().span, message).with_help("split this into several statements"));
        }
        Ok(())
    }

    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.depth += 1;
        self.reach(self.depth)?;
        let result = parse(self);
        self.depth -= 1;
        result
    }

    /// One or more items, with commas between.
    fn commas<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// One or more items, then `close`.
    fn list<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let items = self.commas(item)?;
        if self.eat(close) { Ok(items) } else { Err(self.expected(&format!("`,` or `{close}`"))) }
    }

    /// Any number of items, then `close`.
    fn optional_list<T>(&mut self, close: &str, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        if self.eat(close) { Ok(Vec::new()) } else { self.list(close, item) }
    }

    /// The rest of a tuple after its first item: `, b)`, or `,)` if there is only one.
    fn tuple_after<T>(&mut self, first: T, item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.expect(",")?;
        Ok(std::iter::once(first).chain(self.optional_list(")", item)?).collect())
    }

    fn braced<T>(&mut self, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        let open = self.token().span;
        self.expect("{")?;
        let mut items = Vec::new();
        while !self.eat("}") {
            if self.token().kind == Kind::End || self.next_heading().is_some() {
                return Err(Diagnostic::new(open, "this `{` is never closed").with_help("add the missing `}`"));
            }
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// The block whose heading comes next, and the number of its words.
    fn next_heading(&self) -> Option<(Block, usize)> {
        let words = if matches!(self.peek(), "transformed" | "generated") { 2 } else { 1 };
        if self.peek_at(words) != "{" {
            return None;
        }
        let found = BLOCKS.iter().find(|(heading, _)| heading.split(' ').eq((0..words).map(|word| self.peek_at(word))));
        found.map(|&(_, block)| (block, words))
    }

    fn heading(&mut self) -> Result<Block> {
        let (block, words) = self.next_heading().ok_or_else(|| {
            let headings = super::types::list(BLOCKS.map(|(heading, _)| heading));
            self.expected("a block").with_help(format!("a block is `NAME {{ ... }}`, and is one of: {headings}"))
        })?;
        self.at += words;
        Ok(block)
    }

    fn top_level(&mut self, block: Block) -> Result<Statement<'a>> {
        let declarations_only = matches!(block, Block::Data | Block::Parameters);
        if self.declaration_follows() {
            return self.declaration(block != Block::Model, !declarations_only);
        }
        if declarations_only && self.peek() != ";" {
            let help = format!("the `{}` block holds only declarations, such as `real<lower=0> x;`", block.heading());
            return Err(self.expected("a type").with_help(help));
        }
        self.statement()
    }

    fn function(&mut self) -> Result<Function<'a>> {
        let returns = if self.eat("void") { Type::Void } else { self.unsized_type()? };
        let name = self.name()?;
        self.expect("(")?;
        let arguments = self.optional_list(")", |parser| {
            Ok(Argument { data_only: parser.eat("data"), ty: parser.unsized_type()?, name: parser.name()? })
        })?;
        let body = if self.eat(";") { None } else { Some(self.braced(Self::statement)?) };
        Ok(Function { name, returns, arguments, body })
    }
}
