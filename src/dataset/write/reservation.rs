//! Reserves the destination of a dataset, before anything is written. A run that can resume first
//! finds out how far an earlier one with the same request came, and reserves a writer for the rest.

use std::path::Path;
use std::sync::Arc;

use super::writer::{Part, Writer};
use crate::dataset::publish::destination::{Destination, Publisher, check_append};
use crate::dataset::publish::kept;
use crate::dataset::publish::local::LocalDestination;
#[cfg(feature = "object-store")]
use crate::dataset::publish::object_store::StoreDestination;
use crate::dataset::publish::resumable::{
    Checkpoints, ReaderState, ResumableDestination, receipt_name,
};
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, ErrorKind, Result};
use crate::format::checkpoint::{Checkpoint, Contents, Request, RunReceipt};
use crate::format::encoding::Encoding;
use crate::format::fields::features::Features;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::names::{self, CHECKPOINT};
use crate::format::section::Metadata;
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::disk::RealDisk;
use crate::storage::location::Location;
use crate::support::cancel::Cancel;
use crate::support::process::Owner;

/// A place that is held for a dataset whose encoding or metadata is not known yet.
pub struct Reservation {
    /// `None` once a writer has it.
    destination: Option<Box<dyn Destination>>,
    location: Location,
    owner: Owner,
    cancel: Cancel,
    pub(crate) part: Option<Part>,
}

impl WriteOptions {
    /// Starts a dataset in the folder `path`, which is created if need be. Fails at once if
    /// there is a dataset that is not to be replaced or extended, or another writer. In an object
    /// store, which has no locks, the second of two writers fails when it finishes.
    pub fn create(&self, path: impl AsRef<Path>) -> Result<Writer> {
        self.reserve(path)?.start(self)
    }

    /// The first half of [`create`](Self::create). It settles `name`, `if_exists`, `sync`, `store`
    /// and `cancel`, and leaves the other settings to [`Reservation::start`].
    pub fn reserve(&self, path: impl AsRef<Path>) -> Result<Reservation> {
        self.check()?;
        self.cancel.check()?;
        let location = self.locate(path)?;
        Ok(Reservation::new(begin_publisher(&location, self)?, &location, &self.cancel))
    }
}

/// Begins the destination that suits `folder`.
fn begin_publisher(folder: &Location, options: &WriteOptions) -> Result<Box<dyn Publisher>> {
    Ok(match folder {
        Location::Local(_) => {
            Box::new(LocalDestination::begin(Arc::new(RealDisk), folder, options)?)
        }
        #[cfg(feature = "object-store")]
        Location::Remote(_) => Box::new(StoreDestination::begin(folder, options)?),
    })
}

impl Reservation {
    pub(crate) fn new(
        destination: Box<dyn Destination>,
        location: &Location,
        cancel: &Cancel,
    ) -> Self {
        Self {
            destination: Some(destination),
            location: location.clone(),
            owner: Owner::current(),
            cancel: cancel.clone(),
            part: None,
        }
    }

    /// The encoding of the dataset that is to be appended to, if there is one.
    pub fn encoding(&self) -> Option<Encoding> {
        self.destination.as_ref()?.encoding()
    }

    /// Starts writing.
    pub fn start(mut self, options: &WriteOptions) -> Result<Writer> {
        self.owner.may_write().and_then(|()| options.check())?;
        check_append(self.encoding(), options.metadata.encoding)
            .map_err(|error| error.in_file(&self.location))?;
        let appends_to = self.encoding().map(|_| self.location.clone());
        if appends_to.is_some() {
            self.check_classes(options)?;
        }
        let destination = self.destination.take().expect("only this takes it");
        let options = options.clone().cancel(&self.cancel);
        let mut writer = Writer::new(destination, self.location.to_string(), &options)?;
        (writer.part, writer.appends_to) = (self.part.take(), appends_to);
        Ok(writer)
    }

    /// Fails if the labels of the new records stand for other classes than those of the dataset.
    fn check_classes(&self, options: &WriteOptions) -> Result<()> {
        let added = Features::of_notes(&options.metadata.user);
        if added.leaves().iter().all(|(_, feature)| feature.classes.is_empty()) {
            return Ok(());
        }
        let reading = OpenOptions::new().cancel(&self.cancel);
        let notes = reading.open_locations(vec![self.location.clone()])?.metadata()?;
        Features::of_notes(&notes).join(&added).map_err(|problem| {
            let remedy = "give the new records the dataset's labels, or write them apart";
            Error::argument(problem).in_file(&self.location).with_remedy(remedy)
        })
    }
}

impl Drop for Reservation {
    /// A forked child must leave its parent's files alone.
    fn drop(&mut self) {
        if !self.owner.is_current() {
            std::mem::forget(self.destination.take());
        }
    }
}

/// What an earlier run has stored.
pub struct Earlier {
    /// The encoding of its records.
    pub encoding: Encoding,
    /// Its finished shards.
    pub shards: Vec<ShardInfo>,
    /// What its [`ReaderState`] saved.
    pub reader: serde_json::Value,
}

/// Where a run stands.
pub enum Resumed {
    /// Nothing is stored. The text says why, if something was but could not be used.
    Fresh(Reservation, Option<String>),
    /// The writer takes the records that follow those of the earlier run.
    Partly(Reservation, Earlier),
    /// The earlier run has published its shards.
    Finished(Earlier),
}

/// What a run is asked to do. Only the caller knows which differences between requests matter.
pub trait Run {
    /// The request that this run stores.
    fn request(&self) -> &Request;

    /// The same request, as earlier versions of the caller stored it.
    fn former_request(&self) -> &Request;

    /// Compares the request of a stopped run with this one, which it equals in neither form.
    fn difference(&self, earlier: &Request) -> Difference;
}

/// How a request differs from that of a stopped run. The text says what has changed.
pub enum Difference {
    /// The runs give different records, so the new one is refused.
    Certain(String),
    /// The runs may or may not give the same records, so the new one starts again.
    Possible(String),
}

/// Like [`WriteOptions::reserve`], for a writer that keeps its finished shards if it is stopped.
/// Its records must not wait for a shuffle or for their count.
///
/// `is_intact` says whether the file at a path or URL is, in every byte, the given shard.
pub fn resume(
    options: &WriteOptions,
    path: &Path,
    run: &dyn Run,
    reader: Box<dyn ReaderState>,
    is_intact: &mut dyn FnMut(&Path, &ShardInfo) -> Result<bool>,
) -> Result<Resumed> {
    options.check()?;
    options.cancel.check()?;
    let folder = options.locate(path)?;
    let find_finished = || match find_finished(&folder, run.request(), options.if_exists)? {
        None => find_finished(&folder, run.former_request(), options.if_exists),
        found => Ok(found),
    };
    if let Some(earlier) = find_finished()? {
        // The run may have been killed before it had tidied, which a writer that begins does.
        let mut destination =
            begin_publisher(&folder, &options.clone().if_exists(IfExists::Append))?;
        if options.sync {
            destination.sync()?;
        }
        kept::clear_outdated(&folder);
        if let Some(base) = destination.append_base() {
            base.folder.note(Contents::of(&earlier.shards)).remove();
        }
        return Ok(Resumed::Finished(earlier));
    }
    let publisher = begin_publisher(&folder, options)?;
    // Only now can the earlier run no longer publish without this one failing.
    if let Some(earlier) = find_finished()? {
        return Ok(Resumed::Finished(earlier));
    }
    let (base, request) = (publisher.base()?, run.request().clone());
    let mut state = Checkpoint { base, request, ..Checkpoint::default() };
    let mut obstacle = None;
    match kept::read::<Checkpoint>(&folder.join(CHECKPOINT)) {
        Ok(None) => {}
        Ok(Some(found)) if found.base != state.base => {
            obstacle = Some("the dataset has changed since the checkpoint".to_owned());
            kept::clear_outdated(&folder);
        }
        Ok(Some(found)) if found.shards.is_empty() => state.stems = found.stems,
        Ok(Some(found)) => {
            obstacle = match check_request(&found.request, run, &folder)? {
                None => find_damaged(&folder, &found.shards, is_intact)?
                    .map(|file| format!("the kept shard {file} is damaged or missing")),
                doubt => doubt,
            };
            match obstacle {
                None => state = Checkpoint { request: state.request, ..found },
                Some(_) => state.stems = found.stems,
            }
        }
        Err(error) if error.kind() == ErrorKind::Corrupt => {
            obstacle = Some("the checkpoint is damaged".to_owned());
        }
        Err(error) => return Err(error),
    }
    let earlier = match state.shards.is_empty() {
        true => None,
        false => Some(Earlier {
            encoding: Metadata::parse(&state.metadata)?.encoding,
            shards: state.shards.clone(),
            reader: state.reader.clone(),
        }),
    };
    let checkpoints = Checkpoints::new(&folder, options, state, reader)?;
    let destination = Box::new(ResumableDestination { checkpoints, publisher });
    let reservation = Reservation::new(destination, &folder, &options.cancel);
    Ok(match earlier {
        Some(earlier) => Resumed::Partly(reservation, earlier),
        None => Resumed::Fresh(reservation, obstacle),
    })
}

/// The run with this `request`, if the dataset has its shards. To overwrite, it must have no others.
fn find_finished(folder: &Location, request: &Request, mode: IfExists) -> Result<Option<Earlier>> {
    let receipt = kept::read_receipt(&folder.join(&receipt_name(request)))?;
    let Some(RunReceipt { shards, reader, .. }) = receipt else { return Ok(None) };
    let Some(Ok(manifest)) = kept::read_manifest(folder)?.map(|bytes| Manifest::parse(&bytes))
    else {
        return Ok(None);
    };
    let is_finished = kept::lists(&manifest, &shards)
        && (mode != IfExists::Overwrite || manifest.shards.len() == shards.len());
    Ok(is_finished.then_some(Earlier { encoding: manifest.encoding, shards, reader }))
}

fn find_damaged(
    folder: &Location,
    shards: &[ShardInfo],
    is_intact: &mut dyn FnMut(&Path, &ShardInfo) -> Result<bool>,
) -> Result<Option<Location>> {
    for shard in shards {
        let file = kept::shard_folder(folder).join(&shard.name);
        if !names::is_plain(&shard.name) || !is_intact(&file.absolute(), shard)? {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

/// Refuses a run that is not the `earlier` one. If that is in doubt, it returns the reason.
fn check_request(earlier: &Request, run: &dyn Run, folder: &Location) -> Result<Option<String>> {
    if earlier == run.request() || earlier == run.former_request() {
        return Ok(None);
    }
    let difference = match run.difference(earlier) {
        Difference::Certain(difference) => difference,
        Difference::Possible(doubt) => return Ok(Some(doubt)),
    };
    Err(Error::argument(format!("cannot resume the run that was stopped, since {difference}"))
        .in_file(folder.join(CHECKPOINT))
        .with_remedy("give the same inputs and options, or delete this file to start again"))
}
