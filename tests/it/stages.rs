//! A caller's own `Stage` runs on all the threads, whatever the order and the storage.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use recshard::{
    Dataset, EpochOptions, ErrorKind, OpenOptions, RecordFailure, Result, Samples, Stage,
    WriteOptions,
};

use crate::common::{Rows, write};

/// More than most test machines have cores.
const THREADS: usize = 8;
const BATCH_SIZE: usize = 16;
const ROUNDS: usize = 6;

#[derive(Default)]
struct Calls {
    started: AtomicUsize,
    running: AtomicUsize,
    /// For each round of `THREADS` calls, the most calls that were running at once.
    peaks: [AtomicUsize; ROUNDS],
    threads: Mutex<HashSet<ThreadId>>,
}

/// A stage whose first calls each `work` until all the calls of their round have started. A busy
/// machine therefore makes a test slower, but does not change what it counts.
struct Costly {
    batch_size: Option<usize>,
    rounds: usize,
    work: fn(),
    deadline: Instant,
    calls: Arc<Calls>,
}

impl Stage for Costly {
    type Output = Vec<u64>;
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        self.batch_size
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Vec<u64>, RecordFailure> {
        let calls = &self.calls;
        calls.threads.lock().unwrap().insert(thread::current().id());
        let running = calls.running.fetch_add(1, SeqCst) + 1;
        let round = calls.started.fetch_add(1, SeqCst) / THREADS;
        if round < self.rounds {
            calls.peaks[round].fetch_max(running, SeqCst);
            (self.work)();
            while calls.started.load(SeqCst) < (round + 1) * THREADS
                && Instant::now() < self.deadline
            {
                (self.work)();
            }
        }
        calls.running.fetch_sub(1, SeqCst);
        Ok(samples.records().map(number_in).collect())
    }
}

fn sleep() {
    thread::sleep(Duration::from_millis(2));
}

fn burn_processor_time() {
    let start = Instant::now();
    while start.elapsed() < Duration::from_millis(2) {}
}

/// Records of `size` bytes that start with their number.
fn numbered(count: usize, size: usize) -> Rows {
    let record = |number: u64| [&number.to_le_bytes()[..], &vec![0; size - 8]].concat();
    (0..count as u64).map(record).collect()
}

fn number_in(record: &[u8]) -> u64 {
    u64::from_le_bytes(record[..8].try_into().unwrap())
}

fn solid(chunk_size: usize) -> WriteOptions {
    WriteOptions::new().solid(true).chunk_size(chunk_size).shards(2).sync(false)
}

#[track_caller]
fn assert_all_threads_work(dataset: &Dataset, order: &EpochOptions, batch_size: Option<usize>) {
    // Without a batch size, the number of calls is not known.
    let rounds = if batch_size.is_some() { ROUNDS } else { 1 };
    for work in [sleep, burn_processor_time] {
        let (epoch, calls) = (dataset.epoch(order).unwrap(), Arc::<Calls>::default());
        let expected = epoch.indices(u64::MAX).unwrap();
        let deadline = Instant::now() + Duration::from_secs(30);
        let stage = Costly { batch_size, rounds, work, deadline, calls: Arc::clone(&calls) };
        let results = epoch.pipe(stage).unwrap().collect::<Result<Vec<_>>>().unwrap();
        assert_eq!(results.concat(), expected);
        let peaks = Vec::from_iter(calls.peaks[..rounds].iter().map(|peak| peak.load(SeqCst)));
        assert_eq!(peaks, vec![THREADS; rounds], "{order:?}");
        assert_eq!(calls.threads.lock().unwrap().len(), THREADS);
    }
}

#[test]
fn a_stage_keeps_all_threads_busy_on_a_windowed_epoch() {
    let folder = tempfile::tempdir().unwrap();
    write(&solid(5000), folder.path(), &numbered(ROUNDS * THREADS * BATCH_SIZE, 100));
    let dataset = OpenOptions::new().threads(THREADS).open(&folder).unwrap();
    let new = EpochOptions::new;
    for order in [new().window(3), new().window(64), new().lanes(2)] {
        assert_all_threads_work(&dataset, &order, Some(BATCH_SIZE));
    }
}

#[test]
fn a_stage_with_no_batch_size_shares_one_large_window_among_the_threads() {
    let folder = tempfile::tempdir().unwrap();
    write(&solid(1 << 20), folder.path(), &numbered(1200, 10_000));
    let dataset = OpenOptions::new().threads(THREADS).open(&folder).unwrap();
    assert_all_threads_work(&dataset, &EpochOptions::new().window(64), None);
}

#[cfg(feature = "object-store")]
#[test]
fn a_stage_keeps_all_threads_busy_on_a_remote_epoch() {
    let store = Arc::new(recshard::object_store::memory::InMemory::new());
    let mut writer = solid(5000).solid(false).store(store.clone()).create("set").unwrap();
    numbered(ROUNDS * THREADS * BATCH_SIZE, 100).iter().for_each(|r| writer.write(r).unwrap());
    writer.finish().unwrap();
    let dataset = OpenOptions::new().store(store).threads(THREADS).open("set").unwrap();
    assert!(dataset.is_remote());
    let new = EpochOptions::new;
    for order in [new(), new().shuffle(false), new().window(3), new().lanes(4)] {
        assert_all_threads_work(&dataset, &order, Some(BATCH_SIZE));
    }
}

/// Gives the number and the seed of each record, and fails on the record with this number.
struct FailsOn(u64);

impl Stage for FailsOn {
    type Output = Vec<(u64, u64)>;
    type State = ();

    fn batch_size(&self) -> Option<usize> {
        Some(5)
    }

    fn run(&self, samples: &Samples, (): &mut ()) -> Result<Self::Output, RecordFailure> {
        let one = |place| match number_in(samples.record(place)) {
            number if number == self.0 => Err(RecordFailure::new(place, "it is unlucky")),
            number => Ok((number, samples.seed(place))),
        };
        (0..samples.len()).map(one).collect()
    }
}

#[test]
fn a_failure_of_a_stage_comes_in_its_place_and_names_the_stored_record() {
    let folder = tempfile::tempdir().unwrap();
    let dataset = write(&solid(500), folder.path(), &numbered(100, 20));
    let mut results = dataset.step_by(-1).unwrap().pipe(FailsOn(87)).unwrap();
    assert_eq!(results.by_ref().take(2).flat_map(Result::unwrap).count(), 10);
    let error = results.next().unwrap().unwrap_err();
    assert_eq!((error.kind(), error.records()), (ErrorKind::InvalidRecord, Some(87..88)));
    assert!(error.file().unwrap().ends_with("data-00001-of-00002.recs"), "{error}");
    assert!(results.next().is_none());
}

#[test]
fn the_seeds_of_a_stage_repeat_after_a_resume_on_other_ranks() {
    let folder = tempfile::tempdir().unwrap();
    let dataset = write(&solid(500), folder.path(), &numbered(100, 20));
    let pipe = |order: EpochOptions| dataset.epoch(&order).unwrap().pipe(FailsOn(100)).unwrap();
    let order = EpochOptions::new().seed(5).window(2);
    let all = HashSet::<_>::from_iter(pipe(order.clone()).flat_map(Result::unwrap));
    assert_eq!(HashSet::<_>::from_iter(all.iter().map(|&(_, seed)| seed)).len(), 100);

    let mut first = pipe(order);
    let mut seen = Vec::from_iter(first.by_ref().take(3).flat_map(Result::unwrap));
    let resumed = EpochOptions::new().resume(&first.state().unwrap());
    seen.extend(
        (0..3).flat_map(|rank| pipe(resumed.clone().rank(rank, 3))).flat_map(Result::unwrap),
    );
    assert_eq!((seen.len(), HashSet::from_iter(seen)), (100, all));
}
