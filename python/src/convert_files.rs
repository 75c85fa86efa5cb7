//! Runs a conversion of files, and turns its errors and warnings into Python's.

use std::ffi::OsString;
use std::io;
use std::path::PathBuf;
use std::sync::Once;

use pyo3::prelude::*;
use recshard_convert::{Conversion, Error, ErrorKind, Event, Options, is_catching_panics, preview};
use serde_json::{Map, Value, json};

use crate::errors::{self, Failure, Result};
use crate::interruptible::Waiter;
use crate::writer::Published;

/// How many skipped rows are described. The rest are only counted.
const MAX_SKIPPED_ROWS: usize = 10;

/// The split name and folder of each dataset, the warnings, the messages about skipped rows, and
/// what the caller confirms.
type Converted = (Vec<(Option<String>, OsString)>, Vec<String>, Vec<String>, Published);

/// `options` is a JSON object whose keys are the flags of the command.
#[pyfunction]
pub fn convert_files(
    py: Python,
    inputs: Vec<PathBuf>,
    out: PathBuf,
    options: &str,
) -> Result<Converted> {
    let (mut options, waiter) = (parse_options(options)?, Waiter::interruptible());
    options.cancel = waiter.cancel.clone();
    hide_caught_panics();
    let (mut warnings, mut skipped) = (Vec::new(), Vec::new());
    let (outcome, signal) = waiter.run(py, || {
        Conversion::plan(&inputs, &out, &options)?.run_unconfirmed(|event| match event {
            Event::Warning(warning) => warnings.push(warning.to_string()),
            Event::MoreWarnings => warnings.push("further warnings are left out".into()),
            Event::SkippedRow(error) if skipped.len() < MAX_SKIPPED_ROWS => {
                skipped.push(format!("skipped: {error}"));
            }
            _ => {}
        })
    });
    signal?;
    let (outcome, published) = outcome.map_err(|error| to_failure(&error))?;
    if outcome.skipped_rows > skipped.len() as u64 {
        skipped.push(format!("skipped {} bad rows in all", outcome.skipped_rows));
    }
    let mut datasets = Vec::new();
    for dataset in outcome.datasets {
        warnings.extend(dataset.warning().map(|warning| warning.to_string()));
        // Python's `Path` would turn the `//` of a URL into one slash.
        datasets.push((dataset.split, dataset.path.into_os_string()));
    }
    let escaped =
        |messages: Vec<String>| messages.iter().map(recshard_convert::internal::escape).collect();
    Ok((datasets, escaped(warnings), escaped(skipped), Published::new(published)))
}

/// What `convert_files` would do, as the command's `--dry-run` prints it.
#[pyfunction]
pub fn preview_files(py: Python, inputs: Vec<PathBuf>, options: &str) -> Result<String> {
    let (mut options, waiter) = (parse_options(options)?, Waiter::interruptible());
    options.cancel = waiter.cancel.clone();
    hide_caught_panics();
    let (text, signal) = waiter.run(py, || preview(&inputs, &options).map(|plan| plan.to_string()));
    signal?;
    text.map_err(|error| to_failure(&error))
}

fn parse_options(json: &str) -> Result<Options> {
    let given: Map<String, Value> = serde_json::from_str(json).map_err(errors::argument)?;
    // Each option is tried alone first, since serde's errors do not name the key.
    for (name, value) in &given {
        serde_json::from_value::<Options>(json!({ name: value }))
            .map_err(|error| errors::argument(format_args!("{name}: {error}")))?;
    }
    serde_json::from_value(given.into()).map_err(errors::argument)
}

fn to_failure(error: &Error) -> Failure {
    if let Some(cause) = error.library_error() {
        return cause.clone().into();
    }
    let class = match (error.kind(), error.io_error().map(io::Error::kind)) {
        (ErrorKind::Data, _) => "RecordError",
        (ErrorKind::Usage, _) => "ArgumentError",
        (ErrorKind::Io, Some(io::ErrorKind::NotFound)) => "NotFoundError",
        (ErrorKind::Io, _) => "StorageError",
        _ => "Error",
    };
    errors::new(class, recshard_convert::internal::escape(error.to_string()))
}

/// The hook belongs to this extension module alone, which has its own copy of Rust's runtime.
fn hide_caught_panics() {
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let print_panic = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            if !is_catching_panics() {
                print_panic(panic);
            }
        }));
    });
}
