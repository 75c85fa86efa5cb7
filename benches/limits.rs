//! The library beside its limits: mapped scans, and the cost of ten times the data.
//!
//! `cargo bench --bench limits [-- GIGABYTES]` prints JSON Lines. The default is 10.

use std::alloc::{GlobalAlloc, Layout, System};
use std::hint::black_box;
use std::io::Write;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use recshard::fields::{MapBuilder, Value};
use recshard::{
    BatchOptions, Columns, Compression, Dataset, Digest, Encoding, EpochOptions, OpenOptions,
    WriteOptions,
};
use serde_json::json;

type Result<T = ()> = std::result::Result<T, Box<dyn std::error::Error>>;

const GIGABYTE: usize = 1_000_000_000;

fn main() -> Result {
    let gigabytes = std::env::args().find_map(|argument| argument.parse().ok()).unwrap_or(10);
    let folder = || tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"));
    for size in [110_000, 100] {
        scan_beside_its_limit(folder()?.path(), size)?;
    }
    for bytes in [gigabytes * GIGABYTE / 10, gigabytes * GIGABYTE] {
        costs(folder()?.path(), bytes)?;
    }
    for rows in [gigabytes * 100_000, gigabytes * 1_000_000] {
        typed_batches(folder()?.path(), rows)?;
    }
    let folder = folder()?;
    let digest =
        write(folder.path(), 110_000, gigabytes * GIGABYTE / 2, WriteOptions::new().shards(1))?;
    let dataset = Dataset::open(&folder)?;
    assert_eq!(
        dataset
            .iter()
            .map(|record| record.map(|r| Digest::of(&r)))
            .sum::<recshard::Result<Digest>>()?,
        digest
    );
    assert_eq!(dataset.get(dataset.len() - 1)?[..8], (dataset.len() - 1).to_le_bytes());
    println!("{}", json!({"name": "one shard", "bytes": dataset.shards()[0].bytes}));
    Ok(())
}

/// Each record is noise that starts with its number. Returns the digest of what was written.
fn write(path: &Path, size: usize, bytes: usize, options: WriteOptions) -> Result<Digest> {
    let mut record =
        Vec::from_iter((0..size as u32).map(|at| (at.wrapping_mul(2_654_435_761) >> 13) as u8));
    let mut writer = options.compression(Compression::None).create(path)?;
    for number in 0..(bytes / size) as u64 {
        record[..8].copy_from_slice(&number.to_le_bytes());
        writer.write(&record)?;
    }
    Ok(writer.finish()?.iter().map(|shard| shard.digest).sum())
}

/// What the disk alone takes for as many bytes.
fn write_plainly(path: &Path, bytes: usize) -> Result {
    let (mut file, block) = (std::fs::File::create(path)?, vec![1; 1_000_000]);
    (0..bytes / block.len()).try_for_each(|_| file.write_all(&block))?;
    Ok(file.sync_all()?)
}

fn seconds(run: impl FnOnce() -> Result) -> Result<f64> {
    let start = Instant::now();
    run().map(|()| start.elapsed().as_secs_f64())
}

fn median_of_three(mut run: impl FnMut() -> Result) -> Result<f64> {
    let mut times = [seconds(&mut run)?, seconds(&mut run)?, seconds(&mut run)?];
    times.sort_by(f64::total_cmp);
    Ok(times[1])
}

fn map(path: &Path, threads: usize) -> Result<Dataset> {
    // SAFETY: nothing else knows of this folder.
    Ok(unsafe { OpenOptions::new().mmap(true) }.threads(threads).open(path)?)
}

fn scan(dataset: &Dataset) -> Result {
    let mut records = dataset.iter();
    while let Some(record) = records.next_record()? {
        black_box(record);
    }
    Ok(())
}

/// The limit is one thread that reads the same memory or, for small records, hashes each.
fn scan_beside_its_limit(path: &Path, size: usize) -> Result {
    write(path, size, GIGABYTE, WriteOptions::new().shards(1))?;
    let (alone, together) = (map(path, 1)?, map(path, 0)?);
    // SAFETY: as above.
    let memory =
        unsafe { memmap2::Mmap::map(&std::fs::File::open(path.join(&alone.shards()[0].name))?) }?;
    let limit = median_of_three(|| {
        match size {
            100 => {
                _ = black_box(
                    memory[..GIGABYTE].chunks(black_box(size)).map(Digest::of).sum::<Digest>(),
                )
            }
            _ => {
                _ = black_box(
                    memory
                        .as_chunks()
                        .0
                        .iter()
                        .fold(0, |all, word| all ^ u64::from_ne_bytes(*word)),
                )
            }
        }
        Ok(())
    })?;
    let (one_thread, default) =
        (median_of_three(|| scan(&alone))?, median_of_three(|| scan(&together))?);
    println!(
        "{}",
        json!({"name": "scan", "size": size, "limit": limit, "one_thread": one_thread, "default": default})
    );
    Ok(())
}

/// Nanoseconds for each record of 2 KB, and the most heap that it took.
fn costs(path: &Path, bytes: usize) -> Result {
    const GETS: u64 = 500_000;
    let len = (bytes / 2000) as u64;
    let report = |step: &str, count: u64, time: Result<f64>| {
        let (ns, heap) = (time? * 1e9 / count as f64, PEAK.swap(0, Relaxed));
        println!(
            "{}",
            json!({"name": "cost", "step": step, "bytes": bytes, "ns": ns, "heap": heap})
        );
        Ok::<_, Box<dyn std::error::Error>>(())
    };
    PEAK.store(0, Relaxed);
    report("plain write", len, seconds(|| write_plainly(&path.join("plain"), bytes)))?;
    std::fs::remove_file(path.join("plain"))?;
    report("write", len, seconds(|| write(path, 2000, bytes, WriteOptions::new()).map(drop)))?;
    let dataset = map(path, 0)?;
    report("scan", len, median_of_three(|| scan(&dataset)))?;
    let mut numbers = (0_u64..).map(|n| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % len);
    let gets = || {
        Ok(numbers
            .by_ref()
            .take(GETS as usize)
            .try_for_each(|n| dataset.get_with(n, |r| _ = black_box(r)))?)
    };
    report("get", GETS, median_of_three(gets))?;
    let epoch = || {
        let mut epoch = dataset.epoch(&EpochOptions::new())?;
        while black_box(epoch.next_sample()?).is_some() {}
        Ok(())
    };
    report("epoch", len, median_of_three(epoch))
}

/// Nanoseconds for each row of a table, in shuffled batches of 13 decimals and a label.
fn typed_batches(path: &Path, rows: usize) -> Result {
    let names = Vec::from_iter((0..13).map(|column| format!("f{column:02}")));
    let options = WriteOptions::new().encoding(Encoding::Fields);
    let (mut writer, mut record) = (options.create(path)?, MapBuilder::new());
    let mut cents = (0_u64..).map(|n| (n.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 20) % 10_000);
    for row in 0..rows {
        record.clear();
        for (name, cents) in names.iter().zip(&mut cents) {
            record.insert(name, Value::Float(cents as f64 / 100.0))?;
        }
        record.insert("label", Value::Int(row as i128 % 10))?;
        writer.write(record.finish()?.as_record())?;
    }
    writer.finish()?;
    let batches = BatchOptions::new(256)
        .tensor(Columns::matrix(names).dtype("f4"))
        .tensor(Columns::field("label"));
    PEAK.store(0, Relaxed);
    let time = median_of_three(|| {
        let mut batches = map(path, 0)?.epoch(&EpochOptions::new())?.batches(&batches)?;
        Ok(batches.try_for_each(|batch| batch.map(|batch| _ = black_box(batch)))?)
    })?;
    let (ns, heap) = (time * 1e9 / rows as f64, PEAK.load(Relaxed));
    println!("{}", json!({"name": "typed", "step": "typed batches", "ns": ns, "heap": heap}));
    Ok(())
}

static HEAP: AtomicUsize = AtomicUsize::new(0);
static PEAK: AtomicUsize = AtomicUsize::new(0);

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: it only counts, and passes each call on.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        PEAK.fetch_max(HEAP.fetch_add(layout.size(), Relaxed) + layout.size(), Relaxed);
        // SAFETY: the caller's promises are those that `System` needs.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        HEAP.fetch_sub(layout.size(), Relaxed);
        // SAFETY: as above.
        unsafe { System.dealloc(pointer, layout) }
    }
}
