//! Chooses the sets and their grids.
//!
//! A file's blocks are neighbours, so they fall evenly on the stripes. A set therefore rebuilds any
//! one file that is no larger than all its parity blocks together.

use super::share::ParityShare;
use crate::format::manifest::ShardInfo;
use crate::format::parity::{ALIGNMENT, Header, Layout, MAX_ROWS, PARTS};

/// From this size on, parity takes at most 1.1 times its share. Below it, small blocks matter more.
const LARGE_DATASET: u64 = 100_000_000;
/// The parts of a larger set would be uploaded in ever larger pieces, which take memory.
const MAX_CAPACITY: u64 = 128 << 30;
/// What the four copies of a block's hash take.
const HASH_BYTES: u64 = 8 * PARTS as u64;

fn size(shards: &[ShardInfo]) -> u64 {
    shards.iter().map(|shard| shard.bytes).sum()
}

/// The largest of `some` shards that `share` promises to give back, in a dataset of `all`.
fn largest_promised(some: &[ShardInfo], all: &[ShardInfo], share: ParityShare) -> u64 {
    let promised = share.of(size(all));
    some.iter().map(|shard| shard.bytes).filter(|&bytes| bytes <= promised).max().unwrap_or(0)
}

/// The sets for all the shards: some of the `existing` ones, in order, and then new ones.
/// `template` states the share and the manifest.
pub(crate) fn sets(existing: &[Header], shards: &[ShardInfo], template: Header) -> Vec<Header> {
    let share = ParityShare(template.share);
    let mut kept = Vec::<Header>::new();
    let end = |sets: &[Header]| sets.last().map_or(0, |set| set.shards().end);
    while let Some(&next) = existing.iter().find(|set| {
        (set.share, set.shards().start) == (share.0, end(&kept))
            && set.capacity() >= largest_promised(&shards[set.shards()], shards, share).max(1)
    }) {
        kept.push(next);
    }
    let added = new_sets(shards, end(&kept), template);
    let extended = [&kept[..], &added].concat();
    let layout = |set: &Header| Layout::new(*set, &shards[set.shards()]).ok();
    let cost: u64 = extended.iter().filter_map(layout).map(|set| 4 * set.part_size()).sum();
    let is_affordable = size(shards) < LARGE_DATASET || cost <= share.of(size(shards)) * 11 / 10;
    if is_affordable || added.is_empty() { extended } else { new_sets(shards, 0, template) }
}

fn new_sets(shards: &[ShardInfo], mut first: usize, template: Header) -> Vec<Header> {
    let share = ParityShare(template.share);
    let mut sets = Vec::new();
    while first < shards.len() {
        // The rest is shared evenly among as few sets as can cover it.
        let rest = size(&shards[first..]);
        let goal = rest.div_ceil(share.of(rest).div_ceil(MAX_CAPACITY).max(1));
        let (mut end, mut bytes) = (first, 0);
        while end < shards.len() && (bytes < goal || goal == rest) {
            (end, bytes) = (end + 1, bytes + shards[end].bytes);
        }
        let covered = &shards[first..end];
        let needed = share.of(bytes).max(largest_promised(covered, shards, share));
        let (first_shard, shard_count) = (first as u32, covered.len() as u32);
        sets.push(with_grid(Header { first_shard, shard_count, ..template }, covered, needed));
        first = end;
    }
    sets
}

/// Gives `header` a grid whose capacity is at least `needed`.
fn with_grid(header: Header, shards: &[ShardInfo], needed: u64) -> Header {
    let bytes = size(shards);
    // Hashes take a fortieth of the parity at most. Small datasets spend more for smaller blocks.
    let thrifty = HASH_BYTES * 40 * 10_000 / u64::from(header.share);
    let smallest = thrifty * bytes.min(LARGE_DATASET) / LARGE_DATASET;
    // Small blocks stay in a processor's cache, but huge datasets would have too many of them.
    let goal = smallest.max((bytes >> 14).clamp(256, 8 << 10)).max((bytes >> 19).min(64 << 10));
    // Shards that are meant to be equal differ a little, so the capacity has a margin of up to 5%.
    let copies = 2 * PARTS as u64 * u64::from(header.packed_size);
    let overhead = copies + HASH_BYTES * ((bytes + needed) / goal + shards.len() as u64);
    let margin = match bytes {
        ..LARGE_DATASET => needed / 20,
        _ => (needed / 20).min((needed * 9 / 100).saturating_sub(overhead)),
    };
    let capacity = (needed + margin).max(1);
    let rows = [32, 16, 8].into_iter().find(|rows| rows * goal <= capacity).unwrap_or(4);
    let stripes = (capacity / (rows * goal)).max(1);
    // Rounding the blocks up may leave room for fewer stripes.
    let block_size = capacity.div_ceil(rows * stripes).next_multiple_of(ALIGNMENT);
    let blocks: u64 = shards.iter().map(|shard| shard.bytes.div_ceil(block_size)).sum();
    let stripes = capacity.div_ceil(rows * block_size).max(blocks.div_ceil(MAX_ROWS));
    Header { block_size: block_size as u32, parity_rows: rows as u32, stripes, ..header }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::hash::mix;

    fn shards(count: u64, bytes: u64) -> Vec<ShardInfo> {
        let uneven = |at| bytes - mix(at) % (bytes / 50);
        (0..count).map(|at| ShardInfo { bytes: uneven(at), ..ShardInfo::default() }).collect()
    }

    fn template(share: u32, shards: &[ShardInfo]) -> Header {
        Header { share, packed_size: 200 + 55 * shards.len() as u32, ..Header::default() }
    }

    #[test]
    fn every_plan_keeps_the_promise_within_its_cost_and_the_limits() {
        for seed in 0..2000 {
            let (count, share) =
                (1 + mix(seed) % 200, [100, 250, 1000, 3300, 10_000][seed as usize % 5]);
            let shards = shards(count, (500 + mix(!seed) % 500) << (seed % 29));
            let (plan, mut cost) = (sets(&[], &shards, template(share, &shards)), 0);
            assert!(plan.iter().flat_map(Header::shards).eq(0..shards.len()));
            for set in plan {
                assert_eq!(Header::parse(&set.to_bytes()), Ok(set));
                let covered = &shards[set.shards()];
                assert!(set.capacity() >= largest_promised(covered, &shards, ParityShare(share)));
                assert!(set.capacity() >= ParityShare(share).of(size(covered)));
                cost += 4 * Layout::new(set, covered).unwrap().part_size();
            }
            let stated = ParityShare(share).of(size(&shards));
            let is_bound = size(&shards) >= LARGE_DATASET && shards[0].bytes < 16 << 30;
            assert!(!is_bound || cost * 10 <= stated * 11 || share == 100 && count > 50, "{seed}");
        }
    }

    #[test]
    fn an_append_keeps_the_old_set_unless_that_breaks_the_promise_or_costs_too_much() {
        let is_kept = |old: u64, all: u64| {
            let shards = shards(all, 256 << 20);
            let before = &shards[..old as usize];
            let old = sets(&[], before, template(1000, before));
            sets(&old, &shards, template(1000, &shards))[0] == old[0]
        };
        assert!(is_kept(20, 20) && is_kept(20, 40) && is_kept(400, 401));
        // An old shard is now small enough to be promised, and one new shard would need a full copy.
        assert!(!is_kept(5, 40) && !is_kept(20, 21));
    }
}
