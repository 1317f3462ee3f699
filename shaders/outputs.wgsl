// Routines that only generated quantities call, so they have no reverse pass. Traced element by element, each would take
// many times the memory of its numbers.

// Batcher's odd-even merge sort, whose comparisons are the same for every chain. The output holds the values in
// ascending order and then, if `has_indices` is 1, the position from one that each had. Ties keep their order.
fn sort_ascending(input: u32, output: u32, count: u32, has_indices: u32) {
    for (var at = 0u; at < count; at++) {
        set_work(output + at, work(input + at));
        if has_indices == 1u {
            set_work(output + count + at, real(at + 1u));
        }
    }
    for (var run = 1u; run < count; run *= 2u) {
        for (var gap = run; gap > 0u; gap /= 2u) {
            for (var start = gap % run; start + gap < count; start += 2u * gap) {
                // A stretch lies wholly inside a pair of runs, or wholly across two.
                if start / (2u * run) == (start + gap) / (2u * run) {
                    sort_stretch(output + start, gap, min(gap, count - start - gap), count * has_indices);
                }
            }
        }
    }
}

// Orders each of `length` slots with the one `gap` later. Their indices lie `indices` further on, unless that is zero.
fn sort_stretch(first: u32, gap: u32, length: u32, indices: u32) {
    for (var low = first; low < first + length; low++) {
        let x = work(low);
        let y = work(low + gap);
        var swaps = y < x;
        if indices > 0u {
            let i = work(low + indices);
            let j = work(low + gap + indices);
            swaps |= (x == y) & (j < i);
            set_work(low + indices, select(i, j, swaps));
            set_work(low + gap + indices, select(j, i, swaps));
        }
        set_work(low, select(x, y, swaps));
        set_work(low + gap, select(y, x, swaps));
    }
}

// Copies `size` totals, and adds to them in turn `count` pairs of a position from zero and an amount.
fn add_at_positions(totals: u32, pairs: u32, output: u32, size: u32, count: u32) {
    for (var at = 0u; at < size; at++) {
        set_work(output + at, work(totals + at));
    }
    for (var at = 0u; at < count; at++) {
        add_work(output + clamped_index(work(pairs + 2u * at), size), work(pairs + 2u * at + 1u));
    }
}

// The category, from one, whose stretch of the running total of `count` weights holds this share of the whole.
fn category_at(weights: u32, share: u32, output: u32, count: u32) {
    var total = real(0);
    for (var at = 0u; at < count; at++) {
        total += work(weights + at);
    }
    let point = work(share) * total;
    var below = real(0);
    var category = real(1);
    for (var at = 0u; at + 1u < count; at++) {
        below += work(weights + at);
        category += select(real(0), real(1), point > below);
    }
    set_work(output, category);
}
