//! Puts one shard back, once the rebuilt file has passed every check.

use std::io::{self, Seek, Write};

use super::held_folder::HeldFolder;
use super::progress::Progress;
use crate::error::{Error, Result};
use crate::parity::healed::Healed;
use crate::storage::file::PrivateFile;
use crate::storage::location::{Access, OpenFile};
use crate::storage::replacement::Replacement;
use crate::support::pool::map_in_parallel;

const PIECE_SIZE: u64 = 1 << 20;

/// Writes all of `file` to `out`, reading it on several threads.
pub(super) fn copy(
    file: &OpenFile,
    out: &mut dyn Write,
    threads: usize,
    progress: &mut Progress,
) -> Result<()> {
    let mut starts = (0..file.size()).step_by(PIECE_SIZE as usize).peekable();
    while starts.peek().is_some() {
        let some = Vec::from_iter(starts.by_ref().take((8 * threads).min(32)));
        for piece in map_in_parallel(&some, threads, |&start| file.fetch(start..start + PIECE_SIZE))
        {
            let piece = piece?;
            out.write_all(&piece).map_err(|error| Error::io("write", error).in_file(&file.name))?;
            progress.advance(piece.len() as u64)?;
        }
    }
    Ok(())
}

impl HeldFolder {
    /// Returns whether the shard could be restored.
    pub(super) fn restore_shard(
        &self,
        healed: Healed,
        threads: usize,
        progress: &mut Progress,
    ) -> Result<bool> {
        let (set, shard) = (healed.set.clone(), healed.shard);
        let (listed, threads) = (&set.shards[shard], set.threads(threads));
        let healed = OpenFile::new(self.location.join(&listed.name), healed);
        let mut replacement = Replacement::create(self.location.join(&listed.name))?;
        if let Some(partial) = replacement.partial.clone() {
            copy(&healed, &mut replacement, threads, progress)?;
            replacement.close()?;
            if !self.options.is_exactly(partial.open(&Access::default(), None)?, listed, drop)? {
                return Ok(false);
            }
        } else {
            let mut file = self.temporary_file()?;
            copy(&healed, &mut file, threads, progress)?;
            let failed = |error| Error::io("upload", error).in_file(&healed.name);
            let local = PrivateFile { file: file.try_clone().map_err(failed)?, size: listed.bytes };
            if !self.options.is_exactly(OpenFile::new(&healed.name, local), listed, drop)? {
                return Ok(false);
            }
            file.rewind().and_then(|()| io::copy(&mut file, &mut replacement)).map_err(failed)?;
            self.check_unchanged()?;
        }
        set.files.close(set.layout.header.shards().start + shard, listed);
        replacement.install().map(|()| true)
    }
}
