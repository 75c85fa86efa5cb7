//! Plans say which records come next, and which of them are read together.

pub(crate) mod batch_plan;
mod chunks;
pub(crate) mod epoch;
pub(crate) mod lane_choice;
mod lane_window;
pub(crate) mod mix;
pub(crate) mod options;
pub(super) mod order;
mod ordered;
mod pools;
pub(crate) mod schedule;
pub(crate) mod state;

use std::ops::Range;
use std::sync::Arc;

use self::chunks::ChunkPlan;
use self::epoch::EpochPlan;
use self::ordered::OrderedPlan;
use super::shared_read::{IndexList, Prefetch, ReadSettings};
use super::source::{Input, Locality};
use crate::error::{Error, Gap};

/// The records of a pass. A plan can start at any place of it.
#[derive(Clone)]
pub(crate) enum Route {
    /// All the records in order, by their chunks.
    Scan,
    /// These ranges in turn, by their chunks. Each lies within one shard range.
    Ranges(Arc<[Range<u64>]>),
    /// One reader's share of an order.
    Epoch(Arc<EpochPlan>),
}

impl Route {
    /// The quickest route through all of `input` in order.
    pub(super) fn in_order(input: &Input, batch_size: Option<usize>) -> Self {
        if input.locality == Locality::Contiguous && batch_size.is_none() {
            return Self::Scan;
        }
        Self::Epoch(Arc::new(EpochPlan::in_order(input.clone())))
    }

    pub(super) fn epoch(&self) -> Option<&Arc<EpochPlan>> {
        if let Self::Epoch(epoch) = self { Some(epoch) } else { None }
    }

    /// A plan of the records after the first `taken`. An order leaves out as many of its last
    /// records as it takes to have a multiple of `multiple`.
    pub(super) fn plan(
        &self,
        input: &Input,
        settings: &ReadSettings,
        taken: u64,
        multiple: u64,
    ) -> Plan {
        match self {
            Self::Scan => Plan::Chunks(Box::new(ChunkPlan::new(
                input,
                input.source.shard_ranges(),
                taken,
                true,
            ))),
            Self::Ranges(ranges) => {
                Plan::Chunks(Box::new(ChunkPlan::new(input, ranges.to_vec(), taken, false)))
            }
            Self::Epoch(epoch) => {
                let end = epoch.len - (epoch.len - taken) % multiple;
                Plan::Ordered(Box::new(OrderedPlan::new(epoch, settings, taken..end)))
            }
        }
    }
}

pub(super) enum Plan {
    Chunks(Box<ChunkPlan>),
    Ordered(Box<OrderedPlan>),
}

impl Plan {
    /// The work of the next task. There is none after a failure.
    pub(super) fn next(&mut self, limits: TaskLimits) -> Option<Work> {
        match self {
            Self::Chunks(plan) => plan.next(limits),
            Self::Ordered(plan) => plan.next(limits),
        }
    }

    /// The shared reads that have been planned since the last call, and should start now.
    pub(super) fn take_prefetches(&mut self) -> Vec<Prefetch> {
        match self {
            Self::Chunks(_) => Vec::new(),
            Self::Ordered(plan) => std::mem::take(&mut plan.prefetches),
        }
    }
}

/// What the stage needs of a task.
#[derive(Clone, Copy)]
pub(super) struct TaskLimits {
    /// A task has whole batches, of this size unless the epoch has planned them.
    pub batch_size: Option<usize>,
    /// How many records it should have at most, unless cutting them would repeat a read.
    pub records: usize,
}

/// What one task has to do.
pub(super) enum Work {
    /// Read a range of records, which take about so many bytes.
    Range(Range<u64>, u64),
    Indices(IndexList),
    /// Report that a gap is known to have taken so many records.
    Lost(Gap, u64),
    /// Report why the records from here on cannot be planned.
    Failed(Error),
}

impl Work {
    /// How many of the reader's records it covers.
    pub(super) fn len(&self) -> u64 {
        match self {
            Self::Range(range, _) => range.end - range.start,
            Self::Indices(list) => list.len() as u64,
            Self::Lost(_, count) => *count,
            Self::Failed(_) => 0,
        }
    }

    /// About how many bytes it reads.
    pub(super) fn size(&self) -> u64 {
        match self {
            Self::Range(_, size) => *size,
            Self::Indices(list) => list.size,
            Self::Lost(..) | Self::Failed(_) => 0,
        }
    }
}
