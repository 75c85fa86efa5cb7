use serde_json::json;

use crate::support::{Folder, Run};

#[test]
fn a_whole_dataset_or_piped_shard_is_ok() {
    let folder = Folder::with_dataset();
    let expected = json!({"ok": true, "records": 100, "lost_records": 0, "open_ended": false, "restorable": false, "problems": []});
    assert_eq!(folder.run("validate out --json").ok().json(), expected);
    let shard = folder.read("out/part-00000-of-00003.recs");
    assert!(folder.pipe(shard, "validate -").ok().text().contains("34 records"));
}

#[test]
fn one_run_lists_every_problem() {
    let folder = Folder::with_dataset();
    folder.damage("out/part-00000-of-00003.recs", "\"id\": 5");
    std::fs::remove_file(folder.path("out/part-00002-of-00003.recs")).unwrap();
    let report = folder.run("validate out --json").exits(1, "problems").json();
    assert_eq!((&report["ok"], &report["lost_records"]), (&json!(false), &json!(1 + 33)));
    let problems = report["problems"].as_array().unwrap();
    let text = folder.run("validate out").exits(1, "problems");
    for name in ["part-00000-of-00003.recs", "part-00002-of-00003.recs"] {
        assert!(problems.iter().any(|problem| problem["file"].as_str().unwrap().ends_with(name)));
        assert!(text.text().contains(name));
    }
}

#[test]
fn a_damaged_manifest_or_a_foreign_file_still_gets_a_report() {
    let folder = Folder::with_dataset();
    folder.damage("out/manifest.json", "records");
    for (path, file) in [("out", "manifest.json"), ("in.jsonl", "in.jsonl")] {
        let report = folder.run(&format!("validate {path} --json")).exits(1, "").json();
        assert!(report["problems"][0]["file"].as_str().unwrap().ends_with(file), "{report}");
    }
}

#[test]
fn a_closed_pipe_does_not_hide_the_verdict() {
    let folder = Folder::with_dataset();
    folder.damage("out/part-00000-of-00003.recs", "\"id\": 5");
    let (_, writer) = std::io::pipe().unwrap();
    Run::from(folder.command("validate out").stdout(writer).output().unwrap()).exits(1, "problem");
}

#[test]
fn a_list_of_shards_reveals_a_missing_one() {
    let folder = Folder::with_dataset();
    let [a, b, c] = [0, 1, 2].map(|number| format!("out/part-0000{number}-of-00003.recs"));
    let respelled = format!("./{a} {} {c}", b.replace('/', "//"));
    for shards in [format!("{a} {b} {c}"), respelled] {
        assert!(folder.run(&format!("validate {shards}")).ok().text().contains("100 records"));
    }
    let report = folder.run(&format!("validate {a} {c}")).exits(1, "unknown number");
    assert!(report.text().replace('\\', "/").contains(&b));
}
