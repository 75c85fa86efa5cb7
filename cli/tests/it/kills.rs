//! `convert`, ended by signals and write errors.
#![cfg(unix)]

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::Write;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::time::{Duration, Instant};
use std::{fs, thread};

use recshard::Dataset;

use crate::support::{Folder, Run, jsonl};

const SHARDS: usize = 12;
const SIGKILL: i32 = 9;

/// The dataset `out` as lines, or `None` if it does not open. One that opens must be readable.
fn contents(folder: &Folder) -> Option<String> {
    let dataset = Dataset::open(folder.path("out")).ok()?;
    Some(dataset.iter().map(|record| String::from_utf8(record.unwrap()).unwrap() + "\n").collect())
}

/// A seeded number from 0 to 1.
fn fraction(seed: impl Hash) -> f64 {
    let mut hasher = DefaultHasher::new();
    seed.hash(&mut hasher);
    hasher.finish() as f64 / u64::MAX as f64
}

/// Kills 100 runs, not counting those that end first, and prints what they left.
fn kill_at_random_moments(overwrite: bool) {
    let (folder, inputs) = (Folder::new(), [jsonl(0..60), jsonl(100..170)]);
    folder.write("0.jsonl", &inputs[0]);
    folder.write("1.jsonl", &inputs[1]);
    let flag = if overwrite { "--overwrite" } else { "" };
    let convert = |input: usize| format!("convert {input}.jsonl -o out --shards {SHARDS} {flag}");
    let timed = |arguments: &str| {
        let start = Instant::now();
        folder.run(arguments).ok();
        start.elapsed()
    };
    let mut duration = timed(&convert(1));
    let mut outcomes = BTreeMap::new();
    for round in 0.. {
        if outcomes.values().sum::<usize>() == 100 {
            break;
        }
        assert!(round < 2000, "the runs end before they can be killed");
        let (new, arguments) = (&inputs[round % 2], convert(round % 2));
        if !overwrite {
            fs::remove_dir_all(folder.path("out")).unwrap();
        }
        let old = contents(&folder);
        let mut child = folder.command(&arguments).spawn().unwrap();
        let delay = duration.mul_f64(fraction((overwrite, round)));
        thread::sleep(delay);
        child.kill().unwrap();
        let status = child.wait().unwrap();
        let found = contents(&folder);
        let published = found.as_ref() == Some(new);
        assert!(published || found == old, "round {round} left {found:?}");
        if status.signal() != Some(SIGKILL) {
            assert!(status.success() && published, "round {round}: {status}");
            duration = delay;
            continue;
        }
        let left = if published { "new" } else { old.map_or("none", |_| "old") };
        let publishing =
            folder.list("out/.recshard-staging").iter().any(|name| name.ends_with(".journal"));
        *outcomes.entry((left, if publishing { "publishing" } else { "other" })).or_default() += 1;

        if published && !overwrite {
            folder.run(&arguments).exits(2, "already a dataset");
            folder.run(&format!("{arguments} --overwrite")).ok();
        } else {
            duration = timed(&arguments);
        }
        assert_eq!(contents(&folder).as_ref(), Some(new));
        assert_eq!(folder.list("out").len(), SHARDS + 1, "{:?}", folder.list("out"));
    }
    println!("convert {flag}: {outcomes:?}");
}

#[test]
fn a_killed_convert_leaves_the_new_dataset_or_none() {
    kill_at_random_moments(false);
}

#[test]
fn a_killed_overwrite_leaves_the_old_dataset_or_the_new() {
    kill_at_random_moments(true);
}

#[test]
fn a_write_error_is_reported_and_leaves_things_as_they_were() {
    let folder = Folder::with_dataset();
    folder.write("big.jsonl", jsonl(0..5000));
    let names = folder.list("out");
    for target in ["new", "out --overwrite", "out --append"] {
        let arguments = format!("convert big.jsonl --compression none -o {target}");
        folder.run_under("-f 16", &arguments).exits(3, "cannot write");
        assert!(!folder.path("new").exists());
        assert_eq!((contents(&folder), &folder.list("out")), (Some(jsonl(0..100)), &names));
    }
    folder.run("convert big.jsonl -o out --overwrite").ok();
    assert_eq!(contents(&folder), Some(jsonl(0..5000)));
}

#[test]
fn a_write_error_in_one_split_leaves_all_the_old_ones() {
    let folder = Folder::new();
    folder.write("in.jsonl", jsonl(0..2000));
    let arguments = "convert in.jsonl -o out --compression none --split a=0.02,b=0.98 --overwrite";
    folder.run(arguments).ok();
    let state = || ["out/a", "out/b"].map(|split| (folder.records(split), folder.list(split)));
    let before = state();
    folder.run_under("-f 16", &format!("{arguments} --seed 1")).exits(3, "cannot write");
    assert_eq!(state(), before);
}

#[test]
fn ctrl_c_and_sigterm_leave_things_as_they_were() {
    let folder = Folder::with_dataset();
    let names = folder.list("out");
    for (signal, status, place) in [("INT", 130, "out"), ("INT", 130, "new"), ("TERM", 143, "out")]
    {
        let flags = "--from jsonl --overwrite --compression none --shard-size 64KiB";
        let mut child = folder.command(&format!("convert - -o {place} {flags}")).spawn().unwrap();
        let mut input = child.stdin.take().unwrap();
        while folder.list(&format!("{place}/.recshard-staging")).len() < 3 {
            input.write_all(jsonl(0..2000).as_bytes()).unwrap();
            thread::sleep(Duration::from_millis(1));
        }
        let kill = format!("kill -{signal} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
        // Ctrl-C also ends the program that feeds the pipe, which must not pass for a whole input.
        drop(input);
        Run::from(child.wait_with_output().unwrap()).exits(status, "nothing was published");
        assert!(!folder.path("new").exists());
        assert_eq!((contents(&folder), &folder.list("out")), (Some(jsonl(0..100)), &names));
    }
}
