//! What a stored run records of its model.

use xxhash_rust::xxh3::Xxh3;

use super::Model;
use crate::data::Value;
use crate::draws::Observed;
use crate::record::Source;
use crate::stan::ast::StatementKind;

impl Model {
    /// The model's name, text, columns and data, with a fingerprint of the program and of the data that it reads.
    #[doc(hidden)]
    pub fn source(&self) -> Source {
        let program = self.instance.program();
        let mut fingerprint = Xxh3::new();
        program.sources.files.iter().for_each(|file| fingerprint.update(file.text.as_bytes()));
        let mut observed = Vec::new();
        for statement in &program.data {
            let StatementKind::Declare(declaration) = &statement.kind else { continue };
            let Some(value) = self.data.value(&declaration.name) else { continue };
            hash(value, &mut fingerprint);
            if let Value::Numbers { shape, values } = value {
                let (name, integer) = (declaration.name.clone(), declaration.ty.is_discrete());
                observed.push(Observed { name, shape: shape.clone(), integer, values: values.clone() });
            }
        }
        Source {
            name: self.name.clone(),
            program: program.sources.files[0].text.clone(),
            fingerprint: format!("{:016x}", fingerprint.digest()),
            columns: self.columns().to_vec(),
            observed,
            hierarchy: Some(super::hierarchy::levels(program)),
            data_seed: self.instance.has_random_data.then_some(self.options.seed),
            ..Source::default()
        }
    }
}

/// Only the numbers count: the program fixes their shapes, which a file may write in more than one way.
fn hash(value: &Value, fingerprint: &mut Xxh3) {
    match value {
        Value::Numbers { values, .. } => fingerprint.update(bytemuck::cast_slice(values)),
        Value::Tuple(parts) | Value::List(parts) => parts.iter().for_each(|part| hash(part, fingerprint)),
        Value::Other(_) => {}
    }
}
