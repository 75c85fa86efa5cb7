//! `recshard.Batches`.

use std::sync::Arc;

use pyo3::buffer::PyBuffer;
use pyo3::prelude::*;
use pyo3::types::{PyList, PyTuple};
use recshard::{BatchOptions, BufferRing, TypedBatch};

use crate::arrangement::Arrangement;
use crate::choice::{Choices, ImageForm};
use crate::decode;
use crate::epoch::Epoch;
use crate::errors::{self, Result};
use crate::shutdown::protect_thread;

/// What a batch is handed over as.
pub enum Contents {
    Records,
    Indices,
    /// Undecoded records, in a buffer that this function gives.
    Raw {
        allocate: Py<PyAny>,
    },
    Arrays {
        choices: Choices,
        skips_failures: bool,
        ring: Option<BufferRing>,
    },
}

impl Contents {
    /// The arrays that these arguments of `batches` ask for, or else the records.
    pub fn choose(
        features: Option<Bound<PyAny>>,
        labels: Option<Bound<PyAny>>,
        dtype: Option<Bound<PyAny>>,
        pad: Option<Bound<PyAny>>,
        on_error: &str,
        images: ImageForm,
    ) -> Result<Self> {
        if !["raise", "skip"].contains(&on_error) {
            return Err(errors::argument(format_args!(
                "on_error is {on_error:?}, but must be \"raise\" or \"skip\""
            )));
        }
        let (labels, dtype, pad) = (labels.as_ref(), dtype.as_ref(), pad.as_ref());
        match features {
            Some(features) => {
                let choices = Choices::read(&features, labels, dtype, pad, images)?;
                Ok(Self::Arrays { choices, skips_failures: on_error == "skip", ring: None })
            }
            None if on_error == "skip" => {
                Err(errors::argument("on_error is about decoding, so it needs features"))
            }
            None if labels.is_some() => Err(errors::argument("labels need features beside them")),
            None if pad.is_some() => {
                Err(errors::argument("pad fills arrays, so it needs features"))
            }
            None => Ok(Self::Records),
        }
    }

    /// The items of the tuple that Python gets for `batch`, whose arrays this takes.
    fn to_python<'py>(
        &self,
        py: Python<'py>,
        epoch: &Epoch,
        batch: &mut TypedBatch,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        match self {
            Self::Records => {
                let records = epoch.dataset.to_list(py, &batch.indices, epoch.batch_records())?;
                Ok(vec![records.into_any()])
            }
            Self::Indices => Ok(vec![PyList::new(py, &batch.indices)?.into_any()]),
            Self::Raw { allocate } => copy_raw(epoch, allocate.bind(py)),
            Self::Arrays { choices, .. } => {
                choices.to_python(py, std::mem::take(&mut batch.tensors))
            }
        }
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

#[doc = docstring!("Batches")]
#[pyclass(module = "recshard")]
pub struct Batches {
    epoch: Py<Epoch>,
    options: Arc<BatchOptions>,
    contents: Contents,
    mark_fillers: bool,
    len: u64,
    #[doc = docstring!("Batches.indices")]
    #[pyo3(get)]
    indices: Vec<u64>,
    #[doc = docstring!("Batches.positions")]
    #[pyo3(get)]
    positions: Vec<u64>,
}

impl Batches {
    pub fn new(
        epoch: Bound<Epoch>,
        size: Option<i64>,
        asked: Arrangement,
        contents: Contents,
        mark_fillers: bool,
    ) -> Result<Self> {
        let mut options =
            epoch.try_borrow_mut().map_err(PyErr::from)?.arrange(epoch.py(), asked, size)?;
        if let Contents::Arrays { choices, skips_failures, ring } = &contents {
            options = choices.apply(options).skip_failures(*skips_failures);
            options = ring.iter().cloned().fold(options, BatchOptions::buffers);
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

    #[doc = docstring!("Batches.skip")]
    fn skip(&self, py: Python, count: u64) -> Result<()> {
        self.epoch.try_borrow_mut(py).map_err(PyErr::from)?.skip_batches(&self.options, count)
    }

    #[doc = docstring!("Batches.skipped")]
    #[getter]
    fn skipped(&self, py: Python) -> PyResult<Vec<(u64, String)>> {
        Ok(self.epoch.try_borrow(py)?.failures(0))
    }

    #[doc = docstring!("Batches.state_dict")]
    fn state_dict<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        self.epoch.try_borrow(py)?.state_dict(py, None)
    }
}
