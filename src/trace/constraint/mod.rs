//! Constraints: Stan 2.39's transforms from unconstrained numbers, their inverses, and the checks on other variables.

mod rounding;
mod structured;

use std::borrow::Cow;

use super::library::check;
use super::{Failure, Result, Value};
use crate::graph::{self, Real};
use crate::stan::ast::Structure;

/// A constraint whose expressions have been evaluated. It applies to a basic type, or to each element of an array.
pub enum Rule {
    Free,
    /// Lower and upper bounds, which may be infinite.
    Bounds(Value, Value),
    /// An offset and a multiplier.
    Affine(Value, Value),
    Structured(Structure),
}

/// The vectors or matrices in an array of them, each with its name.
fn basics<'a>(name: &str, value: &'a Value) -> Vec<(String, &'a Value)> {
    let Value::Array(elements) = value else { return vec![(name.into(), value)] };
    elements.iter().enumerate().flat_map(|(at, element)| basics(&format!("{name}[{}]", at + 1), element)).collect()
}

/// The name of the scalar at this position of [`Value::reals`].
pub fn element_name(name: &str, mut value: &Value, mut at: usize) -> String {
    let mut indices = Vec::new();
    while let Value::Array(elements) = value {
        let each = elements[0].reals().len().max(1);
        indices.push(at / each);
        (value, at) = (&elements[(at / each).min(elements.len() - 1)], at % each);
    }
    match value {
        Value::Matrix(matrix) => indices.extend([at % matrix.rows().max(1), at / matrix.rows().max(1)]),
        _ if value.is_scalar() => {}
        _ => indices.push(at),
    }
    let indices: Vec<_> = indices.iter().map(|index| (index + 1).to_string()).collect();
    if indices.is_empty() { name.into() } else { format!("{name}[{}]", indices.join(",")) }
}

/// The bounds, or the offset and multiplier, of each scalar in `value`.
pub fn spread<'a>(pair: [&'a Value; 2], value: &Value) -> Result<impl Iterator<Item = [Real; 2]> + use<'a>> {
    let shape = value.shape();
    if let Some(misfit) =
        pair.iter().map(|side| side.shape()).find(|side| !shape.ends_with(side) && !shape.contains(&0))
    {
        return Err(Failure::invalid(format!(
            "a constraint of size {misfit:?} does not fit a variable of size {shape:?}"
        )));
    }
    let sides: [Cow<[Real]>; 2] = pair.map(Value::reals);
    Ok((0..value.reals().len()).map(move |at| [0, 1].map(|side| sides[side][at % sides[side].len()])))
}

fn has_lower(lower: Real) -> bool {
    !lower.is(f64::NEG_INFINITY)
}

fn has_upper(upper: Real) -> bool {
    !upper.is(f64::INFINITY)
}

/// Requires the lower bound to be below the upper one.
pub fn check_interval(name: &str, [lower, upper]: [Real; 2]) -> Result<()> {
    check::require(lower.lt(upper), || {
        format!("the lower bound of {name} is {lower:?}, but must be less than the upper bound {upper:?}")
    })
}

/// Whether both bounds count.
pub fn is_interval([lower, upper]: [Real; 2]) -> bool {
    has_lower(lower) && has_upper(upper)
}

fn bounded(name: &str, u: Real, [lower, upper]: [Real; 2], jacobian: &mut Vec<Real>) -> Result<Real> {
    Ok(match (has_lower(lower), has_upper(upper)) {
        (false, false) => u,
        (true, true) => {
            check_interval(name, [lower, upper])?;
            let width = if lower.is(0.0) { upper } else { upper - lower };
            jacobian.extend([width.ln(), -u - (-u).log1p_exp() * 2.0]);
            lower + u.inv_logit().scale(width)
        }
        (has_lower, _) => {
            jacobian.push(u);
            if has_lower { lower + u.exp() } else { upper - u.exp() }
        }
    })
}

fn unbounded(x: Real, [lower, upper]: [Real; 2]) -> Real {
    let above = if has_lower(lower) { (x - lower).ln() } else { Real::ZERO };
    let below = if has_upper(upper) { (upper - x).ln() } else { Real::ZERO };
    match (has_lower(lower), has_upper(upper)) {
        (false, false) => x,
        (false, true) => below,
        (true, _) => above - below,
    }
}

impl Rule {
    /// How many unconstrained numbers make a value of this shape.
    pub fn free_size(&self, shape: &Value) -> Result<usize> {
        match (self, shape) {
            (Self::Structured(_), Value::Array(elements)) => {
                elements.iter().map(|element| self.free_size(element)).sum()
            }
            (Self::Structured(structure), _) => structured::free_size(*structure, shape),
            _ => Ok(shape.reals().len()),
        }
    }

    /// The value of this shape that `free` stands for. The terms of the log Jacobian are appended to `jacobian`.
    pub fn constrain(&self, name: &str, shape: &Value, free: &[Real], jacobian: &mut Vec<Real>) -> Result<Value> {
        let mut scalars = Vec::with_capacity(free.len());
        match self {
            Self::Free => scalars.extend(free),
            Self::Bounds(lower, upper) => {
                for (&u, bounds) in free.iter().zip(spread([lower, upper], shape)?) {
                    scalars.push(bounded(name, u, bounds, jacobian)?);
                }
            }
            Self::Affine(offset, multiplier) => {
                check::positive(&format!("the multiplier of {name}"), &multiplier.reals())?;
                for (&u, [offset, multiplier]) in free.iter().zip(spread([offset, multiplier], shape)?) {
                    jacobian.push(multiplier.ln());
                    scalars.push(offset + u.scale(multiplier));
                }
            }
            Self::Structured(structure) => {
                let mut rest = free;
                for (_, basic) in basics(name, shape) {
                    let own;
                    (own, rest) = rest.split_at(structured::free_size(*structure, basic)?);
                    // These transforms are sums and products of matrices, which have no exact form.
                    scalars.extend(graph::with_exactness(false, || {
                        structured::constrain(*structure, basic, own, jacobian)
                    })?);
                }
            }
        }
        Ok(shape.with_reals(scalars))
    }

    /// The unconstrained numbers that stand for `value`, which is checked first.
    pub fn unconstrain(&self, name: &str, value: &Value) -> Result<Vec<Real>> {
        self.check(name, value)?;
        let scalars = value.reals();
        let scalars = scalars.iter().copied();
        Ok(match self {
            Self::Free => scalars.collect(),
            Self::Bounds(lower, upper) => {
                scalars.zip(spread([lower, upper], value)?).map(|(x, bounds)| unbounded(x, bounds)).collect()
            }
            Self::Affine(offset, multiplier) => scalars
                .zip(spread([offset, multiplier], value)?)
                .map(|(x, [shift, scale])| (x - shift) / scale)
                .collect(),
            Self::Structured(structure) => {
                let each = basics(name, value).into_iter().map(|(_, basic)| structured::unconstrain(*structure, basic));
                each.collect::<Result<Vec<_>>>()?.concat()
            }
        })
    }

    /// Requires the value to satisfy the constraint.
    pub fn check(&self, name: &str, value: &Value) -> Result<()> {
        match self {
            Self::Free | Self::Affine(..) => Ok(()),
            Self::Bounds(lower, upper) => {
                for (at, (&x, [lower, upper])) in value.reals().iter().zip(spread([lower, upper], value)?).enumerate() {
                    let message = |side: &str, bound: Real| {
                        let [x, bound] = [x, bound].map(Value::Real);
                        format!("`{}` is {x}, but must be at {side} {bound}", element_name(name, value, at))
                    };
                    if has_lower(lower) {
                        check::require(x.ge(lower), || message("least", lower))?;
                    }
                    if has_upper(upper) {
                        check::require(x.le(upper), || message("most", upper))?;
                    }
                }
                Ok(())
            }
            Self::Structured(structure) => {
                basics(name, value).iter().try_for_each(|(name, basic)| structured::check(*structure, name, basic))
            }
        }
    }
}
