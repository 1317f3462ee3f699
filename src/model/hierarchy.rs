//! Which parameters set the scale of others, and in which form. It is read from the program's text, so that advice on
//! a funnel fits the program. What it misses, such as a prior inside a user function, only makes that advice plainer.

use std::collections::BTreeSet;

use crate::record::Level;
use crate::stan::ast::*;
use crate::stan::{Program, Type};
use crate::trace::walk::{Part, Walk};

/// The location-scale families that have a non-centred form, and where the scale is among a density's arguments.
const FAMILIES: [(&str, usize); 11] = [
    ("normal_lpdf", 2),
    ("lognormal_lpdf", 2),
    ("cauchy_lpdf", 2),
    ("logistic_lpdf", 2),
    ("double_exponential_lpdf", 2),
    ("student_t_lpdf", 3),
    ("multi_normal_lpdf", 2),
    ("multi_normal_prec_lpdf", 2),
    ("multi_normal_cholesky_lpdf", 2),
    ("multi_student_t_lpdf", 3),
    ("multi_student_t_cholesky_lpdf", 3),
];
/// The functions that scale a matrix by a vector.
const PRODUCTS: [&str; 2] = ["diag_pre_multiply", "diag_post_multiply"];

/// Some of the program's parameters.
type Parameters = BTreeSet<Slot>;

struct Reader<'a> {
    program: &'a Program,
    /// For each slot, the parameters that its value comes from.
    origins: Vec<Parameters>,
    /// The containers whose prior is one of the families, with a scale that is fixed.
    standard: Parameters,
    levels: Vec<Level>,
}

/// Each pair of a scale and the parameters that it scales.
pub(super) fn levels(program: &Program) -> Vec<Level> {
    let mut parts = Vec::new();
    for block in [&program.transformed_parameters, &program.model] {
        Walk(|part| parts.push(part)).statements(block);
    }
    let origins = vec![Parameters::new(); program.slots.len()];
    let mut reader = Reader { program, origins, standard: Parameters::new(), levels: Vec::new() };
    declarations(&program.parameters).for_each(|parameter| _ = reader.origins[parameter.slot].insert(parameter.slot));
    parts.iter().for_each(|&part| reader.follow_assignment(part));
    declarations(&program.parameters).for_each(|parameter| reader.read_multiplier(parameter));
    parts.iter().for_each(|&part| reader.read_density(part));
    parts.iter().for_each(|&part| reader.read_product(part));
    reader.levels
}

impl Reader<'_> {
    /// The variables that an expression reads, with their types.
    fn variables(expr: &Expr) -> Vec<(Slot, &Type)> {
        let mut found = Vec::new();
        let visit = |part| {
            if let Part::Expr(Expr { kind: ExprKind::Variable(slot), ty, .. }) = part {
                found.push((*slot, ty));
            }
        };
        Walk(visit).expression(expr);
        found
    }

    fn origins(&self, expr: &Expr) -> Parameters {
        let reals = Self::variables(expr).into_iter().filter(|(_, ty)| !ty.is_discrete());
        reals.flat_map(|(slot, _)| self.origins[slot].iter().copied()).collect()
    }

    fn library_name(&self, call: &Call) -> Option<&str> {
        let Callee::Library(index) = call.callee else { return None };
        Some(&self.program.library[index].name)
    }

    /// The first form that is found for a pair stands.
    fn add(&mut self, scales: &Parameters, members: &Parameters, centred: bool) {
        for &scale in scales {
            for &member in members.iter().filter(|&&member| member != scale) {
                let [scale, members] = [scale, member].map(|slot| self.program.slots[slot].clone());
                if !self.levels.iter().any(|level| level.scale == scale && level.members == members) {
                    self.levels.push(Level { scale, members, centred });
                }
            }
        }
    }

    fn follow_assignment(&mut self, part: Part) {
        let Part::Statement(statement) = part else { return };
        let (slot, value) = match &statement.kind {
            StatementKind::Assign(place, _, value) => (place.slot, Some(value)),
            StatementKind::Declare(declaration) => (declaration.slot, declaration.value.as_ref()),
            _ => return,
        };
        let origins = value.map(|value| self.origins(value)).unwrap_or_default();
        self.origins[slot].extend(origins);
    }

    /// `vector<multiplier=tau>[J] theta` is non-centred, whatever its prior says.
    fn read_multiplier(&mut self, parameter: &Declaration) {
        let element = if let SizedType::Array(_, element) = &parameter.sized { element } else { &parameter.sized };
        if let SizedType::Basic(_, _, Constraint::Affine(_, Some(multiplier))) = element {
            self.add(&self.origins(multiplier), &[parameter.slot].into(), false);
        }
    }

    /// `theta ~ normal(mu, tau)` is centred, and `z ~ std_normal()` makes `z` standard.
    fn read_density(&mut self, part: Part) {
        let (Part::Statement(Statement { kind: StatementKind::Tilde(call, _), .. })
        | Part::Expr(Expr { kind: ExprKind::Call(call), .. })) = part
        else {
            return;
        };
        let name = self.library_name(call);
        let scale = match FAMILIES.iter().find(|(family, _)| name == Some(family)) {
            Some(&(_, place)) => call.arguments.get(place).map(|scale| self.origins(scale)).unwrap_or_default(),
            None if name == Some("std_normal_lpdf") => Parameters::new(),
            None => return,
        };
        // An outcome with data in it is a residual, and one made of several parameters has no form of its own.
        let outcome = &call.arguments[0];
        let is_data = |(slot, ty): &(Slot, &Type)| !ty.is_discrete() && self.origins[*slot].is_empty();
        let members = self.origins(outcome);
        if members.len() != 1 || Self::variables(outcome).iter().any(is_data) {
            return;
        }
        self.add(&scale, &members, true);
        if scale.is_empty() && members.iter().all(|&slot| self.is_container(slot)) {
            self.standard.extend(members);
        }
    }

    fn is_container(&self, slot: Slot) -> bool {
        declarations(&self.program.parameters).any(|parameter| parameter.slot == slot && parameter.ty != Type::Real)
    }

    /// `tau * z` is non-centred.
    fn read_product(&mut self, part: Part) {
        use BinaryOperator::{ElementMultiply, Multiply};
        let Part::Expr(expr) = part else { return };
        let factors = match &expr.kind {
            ExprKind::Binary(Multiply | ElementMultiply, left, right) => [&**left, right],
            ExprKind::Call(call) if self.library_name(call).is_some_and(|name| PRODUCTS.contains(&name)) => {
                [&call.arguments[0], &call.arguments[1]]
            }
            _ => return,
        };
        let [left, right] = factors.map(|factor| self.origins(factor));
        for (scales, members) in [(&left, &right), (&right, &left)] {
            self.add(&(scales - &self.standard), &(members & &self.standard), false);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn forms(theta: &str, rest: &str) -> Vec<String> {
        let text = format!(
            "data {{ vector[3] y; }} parameters {{ real mu; real<lower=0> tau; vector{theta}[3] theta; }} {rest}"
        );
        let form = |Level { scale, members, centred }| format!("{scale} {members} {centred}");
        levels(&Program::parse("model.stan", &text, &[]).unwrap()).into_iter().map(form).collect()
    }

    #[test]
    fn each_way_of_writing_a_hierarchy_is_told_apart() {
        let centred = [
            "model { theta ~ normal(mu, tau); }",
            "model { real sd = exp(tau / 2); for (j in 1:3) target += student_t_lupdf(theta[j] | 4, mu, sd); }",
            "model { theta[2:] - theta[:2] ~ normal(0, tau); }",
        ];
        for rest in centred {
            assert_eq!(forms("", rest), ["tau theta true"], "{rest}");
        }
        let scaled = "transformed parameters { vector[3] effect = mu + tau * theta; } model { theta ~ std_normal(); }";
        assert_eq!(forms("", scaled), ["tau theta false"]);
        assert_eq!(forms("<offset=mu, multiplier=tau>", centred[0]), ["tau theta false"]);
        for rest in ["model { y ~ normal(mu + theta, tau); }", "model { y - theta ~ normal(0, tau); }"] {
            assert!(forms("", rest).is_empty(), "{rest}");
        }
    }
}
