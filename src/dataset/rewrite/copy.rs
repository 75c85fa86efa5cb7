//! Copies a stored dataset byte for byte.
//!
//! Each shard is checked as it is read, read back, and given its name at once, so that a later run finds
//! it. The manifest comes last. If the dataset that is being replaced has another shard under a name that
//! is needed, the copy is first published with revised names, which frees that one.

use std::collections::{HashMap, HashSet};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use serde::Serialize;

use super::cleanup::{clear_side_files, remove_noted};
use super::copy_side_files::SourceSideFiles;
use super::delete::stored_wrongly;
use super::leftovers::is_partial;
use super::meter::{Advance, Meter, threads_for};
use crate::dataset::publish::destination::{left_unfinished, unretired};
use crate::dataset::publish::kept;
use crate::dataset::publish::revision::{Revision, keep, link};
use crate::dataset::read::discover::{Contents, discover, shards_in};
use crate::dataset::read::open::OpenOptions;
use crate::dataset::view_folder::ViewFolder;
use crate::error::{Error, ErrorKind, Result};
use crate::format::envelope::{FOOTER_LEN, Footer};
use crate::format::manifest::{MAX_MANIFEST_SIZE, Manifest, ShardInfo};
use crate::format::names::MANIFEST;
use crate::format::revised_name::revised;
use crate::parity::folder::Parity;
use crate::parity::healer::{Healer, ShardHealer};
use crate::shard::checked_bytes::read_checked;
use crate::shard::write::options::IfExists;
use crate::storage::location::{Access, Location};
use crate::support::pool::map_in_parallel;

/// What [`OpenOptions::copy`] did. Shards and side files count, and manifests do not.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Copied {
    /// How many files were copied.
    pub files: u64,
    /// Their size.
    pub bytes: u64,
    /// How many files were there already, and sound.
    pub skipped_files: u64,
    /// Their size.
    pub skipped_bytes: u64,
}

impl Copied {
    pub(super) fn count(&mut self, bytes: u64, was_copied: bool) {
        let (files, size) = match was_copied {
            true => (&mut self.files, &mut self.bytes),
            false => (&mut self.skipped_files, &mut self.skipped_bytes),
        };
        (*files, *size) = (*files + 1, *size + bytes);
    }
}

impl OpenOptions {
    /// Copies the dataset or the saved view at `from` to `to`, byte for byte and with its parity and
    /// indexes, so that its identity and saved epochs stay valid. `progress` gets the bytes done and the
    /// bytes in all.
    ///
    /// All that is read and written is checked. Damage to the source is an error unless its parity makes
    /// up for it. Files that are at `to` already are checked and not copied, so a repeat resumes a stopped
    /// copy, mends a damaged one, or brings what has been appended. The manifest is published last.
    ///
    /// Another dataset at `to` is an error unless `if_exists` is [`IfExists::Overwrite`]. A saved view takes
    /// along the sources inside its folder, and its other sources must be in their places around `to`.
    ///
    /// ```
    /// use recshard::{Dataset, IfExists, OpenOptions, Writer};
    ///
    /// # let folder = tempfile::tempdir()?;
    /// # let (from, to) = (folder.path().join("from"), folder.path().join("to"));
    /// let mut writer = Writer::create(&from)?;
    /// writer.write("hello")?;
    /// writer.finish()?;
    /// let copy = || OpenOptions::new().copy(&from, &to, IfExists::Fail, |_, _| {});
    /// assert_eq!((copy()?.files, copy()?.files), (1, 0));
    /// assert_eq!(Dataset::open(&to)?.identity(), Dataset::open(&from)?.identity());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn copy(
        &self,
        from: impl AsRef<Path>,
        to: impl AsRef<Path>,
        if_exists: IfExists,
        mut progress: impl FnMut(u64, u64),
    ) -> Result<Copied> {
        if if_exists == IfExists::Append {
            return Err(Error::argument("a copy cannot be appended").with_remedy("use `convert`"));
        }
        let (from, to) =
            (self.locate(from)?, Location::resolve(to.as_ref(), &self.store, &self.cancel)?);
        to.check_writable()?;
        let mut copier = Copier {
            options: self,
            overwrites: if_exists == IfExists::Overwrite,
            meter: Meter::new(&mut progress, &self.cancel),
            copied: Copied::default(),
        };
        match discover(&from) {
            Ok(contents) => copier.copy_stored(&from, contents, &to)?,
            Err(error) => copier.copy_view(ViewFolder::behind(error, &[from])?, &to)?,
        }
        Ok(copier.copied)
    }
}

pub(super) struct Copier<'a> {
    pub options: &'a OpenOptions,
    pub overwrites: bool,
    pub meter: Meter<'a>,
    pub copied: Copied,
}

/// The dataset that is being copied.
struct Original {
    folder: Location,
    stored: Vec<u8>,
    manifest: Manifest,
    healer: Arc<Healer>,
}

/// One shard on its way.
pub(super) struct Transfer<'a> {
    pub shard: &'a ShardInfo,
    pub source: Location,
    pub healer: Option<ShardHealer>,
    /// Where it is written and read back, and where it ends up. In a store these are the same.
    pub staged: Location,
    pub target: Location,
    /// A local file beside the target that is listed as this shard, under another name.
    pub twin: Option<Location>,
}

impl Copier<'_> {
    pub(super) fn copy_stored(
        &mut self,
        from: &Location,
        contents: Contents,
        to: &Location,
    ) -> Result<()> {
        let original = self.open_original(from, contents)?;
        if original.folder.is_same(to) {
            return Err(Error::argument("a dataset cannot be copied onto itself").in_file(to));
        }
        // A copy that is going to be refused must leave the files of others alone.
        self.check_target(to, kept::read_manifest(to)?.as_deref(), &original.manifest)?;
        let mut revision = Revision::begin(to)?;
        let copied = self.copy_into(&mut revision, &original);
        let may_be_published = revision.may_be_published;
        drop(revision);
        match copied {
            Ok(extends_own_parity) => {
                if extends_own_parity {
                    self.options.protect_appended(to);
                }
                Ok(())
            }
            Err(error)
                if (error.is_corrupt() || error.is_not_found()) && original.was_replaced() =>
            {
                Err(Error::changed().in_file(&original.folder))
            }
            Err(error) if may_be_published && !error.is_corrupt() => {
                Err(left_unfinished(error, "the copy may be published; run it again to finish it"))
            }
            Err(error) => Err(error),
        }
    }

    fn open_original(&self, from: &Location, contents: Contents) -> Result<Original> {
        let (folder, (stored, manifest)) = match contents {
            Contents::Listed { folder, .. } => {
                let file = folder.join(MANIFEST);
                let stored = file.read(MAX_MANIFEST_SIZE)?;
                let manifest = Manifest::parse(&stored).map_err(|error| error.in_file(file))?;
                (folder, (stored, manifest))
            }
            Contents::Unlisted { folder, fault } => {
                let copy = Parity::find(&folder)?.manifest_copy()?;
                let copy = copy.map_err(|refusal| refusal.explain(fault.clone()))?;
                self.options.warner.warn(fault);
                (folder, copy)
            }
            Contents::Files(_) => {
                let error = Error::argument("a whole dataset is copied, not single shards");
                return Err(error.in_file(from).with_remedy("give its folder, or use `convert`"));
            }
        };
        let healer = Arc::new(Healer::new(folder.clone(), &manifest, self.options.warner.clone()));
        Ok(Original { folder, stored, manifest, healer })
    }

    /// Whether the folder `to`, whose manifest is `stored`, has something other than the first shards of
    /// `manifest`. That is an error unless it may be overwritten.
    fn check_target(
        &self,
        to: &Location,
        stored: Option<&[u8]>,
        manifest: &Manifest,
    ) -> Result<bool> {
        let is_other = match stored.map(|bytes| Manifest::parse(unretired(bytes))) {
            Some(Ok(listed)) => !manifest.identities().starts_with(&listed.identities()),
            Some(Err(error)) if !error.is_corrupt() => true,
            _ => has_other_shards(to, manifest)?,
        };
        if is_other && !self.overwrites {
            let error = Error::new(ErrorKind::AlreadyExists, "there is another dataset here");
            return Err(error
                .in_file(to)
                .with_remedy("choose another place, or ask to overwrite it"));
        }
        Ok(is_other)
    }

    /// Returns whether shards were added to a dataset that may have parity of its own.
    fn copy_into(&mut self, revision: &mut Revision, original: &Original) -> Result<bool> {
        let (to, manifest) = (revision.folder.clone(), &original.manifest);
        let replaces = self.check_target(&to, revision.stored.as_deref(), manifest)?;
        let side_files = SourceSideFiles::find(self.options, &original.folder, manifest)?;
        if original.was_replaced() {
            // Those would be the side files of another version.
            return Err(Error::changed().in_file(&original.folder));
        }
        remove_noted(revision)?;
        let mut unfinished = to.list()?;
        unfinished.retain(|name| is_partial(name));
        to.remove(&unfinished)?;

        let (mut interim, listed) = (manifest.clone(), revision.listed());
        let taken: HashMap<_, _> = listed.shards.iter().map(|s| (&s.name, s.identity)).collect();
        let mut displaced = Vec::new();
        for (place, shard) in interim.shards.iter_mut().enumerate() {
            if taken.get(&shard.name).is_some_and(|&identity| identity != shard.identity) {
                shard.name = revised(&shard.name, &shard.identity.to_string());
                displaced.push(place);
            }
        }
        let bytes =
            |places: &[usize]| places.iter().map(|&at| manifest.shards[at].bytes).sum::<u64>();
        let all = Vec::from_iter(0..manifest.shards.len());
        self.meter.expect(bytes(&all) + bytes(&displaced) + side_files.bytes());
        for (place, was_copied) in
            self.transfer(revision, original, &interim, &all)?.into_iter().enumerate()
        {
            self.copied.count(manifest.shards[place].bytes, was_copied);
        }
        if !displaced.is_empty() {
            publish(revision, (&interim.to_bytes(), &interim))?;
            self.transfer(revision, original, manifest, &displaced)?;
        }
        side_files.copy_to(&to, self)?;
        let is_new = revision.stored.as_ref() != Some(&original.stored);
        if is_new {
            self.options.cancel.check()?;
            publish(revision, (&original.stored, manifest))?;
        }
        side_files.remove_others(&to, replaces)?;
        clear_side_files(&to)?;
        Ok(is_new && !side_files.has_parity())
    }

    /// Brings the shards at `places` under the names that they have in `named`. Returns for each whether
    /// it had to be copied.
    fn transfer(
        &mut self,
        revision: &Revision,
        original: &Original,
        named: &Manifest,
        places: &[usize],
    ) -> Result<Vec<bool>> {
        let (to, shards) = (&revision.folder, &original.manifest.shards);
        let present = HashSet::<_>::from_iter(to.list()?);
        let mut twins = revision.listed().shards;
        twins.retain(|shard| to.path().is_some() && present.contains(&shard.name));
        let twins: HashMap<_, _> =
            twins.iter().map(|shard| (shard.identity, &shard.name)).collect();
        let staged = Vec::from_iter(
            places.iter().map(|&at| (at, revision.staged(at, &named.shards[at].name))),
        );
        self.meter.for_each(
            &staged,
            threads_for(self.options.threads, shards),
            |(place, staged), advance| {
                let (place, shard, name) = (*place, &shards[*place], &named.shards[*place].name);
                let healer = Arc::clone(&original.healer);
                let transfer = Transfer {
                    shard,
                    source: original.folder.join(&shard.name),
                    healer: Some(ShardHealer { healer, place, listed: shard.clone() }),
                    staged: staged.clone(),
                    target: to.join(name),
                    twin: twins
                        .get(&shard.identity)
                        .filter(|&&twin| twin != name)
                        .map(|twin| to.join(twin)),
                };
                transfer.run(present.contains(name), advance)
            },
        )
    }
}

impl Original {
    /// An overwrite or a delete removes shards, which must not pass for damage.
    fn was_replaced(&self) -> bool {
        let now = kept::read_manifest(&self.folder).ok().flatten();
        now.is_some_and(|now| now != self.stored && Manifest::parse(&now).is_ok())
    }
}

impl Transfer<'_> {
    /// Returns whether the shard had to be copied. `may_be_there` says that the target exists.
    pub(super) fn run(&self, may_be_there: bool, advance: Advance) -> Result<bool> {
        // A shard may be read several times, and counts once.
        let mut reported = 0;
        let mut read = |file, healer, out: &mut dyn FnMut(&[u8]) -> Result<()>| {
            let mut done = 0_u64;
            read_checked(file, self.shard, healer, |piece| {
                done += piece.len() as u64;
                advance(done.saturating_sub(reported))?;
                reported = reported.max(done);
                out(piece)
            })
        };
        let is_sound = |checked: Result<()>| match checked {
            Err(error) if error.is_corrupt() => Ok(false),
            checked => checked.map(|()| true),
        };
        if may_be_there && is_sound(read(&self.target, None, &mut |_| Ok(())))? {
            return Ok(false);
        }
        if let Some(twin) = &self.twin
            && is_sound(read(twin, None, &mut |_| Ok(())))?
        {
            return link(twin, &self.staged)
                .and_then(|()| keep(&self.staged, &self.target))
                .map(|()| false);
        }
        let mut attempts_left = 2;
        loop {
            let mut out = self.staged.create(true)?;
            read(&self.source, self.healer.clone(), &mut |piece| {
                out.write_all(piece).map_err(|error| self.target.error("write", error))
            })?;
            out.close().map_err(|error| error.in_file(&self.target))?;
            match read(&self.staged, None, &mut |_| Ok(())) {
                Err(error) if error.is_corrupt() => {
                    self.staged.parent().remove(&[self.staged.name()])?;
                    attempts_left -= 1;
                    if attempts_left == 0 {
                        return Err(stored_wrongly(error, &self.target));
                    }
                }
                checked => {
                    return checked.and_then(|()| keep(&self.staged, &self.target)).map(|()| true);
                }
            }
        }
    }
}

/// Publishes a manifest whose shards are in place, and removes those that it replaces.
fn publish(revision: &mut Revision, (bytes, manifest): (&[u8], &Manifest)) -> Result<()> {
    let replaced = revision.replaced_by(manifest);
    if !replaced.is_empty() {
        revision.write_note(replaced, None)?;
    }
    revision.publish((bytes, manifest), Vec::new())?;
    remove_noted(revision).map(drop)
}

/// Whether a `folder` with no usable manifest has shards that no copy of `manifest` has left.
fn has_other_shards(folder: &Location, manifest: &Manifest) -> Result<bool> {
    let files = match shards_in(folder) {
        Err(error) if error.is_not_found() => return Ok(false),
        files => files?,
    };
    let ours: HashMap<_, _> = manifest.shards.iter().map(|s| (&s.name, s.identity)).collect();
    let is_other = |location: &Location| -> Result<bool> {
        let Some(identity) = ours.get(&location.name()) else { return Ok(true) };
        let file = location.open(&Access::default(), None)?;
        let end = file.fetch(file.size().saturating_sub(FOOTER_LEN as u64)..file.size())?;
        Ok(Footer::parse(&end).is_ok_and(|footer| footer.identity != identity.0))
    };
    map_in_parallel(&files, 16, is_other).into_iter().try_fold(false, |any, one| Ok(any | one?))
}
