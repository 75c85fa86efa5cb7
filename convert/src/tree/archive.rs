//! Makes a tree of the members of a ZIP or a tar.

use std::collections::HashMap;
use std::io::{self, BufReader, Read};
use std::path::Path;

use recshard::Cancel;
use tar::EntryType;

use super::{BROKEN_LINK, Entry, File, Kind, Location, Tree, Version, paths};
use crate::detect;
use crate::error::{Error, Result};
use crate::formats::region::{Region, TempFiles};
use crate::formats::{webdataset, zip_member};
use crate::input::Source;

/// How many bytes of a tar are looked at, to tell what it holds.
pub const TAR_PREVIEW: usize = 1 << 20;

/// The bytes of a ZIP, or those of a tar without its compression.
#[derive(Debug)]
pub(super) struct Archive(Region);

#[derive(Clone, Debug)]
pub(super) enum Member {
    Zip(zip_member::Member),
    /// The offset of the data.
    Tar(u64),
}

impl Member {
    pub(super) fn is_zipped(&self) -> bool {
        matches!(self, Self::Zip(_))
    }
}

impl Archive {
    pub(super) fn open(&self, member: &Member, file: &File) -> Result<Box<dyn Read>> {
        Ok(match member {
            Member::Zip(member) => Box::new(member.open_as(file.to_string(), &self.0)?),
            Member::Tar(start) => Box::new(self.0.slice(*start, file.size())),
        })
    }
}

/// Lists the archive that `source` holds, which is a ZIP or else a tar. It is copied to one of
/// `temp_files` unless it is a plain file on disk. `file` is the file that `source` reads, if one is.
pub fn list(
    mut source: Source,
    file: Option<&File>,
    temp_files: &TempFiles,
    cancel: &Cancel,
) -> Result<Tree> {
    let is_zip = source.head()?.bytes.starts_with(b"PK");
    let region = temp_files.region_of(&mut source)?;
    let mut tree = Tree::new(Path::new(source.name()), Kind::Archive);
    match is_zip {
        true => add_zip_members(&mut tree, &region)?,
        false => add_tar_members(&mut tree, &region, cancel)?,
    }
    let version = file.map_or(Version::Unknown, File::stored_version);
    tree.entries.iter_mut().for_each(|entry| entry.version = version.clone());
    tree.archive = Some(Archive(region));
    enter_wrapper(&mut tree);
    tree.sort();
    Ok(tree)
}

fn add_zip_members(tree: &mut Tree, region: &Region) -> Result<()> {
    for member in detect::list_zip(&tree.root.to_string_lossy(), region)? {
        let path = paths::resolve("", &member.name);
        if member.is_link {
            tree.unreadable.push((path, BROKEN_LINK));
        } else if !member.name.ends_with('\\') {
            tree.entries.push(entry(path, member.size, Member::Zip(member)));
        }
    }
    Ok(())
}

fn add_tar_members(tree: &mut Tree, region: &Region, cancel: &Cancel) -> Result<()> {
    let (input, mut end) = (tree.root.display().to_string(), 0);
    let damaged = |offset: u64, cause: io::Error| {
        let problem = format!("the tar file is damaged or cut short ({cause})");
        Error::data(format!("{input}: offset {offset}: {problem}; get a fresh copy"))
    };
    let mut archive = tar::Archive::new(BufReader::with_capacity(4096, region.clone()));
    // End markers are skipped, so that joined tar files are read whole.
    archive.set_ignore_zeros(true);
    let mut files = HashMap::new();
    for member in archive.entries_with_seek().map_err(|cause| damaged(end, cause))? {
        cancel.check()?;
        let mut member = member.map_err(|cause| damaged(end, cause))?;
        let (kind, start, size) =
            (member.header().entry_type(), member.raw_file_position(), member.size());
        end = start.saturating_add(size);
        let Ok(name) = String::from_utf8(member.path_bytes().into()) else {
            let problem = "a member's name is not UTF-8; unpack the tar, and rename that file";
            return Err(Error::data(format!("{input}: offset {start}: {problem}")));
        };
        let path = paths::resolve("", &name);
        let target =
            member.link_name_bytes().map(|name| String::from_utf8_lossy(&name).into_owned());
        let place = match kind {
            EntryType::XGlobalHeader => continue,
            EntryType::Directory => {
                tree.folders.push(path);
                continue;
            }
            _ if kind.is_gnu_sparse() || webdataset::is_pax_sparse(&mut member) => {
                return Err(Error::data(format!(
                    "{input}: {name}: the member is sparse; unpack the tar first"
                )));
            }
            EntryType::Regular | EntryType::Continuous => Some((start, size)),
            // A link to an earlier member stands for that member.
            EntryType::Link | EntryType::Symlink => {
                let folder = if kind.is_symlink() { paths::split(&path).0 } else { "" };
                files.get(&paths::resolve(folder, &target.unwrap_or_default())).copied()
            }
            _ => {
                tree.unreadable.push((path, "special file"));
                continue;
            }
        };
        match place {
            Some((start, size)) => {
                files.insert(path.clone(), (start, size));
                tree.entries.push(entry(path, size, Member::Tar(start)));
            }
            None => tree.unreadable.push((path, BROKEN_LINK)),
        }
    }
    if region.len().saturating_sub(end) < 512 {
        return Err(damaged(end.min(region.len()), io::Error::other("its end marker is missing")));
    }
    Ok(())
}

fn entry(path: String, size: u64, member: Member) -> Entry {
    let location = Some(Location::Member(member).into());
    Entry { path: path.into(), size, version: Version::Unknown, location }
}

/// If all the members lie in one folder, as when that folder was packed, makes it the root.
fn enter_wrapper(tree: &mut Tree) {
    let is_own = |path: &&str| {
        !path.starts_with("__MACOSX/") && !path.starts_with("._") && *path != ".DS_Store"
    };
    let mut tops = tree
        .entries
        .iter()
        .map(|entry| &*entry.path)
        .filter(is_own)
        .map(|path| path.split_once('/'));
    let Some(Some((top, _))) = tops.next() else { return };
    // A partition says something about the rows in it, so it stays in their paths.
    if top.contains('=') || !tops.all(|other| other.is_some_and(|(other, _)| other == top)) {
        return;
    }
    let prefix = format!("{top}/");
    tree.root.as_mut_os_string().push(format!("/{top}"));
    let shorten = |path: &str| path.strip_prefix(&prefix).unwrap_or(path).to_owned();
    tree.entries.iter_mut().for_each(|entry| entry.path = shorten(&entry.path).into());
    tree.unreadable.iter_mut().for_each(|(path, _)| *path = shorten(path));
    tree.folders =
        tree.folders.iter().filter_map(|path| Some(path.strip_prefix(&prefix)?.into())).collect();
}

/// The names of the first files of the tar in `source`. Nothing is consumed.
pub fn first_tar_names(source: &mut Source) -> Result<Vec<String>> {
    const MAX_NAMES: usize = 64;
    source.require(TAR_PREVIEW)?;
    let mut archive = tar::Archive::new(source.window());
    let members = archive.entries().into_iter().flatten().map_while(io::Result::ok);
    let files = members.filter(|member| member.header().entry_type().is_file());
    let names =
        files.map(|member| paths::resolve("", &String::from_utf8_lossy(&member.path_bytes())));
    Ok(names.take(MAX_NAMES).collect())
}
