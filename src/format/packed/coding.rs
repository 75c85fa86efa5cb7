//! Chooses the codes of one column, so that they and its listed values take the fewest bits.
//!
//! A sample of the column suggests a kind of number, a step, and a *window*: the numbers that get
//! codes of their own. All other values are listed. The sample only decides the size, since each value
//! is then tested alone.

use std::collections::hash_map::Entry;
use std::ops::RangeInclusive;

use foldhash::{HashMap, HashSet};

use super::number::{NumberKind, to_numbers};
use super::schema::ColumnSpec;
use super::search::{rows_outside, span};
use crate::format::fields::cells::{CellKind, Cells};
use crate::format::hash::mix;
use crate::format::varint;
use crate::support::gcd::gcd;

const SAMPLE_SIZE: usize = 128;
/// This many of the sampled values each suggest kinds of number.
const SUGGESTIONS: usize = 16;
/// About how many bits a listed number takes.
const LISTED_BITS: f64 = 64.0;

/// The column's entry in the schema, and its code in each row. `None` if its listed values would take
/// more than `max_listed` bytes, or its codes more than 64 bits.
pub(super) fn encode(cells: &Cells, max_listed: usize) -> Option<(ColumnSpec, Vec<u64>)> {
    let rows = sample_rows(cells.len());
    let (kind, sample) = choose_kind(cells, &rows);
    let scale = Scale::of(kind, &sample);
    let (mut codes, mut list) = (vec![0; cells.len()], List::new(cells, max_listed));
    to_numbers(&scale.kind, cells, &mut codes, &mut list.has_row);
    scale.to_keys(&mut codes, &mut list.has_row);
    let all = span(&codes, &list.has_row);
    list.add_marked(&mut codes)?;

    let sample = Sample::new(
        rows.iter().filter(|&&row| !list.has_row[row]).map(|&row| codes[row]),
        rows.len(),
    );
    let (window, outliers) = choose_window(&sample, &codes, &list, all);
    for row in outliers {
        codes[row] = list.add(row)?;
    }
    let (listed_count, first) = (list.codes.len() as u64, *window.start());
    let width = Some(width_for(&window, listed_count)).filter(|&width| width <= 64)?;
    for (code, &is_listed) in codes.iter_mut().zip(&list.has_row) {
        *code = code.wrapping_add(if is_listed { 0 } else { listed_count.wrapping_sub(first) });
    }
    let (kind, base, step) = match window.is_empty() {
        true => (NumberKind::Signed, 0, 1),
        false => (scale.kind.clone(), scale.number(first), scale.step),
    };
    Some((ColumnSpec { kind, width, base, step, listed_count, listed: list.bytes }, codes))
}

/// Rows from all over the column, at uneven distances so that no period in the data misleads.
fn sample_rows(count: usize) -> Vec<usize> {
    let size = count.min(SAMPLE_SIZE);
    let row = |at: usize| at * count / size + (mix(at as u64) % (count / size) as u64) as usize;
    (0..size).map(row).collect()
}

/// The bits that it takes to tell `count` things apart.
fn bits_for(count: u128) -> u32 {
    u128::BITS - count.saturating_sub(1).leading_zeros()
}

fn width_for(window: &RangeInclusive<u64>, listed: u64) -> u32 {
    let numbers = if window.is_empty() { 0 } else { u128::from(window.end() - window.start()) + 1 };
    bits_for(numbers + u128::from(listed))
}

/// The kind of number that takes the fewest bits for the `rows`, and its biased numbers for them.
fn choose_kind(cells: &Cells, rows: &[usize]) -> (NumberKind, Sample) {
    let mut kinds = Vec::new();
    let has_value = |&&row: &&usize| !matches!(cells.kinds[row], CellKind::Absent | CellKind::Null);
    let present = Vec::from_iter(rows.iter().filter(has_value).copied());
    for &row in present.iter().step_by(present.len().div_ceil(SUGGESTIONS).max(1)) {
        NumberKind::candidates(cells, row, &mut kinds);
    }
    let trial = |kind: NumberKind| {
        let numbers = present.iter().filter_map(|&row| kind.number_of(cells, row));
        let sample = Sample::new(numbers.map(|n| n.wrapping_add(kind.bias())), rows.len());
        let misfits = present.len() - sample.values.iter().map(|(_, count)| count).sum::<usize>();
        let step = sample.step();
        let width = sample.core().first().zip(sample.core().last());
        let width =
            width.map_or(0.0, |(low, high)| (((high.0 - low.0) / step) as f64 + 1.0).log2());
        (width + misfits as f64 * LISTED_BITS / rows.len() as f64, kind, sample)
    };
    let best = kinds.into_iter().map(trial).min_by(|a, b| a.0.total_cmp(&b.0));
    best.map_or((NumberKind::Signed, Sample::new([].into_iter(), 1)), |(_, kind, sample)| {
        (kind, sample)
    })
}

/// Maps the numbers that lie a whole number of steps apart to consecutive *keys*, in their order.
struct Scale {
    kind: NumberKind,
    step: u64,
    remainder: u64,
    bias: u64,
}

impl Scale {
    fn of(kind: NumberKind, sample: &Sample) -> Self {
        let step = sample.step();
        Self {
            bias: kind.bias(),
            kind,
            step,
            remainder: sample.core().first().map_or(0, |&(number, _)| number % step),
        }
    }

    /// Turns numbers into keys, and marks those that lie between two steps.
    fn to_keys(&self, numbers: &mut [u64], misfits: &mut [bool]) {
        let Self { step, remainder, bias, .. } = *self;
        numbers.iter_mut().for_each(|number| *number = number.wrapping_add(bias));
        if step > 1 {
            for (number, is_misfit) in numbers.iter_mut().zip(misfits) {
                *is_misfit |= *number % step != remainder;
                *number /= step;
            }
        }
    }

    fn number(&self, key: u64) -> u64 {
        (key * self.step + self.remainder).wrapping_sub(self.bias)
    }
}

/// The numbers that some rows have.
struct Sample {
    /// The distinct ones in order, each with how often it came.
    values: Vec<(u64, usize)>,
    rows: usize,
}

impl Sample {
    fn new(numbers: impl Iterator<Item = u64>, rows: usize) -> Self {
        let mut numbers = Vec::from_iter(numbers);
        numbers.sort_unstable();
        Self { values: numbers.chunk_by(u64::eq).map(|same| (same[0], same.len())).collect(), rows }
    }

    /// The values without the outermost, which may be outliers.
    fn core(&self) -> &[(u64, usize)] {
        let trimmed = if self.values.len() >= 12 { 2 } else { 0 };
        &self.values[trimmed..self.values.len() - trimmed]
    }

    /// The greatest distance that divides those between the values, such as a second among times.
    fn step(&self) -> u64 {
        let distances = self.core().windows(2).map(|pair| pair[1].0 - pair[0].0);
        let common = |step, distance| if step == 1 { 1 } else { gcd(step, distance) };
        if self.core().len() < 8 { 1 } else { distances.fold(0, common) }
    }

    fn count_seen(&self, times: usize, outside: &RangeInclusive<u64>) -> f64 {
        let counts = |(number, count): &&(u64, usize)| *count == times && !outside.contains(number);
        self.values.iter().filter(counts).count() as f64
    }

    /// About how many distinct values `count` rows have outside `window`. This is Chao's estimate, from
    /// the values that came once and twice.
    fn distinct_outside(&self, window: &RangeInclusive<u64>, count: usize) -> f64 {
        let seen = self.values.iter().filter(|(number, _)| !window.contains(number)).count() as f64;
        let (once, twice) = (self.count_seen(1, window), self.count_seen(2, window));
        let at_most = once * (count - self.rows) as f64 / self.rows as f64;
        seen + at_most.min(once * once / (2.0 * twice + 1.0))
    }

    /// A window of `size` numbers within `all` that has as many of the values as any.
    fn densest_window(&self, size: u64, all: &RangeInclusive<u64>) -> Option<RangeInclusive<u64>> {
        let (mut best, mut first) = (None::<(usize, u64, u64)>, 0);
        for (last, &(high, _)) in self.values.iter().enumerate() {
            first += self.values[first..=last].partition_point(|&(low, _)| high - low >= size);
            if best.is_none_or(|(count, ..)| last - first > count) {
                best = Some((last - first, self.values[first].0, high));
            }
        }
        let (_, low, high) = best?;
        let centred = low.saturating_sub((size - 1 - (high - low)) / 2);
        let start = centred.min(all.end().saturating_sub(size - 1)).max(*all.start());
        Some(start..=start.saturating_add(size - 1).min(*all.end()))
    }
}

/// The keys that are best given codes of their own, and the rows that have other keys. `keys` has one for
/// each row that is not in `list`, and they span `all`.
fn choose_window(
    sample: &Sample,
    keys: &[u64],
    list: &List,
    all: RangeInclusive<u64>,
) -> (RangeInclusive<u64>, Vec<usize>) {
    let (count, listed) = (keys.len() as f64, list.codes.len() as u64);
    let cost = |window: &RangeInclusive<u64>, outliers: f64| match width_for(
        window,
        listed + outliers as u64,
    ) {
        65.. => f64::INFINITY,
        width => count * f64::from(width) + outliers * LISTED_BITS,
    };
    // An eighth of the codes, or a sixty-fourth of the rows, is left for the outliers.
    let window_of = |width: u32| {
        let reserved = listed + ((1_u64 << width) / 8).min(keys.len() as u64 / 64);
        sample.densest_window((1_u64 << width).checked_sub(reserved).filter(|&n| n > 0)?, &all)
    };
    let sampled = sample.values.first().zip(sample.values.last());
    let sampled = sampled.map_or(0, |(low, high)| width_for(&(low.0..=high.0), listed));
    let widest = width_for(&all, listed).min(sampled + 3).min(64);
    let narrower = (1..widest)
        .rev()
        .map_while(window_of)
        .take_while(|window| sample.count_seen(1, window) <= sample.rows as f64 / 4.0);
    let (mut best, mut least_cost) = ((all.clone(), Vec::new()), cost(&all, 0.0));
    for window in narrower.chain([RangeInclusive::new(1, 0)]) {
        if cost(&window, sample.distinct_outside(&window, keys.len())) < least_cost {
            let mut rows = rows_outside(keys, &window);
            rows.retain(|&row| !list.has_row[row]);
            let outliers = HashSet::from_iter(rows.iter().map(|&row| keys[row]));
            let own_cost = cost(&window, outliers.len() as f64);
            if own_cost < least_cost {
                (best, least_cost) = ((window, rows), own_cost);
            }
        }
    }
    best
}

/// The values that a column lists, in the order in which they were added.
struct List<'a> {
    cells: &'a Cells,
    codes: HashMap<(CellKind, u64, &'a [u8]), u64>,
    has_row: Vec<bool>,
    bytes: Vec<u8>,
    max_len: usize,
    value: Vec<u8>,
}

impl<'a> List<'a> {
    fn new(cells: &'a Cells, max_len: usize) -> Self {
        let (codes, has_row) = (HashMap::default(), vec![false; cells.len()]);
        Self { cells, codes, has_row, bytes: Vec::new(), max_len, value: Vec::new() }
    }

    /// Adds the values of the rows that are marked in `has_row`, and sets their `codes`.
    fn add_marked(&mut self, codes: &mut [u64]) -> Option<()> {
        let mut row = 0;
        while let Some(skipped) = memchr::memchr(1, bytemuck::cast_slice(&self.has_row[row..])) {
            codes[row + skipped] = self.add(row + skipped)?;
            row += skipped + 1;
        }
        Some(())
    }

    /// The code of the value at `row`, or `None` once the list is too long.
    fn add(&mut self, row: usize) -> Option<u64> {
        let (kind, word) = (self.cells.kinds[row], self.cells.words[row]);
        let key = match kind {
            CellKind::Encoded => (kind, 0, self.cells.bytes(word)),
            _ => (kind, word, &[][..]),
        };
        self.has_row[row] = true;
        let next = self.codes.len() as u64;
        match self.codes.entry(key) {
            Entry::Occupied(known) => Some(*known.get()),
            Entry::Vacant(new) => {
                self.value.clear();
                self.cells.put(row, &mut self.value);
                varint::put(&mut self.bytes, self.value.len() as u64);
                self.bytes.extend_from_slice(&self.value);
                (self.bytes.len() <= self.max_len).then(|| *new.insert(next))
            }
        }
    }
}
