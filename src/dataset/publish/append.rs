//! Publishes an append in such a way that its repeat, after a failure or a kill, adds nothing twice.
//!
//! Before it publishes, an append stores a note of where its records will lie in each dataset.
//! The note is named after those records, so a repeat finds it whatever they were read from.
//! Deleting the note is the writer's very last step. After that, the same records are a new append.

use std::io;
use std::sync::Arc;

use super::destination::{Destination, PARTLY_APPENDED, left_unfinished};
use super::{kept, side_files};
use crate::error::{Error, Result};
use crate::format::checkpoint::{AppendNote, Contents, Extension, SideFile};
use crate::format::encoding::Encoding;
use crate::format::hash::Digest;
use crate::format::manifest::{MAX_MANIFEST_SIZE, ShardInfo};
use crate::format::names::APPEND_PREFIX;
use crate::storage::disk::{Disk, if_present};
use crate::storage::location::Location;
use crate::support::cancel::Cancel;

/// The dataset that an append extends, as it was when the writer began.
pub(crate) struct AppendBase {
    pub folder: NoteFolder,
    /// The fingerprint of its manifest.
    pub fingerprint: Option<Digest>,
    /// The encoding of its records, or `None` if there is no dataset yet.
    pub encoding: Option<Encoding>,
    pub shards: Vec<ShardInfo>,
}

/// A dataset's folder, as the place of notes.
#[derive(Clone)]
pub(crate) struct NoteFolder {
    pub location: Location,
    /// Only a local folder is reached through this.
    pub disk: Arc<dyn Disk>,
    pub sync: bool,
}

impl NoteFolder {
    /// The note of the append that adds `contents` to all its datasets together.
    pub(crate) fn note(&self, contents: Contents) -> NoteFile {
        let name = format!("{APPEND_PREFIX}{}-{}", contents.records, contents.digest);
        NoteFile { folder: self.clone(), name }
    }
}

/// Where the note of one append is stored, if there is one.
pub(crate) struct NoteFile {
    folder: NoteFolder,
    name: String,
}

impl NoteFile {
    fn location(&self) -> Location {
        self.folder.location.join(&self.name)
    }

    fn read(&self) -> Result<Option<AppendNote>> {
        let file = self.location();
        let bytes = match file.path() {
            Some(path) => if_present(self.folder.disk.read(path, MAX_MANIFEST_SIZE))
                .map_err(|error| file.error("read", error))?,
            None => kept::read_if_present(&file, MAX_MANIFEST_SIZE)?,
        };
        bytes.map(|bytes| AppendNote::parse(&bytes)).transpose().map_err(|error| {
            let remedy = "delete it, if the dataset lacks the records of this append";
            Error::from(error).in_file(file).with_remedy(remedy)
        })
    }

    /// Ends the append. A failure is not reported: the note may be gone all the same, and the
    /// repeat that an error calls for would then double the records.
    pub(crate) fn remove(&self) {
        let NoteFolder { location, disk, sync } = &self.folder;
        if let Some(path) = location.path() {
            if disk.remove_file(&path.join(&self.name)).is_ok() && *sync {
                let _ = disk.sync_folder(path);
            }
        } else if let Err(error) = location.remove(std::slice::from_ref(&self.name))
            && error.io_error().is_some_and(|io| io.kind() == io::ErrorKind::PermissionDenied)
        {
            // A role may be allowed to write but not to delete. An empty note counts as none.
            let _ = kept::write(location, &self.name, &AppendNote::default().to_bytes(), false);
        }
    }
}

/// What a writer added to one dataset.
#[derive(Clone, Debug)]
pub struct Added {
    /// The shards that hold its records.
    pub shards: Vec<ShardInfo>,
    /// Whether an earlier attempt had published them, so that this one published nothing.
    pub is_repeat: bool,
}

/// Datasets that are published, by a writer that may have more to do before it reports success.
#[must_use]
pub struct Published {
    /// What each dataset gained, in the order in which they were given.
    pub datasets: Vec<Added>,
    note: Option<NoteFile>,
}

impl Published {
    pub(crate) fn new(datasets: impl Iterator<Item = Vec<ShardInfo>>) -> Self {
        let datasets = datasets.map(|shards| Added { shards, is_repeat: false }).collect();
        Self { datasets, note: None }
    }

    pub(crate) fn with_note(self, note: Option<NoteFile>) -> Self {
        Self { note, ..self }
    }

    /// Must be the writer's last step. Until then, an append of the same records is a repeat.
    pub fn confirm(self, cancel: &Cancel) -> Result<Vec<Added>> {
        if let Some(note) = self.note {
            let remedy = "the records are published, and repeating this append adds nothing";
            let stopped =
                |error: Error| left_unfinished(error.in_file(&note.folder.location), remedy);
            cancel.check().map_err(stopped)?;
            note.remove();
        }
        Ok(self.datasets)
    }
}

/// A prepared destination, and the shards that it would publish.
pub(crate) type Prepared<'a> = (&'a mut dyn Destination, &'a [ShardInfo]);

/// Publishes one dataset, and returns the shards that hold the records. If it is an append, the
/// caller must remove its note.
pub(crate) fn publish_one(
    destination: &mut dyn Destination,
    shards: &[ShardInfo],
) -> Result<Vec<ShardInfo>> {
    if destination.append_base().is_none() {
        return destination.publish().map(|()| shards.into());
    }
    Ok(publish(&mut [(destination, shards)])?.datasets.remove(0).shards)
}

/// Publishes what an earlier attempt has not. Each of `datasets` must have an [`AppendBase`].
pub(crate) fn publish(datasets: &mut [Prepared]) -> Result<Published> {
    // The order must not depend on how the caller listed them, since the first holds the note.
    let mut order = Vec::from_iter(0..datasets.len());
    order.sort_by_cached_key(|&place| base(&datasets[place]).folder.location.absolute());
    let total = Contents::of(datasets.iter().flat_map(|(_, shards)| *shards));
    let holder = base(&datasets[order[0]]);
    let (file, fingerprint) = (holder.folder.note(total), holder.fingerprint);
    let earlier = file.read()?.unwrap_or_default().datasets;

    let mut published = Published::new(datasets.iter().map(|(_, shards)| shards.to_vec()));
    let mut note = AppendNote { base: fingerprint, datasets: Vec::new() };
    for (number, &place) in order.iter().enumerate() {
        let (listed, contents) = (&base(&datasets[place]).shards, Contents::of(datasets[place].1));
        let noted = earlier.get(number).and_then(|noted| noted.find_in(listed));
        let found = match noted {
            Some(_) if earlier.len() != order.len() || earlier[number].contents != contents => {
                return Err(Error::argument("an unfinished append split these records otherwise")
                    .in_file(file.location())
                    .with_remedy("repeat it with the same shares and seed"));
            }
            Some(range) => Some(range),
            None => datasets[place].0.find_finished_run(contents)?,
        };
        let first_shard = found.as_ref().map_or(listed.len(), |range| range.start);
        let reduced = earlier.get(number).map(|noted| noted.reduced.clone()).unwrap_or_default();
        note.datasets.push(Extension { first_shard, contents, reduced });
        if let Some(range) = found {
            published.datasets[place] = Added { shards: listed[range].to_vec(), is_repeat: true };
        }
    }
    datasets[order[0]].0.write_side_file(&file.name, &note.to_bytes())?;

    for (number, &place) in order.iter().enumerate() {
        let (dataset, added) = (&mut datasets[place], &published.datasets[place]);
        let outcome = match added.is_repeat {
            true => finish_earlier(dataset, &added.shards),
            false => dataset.0.publish(),
        };
        let Err(error) = outcome else { continue };
        if number > 0 {
            return Err(left_unfinished(error, PARTLY_APPENDED));
        } else if earlier.is_empty() && !added.is_repeat && dataset.0.has_published_nothing() {
            // The records of another writer that took this place must not pass for ours.
            file.remove();
        }
        return Err(error);
    }
    Ok(published.with_note(Some(file)))
}

fn base<'a>(dataset: &'a Prepared) -> &'a AppendBase {
    dataset.0.append_base().expect("only appends come here")
}

/// Does what the attempt that published `shards` may have left undone.
fn finish_earlier(dataset: &mut Prepared, shards: &[ShardInfo]) -> Result<()> {
    let folder = base(dataset).folder.clone();
    if folder.sync {
        dataset.0.sync()?;
    }
    dataset.0.adopt(shards)?;
    side_files::update(&folder.location);
    Ok(())
}
