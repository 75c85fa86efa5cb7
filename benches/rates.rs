//! Write, scan and get rates of the library, on a warm page cache.
//!
//! `cargo bench --bench rates [-- MEGABYTES]`. Each figure is the best of three runs.

use std::hint::black_box;
use std::path::Path;
use std::time::Instant;

use recshard::{Compression, Dataset, IfExists, OpenOptions, Result, WriteOptions};

const GETS: usize = 20_000;
const BATCH: usize = 256;

fn main() -> Result<()> {
    let megabytes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(400);
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).expect("a scratch folder");
    println!(
        "| records | codec | write | scan | scan, mapped | get | get, mapped | batch, mapped |"
    );
    println!("|---|---|---|---|---|---|---|---|");
    for size in [100, 2000, 110_000] {
        let text = words(megabytes * 1_000_000 / size * size);
        for compression in [Compression::None, Compression::Zstd(3)] {
            let rates = measure(folder.path(), &text, size, compression)?;
            let cells =
                rates.map(|rate| format!("{:.0}k ({:.0})", rate / 1e3, rate * size as f64 / 1e6));
            println!("| {size} B | {compression} | {} |", cells.join(" | "));
        }
    }
    println!("\nRecords a second (MB of records a second).");
    Ok(())
}

fn measure(path: &Path, text: &[u8], size: usize, compression: Compression) -> Result<[f64; 6]> {
    let count = text.len() / size;
    let options = WriteOptions::new().compression(compression).sync(false);
    let write = best_rate(count, || {
        let mut writer = options.clone().if_exists(IfExists::Overwrite).create(path)?;
        text.chunks(size).try_for_each(|record| writer.write(record))?;
        writer.finish().map(drop)
    })?;
    let plain = Dataset::open(path)?;
    // SAFETY: nothing else knows of this folder.
    let mapped = unsafe { OpenOptions::new().mmap(true) }.open(path)?;
    let scan = |dataset: &Dataset| {
        best_rate(count, || {
            let mut records = dataset.iter();
            while let Some(record) = records.next_record()? {
                black_box(record);
            }
            Ok(())
        })
    };
    let mut random = random();
    let mut numbers =
        || -> Vec<u64> { random.by_ref().take(GETS).map(|n| n % count as u64).collect() };
    let mut get = |dataset: &Dataset| {
        best_rate(GETS, || {
            numbers().into_iter().try_for_each(|n| dataset.get_with(n, |r| _ = black_box(r)))
        })
    };
    let [scans, gets] = [[scan(&plain)?, scan(&mapped)?], [get(&plain)?, get(&mapped)?]];
    let batch = best_rate(GETS, || {
        numbers().chunks(BATCH).try_for_each(|n| mapped.get_batch(n).map(drop))
    })?;
    Ok([write, scans[0], scans[1], gets[0], gets[1], batch])
}

fn best_rate(units: usize, mut run: impl FnMut() -> Result<()>) -> Result<f64> {
    (0..3).try_fold(0.0, |best: f64, _| {
        let start = Instant::now();
        run().map(|()| best.max(units as f64 / start.elapsed().as_secs_f64()))
    })
}

fn random() -> impl Iterator<Item = u64> {
    let step = |state: &u64| Some(state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(Some(1), step).map(|state| state >> 24)
}

/// Words from a vocabulary of 4,096, the common ones more often.
fn words(len: usize) -> Vec<u8> {
    let mut random = random();
    let mut word = |length| {
        random.by_ref().take(length).map(|n| b'a' + (n % 26) as u8).chain([b' ']).collect()
    };
    let vocabulary: Vec<Vec<u8>> = (0..4096).map(|rank| word(2 + rank % 7)).collect();
    let mut text = Vec::with_capacity(len + 10);
    for n in random {
        if text.len() >= len {
            break;
        }
        text.extend_from_slice(&vocabulary[(n % 4096) as usize >> ((n >> 12) % 10)]);
    }
    text.truncate(len);
    text
}
