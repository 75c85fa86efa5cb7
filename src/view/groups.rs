//! Brings together the records that have equal keys, in bounded memory.
//!
//! One scan sorts a row for each record, by the hash of its key and then by the key itself. A large key
//! is left out of that row, so that the sort does not copy the dataset. The records whose large keys
//! share a hash are read again, and sorted with their keys.

use std::sync::Arc;

use super::Dataset;
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::{self, ListBuilder, Value};
use crate::format::hash::hash64;
use crate::pipeline::stage::{RecordFailure, Samples, Stage};
use crate::support::cancel::Cancel;
use crate::support::external_sort::{ExternalSort, SORT_MEMORY};
use crate::support::index_set::Bitmap;

/// A key of up to this many bytes is sorted with the first scan.
const SMALL_KEY: usize = 128;
/// A row starts with the key's hash and length, and ends with the record's part and index.
const ROW_HEAD: usize = 12;
const ROW_TAIL: usize = 9;
/// This many records are selected at once to be read again.
const REREAD_RECORDS: usize = 1 << 20;

/// What decides whether two records belong together.
#[derive(Clone, Copy)]
pub(super) enum Key<'a> {
    /// All of their bytes.
    Record,
    /// The values of these fields, with their types. A record that lacks one is an error.
    Fields(&'a [String]),
    /// Likewise, but a float equals the integer of its value. A record that lacks one of the fields, or
    /// has null there, is in no group.
    Matching(&'a [String]),
}

/// A record in its group.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub starts_group: bool,
    /// The place of its dataset among the parts.
    pub part: usize,
    pub index: u64,
}

/// Calls `visit` for the records of up to 256 `parts`, group by group, and within each in the order of
/// part and index. A lost record is an error.
pub(super) fn for_each_member(
    parts: &[&Dataset],
    key: Key,
    cancel: &Cancel,
    visit: impl FnMut(Member) -> Result<()>,
) -> Result<()> {
    Grouping { key, cancel, hash: |key| hash64(0, key) }.run(parts, visit)
}

struct Grouping<'a> {
    key: Key<'a>,
    cancel: &'a Cancel,
    hash: fn(&[u8]) -> u64,
}

impl Grouping<'_> {
    fn run(&self, parts: &[&Dataset], mut visit: impl FnMut(Member) -> Result<()>) -> Result<()> {
        let (mut sort, mut doubtful) = (ExternalSort::new(SORT_MEMORY), Vec::new());
        for (part, dataset) in parts.iter().enumerate() {
            dataset.require_known_end()?;
            self.names().iter().try_for_each(|name| dataset.require_field(name))?;
            self.scan(dataset, part, None, SMALL_KEY, &mut sort)?;
            doubtful.push(Bitmap::new(dataset.len())?);
        }
        // A record with a large key is held back until the next row shows whether it is alone.
        let mut alone: Option<Member> = None;
        self.walk(sort, |member, has_key| {
            if member.starts_group {
                alone.take().map_or(Ok(()), &mut visit)?;
            }
            match (has_key, member.starts_group) {
                (true, _) => visit(member)?,
                (false, true) => alone = Some(member),
                (false, false) => {
                    for Member { part, index, .. } in alone.take().into_iter().chain([member]) {
                        doubtful[part].insert(index);
                    }
                }
            }
            Ok(())
        })?;
        alone.map_or(Ok(()), &mut visit)?;

        let mut sort = ExternalSort::new(SORT_MEMORY);
        for (part, (dataset, doubtful)) in parts.iter().zip(doubtful).enumerate() {
            let doubtful = doubtful.finish()?;
            let mut indices = doubtful.iter().peekable();
            while indices.peek().is_some() {
                let some = Vec::from_iter(indices.by_ref().take(REREAD_RECORDS));
                self.scan(dataset, part, Some(some.into()), usize::MAX, &mut sort)?;
            }
        }
        self.walk(sort, |member, _| visit(member))
    }

    fn names(&self) -> &[String] {
        match self.key {
            Key::Record => &[],
            Key::Fields(names) | Key::Matching(names) => names,
        }
    }

    /// Adds a row to `sort` for each record of `dataset`, or for those at the ascending `indices`.
    fn scan(
        &self,
        dataset: &Dataset,
        part: usize,
        indices: Option<Arc<Vec<u64>>>,
        longest_key: usize,
        sort: &mut ExternalSort,
    ) -> Result<()> {
        let names = self.names().to_vec();
        let all = if names.is_empty() { dataset.clone() } else { dataset.reduced_to(&names)? };
        let (records, indices) = match indices {
            Some(indices) => (all.inner_select(Arc::clone(&indices), true), Some(indices)),
            None => all
                .in_stored_order(self.cancel)?
                .map_or((all, None), |(sorted, own)| (sorted, Some(own))),
        };
        let is_matching = matches!(self.key, Key::Matching(_));
        let stage = MakeRows {
            names,
            is_matching,
            longest_key,
            hash: self.hash,
            part: part as u8,
            indices,
        };
        for rows in records.scan_strictly(stage, self.cancel)? {
            let (bytes, ends) = rows?;
            let starts = [0].into_iter().chain(ends.iter().copied());
            starts.zip(&ends).try_for_each(|(start, &end)| sort.push(&bytes[start..end]))?;
        }
        Ok(())
    }

    /// Gives `visit` each member, and whether its row has the key.
    fn walk(
        &self,
        sort: ExternalSort,
        mut visit: impl FnMut(Member, bool) -> Result<()>,
    ) -> Result<()> {
        let mut last = Vec::new();
        sort.for_each(|row| {
            self.cancel.check()?;
            let (key, &[part, ref index @ ..]) =
                row.split_last_chunk::<ROW_TAIL>().expect("a row is whole");
            let starts_group = key != last;
            if starts_group {
                key.clone_into(&mut last);
            }
            let has_key = key[8..ROW_HEAD] == ((key.len() - ROW_HEAD) as u32).to_be_bytes();
            visit(
                Member { starts_group, part: part.into(), index: u64::from_be_bytes(*index) },
                has_key,
            )
        })
    }
}

struct MakeRows {
    /// The fields of the key, or none if it is the whole record.
    names: Vec<String>,
    is_matching: bool,
    longest_key: usize,
    hash: fn(&[u8]) -> u64,
    part: u8,
    /// The index in its part of each record that is scanned, if that is not all of them in order.
    indices: Option<Arc<Vec<u64>>>,
}

impl MakeRows {
    /// `None` if the record is in no group.
    fn key<'a>(&self, record: &'a [u8], values: &'a mut ListBuilder) -> Result<Option<&'a [u8]>> {
        if self.names.is_empty() {
            return Ok(Some(record));
        }
        values.clear();
        for name in &self.names {
            match fields::get(record, name)? {
                None | Some(Value::Null) if self.is_matching => return Ok(None),
                None => {
                    return Err(Error::new(
                        ErrorKind::InvalidRecord,
                        format!("the field {name:?} is missing"),
                    ));
                }
                Some(Value::Float(float))
                    if self.is_matching && float.fract() == 0.0 && float.abs() < 2_f64.powi(63) =>
                {
                    values.push(Value::Int(float as i128))?;
                }
                Some(value) => values.push(value)?,
            }
        }
        Ok(Some(values.finish().as_bytes()))
    }
}

impl Stage for MakeRows {
    /// The rows one after another, and where each ends.
    type Output = (Vec<u8>, Vec<usize>);
    type State = ListBuilder;

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn fields(&self) -> Option<&[String]> {
        Some(&self.names[..]).filter(|names| !names.is_empty())
    }

    fn output_size(&self, record_size: u64) -> u64 {
        record_size.min(self.longest_key as u64) + (ROW_HEAD + ROW_TAIL + size_of::<usize>()) as u64
    }

    fn run(
        &self,
        samples: &Samples,
        values: &mut ListBuilder,
    ) -> Result<Self::Output, RecordFailure> {
        let (mut rows, mut ends) = (Vec::new(), Vec::with_capacity(samples.len()));
        for (place, record) in samples.records().enumerate() {
            let key = self
                .key(record, values)
                .map_err(|error| RecordFailure::from_error(place, error))?;
            let Some(key) = key else { continue };
            let scanned = samples.index(place);
            let index = self.indices.as_ref().map_or(scanned, |indices| indices[scanned as usize]);
            rows.extend((self.hash)(key).to_be_bytes());
            rows.extend((key.len() as u32).to_be_bytes());
            rows.extend_from_slice(if key.len() <= self.longest_key { key } else { &[] });
            rows.push(self.part);
            rows.extend(index.to_be_bytes());
            ends.push(rows.len());
        }
        Ok((rows, ends))
    }
}

#[test]
fn equal_hashes_do_not_make_keys_equal() {
    let folder = tempfile::tempdir().unwrap();
    let mut writer = crate::WriteOptions::new().sync(false).create(&folder).unwrap();
    for (byte, len) in [(1, 5), (2, 5), (1, 5), (1, 500), (2, 500), (1, 500), (1, 501), (1, 0)] {
        writer.write(vec![byte; len]).unwrap();
    }
    writer.finish().unwrap();
    let (dataset, mut groups) = (Dataset::open(&folder).unwrap(), Vec::<Vec<u64>>::new());
    let keep = |member: Member| {
        groups.extend(member.starts_group.then(Vec::new));
        groups.last_mut().unwrap().push(member.index);
        Ok(())
    };
    Grouping { key: Key::Record, cancel: &Cancel::new(), hash: |_| 0 }
        .run(&[&dataset], keep)
        .unwrap();
    groups.sort();
    assert_eq!(groups, [vec![0, 2], vec![1], vec![3, 5], vec![4], vec![6], vec![7]]);
}
