//! Finds out how far an earlier run with the same request came, and reserves a writer for the rest.

use std::path::Path;

use super::reservation::Reservation;
use crate::dataset::publish::checkpoints::{Checkpoints, ReaderState, receipt_name};
use crate::dataset::publish::destination::Destination;
use crate::dataset::publish::kept;
use crate::dataset::publish::resumable::{Publisher, ResumableDestination};
use crate::error::{Error, ErrorKind, Result};
use crate::format::checkpoint::{Checkpoint, Contents, Request, RunReceipt};
use crate::format::encoding::Encoding;
use crate::format::manifest::{Manifest, ShardInfo};
use crate::format::metadata::Metadata;
use crate::format::names::{self, CHECKPOINT};
use crate::shard::write::options::{IfExists, WriteOptions};
use crate::storage::location::Location;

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
        let publisher = Publisher::begin(&folder, &options.clone().if_exists(IfExists::Append))?;
        let mut destination = publisher.into_destination();
        if options.sync {
            destination.sync()?;
        }
        kept::clear_outdated(&folder);
        if let Some(base) = destination.append_base() {
            base.folder.note(Contents::of(&earlier.shards)).remove();
        }
        return Ok(Resumed::Finished(earlier));
    }
    let publisher = Publisher::begin(&folder, options)?;
    // Only now can the earlier run no longer publish without this one failing.
    if let Some(earlier) = find_finished()? {
        return Ok(Resumed::Finished(earlier));
    }
    let mut state = Checkpoint::new(publisher.base(&folder)?, run.request().clone(), Vec::new());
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
    let destination: Box<dyn Destination> =
        Box::new(ResumableDestination { checkpoints, publisher, folder: folder.clone() });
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
