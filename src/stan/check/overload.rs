//! Chooses among a function's overloads: the one that needs the fewest promotions.

use super::{Checker, ends_with_any, is_density};
use crate::stan::Type;
use crate::stan::ast::{Callee, Expr, ExprKind};
use crate::stan::signatures::{self, Form, Pattern, Shape};
use crate::stan::syntax::{Argument, Function};

/// An overload that takes the arguments.
pub(super) struct Match {
    /// The user function, or none for the library's.
    pub user: Option<usize>,
    pub promotions: usize,
    /// The type that each argument becomes.
    pub wanted: Vec<Type>,
    /// For each argument that names a function, its position and the overload that is meant.
    pub callbacks: Vec<(usize, usize)>,
    pub returns: Type,
}

/// Why an overload does not take the arguments. Of several, the greatest says the most.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Mismatch {
    Count,
    /// The argument at this position has the wrong type.
    Type(usize),
    /// The argument at this position must be data.
    NotData(usize),
    Ambiguous,
}

type Outcome = Result<Match, Mismatch>;

/// The match with the fewest promotions. If `unique`, a tie is a mistake; otherwise the first wins.
fn best(outcomes: impl Iterator<Item = Outcome>, unique: bool) -> Outcome {
    let (mut best, mut tied): (Outcome, _) = (Err(Mismatch::Count), false);
    for outcome in outcomes {
        match (&best, &outcome) {
            (Ok(old), Ok(new)) if new.promotions >= old.promotions => tied |= new.promotions == old.promotions,
            (_, Ok(_)) => (best, tied) = (outcome, false),
            (Err(old), Err(new)) if new > old => best = outcome,
            _ => {}
        }
    }
    if tied && unique { Err(Mismatch::Ambiguous) } else { best }
}

pub(super) fn is_forwarded(pattern: &Pattern) -> bool {
    matches!(pattern, Pattern::Forwarded | Pattern::ForwardedTuple { .. })
}

/// The option that a type reaches with the fewest promotions, and their number.
fn closest<'s>(options: &'s [Shape], open: usize, given: &Type) -> Option<(usize, &'s Shape)> {
    let (element, dimensions) = given.peel();
    let options = options.iter().filter(|option| option.depth(open) == dimensions);
    options.filter_map(|option| Some((element.promotions(&option.element)?, option))).min_by_key(|&(count, _)| count)
}

/// The numbers of open dimensions worth trying. No form adds more than three to them.
fn open_depths<'t>(form: &Form, types: impl Iterator<Item = &'t Type>) -> std::ops::RangeInclusive<usize> {
    let deepest = if form.open { types.map(|ty| ty.peel().1).max().unwrap_or(0) } else { 0 };
    if form.arguments.iter().any(is_forwarded) { 0..=deepest } else { deepest.saturating_sub(3)..=deepest }
}

/// Whether a function's arguments start with exactly these, and are marked `data` only where they are given data.
fn starts_with(function: &Function, patterns: &[Pattern], open: usize) -> bool {
    let fits = |(pattern, argument): (&Pattern, &Argument)| {
        matches!(pattern, Pattern::Value { options, data_only }
            if closest(options, open, &argument.ty).is_some_and(|(promotions, _)| promotions == 0)
                && (*data_only || !argument.data_only || argument.ty.is_discrete()))
    };
    function.arguments.len() >= patterns.len() && patterns.iter().zip(&function.arguments).all(fits)
}

/// Whether the library has a function of the same name and argument types.
pub(super) fn in_library(function: &Function) -> bool {
    let mut forms = signatures::forms(function.name.text).iter();
    forms.any(|form| {
        let mut depths = open_depths(form, function.arguments.iter().map(|argument| &argument.ty));
        form.arguments.len() == function.arguments.len()
            && depths.any(|open| starts_with(function, &form.arguments, open))
    })
}

/// One attempt to match a form of a library function.
struct Attempt<'c, 'a> {
    checker: &'c Checker<'a>,
    name: &'c str,
    arguments: &'c [Expr],
    open: usize,
}

impl Match {
    fn new() -> Self {
        Match { user: None, promotions: 0, wanted: Vec::new(), callbacks: Vec::new(), returns: Type::Void }
    }

    /// Takes the next argument as a value of type `wanted`.
    fn take(mut self, arguments: &[Expr], wanted: Type, is_allowed: impl FnOnce(&Expr) -> bool) -> Outcome {
        let position = self.wanted.len();
        let argument = arguments.get(position).ok_or(Mismatch::Count)?;
        self.promotions += argument.ty.promotions(&wanted).ok_or(Mismatch::Type(position))?;
        self.wanted.push(wanted);
        if is_allowed(argument) { Ok(self) } else { Err(Mismatch::NotData(position)) }
    }
}

impl<'a> Attempt<'_, 'a> {
    /// Matches the remaining patterns. `further` holds the arguments that the last callback has still to be given.
    fn rest(&self, patterns: &[Pattern], found: Match, further: &'a [Argument<'a>]) -> Outcome {
        let (checker, position) = (self.checker, found.wanted.len());
        let Some((pattern, patterns)) = patterns.split_first() else {
            return if position == self.arguments.len() { Ok(found) } else { Err(Mismatch::Count) };
        };
        let next = self.arguments.get(position).ok_or(Mismatch::Count);
        let found = match pattern {
            Pattern::Value { options, data_only } => {
                let (_, option) = closest(options, self.open, &next?.ty).ok_or(Mismatch::Type(position))?;
                found.take(self.arguments, option.with(self.open), |value| !data_only || checker.is_data(value))?
            }
            Pattern::Forwarded => checker.take_all(found, self.arguments, further)?,
            Pattern::ForwardedTuple { data_only } => {
                let wanted = Type::Tuple(further.iter().map(|argument| argument.ty.clone()).collect());
                found.take(self.arguments, wanted, |tuple| {
                    (0..further.len())
                        .all(|field| !(*data_only || further[field].data_only) || checker.is_data_field(tuple, field))
                })?
            }
            Pattern::Callback { arguments, forwards, returns } => {
                let ExprKind::Function(Callee::User(first)) = next?.kind else { return Err(Mismatch::Type(position)) };
                let name = checker.functions[first].name.text;
                let has_effects = ends_with_any(name, &["_rng", "_lp", "_jacobian"]);
                let allowed = !has_effects && (!is_density(name) || self.name.starts_with("reduce_sum"));
                let overloads = checker.overloads[name].iter().map(|&index| {
                    let function = checker.functions[index];
                    let counted = *forwards || function.arguments.len() == arguments.len();
                    if !(allowed
                        && counted
                        && function.returns == returns.with(0)
                        && starts_with(function, arguments, self.open))
                    {
                        return Err(Mismatch::Type(position));
                    }
                    let wanted = [&found.wanted[..], &[Type::Function]].concat();
                    let callbacks = [&found.callbacks[..], &[(position, index)]].concat();
                    let found = Match { wanted, callbacks, promotions: found.promotions, ..Match::new() };
                    // A wrong count says more here than another form's wrong callback.
                    self.rest(patterns, found, &function.arguments[arguments.len()..]).map_err(|mismatch| {
                        mismatch.max(Mismatch::Type(self.arguments.len() * usize::from(mismatch == Mismatch::Count)))
                    })
                });
                return best(overloads, true);
            }
        };
        self.rest(patterns, found, further)
    }
}

impl Checker<'_> {
    fn take_all(&self, found: Match, arguments: &[Expr], declared: &[Argument]) -> Outcome {
        declared.iter().try_fold(found, |found, argument| {
            found.take(arguments, argument.ty.clone(), |value| !argument.data_only || self.is_data(value))
        })
    }

    pub(super) fn match_library(&self, name: &str, arguments: &[Expr]) -> Outcome {
        let counted = |form: &&Form| form.arguments.len() == arguments.len() || form.arguments.iter().any(is_forwarded);
        let attempts = signatures::forms(name).iter().filter(counted).flat_map(|form| {
            open_depths(form, arguments.iter().map(|argument| &argument.ty)).map(move |open| {
                let found =
                    Attempt { checker: self, name, arguments, open }.rest(&form.arguments, Match::new(), &[])?;
                let broadcast = form.broadcasts && !found.wanted.iter().all(Type::is_scalar);
                Ok(Match { returns: form.returns.with(open).array(broadcast.into()), ..found })
            })
        });
        best(attempts, false)
    }

    /// The best overload among the user's functions and the library's.
    pub(super) fn match_function(&self, name: &str, arguments: &[Expr]) -> Outcome {
        let users = self.overloads.get(name).into_iter().flatten().map(|&index| {
            let function = self.functions[index];
            if function.arguments.len() != arguments.len() {
                return Err(Mismatch::Count);
            }
            let found = self.take_all(Match::new(), arguments, &function.arguments)?;
            Ok(Match { user: Some(index), returns: function.returns.clone(), ..found })
        });
        let library = (!self.hidden.contains(&name)).then(|| self.match_library(name, arguments));
        best(users.chain(library), true)
    }
}
