//! Adds parity to a sound dataset. The parts of each set are made from exactly the bytes that were
//! checked, and what was stored is read back.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::held_folder::HeldFolder;
use super::reports::Protection;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::manifest::Manifest;
use crate::format::names::Naming;
use crate::format::parity::{ALL_PARTS, Header, is_parity_file};
use crate::parity::folder::{Parity, share_of};
use crate::parity::plan::{ParityShare, Plan, new_set};
use crate::parity::set::Set;
use crate::parity::shard_files::FOREIGN;
use crate::parity::write::HashingFile;
use crate::storage::location::{Access, Location};
use crate::support::pool::map_in_parallel;

/// How often work is begun before storage that gives other bytes each time is given up on.
const ATTEMPTS: usize = 3;
/// Shards below this size are checked side by side, since each has too little work for many threads.
const SMALL_SHARD: u64 = 2 << 20;

const NOT_PROTECTED: &str = "a damaged dataset cannot be protected; put the file back from a copy, \
                             or save what is intact with `recshard repair`";

type Sets = Vec<Arc<Set>>;

impl OpenOptions {
    /// Stores parity of this `share` in side files in the dataset's folder. Any one file of at most
    /// that share of the dataset can then be lost, and so can scattered damage well below it.
    /// `progress` gets the bytes done and the bytes in all.
    ///
    /// Damage is an error. Later appends protect their own shards, and shards whose parity is older than
    /// the last append are not read again. Old parity is deleted only once the new has been read back,
    /// so a run that stops midway loses nothing, and can be repeated.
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
        progress: impl FnMut(u64, u64),
    ) -> Result<Protection> {
        let folder = HeldFolder::hold(self, &self.locate(path)?, progress)?;
        let parity = folder.find_parity()?;
        match &folder.manifest {
            Err(fault) if fault.is_corrupt() => Err(match parity.manifest_copy()? {
                Ok(_) => fault.clone().restorable(),
                Err(refusal) => refusal.explain(fault.clone()),
            }),
            _ => folder.protect(&parity, share),
        }
    }

    /// Extends the parity of the dataset in `folder`, if it has any, to shards that were just appended.
    /// The append is published by now, so a failure here is a warning.
    pub(crate) fn protect_appended(&self, folder: &Location) {
        let extend = || -> Result<()> {
            if !folder.list_if_allowed()?.iter().flatten().any(|name| is_parity_file(name)) {
                return Ok(());
            }
            let held = HeldFolder::hold(self, folder, |_, _| {})?;
            let parity = held.find_parity()?;
            let Some(share) = share_of(&parity.sets_of(&held.manifest.clone()?)) else {
                return Ok(());
            };
            held.protect(&parity, share).map(drop)
        };
        if let Err(cause) = extend() {
            let message = format!("the records are appended, but may have no parity ({cause})");
            let warning = Error::new(cause.kind(), message).in_file(folder);
            self.warner.say(warning.with_remedy("finish with `recshard protect`"));
        }
    }
}

impl HeldFolder<'_> {
    pub(super) fn protect(&self, parity: &Parity, share: ParityShare) -> Result<Protection> {
        let (manifest, threads) = (self.manifest.clone()?, self.threads()?);
        let (kept, added) = self.plan(parity, &manifest, share)?;
        // Sets from before the last append are not read again, unless one of their files is gone.
        let needs_check = |set: &&Arc<Set>| {
            set.listed_shards == manifest.shards.len()
                || !set.shards.iter().all(|shard| parity.has(&shard.name))
                || !ALL_PARTS.iter().all(|&part| parity.has(&set.part_name(part)))
        };
        let rechecked = Vec::from_iter(kept.iter().filter(needs_check));
        self.expect_bytes(rechecked.iter().map(|set| set.shard_bytes()).sum());
        self.expect_bytes(added.iter().map(|set| 2 * set.shard_bytes()).sum());

        // All shards are checked before anything is written.
        let mut work = Vec::new();
        for set in rechecked {
            let block_sum = self.check_shards(parity, set, threads)?;
            let damaged = set.damaged_parts(Some(block_sum), threads, &self.options.cancel)?;
            if !damaged.is_empty() {
                self.expect_bytes(set.shard_bytes());
                work.push((set, damaged.into_iter().map(|(part, _)| part).collect(), block_sum));
            }
        }
        for set in &added {
            work.push((set, ALL_PARTS.to_vec(), self.check_shards(parity, set, threads)?));
        }
        if !added.is_empty() {
            parity.begin_update()?;
        }
        for (set, parts, block_sum) in work {
            self.write_parts(parity, (set, parts), block_sum, threads)?;
        }

        let sets = [kept, added].concat();
        self.check_unchanged()?;
        parity.keep_only(&sets)?;
        self.check_still_stored(&sets)?;
        Protection::of(&sets, &manifest.shards).ok_or_else(|| Error::argument("there is no shard"))
    }

    /// The sets that stay, and those to write. Hidden sets are always written anew, as visible ones.
    fn plan(
        &self,
        parity: &Parity,
        manifest: &Manifest,
        share: ParityShare,
    ) -> Result<(Sets, Sets)> {
        let (stored, shards) = (self.stored.as_deref().unwrap_or_default(), &manifest.shards);
        let mut existing = parity.sets_of(manifest);
        existing.retain(|set| set.naming == Naming::Visible && set.listed_shards <= shards.len());
        let headers = Vec::from_iter(existing.iter().map(|set| set.layout.header));
        let plan = Plan::new(&headers, shards, share);
        let find =
            |header: Header| existing.iter().find(|set| set.layout.header == header).cloned();
        let (mut kept, mut added) =
            (Sets::from_iter(plan.kept.into_iter().filter_map(find)), Sets::new());
        // The sets of appends hold only their own entries, or the copies would outgrow the parity.
        let is_excerpt = !kept.is_empty();
        for places in plan.added {
            let excerpt = is_excerpt.then(|| Manifest {
                encoding: manifest.encoding,
                fields: None,
                shards: shards[places.clone()].to_vec(),
            });
            let bytes = excerpt.as_ref().map(Manifest::to_bytes);
            let (template, packed) =
                Header::for_manifest(bytes.as_deref().unwrap_or(stored), share.0)?;
            let header = new_set(Header { is_excerpt, ..template }, places, shards);
            let copy = (excerpt.as_ref().unwrap_or(manifest), packed.into());
            added.push(Arc::new(Set::new(header, copy, &parity.files)?));
        }
        if !kept.iter().chain(&added).any(|set| set.holds(manifest)) {
            let set = parity.manifest_set((stored, manifest), share)?;
            match find(set.layout.header) {
                Some(existing) => kept.push(existing),
                None => added.push(Arc::new(set)),
            }
        }
        Ok((kept, added))
    }

    /// In a store, another run may have deleted one of `sets` in favour of its own.
    fn check_still_stored(&self, sets: &[Arc<Set>]) -> Result<()> {
        let names = HashSet::<_>::from_iter(self.location.list()?);
        if sets.iter().all(|set| ALL_PARTS.iter().all(|&part| names.contains(&set.part_name(part))))
        {
            return Ok(());
        }
        let error = Error::new(ErrorKind::Busy, "another run has changed the parity meanwhile");
        Err(error.in_file(&self.location).with_remedy("run `recshard protect` again"))
    }

    /// Checks every byte of the set's shards, and returns their block sum. Damage is an error.
    pub(super) fn check_shards(
        &self,
        parity: &Parity,
        set: &Arc<Set>,
        threads: usize,
    ) -> Result<u64> {
        let (options, mut sum) = (&self.options, 0_u64);
        for group in Vec::from_iter(0..set.shards.len()).chunks(4 * threads) {
            let read_if_small = |&shard: &usize| match set.shards[shard].bytes {
                ..SMALL_SHARD => read_shard(options, set, shard, drop),
                _ => Ok(None),
            };
            for (&shard, read) in group.iter().zip(map_in_parallel(group, threads, read_if_small)) {
                sum = sum.wrapping_add(match read? {
                    Some(own) => self.advance(set.shards[shard].bytes).map(|()| own)?,
                    None => self.check_shard(parity, set, shard)?,
                });
            }
        }
        Ok(sum)
    }

    fn check_shard(&self, parity: &Parity, set: &Arc<Set>, shard: usize) -> Result<u64> {
        let (place, mut reported) = (set.layout.header.shards().start + shard, 0);
        let listed = &set.shards[shard];
        for _ in 0..ATTEMPTS {
            let advance = |done: u64| {
                // The check looks for a cancel itself.
                let _ = self.advance(done.saturating_sub(reported));
                reported = reported.max(done);
            };
            if let Some(sum) = read_shard(&self.options, set, shard, advance)? {
                return Ok(sum);
            }
            self.expect_bytes(listed.bytes);
            if let Some((_, fault)) = self.damaged_shards(place..place + 1)?.pop() {
                let identities = self.manifest.clone()?.identities();
                return Err(match parity.cover(place, listed, &identities) {
                    None => fault.with_remedy(NOT_PROTECTED),
                    Some(_) if parity.files.is_foreign(listed, &identities)? => {
                        fault.with_remedy(FOREIGN)
                    }
                    Some(_) => fault.restorable(),
                });
            }
        }
        let error = unreliable("the shard reads differently each time");
        Err(error.in_file(self.location.join(&listed.name)))
    }

    /// Writes `parts` of `set`, whose shards had this `block_sum` when they were checked, and reads the
    /// set back. After a bad read it checks the shards again, and after a bad write it writes again.
    pub(super) fn write_parts(
        &self,
        parity: &Parity,
        (set, mut parts): (&Arc<Set>, Vec<usize>),
        mut block_sum: u64,
        threads: usize,
    ) -> Result<()> {
        let mut error = unreliable("the shards read differently each time").in_file(&self.location);
        for attempt in 0..ATTEMPTS {
            if attempt > 0 {
                self.expect_bytes(2 * set.shard_bytes());
                block_sum = self.check_shards(parity, set, threads)?;
            }
            let is_stored = set.write(&parts, block_sum, threads, |bytes| self.advance(bytes));
            set.close_shards();
            if is_stored? {
                let damaged = set.damaged_parts(Some(block_sum), threads, &self.options.cancel)?;
                parts = damaged.into_iter().map(|(part, _)| part).collect();
                let Some(&part) = parts.first() else { return Ok(()) };
                error = unreliable("the parity reads back differently than it was written")
                    .in_file(set.part_location(part));
            }
        }
        Err(error)
    }
}

fn unreliable(what: &str) -> Error {
    Error::new(ErrorKind::Io, what).with_remedy("check the storage, and run again")
}

/// The block sum of the set's `shard`, if this reading of it passes every check.
fn read_shard(
    options: &OpenOptions,
    set: &Arc<Set>,
    shard: usize,
    advance: impl FnMut(u64),
) -> Result<Option<u64>> {
    let listed = &set.shards[shard];
    let file = match set.files.folder.join(&listed.name).open(&Access::default(), None) {
        Err(error) if error.is_not_found() => return Ok(None),
        file => file?,
    };
    match HashingFile::new(set, shard, file) {
        Some(file) if options.is_exactly(file.open(), listed, advance)? => file.block_sum(),
        _ => Ok(None),
    }
}
