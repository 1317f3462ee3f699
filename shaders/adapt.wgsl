// The adaptation that a chain can do alone, so that a warm-up window needs one dispatch.

// Keeps exp from overflowing f32 on a flat or improper density.
const LOG_STEP_LIMIT = 40.0;

fn set_log_step_size(log_step_size: real) {
    step_size = real_exp(min(max(log_step_size, real(-LOG_STEP_LIMIT)), real(LOG_STEP_LIMIT)));
}

// Hoffman and Gelman (2014), algorithm 5, with Stan's constants: gamma = 0.05, t0 = 10, kappa = 0.75.
fn average_dually(surplus: real) {
    if dual_count == 0.0 {
        dual_centre = real_log(10.0 * step_size);
    }
    dual_count += 1.0;
    dual_error += (-surplus - dual_error) / (dual_count + 10.0);
    set_log_step_size(dual_centre - 20.0 * sqrt(dual_count) * dual_error);
    dual_mean += (real_log(step_size) - dual_mean) * real_exp(-0.75 * real_log(dual_count));
}

fn adapt_step_size(outcome: Outcome) {
    // A shorter step does not keep a trajectory of the same duration off a wall, so leaving the support counts only as a
    // slight shortfall. NUTS's mean over its tree already weighs that fairly.
    let walled = IN_STEP && outcome.ending == OUTSIDE;
    let surplus = select(outcome.acceptance - tuning(TARGET_ACCEPT), real(-0.15), walled);
    if control(STEP_RULE) == RULE_GAIN {
        set_log_step_size(fma(tuning(GAIN), surplus, real_log(step_size)));
    } else if control(STEP_RULE) == RULE_DUAL_AVERAGING {
        average_dually(surplus);
    }
}

// A wild proposal can cost an ODE solver a million steps, while the rest of its block waits. So a chain that is still
// adapting gives up on a point that costs far more than its own. It can still reach any place by degrees. So does any
// trajectory that has gathered a speed which only a divergence gives, and which would be rejected anyway.
// Otherwise the host sets the limit, which it does only while it looks for starts.
fn limit_passes() {
    if LOOP_BODIES > 0u {
        let is_wild = !USES_CURVATURE && !has_ordinary_speed();
        most_passes = tuning(PASS_ALLOWANCE);
        if stale == 0u && (control(STEP_RULE) != RULE_FIXED || is_wild) {
            most_passes = fma(real(3.0), kept_passes, real(256.0));
        }
    }
}

// The passes that the whole team made in this tick.
var<private> team_passes: real;

fn count_passes() {
    if LOOP_BODIES > 0u {
        team_passes = team_sum(loop_passes);
    }
}

fn keep_passes() {
    if LOOP_BODIES > 0u {
        kept_passes = team_passes;
    }
}

// Far from the posterior's bulk: scale = min(1, v^(-1/4)), where v is a running mean of the squared gradient.
fn scout_scale() {
    for (var i = member(); i < extent; i += TEAM) {
        let square = work(SCALE + i) * work(SCALE + i);
        let slope = min(abs(work(GRADIENT + i)), real(1e18));
        let mean = 0.5 * (1.0 / (square * square) + slope * slope);
        let scale = 1.0 / sqrt(sqrt(select(real(1.0), max(mean, real(1.0)), is_finite(mean))));
        set_work(SCALE + i, scale);
        set_state(OWN_SCALE + i, scale);
    }
}
