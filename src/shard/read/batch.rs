//! Verified records, held together.

use std::fmt;
use std::ops::{Index, Range};
use std::sync::Arc;

use super::Shard;
use crate::error::{Error, Gap};
use crate::format::MAX_RECORD_SIZE;
use crate::storage::map::Map;
use crate::support::buffer::{Buffer, NoMemory, try_reserve};

/// The most records that one batch may have: 2^28.
pub const MAX_BATCH_RECORDS: usize = 1 << 28;

/// Fails if a batch of `count` records is beyond the limit.
pub fn check_batch_size(count: u64) -> Result<(), Error> {
    if count <= MAX_BATCH_RECORDS as u64 {
        return Ok(());
    }
    let problem = format!("a batch of {count} records is beyond the limit of {MAX_BATCH_RECORDS}");
    Err(Error::argument(problem).with_remedy("read them in smaller batches"))
}

/// The records that [`Dataset::get_batch`](crate::Dataset::get_batch) read, in the order asked
/// for. Uncompressed records of a mapped file are not copied, so they are right only as long as
/// [the file does not change](crate::OpenOptions::mmap).
#[derive(Default)]
pub struct Batch {
    pub(crate) spans: Vec<Span>,
    pub(crate) buffer: Buffer,
    regions: Vec<Region>,
    /// Why each lost span is lost.
    pub(crate) gaps: Vec<Gap>,
    /// Damage that has cost no record.
    pub(crate) faults: Vec<Error>,
    /// The shard and the first number of consecutive records that have no spans, since they were
    /// left unchecked in their mapped file.
    pub(crate) deferred: Option<(Arc<Shard>, u64)>,
}

/// Memory that holds records, besides the batch's own buffer. Batches may share it.
#[derive(Clone)]
enum Region {
    /// A map that lends its bytes.
    Mapped(Arc<Map>),
    /// The buffer of another batch.
    Adopted(Arc<Buffer>),
}

/// A smaller record is copied from batch to batch, which is quicker than sharing its region.
const MIN_SHARED_SIZE: u32 = 4 << 10;

/// Where one record is. For a lost one, `start` is the place of its gap once gaps are linked.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Span {
    start: usize,
    len: u32,
    region: u32,
}

impl Span {
    pub(crate) const LOST: Self = Self { start: 0, len: 0, region: u32::MAX };
    /// The region number that means the batch's own buffer.
    pub(crate) const OWN: u32 = u32::MAX - 1;

    #[inline]
    pub(crate) fn new(region: u32, range: Range<usize>) -> Self {
        // The place of an empty record may lie beyond the end of a cut file.
        Self {
            start: if range.is_empty() { 0 } else { range.start },
            len: range.len() as u32,
            region,
        }
    }

    #[inline]
    pub(crate) fn is_lost(self) -> bool {
        self.region == Self::LOST.region
    }

    /// The place of its linked gap, if it is lost.
    pub(crate) fn gap_place(self) -> Option<usize> {
        self.is_lost().then_some(self.start)
    }
}

impl Batch {
    /// The number of records.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are no records.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The records, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + DoubleEndedIterator + Clone {
        self.spans.iter().map(|&span| self.bytes(span))
    }

    /// The bytes of a span that is not lost.
    #[inline]
    pub(crate) fn bytes(&self, span: Span) -> &[u8] {
        let region: &[u8] = match self.regions.get(span.region as usize) {
            Some(Region::Mapped(map)) => map.bytes().as_slice().unwrap_or_default(),
            Some(Region::Adopted(buffer)) => buffer,
            None => &self.buffer,
        };
        &region[span.start..span.start + span.len as usize]
    }

    /// The size of the records that are not lost.
    pub(crate) fn record_bytes(&self) -> usize {
        self.spans.iter().map(|span| span.len as usize).sum()
    }

    pub(crate) fn clear(&mut self) {
        self.spans.clear();
        self.buffer.clear();
        self.regions.clear();
        self.gaps.clear();
        self.deferred = None;
    }

    /// Links each lost span to its gap, so that the spans can be reordered or copied to another
    /// batch. `numbers` are those of the spans' records.
    pub(crate) fn link_gaps(&mut self, numbers: impl Iterator<Item = u64>) {
        if self.gaps.is_empty() {
            return;
        }
        self.gaps.sort_by_key(|gap| gap.records.end);
        for (span, number) in self.spans.iter_mut().zip(numbers).filter(|(s, _)| s.is_lost()) {
            span.start = self.gaps.partition_point(|gap| gap.records.end <= number);
        }
    }

    /// The linked gap of the record at `place`, if that is lost.
    #[inline]
    pub(crate) fn gap_at(&self, place: usize) -> Option<&Gap> {
        self.spans.get(place).filter(|span| span.is_lost()).map(|span| &self.gaps[span.start])
    }

    /// The batch, or the linked gap of its first lost record as an error.
    pub(crate) fn into_intact(self) -> Result<Self, Error> {
        match (0..self.len()).find_map(|place| self.gap_at(place)) {
            Some(gap) => Err(gap.clone().into()),
            None => Ok(self),
        }
    }

    /// Adds a lost record, linked to `gap`.
    pub(crate) fn add_lost(&mut self, gap: &Gap) {
        if self.gaps.last() != Some(gap) {
            self.gaps.push(gap.clone());
        }
        self.spans.push(Span { start: self.gaps.len() - 1, ..Span::LOST });
    }

    /// Adds a record that is made of verified `pieces`.
    #[inline]
    pub(crate) fn add_record<'a>(
        &mut self,
        pieces: impl IntoIterator<Item = &'a [u8]>,
    ) -> Result<(), NoMemory> {
        let start = self.buffer.len();
        pieces.into_iter().try_for_each(|piece| self.buffer.push(piece))?;
        if self.buffer.len() - start > MAX_RECORD_SIZE {
            return Err(NoMemory(self.buffer.len() - start));
        }
        self.spans.push(Span::new(Span::OWN, start..self.buffer.len()));
        Ok(())
    }

    /// Adds `gap`, as part of the last one if it continues that.
    pub(crate) fn add_gap(&mut self, gap: Gap) {
        match self.gaps.last_mut() {
            Some(last)
                if last.records.end == gap.records.start
                    && last.bytes == gap.bytes
                    && last.file == gap.file =>
            {
                last.records.end = gap.records.end;
            }
            _ => self.gaps.push(gap),
        }
    }

    #[inline]
    pub(crate) fn region_of(&mut self, map: &Arc<Map>) -> u32 {
        let mut recent = self.regions.iter().enumerate().rev().take(8);
        let known =
            recent.find(|(_, region)| matches!(region, Region::Mapped(m) if Arc::ptr_eq(m, map)));
        known.map(|(region, _)| region).unwrap_or_else(|| {
            self.regions.push(Region::Mapped(Arc::clone(map)));
            self.regions.len() - 1
        }) as u32
    }

    /// Keeps `buffer` for as long as this batch, and returns its region number.
    pub(crate) fn adopt(&mut self, buffer: &Arc<Buffer>) -> u32 {
        self.regions.push(Region::Adopted(Arc::clone(buffer)));
        self.regions.len() as u32 - 1
    }

    /// A batch of copies of `records`.
    pub(crate) fn try_from_records<'a>(
        records: impl ExactSizeIterator<Item = &'a [u8]> + Clone,
    ) -> Result<Self, NoMemory> {
        let mut copy = Self::default();
        try_reserve(&mut copy.spans, records.len())?;
        copy.buffer.spare(records.clone().map(<[u8]>::len).sum())?;
        records.into_iter().try_for_each(|record| copy.add_record([record]))?;
        Ok(copy)
    }

    /// The same records, in memory that other batches can share.
    pub(crate) fn into_shareable(self) -> Self {
        let mut shareable = Self::default();
        shareable.append(self);
        shareable
    }

    /// Adds the records of `other` at these `places`, lost ones included.
    #[inline]
    pub(crate) fn add_from(&mut self, other: &Self, places: Range<usize>) -> Result<(), NoMemory> {
        for place in places {
            let span = other.spans[place];
            match (other.gap_at(place), other.regions.get(span.region as usize)) {
                (Some(gap), _) => self.add_lost(gap),
                (None, Some(region)) if span.len >= MIN_SHARED_SIZE => {
                    self.spans.push(Span { region: self.regions.len() as u32, ..span });
                    self.regions.push(region.clone());
                }
                (None, _) => self.add_record([other.bytes(span)])?,
            }
        }
        Ok(())
    }

    /// Copies a record of `other` into this batch, and returns where it now is.
    pub(crate) fn copy(&mut self, other: &Self, span: Span) -> Result<Span, NoMemory> {
        if span.is_lost() { Ok(span) } else { self.push(other.bytes(span)) }
    }

    /// Copies a verified record into the buffer, and returns where it is.
    pub(crate) fn push(&mut self, record: &[u8]) -> Result<Span, NoMemory> {
        let start = self.buffer.len();
        self.buffer.push(record)?;
        Ok(Span::new(Span::OWN, start..self.buffer.len()))
    }

    /// Appends the records of `other` without copying them.
    pub(crate) fn append(&mut self, other: Self) {
        let shift = self.regions.len() as u32;
        self.regions.extend(other.regions);
        let adopted = self.adopt(&other.buffer.into());
        let gaps = self.gaps.len();
        self.gaps.extend(other.gaps);
        self.faults.extend(other.faults);
        self.spans.extend(other.spans.into_iter().map(|span| match span.region {
            Span::OWN => Span { region: adopted, ..span },
            _ if span.is_lost() => Span { start: span.start + gaps, ..span },
            region => Span { region: region + shift, ..span },
        }));
    }
}

impl Index<usize> for Batch {
    type Output = [u8];

    #[inline]
    fn index(&self, place: usize) -> &[u8] {
        self.bytes(self.spans[place])
    }
}

impl<'a> IntoIterator for &'a Batch {
    type Item = &'a [u8];
    type IntoIter = BatchIter<&'a Batch>;

    fn into_iter(self) -> Self::IntoIter {
        BatchIter { places: 0..self.len(), batch: self }
    }
}

/// Copies each record as the batch holds it at that moment, so the premise of a mapped file stays.
impl IntoIterator for Batch {
    type Item = Vec<u8>;
    type IntoIter = BatchIter<Self>;

    fn into_iter(self) -> Self::IntoIter {
        BatchIter { places: 0..self.len(), batch: self }
    }
}

/// The records of a [`Batch`], or of a reference to one.
#[derive(Debug)]
pub struct BatchIter<B> {
    batch: B,
    places: Range<usize>,
}

impl<'a> Iterator for BatchIter<&'a Batch> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        self.places.next().map(|place| &self.batch[place])
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.places.size_hint()
    }
}

impl Iterator for BatchIter<Batch> {
    type Item = Vec<u8>;

    fn next(&mut self) -> Option<Vec<u8>> {
        self.places.next().map(|place| self.batch[place].to_vec())
    }

    fn size_hint(&self) -> (usize, Option<usize>) {
        self.places.size_hint()
    }
}

impl<B> ExactSizeIterator for BatchIter<B> where Self: Iterator {}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Batch").field("len", &self.len()).finish_non_exhaustive()
    }
}
