//! `recshard.Batches`.

use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString, PyTuple};
use recshard::{BatchOptions, Columns, Number, TypedBatch};

use crate::epoch::Epoch;
use crate::errors::{self, Result};
use crate::shutdown::protect_thread;
use crate::{decode, encode};

const CHOICES: &str = "give a column's name, a list of names, or a list of those";

/// The value of `features` or `labels`.
pub struct Choice {
    arrays: Vec<Columns>,
    /// Whether the arrays are returned in a list, or the one array alone.
    is_list: bool,
}

impl Choice {
    fn read(value: &Bound<PyAny>) -> Result<Self> {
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
    encode::integer(value)
        .map_or_else(|| value.extract().map(Number::Float), |int| Ok(Number::Int(int)))
}

/// What a batch is handed over as.
pub enum Contents {
    Records,
    Indices,
    /// Undecoded records, in a buffer that this function gives.
    Raw {
        allocate: Py<PyAny>,
    },
    Arrays {
        /// The features, then the labels.
        choices: Vec<Choice>,
        /// A type that only NumPy can cast to, such as a complex or a big-endian one.
        numpy_dtype: Option<Py<PyAny>>,
    },
}

impl Contents {
    /// The arrays that these arguments of `batches` ask for, or else the records.
    pub fn choose(
        features: Option<Bound<PyAny>>,
        labels: Option<Bound<PyAny>>,
        dtype: Option<Bound<PyAny>>,
        pad: Option<Bound<PyAny>>,
    ) -> Result<Self> {
        let mut choices: Vec<_> =
            features.iter().chain(&labels).map(Choice::read).collect::<Result<_>>()?;
        if features.is_none() && labels.is_some() {
            return Err(errors::argument("labels need features beside them"));
        } else if features.is_none() && pad.is_some() {
            return Err(errors::argument("pad fills arrays, so it needs features"));
        }
        let (name, numpy_dtype): (Option<String>, _) = match dtype {
            Some(dtype) => {
                let values = dtype.py().import("recshard._values")?;
                values.call_method1("plan_cast", (dtype,))?.extract()?
            }
            None => (None, None),
        };
        for (choice, is_features) in choices.iter_mut().zip([true, false]) {
            for mut columns in std::mem::take(&mut choice.arrays) {
                if let Some(pad) = &pad {
                    columns = padded(columns, pad)?;
                }
                choice.arrays.push(match &name {
                    Some(name) if is_features => columns.dtype(name),
                    Some(name) => columns.float_dtype(name),
                    None => columns,
                });
            }
        }
        Ok(if choices.is_empty() { Self::Records } else { Self::Arrays { choices, numpy_dtype } })
    }

    /// The items of the tuple that Python gets for `batch`, whose arrays this takes.
    fn to_python<'py>(
        &self,
        py: Python<'py>,
        epoch: &Epoch,
        batch: &mut TypedBatch,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let (choices, numpy_dtype) = match self {
            Self::Records => {
                let records = epoch.dataset.to_list(py, &batch.indices, epoch.batch_records())?;
                return Ok(vec![records.into_any()]);
            }
            Self::Indices => return Ok(vec![PyList::new(py, &batch.indices)?.into_any()]),
            Self::Raw { allocate } => return copy_raw(epoch, allocate.bind(py)),
            Self::Arrays { choices, numpy_dtype } => (choices, numpy_dtype),
        };
        let (mut items, mut tensors) = (Vec::new(), batch.tensors.drain(..));
        for (choice, is_features) in choices.iter().zip([true, false]) {
            let mut arrays = Vec::new();
            for tensor in tensors.by_ref().take(choice.arrays.len()) {
                let is_cast = is_features || tensor.dtype().starts_with('f');
                let mut array = decode::tensor(py, tensor)?;
                if let Some(dtype) = numpy_dtype.as_ref().filter(|_| is_cast) {
                    array = py.import("recshard._values")?.call_method1("cast", (array, dtype))?;
                }
                arrays.push(array);
            }
            items.push(match choice.is_list {
                true => PyList::new(py, arrays)?.into_any(),
                false => arrays.remove(0),
            });
        }
        Ok(items)
    }
}

/// A buffer from `allocate` with the records of the epoch's last batch in it, and the list of their ends.
fn copy_raw<'py>(epoch: &Epoch, allocate: &Bound<'py, PyAny>) -> Result<Vec<Bound<'py, PyAny>>> {
    let (py, size) = (allocate.py(), epoch.batch_records().map(<[u8]>::len).sum());
    let data = allocate.call1((size,))?;
    let buffer = PyBuffer::<u8>::get(&data)?;
    let room = buffer.as_slice_ptr().filter(|room| !buffer.readonly() && room.len() >= size);
    let room = room.ok_or_else(|| {
        errors::argument(format_args!("allocate must give a writable buffer of {size} bytes"))
    })?;
    let (start, ends, mut end) = (room.cast::<u8>().as_ptr(), PyList::empty(py), 0);
    for record in epoch.batch_records() {
        // SAFETY: `buffer` keeps the room alive, which is writable and large enough for all the
        // records. They lie in memory that Python has never seen, so the two do not overlap.
        unsafe { start.add(end).copy_from_nonoverlapping(record.as_ptr(), record.len()) };
        end += record.len();
        ends.append(end)?;
    }
    Ok(vec![data, ends.into_any()])
}

/// An iterator over the batches of an epoch. Its len() is that of the whole pass.
#[pyclass(module = "recshard")]
pub struct Batches {
    epoch: Py<Epoch>,
    options: Arc<BatchOptions>,
    contents: Contents,
    mark_fillers: bool,
    len: u64,
    /// The index of each record of the last batch, in the dataset or in the `records` of a mix.
    #[pyo3(get)]
    indices: Vec<u64>,
    /// The position of each record of the last batch, in the order that all ranks share.
    #[pyo3(get)]
    positions: Vec<u64>,
}

impl Batches {
    pub fn new(
        epoch: Bound<Epoch>,
        size: i64,
        drop_last: bool,
        contents: Contents,
        mark_fillers: bool,
    ) -> Result<Self> {
        // The library refuses 0 with a message that names the argument.
        let mut options = BatchOptions::new(size.max(0) as usize).drop_last(drop_last);
        if let Contents::Arrays { choices, .. } = &contents {
            let arrays = choices.iter().flat_map(|choice| &choice.arrays);
            options = arrays.cloned().fold(options, BatchOptions::tensor);
        }
        let options = Arc::new(options);
        let len = epoch.try_borrow_mut().map_err(PyErr::from)?.choose_batches(&options)?;
        let (epoch, indices, positions) = (epoch.unbind(), Vec::new(), Vec::new());
        Ok(Self { epoch, options, contents, mark_fillers, len, indices, positions })
    }

    fn next_batch<'py>(
        &mut self,
        py: Python<'py>,
        epoch: &mut Epoch,
    ) -> Result<Option<Bound<'py, PyAny>>> {
        let reads = !matches!(self.contents, Contents::Indices);
        let Some(mut batch) = epoch.next_batch(py, &self.options, reads)? else { return Ok(None) };
        let mut items = self.contents.to_python(py, epoch, &mut batch)?;
        if self.mark_fillers {
            let mask = bytemuck::cast_slice(&batch.is_filler);
            items.push(decode::array(py, "b1", &[mask.len() as u64], mask)?);
        }
        (self.indices, self.positions) = (batch.indices, batch.positions);
        Ok(Some(if items.len() == 1 {
            items.remove(0)
        } else {
            PyTuple::new(py, items)?.into_any()
        }))
    }
}

#[pymethods]
impl Batches {
    fn __iter__(this: Py<Self>) -> Py<Self> {
        this
    }

    fn __len__(&self) -> usize {
        self.len as usize
    }

    fn __next__<'py>(&mut self, py: Python<'py>) -> Result<Option<Bound<'py, PyAny>>> {
        protect_thread();
        let mut epoch = self.epoch.bind(py).try_borrow_mut().map_err(PyErr::from)?;
        let before = epoch.start();
        let batch = self.next_batch(py, &mut epoch);
        // The records of a batch that was never returned must not count as consumed.
        epoch.held_start = before.filter(|_| batch.is_err());
        batch
    }

    /// That of the epoch.
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.epoch.try_borrow(py)?.state_dict(py, None)
    }
}
