//! Puts a dataset's damaged files back from its parity.
//!
//! Each step replaces one damaged file with a sound one, so a run may be killed at any moment. A
//! sound manifest is never replaced, and neither is a shard that the manifest does not list, since
//! either may belong to a newer version than the parity.

use std::collections::{HashMap, HashSet};
use std::io::{self, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use super::held_folder::HeldFolder;
use super::reports::Restored;
use super::validate::foreign_manifest;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::manifest::{Manifest, RETIRED, ShardInfo};
use crate::format::names::{MANIFEST, SideKind};
use crate::format::parity::{ALL_PARTS, SET_ASIDE, UNFINISHED, id_in_name, list_name};
use crate::parity::block_store::BlockStore;
use crate::parity::folder::{List, Parity};
use crate::parity::plan::ParityShare;
use crate::parity::rebuild::Healed;
use crate::parity::shard_files::FOREIGN;
use crate::storage::file::PrivateFile;
use crate::storage::location::{Access, OpenFile};
use crate::storage::sink::{PARTIAL, Replacement};
use crate::support::pool::map_in_parallel;

/// Rebuilt blocks beyond this wait in a temporary file.
const MEMORY_LIMIT: usize = 16 << 20;
const PIECE_SIZE: u64 = 1 << 20;

const BEYOND_PARITY: &str = "more is lost than the parity can rebuild; put a file back from a copy \
                             and restore again, or save what is intact with `recshard repair`";
const NO_PARITY: &str = "no parity covers this file; put it back from a copy, or save what is \
                         intact with `recshard repair`";

impl OpenOptions {
    /// Puts every damaged, cut, swapped or missing file of a [protected](Self::protect) dataset
    /// back, byte for byte, and then renews damaged parity. `progress` gets the bytes done and the
    /// bytes in all, which grow as damage is found.
    ///
    /// A file is replaced only by one that has passed every check. Files that are beyond the
    /// parity, or that may belong to a newer version of the dataset, stay as they are. They are listed
    /// in the result, and are no error. A run that stops midway loses nothing.
    pub fn restore(
        &self,
        path: impl AsRef<Path>,
        progress: impl FnMut(u64, u64),
    ) -> Result<Restored> {
        let mut folder = HeldFolder::hold(self, &self.locate(path)?, progress)?;
        let mut outcome = Restored::default();
        folder.restore_manifest(&mut outcome)?;
        let Ok(manifest) = &folder.manifest else { return Ok(outcome) };
        // What a killed run has left may be taking the room that this one needs.
        let is_index = |name: &str| SideKind::of(name).is_some_and(|kind| kind != SideKind::Parity);
        folder.remove_hidden(|name| name.contains(PARTIAL) && !is_index(name))?;
        folder.expect_bytes(manifest.shards.iter().map(|shard| shard.bytes).sum());
        let damaged = folder.damaged_shards(0..manifest.shards.len())?;
        if !damaged.is_empty()
            && let Some(fault) = foreign_manifest(&folder.find_parity()?, manifest)?
        {
            outcome.unrestored.push(fault);
            return Ok(outcome);
        }
        folder.set_aside(manifest, &damaged)?;
        let left = folder.restore_shards(manifest, damaged, &mut outcome)?;
        let needed: HashSet<_> = left.iter().map(|&place| aside_name(manifest, place)).collect();
        folder.remove_hidden(|name| name.starts_with(SET_ASIDE) && !needed.contains(name))?;
        folder.renew_parity(manifest, &left, &mut outcome)?;
        Ok(outcome)
    }
}

fn aside_name(manifest: &Manifest, place: usize) -> String {
    format!("{SET_ASIDE}{}", manifest.shards[place].identity)
}

impl HeldFolder<'_> {
    fn remove_hidden(&self, is_useless: impl Fn(&String) -> bool) -> Result<()> {
        let mut names = self.location.list()?;
        names.retain(|name| name.starts_with('.') && is_useless(name));
        self.location.remove(&names)
    }

    fn restore_manifest(&mut self, outcome: &mut Restored) -> Result<()> {
        let parity = self.find_parity()?;
        let Err(fault) = self.manifest.clone() else { return Ok(()) };
        if !fault.is_corrupt() || self.stored.as_ref().is_some_and(|b| b.starts_with(RETIRED)) {
            return Err(fault);
        }
        match parity.manifest_copy()? {
            Ok((bytes, _)) => {
                self.replace_manifest(bytes)?;
                outcome.restored.push(self.location.join(MANIFEST).to_string());
            }
            Err(refusal) => outcome.unrestored.push(refusal.explain(fault)),
        }
        Ok(())
    }

    /// Copies each shard that lies under the name of another damaged one, since restoring that one
    /// will destroy it.
    fn set_aside(&self, manifest: &Manifest, damaged: &[(usize, Error)]) -> Result<()> {
        let parity = self.find_parity()?;
        let doomed: HashSet<_> =
            damaged.iter().map(|&(at, _)| &*manifest.shards[at].name).collect();
        for &(place, _) in damaged.iter().filter(|_| !parity.sets.is_empty()) {
            let name = parity.files.other_name(&manifest.shards[place])?;
            let Some(name) = name.filter(|name| doomed.contains(name)) else {
                continue;
            };
            self.copy_shard(&manifest.shards[place], name, &aside_name(manifest, place))?;
        }
        Ok(())
    }

    /// Copies the file `from`, which holds `shard`. If that file is sound, so is the copy.
    fn copy_shard(&self, shard: &ShardInfo, from: &str, to: &str) -> Result<()> {
        let open = |name| self.location.join(name).open(&Access::default(), None);
        for _ in 0..2 {
            let (file, mut copied) = (open(from)?, Replacement::create(self.location.join(to))?);
            self.expect_bytes(file.size());
            self.copy(&file, &mut copied, 1)?;
            copied.install()?;
            if self.options.is_exactly(open(to)?, shard, drop)?
                || !self.options.is_exactly(file, shard, drop)?
            {
                return Ok(());
            }
        }
        let error = Error::new(ErrorKind::Io, "each copy of this sound shard has come out damaged");
        Err(error.in_file(self.location.join(from)).with_remedy("check the storage, and run again"))
    }

    /// Returns the places of the shards that are still damaged.
    fn restore_shards(
        &self,
        manifest: &Manifest,
        damaged: Vec<(usize, Error)>,
        outcome: &mut Restored,
    ) -> Result<Vec<usize>> {
        let (parity, threads) = (self.find_parity()?, self.threads()?);
        self.expect_bytes(damaged.iter().map(|&(place, _)| manifest.shards[place].bytes).sum());
        let spill_folder = self.location.path().map(Path::to_owned);
        let (identities, mut stores, mut left) =
            (manifest.identities(), HashMap::new(), Vec::new());
        for (place, fault) in damaged {
            let shard = &manifest.shards[place];
            let remedy = match parity.cover(place, shard, &identities) {
                None => NO_PARITY,
                Some(_) if parity.files.is_foreign(shard, &identities)? => FOREIGN,
                Some((set, number)) => {
                    // The blocks of the sets before this one are no longer needed.
                    stores.retain(|&id, _| id == set.layout.id);
                    let new_store =
                        || Arc::new(BlockStore::new(MEMORY_LIMIT, spill_folder.clone()));
                    let store = Arc::clone(stores.entry(set.layout.id).or_insert_with(new_store));
                    let healed = Healed { set: Arc::clone(set), shard: number, store };
                    if self.restore_shard(healed, threads)? {
                        outcome.restored.push(self.location.join(&shard.name).to_string());
                        continue;
                    }
                    BEYOND_PARITY
                }
            };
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
    ) -> Result<()> {
        let (parity, threads) = (self.find_parity()?, self.threads()?);
        let sets = parity.sets_of(manifest);
        for set in &sets {
            let (parts, faults): (Vec<_>, Vec<_>) =
                set.damaged_parts(None, threads, &self.options.cancel)?.into_iter().unzip();
            if left.iter().any(|place| set.layout.header.shards().contains(place)) {
                outcome.unrestored.extend(faults);
            } else if !parts.is_empty() {
                self.expect_bytes(2 * set.shard_bytes());
                let block_sum = self.check_shards(&parity, set, threads)?;
                self.write_parts(&parity, (set, parts.clone()), block_sum, threads)?;
                outcome
                    .renewed
                    .extend(parts.iter().map(|&part| set.part_location(part).to_string()));
            }
        }
        let is_only_list_left = parity.list.is_some() && parity.sets.is_empty();
        if !left.is_empty() {
            outcome.unrestored.extend(parity.unreadable.into_iter().map(|(fault, _)| fault));
        } else if !parity.unreadable.is_empty() || is_only_list_left {
            self.replace_lost_sets(&parity, outcome)?;
        } else if let Some(list) = List::of(&sets)
            && (parity.list.as_ref() != Some(&list) || parity.has(UNFINISHED))
        {
            self.check_unchanged()?;
            parity.keep_only(&sets)?;
            outcome.renewed.push(self.location.join(&list_name(list.naming)).to_string());
        }
        Ok(())
    }

    /// Protects the dataset again, with the share of any header that is left.
    fn replace_lost_sets(&self, parity: &Parity, outcome: &mut Restored) -> Result<()> {
        let known = parity.unreadable.iter().filter_map(|&(_, header)| header);
        let header = known.chain(parity.sets.iter().map(|set| set.layout.header)).next();
        let share = header.map(|header| ParityShare(header.share)).unwrap_or_default();
        self.protect(&self.find_parity()?, share)?;
        let readable = parity.sets.iter().flat_map(|set| ALL_PARTS.map(|part| set.part_name(part)));
        let readable: HashSet<_> = readable.collect();
        let mut names = self.location.list()?;
        names.retain(|name| id_in_name(name).is_some() && !readable.contains(name));
        names.sort();
        outcome.renewed.extend(names.iter().map(|name| self.location.join(name).to_string()));
        Ok(())
    }

    /// Puts one shard back, once the rebuilt file has passed every check. Returns whether it has.
    fn restore_shard(&self, healed: Healed, threads: usize) -> Result<bool> {
        let (set, shard) = (healed.set.clone(), healed.shard);
        let (listed, threads) = (&set.shards[shard], set.threads(threads));
        let healed = OpenFile::new(self.location.join(&listed.name), healed);
        let mut replacement = Replacement::create(self.location.join(&listed.name))?;
        if let Some(partial) = replacement.partial.clone() {
            self.copy(&healed, &mut replacement, threads)?;
            replacement.close()?;
            if !self.options.is_exactly(partial.open(&Access::default(), None)?, listed, drop)? {
                return Ok(false);
            }
        } else {
            let mut file = self.location.temporary_file()?;
            self.copy(&healed, &mut file, threads)?;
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

    /// Writes all of `file` to `out`, reading it on several threads.
    fn copy(&self, file: &OpenFile, out: &mut dyn Write, threads: usize) -> Result<()> {
        let mut starts = (0..file.size()).step_by(PIECE_SIZE as usize).peekable();
        let failed = |error| Error::io("write", error).in_file(&file.name);
        while starts.peek().is_some() {
            let some = Vec::from_iter(starts.by_ref().take((8 * threads).min(32)));
            for piece in map_in_parallel(&some, threads, |&at| file.fetch(at..at + PIECE_SIZE)) {
                let piece = piece?;
                out.write_all(&piece).map_err(failed)?;
                self.advance(piece.len() as u64)?;
            }
        }
        Ok(())
    }
}
