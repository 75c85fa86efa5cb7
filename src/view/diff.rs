//! Compares two datasets as multisets of records, or record by record under a key, in bounded memory.
//!
//! Shards that both have are set aside unread. One scan of the rest sorts a row for each record, so that
//! the rows of one key, or else of one digest, lie together. The differences that those groups show are
//! sorted again, into the order in which they are listed.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use super::Dataset;
use crate::error::{Error, ErrorKind, Result};
use crate::format::array_at;
use crate::format::encoding::Encoding;
use crate::format::fields::{self, MapBuilder, Value};
use crate::format::hash::Digest;
use crate::format::json::{Tagged, TypedArrays};
use crate::format::measure::normal_form;
use crate::pipeline::source::Source;
use crate::pipeline::stage::{RecordFailure, Samples, Stage};
use crate::support::cancel::Cancel;
use crate::support::external_sort::{ExternalSort, SORT_MEMORY};
use crate::support::slice::Slice;

/// A message shows this many characters of a key.
const SHOWN_KEY: usize = 200;

/// How two datasets differ, as [`Dataset::diff`] gives it.
#[non_exhaustive]
pub struct Diff {
    /// How many records only the second has.
    pub added: u64,
    /// How many records only the first has.
    pub removed: u64,
    /// How many keys have another record in the second. Without a key, this is 0.
    pub changed: u64,
    /// For each difference, its [`Change`], its two indices and its key.
    rows: ExternalSort,
}

/// What has happened to a record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Change {
    /// Only the first dataset has it.
    Removed,
    /// Both have its key, with different records.
    Changed,
    /// Only the second dataset has it.
    Added,
}

impl Change {
    /// `removed`, `changed` or `added`.
    pub fn name(self) -> &'static str {
        ["removed", "changed", "added"][self as usize]
    }
}

/// One record in which two datasets differ.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Difference<'a> {
    /// What has happened to it.
    pub change: Change,
    /// Its index in the first dataset, unless it was added.
    pub a: Option<u64>,
    /// Its index in the second dataset, unless it was removed.
    pub b: Option<u64>,
    /// Its key, if they were compared by one.
    pub key: Option<Value<'a>>,
}

impl Diff {
    /// How many differences there are in all.
    pub fn total(&self) -> u64 {
        self.added + self.removed + self.changed
    }

    /// Gives `visit` the first `limit` differences: the removed records, the changed ones and then the
    /// added ones, each by index.
    pub fn for_each<E: From<Error>>(
        self,
        limit: u64,
        mut visit: impl FnMut(Difference) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut left, mut outcome) = (limit, None);
        let listed = self.rows.for_each(|row| {
            let change = [Change::Removed, Change::Changed, Change::Added][usize::from(row[0])];
            let index =
                |at, lacking| (change != lacking).then(|| u64::from_be_bytes(array_at(row, at)));
            let (a, b) = (index(1, Change::Added), index(9, Change::Removed));
            let key = fields::get(&row[17..], "")?;
            outcome = match left {
                0 => Some(Ok(())),
                _ => visit(Difference { change, a, b, key }).err().map(Err),
            };
            left = left.saturating_sub(1);
            // Only an error ends the listing early, and `outcome` takes its place.
            if outcome.is_some() { Err(Error::new(ErrorKind::Cancelled, "")) } else { Ok(()) }
        });
        outcome.unwrap_or_else(|| Ok(listed?))
    }

    fn add(&mut self, change: Change, indices: [u64; 2], key: &[u8]) -> Result<()> {
        *match change {
            Change::Removed => &mut self.removed,
            Change::Changed => &mut self.changed,
            Change::Added => &mut self.added,
        } += 1;
        let [a, b] = indices.map(u64::to_be_bytes);
        self.rows.push(&[&[change as u8][..], &a, &b, key].concat())
    }
}

impl fmt::Debug for Diff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Diff");
        fields.field("added", &self.added).field("removed", &self.removed);
        fields.field("changed", &self.changed).finish_non_exhaustive()
    }
}

pub(super) fn diff(sides: [&Dataset; 2], key: Option<&str>, cancel: &Cancel) -> Result<Diff> {
    let [a, b] = sides;
    for side in sides.into_iter().filter(|side| !side.is_empty()) {
        key.map_or(Ok(()), |key| side.require_field(key))?;
    }
    sides.into_iter().try_for_each(Dataset::require_known_end)?;
    let [a_has_fields, b_has_fields] = sides.map(|side| side.encoding() == Encoding::Fields);
    if a_has_fields != b_has_fields && !a.is_empty() && !b.is_empty() {
        let (own, other) = (b.encoding(), a.encoding());
        let problem = format!("its encoding is {own}, but that of {} is {other}", a.name());
        return Err(b.argument_error(problem).with_remedy("convert them to one encoding"));
    }
    let mut rows = ExternalSort::new(SORT_MEMORY);
    for (side, ranges) in unshared_ranges(sides, cancel)?.into_iter().enumerate() {
        for range in ranges {
            let records = sides[side].narrow(Slice::of(range.clone(), 1));
            let (sorted, indices) = records.in_stored_order(cancel)?.unzip();
            let stage = RowStage { key: key.map(Into::into), side, first: range.start, indices };
            for made in sorted.unwrap_or(records).scan_strictly(stage, cancel)? {
                let (bytes, ends) = made?;
                let starts = [0].into_iter().chain(ends.iter().copied());
                starts.zip(&ends).try_for_each(|(start, &end)| rows.push(&bytes[start..end]))?;
            }
        }
    }
    let diff = Diff { added: 0, removed: 0, changed: 0, rows: ExternalSort::new(SORT_MEMORY) };
    let mut groups = Groups { sides, key, diff, group: Group::default() };
    rows.for_each(|row| cancel.check().and_then(|()| groups.take(&Row::parse(row))))?;
    groups.end_group()?;
    Ok(groups.diff)
}

/// The indices of each side that are left once the shards that both have are set aside.
fn unshared_ranges(sides: [&Dataset; 2], cancel: &Cancel) -> Result<[Vec<Range<u64>>; 2]> {
    if sides[0].identity() == sides[1].identity() {
        return Ok(Default::default());
    }
    let [a, b] = sides.map(Dataset::shard_ranges);
    let (mut is_shared, mut waiting) = (vec![false; a.len()], HashMap::<_, Vec<_>>::new());
    for (place, range) in a.iter().enumerate().rev() {
        cancel.check()?;
        if let Some(content) = sides[0].shard_content(range) {
            waiting.entry(content).or_default().push(place);
        }
    }
    let mut only_in_b = Vec::new();
    for range in b {
        cancel.check()?;
        match sides[1].shard_content(&range).and_then(|own| waiting.get_mut(&own)?.pop()) {
            Some(place) => is_shared[place] = true,
            None => only_in_b.push(range),
        }
    }
    let only_in_a = a.into_iter().zip(is_shared).filter(|(_, is_shared)| !is_shared);
    Ok([only_in_a.map(|(range, _)| range).collect(), only_in_b].map(super::find::merge_neighbours))
}

impl Dataset {
    /// The content digest and the sizes of the stored shard whose records, unchanged and in order,
    /// are those in `range`. This reads nothing.
    fn shard_content(&self, range: &Range<u64>) -> Option<(Digest, u64, u64)> {
        let stored_at = |index| {
            let (view, index) = self.innermost(index);
            Some((&view.stored()?.catalog, view.slice.at(index)))
        };
        let (catalog, first) = stored_at(range.start)?;
        let place = catalog.ranges.find(first);
        let (shard, numbers) = (&catalog.manifest.shards[place], catalog.ranges.range(place));
        let is_at = |(index, number)| {
            stored_at(index).is_some_and(|(own, at)| Arc::ptr_eq(own, catalog) && at == number)
        };
        // The first two records of a slice fix all its others.
        let checked = if self.view().is_none() { 2 } else { usize::MAX };
        let is_whole = shard.records == range.end - range.start
            && range.clone().zip(numbers).take(checked).all(is_at);
        // A shard that has lost its footer and has no manifest states no digest.
        (is_whole && shard.digest != Digest::default()).then_some((
            shard.digest,
            shard.records,
            shard.record_bytes,
        ))
    }
}

/// What is sorted for a record. Its bytes are these in turn, after the size of the first.
struct Row<'a> {
    /// The normal form of the key, or the record's digest if there is no key.
    group: &'a [u8],
    side: usize,
    index: u64,
    /// With a key, the record's digest, and then a record that has only the key, with no name.
    digest: &'a [u8],
    key: &'a [u8],
}

impl<'a> Row<'a> {
    fn put(&self, out: &mut Vec<u8>) {
        out.extend((self.group.len() as u32).to_be_bytes());
        for part in
            [self.group, &[self.side as u8], &self.index.to_be_bytes(), self.digest, self.key]
        {
            out.extend_from_slice(part);
        }
    }

    fn parse(row: &'a [u8]) -> Self {
        let (group, rest) = row[4..].split_at(u32::from_be_bytes(array_at(row, 0)) as usize);
        let (digest, key) = rest[9..].split_at_checked(size_of::<Digest>()).unwrap_or_default();
        Self {
            group,
            side: rest[0].into(),
            index: u64::from_be_bytes(array_at(rest, 1)),
            digest,
            key,
        }
    }
}

struct RowStage {
    key: Option<String>,
    side: usize,
    /// The index of the first record that is scanned, and their order if it is not their own.
    first: u64,
    indices: Option<Arc<Vec<u64>>>,
}

impl RowStage {
    fn put_row(
        &self,
        record: &[u8],
        index: u64,
        (form, key): &mut (Vec<u8>, MapBuilder),
        out: &mut Vec<u8>,
    ) -> Result<()> {
        let (side, digest) = (self.side, &Digest::of(record).0.to_le_bytes());
        let Some(name) = &self.key else {
            Row { group: digest, side, index, digest: &[], key: &[] }.put(out);
            return Ok(());
        };
        let value = fields::get(record, name)?;
        let Some(value) = value.filter(|value| *value != Value::Null) else {
            let problem = format!("the key {name:?} is {}", value.map_or("missing", |_| "null"));
            return Err(Error::new(ErrorKind::InvalidRecord, problem));
        };
        normal_form(value, form);
        key.clear();
        key.insert("", value)?;
        Row { group: form, side, index, digest, key: key.finish()?.as_record() }.put(out);
        Ok(())
    }
}

impl Stage for RowStage {
    /// The rows one after another, and where each ends.
    type Output = (Vec<u8>, Vec<usize>);
    type State = (Vec<u8>, MapBuilder);

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn output_size(&self, record_size: u64) -> u64 {
        48 + if self.key.is_some() { record_size.min(256) } else { 0 }
    }

    fn run(
        &self,
        samples: &Samples,
        state: &mut Self::State,
    ) -> Result<Self::Output, RecordFailure> {
        let (mut rows, mut ends) = (Vec::new(), Vec::with_capacity(samples.len()));
        for (place, record) in samples.records().enumerate() {
            let at = samples.index(place);
            let index = self.first + self.indices.as_ref().map_or(at, |all| all[at as usize]);
            let put = self.put_row(record, index, state, &mut rows);
            put.map_err(|error| RecordFailure::from_error(place, error))?;
            ends.push(rows.len());
        }
        Ok((rows, ends))
    }
}

/// Turns the sorted rows into differences. Within a group, the first dataset's rows come first.
struct Groups<'a> {
    sides: [&'a Dataset; 2],
    key: Option<&'a str>,
    diff: Diff,
    group: Group,
}

/// The rows so far that share a key, or else a digest.
#[derive(Default)]
struct Group {
    shared: Vec<u8>,
    /// The side and the index of the group's last row.
    last: Option<(usize, u64)>,
    /// The group's records in the first dataset that have no partner yet, as runs of indices.
    unpaired: VecDeque<Range<u64>>,
    /// With a key there is one such record at most, and these are its digest and its key.
    unpaired_digest: Vec<u8>,
    unpaired_key: Vec<u8>,
}

impl Groups<'_> {
    fn take(&mut self, row: &Row) -> Result<()> {
        if row.group != self.group.shared {
            self.end_group()?;
            row.group.clone_into(&mut self.group.shared);
        }
        let last = self.group.last.replace((row.side, row.index));
        if let (Some(name), Some((_, earlier))) = (self.key, last.filter(|last| last.0 == row.side))
        {
            return Err(self.repeated(name, earlier, row)?);
        }
        if row.side == 0 {
            match self.group.unpaired.back_mut() {
                Some(run) if run.end == row.index => run.end += 1,
                _ => self.group.unpaired.push_back(row.index..row.index + 1),
            }
            row.digest.clone_into(&mut self.group.unpaired_digest);
            row.key.clone_into(&mut self.group.unpaired_key);
            return Ok(());
        }
        let partner = self.group.unpaired.front_mut().and_then(Iterator::next);
        self.group.unpaired.pop_front_if(|run| run.is_empty());
        match partner {
            None => self.diff.add(Change::Added, [0, row.index], row.key),
            Some(_) if row.digest == self.group.unpaired_digest => Ok(()),
            Some(partner) => self.diff.add(Change::Changed, [partner, row.index], row.key),
        }
    }

    fn end_group(&mut self) -> Result<()> {
        self.group.last = None;
        let mut removed = self.group.unpaired.drain(..).flatten();
        removed.try_for_each(|index| {
            self.diff.add(Change::Removed, [index, 0], &self.group.unpaired_key)
        })
    }

    /// The error for `row`, whose key the record `earlier` has too.
    fn repeated(&self, name: &str, earlier: u64, row: &Row) -> Result<Error> {
        let key = Tagged(fields::get(row.key, "")?.unwrap_or(Value::Null), TypedArrays);
        let key = serde_json::to_string(&key).unwrap_or_default();
        let problem = format!(
            "the key {name:?} is repeated: records {earlier} and {} both have {key:.SHOWN_KEY$}",
            row.index
        );
        Ok(Error::new(ErrorKind::InvalidRecord, problem)
            .in_file(self.sides[row.side].name())
            .with_remedy("choose a field whose values are unique, or compare without a key"))
    }
}
