use crate::support::{Folder, frames, gzip, jsonl};

#[test]
fn the_sample_converts_into_three_shards() {
    let sample = include_bytes!("../../../testdata/samples/weather.jsonl");
    let folder = Folder::new();
    folder.write("weather.jsonl", sample);
    let run = folder.run("convert weather.jsonl -o out --shards 3").exits(0, "300 json records");
    assert_eq!((run.stdout.len(), run.stderr.lines().count()), (0, 1));
    assert_eq!(folder.shard_counts("out"), [100, 100, 100]);
    assert_eq!(folder.run("cat out").ok().stdout, sample);
    folder.run("validate out").ok();
}

#[test]
fn a_pipe_splits_as_a_file_does() {
    let folder = Folder::with_dataset();
    let command = "convert - -o piped --shards 3 --name part --compression none --quiet";
    assert_eq!(folder.pipe(jsonl(0..100), command).ok().stderr, "");
    assert_eq!(folder.shard_counts("piped"), [34, 33, 33]);
    assert_eq!(folder.read("piped/manifest.json"), folder.read("out/manifest.json"));
}

#[test]
fn any_bytes_survive_every_codec_and_layout() {
    let folder = Folder::new();
    let input = frames(&[&b""[..], b"\0\0", b"\x80\x04\n.", &[7; 50_000]]);
    for codec in ["none", "snappy", "zstd", "zstd:9"] {
        for layout in ["", "--solid"] {
            let flags = format!("--compression {codec} {layout} --chunk-size 4K --threads 2");
            folder
                .pipe(&input, &format!("convert - --from frames -o out --overwrite {flags}"))
                .ok();
            assert!(folder.run("cat out").ok().stdout == input, "{flags}");
        }
    }
}

#[test]
fn shards_roll_by_size() {
    let folder = Folder::new();
    let command = "convert - -o out --shard-size 16K --compression none";
    folder.pipe(jsonl(0..3000), command).ok();
    assert!(folder.shard_counts("out").len() > 4);
    assert_eq!(folder.run("cat out").ok().text(), jsonl(0..3000));
}

#[test]
fn files_globs_and_stdin_join_in_order() {
    let folder = Folder::new();
    folder.write("z[0]", jsonl(0..2));
    folder.write("b.part", gzip(jsonl(4..6).as_bytes()));
    folder.write("a.part", jsonl(2..4));
    folder.write("._a.part", "hidden");
    folder.write("empty.txt", "");
    folder.pipe(jsonl(6..8), "convert empty.txt z[0] *.part - -o out --shards 2").ok();
    assert_eq!(folder.run("cat out").ok().text(), jsonl(0..8));
}

#[test]
fn bad_input_publishes_nothing() {
    let folder = Folder::new();
    let zipped = gzip(jsonl(0..5000).as_bytes());
    folder.write("good.jsonl", jsonl(0..5000));
    folder.write("bad.jsonl", jsonl(0..7) + "{oops}\n");
    folder.write("cut.jsonl.gz", &zipped[..zipped.len() - 3]);
    folder.write("words.txt", "hello\n");
    for split in ["", "--shards 2"] {
        for (input, status, message) in [
            ("bad.jsonl", 1, "bad.jsonl: line 8"),
            ("cut.jsonl.gz", 1, "cut.jsonl.gz: offset"),
            ("words.txt", 2, "words.txt holds text records, but good.jsonl holds json"),
        ] {
            folder
                .run(&format!("convert good.jsonl {input} -o out {split}"))
                .exits(status, message);
            assert_eq!(folder.list("out"), [""; 0]);
        }
    }
}

#[test]
fn from_and_as_settle_what_the_records_are() {
    let folder = Folder::new();
    folder.write("a.jsonl", "{}\n");
    folder.write("b.txt", "hello\n");
    for (flag, encoding) in [("--from lines", "text"), ("--as bytes", "bytes")] {
        folder.run(&format!("convert a.jsonl b.txt -o out --overwrite {flag}")).ok();
        assert_eq!(folder.run("inspect out --json").ok().json()["encoding"], encoding);
        assert_eq!(folder.run("cat out --to lines").ok().text(), "{}\nhello\n");
    }
}

#[test]
fn a_dataset_is_replaced_only_on_request_and_only_by_a_whole_one() {
    let folder = Folder::with_dataset();
    folder.run("convert in.jsonl -o out").exits(2, "--overwrite");
    folder.pipe("{}\n{", "convert - -o out --overwrite").exits(1, "line 2");
    folder.run("convert out/manifest.json -o ./out --overwrite --from lines").exits(2, "own input");
    folder.pipe("words\n", "convert - -o out --append").exits(2, "text");
    folder.pipe(jsonl(100..110), "convert - -o out --append").ok();
    folder.pipe("", "convert - -o out --append").ok();
    assert_eq!(folder.run("cat out").ok().text(), jsonl(0..110));
    folder.pipe(jsonl(0..1), "convert - -o out --overwrite").ok();
    assert_eq!(folder.run("cat out").ok().text(), jsonl(0..1));
}

#[test]
fn suspicious_inputs_convert_with_a_warning() {
    let folder = Folder::new();
    let huge = [&b"\x80\x04B\0\0\x01\0"[..], &[0; 1 << 16], b"."].concat();
    for (input, warning) in [
        (&huge[..], "one large pickle"),
        (b"\x80\x02]q\0.\x80\x02h\0.", "1 of 2 pickles share a memo"),
        (b"\x80\x02K\x01Q.", "refer to data outside"),
        (b"", "no records"),
    ] {
        folder.write("in", input);
        let run = folder.run("convert in -o out --overwrite --shards 1").exits(0, warning);
        assert_eq!(run.stderr.matches("warning").count(), 1);
    }
}

#[cfg(unix)]
mod unix {
    use std::io::Write;
    use std::process::Command;

    use crate::support::{Folder, Run, jsonl};

    #[test]
    fn a_fifo_is_read_once() {
        let folder = Folder::new();
        let fifo = folder.path("fifo");
        assert!(Command::new("mkfifo").arg(&fifo).status().unwrap().success());
        std::thread::spawn(|| std::fs::write(fifo, jsonl(0..5)));
        folder.run("convert fifo -o out --shards 2").ok();
        assert_eq!(folder.shard_counts("out"), [3, 2]);
    }

    #[test]
    fn a_signal_stops_a_blocked_read_and_leaves_nothing() {
        for (signal, status) in [("-INT", 130), ("-TERM", 143)] {
            let folder = Folder::new();
            let mut child = folder.command("convert - -o out --compression none").spawn().unwrap();
            // More than every buffer holds, so the command is writing by the time this returns.
            let mut stdin = child.stdin.take().unwrap();
            stdin.write_all(("x".repeat(999) + "\n").repeat(4000).as_bytes()).unwrap();
            Command::new("kill").args([signal, &child.id().to_string()]).status().unwrap();
            Run::from(child.wait_with_output().unwrap()).exits(status, "interrupted");
            assert_eq!(folder.list("out"), [""; 0]);
        }
    }
}
