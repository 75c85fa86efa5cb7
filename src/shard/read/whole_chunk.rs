//! Reads records by fetching their whole chunk, and looks again at those that fail.

use std::mem;
use std::ops::Range;
use std::sync::Arc;

use super::batch::{Batch, Span};
use super::chunk_decode::{Body, Outcome, Scratch};
use super::{Chunk, Shard};
use crate::error::{Error, Gap, Result};
use crate::format::chunk::HEADER_LEN;
use crate::format::envelope::{FOOTER_LEN, Footer};
use crate::storage::file::resized;
use crate::storage::sigbus;
use crate::support::buffer::Buffer;
use crate::support::stored_bytes::StoredBytes;

/// How much of a chunk a read checks.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum CheckLevel {
    /// The records alone.
    Records,
    /// Also the copy of the header that is in the file. Without it, the records count as lost.
    Header,
    /// Every byte of the body. All of the chunk's records must be read.
    Body,
}

/// The part of a download that holds one chunk.
type Downloaded<'a> = (&'a Arc<Buffer>, Range<usize>);

impl Shard {
    /// Reads each of `wanted` as [`Self::read_chunk`] does. A remote shard fetches them together.
    pub(crate) fn read_chunks(
        &self,
        wanted: &[(&Chunk, impl Iterator<Item = u32> + Clone)],
        check_level: CheckLevel,
        skips_range_merging: bool,
        batch: &mut Batch,
    ) -> Result<Vec<Error>> {
        let clamp = |offset: u64| offset.min(self.file.size());
        let extents = Vec::from_iter(
            wanted.iter().map(|(chunk, _)| clamp(chunk.position)..clamp(chunk.extent().end)),
        );
        let (mut fetched, mut faults, mut start) = (Buffer::default(), Vec::new(), 0);
        if self.file.remote {
            self.file.fetch_ranges(&extents, skips_range_merging, &mut fetched)?;
        }
        let fetched = self.file.remote.then(|| Arc::new(fetched));
        for ((chunk, indices), extent) in wanted.iter().zip(extents) {
            let part = start..start + (extent.end - extent.start) as usize;
            start = part.end;
            let fetched = fetched.as_ref().map(|buffer| (buffer, part));
            faults.extend(self.read_chunk(chunk, fetched, indices.clone(), check_level, batch)?);
        }
        Ok(faults)
    }

    /// Adds a span to `batch` for each of `indices`, which are distinct and ascending, and gaps
    /// for those that are lost. Returns any damage that lost no record.
    pub(crate) fn read_chunk(
        &self,
        chunk: &Chunk,
        fetched: Option<Downloaded>,
        indices: impl Iterator<Item = u32> + Clone,
        check_level: CheckLevel,
        batch: &mut Batch,
    ) -> Result<Option<Error>> {
        let first = batch.spans.len();
        Scratch::with(|scratch| {
            let read =
                match self.first_pass(chunk, fetched, indices.clone(), check_level, batch, scratch)
                {
                    Ok(true) => return Ok(None),
                    Ok(false) => {
                        batch.spans.truncate(first);
                        self.second_pass(chunk, indices.clone(), check_level, batch, scratch)
                    }
                    Err(error) => Err(error),
                };
            match read {
                Err(error) if self.is_local_change(&error) => {
                    batch.spans.truncate(first);
                    self.heal_cut(chunk, indices, batch, scratch)?.then_some(None).ok_or(error)
                }
                read => read,
            }
        })
    }

    /// Adds the spans of a chunk whose file was cut while open, if parity has them. A cut may be the
    /// start of a copy over the file, so what cannot be healed is an error and never counts as lost.
    #[cold]
    fn heal_cut(
        &self,
        chunk: &Chunk,
        indices: impl Iterator<Item = u32> + Clone,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        if self.ends_as_another_shard().unwrap_or(false) {
            return Ok(false);
        }
        batch.spans.extend(indices.clone().map(|_| Span::LOST));
        self.heal(chunk, indices, "the shard was cut while in use", batch, scratch)
    }

    /// Reads with the fewest copies, and returns whether every check passed.
    fn first_pass(
        &self,
        chunk: &Chunk,
        fetched: Option<Downloaded>,
        indices: impl Iterator<Item = u32>,
        check_level: CheckLevel,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let decode =
            |bytes: StoredBytes, resident, batch: &mut Batch, scratch: &mut Scratch, indices| {
                let needs_digest = check_level == CheckLevel::Body;
                let body = Body { resident, needs_digest, ..self.body(chunk, bytes) };
                let outcome = body
                    .decode(indices, batch, scratch)
                    .map_err(|e| self.file.place(e, chunk.position))?;
                Ok(outcome.failure.is_none()
                    && chunk_fault(self, chunk, bytes, &outcome, check_level).is_none())
            };
        let is_raw = chunk.header.is_raw();
        if let Some((buffer, part)) = fetched {
            // Raw records stay in the download, unless that would keep unwanted ones in memory.
            let resident = (is_raw && indices.size_hint().0 == chunk.header.count as usize)
                .then(|| (batch.adopt(buffer), part.start + HEADER_LEN));
            return decode(buffer[part].into(), resident, batch, scratch, indices);
        }
        // The check of a whole body needs bytes that cannot change.
        if let (Some(map), Some(bytes)) = (&self.file.map, self.mapped_chunk(chunk))
            && (check_level != CheckLevel::Body || bytes.as_slice().is_some())
        {
            let resident = (is_raw && bytes.as_slice().is_some())
                .then(|| (batch.region_of(map), chunk.body_position() as usize));
            return decode(bytes, resident, batch, scratch, indices);
        }
        // Raw records are read straight into the batch. Decoding then adds nothing to its buffer.
        let mut stored = mem::take(if is_raw { &mut batch.buffer } else { &mut scratch.stored });
        let start = stored.len();
        let passed = self.file.fetch_into(chunk.extent(), &mut stored).and_then(|()| {
            let resident = is_raw.then_some((Span::OWN, start + HEADER_LEN));
            decode(stored[start..].into(), resident, batch, scratch, indices)
        });
        *(if is_raw { &mut batch.buffer } else { &mut scratch.stored }) = stored;
        passed
    }

    /// As much of the chunk as the file has, if the file is mapped.
    fn mapped_chunk(&self, chunk: &Chunk) -> Option<StoredBytes<'_>> {
        let bytes = self.file.usable_map()?.bytes();
        sigbus::keep_installed();
        Some(bytes.part(chunk.position as usize..chunk.extent().end as usize))
    }

    /// Brings a raw, mapped chunk into memory without checking its records, and returns whether its
    /// header is intact. Whoever copies the records later then waits for no disk.
    pub(crate) fn page_in(&self, chunk: &Chunk) -> bool {
        let bytes = self.mapped_chunk(chunk).unwrap_or_default();
        (0..bytes.len()).step_by(4096).for_each(|at| _ = bytes.byte(at));
        bytes.starts_with(&chunk.header.to_bytes())
    }

    /// Reads the chunk afresh, since the fault may have been in the reading.
    #[cold]
    fn second_pass(
        &self,
        chunk: &Chunk,
        indices: impl Iterator<Item = u32> + Clone,
        check_level: CheckLevel,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<Option<Error>> {
        let place = |error| self.file.place(error, chunk.position);
        let first = batch.spans.len();
        self.file.source.forget(chunk.extent());
        let fetched = self.file.fetch(chunk.extent())?;
        let bytes = StoredBytes::from(&fetched[..]);
        let body = Body { needs_digest: true, ..self.body(chunk, bytes) };
        let outcome = body.decode(indices.clone(), batch, scratch).map_err(place)?;
        let chunk_fault = chunk_fault(self, chunk, bytes, &outcome, check_level);
        if check_level == CheckLevel::Header && chunk_fault.is_some() {
            batch.spans[first..].fill(Span::LOST);
        } else if chunk.slip != 0 && outcome.failure.is_some() {
            // Whatever lies after inserted or deleted bytes has moved with the next chunk.
            let moved = chunk.position.saturating_add_signed(chunk.slip);
            let moved: Buffer = self.file.fetch(moved..moved + chunk.header.len())?;
            let moved = StoredBytes::from(&moved[..]);
            for table in [bytes, moved] {
                let body = Body { table: self.body(chunk, table).bytes, ..self.body(chunk, moved) };
                let mut retried = Batch::default();
                body.decode(indices.clone(), &mut retried, scratch).map_err(place)?;
                for (at, &span) in (first..).zip(&retried.spans) {
                    if batch.spans[at].is_lost() {
                        batch.spans[at] = batch.copy(&retried, span).map_err(place)?;
                    }
                }
            }
        }

        if outcome.failure.or(chunk_fault).is_some() {
            self.check_unchanged().map_err(|error| error.in_file(&self.file.name))?;
        }
        if let Some(cause) = outcome.failure.or(chunk_fault)
            && self.heal(chunk, indices.clone(), cause, batch, scratch)?
        {
            return Ok(None);
        }
        let is_cut = (bytes.len() as u64) < chunk.header.len();
        let cause =
            if is_cut { Some("the shard is cut off") } else { outcome.failure.or(chunk_fault) };
        let mut any_lost = false;
        for (at, index) in (first..).zip(indices) {
            if batch.spans[at].is_lost() {
                any_lost = true;
                batch.add_gap(self.gap(chunk, index, cause.unwrap_or_default()));
            }
        }
        Ok(chunk_fault
            .filter(|_| !any_lost)
            .map(|cause| self.file.place(Error::corrupt(cause), chunk.position)))
    }

    /// Reads `indices` from the chunk as parity gives it. If all pass their checks, they take the
    /// place of the last spans of `batch`.
    fn heal(
        &self,
        chunk: &Chunk,
        indices: impl Iterator<Item = u32>,
        cause: &str,
        batch: &mut Batch,
        scratch: &mut Scratch,
    ) -> Result<bool> {
        let Some(healer) = &self.healer else { return Ok(false) };
        let Some(file) = healer.open()? else { return Ok(false) };
        let place = |error| self.file.place(error, chunk.position);
        let (bytes, mut healed) =
            (file.fetch(chunk.header.offset..chunk.header.end())?, Batch::default());
        let outcome = self
            .body(chunk, bytes[..].into())
            .decode(indices, &mut healed, scratch)
            .map_err(place)?;
        if outcome.failure.is_some() || !bytes.starts_with(&chunk.header.to_bytes()) {
            return Ok(false);
        }
        for (at, &span) in (batch.len() - healed.len()..).zip(&healed.spans) {
            batch.spans[at] = batch.copy(&healed, span).map_err(place)?;
        }
        healer.warn(self.file.place(Error::corrupt(cause), chunk.position));
        Ok(true)
    }

    /// Fails if the file was cut or replaced since it was opened, which must not pass for damage.
    fn check_unchanged(&self) -> Result<()> {
        if self.ends_as_another_shard()? {
            return Err(Error::changed());
        }
        if self.current_size()? == self.file.size() { Ok(()) } else { Err(resized()) }
    }

    fn current_size(&self) -> Result<u64> {
        self.file.source.current_size().map_err(|error| Error::io("read", error))
    }

    /// Whether the file was sound when it was opened, and now ends as another shard does.
    fn ends_as_another_shard(&self) -> Result<bool> {
        let size = self.current_size()?;
        let Some(start) = size.checked_sub(FOOTER_LEN as u64).filter(|_| self.faults.is_empty())
        else {
            return Ok(false);
        };
        let (source, mut end) = (&self.file.source, [0; FOOTER_LEN]);
        source.forget(start..size);
        source.read_at(start, &mut end).map_err(|error| Error::io("read", error))?;
        Ok(Footer::parse(&end).is_ok_and(|footer| footer.identity != self.info.identity.0))
    }

    /// `bytes` start with the chunk's header.
    fn body<'a>(&'a self, chunk: &'a Chunk, bytes: StoredBytes<'a>) -> Body<'a> {
        Body::new(&chunk.header, self.dictionary.as_deref(), bytes.skip(HEADER_LEN))
    }

    fn gap(&self, chunk: &Chunk, index: u32, cause: &str) -> Gap {
        let number = self.base + chunk.header.first + u64::from(index);
        Gap {
            file: self.file.name.clone(),
            bytes: chunk.extent(),
            records: number..number + 1,
            open_ended: false,
            cause: cause.to_owned(),
        }
    }
}

/// Damage to a chunk's `bytes` that the checks of its records do not show.
fn chunk_fault(
    shard: &Shard,
    chunk: &Chunk,
    bytes: StoredBytes,
    outcome: &Outcome,
    check_level: CheckLevel,
) -> Option<&'static str> {
    let header = &chunk.header;
    // Opening a local shard for validation has looked at every header already.
    let checks_header =
        check_level == CheckLevel::Header || (check_level == CheckLevel::Body && shard.file.remote);
    match check_level {
        _ if checks_header && !bytes.starts_with(&header.to_bytes()) => {
            Some("the chunk's header is damaged")
        }
        CheckLevel::Body => {
            let body = bytes.skip(HEADER_LEN).as_slice().unwrap_or_default();
            let intact = outcome.agrees_with(header) && header.matches_body(body);
            (!intact).then_some("a chunk is damaged, though its records are intact")
        }
        _ => None,
    }
}
