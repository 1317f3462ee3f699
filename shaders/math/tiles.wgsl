// Matrices in work slots as 4 x 4 tiles, and their products.
//
// A tile is 16 consecutive slots, row by row, and tiles lie row by row too. A lower triangle has only the tiles on and
// under its diagonal, with zeros above the diagonal inside them. A lone row vector has tiles of 4 slots. Sizes and
// indices count tiles, since the compiler pads every matrix.
//
// A product of two tiles takes 32 loads for 64 multiply-adds, and its sums fit in registers. The fields of `Tiled` other
// than `first` are known when a kernel is compiled, so what tests them costs nothing.

struct Row { a: real, b: real, c: real, d: real }
struct Tile { a: Row, b: Row, c: Row, d: Row }

struct Tiled {
    first: u32,
    // The tiles in a row as it is stored, unless it is a triangle.
    across: u32,
    is_triangle: bool,
    is_vector: bool,
    is_transposed: bool,
}

struct Span { first: u32, end: u32 }

// The side of a block, in tiles. On a CPU a slot is 64 bytes, so a block of the right factor takes 576 kB and stays in the
// second cache while the rows of the left one pass by. A team has more to do at once with narrow blocks.
const TILE_BLOCK = select(8u, 24u, TEAM == 1u);

fn tiled_triangle(first: u32) -> Tiled {
    return Tiled(first, 0u, true, false, false);
}

// A matrix with so many rows of elements, and so many tiles across.
fn tiled_rows(first: u32, rows: u32, across: u32) -> Tiled {
    return Tiled(first, across, false, rows == 1u, false);
}

fn tiled_transpose(matrix: Tiled) -> Tiled {
    return Tiled(matrix.first, matrix.across, matrix.is_triangle, matrix.is_vector, !matrix.is_transposed);
}

// The same shape in other slots, such as those of its adjoint.
fn tiled_like(matrix: Tiled, first: u32) -> Tiled {
    return Tiled(first, matrix.across, matrix.is_triangle, matrix.is_vector, matrix.is_transposed);
}

fn tiles_for(elements: u32) -> u32 {
    return (elements + 3u) / 4u;
}

// The block with this number, among `size` tiles.
fn tile_block(number: u32, size: u32) -> Span {
    return Span(number * TILE_BLOCK, min((number + 1u) * TILE_BLOCK, size));
}

fn tile_blocks(size: u32) -> u32 {
    return (size + TILE_BLOCK - 1u) / TILE_BLOCK;
}

fn tile_slot(matrix: Tiled, i: u32, j: u32) -> u32 {
    let row = select(i, j, matrix.is_transposed);
    let column = select(j, i, matrix.is_transposed);
    let before = select(row * matrix.across, triangle_row(row), matrix.is_triangle);
    return matrix.first + select(16u * (before + column), 4u * column, matrix.is_vector);
}

// The slots of a matrix that is stored with so many tiles down.
fn tiled_slots(matrix: Tiled, down: u32) -> u32 {
    return select(tile_slot(matrix, down, 0u) - matrix.first, 4u * matrix.across, matrix.is_vector);
}

// Row k of the tile at `slot`.
fn tile_row(matrix: Tiled, slot: u32, k: u32) -> Row {
    if matrix.is_vector & matrix.is_transposed {
        return Row(work(slot + k), real(0), real(0), real(0));
    }
    if matrix.is_vector & (k > 0u) {
        return Row();
    }
    let first = slot + select(4u * k, k, matrix.is_transposed);
    let step = select(1u, 4u, matrix.is_transposed);
    return Row(work(first), work(first + step), work(first + 2u * step), work(first + 3u * step));
}

fn tile_at(matrix: Tiled, i: u32, j: u32) -> Tile {
    let slot = tile_slot(matrix, i, j);
    return Tile(tile_row(matrix, slot, 0u), tile_row(matrix, slot, 1u), tile_row(matrix, slot, 2u), tile_row(matrix, slot, 3u));
}

fn set_tile_row(slot: u32, row: Row) {
    set_work(slot, row.a);
    set_work(slot + 1u, row.b);
    set_work(slot + 2u, row.c);
    set_work(slot + 3u, row.d);
}

// The matrix must not be a transpose.
fn set_tile(matrix: Tiled, i: u32, j: u32, tile: Tile) {
    let slot = tile_slot(matrix, i, j);
    set_tile_row(slot, tile.a);
    if !matrix.is_vector {
        set_tile_row(slot + 4u, tile.b);
        set_tile_row(slot + 8u, tile.c);
        set_tile_row(slot + 12u, tile.d);
    }
}

fn row_plus(row: Row, scale: real, other: Row) -> Row {
    return Row(row.a + scale * other.a, row.b + scale * other.b, row.c + scale * other.c, row.d + scale * other.d);
}

fn tile_plus(tile: Tile, scale: real, other: Tile) -> Tile {
    return Tile(
        row_plus(tile.a, scale, other.a),
        row_plus(tile.b, scale, other.b),
        row_plus(tile.c, scale, other.c),
        row_plus(tile.d, scale, other.d),
    );
}

// Adds the product of column k of one tile and row k of another.
fn tile_plus_outer(tile: Tile, left: Tiled, left_slot: u32, right: Tiled, right_slot: u32, k: u32) -> Tile {
    let column = tile_row(tiled_transpose(left), left_slot, k);
    let row = tile_row(right, right_slot, k);
    return Tile(
        row_plus(tile.a, column.a, row),
        row_plus(tile.b, column.b, row),
        row_plus(tile.c, column.c, row),
        row_plus(tile.d, column.d, row),
    );
}

// The part of `inner` in which row i of the matrix has tiles.
fn tiles_in_row(matrix: Tiled, i: u32, inner: Span) -> Span {
    let first = select(inner.first, max(inner.first, i), matrix.is_triangle & matrix.is_transposed);
    return Span(first, select(inner.end, min(inner.end, i + 1u), matrix.is_triangle & !matrix.is_transposed));
}

// Tile (i, j) of the product, summed over `inner`.
fn tile_product(left: Tiled, right: Tiled, i: u32, j: u32, inner: Span) -> Tile {
    let span = tiles_in_row(tiled_transpose(right), j, tiles_in_row(left, i, inner));
    var sum = Tile();
    for (var k = span.first; k != max(span.first, span.end); k++) {
        let x = tile_slot(left, i, k);
        let y = tile_slot(right, k, j);
        sum = tile_plus_outer(tile_plus_outer(sum, left, x, right, y, 0u), left, x, right, y, 1u);
        sum = tile_plus_outer(tile_plus_outer(sum, left, x, right, y, 2u), left, x, right, y, 3u);
    }
    return sum;
}

// The team adds `scale` times the product over `inner` to those tiles of `to` that it has in `rows` and `columns`.
// A tile stays with one member from block to block, so there is no barrier until the end.
fn add_tiled_product(to: Tiled, scale: real, left: Tiled, right: Tiled, rows: Span, columns: Span, inner: Span) {
    for (var column = columns.first; column < columns.end; column += TILE_BLOCK) {
        let width = min(TILE_BLOCK, columns.end - column);
        for (var k = inner.first; k < inner.end; k += TILE_BLOCK) {
            let block = Span(k, min(k + TILE_BLOCK, inner.end));
            for (var at = member(); at < (rows.end - rows.first) * width; at += TEAM) {
                let down = at / width;
                let i = rows.first + down;
                let j = column + (at - down * width);
                let span = tiles_in_row(tiled_transpose(right), j, tiles_in_row(left, i, block));
                if (span.first < span.end) & (!to.is_triangle | (j <= i)) {
                    let product = tile_product(left, right, i, j, span);
                    set_tile(to, i, j, tile_plus(tile_at(to, i, j), scale, product));
                }
            }
        }
    }
    team_sync();
}

fn copy_slots(to: u32, source: u32, count: u32) {
    for (var k = member(); k < count; k += TEAM) {
        set_work(to + k, work(source + k));
    }
    team_sync();
}

fn add_slots(to: u32, source: u32, count: u32) {
    for (var k = member(); k < count; k += TEAM) {
        add_work(to + k, work(source + k));
    }
    team_sync();
}

// The routine for a product. Each of `count` vectors, which are the rows of the second input, is multiplied by the first
// input, and becomes a row of the output. That matrix has `down` by `across` tiles, or is a triangle.
fn matrix_product(first: u32, second: u32, output: u32, down: u32, across: u32, is_triangle: u32, count: u32) {
    let matrix = Tiled(first, across, is_triangle != 0u, false, false);
    let products = tiled_rows(output, count, down);
    let rows = Span(0u, tiles_for(count));
    zero_work(output, output + tiled_slots(products, rows.end));
    let vectors = tiled_rows(second, count, across);
    add_tiled_product(products, real(1), vectors, tiled_transpose(matrix), rows, Span(0u, down), Span(0u, across));
}

fn matrix_product_reverse(
    first: u32, second: u32, output: u32, first_adjoint: u32, second_adjoint: u32, output_adjoint: u32,
    down: u32, across: u32, is_triangle: u32, count: u32,
) {
    let matrix = Tiled(first, across, is_triangle != 0u, false, false);
    let vectors = tiled_rows(second, count, across);
    let adjoints = tiled_rows(output_adjoint, count, down);
    let each = Span(0u, tiles_for(count));
    let rows = Span(0u, down);
    let columns = Span(0u, across);
    add_tiled_product(tiled_like(vectors, second_adjoint), real(1), adjoints, matrix, each, columns, rows);
    add_tiled_product(tiled_like(matrix, first_adjoint), real(1), tiled_transpose(adjoints), vectors, rows, columns, each);
}
