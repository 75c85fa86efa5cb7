//! Opens and reads the side files of an index. Readers can do without one that is of no use.

use std::ops::Range;

use crate::error::{Error, ErrorKind, Result};
use crate::format::DecodeError;
use crate::format::names::SideName;
use crate::storage::location::{Access, Location, OpenFile, is_denied};
use crate::support::buffer::NoMemory;

pub(crate) const INDEX_AGAIN: &str = "run `recshard index` again";

/// Whether `error` says that a side file is damaged, too new, or has been deleted or replaced. A scan
/// then gives the same answer. A failure to read the file says none of that.
pub(crate) fn is_unusable(error: &Error) -> bool {
    use ErrorKind::{Changed, Corrupt, Unsupported};
    matches!(error.kind(), Corrupt | Unsupported | Changed) || error.is_not_found()
}

/// `None` for a side file that [`is_unusable`].
pub(crate) fn if_usable<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(error) if is_unusable(&error) => Ok(None),
        read => read.map(Some),
    }
}

/// What `parse` makes of a side file, under the first form of its `name` that is usable.
pub(crate) fn find<T>(
    folder: &Location,
    name: impl Into<SideName>,
    parse: impl Fn(OpenFile) -> Result<T>,
) -> Result<Option<T>> {
    let (name, mut hides_missing_files) = (name.into(), false);
    for &naming in name.kind().namings() {
        match folder.join(&name.spell(naming)).open(&Access::default(), None) {
            Err(error) if error.is_not_found() || (hides_missing_files && is_denied(&error)) => {}
            Err(error) if folder.means_missing(&error) => hides_missing_files = true,
            file => {
                if let Some(parsed) = if_usable(file.and_then(&parse))? {
                    return Ok(Some(parsed));
                }
            }
        }
    }
    Ok(None)
}

pub(crate) fn read(file: &OpenFile, range: Range<u64>) -> Result<Vec<u8>> {
    let size = (range.end - range.start) as usize;
    let mut bytes = bytemuck::try_zeroed_vec(size).or(Err(NoMemory(size)))?;
    if size > 0 {
        let read = file.source.read_at(range.start, &mut bytes);
        read.map_err(|error| Error::io("read", error).in_file(&file.name))?;
    }
    Ok(bytes)
}

pub(super) fn fault(file: &OpenFile, error: DecodeError) -> Error {
    Error::from(error).in_file(&file.name).with_remedy(INDEX_AGAIN)
}
