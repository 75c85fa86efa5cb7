//! What the pipeline reads from, and what it asks for.

use std::borrow::Cow;
use std::ops::Range;
use std::sync::Arc;

use super::plans::schedule::ScheduleCache;
use crate::error::{Error, Gap, Result};
use crate::format::fields::cells::Cells;
use crate::shard::read::CheckLevel;
use crate::shard::read::batch::Batch;
use crate::support::buffer::{check_available, try_reserve};
use crate::support::cancel::Cancel;
use crate::support::pool::{Pool, Task};

/// More records than this are read in several pieces.
const PIECE_RECORDS: usize = 1 << 18;
/// The lists that a read makes take up to this many bytes for each record.
const READ_OVERHEAD: usize = 128;

/// Numbered records: a stored dataset or a view. Every index that a method gets is below the length.
pub(crate) trait Source: Send + Sync {
    /// Fills an empty `batch` with a span for each record, and with linked gaps for the lost ones.
    fn read(&self, request: &Request, batch: &mut Batch) -> Result<()>;

    /// The cells of the records for each of `names`, straight from packed chunks. `None` if some record
    /// is stored otherwise or fails a check, so that the caller must [`read`](Self::read) them all.
    fn read_cells(&self, request: &Request, names: &[String]) -> Result<Option<Vec<Cells>>>;

    /// What reading the record `index` takes. This must be quick, and open no shard.
    fn cost(&self, index: u64) -> Cost;

    /// Whether the record `index` can be read alone, with no whole chunk and no request.
    fn is_cheap(&self, index: u64) -> bool;

    /// The records that are stored together in one file, in order. The ranges cover all the
    /// records, and none is empty. This opens no shard.
    fn shard_ranges(&self) -> Vec<Range<u64>>;

    /// Cuts `ranges` where chunks end, keeping their order. Each lies within one shard range.
    fn chunk_ranges(&self, ranges: &[Range<u64>]) -> Result<Vec<Range<u64>>>;

    /// Names the stored record that the record `index` comes from, and its file, in `error`.
    fn with_record_context(&self, error: Error, index: u64) -> Error;

    /// About how many bytes a chunk has if a view makes chunks of its own, and otherwise 0.
    fn chunk_size(&self) -> u64 {
        0
    }

    /// The gap that has taken all of `chunk`, if that is known without reading it.
    fn known_gap(&self, _chunk: &Range<u64>) -> Option<Gap> {
        None
    }

    /// Checks the shards that end just before the record `index`, which may be one past the last.
    /// Fails if an empty one is missing, and gives the gaps of those whose length is unknown.
    fn check_border(&self, _index: u64) -> Result<Vec<Gap>> {
        Ok(Vec::new())
    }

    /// Like [`read`](Self::read), for any number of records. A lack of memory for them is an error.
    fn read_in_pieces(&self, request: &Request, batch: &mut Batch) -> Result<()> {
        let indices = match request.records {
            Selection::Indices(indices) if indices.len() > PIECE_RECORDS => indices,
            _ => return self.read(request, batch),
        };
        try_reserve(&mut batch.spans, indices.len())?;
        for indices in indices.chunks(PIECE_RECORDS) {
            let mut piece = Batch::default();
            check_available(indices.len() * READ_OVERHEAD)?;
            self.read(&request.with_indices(indices), &mut piece)?;
            batch.append(piece);
        }
        Ok(())
    }
}

/// Which records to read, and how.
#[derive(Clone)]
pub(crate) struct Request<'a> {
    pub records: Selection<'a>,
    /// The fields that are wanted, or `None` for all. The records may still have others.
    pub fields: Option<&'a [String]>,
    /// The read fails as too large if its records take more than this.
    pub byte_limit: Option<usize>,
    pub threads: usize,
    /// Whether to download nothing between the records, even if that takes more requests.
    pub skips_range_merging: bool,
    /// Whether other readers take the records between these, so that `skips_range_merging` holds
    /// even where the records are scattered over a chunk.
    pub is_interleaved: bool,
    /// How much of its chunks the read of a range checks.
    pub checks: CheckLevel,
    /// Whether a range of large, raw records may be left in its mapped file, for the caller to
    /// copy and check.
    pub may_defer: bool,
}

#[derive(Clone)]
pub(crate) enum Selection<'a> {
    /// Consecutive records of one shard range.
    Range(Range<u64>),
    /// Any records in any order, repeats included.
    Indices(&'a [u64]),
}

impl<'a> Request<'a> {
    /// Asks for all the fields of the records at `indices`, with no limit.
    pub(crate) fn new(indices: &'a [u64], threads: usize) -> Self {
        Self {
            records: Selection::Indices(indices),
            fields: None,
            byte_limit: None,
            threads,
            skips_range_merging: false,
            is_interleaved: false,
            checks: CheckLevel::Records,
            may_defer: false,
        }
    }

    pub(crate) fn with_indices(&self, indices: &'a [u64]) -> Self {
        Self { records: Selection::Indices(indices), ..self.clone() }
    }

    pub(crate) fn with_range(&self, range: Range<u64>) -> Self {
        Self { records: Selection::Range(range), ..self.clone() }
    }

    /// The request that a view makes of a parent whose records it takes apart.
    pub(crate) fn for_parent(&self) -> Self {
        Self { may_defer: false, ..self.clone() }
    }

    pub(crate) fn indices(&self) -> Cow<'a, [u64]> {
        match self.records {
            Selection::Range(ref range) => range.clone().collect(),
            Selection::Indices(indices) => indices.into(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cost {
    /// About how many bytes are read into memory.
    pub size: u64,
    /// Whether the record shares no chunk with its neighbours.
    pub is_alone: bool,
    /// Whether its chunk is known to be solid, and so must be read whole.
    pub is_solid: bool,
}

/// How a source's neighbouring records lie in its stored chunks. Each kind is worse than the last.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Locality {
    /// A range of records is a range of stored ones.
    #[default]
    Contiguous,
    /// Neighbours share chunks, as in a filter, a zip or a pack.
    Ascending,
    /// Neighbours share no chunks, as in a permutation.
    Scattered,
}

/// A source, with all that a plan must know about it.
#[derive(Clone)]
pub(crate) struct Input {
    pub source: Arc<dyn Source>,
    pub len: u64,
    /// The mean size of a record.
    pub record_size: u64,
    pub locality: Locality,
    pub policy: ReadPolicy,
    /// How much of its chunks a scan checks.
    pub checks: CheckLevel,
    /// Whether it is all of a stored dataset.
    pub is_whole_dataset: bool,
    /// The shards of unknown length that are cut or missing.
    pub open_ends: Vec<Gap>,
}

impl Input {
    /// The same records, with another rule for lost ones: they are all skipped, or an error.
    pub(crate) fn with_skip_damaged(mut self, skip_damaged: bool) -> Self {
        (self.policy.skip_damaged, self.policy.max_lost) = (skip_damaged, None);
        self
    }

    /// Whether a full shuffle would cost a request or a whole chunk for each record.
    pub(crate) fn needs_windows(&self) -> bool {
        // Parts may differ, so this looks at a few records.
        let mut samples = (0..self.len).step_by(self.len.div_ceil(8).max(1) as usize);
        self.policy.is_remote || samples.any(|index| !self.source.is_cheap(index))
    }
}

/// What an epoch can learn about its records before it reads them.
pub(crate) trait Lookup: Send + Sync {
    /// The length in `field` of each record. A number is its own length.
    fn lengths(&self, field: &str, indices: &[u64], cancel: &Cancel) -> Result<Vec<f64>>;

    /// A key for each record that is the same for those that have one value in `field`.
    fn buckets(&self, field: &str, indices: &[u64], cancel: &Cancel) -> Result<Vec<u64>>;

    fn schedules(&self) -> &ScheduleCache;
}

/// How to read, as the options of one dataset or of several have it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ReadPolicy {
    pub skip_damaged: bool,
    pub max_lost: Option<u64>,
    pub threads: usize,
    pub is_remote: bool,
    /// Whether some of the files may be mapped.
    pub may_be_mapped: bool,
    /// Whether all the files are known to be on a local disk, and not on a network mount.
    pub is_on_local_disk: bool,
}

impl ReadPolicy {
    /// For datasets that are read together. The stricter setting counts, and the most threads.
    pub(crate) fn merge(self, other: Self) -> Self {
        Self {
            skip_damaged: self.skip_damaged && other.skip_damaged,
            max_lost: [self.max_lost, other.max_lost].into_iter().flatten().min(),
            threads: self.threads.max(other.threads),
            is_remote: self.is_remote || other.is_remote,
            may_be_mapped: self.may_be_mapped || other.may_be_mapped,
            is_on_local_disk: self.is_on_local_disk && other.is_on_local_disk,
        }
    }

    /// A strict scan also checks the header of each chunk, whose loss costs no record.
    pub(crate) fn scan_checks(self) -> CheckLevel {
        if self.skip_damaged { CheckLevel::Records } else { CheckLevel::Header }
    }

    /// How many threads one read of `size` bytes should use. Few large reads are under way at
    /// once, and a remote one waits for many requests.
    pub(crate) fn threads_for(self, size: u64) -> usize {
        if self.is_remote || size > 8 << 20 { self.threads } else { 1 }
    }

    /// Threads to read ahead with. They are not waited for, unless they may be reading a map.
    pub(crate) fn pool<T: Task>(self) -> Pool<T> {
        if self.may_be_mapped { Pool::new(self.threads) } else { Pool::detached(self.threads) }
    }
}
