//! The built-in models.

use gpu_hmc::internals::builtin;
use gpu_hmc::model::{Model, Options};

#[test]
fn every_built_in_model_compiles_with_its_data() {
    let sizes = builtin::ALL.iter().map(|model| {
        let model = Model::load(model.name, None, &[], Options::default()).unwrap();
        (model.dimension(), model.discrete())
    });
    let expected = [(10, 0), (10, 0), (10, 0), (2, 0), (10, 0), (25, 0), (104, 0), (503, 0), (4, 100)];
    assert_eq!(sizes.collect::<Vec<_>>(), expected);
}

#[test]
fn a_misspelt_name_finds_the_nearest() {
    let nearest = |name| builtin::nearest(name).map(|model| model.name);
    assert_eq!(nearest("Eight-Schools"), Some("eight_schools"));
    assert_eq!(nearest("eight_schools_centred"), Some("eight_schools_centered"));
    assert_eq!(nearest("zzz"), None);
}
