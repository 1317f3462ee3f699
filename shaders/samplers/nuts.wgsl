// Stan's multinomial No-U-Turn sampler (Hoffman and Gelman 2014; Betancourt 2017), one leaf a tick, without recursion.
//
// `stage` numbers the points of a trajectory in the order they are built, from 0 for its start, so the subtree of
// depth k holds points 2^k up to 2^(k+1). Finished subtrees wait in *levels*: level l holds the first momentum, last
// momentum and momentum sum of one with 2^l points. Adding a point is then adding 1 in binary: each carry joins two
// subtrees, and the carry out of the top bit joins the new subtree to the whole trajectory before it.

// The log weight of a subtree with no points.
const NO_WEIGHT = -1e30;
// Not an ending: the trajectory grows on.
const GROWING = 255u;

// A chain starts its next draw as soon as it ends the last, but only on a tick that is a multiple of the alignment
// that the host chose. Chains that share a vector unit then make their low carries together.
fn ready(now: Now, tick: u32) -> bool {
    return now.stage != 0u || ((tick + now.stale) & control(ALIGNMENT_MASK)) == 0u;
}

// A team keeps the tree in its workgroup's memory if that has room. In `state` each member's entry is a separate fetch.
fn tree(i: u32) -> real {
    if TREE_IN_WORK {
        return work(i);
    }
    return state(i);
}

fn set_tree(i: u32, value: real) {
    if TREE_IN_WORK {
        set_work(i, value);
    } else {
        set_state(i, value);
    }
}

// A trajectory does not move the ints.
fn shelve_point(point: u32) {
    for (var i = member(); i < extent; i += TEAM) {
        set_tree(point + i, work(POSITION + i));
        set_tree(point + DIMENSION + i, work(GRADIENT + i));
    }
}

fn level_slot(level: u32) -> u32 {
    return LEVELS + 3u * DIMENSION * level;
}

fn tree_draw(which: u32) -> u32 {
    return TREE_DRAWS + 3u * stage + which;
}

fn log_add(a: real, b: real) -> real {
    return max(a, b) + real_log1p_exp(-abs(a - b));
}

// The momentum is symmetric, so the first doubling needs no random direction.
fn plant_tree() {
    begin_transition();
    shelve_point(FAR_END);
    for (var i = member(); i < extent; i += TEAM) {
        set_tree(LEVELS + i, work(MOMENTUM + i));
    }
    stage = 1u;
    depth = 0u;
    tree_weight = 0.0;
    subtree_weight = NO_WEIGHT;
    acceptance_sum = 0.0;
    kept_energy = start_kinetic - start_log_density;
}

fn propose(now: Now) {
    if now.stage == 0u {
        plant_tree();
    }
    kick_and_drift(0.5 * stride, stride);
}

fn evaluate(now: Now) -> real {
    return log_density_gradient();
}

// Joins the newest point to the lone one in level 0, where the three checks of `join` coincide.
fn join_pair() -> bool {
    var earlier = real(0.0);
    var later = real(0.0);
    for (var i = member(); i < extent; i += TEAM) {
        let first = tree(LEVELS + i);
        let last = work(MOMENTUM + i);
        let sum = first + last;
        earlier = fma(first, sum, earlier);
        later = fma(last, sum, later);
        set_work(FIRST_MOMENTUM + i, first);
        set_work(MOMENTUM_SUM + i, sum);
    }
    return min(team_sum(earlier), team_sum(later)) > 0.0;
}

// Joins the subtree in `work` to the older one in `level`. False if the whole has turned, or if either part has once
// it is extended by the nearest point of the other.
fn join(level: u32) -> bool {
    let older = level_slot(level);
    var whole_start = real(0.0);
    var whole_end = real(0.0);
    var older_start = real(0.0);
    var older_end = real(0.0);
    var newer_start = real(0.0);
    var newer_end = real(0.0);
    for (var i = member(); i < extent; i += TEAM) {
        let older_first = tree(older + i);
        let older_last = tree(older + DIMENSION + i);
        let older_sum = tree(older + 2u * DIMENSION + i);
        let newer_first = work(FIRST_MOMENTUM + i);
        let newer_last = work(MOMENTUM + i);
        let newer_sum = work(MOMENTUM_SUM + i);
        let whole = older_sum + newer_sum;
        let older_extended = older_sum + newer_first;
        let newer_extended = newer_sum + older_last;
        whole_start = fma(older_first, whole, whole_start);
        whole_end = fma(newer_last, whole, whole_end);
        older_start = fma(older_first, older_extended, older_start);
        older_end = fma(newer_first, older_extended, older_end);
        newer_start = fma(older_last, newer_extended, newer_start);
        newer_end = fma(newer_last, newer_extended, newer_end);
        set_work(FIRST_MOMENTUM + i, older_first);
        set_work(MOMENTUM_SUM + i, whole);
    }
    let whole = min(team_sum(whole_start), team_sum(whole_end));
    let parts = min(min(team_sum(older_start), team_sum(older_end)), min(team_sum(newer_start), team_sum(newer_end)));
    return min(whole, parts) > 0.0;
}

// Leaves the subtree in `work` in `level`. With `reverse`, its first point becomes the end that grows.
fn shelve(level: u32, reverse: bool) {
    let slot = level_slot(level);
    for (var i = member(); i < extent; i += TEAM) {
        let first = work(FIRST_MOMENTUM + i);
        let last = work(MOMENTUM + i);
        let growing = select(last, first, reverse);
        set_tree(slot + i, select(first, last, reverse));
        set_tree(slot + DIMENSION + i, growing);
        set_tree(slot + 2u * DIMENSION + i, work(MOMENTUM_SUM + i));
        set_work(MOMENTUM + i, growing);
    }
}

fn change_ends() {
    for (var i = member(); i < extent; i += TEAM) {
        let position = tree(FAR_END + i);
        let gradient = tree(FAR_END + DIMENSION + i);
        set_tree(FAR_END + i, work(POSITION + i));
        set_tree(FAR_END + DIMENSION + i, work(GRADIENT + i));
        set_work(POSITION + i, position);
        set_work(GRADIENT + i, gradient);
    }
    stride = -stride;
}

// A finished subtree takes the draw with probability min(1, its weight over the older trajectory's).
fn adopt_subtree() {
    if random_uniform(tree_draw(1u)) < accept_probability(tree_weight - subtree_weight) {
        for (var i = member(); i < extent; i += TEAM) {
            set_state(KEPT_POSITION + i, tree(CANDIDATE + i));
            set_state(KEPT_GRADIENT + i, tree(CANDIDATE + DIMENSION + i));
        }
        kept_log_density = candidate_log_density;
        kept_residue = candidate_residue;
        kept_energy = candidate_energy;
    }
    tree_weight = log_add(tree_weight, subtree_weight);
    subtree_weight = NO_WEIGHT;
    depth += 1u;
}

// Makes the carries of an odd-numbered point, and says whether and how they end the trajectory.
fn carry(point: u32) -> u32 {
    let reverse = stage + 1u == 2u << depth && random_bits(tree_draw(2u)) >= 0x80000000u;
    var straight = join_pair();
    // Whether the subtree is whole and never turned within itself.
    var finished = depth == 0u;
    for (var level = 1u; level < control(MAX_DEPTH); level++) {
        if team_agrees(!straight) {
            break;
        }
        if ((point >> level) & 1u) == 0u {
            shelve(level, reverse);
            break;
        }
        finished = level == depth;
        straight = join(level);
    }
    if finished {
        adopt_subtree();
    }
    if !straight {
        return COMPLETED;
    }
    if reverse {
        change_ends();
    }
    return select(GROWING, SATURATED, depth == control(MAX_DEPTH));
}

fn absorb(now: Now, log_density: real) {
    notice_support(log_density);
    kick(0.5 * stride);
    let kinetic = kinetic_energy();
    let error = energy_error(log_density, kinetic);
    var ending = ending_of(error);
    if team_agrees(ending == COMPLETED) {
        acceptance_sum += accept_probability(error);
        subtree_weight = log_add(subtree_weight, -error);
        if random_uniform(tree_draw(0u)) < accept_probability(subtree_weight + error) {
            shelve_point(CANDIDATE);
            candidate_log_density = log_density;
            candidate_residue = log_density_residue;
            keep_passes();
            candidate_energy = kinetic - log_density;
        }
        // It is `stage`, which a new tree has changed since the tick began.
        let point = max(now.stage, 1u);
        if (point & 1u) == 0u {
            for (var i = member(); i < extent; i += TEAM) {
                set_tree(LEVELS + i, work(MOMENTUM + i));
            }
            ending = GROWING;
        } else {
            ending = carry(point);
        }
    }
    if ending == GROWING {
        stage += 1u;
    } else {
        finish_transition(Outcome(acceptance_sum / real(stage), kept_energy, stage, depth, ending));
        // An idle lane still runs the model, which may be slow where a trajectory diverged.
        recall_position();
    }
}
