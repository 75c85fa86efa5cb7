//! The stage that makes the batches of an epoch: it decodes some arrays, deals with the records that
//! fail there, and stacks the others.

use std::ops::Range;
use std::sync::Arc;

use super::buffer_ring::BufferRing;
use super::columns::Columns;
use super::decode::{AnyDecoder, DecodedArray, Decoding};
use super::stacker::{StackStage, Stacked, Stacker};
use super::tensor::Tensor;
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::cells::Cells;
use crate::order::derive;
use crate::pipeline::plans::epoch::EpochPlan;
use crate::pipeline::source::Request;
use crate::pipeline::stage::{RecordFailure, Samples, Stage, TaskRecords};
use crate::shard::read::batch::Batch;
use crate::support::buffer::{NoMemory, try_with_capacity};
use crate::support::cancel::Cancel;
use crate::support::idle_threads::IdleThreads;

/// If all the records of a batch fail, this many others are tried as their filler.
const FILLER_TRIES: u64 = 100;

/// How one array of a batch is made.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ArraySource {
    Stacked(Columns),
    Decoded(AnyDecoder),
}

/// One batch of an epoch.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct TypedBatch {
    /// An array for each call of [`tensor`](crate::BatchOptions::tensor) or
    /// [`decode`](crate::BatchOptions::decode), in that order.
    pub tensors: Vec<Tensor>,
    /// The records themselves, if no array was asked for.
    pub records: Batch,
    /// The [index](crate::Sample::index) of each record.
    pub indices: Vec<u64>,
    /// The [position](crate::Samples::position) of each record.
    pub positions: Vec<u64>,
    /// The [number](crate::Sample::number) of each record.
    pub numbers: Vec<u64>,
    /// Whether each record is a [filler](crate::Sample::is_filler).
    pub is_filler: Vec<bool>,
}

/// A batch as it leaves its thread.
#[derive(Default)]
pub(crate) struct Draft {
    /// It says which records it has, and has only the decoded arrays.
    pub batch: TypedBatch,
    pub stacked: Stacked,
    /// Where its records lie in their task, if no array was asked for.
    pub places: Vec<usize>,
    /// The index and the error of each record that was skipped because it could not be decoded.
    pub failures: Vec<(u64, Error)>,
}

pub(crate) struct BatchStage {
    plan: Arc<EpochPlan>,
    size: usize,
    /// The fields that the arrays are made of. There are none if the records themselves are wanted.
    fields: Vec<String>,
    stack: StackStage,
    decoded: Vec<DecodedArray>,
    decoding: Decoding,
    /// The caller's buffers, which are for all the arrays, and otherwise those for the decoded ones.
    given_ring: Option<BufferRing>,
    own_ring: BufferRing,
}

#[derive(Default)]
pub(crate) struct ThreadState {
    stacker: Option<Stacker>,
    scratch: Vec<u8>,
}

impl BatchStage {
    /// Setting `abandoned` ends the batches that are being decoded.
    pub(crate) fn new(
        plan: &Arc<EpochPlan>,
        size: usize,
        arrays: &[ArraySource],
        skips_failures: bool,
        given_ring: Option<BufferRing>,
        abandoned: &Cancel,
    ) -> Result<Self> {
        let (known, mut fields) = (plan.fields.as_deref(), Vec::new());
        let (mut stacked, mut decoded) = (Vec::new(), Vec::new());
        for array in arrays {
            match array {
                ArraySource::Stacked(columns) => stacked.push(columns.clone()),
                ArraySource::Decoded(decoder) => {
                    let repeat =
                        fields.iter().filter(|&name| name == decoder.field()).count() as u64;
                    let array = DecodedArray::new(decoder, repeat, known);
                    decoded.push(array.map_err(|error| error.in_file(&plan.name))?);
                    fields.push(decoder.field().to_owned());
                }
            }
        }
        fields.extend(stacked.iter().flat_map(Columns::names).cloned());
        let threads = IdleThreads::new(plan.input.policy.threads);
        let cancels = [plan.options.cancel.clone(), abandoned.clone()];
        let (stack, decoding) =
            (StackStage::new(&stacked, known)?, Decoding { threads, skips_failures, cancels });
        Ok(Self {
            plan: Arc::clone(plan),
            size,
            fields,
            stack,
            decoded,
            decoding,
            given_ring,
            own_ring: BufferRing::allocating(),
        })
    }

    pub(crate) fn stacker(&self) -> Stacker {
        self.stack.stacker()
    }

    fn stack(&self, samples: &Samples, state: &mut ThreadState) -> Result<Stacked, RecordFailure> {
        self.stack.run(samples, &mut state.stacker).map(|stacked| self.move_to_ring(stacked))
    }

    fn move_to_ring(&self, mut stacked: Stacked) -> Stacked {
        if let Some(ring) = &self.given_ring {
            stacked.0.iter_mut().for_each(|(tensor, _)| tensor.move_to(ring));
        }
        stacked
    }

    /// Fills the first rows of `tensors`, and returns one failure for each record that has any, in order.
    fn decode(
        &self,
        tensors: &mut [Tensor],
        records: &[(&[u8], u64)],
        state: &mut ThreadState,
    ) -> Result<Vec<RecordFailure>, RecordFailure> {
        let mut failures = Vec::new();
        for (array, tensor) in self.decoded.iter().zip(tensors) {
            failures.extend(array.fill(tensor, records, &self.decoding, &mut state.scratch)?);
        }
        failures.sort_by_key(|failure| failure.place);
        failures.dedup_by_key(|failure| failure.place);
        Ok(failures)
    }

    /// Treats the records that have failed as the rule for losses treats lost ones, and stacks the rest.
    fn replace_failed(
        &self,
        draft: &mut Draft,
        samples: &Samples,
        failures: &[RecordFailure],
        state: &mut ThreadState,
    ) -> Result<(), RecordFailure> {
        let has_failed =
            |place: &usize| failures.binary_search_by_key(place, |one| one.place).is_ok();
        let intact = Vec::from_iter((0..samples.len()).filter(|place| !has_failed(place)));
        let batch = &mut draft.batch;
        failures.iter().for_each(|failure| batch.is_filler[failure.place] = true);
        let rows = if !self.plan.keeps_fillers() {
            batch.positions = select(&batch.positions, &intact);
            batch.is_filler = select(&batch.is_filler, &intact);
            intact
        } else if intact.is_empty() {
            return self.fill_with_spare(draft, samples, &failures[0], state);
        } else {
            let source =
                |place| if has_failed(&place) { intact[place % intact.len()] } else { place };
            (0..samples.len()).map(source).collect()
        };
        (batch.indices, batch.numbers) =
            (select(&batch.indices, &rows), select(&batch.numbers, &rows));
        batch.tensors.iter_mut().for_each(|tensor| tensor.select_rows(&rows));
        if !rows.is_empty() {
            let kept = Vec::from_iter(rows.iter().map(|&place| samples.in_task(place)));
            let stacked = self.stack(
                &Samples { kept: Some(&kept), span: samples.span.clone(), ..*samples },
                state,
            );
            draft.stacked = stacked
                .map_err(|failure| RecordFailure { place: rows[failure.place], ..failure })?;
        }
        Ok(())
    }

    /// Fills a batch that has no record left with one that is drawn from the rest of the epoch.
    fn fill_with_spare(
        &self,
        draft: &mut Draft,
        samples: &Samples,
        first: &RecordFailure,
        state: &mut ThreadState,
    ) -> Result<(), RecordFailure> {
        let (plan, seed, rows) = (&*self.plan, samples.seed(0), vec![0; samples.len()]);
        let sources =
            plan.sources_at(plan.position(samples.records.first + samples.in_task(0) as u64));
        for attempt in 0..FILLER_TRIES {
            let draw = derive(seed, attempt);
            let (offset, source) = sources[(draw % sources.len() as u64) as usize];
            let index = offset + derive(draw, 0) % source.len.max(1);
            let mut spare = TaskRecords { len: 1, indices: vec![index], ..TaskRecords::default() };
            let read = plan.input.source.read(&Request::new(&[index], 1), &mut spare.batch);
            read.map_err(|error| RecordFailure::from_error(0, error))?;
            if plan.excludes(index)
                || spare.batch.gap_at(0).is_some()
                || !self
                    .decode(&mut draft.batch.tensors, &[(&spare.batch[0], seed)], state)?
                    .is_empty()
            {
                continue;
            }
            let spares =
                Samples { records: &spare, epoch: Some(plan), span: 0..1, kept: Some(&rows) };
            let Ok(stacked) = self.stack(&spares, state) else { continue };
            draft.stacked = stacked;
            draft.batch.tensors.iter_mut().for_each(|tensor| tensor.select_rows(&rows));
            draft.batch.indices.fill(spares.index(0));
            draft.batch.numbers.fill(spares.number(0));
            return Ok(());
        }
        let problem = format!(
            "{}; the rest of its batch and {FILLER_TRIES} other records fail too, so there is no filler",
            first.error.message()
        );
        Err(RecordFailure::from_error(0, Error::new(ErrorKind::InvalidRecord, problem)))
    }
}

impl Stage for BatchStage {
    type Output = Draft;
    type State = ThreadState;

    fn batch_size(&self) -> Option<usize> {
        Some(self.size)
    }

    fn fields(&self) -> Option<&[String]> {
        Some(&self.fields[..]).filter(|fields| !fields.is_empty())
    }

    fn output_size(&self, record_size: u64) -> u64 {
        record_size
            .max(self.decoded.iter().map(DecodedArray::row_size).fold(0, u64::saturating_add))
    }

    fn run(&self, samples: &Samples, state: &mut ThreadState) -> Result<Draft, RecordFailure> {
        let mut draft = Draft { batch: describe(samples)?, ..Draft::default() };
        if self.fields.is_empty() {
            draft.places = list(samples, Samples::in_task)?;
            return Ok(draft);
        }
        let mut failures = Vec::new();
        if !self.decoded.is_empty() {
            let ring = self.given_ring.as_ref().unwrap_or(&self.own_ring);
            let allocate = |array: &DecodedArray| array.allocate(samples.len(), ring);
            let tensors = self.decoded.iter().map(allocate).collect::<Result<_>>();
            draft.batch.tensors = tensors.map_err(|error| RecordFailure::from_error(0, error))?;
            let records = list(samples, |all, place| (all.record(place), all.seed(place)))?;
            failures = self.decode(&mut draft.batch.tensors, &records, state)?;
        }
        if failures.is_empty() {
            draft.stacked = self.stack(samples, state)?;
            return Ok(draft);
        }
        self.replace_failed(&mut draft, samples, &failures, state)?;
        // A filler repeats a record that is reported in its own place.
        for RecordFailure { place, error } in
            failures.into_iter().filter(|one| !samples.is_filler(one.place))
        {
            let index = samples.records.index(samples.in_task(place));
            draft.failures.push((
                samples.index(place),
                self.plan.input.source.with_record_context(error, index),
            ));
        }
        Ok(draft)
    }

    fn cell_fields(&self, state: &ThreadState) -> Option<&[String]> {
        self.stack.cell_fields(&state.stacker).filter(|_| self.decoded.is_empty())
    }

    fn run_on_cells(
        &self,
        samples: &Samples,
        columns: &mut [Cells],
        rows: Range<usize>,
        state: &ThreadState,
    ) -> Option<Draft> {
        let stacked = self.stack.run_on_cells(samples, columns, rows, &state.stacker)?;
        let (batch, stacked) = (describe(samples).ok()?, self.move_to_ring(stacked));
        Some(Draft { batch, stacked, ..Draft::default() })
    }
}

/// A batch that says which records it has, and has no contents.
pub(crate) fn describe(samples: &Samples) -> Result<TypedBatch, NoMemory> {
    Ok(TypedBatch {
        indices: list(samples, Samples::index)?,
        positions: list(samples, Samples::position)?,
        numbers: list(samples, Samples::number)?,
        is_filler: list(samples, Samples::is_filler)?,
        ..TypedBatch::default()
    })
}

#[inline]
fn list<'a, T>(
    samples: &Samples<'a>,
    of: impl Fn(&Samples<'a>, usize) -> T,
) -> Result<Vec<T>, NoMemory> {
    let mut items = try_with_capacity(samples.len())?;
    items.extend((0..samples.len()).map(|place| of(samples, place)));
    Ok(items)
}

fn select<T: Copy>(items: &[T], places: &[usize]) -> Vec<T> {
    places.iter().map(|&place| items[place]).collect()
}
