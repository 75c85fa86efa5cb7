//! What all kinds of side file have in common: listing, storing, checking, cleaning up and renewing.
//!
//! `format/names.rs` names them. A kind says here when one of its files is outdated and how it is
//! checked. Parity is checked together with the shards, in `check/validate.rs`, since its verdict
//! depends on their damage.
//!
//! To add a kind, give it a `SideKind` and a `SideName` in `format/names.rs`, so that globs and
//! `convert` pass over it. The matches here then ask for the rest. Write it with `store`, and open
//! it with `find` from `read/side_file.rs`.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::Path;

use super::read::StoredDataset;
use super::read::key_file::KeyFile;
use super::read::length_file::{LengthFile, read_totals};
use super::read::open::OpenOptions;
use super::read::side_file::{INDEX_AGAIN, is_unusable};
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields;
use crate::format::hash::Digest;
use crate::format::length_index::Subject;
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest};
use crate::format::names::{MANIFEST, SideKind, SideName};
use crate::parity::folder::Parity;
use crate::storage::location::{Access, Location};
use crate::storage::sink::Replacement;
use crate::support::cancel::Cancel;

/// The side files of a folder at one moment.
pub(crate) struct SideFiles<'a> {
    folder: &'a Location,
    /// All the names in the folder, sorted.
    names: Vec<String>,
}

impl<'a> SideFiles<'a> {
    /// Lists the folder. One that may not be listed shows no side files.
    pub(crate) fn list(folder: &'a Location) -> Result<Self> {
        Ok(Self::among(folder, folder.list_if_allowed()?.unwrap_or_default()))
    }

    /// For a folder that has been listed already.
    pub(crate) fn among(folder: &'a Location, mut names: Vec<String>) -> Self {
        names.sort();
        Self { folder, names }
    }

    /// The files of one kind, and what interrupted runs have left of such files.
    pub(crate) fn of_kind(&self, kind: SideKind) -> impl Iterator<Item = &String> {
        self.names.iter().filter(move |name| SideKind::of(name) == Some(kind))
    }

    /// The finished files of all kinds.
    pub(crate) fn finished(&self) -> impl Iterator<Item = (&String, SideName)> {
        self.names.iter().filter_map(|name| Some((name, SideName::parse(name)?)))
    }

    /// Deletes what the folder's manifest has made useless, and has the parity follow that manifest.
    pub(crate) fn follow_manifest(self) -> Result<()> {
        let has_parity = self.of_kind(SideKind::Parity).next().is_some();
        if !has_parity && self.finished().next().is_none() {
            return Ok(());
        }
        // The manifest is read after the listing, so that it is no older than any of the files.
        let bytes = self.folder.join(MANIFEST).read(MAX_MANIFEST_SIZE)?;
        let manifest = Manifest::parse(&bytes)?;
        let removed = self.folder.remove(&self.useless_indexes(&manifest));
        if has_parity {
            Parity::among(self.folder, Some(self.names))?.follow_manifest(&bytes, &manifest)?;
        }
        removed
    }

    /// The files of indexes that cover none of the shards of `manifest`.
    fn useless_indexes(&self, manifest: &Manifest) -> Vec<String> {
        let listed = HashSet::<_>::from_iter(manifest.identities());
        let measured =
            HashSet::<_>::from_iter(self.finished().filter_map(|(_, side)| match side {
                SideName::Lengths { field, shard } if listed.contains(&shard) => Some(field),
                _ => None,
            }));
        let is_useless = |name: &str, side| match side {
            SideName::ParityList | SideName::ParityPart { .. } => false,
            SideName::Lengths { field, shard } if (Subject { field, shard }).is_totals() => {
                !measured.contains(&field)
            }
            SideName::Lengths { shard, .. } => !listed.contains(&shard),
            SideName::Keys { field } => {
                match self.open_keys(name, field).and_then(|k| k.shards()) {
                    Ok(shards) => {
                        !shards.iter().any(|s| s.records > 0 && listed.contains(&s.identity))
                    }
                    Err(error) => error.is_corrupt(),
                }
            }
        };
        let useless = self.finished().filter(|&(name, side)| is_useless(name, side));
        useless.map(|(name, _)| name.clone()).collect()
    }

    fn open_keys(&self, name: &str, field: Digest) -> Result<KeyFile> {
        KeyFile::of(self.folder.join(name).open(&Access::default(), None)?, field)
    }

    /// Deletes the files of one kind and of the `fields` with these hashes, unfinished ones too, but for
    /// those that are to be `kept`.
    pub(crate) fn remove_others(
        &self,
        kind: SideKind,
        fields: &[Digest],
        kept: &HashSet<String>,
    ) -> Result<()> {
        let is_other = |name: &&String| {
            !kept.contains(*name) && fields.iter().any(|&field| kind.is_about(field, name))
        };
        match self.folder.remove(&Vec::from_iter(self.names.iter().filter(is_other).cloned())) {
            // Another process that indexes this field has removed or renamed the file.
            Err(error) if error.is_not_found() => Ok(()),
            removed => removed,
        }
    }

    /// What is wrong with each file of an index that is damaged, stale or unfinished. A failure to
    /// read one is an error.
    pub(crate) fn index_problems(
        &self,
        manifest: &Manifest,
        cancel: &Cancel,
    ) -> Result<Vec<Error>> {
        let records = manifest.shards.iter().map(|shard| (shard.identity, shard.records)).collect();
        let mut problems = Vec::new();
        for name in self.of_kind(SideKind::Lengths).chain(self.of_kind(SideKind::Keys)) {
            cancel.check()?;
            match self.check_index(name, &records, cancel) {
                Err(problem) if is_unusable(&problem) => problems.push(problem),
                checked => checked?,
            }
        }
        Ok(problems)
    }

    /// Checks every byte of a file of an index. `records` has the count of each listed shard.
    fn check_index(
        &self,
        name: &str,
        records: &HashMap<Digest, u64>,
        cancel: &Cancel,
    ) -> Result<()> {
        let location = self.folder.join(name);
        let useless = |why| Error::corrupt(why).in_file(&location).with_remedy(INDEX_AGAIN);
        match SideName::parse(name) {
            Some(SideName::Lengths { field, shard }) => {
                let subject = Subject { field, shard };
                let open = || location.open(&Access::default(), None);
                if subject.is_totals() {
                    return read_totals(&open()?, subject).map(drop);
                }
                let stale = || useless("the length index is stale: its shard is not listed");
                let &records = records.get(&shard).ok_or_else(stale)?;
                LengthFile::of(open()?, subject, records)?.check().map(drop)
            }
            Some(SideName::Keys { field }) => {
                let file = self.open_keys(name, field)?;
                if file.shards()?.iter().any(|s| records.get(&s.identity) != Some(&s.records)) {
                    return Err(useless(
                        "the key index is stale: it has a shard that is not listed",
                    ));
                }
                file.check(cancel, |_| Ok(()))
            }
            _ => Err(useless("an interrupted run has left this file")),
        }
    }
}

/// Makes what `write` writes the file `target`, which appears whole or not at all.
pub(crate) fn store(
    target: &Location,
    write: impl FnOnce(&mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()>,
) -> Result<()> {
    let mut file = Replacement::create(target.clone())?;
    write(&mut |bytes| file.write_all(bytes).map_err(|error| target.error("write", error)))?;
    match file.install() {
        // Another process has finished the index, and took the partial file for a leftover.
        Err(error) if error.is_not_found() && target.path().is_some_and(Path::exists) => Ok(()),
        installed => installed,
    }
}

/// The error for a side file that was just stored and is not sound.
pub(crate) fn stored_wrongly(target: &Location) -> Error {
    let error = Error::new(ErrorKind::Io, "the file reads back differently than it was written");
    error.in_file(target).with_remedy("check the storage, and run `recshard index` again")
}

/// The fields that a dataset has indexes of. Publishing deletes the files that no longer cover a shard,
/// so a writer that replaces shards takes this first, and renews the indexes after it has published.
#[derive(Clone, Debug, Default)]
pub(crate) struct Indexes {
    pub lengths: Vec<String>,
    pub keys: Vec<String>,
}

impl Indexes {
    pub(crate) fn of(dataset: &StoredDataset) -> Result<Self> {
        let Some(folder) = &dataset.catalog.folder else { return Ok(Self::default()) };
        let (mut lengths, mut keys) = (HashSet::new(), HashSet::new());
        for (_, side) in SideFiles::list(folder)?.finished() {
            match side {
                SideName::Lengths { field, .. } => _ = lengths.insert(field),
                SideName::Keys { field } => _ = keys.insert(field),
                SideName::ParityList | SideName::ParityPart { .. } => {}
            }
        }
        // A file's name has only a hash of its field, so each of the dataset's names is tried. If the
        // manifest lists none, those of the first record stand in for them.
        let names = match dataset.fields() {
            Some(fields) => fields.iter().map(|field| field.name.clone()).collect(),
            None if dataset.len() == 0 || lengths.len() + keys.len() == 0 => Vec::new(),
            None => dataset.lend(0, |record| {
                let names = fields::parse(record).into_iter().flat_map(|map| map.iter());
                Vec::from_iter(names.map(|(name, _)| name.to_owned()))
            })?,
        };
        let has_lengths =
            |name: &&String| Subject::hashes_of(name).iter().any(|h| lengths.contains(h));
        let has_keys = |name: &&String| keys.contains(&Digest::of(name.as_bytes()));
        Ok(Self {
            lengths: names.iter().filter(has_lengths).cloned().collect(),
            keys: names.iter().filter(has_keys).cloned().collect(),
        })
    }

    /// Makes each of these indexes cover the dataset that `folder` has now, and nothing else. Only
    /// shards that an index lacks are scanned.
    pub(crate) fn renew(&self, options: &OpenOptions, folder: &Location) -> Result<()> {
        if self.lengths.is_empty() && self.keys.is_empty() {
            return Ok(());
        }
        let dataset = options.without_lending().open_location(folder)?;
        let has = |name: &&String| {
            dataset.fields().is_none_or(|all| all.iter().any(|f| f.name == **name))
        };
        for field in &self.keys {
            if has(&field) {
                dataset.index_key(field, |_, _| {})?;
            } else {
                let hash = Digest::of(field.as_bytes());
                SideFiles::list(folder)?.remove_others(SideKind::Keys, &[hash], &HashSet::new())?;
            }
        }
        for field in self.lengths.iter().filter(has) {
            match dataset.index_lengths(field, |_, _| {}) {
                // An appended shard has records with no length, so it was never in the index.
                Err(error) if error.kind() == ErrorKind::InvalidRecord => {}
                indexed => _ = indexed?,
            }
        }
        Ok(())
    }
}
