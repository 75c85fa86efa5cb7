//! Damages protected datasets at random, in every way that the tests of damage know.

use std::fs;
use std::path::Path;

use recshard::{EpochOptions, ErrorKind, OpenOptions};
use tempfile::tempdir;

use crate::common::*;

type Files = Vec<(String, Vec<u8>)>;

/// Every fault here costs little in a large file, and at most the file.
fn damage(random: &mut Random, bytes: &mut Vec<u8>, most: usize) {
    let at = random.below(bytes.len());
    let run = at..bytes.len().min(at + 1 + random.below(most));
    match random.below(6) {
        0 => bytes[at] ^= 1 << random.below(8),
        1 => bytes[run].fill(0),
        2 => drop(bytes.splice(at..at, random.bytes(run.len()))),
        3 => drop(bytes.drain(run)),
        4 => bytes.truncate(bytes.len() - run.len()),
        _ => bytes[run.clone()].copy_from_slice(&random.bytes(run.len())),
    }
}

/// Does one thing to the file at `place`, which may destroy all of it.
fn destroy(random: &mut Random, files: &mut Files, place: usize) {
    let size = files[place].1.len();
    match random.below(4) {
        0 => drop(files.remove(place)),
        1 => files[place].1.truncate(random.below(size.max(1))),
        _ if size > 0 => damage(random, &mut files[place].1, size),
        _ => {}
    }
}

fn pick(random: &mut Random, files: &Files, kind: &str) -> Option<usize> {
    let places = Vec::from_iter((0..files.len()).filter(|&at| files[at].0.contains(kind)));
    (!places.is_empty()).then(|| places[random.below(places.len())])
}

fn swap(random: &mut Random, files: &mut Files, kind: &str) {
    if let [Some(a), Some(b)] = [(); 2].map(|()| pick(random, files, kind)) {
        let taken = std::mem::take(&mut files[a].1);
        files[a].1 = if a == b { taken } else { std::mem::replace(&mut files[b].1, taken) };
    }
}

/// Harms a dataset of 12 equal shards with 25% of parity, by less than that can undo: a shard takes
/// a third of the parity, a part a quarter, and the scattered faults a few blocks.
fn harm_within_the_budget(random: &mut Random, files: &mut Files) {
    for _ in 0..random.below(3) {
        let kind = [".recs", ".parity-"][random.below(2)];
        swap(random, files, kind);
    }
    let mut harmed = Vec::new();
    for kind in [".recs", ".parity-", "manifest", ".parity-list"] {
        if let Some(place) = pick(random, files, kind).filter(|_| random.below(3) > 0) {
            harmed.push(files[place].0.clone());
            destroy(random, files, place);
        }
    }
    for _ in 0..random.below(4) {
        let place = random.below(files.len());
        if !harmed.contains(&files[place].0) && files[place].1.len() > 1000 {
            harmed.push(files[place].0.clone());
            // A swapped shard is recognised by its footer, so that is left alone.
            let end = files[place].1.len() - 48;
            let footer = files[place].1.split_off(end);
            damage(random, &mut files[place].1, 100);
            files[place].1.extend(footer);
        }
    }
}

fn store(folder: &Path, files: &Files) {
    fs::remove_dir_all(folder).unwrap();
    fs::create_dir(folder).unwrap();
    files.iter().for_each(|(name, bytes)| fs::write(folder.join(name), bytes).unwrap());
}

/// Runs `check` on `rounds` copies of a protected dataset in each layout, after `harm`.
fn sweep(harm: fn(&mut Random, &mut Files), check: fn(&Path, &Rows, &Files, &mut Random)) {
    // Emulators are given fewer rounds, since they are slow to open files.
    let rounds: u64 = std::env::var("RECSHARD_TEST_ROUNDS").map_or(30, |n| n.parse().unwrap());
    let root = tempdir().unwrap();
    let mut random = Random::new(1);
    let rows = Rows::from_iter((0..720).map(|n| [record(n), random.bytes(200)].concat()));
    for (layout, (name, options)) in (0..).zip(layouts()) {
        let folder = root.path().join(&name);
        write(&options.shards(12).chunk_size(3000), &folder, &rows);
        OpenOptions::new().protect(&folder, "25%".parse().unwrap(), |_, _| {}).unwrap();
        let original = files_in(&folder);
        for seed in layout * rounds..(layout + 1) * rounds {
            println!("{name}, seed {seed}");
            let (mut random, mut files) = (Random::new(seed), original.clone());
            harm(&mut random, &mut files);
            store(&folder, &files);
            check(&folder, &rows, &original, &mut random);
        }
    }
}

fn any_options(random: &mut Random) -> OpenOptions {
    let options = [mapped(), OpenOptions::new(), OpenOptions::new().mmap_and_copy(true)];
    let options = options[random.below(3)].clone();
    options.skip_damaged(random.below(2) == 0).threads(1 + random.below(3)).on_rebuild(|_| {})
}

#[test]
fn damage_within_the_budget_is_always_undone() {
    sweep(harm_within_the_budget, |folder, rows, original, random| {
        let damaged = files_in(folder);
        assert_eq!(&scan(&any_options(random).open(folder).unwrap()), rows);
        let dataset = any_options(random).open(folder).unwrap();
        let numbers = Vec::from_iter((0..200).map(|_| random.below(rows.len()) as u64));
        let expected = || numbers.iter().map(|&number| &rows[number as usize]);
        assert!(dataset.get_batch(&numbers).unwrap().iter().eq(expected()));
        assert!(numbers.iter().zip(expected()).all(|(&n, row)| dataset.get(n).unwrap() == *row));
        let mut epoch =
            any_options(random).open(folder).unwrap().epoch(&EpochOptions::new()).unwrap();
        let mut count = 0;
        while let Some(sample) = epoch.next_sample().unwrap() {
            assert_eq!(sample.record, rows[sample.number as usize]);
            count += 1;
        }
        assert_eq!(count, rows.len());
        drop((dataset, epoch));

        let report = OpenOptions::new().validate(folder, |_, _| {}).unwrap();
        assert_eq!((report.is_ok(), report.restorable), (damaged == *original, true), "{report:?}");
        assert!(files_in(folder) == damaged, "reading has changed the folder");
        let outcome = OpenOptions::new().restore(folder, |_, _| {}).unwrap();
        assert!(outcome.unrestored.is_empty() && files_in(folder) == *original, "{outcome:?}");
    });
}

#[test]
fn damage_beyond_the_budget_never_gives_a_wrong_byte() {
    let harm = |random: &mut Random, files: &mut Files| {
        for _ in 0..3 + random.below(8) {
            let place = random.below(files.len());
            if random.below(4) == 0 {
                swap(random, files, "")
            } else {
                destroy(random, files, place)
            }
        }
    };
    sweep(harm, |folder, rows, original, random| {
        if let Ok(dataset) = any_options(random).open(folder) {
            assert_eq!(dataset.len(), rows.len() as u64);
            for (number, row) in (0..).zip(rows).step_by(3) {
                match dataset.get(number) {
                    Ok(record) => assert_eq!(&record, row),
                    Err(error) => assert_eq!(error.kind(), ErrorKind::Corrupt),
                }
            }
        }
        let damaged = files_in(folder);
        let report = OpenOptions::new().validate(folder, |_, _| {});
        let outcome = OpenOptions::new().restore(folder, |_, _| {}).unwrap();
        let after = files_in(folder);
        let is_data =
            |(name, _): &&(String, Vec<u8>)| !name.starts_with('.') && !name.contains(".parity-");
        assert!(
            after
                .iter()
                .filter(is_data)
                .all(|file| original.contains(file) || damaged.contains(file))
        );
        assert!(
            damaged
                .iter()
                .filter(is_data)
                .all(|file| !original.contains(file) || after.contains(file))
        );
        for (name, _) in original.iter().filter(is_data).filter(|file| !after.contains(file)) {
            let is_named = |fault: &recshard::Error| {
                [name, "manifest.json"].iter().any(|name| fault.file().unwrap().ends_with(name))
            };
            assert!(outcome.unrestored.iter().any(is_named), "{name}: {outcome:?}");
        }
        if report.is_ok_and(|report| report.restorable) {
            assert!(outcome.unrestored.is_empty(), "{outcome:?}");
        }
        if outcome.unrestored.is_empty() {
            assert!(OpenOptions::new().validate(folder, |_, _| {}).unwrap().is_ok());
        }
    });
}
