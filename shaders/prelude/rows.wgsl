// Dot products and scaled additions over runs of memory. Each member of a team that calls one does all of it.
//
// Long dot products keep four sums, so that each multiply-add need not wait for the one before.

// The sum over k < n of data(at + k * stride) * work(slot + k).
fn data_dot(at: u32, stride: u32, slot: u32, n: u32) -> real {
    let quads = select(n / 4u, 0u, n < 12u);
    var s0 = real(0.0);
    var s1 = real(0.0);
    var s2 = real(0.0);
    var s3 = real(0.0);
    for (var quad = 0u; quad < quads; quad++) {
        let k = 4u * quad;
        s0 += data(at + k * stride) * work(slot + k);
        s1 += data(at + (k + 1u) * stride) * work(slot + k + 1u);
        s2 += data(at + (k + 2u) * stride) * work(slot + k + 2u);
        s3 += data(at + (k + 3u) * stride) * work(slot + k + 3u);
    }
    var sum = (s0 + s1) + (s2 + s3);
    for (var k = 4u * quads; k < n; k++) {
        sum += data(at + k * stride) * work(slot + k);
    }
    return sum;
}

// Adds scale * data(at + k * stride) to work(slot + k), for k < n.
fn data_add(at: u32, stride: u32, slot: u32, n: u32, scale: real) {
    for (var k = 0u; k < n; k++) {
        add_work(slot + k, scale * data(at + k * stride));
    }
}

// The sum over k < n of tuning(at + k * stride) * work(slot + k).
fn tuning_dot(at: u32, stride: u32, slot: u32, n: u32) -> real {
    let quads = select(n / 4u, 0u, n < 12u);
    var s0 = real(0.0);
    var s1 = real(0.0);
    var s2 = real(0.0);
    var s3 = real(0.0);
    for (var quad = 0u; quad < quads; quad++) {
        let k = 4u * quad;
        s0 += tuning(at + k * stride) * work(slot + k);
        s1 += tuning(at + (k + 1u) * stride) * work(slot + k + 1u);
        s2 += tuning(at + (k + 2u) * stride) * work(slot + k + 2u);
        s3 += tuning(at + (k + 3u) * stride) * work(slot + k + 3u);
    }
    var sum = (s0 + s1) + (s2 + s3);
    for (var k = 4u * quads; k < n; k++) {
        sum += tuning(at + k * stride) * work(slot + k);
    }
    return sum;
}

// Adds scale * tuning(at + k * stride) to work(slot + k), for k < n.
fn tuning_add(at: u32, stride: u32, slot: u32, n: u32, scale: real) {
    for (var k = 0u; k < n; k++) {
        add_work(slot + k, scale * tuning(at + k * stride));
    }
}

// The sum over k < n of work(a + k * a_stride) * work(b + k * b_stride).
fn work_dot(a: u32, a_stride: u32, b: u32, b_stride: u32, n: u32) -> real {
    let quads = select(n / 4u, 0u, n < 12u);
    var s0 = real(0.0);
    var s1 = real(0.0);
    var s2 = real(0.0);
    var s3 = real(0.0);
    for (var quad = 0u; quad < quads; quad++) {
        let k = 4u * quad;
        s0 += work(a + k * a_stride) * work(b + k * b_stride);
        s1 += work(a + (k + 1u) * a_stride) * work(b + (k + 1u) * b_stride);
        s2 += work(a + (k + 2u) * a_stride) * work(b + (k + 2u) * b_stride);
        s3 += work(a + (k + 3u) * a_stride) * work(b + (k + 3u) * b_stride);
    }
    var sum = (s0 + s1) + (s2 + s3);
    for (var k = 4u * quads; k < n; k++) {
        sum += work(a + k * a_stride) * work(b + k * b_stride);
    }
    return sum;
}

// Adds scale * work(source + k * source_stride) to work(to + k * to_stride), for k < n.
fn work_add(to: u32, to_stride: u32, source: u32, source_stride: u32, n: u32, scale: real) {
    for (var k = 0u; k < n; k++) {
        add_work(to + k * to_stride, scale * work(source + k * source_stride));
    }
}
