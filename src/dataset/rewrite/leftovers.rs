//! Finds the files in a dataset's folder that no manifest lists, and that may hold deleted records.
//!
//! Killed writers leave such files, but the parts of a job that is still running look the same. So each
//! is read, and one that is sound and has nothing of the deleted records stays. Staged and kept shards
//! need no search, since every writer that publishes clears those.

use std::collections::{BTreeSet, HashSet};

use super::cleanup::read_notes;
use super::plan::{Plan, dictionary_of};
use crate::dataset::read::StoredDataset;
use crate::dataset::read::discover::ShardFile;
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::hash::Digest;
use crate::format::names::{JOB_PREFIX, SHARD_SUFFIX, ShardName, is_plain};
use crate::format::parity::SET_ASIDE;
use crate::pipeline::records::Records;
use crate::storage::location::{Access, Location};
use crate::storage::sink::PARTIAL;

/// The length of the name that makes a writer's shards in a store differ from those of any other.
const ID_DIGITS: usize = 20;

#[derive(Clone, Copy, PartialEq)]
enum Verdict {
    Clean,
    /// It is cut off or damaged, so it may hold anything.
    Unreadable,
    HoldsRecord,
}

/// The paths, within `folder`, of the files and the folders of jobs that must go. `has_match` says
/// whether a sound shard has records of the kind that is being deleted.
pub(super) fn find(
    dataset: &StoredDataset,
    folder: &Location,
    plan: &Plan,
    has_match: &mut dyn FnMut(StoredDataset) -> bool,
) -> Result<Vec<String>> {
    let (mut doomed, mut shards) = (BTreeSet::new(), Vec::new());
    let names = folder.list()?;
    let mut known = HashSet::<_>::from_iter(dataset.shards().iter().map(|s| s.name.clone()));
    known.extend(read_notes(folder, &names)?.into_iter().flat_map(|(_, note)| note.files));
    for name in names.into_iter().filter(|name| !known.contains(name)) {
        if is_partial(&name) {
            doomed.insert(name);
        } else if is_shard(&name) || is_set_aside(&name) {
            shards.push(name);
        } else if is_job_folder(&name) && folder.path().is_some() {
            let parts = folder.join(&name).list_if_allowed()?.unwrap_or_default();
            shards
                .extend(parts.iter().filter(|n| is_shard(n)).map(|part| format!("{name}/{part}")));
        }
    }

    let kept = plan.untouched(dataset).map(|place| dataset.shards()[place].identity).collect();
    let options =
        OpenOptions { skip_damaged: true, max_lost: None, ..dataset.catalog.options.clone() };
    let (mut tainted, mut judged) = (plan.tainted.clone(), Vec::new());
    for path in shards {
        let (verdict, dictionary) =
            match judge(&options, folder.join(&path), plan, &kept, has_match) {
                // Its writer has removed it.
                Err(error) if error.is_not_found() => continue,
                Err(error) if error.is_corrupt() => (Verdict::Unreadable, None),
                judged => judged?,
            };
        options.cancel.check()?;
        tainted.extend(dictionary.filter(|_| verdict == Verdict::HoldsRecord));
        judged.push((path, verdict, dictionary));
    }
    for (path, verdict, dictionary) in judged {
        let holds_bytes =
            verdict == Verdict::HoldsRecord || dictionary.is_some_and(|d| tainted.contains(&d));
        let is_stray = is_shard(&path) && !is_named_by_a_writer(&path);
        match path.split_once('/') {
            Some((job, _)) if holds_bytes => _ = doomed.insert(job.into()),
            None if is_stray && holds_bytes => {
                let problem = "this file is no part of the dataset, but has bytes of the records";
                let error = Error::argument(problem).in_file(folder.join(&path));
                return Err(error.with_remedy("remove it, and delete again"));
            }
            None if is_stray => {}
            _ if holds_bytes || verdict == Verdict::Unreadable => _ = doomed.insert(path),
            _ => {}
        }
    }
    Ok(doomed.into_iter().collect())
}

/// What the shard at `location` holds, and its dictionary. `kept` are the identities of those that stay.
fn judge(
    options: &OpenOptions,
    location: Location,
    plan: &Plan,
    kept: &HashSet<Digest>,
    has_match: &mut dyn FnMut(StoredDataset) -> bool,
) -> Result<(Verdict, Option<Digest>)> {
    if location.open(&Access::default(), None)?.size() == 0 {
        return Ok((Verdict::Clean, None));
    }
    let name = location.to_string();
    let leftover = options.open_files(name, vec![ShardFile { location, absence: None }])?;
    let shard = leftover.catalog.shard(0)?.into_owned();
    if kept.contains(&shard.info.identity) {
        return Ok((Verdict::Clean, None));
    }
    let mut records = Records::new(leftover.input(), 0);
    while let Some(record) = records.next_record()? {
        options.cancel.check()?;
        if plan.digests.contains(&Digest::of(record)) {
            return Ok((Verdict::HoldsRecord, dictionary_of(&shard)));
        }
    }
    let verdict = if !shard.faults.is_empty() || !records.gaps().is_empty() {
        Verdict::Unreadable
    } else if has_match(leftover) {
        Verdict::HoldsRecord
    } else {
        Verdict::Clean
    };
    Ok((verdict, dictionary_of(&shard)))
}

fn is_shard(name: &str) -> bool {
    is_plain(name) && name.ends_with(SHARD_SUFFIX)
}

/// Whether `name` is that of a file that was never finished.
pub(super) fn is_partial(name: &str) -> bool {
    name.strip_prefix('.').is_some_and(|rest| is_plain(rest) && rest.contains(PARTIAL))
}

fn is_set_aside(name: &str) -> bool {
    name.strip_prefix(SET_ASIDE).is_some_and(is_plain)
}

pub(super) fn is_job_folder(name: &str) -> bool {
    name.strip_prefix(JOB_PREFIX).is_some_and(is_id)
}

fn is_id(word: &str) -> bool {
    word.len() == ID_DIGITS && word.bytes().all(|byte| byte.is_ascii_hexdigit())
}

fn is_named_by_a_writer(name: &str) -> bool {
    ShardName::parse(name).is_some() || name.split('-').skip(1).any(is_id)
}

/// Whether `path` is one that [`find`] can give, or that of a shard. A note may name nothing else.
pub(super) fn may_remove(path: &str) -> bool {
    match path.split_once('/') {
        Some((job, part)) => is_job_folder(job) && is_shard(part),
        None => is_shard(path) || is_partial(path) || is_set_aside(path) || is_job_folder(path),
    }
}

/// For the name of a part of a job in a store, what the names of all that job's objects start with.
#[cfg(feature = "object-store")]
pub(super) fn job_stem(name: &str) -> Option<&str> {
    // The job's id is followed by the part, the attempt and the shard's number.
    let (end, _) = name.rmatch_indices('-').nth(2)?;
    name[..end].rsplit_once('-').filter(|(_, id)| is_id(id)).map(|_| &name[..=end])
}
