//! Opens a shard from its footer and index.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use super::fetch::Window;
use super::{Chunk, Shard};
use crate::error::{Error, RESTORE_OR_REPAIR, Result};
use crate::format::chunk::{ChunkHeader, HEADER_LEN, Kind};
use crate::format::codec::{self, Dictionary};
use crate::format::envelope::{FOOTER_LEN, Footer};
use crate::format::hash::Digest;
use crate::format::manifest::ShardInfo;
use crate::format::section::{self, Index, Metadata};
use crate::format::{DecodeError, ensure, sniff};
use crate::storage::location::{OpenFile, tail_size};
use crate::support::buffer::Buffer;
use crate::support::range_index::RangeIndex;
use crate::support::try_cache::TryCache;

/// A remote index of up to this size is fetched before its header is checked.
const MAX_UNCHECKED_INDEX: u64 = 4 << 20;
/// How far before the index the metadata usually starts, if there is no dictionary.
const METADATA_ROOM: u64 = 2 << 10;

/// What a dataset knows of a shard before it is opened.
#[derive(Clone, Copy)]
pub(crate) struct Opening<'a> {
    /// The manifest's entry, if there is a manifest.
    pub expected: Option<&'a ShardInfo>,
    pub base: u64,
    /// Whether to find what is intact instead of failing.
    pub tolerant: bool,
    /// Whether to look for damage even if the index is intact and the file remote.
    pub thorough: bool,
    /// Shards written together carry equal dictionaries, which are loaded once.
    pub dictionaries: &'a TryCache<Dictionary>,
}

impl Shard {
    /// Fails at any damage to the footer, the index or the sections.
    pub(crate) fn open_sound(file: &OpenFile, opening: Opening) -> Result<Self> {
        read_twice(&mut Window::new(file), |window| open_whole(window, opening))
    }

    /// A shard of `chunks`, with nothing else known yet.
    pub(crate) fn of(file: &OpenFile, base: u64, chunks: Vec<Chunk>) -> Self {
        let count =
            |chunk: &Chunk| chunk.lost().map_or(chunk.header.count.into(), |gap| gap.lost());
        let ranges = RangeIndex::new(chunks.iter().map(count));
        let info = ShardInfo {
            records: ranges.total(),
            bytes: file.size(),
            record_bytes: chunks.iter().map(|chunk| u64::from(chunk.header.decoded)).sum(),
            digest: chunks.iter().map(|chunk| Digest(chunk.header.digest)).sum(),
            ..ShardInfo::default()
        };
        let (dictionary, metadata, faults, open_end) = (None, None, Vec::new(), None);
        Self {
            file: file.clone(),
            chunks,
            ranges,
            dictionary,
            base,
            info,
            metadata,
            faults,
            open_end,
            healer: None,
        }
    }
}

/// Runs `check` again on fresh bytes if it finds damage, which may have been a bad read.
pub(crate) fn read_twice<T>(
    window: &mut Window,
    check: impl Fn(&mut Window) -> Result<T>,
) -> Result<T> {
    match check(window) {
        Err(error) if error.is_corrupt() => {
            window.forget();
            check(window)
        }
        result => result,
    }
}

fn open_whole(window: &mut Window, opening: Opening) -> Result<Shard> {
    let file = window.file;
    if !file.remote {
        check_start(window)?;
    }
    let index = match read_index(window) {
        Err(error) if error.is_corrupt() => return check_start(window).and(Err(error)),
        result => result?,
    };
    let data = index.entries.iter().filter(|header| header.kind.holds_records());
    let chunks = data.map(|&header| Chunk::new(header, header.offset));
    let mut shard = Shard::of(file, opening.base, chunks.collect());
    (shard.info.identity, shard.info.stamp) = (Digest(index.identity()), index.header.stamp);
    opening.expected.map_or(Ok(()), |expected| check_listed(&shard, expected))?;

    let last = |kind| index.entries.iter().rfind(|header| header.kind == kind);
    let metadata = last(Kind::METADATA).ok_or_else(|| file.place(NO_METADATA, 0))?;
    shard.metadata = Some(read_metadata(window, metadata, metadata.offset)?);
    if let Some(header) = last(Kind::DICTIONARY) {
        shard.dictionary = Some(read_dictionary(window, header, header.offset, opening)?);
    }
    // With no manifest to vouch for the index, the first chunk has to.
    if let (None, Some(first)) = (opening.expected, shard.chunks.first())
        && window.read(first.position..first.body_position())? != first.header.to_bytes()
    {
        let error = DecodeError::Damaged("the first chunk's header differs from the index");
        return Err(file.place(error, first.position));
    }
    Ok(shard)
}

pub(crate) const NO_METADATA: DecodeError = DecodeError::Damaged("no copy of the metadata is left");

pub(crate) fn check_start(window: &mut Window) -> Result<()> {
    let name = &window.file.name;
    sniff::check_start(window.read(0..sniff::SAMPLE_LEN as u64)?).map_err(|e| e.in_file(name))
}

fn check_listed(shard: &Shard, expected: &ShardInfo) -> Result<()> {
    let unnamed = ShardInfo { name: String::new(), ..expected.clone() };
    if shard.info == unnamed { Ok(()) } else { Err(foreign(&shard.file)) }
}

pub(crate) fn foreign(file: &OpenFile) -> Error {
    Error::corrupt("this is not the shard that the manifest lists: it was swapped or replaced")
        .in_file(&file.name)
        .with_remedy(RESTORE_OR_REPAIR)
}

pub(crate) fn read_index(window: &mut Window) -> Result<Index> {
    let file = window.file;
    let size = file.size();
    let footer_at = size.saturating_sub(FOOTER_LEN as u64);
    let guess = if file.remote { tail_size(size) } else { FOOTER_LEN as u64 };
    let tail = window.read(size.saturating_sub(guess)..size)?;
    let footer = Footer::parse(tail).map_err(|error| file.place(error, footer_at))?;

    let at = footer.index_offset.min(size);
    if file.remote && (guess + 1..=MAX_UNCHECKED_INDEX).contains(&(size - at)) {
        // The tail was too short. One more request then serves in place of three.
        window.read(at.saturating_sub(METADATA_ROOM)..size)?;
    }
    let astray = "the footer does not lead to the index: the shard is cut, or its end is damaged";
    let header = match ChunkHeader::parse(window.read(at..at + HEADER_LEN as u64)?) {
        Err(DecodeError::Damaged(_)) => Err(DecodeError::Damaged(astray)),
        result => result,
    };
    let header = header.map_err(|error| file.place(error, at))?;
    ensure(
        header.offset == at && header.end() == footer_at && header.digest == footer.identity,
        astray,
    )
    .map_err(|error| file.place(error, footer_at))?;
    read_section(window, &header, at, |body| Index::parse(header, body))
}

/// Parses the body of the section whose header is at `position`.
pub(crate) fn read_section<T>(
    window: &mut Window,
    header: &ChunkHeader,
    position: u64,
    parse: impl FnOnce(&[u8]) -> Result<T, DecodeError>,
) -> Result<T> {
    let file = window.file;
    let body = window.read(position + HEADER_LEN as u64..position + header.len())?;
    parse(body).map_err(|error| file.place(error, position))
}

pub(crate) fn read_metadata(
    window: &mut Window,
    header: &ChunkHeader,
    position: u64,
) -> Result<Metadata> {
    read_section(window, header, position, |body| Metadata::parse(&section::decode(header, body)?))
}

pub(crate) fn read_dictionary(
    window: &mut Window,
    header: &ChunkHeader,
    position: u64,
    opening: Opening,
) -> Result<Arc<Dictionary>> {
    let load = |body: &[u8]| codec::load_dictionary(&section::decode(header, body)? as &Buffer);
    let is_download = window.file.remote && !opening.dictionaries.has(header.digest);
    let _download = is_download.then(|| DictionaryDownload::after_others(header.digest));
    opening.dictionaries.get_or_make(header.digest, || read_section(window, header, position, load))
}

/// Stands for the dictionary that a thread is downloading, or is 0. It covers the process's id, so
/// a forked child does not wait for its parent's thread. A lost update only costs a download.
static DOWNLOADING: AtomicU64 = AtomicU64::new(0);

/// Keeps shards that are opened together from each downloading the dictionary that they share.
struct DictionaryDownload(u64);

impl DictionaryDownload {
    /// Waits, for a second at most, while another thread downloads the same dictionary.
    fn after_others(digest: u128) -> Self {
        let key = digest as u64 ^ u64::from(std::process::id());
        let deadline = Instant::now() + Duration::from_secs(1);
        while DOWNLOADING.swap(key, Ordering::AcqRel) == key && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        Self(key)
    }
}

impl Drop for DictionaryDownload {
    fn drop(&mut self) {
        let _ = DOWNLOADING.compare_exchange(self.0, 0, Ordering::AcqRel, Ordering::Relaxed);
    }
}
