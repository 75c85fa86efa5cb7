//! Finds records by the value of a field, and compares datasets.

use pyo3::prelude::*;
use pyo3::types::PyDict;
use recshard::Difference;
use recshard::fields::{self, MapBuilder, Value};

use crate::dataset::Dataset;
use crate::encode::{Refusal, insert_all};
use crate::errors::{self, Failure, Result};

/// Values that are converted as a writer would store them, as a list in a record.
pub struct StoredValues(Vec<u8>);

impl StoredValues {
    /// `field` is the one that they are sought in.
    pub fn new(py: Python, field: &str, values: &[Bound<PyAny>]) -> Result<Self> {
        let (wrapper, mut record) = (PyDict::new(py), MapBuilder::new());
        wrapper.set_item("values", values)?;
        insert_all(&wrapper, &mut record, 0).map_err(|refusal| match refusal {
            Refusal::Value { class, problem, .. } => {
                errors::new(class, format_args!("no record can have this {field:?}: {problem}"))
            }
            Refusal::Interruption(error) => Failure::Python(error),
        })?;
        Ok(Self(record.finish()?.as_record().to_vec()))
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0
    }

    pub fn values(&self) -> recshard::Result<Vec<Value<'_>>> {
        let Some(Value::List(values)) = fields::get(&self.0, "values")? else {
            unreachable!("the record was made of a list")
        };
        Ok(values.iter().collect())
    }
}

/// For each of `values`, the indices of the records that have it in `field`.
pub fn find_each(
    dataset: &Dataset,
    py: Python,
    field: String,
    values: Vec<Bound<PyAny>>,
) -> Result<Vec<Vec<u64>>> {
    let stored = StoredValues::new(py, &field, &values)?;
    dataset.scan(py, move |all, cancel| all.find_each(&field, &stored.values()?, cancel))
}

#[doc = docstring!("diff")]
#[pyfunction]
#[pyo3(signature = (a, b, key=None, *, limit=Some(10_000)))]
#[pyo3(text_signature = "(a, b, key=None, *, limit=10000)")]
pub fn diff<'py>(
    a: &Bound<'py, PyAny>,
    b: &Bound<'py, PyAny>,
    key: Option<String>,
    limit: Option<u64>,
) -> Result<Bound<'py, PyDict>> {
    let (py, a, b) = (a.py(), opened(a)?, opened(b)?);
    let (later, limit) = (b.inner.clone(), limit.unwrap_or(u64::MAX));
    let (counts, listed) = a.scan(py, move |earlier, cancel| {
        let diff = earlier.diff(&later, key.as_deref(), cancel)?;
        let counts = [diff.added, diff.removed, diff.changed, diff.total().saturating_sub(limit)];
        let mut listed = Vec::new();
        diff.for_each(limit, |Difference { change, a, b, key, .. }| {
            let mut record = MapBuilder::new();
            key.map_or(Ok(()), |key| record.insert("key", key))?;
            listed.push((change.name(), a, b, record.finish()?.as_record().to_vec()));
            cancel.check()
        })?;
        Ok((counts, listed))
    })?;
    let (report, mut differences) = (PyDict::new(py), Vec::new());
    for (name, count) in ["added", "removed", "changed", "unlisted"].into_iter().zip(counts) {
        report.set_item(name, count)?;
    }
    for (change, in_a, in_b, key) in listed {
        let difference = PyDict::new(py);
        difference.set_item("change", change)?;
        difference.set_item("a", in_a)?;
        difference.set_item("b", in_b)?;
        let (side, index) = in_a.map_or((&b, in_b.unwrap_or_default()), |index| (&a, index));
        let key = (!key.is_empty()).then(|| side.to_python(py, index, &key)).transpose()?;
        difference.set_item("key", key.map(|record| record.get_item("key")).transpose()?)?;
        differences.push(difference);
    }
    report.set_item("differences", differences)?;
    Ok(report)
}

/// The Dataset itself, or the one at a path.
fn opened(given: &Bound<PyAny>) -> PyResult<Dataset> {
    let dataset = match given.is_instance_of::<Dataset>() {
        true => given.clone(),
        false => given.py().import("recshard._native")?.call_method1("open", (given,))?,
    };
    Ok(dataset.cast::<Dataset>()?.get().clone())
}
