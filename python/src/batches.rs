//! `recshard.Batches`.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString, PyTuple};
use recshard::internal::Batcher;
use recshard::{BatchOptions, Columns, Number, TypedBatch};

use crate::decode;
use crate::epoch::Epoch;
use crate::errors::{self, Result};
use crate::shutdown::protect_thread;
use crate::source::Source;
use crate::tensor::to_numpy;

const CHOICES: &str = "give a column's name, a list of names, or a list of those";

/// The value of `features` or `labels`.
pub struct Choice {
    arrays: Vec<Columns>,
    /// Whether the arrays are returned in a list, or the one array alone.
    is_list: bool,
}

impl Choice {
    pub fn read(value: &Bound<PyAny>) -> Result<Self> {
        if let Some(columns) = read_columns(value)? {
            return Ok(Self { arrays: vec![columns], is_list: false });
        }
        let mut arrays = Vec::new();
        for item in value.try_iter()? {
            arrays.push(read_columns(&item?)?.ok_or_else(|| errors::argument(CHOICES))?);
        }
        Ok(Self { arrays, is_list: true })
    }
}

/// A name or a list of names, and `None` for a list of anything else.
fn read_columns(value: &Bound<PyAny>) -> PyResult<Option<Columns>> {
    if let Ok(name) = value.cast::<PyString>() {
        return Ok(Some(Columns::field(name.to_str()?)));
    } else if !value.hasattr("__getitem__")? || value.is_instance_of::<PyDict>() {
        return Err(PyTypeError::new_err(CHOICES));
    }
    let mut names = Vec::new();
    for item in value.try_iter()? {
        let Ok(name) = item?.cast_into::<PyString>() else { return Ok(None) };
        names.push(name.to_str()?.to_owned());
    }
    Ok(Some(Columns::matrix(names)))
}

/// `pad` is a number, or a dict with one for some fields.
fn padded(mut columns: Columns, pad: &Bound<PyAny>) -> PyResult<Columns> {
    let Ok(by_name) = pad.cast::<PyMapping>() else { return Ok(columns.pad(read_number(pad)?)) };
    for name in columns.names().to_vec() {
        if by_name.contains(&name)? {
            columns = columns.pad_field(&name, read_number(&by_name.get_item(&name)?)?);
        }
    }
    Ok(columns)
}

/// An integer stays one, since a float would round a large one.
fn read_number(value: &Bound<PyAny>) -> PyResult<Number> {
    let integer = value.extract::<i64>().map(Number::from);
    let integer = integer.or_else(|_| value.extract::<u64>().map(Number::from));
    integer.or_else(|_| value.extract::<f64>().map(Number::from))
}

/// An iterator over the batches of an epoch. Its len() is that of the whole pass.
#[pyclass(module = "recshard")]
pub struct Batches {
    epoch: Py<Epoch>,
    batcher: Batcher,
    /// The features, then the labels.
    choices: Vec<Choice>,
    /// A type that only NumPy can cast to, such as a complex or a big-endian one.
    numpy_dtype: Option<Py<PyAny>>,
    mark_fillers: bool,
    /// Whether records are returned undecoded, after their numbers.
    is_stored: bool,
}

impl Batches {
    /// `choices` are the features and the labels.
    pub fn new(
        epoch: Bound<Epoch>,
        mut options: BatchOptions,
        choices: [Option<Choice>; 2],
        dtype: Option<Bound<PyAny>>,
        pad: Option<Bound<PyAny>>,
        mark_fillers: bool,
    ) -> Result<Self> {
        if matches!(choices, [None, Some(_)]) {
            return Err(errors::argument("labels need features beside them"));
        } else if pad.is_some() && choices[0].is_none() {
            return Err(errors::argument("pad fills arrays, so it needs features"));
        }
        let (mut name, mut numpy_dtype) = (None, None);
        if let Some(dtype) = dtype {
            let values = dtype.py().import("recshard._values")?;
            let dtype = values.call_method1("to_numpy_dtype", (dtype,))?;
            let is_final: bool;
            (name, is_final) =
                values.call_method1("native_dtype", (&dtype,))?.extract::<(Option<String>, _)>()?;
            numpy_dtype = (!is_final).then(|| dtype.unbind());
        }
        let choices = Vec::from_iter(choices.into_iter().flatten());
        for (choice, is_features) in choices.iter().zip([true, false]) {
            for mut columns in choice.arrays.iter().cloned() {
                if let Some(pad) = &pad {
                    columns = padded(columns, pad)?;
                }
                options = options.tensor(match &name {
                    Some(name) if is_features => columns.dtype(name),
                    Some(name) => columns.float_dtype(name),
                    None => columns,
                });
            }
        }
        let batcher =
            Batcher::new(epoch.try_borrow_mut().map_err(PyErr::from)?.inner()?, &options)?;
        Ok(Self {
            epoch: epoch.unbind(),
            batcher,
            choices,
            numpy_dtype,
            mark_fillers,
            is_stored: false,
        })
    }

    pub fn stored(self) -> Self {
        Self { is_stored: true, ..self }
    }

    fn next_batch<'py>(
        &mut self,
        py: Python<'py>,
        epoch: &mut Epoch,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        while !self.batcher.fill(epoch.inner()?)? && epoch.prepare(py)? {}
        let batcher = &mut self.batcher;
        let batch = match batcher.has_work() {
            true => py.detach(|| batcher.finish())?,
            false => batcher.finish()?,
        };
        let Some(batch) = batch else { return Ok(None) };
        epoch.number = batch.numbers.last().copied();
        epoch.is_filler = batch.is_filler.last() == Some(&true);
        self.to_python(py, &epoch.source, batch).map(Some)
    }

    fn to_python<'py>(
        &self,
        py: Python<'py>,
        source: &Source,
        batch: TypedBatch,
    ) -> Result<Bound<'py, PyAny>> {
        let (mut items, mut tensors) = (Vec::new(), batch.tensors.into_iter());
        if self.is_stored {
            let records = batch.records.iter().map(|record| decode::bytes(py, record));
            items.push(PyList::new(py, &batch.numbers)?.into_any());
            items.push(PyList::new(py, records.collect::<PyResult<Vec<_>>>()?)?.into_any());
        } else if self.choices.is_empty() {
            items.push(source.to_list(py, &batch.numbers, &batch.records)?.into_any());
        }
        for (choice, is_features) in self.choices.iter().zip([true, false]) {
            let mut arrays = Vec::new();
            for tensor in tensors.by_ref().take(choice.arrays.len()) {
                let is_cast = is_features || tensor.dtype().starts_with('f');
                let mut array = to_numpy(py, tensor)?;
                if let Some(dtype) = &self.numpy_dtype
                    && is_cast
                {
                    array = py.import("recshard._values")?.call_method1("cast", (array, dtype))?;
                }
                arrays.push(array);
            }
            items.push(match choice.is_list {
                true => PyList::new(py, arrays)?.into_any(),
                false => arrays.remove(0),
            });
        }
        if self.mark_fillers {
            let mask = Vec::from_iter(batch.is_filler.iter().map(|&is_filler| u8::from(is_filler)));
            items.push(decode::array(py, "b1", &[mask.len() as u64], &mask)?);
        }
        Ok(if items.len() == 1 { items.remove(0) } else { PyTuple::new(py, items)?.into_any() })
    }
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __len__(&self) -> usize {
        self.batcher.count() as usize
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        protect_thread();
        let mut epoch = self.epoch.bind(py).try_borrow_mut().map_err(PyErr::from)?;
        let before = epoch.start();
        let batch = self.next_batch(py, &mut epoch);
        // The records of a batch that was never returned must not count as consumed.
        epoch.held_start = before.filter(|_| !matches!(batch, Ok(Some(_))));
        batch
    }

    /// That of the epoch.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.epoch.try_borrow(py)?.state_dict(py)
    }
}
