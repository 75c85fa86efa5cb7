//! Opens a stored dataset, and reads its records by number or by range. The catalog holds the
//! manifest and opens shards on first use. The public `Dataset` is in `view/`.

pub(crate) mod catalog;
pub(crate) mod discover;
mod get;
pub(crate) mod key_file;
mod length_column;
pub(crate) mod length_file;
pub(crate) mod lengths;
pub(crate) mod mapped_copy;
pub(crate) mod open;
pub(crate) mod side_file;
mod source;

use std::collections::BTreeMap;
use std::sync::Arc;

use self::catalog::Catalog;
use crate::error::Result;
use crate::format::codec::Codec;
use crate::format::encoding::Encoding;
use crate::format::fields::Field;
use crate::format::hash::Digest;
use crate::format::layout::Layout;
use crate::format::manifest::ShardInfo;
use crate::pipeline::source::{Input, Locality};

/// What a shard's index says of one chunk of records.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ChunkInfo {
    /// Where it starts in the shard file.
    pub offset: u64,
    /// The number, in the dataset, of its first record.
    pub first_record: u64,
    /// How many records it holds.
    pub records: u64,
    /// Its size in the file.
    pub bytes: u64,
    /// The size of its records, decoded.
    pub record_bytes: u64,
    /// `none`, `snappy` or `zstd`.
    pub codec: &'static str,
    /// Whether it is compressed with the shard's dictionary.
    pub dictionary: bool,
    /// `direct`, `solid` or `packed`.
    pub layout: &'static str,
    /// Whether its layout is solid.
    pub solid: bool,
}

/// The records of a dataset's folder or of some shard files. A clone shares the open shards.
#[derive(Clone)]
pub(crate) struct StoredDataset {
    pub(crate) catalog: Arc<Catalog>,
}

impl StoredDataset {
    pub(crate) fn of(catalog: Catalog) -> Self {
        Self { catalog: Arc::new(catalog) }
    }

    /// The number of records, which includes any that are lost.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.catalog.ranges.total()
    }

    pub(crate) fn input(&self) -> Input {
        let policy = self.catalog.policy();
        Input {
            source: Arc::new(self.clone()),
            len: self.len(),
            record_size: self.catalog.record_size,
            locality: Locality::Contiguous,
            policy,
            checks: policy.scan_checks(),
            is_whole_dataset: true,
            open_ends: self.catalog.open_ends.clone(),
        }
    }

    pub(crate) fn encoding(&self) -> Encoding {
        self.catalog.manifest.encoding
    }

    pub(crate) fn fields(&self) -> Option<&[Field]> {
        self.catalog.manifest.fields.as_deref()
    }

    pub(crate) fn shards(&self) -> &[ShardInfo] {
        &self.catalog.manifest.shards
    }

    pub(crate) fn digest(&self) -> Digest {
        self.shards().iter().map(|shard| shard.digest).sum()
    }

    pub(crate) fn metadata(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        for place in 0..self.shards().len() {
            if let Some(metadata) = &self.catalog.shard(place)?.metadata {
                return Ok(metadata.user.clone());
            }
        }
        Ok(BTreeMap::new())
    }

    pub(crate) fn chunks(&self, place: usize) -> Result<Vec<ChunkInfo>> {
        let shard = self.catalog.first_of(place..self.shards().len())?;
        let headers =
            shard.chunks.iter().filter(|chunk| chunk.lost().is_none()).map(|chunk| chunk.header);
        let chunks = headers.map(|header| ChunkInfo {
            offset: header.offset,
            first_record: shard.base + header.first,
            records: header.count.into(),
            bytes: header.len(),
            record_bytes: header.decoded.into(),
            codec: header.codec.name(),
            dictionary: header.codec == Codec::ZSTD_DICTIONARY,
            layout: header.layout().map_or("", Layout::name),
            solid: header.is_solid(),
        });
        Ok(chunks.collect())
    }
}
