//! UTF-8 text, a record on each line.

use recshard::Encoding;

use crate::error::{Error, Result};
use crate::input::{
    BlockParser, Confidence, Format, Head, NOT_UTF8, Reader, Sink, Source, parse_in_blocks,
};
use crate::options::Options;
use crate::syntax::BOM;

pub const FORMAT: Format = Format {
    name: "lines",
    about: "UTF-8 text, a record on each line",
    extensions: &["txt", "text", "log"],
    sniff,
    is_text: true,
    reader: Reader::Single(read),
};

/// Text in another character set passes too, so that reading it names the line at fault.
pub fn sniff(head: Head) -> Confidence {
    let is_binary = |byte: &u8| matches!(byte, 0..=6 | 14..=25);
    if head.bytes.iter().any(is_binary) { Confidence::None } else { Confidence::Possible }
}

fn read(source: &mut Source, options: &Options, sink: &mut dyn Sink) -> Result<()> {
    sink.begin(Encoding::Text)?;
    for_each(source, Text, options, sink).map(drop)
}

/// What a format does with each line. Each block of lines has a visitor of its own.
pub trait LineVisitor: Send + Sized + 'static {
    fn visit(&mut self, line: Line, sink: &mut dyn Sink) -> Result<()>;

    /// A visitor that has seen nothing.
    fn fork(&self) -> Self;

    /// Adds what a visitor has seen in the lines that follow.
    fn join(&mut self, _later: Self) {}
}

struct Text;

impl LineVisitor for Text {
    fn visit(&mut self, line: Line, sink: &mut dyn Sink) -> Result<()> {
        match (!sink.demand().only_counts).then(|| line.check_utf8()) {
            Some(Err(error)) => sink.bad_row(error),
            _ => sink.record(line.bytes),
        }
    }

    fn fork(&self) -> Self {
        Self
    }
}

/// A line without its LF or CRLF.
pub struct Line<'a> {
    pub bytes: &'a [u8],
    number: u64,
    source: &'a Source<'a>,
}

impl Line<'_> {
    /// The name of its input.
    pub fn input(&self) -> &str {
        self.source.name()
    }

    pub fn check_utf8(&self) -> Result<()> {
        let checked = simdutf8::compat::from_utf8(self.bytes);
        checked.map(drop).map_err(|cause| self.invalid(cause.valid_up_to(), NOT_UTF8))
    }

    /// Makes the error for bad data at this index. Its column counts characters from 1, as in
    /// editors.
    pub fn invalid(&self, index: usize, problem: impl std::fmt::Display) -> Error {
        let column = 1 + self.bytes[..index].iter().filter(|&&byte| byte & 0xc0 != 0x80).count();
        self.source.invalid_at(format_args!("line {}, column {column}", self.number), problem)
    }
}

/// Splits on LF alone, after dropping a byte order mark. The last line end is optional.
pub fn for_each<V: LineVisitor>(
    source: &mut Source,
    visitor: V,
    options: &Options,
    sink: &mut dyn Sink,
) -> Result<V> {
    source.skip_prefix(BOM)?;
    let mut parser = LineParser { visitor, line: 1 };
    parse_in_blocks(&mut parser, source, options.thread_count(), sink)?;
    Ok(parser.visitor)
}

struct LineParser<V> {
    visitor: V,
    line: u64,
}

impl<V: LineVisitor> BlockParser for LineParser<V> {
    fn parse(&mut self, source: &mut Source, until: u64, sink: &mut dyn Sink) -> Result<()> {
        while source.offset() < until
            && let Some(taken) = next_line(source)?
        {
            let mut bytes = &source.window()[..taken];
            if let Some(line) = bytes.strip_suffix(b"\n") {
                bytes = line.strip_suffix(b"\r").unwrap_or(line);
            }
            source.check_size(bytes.len() as u64)?;
            self.visitor.visit(Line { bytes, number: self.line, source }, sink)?;
            source.advance(taken);
            self.line += 1;
        }
        Ok(())
    }

    fn next_line(&self) -> Option<u64> {
        Some(self.line)
    }

    fn fork(&self, line: u64) -> Self {
        Self { visitor: self.visitor.fork(), line }
    }

    fn join(&mut self, later: Self) {
        self.line = later.line;
        self.visitor.join(later.visitor);
    }
}

/// Brings a whole line into the window and returns its length, line end included.
fn next_line(source: &mut Source) -> Result<Option<usize>> {
    let mut searched = 0;
    loop {
        if let Some(index) = memchr::memchr(b'\n', &source.window()[searched..]) {
            return Ok(Some(searched + index + 1));
        }
        searched = source.window().len();
        // The last byte may be the CR of a line end.
        source.check_size(searched.saturating_sub(1) as u64)?;
        if !source.extend()? {
            return Ok((searched > 0).then_some(searched));
        }
    }
}
