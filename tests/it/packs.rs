//! `pack`, `lengths` and `column` against plain lists, and the index of lengths.

use std::fs;
use std::path::{Path, PathBuf};

use recshard::fields::{self, Array, Dtype, ListBuilder, MapBuilder, Value};
use recshard::{
    Cancel, Column, Compression, Dataset, Encoding, EpochOptions, ErrorKind, IfExists, OpenOptions,
    PackOptions, WriteOptions,
};

use crate::common::{Random, files_in, layouts, testdata};
use crate::parity::put;

type Document = Vec<u16>;

fn documents(random: &mut Random, count: usize) -> Vec<Document> {
    let mut document = |_| {
        let longest = [1, 4, 12, 60][random.below(4)];
        (0..random.below(longest)).map(|_| random.below(60_000) as u16).collect()
    };
    (0..count).map(&mut document).collect()
}

/// Each record has its document as the array `tokens` and as the list `list`, and its `sum`.
fn write(options: &WriteOptions, path: &Path, documents: &[Document]) {
    let mut writer = options.clone().encoding(Encoding::Fields).create(path).unwrap();
    for document in documents {
        let data = Vec::from_iter(document.iter().flat_map(|token| token.to_le_bytes()));
        let (shape, mut list, mut record) =
            ([document.len() as u64], ListBuilder::new(), MapBuilder::new());
        document.iter().for_each(|&token| list.push(Value::Int(token.into())).unwrap());
        let array = Array::new(Dtype::parse("u2").unwrap(), &shape, &data).unwrap();
        record.insert("tokens", Value::Array(array)).unwrap();
        record.insert("list", Value::List(list.finish())).unwrap();
        record.insert("sum", Value::Int(sum(document).into())).unwrap();
        writer.write(record.finish().unwrap().as_record()).unwrap();
    }
    writer.finish().unwrap();
}

fn sum(document: &Document) -> i64 {
    document.iter().copied().map(i64::from).sum()
}

fn plain() -> WriteOptions {
    WriteOptions::new().compression(Compression::None).chunk_size(600).shards(3).sync(false)
}

fn open(path: &Path) -> Dataset {
    Dataset::open(path).unwrap()
}

fn index(path: &Path, field: &str) -> u64 {
    OpenOptions::new().index_lengths(path, field, |_, _| {}).unwrap().scanned_shards
}

fn files(folder: &Path, part: &str) -> Vec<PathBuf> {
    let mut paths = Vec::from_iter(fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()));
    paths.retain(|path| path.file_name().unwrap().to_str().unwrap().contains(part));
    paths.sort();
    paths
}

fn numbers(record: &[u8], field: &str) -> Vec<u16> {
    let Some(Value::Array(array)) = fields::get(record, field).unwrap() else { panic!() };
    array.data().chunks(array.dtype().size()).map(|n| u16::from_le_bytes([n[0], n[1]])).collect()
}

/// The tokens and the segments of each packed record.
fn pack_by_hand(
    documents: &[Document],
    length: usize,
    separator: Option<u16>,
) -> Vec<[Document; 2]> {
    let mut joined = Vec::new();
    for (number, document) in documents.iter().enumerate() {
        joined.extend(document.iter().copied().chain(separator).map(|token| (number, token)));
    }
    let record = |tokens: &[(usize, u16)]| {
        let runs = tokens.chunk_by(|a, b| a.0 == b.0).zip(0..);
        let segments = runs.flat_map(|(run, segment)| vec![segment; run.len()]).collect();
        [tokens.iter().map(|&(_, token)| token).collect(), segments]
    };
    joined.chunks_exact(length).map(record).collect()
}

fn assert_packs(
    view: &Dataset,
    field: &str,
    documents: &[Document],
    random: &mut Random,
) -> Dataset {
    let (length, separator) = (1 + random.below(40), [None, Some(65_535)][random.below(2)]);
    let options =
        separator.into_iter().fold(PackOptions::new().segments(true), PackOptions::separator);
    let packed = view.pack(field, length as u64, &options).unwrap();
    let expected = pack_by_hand(documents, length, separator);
    assert_eq!(packed.len(), expected.len() as u64);
    let repeats =
        Vec::from_iter((0..expected.len() / 2).map(|_| random.below(expected.len()) as u64));
    let indices = Vec::from_iter(repeats.into_iter().chain(0..packed.len()));
    for (record, &index) in packed.get_batch(&indices).unwrap().iter().zip(&indices) {
        fields::parse(record).unwrap();
        assert_eq!([numbers(record, field), numbers(record, "segments")], expected[index as usize]);
    }
    let lengths = Vec::from_iter(documents.iter().map(|document| document.len() as u32));
    assert_eq!(view.lengths(field).unwrap(), lengths);
    packed
}

fn order(view: &Dataset, options: &EpochOptions) -> Vec<u64> {
    let (mut epoch, mut numbers) = (view.epoch(options).unwrap(), Vec::new());
    while let Some(sample) = epoch.next_sample().unwrap() {
        numbers.push(sample.number);
    }
    numbers
}

/// A random view of `view`, and its documents.
fn derive(view: Dataset, list: Vec<Document>, random: &mut Random) -> (Dataset, Vec<Document>) {
    let start = random.below(list.len() / 2 + 1);
    let end = list.len() - random.below(list.len() / 3 + 1);
    let part = view.slice(start as u64..end as u64).unwrap();
    match random.below(6) {
        0 => (part, list[start..end].to_vec()),
        1 => (view.step_by(-2).unwrap(), list.into_iter().rev().step_by(2).collect()),
        2 => (Dataset::concat([part, view]).unwrap(), [&list[start..end], &list[..]].concat()),
        3 => {
            let parts = [&["sum"][..], &["list", "tokens"]];
            let parts = parts.map(|names| view.select_columns(names.iter().copied()).unwrap());
            (Dataset::zip(parts).unwrap(), list)
        }
        kind => {
            let mut indices = Vec::from_iter((0..end).map(|_| random.below(list.len()) as u64));
            if kind == 4 {
                indices.sort_unstable();
            }
            let chosen = indices.iter().map(|&index| list[index as usize].clone()).collect();
            (view.select(indices).unwrap(), chosen)
        }
    }
}

#[test]
fn packs_lengths_and_columns_of_nested_views_match_lists_with_and_without_an_index() {
    for seed in 0..36 {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), Random::new(seed));
        // The large ones have several blocks of lengths in a chunk.
        let (count, chunk_size) = if seed % 18 == 0 { (2300, 1 << 20) } else { (60, 600) };
        let stored = documents(&mut random, count);
        let options = layouts().swap_remove(seed as usize % 6).1.chunk_size(chunk_size);
        write(&options.shards(1 + seed as usize % 4), folder.path(), &stored);
        let field = ["tokens", "list"][random.below(2)];
        let check = || {
            let mut random = Random::new(seed + 100);
            let (mut view, mut list) = (open(folder.path()), stored.clone());
            for _ in 0..seed % 3 {
                (view, list) = derive(view, list, &mut random);
            }
            let Column::Numbers(sums) = view.column("sum").unwrap() else { panic!() };
            assert_eq!(sums.as_slice::<i64>().unwrap(), Vec::from_iter(list.iter().map(sum)));
            let packed = assert_packs(&view, field, &list, &mut random);
            let again = Vec::from_iter((0..packed.len().min(20)).map(|at| packed.get(at).unwrap()));
            let again = Vec::from_iter(again.iter().map(|record| numbers(record, field)));
            assert_packs(&packed.slice(..again.len() as u64).unwrap(), field, &again, &mut random);

            let lanes = order(&packed, &EpochOptions::new().lanes(3).window(2));
            let mut sorted = lanes.clone();
            sorted.sort_unstable();
            assert_eq!(sorted, Vec::from_iter(0..packed.len()));
            (packed.identity(), lanes, order(&view, &EpochOptions::new().by_length(field, 4)))
        };
        let scanned = check();
        index(folder.path(), field);
        assert_eq!(check(), scanned, "seed {seed}");
    }
}

#[test]
fn an_indexed_pack_opens_with_no_shard_and_reads_only_the_one_that_it_needs() {
    let folder = tempfile::tempdir().unwrap();
    let stored = documents(&mut Random::new(1), 90);
    write(&plain(), folder.path(), &stored);
    assert_eq!(index(folder.path(), "tokens"), 3);
    files(folder.path(), ".recs")[1..].iter().for_each(|shard| fs::remove_file(shard).unwrap());
    let view = open(folder.path());
    let packed = view.pack("tokens", 8, &PackOptions::new()).unwrap();
    let expected = pack_by_hand(&stored, 8, None);
    assert_eq!(packed.len(), expected.len() as u64);
    assert_eq!(numbers(&packed.get(1).unwrap(), "tokens"), expected[1][0]);
    assert_eq!(view.lengths("tokens").unwrap()[89] as usize, stored[89].len());
}

#[test]
fn a_damaged_cut_foreign_or_missing_side_file_is_not_believed_and_is_written_again() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Random::new(2));
    let (path, stored) = (folder.path(), documents(&mut random, 24));
    write(&plain(), path, &stored);
    index(path, "tokens");
    let side_files = files(path, ".lengths-");
    assert_eq!(side_files.len(), 4);
    for file in &side_files[..2] {
        let sound = fs::read(file).unwrap();
        let mut wrong = vec![fs::read(&side_files[3]).unwrap(), [&sound[..], &[0]].concat()];
        for at in (0..sound.len()).rev().step_by(7) {
            wrong.extend([sound[..at].to_vec(), sound.clone()]);
            wrong.last_mut().unwrap()[at] ^= 1;
        }
        for bytes in wrong {
            fs::write(file, bytes).unwrap();
            assert_packs(&open(path), "tokens", &stored, &mut random);
            let report = OpenOptions::new().validate(path, |_, _| {}).unwrap();
            assert!(report.is_ok());
            assert_eq!(report.index_problems.len(), 1);
            assert_eq!(report.index_problems[0].file(), file.to_str());
        }
        assert_eq!(index(path, "tokens"), u64::from(file != &side_files[0]));
        assert_eq!(fs::read(file).unwrap(), sound);
        fs::remove_file(file).unwrap();
        assert_packs(&open(path), "tokens", &stored, &mut random);
        index(path, "tokens");
    }
}

#[test]
fn an_append_keeps_the_index_and_an_overwrite_deletes_it() {
    let (folder, mut random) = (tempfile::tempdir().unwrap(), Random::new(3));
    let (path, stored) = (folder.path(), documents(&mut random, 90));
    write(&plain(), path, &stored[..60]);
    index(path, "tokens");
    write(&plain().shards(1).if_exists(IfExists::Append), path, &stored[60..]);
    assert_packs(&open(path), "tokens", &stored, &mut random);
    assert_eq!([index(path, "tokens"), index(path, "tokens"), index(path, "list")], [1, 0, 4]);

    let mut old_index = files_in(path);
    old_index.retain(|(name, _)| name.contains(".lengths-"));
    write(&plain().if_exists(IfExists::Overwrite), path, &stored[30..]);
    assert_packs(&open(path), "tokens", &stored[30..], &mut random);
    assert!(files(path, ".lengths-").is_empty());

    put(path, &old_index);
    assert_packs(&open(path), "tokens", &stored[30..], &mut random);
    let stale = || OpenOptions::new().validate(path, |_, _| {}).unwrap().index_problems.len();
    assert_eq!(stale(), 8);
    assert_eq!(index(path, "tokens"), 3);
    assert_eq!(stale(), 4);
}

#[test]
fn a_lost_document_loses_only_its_packed_records_and_never_moves_the_others() {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut stored) = (folder.path(), documents(&mut Random::new(4), 60));
    stored[7] = vec![0xabcd; 11];
    write(&plain(), path, &stored);
    index(path, "tokens");
    let shard = &files(path, ".recs")[0];
    let mut bytes = fs::read(shard).unwrap();
    let at = bytes.windows(4).position(|four| four == [0xcd, 0xab, 0xcd, 0xab]).unwrap();
    bytes[at] ^= 1;
    fs::write(shard, bytes).unwrap();

    let tolerant = || OpenOptions::new().skip_damaged(true).open(path).unwrap();
    let packed = tolerant().pack("tokens", 4, &PackOptions::new()).unwrap();
    let mut intact = Vec::new();
    for ([tokens, _], index) in pack_by_hand(&stored, 4, None).into_iter().zip(0..) {
        match packed.get(index) {
            Ok(record) => assert_eq!(numbers(&record, "tokens"), tokens),
            Err(error) => assert!(tokens.contains(&0xabcd) && error.records() == Some(7..8)),
        }
        intact.extend((!tokens.contains(&0xabcd)).then_some(index));
    }
    assert_eq!(order(&packed, &EpochOptions::new().shuffle(false)), intact);

    drop(packed);
    files(path, ".lengths-").iter().for_each(|file| fs::remove_file(file).unwrap());
    let errors = [
        tolerant().pack("tokens", 4, &PackOptions::new()).unwrap_err(),
        tolerant().lengths("tokens").unwrap_err(),
        tolerant().column("sum").unwrap_err(),
        OpenOptions::new().index_lengths(path, "tokens", |_, _| {}).unwrap_err(),
    ];
    for error in errors {
        assert_eq!((error.kind(), error.records()), (ErrorKind::Corrupt, Some(7..8)));
    }
    assert_eq!(order(&tolerant(), &EpochOptions::new().by_length("tokens", 4)).len(), 59);
}

#[test]
fn a_cancelled_scan_stops() {
    let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::new());
    write(&plain(), folder.path(), &documents(&mut Random::new(5), 30));
    cancel.cancel();
    let view = open(folder.path());
    let errors = [
        view.pack("tokens", 4, &PackOptions::new().cancel(&cancel)).unwrap_err(),
        view.lengths_with_cancel("tokens", &cancel).unwrap_err(),
        view.column_with_cancel("sum", &cancel).unwrap_err(),
        OpenOptions::new().cancel(&cancel).index_lengths(&folder, "tokens", |_, _| {}).unwrap_err(),
    ];
    assert_eq!(errors.map(|error| error.kind()), [ErrorKind::Cancelled; 4]);
    assert!(files(folder.path(), ".lengths-").is_empty());
}

#[test]
fn version_1_side_files_are_read_without_their_shards() {
    let (golden, folder) = (testdata("lengths-v1"), tempfile::tempdir().unwrap());
    for file in files(&golden, ".lengths-").into_iter().chain(files(&golden, "manifest")) {
        fs::copy(&file, folder.path().join(file.file_name().unwrap())).unwrap();
    }
    let expected = Vec::from_iter((0..40).map(|number| number * number % 150));
    assert_eq!(open(folder.path()).lengths("tokens").unwrap(), expected);
    let packed = open(folder.path()).pack("tokens", 1, &PackOptions::new()).unwrap();
    assert_eq!(packed.len(), u64::from(expected.iter().sum::<u32>()));
}
