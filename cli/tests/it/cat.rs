use crate::support::{Folder, Run, frames, jsonl};

const SECOND: &str = "out/part-00001-of-00003.recs";

#[test]
fn ranges_cross_shards_and_stop_at_the_end() {
    let folder = Folder::with_dataset();
    for (range, numbers) in
        [("30..70", 30..70), ("..2", 0..2), ("98..", 98..100), ("7", 7..8), ("99..500", 99..100)]
    {
        assert_eq!(folder.run(&format!("cat out --range {range}")).ok().text(), jsonl(numbers));
    }
    folder.run("cat out --range 100").exits(2, "100 records");
}

#[test]
fn shards_are_read_alone_by_glob_and_from_a_pipe() {
    let folder = Folder::with_dataset();
    let shard = folder.read(SECOND);
    assert_eq!(folder.run(&format!("cat {SECOND}")).ok().text(), jsonl(34..67));
    assert_eq!(folder.run("cat out/*.recs").ok().text(), jsonl(0..100));
    assert_eq!(folder.pipe(&shard, "cat -").ok().text(), jsonl(34..67));
    assert_eq!(folder.pipe(&shard, "cat - --range 1..3").ok().text(), jsonl(35..37));
    folder.pipe(&shard, "cat - --range 33").exits(2, "33 records");
    folder.pipe(&shard[..shard.len() - 1], "cat -").exits(1, "standard input");
}

#[test]
fn formats_refuse_what_they_cannot_hold() {
    let folder = Folder::new();
    folder.pipe(frames(&["a\"", "b\nc"]), "convert - -o text --as text").ok();
    assert_eq!(folder.run("cat text --to jsonl").ok().text(), "\"a\\\"\"\n\"b\\nc\"\n");
    assert_eq!(folder.run("cat text").exits(1, "record 1 holds a line feed").text(), "a\"\n");
    folder.pipe(frames(&["a"]), "convert - -o bytes").ok();
    folder.run("cat bytes --to jsonl").exits(2, "--to frames");
}

#[test]
fn damage_stops_the_output_before_a_wrong_byte() {
    let folder = Folder::with_dataset();
    folder.damage(SECOND, "\"id\": 50");
    let run = folder.run("cat out").exits(1, "part-00001-of-00003.recs");
    assert!(jsonl(0..50).starts_with(run.text()) && run.text().starts_with(&jsonl(0..34)));
}

#[test]
fn a_closed_pipe_is_a_quiet_exit() {
    let folder = Folder::with_dataset();
    for arguments in ["cat out", "inspect out", "validate out", "completions zsh", "--help"] {
        let (_, writer) = std::io::pipe().unwrap();
        let run = Run::from(folder.command(arguments).stdout(writer).output().unwrap());
        assert_eq!(run.ok().stderr, "");
    }
}
