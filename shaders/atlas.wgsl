// A model seen through an atlas: one affine chart for each mode or wide tail (Wang, Jones and Meng 2022 call it Warp-U).
//
// The sampler's position is a standardised point z, the model's ints, and last the number k of a chart, which puts the
// model at x = centre_k + factor_k z. With q the mixture of the charts' normals, and r_k(x) chart k's share of it, the
// density is p(x) r_k(x) |factor_k|. Summing over k gives p, whatever the charts are. Every mode then has about the same
// shape in z, and changing k alone jumps between them.
//
// The host renames the model's own functions and constants with `inner_`, and declares the layouts.

const JUMP_DRAWS = 0x40000000u;
// The draws of one move of a jump, before those of its momentum.
const MOVE_DRAWS = 4u;
// A chart with a smaller share than this adds nothing to the gradient.
const NO_SHARE = 1e-7;

// log(p / q) at the last point evaluated.
var<private> log_excess: real;

fn chart_data(chart: u32) -> u32 {
    return FIRST_CHART + chart * CHART_SIZE;
}

fn is_in_use(chart: u32) -> bool {
    return work(CHART) == real(chart);
}

fn copy_work(to: u32, source: u32, count: u32) {
    for (var i = 0u; i < at_run_time(count); i++) {
        set_work(to + i, work(source + i));
    }
}

// Where a row's only entry is.
fn column_of(matrix: u32, row: u32) -> u32 {
    if PERMUTED_CHARTS {
        return u32(data(matrix + DIMENSION + row));
    }
    return row;
}

// How much of a row of a whole square can be other than zero.
fn row_length(row: u32) -> u32 {
    return select(row + 1u, DIMENSION, PERMUTED_CHARTS);
}

// work[to] += M work[source].
fn add_product(matrix: u32, source: u32, to: u32) {
    for (var i = 0u; i < at_run_time(DIMENSION); i++) {
        if DENSE_CHARTS {
            add_work(to + i, data_dot(matrix + i * DIMENSION, 1u, source, row_length(i)));
        } else {
            add_work(to + i, data(matrix + i) * work(source + column_of(matrix, i)));
        }
    }
}

// work[to] += weight M^T work[source].
fn add_transposed_product(matrix: u32, source: u32, to: u32, weight: real) {
    for (var i = 0u; i < at_run_time(DIMENSION); i++) {
        if DENSE_CHARTS {
            data_add(matrix + i * DIMENSION, 1u, to, row_length(i), weight * work(source + i));
        } else {
            add_work(to + column_of(matrix, i), weight * data(matrix + i) * work(source + i));
        }
    }
}

// Puts the model at the point that the position stands for.
fn unfold() {
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        if is_in_use(chart) {
            for (var i = 0u; i < at_run_time(DIMENSION); i++) {
                set_work(i, data(chart_data(chart) + CHART_CENTRE + i));
            }
            add_product(chart_data(chart) + CHART_FACTOR, POSITION, 0u);
        }
    }
    copy_work(DIMENSION, POSITION + DIMENSION, inner_DISCRETE);
}

// Standardises the model's point by one chart, into STANDARD, and returns the log of that chart's part of q.
fn standardise(chart: u32) -> real {
    let centre = chart_data(chart) + CHART_CENTRE;
    for (var i = 0u; i < at_run_time(DIMENSION); i++) {
        set_work(OFFSET + i, work(i) - data(centre + i));
        set_work(STANDARD + i, real(0.0));
    }
    add_product(chart_data(chart) + CHART_INVERSE, OFFSET, STANDARD);
    var log_part = data(chart_data(chart) + CHART_LOG_HEIGHT) - 0.5 * work_dot(STANDARD, 1u, STANDARD, 1u, DIMENSION);
    for (var i = 0u; i < at_run_time(inner_DISCRETE); i++) {
        log_part -= select(data(INT_PENALTIES + i), real(0.0), work(DIMENSION + i) == data(centre + DIMENSION + i));
    }
    return log_part;
}

// Leaves the log of each chart's share in LOG_SHARES, and returns log q.
fn weigh_charts() -> real {
    var greatest = real(-1e30);
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        let log_part = standardise(chart);
        set_work(LOG_SHARES + chart, log_part);
        greatest = max(greatest, log_part);
    }
    var total = real(0.0);
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        total += real_exp(work(LOG_SHARES + chart) - greatest);
    }
    let log_total = real_log(total);
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        set_work(LOG_SHARES + chart, (work(LOG_SHARES + chart) - greatest) - log_total);
    }
    return greatest + log_total;
}

// The density of the position, given the model's own.
fn fold_density(log_density: real) -> real {
    log_excess = log_density - weigh_charts();
    var change = real(0.0);
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        change = select(change, work(LOG_SHARES + chart) + data(chart_data(chart) + CHART_LOG_VOLUME), is_in_use(chart));
    }
    return log_density + change;
}

// Its gradient, given the model's own and the shares.
fn fold_gradient() {
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        let weight = real_exp(work(LOG_SHARES + chart)) - select(real(0.0), real(1.0), is_in_use(chart));
        if abs(weight) > NO_SHARE {
            _ = standardise(chart);
            add_transposed_product(chart_data(chart) + CHART_INVERSE, STANDARD, inner_GRADIENT, weight);
        }
    }
    zero_work(GRADIENT, GRADIENT + DIMENSION);
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        if is_in_use(chart) {
            add_transposed_product(chart_data(chart) + CHART_FACTOR, inner_GRADIENT, GRADIENT, real(1.0));
        }
    }
}

fn log_density_gradient() -> real {
    unfold();
    let log_density = fold_density(inner_log_density_gradient());
    fold_gradient();
    return log_density;
}

fn gradient_only() {
    unfold();
    inner_gradient_only();
    _ = weigh_charts();
    fold_gradient();
}

fn log_density_only() -> real {
    unfold();
    return fold_density(inner_log_density_only());
}

// Draws the chart given the model's point, which stays where it is.
fn redraw_chart() {
    _ = weigh_charts();
    var left = random_uniform(JUMP_DRAWS);
    var is_drawn = false;
    for (var chart = 0u; chart < at_run_time(CHARTS); chart++) {
        left -= real_exp(work(LOG_SHARES + chart));
        if left < 0.0 && !is_drawn && !is_in_use(chart) {
            _ = standardise(chart);
            copy_work(POSITION, STANDARD, DIMENSION);
            set_work(CHART, real(chart));
        }
        is_drawn |= left < 0.0;
    }
}

// Draws a chart by its weight and keeps z. An int at either chart's own value takes the other's.
fn change_chart(uniform: real) {
    var chosen = 0u;
    for (var chart = 1u; chart < at_run_time(CHARTS); chart++) {
        chosen += u32(uniform > data(chart_data(chart) + CHART_WEIGHT_BEFORE));
    }
    for (var i = 0u; i < at_run_time(inner_DISCRETE); i++) {
        let left = data(chart_data(u32(work(CHART))) + CHART_CENTRE + DIMENSION + i);
        let entered = data(chart_data(chosen) + CHART_CENTRE + DIMENSION + i);
        let int = work(POSITION + DIMENSION + i);
        set_work(POSITION + DIMENSION + i, select(select(int, left, int == entered), entered, int == left));
    }
    set_work(CHART, real(chosen));
}

fn standard_energy() -> real {
    return 0.5 * (work_dot(POSITION, 1u, POSITION, 1u, DIMENSION) + work_dot(SPEED, 1u, SPEED, 1u, DIMENSION));
}

// Half a kick by the gradient of log(p / q), then an exact turn under the standard normal. Returns the energy before.
fn start_tempered_step(power: real, draws: u32) -> real {
    for (var pair = 0u; pair < at_run_time((DIMENSION + 1u) / 2u); pair++) {
        let normals = random_normals(draws + MOVE_DRAWS + 2u * pair);
        set_work(SPEED + 2u * pair, normals.first);
        set_work(SPEED + 2u * pair + 1u, normals.second);
    }
    let energy = standard_energy();
    let cosine = real_cos(data(TEMPERED_STEP));
    let sine = real_sin(data(TEMPERED_STEP));
    for (var i = 0u; i < at_run_time(DIMENSION); i++) {
        let z = work(POSITION + i);
        let speed = fma(0.5 * data(TEMPERED_STEP) * power, work(FORCE + i), work(SPEED + i));
        set_work(BEFORE_STEP + i, z);
        set_work(POSITION + i, cosine * z + sine * speed);
        set_work(SPEED + i, cosine * speed - sine * z);
    }
    return energy;
}

// The other half kick. Returns the energy after.
fn end_tempered_step(power: real) -> real {
    for (var i = 0u; i < at_run_time(DIMENSION); i++) {
        add_work(SPEED + i, 0.5 * data(TEMPERED_STEP) * power * (work(GRADIENT + i) + work(POSITION + i)));
    }
    return standard_energy();
}

fn accepts_log(log_ratio: real, draw: u32) -> bool {
    return is_finite(log_ratio) && real_log(random_uniform(draw)) < log_ratio;
}

// A tempered transition (Neal 1996) through q (p / q)^power: down a ladder of powers with one step on each, to q itself,
// where the chart is free to change, and up again. With one rung it is a plain Metropolis jump.
fn jump() {
    let rungs = u32(data(RUNGS));
    copy_work(BEFORE_JUMP, POSITION, DIMENSION + DISCRETE);
    var log_ratio = real(0.0);
    var power = real(1.0);
    var excess = real(0.0);
    for (var turn = 0u; turn < 2u * rungs; turn++) {
        let draws = JUMP_DRAWS + (turn + 1u) * (MOVE_DRAWS + DIMENSION + 1u);
        let height = real(max(turn, rungs) - min(turn, rungs)) / real(rungs);
        log_ratio += (height * height - power) * excess;
        power = height * height;
        let is_step = turn != 0u && turn != rungs;
        var energy = real(0.0);
        if is_step {
            energy = start_tempered_step(power, draws);
        } else if turn == rungs {
            change_chart(random_uniform(draws));
        }
        _ = log_density_gradient();
        if is_step && !accepts_log(power * (log_excess - excess) + energy - end_tempered_step(power), draws) {
            copy_work(POSITION, BEFORE_STEP, DIMENSION);
        } else {
            excess = log_excess;
            for (var i = 0u; i < at_run_time(DIMENSION); i++) {
                set_work(FORCE + i, work(GRADIENT + i) + work(POSITION + i));
            }
        }
    }
    if !accepts_log(log_ratio + (1.0 - power) * excess, JUMP_DRAWS + 1u) {
        copy_work(POSITION, BEFORE_JUMP, DIMENSION + DISCRETE);
    }
}

// The model's ints are drawn with the chart summed out, so the chart is drawn next.
fn gibbs_sweep(key_low: u32, key_high: u32) {
    unfold();
    inner_gibbs_sweep(key_low, key_high);
    copy_work(POSITION + DIMENSION, DIMENSION, inner_DISCRETE);
    redraw_chart();
    jump();
}
