//! Chooses the sets and their grids, for the share of parity that was asked for.
//!
//! A file's blocks are neighbours, so they fall evenly on the stripes. A set therefore rebuilds any
//! one file that is no larger than all its parity blocks together.
//!
//! An append adds a set for the new shards, and merges the last sets into it once they are small
//! beside what follows them. So the number of sets, and how often a shard is encoded, both grow
//! with the logarithm of the dataset's size.
//!
//! A set is merged once the later ones are twice its size, or a tenth of it if it has too few
//! shards to keep to the share. So 600 appends of one shard each leave at most ten sets, and encode
//! each shard under twelve times on average. A set is also encoded again when one of its shards,
//! once too large for the parity, comes within the share of the grown dataset.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::error::{Error, Result};
use crate::format::manifest::ShardInfo;
use crate::format::parity::{ALIGNMENT, Header, MAX_ROWS, PARTS, SHARES};

/// The size of a dataset's parity as a share of the dataset, from 1% to 100%. The default is 10%.
///
/// It parses from text such as `10%` or `2.5%`. Without the sign, `10` and `0.1` mean 10% too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ParityShare(pub(crate) u32);

impl ParityShare {
    /// The share of `percent`, rounded to a hundredth.
    pub fn from_percent(percent: f64) -> Result<Self> {
        let share = Some((percent * 100.0).round() as u32).filter(|share| SHARES.contains(share));
        share.map(Self).ok_or_else(unusable)
    }

    /// The share in percent.
    pub fn percent(self) -> f64 {
        f64::from(self.0) / 100.0
    }

    /// This share of `bytes`, rounded up.
    pub(crate) fn of(self, bytes: u64) -> u64 {
        (u128::from(bytes) * u128::from(self.0)).div_ceil(10_000) as u64
    }
}

fn unusable() -> Error {
    Error::argument("expected a share of parity from 1% to 100%, such as 10%")
}

impl Default for ParityShare {
    fn default() -> Self {
        Self(1000)
    }
}

impl FromStr for ParityShare {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let digits = text.trim().strip_suffix('%');
        let number: f64 = digits.unwrap_or(text).trim().parse().map_err(|_| unusable())?;
        match digits {
            None if number == 1.0 => {
                Err(Error::argument("write 1% or 100%, since 1 may be either"))
            }
            None if number < 1.0 => Self::from_percent(100.0 * number),
            _ => Self::from_percent(number),
        }
    }
}

impl fmt::Display for ParityShare {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}%", self.percent())
    }
}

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

/// The sets for all the shards of a dataset, in order.
pub(crate) struct Plan {
    /// The existing sets that stay.
    pub kept: Vec<Header>,
    /// The places of the shards of each new set.
    pub added: Vec<Range<usize>>,
}

impl Plan {
    pub(crate) fn new(existing: &[Header], shards: &[ShardInfo], share: ParityShare) -> Self {
        let (mut kept, mut first) = (Vec::new(), 0);
        while let Some(&next) = existing.iter().find(|set| {
            (set.share, set.shards().start) == (share.0, first) && is_worth_keeping(set, shards)
        }) {
            kept.push(next);
            first = next.shards().end;
        }
        let mut added = Vec::new();
        while first < shards.len() {
            // The rest is shared evenly among as few sets as can cover it.
            let rest = size(&shards[first..]);
            let goal = rest.div_ceil(share.of(rest).div_ceil(MAX_CAPACITY).max(1));
            let (mut end, mut bytes) = (first, 0);
            while end < shards.len() && (bytes < goal || goal == rest) {
                (end, bytes) = (end + 1, bytes + shards[end].bytes);
            }
            added.push(first..end);
            first = end;
        }
        Self { kept, added }
    }
}

fn is_worth_keeping(set: &Header, shards: &[ShardInfo]) -> bool {
    let (share, covered) = (ParityShare(set.share), &shards[set.shards()]);
    let (bytes, later) = (size(covered), size(&shards[set.shards().end..]));
    let promised = largest_promised(covered, shards, share);
    if set.capacity() < promised.max(1) {
        false
    } else if set.capacity() >= MAX_CAPACITY / 4 {
        true
    } else if promised > share.of(bytes) * 11 / 10 {
        // A set of a few shards takes more than its share, so it is merged as soon as that is cheap.
        bytes > 10 * later
    } else {
        2 * bytes > later
    }
}

/// The header of a new set for the shards at `places`. `template` states the share and the manifest.
pub(crate) fn new_set(template: Header, places: Range<usize>, shards: &[ShardInfo]) -> Header {
    let (share, covered) = (ParityShare(template.share), &shards[places.clone()]);
    let needed = share.of(size(covered)).max(largest_promised(covered, shards, share));
    let (first_shard, shard_count) = (places.start as u32, covered.len() as u32);
    with_grid(Header { first_shard, shard_count, ..template }, covered, needed)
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

#[test]
fn shares_parse_as_people_type_them() {
    for (text, shown) in [("10%", "10%"), (" 2.5 % ", "2.5%"), ("10", "10%"), ("0.25", "25%")] {
        assert_eq!(text.parse::<ParityShare>().unwrap().to_string(), shown);
    }
    for text in ["", "%", "1", "0", "0.5%", "101%", "-10%", "nan", "inf%", "ten", "10%%"] {
        assert!(text.parse::<ParityShare>().is_err(), "{text}");
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::hash::mix;
    use crate::format::parity::Layout;

    fn shards(count: u64, bytes: u64) -> Vec<ShardInfo> {
        let uneven = |at| bytes - mix(at) % (bytes / 50);
        (0..count).map(|at| ShardInfo { bytes: uneven(at), ..ShardInfo::default() }).collect()
    }

    fn sets(existing: &[Header], shards: &[ShardInfo], share: u32) -> Vec<Header> {
        let Plan { kept, added } = Plan::new(existing, shards, ParityShare(share));
        let listed =
            |places: &Range<usize>| if kept.is_empty() { shards.len() } else { places.len() };
        let new = added.into_iter().map(|places| {
            let packed_size = 200 + 55 * listed(&places) as u32;
            new_set(Header { share, packed_size, ..Header::default() }, places, shards)
        });
        kept.iter().copied().chain(new).collect()
    }

    #[test]
    fn every_plan_keeps_the_promise_within_its_cost_and_the_limits() {
        for seed in 0..2000 {
            let (count, share) =
                (1 + mix(seed) % 200, [100, 250, 1000, 3300, 10_000][seed as usize % 5]);
            let shards = shards(count, (500 + mix(!seed) % 500) << (seed % 29));
            let (plan, mut cost) = (sets(&[], &shards, share), 0);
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
    fn an_append_keeps_the_old_set_unless_that_breaks_the_promise_or_the_dataset_has_tripled() {
        let is_kept = |old: u64, all: u64| {
            let shards = shards(all, 256 << 20);
            let old = sets(&[], &shards[..old as usize], 1000);
            sets(&old, &shards, 1000)[0] == old[0]
        };
        assert!(is_kept(20, 20) && is_kept(20, 21) && is_kept(20, 40) && is_kept(400, 401));
        assert!(!is_kept(5, 11) && !is_kept(20, 70));
    }

    #[test]
    fn many_appends_keep_the_promise_with_few_sets_and_little_encoding() {
        for (bytes, step) in [(700, 1), (256 << 20, 1), (256 << 20, 3), (1 << 20, 12)] {
            let (all, mut plan, mut encoded) = (shards(600, bytes), Vec::new(), 0);
            for count in (step..=all.len()).step_by(step) {
                let (shards, share) = (&all[..count], ParityShare(1000));
                let next = sets(&plan, shards, share.0);
                let new = next.iter().filter(|set| !plan.contains(*set));
                encoded += new.map(|set| set.shard_count).sum::<u32>();
                plan = next;
                assert!(plan.len() <= 10 && plan.iter().flat_map(Header::shards).eq(0..count));
                assert_eq!(sets(&plan, shards, share.0), plan);
                let promised =
                    |set: &Header| largest_promised(&shards[set.shards()], shards, share);
                assert!(plan.iter().all(|set| set.capacity() >= promised(set)));
                let capacity: u64 = plan.iter().map(Header::capacity).sum();
                assert!(bytes < 1000 || capacity <= (share.of(size(shards)) + bytes) * 23 / 20);
            }
            assert!(encoded < 12 * 600, "{encoded}");
        }
    }
}
