//! Reads one file of a folder of samples, whole.

use recshard::MAX_RECORD_SIZE;

use crate::detect::{LARGEST_POINTER, refuse_pointer};
use crate::error::{Error, Result};
use crate::options::Options;
use crate::tree::File;

/// Reads the file into `data`, and returns the error of one that is a bad row.
pub fn load(
    file: &File,
    options: &Options,
    only_counts: bool,
    data: &mut Vec<u8>,
) -> Result<Option<Error>> {
    data.clear();
    if file.has_garbled_name() {
        return Ok(Some(Error::data(format!("{file}: the name is not UTF-8; rename it"))));
    } else if file.size() > MAX_RECORD_SIZE as u64 {
        let problem = "the file is over the limit of 1 GiB; leave it out with --include";
        return Err(Error::data(format!("{file}: {problem}")));
    }
    // Counting needs a file's bytes only if it is small enough to be a pointer.
    if !only_counts || file.size() <= LARGEST_POINTER {
        file.read_into(&options.cancel, data)?;
    }
    Ok(refuse_pointer(file, data).err().filter(|_| !options.blobs))
}
