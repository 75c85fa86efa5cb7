//! Hashes the stored bytes of an input, which neither a copy nor a `touch` changes.

use std::io::Read;

use recshard::Digest;

use super::location::Input;
use super::open;
use crate::error::{Error, Result};
use crate::formats::dataset;
use crate::options::Options;

const BLOCK_SIZE: u64 = 1 << 20;

/// The hash of what `input` holds, or `None` if it would have to be downloaded for that.
pub fn hash_contents(
    input: &Input,
    options: &Options,
    progress: &dyn Fn(u64),
) -> Result<Option<Digest>> {
    match input {
        Input::File { size, .. } => hash_file(input, *size, options, progress).map(Some),
        Input::Files(files) => files.hash_contents(options, progress),
        Input::Part(part) => hash_contents(&part.file, options, progress),
        Input::Dataset { paths, size } => {
            progress(*size);
            Ok(Some(dataset::open(paths, &options.cancel)?.identity()))
        }
        Input::Nothing(_) => Ok(Some(Digest::default())),
        _ => Ok(None),
    }
}

/// The hash of `bytes`, and of all that went into `earlier` before them.
pub(super) fn chain(earlier: Digest, bytes: &[u8]) -> Digest {
    Digest::of(format!("{earlier}{}", Digest::of(bytes)).as_bytes())
}

fn hash_file(file: &Input, size: u64, options: &Options, progress: &dyn Fn(u64)) -> Result<Digest> {
    let mut reader = open::raw(file, &options.cancel, progress)?;
    let mut block = Vec::with_capacity(size.min(BLOCK_SIZE) as usize);
    let mut hash = Digest::default();
    loop {
        block.clear();
        let read = reader.by_ref().take(BLOCK_SIZE).read_to_end(&mut block);
        if read.map_err(|cause| cause.downcast().unwrap_or_else(|e| Error::reading(file, e)))? == 0
        {
            return Ok(hash);
        }
        hash = chain(hash, &block);
    }
}
