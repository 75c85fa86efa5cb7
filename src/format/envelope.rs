//! The fixed header and footer of a shard file.

use super::chunk::ChunkHeader;
use super::{DecodeError, array_at, ensure};

pub(crate) const MAGIC: [u8; 8] = *b"\x89RCS\r\n\x1a\n";
const END_MAGIC: [u8; 8] = *b"\x89END\r\n\x1a\n";
pub(crate) const HEADER_LEN: usize = 24;
pub(crate) const FOOTER_LEN: usize = 48;
const LATEST_VERSION: u32 = 2;
/// No feature bit is assigned.
const FEATURES: u64 = 0;

pub(crate) fn header(version: u32) -> [u8; HEADER_LEN] {
    let fields = [&MAGIC[..], &version.to_le_bytes(), &FEATURES.to_le_bytes()].concat();
    array_at(&with_crc(fields), 0)
}

/// The value that the first chunk header has in `link`, in any version.
pub(crate) fn first_link() -> u32 {
    u32::from_le_bytes(array_at(&header(1), HEADER_LEN - 4))
}

/// Checks the header at the start of `bytes`.
pub(crate) fn check_header(bytes: &[u8]) -> Result<(), DecodeError> {
    let header =
        bytes.get(..HEADER_LEN).ok_or(DecodeError::Damaged("the file header is cut off"))?;
    ensure(header.starts_with(&MAGIC) && crc_holds(header), "the file header is damaged")?;
    check_version(&header[8..]).map(drop)
}

fn check_version(bytes: &[u8]) -> Result<u32, DecodeError> {
    let version = u32::from_le_bytes(array_at(bytes, 0));
    if !(1..=LATEST_VERSION).contains(&version) {
        Err(DecodeError::Newer("format version"))
    } else if u64::from_le_bytes(array_at(bytes, 4)) != FEATURES {
        Err(DecodeError::Newer("required feature"))
    } else {
        Ok(version)
    }
}

fn with_crc(mut fields: Vec<u8>) -> Vec<u8> {
    fields.extend(crc32fast::hash(&fields).to_le_bytes());
    fields
}

fn crc_holds(bytes: &[u8]) -> bool {
    let (fields, crc) = bytes.split_at(bytes.len() - 4);
    crc32fast::hash(fields).to_le_bytes() == crc
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Footer {
    pub index_offset: u64,
    pub identity: u128,
    /// The lowest version of the format that has all the shard's chunks.
    pub version: u32,
}

impl Footer {
    /// The footer that follows this `index`.
    pub(crate) fn after(index: &ChunkHeader, version: u32) -> Self {
        Self { index_offset: index.offset, identity: index.digest, version }
    }

    pub(crate) fn to_bytes(self) -> Vec<u8> {
        let fields = [
            &self.index_offset.to_le_bytes()[..],
            &self.identity.to_le_bytes(),
            &self.version.to_le_bytes(),
            &FEATURES.to_le_bytes(),
        ];
        [&with_crc(fields.concat())[..], &END_MAGIC].concat()
    }

    /// Parses the footer at the end of `bytes`.
    pub(crate) fn parse(bytes: &[u8]) -> Result<Self, DecodeError> {
        const MISSING: &str = "no footer: the shard is cut off, unfinished or damaged at its end";
        let footer = bytes.last_chunk::<FOOTER_LEN>().filter(|f| f.ends_with(&END_MAGIC));
        let footer = footer.ok_or(DecodeError::Damaged(MISSING))?;
        ensure(crc_holds(&footer[..40]), "the footer is damaged")?;
        Ok(Self {
            version: check_version(&footer[24..])?,
            index_offset: u64::from_le_bytes(array_at(footer, 0)),
            identity: u128::from_le_bytes(array_at(footer, 8)),
        })
    }
}
