//! The files of a tree that may still be data, and an account of those that were left out.

use std::collections::{BTreeSet, HashSet};
use std::fmt::Display;
use std::sync::Arc;

use super::archives::may_be_archive;
use crate::error::{Error, Result};
use crate::input::LeftOut;
use crate::options::Options;
use crate::options::scope::Scope;
use crate::tree::{File, Kind, Tree, paths};

pub struct Selection<'a> {
    pub tree: Arc<Tree>,
    pub options: &'a Options,
    /// The files that the arguments and `--include` chose and that are not left out, in order.
    pub files: Vec<File>,
    /// What is expected beside the data, such as markers. The summary counts it.
    pub left_out: LeftOut,
    /// What the user may have taken for data. It gets a warning.
    pub unexpected: LeftOut,
    pub warnings: Vec<String>,
    pub scopes: BTreeSet<Scope>,
}

impl<'a> Selection<'a> {
    pub fn new(tree: &Arc<Tree>, options: &'a Options) -> Result<Self> {
        let (left_out, unexpected, warnings, scopes) = Default::default();
        let (tree, files) = (Arc::clone(tree), tree.chosen());
        let mut selection = Self { tree, options, files, left_out, unexpected, warnings, scopes };
        if selection.is_only_archives()? {
            return Ok(selection);
        }
        selection.scopes.insert(Scope::Collection);
        let is_wanted = |file: &File| is_included(file.path(), options);
        // The patterns may have chosen this archive in a folder, and not its members.
        let mut outer_names = selection.tree.root.iter().filter_map(|name| name.to_str());
        if options.include.is_empty() {
            return Ok(selection);
        } else if selection.files.iter().any(is_wanted) {
            selection.leave_out(|file| (!is_wanted(file)).then_some("unmatched name"));
        } else if selection.tree.kind != Kind::Archive
            || !outer_names.any(|name| is_included(name, options))
        {
            return Err(selection
                .doubt("no file matches --include; a pattern is for the whole path from here"));
        }
        Ok(selection)
    }

    /// Whether the user has named streams or archives, so that the flags are for what is in those.
    pub fn is_only_archives(&self) -> Result<bool> {
        let Options { labels, blobs, include, cancel, .. } = self.options;
        Ok(match (self.tree.kind, &self.files[..]) {
            (Kind::Stream, _) => true,
            (Kind::Named, [file])
                if (*labels || *blobs || !include.is_empty()) && !file.name().contains('.') =>
            {
                let head = file.head(cancel)?;
                head.starts_with(b"PK\x03\x04") || head.get(257..262) == Some(b"ustar")
            }
            (Kind::Named | Kind::Matches { is_specific: true }, files) => {
                files.iter().all(may_be_archive)
            }
            _ => false,
        })
    }

    /// Leaves out each file for which `kind_of` gives a noun, such as `marker`.
    pub fn leave_out(&mut self, mut kind_of: impl FnMut(&File) -> Option<&'static str>) {
        let account = &mut self.left_out;
        self.files
            .retain(|file| kind_of(file).map(|kind| account.add(kind, file.path())).is_none());
    }

    /// Like [`leave_out`](Self::leave_out), with a warning.
    pub fn leave_out_loudly(&mut self, mut kind_of: impl FnMut(&File) -> Option<&'static str>) {
        let account = &mut self.unexpected;
        self.files
            .retain(|file| kind_of(file).map(|kind| account.add(kind, file.path())).is_none());
    }

    pub fn take_files(&mut self) -> Vec<File> {
        std::mem::take(&mut self.files)
    }

    /// Takes the files at `listed`, which the file `index` says hold the data. Each is `None` if the
    /// user's glob or `--include` did not choose it, and an error if it is missing.
    pub fn take_listed<'p>(
        &mut self,
        index: &dyn Display,
        listed: impl IntoIterator<Item = &'p str>,
    ) -> Result<Vec<Option<File>>> {
        let (mut taken, chosen) =
            (Vec::new(), HashSet::<&str>::from_iter(self.files.iter().map(File::path)));
        for path in listed {
            let file = self.tree.find(path);
            let is_wanted = self.options.include.is_empty() || is_included(path, self.options);
            if file.is_none() && is_wanted && self.would_list(paths::split(path).0) {
                let problem = format!(
                    "it lists {path}, which is missing; get a fresh copy, or see --include"
                );
                return Err(Error::data(format!("{index}: {problem}")));
            }
            taken.push(file.filter(|_| chosen.contains(path)));
        }
        let paths = HashSet::<&str>::from_iter(taken.iter().flatten().map(File::path));
        self.files.retain(|file| !paths.contains(file.path()));
        Ok(taken)
    }

    /// Whether a file of `folder` that the tree lacks is missing, and not just beyond the user's glob.
    fn would_list(&self, folder: &str) -> bool {
        let is_there = |file: &File| paths::split(file.path()).0 == folder;
        self.tree.is_whole() || (self.tree.kind != Kind::Named && self.files.iter().any(is_there))
    }

    /// The error for a tree that could be read in more than one way. `problem` must name a flag.
    pub fn doubt(&self, problem: impl Display) -> Error {
        Error::usage(format!("{}: {problem}", self.tree.name()))
    }

    /// The error for a tree that is damaged, or cannot be read.
    pub fn refusal(&self, problem: impl Display) -> Error {
        Error::data(format!("{}: {problem}", self.tree.name()))
    }
}

/// Whether a pattern of `--include` matches `path`, in any case. Its `*` matches slashes too.
pub fn is_included(path: &str, options: &Options) -> bool {
    let in_any_case = glob::MatchOptions { case_sensitive: false, ..glob::MatchOptions::new() };
    options.include.iter().any(|pattern| pattern.matches_with(path, in_any_case))
}
