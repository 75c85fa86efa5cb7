//! The input parsers of `convert`, on any bytes.

use std::io::{self, Read};

use recshard::{Cancel, Encoding};
use recshard_convert::internal::{
    Head, Report, Sink, Source, find_format, is_pickle, masked_crc, read_source,
};
use recshard_convert::{ErrorKind, Escape, Options, Result};

/// A compressed input can hold a great deal. The sink refuses more than this many bytes.
const MAX_BYTES: usize = 1 << 20;

/// What a parser gave.
#[derive(Debug, Default, PartialEq)]
pub struct Parsed {
    pub encoding: Option<Encoding>,
    pub records: Vec<Vec<u8>>,
    /// Whether it took the whole input.
    pub accepted: bool,
    bytes: usize,
}

impl Sink for Parsed {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        assert!(self.encoding.replace(encoding).is_none(), "began twice");
        Ok(())
    }

    /// Each member of an archive is detected, and begins anew.
    fn report(&mut self, report: Report) {
        if matches!(report, Report::Enter(name) if name != "x") {
            self.encoding = None;
        }
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        let encoding = self.encoding.expect("a record came before its encoding");
        if matches!(encoding, Encoding::Text | Encoding::Json) {
            str::from_utf8(record).expect("text is UTF-8");
        }
        if encoding == Encoding::Fields {
            recshard::fields::parse(record).expect("fields are valid");
        }
        self.bytes += record.len() + size_of::<Vec<u8>>();
        if self.bytes > MAX_BYTES {
            let full = Cancel::new();
            full.cancel();
            return Ok(full.check()?);
        }
        self.records.push(record.to_vec());
        Ok(())
    }
}

/// Gives a few bytes at a time, as a pipe may.
struct Trickle<'a>(&'a [u8]);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = buffer.len().min(1 + self.0.len() % 13);
        self.0.read(&mut buffer[..count])
    }
}

pub(crate) fn collect(read: impl FnOnce(&mut Parsed) -> Result<()>) -> Parsed {
    let mut parsed = Parsed::default();
    match read(&mut parsed) {
        Ok(()) => parsed.accepted = true,
        Err(error) if error.kind() == ErrorKind::Cancelled => {}
        Err(error) if matches!(error.kind(), ErrorKind::Data | ErrorKind::Usage) => {
            let message = error.to_string();
            assert!(
                message.starts_with("x: ") || message.starts_with("x/"),
                "the input is not named: {message}"
            );
        }
        Err(error) => panic!("bad data is reported as {error:?}"),
    }
    parsed
}

/// Checks what holds for every format, which is enough for a target.
pub fn parse(format: &str, bytes: &[u8]) -> Parsed {
    parse_with(format, bytes, &Options::default())
}

/// Like [`parse`], with options.
pub fn parse_with(format: &str, bytes: &[u8], options: &Options) -> Parsed {
    let format = find_format(format).expect("a known format");
    for is_whole in [false, true] {
        (format.sniff)(Head { bytes, is_whole });
    }
    let read = |mut source| collect(|sink| format.read(&mut source, options, sink));
    let parsed = read(Source::new("x", bytes));
    assert_eq!(parsed, read(Source::new("x", Trickle(bytes))), "the size of reads matters");
    parsed
}

/// Decompression and detection, and `lines`, which takes what no other format does.
pub fn detect(bytes: &[u8]) {
    collect(|sink| read_source(Source::new("x", bytes), &Options::default(), sink));
    parse("lines", bytes);
}

/// Agrees with serde_json, but for `NaN` and `Infinity`.
pub fn jsonl(bytes: &[u8]) {
    let parsed = parse("jsonl", bytes);
    let Ok(text) = str::from_utf8(bytes) else { return assert!(!parsed.accepted) };
    let lines = text.strip_prefix('\u{feff}').unwrap_or(text).lines();
    let lines: Vec<_> = lines.filter(|l| !l.trim_matches([' ', '\t', '\r']).is_empty()).collect();
    let is_json = |line: &&str| serde_json::from_str::<serde::de::IgnoredAny>(line).is_ok();
    if !text.contains("NaN") && !text.contains("Infinity") {
        assert_eq!(parsed.accepted, lines.iter().all(is_json));
    }
    assert!(!parsed.accepted || parsed.records.iter().eq(lines.iter().map(|l| l.as_bytes())));
}

pub fn frames(bytes: &[u8]) {
    let parsed = parse("frames", bytes);
    let frame = |record: &Vec<u8>| [&(record.len() as u64).to_le_bytes(), &record[..]].concat();
    let framed: Vec<u8> = parsed.records.iter().flat_map(frame).collect();
    assert!(bytes.starts_with(&framed));
    assert_eq!(parsed.accepted, framed == bytes);
}

pub fn pickle(bytes: &[u8]) {
    let parsed = parse("pickle", bytes);
    let joined = parsed.records.concat();
    assert!(bytes.starts_with(&joined));
    assert_eq!(parsed.accepted, joined == bytes);
    assert!(parsed.records.iter().all(|record| is_pickle(record)));
}

/// Gives the items that serde_json finds.
pub fn json(bytes: &[u8]) {
    let parsed = parse("json", bytes);
    if let Ok(items) = serde_json::from_slice::<Vec<serde_json::Value>>(bytes) {
        let found = parsed.records.iter().map(|r| serde_json::from_slice::<serde_json::Value>(r));
        assert!(parsed.accepted && found.map(|item| item.unwrap()).eq(items));
    }
}

/// Also in the dialect that the first byte chooses.
pub fn table(bytes: &[u8]) {
    parse(["csv", "tsv", "whitespace"][bytes.len() % 3], bytes);
    let Some((&choice, text)) = bytes.split_first() else { return };
    let (choice, mut options) = (usize::from(choice), Options::default());
    options.delimiter = [",", "tab", "whitespace", "::", "§"][choice % 5].parse().ok();
    options.escape =
        Some([Escape::Double, Escape::Backslash, Escape::Sql, Escape::R][choice / 5 % 4]);
    options.thousands = [None, Some(','), Some('.'), Some(' ')][choice / 20 % 4];
    options.row_names = choice >= 192;
    parse_with("csv", text, &options);
}

pub fn arrays(bytes: &[u8]) {
    let format = match bytes.first() {
        Some(b'P') => "npz",
        Some(0) => "idx",
        _ => "npy",
    };
    parse(format, bytes);
}

/// Also as the one record of a sound file, to get past the checksums to `tf.Example`.
pub fn tfrecord(bytes: &[u8]) {
    parse("tfrecord", bytes);
    let length = (bytes.len() as u64).to_le_bytes();
    let crc = |bytes| masked_crc(bytes).to_le_bytes();
    let file = [&length[..], &crc(&length), bytes, &crc(bytes)].concat();
    assert_eq!(parse("tfrecord", &file).records, [bytes]);
    let mut options = Options::default();
    options.parse_example = true;
    collect(|sink| read_source(Source::new("x", &file[..]), &options, sink));
}

pub fn mxnet(bytes: &[u8]) {
    let parsed = parse("mxnet", bytes);
    assert!(parsed.records.iter().map(|record| record.len() + 8).sum::<usize>() <= bytes.len());
}

/// Also with the checksum of each block that resembles a header made right.
pub fn webdataset(bytes: &[u8]) {
    parse("webdataset", bytes);
    let mut sealed = bytes.to_vec();
    for header in sealed.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        header[148..156].fill(b' ');
        let sum: u32 = header.iter().copied().map(u32::from).sum();
        header[148..156].copy_from_slice(format!("{sum:07o}\0").as_bytes());
    }
    parse("webdataset", &sealed);
}
