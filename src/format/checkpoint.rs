//! The side files from which a writer learns how far an earlier one came: the checkpoint and the
//! receipt of a run that can resume, and the note of an unfinished append.

use std::ops::Range;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::fields::schema::Summary;
use super::hash::Digest;
use super::manifest::ShardInfo;
use super::{DecodeError, ensure};

const VERSION: &str = "1";

/// The names and values of all that decides a run's bytes, such as its inputs and options.
pub type Request = Vec<(String, String)>;

/// All that the bytes after the end of a shard depend on.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    /// The fingerprint of the manifest that was there when the run began.
    pub base: Option<Digest>,
    pub request: Request,
    /// What the names of the shards of each attempt start with.
    pub stems: Vec<String>,
    pub shards: Vec<ShardInfo>,
    /// How many records the run writes in all, if it has counted them.
    pub total: Option<u64>,
    /// The contents of the shards' metadata section.
    pub metadata: Vec<u8>,
    pub dictionary: Option<Vec<u8>>,
    /// The fields of the records in `shards`.
    pub summary: Option<Summary>,
    /// Where the caller was in its inputs.
    pub reader: serde_json::Value,
}

/// Says which shards a run was about to publish. The run is finished if the manifest lists them.
#[derive(Serialize, Deserialize)]
pub(crate) struct RunReceipt {
    pub base: Option<Digest>,
    pub shards: Vec<ShardInfo>,
    pub reader: serde_json::Value,
}

/// Says what an append was about to publish. It is deleted once the append has finished.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct AppendNote {
    /// The fingerprint of the first dataset's manifest before the append.
    pub base: Option<Digest>,
    /// The datasets in the order of their paths. The note is in the folder of the first.
    pub datasets: Vec<Extension>,
}

/// The records that an append adds to one dataset, and where in its manifest they start.
#[derive(Serialize, Deserialize)]
pub(crate) struct Extension {
    pub first_shard: usize,
    pub contents: Contents,
    /// What each delete since has left of them, or was about to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reduced: Vec<Contents>,
}

impl Extension {
    /// The places of its shards among those `listed`, if it was published.
    pub(crate) fn find_in(&self, listed: &[ShardInfo]) -> Option<Range<usize>> {
        let mut versions = [&self.contents].into_iter().chain(&self.reduced);
        versions.find_map(|&contents| self.find_contents(listed, contents))
    }

    fn find_contents(&self, listed: &[ShardInfo], contents: Contents) -> Option<Range<usize>> {
        let mut records = 0;
        let last = listed.get(self.first_shard..)?.iter().position(|shard| {
            records += shard.records;
            records >= contents.records
        })?;
        let range = self.first_shard..self.first_shard + last + 1;
        (Contents::of(&listed[range.clone()]) == contents).then_some(range)
    }
}

/// Identifies some records, whatever their order, compression and division into shards.
#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Contents {
    pub records: u64,
    pub digest: Digest,
}

impl Contents {
    pub(crate) fn of<'a>(shards: impl IntoIterator<Item = &'a ShardInfo>) -> Self {
        let add = |sum: Self, shard: &ShardInfo| Self {
            records: sum.records.saturating_add(shard.records),
            digest: sum.digest + shard.digest,
        };
        shards.into_iter().fold(Self { records: 0, digest: Digest::default() }, add)
    }
}

/// One of the three files. Its lines are its kind and version, its JSON, and a checksum.
pub(crate) trait SideFile: Serialize + DeserializeOwned {
    const KIND: &str;

    fn to_bytes(&self) -> Vec<u8> {
        let json = serde_json::to_string(self).expect("plain fields always serialise");
        let covered = format!("recshard {} {VERSION}\n{json}\n", Self::KIND);
        format!("{covered}{}\n", Digest::of(covered.as_bytes())).into_bytes()
    }

    fn parse(bytes: &[u8]) -> Result<Self, DecodeError> {
        const DAMAGED: &str = "the file is damaged";
        let (covered, sum) = bytes.split_last_chunk::<33>().ok_or(DecodeError::Damaged(DAMAGED))?;
        ensure(format!("{}\n", Digest::of(covered)).as_bytes() == sum, DAMAGED)?;
        let rest = covered.strip_prefix(format!("recshard {} ", Self::KIND).as_bytes());
        let rest = rest.ok_or(DecodeError::Damaged(DAMAGED))?;
        let json = rest.strip_prefix(format!("{VERSION}\n").as_bytes());
        serde_json::from_slice(json.ok_or(DecodeError::Newer("version of this side file"))?)
            .or(Err(DecodeError::Damaged(DAMAGED)))
    }
}

impl SideFile for Checkpoint {
    const KIND: &str = "checkpoint";
}

impl SideFile for RunReceipt {
    const KIND: &str = "receipt";
}

impl SideFile for AppendNote {
    const KIND: &str = "append";
}

impl Checkpoint {
    pub(crate) fn records(&self) -> u64 {
        self.shards.iter().map(|shard| shard.records).fold(0, u64::saturating_add)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const CHECKPOINT: &[u8] = include_bytes!("../../testdata/resume-v1/checkpoint");
    const RECEIPT: &[u8] = include_bytes!("../../testdata/resume-v1/receipt");

    #[test]
    fn the_golden_files_are_read_and_written_alike() {
        let checkpoint = Checkpoint::parse(CHECKPOINT).unwrap();
        assert_eq!(checkpoint.to_bytes(), CHECKPOINT);
        assert_eq!((checkpoint.records(), checkpoint.total), (2, Some(4)));
        let fields = checkpoint.summary.unwrap().finish().unwrap();
        assert_eq!((fields[0].name.as_str(), fields[0].count), ("id", 2));
        let receipt = RunReceipt::parse(RECEIPT).unwrap();
        assert_eq!(receipt.to_bytes(), RECEIPT);
        assert_eq!(receipt.shards[1].name, "data-00001-of-00002.recs");
    }

    #[test]
    fn the_golden_note_of_an_append_finds_the_shards_that_it_describes() {
        let bytes = include_bytes!("../../testdata/append-v1/note");
        let note = AppendNote::parse(bytes).unwrap();
        assert_eq!(note.to_bytes(), bytes);
        let shard = |record: &str| ShardInfo {
            records: 1,
            digest: Digest::of(record.as_bytes()),
            ..ShardInfo::default()
        };
        let find = |records: [&str; 4]| note.datasets[0].find_in(&records.map(shard));
        assert_eq!(find(["old", "a", "b", "later"]), Some(1..3));
        assert_eq!(find(["old", "other", "a", "b"]), None);
    }

    #[test]
    fn every_changed_byte_and_every_cut_is_damage() {
        for place in 0..RECEIPT.len() {
            let mut bytes = RECEIPT.to_vec();
            bytes[place] ^= 1;
            for bytes in [&bytes[..], &RECEIPT[..place]] {
                assert!(matches!(RunReceipt::parse(bytes), Err(DecodeError::Damaged(_))));
            }
        }
    }

    #[test]
    fn a_later_version_is_not_damage() {
        let covered = "recshard receipt 2\n{}\n";
        let file = format!("{covered}{}\n", Digest::of(covered.as_bytes()));
        assert!(matches!(RunReceipt::parse(file.as_bytes()), Err(DecodeError::Newer(_))));
    }
}
