//! Documents of tokens in records of one length: joined and cut anywhere, or whole and padded.
//!
//! `pack_layout.rs` has the lengths and cuts the joined tokens, `pack_whole.rs` plans records of
//! whole documents, and `pack_record.rs` makes the bytes. This file reads the documents for them.

use std::cell::LazyCell;
use std::ops::Range;
use std::slice::from_ref;

use super::Dataset;
use super::kind::{Structure, Summary, View};
use super::pack_layout::{PackLayout, Piece};
use super::pack_options::PackArguments;
use super::pack_record::RecordFormat;
use super::pack_whole::WholePlan;
use crate::error::{Error, Result};
use crate::pipeline::source::{Cost, Locality, Request, Source};
use crate::shard::read::batch::Batch;
use crate::support::buffer::try_reserve;
use crate::support::cancel::Cancel;
use crate::support::pool::map_in_parallel;

/// About this many bytes of documents are read at once, and are still in the processor's cache
/// when their tokens are copied.
const GROUP_SIZE: u64 = 128 << 10;
/// Where a document costs a chunk or a request, as many as possible should share those.
const LONG_GROUP_SIZE: u64 = 64 << 20;

pub(super) struct Pack {
    documents: Dataset,
    layout: PackLayout,
    /// Set if the documents stay whole.
    whole: Option<WholePlan>,
    format: RecordFormat,
    length: u64,
}

pub(super) fn pack(parent: &Dataset, arguments: PackArguments, cancel: &Cancel) -> Result<Dataset> {
    parent.check_depth()?;
    let format = RecordFormat::new(parent, &arguments)?;
    let names = Vec::from_iter(arguments.fields.iter().map(|field| field.name.clone()));
    let (documents, length) = (parent.reduced_to(&names)?, arguments.length);
    let has_separator = arguments.fields[0].separator.is_some();
    let layout = PackLayout::new(&documents, &names[0], has_separator, cancel)?;
    let plan = |overlong| WholePlan::new(&documents, &layout, &arguments, overlong, cancel);
    let whole = arguments.whole.map(plan).transpose()?;
    let mut summary = Summary::derived(arguments.into_step(), from_ref(parent));
    summary.len = whole.as_ref().map_or(layout.tokens() / length, WholePlan::len);
    summary.fields = Some(format.fields(summary.len));
    summary.record_size = format.record_size();
    Ok(Dataset::from_view(Pack { documents, layout, whole, format, length }, summary))
}

/// Records whose documents are read together.
#[derive(Default)]
struct Group {
    /// The documents, and about how many bytes they take.
    documents: Vec<u64>,
    size: u64,
    coverage: Coverage,
    pieces: Vec<Piece>,
    /// Where each record's pieces end.
    ends: Vec<usize>,
}

/// How much of their runs the records of a group are, where that decides what is downloaded.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Coverage {
    /// The documents are local, or are not kept whole.
    #[default]
    Irrelevant,
    /// Nearly all, so the documents are neighbours. The rest of their chunks belongs to other runs.
    Full,
    /// The documents lie all over their runs, as where a lane starts or ends.
    Partial,
}

/// One read of a pack, with the memory that its groups reuse.
struct Reader<'a> {
    request: &'a Request<'a>,
    batch: &'a mut Batch,
    group: Group,
    scratch: Batch,
    pieces: Vec<Piece>,
}

impl Pack {
    /// The records that start in these tokens.
    fn records_in(&self, tokens: Range<u64>) -> Range<u64> {
        let len = self.layout.tokens() / self.length;
        tokens.start.div_ceil(self.length).min(len)..tokens.end.div_ceil(self.length).min(len)
    }

    /// The pieces of documents that the record `number` holds, in order.
    fn pieces(&self, number: u64) -> Result<Vec<Piece>> {
        let mut pieces = Vec::new();
        if let Some(whole) = &self.whole {
            let run = whole.run_of(number);
            whole
                .plan(&self.layout, run)?
                .pieces(number - whole.records(run).start, &mut pieces)?;
        } else {
            self.layout.pieces(number * self.length..(number + 1) * self.length, &mut pieces)?;
        }
        Ok(pieces)
    }

    fn first_document(&self, number: u64) -> Result<u64> {
        Ok(self.pieces(number)?[0].document)
    }

    /// Fetches the remote parts of the index that these records need, with overlapping requests.
    /// A failure is left for the lookup that follows.
    fn fetch_index(&self, numbers: impl Iterator<Item = u64>) {
        let policy = self.documents.summary().policy;
        if policy.is_remote {
            let look_up = |&number: &u64| self.first_document(number).ok();
            map_in_parallel(&Vec::from_iter(numbers), policy.threads, look_up);
        }
    }

    /// Adds the records with these ascending `numbers` to `batch`. `add_pieces` appends the pieces
    /// of one. The last few stay in the `reader`'s group.
    fn read_records(
        &self,
        numbers: &[u64],
        add_pieces: impl Fn(u64, &mut Vec<Piece>) -> Result<()>,
        is_full: impl Fn(u64) -> bool,
        reader: &mut Reader,
    ) -> Result<()> {
        let mut pieces = std::mem::take(&mut reader.pieces);
        for &number in numbers {
            add_pieces(number, &mut pieces)?;
            let group = &reader.group;
            if is_full(group.size) && group.documents.last() != Some(&pieces[0].document) {
                self.read_group(reader)?;
            }
            let group = &mut reader.group;
            try_reserve(&mut group.pieces, pieces.len())?;
            try_reserve(&mut group.documents, pieces.len())?;
            for piece in pieces.drain(..) {
                if group.documents.last() != Some(&piece.document) {
                    group.documents.push(piece.document);
                    let size = piece.document_len * self.format.token_size as u64;
                    group.size += size.max(self.documents.record_size());
                }
                group.pieces.push(piece);
            }
            group.ends.push(group.pieces.len());
        }
        reader.pieces = pieces;
        Ok(())
    }

    /// Like [`read_records`](Self::read_records), for records of `whole` documents.
    fn read_whole(&self, whole: &WholePlan, numbers: &[u64], reader: &mut Reader) -> Result<()> {
        let runs = || numbers.chunk_by(|&a, &b| whole.run_of(a) == whole.run_of(b));
        self.fetch_index(runs().map(|numbers| numbers[0]));
        let is_cheap = self.is_cheap(numbers[0]);
        for numbers in runs() {
            let run = whole.run_of(numbers[0]);
            let (plan, Range { start, end }) = (whole.plan(&self.layout, run)?, whole.records(run));
            let coverage = match numbers.len() as u64 {
                _ if !self.documents.is_remote() => Coverage::Irrelevant,
                count if count < (end - start) * 7 / 8 => Coverage::Partial,
                _ => Coverage::Full,
            };
            if coverage != reader.group.coverage || reader.group.size >= LONG_GROUP_SIZE {
                self.read_group(reader)?;
                reader.group.coverage = coverage;
            }
            let add_pieces = |number, pieces: &mut _| plan.pieces(number - start, pieces);
            self.read_records(numbers, add_pieces, |size| is_cheap && size >= GROUP_SIZE, reader)?;
        }
        Ok(())
    }

    /// Adds the records of the `reader`'s group to its batch, and empties the group.
    fn read_group(&self, Reader { request, batch, group, scratch, .. }: &mut Reader) -> Result<()> {
        if group.ends.is_empty() {
            return Ok(());
        }
        scratch.clear();
        group.documents.sort_unstable();
        group.documents.dedup();
        let request = Request {
            fields: None,
            byte_limit: None,
            skips_range_merging: request.skips_range_merging || group.coverage == Coverage::Full,
            is_interleaved: request.is_interleaved || group.coverage == Coverage::Partial,
            ..request.with_indices(&group.documents)
        };
        self.documents.read_in_pieces(&request, scratch)?;
        // `tokens` are those of the document at `parsed`, which consecutive records may share.
        let (mut place, mut parsed, mut tokens, mut start) = (0, None, Vec::new(), 0);
        for &end in &group.ends {
            let (mut lost, mut filled) = (None, 0);
            let room = batch.buffer.spare(self.format.record_size() as usize)?;
            for (segment, piece) in group.pieces[start..end].iter().enumerate() {
                if group.documents.get(place + 1) == Some(&piece.document) {
                    place += 1;
                } else if group.documents[place] != piece.document {
                    place = group.documents.partition_point(|&other| other < piece.document);
                }
                if let Some(gap) = scratch.gap_at(place) {
                    lost = lost.or(Some(gap));
                    continue;
                }
                if parsed.replace(place) != Some(place) {
                    self.format.parse(&scratch[place], piece.document_len, &mut tokens).map_err(
                        |error| self.documents.with_record_context(error, piece.document),
                    )?;
                }
                filled += self.format.copy(&tokens, &piece.tokens, segment, filled, room);
            }
            if filled < self.length as usize {
                self.format.pad(filled, room);
            }
            match lost {
                Some(gap) => batch.add_lost(gap),
                None => self.format.finish(batch)?,
            }
            start = end;
        }
        group.documents.clear();
        group.pieces.clear();
        group.ends.clear();
        group.size = 0;
        Ok(())
    }
}

impl View for Pack {
    fn structure(&self) -> Structure {
        let structure = Structure::over(from_ref(&self.documents), Locality::Ascending);
        let run_len = self.whole.as_ref().map_or(0, WholePlan::run_len);
        let chunk_size = structure.chunk_size.max(run_len * self.format.record_size());
        Structure { has_zip: false, chunk_size, ..structure }
    }

    /// The first document of the record's shard or run stands in, since that is known without reading.
    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        match &self.whole {
            Some(whole) => (&self.documents, whole.first_document(whole.run_of(number))),
            None => (&self.documents, self.layout.shard_at(number * self.length).start),
        }
    }

    fn made_of(&self, number: u64) -> Result<Vec<(&Dataset, u64)>> {
        Ok(self.pieces(number)?.iter().map(|piece| (&self.documents, piece.document)).collect())
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let numbers = request.indices();
        // In ascending order, records that share a document are neighbours.
        let mut sorted = numbers.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let Some(&first) = sorted.first() else { return Ok(()) };
        batch.buffer.spare(sorted.len().saturating_mul(self.format.record_size() as usize))?;
        let (group, scratch, pieces) = Default::default();
        let mut reader = Reader { request, batch, group, scratch, pieces };
        if let Some(whole) = &self.whole {
            self.read_whole(whole, &sorted, &mut reader)?;
        } else {
            self.fetch_index(sorted.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]));
            let is_cheap = LazyCell::new(|| self.is_cheap(first));
            let is_full = |size| size >= LONG_GROUP_SIZE || (size >= GROUP_SIZE && *is_cheap);
            let add_pieces = |number: u64, pieces: &mut _| {
                self.layout.pieces(number * self.length..(number + 1) * self.length, pieces)
            };
            self.read_records(&sorted, add_pieces, is_full, &mut reader)?;
        }
        self.read_group(&mut reader)?;
        let place = |number| sorted.partition_point(|&other| other < number);
        batch.spans = numbers.iter().map(|&number| batch.spans[place(number)]).collect();
        Ok(())
    }

    fn cost(&self, number: u64) -> Cost {
        let Cost { is_solid, .. } = self.documents.cost(self.stored_in(number).1);
        Cost { size: self.format.record_size(), is_alone: false, is_solid }
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        let mut ranges: Vec<_> = match &self.whole {
            Some(whole) => {
                self.documents.shard_ranges().iter().map(|own| whole.records_from(own)).collect()
            }
            None => self.layout.shard_tokens().map(|tokens| self.records_in(tokens)).collect(),
        };
        ranges.retain(|range| !range.is_empty());
        ranges
    }

    /// A record belongs to the chunk in which it starts. A run of whole documents counts as a chunk.
    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
        if let Some(whole) = &self.whole {
            return Ok(ranges.iter().flat_map(|range| whole.cut(range)).collect());
        }
        self.fetch_index(ranges.iter().map(|range| range.start));
        let shard = |range: &Range<u64>| self.layout.shard_at(range.start * self.length);
        let shards = Vec::from_iter(ranges.iter().map(shard));
        let (mut chunks, mut found) =
            (self.documents.chunk_ranges(&shards)?.into_iter(), Vec::new());
        for (range, shard) in ranges.iter().zip(shards) {
            let mut start = range.start;
            for chunk in chunks.by_ref() {
                let end = self.layout.position(chunk.end)?.div_ceil(self.length).min(range.end);
                if end > start {
                    found.push(start..end);
                    start = end;
                }
                if chunk.end == shard.end {
                    break;
                }
            }
        }
        Ok(found)
    }

    fn with_record_context(&self, error: Error, number: u64) -> Error {
        match self.first_document(number) {
            Ok(document) => self.documents.with_record_context(error, document),
            Err(_) => error.in_file(self.documents.name()),
        }
    }
}
