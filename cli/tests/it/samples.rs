use std::io::Write;

use recshard::fields::{self, Value};
use serde_json::json;

use crate::corpus::{convert, corpus, entries, sha256};
use crate::support::{Folder, frames};

#[test]
#[cfg_attr(not(corpus), ignore = "needs RECSHARD_CORPUS")]
fn corpus_tars_give_their_samples() {
    for (file, entry) in entries(&["webdataset"]) {
        let folder = Folder::new();
        let run = convert(&folder, &file, "");
        if entry["error"].is_string() {
            run.exits(1, "duplicate extension");
            continue;
        }
        assert_eq!(run.ok().stderr.contains("left out"), file.ends_with("grouping.tar"));
        let sample = |record: &Vec<u8>| {
            let mut parts = Vec::new();
            for (name, value) in fields::parse(record).unwrap().iter() {
                match value {
                    Value::Text(key) => parts.insert(0, key.as_bytes()),
                    Value::Bytes(data) => parts.extend([name.as_bytes(), data]),
                    other => panic!("{other:?}"),
                }
            }
            frames(&parts)
        };
        let samples = Vec::from_iter(folder.records("out").iter().map(sample));
        assert_eq!(entry["samples_sha256"], sha256(frames(&samples)), "{file:?}");
        folder.pipe(folder.run("cat out --to tar").ok().stdout, "convert - -o again").ok();
        assert_eq!(folder.records("again"), folder.records("out"), "{file:?}");
    }
}

#[test]
#[cfg_attr(not(corpus), ignore = "needs RECSHARD_CORPUS")]
fn tensorflows_examples_become_fields_on_request() {
    let corpus = corpus();
    let folder = Folder::new();
    convert(&folder, &corpus.join("tfrecord/edge.tfrecord"), "--parse-example")
        .exits(1, "is no tf.Example");
    convert(
        &folder,
        &corpus.join("tfrecord/images-train.tfrecord-00000-of-00001"),
        "--parse-example",
    )
    .ok();
    let first = &folder.rows("out")[0];
    assert_eq!(first["offsets"], json!([-1, 1_099_511_627_776_i64, 0]));
    assert_eq!([&first["bbox"], &first["none"]], [&json!([0.25, 0.5, 0.0]), &json!([])]);
    assert_eq!(first["tags"][1], json!({"$bytes": ""}));
    folder
        .pipe(folder.run("cat out --to tfrecord").ok().stdout, "convert - -o again --parse-example")
        .ok();
    assert_eq!(folder.records("again"), folder.records("out"));
}

#[test]
fn damaged_and_cut_files_are_refused() {
    let folder = Folder::new();
    folder.pipe("first\nsecond\n", "convert - -o text").ok();
    let [tfrecord, tar] =
        ["tfrecord", "tar"].map(|to| folder.run(&format!("cat text --to {to}")).ok().stdout);
    let mut zlib = flate2::write::ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    zlib.write_all(&tfrecord).unwrap();
    let zlib = zlib.finish().unwrap();
    let mxnet = b"\x0a\x23\xd7\xce\x04\0\0\x20abcd\x0a\x23\xd7\xce\0\0\0\x60".to_vec();
    for (whole, cuts) in [
        (&tfrecord, [20, 30]),
        (&zlib, [zlib.len() - 1, zlib.len() - 6]),
        (&tar, [514, 1024]),
        (&mxnet, [10, 12]),
    ] {
        folder.pipe([&whole[..], whole].concat(), "convert - -o out --overwrite").ok();
        assert_eq!(folder.records("out").len(), if *whole == mxnet { 2 } else { 4 });
        cuts.into_iter().for_each(|cut| {
            _ = folder.pipe(&whole[..cut], "convert - -o cut").exits(1, "cut short")
        });
    }
    assert_eq!(folder.records("out")[0], b"abcd\x0a\x23\xd7\xce");
    folder.write("a", tfrecord);
    folder.damage("a", "second");
    folder.run("convert a -o bad").exits(1, "a: offset 21: record 1 fails its checksum");
}

#[test]
fn a_folder_gives_its_files_in_order_and_reports_the_rest() {
    let folder = Folder::new();
    for name in [
        "dog/b.JPG",
        "dog/a/z.jpg",
        "dog/a.jpg",
        "cat/c.jpg",
        "cat/notes.md",
        "cat/._c.jpg",
        "top.jpg",
    ] {
        std::fs::create_dir_all(folder.path("in").join(name).parent().unwrap()).unwrap();
        folder.write(&format!("in/{name}"), "hi");
    }
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("..", folder.path("in/cat/loop")).unwrap();
        folder.run("convert in -o all").exits(0, "1 link (cat/loop)").exits(0, "6 fields records");
    }
    let run = folder.run("convert in -o out --labels --include *.jpg");
    run.exits(0, "1 unlabelled file (top.jpg)")
        .exits(0, "1 unmatched name (cat/notes.md)")
        .exits(0, "1 hidden file");
    let rows = folder.rows("out");
    let paths = Vec::from_iter(rows.as_array().unwrap().iter().map(|row| &row["path"]));
    assert_eq!(paths, ["cat/c.jpg", "dog/a.jpg", "dog/a/z.jpg", "dog/b.JPG"]);
    assert_eq!(
        rows[2],
        json!({"path": "dog/a/z.jpg", "class": "dog", "label": 1, "data": {"$bytes": "aGk="}})
    );
    folder.run("convert in -o in/cat/out").exits(2, "inside this input");
}
