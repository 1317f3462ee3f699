//! Any bytes are either data or are refused, and what is read can be held against any declaration.

#![no_main]

use gpu_hmc_fuzz::data::{Data, Declared, Value};

/// The declaration that a value's first elements suggest.
fn guess(value: &Value) -> Declared {
    match value {
        Value::Numbers { shape, values } => {
            assert!(shape.contains(&0) && values.is_empty() || shape.iter().product::<usize>() == values.len());
            Declared::Int(shape.clone())
        }
        Value::Tuple(fields) => Declared::Tuple(Vec::new(), fields.iter().map(guess).collect()),
        Value::List(items) => {
            let mut declared = guess(&items[0]);
            let (Declared::Int(shape) | Declared::Real(shape) | Declared::Tuple(shape, _)) = &mut declared;
            shape.insert(0, items.len());
            declared
        }
        Value::Other(_) => Declared::Real(Vec::new()),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(data) = Data::parse("fuzz", bytes) else { return };
    for (name, value) in data.iter() {
        for declared in [guess(value), Declared::Real(vec![1]), Declared::Int(vec![0, 2])] {
            drop(data.get(name, &declared));
        }
    }
});
