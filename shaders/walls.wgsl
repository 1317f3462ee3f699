// The two ways to keep an untransformed parameter within its bounds. One of them follows each drift.

// Reflects each coordinate into its interval, as many times as it takes, turning its momentum round each time.
fn bounce_off_walls() {
    for (var i = member(); i < extent; i += TEAM) {
        let lower = tuning(LOWER + i);
        let upper = tuning(UPPER + i);
        let position = work(POSITION + i);
        let overshoot = max(lower - position, position - upper);
        if overshoot > 0.0 {
            let width = upper - lower;
            let crossings = floor(overshoot / width);
            let rest = min(max(overshoot - crossings * width, real(0.0)), width);
            let turned = crossings == 2.0 * floor(0.5 * crossings);
            set_work(POSITION + i, select(upper - rest, lower + rest, turned == (position < lower)));
            set_work(MOMENTUM + i, select(work(MOMENTUM + i), -work(MOMENTUM + i), turned));
        }
    }
}

fn notice_walls() {
    var beyond = real(0.0);
    for (var i = member(); i < extent; i += TEAM) {
        let position = work(POSITION + i);
        beyond = select(beyond, real(1.0), position < tuning(LOWER + i) || position > tuning(UPPER + i));
    }
    walls_crossed += u32(team_sum(beyond) > 0.0);
}
