//! Documents of tokens, joined and cut into records of one length.

use std::cell::LazyCell;
use std::ops::Range;
use std::slice::from_ref;

use super::Dataset;
use super::description::Step;
use super::kind::{Structure, Summary, View};
use super::pack_layout::{PackLayout, Piece};
use super::pack_record::RecordFormat;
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

/// The settings of [`Dataset::pack`]. By default there is no separator and there are no segments.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct PackOptions {
    pub(super) separator: Option<i128>,
    pub(super) segments: bool,
    pub(super) cancel: Cancel,
}

impl PackOptions {
    /// The defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Puts this token after each document. It must fit the type of the tokens.
    pub fn separator(self, token: impl Into<i128>) -> Self {
        Self { separator: Some(token.into()), ..self }
    }

    /// Adds the field `segments`, an array of `i4` that numbers each record's documents from 0.
    pub fn segments(self, segments: bool) -> Self {
        Self { segments, ..self }
    }

    /// Lets `cancel` stop the scan that making the view may need.
    pub fn cancel(self, cancel: &Cancel) -> Self {
        Self { cancel: cancel.clone(), ..self }
    }
}

pub(super) struct Pack {
    documents: Dataset,
    layout: PackLayout,
    format: RecordFormat,
    length: u64,
}

pub(super) fn pack(
    parent: &Dataset,
    field: &str,
    length: u64,
    options: &PackOptions,
) -> Result<Dataset> {
    parent.check_depth()?;
    let format = RecordFormat::new(parent, field, length, options)?;
    let documents = parent.reduced_to(&[field.into()])?;
    let layout = PackLayout::new(&documents, field, options.separator.is_some(), &options.cancel)?;
    let PackOptions { separator, segments, .. } = *options;
    let step = Step::Pack { field: field.into(), length, separator, segments };
    let mut summary = Summary::derived(step, from_ref(parent));
    summary.len = layout.tokens() / length;
    summary.fields = Some(format.fields(summary.len));
    summary.record_size = format.record_size();
    Ok(Dataset::from_view(Pack { documents, layout, format, length }, summary))
}

/// Records whose documents are read together.
#[derive(Default)]
struct Group {
    /// The documents, in ascending order, and about how many bytes they take.
    documents: Vec<u64>,
    size: u64,
    pieces: Vec<Piece>,
    /// Where each record's pieces end.
    ends: Vec<usize>,
}

impl Pack {
    /// The records that start in these tokens.
    fn records_in(&self, tokens: Range<u64>) -> Range<u64> {
        let len = self.layout.tokens() / self.length;
        tokens.start.div_ceil(self.length).min(len)..tokens.end.div_ceil(self.length).min(len)
    }

    fn first_document(&self, number: u64) -> Result<u64> {
        let (token, mut pieces) = (number * self.length, Vec::new());
        self.layout.pieces(token..token + 1, &mut pieces)?;
        Ok(pieces[0].document)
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

    /// Adds the records of `group` to `batch`, and empties the group.
    fn read_group(
        &self,
        group: &mut Group,
        request: &Request,
        scratch: &mut Batch,
        batch: &mut Batch,
    ) -> Result<()> {
        scratch.clear();
        let request =
            Request { fields: None, byte_limit: None, ..request.with_indices(&group.documents) };
        self.documents.read_in_pieces(&request, scratch)?;
        // The tokens of the document at `place`, which consecutive records may share.
        let (mut place, mut current, mut start) = (0, None, 0);
        for &end in &group.ends {
            let (mut lost, mut filled) = (None, 0);
            let room = batch.buffer.spare(self.format.record_size() as usize)?;
            for (segment, piece) in group.pieces[start..end].iter().enumerate() {
                if group.documents[place] != piece.document {
                    (place, current) = (place + 1, None);
                }
                if let Some(gap) = scratch.gap_at(place) {
                    lost = lost.or(Some(gap));
                    continue;
                }
                let in_context = |error| self.documents.with_record_context(error, piece.document);
                let parse = || self.format.tokens(&scratch[place], piece.document_len);
                let tokens = match &mut current {
                    Some(tokens) => tokens,
                    None => current.insert(parse().map_err(in_context)?),
                };
                filled += self.format.copy(tokens, &piece.tokens, segment, filled, room);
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
        Structure { has_zip: false, ..structure }
    }

    /// The first document of the record's shard stands in, since that is known without reading.
    fn stored_in(&self, number: u64) -> (&Dataset, u64) {
        (&self.documents, self.layout.shard_at(number * self.length).start)
    }

    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let numbers = request.indices();
        // In ascending order, records that share a document are neighbours.
        let mut sorted = numbers.to_vec();
        sorted.sort_unstable();
        sorted.dedup();
        let Some(&first) = sorted.first() else { return Ok(()) };
        self.fetch_index(sorted.chunk_by(|a, b| a + 1 == *b).map(|run| run[0]));
        let is_cheap = LazyCell::new(|| self.is_cheap(first));
        let is_full = |size| size >= LONG_GROUP_SIZE || (size >= GROUP_SIZE && *is_cheap);
        batch.buffer.spare(sorted.len().saturating_mul(self.format.record_size() as usize))?;
        let (mut group, mut scratch, mut pieces) = (Group::default(), Batch::default(), Vec::new());
        for &number in &sorted {
            self.layout.pieces(number * self.length..(number + 1) * self.length, &mut pieces)?;
            if is_full(group.size) && group.documents.last() != Some(&pieces[0].document) {
                self.read_group(&mut group, request, &mut scratch, batch)?;
            }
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
        self.read_group(&mut group, request, &mut scratch, batch)?;
        let place = |number| sorted.partition_point(|&other| other < number);
        batch.spans = numbers.iter().map(|&number| batch.spans[place(number)]).collect();
        Ok(())
    }

    fn cost(&self, number: u64) -> Cost {
        let Cost { is_solid, .. } = self.documents.cost(self.stored_in(number).1);
        Cost { size: self.format.record_size(), is_alone: false, is_solid }
    }

    fn shard_ranges(&self) -> Vec<Range<u64>> {
        let ranges = self.layout.shard_tokens().map(|tokens| self.records_in(tokens));
        ranges.filter(|range| !range.is_empty()).collect()
    }

    /// A record belongs to the chunk in which it starts.
    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>> {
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
