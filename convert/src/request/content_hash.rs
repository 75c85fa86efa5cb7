//! Hashes the stored bytes of an input, which neither a copy nor a `touch` changes.

use std::io::Read;

use recshard::Digest;

use crate::error::Result;
use crate::formats::dataset;
use crate::layouts::Input;
use crate::options::Options;
use crate::tree::File;

const BLOCK_SIZE: u64 = 1 << 20;

/// The hash of what `input` holds, or `None` if it would have to be downloaded for that.
pub fn hash_contents(
    input: &Input,
    options: &Options,
    progress: &dyn Fn(u64),
) -> Result<Option<Digest>> {
    Ok(Some(match input {
        Input::Nothing(_) => Digest::default(),
        Input::Dataset { paths, size } => {
            progress(*size);
            dataset::open(paths, &options.cancel)?.identity()
        }
        Input::Part(_, origin) | Input::Files(_, origin) if origin.tree.is_remote() => {
            return Ok(None);
        }
        Input::Part(part, _) => hash_file(&part.file, options, progress)?,
        Input::Files(files, _) => {
            let samples = files.items.iter().map(|(file, split)| (file, split.as_deref()));
            let mut hash = Digest::default();
            for (file, split) in samples.chain(files.metadata.iter().map(|file| (file, None))) {
                let (path, own) = (file.path(), hash_file(file, options, progress)?);
                hash =
                    chain(hash, format!("{own} {}\0{path}", split.unwrap_or_default()).as_bytes());
            }
            hash
        }
    }))
}

/// The hash of `bytes`, and of all that went into `earlier` before them.
fn chain(earlier: Digest, bytes: &[u8]) -> Digest {
    Digest::of(format!("{earlier}{}", Digest::of(bytes)).as_bytes())
}

fn hash_file(file: &File, options: &Options, progress: &dyn Fn(u64)) -> Result<Digest> {
    let mut reader = file.reader(&options.cancel, progress)?;
    let mut block = Vec::with_capacity(file.size().min(BLOCK_SIZE) as usize);
    let mut hash = Digest::default();
    loop {
        block.clear();
        let read = reader.by_ref().take(BLOCK_SIZE).read_to_end(&mut block);
        if read.map_err(|cause| file.read_error(cause))? == 0 {
            return Ok(hash);
        }
        hash = chain(hash, &block);
    }
}
