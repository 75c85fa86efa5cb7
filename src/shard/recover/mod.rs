//! Opens a shard that may be damaged. It finds the chunks that are left, with or without the index,
//! and notes every fault on the way. The records are then read as those of any other shard.

mod header_scan;

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use self::header_scan::FoundHeader;
use crate::error::{Error, Gap, Result};
use crate::format::DecodeError;
use crate::format::chunk::{ChunkHeader, Kind};
use crate::format::codec::Dictionary;
use crate::format::hash::Digest;
use crate::format::manifest::ShardInfo;
use crate::format::section::{self, Index, Metadata};
use crate::shard::read::fetch::Window;
use crate::shard::read::open::{self, NO_METADATA, Opening, read_section, read_twice};
use crate::shard::read::{Chunk, Shard};
use crate::storage::location::OpenFile;

pub(super) fn open(file: &OpenFile, opening: Opening) -> Result<Shard> {
    let first = Recovery::new(file, opening).run()?;
    // A fault counts only if a second reading shows it too.
    if first.faults.is_empty() {
        return Ok(first);
    }
    file.source.forget(0..file.size());
    Recovery::new(file, opening).run()
}

impl Shard {
    /// Stands in for a file that is missing, or holds nothing of the shard.
    pub(crate) fn lost(file: &OpenFile, opening: Opening, fault: Error) -> Self {
        let mut recovery = Recovery::new(file, opening);
        let cause = fault.message().to_owned();
        recovery.faults.push(fault);
        recovery.assemble(&[], &cause)
    }
}

struct Recovery<'a> {
    window: Window<'a>,
    opening: Opening<'a>,
    faults: Vec<Error>,
}

impl<'a> Recovery<'a> {
    fn new(file: &'a OpenFile, opening: Opening<'a>) -> Self {
        Self { window: Window::new(file), opening, faults: Vec::new() }
    }

    /// Notes damage and goes on; any other failure ends the recovery.
    fn tolerate<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) if error.is_corrupt() => {
                self.faults.push(error);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn add_fault(&mut self, message: impl Into<String>, offset: u64) {
        self.faults.push(self.window.file.place(Error::corrupt(message), offset));
    }

    fn run(mut self) -> Result<Shard> {
        let (file, opening) = (self.window.file, self.opening);
        let start = open::check_start(&mut self.window);
        self.tolerate(start.clone())?;
        let tail = open::read_index(&mut self.window);
        let found_headers = match &tail {
            Ok(index) if file.remote => header_scan::headers_from_index(&mut self.window, index)?,
            _ => header_scan::find_headers(&mut self.window)?,
        };
        if let (Err(fault), Err(_), []) = (start, &tail, &found_headers[..]) {
            return Ok(Shard::lost(file, opening, fault));
        }
        let cause = tail.as_ref().err().map(|error| error.message().to_owned());
        let tail = self.tolerate(tail)?;

        let stamp = match (opening.expected, &tail) {
            (Some(expected), _) => expected.stamp,
            (None, tail) => match header_scan::infer_stamp(&mut self.window, &found_headers)? {
                0 => tail.as_ref().map_or(0, |index| index.header.stamp),
                stamp => stamp,
            },
        };
        let index = match tail {
            Some(index) if index.header.stamp == stamp => Some(index),
            Some(index)
                if found_headers.iter().any(|found| found.header.stamp == stamp && stamp != 0) =>
            {
                self.add_fault("the index comes from another shard", index.header.offset);
                None
            }
            Some(_) => return Ok(Shard::lost(file, opening, open::foreign(file))),
            None => self.find_index(&found_headers, stamp)?,
        };
        let identity = index.as_ref().map(|index| Digest(index.identity()));
        let headers = match index {
            Some(Index { mut entries, header }) => {
                entries.push(header);
                entries
            }
            None => header_scan::rebuild_index(&found_headers, stamp),
        };
        if opening.expected.is_some_and(|expected| contradicts(expected, identity, &headers)) {
            return Ok(Shard::lost(file, opening, open::foreign(file)));
        }

        let located = self.locate_chunks(&headers, &found_headers);
        let (metadata, dictionary) = self.read_sections(&located)?;
        let mut shard =
            self.assemble(&located, cause.as_deref().unwrap_or("the end of the shard is lost"));
        (shard.metadata, shard.dictionary) = (metadata, dictionary);
        (shard.info.identity, shard.info.stamp) = (identity.unwrap_or_default(), stamp);
        Ok(shard)
    }

    /// The index, if it is intact although the footer does not lead to it.
    fn find_index(&mut self, found_headers: &[FoundHeader], stamp: u64) -> Result<Option<Index>> {
        let last = found_headers.iter().rfind(|found| found.header.stamp == stamp);
        // An unstamped index may belong to an empty shard that is stored in a record.
        let usable = |found: &&FoundHeader| {
            found.header.kind == Kind::INDEX && (stamp != 0 || found.shift() == 0)
        };
        let Some(&FoundHeader { header, position }) = last.filter(usable) else { return Ok(None) };
        match read_section(&mut self.window, &header, position, |body| Index::parse(header, body)) {
            Err(error) if error.is_corrupt() => Ok(None),
            result => result.map(Some),
        }
    }

    /// Finds the position of each of `headers`. One that was not found is assumed to have moved as
    /// far as the one before it.
    fn locate_chunks(
        &mut self,
        headers: &[ChunkHeader],
        found_headers: &[FoundHeader],
    ) -> Vec<Chunk> {
        let mut seen: HashMap<(u64, u32), Vec<i64>> = HashMap::new();
        for found in found_headers {
            seen.entry((found.header.offset, found.header.crc)).or_default().push(found.shift());
        }
        let (mut located, mut shift, mut last_found) = (Vec::<Chunk>::new(), 0, 0);
        for &header in headers {
            let shifts = seen.get(&(header.offset, header.crc)).into_iter().flatten();
            let found = shifts.copied().min_by_key(|found| found.abs_diff(shift));
            let position = header.offset.saturating_add_signed(found.unwrap_or(shift));
            match found {
                Some(found) => {
                    if found != shift {
                        let distance = found.abs_diff(shift);
                        self.add_fault(format!("a chunk is {distance} bytes out of place: bytes were inserted, deleted or moved"), position);
                    }
                    located[last_found..].iter_mut().for_each(|chunk| chunk.slip = found - shift);
                    (shift, last_found) = (found, located.len());
                }
                None => self.add_fault("a chunk header is damaged", position),
            }
            located.push(Chunk::new(header, position));
        }
        located
    }

    /// Checks every section, and takes the last good copy of the metadata and of the dictionary.
    fn read_sections(&mut self, located: &[Chunk]) -> Result<Sections> {
        let (mut metadata, mut dictionary) = (None, None);
        let opening = self.opening;
        let is_section =
            |chunk: &&Chunk| !chunk.header.kind.holds_records() && chunk.header.kind != Kind::INDEX;
        for &Chunk { ref header, position, .. } in located.iter().filter(is_section) {
            let read = read_twice(&mut self.window, |window| {
                read_section(window, header, position, |body| section::verify(header, body))?;
                Ok(match header.kind {
                    Kind::METADATA => (Some(open::read_metadata(window, header, position)?), None),
                    Kind::DICTIONARY => {
                        (None, Some(open::read_dictionary(window, header, position, opening)?))
                    }
                    _ => (None, None),
                })
            });
            if let Some(found) = self.tolerate(read)? {
                (metadata, dictionary) = (found.0.or(metadata), found.1.or(dictionary));
            }
        }
        if metadata.is_none() && !located.is_empty() {
            self.faults.push(self.window.file.place(NO_METADATA, 0));
        }
        Ok((metadata, dictionary))
    }

    /// Makes a shard of the data chunks, with a lost chunk for each run of records between them.
    fn assemble(mut self, located: &[Chunk], end_cause: &str) -> Shard {
        let (file, Opening { base, expected, .. }) = (self.window.file, self.opening);
        let gap = |records: Range<u64>, bytes: Range<u64>, cause: &str| Gap {
            file: file.name.clone(),
            bytes: bytes.start.min(bytes.end)..bytes.end,
            records: base + records.start..base + records.end,
            open_ended: false,
            cause: cause.to_owned(),
        };
        let (mut chunks, mut records, mut position) = (Vec::new(), 0, 0);
        // The sections that close a shard come after its last record, so they give the count.
        let mut closed = false;
        for chunk in located {
            let header = chunk.header;
            if header.first > records {
                let cause = "the headers of these chunks and the index are both lost";
                chunks.push(Chunk::lost_to(gap(
                    records..header.first,
                    position..chunk.position,
                    cause,
                )));
            }
            if header.kind.holds_records() {
                let mut own = Chunk::new(header, chunk.position);
                own.slip = chunk.slip;
                chunks.push(own);
            }
            closed = header.kind == Kind::INDEX
                || (header.stamp != 0 && matches!(header.kind, Kind::METADATA | Kind::DICTIONARY));
            (records, position) = (header.records().end.max(records), chunk.extent().end);
        }
        let size = expected.map_or(file.size(), |expected| expected.bytes.max(file.size()));
        let rest = gap(
            records..expected.map_or(records, |e| e.records),
            position.min(file.size())..size,
            end_cause,
        );
        if rest.lost() > 0 {
            chunks.push(Chunk::lost_to(rest.clone()));
        }
        let mut shard = Shard::of(file, base, chunks);
        shard.open_end =
            (expected.is_none() && !closed).then_some(Gap { open_ended: true, ..rest });
        if self.faults.is_empty()
            && expected.is_some_and(|e| {
                (e.bytes, e.record_bytes) != (shard.info.bytes, shard.info.record_bytes)
            })
        {
            self.faults
                .push(file.place(DecodeError::Damaged("the manifest states other sizes"), 0));
        }
        shard.faults = self.faults;
        shard
    }
}

type Sections = (Option<Metadata>, Option<Arc<Dictionary>>);

/// Whether `headers` cannot be those of the shard that the manifest lists.
fn contradicts(expected: &ShardInfo, identity: Option<Digest>, headers: &[ChunkHeader]) -> bool {
    let data = || headers.iter().filter(|header| header.kind.holds_records());
    let complete = data().map(|header| u64::from(header.count)).sum::<u64>() == expected.records;
    identity.is_some_and(|identity| identity != expected.identity || !complete)
        || headers.iter().any(|header| header.records().end > expected.records)
        || (complete
            && data().map(|header| Digest(header.digest)).sum::<Digest>() != expected.digest)
}
