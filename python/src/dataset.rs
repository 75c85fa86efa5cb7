//! `recshard.Dataset`, which is also what a slice or any other view is.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::mem::MaybeUninit;
use std::path::PathBuf;
use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::slice::PySliceIndices;
use pyo3::types::{PyBytes, PyCapsule, PyDict, PyList, PySlice, PyString, PyTuple};
use recshard::{Digest, EpochOptions, PackOptions, View};
use recshard_arrow::{BatchBuilder, Types};

use crate::epoch::Epoch;
use crate::errors::{self, Result};
use crate::interruptible::wait_for;
use crate::origin::{Call, Origin};
use crate::records::Records;
use crate::shutdown::protect_thread;
use crate::source::{Description, Source};
use crate::views::Mixture;
use crate::{arrow_capsule, arrow_stream, indices, pickling, read_into, rebuilt, scans};

/// Numbered records. Every read is verified. A slice or another view is a Dataset too.
#[pyclass(module = "recshard", frozen, sequence)]
#[derive(Clone)]
pub struct Dataset {
    pub source: Arc<Source>,
    pub view: View,
}

/// Opens a dataset's folder or URL, a shard, a glob of shards, or a list of shards or folders.
///
/// mmap: whether to map files; by default those on local disks, if they fit in memory.
/// skip_damaged: iterate around damage, with a DamageWarning, instead of raising CorruptError.
/// max_lost: with skip_damaged, raise after all once more records than this are lost.
/// unpickle: load each record with pickle, which runs whatever code the data names.
/// threads: how many decode; 0 is one for each core.
/// cache: a folder for what is read of remote shards, up to cache_size bytes (10 GiB).
#[pyfunction]
#[pyo3(signature = (path, mmap=None, skip_damaged=false, *, max_lost=None, unpickle=false, threads=0, cache=None, cache_size=10_737_418_240))]
#[allow(clippy::too_many_arguments)]
pub fn open(
    path: &Bound<PyAny>,
    mmap: Option<bool>,
    skip_damaged: bool,
    max_lost: Option<u64>,
    unpickle: bool,
    threads: usize,
    cache: Option<PathBuf>,
    cache_size: u64,
) -> Result<Dataset> {
    protect_thread();
    let is_one = path.is_instance_of::<PyString>()
        || path.is_instance_of::<PyBytes>()
        || path.hasattr("__fspath__")?;
    let mut paths = Vec::new();
    for one in
        if is_one { vec![path.clone()] } else { path.try_iter()?.collect::<PyResult<_>>()? }
    {
        paths.push(one.extract::<PathBuf>()?.into_os_string());
    }
    let source = Source::open(
        path.py(),
        Description {
            paths,
            mmap,
            skip_damaged,
            max_lost,
            unpickle,
            threads,
            cache: cache.map(OsString::from),
            cache_size,
        },
    )?;
    Ok(Dataset::of(source))
}

impl Dataset {
    pub fn of(source: Source) -> Self {
        Self { view: source.view.clone(), source: source.into() }
    }

    /// Wraps a `view` that the method `name` made of this dataset, from these `arguments`.
    pub fn derive<'py>(
        this: &Bound<'py, Self>,
        view: View,
        name: &'static str,
        arguments: impl IntoPyObject<'py, Output = Bound<'py, PyTuple>, Error = PyErr>,
    ) -> Result<Self> {
        let call = Call::Method(name, arguments.into_pyobject(this.py())?.unbind());
        let origin = Origin::derived(call, std::slice::from_ref(this));
        Ok(Self::of(Source::new(view, this.get().source.unpickle, origin)))
    }

    fn in_order(&self, py: Python) -> Result<Epoch> {
        Epoch::new(py, self, EpochOptions::new().shuffle(false), None, None)
    }
}

#[pymethods]
impl Dataset {
    fn __len__(&self) -> usize {
        self.view.len() as usize
    }

    fn __getitem__<'py>(&self, index: &Bound<'py, PyAny>) -> Result<Bound<'py, PyAny>> {
        let (py, source) = (index.py(), &self.source);
        if let Ok(slice) = index.cast::<PySlice>() {
            let PySliceIndices { start, step, slicelength, .. } =
                slice.indices(self.view.len() as isize)?;
            let view =
                pickling::slice_of(&self.view, start as u64, step as i64, slicelength as u64)?;
            return Ok(Bound::new(py, Self { view, ..self.clone() })?.into_any());
        }
        let index = indices::place(index, self.view.len(), || source.name())?;
        if source.plain_size >= read_into::FOR_ONE
            && let Some(mut records) = read_into::read(py, &self.view, &[index])?
        {
            return Ok(records.swap_remove(0));
        }
        let mut room = [MaybeUninit::uninit(); read_into::FOR_ONE as usize];
        let record = if source.is_remote {
            let view = self.view.clone();
            wait_for(py, true, move || view.get(index))??.into()
        } else {
            let room = &mut room;
            source.gil_policy.run(py, move || {
                let record = self.view.get_into(index, room);
                let is_plain = matches!(record, Ok(Cow::Borrowed(_)));
                (record, is_plain)
            })?
        };
        rebuilt::warn(py)?;
        source.to_python(py, self.view.number(index)?, &record)
    }

    /// The records with these indices, in that order, or those that a mask of bools selects.
    /// Much faster than one at a time. There may be up to 2^28.
    fn take<'py>(&self, indices: &Bound<'py, PyAny>) -> Result<Bound<'py, PyList>> {
        let (py, source) = (indices.py(), &self.source);
        let indices = indices::batch_places(indices, self.view.len(), || source.name())?;
        if source.plain_size >= read_into::FOR_A_BATCH
            && indices.len() <= read_into::MAX_RECORDS
            && let Some(records) = read_into::read(py, &self.view, &indices)?
        {
            return Ok(PyList::new(py, records)?);
        }
        let view = self.view.clone();
        let read = move || (view.get_batch(&indices), indices);
        let (batch, mut numbers) = wait_for(py, source.is_remote, read)?;
        let batch = batch?;
        for index in &mut numbers {
            *index = self.view.number(*index)?;
        }
        rebuilt::warn(py)?;
        source.to_list(py, &numbers, &batch)
    }

    /// PyTorch's name for `take`.
    fn __getitems__<'py>(&self, indices: &Bound<'py, PyAny>) -> Result<Bound<'py, PyList>> {
        self.take(indices)
    }

    fn __iter__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        Ok(match self.view.scan() {
            Some(records) => Bound::new(py, Records::new(&self.source, records))?.into_any(),
            None => Bound::new(py, self.in_order(py)?)?.into_any(),
        })
    }

    /// One rank's records of an epoch, in a seeded order.
    ///
    /// start: how many records all the ranks together have had already.
    /// tail: "keep" reads each record once, "drop" and "pad" give the ranks equal counts.
    /// window: mix this many chunks at a time, so that each is read once; for solid or remote data.
    /// lanes: cut the chunks into this many lanes, each with a window of its own (4 by default). If
    ///     world_size divides it, all the ranks together read each chunk once.
    /// by_length, group: put records of about one length in this field into groups of this size,
    ///     which should be the records of one step of all ranks.
    /// resume: an Epoch's state_dict(), which then gives all of these, the seed, epoch and start.
    #[pyo3(signature = (seed=0, epoch=0, rank=0, world_size=1, start=0, tail="keep", *, shuffle=true, window=None, lanes=None, by_length=None, group=None, resume=None, _turn=None, _mix=None))]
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
        resume: Option<&Bound<PyAny>>,
        _turn: Option<u32>,
        _mix: Option<&Mixture>,
    ) -> Result<Epoch> {
        let mut options = EpochOptions::new().seed(seed).epoch(epoch).shuffle(shuffle).start(start);
        options = options.rank(rank, world_size).tail(tail.parse()?);
        // The library refuses 0 with a message that names the argument.
        let count = |given: i64| given.clamp(0, u32::MAX.into()) as u32;
        options = window.map(count).into_iter().fold(options, EpochOptions::window);
        options = lanes.map(count).into_iter().fold(options, EpochOptions::lanes);
        options = match (by_length, group) {
            (Some(field), Some(group)) => options.by_length(field, count(group)),
            (None, None) => options,
            _ if resume.is_some() => options,
            _ => {
                let problem =
                    "give by_length and group, the records of one step of all ranks, together";
                return Err(errors::argument(problem));
            }
        };
        // The `Loader` gives a turn. It always takes fillers, and reports the losses itself.
        if let Some(turn) = _turn {
            options = options.turn(turn).interleave(1, 1);
        }
        let mut epoch = Epoch::new(py, self, options, resume, _mix.map(|mixture| &mixture.0))?;
        epoch.owes_total = _turn.is_none();
        Ok(epoch)
    }

    /// Batches in the dataset's order. The arguments are those of `Epoch.batches`.
    #[pyo3(signature = (*arguments, **keywords))]
    fn batches<'py>(
        &self,
        arguments: &Bound<'py, PyTuple>,
        keywords: Option<&Bound<'py, PyDict>>,
    ) -> Result<Bound<'py, PyAny>> {
        let py = arguments.py();
        Ok(Bound::new(py, self.in_order(py)?)?.call_method("batches", arguments, keywords)?)
    }

    /// A view of the records with these indices, in that order, or of those that a mask selects.
    fn select(this: &Bound<Self>, indices: &Bound<PyAny>) -> Result<Self> {
        let Self { source, view } = this.get();
        let indices = Arc::new(indices::many_places(indices, view.len(), || source.name())?);
        let view = this.py().detach(|| view.select(Arc::clone(&indices)))?;
        let origin = Origin::derived(Call::Select(indices), std::slice::from_ref(this));
        Ok(Self::of(Source::new(view, source.unpickle, origin)))
    }

    /// A view of the same records with only these fields: a name, or a list of names.
    fn select_columns(this: &Bound<Self>, names: &Bound<PyAny>) -> Result<Self> {
        protect_thread();
        let names: Vec<String> = match names.cast::<PyString>() {
            Ok(name) => vec![name.extract()?],
            Err(_) => names.try_iter()?.map(|name| name?.extract()).collect::<PyResult<_>>()?,
        };
        Self::derive(this, this.get().view.select_columns(&names)?, "select_columns", (names,))
    }

    /// One field of all the records, as a NumPy array. Numbers are stacked as in a batch, and times
    /// keep their type. Text, bytes, ragged values and any with None among them are objects.
    fn column<'py>(&self, py: Python<'py>, field: &str) -> Result<Bound<'py, PyAny>> {
        scans::column(py, &self.view, field)
    }

    /// Each record's length in this field, as a NumPy array of int64: an array's first dimension,
    /// a list's items, the characters of text or a number of bytes.
    fn lengths<'py>(&self, py: Python<'py>, field: String) -> Result<Bound<'py, PyAny>> {
        scans::lengths(py, &self.view, field)
    }

    /// A view that joins the arrays or lists of integers in `field`, and cuts them into records
    /// {field: array} of `length` tokens. Without an index of the lengths, this scans the records.
    ///
    /// separator: a token to put after each document.
    /// segments: add "segments", which numbers the documents within each record from 0.
    #[pyo3(signature = (field, length, separator=None, segments=false))]
    fn pack(
        this: &Bound<Self>,
        field: &str,
        length: i64,
        separator: Option<&Bound<PyAny>>,
        segments: bool,
    ) -> Result<Self> {
        let token = |given: &Bound<PyAny>| {
            let wide = given.extract::<i64>().map(i128::from);
            wide.or_else(|_| given.extract::<u64>().map(i128::from)).map_err(|_| {
                errors::argument(format_args!("the separator {given} is no integer of 64 bits"))
            })
        };
        let separator = separator.map(token).transpose()?;
        let options = PackOptions::new().segments(segments);
        let options = separator.into_iter().fold(options, PackOptions::separator);
        let view = scans::pack(this.py(), &this.get().view, field, length, options)?;
        Self::derive(this, view, "pack", (field, length, separator, segments))
    }

    /// About `parts` slices of about equal length, cut between chunks, to hand to tasks.
    fn split(&self, py: Python, parts: usize) -> Result<Vec<Self>> {
        let view = self.view.clone();
        let parts = wait_for(py, self.source.is_remote, move || view.split(parts))??;
        Ok(parts.into_iter().map(|view| Self { view, ..self.clone() }).collect())
    }

    /// The size of all the records, decoded. For a slice or another view, an estimate.
    #[getter]
    fn record_bytes(&self) -> u64 {
        self.view.record_bytes()
    }

    /// What the records hold: "bytes", "text", "json", "pickle", "fields" and so on.
    #[getter]
    fn encoding(&self) -> &'static str {
        self.view.encoding().name()
    }

    /// The options of `Writer` that store these records as they are.
    #[getter]
    fn _copy_options<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let options = self.source.copy_options(py)?;
        if self.source.unpickle {
            options.set_item("pickle", true)?;
        }
        Ok(options)
    }

    /// The content digest, which no resharding or shuffling changes. A slice or another view reads
    /// its records for this.
    #[getter]
    fn digest(&self, py: Python) -> Result<String> {
        if let Some(dataset) = self.view.dataset().filter(|all| all.len() == self.view.len()) {
            return Ok(dataset.digest().to_string());
        }
        let stored = scans::scan(py, &self.view, View::in_stored_order)?;
        let view = stored.map_or_else(|| self.view.clone(), |(view, _)| view);
        let (mut epoch, mut digest) =
            (Self { view, ..self.clone() }.in_order(py)?, Digest::default());
        while epoch.prepare(py)? {
            let inner = epoch.inner()?;
            while inner.is_ready()
                && let Some(sample) = inner.next_sample()?
            {
                digest = digest + Digest::of(sample.record);
            }
        }
        Ok(digest.to_string())
    }

    /// A hash of exactly these shards in exactly this order, and of how a view was made of them.
    /// A slice of a dataset has that of its shards; use `digest` to compare records.
    #[getter]
    fn identity(&self) -> String {
        self.view.dataset().map_or_else(|| self.view.identity(), |all| all.identity()).to_string()
    }

    /// The writer's notes. A view has those of the first dataset that it was made of.
    #[getter]
    fn metadata(&self, py: Python) -> Result<BTreeMap<String, Vec<u8>>> {
        let view = self.view.clone();
        Ok(wait_for(py, self.source.is_remote, move || view.metadata())??)
    }

    /// What the dataset's parity covers, as `recshard inspect --json` gives it, or None if it has
    /// none. A view other than a slice has none of its own.
    #[getter]
    fn protection<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyAny>> {
        let dataset = self.view.dataset().cloned();
        let find = move || dataset.map_or(Ok(None), |dataset| dataset.protection());
        let protection = wait_for(py, self.source.is_remote, find)??;
        Ok(crate::decode::json(py, &serde_json::json!(protection))?)
    }

    /// Whether a full shuffle would cost a request or a whole chunk for each record.
    #[getter]
    fn _needs_windows(&self, py: Python) -> bool {
        py.detach(|| self.view.needs_windows())
    }

    /// The lanes and the window that suit these records, or those of `mix`, if they need any.
    #[pyo3(signature = (is_grouped, mix=None))]
    fn _suggested_lanes(
        &self,
        py: Python,
        is_grouped: bool,
        mix: Option<&Mixture>,
    ) -> Result<Option<(u32, u32)>> {
        let (view, mix) = (self.view.clone(), mix.map(|mixture| mixture.0.clone()));
        Ok(wait_for(py, self.source.is_remote, move || match mix {
            Some(mix) => mix.suggested_lanes(is_grouped),
            None => view.suggested_lanes(is_grouped),
        })??)
    }

    /// The index of the record that has this `number`, as an epoch gives it.
    fn _index_of(&self, number: u64) -> Result<u64> {
        let first = self.view.number(0)?;
        let step = self.view.number(1).map_or(1, |second| second.abs_diff(first));
        Ok(number.abs_diff(first) / step)
    }

    /// The name, type and shape of each field, as the manifest sums them up; None if it does not.
    #[getter]
    fn fields<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        crate::decode::json(py, &serde_json::json!(self.view.fields()))
    }

    /// The records as an Arrow stream with a column for each field, for pyarrow, Polars, DuckDB and
    /// their like. The types are always the dataset's own, which the consumer may cast.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyCapsule>>,
    ) -> Result<Bound<'py, PyCapsule>> {
        let stream = arrow_stream::Stream::new(py, &self.view)?;
        arrow_capsule::export_stream(py, stream, requested_schema)
    }

    /// The schema of the Arrow stream.
    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> Result<Bound<'py, PyCapsule>> {
        let notes = arrow_stream::columns(py, &self.view)?;
        arrow_capsule::export_schema(py, &BatchBuilder::new(&notes, Types::Native).schema())
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        pickling::reduce(py, self)
    }

    fn __repr__(&self) -> String {
        format!(
            "<recshard.Dataset {:?}: {} {} records>",
            self.source.name(),
            self.view.len(),
            self.encoding()
        )
    }
}
