// Cholesky factors and triangular solves, which a team shares. tiles.wgsl has the layout.
//
// Each goes a block of columns at a time. One large product takes in all the blocks that are done, and substitution then
// finishes the block, for each row of tiles on its own.

// The y for which y L' = x.
fn row_over_transpose(x: Row, l: Tile) -> Row {
    let a = x.a * (real(1) / l.a.a);
    let b = (x.b - a * l.b.a) * (real(1) / l.b.b);
    let c = (x.c - a * l.c.a - b * l.c.b) * (real(1) / l.c.c);
    return Row(a, b, c, (x.d - a * l.d.a - b * l.d.b - c * l.d.c) * (real(1) / l.d.d));
}

// The y for which y L = x.
fn row_over_factor(x: Row, l: Tile) -> Row {
    let d = x.d * (real(1) / l.d.d);
    let c = (x.c - d * l.d.c) * (real(1) / l.c.c);
    let b = (x.b - d * l.d.b - c * l.c.b) * (real(1) / l.b.b);
    return Row((x.a - d * l.d.a - c * l.c.a - b * l.b.a) * (real(1) / l.a.a), b, c, d);
}

// Tile (i, j) of `x`, less the product over `inner`.
fn tile_less_product(x: Tiled, left: Tiled, right: Tiled, i: u32, j: u32, inner: Span) -> Tile {
    let product = tile_product(left, right, i, j, inner);
    return tile_plus(tile_at(x, i, j), real(-1), product);
}

// Finishes tile (i, j) of X in X L' = B, where X has held B less the columns before `first`.
fn substitute_forward(x: Tiled, factor: Tiled, i: u32, j: u32, first: u32) {
    let t = tile_less_product(x, x, tiled_transpose(factor), i, j, Span(first, j));
    let l = tile_at(factor, j, j);
    let top = row_over_transpose(t.a, l);
    set_tile(x, i, j, Tile(top, row_over_transpose(t.b, l), row_over_transpose(t.c, l), row_over_transpose(t.d, l)));
}

// Likewise in X L = B, where X has held B less the columns from `end` on.
fn substitute_back(x: Tiled, factor: Tiled, i: u32, j: u32, end: u32) {
    let t = tile_less_product(x, x, factor, i, j, Span(j + 1u, end));
    let l = tile_at(factor, j, j);
    let top = row_over_factor(t.a, l);
    set_tile(x, i, j, Tile(top, row_over_factor(t.b, l), row_over_factor(t.c, l), row_over_factor(t.d, l)));
}

fn substitute_block_forward(x: Tiled, factor: Tiled, rows: Span, block: Span) {
    for (var i = rows.first + member(); i < rows.end; i += TEAM) {
        for (var j = block.first; j < block.end; j++) {
            substitute_forward(x, factor, i, j, block.first);
        }
    }
    team_sync();
}

fn substitute_block_back(x: Tiled, factor: Tiled, rows: Span, block: Span) {
    for (var i = rows.first + member(); i < rows.end; i += TEAM) {
        for (var end = block.end; end > block.first; end--) {
            substitute_back(x, factor, i, end - 1u, block.end);
        }
    }
    team_sync();
}

// Replaces each of the rows x by the y for which y L' = x.
fn divide_by_transpose(x: Tiled, factor: Tiled, rows: Span, size: u32) {
    for (var number = 0u; number < tile_blocks(size); number++) {
        let block = tile_block(number, size);
        add_tiled_product(x, real(-1), x, tiled_transpose(factor), rows, block, Span(0u, block.first));
        substitute_block_forward(x, factor, rows, block);
    }
}

// Likewise for y L = x.
fn divide_by_factor(x: Tiled, factor: Tiled, rows: Span, size: u32) {
    for (var left = tile_blocks(size); left > 0u; left--) {
        let block = tile_block(left - 1u, size);
        add_tiled_product(x, real(-1), x, factor, rows, block, Span(block.end, size));
        substitute_block_back(x, factor, rows, block);
    }
}

// Replaces each of the rows x by the y for which L y' = x', or L' y' = x'.
fn divide_by_triangle(x: Tiled, lower: u32, rows: Span, size: u32, is_transposed: bool) {
    if is_transposed {
        divide_by_factor(x, tiled_triangle(lower), rows, size);
    } else {
        divide_by_transpose(x, tiled_triangle(lower), rows, size);
    }
}

// The routine for a solve. Inputs: a lower triangle, and `count` right-hand sides as rows.
fn solve_triangle(lower: u32, right: u32, output: u32, size: u32, is_transposed: u32, count: u32) {
    let solution = tiled_rows(output, count, size);
    let rows = Span(0u, tiles_for(count));
    copy_slots(output, right, tiled_slots(solution, rows.end));
    divide_by_triangle(solution, lower, rows, size, is_transposed != 0u);
}

fn solve_triangle_reverse(
    lower: u32, right: u32, output: u32, lower_adjoint: u32, right_adjoint: u32, output_adjoint: u32,
    size: u32, is_transposed: u32, count: u32,
) {
    let adjoint = tiled_rows(output_adjoint, count, size);
    let rows = Span(0u, tiles_for(count));
    divide_by_triangle(adjoint, lower, rows, size, is_transposed == 0u);
    add_slots(right_adjoint, output_adjoint, tiled_slots(adjoint, rows.end));
    let first = tiled_like(adjoint, select(output_adjoint, output, is_transposed != 0u));
    let second = tiled_like(adjoint, select(output, output_adjoint, is_transposed != 0u));
    let whole = Span(0u, size);
    add_tiled_product(tiled_triangle(lower_adjoint), real(-1), tiled_transpose(first), second, whole, whole, rows);
}

fn pivot_root(pivot: real) -> real {
    return sqrt(select(real(0), pivot, pivot > real(0)));
}

// Some element of its diagonal is zero if the tile is not positive definite.
fn tile_cholesky(t: Tile) -> Tile {
    let aa = pivot_root(t.a.a);
    let ba = t.b.a / aa;
    let ca = t.c.a / aa;
    let da = t.d.a / aa;
    let bb = pivot_root(t.b.b - ba * ba);
    let cb = (t.c.b - ca * ba) / bb;
    let db = (t.d.b - da * ba) / bb;
    let cc = pivot_root(t.c.c - ca * ca - cb * cb);
    let dc = (t.d.c - da * ca - db * cb) / cc;
    let dd = pivot_root(t.d.d - da * da - db * db - dc * dc);
    let zero = real(0);
    return Tile(Row(aa, zero, zero, zero), Row(ba, bb, zero, zero), Row(ca, cb, cc, zero), Row(da, db, dc, dd));
}

// Factors a triangle where it lies, and sets the slot `flag` to whether it is positive definite. If it is not, the factor
// is the identity, so that a branch not taken adds no NaN.
fn factor_in_place(factor: Tiled, size: u32, flag: u32) {
    var is_definite = true;
    for (var number = 0u; number < tile_blocks(size); number++) {
        let block = tile_block(number, size);
        let transpose = tiled_transpose(factor);
        add_tiled_product(factor, real(-1), factor, transpose, Span(block.first, size), block, Span(0u, block.first));
        for (var j = block.first; j < block.end; j++) {
            if member() == 0u {
                let l = tile_cholesky(tile_less_product(factor, factor, transpose, j, j, Span(block.first, j)));
                is_definite &= (l.a.a > real(0)) & (l.b.b > real(0)) & (l.c.c > real(0)) & (l.d.d > real(0));
                set_tile(factor, j, j, l);
                set_work(flag, select(real(0), real(1), is_definite));
            }
            team_sync();
            for (var i = j + 1u + member(); i < block.end; i += TEAM) {
                substitute_forward(factor, factor, i, j, block.first);
            }
            team_sync();
        }
        substitute_block_forward(factor, factor, Span(block.end, size), block);
    }
    if !(work(flag) > real(0)) {
        set_tiled_identity(factor, size);
    }
    team_sync();
}

fn set_tiled_identity(lower: Tiled, size: u32) {
    for (var i = member(); i < size; i += TEAM) {
        let diagonal = tile_slot(lower, i, i);
        for (var slot = tile_slot(lower, i, 0u); slot < diagonal + 16u; slot++) {
            set_work(slot, real(0));
        }
        for (var slot = diagonal; slot < diagonal + 16u; slot += 5u) {
            set_work(slot, real(1));
        }
    }
}

// The routine for a factor. Input: a lower triangle. Output: its factor, and then whether it is positive definite.
fn cholesky(input: u32, output: u32, size: u32) {
    let slots = tiled_slots(tiled_triangle(input), size);
    copy_slots(output, input, slots);
    factor_in_place(tiled_triangle(output), size, output + slots);
}

// The lower triangle T for which (T + T') L is g, on and under the diagonal.
fn tile_cholesky_reverse(g: Tile, l: Tile) -> Tile {
    let d = row_over_factor(g.d, l);
    let cc = (g.c.c - d.c * l.d.c) / l.c.c;
    let cb = (g.c.b - cc * l.c.b - d.c * l.d.b) / l.b.b;
    let ca = (g.c.a - cb * l.b.a - cc * l.c.a - d.c * l.d.a) / l.a.a;
    let bb = (g.b.b - cb * l.c.b - d.b * l.d.b) / l.b.b;
    let ba = (g.b.a - bb * l.b.a - cb * l.c.a - d.b * l.d.a) / l.a.a;
    let aa = (g.a.a - ba * l.b.a - ca * l.c.a - d.a * l.d.a) / l.a.a;
    let zero = real(0);
    let half = real(0.5);
    let last = Row(d.a, d.b, d.c, half * d.d);
    return Tile(Row(half * aa, zero, zero, zero), Row(ba, half * bb, zero, zero), Row(ca, cb, half * cc, zero), last);
}

// Replaces the adjoint G of a factor by the adjoint T of its matrix. They are related by (T + T') L = G on and under the
// diagonal, which gives T from its last column to its first. That is as much work as an inverse takes.
fn unfactor_adjoint(adjoint: Tiled, factor: Tiled, size: u32) {
    let transpose = tiled_transpose(adjoint);
    for (var left = tile_blocks(size); left > 0u; left--) {
        let block = tile_block(left - 1u, size);
        let below = Span(block.end, size);
        add_tiled_product(adjoint, real(-1), adjoint, factor, below, block, below);
        add_tiled_product(adjoint, real(-1), transpose, factor, below, block, below);
        substitute_block_back(adjoint, factor, below, block);
        add_tiled_product(adjoint, real(-1), transpose, factor, block, block, below);
        for (var end = block.end; end > block.first; end--) {
            let j = end - 1u;
            for (var i = end + member(); i < block.end; i += TEAM) {
                set_tile(adjoint, i, j, tile_less_product(adjoint, transpose, factor, i, j, Span(i, block.end)));
                substitute_back(adjoint, factor, i, j, block.end);
            }
            team_sync();
            if member() == 0u {
                let rest = tile_less_product(adjoint, transpose, factor, j, j, Span(end, block.end));
                set_tile(adjoint, j, j, tile_cholesky_reverse(rest, tile_at(factor, j, j)));
            }
            team_sync();
        }
    }
}

fn cholesky_reverse(input: u32, output: u32, input_adjoint: u32, output_adjoint: u32, size: u32) {
    let factor = tiled_triangle(output);
    unfactor_adjoint(tiled_triangle(output_adjoint), factor, size);
    add_slots(input_adjoint, output_adjoint, tiled_slots(factor, size));
}
