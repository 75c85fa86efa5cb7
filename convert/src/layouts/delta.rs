//! Finds the parts of a Delta table, from its latest whole checkpoint and the commits after that.
//!
//! `delta_kernel` is not used. Version 0.30 adds 61 crates and 104 processor seconds to a cold
//! debug build, against 4 crates and 2 seconds here, and a ZIP or a tar would need an object store
//! of its own. Of the 103 test tables in the sources of `deltalake` 1.7 and `delta_kernel` 0.11,
//! `deltalake` reads 83. This code gives the same rows for all but two of those, which have a
//! variant and a binary partition. It also refuses shallow clones.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

use recshard::Cancel;

use super::delta_log::{CurrentFile, DAMAGED_SCHEMA, Log};
use super::delta_rows::DeltaPart;
use super::leftovers;
use super::plan::{Claim, Decoder, Part};
use super::selection::Selection;
use crate::detect::read_source;
use crate::error::{Error, Result};
use crate::input::EachRecord;
use crate::options::Options;
use crate::tree::{File, Kind, Tree, paths};

const LOG: &str = "_delta_log/";

pub fn claim(selection: &mut Selection) -> Result<Option<Claim>> {
    let tree = Arc::clone(&selection.tree);
    if !tree.has_path(|path| path.starts_with(LOG)) {
        return refuse_part_of_table(selection).map(|()| None);
    }
    let name = format!("{}: this Delta table", tree.name());
    let refuse = |problem: String| Error::data(format!("{name} {problem}"));
    let (checkpoint, commits) = log_files(&tree).map_err(refuse)?;
    let log = replay(&tree, &checkpoint, &commits, &selection.options.cancel)?;
    let (snapshot, mut parts) = (log.snapshot().map_err(refuse)?, Vec::new());
    let files =
        selection.take_listed(&name, snapshot.files.iter().map(|file| file.path.as_str()))?;
    let (schema, mut vectors) = (snapshot.schema.map(Arc::new), HashSet::new());
    let decoder = |deletions| {
        Some(Arc::new(DeltaPart { schema: schema.clone()?, deletions }) as Arc<dyn Decoder>)
    };
    let of_whole_files = decoder(None);
    for (file, CurrentFile { path, size, partitions, deletions }) in
        files.into_iter().zip(snapshot.files)
    {
        let Some(file) = file else { continue };
        if size.is_some_and(|size| size != file.size()) {
            return Err(refuse(format!("lists {path} with another size; get a fresh copy")));
        }
        let mut part =
            Part { columns: partitions, decoder: of_whole_files.clone(), ..Part::new(file) };
        if let Some(vector) = deletions {
            let path = vector.path().map_err(|problem| refuse(problem.into()))?;
            let file = path.as_ref().map(|path| find_listed(&tree, path)).transpose()?;
            let own = decoder(Some((vector, file))).ok_or_else(|| refuse(DAMAGED_SCHEMA.into()))?;
            part.decoder = Some(own);
            vectors.extend(path);
        }
        parts.push(part);
    }
    selection.files.retain(|file| !file.path().starts_with(LOG) && !vectors.contains(file.path()));
    selection.leave_out(|file| Some(leftovers::kind_of_unlisted(file.path(), "outdated file")));
    Ok(Some(Claim::Parts("a Delta table", parts)))
}

/// A file besides the parts that the log refers to.
fn find_listed(tree: &Arc<Tree>, path: &str) -> Result<File> {
    tree.find(path).ok_or_else(|| {
        let remedy = if tree.is_whole() { "get a fresh copy" } else { "give the table's folder" };
        Error::data(format!(
            "{}: this Delta table needs {path}, which is missing; {remedy}",
            tree.name()
        ))
    })
}

/// Refuses a tree that has a Delta table further down or lies within one. The files of such a table
/// also hold rows that were deleted or replaced.
fn refuse_part_of_table(selection: &Selection) -> Result<()> {
    let tree = &selection.tree;
    let is_partition =
        |path: &&Path| path.file_name().is_some_and(|n| n.to_string_lossy().contains('='));
    let above =
        tree.root.ancestors().find(|path| !is_partition(path)).filter(|path| *path != tree.root);
    let is_alone = tree.kind == Kind::Named && selection.files.len() == 1;
    let inner =
        tree.files().find_map(|file| Some(file.path().split_once("/_delta_log/")?.0.to_owned()));
    Err(selection.refusal(match (inner, above) {
        (Some(table), _) => format!("{table} in it is a Delta table; give that folder itself, or --blobs"),
        (_, Some(table)) if !is_alone && table.join(LOG).is_dir() => {
            "this is in a Delta table, whose files also hold deleted rows; give the table's folder, \
             and choose its partitions with --include".into()
        }
        _ if tree.root.ends_with("_delta_log") && !is_alone => {
            "this is the log of a Delta table; give the table's folder".into()
        }
        _ => return Ok(()),
    }))
}

/// The files of the latest whole checkpoint, and the commits after it.
fn log_files(tree: &Arc<Tree>) -> Result<(Vec<File>, Vec<File>), String> {
    let (mut commits, mut checkpoints) = (BTreeMap::new(), BTreeMap::<_, Vec<_>>::new());
    let mut latest = None;
    for file in tree.files() {
        let Some(name) = file.path().strip_prefix(LOG) else { continue };
        let pieces = Vec::from_iter(name.split('.'));
        let Ok(version) = pieces[0].parse::<u64>() else { continue };
        match pieces[1..] {
            ["json"] => drop(commits.insert(version, file.clone())),
            ["checkpoint", "parquet"] | ["checkpoint", _, "json" | "parquet"] => {
                checkpoints.insert((version, 1), vec![file.clone()]);
            }
            ["checkpoint", _, count, "parquet"] => {
                checkpoints
                    .entry((version, count.parse().unwrap_or(0)))
                    .or_default()
                    .push(file.clone());
            }
            _ => continue,
        }
        latest = latest.max(Some(version));
    }
    let latest = latest.ok_or("has no commit in its log; get a fresh copy")?;
    let whole = checkpoints.into_iter().rfind(|((_, count), files)| files.len() == *count);
    let skipped = usize::from(whole.is_some());
    let ((start, _), checkpoint) = whole.unwrap_or_default();
    let commit = |version| {
        let missing = || format!("lacks version {version} of its log; get a fresh copy");
        commits.get(&version).cloned().ok_or_else(missing)
    };
    Ok((checkpoint, (start..=latest).skip(skipped).map(commit).collect::<Result<_, _>>()?))
}

fn replay(tree: &Arc<Tree>, checkpoint: &[File], commits: &[File], cancel: &Cancel) -> Result<Log> {
    let mut log = Log::default();
    checkpoint.iter().try_for_each(|file| apply_file(&mut log, file, cancel))?;
    for path in std::mem::take(&mut log.sidecars) {
        let sidecar = find_listed(tree, &format!("{LOG}_sidecars/{}", paths::split(&path).1))?;
        apply_file(&mut log, &sidecar, cancel)?;
    }
    log.end_commit();
    for file in commits {
        apply_file(&mut log, file, cancel)?;
        log.end_commit();
    }
    Ok(log)
}

fn apply_file(log: &mut Log, file: &File, cancel: &Cancel) -> Result<()> {
    let damaged = |cause: &dyn std::fmt::Display| {
        Error::data(format!("{file}: the Delta log is damaged ({cause}); get a fresh copy"))
    };
    if file.name().ends_with(".json") {
        return match &file.read(cancel)?[..] {
            [] => Err(damaged(&"the commit is empty")),
            actions => log.apply_all(actions).map_err(|cause| damaged(&cause)),
        };
    }
    let apply = |record: &[u8]| {
        log.apply(recshard::fields::from_record(record).map_err(|cause| damaged(&cause))?);
        Ok(())
    };
    let plain = Options { cancel: cancel.clone(), ..Options::default() };
    read_source(file.open(cancel, &|_| {})?, &plain, &mut EachRecord(apply))
}
