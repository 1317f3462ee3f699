//! The grammar that Stan has removed. See [`crate::stan::older`].

use super::{Parser, Result, declaration};
use crate::stan::Diagnostic;
use crate::stan::ast::SizedType;
use crate::stan::lexer::Kind;
use crate::stan::older::Removed;
use crate::stan::syntax::{Expr, Name, StatementKind};

/// The keywords that came with Stan 2.26 or later.
const LATER_KEYWORDS: &str = "array column_stochastic_matrix complex complex_matrix complex_row_vector complex_vector \
    fatal_error jacobian lower multiplier offset profile row_stochastic_matrix sum_to_zero_matrix sum_to_zero_vector \
    tuple upper";

impl<'a> Parser<'a> {
    /// Lets a keyword be a name from here on, if it once could be.
    pub(super) fn reclaim(&mut self, name: Name<'a>) -> bool {
        let could = LATER_KEYWORDS.split(' ').any(|keyword| keyword == name.text);
        if could && !self.reclaimed.contains(&name.text) {
            self.reclaimed.push(name.text);
            self.older.add(Removed::KeywordAsName, name.span);
        }
        could
    }

    /// Whether the next word is a keyword that the program has declared as a name.
    pub(super) fn name_follows(&self) -> bool {
        self.reclaimed.contains(&self.peek())
    }

    /// Whether a declaration starts here. A type's keyword that is also a name starts one if another word follows.
    pub(super) fn declaration_follows(&self) -> bool {
        let word_at = |ahead: usize| self.tokens.get(self.at + ahead).is_some_and(|token| token.kind == Kind::Word);
        declaration::starts_type(self.peek()) && (!self.name_follows() || word_at(self.past_indices(1)))
    }

    /// How far ahead the first token lies that follows any `[...]` starting at `ahead`.
    fn past_indices(&self, mut ahead: usize) -> usize {
        let mut open = 0;
        loop {
            match self.peek_at(ahead) {
                "[" => open += 1,
                "" | ";" => return ahead,
                _ if open == 0 => return ahead,
                "]" => open -= 1,
                _ => {}
            }
            ahead += 1;
        }
    }

    /// Whether the two tokens that start `ahead` spell `<-`.
    fn arrow_at(&self, ahead: usize) -> bool {
        let pair = self.tokens.get(self.at + ahead..self.at + ahead + 2);
        pair.is_some_and(|pair| self.sources.text(pair[0].span.to(pair[1].span)) == "<-")
    }

    /// `place <- value`, if that comes next. `a<-1 ~ bernoulli(p)` is today's Stan.
    pub(super) fn arrow_assignment(&mut self) -> Result<Option<StatementKind<'a>>> {
        let arrow = self.past_indices(1);
        let end = || (arrow..).map(|ahead| self.peek_at(ahead)).find(|text| matches!(*text, ";" | "~" | ""));
        if !self.arrow_at(arrow) || end() == Some("~") {
            return Ok(None);
        }
        let place = self.operand(Self::indexed)?;
        self.older.add(Removed::Arrow, self.token().span);
        self.expect("<")?;
        self.expect("-")?;
        Ok(Some(StatementKind::Assign(place, None, self.expression()?)))
    }

    /// `lp__ <- lp__ + terms`, the first way of adding to the target.
    pub(super) fn log_prob_assignment(&mut self) -> Result<StatementKind<'a>> {
        let name = self.advance();
        let arrow = self.arrow_at(0) && self.eat("<") && self.eat("-");
        if !((arrow || self.eat("=")) && self.eat("lp__") && matches!(self.peek(), "+" | "-")) {
            return Err(Diagnostic::new(name.span, "`lp__` can only be added to").with_help("write `target += ...;`"));
        }
        self.older.add(Removed::LogProbVariable, name.span);
        self.bound().map(StatementKind::Target)
    }

    /// The array that `[sizes]` after a variable's name makes of its type.
    pub(super) fn sizes_after_name(&mut self, element: SizedType<Expr<'a>>) -> Result<SizedType<Expr<'a>>> {
        let open = self.advance().span;
        if !matches!(element, SizedType::Basic(..)) {
            return Err(Diagnostic::new(open, "sizes cannot follow the name of an array or a tuple")
                .with_help("write all sizes in one list before the type: `array[M, N] real y;`"));
        }
        self.older.add(Removed::ArrayBrackets, open);
        let sizes = self.list("]", Self::expression)?;
        self.reach(self.depth + sizes.len())?;
        Ok(SizedType::Array(sizes, Box::new(element)))
    }
}
