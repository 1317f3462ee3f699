//! What to say about a name that is not declared.

use super::{Checker, is_density};
use crate::stan::syntax::Name;
use crate::stan::{Diagnostic, signatures};

/// The candidate that is the fewest edits from `name`, if it is close.
fn nearest<'n>(name: &str, candidates: impl Iterator<Item = &'n str>) -> Option<String> {
    let limit = (name.len() / 3).min(3);
    let lowered = name.to_lowercase();
    let comparable = candidates.filter(|candidate| candidate.len().abs_diff(name.len()) <= limit && name.len() < 100);
    let scored = comparable.map(|candidate| (strsim::osa_distance(&lowered, &candidate.to_lowercase()), candidate));
    scored.min().filter(|&(distance, _)| distance <= limit).map(|(_, best)| format!("did you mean `{best}`?"))
}

impl Checker<'_> {
    pub(super) fn is_function(&self, name: &str) -> bool {
        self.overloads.contains_key(name) || !signatures::forms(name).is_empty()
    }

    fn function_names(&self) -> impl Iterator<Item = &str> {
        self.overloads.keys().copied().chain(signatures::library_names().map(|name| -> &str { name }))
    }

    pub(super) fn unknown_variable(&self, name: Name) -> Diagnostic {
        let text = name.text;
        let help = if self.variables.iter().any(|variable| variable.name == text) {
            "it is local to a block or loop that has ended".into()
        } else if let Some(near) = nearest(text, self.declared.iter().copied()) {
            near
        } else if self.is_function(text) {
            format!("there is a function of that name: call it as `{text}(...)`")
        } else if self.function.is_some() {
            "a function sees only its arguments and its own variables".into()
        } else {
            "declare it before this line".into()
        };
        Diagnostic::new(name.span, format!("`{text}` is not declared")).with_help(help)
    }

    pub(super) fn unknown_function(&self, name: Name) -> Diagnostic {
        let text = name.text;
        let renamed = |&(old, new): &(&str, &str)| {
            text.strip_suffix(old).map(|family| [family, new].concat()).filter(|name| self.is_function(name))
        };
        let help = match [("_lpdf", "_lpmf"), ("_lpmf", "_lpdf")].iter().find_map(renamed) {
            Some(other) => Some(format!("did you mean `{other}`?")),
            None if self.visible.contains_key(text) => Some(format!("it is a variable: index it as `{text}[...]`")),
            None => nearest(text, self.function_names()),
        };
        Diagnostic { span: name.span, message: format!("there is no function `{text}`"), help }
    }

    pub(super) fn unknown_distribution(&self, name: Name) -> Diagnostic {
        let text = name.text;
        let help = match text.rsplit_once('_') {
            Some((family, "lpdf" | "lpmf" | "lupdf" | "lupmf")) => format!("drop the suffix: `~ {family}(...)`"),
            _ => {
                let densities = self.function_names().filter(|name| is_density(name));
                nearest(text, densities.map(|density| &density[..density.len() - "_lpdf".len()]))
                    .unwrap_or_else(|| format!("define `{text}_lpdf` or `{text}_lpmf` in the `functions` block"))
            }
        };
        Diagnostic::new(name.span, format!("there is no distribution `{text}`")).with_help(help)
    }
}
