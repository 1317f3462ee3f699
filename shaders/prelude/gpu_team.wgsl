// The parts of gpu.wgsl for a chain that a whole workgroup shares. The host picks one of the sums to stand behind
// `team_sum`, and what `prelude_open_team` does.

fn team_sync() {
    workgroupBarrier();
    // This one waits on the whole device, and makes a small model's steps more than twice as long.
    if PRELUDE_WORK_IN_STORAGE {
        storageBarrier();
    }
}

var<workgroup> prelude_agreed: vec4<u32>;

fn team_agrees_on(numbers: Agreed) -> Agreed {
    if prelude_member == 0u {
        prelude_agreed = vec4(numbers.a, numbers.b, numbers.c, numbers.d);
    }
    let agreed = workgroupUniformLoad(&prelude_agreed);
    return Agreed(agreed.x, agreed.y, agreed.z, agreed.w);
}

fn team_agrees(condition: bool) -> bool {
    return team_agrees_on(Agreed(u32(condition), 0u, 0u, 0u)).a != 0u;
}

var<workgroup> prelude_partials: array<real, TEAM>;

fn prelude_sum_partials(count: u32) -> real {
    workgroupBarrier();
    var sum = real(0.0);
    for (var i = 0u; i < count; i++) {
        sum += prelude_partials[i];
    }
    workgroupBarrier();
    return sum;
}

fn prelude_exchange(x: real, distance: u32) -> real {
    if distance < PRELUDE_FULL_SUBGROUP {
        return x + subgroupShuffleXor(x, distance);
    }
    return x;
}

// Where subgroups are full and of a known size, plain exchanges beat NVIDIA's own sum: several can overlap.
fn prelude_subgroup_sum(x: real) -> real {
    if PRELUDE_FULL_SUBGROUP == 0u {
        return subgroupAdd(x);
    }
    let eights = prelude_exchange(prelude_exchange(prelude_exchange(x, 1u), 2u), 4u);
    return prelude_exchange(prelude_exchange(prelude_exchange(eights, 8u), 16u), 32u);
}

// This takes subgroups to be runs of consecutive members, which the canary checks. With the `subgroup_id` and
// `num_subgroups` built-ins instead, NVIDIA's driver gave wrong sums in a large kernel.
fn prelude_sum_of_subgroups(x: real) -> real {
    let partial = prelude_subgroup_sum(x);
    if prelude_member % PRELUDE_FULL_SUBGROUP == 0u {
        prelude_partials[prelude_member / PRELUDE_FULL_SUBGROUP] = partial;
    }
    return prelude_sum_partials(TEAM / PRELUDE_FULL_SUBGROUP);
}

// Where the size of a subgroup is not known until the kernel runs: how many there are, and the place of the caller's
// among them. Only its first member has a place.
var<private> prelude_subgroups: u32;
var<private> prelude_subgroup: u32;

// This assumes nothing about which members share a subgroup.
fn prelude_find_subgroups() {
    let is_first = subgroupBroadcastFirst(prelude_member) == prelude_member;
    prelude_partials[prelude_member] = real(is_first);
    workgroupBarrier();
    prelude_subgroup = TEAM;
    for (var i = 0u; i < at_run_time(TEAM); i++) {
        prelude_subgroup = select(prelude_subgroup, prelude_subgroups, is_first && i == prelude_member);
        prelude_subgroups += u32(prelude_partials[i] != 0.0);
    }
    workgroupBarrier();
}

fn prelude_sum_of_found_subgroups(x: real) -> real {
    let partial = subgroupAdd(x);
    if prelude_subgroup < TEAM {
        prelude_partials[prelude_subgroup] = partial;
    }
    return prelude_sum_partials(prelude_subgroups);
}

// Eight members each add up an eighth, and then all add up those.
fn prelude_sum_in_memory(x: real) -> real {
    prelude_partials[prelude_member] = x;
    if TEAM > 8u {
        workgroupBarrier();
        if prelude_member < 8u {
            var sum = x;
            for (var i = 1u; i < TEAM / 8u; i++) {
                sum += prelude_partials[8u * i + prelude_member];
            }
            prelude_partials[prelude_member] = sum;
        }
    }
    return prelude_sum_partials(min(TEAM, 8u));
}

var<workgroup> prelude_slopes: array<real, TEAM>;

// Each member's stretch of a recurrence maps x to slope * x + offset. This is what the stretches before the caller's
// make of 0. It is for teams, so the CPU executor lacks it.
fn team_carry(slope: real, offset: real) -> real {
    prelude_slopes[prelude_member] = slope;
    prelude_partials[prelude_member] = offset;
    workgroupBarrier();
    var carry = select(prelude_partials[0], real(0.0), prelude_member == 0u);
    for (var i = 1u; i < TEAM - 1u; i++) {
        carry = select(carry, fma(prelude_slopes[i], carry, prelude_partials[i]), i < prelude_member);
    }
    workgroupBarrier();
    return carry;
}
