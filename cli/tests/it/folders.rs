use serde_json::{Value, json};

use crate::support::Folder;

/// A folder with these files below `in`.
fn with(files: &[(&str, &str)]) -> Folder {
    let folder = Folder::new();
    for (name, text) in files {
        std::fs::create_dir_all(folder.path("in").join(name).parent().unwrap()).unwrap();
        folder.write(&format!("in/{name}"), text);
    }
    folder
}

#[track_caller]
fn rows(folder: &Folder, arguments: &str, message: &str) -> Value {
    folder.run(&format!("convert {arguments} -o out --overwrite")).exits(0, message);
    folder.rows("out")
}

#[test]
fn partitions_become_columns_of_one_type() {
    let expected = json!([{"id": 1, "n": 7, "k": "1"}, {"id": 2, "n": null, "k": "a/b"}]);
    for (name, one, two) in [("csv", "id\n1\n", "id\n2\n"), ("jsonl", "{\"id\":1}", "{\"id\":2}")] {
        let folder = with(&[
            (&format!("n=7/k=1/a.{name}"), one),
            (&format!("n=__HIVE_DEFAULT_PARTITION__/k=a%2Fb/a.{name}"), two),
            ("_SUCCESS", ""),
        ]);
        assert_eq!(rows(&folder, "in", "2 parts; left out 1 marker (_SUCCESS)"), expected);
        assert_eq!(rows(&folder, "in/*/*/a.*", ""), expected);
        assert_eq!(rows(&folder, "in --blobs", "")[0]["path"], "_SUCCESS");
    }
}

#[test]
fn splits_are_marked_and_a_row_keeps_its_own_column() {
    let folder =
        with(&[("test.jsonl", r#"{"a":{"split":1}}"#), ("train.jsonl", r#"{"split":"x"}"#)]);
    let expected = json!([{"a": {"split": 1}, "split": "test"}, {"split": "x"}]);
    assert_eq!(rows(&folder, "in", "theirs is kept"), expected);
}

#[test]
fn loose_tables_give_their_rows_unless_they_are_wanted_as_blobs() {
    let folder = with(&[("a.csv", "id\n1\n"), ("b.csv", "id\n")]);
    assert_eq!(rows(&folder, "in --blobs", "")[1]["path"], "b.csv");
    assert_eq!(rows(&folder, "in", ""), json!([{"id": 1}]));
    rows(&folder, "in/a.csv in/b.csv", "in/b.csv: there are no records, since it was read as csv");
}

#[test]
fn a_delta_table_gives_what_its_log_keeps() {
    let log = |version: u32| format!("_delta_log/{version:020}.json");
    let folder = with(&[
        ("old", "{\"id\":1}"),
        ("n w", "{\"id\":2}"),
        (&log(0), r#"{"add":{"path":"old"}}"#),
        (&log(1), r#"{"add":{"path":"n%20w"}} {"remove":{"path":"old"}}"#),
    ]);
    assert_eq!(rows(&folder, "in", "1 outdated file (old)"), json!([{"id": 2}]));
    for (commit, message) in [
        (r#"{"add":{"path":"old","deletionVector":{"storageType":"p"}}}"#, "outside its folder"),
        (r#"{"protocol":{"minReaderVersion":3,"readerFeatures":["new"]}}"#, "the feature new"),
        (r#"{"add":{"path":"gone"}}"#, "gone, which is missing"),
        (r#"{"add":"#, "damaged"),
    ] {
        folder.write(&format!("in/{}", log(2)), commit);
        folder.run("convert in -o other").exits(1, message);
    }
    std::fs::remove_file(folder.path("in").join(log(1))).unwrap();
    folder.run("convert in -o other").exits(1, "lacks version 1");
}

#[test]
fn iceberg_hudi_and_lfs_pointers_are_named() {
    let pointer = "version https://git-lfs.github.com/spec/v1\nsize 8\n";
    for (name, message) in [
        ("metadata/v1.metadata.json", "Iceberg"),
        (".hoodie/hoodie.properties", "Hudi"),
        ("a.png", "Git LFS"),
        ("part-0.csv", "Git LFS"),
    ] {
        with(&[(name, pointer)]).run("convert in -o out").exits(1, message);
    }
}

#[test]
fn media_gain_their_metadata_and_the_classes_below_splits() {
    let folder = with(&[
        ("test/dog/a.png", ""),
        ("test/metadata.csv", "file_name,text\ndog/a.png,woof\nlost.png,x\n"),
        ("train/cat/b.png", ""),
        ("train/metadata.jsonl", r#"{"file_name":"./cat/b.png","text":"mew"}"#),
    ]);
    let rows = rows(&folder, "in --labels", "(test/lost.png) whose file is missing");
    let columns = |row: &Value| json!([row["split"], row["class"], row["label"], row["text"]]);
    let found = Value::from_iter(rows.as_array().unwrap().iter().map(columns));
    assert_eq!(found, json!([["test", "dog", 1, "woof"], ["train", "cat", 0, "mew"]]));
}

#[test]
#[cfg(unix)]
fn links_are_followed_once() {
    let folder = with(&[("blobs/x", "{\"id\":1}"), ("main/README.md", "")]);
    for (target, link) in [("../blobs/x", "a.jsonl"), ("..", "up"), (".", "self")] {
        std::os::unix::fs::symlink(target, folder.path("in/main").join(link)).unwrap();
    }
    assert_eq!(rows(&folder, "in/main", "2 links"), json!([{"id": 1}]));
    std::fs::remove_file(folder.path("in/blobs/x")).unwrap();
    folder.run("convert in/main -o other").exits(1, "link to a missing file");
}
