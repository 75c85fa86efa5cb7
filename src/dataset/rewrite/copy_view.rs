//! Copies a saved view: first the sources inside its folder, and then its own files.

use std::collections::HashSet;
use std::fs;

use super::copy::{Copier, Transfer};
use crate::dataset::read::discover::discover_folder;
use crate::dataset::view_folder::ViewFolder;
use crate::error::{Error, ErrorKind, Result};
use crate::format::manifest::ShardInfo;
use crate::format::saved_view::{SavedSource, SourcePlace};
use crate::shard::checked_bytes::read_checked;
use crate::storage::location::{Location, local_path};
use crate::storage::sink::PARTIAL;
use crate::support::process::unique_name;

impl Copier<'_> {
    pub(super) fn copy_view(&mut self, saved: ViewFolder, to: &Location) -> Result<()> {
        if saved.folder.is_same(to) {
            return Err(Error::argument("a view cannot be copied onto itself").in_file(to));
        }
        let lists = saved.lists()?;
        let is_there = ViewFolder::find(to).ok().flatten().filter(|found| found.view == saved.view);
        let is_new_folder = to.path().is_some_and(|path| !path.exists());
        ViewFolder::prepare(to, self.overwrites || is_there.is_some())?;
        let copy = ViewFolder { folder: to.clone(), view: saved.view.clone() };
        let (inner, outer): (Vec<_>, Vec<_>) = saved.view.sources().partition(|s| is_inside(s));
        let checked = (inner.iter().try_for_each(|s| saved.open_source(s, self.options).map(drop)))
            .and_then(|()| {
                outer.iter().try_for_each(|source| self.check_outer(&saved, &copy, source))
            });
        if checked.is_err() && is_new_folder {
            let _ = fs::remove_dir(to.absolute());
        }
        checked?;

        let mut done = HashSet::new();
        for source in inner {
            let (from, to) =
                (saved.locate(source, self.options)?, copy.locate(source, self.options)?);
            if let SourcePlace::Files(_) = source.place {
                let shards = saved.open_source(source, self.options)?.shards().to_vec();
                for ((from, to), shard) in from.into_iter().zip(to).zip(&shards) {
                    self.copy_loose_shard(shard, from, to)?;
                }
            } else if done.insert(to[0].to_string()) {
                self.copy_stored(&from[0], discover_folder(from[0].clone())?, &to[0])?;
            }
            // The source may have been replaced since its check.
            copy.open_source(source, self.options)?;
        }
        self.options.cancel.check()?;
        let is_sound = is_there.as_ref().is_some_and(|found| found.lists().is_ok());
        if !is_sound {
            copy.publish(&lists, self.overwrites || is_there.is_some())?;
            copy.lists()?;
        }
        if !lists.is_empty() {
            self.copied.count(lists.len() as u64, !is_sound);
        }
        Ok(())
    }

    /// Fails unless the `copy` of the view finds a `source` that lies outside its folder.
    fn check_outer(
        &self,
        saved: &ViewFolder,
        copy: &ViewFolder,
        source: &SavedSource,
    ) -> Result<()> {
        let Err(error) = copy.open_source(source, self.options) else { return Ok(()) };
        if !error.is_not_found() && error.kind() != ErrorKind::Changed {
            return Err(error);
        }
        // A source that has changed where the view is now cannot be put right by a copy.
        saved.open_source(source, self.options)?;
        let (from, to) = (saved.locate(source, self.options)?, copy.locate(source, self.options)?);
        let problem = format!("the view would not open here; first copy {} to {}", from[0], to[0]);
        Err(Error::argument(problem).in_file(&copy.folder))
    }

    /// Copies a shard that the view names by itself, and that no manifest lists.
    fn copy_loose_shard(
        &mut self,
        shard: &ShardInfo,
        source: Location,
        target: Location,
    ) -> Result<()> {
        let folder = target.parent();
        folder
            .path()
            .map_or(Ok(()), fs::create_dir_all)
            .map_err(|error| folder.error("create", error))?;
        let is_there = folder.list()?.contains(&target.name());
        if is_there && !self.overwrites && read_checked(&target, shard, None, |_| Ok(())).is_err() {
            let error = Error::new(ErrorKind::AlreadyExists, "there is another file here");
            return Err(error
                .in_file(target)
                .with_remedy("choose another place, or ask to overwrite it"));
        }
        let partial = folder.join(&format!(".{}{PARTIAL}{}", target.name(), unique_name()));
        let staged = if target.path().is_some() { partial } else { target.clone() };
        let transfer = [Transfer { shard, source, healer: None, staged, target, twin: None }];
        self.meter.expect(shard.bytes);
        let copied = self.meter.for_each(&transfer, 1, |one, advance| one.run(is_there, advance));
        // After a success there is no such file.
        let _ = transfer[0].staged.path().map(fs::remove_file);
        self.copied.count(shard.bytes, copied?[0]);
        Ok(())
    }
}

fn is_inside(source: &SavedSource) -> bool {
    let is_inside = |path: &String| {
        local_path(path.as_ref()).is_some() && path.split('/').all(|name| name != "..")
    };
    match &source.place {
        SourcePlace::Folder(path) => is_inside(path),
        SourcePlace::Files(paths) => paths.iter().all(is_inside),
    }
}
