use serde_json::json;

use crate::support::{Folder, frames, jsonl};

#[test]
fn the_summary_has_a_row_for_each_shard() {
    let folder = Folder::with_dataset();
    let report = folder.run("inspect out --json").ok().json();
    assert_eq!((&report["records"], &report["encoding"]), (&json!(100), &json!("json")));
    assert_eq!(report["record_bytes"], jsonl(0..100).len() - 100);
    let summary = folder.run("inspect out").ok();
    assert!(summary.text().contains(report["digest"].as_str().unwrap()));
    let mut bytes = 0;
    for shard in report["shards"].as_array().unwrap() {
        let name = shard["name"].as_str().unwrap();
        assert!(summary.text().contains(name));
        bytes += folder.read(&format!("out/{name}")).len();
    }
    assert_eq!(report["bytes"], bytes);
}

#[test]
fn the_digest_survives_resharding_and_recompression() {
    let folder = Folder::with_dataset();
    folder.run("convert in.jsonl -o solid --solid --name one --metadata source=test").ok();
    let out = folder.run("inspect out --json").ok().json();
    let shard = folder.read("solid/one-00000-of-00001.recs");
    let piped = folder.pipe(shard, "inspect - --json").ok().json();
    assert_eq!(out["digest"], piped["digest"]);
    assert_eq!(piped["metadata"], json!({"source": "test"}));
    assert_eq!(piped["layouts"], json!(["solid"]));
}

#[test]
fn records_are_read_only_on_request() {
    let folder = Folder::with_dataset();
    folder.damage("out/part-00000-of-00003.recs", "\"id\": 5");
    let report = folder.run("inspect out --chunks --json").ok().json();
    assert_eq!(report["shards"][1]["chunks"][0]["records"], 33);
    folder.run("inspect out --histogram").exits(1, "part-00000");
}

#[test]
fn histogram_and_preview() {
    let folder = Folder::new();
    folder
        .pipe(frames(&[&b""[..], b"\x1b[2J\xff", b"1234", &[b'x'; 5000]]), "convert - -o out")
        .ok();
    let report = folder.run("inspect out --json --histogram --record 3").ok().json();
    let bucket = |min, max, records| json!({"min": min, "max": max, "records": records});
    assert_eq!(
        report["histogram"],
        json!([bucket(0, 0, 1), bucket(4, 7, 2), bucket(4096, 8191, 1)])
    );
    assert_eq!(report["record"]["bytes"], 5000);
    let run = folder.run("inspect out --histogram --chunks --record 1").ok();
    assert!(run.text().contains("\\x1b[2J\\xff"));
    folder.run("inspect out --record 4").exits(2, "4 records");
}
