//! The input parsers, driven from byte slices.

use std::io::{self, Read, Write};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use recshard_convert::internal::{Checker, Report, Sink, Source, find_format, read_source};
use recshard_convert::{ErrorKind, Options, Result, input_formats};

type Records = Vec<Vec<u8>>;

fn frames(records: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for record in records {
        bytes.extend((record.as_ref().len() as u64).to_le_bytes());
        bytes.extend(record.as_ref());
    }
    bytes
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut compressed = Vec::new();
    flate2::read::GzEncoder::new(bytes, flate2::Compression::fast())
        .read_to_end(&mut compressed)
        .unwrap();
    compressed
}

/// Gives one byte at a time, so that every record straddles reads.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(&mut buffer[..1])
    }
}

/// Parses `bytes` all at once and in a trickle, which must agree.
fn parse(format: &str, bytes: &[u8]) -> Result<Records> {
    let [whole, trickled] =
        [Source::new("in", bytes), Source::new("in", Trickle(bytes))].map(|mut source| {
            let mut records = Records::new();
            find_format(format)
                .unwrap()
                .read(&mut source, &Options::default(), &mut records)
                .map(|()| records)
        });
    assert_eq!(format!("{whole:?}"), format!("{trickled:?}"));
    whole
}

#[derive(Default)]
struct Found(String, Records);

impl Sink for Found {
    fn report(&mut self, report: Report) {
        if let Report::Detected(description) = report {
            self.0 = description;
        }
    }

    fn begin(&mut self, _: recshard::Encoding) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.1.record(record)
    }
}

fn detect(name: &str, bytes: &[u8]) -> Result<(String, Records)> {
    let mut found = Found::default();
    read_source(Source::new(name, bytes), &Options::default(), &mut found)?;
    Ok((found.0, found.1))
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(outcome: Result<T>, expected: &str) {
    let error = outcome.unwrap_err();
    assert!(error.to_string().contains(expected), "{error}");
    assert_eq!(error.kind(), ErrorKind::Data);
}

fn paddle_chunk(words: [u32; 4], body: &[u8]) -> Vec<u8> {
    [&[4, 3, 2, 1], words.map(u32::to_le_bytes).as_flattened(), body].concat()
}

const PADDLE_BODY: &[u8] = b"\x02\0\0\0hi\0\0\0\0";

fn go_chunk() -> Vec<u8> {
    paddle_chunk([crc32fast::hash(PADDLE_BODY), 0, 10, 2], PADDLE_BODY)
}

#[test]
fn lines_lose_only_their_ends_and_the_bom() {
    let records = parse("lines", b"\xef\xbb\xbfa\r\n\n b\rc \nlast").unwrap();
    assert_eq!(records, [&b"a"[..], b"", b" b\rc ", b"last"]);
    assert_refused(parse("lines", b"ok\n\xc3\xa9\xe9\n"), "line 2, column 2: not UTF-8");
}

#[test]
fn jsonl_takes_what_python_writes() {
    let deep = "[".repeat(20_000) + &"]".repeat(20_000);
    let lines = [r#" {"a": NaN, "b": [-Infinity, Infinity]} "#, r#""\ud83d""#, "1e999", &deep];
    assert_eq!(parse("jsonl", lines.join("\n \n").as_bytes()).unwrap(), lines.map(str::as_bytes));
}

#[test]
fn jsonl_names_the_line_and_column() {
    assert_refused(parse("jsonl", b"{}\n\n{\"a\": 1,}\n"), "in: line 3, column 9: invalid JSON");
    assert_refused(parse("jsonl", b"\"\xff\""), "line 1, column 2: not UTF-8");
}

#[test]
fn json_strings_are_checked_at_every_alignment() {
    let mut checker = Checker::default();
    for byte in 0..=u8::MAX {
        for at in 1..20 {
            let mut text = [b"\"", &[b'x'; 20][..], b"\""].concat();
            text[at] = byte;
            let is_plain = byte >= 0x20 && !b"\"\\".contains(&byte);
            assert_eq!(checker.check(&text).is_ok(), is_plain, "{byte:#x} at {at}");
        }
    }
}

#[test]
fn frames_refuse_cuts_and_absurd_lengths() {
    let bytes = frames(&["one", "", "three"]);
    assert_eq!(parse("frames", &bytes).unwrap(), [&b"one"[..], b"", b"three"]);
    assert_refused(parse("frames", &bytes[..bytes.len() - 1]), "offset 19: the input is cut short");
    assert_refused(parse("frames", &bytes[..12]), "offset 11: the input is cut short");
    assert_refused(parse("frames", &(1u64 << 60).to_le_bytes()), "over the limit");
}

#[test]
fn pickles_split_at_stop_and_nowhere_else() {
    let pickles = [&b"\x80\x04C\x04.\x80\x04.\x94."[..], b"cm.\nf.\n(S'.'\ntR.", b"K.."];
    let bytes = pickles.concat();
    assert_eq!(parse("pickle", &bytes).unwrap(), pickles);
    assert_refused(parse("pickle", &bytes[..15]), "offset 10: the input is cut short");
    assert_refused(parse("pickle", b"\x80\x04N\x80\x04N."), "offset 3: byte 0x80");
    assert_refused(parse("pickle", b"T\xff\xff\xff\xff"), "over the limit");
    assert_refused(parse("pickle", &[&b"\x80\x04\x8e"[..], &[0xff; 8]].concat()), "over the limit");
}

#[test]
fn paddle_notices_every_flipped_bit_and_cut() {
    let chunk = go_chunk();
    assert_eq!(parse("paddle", &chunk).unwrap(), [&b"hi"[..], b""]);
    for bit in 0..chunk.len() * 8 {
        let mut flipped = chunk.clone();
        flipped[bit / 8] ^= 1 << (bit % 8);
        assert_refused(parse("paddle", &flipped), "offset 0");
    }
    for length in 1..chunk.len() {
        assert_refused(parse("paddle", &chunk[..length]), "cut short");
    }
}

#[test]
fn paddle_elasticdl_gzip_and_a_snappy_bomb() {
    let chunk =
        |code, body: &[u8]| paddle_chunk([2, crc32c::crc32c(body), code, body.len() as u32], body);
    assert_eq!(parse("paddle", &chunk(3, &gzip(PADDLE_BODY))).unwrap(), [&b"hi"[..], b""]);
    assert_refused(parse("paddle", &chunk(2, b"\xff\xff\xff\xff\x03x")), "impossible size");
}

#[test]
fn content_comes_before_the_name() {
    let long_array = format!("[{}1]\n", "1,".repeat(40_000));
    let cases: [(&str, &[u8], &str); 14] = [
        ("a.txt", b"{\"a\": 1}\n", "jsonl"),
        ("a.jsonl", b"\x80\x04N.", "pickle"),
        ("a.pkl", &go_chunk(), "paddle"),
        ("a", b"[1]\n\"b\"\n", "jsonl"),
        ("a", long_array.as_bytes(), "json"),
        ("a.TXT.gz", b"1\n2\n", "lines"),
        ("a", b"[INFO] started\n", "lines"),
        ("a", b"Sample 1\nSample 2\n", "lines"),
        ("a", b"1\napple\n", "lines"),
        ("a", b"(lp0\nI1\na.I2\n.", "pickle"),
        ("a", &frames(&[[b'x'; 0x280]]), "frames"),
        ("a", &frames(&[[b'x'; b'{' as usize]]), "frames"),
        ("a", b"", "empty"),
        ("a.jsonl", b"", "jsonl"),
    ];
    for (name, bytes, format) in cases {
        assert_eq!(detect(name, bytes).unwrap().0, format, "{name}: {}", bytes.escape_ascii());
    }
}

#[test]
fn mistaken_inputs_are_called_what_they_are() {
    assert_refused(detect("a", b"{\"a\": oops}\n"), "line 1, column 7");
    assert_refused(detect("a.jsonl", b"{\0}\0\n\0"), "--encoding utf-16le");
    assert_refused(detect("a.jsonl", b"version https://git-lfs.github.com/spec/v1\n"), "Git LFS");
    assert_refused(detect("a.jsonl.xz", b"\xfd7zXZ\0\0\x04"), "xz stream is cut short");
    assert_refused(detect("a", b"\x01\x02\x03\xff\xff\xff\xff\xff\xff"), "--from");
}

#[test]
fn every_member_is_read_and_every_cut_refused() {
    let zstd = |bytes: &[u8]| {
        let mut encoder = zstd::Encoder::new(Vec::new(), 1).unwrap();
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    };
    for (name, compress) in [("gzip", gzip as fn(&[u8]) -> Vec<u8>), ("zstd", zstd)] {
        let first = compress(b"{}\n{\"a\"");
        let both = [first.clone(), compress(b":1}\n")].concat();
        let expected = vec![b"{}".to_vec(), b"{\"a\":1}".to_vec()];
        assert_eq!(detect("a", &both).unwrap(), (format!("jsonl ({name})"), expected));
        for length in (4..both.len()).filter(|&length| length != first.len()) {
            assert_refused(detect("a", &both[..length]), &format!("{name} stream is cut short"));
        }
    }
}

#[test]
fn a_frame_length_that_spells_the_gzip_magic() {
    let record = vec![b'\xff'; 559_903];
    let bytes = frames(&[&record]);
    assert_eq!(detect("a.frames", &bytes).unwrap().1, [&record[..]]);
    assert_eq!(detect("a.frames", &gzip(&bytes)).unwrap().1, [record]);
}

#[test]
fn a_stream_can_be_made_seekable() {
    let mut source = Source::new("in", Trickle(b"skip the rest"));
    source.require(7).unwrap();
    source.advance(5);
    assert_eq!(io::read_to_string(source.seekable().unwrap()).unwrap(), "the rest");
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn json_grammar_agrees_with_serde_json(
        tokens in prop::collection::vec(prop::sample::select(vec![
            "{", "}", "[", "]", ",", ":", " ", "\"", "\"k\"", "{\"k\":", "[]", "\\", "\\u00e9",
            "0", "1", "-", ".", "e", "+", "true", "nul", "\t",
        ]), 0..7),
        wrap in prop::sample::select(vec![("", ""), ("[", "]"), ("{\"a\":", "}"), ("\"", "\"")]),
    ) {
        let text = [wrap.0, &tokens.concat(), wrap.1].concat();
        let expected = serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok();
        prop_assert_eq!(Checker::default().check(text.as_bytes()).is_ok(), expected, "{}", text);
    }

    #[test]
    fn any_bytes_are_records_or_bad_data(
        start in prop::sample::select(vec![&b""[..], b"\x80\x04", b"\x04\x03\x02\x01", b"{\""]),
        rest in prop::collection::vec(any::<u8>(), 0..40),
    ) {
        let bytes = [start, &rest].concat();
        let outcomes = input_formats().map(|format| parse(format.name, &bytes).map(drop));
        for outcome in outcomes.chain([detect("in", &bytes).map(drop)]) {
            prop_assert!(outcome.err().is_none_or(|error| error.kind() == ErrorKind::Data));
        }
    }
}
