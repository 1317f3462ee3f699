//! Seeded property tests of the parser and the data readers.

use gpu_hmc::internals::builtin;
use gpu_hmc::internals::data::{Data, Declared, Typed};
use gpu_hmc::internals::stan::Program;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

/// The text with some of its words deleted, or replaced by others of its words.
fn mutate(text: &str, edits: &[(Index, Option<Index>)]) -> String {
    let words: Vec<_> = text.split_inclusive(|character: char| !character.is_alphanumeric()).collect();
    let mut edited = words.clone();
    for (at, source) in edits {
        *at.get_mut(&mut edited) = source.map_or("", |source| words[source.index(words.len())]);
    }
    edited.concat()
}

fn read(text: &str, shape: &[usize]) -> Vec<f64> {
    match Data::parse("test", text.as_bytes()).unwrap().get("x", &Declared::Real(shape.to_vec())).unwrap() {
        Typed::Real(values) => values.to_vec(),
        other => panic!("{other:?}"),
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_program_is_accepted_or_refused_with_its_place(
        model in select(builtin::ALL),
        edits in vec(any::<(Index, Option<Index>)>(), 1..4),
    ) {
        if let Err(error) = Program::parse("test.stan", &mutate(model.program, &edits), &[]) {
            prop_assert!(error.to_string().contains("test.stan:"), "{error}");
        }
    }

    #[test]
    fn damaged_data_are_accepted_or_refused_with_a_place(
        text in select(&[
            r#"{"x": [[1, 2.5e3], [-Inf, "NaN"]], "é": [{"1": null, "2": [true]}]}"#,
            "x <- structure(c(1:3, NA), .Dim = c(2L, 2L))\n`é` <- list(a = 'b', double(2))",
        ][..]),
        edits in vec(any::<(Index, Option<Index>)>(), 1..4),
    ) {
        let data = Data::parse("test", mutate(text, &edits).as_bytes());
        if let Err(error) = data.and_then(|data| data.get("x", &Declared::Int(vec![2, 2]))) {
            prop_assert!(error.to_string().starts_with("test:") || error.to_string().contains("`x"), "{error}");
        }
    }

    #[test]
    fn decimals_are_rounded_as_the_standard_library_rounds_them(text in "-?[0-9]{1,12}(\\.[0-9]{1,12})?(e-?[0-9]{1,3})?") {
        prop_assert_eq!(read(&format!("{{\"x\": {text}}}"), &[])[0].to_bits(), text.parse::<f64>()?.to_bits());
    }

    #[test]
    fn a_matrix_reads_the_same_from_both_formats(columns in 1..5usize, pool in vec(any::<f64>(), 4..20)) {
        let rows: Vec<_> = pool.chunks_exact(columns).collect();
        let shape = [rows.len(), columns];
        let by_column: Vec<_> = (0..columns).flat_map(|at| rows.iter().map(move |row| format!("{:?}", row[at]))).collect();
        let dump = format!("x <- structure(c({}), .Dim = c({}, {columns}))", by_column.join(", "), rows.len());
        prop_assert_eq!(read(&dump, &shape), rows.concat());
        prop_assert_eq!(read(&format!("{{\"x\": {rows:?}}}"), &shape), rows.concat());
    }
}
