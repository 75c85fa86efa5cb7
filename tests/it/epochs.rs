use std::collections::HashSet;

use recshard::{
    Compression, Dataset, Epoch, EpochOptions, ErrorKind, OpenOptions, Tail, WriteOptions,
};
use tempfile::TempDir;

/// Record `n` is the number `n`. A chunk holds `per_chunk` of them.
fn numbers(len: u64, shards: usize, per_chunk: usize) -> (TempDir, Dataset) {
    let folder = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().compression(Compression::None).sync(false);
    let mut writer = options.shards(shards).chunk_size(16 * per_chunk).create(&folder).unwrap();
    (0..len).for_each(|number| writer.write(number.to_le_bytes()).unwrap());
    writer.finish().unwrap();
    let dataset = Dataset::open(&folder).unwrap();
    (folder, dataset)
}

/// Up to `limit` record numbers, with `None` for a filler.
fn take(epoch: &mut Epoch, limit: usize) -> Vec<Option<u64>> {
    let next = || {
        let sample = epoch.next_sample().unwrap()?;
        assert_eq!(sample.record, sample.number.to_le_bytes());
        Some((!sample.is_filler).then_some(sample.number))
    };
    std::iter::from_fn(next).take(limit).collect()
}

fn read(dataset: &Dataset, options: EpochOptions) -> Vec<Option<u64>> {
    take(&mut dataset.epoch(&options).unwrap(), usize::MAX)
}

fn sorted(numbers: impl IntoIterator<Item = Option<u64>>) -> Vec<u64> {
    let mut numbers = Vec::from_iter(numbers.into_iter().flatten());
    numbers.sort();
    numbers
}

fn orders() -> [EpochOptions; 3] {
    [EpochOptions::new().seed(3), EpochOptions::new().window(3), EpochOptions::new().shuffle(false)]
}

#[test]
fn ranks_share_every_record_whatever_the_tail() {
    for (len, shards) in [(0, 1), (1, 3), (2, 1), (103, 4), (700, 300)] {
        let (_folder, dataset) = numbers(len, shards, 4);
        for (order, tail) in
            orders().iter().flat_map(|o| [Tail::Keep, Tail::Drop, Tail::Pad].map(|t| (o, t)))
        {
            let ranks =
                [0, 1, 2, 3, 4].map(|rank| read(&dataset, order.clone().rank(rank, 5).tail(tail)));
            let (most, least, seen) =
                (ranks[0].len() as u64, ranks[4].len() as u64, sorted(ranks.concat()));
            let counts = match tail {
                Tail::Keep => (len.div_ceil(5), len / 5),
                Tail::Drop => (len / 5, len / 5),
                _ => (len.div_ceil(5), len.div_ceil(5)),
            };
            assert_eq!((most, least), counts);
            assert_eq!(seen.len() as u64, if tail == Tail::Drop { len / 5 * 5 } else { len });
            assert!(seen.is_sorted_by(|a, b| a < b));
        }
    }
}

#[test]
fn an_epoch_resumes_on_other_ranks_but_not_on_other_data() {
    let (_folder, dataset) = numbers(103, 3, 4);
    for order in orders() {
        let mut epochs =
            [0, 1].map(|rank| dataset.epoch(&order.clone().epoch(5).rank(rank, 2)).unwrap());
        let mut seen = epochs.each_mut().map(|epoch| take(epoch, 11)).concat();
        let state = epochs[1].state();
        assert_eq!((&state, state.start), (&epochs[0].state(), 22));
        for rank in 0..3 {
            seen.extend(read(&dataset, order.clone().resume(&state).rank(rank, 3)));
        }
        assert_eq!(sorted(seen), Vec::from_iter(0..103));
        let other = numbers(103, 2, 4).1.epoch(&order.resume(&state));
        assert_eq!(other.err().unwrap().kind(), ErrorKind::Changed);
    }
}

#[test]
fn whole_batches_leave_each_step_its_records_and_put_the_fillers_last() {
    let (_folder, dataset) = numbers(53, 2, 4);
    // The batches of all three ranks, joined after each step, and the state then.
    let steps = |order: EpochOptions, size| {
        let mut epochs = [0, 1, 2].map(|rank| dataset.epoch(&order.clone().rank(rank, 3)).unwrap());
        let step = || {
            let joined = epochs.each_mut().map(|epoch| take(epoch, size)).concat();
            (!joined.is_empty()).then(|| (joined, epochs[0].state()))
        };
        Vec::from_iter(std::iter::from_fn(step))
    };
    let [full, windowed, unshuffled] = orders();
    let lanes = EpochOptions::new().lanes(3);
    for (order, is_ordered) in
        [(full, false), (windowed, false), (lanes, false), (unshuffled, true)]
    {
        // These starts leave every remainder that a last step can have.
        for (size, start) in
            [1, 4].into_iter().flat_map(|size| (0..3 * size).map(move |n| (size, n)))
        {
            for tail in [Tail::Keep, Tail::Drop, Tail::Pad] {
                let order = order.clone().tail(tail).start(start as u64);
                let whole = steps(order.clone().whole_batches(size as u32), size);
                let plain = steps(order.clone(), size);
                assert_eq!(whole.len(), plain.len(), "{order:?}");
                for ((joined, state), (expected, expected_state)) in whole.into_iter().zip(plain) {
                    assert!(joined.is_sorted_by_key(Option::is_none), "{order:?}: {joined:?}");
                    // Only a kept tail that does not divide among the ranks is out of order.
                    if is_ordered && (tail != Tail::Keep || joined.len().is_multiple_of(3)) {
                        assert!(joined.iter().flatten().is_sorted(), "{order:?}: {joined:?}");
                    }
                    assert_eq!((sorted(joined), state), (sorted(expected), expected_state));
                }
            }
        }
    }
}

#[test]
fn part_of_a_dataset_can_be_an_epoch() {
    let (_folder, dataset) = numbers(103, 3, 4);
    for order in orders() {
        assert_eq!(sorted(read(&dataset, order.range(33..71))), Vec::from_iter(33..71));
    }
    let backwards = EpochOptions::new().shuffle(false).range(2..10).step(-3);
    assert_eq!(read(&dataset, backwards), [9, 6, 3].map(Some));
    let new = EpochOptions::new;
    for bad in [new().rank(2, 2), new().start(104), new().window(0), new().window(1).step(2)] {
        assert_eq!(dataset.epoch(&bad).err().unwrap().kind(), ErrorKind::InvalidArgument);
    }
}

#[test]
fn damage_is_an_error_or_leaves_the_ranks_in_step() {
    let (folder, _) = numbers(90, 3, 4);
    std::fs::remove_file(folder.path().join("data-00001-of-00003.recs")).unwrap();
    let tolerant = OpenOptions::new().skip_damaged(true).open(&folder).unwrap();
    let intact = Vec::from_iter((0..30).chain(60..90));
    for order in orders().into_iter().chain([EpochOptions::new().window(1)]) {
        let mut strict = Dataset::open(&folder).unwrap().epoch(&order).unwrap();
        while let Ok(sample) = strict.next_sample() {
            assert!(sample.is_some());
        }
        assert_eq!(strict.next_sample().unwrap_err().kind(), ErrorKind::Corrupt);

        let ranks = [0, 1, 2].map(|rank| read(&tolerant, order.clone().rank(rank, 3)));
        assert_eq!(
            (ranks.each_ref().map(Vec::len), sorted(ranks.concat())),
            ([30; 3], intact.clone())
        );
        let mut alone = tolerant.epoch(&order).unwrap();
        assert_eq!(take(&mut alone, 99).len(), 60);
        assert_eq!(
            Vec::from_iter(alone.gaps().iter().map(|gap| (gap.records.start, gap.lost()))),
            [(30, 30)]
        );
    }
}

/// The docs quote these figures.
#[test]
fn sorted_classes_are_mixed_in_every_tenth_of_an_epoch() {
    let (_folder, dataset) = numbers(100_000, 4, 100);
    let new = EpochOptions::new;
    for (order, least) in [(new(), 90.0), (new().window(64), 43.0), (new().window(256), 80.0)] {
        let classes = |batch: &[Option<u64>]| {
            HashSet::<u64>::from_iter(batch.iter().map(|n| n.unwrap() / 1000)).len()
        };
        let mean = |tenth: &[Option<u64>]| {
            tenth.chunks_exact(256).map(classes).sum::<usize>() as f64 / 39.0
        };
        let means = Vec::from_iter(read(&dataset, order).chunks(10_000).map(mean));
        println!("{means:.1?}");
        assert!(means.iter().all(|&mean| mean >= least), "{means:?}");
    }
}

#[test]
fn every_order_of_a_few_records_is_about_as_likely() {
    let (_folder, dataset) = numbers(4, 1, 4);
    let mut counts = std::collections::HashMap::new();
    for epoch in 0..4800 {
        *counts.entry(read(&dataset, EpochOptions::new().epoch(epoch))).or_insert(0) += 1;
    }
    assert!(
        counts.len() == 24 && counts.values().all(|count| (150..250).contains(count)),
        "{counts:?}"
    );
}

#[test]
fn the_order_is_that_of_the_spec() {
    let spec = include_str!("../../SPEC.md");
    for (len, shards, window, seed, epoch) in
        [(10, 1, 0, 0, 0), (1000, 1, 0, 42, 7), (1000, 2, 4, 42, 7), (1000, 250, 64, 1, 0)]
    {
        let order = EpochOptions::new().seed(seed).epoch(epoch);
        let order = if window > 0 { order.window(window) } else { order };
        let all = Vec::from_iter(read(&numbers(len, shards, 10).1, order).into_iter().flatten());
        let row = format!(
            "| {len} | {shards} | {window} | {seed} | {epoch} | {:?} | {} |",
            &all[..6],
            all[all.len() - 1]
        );
        assert!(spec.contains(&row), "{row}");
    }
}
