//! Chunks that hold one block of bytes instead of records: metadata, dictionary and index.

use std::collections::BTreeMap;

use super::chunk::{Chain, ChunkHeader, HEADER_LEN, Kind, MARKER};
use super::codec::{Codec, Compression, Compressor, Decompressor};
use super::encoding::Encoding;
use super::hash::{hash64, hash128};
use super::{DecodeError, ensure};
use crate::support::buffer::Buffer;

/// An encoded section that has no place in a shard yet.
#[derive(Clone, Debug)]
pub(crate) struct Section {
    pub header: ChunkHeader,
    pub body: Vec<u8>,
}

impl Section {
    pub(crate) fn new(kind: Kind, plain: &[u8], compression: Compression) -> Self {
        let mut compressor = Compressor::new(compression, None);
        let codec = compressor.codec();
        let (codec, body) = compressor.shrink(plain).map_or((Codec::NONE, plain), |b| (codec, b));
        let header = ChunkHeader {
            kind,
            codec,
            stored: body.len() as u32,
            decoded: plain.len() as u32,
            body_hash: hash64(0, body),
            digest: hash128(plain),
            ..ChunkHeader::default()
        };
        Self { header, body: body.to_vec() }
    }
}

fn damaged(kind: Kind) -> &'static str {
    match kind {
        Kind::METADATA => "a copy of the metadata is damaged",
        Kind::DICTIONARY => "a copy of the dictionary is damaged",
        Kind::INDEX => "the index is damaged",
        _ => "a skippable chunk is damaged",
    }
}

/// Checks a stored body without decoding it.
pub(crate) fn verify(header: &ChunkHeader, body: &[u8]) -> Result<(), DecodeError> {
    ensure(hash64(0, body) == header.body_hash, damaged(header.kind))
}

pub(crate) fn decode(header: &ChunkHeader, body: &[u8]) -> Result<Buffer, DecodeError> {
    verify(header, body)?;
    let (mut plain, size) = (Buffer::default(), header.decoded as usize);
    Decompressor::default().expand(header.codec, None, body, (size, size), &mut plain)?;
    ensure(hash128(&plain) == header.digest, damaged(header.kind))?;
    Ok(plain)
}

const ENCODING: &str = "encoding";
const USER_PREFIX: &str = "user.";

/// A shard's metadata, which is stored as a postcard map from names to bytes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Metadata {
    pub encoding: Encoding,
    pub user: BTreeMap<String, Vec<u8>>,
}

impl Metadata {
    pub(crate) fn to_bytes(&self) -> Vec<u8> {
        let user = self.user.iter().map(|(key, value)| (format!("{USER_PREFIX}{key}"), &value[..]));
        let mut map: BTreeMap<String, &[u8]> = user.collect();
        map.insert(ENCODING.to_owned(), self.encoding.name().as_bytes());
        postcard::to_stdvec(&map).expect("a map of strings and bytes always serialises")
    }

    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, DecodeError> {
        const MALFORMED: DecodeError = DecodeError::Damaged("the metadata is malformed");
        let map: BTreeMap<&str, &[u8]> = postcard::from_bytes(bytes).or(Err(MALFORMED))?;
        let name = str::from_utf8(map.get(ENCODING).ok_or(MALFORMED)?).or(Err(MALFORMED))?;
        let user = map.iter().filter_map(|(key, value)| {
            Some((key.strip_prefix(USER_PREFIX)?.to_owned(), value.to_vec()))
        });
        Ok(Self {
            encoding: Encoding::from_name(name).ok_or(DecodeError::Newer("record encoding"))?,
            user: user.collect(),
        })
    }
}

/// An entry leaves out the marker, so that a search for chunks never stops in the index.
pub(crate) const INDEX_ENTRY_LEN: usize = HEADER_LEN - MARKER.len();

pub(crate) fn push_index_entry(index: &mut Vec<u8>, header: &ChunkHeader) {
    index.extend_from_slice(&header.to_bytes()[MARKER.len()..]);
}

/// A verified index: a copy of every chunk header before it. Its entries and its own header form
/// one unbroken chain.
#[derive(Clone, Debug)]
pub(crate) struct Index {
    pub header: ChunkHeader,
    pub entries: Vec<ChunkHeader>,
}

impl Index {
    pub(crate) fn parse(header: ChunkHeader, body: &[u8]) -> Result<Self, DecodeError> {
        let shaped = header.kind == Kind::INDEX && body.len().is_multiple_of(INDEX_ENTRY_LEN);
        ensure(shaped, "the index is damaged")?;
        let mut chain = Chain::new();
        let mut bytes = ChunkHeader::default().to_bytes();
        let mut entries = Vec::with_capacity(body.len() / INDEX_ENTRY_LEN);
        for entry in decode(&header, body)?.chunks_exact(INDEX_ENTRY_LEN) {
            bytes[MARKER.len()..].copy_from_slice(entry);
            let entry = ChunkHeader::parse(&bytes)?;
            ensure(entry.kind != Kind::INDEX, "the index lists another index")?;
            chain.follow(&entry)?;
            entries.push(entry);
        }
        chain.follow(&header)?;
        Ok(Self { header, entries })
    }

    pub(crate) fn identity(&self) -> u128 {
        self.header.digest
    }
}
