//! One field of all the records of a view.

use super::Dataset;
use crate::error::{ErrorKind, Result};
use crate::format::fields::schema::Numbers;
use crate::format::fields::{self, Array, Field, Kind, Value};
use crate::pipeline::executor::Pipeline;
use crate::pipeline::stage::{RecordFailure, Samples, Stage};
use crate::pipeline::stages::columns::Columns;
use crate::pipeline::stages::number::{NumberType, cast_all, with_type};
use crate::pipeline::stages::stacker::{StackStage, Stacked};
use crate::pipeline::stages::tensor::Tensor;
use crate::shard::read::batch::Batch;
use crate::support::buffer::{NoMemory, try_reserve, try_with_capacity};
use crate::support::cancel::Cancel;

/// The values of one field, as [`Dataset::column`] gives them.
#[derive(Debug)]
#[non_exhaustive]
pub enum Column {
    /// Numbers of one shape, stacked as in a batch.
    Numbers(Tensor),
    /// Arrays of one shape and of a type that a [`Tensor`] lacks, such as times, stacked.
    Elements {
        /// The type, spelled as a [`Dtype`](crate::fields::Dtype).
        dtype: String,
        /// The length of each dimension. The first is the records.
        shape: Vec<u64>,
        /// The elements, little-endian, the last index changing fastest.
        data: Vec<u8>,
    },
    /// Anything else, such as text or ragged arrays, as records that have no other field.
    Values(Batch),
}

impl Dataset {
    pub(super) fn read_column(&self, field: &str, cancel: &Cancel) -> Result<Column> {
        self.require_known_end()?;
        let narrow = self.only_columns(vec![field.into()])?;
        let summary = self.fields().and_then(|all| all.iter().find(|found| found.name == field));
        if self.is_empty() {
            return empty_column(summary);
        }
        let reduced = self.reduced_to(&[field.into()])?;
        let (sorted, indices) = reduced.in_stored_order(cancel)?.unzip();
        let read = sorted.as_ref().unwrap_or(&reduced);
        if summary.is_none_or(may_stack)
            && let Some(tensor) = read.numbers_in(field, summary, cancel)?
        {
            return Ok(Column::Numbers(match indices {
                Some(indices) => scatter_rows(&tensor, &indices)?,
                None => tensor,
            }));
        }
        let narrow = sorted.map_or(Ok(narrow), |all| all.only_columns(vec![field.into()]))?;
        let mut values = Batch::default();
        try_reserve(&mut values.spans, self.len() as usize)?;
        for part in narrow.scan_strictly(CopyRecords, cancel)? {
            values.append(part?);
        }
        if let Some(indices) = indices {
            let mut spans = try_with_capacity(indices.len())?;
            spans.extend_from_slice(&values.spans);
            for (&index, span) in indices.iter().zip(spans) {
                values.spans[index as usize] = span;
            }
        }
        if summary.is_none() && values.iter().all(<[u8]>::is_empty) {
            return Err(self.argument_error(format!("there is no field {field:?}")));
        }
        Ok(stack_elements(&values, field)?.unwrap_or(Column::Values(values)))
    }

    /// A scan in which a lost record is an error, even if damage is skipped.
    pub(super) fn scan_strictly<S: Stage>(&self, stage: S, cancel: &Cancel) -> Result<Pipeline<S>> {
        Ok(Pipeline::scan(self.input().with_skip_damaged(false), stage)?.cancel(cancel))
    }

    /// `None` if the values are not all numbers of one shape.
    fn numbers_in(
        &self,
        field: &str,
        summary: Option<&Field>,
        cancel: &Cancel,
    ) -> Result<Option<Tensor>> {
        // All the values are seen here, so a summary that does not know their type is of no help.
        let summary = summary.filter(|summary| summary.numbers() != Numbers::Unknown);
        let stage = StackStage::new(&[Columns::field(field)], summary.map(std::slice::from_ref))?;
        let mut parts = Vec::new();
        for part in self.scan_strictly(stage, cancel)? {
            match part {
                Ok(Stacked(arrays)) => parts.extend(arrays.into_iter().map(|(tensor, _)| tensor)),
                Err(error) if error.kind() == ErrorKind::InvalidRecord => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        join(parts)
    }
}

struct CopyRecords;

impl Stage for CopyRecords {
    type Output = Batch;
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Batch, RecordFailure> {
        Batch::try_from_records(samples.records())
            .map_err(|error| RecordFailure::from_error(0, error))
    }
}

/// Whether values with this summary may all be numbers of one shape.
fn may_stack(summary: &Field) -> bool {
    match summary.kind {
        Kind::Array => summary.dtype.as_deref().and_then(NumberType::from_name).is_some(),
        Kind::List => summary.fields.iter().all(may_stack),
        kind => matches!(kind, Kind::Bool | Kind::Int | Kind::Float | Kind::Mixed),
    }
}

/// The rows of `tensor`, each moved to the place that `indices` gives for it.
fn scatter_rows(tensor: &Tensor, indices: &[u64]) -> Result<Tensor> {
    let mut moved = Tensor::zeroed(tensor.number_type, tensor.shape().to_vec())?;
    let size = tensor.data().len() / indices.len();
    for (&index, row) in indices.iter().zip(tensor.data().chunks_exact(size.max(1))) {
        moved.data_mut()[index as usize * size..][..size].copy_from_slice(row);
    }
    Ok(moved)
}

/// The `parts` one after another, or `None` if their shapes differ or no type holds them all.
fn join(parts: Vec<Tensor>) -> Result<Option<Tensor>> {
    let (mut shape, mut common) = (parts[0].shape().to_vec(), parts[0].number_type);
    for part in &parts[1..] {
        if part.shape()[1..] != shape[1..] {
            return Ok(None);
        }
        shape[0] += part.shape()[0];
        common = common.widen(part.number_type);
    }
    let mut tensor = Tensor::zeroed(common, shape)?;
    let mut rest = tensor.data_mut();
    for part in parts {
        let (own, data) = (part.number_type, part.data());
        let room =
            rest.split_off_mut(..data.len() / own.size() * common.size()).unwrap_or_default();
        if with_type!(common, T => cast_all::<T>(own, data, false, room)).is_err() {
            return Ok(None);
        }
    }
    Ok(Some(tensor))
}

/// `None` unless all the values are arrays of one type and shape.
fn stack_elements(records: &Batch, field: &str) -> Result<Option<Column>> {
    let array = |record| match fields::get(record, field) {
        Ok(Some(Value::Array(array))) => Some(array),
        _ => None,
    };
    let Some(first) = array(&records[0]) else { return Ok(None) };
    let is_alike = |other: Array| other.dtype() == first.dtype() && other.shape().eq(first.shape());
    if !records.iter().all(|record| array(record).is_some_and(is_alike)) {
        return Ok(None);
    }
    let (mut data, size) = (Vec::new(), first.data().len() * records.len());
    data.try_reserve_exact(size).or(Err(NoMemory(size)))?;
    records.iter().filter_map(array).for_each(|array| data.extend_from_slice(array.data()));
    let shape = [records.len() as u64].into_iter().chain(first.shape()).collect();
    Ok(Some(Column::Elements { dtype: first.dtype().name().into(), shape, data }))
}

/// No values, in the type that the summary calls for.
fn empty_column(summary: Option<&Field>) -> Result<Column> {
    let Field { kind, dtype, shape, .. } = summary.cloned().unwrap_or_default();
    let dtype = match kind {
        Kind::Bool => Some("b1".into()),
        Kind::Float => Some("f8".into()),
        Kind::Int => dtype.or(Some("i8".into())),
        _ => dtype,
    };
    let shape = [Some(0)].into_iter().chain(shape.unwrap_or_default()).collect::<Option<Vec<_>>>();
    let Some((dtype, shape)) = dtype.zip(shape) else {
        return Ok(Column::Values(Batch::default()));
    };
    Ok(match NumberType::from_name(&dtype) {
        Some(number_type) => Column::Numbers(Tensor::zeroed(number_type, shape)?),
        None => Column::Elements { dtype, shape, data: Vec::new() },
    })
}
