//! The pools of an epoch with planned batches: the sets of records that are sorted and cut together.
//!
//! A dataset has the same pools in every epoch of a seed, so each epoch has as many batches, which
//! trainers rely on. With lanes, a pool is a run of shuffled chunks that one lane reads. The pools of a
//! mix are the spans of its order, lane by lane.

use std::ops::Range;
use std::sync::Arc;

use super::batch_plan::BatchPlan;
use super::epoch::EpochPlan;
use super::lane_window::LaneWindow;
use super::order::{Order, PlannedRecord};
use crate::error::{Error, ErrorKind, Result};
use crate::order::derive;
use crate::order::lanes::Lanes;
use crate::order::permutation::Permutation;
use crate::order::planned_batches::{SortKey, cut, split_to};
use crate::order::windows::{Sequence, Window};
use crate::support::buffer::try_with_capacity;
use crate::support::cancel::Cancel;

/// The lengths of this many records are looked up at once.
const LOOKUP_RECORDS: usize = 1 << 20;
/// Planning looks at every position, so an epoch that has more would seem to hang.
const MAX_POSITIONS: u64 = 1 << 31;

pub(crate) struct Pool {
    /// For a dataset, its places in the sequence of all records. For a mix, its positions, of which it
    /// has every one of its lane.
    places: Range<u64>,
    /// Where each of its batches lies in its sorted records.
    pub batches: Vec<Range<u32>>,
}

/// Finds the pools of `plan`, which has no schedule yet, and cuts each into batches.
pub(super) fn find(plan: &Arc<EpochPlan>, rule: &BatchPlan) -> Result<Vec<Pool>> {
    if plan.total > MAX_POSITIONS {
        let problem = format!(
            "batches can be planned for {MAX_POSITIONS} records at most, and there are {}",
            plan.total
        );
        return Err(Error::argument(problem)
            .with_remedy("train on a slice, or give a mix a smaller length"));
    }
    let (cancel, lanes) = (&plan.options.cancel, plan.lane_count());
    let (mut order, mut pools) = (Order::new(plan, &Default::default(), cancel), Vec::new());
    for places in places_of_pools(plan, rule)? {
        let mut pool = Pool { places, batches: Vec::new() };
        let mut keys = sort_keys(plan, rule, &pool.records(plan, &mut order)?.0, cancel)?;
        keys.sort_unstable();
        pool.batches = cut(&keys, rule.drop_last);
        pools.push(pool);
    }
    // The lanes take turns, so the pools that are read side by side must have as many batches.
    if lanes > 1 && !rule.drop_last {
        let together = if plan.mix.is_some() { lanes as usize } else { pools.len().max(1) };
        for pools in pools.chunks_mut(together) {
            let most = pools.iter().map(|pool| pool.batches.len()).max().unwrap_or(0);
            pools.iter_mut().for_each(|pool| split_to(&mut pool.batches, most));
        }
    }
    Ok(pools)
}

fn places_of_pools(plan: &EpochPlan, rule: &BatchPlan) -> Result<Vec<Range<u64>>> {
    let (total, span, lanes) = (plan.total, plan.span(), plan.lane_count());
    let count = total.div_ceil(span) * lanes;
    if plan.mix.is_some() {
        let of_pool =
            |pool: u64| pool / lanes * span + pool % lanes..total.min((pool / lanes + 1) * span);
        return Ok((0..count).map(of_pool).collect());
    } else if lanes == 1 || rule.budget.is_none() {
        return Ok((0..count)
            .map(|pool| total * pool / count..total * (pool + 1) / count)
            .collect());
    }
    // Pools of equal weight give about as many batches, even if the data is sorted by length.
    let for_each_weight = |visit: &mut dyn FnMut(u64, u64)| -> Result<()> {
        for start in (0..total).step_by(LOOKUP_RECORDS) {
            let chunks = chunks_at(plan, start..total.min(start + LOOKUP_RECORDS as u64))?;
            let records = Vec::from_iter(
                chunks.into_iter().flatten().map(|index| PlannedRecord { index, slot: None }),
            );
            let keys = sort_keys(plan, rule, &records, &plan.options.cancel)?;
            (start..).zip(keys).for_each(|(place, key)| visit(place, key.weight()));
        }
        Ok(())
    };
    let (mut whole, mut before, mut starts) = (0, 0, Vec::new());
    for_each_weight(&mut |_, weight| whole += u128::from(weight))?;
    for_each_weight(&mut |place, weight| {
        starts.resize((before * u128::from(count) / whole) as usize + 1, place);
        before += u128::from(weight);
    })?;
    starts.resize(count as usize + 1, total);
    Ok(starts.windows(2).map(|pair| pair[0]..pair[1]).collect())
}

/// The key of a dataset's pools, which is the same in every epoch.
fn pools_key(plan: &EpochPlan) -> Option<u64> {
    plan.options.shuffle.then(|| derive(plan.options.seed, u64::MAX))
}

/// The records at these `places` of the sequence of shuffled chunks.
fn chunks_at(plan: &EpochPlan, places: Range<u64>) -> Result<Vec<Range<u64>>> {
    let source = &plan.input.source;
    let mut sequence = Lanes::new(&source.shard_ranges(), pools_key(plan), 1, 1);
    let (mut chunks, mut place, mut _group) = (Vec::new(), places.start, None);
    while place < places.end {
        let (window, group) = sequence.find(0, place, |shards| source.chunk_ranges(shards))?;
        let (first, end) = (
            window.chunks.at(place - window.positions.start),
            window.positions.end.min(places.end),
        );
        chunks.push(first..first + end - place);
        (place, _group) = (end, Some(group));
    }
    Ok(chunks)
}

impl Pool {
    /// Its records as they come, and about how many bytes are held for them beside the order's own.
    fn records(&self, plan: &EpochPlan, order: &mut Order) -> Result<(Vec<PlannedRecord>, u64)> {
        let step = if plan.mix.is_some() { plan.lane_count() } else { 1 };
        let places = self.places.clone().step_by(step as usize);
        let mut records = try_with_capacity(places.size_hint().0)?;
        if plan.mix.is_some() {
            for position in places {
                records.push(order.ungrouped(position)?);
            }
        } else if let Some(budget) = order.window_budget().filter(|_| !self.places.is_empty()) {
            let chunks = Sequence::new(chunks_at(plan, self.places.clone())?);
            let window =
                LaneWindow::new(Window::new(self.places.start, chunks, None), &plan.input, budget);
            records.extend(
                places
                    .map(|place| window.find(place))
                    .map(|(index, slot)| PlannedRecord { index, slot }),
            );
            return Ok((records, window.size()));
        } else {
            let shuffle = pools_key(plan).map(|key| Permutation::new(plan.input.len, key));
            let indices =
                places.map(|place| shuffle.as_ref().map_or(place, |order| order.at(place)));
            records.extend(indices.map(|index| PlannedRecord { index, slot: None }));
        }
        Ok((records, 0))
    }

    /// Like [`records`](Self::records), sorted for its batches. `key` shuffles those that sort alike.
    pub(super) fn sorted_records(
        &self,
        plan: &EpochPlan,
        order: &mut Order,
        key: Option<u64>,
        cancel: &Cancel,
    ) -> Result<(Vec<PlannedRecord>, u64)> {
        let rule = plan.options.batches.as_ref().expect("an epoch with pools has a plan");
        let (records, held) = self.records(plan, order)?;
        let keys = sort_keys(plan, rule, &records, cancel)?;
        let shuffle = key.map(|key| Permutation::new(keys.len() as u64, key));
        let mut places = try_with_capacity(keys.len())?;
        places.extend(
            (0..keys.len() as u64)
                .map(|turn| shuffle.as_ref().map_or(turn, |order| order.at(turn)) as u32),
        );
        places.sort_by_cached_key(|&place| keys[place as usize]);
        Ok((places.into_iter().map(|place| records[place as usize].clone()).collect(), held))
    }
}

fn sort_keys(
    plan: &EpochPlan,
    rule: &BatchPlan,
    records: &[PlannedRecord],
    cancel: &Cancel,
) -> Result<Vec<SortKey>> {
    let lookup = plan.lookup.as_ref().expect("an epoch with planned batches has a lookup");
    let mut keys = try_with_capacity(records.len())?;
    for records in records.chunks(LOOKUP_RECORDS) {
        cancel.check()?;
        let indices = Vec::from_iter(records.iter().map(|record| record.index));
        let lengths = rule
            .by_length
            .as_ref()
            .map(|field| lookup.lengths(field, &indices, cancel))
            .transpose()?;
        let buckets = rule
            .bucket
            .as_ref()
            .map(|field| lookup.buckets(field, &indices, cancel))
            .transpose()?;
        for (at, &index) in indices.iter().enumerate() {
            let length = lengths.as_ref().map_or(0.0, |lengths| lengths[at]);
            let key = SortKey::new(
                buckets.as_ref().map_or(0, |all| all[at]),
                length,
                rule.budget,
                rule.size,
            );
            if key.capacity == 0 {
                let problem = format!(
                    "its length of {length} is over the budget of {}",
                    rule.budget.unwrap_or(0.0)
                );
                let error = Error::new(ErrorKind::InvalidArgument, problem)
                    .with_remedy("raise the budget, or select the records that fit");
                return Err(plan.input.source.with_record_context(error, index));
            }
            keys.push(key);
        }
    }
    Ok(keys)
}
