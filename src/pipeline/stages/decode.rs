//! Decodes a field of each record, such as an image, into one row of an array.

use std::any::Any;
use std::fmt::Debug;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};

use super::buffer_ring::BufferRing;
use super::number::NumberType;
use super::tensor::Tensor;
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::{self, Field, Value};
use crate::pipeline::stage::RecordFailure;
use crate::support::cancel::Cancel;
use crate::support::idle_threads::IdleThreads;

/// Turns one field of a record into numbers of a fixed shape, for
/// [`BatchOptions::decode`](crate::BatchOptions::decode). The crate `recshard-media` has one for images.
///
/// It runs on all of a dataset's [threads](crate::OpenOptions::threads), even within one batch.
pub trait FieldDecoder: Any + Debug + Send + Sync {
    /// The name of the field.
    fn field(&self) -> &str;

    /// The type of the numbers, such as `u1`.
    fn dtype(&self) -> &'static str;

    /// The shape of one record's numbers.
    fn shape(&self) -> Vec<u64>;

    /// Refuses settings that cannot be used. It is called before any record is read.
    fn check(&self) -> Result<()> {
        Ok(())
    }

    /// Fills all of `out` with little-endian numbers. `scratch` is kept from one call to the next.
    ///
    /// Fields of one record get the same [`seed`](crate::Samples::seed), so that an image and its mask
    /// are cropped alike. A field that is decoded several times gets another seed each time. An error
    /// of the kind [`InvalidRecord`](ErrorKind::InvalidRecord) may be
    /// [skipped](crate::BatchOptions::skip_failures).
    fn decode(&self, value: Value, seed: u64, out: &mut [u8], scratch: &mut Vec<u8>) -> Result<()>;
}

/// A decoder of any type, which can still be compared with another.
#[derive(Clone, Debug)]
pub(crate) struct AnyDecoder {
    inner: Arc<dyn FieldDecoder>,
    equals: fn(&dyn Any, &dyn Any) -> bool,
}

impl AnyDecoder {
    pub(crate) fn new<D: FieldDecoder + PartialEq>(decoder: D) -> Self {
        let equals =
            |one: &dyn Any, other: &dyn Any| one.downcast_ref::<D>() == other.downcast_ref();
        Self { inner: Arc::new(decoder), equals }
    }

    pub(super) fn field(&self) -> &str {
        self.inner.field()
    }
}

impl PartialEq for AnyDecoder {
    fn eq(&self, other: &Self) -> bool {
        (self.equals)(&*self.inner, &*other.inner)
    }
}

/// One decoded array of each batch.
pub(super) struct DecodedArray {
    decoder: Arc<dyn FieldDecoder>,
    number_type: NumberType,
    shape: Vec<u64>,
    /// How many arrays before it decode the same field.
    repeat: u64,
}

/// What the decoded arrays of a pass share.
pub(super) struct Decoding {
    pub threads: IdleThreads,
    pub skips_failures: bool,
    /// Each of these ends a batch between two records, since a whole one can take seconds.
    pub cancels: [Cancel; 2],
}

impl DecodedArray {
    /// `fields` are those of the records, if they are known.
    pub(super) fn new(
        AnyDecoder { inner, .. }: &AnyDecoder,
        repeat: u64,
        fields: Option<&[Field]>,
    ) -> Result<Self> {
        inner.check()?;
        let (name, dtype, shape) = (inner.field(), inner.dtype(), inner.shape());
        if fields.is_some_and(|all| !all.is_empty() && all.iter().all(|field| field.name != name)) {
            return Err(Error::argument(format!("there is no field {name:?}")));
        }
        let refusal =
            || Error::argument(format!("a decoder cannot give {dtype:?} of the shape {shape:?}"));
        let number_type =
            NumberType::from_name(dtype).filter(|_| !shape.contains(&0)).ok_or_else(refusal)?;
        Ok(Self { decoder: Arc::clone(inner), number_type, shape, repeat })
    }

    /// The bytes of one record's numbers.
    pub(super) fn row_size(&self) -> u64 {
        self.shape.iter().copied().fold(self.number_type.size() as u64, u64::saturating_mul)
    }

    /// An array for this many records, which is still to be filled.
    pub(super) fn allocate(&self, records: usize, ring: &BufferRing) -> Result<Tensor> {
        let shape = [&[records as u64], &self.shape[..]].concat();
        Ok(Tensor::unfilled(self.number_type, shape, Some(ring))?)
    }

    /// Fills the first rows of `tensor`, one for each record and its seed. It returns the failures that
    /// may be skipped, in no order, and fails with the first of any others.
    pub(super) fn fill(
        &self,
        tensor: &mut Tensor,
        records: &[(&[u8], u64)],
        decoding: &Decoding,
        scratch: &mut Vec<u8>,
    ) -> Result<Vec<RecordFailure>, RecordFailure> {
        let (failures, has_ended) = (Mutex::new(Vec::new()), AtomicBool::new(false));
        let is_fatal =
            |error: &Error| !decoding.skips_failures || error.kind() != ErrorKind::InvalidRecord;
        let rows = tensor.data_mut().chunks_mut(self.row_size() as usize).zip(records).enumerate();
        // Whether a row is decoded is decided in their order, so the first failure is always found.
        let rows = rows.map(|row| (!has_ended.load(Relaxed)).then_some(row));
        decoding.threads.for_each(rows, scratch, |row, scratch| {
            let Some((place, (out, &(record, seed)))) = row else { return };
            let decoded = decoding.cancels.iter().try_for_each(Cancel::check);
            if let Err(error) = decoded.and_then(|()| self.decode(record, seed, out, scratch)) {
                has_ended.fetch_or(is_fatal(&error), Relaxed);
                failures
                    .lock()
                    .unwrap_or_else(PoisonError::into_inner)
                    .push(RecordFailure { place, error });
            }
        });
        let failures = failures.into_inner().unwrap_or_else(PoisonError::into_inner);
        let fatal = failures.iter().filter(|failure| is_fatal(&failure.error));
        match fatal.min_by_key(|failure| failure.place) {
            Some(first) => Err(first.clone()),
            None => Ok(failures),
        }
    }

    fn decode(
        &self,
        record: &[u8],
        seed: u64,
        out: &mut [u8],
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let (name, seed) = (self.decoder.field(), crate::order::derive(seed, self.repeat));
        let decoded = match fields::get(record, name)? {
            Some(value) => self.decoder.decode(value, seed, out, scratch),
            None => Err(Error::new(ErrorKind::InvalidRecord, "it is missing")),
        };
        decoded.map_err(|error| {
            Error::new(error.kind(), format!("the field {name:?}: {}", error.message()))
        })
    }
}
