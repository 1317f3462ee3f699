//! The prelude's memory functions, teams, and the host's view of a kernel's memory.

use gpu_hmc::internals::exec::{Device, DeviceKind, ExecError, Fetch, Kernel, Precision, check_translations};

use crate::{PRECISIONS, adapter, on_both_executors, precisions, run};

on_both_executors!(
    memory_persists_for_any_chain_count,
    row_helpers_match_their_definitions,
    bad_ranges_are_errors,
    any_chain_sees_only_active_chains,
    constant_branches_keep_their_meaning,
    kernels_with_one_source_keep_their_own_data
);

fn memory_persists_for_any_chain_count(device: &Device) {
    let source = "fn run() {
        set_work(1u, state(0u) * tuning(control(0u)) + data(table(1u)));
        set_state(1u, state(1u) + work(1u));
        set_word(1u, word(1u) + word(0u) + chain());
    }";
    for (precision, chains) in precisions(device).flat_map(|precision| [1, 7, 4097].map(|chains| (precision, chains))) {
        let kernel = Kernel {
            data: vec![0.0, 0.0, 0.5].into(),
            table: vec![0, 2].into(),
            work_slots: 2,
            state_slots: 2,
            state_words: 2,
            work_in_registers: chains == 7,
            ..Kernel::new(source, precision)
        };
        // With buffers this small, an adapter needs several batches for the largest count.
        let mut executor = device.clone().with_limits(10_000).load(&kernel, chains).unwrap();
        let numbers: Vec<f64> = (0..chains).map(|chain| chain as f64).collect();
        executor.write_state(0, &numbers).unwrap();
        executor.write_words(0, &vec![5; chains]).unwrap();
        executor.dispatch(&[2.0], &[0]).unwrap();
        let fetch = Fetch { state: vec![0..1, 1..2], words: vec![0..1, 1..2] };
        executor.submit(&[[0.0; 99].as_slice(), &[3.0]].concat(), &[99], &fetch).unwrap();
        assert_eq!(executor.read_state(1..2).unwrap(), numbers.iter().map(|x| 5.0 * x + 1.0).collect::<Vec<_>>());
        assert_eq!(executor.read_words(1..2).unwrap(), (0..chains as u32).map(|i| 10 + 2 * i).collect::<Vec<_>>());
        for first in [1, 3000] {
            assert_eq!(executor.read_first(0..1, first).unwrap(), numbers[..first.min(chains)]);
        }
        // A write outdates what was fetched.
        executor.write_state(1, &numbers).unwrap();
        assert_eq!(executor.read_state(1..2).unwrap(), numbers);
        assert_eq!(executor.read_state(0..2).unwrap(), numbers.repeat(2));
    }
}

fn row_helpers_match_their_definitions(device: &Device) {
    let data: Vec<f64> = (0..80).map(|i| f64::from(i * i % 11) - 5.0).collect();
    let tuning = [3.0, -2.0, 5.0, 1.0, 4.0];
    for (n, count) in [(0, "0u"), (3, "3u"), (7, "control(1u)"), (14, "14u"), (35, "5u * control(1u)")] {
        let source = format!(
            "fn run() {{
                for (var i = 0u; i < 80u; i++) {{ set_work(i, real(i % 7u + chain())); }}
                data_add(1u, 2u, 3u, {count}, 2.0);
                tuning_add(0u, 2u, 4u, 3u, -1.0);
                work_add(41u, 1u, 0u, 1u, {count}, 3.0);
                set_state(0u, data_dot(2u, 2u, 40u, {count}));
                set_state(1u, tuning_dot(1u, 1u, 3u, 4u));
                set_state(2u, work_dot(0u, 2u, 39u, 1u, {count}));
            }}"
        );
        let kernel =
            Kernel { data: data.clone().into(), work_slots: 80, state_slots: 3, ..Kernel::new(source, Precision::F32) };
        let state = run(device, &kernel, 20, &[], &[]).0;
        for chain in 0..20 {
            let mut work: Vec<f64> = (0..80).map(|i| (i % 7 + chain) as f64).collect();
            (0..n).for_each(|k| work[3 + k] += 2.0 * data[1 + 2 * k]);
            (0..3).for_each(|k| work[4 + k] -= tuning[2 * k]);
            (0..n).for_each(|k| work[41 + k] += 3.0 * work[k]);
            let expected: [f64; 3] = [
                (0..n).map(|k| data[2 + 2 * k] * work[40 + k]).sum(),
                (0..4).map(|k| tuning[1 + k] * work[3 + k]).sum(),
                (0..n).map(|k| work[2 * k] * work[39 + k]).sum(),
            ];
            assert_eq!([0, 1, 2].map(|slot| state[slot * 20 + chain]), expected, "n = {n}");
        }
    }
}

fn any_chain_sees_only_active_chains(device: &Device) {
    let source = "fn run() {
        set_word(0u, u32(any_chain(chain() == 1u)));
        if chain() != 1u { set_word(1u, u32(any_chain(chain() == 1u))); }
    }";
    let words = run(device, &Kernel { state_words: 2, ..Kernel::new(source, Precision::F32) }, 2, &[], &[]).1;
    assert_eq!(words, [u32::from(device.kind() == DeviceKind::Cpu), 1, 0, 0]);
}

fn constant_branches_keep_their_meaning(device: &Device) {
    let source = "const YES = true;
    fn pick(n: u32) -> u32 {
        if !YES { return 100u; }
        for (var i = 0u; i < 9u; i++) {
            if i == n {
                if YES { return i + 10u; }
                set_word(1u, 100u);
            }
        }
        if YES && TEAM == 1u { return 7u; } else { set_word(1u, 200u); }
        return 300u;
    }
    fn run() { set_word(0u, pick(10u * chain() + 2u)); }";
    let words = run(device, &Kernel { state_words: 2, ..Kernel::new(source, Precision::F32) }, 2, &[], &[]).1;
    assert_eq!(words, [12, 7, 0, 0]);
}

/// An adapter compiles each source once, and forgets the oldest of many.
fn kernels_with_one_source_keep_their_own_data(device: &Device) {
    for (datum, factor) in (0..).map(f64::from).zip([1, 1].into_iter().chain(2..20).chain([1, 19])) {
        let source = format!("fn run() {{ set_state(0u, {factor}.0 * data(0u)); }}");
        let kernel = Kernel { data: vec![datum].into(), state_slots: 1, ..Kernel::new(source, Precision::F32) };
        assert_eq!(run(device, &kernel, 1, &[], &[]).0, [datum * f64::from(factor)]);
    }
}

fn bad_ranges_are_errors(device: &Device) {
    let kernel = Kernel { state_slots: 2, state_words: 1, ..Kernel::new("fn run() {}", Precision::F32) };
    assert!(matches!(device.load(&kernel, 0).err(), Some(ExecError::OutOfRange(_))));
    let mut executor = device.load(&kernel, 3).unwrap();
    let errors = [
        executor.read_state(1..3).err(),
        executor.read_words(0..2).err(),
        executor.write_state(0, &[0.0; 4]).err(),
        executor.write_words(1, &[0; 3]).err(),
    ];
    assert!(errors.iter().all(|error| matches!(error, Some(ExecError::OutOfRange(_)))), "{errors:?}");
    assert_eq!(executor.read_state(0..2).unwrap(), [0.0; 6]);
    let huge = Kernel { state_slots: 1 << 40, ..kernel };
    assert!(matches!(device.load(&huge, 3).err(), Some(ExecError::OutOfMemory(_))));
}

/// Machine code that left its memory would crash here, or spoil a neighbouring chain.
#[test]
fn an_index_out_of_range_harms_nothing_on_the_cpu() {
    let indices =
        ["4000000000u", "control(2u) - 1u", "100000u * control(1u) + 2u", "9u + 77777u * chain()", "3u - word(0u)"];
    for (device, index) in Device::cpu_targets().iter().flat_map(|device| indices.map(|index| (device, index))) {
        let source = format!(
            "fn run() {{
                let i = {index};
                let before = state(0u);
                for (var k = 0u; k < 70u; k++) {{ set_work(i + k, data(i + k) + tuning(i - k) + work(i - k)); }}
                set_state(max(i, 1u), real(table(i) + control(i) + word(i)));
                set_state(0u, before + real(chain()));
            }}"
        );
        let kernel = Kernel { work_slots: 2, state_slots: 2, state_words: 1, ..Kernel::new(source, Precision::F32) };
        assert_eq!(run(device, &kernel, 3, &[1.0; 3], &[9; 3]).0[..3], [1.0, 2.0, 3.0], "{index}");
    }
}

/// Offsets this large fit in no instruction of Arm's.
#[test]
fn far_addresses_are_reached_on_the_cpu() {
    let source = "fn run() {
        set_work(1100000u + control(0u), data(4500001u) + data(4500000u + control(0u)));
        set_work(1100010u + chain(), data(4500000u + chain()));
        set_state(0u, work(1100002u) + work(1100010u + chain()));
    }";
    let data = [vec![0.0; 4_500_000], vec![1.0, 20.0, 300.0]].concat();
    for (device, precision) in Device::cpu_targets().iter().flat_map(|device| PRECISIONS.map(|p| (device, p))) {
        let kernel = Kernel::new(source, precision);
        let kernel = Kernel { data: data.clone().into(), work_slots: 1_100_020, state_slots: 1, ..kernel };
        assert_eq!(run(device, &kernel, 3, &[], &[]).0, [321.0, 340.0, 620.0]);
    }
}

/// Members fill the work slots, and then each sums slots that others wrote.
fn team_kernel(team: usize, slots: usize, precision: Precision) -> Kernel {
    let source = format!(
        "fn run() {{
            for (var i = member(); i < {slots}u; i += TEAM) {{ set_work(i, real(i % 5u + chain())); }}
            team_sync();
            var sum = real(0.0);
            for (var i = member(); i < {slots}u; i += TEAM) {{ sum += work({slots}u - 1u - i); }}
            let total = team_sum(sum) + team_sum(1.0);
            if member() == TEAM - 1u {{ set_state(0u, total); }}
            set_word(member(), u32(round(real_exp(0.0 * total) + real_pow(total, 0.0))));
        }}"
    );
    Kernel { team, work_slots: slots, state_slots: 1, state_words: team, ..Kernel::new(source, precision) }
}

#[test]
#[ignore = "needs a wgpu adapter"]
fn teams_share_work_and_sums() {
    for device in [adapter(), adapter().with_limits(1 << 20), adapter().with_varying_subgroups()] {
        for ((team, slots), precision) in [(4, 100), (8, 100), (32, 100), (64, 20_000)]
            .into_iter()
            .zip(precisions(&device).collect::<Vec<_>>().repeat(4))
        {
            let expected: Vec<f64> = (0..3).map(|chain| (slots * (2 + chain) + team) as f64).collect();
            assert_eq!(run(&device, &team_kernel(team, slots, precision), 3, &[], &[]), (expected, vec![2; 3 * team]));
        }
    }
}

#[test]
fn the_prelude_translates_for_every_back_end() {
    for (precision, (team, slots)) in
        PRECISIONS.into_iter().flat_map(|p| [(1, 10), (4, 10), (64, 20_000)].map(|size| (p, size)))
    {
        check_translations(&team_kernel(team, slots, precision)).unwrap_or_else(|error| panic!("{error}"));
    }
}
