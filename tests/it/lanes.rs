//! How well lanes mix.

use std::collections::HashSet;

use recshard::{Compression, EpochOptions, WriteOptions};

use crate::common::{Rows, write};

#[test]
fn sorted_classes_are_mixed_by_lanes() {
    let folder = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().compression(Compression::None).shards(4).chunk_size(100 * 9);
    let dataset = write(&options, folder.path(), &Rows::from_iter((0..100_000).map(|_| vec![0])));
    for (lanes, window, ranks, least) in
        [(64, 4, 1, 78.0), (64, 4, 8, 24.0), (256, 1, 1, 88.0), (16, 4, 1, 42.0)]
    {
        let order = EpochOptions::new().lanes(lanes).window(window).rank(0, ranks);
        let indices = dataset.epoch(&order).unwrap().indices(u64::MAX).unwrap();
        let classes =
            |batch: &[u64]| HashSet::<u64>::from_iter(batch.iter().map(|n| n / 1000)).len();
        let mean = |tenth: &[u64]| {
            tenth.chunks_exact(256).map(classes).sum::<usize>() as f64 / (tenth.len() / 256) as f64
        };
        let means = Vec::from_iter(indices.chunks(indices.len() / 10).map(mean));
        println!("{lanes} lanes, window {window}, {ranks} ranks: {means:.1?}");
        assert!(means.iter().all(|&mean| mean >= least), "{means:?}");
    }
}
