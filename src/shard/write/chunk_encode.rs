//! Turns the records of one chunk into its body. This is the work that runs in parallel.

use std::sync::Arc;

use crate::format::chunk::{ChunkHeader, HEADER_LEN, Kind};
use crate::format::codec::{Codec, Compression, Compressor, EncodingDictionary};
use crate::format::hash::{hash64, hash128};
use crate::format::packed::pack::PackedBody;
use crate::format::{direct, solid};
use crate::support::buffer::NoMemory;
use crate::support::pool::Task;

/// This many records show how large a direct chunk would be.
const SAMPLED_RECORDS: usize = 16;
/// This many bytes of records show how well they could compress with a dictionary.
const SAMPLED_SIZE: usize = 128 << 10;
/// A compressed record of a direct chunk takes at least this many bytes besides its contents.
const DIRECT_OVERHEAD: usize = 12;

/// How every chunk of one writer is encoded.
pub(super) struct ChunkEncoding {
    pub compression: Compression,
    pub solid: bool,
    /// Whether a chunk is packed if that makes it smaller.
    pub may_pack: bool,
    pub dictionary: Option<EncodingDictionary>,
}

/// A chunk on its way to a file. Its body does not depend on its place, so the shard that it
/// joins can be chosen afterwards. Its buffers are reused.
#[derive(Default)]
pub(crate) struct PendingChunk {
    pub records: Vec<u8>,
    /// Where each record ends in `records`.
    pub ends: Vec<u32>,
    /// The shard ends after this chunk, which may then be empty.
    pub ends_shard: bool,
    pub(super) encoding: Option<Arc<ChunkEncoding>>,
    pub header: ChunkHeader,
    /// Set if the chunk could not be encoded.
    pub(super) failure: Option<NoMemory>,
    /// Room for the header, then the table of a direct chunk.
    head: Vec<u8>,
    hashes: Vec<u32>,
    compressed: Vec<u8>,
    /// The whole body, if the chunk is packed.
    packed: Option<PackedBody>,
}

impl PendingChunk {
    pub(crate) fn each_record(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        each_record(&self.records, &self.ends)
    }

    pub(super) fn clear(&mut self) {
        self.records.clear();
        self.ends.clear();
        self.ends_shard = false;
    }

    /// The bytes of the chunk, once `header` has its place and its CRC.
    pub(super) fn stored_bytes(&mut self) -> [&[u8]; 2] {
        let (header, table) = self.head.split_at_mut(HEADER_LEN);
        header.copy_from_slice(&self.header.to_bytes());
        match &mut self.packed {
            Some(body) => body.seal(&self.header),
            None => direct::seal_table(&self.header, table, &self.hashes),
        }
        [&self.head, self.payload()]
    }

    fn payload(&self) -> &[u8] {
        match &self.packed {
            Some(body) => &body.bytes,
            None if self.header.codec == Codec::NONE => &self.records,
            None => &self.compressed,
        }
    }

    /// Whether packing beats what any dictionary could do for a direct chunk. Records gain no more from
    /// a dictionary than from being compressed together.
    pub(super) fn packs_best(&self, compressor: &mut Compressor) -> bool {
        PackedBody::of(self.each_record(), self.records.len(), compressor).is_some_and(|body| {
            let sample = &self.records[..self.records.len().min(SAMPLED_SIZE)];
            let share =
                compressor.shrink(sample).unwrap_or(sample).len() as f64 / sample.len() as f64;
            let contents = share * self.records.len() as f64;
            body.bytes.len() <= contents as usize + DIRECT_OVERHEAD * self.ends.len()
        })
    }

    /// About how large the body of a direct chunk would be.
    fn estimate_direct(&self, compressor: &mut Compressor) -> usize {
        let (count, mut sample) = (self.ends.len(), Vec::new());
        let records = self.each_record().step_by(count.div_ceil(SAMPLED_RECORDS));
        let sampled = records.len();
        for record in records {
            direct::push_compressed(&mut sample, record, compressor);
            direct::push_entry(&mut sample, 0);
        }
        (sample.len() as u64 * count as u64 / sampled as u64) as usize
    }

    /// Encodes the records in the layout that was asked for, or packed if that is smaller.
    fn encode(&mut self, encoding: &ChunkEncoding, compressors: &mut Compressors) {
        let Compressors { for_records, for_schemas } = compressors;
        let packed = for_schemas.as_mut().and_then(|compressor| {
            let body = PackedBody::of(self.each_record(), self.records.len(), compressor)?;
            Some((body, compressor.codec()))
        });
        if encoding.solid {
            self.encode_solid(for_records);
        }
        let packed = packed.filter(|(body, _)| {
            body.bytes.len()
                < if encoding.solid {
                    self.payload().len()
                } else {
                    self.estimate_direct(for_records)
                }
        });
        if let Some((body, codec)) = packed {
            (self.header.kind, self.header.codec) = (Kind::PACKED, codec);
            self.header.body_hash = body.hash;
            self.packed = Some(body);
        } else if !encoding.solid {
            self.encode_direct(for_records);
        }
    }

    /// Sets aside all the large buffers that encoding needs. A length takes at most five bytes.
    fn reserve(&mut self, solid: bool, compressor: &mut Compressor) -> Result<(), NoMemory> {
        let lengths = 5 * self.ends.len();
        let size = self.records.len() + lengths;
        if solid {
            self.records.try_reserve_exact(lengths).or(Err(NoMemory(size)))?;
        }
        if compressor.codec() != Codec::NONE {
            self.compressed.try_reserve(size).or(Err(NoMemory(size)))?;
        }
        compressor.reserve(size)
    }

    fn encode_direct(&mut self, compressor: &mut Compressor) {
        (self.header.kind, self.header.codec) = (Kind::DIRECT, compressor.codec());
        if self.header.codec == Codec::NONE {
            self.ends.iter().for_each(|&end| direct::push_entry(&mut self.head, end as usize));
        } else {
            for record in each_record(&self.records, &self.ends) {
                direct::push_compressed(&mut self.compressed, record, compressor);
                direct::push_entry(&mut self.head, self.compressed.len());
            }
        }
        self.header.body_hash = direct::body_hash(&self.head[HEADER_LEN..], self.payload());
    }

    fn encode_solid(&mut self, compressor: &mut Compressor) {
        self.header.kind = Kind::SOLID;
        let mut start = 0;
        for &end in &self.ends {
            solid::push_length(&mut self.records, (end - start) as usize);
            start = end;
        }
        let codec = compressor.codec();
        if let Some(shrunk) = compressor.shrink(&self.records) {
            self.compressed.extend_from_slice(shrunk);
            self.header.codec = codec;
        }
        self.header.body_hash = hash64(0, self.payload());
    }
}

fn each_record<'a>(records: &'a [u8], ends: &'a [u32]) -> impl ExactSizeIterator<Item = &'a [u8]> {
    let start = |at: usize| at.checked_sub(1).map_or(0, |before| ends[before] as usize);
    (0..ends.len()).map(move |at| &records[start(at)..ends[at] as usize])
}

/// What a thread keeps from one chunk to the next.
pub(crate) struct Compressors {
    for_records: Compressor,
    /// It has no dictionary, and is there only if chunks may be packed.
    for_schemas: Option<Compressor>,
}

impl Task for PendingChunk {
    type State = Option<Compressors>;

    fn run(&mut self, compressors: &mut Option<Compressors>) {
        let Some(encoding) = self.encoding.take() else { return };
        let compressors = compressors.get_or_insert_with(|| Compressors {
            for_records: Compressor::new(encoding.compression, encoding.dictionary.as_ref()),
            for_schemas: encoding.may_pack.then(|| Compressor::new(encoding.compression, None)),
        });
        let mut digest = 0_u128;
        self.hashes.clear();
        self.hashes.extend(each_record(&self.records, &self.ends).map(|record| {
            let hash = hash128(record);
            digest = digest.wrapping_add(hash);
            hash as u32
        }));
        self.header = ChunkHeader {
            count: self.ends.len() as u32,
            decoded: self.records.len() as u32,
            digest,
            ..ChunkHeader::default()
        };
        self.compressed.clear();
        self.packed = None;
        self.failure = self.reserve(encoding.solid, &mut compressors.for_records).err();
        if self.failure.is_some() {
            return;
        }
        self.head.clear();
        self.head.resize(HEADER_LEN, 0);
        self.encode(&encoding, compressors);
        self.header.stored = (self.head.len() - HEADER_LEN + self.payload().len()) as u32;
    }
}
