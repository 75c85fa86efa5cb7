//! Copies a dataset, and deletes records from one. Each returns what its command reports.

use std::path::PathBuf;

use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict, PyMemoryView, PyString};
use recshard::{Dataset, DeleteOptions, IfExists};
use serde_json::json;

use crate::checks::run;
use crate::errors::{self, Result};
use crate::keys::StoredValues;

#[doc = docstring!("copy")]
#[pyfunction]
#[pyo3(signature = (source, destination, *, overwrite=false, threads=0, progress=None))]
pub fn copy(
    py: Python<'_>,
    source: PathBuf,
    destination: PathBuf,
    overwrite: bool,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> Result<Bound<'_, PyAny>> {
    let if_exists = IfExists::from_switches(overwrite, false)?;
    let report = run(py, threads, progress, |options, _, progress| {
        let options = options.clone().on_rebuild(errors::note_rebuilt);
        Ok(json!(options.copy(source, destination, if_exists, progress)?))
    });
    errors::warn_of_rebuilt(py)?;
    report
}

#[doc = docstring!("delete")]
#[pyfunction]
#[pyo3(signature = (path, r#where, *, dry_run=false, threads=0, progress=None))]
pub fn delete<'py>(
    py: Python<'py>,
    path: PathBuf,
    r#where: &Bound<'py, PyAny>,
    dry_run: bool,
    threads: usize,
    progress: Option<Py<PyAny>>,
) -> Result<Bound<'py, PyAny>> {
    let (field, values) = parse_condition(r#where)?;
    let stored = StoredValues::new(py, &field, &values)?;
    let request = [field.as_bytes(), stored.as_bytes()].concat();
    let settings = DeleteOptions::new().dry_run(dry_run).request(request);
    // The first search is that of the dataset. Any others are of leftovers in its folder.
    let mut first = None;
    let report = run(py, threads, progress, |options, cancel, progress| {
        let select = |dataset: &Dataset| -> recshard::Result<_> {
            let found = dataset.find_each(&field, &stored.values()?, cancel)?;
            first.get_or_insert_with(|| Vec::from_iter(found.iter().map(Vec::is_empty)));
            Ok(found.concat())
        };
        let options = options.clone().on_rebuild(errors::note_rebuilt);
        let deleted = options.delete(path, &settings, select, progress)?;
        first.take_if(|_| deleted.is_repeat);
        Ok(json!(deleted))
    });
    errors::warn_of_rebuilt(py)?;
    let report = report?;
    let unmatched = values.iter().zip(first.unwrap_or_default()).filter(|&(_, is_empty)| is_empty);
    let unmatched = Vec::from_iter(unmatched.map(|(value, _)| value));
    let warn = |message: String| py.import("warnings")?.call_method1("warn", (message,));
    if let [value, ..] = &unmatched[..] {
        let (count, all) = (unmatched.len(), values.len());
        warn(format!("no record has {count} of the {all} values, such as {}", value.repr()?))?;
    }
    for note in report.get_item("quoting_notes")?.try_iter()? {
        let note = note?.repr()?;
        warn(format!("the note {note} contains a value of a deleted record, and notes are kept"))?;
    }
    report.set_item("unmatched", unmatched)?;
    Ok(report)
}

/// The field of `{field: value}` or `{field: values}`, and its values.
fn parse_condition<'py>(condition: &Bound<'py, PyAny>) -> Result<(String, Vec<Bound<'py, PyAny>>)> {
    let only = condition.cast::<PyDict>().ok().filter(|dict| dict.len() == 1);
    let entry = only.and_then(|dict| dict.iter().next());
    let Some((Ok(field), wanted)) = entry.map(|(field, wanted)| (field.extract(), wanted)) else {
        return Err(errors::argument("where takes one field and its values, as in {'id': [3, 7]}"));
    };
    let is_one = wanted.is_instance_of::<PyString>()
        || wanted.is_instance_of::<PyBytes>()
        || wanted.is_instance_of::<PyByteArray>()
        || wanted.is_instance_of::<PyMemoryView>()
        || wanted.is_instance_of::<PyDict>();
    match wanted.try_iter() {
        Ok(values) if !is_one => Ok((field, values.collect::<PyResult<_>>()?)),
        _ => Ok((field, vec![wanted])),
    }
}
