//! One shard file. `write` makes one, `read` opens a sound one and reads its records, and `recover`
//! opens one that may be damaged. `checked_bytes` reads the file as it is stored, for a copy. Nothing
//! here knows of manifests on disk or of other shards.

pub(crate) mod checked_bytes;
pub(crate) mod read;
pub(crate) mod recover;
pub(crate) mod write;

use self::read::{Opening, Shard};
use crate::error::Result;
use crate::storage::location::OpenFile;

impl Shard {
    pub(crate) fn open(file: &OpenFile, opening: Opening) -> Result<Self> {
        // Recovery takes a request for each chunk, so a remote shard gets it only when needed.
        if opening.tolerant && (opening.thorough || !file.remote) {
            return recover::open(file, opening);
        }
        match Self::open_sound(file, opening) {
            Err(error) if opening.tolerant && error.is_corrupt() => recover::open(file, opening),
            result => result,
        }
    }
}
