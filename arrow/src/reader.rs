//! Streams a view as record batches, which the reading threads build.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use recshard::internal::ChunkMap;
use recshard::{Batch, Cancel, Error, ErrorKind, Gap, Result, View};

use crate::columns::blame;
use crate::{BatchBuilder, Note, Types, columns};

/// A batch holds records of at most this many bytes, or else one record. No column can then
/// outgrow its 32-bit offsets, however large a chunk is.
const MAX_BATCH_SIZE: usize = 64 << 20;
/// The columns get their memory once this share of a batch has shown how large they will be.
const SAMPLE_SHARE: usize = 16;

/// The records of a view in order, as batches of about a chunk each. Every record is verified, and
/// the threads stay a bounded way ahead. Dropping the reader stops them.
///
/// After an error, every later call returns that error. As an iterator it never panics and its
/// messages hold no NUL, so it can be exported through Arrow's C stream interface.
pub struct ViewReader {
    schema: SchemaRef,
    runs: ChunkMap<Result<Vec<RecordBatch>>>,
    ready: VecDeque<RecordBatch>,
    failure: Option<Error>,
}

impl ViewReader {
    /// Reads all the [`columns`] of `view`, in [their own types](Types::Native).
    pub fn new(view: &View) -> Result<Self> {
        Self::with_notes(view, columns(view, &Cancel::new())?, Types::Native)
    }

    /// Reads a column for each note, in that order. Other fields are stepped over.
    pub fn with_notes(view: &View, notes: Vec<Note>, types: Types) -> Result<Self> {
        let schema = BatchBuilder::new(&notes, types).schema();
        let (blamed, shared) = (view.clone(), schema.clone());
        let runs = view.map_chunks(move |indices, records| {
            build(&blamed, BatchBuilder::with_schema(&notes, shared.clone()), indices, records)
        })?;
        Ok(Self { schema, runs, ready: VecDeque::new(), failure: None })
    }

    /// The next batch, which is never empty. Unlike the iterator, this keeps the library's error.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if self.ready.is_empty() && self.failure.is_none() {
            match self.runs.next() {
                Some(Ok(Ok(batches))) => self.ready = batches.into(),
                Some(Ok(Err(error)) | Err(error)) => self.failure = Some(error),
                None => {}
            }
        }
        self.failure.clone().map_or_else(|| Ok(self.ready.pop_front()), Err)
    }

    /// What [`skip_damaged`](recshard::OpenOptions::skip_damaged) has left out so far.
    pub fn gaps(&self) -> &[Gap] {
        self.runs.gaps()
    }
}

fn build(
    view: &View,
    mut builder: BatchBuilder,
    indices: &[u64],
    records: &Batch,
) -> Result<Vec<RecordBatch>> {
    let size = records.iter().map(<[u8]>::len).sum::<usize>().min(MAX_BATCH_SIZE);
    let (mut batches, mut has_reserved) = (Vec::new(), false);
    for (place, (&index, record)) in indices.iter().zip(records).enumerate() {
        let refuse = |error: crate::Error| blame(view, error.about("field"), index);
        if builder.bytes() > 0 && builder.bytes() + record.len() > MAX_BATCH_SIZE {
            batches.push(builder.finish().map_err(refuse)?);
        }
        builder.push(record).map_err(refuse)?;
        if place + 1 == indices.len() {
            batches.push(builder.finish().map_err(refuse)?);
        } else if !has_reserved && builder.bytes() >= size / SAMPLE_SHARE {
            has_reserved = true;
            builder.reserve(size.saturating_sub(builder.bytes()));
        }
    }
    Ok(batches)
}

impl Iterator for ViewReader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let next = catch_unwind(AssertUnwindSafe(|| self.next_batch())).unwrap_or_else(|_| {
            let error = Error::new(ErrorKind::Io, "a reading thread has panicked");
            Err(self.failure.insert(error).clone())
        });
        next.map_err(to_arrow_error).transpose()
    }
}

fn to_arrow_error(error: Error) -> ArrowError {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::Io => ArrowError::IoError(message.replace('\0', "\\0"), error.into()),
        _ if message.contains('\0') => {
            ArrowError::ExternalError(message.replace('\0', "\\0").into())
        }
        _ => ArrowError::ExternalError(error.into()),
    }
}

impl RecordBatchReader for ViewReader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

impl fmt::Debug for ViewReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewReader").field("schema", &self.schema).finish_non_exhaustive()
    }
}
