//! Tells a file that is not there from one that cannot be read.

use std::io;

use super::location::{Access, Location};
use crate::error::{Error, Result};
use crate::format::names::MANIFEST;

/// No dataset has a file of this name.
const NO_SUCH_FILE: &str = "recshard.no-such-file";

fn kind_of(error: &Error) -> Option<io::ErrorKind> {
    error.io_error().map(io::Error::kind)
}

pub(crate) fn is_denied(error: &Error) -> bool {
    kind_of(error) == Some(io::ErrorKind::PermissionDenied)
}

impl Location {
    /// The names in the folder, or `None` on a web server or without the right to list it. Any other
    /// failure is an error.
    pub(crate) fn list_if_allowed(&self) -> Result<Option<Vec<String>>> {
        match self.list() {
            Ok(names) => Ok(Some(names)),
            Err(error) => match kind_of(&error) {
                Some(io::ErrorKind::NotFound) => Ok(Some(Vec::new())),
                Some(io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// Whether `error`, from opening a file in this dataset's folder, says that there is no such file.
    ///
    /// S3, and web servers in front of it, answer 403 for a missing key to those who may not list. So a
    /// denial means that only if the server also denies a name that cannot exist, and serves the
    /// manifest.
    pub(crate) fn means_missing(&self, error: &Error) -> bool {
        let open = |name| self.join(name).open(&Access::default(), None);
        error.is_not_found()
            || (is_denied(error)
                && self.path().is_none()
                && open(NO_SUCH_FILE).is_err_and(|error| is_denied(&error))
                && open(MANIFEST).is_ok())
    }
}
