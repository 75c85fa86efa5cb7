//! Chooses lanes and a window for data on which a full shuffle would be slow.

use std::cmp::Reverse;

use crate::error::Result;
use crate::pipeline::source::Input;
use crate::support::pool::map_in_parallel;

/// The numbers of lanes to choose from. Most numbers of ranks divide the larger ones.
const LANE_COUNTS: [u32; 5] = [192, 96, 48, 24, 8];
/// Each lane is sorted by itself, so with more lanes than this, groups by length would pad much.
const MAX_GROUPED_LANES: u32 = 24;
/// A lane with fewer records than this would also leave much of a budget unused.
const MIN_GROUPED_RECORDS: u64 = 4096;
/// A solid chunk that two lanes share is read twice, so a lane should have at least this many.
const SOLID_CHUNKS_PER_LANE: u64 = 8;
/// The windows of all the lanes should mix about this many bytes, and may hold this many at most.
const WANTED_SIZE: u64 = 192 << 20;
const MAX_SIZE: u64 = 512 << 20;
const MAX_WINDOW: u64 = 64;

/// What the largest shard of a source says about its chunks.
struct Chunks {
    count: u64,
    size: u64,
    is_solid: bool,
    /// Whether its records cost less when they are read in windows.
    needs_windows: bool,
}

/// The lanes and the window that suit `sources` together, unless a full shuffle costs no more.
pub(crate) fn suggest_lanes(sources: &[Input], is_grouped: bool) -> Result<Option<(u32, u32)>> {
    if !sources.iter().any(|source| source.len > 0 && source.needs_windows()) {
        return Ok(None);
    }
    let records: u64 = sources.iter().map(|source| source.len).sum();
    let most_if_grouped = (records / MIN_GROUPED_RECORDS).min(MAX_GROUPED_LANES.into());
    let sources =
        map_in_parallel(sources, 16, chunks_of).into_iter().collect::<Result<Vec<_>>>()?;
    if !sources.iter().any(|source| source.needs_windows) {
        return Ok(None);
    }
    let chunks: u64 = sources.iter().map(|source| source.count).sum();
    let most = match sources.iter().any(|source| source.is_solid) {
        true => chunks / SOLID_CHUNKS_PER_LANE,
        false => chunks.max(48),
    };
    let size_with = |chunks_each: u64| -> u64 {
        sources.iter().map(|source| source.count.min(chunks_each) * source.size).sum()
    };
    let suits = |&lanes: &u32| {
        u64::from(lanes) <= most
            && size_with(lanes.into()) <= MAX_SIZE
            && (!is_grouped || u64::from(lanes) <= most_if_grouped)
    };
    let lanes = LANE_COUNTS.into_iter().find(suits).unwrap_or(LANE_COUNTS[LANE_COUNTS.len() - 1]);
    let window = (WANTED_SIZE / size_with(lanes.into()).max(1)).clamp(1, MAX_WINDOW);
    Ok(Some((lanes, window as u32)))
}

/// `input` must have records.
fn chunks_of(input: &Input) -> Result<Chunks> {
    let source = &input.source;
    // The first or the last shard of a view may be a small remainder.
    let shards = source.shard_ranges().into_iter();
    let largest = shards.min_by_key(|shard| Reverse(shard.end - shard.start)).unwrap_or_default();
    let chunks = source.chunk_ranges(std::slice::from_ref(&largest))?;
    let records_each = (largest.end - largest.start).div_ceil(chunks.len() as u64);
    let is_shared = chunks.iter().any(|chunk| !source.cost(chunk.start).is_alone);
    Ok(Chunks {
        count: input.len.div_ceil(records_each),
        size: records_each * input.record_size.max(1),
        is_solid: source.cost(largest.start).is_solid,
        needs_windows: is_shared && input.needs_windows(),
    })
}
