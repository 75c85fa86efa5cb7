//! Reads recshard's own datasets and shards, to reshard, recompress or merge them.

use std::path::{Path, PathBuf};
use std::sync::mpsc;

use recshard::{Cancel, Dataset, OpenOptions, StreamReader};

use crate::error::{Error, Result};
use crate::input::{Confidence, Format, Head, Reader, Report, Sink, Source};
use crate::options::Options;

/// A shard that arrives as a stream. Files and folders are opened by [`read`].
pub const FORMAT: Format = Format {
    name: "recshard",
    about: "A dataset or a shard",
    extensions: &["recs"],
    sniff,
    is_text: false,
    reader: Reader::Single(read_stream),
};

fn sniff(head: Head) -> Confidence {
    if head.bytes.starts_with(b"\x89RCS") { Confidence::Certain } else { Confidence::None }
}

fn read_stream(source: &mut Source, _: &Options, sink: &mut dyn Sink) -> Result<()> {
    let name = source.name().to_owned();
    let mut shard = StreamReader::new(name, source).map_err(from_source)?;
    sink.begin(shard.encoding())?;
    sink.report(Report::Dataset(shard.metadata().clone(), None));
    while let Some(record) = shard.next_record().map_err(from_source)? {
        sink.record(record)?;
    }
    Ok(())
}

/// Recovers a source's own error, such as a cut gzip stream, which the library wraps as an I/O
/// error.
fn from_source(error: recshard::Error) -> Error {
    let ours = error.io_error().and_then(|cause| cause.get_ref()?.downcast_ref::<Error>());
    ours.cloned().unwrap_or_else(|| error.into())
}

/// Whether `path` is a shard, or a folder that is or was a dataset.
pub fn is_dataset(path: &Path) -> bool {
    match path.read_dir() {
        Ok(entries) => {
            entries.flatten().any(|entry| is_shard(&entry.path()))
                || is_manifest(&path.join("manifest.json"))
        }
        Err(_) => {
            path.is_file()
                && (is_shard(path) || path.ends_with("manifest.json") && is_manifest(path))
        }
    }
}

pub fn is_shard(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "recs")
}

fn is_manifest(manifest: &Path) -> bool {
    manifest.is_file() && (probe().open(manifest).is_ok() || is_saved_view(manifest))
}

/// A view whose source has changed does not open, but is no folder of JSON either.
pub fn is_saved_view(path: &Path) -> bool {
    matches!(probe().view_steps(path), Ok(Some(_)))
}

/// About how many bytes are read for all the records of `dataset`.
pub fn stored_size(dataset: &Dataset) -> u64 {
    if dataset.is_view() {
        dataset.record_bytes()
    } else {
        dataset.shards().iter().map(|shard| shard.bytes).sum()
    }
}

/// Options for a look at a dataset. Its damage is reported when it is read.
pub fn probe() -> OpenOptions {
    OpenOptions::new().on_rebuild(|_| {})
}

/// Opens `paths`, which are one dataset's folder or any number of shards.
pub fn open(paths: &[PathBuf], cancel: &Cancel) -> Result<Dataset> {
    Ok(probe().cancel(cancel).open_shards(paths)?)
}

pub fn read(
    paths: &[PathBuf],
    cancel: &Cancel,
    progress: &dyn Fn(u64),
    sink: &mut dyn Sink,
) -> Result<()> {
    let (sender, warnings) = mpsc::channel();
    let options = OpenOptions::new().on_rebuild(move |fault| drop(sender.send(fault.to_string())));
    let dataset = options.cancel(cancel).open_shards(paths)?;
    sink.begin(dataset.encoding())?;
    if sink.offer_count(dataset.len()) {
        return Ok(());
    }
    sink.report(Report::Dataset(
        dataset.metadata()?,
        (!dataset.is_view()).then(|| dataset.digest()),
    ));
    let size = stored_size(&dataset);
    let (mut records, mut reported) = (dataset.iter(), 0);
    while records.prepare()? {
        cancel.check()?;
        while records.is_ready() {
            sink.record(records.next_record()?.unwrap_or_default())?;
        }
        let done = (u128::from(size) * u128::from(records.next_number())
            / u128::from(dataset.len())) as u64;
        progress(done - std::mem::replace(&mut reported, done));
    }
    warnings.try_iter().for_each(|warning| sink.warn(&warning));
    Ok(())
}
