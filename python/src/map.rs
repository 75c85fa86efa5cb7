//! The native half of `Dataset.map`, `add_columns` and `filter`. What goes to workers and back is JSON.

use std::path::PathBuf;
use std::time::Instant;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBytes, PyDict, PyList, PyTuple};
use recshard::fields::MapBuilder;
use recshard::internal::{self, Blocks, MapPlan, PartWriter};
use recshard::{Encoding, OpenOptions};

use crate::dataset::Dataset;
use crate::encode::{self, Refusal};
use crate::errors::{self, Failure, Result};
use crate::gil::GilCell;
use crate::interruptible::{self, Waiter};
use crate::job::HURRY;
use crate::shutdown::protect_thread;

fn malformed(error: serde_json::Error) -> Failure {
    let message = error.to_string();
    errors::argument(message.rsplit_once(" at line ").map_or(&*message, |(problem, _)| problem))
}

/// Calls the `function` of `recshard._map` that a method of `dataset` stands for.
pub fn call<'py>(
    function: &str,
    dataset: &Bound<'py, Dataset>,
    arguments: &Bound<'py, PyTuple>,
    keywords: Option<&Bound<'py, PyDict>>,
) -> PyResult<Bound<'py, PyAny>> {
    protect_thread();
    let py = dataset.py();
    let all = Vec::from_iter([dataset.clone().into_any()].into_iter().chain(arguments));
    py.import("recshard._map")?.call_method(function, PyTuple::new(py, all)?, keywords)
}

/// The first index and the end of each part.
#[pyfunction]
pub fn map_parts(input: &Dataset, batch_size: Option<u64>) -> Vec<(u64, u64)> {
    internal::map_parts(&input.inner, batch_size)
        .iter()
        .map(|part| (part.start, part.end))
        .collect()
}

#[pyfunction]
pub fn check_map_losses(source: &Dataset, lost: u64) -> Result<()> {
    Ok(internal::check_map_losses(&source.inner, lost)?)
}

/// Runs one of `MapRun.plan_merges`, and returns its receipt.
#[pyfunction]
pub fn merge_parts(
    py: Python,
    plan: &str,
    merge: &str,
    source: &Dataset,
    threads: usize,
) -> Result<String> {
    let plan: MapPlan = serde_json::from_str(plan).map_err(malformed)?;
    let (merge, waiter) =
        (serde_json::from_str(merge).map_err(malformed)?, Waiter::interruptible());
    let receipt = waiter.wait(py, || plan.merge(&merge, &source.inner, threads, &waiter.cancel))?;
    Ok(serde_json::json!(receipt).to_string())
}

/// One run of a map, in the process that publishes it.
#[pyclass(module = "recshard._native", frozen)]
pub struct MapRun(GilCell<internal::MapRun>);

#[pymethods]
impl MapRun {
    #[new]
    fn new(py: Python, source: &Dataset, out: PathBuf, options: &str, locks: bool) -> Result<Self> {
        let (options, waiter) =
            (serde_json::from_str(options).map_err(malformed)?, Waiter::interruptible());
        let begin = || internal::MapRun::begin(&source.inner, &out, options, &waiter.cancel);
        let mut run = waiter.wait(py, begin)?;
        if locks {
            run.lock()?;
        }
        Ok(Self(GilCell::new(run)))
    }

    /// None if an earlier run has published the results.
    #[getter]
    fn plan(&self, py: Python) -> Result<Option<String>> {
        Ok(self.0.borrow(py)?.plan().map(|plan| serde_json::json!(plan).to_string()))
    }

    /// The number, the first index and the end of each part that is not finished.
    fn pending_parts(&self, py: Python) -> Result<Vec<(u32, u64, u64)>> {
        let parts = self.0.borrow(py)?.pending_parts();
        Ok(parts.into_iter().map(|(number, range)| (number, range.start, range.end)).collect())
    }

    fn add_part(&self, py: Python, part: &str) -> Result<()> {
        self.0.borrow(py)?.add_part(serde_json::from_str(part).map_err(malformed)?);
        Ok(())
    }

    fn plan_merges(&self, py: Python) -> Result<Vec<String>> {
        let merges = self.0.borrow(py)?.plan_merges()?;
        Ok(merges.iter().map(|merge| serde_json::json!(merge).to_string()).collect())
    }

    fn finish(&self, py: Python, receipts: Vec<String>) -> Result<Dataset> {
        let receipts =
            receipts.iter().map(|receipt| serde_json::from_str(receipt).map_err(malformed));
        let (receipts, waiter) = (receipts.collect::<Result<_>>()?, Waiter::interruptible());
        let reading = OpenOptions::new().mmap_and_copy(None).on_rebuild(errors::note_rebuilt);
        let run = &mut *self.0.borrow(py)?;
        Ok(Dataset::new(waiter.wait(py, || run.finish(receipts, &reading, &waiter.cancel))?, false))
    }

    /// Ends a run that has failed. With `hurry`, it gives a store a few seconds at most. What
    /// cannot be deleted is left to the next run, so that the caller sees why this one failed.
    fn stop(&self, py: Python, hurry: bool) -> Result<()> {
        let mut waiter = Waiter::interruptible();
        waiter.deadline = hurry.then(|| Instant::now() + HURRY);
        let run = &mut *self.0.borrow(py)?;
        Ok(waiter.run(py, || run.stop(&waiter.cancel)).1?)
    }
}

/// Reads one part of the source. With a plan, it also stores the results.
#[pyclass(module = "recshard._native", frozen)]
pub struct MapPart {
    input: Dataset,
    state: GilCell<PartState>,
}

struct PartState {
    blocks: Option<Box<Blocks>>,
    writer: Option<PartWriter>,
    fields: MapBuilder,
    waiter: Waiter,
}

impl Drop for PartState {
    /// A part that is given up must not wait for a stalled upload.
    fn drop(&mut self) {
        self.waiter.cancel.cancel();
    }
}

fn blocks_of(blocks: &Option<Box<Blocks>>) -> Result<&Blocks> {
    blocks.as_deref().ok_or_else(interruptible::was_interrupted)
}

#[pymethods]
impl MapPart {
    #[new]
    fn new(
        input: &Dataset,
        plan: Option<&str>,
        number: u32,
        start: u64,
        end: u64,
        threads: usize,
    ) -> Result<Self> {
        let plan = plan.map(serde_json::from_str::<MapPlan>).transpose().map_err(malformed)?;
        let waiter = Waiter::interruptible();
        let writer = plan.map(|plan| {
            PartWriter::new(plan.with_cancel(&waiter.cancel), number, start..end, threads)
        });
        let blocks = Some(Box::new(Blocks::new(&input.inner, start..end, threads)?));
        let state = PartState { blocks, writer, fields: MapBuilder::new(), waiter };
        Ok(Self { input: input.clone(), state: GilCell::new(state) })
    }

    /// Reads the next block, and gives the indices of its records. There are none at the end.
    fn advance(&self, py: Python, batch_size: Option<usize>) -> Result<Vec<u64>> {
        let (home, is_remote) = (&mut self.state.borrow(py)?.blocks, self.input.inner.is_remote());
        interruptible::lend(py, is_remote, home, move |blocks| blocks.advance(batch_size))??;
        errors::warn_of_rebuilt(py)?;
        Ok(blocks_of(home)?.block().indices.clone())
    }

    /// The records of the block, as new objects.
    fn records<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyList>> {
        let state = self.state.borrow(py)?;
        let block = blocks_of(&state.blocks)?.block();
        self.input.to_list(py, &block.indices, block.records.iter())
    }

    /// Stores a result that was made of the block's record at `origin`. If it cannot be stored,
    /// this returns the name of an error's class and the problem.
    fn write(
        &self,
        record: &Bound<PyAny>,
        origin: Option<usize>,
        pickles: bool,
    ) -> Result<Option<(&'static str, String)>> {
        static TO_BYTES: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        protect_thread();
        let py = record.py();
        let PartState { blocks, writer, fields, waiter } = &mut *self.state.borrow(py)?;
        let (block, writer) =
            (blocks_of(blocks)?.block(), writer.as_mut().ok_or_else(has_no_writer)?);
        let origin = origin.filter(|&place| place < block.indices.len());
        let (encoding, object);
        let bytes = match (record.cast::<PyDict>(), writer.encoding()) {
            (Ok(dict), None | Some(Encoding::Fields)) => {
                fields.clear();
                if let Err(refusal) = encode::insert_all(dict, fields, 1) {
                    return describe(refusal);
                }
                encoding = Encoding::Fields;
                fields.finish()?.as_record()
            }
            (_, known) => {
                let to_bytes = TO_BYTES.import(py, "recshard._values", "to_bytes")?;
                object = match to_bytes.call1((record, known.map(Encoding::name), pickles)) {
                    Ok(object) => object,
                    Err(error) => return describe(error.into()),
                };
                encoding = known.unwrap_or_default();
                object.cast::<PyBytes>().map_err(PyErr::from)?.as_bytes()
            }
        };
        if bytes.len() > recshard::MAX_RECORD_SIZE {
            return Ok(Some((
                "RecordError",
                "it exceeds the limit of 1 GiB; split it into several".into(),
            )));
        } else if writer.is_ready(bytes.len()) {
            writer.write(bytes, encoding, block, origin)?;
        } else {
            waiter.wait(py, || writer.write(bytes, encoding, block, origin))?;
        }
        Ok(None)
    }

    /// Seals the results, and returns what `MapRun.add_part` takes.
    fn finish(&self, py: Python) -> Result<String> {
        let PartState { blocks, writer, waiter, .. } = &mut *self.state.borrow(py)?;
        let (lost, writer) =
            (blocks_of(blocks)?.losses().0, writer.take().ok_or_else(has_no_writer)?);
        Ok(serde_json::json!(waiter.wait(py, || writer.finish(lost))?).to_string())
    }

    /// How many records have been skipped as damaged, and a message for the first gaps.
    fn losses(&self, py: Python) -> Result<(u64, Vec<String>)> {
        let state = self.state.borrow(py)?;
        let (lost, gaps) = blocks_of(&state.blocks)?.losses();
        Ok((
            lost,
            gaps.iter().take(errors::MAX_WARNINGS).map(|gap| format!("lost: {gap}")).collect(),
        ))
    }

    /// Deletes the results, unless they are finished.
    fn close(&self, py: Python) -> Result<()> {
        let mut state = self.state.borrow(py)?;
        state.waiter.cancel.cancel();
        let writer = state.writer.take();
        py.detach(|| drop(writer));
        Ok(())
    }
}

fn has_no_writer() -> Failure {
    errors::argument("this part stores no results")
}

fn describe(refusal: Refusal) -> Result<Option<(&'static str, String)>> {
    match refusal {
        Refusal::Value { path, class, problem } if path.is_empty() => Ok(Some((class, problem))),
        Refusal::Value { mut path, class, problem } => {
            path.reverse();
            Ok(Some((class, format!("field {:?}: {problem}", path.join(".")))))
        }
        Refusal::Interruption(error) => Err(Failure::Python(error)),
    }
}
