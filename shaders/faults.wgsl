// Keeps the latest point at which the model's first failed check was worse than a rejection, for the host to interpret.
//
// There are two records, each a flag and then a position. A point that a diverging trajectory reached goes in the second,
// so that it cannot displace one that the chain could have moved to.

fn keep_fault() {
    if team_agrees(team_sum(failure_code) >= 0.0) {
        return;
    }
    var size = real(0.0);
    for (var i = member(); i < extent; i += TEAM) {
        size += abs(work(POSITION + i));
    }
    let is_ordinary = has_ordinary_speed() || stale != 0u;
    if !is_finite(team_sum(size)) {
        return;
    }
    let record = select(WILD_FAULT, ORDINARY_FAULT, is_ordinary);
    if member() == 0u {
        set_state(record, real(1.0));
    }
    for (var i = member(); i < extent + DISCRETE; i += TEAM) {
        set_state(record + 1u + i, work(POSITION + i));
    }
}
