use crate::support::{Folder, jsonl};

const SECOND: &str = "out/part-00001-of-00003.recs";

fn without_record_40() -> (Folder, String) {
    let folder = Folder::with_dataset();
    folder.damage(SECOND, "\"id\": 40,");
    (folder, jsonl(0..40) + &jsonl(41..100))
}

#[test]
fn cat_skips_damage_only_when_asked() {
    let (folder, intact) = without_record_40();
    assert_eq!(folder.run("cat out").exits(1, "record 40: checksum mismatch").text(), jsonl(0..40));
    assert_eq!(folder.run("cat out --skip-damaged").exits(4, "record 40").text(), intact);
    assert_eq!(folder.run("cat out --skip-damaged --range 41..").ok().text(), jsonl(41..100));
    folder.run("cat out --skip-damaged --max-lost 1").exits(4, "lost 1 record");
    folder.run("cat out --skip-damaged --max-lost 0").exits(1, "budget");
    let piped = folder.pipe(folder.read(SECOND), "cat - --skip-damaged").exits(4, "record 6");
    assert_eq!(piped.text(), jsonl(34..40) + &jsonl(41..67));
}

#[test]
fn repair_saves_the_rest_and_lists_the_loss() {
    let (folder, intact) = without_record_40();
    let report = folder.run("repair out -o fixed --json").exits(4, "lost 1 record").json();
    assert_eq!((&report["records"], &report["lost_records"]), (&99.into(), &1.into()));
    assert_eq!(report["gaps"][0]["records"], serde_json::json!({"start": 40, "end": 41}));
    assert_eq!(folder.run("cat fixed").ok().text(), intact);
    assert_eq!(folder.shard_counts("fixed"), [34, 32, 33]);
    assert_eq!(folder.run("repair fixed -o again").ok().text(), "again: saved 99 records\n");
    folder.run("repair out -o fixed").exits(2, "already a dataset");
    folder.run("repair out -o out").exits(2, "its input");
    folder.run("repair in.jsonl -o none").exits(1, "this is text");
    let cut =
        folder.pipe(&folder.read(SECOND)[..900], "repair - -o part").exits(4, "unknown number");
    assert!(cut.text().contains("records from 33 on"), "{}", cut.text());
}
