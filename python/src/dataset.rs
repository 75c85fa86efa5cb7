//! `recshard.Dataset`, which is also what a slice or any other view is.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::slice::PySliceIndices;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyList, PySlice, PyString, PyTuple};
use recshard::{Cancel, Description, Encoding, EpochOptions, Mix, PackOptions};
use recshard_arrow::{Types, ViewReader};

use crate::arrangement::{Arrangement, count, read_exclude};
use crate::epoch::{Arguments, Epoch};
use crate::errors::{self, Result};
use crate::gil::GilPolicy;
use crate::interruptible::wait_for;
use crate::open::Mixture;
use crate::records::Records;
use crate::shutdown::protect_thread;
use crate::{arrow, decode, indices, pack, read_into};

#[doc = docstring!("Dataset")]
#[pyclass(module = "recshard", frozen, sequence)]
#[derive(Clone)]
pub struct Dataset {
    pub inner: recshard::Dataset,
    #[pyo3(get, name = "_unpickles")]
    pub unpickle: bool,
    /// Whether records are returned as `bytes`.
    pub gives_bytes: bool,
    /// The mean size of the records if they are stored locally and returned as `bytes`, or else 0.
    plain_size: u64,
    gil_policy: Arc<GilPolicy>,
    /// The mix that orders its epochs, if it stands behind a `recshard.Mix`.
    mix: Option<Mix>,
}

/// A name, or a list of names.
pub fn read_names(names: &Bound<PyAny>) -> PyResult<Vec<String>> {
    protect_thread();
    match names.cast::<PyString>() {
        Ok(name) => Ok(vec![name.extract()?]),
        Err(_) => names.try_iter()?.map(|name| name?.extract()).collect(),
    }
}

impl Dataset {
    pub fn new(inner: recshard::Dataset, unpickle: bool) -> Self {
        let gives_bytes = inner.encoding() != Encoding::Fields && !unpickle;
        let is_plain = gives_bytes && !inner.is_remote() && inner.stored_len().is_some();
        let plain_size = if is_plain { inner.record_size() } else { 0 };
        Self { inner, unpickle, gives_bytes, plain_size, gil_policy: Arc::default(), mix: None }
    }

    /// Wraps a view that was made of this dataset.
    fn with_view(&self, view: recshard::Dataset) -> Self {
        Self::new(view, self.unpickle)
    }

    fn slice(&self, slice: &Bound<PySlice>) -> Result<Self> {
        let PySliceIndices { start, step, slicelength, .. } =
            slice.indices(self.inner.len() as isize)?;
        let Some(steps) = slicelength.checked_sub(1) else {
            return Ok(self.with_view(self.inner.slice(..0)?));
        };
        let (first, last) = (start as u64, (start + step * steps as isize) as u64);
        Ok(self
            .with_view(self.inner.slice(first.min(last)..=first.max(last))?.step_by(step as i64)?))
    }

    /// Runs `work` without the GIL. If it may wait for a network, Ctrl-C ends the wait.
    fn wait<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&recshard::Dataset) -> recshard::Result<T> + Send + 'static,
    ) -> Result<T> {
        let inner = self.inner.clone();
        Ok(wait_for(py, inner.is_remote(), move || work(&inner))??)
    }

    /// Runs `work`, which may read all the records, on another thread. Ctrl-C returns at once, and
    /// tells the work to stop.
    pub fn scan<T: Send + 'static>(
        &self,
        py: Python,
        work: impl FnOnce(&recshard::Dataset, &Cancel) -> recshard::Result<T> + Send + 'static,
    ) -> Result<T> {
        let cancel = Cancel::new();
        let (inner, shared) = (self.inner.clone(), cancel.clone());
        let outcome =
            wait_for(py, true, move || work(&inner, &shared)).inspect_err(|_| cancel.cancel())?;
        errors::warn_of_rebuilt(py)?;
        Ok(outcome?)
    }
}

#[pymethods]
impl Dataset {
    fn __len__(&self) -> usize {
        self.inner.len() as usize
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let py = index.py();
        if let Ok(slice) = index.cast::<PySlice>() {
            return Ok(Bound::new(py, self.slice(slice)?)?.into_any());
        }
        let index = indices::place(index, &self.inner)?;
        if self.plain_size >= read_into::FOR_ONE
            && let Some(mut records) = read_into::read(py, &self.inner, &[index])?
        {
            return Ok(records.swap_remove(0));
        }
        let mut room = [MaybeUninit::uninit(); read_into::FOR_ONE as usize];
        let record = if self.inner.is_remote() {
            self.wait(py, move |dataset| dataset.get(index))?.into()
        } else {
            let room = &mut room;
            self.gil_policy.run(py, move || {
                let record = self.inner.get_into(index, room);
                let is_plain = matches!(record, Ok(Cow::Borrowed(_)));
                (record, is_plain)
            })?
        };
        errors::warn_of_rebuilt(py)?;
        self.to_python(py, index, &record)
    }

    #[doc = docstring!("Dataset.take")]
    fn take<'py>(&self, indices: &Bound<'py, PyAny>) -> Result<Bound<'py, PyList>> {
        let py = indices.py();
        let indices = indices::batch_places(indices, &self.inner)?;
        if self.plain_size >= read_into::FOR_A_BATCH
            && indices.len() <= read_into::MAX_RECORDS
            && let Some(records) = read_into::read(py, &self.inner, &indices)?
        {
            return Ok(PyList::new(py, records)?);
        }
        let (batch, indices) =
            self.wait(py, |dataset| Ok((dataset.get_batch(&indices)?, indices)))?;
        errors::warn_of_rebuilt(py)?;
        self.to_list(py, &indices, batch.iter())
    }

    #[doc = docstring!("Dataset.decode")]
    fn decode<'py>(&self, record: Bound<'py, PyBytes>, index: u64) -> Result<Bound<'py, PyAny>> {
        match self.gives_bytes {
            true => Ok(record.into_any()),
            false => self.to_python(record.py(), index, record.as_bytes()),
        }
    }

    /// PyTorch's name for `take`.
    fn __getitems__<'py>(&self, indices: &Bound<'py, PyAny>) -> Result<Bound<'py, PyList>> {
        self.take(indices)
    }

    fn __iter__(&self) -> Records {
        Records::new(self)
    }

    #[doc = docstring!("Dataset.epoch")]
    #[pyo3(signature = (seed=0, epoch=0, rank=0, world_size=1, start=0, tail="keep", *, shuffle=true, window=None, lanes=None, by_length=None, group=None, budget=None, bucket=None, batch_size=None, drop_last=false, exclude=None, resume=None, whole_batches=None))]
    #[allow(clippy::too_many_arguments)]
    fn epoch(
        &self,
        py: Python,
        seed: u64,
        epoch: u64,
        rank: u32,
        world_size: u32,
        start: u64,
        tail: &str,
        shuffle: bool,
        window: Option<i64>,
        lanes: Option<i64>,
        by_length: Option<String>,
        group: Option<i64>,
        budget: Option<f64>,
        bucket: Option<String>,
        batch_size: Option<i64>,
        drop_last: bool,
        exclude: Option<&Bound<PyAny>>,
        resume: Option<&Bound<PyAny>>,
        whole_batches: Option<i64>,
    ) -> Result<Epoch> {
        let mut options = EpochOptions::new().seed(seed).epoch(epoch).shuffle(shuffle).start(start);
        options = options.rank(rank, world_size).tail(tail.parse()?);
        options = window.map(count).into_iter().fold(options, EpochOptions::window);
        options = lanes.map(count).into_iter().fold(options, EpochOptions::lanes);
        options = whole_batches.map(count).into_iter().fold(options, EpochOptions::whole_batches);
        let (group, batch_size) = (group.map(count), batch_size.map(count));
        let exclude = read_exclude(exclude, &self.inner)?;
        let mut arrangement =
            Arrangement { by_length, group, budget, bucket, batch_size, drop_last, exclude };
        let state = resume.map(crate::epoch::read_state).transpose()?;
        if let Some(plan) = state.as_ref().and_then(|state| state.batch_plan()) {
            arrangement = arrangement.over(Arrangement::of_plan(plan));
        }
        let mix = self.mix.clone();
        Epoch::new(py, self, Arguments { options, arrangement, state, mix, world_size })
    }

    #[doc = docstring!("Dataset.batches")]
    #[pyo3(signature = (*arguments, **keywords), text_signature = "($self, batch_size=None, \
        features=None, labels=None, *, dtype=None, drop_last=False, mark_fillers=False, pad=None, \
        by_length=None, budget=None, bucket=None, exclude=None, on_error='raise')")]
    fn batches<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        let py = arguments.py();
        let options = EpochOptions::new().shuffle(false);
        let epoch =
            Epoch::new(py, self, Arguments { options, world_size: 1, ..Arguments::default() })?;
        Ok(Bound::new(py, epoch)?.call_method("batches", arguments, keywords)?)
    }

    #[doc = docstring!("Dataset.select")]
    fn select(&self, indices: &Bound<PyAny>) -> Result<Self> {
        let chosen = indices::many_places(indices, &self.inner)?;
        Ok(self.with_view(indices.py().detach(|| self.inner.select(chosen))?))
    }

    #[doc = docstring!("Dataset.select_columns")]
    fn select_columns(&self, names: &Bound<PyAny>) -> Result<Self> {
        Ok(self.with_view(self.inner.select_columns(read_names(names)?)?))
    }

    #[doc = docstring!("Dataset.drop")]
    #[pyo3(name = "drop")]
    fn drop_records(&self, indices: &Bound<PyAny>) -> Result<Self> {
        let dropped = indices::many_places(indices, &self.inner)?;
        Ok(self.with_view(indices.py().detach(|| self.inner.drop(dropped))?))
    }

    #[doc = docstring!("Dataset.unique")]
    #[pyo3(signature = (fields=None))]
    fn unique(&self, py: Python, fields: Option<&Bound<PyAny>>) -> Result<Self> {
        let names = fields.map(read_names).transpose()?;
        if names.as_ref().is_some_and(Vec::is_empty) {
            return Err(errors::argument("fields is empty; leave it out to compare whole records"));
        }
        let view =
            self.scan(py, move |all, cancel| all.unique(&names.unwrap_or_default(), cancel))?;
        Ok(self.with_view(view))
    }

    #[doc = docstring!("Dataset.save")]
    #[pyo3(signature = (path, *, overwrite=false))]
    fn save(&self, py: Python, path: std::path::PathBuf, overwrite: bool) -> Result<()> {
        let waiter = crate::interruptible::Waiter::interruptible();
        let if_exists = recshard::IfExists::from_switches(overwrite, false)?;
        let options = recshard::WriteOptions::new().if_exists(if_exists).cancel(&waiter.cancel);
        waiter.wait(py, || self.inner.save(path, &options))
    }

    /// This new view, with the call that has made it for `inspect` to show once it is saved.
    fn _with_note(&self, note: String) -> Self {
        self.with_view(self.inner.clone().with_note(note))
    }

    #[doc = docstring!("Dataset.map")]
    #[pyo3(signature = (*arguments, **keywords), text_signature = "($self, fn, out, *, workers=None, \
        batch_size=None, fields=None, resume=False, overwrite=False, executor=None, \
        progress=None, **options)")]
    fn map<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        crate::map::call("map_records", this, arguments, keywords)
    }

    #[doc = docstring!("Dataset.add_columns")]
    #[pyo3(signature = (*arguments, **keywords), text_signature = "($self, fn, out, *, workers=None, \
        batch_size=None, fields=None, resume=False, overwrite=False, executor=None, \
        progress=None, **options)")]
    fn add_columns<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        crate::map::call("add_columns", this, arguments, keywords)
    }

    #[doc = docstring!("Dataset.filter")]
    #[pyo3(signature = (*arguments, **keywords), text_signature = "($self, fn, *, workers=None, \
        batch_size=None, fields=None, executor=None, progress=None)")]
    fn filter<'py>(
        this: &Bound<'py, Self>,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> PyResult<Bound<'py, PyAny>> {
        crate::map::call("filter_records", this, arguments, keywords)
    }

    #[doc = docstring!("Dataset.column")]
    fn column<'py>(&self, py: Python<'py>, field: &str) -> Result<Bound<'py, PyAny>> {
        let name = field.to_owned();
        let column = self.scan(py, move |all, cancel| all.column_with_cancel(&name, cancel))?;
        decode::column(py, &self.inner, field, column)
    }

    #[doc = docstring!("Dataset.lengths")]
    fn lengths<'py>(&self, py: Python<'py>, field: String) -> Result<Bound<'py, PyAny>> {
        let lengths = self.scan(py, move |all, cancel| all.lengths_with_cancel(&field, cancel))?;
        let array =
            decode::array(py, "u4", &[lengths.len() as u64], bytemuck::cast_slice(&lengths))?;
        drop(lengths);
        // Sums and differences of unsigned lengths would wrap around.
        Ok(array.call_method1("astype", ("i8",))?)
    }

    #[doc = docstring!("Dataset.find")]
    fn find(&self, field: String, value: Bound<PyAny>) -> Result<Vec<u64>> {
        Ok(crate::keys::find_each(self, value.py(), field, vec![value])?.swap_remove(0))
    }

    #[doc = docstring!("Dataset.find_each")]
    fn find_each(&self, field: String, values: &Bound<PyAny>) -> Result<Vec<Vec<u64>>> {
        protect_thread();
        if values.is_instance_of::<PyString>() || values.is_instance_of::<PyBytes>() {
            return Err(errors::argument("find_each takes a list of values; for one, use find"));
        }
        let all = values.try_iter()?.collect::<PyResult<_>>()?;
        crate::keys::find_each(self, values.py(), field, all)
    }

    #[doc = docstring!("Dataset.pack")]
    #[pyo3(signature = (
        field, length, separator=None, segments=false, *, positions=false, whole=false, pad=None,
        overlong="error", labels=Some("labels")
    ), text_signature = "($self, field, length, separator=None, segments=False, *, \
        positions=False, whole=False, pad=None, overlong='error', labels='labels')")]
    #[allow(clippy::too_many_arguments)]
    fn pack(
        &self,
        py: Python,
        field: &Bound<PyAny>,
        length: i64,
        separator: Option<&Bound<PyAny>>,
        segments: bool,
        positions: bool,
        whole: bool,
        pad: Option<&Bound<PyAny>>,
        overlong: &str,
        labels: Option<&str>,
    ) -> Result<Self> {
        let (fields, options) = (pack::field_names(field)?, PackOptions::new());
        let options = options.segments(segments).positions(positions).whole(whole);
        let options = if labels == Some("labels") { options } else { options.labels(labels) };
        let options = options.overlong(overlong.parse()?);
        let (for_all, for_one) = (PackOptions::separator, PackOptions::separator_for);
        let options = pack::with_tokens(options, "separator", separator, for_all, for_one)?;
        let options =
            pack::with_tokens(options, "pad", pad, PackOptions::pad, PackOptions::pad_for)?;
        // The library refuses 0 with a message that names the argument.
        let length = length.max(0) as u64;
        let view = self.scan(py, move |all, cancel| {
            all.pack_fields(fields, length, &options.cancel(cancel))
        })?;
        Ok(self.with_view(view))
    }

    #[doc = docstring!("Dataset.origin")]
    fn origin<'py>(&self, index: &Bound<'py, PyAny>) -> Result<Vec<Bound<'py, PyAny>>> {
        let (py, index) = (index.py(), indices::place(index, &self.inner)?);
        let origins = self.wait(py, move |dataset| dataset.origin(index))?;
        let class = py.import("recshard._origin")?.getattr("Origin")?;
        let wrap = |one: recshard::Origin| class.call1((self.with_view(one.dataset), one.index));
        Ok(origins.into_iter().map(wrap).collect::<PyResult<_>>()?)
    }

    /// What messages call it: its path, or how the view was made.
    #[getter]
    fn _name(&self) -> &str {
        self.inner.name()
    }

    /// The same records, with the epochs of `mixture`, whose sources they must be.
    fn _drawn_by(&self, mixture: &Mixture) -> Self {
        Self { mix: Some(mixture.0.clone()), ..self.clone() }
    }

    /// These records, or the sources of their mix, as they were when `state` was saved. None if
    /// nothing has been appended since.
    fn _sources_as_saved(&self, state: &Bound<PyAny>, shuffle: bool) -> Result<Option<Vec<Self>>> {
        let (py, mix) = (state.py(), self.mix.clone());
        let json: String = py.import("json")?.call_method1("dumps", (state,))?.extract()?;
        let options = EpochOptions::new().shuffle(shuffle).resume(&json.parse()?);
        let sources = self.scan(py, move |dataset, cancel| match mix {
            Some(mix) => mix.sources_as_saved(&options.cancel(cancel)),
            None => Ok(dataset.as_saved(&options.cancel(cancel))?.map(|one| vec![one])),
        })?;
        Ok(sources.map(|all| all.into_iter().map(|one| self.with_view(one)).collect()))
    }

    #[doc = docstring!("Dataset.split")]
    fn split(&self, py: Python, parts: usize) -> Result<Vec<Self>> {
        let ranges = self.wait(py, move |dataset| dataset.split(.., parts))?;
        ranges.into_iter().map(|range| Ok(self.with_view(self.inner.slice(range)?))).collect()
    }

    #[doc = docstring!("Dataset.record_bytes")]
    #[getter]
    fn record_bytes(&self) -> u64 {
        self.inner.record_bytes()
    }

    #[doc = docstring!("Dataset.encoding")]
    #[getter]
    fn encoding(&self) -> &'static str {
        self.inner.encoding().name()
    }

    #[doc = docstring!("Dataset.digest")]
    #[getter]
    fn digest(&self, py: Python) -> Result<String> {
        Ok(self.scan(py, recshard::Dataset::read_digest)?.to_string())
    }

    #[doc = docstring!("Dataset.identity")]
    #[getter]
    fn identity(&self) -> String {
        self.inner.identity().to_string()
    }

    #[doc = docstring!("Dataset.metadata")]
    #[getter]
    fn metadata(&self, py: Python) -> Result<BTreeMap<String, Vec<u8>>> {
        self.wait(py, recshard::Dataset::metadata)
    }

    #[doc = docstring!("Dataset.protection")]
    #[getter]
    fn protection<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let protection = self.wait(py, recshard::Dataset::protection)?;
        Ok(decode::json(py, &serde_json::json!(protection))?)
    }

    /// The lanes and the window that suit these records or their mix, if they need any.
    fn _suggested_lanes(&self, py: Python, is_grouped: bool) -> Result<Option<(u32, u32)>> {
        let mix = self.mix.clone();
        self.wait(py, move |dataset| match mix {
            Some(mix) => mix.suggested_lanes(is_grouped),
            None => dataset.suggested_lanes(is_grouped),
        })
    }

    #[doc = docstring!("Dataset.fields")]
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        decode::json(py, &serde_json::json!(self.inner.fields()))
    }

    /// The records as an Arrow stream with a column for each field, for pyarrow, Polars, DuckDB and
    /// their like. The types are always the dataset's own, which the consumer may cast.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyCapsule>>,
    ) -> Result<Bound<'py, PyCapsule>> {
        arrow::export_stream(py, self, requested_schema)
    }

    /// The schema of the Arrow stream.
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        let schema = self.scan(py, |dataset, cancel| {
            let notes = recshard_arrow::columns(dataset, cancel)?;
            ViewReader::schema_of(dataset, &notes, Types::NoHalfFloats)
        })?;
        arrow::export_schema(py, &schema)
    }

    /// Pickles the library's description of the dataset.
    fn __reduce__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyTuple>> {
        let to_json = |one: &Description| serde_json::to_string(one).map_err(errors::argument);
        let (inner, mut stored) = (&self.inner, Vec::new());
        let mut description = inner.description()?;
        if inner.stored_len() != Some(inner.len()) {
            let share = py.import("recshard._pickling")?.getattr("share")?;
            for one in description.split_off_stored() {
                stored.push(share.call1((to_json(&one)?, inner.is_remote()))?);
            }
        }
        // Making a view other than a slice again may take a scan.
        let may_stall = inner.is_remote() || inner.stored_len().is_none();
        let arguments =
            (to_json(&description)?, PyTuple::new(py, stored)?, self.unpickle, may_stall);
        Ok((py.import("recshard._native")?.getattr("reopen")?, arguments).into_pyobject(py)?)
    }

    /// What a notebook shows: a summary, and the first records with thumbnails.
    #[cfg(feature = "command")]
    fn _repr_html_(&self, py: Python) -> Result<String> {
        let html = self.wait(py, recshard_viewer::notebook_html)?;
        errors::warn_of_rebuilt(py)?;
        Ok(html)
    }

    fn __repr__(&self) -> String {
        let (name, len) = (self.inner.name(), self.inner.len());
        format!("<recshard.Dataset {name:?}: {len} {} records>", self.encoding())
    }
}
