//! Adds parity to a sound dataset.

use std::path::Path;
use std::sync::Arc;

use super::held_folder::HeldFolder;
use super::progress::Progress;
use super::protection::Protection;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::manifest::ShardInfo;
use crate::format::parity::Header;
use crate::parity::discover::Parity;
use crate::parity::plan;
use crate::parity::set::Set;
use crate::parity::share::ParityShare;
use crate::parity::update::ALL_PARTS;
use crate::storage::location::Access;

const NOT_PROTECTED: &str = "a damaged dataset cannot be protected; put the file back from a copy, \
                             or save what is intact with `recshard repair`";

impl OpenOptions {
    /// Stores parity of this `share` in side files in the dataset's folder. Any one file of at most
    /// that share of the dataset can then be lost, and so can scattered damage well below it.
    /// `progress` gets the bytes done and the bytes in all.
    ///
    /// Damage is an error. After an append only the new shards are read, unless the promise or the
    /// cost needs all of them. A run that stops midway loses nothing, and can be repeated.
    ///
    /// ```
    /// use recshard::{OpenOptions, WriteOptions};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let path = folder.path().join("numbers");
    /// let mut writer = WriteOptions::new().shards(12).create(&path)?;
    /// (0..1200_u32).try_for_each(|number| writer.write(number.to_le_bytes()))?;
    /// let shards = writer.finish()?;
    /// let options = OpenOptions::new();
    /// options.protect(&path, "10%".parse()?, |_, _| {})?;
    ///
    /// std::fs::remove_file(path.join(&shards[0].name))?;
    /// assert_eq!(options.open(&path)?.get(7)?, 7_u32.to_le_bytes());
    /// assert_eq!(options.restore(&path, |_, _| {})?.restored.len(), 1);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn protect(
        &self,
        path: impl AsRef<Path>,
        share: ParityShare,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Protection> {
        let folder = HeldFolder::hold(self, path.as_ref())?;
        let parity = folder.find_parity()?;
        match &folder.manifest {
            Err(fault) if parity.manifest_copy()?.is_ok() => Err(fault.clone().restorable()),
            _ => folder.protect(&parity, share, &mut Progress::new(&mut progress, &self.cancel)),
        }
    }
}

fn size(shards: &[ShardInfo]) -> u64 {
    shards.iter().map(|shard| shard.bytes).sum()
}

impl HeldFolder {
    pub(super) fn protect(
        &self,
        parity: &Parity,
        share: ParityShare,
        progress: &mut Progress,
    ) -> Result<Protection> {
        let (manifest, threads) = (self.manifest.clone()?, self.open()?.catalog.threads());
        let stored = self.stored.as_deref().unwrap_or_default();
        let (template, packed) = Header::for_manifest(stored, share.0)?;
        let (existing, packed) = (parity.sets_of(&manifest), Arc::<[u8]>::from(packed));
        let headers = Vec::from_iter(existing.iter().map(|set| set.layout.header));
        let (mut sets, mut work) = (Vec::new(), Vec::new());
        for header in plan::sets(&headers, &manifest.shards, template) {
            let (set, parts) = match existing.iter().find(|set| set.layout.header == header) {
                Some(set) => {
                    let damaged = set.damaged_parts(threads, &self.options.cancel)?;
                    (Arc::clone(set), damaged.into_iter().map(|(part, _)| part).collect())
                }
                None => {
                    let set = Set::new(header, (&manifest, Arc::clone(&packed)), &parity.files)?;
                    (Arc::new(set), ALL_PARTS.to_vec())
                }
            };
            if !parts.is_empty() {
                progress.expect(size(&set.shards));
                work.push((Arc::clone(&set), parts));
            }
            sets.push(set);
        }

        // With nothing to write, all that is left to do is to refuse a damaged dataset.
        let first = work.first().map_or(0, |(set, _)| set.layout.header.shards().start);
        let first = if self.have_their_sizes(&manifest.shards[..first]) { first } else { 0 };
        progress.expect(size(&manifest.shards[first..]));
        let damaged = self.damaged_shards(first..manifest.shards.len(), progress)?;
        if let Some((place, fault)) = damaged.into_iter().next() {
            let is_covered = parity.cover(place, &manifest.shards[place]).is_some();
            return Err(if is_covered {
                fault.restorable()
            } else {
                fault.with_remedy(NOT_PROTECTED)
            });
        }

        if work.iter().any(|(set, _)| !headers.contains(&set.layout.header)) {
            parity.begin_update()?;
        }
        for (set, parts) in work {
            set.write(&parts, threads, |bytes| progress.advance(bytes))?;
        }
        self.check_unchanged()?;
        parity.keep_only(&sets)?;
        Protection::of(&sets, &manifest.shards).ok_or_else(|| Error::argument("there is no shard"))
    }

    /// The one check of shards that need not be read again.
    fn have_their_sizes(&self, shards: &[ShardInfo]) -> bool {
        shards.iter().all(|shard| {
            let file = self.location.join(&shard.name).open(&Access::default(), None);
            file.is_ok_and(|file| file.size() == shard.bytes)
        })
    }
}
