//! The two forms of the names of parity and of length indexes.

use super::{length_index, parity};

/// Put before a hidden name, this makes the visible one.
const VISIBLE_PREFIX: &str = "recshard";

/// New side files are visible, so that `cp train/* elsewhere/` takes them along. Stored datasets
/// may also have them under hidden names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Naming {
    Visible,
    Hidden,
}

impl Naming {
    /// The order in which a reader looks for a file.
    pub(crate) const ALL: [Self; 2] = [Self::Visible, Self::Hidden];

    /// The name in this form of the file whose hidden name is `hidden`.
    pub(crate) fn apply(self, hidden: &str) -> String {
        match self {
            Self::Visible => format!("{VISIBLE_PREFIX}{hidden}"),
            Self::Hidden => hidden.into(),
        }
    }

    /// The form of `name`, and its hidden form.
    pub(crate) fn split(name: &str) -> (Self, &str) {
        name.strip_prefix(VISIBLE_PREFIX).map_or((Self::Hidden, name), |rest| (Self::Visible, rest))
    }
}

/// Whether `name` is hidden and starts with `prefix` in either form. An interrupted write leaves
/// such files.
pub(crate) fn is_hidden_with_prefix(name: &str, prefix: &str) -> bool {
    let visible = name.strip_prefix('.').and_then(|name| name.strip_prefix(VISIBLE_PREFIX));
    visible.unwrap_or(name).starts_with(prefix)
}

/// Whether `name` is exactly that of a file of parity or of a length index. No such name ends in
/// `.recs`, so none is a shard's.
pub fn is_side_file(name: &str) -> bool {
    parity::is_list(name)
        || parity::id_in_name(name).is_some()
        || length_index::Subject::from_file_name(name).is_some()
}
