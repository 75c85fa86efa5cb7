//! The note that a delete or a copy stores before it publishes. It says what must be done afterwards,
//! so that a later run can finish that.

use serde::{Deserialize, Serialize};

use super::checkpoint::SideFile;
use super::hash::Digest;

pub(crate) const CLEANUP_PREFIX: &str = ".recshard-cleanup-";

#[derive(Serialize, Deserialize)]
pub(crate) struct CleanupNote {
    /// The fingerprint of the manifest that is to be replaced. The work is due once that has changed.
    pub base: Option<Digest>,
    /// What to remove from the folder, unless the manifest lists it.
    pub files: Vec<String>,
    /// `None` in the note of a copy.
    pub deletion: Option<Deletion>,
}

/// What a delete has done, and which side files it must renew.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Deletion {
    /// The hash of the caller's description of the records, by which a repeat is recognised.
    pub request: Option<Digest>,
    pub matched: u64,
    /// The share of the parity, in hundredths of a percent.
    pub parity: Option<u32>,
    /// The fields that have an index of each kind.
    pub lengths: Vec<String>,
    pub keys: Vec<String>,
}

impl SideFile for CleanupNote {
    const KIND: &str = "cleanup";
}

#[test]
fn the_golden_note_is_read_and_written_alike() {
    let bytes = include_bytes!("../../testdata/cleanup-v1/note");
    let note = CleanupNote::parse(bytes).unwrap();
    assert_eq!(note.to_bytes(), bytes);
    assert_eq!(note.files[0], "data-00001-of-00002.recs");
    let Deletion { matched, parity, lengths, keys, .. } = note.deletion.unwrap();
    assert_eq!((matched, parity), (1, Some(1000)));
    assert_eq!([lengths, keys], [["text"], ["id"]]);
}
