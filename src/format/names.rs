//! The names of a dataset's files.

use std::fmt;

use super::{length_index, parity};

pub(crate) const MANIFEST: &str = "manifest.json";
/// The hidden folder, inside a dataset's, where shards wait until they are published.
pub(crate) const STAGING: &str = ".recshard-staging";
/// The hidden folder, inside a local dataset's, where a writer that can resume keeps its shards.
pub(crate) const KEPT: &str = ".recshard-kept";
pub(crate) const CHECKPOINT: &str = ".recshard-checkpoint";
pub(crate) const RECEIPT_PREFIX: &str = ".recshard-receipt-";
pub(crate) const APPEND_PREFIX: &str = ".recshard-append-";
pub(crate) const SHARD_SUFFIX: &str = ".recs";

/// Whether `name` is the name of a visible file directly inside a folder, on every platform.
pub(crate) fn is_plain(name: &str) -> bool {
    (1..=255).contains(&name.len())
        && !name.starts_with('.')
        && !name.contains(|c: char| c.is_control() || matches!(c, '/' | '\\' | ':'))
}

/// `STEM[.BATCH]-NUMBER-of-COUNT.recs`. Each append or overwrite takes the next batch number.
/// The order of the fields is the order of the shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ShardName<'a> {
    pub batch: u64,
    pub stem: &'a str,
    pub count: u32,
    pub number: u32,
}

impl<'a> ShardName<'a> {
    pub(crate) fn parse(name: &'a str) -> Option<Self> {
        let (rest, count) = name.strip_suffix(SHARD_SUFFIX)?.rsplit_once("-of-")?;
        let (rest, number) = rest.rsplit_once('-')?;
        let batched = rest.rsplit_once('.').and_then(|(stem, batch)| {
            Some((stem, batch.parse::<u32>().ok().filter(|_| !batch.starts_with(['0', '+']))?))
        });
        let (stem, batch) = batched.unwrap_or((rest, 0));
        let (count, number) = (count.parse().ok()?, number.parse().ok()?);
        (number < count).then_some(Self { batch: batch.into(), stem, count, number })
    }
}

impl fmt::Display for ShardName<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.stem)?;
        if self.batch > 0 {
            write!(f, ".{}", self.batch)?;
        }
        write!(f, "-{:05}-of-{:05}{SHARD_SUFFIX}", self.number, self.count)
    }
}

/// Put before a hidden name, this makes the visible one.
const VISIBLE_PREFIX: &str = "recshard";

/// The two forms of the names of parity and of length indexes. New side files are visible, so that
/// `cp train/* elsewhere/` takes them along. Stored datasets may also have them under hidden names.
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
