use std::fs;

use serde_json::json;

use crate::support::{Folder, jsonl};

const FIRST: &str = "out/data-00000-of-00012.recs";

fn protected() -> Folder {
    let folder = Folder::new();
    folder.write("in.jsonl", jsonl(10_000..16_000));
    let convert = "convert in.jsonl -o out --shards 12 --compression none --parity 10%";
    folder.run(convert).exits(0, "parity of 10%");
    folder
}

fn contents(folder: &Folder) -> Vec<(Vec<u8>, String)> {
    folder.list("out").into_iter().map(|name| (folder.read(&format!("out/{name}")), name)).collect()
}

#[test]
fn a_lost_shard_is_read_around_reported_and_restored() {
    let folder = protected();
    let original = contents(&folder);
    let parity = &folder.run("inspect out --json").ok().json()["parity"];
    assert_eq!((&parity["percent"], &parity["oversized"]), (&json!(10.0), &json!([])));
    assert!(folder.run("inspect out").ok().text().contains("its loss"));
    folder.run("restore out").exits(0, "nothing is damaged");

    fs::remove_file(folder.path(FIRST)).unwrap();
    let read = folder.run("cat out").exits(0, "`recshard restore`");
    assert_eq!((read.text(), read.stderr.lines().count()), (&*jsonl(10_000..16_000), 1));
    folder.run("convert out -o copy").exits(0, "`recshard restore`");
    let repaired = folder.run("repair out -o repaired --json").ok().json();
    assert_eq!(repaired["records"], 6000);
    assert_eq!(folder.run("validate out --json").exits(1, "restorable").json()["restorable"], true);
    folder.run("protect out").exits(1, "`recshard restore`");
    let report = folder.run("restore out --json --quiet").ok();
    assert_eq!((report.json()["restored"].as_array().unwrap().len(), &*report.stderr), (1, ""));
    assert!(contents(&folder) == original);
}

#[test]
fn a_shell_pattern_passes_over_the_manifest_and_the_side_files() {
    let folder = Folder::new();
    folder.write("in.jsonl", jsonl(0..100));
    for name in ["data", "train"] {
        folder
            .run(&format!("convert in.jsonl -o {name} --name {name} --shards 3 --parity 50%"))
            .ok();
        let files = Vec::from_iter(folder.list(name).iter().map(|file| format!("{name}/{file}")));
        for paths in [files.join(" "), format!("{name}/*")] {
            assert_eq!(folder.run(&format!("validate {paths}")).ok().text(), "ok: 100 records\n");
            folder.run(&format!("convert {paths} -o copy --overwrite")).ok();
            assert_eq!(folder.run("cat copy").ok().text(), jsonl(0..100));
        }
    }
}

#[test]
fn an_append_extends_the_parity_or_says_that_it_could_not() {
    let folder = protected();
    let unprotected =
        || folder.run("inspect out --json").ok().json()["parity"]["unprotected"].clone();
    folder.write("more.jsonl", jsonl(0..100));
    folder.run("convert more.jsonl -o out --append").ok();
    assert_eq!(unprotected(), json!([]));
    fs::remove_file(folder.path(FIRST)).unwrap();
    folder.write("last.jsonl", jsonl(100..200));
    folder.run("convert last.jsonl -o out --append").exits(0, "finish with `recshard protect`");
    assert_eq!(unprotected(), json!(["data.2-00000-of-00001.recs"]));
}

#[test]
fn files_beyond_the_parity_are_named() {
    let folder = protected();
    for name in &folder.list("out")[..3] {
        fs::remove_file(folder.path("out").join(name)).unwrap();
    }
    let damaged = contents(&folder);
    assert_eq!(folder.run("validate out --json").exits(1, "lost").json()["restorable"], false);
    folder.run("restore out -q").exits(1, "data-00002-of-00012.recs").exits(1, "3 files");
    assert!(contents(&folder) == damaged);
}

#[test]
fn a_wrong_share_is_refused_and_large_shards_are_warned_of() {
    let folder = Folder::with_dataset();
    folder.run("protect out --parity 0%").exits(2, "from 1% to 100%");
    folder.run("convert in.jsonl -o other --parity much").exits(2, "from 1% to 100%");
    folder.run("protect nowhere").exits(3, "nowhere");
    folder.run("protect out -q").exits(0, "larger than the parity");
    assert_eq!(folder.run("protect out -q --parity 50").ok().stderr, "");
}

#[test]
fn a_killed_run_loses_nothing_and_the_next_one_finishes() {
    let folder = protected();
    let (original, start) = (contents(&folder), std::time::Instant::now());
    folder.run("protect out --parity 30%").ok();
    let duration = start.elapsed();
    folder.run("protect out").ok();
    for round in 0..24 {
        let is_restoring = round % 2 == 0;
        if is_restoring {
            fs::rename(folder.path("out/data-00001-of-00012.recs"), folder.path(FIRST)).unwrap();
            fs::remove_file(folder.path("out/manifest.json")).unwrap();
        }
        let arguments = if is_restoring { "restore out" } else { "protect out --parity 30%" };
        let mut child = folder.command(arguments).spawn().unwrap();
        std::thread::sleep(duration * round / 20);
        child.kill().and_then(|()| child.wait()).unwrap();
        assert_eq!(folder.run("cat out").ok().text(), jsonl(10_000..16_000), "round {round}");
        folder.run(if is_restoring { arguments } else { "validate out" }).ok();
        folder.run("protect out").ok();
        assert!(contents(&folder) == original, "round {round}: {:?}", folder.list("out"));
    }
}
