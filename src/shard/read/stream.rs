//! Reads a shard front to back, from a pipe or any other reader.

use std::collections::BTreeMap;
use std::io::Read;

use super::batch::Batch;
use super::chunk_decode::{Body, Scratch};
use crate::error::{Error, Gap, Result};
use crate::format::chunk::{Chain, ChunkHeader, HEADER_LEN, Kind};
use crate::format::codec::{self, Dictionary};
use crate::format::encoding::Encoding;
use crate::format::envelope::{self, FOOTER_LEN, Footer};
use crate::format::section::{self, Metadata};
use crate::format::{DecodeError, MAX_CHUNKS, ensure, sniff};
use crate::support::buffer::try_to_vec;

/// Reads one shard from any [`Read`], holding one chunk in memory.
///
/// A chunk's records are released once the next header confirms that it belongs, and the end
/// is reported only after the index and footer have been checked. The first damage is an
/// error; to read around it, use [`OpenOptions::open_stream`](crate::OpenOptions::open_stream).
pub struct StreamReader<R> {
    input: R,
    name: String,
    chain: Chain,
    /// The header whose body comes next; `None` after the footer.
    upcoming: Option<ChunkHeader>,
    /// What the index must turn out to be.
    index: Vec<u8>,
    metadata: Metadata,
    dictionary: Option<Dictionary>,
    body: Vec<u8>,
    batch: Batch,
    /// How many of the batch's records have been returned.
    taken: usize,
    /// Reported once the batch is used up, and from then on.
    failure: Option<Error>,
    yielded_error: bool,
}

impl<R: Read> StreamReader<R> {
    /// Reads the start of the shard. `name` stands for it in errors.
    pub fn new(name: impl Into<String>, input: R) -> Result<Self> {
        let mut reader = Self {
            input,
            name: name.into(),
            chain: Chain::new(),
            upcoming: None,
            index: Vec::new(),
            metadata: Metadata::default(),
            dictionary: None,
            body: Vec::new(),
            batch: Batch::default(),
            taken: 0,
            failure: None,
            yielded_error: false,
        };
        reader.start().map_err(|error| error.in_file(&reader.name))?;
        Ok(reader)
    }

    /// What the records hold.
    pub fn encoding(&self) -> Encoding {
        self.metadata.encoding
    }

    /// The values given to [`WriteOptions::metadata`](crate::WriteOptions::metadata).
    pub fn metadata(&self) -> &BTreeMap<String, Vec<u8>> {
        &self.metadata.user
    }

    /// The next record, or `None` at the verified end. An error repeats on every later call.
    pub fn next_record(&mut self) -> Result<Option<&[u8]>> {
        while self.taken == self.batch.len() {
            if let Some(failure) = &self.failure {
                return Err(failure.clone());
            }
            let Some(header) = self.upcoming else { return Ok(None) };
            self.batch.clear();
            self.taken = 0;
            self.failure = self.read_chunk(header).err().map(|error| self.explain(error, &header));
        }
        self.taken += 1;
        Ok(Some(&self.batch[self.taken - 1]))
    }

    fn explain(&self, error: Error, header: &ChunkHeader) -> Error {
        let offset = error.offset().unwrap_or(header.offset);
        if !error.is_corrupt() {
            return error.in_file(&self.name).at(offset);
        }
        let next = header.first + self.batch.len() as u64;
        let (file, cause) = (self.name.clone(), error.message().to_owned());
        Gap { file, bytes: offset..offset, records: next..next, open_ended: true, cause }.into()
    }

    fn start(&mut self) -> Result<()> {
        let mut start = Vec::new();
        read_up_to(&mut self.input, envelope::HEADER_LEN, &mut start)?;
        if envelope::check_header(&start).is_err() {
            read_up_to(&mut self.input, sniff::SAMPLE_LEN, &mut start)?;
        }
        sniff::check_start(&start)?;
        let first = self.read_header()?;
        ensure(first.kind == Kind::METADATA, "the shard does not start with its metadata")?;
        self.read_chunk(first).map_err(|error| error.at(first.offset))
    }

    fn read_header(&mut self) -> Result<ChunkHeader> {
        let (offset, mut bytes) = (self.chain.offset, Vec::with_capacity(HEADER_LEN));
        read_up_to(&mut self.input, HEADER_LEN, &mut bytes)?;
        let header =
            ensure(bytes.len() == HEADER_LEN, CUT).and_then(|()| ChunkHeader::parse(&bytes));
        let header = header.and_then(|header| self.chain.follow(&header).map(|()| header));
        header.map_err(|error| Error::from(error).at(offset))
    }

    fn read_chunk(&mut self, header: ChunkHeader) -> Result<()> {
        self.body.clear();
        read_up_to(&mut self.input, header.stored as usize, &mut self.body)?;
        ensure(self.body.len() == header.stored as usize, CUT)?;
        if header.kind == Kind::INDEX {
            self.upcoming = None;
            return self.check_end(&header);
        }
        let has_room = self.index.len() < MAX_CHUNKS * section::INDEX_ENTRY_LEN;
        ensure(has_room, "the shard has too many chunks")?;
        section::push_index_entry(&mut self.index, &header);
        self.upcoming = Some(self.read_header()?);
        match header.kind {
            Kind::METADATA => {
                self.metadata = Metadata::parse(&section::decode(&header, &self.body)?)?
            }
            Kind::DICTIONARY => {
                self.dictionary =
                    Some(codec::load_dictionary(&section::decode(&header, &self.body)?)?);
            }
            kind if kind.holds_records() => self.decode(&header)?,
            _ => section::verify(&header, &self.body)?,
        }
        Ok(())
    }

    /// Keeps the records before the first that fails.
    fn decode(&mut self, header: &ChunkHeader) -> Result<()> {
        let body = Body::new(header, self.dictionary.as_ref(), self.body[..].into());
        let outcome =
            Scratch::with(|scratch| body.decode(0..header.count, &mut self.batch, scratch));
        let intact = self.batch.spans.iter().take_while(|span| !span.is_lost()).count();
        self.batch.spans.truncate(intact);
        outcome?.failure.map_or(Ok(()), |cause| Err(DecodeError::Damaged(cause).into()))
    }

    fn check_end(&mut self, header: &ChunkHeader) -> Result<()> {
        ensure(
            *section::decode(header, &self.body)? == *self.index,
            "the index lists other chunks",
        )?;
        let mut rest = Vec::new();
        read_up_to(&mut self.input, FOOTER_LEN + 1, &mut rest)?;
        let expected = Footer::after(header, self.chain.version);
        let checked = Footer::parse(&rest[..rest.len().min(FOOTER_LEN)]).and_then(|footer| {
            ensure(footer == expected, "the footer comes from another shard")?;
            ensure(rest.len() == FOOTER_LEN, "more bytes follow the end of the shard")
        });
        checked.map_err(|error| Error::from(error).at(header.end()))
    }
}

const CUT: &str = "no footer: the shard is cut off or unfinished";

/// Memory grows with the bytes that arrive, not with the `count` that a header claims.
fn read_up_to(input: &mut impl Read, count: usize, out: &mut Vec<u8>) -> Result<()> {
    input.take(count as u64).read_to_end(out).map(drop).map_err(|error| Error::io("read", error))
}

/// Yields each record as an owned vector. It ends after the first error.
impl<R: Read> Iterator for StreamReader<R> {
    type Item = Result<Vec<u8>>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.yielded_error {
            return None;
        }
        let next = self.next_record().and_then(|record| Ok(record.map(try_to_vec).transpose()?));
        self.yielded_error = next.is_err();
        next.transpose()
    }
}
