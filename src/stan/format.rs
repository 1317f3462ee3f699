//! Lays a program out afresh: a statement a line, indented by its depth. Only the space between tokens changes, so the
//! meaning cannot.

use super::lexer::{Kind, Piece, next_piece};
use super::{Program, Sources};

const INDENT: &str = "  ";
const CONSTRAINT_WORDS: [&str; 4] = ["lower", "upper", "offset", "multiplier"];
/// Words after which an expression begins.
const KEYWORDS: [&str; 6] = ["if", "else", "for", "while", "in", "return"];

/// How to lay a program out.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// Longer lines are broken after a comma or before an operator.
    pub width: usize,
    /// Whether an included file's text takes the place of its `#include`.
    pub inlines_includes: bool,
    /// Whether comments are left out.
    pub strips_comments: bool,
}

/// A token, or else a comment or an `#include`.
struct Item<'a> {
    text: &'a str,
    kind: Option<Kind>,
    /// The space before it in the source.
    gap: &'a str,
}

impl Program {
    /// Its text, laid out afresh.
    pub fn format(&self, layout: Layout) -> String {
        let items = items(&self.sources, 0, layout, &mut Vec::new());
        let mut page = Page { width: layout.width, ..Page::default() };
        for (at, item) in items.iter().enumerate() {
            match item.kind {
                Some(kind) => page.token(item, kind, &items[at + 1..]),
                None => page.remark(item),
            }
        }
        page.end_line();
        page.text
    }

    /// Whether it has this identifier or keyword, outside comments and strings.
    pub fn has_word(&self, word: &str) -> bool {
        let layout = Layout { width: 0, inlines_includes: true, strips_comments: true };
        items(&self.sources, 0, layout, &mut Vec::new()).iter().any(|item| item.text == word)
    }
}

/// The items of one file. `inlined` gathers the files that have taken the place of an `#include`.
fn items<'a>(sources: &'a Sources, file: usize, layout: Layout, inlined: &mut Vec<usize>) -> Vec<Item<'a>> {
    let source = &sources.files[file].text;
    let mut found = Vec::new();
    let mut gap_start = 0;
    let mut at = 0;
    while let Some((piece, length)) = next_piece(&source[at..]) {
        let text = &source[at..at + length];
        let gap = if gap_start == 0 && file > 0 { "\n" } else { &source[gap_start..at] };
        at += length;
        match piece {
            Piece::Blank if !text.starts_with('/') => continue,
            Piece::Blank | Piece::HashComment if layout.strips_comments => {}
            Piece::Include(name) if layout.inlines_includes => {
                let included = (1..sources.files.len()).find(|&other| sources.files[other].name == name);
                // A file of functions counts only the first time.
                if let Some(other) =
                    included.filter(|other| !(name.ends_with(".stanfunctions") && inlined.contains(other)))
                {
                    inlined.push(other);
                    found.extend(items(sources, other, layout, inlined));
                }
            }
            Piece::Token(kind) => found.push(Item { text, kind: Some(kind), gap }),
            _ => found.push(Item { text, kind: None, gap }),
        }
        gap_start = at;
    }
    found
}

/// What the last token lets follow it.
#[derive(Clone, Copy, Default, PartialEq)]
enum After {
    /// The end of a statement, or a block's brace.
    #[default]
    Statement,
    /// An opening bracket or a prefix, which the next token joins.
    Opening,
    /// An infix operator, a comma or a keyword.
    Operator,
    /// A name, a number or a closing bracket.
    Operand,
}

#[derive(Default)]
struct Page<'a> {
    width: usize,
    text: String,
    /// The current line, in parts between which it may be broken.
    parts: Vec<String>,
    /// Whether it goes on with a statement that an earlier line began.
    is_continued: bool,
    /// The blocks that were open where it began, and that are now.
    line_depth: usize,
    depth: usize,
    /// The brackets that are open in this statement; `<` for a constraint's.
    brackets: Vec<&'a str>,
    last: &'a str,
    after: After,
    /// Whether nothing more may go on this line.
    is_closed: bool,
}

impl<'a> Page<'a> {
    fn token(&mut self, item: &Item<'a>, kind: Kind, rest: &[Item]) {
        let text = item.text;
        let ahead = |count: usize| rest.get(count).map_or("", |item| item.text);
        let follows_operand = self.after == After::Operand;
        let in_constraint = self.brackets.last() == Some(&"<");
        let is_block = self.brackets.is_empty()
            && (text == "}"
                || text == "{" && (follows_operand || self.after == After::Statement || self.last == "else"));
        let (is_spaced, after) = match text {
            _ if is_block => (true, After::Statement),
            ";" => (false, After::Statement),
            "," => (false, After::Operator),
            "(" | "[" | "{" => (!follows_operand, After::Opening),
            "<" if CONSTRAINT_WORDS.contains(&ahead(0)) && ahead(1) == "=" => (false, After::Opening),
            "=" if in_constraint => (false, After::Opening),
            ">" if in_constraint => (false, After::Operand),
            ")" | "]" | "}" | "'" => (false, After::Operand),
            // The older assignment, `<-`, must stay whole.
            "-" if self.last == "<" && item.gap.is_empty() => (false, After::Operator),
            "-" | "+" | "!" if !follows_operand => (true, After::Opening),
            _ if kind == Kind::Symbol || KEYWORDS.contains(&text) => (true, After::Operator),
            // A tuple's index.
            _ => (!(follows_operand && text.starts_with('.')), After::Operand),
        };

        if is_block && text == "}" {
            self.depth = self.depth.saturating_sub(1);
        }
        let begins_statement = self.after == After::Statement && !(text == "else" && self.last == "}");
        if begins_statement || self.is_closed {
            self.begin_line(item);
        }
        let may_break = is_spaced && (self.last == "," || kind == Kind::Symbol && after == After::Operator);
        self.put(text, is_spaced && self.after != After::Opening, may_break);

        match text {
            "{" if is_block => self.depth += 1,
            "(" | "[" | "{" | "<" if after == After::Opening => self.brackets.push(text),
            ")" | "]" | "}" | ">" if after == After::Operand => _ = self.brackets.pop(),
            _ => {}
        }
        self.last = text;
        self.after = after;
    }

    /// A comment stays on the line of what it follows, if it was there.
    fn remark(&mut self, item: &Item) {
        let has_own_line = self.is_closed || self.parts.is_empty() || item.gap.contains(['\n', '\r']);
        if has_own_line {
            self.begin_line(item);
        }
        self.put(&item.text.trim_end().replace("\r\n", "\n"), true, false);
        self.is_closed = has_own_line || !item.text.starts_with("/*");
    }

    fn put(&mut self, text: &str, is_spaced: bool, may_break: bool) {
        match self.parts.last_mut() {
            Some(part) if !may_break => part.extend([if is_spaced { " " } else { "" }, text]),
            _ => self.parts.push(text.into()),
        }
    }

    /// One empty line stands for any number between statements.
    fn begin_line(&mut self, first: &Item) {
        self.end_line();
        let is_between = self.after == After::Statement;
        if is_between && first.gap.matches('\n').count() > 1 && !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line_depth = self.depth;
        self.is_continued = !is_between;
    }

    fn end_line(&mut self) {
        self.is_closed = false;
        let mut parts = std::mem::take(&mut self.parts).into_iter();
        let Some(first) = parts.next() else { return };
        let hanging = INDENT.repeat(self.line_depth + 2);
        let mut line = if self.is_continued { hanging.clone() } else { INDENT.repeat(self.line_depth) } + &first;
        for part in parts {
            if line.len() + 1 + part.len() > self.width {
                self.text.extend([&line, "\n"]);
                line = hanging.clone() + &part;
            } else {
                line.extend([" ", &part]);
            }
        }
        self.text.extend([&line, "\n"]);
    }
}
