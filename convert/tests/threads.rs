//! A conversion gives the same bytes, messages and errors on any number of threads.

use std::fmt::Write as _;
use std::fs;
use std::io::Write as _;
use std::path::PathBuf;

use recshard::internal::mix;
use recshard_convert::{Event, Options, convert};
use serde_json::{Value, json};

#[derive(Debug, PartialEq)]
struct Run {
    /// The number of records and the identities of the shards, or the error.
    outcome: Result<(u64, String), String>,
    messages: Vec<String>,
}

fn run(inputs: &[PathBuf], options: &Value, threads: usize) -> Run {
    let mut options: Options = serde_json::from_value(options.clone()).unwrap();
    options.threads = threads.try_into().ok();
    options.compression.get_or_insert(recshard::Compression::None);
    let (folder, mut messages) = (tempfile::tempdir().unwrap(), Vec::new());
    let outcome = convert(inputs, folder.path().join("out"), &options, |event| match event {
        Event::Warning(warning) => messages.push(warning.to_string()),
        Event::SkippedRow(error) => messages.push(error.to_string()),
        _ => {}
    });
    let outcome = outcome.map_err(|error| error.to_string()).map(|outcome| {
        let dataset = &outcome.datasets[0];
        (dataset.records(), format!("{:?} {:?}", dataset.shards, outcome.formats))
    });
    Run { outcome, messages }
}

/// The run of these files on one thread, once those on more have been found to agree with it.
fn agreed_run<B: AsRef<[u8]>>(extension: &str, files: &[B], options: Value) -> Run {
    let (folder, mut inputs) = (tempfile::tempdir().unwrap(), Vec::new());
    for (number, bytes) in files.iter().enumerate() {
        inputs.push(folder.path().join(format!("{number}.{extension}")));
        fs::write(&inputs[number], bytes).unwrap();
    }
    let alone = run(&inputs, &options, 1);
    for threads in [2, 7] {
        assert_eq!(run(&inputs, &options, threads), alone, "{threads} threads");
    }
    alone
}

/// About five blocks of rows, if each has 200 bytes.
const ROWS: u64 = 6000;

fn rows(top: &str, row: impl Fn(u64, &str) -> String) -> String {
    let mut text = String::from(top);
    for number in 0..ROWS {
        text += &row(number, &"x".repeat(100 + mix(number) as usize % 200));
    }
    text
}

fn gzip(text: &str) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    encoder.write_all(text.as_bytes()).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn cells_may_span_the_borders_of_blocks() {
    type Row = fn(u64, &str) -> String;
    let cases: [(Value, Row); 6] = [
        (json!({}), |n, x| format!("{n},\"\n{n},\"\"\n{x},\n\"\r\n")),
        // These quotes mislead the guess at where rows end.
        (json!({}), |n, x| {
            format!(
                "{n},{}\n",
                if n % 2 == 0 { "5\"".into() } else { format!("\"\n{x}\n1,{x}\n\"") }
            )
        }),
        (json!({"escape": "backslash"}), |n, x| format!("{n},\"\\\"\n{x}\n\\\"\n\"\n")),
        (json!({"escape": "sql"}), |n, x| format!("{n},a\\\n{x}\\\nb\n")),
        (json!({}), |n, x| format!("{n},{x}\r")),
        (json!({}), |n, x| format!("{n},{x}{}", if n % 2500 == 0 { '\r' } else { '\n' })),
    ];
    for (options, row) in cases {
        let run = agreed_run("csv", &[rows("id,text\n", row)], options);
        assert_eq!(run.outcome.unwrap().0, ROWS);
    }
}

#[test]
fn late_cells_decide_types_and_are_named_once() {
    let table = rows("a,b,c\n", |n, x| match n {
        3000 | 5000 => "a,b,c\n".into(),
        2500 | 4500 => "1,0.5,\\N\n,,\n".into(),
        _ => format!("{n},{n},{x}\n"),
    });
    let run = agreed_run("csv", &[table], json!({"compression": "zstd", "escape": "double"}));
    let expected = ["line 3003 repeats", "line 3003)", "line 3003)", "2 rows of"];
    assert_eq!(run.messages.len(), expected.len(), "{run:?}");
    assert!(
        run.messages.iter().zip(expected).all(|(message, part)| message.contains(part)),
        "{run:?}"
    );
}

#[test]
fn empty_lines_are_counted_in_every_block() {
    let gap = "\n".repeat(600_000);
    let run = agreed_run("csv", &[format!("a\n1\n{gap}2\n{gap}3\n{gap}")], json!({}));
    assert!(run.messages[0].contains("1,800,000 empty lines"), "{run:?}");
}

#[test]
fn bad_rows_in_late_blocks_keep_their_lines_and_their_order() {
    let is_bad = |n| [3100, 4700, 5999].contains(&n);
    let table = |bad: &'static str| {
        rows("a,b\n", move |n, x| if is_bad(n) { bad.into() } else { format!("{n},{x}\n") })
    };
    let json =
        rows("{}\n", |n, x| if is_bad(n) { "{\n".into() } else { format!("{{\"a\":\"{x}\"}}\n") });
    let cases = [
        ("csv", table("1,2,3\n"), json!({})),
        ("csv", table("1,\"open\n"), json!({})),
        ("csv", table("one,2\n"), json!({"type": "a=int"})),
        ("jsonl", json.clone(), json!({})),
        ("jsonl", json, json!({"parse_json": true})),
    ];
    for (extension, text, mut options) in cases {
        let error = agreed_run(extension, &[&text], options.clone()).outcome.unwrap_err();
        assert!(error.contains("line 3102"), "{error}");
        options["skip_bad"] = true.into();
        let run = agreed_run(extension, &[&text], options);
        assert_eq!(run.messages.len(), 3, "{run:?}");
        assert!(run.messages[2].contains("line 6001"), "{run:?}");
    }
}

#[test]
fn a_bad_row_comes_before_the_cut_that_follows_it() {
    let mut cut = gzip(&rows("", |n, x| format!("{}\"{x}\"\n", if n == 5000 { "!" } else { "" })));
    cut.truncate(cut.len() - 1000);
    let error = agreed_run("jsonl.gz", &[&cut], json!({})).outcome.unwrap_err();
    assert!(error.contains("line 5001"), "{error}");
    let run = agreed_run("jsonl.gz", &[&cut], json!({"skip_bad": true}));
    assert!(run.messages.len() == 1 && run.outcome.unwrap_err().contains("cut short"));
}

#[test]
fn lines_may_be_longer_than_blocks() {
    let mut text = String::new();
    for length in [300_000, 1, 700_000, 5 << 20, 2, 300_000] {
        writeln!(text, "{}", "y".repeat(length)).unwrap();
    }
    assert_eq!(agreed_run("txt", &[text + "end"], json!({})).outcome.unwrap().0, 7);
}

#[test]
fn many_small_files_keep_their_order_and_their_messages() {
    let file = |number| match number {
        7 => Vec::new(),
        11 => gzip("[1]\n"),
        // Its records are too many to keep while it waits.
        20 => zstd::encode_all("1\n".repeat(50_000).as_bytes(), 1).unwrap(),
        30 | 33 => "1\n{\n".into(),
        _ => format!("{number}\n{number}\n").into(),
    };
    let files = Vec::from_iter((0..40).map(file));
    let error = agreed_run("jsonl", &files, json!({})).outcome.unwrap_err();
    assert!(error.contains("30.jsonl: line 2"), "{error}");
    let run = agreed_run("jsonl", &files, json!({"skip_bad": true, "shards": 3}));
    assert_eq!((run.outcome.unwrap().0, run.messages.len()), (50_073, 4));
}

#[cfg(feature = "parquet")]
#[test]
fn row_groups_and_batches_keep_their_order_and_warn_once() {
    use std::sync::Arc;

    use arrow_array::types::Int32Type;
    use arrow_array::{ListArray, RecordBatch};
    use parquet::arrow::ArrowWriter;

    let lists = (0..20_000).map(|n| Some([Some(n), (n < 9000 || n % 500 > 0).then_some(1)]));
    let lists = ListArray::from_iter_primitive::<Int32Type, _, _>(lists);
    let batch = RecordBatch::try_from_iter([("a", Arc::new(lists) as _)]).unwrap();
    let parquet = |group: usize| {
        let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), None).unwrap();
        for start in (0..batch.num_rows()).step_by(group) {
            writer.write(&batch.slice(start, group)).and_then(|()| writer.flush()).unwrap();
        }
        writer.into_inner().unwrap()
    };
    let mut stream = arrow_ipc::writer::StreamWriter::try_new(Vec::new(), &batch.schema()).unwrap();
    stream.write(&batch).unwrap();
    for file in [parquet(1000), parquet(20_000), stream.into_inner().unwrap()] {
        let run = agreed_run("bin", &[file], json!({"arrays": true}));
        assert!(run.messages.len() == 1 && run.messages[0].contains("row 9000"), "{run:?}");
        assert_eq!(run.outcome.unwrap().0, 20_000);
    }
    let mut damaged = parquet(1000);
    let middle = damaged.len() / 2;
    damaged[middle..middle + 20_000].fill(0xff);
    let error = agreed_run("parquet", &[damaged], json!({})).outcome.unwrap_err();
    assert!(error.contains("row group"), "{error}");
}
