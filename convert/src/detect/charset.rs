//! Turns text in other character sets into UTF-8.

use std::io::{self, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};

use crate::error::{Error, Result};
use crate::formats;
use crate::input::{Confidence, Format, Source};

/// Transcodes `source` to UTF-8 if it is text. A byte order mark overrules the character set
/// `given`. `named` is the format that `--from` or the input's name suggests.
pub fn transcode<'a>(
    mut source: Source<'a>,
    given: Option<&'static Encoding>,
    named: Option<&Format>,
) -> Result<Source<'a>> {
    let head = source.head()?;
    let is_binary = |least| formats::all().any(|f| !f.is_text && (f.sniff)(head) >= least);
    let is_text = match named {
        Some(format) => format.is_text && !is_binary(Confidence::Certain),
        None => !is_binary(Confidence::Likely),
    };
    let encoding = Encoding::for_bom(head.bytes).map(|(encoding, _)| encoding).or(given);
    let problem = match (head.bytes, encoding) {
        _ if !is_text => return Ok(source),
        ([0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..], _) => {
            "this is UTF-32 text; pipe it through `iconv -f UTF-32 -t UTF-8`"
        }
        ([1..=255, 0, 1..=255, 0, 1..=255, 0, ..], None) => {
            "this looks like UTF-16; give --encoding utf-16le"
        }
        ([0, 1..=255, 0, 1..=255, 0, 1..=255, ..], None) => {
            "this looks like UTF-16; give --encoding utf-16be"
        }
        (_, Some(encoding)) if encoding != UTF_8 => {
            let (name, wrappers) = (source.name().to_owned(), source.wrappers().to_vec());
            let decoder = Some(encoding.new_decoder());
            let text = Source::new(name, Transcoder { source, decoder, line: 1 });
            return Ok(wrappers.into_iter().chain([encoding.name()]).fold(text, Source::inside));
        }
        _ => return Ok(source),
    };
    Err(Error::data(format!("{}: {problem}", source.name())))
}

/// Refuses malformed text, where the usual adapters put U+FFFD in its place.
struct Transcoder<'a> {
    source: Source<'a>,
    /// The decoder, or `None` once the input has ended.
    decoder: Option<Decoder>,
    line: usize,
}

impl Read for Transcoder<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        while let Some(decoder) = &mut self.decoder {
            let is_last = self.source.at_end().map_err(io::Error::other)?;
            let (result, read, written) =
                decoder.decode_to_utf8_without_replacement(self.source.window(), out, is_last);
            self.source.advance(read);
            self.line += memchr::memchr_iter(b'\n', &out[..written]).count();
            match result {
                DecoderResult::Malformed(..) => {
                    let problem = format!("not {}; see --encoding", decoder.encoding().name());
                    let place = format_args!("line {}", self.line);
                    return Err(io::Error::other(self.source.invalid_at(place, problem)));
                }
                DecoderResult::InputEmpty if is_last => self.decoder = None,
                _ => {}
            }
            if written > 0 {
                return Ok(written);
            }
        }
        Ok(0)
    }
}
