//! Finds the chunk headers of a file without its index, and tells the shard's own from others.

use std::collections::BTreeMap;

use crate::error::Result;
use crate::format::chunk::{ChunkHeader, HEADER_LEN, Kind, MARKER};
use crate::format::envelope::{self, FOOTER_LEN};
use crate::format::section::Index;
use crate::shard::read::fetch::Window;

const SEARCH_STEP: u64 = 256 << 10;
/// A shard stored as a record starts at least this far into the file.
const MIN_NESTED_OFFSET: i64 = (envelope::HEADER_LEN + HEADER_LEN) as i64;

/// A chunk header, and where in the file it is.
#[derive(Clone, Copy, Debug)]
pub(super) struct FoundHeader {
    pub header: ChunkHeader,
    pub position: u64,
}

impl FoundHeader {
    /// How far the chunk is from where it says it is.
    pub(super) fn shift(&self) -> i64 {
        self.position as i64 - self.header.offset as i64
    }

    pub(super) fn end(&self) -> u64 {
        self.position + self.header.len()
    }
}

/// Every valid header, in file order. Bodies are searched only where the chain breaks.
pub(super) fn find_headers(window: &mut Window) -> Result<Vec<FoundHeader>> {
    let mut found_headers: Vec<FoundHeader> = Vec::new();
    loop {
        let last = found_headers.last();
        let at = last.map_or(envelope::HEADER_LEN as u64, FoundHeader::end);
        let header = ChunkHeader::parse(window.read(at..at + HEADER_LEN as u64)?).ok();
        let next =
            match header.filter(|header| last.is_none_or(|last| header.link == last.header.crc)) {
                Some(header) => Some(FoundHeader { header, position: at }),
                None => search(window, last.map_or(0, |last| last.position + HEADER_LEN as u64))?,
            };
        let Some(next) = next else { return Ok(found_headers) };
        found_headers.push(next);
    }
}

/// Assumes that data chunks are where the index says, since a search of a remote shard would take
/// a request for each. Their headers are checked when they are read.
pub(super) fn headers_from_index(window: &mut Window, index: &Index) -> Result<Vec<FoundHeader>> {
    let mut found_headers = Vec::new();
    for &header in index.entries.iter().chain([&index.header]) {
        let position = header.offset;
        if header.kind.holds_records()
            || window.read(position..position + HEADER_LEN as u64)? == header.to_bytes()
        {
            found_headers.push(FoundHeader { header, position });
        }
    }
    Ok(found_headers)
}

fn search(window: &mut Window, mut from: u64) -> Result<Option<FoundHeader>> {
    loop {
        let bytes = window.read_ahead(from..from + HEADER_LEN as u64, SEARCH_STEP)?;
        if bytes.len() < HEADER_LEN {
            return Ok(None);
        }
        let found = memchr::memmem::find_iter(bytes, &MARKER).find_map(|at| {
            Some(FoundHeader {
                header: ChunkHeader::parse(&bytes[at..]).ok()?,
                position: from + at as u64,
            })
        });
        if found.is_some() {
            return Ok(found);
        }
        from += (bytes.len() - HEADER_LEN + 1) as u64;
    }
}

/// The stamp of the shard that the file is, judged from the file alone; zero if it has no records.
///
/// Chunks of another shard that overwrote part of the file are outweighed. Those of a shard
/// stored inside a record are not where they say they are.
pub(super) fn infer_stamp(window: &mut Window, found_headers: &[FoundHeader]) -> Result<u64> {
    let size = window.file.size();
    let stamped = || found_headers.iter().filter(|found| found.header.stamp != 0);
    let mut weights = BTreeMap::new();
    for found in stamped().filter(|found| found.shift() == 0) {
        *weights.entry(found.header.stamp).or_insert(0) += found.end().min(size) - found.position;
    }
    if let Some((&stamp, _)) = weights.iter().max_by_key(|&(_, weight)| weight) {
        return Ok(stamp);
    }
    // Bytes were inserted or deleted before the first record, or no data chunk is left.
    let is_last = |found: &&FoundHeader| {
        found.header.kind == Kind::INDEX && found.end() + FOOTER_LEN as u64 == size
    };
    if let Some(index) = found_headers.iter().find(is_last) {
        let mut starts_a_shard = |at: u64| -> Result<bool> {
            Ok(envelope::check_header(window.read(at..at + envelope::HEADER_LEN as u64)?).is_ok())
        };
        let shift = index.shift();
        if !(shift >= MIN_NESTED_OFFSET && starts_a_shard(0)? && starts_a_shard(shift as u64)?) {
            return Ok(index.header.stamp);
        }
    }
    Ok(stamped()
        .find(|found| found.shift() < MIN_NESTED_OFFSET)
        .map_or(0, |found| found.header.stamp))
}

/// Stands in for a lost index: the headers that bear `stamp`, in order, up to any two that
/// contradict each other.
pub(super) fn rebuild_index(found_headers: &[FoundHeader], stamp: u64) -> Vec<ChunkHeader> {
    let stamped = |found: &&FoundHeader| found.header.stamp == stamp && stamp != 0;
    let first_stamped = found_headers.iter().find(stamped).map_or(u64::MAX, |found| found.position);
    let opens_the_shard = |found: &&FoundHeader| {
        let unstamped = found.header.stamp == 0 && found.header.records() == (0..0);
        unstamped && found.position < first_stamped && found.shift() < MIN_NESTED_OFFSET
    };
    let mut rest: Vec<&FoundHeader> = found_headers.iter().filter(stamped).collect();
    rest.sort_by_key(|found| (found.header.offset, found.shift().abs()));
    rest.dedup_by_key(|found| found.header.offset);

    let mut headers: Vec<ChunkHeader> = Vec::new();
    for FoundHeader { header, .. } in rest {
        let fits = headers.last().is_none_or(|last| match header.offset.checked_sub(last.end()) {
            Some(0) => header.link == last.crc && header.first == last.records().end,
            between => between.is_some() && header.first >= last.records().end,
        });
        if !fits {
            // Either of the two may come from another shard, so both are dropped.
            headers.pop();
            break;
        }
        headers.push(*header);
    }
    found_headers.iter().filter(opens_the_shard).map(|found| found.header).chain(headers).collect()
}
