//! The records in which Spark's streaming queries and Databricks' jobs say which parts are current.
//! The other parts are from tasks that failed or were repeated, and would double rows.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use percent_encoding::percent_decode_str;
use serde::Deserialize;

use super::selection::Selection;
use crate::error::{Error, Result};
use crate::tree::{File, paths};

const STREAM_LOG: &str = "_spark_metadata";

pub fn leave_out_uncommitted(selection: &mut Selection) -> Result<()> {
    let (mut stream_logs, mut job_marks) = (BTreeMap::<String, Vec<File>>::new(), Vec::new());
    for file in selection.tree.files() {
        let (table, folder) = paths::split(paths::split(file.path()).0);
        if folder == STREAM_LOG {
            stream_logs.entry(table.into()).or_default().push(file);
        } else if ["_started_", "_committed_"].iter().any(|mark| file.name().starts_with(mark)) {
            job_marks.push(file);
        }
    }
    for (table, log) in stream_logs {
        follow_stream_log(selection, &table, &log)?;
    }
    follow_job_marks(selection, &job_marks)
}

#[derive(Deserialize)]
struct StreamAction {
    path: String,
    action: String,
}

/// `log` has a file for each batch. One whose name ends in `.compact` repeats all those before it.
fn follow_stream_log(selection: &mut Selection, table: &str, log: &[File]) -> Result<()> {
    let number = |file: &File| file.name().trim_end_matches(".compact").parse::<u64>().ok();
    let batches = Vec::from_iter(log.iter().filter_map(|file| Some((number(file)?, file))));
    let compact = batches.iter().rposition(|(_, file)| file.name().ends_with(".compact"));
    let (batches, mut current) = (&batches[compact.unwrap_or(0)..], Vec::new());
    for (expected, &(number, file)) in (compact.map_or(0, |_| batches[0].0)..).zip(batches) {
        let damaged = |problem: &dyn std::fmt::Display| {
            Error::data(format!(
                "{file}: the log of this Spark stream is damaged ({problem}); get a fresh copy"
            ))
        };
        if number != expected {
            return Err(damaged(&format_args!("batch {expected} is missing")));
        }
        let text = file.read(&selection.options.cancel)?;
        let actions =
            text.strip_prefix(b"v1").ok_or_else(|| damaged(&"it does not start with v1"))?;
        for action in serde_json::Deserializer::from_slice(actions).into_iter::<StreamAction>() {
            let StreamAction { path, action } = action.map_err(|cause| damaged(&cause))?;
            let path =
                path_in_table(table, &percent_decode_str(&path).decode_utf8_lossy(), selection);
            match action.as_str() {
                "add" => current.push(path),
                _ => current.retain(|other| *other != path),
            }
        }
    }
    let name = selection.tree.locate(&paths::join(table, STREAM_LOG));
    let mut kept = selection.take_listed(&name.display(), current.iter().map(String::as_str))?;
    let is_in_table = |path: &str| {
        table.is_empty() || path.strip_prefix(table).is_some_and(|p| p.starts_with('/'))
    };
    selection.leave_out(|file| file.path().contains(STREAM_LOG).then_some("log file"));
    selection.leave_out_loudly(|file| {
        (is_in_table(file.path()) && file.name().starts_with("part-")).then_some("uncommitted part")
    });
    selection.files.extend(kept.drain(..).flatten());
    selection.files.sort_by(|a, b| paths::compare(a.path(), b.path()));
    selection.files.dedup_by(|a, b| a.path() == b.path());
    Ok(())
}

/// The path in the tree of the part that the log knows by `url`. The table may have been moved since,
/// so only the partitions and the name count.
fn path_in_table(table: &str, url: &str, selection: &Selection) -> String {
    let (folder, name) = paths::split(url);
    let mut partitions = Vec::from_iter(folder.rsplit('/').take_while(|name| name.contains('=')));
    partitions.reverse();
    let with =
        |skipped: usize| paths::join(table, &paths::join(&partitions[skipped..].join("/"), name));
    // The table's own folder may be named as a partition too.
    let mut candidates = (0..=partitions.len()).map(with);
    candidates.find(|path| selection.tree.find(path).is_some()).unwrap_or_else(|| with(0))
}

#[derive(Deserialize)]
struct JobCommit {
    #[serde(default)]
    added: Vec<String>,
    #[serde(default)]
    removed: Vec<String>,
}

/// A job writes `_started_ID` in each folder, then parts with `-tid-ID-` in their names, and last
/// `_committed_ID`, which lists the parts that count and those that they replace.
fn follow_job_marks(selection: &mut Selection, marks: &[File]) -> Result<()> {
    let (mut jobs, mut added, mut removed) = (HashMap::new(), Vec::new(), HashSet::new());
    for mark in marks {
        let (folder, name) = paths::split(mark.path());
        let job = (folder, name.rsplit('_').next().unwrap_or_default());
        let is_commit = name.starts_with("_committed_");
        // A commit that is empty lists nothing, and so rules nothing out.
        let rules = jobs.entry(job).or_insert(true);
        *rules &= !is_commit || mark.size() > 0;
        if is_commit && mark.size() > 0 {
            let commit: JobCommit =
                mark.read_json("the commit of a Databricks job", &selection.options.cancel)?;
            added.extend(commit.added.iter().map(|name| (mark, paths::join(folder, name))));
            removed.extend(commit.removed.iter().map(|name| paths::join(folder, name)));
        }
    }
    let tree = Arc::clone(&selection.tree);
    let may_be_partial =
        selection.options.partial || !tree.is_whole() || !selection.options.include.is_empty();
    let mut current = added.iter().filter(|(_, path)| !removed.contains(path) && !may_be_partial);
    if let Some((mark, lost)) = current.find(|(_, path)| tree.find(path).is_none()) {
        return Err(Error::data(format!(
            "{mark}: this commit lists {lost}, which is missing; get a fresh copy, or give --partial"
        )));
    }
    let added = HashSet::<&str>::from_iter(added.iter().map(|(_, path)| path.as_str()));
    selection.leave_out(|file| removed.contains(file.path()).then_some("replaced part"));
    selection.leave_out_loudly(|file| {
        let (folder, name) = paths::split(file.path());
        let id = name.split_once("-tid-")?.1.split(['-', '.']).next()?;
        let is_ruled_out = jobs.get(&(folder, id)) == Some(&true) && !added.contains(file.path());
        is_ruled_out.then_some("uncommitted part")
    });
    Ok(())
}
