// Dot products and scaled additions over runs of memory. Each member of a team that calls one does all of it.

const PRELUDE_DATA = 0u;
const PRELUDE_TUNING = 1u;
const PRELUDE_WORK = 2u;

// Every caller names a constant array, so the choice is made when the kernel is compiled.
fn prelude_entry(kind: u32, i: u32) -> real {
    if kind == PRELUDE_DATA {
        return data(i);
    }
    if kind == PRELUDE_TUNING {
        return tuning(i);
    }
    return work(i);
}

// A long dot product keeps four sums, so that each multiply-add need not wait for the one before.
fn prelude_dot(kind: u32, a: u32, a_stride: u32, b: u32, b_stride: u32, n: u32) -> real {
    let quads = select(n / 4u, 0u, n < 12u);
    var s0 = real(0.0);
    var s1 = real(0.0);
    var s2 = real(0.0);
    var s3 = real(0.0);
    for (var quad = 0u; quad < quads; quad++) {
        let i = a + quad * (4u * a_stride);
        let j = b + quad * (4u * b_stride);
        s0 += prelude_entry(kind, i) * work(j);
        s1 += prelude_entry(kind, i + a_stride) * work(j + b_stride);
        s2 += prelude_entry(kind, i + 2u * a_stride) * work(j + 2u * b_stride);
        s3 += prelude_entry(kind, i + 3u * a_stride) * work(j + 3u * b_stride);
    }
    var sum = (s0 + s1) + (s2 + s3);
    for (var k = 4u * quads; k < n; k++) {
        sum += prelude_entry(kind, a + k * a_stride) * work(b + k * b_stride);
    }
    return sum;
}

// The sum over k < n of data(at + k * stride) * work(slot + k).
fn data_dot(at: u32, stride: u32, slot: u32, n: u32) -> real {
    return prelude_dot(PRELUDE_DATA, at, stride, slot, 1u, n);
}

// The same over `tuning`.
fn tuning_dot(at: u32, stride: u32, slot: u32, n: u32) -> real {
    return prelude_dot(PRELUDE_TUNING, at, stride, slot, 1u, n);
}

// The sum over k < n of work(a + k * a_stride) * work(b + k * b_stride).
fn work_dot(a: u32, a_stride: u32, b: u32, b_stride: u32, n: u32) -> real {
    return prelude_dot(PRELUDE_WORK, a, a_stride, b, b_stride, n);
}

// Adds scale * data(at + k * stride) to work(slot + k), for k < n.
fn data_add(at: u32, stride: u32, slot: u32, n: u32, scale: real) {
    for (var k = 0u; k < n; k++) {
        add_work(slot + k, scale * data(at + k * stride));
    }
}

// The same over `tuning`.
fn tuning_add(at: u32, stride: u32, slot: u32, n: u32, scale: real) {
    for (var k = 0u; k < n; k++) {
        add_work(slot + k, scale * tuning(at + k * stride));
    }
}

// Adds scale * work(source + k * source_stride) to work(to + k * to_stride), for k < n.
fn work_add(to: u32, to_stride: u32, source: u32, source_stride: u32, n: u32, scale: real) {
    for (var k = 0u; k < n; k++) {
        add_work(to + k * to_stride, scale * work(source + k * source_stride));
    }
}

// Sets work(to + i), for i < count, to the sum over k < n of data(at + i * across + k * along) * work(source + k), or
// `adds` that to it. Eight sums go together, so that each slot is loaded once for all of them.
fn data_product(at: u32, across: u32, along: u32, source: u32, n: u32, to: u32, count: u32, adds: bool) {
    for (var eight = 0u; eight < count / 8u; eight++) {
        var s0 = real(0.0);
        var s1 = real(0.0);
        var s2 = real(0.0);
        var s3 = real(0.0);
        var s4 = real(0.0);
        var s5 = real(0.0);
        var s6 = real(0.0);
        var s7 = real(0.0);
        let corner = at + eight * (8u * across);
        for (var k = 0u; k < n; k++) {
            let x = work(source + k);
            let i = corner + k * along;
            s0 += data(i) * x;
            s1 += data(i + across) * x;
            s2 += data(i + 2u * across) * x;
            s3 += data(i + 3u * across) * x;
            s4 += data(i + 4u * across) * x;
            s5 += data(i + 5u * across) * x;
            s6 += data(i + 6u * across) * x;
            s7 += data(i + 7u * across) * x;
        }
        let first = to + 8u * eight;
        prelude_put(first, s0, adds);
        prelude_put(first + 1u, s1, adds);
        prelude_put(first + 2u, s2, adds);
        prelude_put(first + 3u, s3, adds);
        prelude_put(first + 4u, s4, adds);
        prelude_put(first + 5u, s5, adds);
        prelude_put(first + 6u, s6, adds);
        prelude_put(first + 7u, s7, adds);
    }
    for (var i = count / 8u * 8u; i < count; i++) {
        prelude_put(to + i, data_dot(at + i * across, along, source, n), adds);
    }
}

fn prelude_put(slot: u32, value: real, adds: bool) {
    set_work(slot, select(value, work(slot) + value, adds));
}
