//! CmdStan's nested arguments: reading them, looking them up, and repeating them as text and as JSON.
//!
//! `arguments.txt` is the tree. A line has a name, and unless that is a group, a [`Kind`] and a default.

use std::str::FromStr;

use serde::Deserialize;
use serde_json::{Value, json};

use crate::error::{Error, Result};

pub const TREE: &str = include_str!("arguments.txt");
const INDENT: usize = 2;

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Kind {
    Group,
    /// Its value is one of the groups under it.
    Choice,
    Flag,
    Text,
    Natural,
    Count,
    /// A natural number, or -1 to leave it open.
    Optional,
    Positive,
    Size,
    Fraction,
}

struct Argument {
    name: &'static str,
    kind: Kind,
    parent: Option<usize>,
    value: String,
    is_given: bool,
}

/// The whole tree, parents first, with the values that were given.
pub struct Arguments(Vec<Argument>);

impl Arguments {
    fn defaults() -> Self {
        let mut all = Vec::new();
        let mut ancestors = Vec::new();
        for line in TREE.lines() {
            ancestors.truncate((line.len() - line.trim_start().len()) / INDENT);
            let mut words = line.split_whitespace();
            let name = words.next().unwrap_or_default();
            let kind = serde_json::from_value(words.next().unwrap_or("group").into()).expect("the tree's kinds exist");
            let value = words.next().unwrap_or_default().into();
            all.push(Argument { name, kind, parent: ancestors.last().copied(), value, is_given: false });
            ancestors.push(all.len() - 1);
        }
        Self(all)
    }

    /// A word belongs to the innermost open group that has its name, and closes those inside that one.
    pub fn parse(words: &[String]) -> Result<Self> {
        let mut tree = Self::defaults();
        let mut open: Vec<Option<usize>> = vec![None];
        for word in words {
            let (name, value) = word.split_once('=').map_or((&word[..], None), |(name, value)| (name, Some(value)));
            let found =
                open.iter().enumerate().rev().find_map(|(depth, &group)| Some((depth, tree.child(group, name)?)));
            let (depth, at, value) = match found {
                Some((depth, at)) => (depth, at, value),
                // `sample` is short for `method=sample`, and the method is the first argument of the tree.
                None if value.is_none() && tree.child(Some(0), name).is_some() => (0, 0, Some(name)),
                None => return Err(tree.misplaced(word, name)),
            };
            open.truncate(depth + 1);
            open.extend(tree.give(at, value)?.map(Some));
        }
        if tree.0[0].is_given { Ok(tree) } else { Err(Error::Settings("A method must be specified!".into())) }
    }

    /// Sets an argument, and returns the group that this opens, if any.
    fn give(&mut self, at: usize, value: Option<&str>) -> Result<Option<usize>> {
        let Argument { name, kind, .. } = self.0[at];
        let text = value.unwrap_or_default();
        let whole = |least: i64| text.parse::<i64>().is_ok_and(|number| (least..=u32::MAX.into()).contains(&number));
        let real = text.parse::<f64>().ok().filter(|number| number.is_finite());
        let choices = self.children(Some(at)).map(|child| self.0[child].name).collect::<Vec<_>>().join(", ");
        let (is_valid, valid) = match kind {
            Kind::Group => (value.is_none(), "none, since it opens a group"),
            Kind::Choice => (self.child(Some(at), text).is_some(), &choices[..]),
            Kind::Flag => (["0", "1", "false", "true"].contains(&text), "0, 1, false, true"),
            Kind::Text => (value.is_some(), "any text, after ="),
            Kind::Natural => (whole(0), "whole numbers from 0"),
            Kind::Count => (whole(1), "whole numbers from 1"),
            Kind::Optional => (whole(-1), "whole numbers from 0 to 4294967295, or -1"),
            Kind::Positive => (real.is_some_and(|number| number > 0.0), "numbers over 0"),
            Kind::Size => (real.is_some_and(|number| number >= 0.0), "numbers from 0"),
            Kind::Fraction => (real.is_some_and(|number| (0.0..=1.0).contains(&number)), "numbers from 0 to 1"),
        };
        if !is_valid {
            return Err(Error::Settings(format!("{text} is not a valid value for \"{name}\". Valid values: {valid}")));
        }
        let argument = &mut self.0[at];
        if kind == Kind::Choice && argument.is_given && argument.value != text {
            return Err(Error::Settings(format!("{name} is given twice, as {} and as {text}", argument.value)));
        }
        argument.value = if kind == Kind::Flag { matches!(text, "1" | "true").to_string() } else { text.into() };
        argument.is_given = true;
        Ok(if kind == Kind::Choice { self.child(Some(at), text) } else { Some(at).filter(|_| kind == Kind::Group) })
    }

    fn misplaced(&self, word: &str, name: &str) -> Error {
        let places = (0..self.0.len()).filter(|&at| self.0[at].name == name);
        let places: String = places.map(|at| format!("\n  It can follow: {}", self.opening(at))).collect();
        Error::Settings(format!("{word} is either mistyped or misplaced.{places}"))
    }

    /// The words that open the groups around an argument.
    fn opening(&self, at: usize) -> String {
        let Some(parent) = self.0[at].parent else { return String::new() };
        let Argument { name, kind, .. } = self.0[parent];
        format!("{}{name}{}", self.opening(parent), if kind == Kind::Choice { '=' } else { ' ' })
    }

    fn children(&self, parent: Option<usize>) -> impl Iterator<Item = usize> {
        (0..self.0.len()).filter(move |&at| self.0[at].parent == parent)
    }

    fn child(&self, parent: Option<usize>, name: &str) -> Option<usize> {
        self.children(parent).find(|&at| self.0[at].name == name)
    }

    /// Whether it lies under the choices that were made. OpenCL's group counts only if it was given.
    fn applies(&self, at: usize) -> bool {
        let Argument { name, parent, is_given, .. } = self.0[at];
        parent.map_or(name != "opencl" || is_given, |parent| {
            self.applies(parent) && (self.0[parent].kind != Kind::Choice || self.0[parent].value == name)
        })
    }

    /// The first argument that applies, and is called `name` or `GROUP name`.
    fn find(&self, name: &str) -> Option<&Argument> {
        let (group, name) = name.split_once(' ').map_or((None, name), |(group, name)| (Some(group), name));
        let is_in_group = |at: usize| group.is_none() || self.0[at].parent.map(|parent| self.0[parent].name) == group;
        let at = (0..self.0.len()).find(|&at| self.0[at].name == name && is_in_group(at) && self.applies(at))?;
        Some(&self.0[at])
    }

    /// Its value; empty if it does not apply.
    pub fn text(&self, name: &str) -> &str {
        self.find(name).map_or("", |argument| &argument.value)
    }

    /// Its value as a number or a flag; zero if it does not apply.
    pub fn get<T: FromStr + Default>(&self, name: &str) -> T {
        self.text(name).parse().unwrap_or_default()
    }

    /// Its value, if one was given. The -1 that leaves a natural number open is none.
    pub fn given<T: FromStr>(&self, name: &str) -> Option<T> {
        self.find(name).filter(|argument| argument.is_given)?.value.parse().ok()
    }

    /// Changes the value that is repeated for an argument.
    pub fn settle(&mut self, name: &str, value: impl ToString) {
        self.0.iter_mut().filter(|argument| argument.name == name).for_each(|found| found.value = value.to_string());
    }

    /// The lines in which CmdStan repeats its arguments.
    pub fn lines(&self) -> Vec<String> {
        let line = |at: usize| {
            let Argument { name, kind, value, is_given, parent } = &self.0[at];
            let indent = " ".repeat(INDENT * std::iter::successors(*parent, |&at| self.0[at].parent).count());
            let value = match &value[..] {
                // rstan reads this one as a number.
                _ if *name == "save_warmup" => u8::from(value == "true").to_string(),
                _ => value.replace(char::is_control, " "),
            };
            match kind {
                Kind::Group => format!("{indent}{name}"),
                _ => format!("{indent}{name} = {value}{}", if *is_given { "" } else { " (Default)" }),
            }
        };
        self.shown().map(line).collect()
    }

    /// The arguments that apply, less groups with nothing in them.
    fn shown(&self) -> impl Iterator<Item = usize> {
        let is_empty = |at: usize| self.0[at].kind == Kind::Group && self.children(Some(at)).next().is_none();
        (0..self.0.len()).filter(move |&at| self.applies(at) && !is_empty(at))
    }

    /// The arguments under `parent`, as in CmdStan's file of its configuration.
    pub fn json(&self, parent: Option<usize>) -> serde_json::Map<String, Value> {
        let entry = |at: usize| {
            let Argument { name, kind, value, .. } = &self.0[at];
            let value = match kind {
                Kind::Group => self.json(Some(at)).into(),
                Kind::Choice => [("value".into(), json!(value))].into_iter().chain(self.json(Some(at))).collect(),
                Kind::Text => json!(value),
                Kind::Flag => json!(value == "true"),
                Kind::Natural | Kind::Count | Kind::Optional => json!(value.parse::<i64>().ok()),
                Kind::Positive | Kind::Size | Kind::Fraction => json!(value.parse::<f64>().ok()),
            };
            (name.to_string(), value)
        };
        self.shown().filter(|&at| self.0[at].parent == parent).map(entry).collect()
    }
}
