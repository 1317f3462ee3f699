// The module of a kernel's slices. A workgroup is one slice of many chains, which share each load of data.
//
// Its barriers need every invocation. So a batch has room for whole workgroups, and a chain that has ended runs on for as
// long as another needs to, with nobody reading its outputs.

var<workgroup> prelude_slice: u32;
var<workgroup> prelude_votes: array<u32, PRELUDE_GROUP_SIZE>;
var<workgroup> prelude_outcome: u32;
var<workgroup> prelude_staged: array<vec4<real>, PRELUDE_STAGED_QUADS>;
var<private> prelude_own_slice: u32;

fn slice() -> u32 { return prelude_own_slice; }
fn agreed_slice() -> u32 { return workgroupUniformLoad(&prelude_slice); }

fn any_in_block(condition: bool) -> bool {
    prelude_votes[prelude_member] = u32(condition);
    workgroupBarrier();
    if prelude_member == 0u {
        var outcome = 0u;
        for (var i = 0u; i < PRELUDE_GROUP_SIZE; i++) {
            outcome |= prelude_votes[i];
        }
        prelude_outcome = outcome;
    }
    return workgroupUniformLoad(&prelude_outcome) != 0u;
}

// Makes `staged_quad(i)` stand for `data_quad(first + i)`, for i < count.
fn stage_quads(first: u32, count: u32) {
    workgroupBarrier();
    for (var i = prelude_member; i < count; i += PRELUDE_GROUP_SIZE) {
        prelude_staged[i] = data_quad(first + i);
    }
    workgroupBarrier();
}

fn staged_quad(i: u32) -> vec4<real> { return prelude_staged[i]; }

// The slices' memory follows that of the chains.
fn prelude_slice_index(i: u32) -> u32 {
    return (PRELUDE_FIRST_SLICE_SLOT + slice() * PRELUDE_WORK_SLOTS + i) * PRELUDE_STRIDE + prelude_column;
}

fn prelude_slice_main(group: vec3<u32>, index: u32) {
    prelude_member = index;
    prelude_column = group.x * PRELUDE_GROUP_SIZE + index;
    prelude_own_slice = group.y;
    if index == 0u {
        prelude_slice = group.y;
    }
    let is_wanted = prelude_column < prelude_batch.chains && !prelude_has_ended();
    if !any_in_block(is_wanted) {
        return;
    }
    prelude_run();
    if !prelude_canary_lives() && is_wanted {
        prelude_prove(false);
    }
}
