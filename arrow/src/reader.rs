//! Streams a dataset as record batches, which the reading threads build.

use std::fmt;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};
use recshard::internal::Cells;
use recshard::{Cancel, Dataset, Error, ErrorKind, Gap, Pipeline, RecordFailure, Result};
use recshard::{Samples, Stage};

use crate::features::FeatureExport;
use crate::{BatchBuilder, Note, Types, columns};

/// A batch holds records of at most this many bytes, or else one record. No column can then
/// outgrow its 32-bit offsets, however large a chunk is.
const MAX_BATCH_SIZE: usize = 64 << 20;
/// A batch ends once its columns take this much, or twice as much as its run's records if that is more.
const OUTPUT_LIMIT: usize = 16 << 20;
/// The columns get their memory once this share of a batch has shown how large they will be.
const SAMPLE_SHARE: usize = 16;

/// The records of a dataset or view in order, as batches of about a chunk each, and of less where the columns
/// take far more memory than the records. Every record is verified, and the
/// threads stay a bounded way ahead. Dropping the reader stops them.
///
/// After an error, every later call returns that error. As an iterator it never panics and its
/// messages hold no NUL, so it can be exported through Arrow's C stream interface.
pub struct ViewReader {
    stage: ArrowStage,
    runs: Pipeline<ArrowStage>,
    leftover: Leftover,
    failure: Option<Error>,
}

/// Makes a batch of each run of records that the pipeline reads together.
#[derive(Clone)]
struct ArrowStage {
    dataset: Dataset,
    notes: Vec<Note>,
    /// The field of each column, unless the one column holds whole records.
    fields: Option<Vec<String>>,
    schema: SchemaRef,
    export: FeatureExport,
    /// How many bytes of a batch each record takes, however small it is.
    row_size: u64,
}

/// The records of a run that did not fit its first batch. They become batches only when those are
/// asked for, since all of them together could take any amount of memory.
#[derive(Default)]
struct Leftover {
    /// The index of each record, and where it is in `bytes`.
    places: Vec<(u64, Range<usize>)>,
    bytes: Vec<u8>,
    /// How many of the records are in batches already.
    taken: usize,
}

impl ViewReader {
    /// Reads all the [`columns`] of `dataset`, in [their own types](Types::Native).
    pub fn new(dataset: &Dataset) -> Result<Self> {
        Self::with_notes(dataset, columns(dataset, &Cancel::new())?, Types::Native)
    }

    /// Reads a column for each note, in that order. Other fields are stepped over.
    pub fn with_notes(dataset: &Dataset, notes: Vec<Note>, types: Types) -> Result<Self> {
        let builder = BatchBuilder::new(&notes, types);
        let (schema, row_size) = (builder.schema(), builder.row_size() as u64);
        let export = FeatureExport::of(dataset, schema.clone(), types)?;
        let has_fields = !matches!(notes[..], [] | [Note::Records { .. }]);
        let fields = has_fields.then(|| notes.iter().map(|note| note.name().into()).collect());
        let stage =
            ArrowStage { dataset: dataset.clone(), notes, fields, schema, export, row_size };
        let runs = dataset.pipe(stage.clone())?;
        Ok(Self { stage, runs, leftover: Leftover::default(), failure: None })
    }

    /// The schema that [`with_notes`](Self::with_notes) gives, without starting to read.
    pub fn schema_of(dataset: &Dataset, notes: &[Note], types: Types) -> Result<SchemaRef> {
        Ok(FeatureExport::of(dataset, BatchBuilder::new(notes, types).schema(), types)?.schema)
    }

    /// The next batch, which is never empty. Unlike the iterator, this keeps the library's error.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        self.advance().inspect_err(|error| self.failure = Some(error.clone()))
    }

    fn advance(&mut self) -> Result<Option<RecordBatch>> {
        let Leftover { places, bytes, taken } = &mut self.leftover;
        if let Some((_, next)) = places.get(*taken) {
            let rest =
                places[*taken..].iter().map(|(index, place)| (*index, &bytes[place.clone()]));
            let batch = self.stage.batch(rest, bytes.len() - next.start)?;
            *taken += batch.num_rows();
            return Ok(Some(batch));
        }
        let Some((batch, leftover)) = self.runs.next_output()?.transpose()? else {
            return Ok(None);
        };
        self.leftover = leftover;
        Ok(Some(batch))
    }

    /// What [`skip_damaged`](recshard::OpenOptions::skip_damaged) has left out so far.
    pub fn gaps(&self) -> &[Gap] {
        self.runs.gaps()
    }
}

impl Stage for ArrowStage {
    type Output = Result<(RecordBatch, Leftover)>;
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn output_size(&self, record_size: u64) -> u64 {
        record_size + self.row_size
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Self::Output, RecordFailure> {
        Ok(self.first_batch(samples))
    }

    fn cell_fields(&self, (): &()) -> Option<&[String]> {
        self.fields.as_deref()
    }

    /// With no batch size and no losses, a call gets all the rows.
    fn run_on_cells(
        &self,
        _: &Samples,
        columns: &mut [Cells],
        rows: Range<usize>,
        (): &(),
    ) -> Option<Self::Output> {
        let encoded: usize = columns.iter().map(Cells::encoded_len).sum();
        (rows.len() * self.row_size as usize + encoded <= OUTPUT_LIMIT).then_some(())?;
        let builder = BatchBuilder::with_schema(&self.notes, self.schema.clone());
        let batch = builder.batch_of_cells(columns).and_then(|batch| self.export.apply(batch));
        Some(Ok((batch.ok()?, Leftover::default())))
    }
}

impl ArrowStage {
    fn first_batch(&self, samples: &Samples) -> Result<(RecordBatch, Leftover)> {
        let all = || (0..samples.len()).map(|place| (samples.index(place), samples.record(place)));
        let batch = self.batch(all(), samples.records().map(<[u8]>::len).sum())?;
        let mut leftover = Leftover::default();
        for (index, record) in all().skip(batch.num_rows()) {
            let start = leftover.bytes.len();
            let reserved = leftover.bytes.try_reserve(record.len());
            reserved.map_err(|error| self.refuse(error.into(), index))?;
            leftover.bytes.extend_from_slice(record);
            leftover.places.push((index, start..leftover.bytes.len()));
        }
        Ok((batch, leftover))
    }

    /// A batch of the first of `records`, and of as many more as fit. All together take `size` bytes.
    fn batch<'a>(
        &self,
        records: impl Iterator<Item = (u64, &'a [u8])>,
        size: usize,
    ) -> Result<RecordBatch> {
        let mut builder = BatchBuilder::with_schema(&self.notes, self.schema.clone());
        let size = size.min(MAX_BATCH_SIZE);
        let (limit, mut has_reserved, mut last) = (OUTPUT_LIMIT.max(2 * size), false, None);
        for (index, record) in records {
            let is_full =
                builder.bytes() + record.len() > MAX_BATCH_SIZE || builder.output_size() >= limit;
            if is_full && last.is_some() {
                break;
            }
            builder.push(record).map_err(|error| self.refuse(error, index))?;
            last = Some(index);
            if !has_reserved && builder.bytes() >= size / SAMPLE_SHARE {
                has_reserved = true;
                builder.reserve(size.saturating_sub(builder.bytes()), limit);
            }
        }
        let batch = builder.finish().and_then(|batch| self.export.apply(batch));
        batch.map_err(|error| self.refuse(error, last.unwrap_or(0)))
    }

    fn refuse(&self, error: crate::Error, index: u64) -> Error {
        self.dataset.name_record(error.about("field"), index)
    }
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
        self.stage.export.schema.clone()
    }
}

impl fmt::Debug for ViewReader {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ViewReader").field("schema", &self.stage.schema).finish_non_exhaustive()
    }
}
