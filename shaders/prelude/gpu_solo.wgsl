// The parts of gpu.wgsl for a chain that is one invocation. WGSL's rules on barriers hold even in a dead branch, so there
// are none here.

fn team_sum(x: real) -> real { return x; }
fn team_sync() {}
fn team_agrees(condition: bool) -> bool { return condition; }
fn team_agrees_on(numbers: Agreed) -> Agreed { return numbers; }
fn prelude_open_team() {}
