//! Adds parity to a sound dataset.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::held_folder::HeldFolder;
use super::progress::Progress;
use super::protection::Protection;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::manifest::Manifest;
use crate::format::parity::{ALL_PARTS, Header, is_parity_file};
use crate::format::side_names::Naming;
use crate::parity::discover::Parity;
use crate::parity::plan::{Plan, new_set};
use crate::parity::set::Set;
use crate::parity::share::ParityShare;
use crate::parity::update::share_of;
use crate::storage::location::Location;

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
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Protection> {
        let folder = HeldFolder::hold(self, path.as_ref())?;
        let parity = folder.find_parity()?;
        match &folder.manifest {
            Err(fault) if fault.is_corrupt() => Err(match parity.manifest_copy()? {
                Ok(_) => fault.clone().restorable(),
                Err(refusal) => refusal.explain(fault.clone()),
            }),
            _ => folder.protect(&parity, share, &mut Progress::new(&mut progress, &self.cancel)),
        }
    }

    /// Extends the parity of the dataset in `folder`, if it has any, to shards that were just appended.
    /// The append is published by now, so a failure here is a warning.
    pub(crate) fn protect_appended(&self, folder: &Location) {
        let extend = || -> Result<()> {
            if !folder.list_if_allowed()?.iter().flatten().any(|name| is_parity_file(name)) {
                return Ok(());
            }
            let held = HeldFolder::hold_location(self, folder)?;
            let parity = held.find_parity()?;
            let Some(share) = share_of(&parity.sets_of(&held.manifest.clone()?)) else {
                return Ok(());
            };
            held.protect(&parity, share, &mut Progress::new(&mut |_, _| {}, &self.cancel)).map(drop)
        };
        if let Err(cause) = extend() {
            let message = format!("the records are appended, but may have no parity ({cause})");
            let warning = Error::new(cause.kind(), message).in_file(folder);
            self.warner.say(warning.with_remedy("finish with `recshard protect`"));
        }
    }
}

impl HeldFolder {
    pub(super) fn protect(
        &self,
        parity: &Parity,
        share: ParityShare,
        progress: &mut Progress,
    ) -> Result<Protection> {
        let (manifest, threads) = (self.manifest.clone()?, self.threads()?);
        let (kept, added) = self.plan(parity, &manifest, share)?;
        // Sets from before the last append are not read again, unless one of their files is gone.
        let needs_check = |set: &&Arc<Set>| {
            set.listed_shards == manifest.shards.len()
                || !set.shards.iter().all(|shard| parity.has(&shard.name))
                || !ALL_PARTS.iter().all(|&part| parity.has(&set.part_name(part)))
        };
        let rechecked = Vec::from_iter(kept.iter().filter(needs_check));
        progress.expect(rechecked.iter().map(|set| set.shard_bytes()).sum());
        progress.expect(added.iter().map(|set| 2 * set.shard_bytes()).sum());

        // All shards are checked before anything is written.
        let mut work = Vec::new();
        for set in rechecked {
            let block_sum = self.check_shards(parity, set, threads, progress)?;
            let damaged = set.damaged_parts(Some(block_sum), threads, &self.options.cancel)?;
            if !damaged.is_empty() {
                progress.expect(set.shard_bytes());
                work.push((set, damaged.into_iter().map(|(part, _)| part).collect(), block_sum));
            }
        }
        for set in &added {
            work.push((
                set,
                ALL_PARTS.to_vec(),
                self.check_shards(parity, set, threads, progress)?,
            ));
        }
        if !added.is_empty() {
            parity.begin_update()?;
        }
        for (set, parts, block_sum) in work {
            self.write_parts(parity, (set, parts), block_sum, threads, progress)?;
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
}
