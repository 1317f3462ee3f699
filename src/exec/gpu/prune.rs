//! Removes the branches that a kernel's constants rule out.
//!
//! One source serves every layout, so much of it is dead in any one kernel. Drivers inline that before they notice.

use naga::{Block, Expression, Handle, Literal, Module, Statement};

pub(super) fn prune(module: &mut Module) {
    for (_, function) in module.functions.iter_mut() {
        let known = |condition: Handle<Expression>| {
            let value = match &function.expressions[condition] {
                Expression::Constant(constant) => &module.global_expressions[module.constants[*constant].init],
                other => other,
            };
            if let Expression::Literal(Literal::Bool(holds)) = *value { Some(holds) } else { None }
        };
        prune_block(&mut function.body, &known);
        // A name would keep its expression after the statement that computes it has gone.
        function.named_expressions.clear();
    }
    naga::compact::compact(module, naga::compact::KeepUnused::No);
}

/// Returns whether the block now ends in a `return`.
fn prune_block(block: &mut Block, known: &impl Fn(Handle<Expression>) -> Option<bool>) -> bool {
    let returns = |statement: &mut Statement| {
        if let Statement::If { condition, accept, reject } = statement
            && let Some(holds) = known(*condition)
        {
            *statement = Statement::Block(std::mem::take(if holds { accept } else { reject }));
        }
        match statement {
            Statement::Return { .. } => return true,
            Statement::Block(inner) => return prune_block(inner, known),
            Statement::If { accept, reject, .. } => _ = [accept, reject].map(|arm| prune_block(arm, known)),
            // Its `continuing` block may use what its body computes, so the body itself is left whole.
            Statement::Loop { body, .. } => body.iter_mut().for_each(|part| {
                if let Statement::Block(inner) = part {
                    prune_block(inner, known);
                }
            }),
            _ => {}
        }
        false
    };
    let last = block.iter_mut().position(returns);
    last.inspect(|last| block.cull(last + 1..)).is_some()
}
