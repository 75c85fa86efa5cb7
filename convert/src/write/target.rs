//! The datasets that a conversion is about to write.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use recshard::internal::{Resumed, Run};
use recshard::{
    Cancel, Encoding, ErrorKind, IfExists, OpenOptions, Reservation, ShardInfo, WriteOptions,
    Writer,
};

use super::position::Marks;
use crate::error::{Error, Result};
use crate::options::Options;

const DEFAULT_SHUFFLE_MEMORY: u64 = 256 << 20;

/// Lists each dataset's name in the split, its folder and its share of the records.
pub fn destinations(output: &Path, options: &Options) -> Vec<(Option<String>, PathBuf, f64)> {
    let Some(shares) = &options.split else { return vec![(None, output.into(), 1.0)] };
    shares.0.iter().map(|(name, share)| (Some(name.clone()), output.join(name), *share)).collect()
}

/// A reserved destination whose encoding is not known yet.
pub struct Target {
    pub options: WriteOptions,
    pub reservation: Reservation,
}

impl Target {
    pub fn reserve(options: &Options, path: &Path, share: f64) -> Result<Self> {
        let options = write_options(options, share)?;
        let reservation = options.reserve(path).map_err(name_the_flags)?;
        Ok(Self { options, reservation })
    }

    pub fn start(self, encoding: Encoding, notes: &BTreeMap<String, Vec<u8>>) -> Result<Writer> {
        let mut options = self.options.encoding(encoding);
        for (key, value) in notes {
            options = options.metadata(key, &value[..]);
        }
        Ok(self.reservation.start(&options)?)
    }
}

/// Reserves `path` for a run that keeps its shards, and finds what an earlier one has kept.
pub fn resume(
    options: &Options,
    path: &Path,
    request: &dyn Run,
    marks: &Marks,
) -> Result<(WriteOptions, Resumed)> {
    let (write, marks) = (write_options(options, 1.0)?, Box::new(marks.clone()));
    let mut check = |file: &Path, shard: &ShardInfo| is_intact(file, shard, &options.cancel);
    let resumed = recshard::internal::resume(&write, path, request, marks, &mut check);
    Ok((write, resumed.map_err(name_the_flags)?))
}

/// Checks every byte of a kept shard. A failure to read it is an error, and not damage.
fn is_intact(file: &Path, shard: &ShardInfo, cancel: &Cancel) -> recshard::Result<bool> {
    let options = OpenOptions::new().cancel(cancel);
    let checked = options.open(file).and_then(|found| {
        let problem = options.validate(file, |_, _| {})?.problems.into_iter().next();
        problem.map_or(Ok(found.shards().iter().map(|s| s.identity).eq([shard.identity])), Err)
    });
    match checked {
        Err(error)
            if error.kind() == ErrorKind::Corrupt
                || error.io_error().is_some_and(|io| io.kind() == std::io::ErrorKind::NotFound) =>
        {
            Ok(false)
        }
        checked => checked,
    }
}

fn name_the_flags(error: recshard::Error) -> Error {
    match error.kind() {
        ErrorKind::AlreadyExists => Error::from(error).with_suffix(" (--overwrite, --append)"),
        _ => error.into(),
    }
}

/// The library's options for a dataset that gets this `share` of the records.
pub fn write_options(options: &Options, share: f64) -> Result<WriteOptions> {
    let if_exists = IfExists::from_switches(options.overwrite, options.append)
        .map_err(|error| Error::usage(format!("{error} (--overwrite, --append)")))?;
    let mut write = WriteOptions::new()
        .cancel(&options.cancel)
        .compression(options.compression.unwrap_or_default())
        .solid(options.solid)
        .threads(options.threads.map_or(0, NonZeroUsize::get))
        .if_exists(if_exists)
        .shards_or_size(options.shards.map(NonZeroUsize::get), options.shard_size)
        .map_err(|error| Error::usage(format!("{error} (--shards, --shard-size)")))?;
    if let Some(bytes) = options.chunk_size {
        write = write.chunk_size(bytes.try_into().unwrap_or(usize::MAX));
    }
    if let Some(name) = &options.name {
        write = write.name(name);
    }
    if options.shuffle {
        let total = options.shuffle_memory.unwrap_or(DEFAULT_SHUFFLE_MEMORY);
        let memory = (total as f64 * share) as usize;
        let least = total.min(1 << 20) as usize;
        write = write.shuffle(options.seed).shuffle_memory(memory.max(least));
    }
    Ok(write)
}
