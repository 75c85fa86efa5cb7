//! Puts a dataset's damaged files back from its parity.
//!
//! Each step replaces one damaged file with a sound one, so a run may be killed at any moment.

use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

use super::held_folder::HeldFolder;
use super::progress::Progress;
use super::restore_shard::copy;
use super::validate_parity::true_manifest;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::length_index;
use crate::format::manifest::{Manifest, RETIRED};
use crate::format::names::MANIFEST;
use crate::format::parity::{LIST, SET_ASIDE, UNFINISHED, id_in_name};
use crate::parity::block_store::Spool;
use crate::parity::discover::Parity;
use crate::parity::share::ParityShare;
use crate::parity::update::list_of;
use crate::storage::location::Access;
use crate::storage::replacement::{PARTIAL, Replacement};

const BEYOND_PARITY: &str = "more is lost than the parity can rebuild; put a file back from a copy \
                             and restore again, or save what is intact with `recshard repair`";
const NO_PARITY: &str = "no parity covers this file; put it back from a copy, or save what is \
                         intact with `recshard repair`";

/// What [`OpenOptions::restore`] did, and what it could not do.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Restored {
    /// The path or URL of each shard or manifest that was put back.
    pub restored: Vec<String>,
    /// The path or URL of each file of parity that was written anew.
    pub renewed: Vec<String>,
    /// The first fault of each file that is still damaged. Those files were not changed.
    pub unrestored: Vec<Error>,
}

impl OpenOptions {
    /// Puts every damaged, cut, swapped or missing file of a [protected](Self::protect) dataset
    /// back, byte for byte, and then renews damaged parity. `progress` gets the bytes done and the
    /// bytes in all, which grow as damage is found.
    ///
    /// A file is replaced only by one that has passed every check. Files that are beyond the
    /// parity are listed in the result, and are no error. A run that stops midway loses nothing.
    pub fn restore(
        &self,
        path: impl AsRef<Path>,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Restored> {
        let mut folder = HeldFolder::hold(self, path.as_ref())?;
        let (progress, mut outcome) =
            (&mut Progress::new(&mut progress, &self.cancel), Restored::default());
        folder.restore_manifest(&mut outcome)?;
        let Ok(manifest) = &folder.manifest else { return Ok(outcome) };
        // What a killed run has left may be taking the room that this one needs.
        folder.remove_hidden(|name| {
            name.contains(PARTIAL) && !name.starts_with(length_index::PREFIX)
        })?;
        progress.expect(manifest.shards.iter().map(|shard| shard.bytes).sum());
        let damaged = folder.damaged_shards(0..manifest.shards.len(), progress)?;
        folder.set_aside(manifest, &damaged, progress)?;
        let left = folder.restore_shards(manifest, damaged, &mut outcome, progress)?;
        let needed: HashSet<_> = left.iter().map(|&place| aside_name(manifest, place)).collect();
        folder.remove_hidden(|name| name.starts_with(SET_ASIDE) && !needed.contains(name))?;
        folder.renew_parity(manifest, &left, &mut outcome, progress)?;
        Ok(outcome)
    }
}

fn aside_name(manifest: &Manifest, place: usize) -> String {
    format!("{SET_ASIDE}{}", manifest.shards[place].identity)
}

impl HeldFolder {
    fn remove_hidden(&self, is_useless: impl Fn(&String) -> bool) -> Result<()> {
        let mut names = self.location.list()?;
        names.retain(|name| name.starts_with('.') && is_useless(name));
        self.location.remove(&names)
    }

    fn restore_manifest(&mut self, outcome: &mut Restored) -> Result<()> {
        let parity = self.find_parity()?;
        let is_retired = self.stored.as_ref().is_some_and(|bytes| bytes.starts_with(RETIRED));
        let copy = match &self.manifest {
            Ok(manifest) => true_manifest(&parity, manifest)?,
            Err(error) if is_retired || !error.is_corrupt() => return Err(error.clone()),
            Err(fault) => match parity.manifest_copy()? {
                Ok(copy) => Some(copy),
                Err(doubt) => {
                    let error = Error::corrupt(format!("{}, and {doubt}", fault.message()));
                    let remedy = "rebuild the dataset with `recshard repair`";
                    outcome
                        .unrestored
                        .push(error.in_file(self.location.join(MANIFEST)).with_remedy(remedy));
                    None
                }
            },
        };
        if let Some((bytes, _)) = copy {
            self.replace_manifest(bytes)?;
            outcome.restored.push(self.location.join(MANIFEST).to_string());
        }
        Ok(())
    }

    /// Copies each shard that lies under the name of another damaged one, since restoring that one
    /// will destroy it.
    fn set_aside(
        &self,
        manifest: &Manifest,
        damaged: &[(usize, Error)],
        progress: &mut Progress,
    ) -> Result<()> {
        let parity = self.find_parity()?;
        let doomed: HashSet<_> =
            damaged.iter().map(|&(at, _)| &*manifest.shards[at].name).collect();
        for &(place, _) in damaged.iter().filter(|_| !parity.sets.is_empty()) {
            let name = parity.files.other_name(&manifest.shards[place])?;
            let Some(name) = name.filter(|name| doomed.contains(name)) else {
                continue;
            };
            let file = self.location.join(name).open(&Access::default(), None)?;
            let mut aside = Replacement::create(self.location.join(&aside_name(manifest, place)))?;
            progress.expect(file.size());
            copy(&file, &mut aside, 1, progress)?;
            aside.install()?;
        }
        Ok(())
    }

    /// Returns the places of the shards that are still damaged.
    fn restore_shards(
        &self,
        manifest: &Manifest,
        damaged: Vec<(usize, Error)>,
        outcome: &mut Restored,
        progress: &mut Progress,
    ) -> Result<Vec<usize>> {
        let (parity, threads) = (self.find_parity()?, self.open()?.catalog.threads());
        progress.expect(damaged.iter().map(|&(place, _)| manifest.shards[place].bytes).sum());
        let (mut spool, mut left) = (None, Vec::new());
        for (place, fault) in damaged {
            let shard = &manifest.shards[place];
            let mut remedy = NO_PARITY;
            if let Some(cover @ (set, _)) = parity.cover(place, shard) {
                spool.take_if(|(id, _)| *id != set.layout.id);
                let (_, spool) = match &mut spool {
                    Some(spool) => spool,
                    none => {
                        let spool = Spool::new(self.temporary_file()?, &set.layout)?;
                        none.insert((set.layout.id, Arc::new(spool)))
                    }
                };
                if self.restore_shard(cover, spool, threads, progress)? {
                    outcome.restored.push(self.location.join(&shard.name).to_string());
                    continue;
                }
                remedy = BEYOND_PARITY;
            }
            outcome.unrestored.push(fault.with_remedy(remedy));
            left.push(place);
        }
        Ok(left)
    }

    /// Parity is made only from sound shards, so a set that covers any of `left` stays as it is.
    fn renew_parity(
        &self,
        manifest: &Manifest,
        left: &[usize],
        outcome: &mut Restored,
        progress: &mut Progress,
    ) -> Result<()> {
        let (parity, threads) = (self.find_parity()?, self.open()?.catalog.threads());
        let sets = parity.sets_of(manifest);
        for set in &sets {
            let (parts, faults): (Vec<_>, Vec<_>) =
                set.damaged_parts(threads, &self.options.cancel)?.into_iter().unzip();
            if left.iter().any(|place| set.layout.header.shards().contains(place)) {
                outcome.unrestored.extend(faults);
            } else if !parts.is_empty() {
                progress.expect(set.shards.iter().map(|shard| shard.bytes).sum());
                set.write(&parts, threads, |bytes| progress.advance(bytes))?;
                outcome
                    .renewed
                    .extend(parts.iter().map(|&part| set.part_location(part).to_string()));
            }
        }
        let is_only_list_left = parity.list.is_some() && parity.sets.is_empty();
        if !left.is_empty() {
            outcome.unrestored.extend(parity.unreadable.into_iter().map(|(fault, _)| fault));
        } else if !parity.unreadable.is_empty() || is_only_list_left {
            self.replace_lost_sets(&parity, outcome, progress)?;
        } else if !sets.is_empty()
            && (parity.list != Some(list_of(&sets)) || parity.has(UNFINISHED))
        {
            self.check_unchanged()?;
            parity.keep_only(&sets)?;
            outcome.renewed.push(self.location.join(LIST).to_string());
        }
        Ok(())
    }

    /// Protects the dataset again, with the share of any header that is left.
    fn replace_lost_sets(
        &self,
        parity: &Parity,
        outcome: &mut Restored,
        progress: &mut Progress,
    ) -> Result<()> {
        let known = parity.unreadable.iter().filter_map(|&(_, header)| header);
        let header = known.chain(parity.sets.iter().map(|set| set.layout.header)).next();
        let share = header.map(|header| ParityShare(header.share)).unwrap_or_default();
        self.protect(&self.find_parity()?, share, progress)?;
        let is_new = |id| parity.sets.iter().all(|set| set.layout.id != id);
        let mut names = self.location.list()?;
        names.retain(|name| id_in_name(name).is_some_and(is_new));
        names.sort();
        outcome.renewed.extend(names.iter().map(|name| self.location.join(name).to_string()));
        Ok(())
    }
}
