//! Runs `validate` in the background, and says where the damage lies and what mends it.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use recshard::internal::absolute;
use recshard::{Cancel, Error, ErrorKind, OpenOptions, Report, Result};
use serde::Serialize;
use serde_json::{Value, json};

use crate::opened::Opened;
use crate::shards;

/// A report lists this many problems of each source, and counts the rest.
const LISTED_PROBLEMS: usize = 500;

#[derive(Clone, Default, Serialize)]
#[serde(tag = "state", rename_all = "lowercase")]
pub enum Status {
    #[default]
    Idle,
    /// The bytes that have been checked, and those in all.
    Running {
        done: u64,
        total: u64,
    },
    /// A report for each source.
    Finished {
        reports: Vec<Value>,
    },
    Failed {
        error: String,
    },
}

/// One run. Dropping it stops the run.
#[derive(Default)]
pub struct Validation {
    status: Arc<Mutex<Status>>,
    cancel: Cancel,
}

impl Validation {
    pub fn start(opened: Arc<Opened>) -> Self {
        let status = Arc::new(Mutex::new(Status::Running { done: 0, total: 0 }));
        let validation = Self { status: Arc::clone(&status), cancel: Cancel::new() };
        let options = OpenOptions::new().cancel(&validation.cancel);
        std::thread::spawn(move || {
            let set = |new| *status.lock().unwrap() = new;
            set(match run(&opened, &options, |done, total| set(Status::Running { done, total })) {
                Ok(reports) => Status::Finished { reports },
                Err(error) => Status::Failed { error: error.to_string() },
            });
        });
        validation
    }

    pub fn status(&self) -> Status {
        self.status.lock().unwrap().clone()
    }
}

impl Drop for Validation {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}

fn run(opened: &Opened, options: &OpenOptions, progress: impl Fn(u64, u64)) -> Result<Vec<Value>> {
    let all_shards = shards::all(opened);
    let (all_bytes, mut finished, mut reports) = (opened.stored_bytes(), 0, Vec::new());
    for (number, source) in opened.sources.iter().enumerate() {
        let before = finished;
        let outcome = options.validate_shards(&source.paths, |done, total| {
            finished = before + total;
            progress(before + done, all_bytes.max(finished));
        });
        let report = outcome.or_else(Report::of_unopened)?;
        let describe = |problem: &Error| {
            json!({
                "message": problem.to_string(),
                "shard": shards::locate(&all_shards, number, problem),
                "offset": problem.offset(),
                "records": problem.records(),
            })
        };
        let damaged = report.problems.iter().filter_map(|p| shards::locate(&all_shards, number, p));
        let warnings = report.index_problems.iter().chain(&report.parity_warnings);
        let unlisted = report.unlisted.iter();
        let warnings = warnings
            .map(Error::to_string)
            .chain(unlisted.map(|file| format!("{file}: not in the manifest, so not checked")));
        reports.push(json!({
            "records": report.records,
            "lost_records": report.lost_records,
            "open_ended": report.open_ended,
            "restorable": report.restorable,
            "damaged_shards": BTreeSet::from_iter(damaged),
            "problem_count": report.problems.len(),
            "problems": Vec::from_iter(report.problems.iter().take(LISTED_PROBLEMS).map(describe)),
            "warnings": Vec::from_iter(warnings),
            "command": mending_command(&report, &source.paths)?,
        }));
    }
    Ok(reports)
}

/// The command that undoes the damage or else saves what is intact, quoted for a POSIX shell.
fn mending_command(report: &Report, paths: &[PathBuf]) -> Result<Option<String>> {
    if !report.problems.iter().any(|problem| problem.kind() == ErrorKind::Corrupt) {
        return Ok(None);
    }
    let paths = paths.iter().map(|path| Ok(absolute(path)?.display().to_string()));
    let mut words = paths.collect::<Result<Vec<_>>>()?;
    let command = if report.restorable { "restore" } else { "repair" };
    words.splice(..0, ["recshard".into(), command.into()]);
    if !report.restorable {
        words.extend(["-o".into(), "repaired".into()]);
    }
    Ok(shlex::try_join(words.iter().map(String::as_str)).ok())
}
