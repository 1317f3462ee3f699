//! Joins a kernel's own module to its template's, by the names of their functions, variables and constants.

use std::cell::OnceCell;

use naga::{Function, Handle, Module};
use rustc_hash::FxHashMap;

use super::expression::Item;
use super::{Lowering, Result, Summary, invalid};
use crate::exec::Precision;
use crate::exec::cpu::template::Parsed;
use crate::exec::cpu::unsupported;

/// A parsed module.
pub(super) struct Unit<'a> {
    pub module: &'a Module,
    /// What `real` was when it was parsed.
    pub precision: Precision,
    /// Its place in [`Linked::units`].
    pub index: usize,
}

/// The body that a function's name stands for.
pub(super) struct Definition<'a> {
    pub unit: usize,
    pub function: &'a Function,
    pub summary: OnceCell<Summary>,
}

pub(super) struct Linked<'a> {
    /// The kernel's own, then any template.
    pub units: Vec<Unit<'a>>,
    definitions: Vec<Definition<'a>>,
    named: FxHashMap<&'a str, usize>,
    /// For each unit, the definition of each of its functions.
    callees: Vec<Vec<usize>>,
}

fn name(name: &Option<String>) -> &str {
    name.as_deref().unwrap_or_default()
}

impl<'a> Linked<'a> {
    pub fn new(parsed: &'a Parsed, precision: Precision) -> Self {
        let own = Unit { module: &parsed.own, precision, index: 0 };
        let template = parsed.template.map(|module| Unit { module, precision: Precision::F64, index: 1 });
        let units = Vec::from_iter(std::iter::once(own).chain(template));
        let mut definitions = Vec::new();
        let mut named = FxHashMap::default();
        for unit in &units {
            let has_body = |function: &&Function| unit.index > 0 || !parsed.signatures.contains(name(&function.name));
            for function in unit.module.functions.iter().map(|(_, function)| function).filter(has_body) {
                named.entry(name(&function.name)).or_insert_with(|| {
                    definitions.push(Definition { unit: unit.index, function, summary: OnceCell::new() });
                    definitions.len() - 1
                });
            }
        }
        let callees = |unit: &Unit| unit.module.functions.iter().map(|(_, it)| named[name(&it.name)]).collect();
        Self { callees: units.iter().map(callees).collect(), units, definitions, named }
    }

    pub fn named(&self, name: &str) -> Result<&Definition<'a>> {
        let found = self.named.get(name).ok_or_else(|| invalid(format!("there is no `fn {name}`")))?;
        Ok(&self.definitions[*found])
    }

    /// What a function of this unit stands for.
    pub fn callee(&self, unit: usize, function: Handle<Function>) -> &Definition<'a> {
        &self.definitions[self.callees[unit][function.index()]]
    }
}

impl Lowering<'_> {
    /// Makes the private variables. Units that declare one name share its slots.
    pub(super) fn declare_privates(&mut self) -> Result<()> {
        let mut slots = FxHashMap::default();
        for unit in &self.linked.units {
            self.unit = unit;
            let mut pointers = Vec::new();
            for (_, global) in unit.module.global_variables.iter() {
                if global.space != naga::AddressSpace::Private {
                    return Err(unsupported("module variables other than `var<private>`"));
                }
                let next = self.flow.variables.len();
                let slot = *slots.entry(name(&global.name)).or_insert(next);
                if slot == next {
                    let initial = global.init.map(|init| self.constant(init)).transpose()?;
                    self.declare(global.ty, initial)?;
                }
                pointers.push(Item::Pointer(slot, global.ty));
            }
            self.privates.push(pointers);
        }
        Ok(())
    }

    /// The value of one of the template's overrides: the kernel's own constant of that name.
    pub(super) fn setting(&mut self, handle: Handle<naga::Override>) -> Result<Item> {
        if let Item::Unknown = self.settings[handle.index()] {
            let wanted = &self.unit.module.overrides[handle].name;
            let own = &self.linked.units[0];
            let found = own.module.constants.iter().find(|(_, constant)| constant.name == *wanted);
            let (_, constant) = found.ok_or_else(|| unsupported("`override`"))?;
            let user = std::mem::replace(&mut self.unit, own);
            self.settings[handle.index()] = self.constant(constant.init)?;
            self.unit = user;
        }
        Ok(self.settings[handle.index()].clone())
    }
}
