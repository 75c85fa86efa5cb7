//! Finds, checks and copies the parity and the indexes of a dataset that is being copied. Files of other
//! versions and unfinished ones stay behind.

use std::collections::HashSet;
use std::io::Write;

use super::cleanup::current_sets;
use super::copy::Copier;
use super::delete::stored_wrongly;
use super::meter::Advance;
use crate::dataset::read::open::OpenOptions;
use crate::dataset::side_files::SideFiles;
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::format::length_index::Subject;
use crate::format::manifest::Manifest;
use crate::format::names::{SideKind, SideName};
use crate::format::parity::{ALL_PARTS, UNFINISHED, list_name};
use crate::format::saved_view::ListsFile;
use crate::parity::folder::{List, Parity};
use crate::storage::location::{Access, Location, OpenFile};
use crate::storage::sink::{Replacement, replace};
use crate::support::pool::map_in_parallel;

const PIECE_SIZE: u64 = 4 << 20;
const THREADS: usize = 4;
/// How many names are asked for at once, where a folder cannot be listed.
const PROBES_AT_ONCE: usize = 16;

pub(super) struct SourceSideFiles {
    folder: Location,
    /// The name and the size of each part of the parity and each file of an index.
    files: Vec<(String, u64)>,
    /// The list of the sets of parity among them.
    list: Option<List>,
}

impl SourceSideFiles {
    /// Checks every byte of the side files that belong to `manifest`. Damage is an error.
    pub(super) fn find(
        options: &OpenOptions,
        folder: &Location,
        manifest: &Manifest,
    ) -> Result<Self> {
        let parity = Parity::find(folder)?;
        parity.refuse_newer()?;
        // While parity is being written, a missing part is no damage.
        let report =
            |fault: Error| if parity.has(UNFINISHED) { Ok(()) } else { Err(fault.restorable()) };
        parity.unreadable.iter().try_for_each(|(fault, _)| report(fault.clone()))?;
        let (mut sets, mut files) = (Vec::new(), Vec::new());
        for set in current_sets(&parity, manifest) {
            if let Some((_, fault)) = set.damaged_parts(None, THREADS, &options.cancel)?.pop() {
                report(fault)?;
                continue;
            }
            files.extend(ALL_PARTS.map(|part| (set.part_name(part), set.layout.part_size())));
            sets.push(set);
        }

        let indexes = match &parity.files.names {
            Some(names) => existing(folder, &indexes_among(names.iter(), manifest))?,
            None => probe_indexes(folder, manifest)?,
        };
        let listing =
            SideFiles::among(folder, indexes.iter().map(|(name, _)| name.clone()).collect());
        if let Some(problem) = listing.index_problems(manifest, &options.cancel)?.pop() {
            return Err(problem);
        }
        files.extend(indexes);
        Ok(Self { folder: folder.clone(), files, list: List::of(&sets) })
    }

    pub(super) fn bytes(&self) -> u64 {
        self.files.iter().map(|(_, size)| size).sum()
    }

    pub(super) fn has_parity(&self) -> bool {
        self.list.is_some()
    }

    pub(super) fn copy_to(&self, to: &Location, copier: &mut Copier) -> Result<()> {
        let present = HashSet::<_>::from_iter(to.list()?);
        let is_new_part =
            |name| SideKind::of(name) == Some(SideKind::Parity) && !present.contains(name);
        if self.files.iter().any(|(name, _)| is_new_part(name)) {
            replace(to.join(UNFINISHED), b"")?;
        }
        let copied = copier.meter.for_each(&self.files, THREADS, |(name, _), advance| {
            copy_file(&self.folder.join(name), &to.join(name), present.contains(name), advance)
        })?;
        for ((_, size), was_copied) in self.files.iter().zip(copied) {
            copier.copied.count(*size, was_copied);
        }
        let Some(List { naming, bytes }) = &self.list else { return Ok(()) };
        let name = list_name(*naming);
        let is_there =
            present.contains(&name) && to.join(&name).read(bytes.len() as u64 + 1)? == *bytes;
        if is_there { Ok(()) } else { replace(to.join(&name), bytes) }
    }

    /// Deletes the parity at `to` that this parity stands in for and, if the copy `replaces` another
    /// dataset, that one's other side files.
    pub(super) fn remove_others(&self, to: &Location, replaces: bool) -> Result<()> {
        let mut own = HashSet::<_>::from_iter(self.files.iter().map(|(name, _)| name.clone()));
        own.extend(self.list.as_ref().map(|list| list_name(list.naming)));
        let mut others = to.list()?;
        others.retain(|name| match SideName::parse(name).map(|side| side.kind()) {
            _ if own.contains(name) => false,
            Some(SideKind::Parity) => self.has_parity(),
            Some(_) => replaces,
            None => ListsFile::is_name(name),
        });
        to.remove(&others)
    }
}

/// Those of `names` that are files of an index, unless they are for a shard that is not listed.
fn indexes_among<'a>(names: impl Iterator<Item = &'a String>, manifest: &Manifest) -> Vec<String> {
    let listed = HashSet::<_>::from_iter(manifest.identities());
    let is_index = |name: &&String| match SideName::parse(name) {
        Some(SideName::Lengths { field, shard }) => {
            Subject { field, shard }.is_totals() || listed.contains(&shard)
        }
        Some(SideName::Keys { .. }) => true,
        _ => false,
    };
    names.filter(is_index).cloned().collect()
}

/// Finds the indexes in a folder that cannot be listed, by asking for those of each field. An index of
/// lengths has a file for the first shard, even if later ones were appended without.
fn probe_indexes(folder: &Location, manifest: &Manifest) -> Result<Vec<(String, u64)>> {
    let spellings =
        |side: SideName| side.kind().namings().iter().map(move |&form| side.spell(form));
    let lengths = |field: &str, shard| {
        Subject::hashes_of(field).map(|field| SideName::Lengths { field, shard })
    };
    let mut found = Vec::new();
    for field in manifest.fields.iter().flatten().map(|field| field.name.as_str()) {
        let keys = SideName::Keys { field: Digest::of(field.as_bytes()) };
        let first = lengths(field, manifest.shards[0].identity).into_iter().chain([keys]);
        let own = existing(folder, &Vec::from_iter(first.flat_map(spellings)))?;
        if own.iter().any(|(name, _)| SideKind::of(name) == Some(SideKind::Lengths)) {
            let later =
                manifest.shards[1..].iter().flat_map(|shard| lengths(field, shard.identity));
            let rest = later.chain([Subject::totals(field).into()]).flat_map(spellings);
            found.extend(existing(folder, &Vec::from_iter(rest))?);
        }
        found.extend(own);
    }
    // Equal shards share their files.
    found.sort();
    found.dedup();
    Ok(found)
}

/// Those of `names` that are files in `folder`, with their sizes.
fn existing(folder: &Location, names: &[String]) -> Result<Vec<(String, u64)>> {
    let size = |name: &String| match open(&folder.join(name)) {
        Err(error) if folder.means_missing(&error) => Ok(None),
        file => file.map(|file| Some((name.clone(), file.size()))),
    };
    map_in_parallel(names, PROBES_AT_ONCE, size).into_iter().filter_map(Result::transpose).collect()
}

fn open(file: &Location) -> Result<OpenFile> {
    file.open(&Access::default(), None)
}

/// Makes `to` equal `from`, and returns whether it had to be written. The copy is compared with a second
/// reading of the source, which shows a bad read as well as a bad write.
fn copy_file(from: &Location, to: &Location, may_be_there: bool, advance: Advance) -> Result<bool> {
    let source = open(from)?;
    let pieces = || (0..source.size()).step_by(PIECE_SIZE as usize).map(|at| at..at + PIECE_SIZE);
    let is_equal = || -> Result<bool> {
        let copy = open(to)?;
        pieces().try_fold(copy.size() == source.size(), |is_equal, piece| {
            advance(0)?;
            Ok(is_equal && source.fetch(piece.clone())?[..] == copy.fetch(piece)?[..])
        })
    };
    if may_be_there && is_equal()? {
        return advance(source.size()).map(|()| false);
    }
    for is_first in [true, false] {
        let mut out = Replacement::create(to.clone())?;
        for piece in pieces() {
            let bytes = source.fetch(piece)?;
            out.write_all(&bytes).map_err(|error| to.error("write", error))?;
            advance(if is_first { bytes.len() as u64 } else { 0 })?;
        }
        out.install()?;
        if is_equal()? {
            return Ok(true);
        }
    }
    to.parent().remove(&[to.name()])?;
    Err(stored_wrongly(Error::corrupt("the copy differs"), to))
}
