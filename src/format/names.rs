//! The names of a dataset's files.

use std::fmt;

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
