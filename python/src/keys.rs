//! Finds records by the value of a field.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use recshard::fields::{self, MapBuilder, Value};

use crate::dataset::Dataset;
use crate::encode::{Refusal, insert_all};
use crate::errors::{self, Failure, Result};

/// For each of `values`, the indices of the records that have it in `field`.
pub fn find_each(
    dataset: &Dataset,
    py: Python,
    field: String,
    values: Vec<Bound<PyAny>>,
) -> Result<Vec<Vec<u64>>> {
    // The values are converted as a writer would store them, as a list in a record.
    let (wrapper, mut record) = (PyDict::new(py), MapBuilder::new());
    wrapper.set_item("values", values)?;
    insert_all(&wrapper, &mut record, 0).map_err(|refusal| match refusal {
        Refusal::Value { class, problem, .. } => {
            errors::new(class, format_args!("no record can have this {field:?}: {problem}"))
        }
        Refusal::Interruption(error) => Failure::Python(error),
    })?;
    let record = record.finish()?.as_record().to_vec();
    dataset.scan(py, move |all, cancel| {
        let Some(Value::List(values)) = fields::get(&record, "values")? else {
            unreachable!("the record was made of a list")
        };
        all.find_each(&field, &Vec::from_iter(values.iter()), cancel)
    })
}
