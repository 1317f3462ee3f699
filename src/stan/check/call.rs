//! Calls and `~` statements: where each kind of function may be used, and what to say when no overload fits.

use super::overload::{Match, Mismatch};
use super::{Checker, Result, fail, is_conditional, is_unnormalized};
use crate::stan::ast::{Call, Callee, Expr, ExprKind, LibraryFunction, StatementKind, Truncation};
use crate::stan::older::Removed;
use crate::stan::syntax::{self, Block, Name};
use crate::stan::types::list;
use crate::stan::{Diagnostic, Span, Type, signatures};

/// How many signatures a message lists.
const SHOWN: usize = 6;

/// `f_lpdf` for `f_lupdf`, and `f_lpmf` for `f_lupmf`.
fn normalized(name: &str) -> String {
    match name.rsplit_once("_lu") {
        Some((family, suffix @ ("pdf" | "pmf"))) => format!("{family}_l{suffix}"),
        _ => name.to_owned(),
    }
}

impl<'a> Checker<'a> {
    pub(super) fn require_target(&self, span: Span, what: &str) -> Result<()> {
        if self.block == Block::Model || self.inside("_lp") {
            return Ok(());
        }
        fail(
            span,
            format!("{what} cannot be used here"),
            "use it in `model`, or in a function whose name ends in `_lp`",
        )
    }

    pub(super) fn require_jacobian(&self, span: Span, what: &str) -> Result<()> {
        if self.block == Block::TransformedParameters || self.inside("_jacobian") {
            return Ok(());
        }
        let help = "use it in `transformed parameters`, or in a function whose name ends in `_jacobian`";
        fail(span, format!("{what} cannot be used here"), help)
    }

    /// Checks that a function with this name's suffix may be used here.
    fn permit(&mut self, name: Name) -> Result<()> {
        let Name { text, span } = name;
        let refuse = |help| fail(span, format!("`{text}` cannot be used here"), help);
        match text.rsplit_once('_').map_or("", |(_, suffix)| suffix) {
            "jacobian" if self.is_ordinary_jacobian(name) => Ok(()),
            "rng" | "lp" | "jacobian" if self.in_global_size => refuse("compute the size in `transformed data` first"),
            "rng"
                if !matches!(self.block, Block::TransformedData | Block::GeneratedQuantities)
                    && !self.inside("_rng") =>
            {
                refuse(
                    "random numbers are drawn in `transformed data`, `generated quantities` and functions whose names end in `_rng`",
                )
            }
            "lp" if self.block != Block::TransformedParameters => self.require_target(span, &format!("`{text}`")),
            "jacobian" => self.require_jacobian(span, &format!("`{text}`")),
            "lupdf" | "lupmf" if self.block != Block::Model && !self.inside("_lpdf") && !self.inside("_lpmf") => {
                refuse("outside `model` and other densities, use the `_lpdf` or `_lpmf` form")
            }
            _ => Ok(()),
        }
    }

    /// Checks arguments, among which a function's name stands for its first overload until one is chosen.
    fn arguments(&mut self, sources: &'a [syntax::Expr<'a>]) -> Result<Vec<Expr>> {
        let check = |source: &'a syntax::Expr<'a>| {
            if let syntax::ExprKind::Name(name) = source.kind
                && !self.visible.contains_key(name.text)
                && let Some(first) = self.overloads.get(normalized(name.text).as_str()).map(|overloads| overloads[0])
            {
                if is_unnormalized(name.text) {
                    self.permit(name)?;
                }
                return self.node(source.span, Type::Function, ExprKind::Function(Callee::User(first)));
            }
            self.expression(source)
        };
        sources.iter().map(check).collect()
    }

    pub(super) fn call(&mut self, source: &'a syntax::Call<'a>, span: Span) -> Result<(Type, Call)> {
        let name = source.name;
        let function = self.renamed(source).unwrap_or_else(|| normalized(name.text));
        // A variable hides a user's function, but not the library's.
        let hidden = self.visible.contains_key(name.text) && signatures::forms(&function).is_empty();
        if hidden || !self.is_function(&function) {
            return Err(self.unknown_function(name));
        }
        if source.bar && !is_conditional(name.text) {
            return fail(span, format!("`{}` is not a probability function", name.text), "write `,` in place of `|`");
        }
        let lacks_bar = !source.bar && is_conditional(name.text) && source.arguments.len() != 1;
        if lacks_bar && name.text.ends_with("_cdf") {
            self.uses(Removed::CdfComma, name.span);
        } else if lacks_bar {
            return fail(
                span,
                format!("`{}` needs `|` after its first argument", name.text),
                format!("write `{}(y | ...)`", name.text),
            );
        }
        self.permit(name)?;
        let arguments = self.arguments(&source.arguments)?;
        let arguments = self.older_arguments(name.text, arguments)?;
        let found = self.resolve(&function, name.span, &arguments)?;
        let passes_unnormalized = found.callbacks.iter().any(|&(position, _)| {
            matches!(source.arguments[position].kind, syntax::ExprKind::Name(passed) if is_unnormalized(passed.text))
        });
        let call =
            self.apply(&function, name.span, &found, arguments, is_unnormalized(name.text) || passes_unnormalized)?;
        Ok((found.returns, call))
    }

    fn resolve(&self, name: &str, span: Span, arguments: &[Expr]) -> Result<Match> {
        self.match_function(name, arguments).map_err(|mismatch| self.explain(name, span, arguments, mismatch))
    }

    fn callee(&mut self, name: &str, span: Span, found: &Match) -> Callee {
        found.user.map(Callee::User).unwrap_or_else(|| {
            let library = &mut self.program.library;
            Callee::Library(library.iter().position(|function| function.name == name).unwrap_or_else(|| {
                library.push(LibraryFunction { name: name.to_owned(), span });
                library.len() - 1
            }))
        })
    }

    fn apply(
        &mut self,
        name: &str,
        span: Span,
        found: &Match,
        mut arguments: Vec<Expr>,
        unnormalized: bool,
    ) -> Result<Call> {
        for &(position, function) in &found.callbacks {
            arguments[position].kind = ExprKind::Function(Callee::User(function));
        }
        let promoted =
            arguments.into_iter().zip(&found.wanted).map(|(argument, wanted)| self.promote(argument, wanted));
        let arguments = promoted.collect::<Result<_>>()?;
        Ok(Call { callee: self.callee(name, span, found), arguments, unnormalized })
    }

    fn explain(&self, name: &str, span: Span, arguments: &[Expr], mismatch: Mismatch) -> Diagnostic {
        let given = list(arguments.iter().map(|argument| &argument.ty));
        let (span, message) = match mismatch {
            Mismatch::NotData(position) => {
                let message = format!("argument {} of `{name}` must be data", position + 1);
                return Diagnostic::new(arguments[position].span, message)
                    .with_help("pass data, transformed data, or a function argument that is marked `data`");
            }
            Mismatch::Ambiguous => (span, format!("several overloads fit `{name}({given})` equally well")),
            Mismatch::Type(position) if position < arguments.len() => {
                (arguments[position].span, format!("argument {} does not fit in `{name}({given})`", position + 1))
            }
            _ => (span, format!("`{name}({given})` has the wrong number of arguments")),
        };
        let of_user = |&index: &usize| {
            let function = self.functions[index];
            let arguments =
                function.arguments.iter().map(|a| format!("{}{}", if a.data_only { "data " } else { "" }, a.ty));
            format!("{} {}({})", function.returns, function.name.text, list(arguments))
        };
        let mut library: Vec<_> = signatures::forms(name).iter().collect();
        library.sort_by_key(|form| form.arguments.len() != arguments.len());
        let forms = library.iter().map(|form| format!("{name}({})", list(&form.arguments)));
        let mut forms: Vec<_> = self.overloads.get(name).into_iter().flatten().map(of_user).chain(forms).collect();
        if forms.len() > SHOWN {
            forms.splice(SHOWN.., [format!("and {} more", forms.len() - SHOWN)]);
        }
        for argument in arguments {
            if let ExprKind::Function(Callee::User(index)) = argument.kind {
                forms.push(format!("and is given {}", of_user(&index)));
            }
        }
        Diagnostic::new(span, message).with_help(format!("it is declared as\n    {}", forms.join("\n    ")))
    }

    pub(super) fn tilde(
        &mut self,
        source: &'a syntax::Call<'a>,
        bounds: [&'a Option<syntax::Expr<'a>>; 2],
        span: Span,
    ) -> Result<StatementKind> {
        self.require_target(span, "`~`")?;
        let family = source.name;
        let arguments = self.arguments(&source.arguments)?;
        let densities = ["_lpmf", "_lpdf"].map(|suffix| self.family_function(family, suffix));
        let outcomes = densities.iter().filter(|density| self.is_function(density));
        let (density, found) = outcomes
            .map(|density| (density, self.resolve(density, family.span, &arguments)))
            .min_by_key(|(_, outcome)| outcome.is_err())
            .ok_or_else(|| self.unknown_distribution(family))?;
        let mut call = self.apply(density, family.span, &found?, arguments, true)?;
        let truncation = self.truncation(family, &mut call.arguments, bounds)?;
        Ok(StatementKind::Tilde(call, truncation.map(Box::new)))
    }

    fn truncation(
        &mut self,
        family: Name,
        arguments: &mut [Expr],
        bounds: [&'a Option<syntax::Expr<'a>>; 2],
    ) -> Result<Option<Truncation>> {
        let ty = if arguments[0].ty.is_discrete() { Type::Int } else { Type::Real };
        let [lower, upper] =
            bounds.map(|bound| bound.as_ref().map(|bound| self.typed(bound, &ty, "a truncation bound")));
        let (mut lower, mut upper) = (lower.transpose()?, upper.transpose()?);
        let has_upper = upper.is_some();
        let Some(bound) = upper.as_mut().or(lower.as_mut()) else { return Ok(None) };
        // The cdfs take the bound in place of the outcome.
        std::mem::swap(bound, &mut arguments[0]);
        let [cdf, ccdf] = ["_lcdf", "_lccdf"].map(|suffix| {
            let name = self.family_function(family, suffix);
            let exact = self.match_function(&name, arguments).ok().filter(|found| found.promotions == 0);
            exact.map(|found| (name.clone(), found)).ok_or_else(|| {
                let types = list(arguments.iter().map(|argument| &argument.ty));
                Diagnostic::new(family.span, format!("`{}` cannot be truncated", family.text))
                    .with_help(format!("truncation needs the function `{name}({types})`"))
            })
        });
        std::mem::swap(bound, &mut arguments[0]);
        let (cdf, ccdf) = (cdf?, ccdf?);
        // As in Stan, a user's complementary cdf serves only a lower bound that stands alone.
        let needs_ccdf = !has_upper || lower.is_some() && cdf.1.user.is_none() && ccdf.1.user.is_none();
        let log_cdf = has_upper.then(|| self.callee(&cdf.0, family.span, &cdf.1));
        let log_ccdf = needs_ccdf.then(|| self.callee(&ccdf.0, family.span, &ccdf.1));
        Ok(Some(Truncation { lower, upper, log_cdf, log_ccdf }))
    }
}
