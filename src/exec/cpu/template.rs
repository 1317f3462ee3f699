//! Parses a kernel as its difference from a template, which a process parses once.
//!
//! Most of a small sampler's text is the same for every model, and parsing it would be a fifth of the run. So a
//! function is *kept* from the template if it has the same text there, and all that it names has the same interface.
//! Only the rest is parsed, with the signatures of the kept functions that it calls. Lowering joins the two modules by
//! name.
//!
//! Sizes and switches differ between kernels, so the template is parsed with those constants as overrides, which naga
//! does not fold. It is parsed in f64, and serves both precisions. No kernel may declare a name that WGSL has.

use std::sync::OnceLock;

use rustc_hash::{FxHashMap, FxHashSet};

use super::PRELUDE;
use crate::exec::source::{self, Declaration, declarations, words};
use crate::exec::{ExecError, Kernel, Precision};

/// A kernel that others are much like.
pub struct Template {
    declarations: FxHashMap<String, Known>,
    /// The source to parse.
    general: String,
    module: OnceLock<Result<naga::Module, String>>,
}

/// A declaration of the template.
#[derive(Default)]
struct Known {
    text: String,
    /// The declarations that name it.
    users: Vec<String>,
    is_override: bool,
}

/// A kernel, parsed.
pub(super) struct Parsed {
    pub own: naga::Module,
    /// Any template, and those of its functions of which `own` has only the signature.
    pub template: Option<&'static naga::Module>,
    pub signatures: FxHashSet<String>,
}

impl Parsed {
    pub fn new(source: &str, template: Option<&'static Template>) -> Result<Self, ExecError> {
        let Some(template) = template else {
            return Ok(Self { own: source::parse(source)?, template: None, signatures: FxHashSet::default() });
        };
        let (difference, signatures) = template.difference(source);
        // Another thread may be parsing the template meanwhile.
        let own = source::parse(&difference)?;
        Ok(Self { own, template: Some(template.module()?), signatures })
    }
}

impl Template {
    /// The kernel must be in f64.
    pub fn new(kernel: &Kernel) -> Self {
        assert_eq!(kernel.precision, Precision::F64, "literals in f32 have lost digits");
        let source = source::assemble(kernel, &[PRELUDE, &kernel.own_exchange()], kernel.entry());
        let all = Vec::from_iter(declarations(&source));
        let known = |found: &Declaration| (found.name.into(), Known { text: found.text.into(), ..Known::default() });
        let mut declarations = FxHashMap::<String, Known>::from_iter(all.iter().map(known));
        for Declaration { name, text } in &all {
            for word in words(text) {
                if let Some(named) =
                    declarations.get_mut(word).filter(|it| it.users.last().is_none_or(|last| last != name))
                {
                    named.users.push((*name).into());
                }
            }
        }
        let mut pending =
            Vec::from_iter(all.iter().filter(|it| setting_type(it.text).is_some()).map(|it| it.name.to_owned()));
        while let Some(name) = pending.pop() {
            if let Some(known) = declarations.get_mut(&name).filter(|it| is_constant(&it.text) && !it.is_override) {
                known.is_override = true;
                pending.extend_from_slice(&known.users);
            }
        }
        let general = |found: &Declaration| match declarations[found.name].is_override {
            true => found.text.replacen("const", "override", 1),
            false => found.text.into(),
        };
        Self { general: all.iter().map(general).collect(), declarations, module: OnceLock::new() }
    }

    /// Parses it, which otherwise happens on first use. It is worth calling on a thread that would be idle.
    pub fn prepare(&self) {
        self.module().ok();
    }

    fn module(&self) -> Result<&naga::Module, ExecError> {
        let module = self.module.get_or_init(|| source::parse(&self.general).map_err(|error| error.to_string()));
        module.as_ref().map_err(|message| ExecError::InvalidShader(message.clone()))
    }

    /// What must be parsed of `source`, and the functions of which that has only the signature.
    fn difference(&self, source: &str) -> (String, FxHashSet<String>) {
        let all = Vec::from_iter(declarations(source));
        let texts = FxHashMap::from_iter(all.iter().map(|found| (found.name, found.text)));
        let affected = self.affected(&texts);
        let is_kept = |name: &str, text: &str| {
            !affected.contains(name) && self.declarations.get(name).is_some_and(|it| it.text == text && !it.is_override)
        };
        let is_signature = |name, text| is_function(text) && is_kept(name, text);
        let shown = |name, text| if is_signature(name, text) { signature(text) } else { text };

        // What has no name is a directive or an assertion.
        let fresh = all.iter().filter(|found| found.name.is_empty() || !is_kept(found.name, found.text));
        let mut pending = Vec::from_iter(fresh.map(|found| (found.name, found.text)));
        let mut needed = FxHashSet::from_iter(pending.iter().map(|(name, _)| *name));
        while let Some((name, text)) = pending.pop() {
            let named = words(shown(name, text)).filter_map(|word| Some((word, *texts.get(word)?)));
            pending.extend(named.filter(|(word, _)| needed.insert(word)));
        }

        let mut difference = String::new();
        let mut signatures = FxHashSet::default();
        for &Declaration { name, text } in all.iter().filter(|found| needed.contains(found.name)) {
            difference += shown(name, text);
            if is_signature(name, text) {
                difference += "{}";
                signatures.insert(name.into());
            }
        }
        (difference, signatures)
    }

    /// The template's declarations that name something which has another interface among these `texts`, or none.
    fn affected(&self, texts: &FxHashMap<&str, &str>) -> FxHashSet<&str> {
        let differs = |(name, known): &(&String, &Known)| {
            // A pointer has a type of its own module.
            let is_portable = !is_function(&known.text) || !signature(&known.text).contains("ptr<");
            !is_portable || texts.get(name.as_str()).is_none_or(|text| interface(text) != interface(&known.text))
        };
        let mut pending = Vec::from_iter(self.declarations.iter().filter(differs).map(|(name, _)| name.as_str()));
        let mut changed = FxHashSet::from_iter(pending.iter().copied());
        let mut affected = FxHashSet::default();
        while let Some(name) = pending.pop() {
            for user in &self.declarations[name].users {
                affected.insert(user.as_str());
                if words(interface(&self.declarations[user].text)).any(|word| word == name) && changed.insert(user) {
                    pending.push(user);
                }
            }
        }
        affected
    }
}

fn is_function(text: &str) -> bool {
    text.trim_ascii_start().starts_with("fn ")
}

fn is_constant(text: &str) -> bool {
    text.trim_ascii_start().starts_with("const ")
}

fn signature(function: &str) -> &str {
    function.split_once('{').map_or(function, |(signature, _)| signature)
}

/// The type of a constant that is a plain size or switch.
fn setting_type(text: &str) -> Option<&'static str> {
    let (_, value) = is_constant(text).then_some(text)?.strip_suffix(';')?.split_once('=')?;
    match value.trim_ascii() {
        "true" | "false" => Some("bool"),
        value => value.strip_suffix('u')?.parse::<u32>().ok().map(|_| "u32"),
    }
}

/// All that the users of a declaration depend on.
fn interface(text: &str) -> &str {
    if is_function(text) {
        signature(text)
    } else if text.trim_ascii_start().starts_with("alias real ") {
        "real"
    } else {
        setting_type(text).unwrap_or(text)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::LazyLock;

    use super::*;
    use crate::exec::Device;

    const USUAL: &str = "const SIZE = 2u;
        const TWICE = 2u * SIZE;
        const WEIGHT = 0.5;
        struct Pair { first: real, second: real, }
        var<private> total: real = 1.0;
        fn term(i: u32) -> real { return real(i); }
        fn pair() -> Pair { var made: Pair; made.second = WEIGHT; return made; }
        fn double(x: ptr<function, real>) { *x *= 2.0; }
        fn add_terms() { for (var i = 0u; i < at_run_time(100u * TWICE); i++) { total += term(i); } }
        fn finish() -> real { var x = total * pair().second; double(&x); return x; }
        fn run() { add_terms(); set_state(0u, finish()); }";

    fn kernel(source: &str, precision: Precision) -> Kernel {
        Kernel { state_slots: 1, ..Kernel::new(source, precision) }
    }

    fn template() -> &'static Template {
        static TEMPLATE: LazyLock<Template> = LazyLock::new(|| Template::new(&kernel(USUAL, Precision::F64)));
        &TEMPLATE
    }

    fn result(kernel: &Kernel) -> f64 {
        let mut executor = Device::cpu().load(kernel, 1).unwrap();
        executor.dispatch(&[], &[]).unwrap();
        executor.read_state(0..1).unwrap()[0]
    }

    #[test]
    fn each_kind_of_difference_gives_what_parsing_the_whole_does() {
        let usual = result(&kernel(USUAL, Precision::F64));
        let changes = [
            ("SIZE = 2u", "SIZE = 3u"),
            ("2u * SIZE", "3u * SIZE"),
            ("0.5", "0.25"),
            ("= 1.0", "= 7.0"),
            ("return real(i);", "total += 1.0; return real(i * SIZE);"),
            ("*= 2.0", "*= 3.0"),
            ("total * pair()", "(total + 1.0) * pair()"),
        ];
        for precision in [Precision::F32, Precision::F64] {
            for (old, new) in changes {
                let whole = kernel(&USUAL.replace(old, new), precision);
                assert_ne!(result(&whole), usual, "{new}");
                assert_eq!(result(&Kernel { template: Some(template), ..whole.clone() }), result(&whole), "{new}");
            }
            let swapped = kernel(&USUAL.replace("first: real, second: real", "second: real, first: u32"), precision);
            assert_eq!(result(&Kernel { template: Some(template), ..swapped }), usual);
        }
    }

    #[test]
    fn a_new_size_or_body_leaves_their_users_unparsed() {
        let changed =
            kernel(&USUAL.replace("SIZE = 2u", "SIZE = 3u").replace("real(i)", "real(2u * i)"), Precision::F32);
        let (difference, _) = template().difference(&source::assemble(&changed, &[PRELUDE], "run"));
        assert!(difference.contains("real(2u * i)") && !difference.contains("fn add_terms"), "{difference}");
    }
}
