//! Turns the inputs of `convert` into records.
//!
//! Arguments [`expand`] to [`Input`]s. Each in turn is opened as a [`Source`], unwrapped if it is
//! compressed, and given to the parser of its [`Format`], which pushes records into a [`Sink`].

mod compression;
mod detect;
mod expand;
pub mod formats;
pub mod json;
pub mod opcodes;
mod open;
mod pipe;
mod source;

use recshard::Encoding;

pub use crate::error::{Error, Result};
pub use expand::{Input, expand};
pub use formats::{FORMATS, Format};
pub use source::{Head, Source};

/// The flags that say how to read inputs. Every parser gets them.
#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Input")]
pub struct Options {
    /// The format of the inputs [default: told from the content, then the name]
    #[arg(long, value_name = "FORMAT", value_parser = formats::by_name())]
    pub from: Option<&'static Format>,
}

/// Where a parser puts what it finds.
pub trait Sink {
    /// Says what the records of this input hold. It comes before the first of them.
    fn begin(&mut self, encoding: Encoding) -> Result<()>;

    fn record(&mut self, record: &[u8]) -> Result<()>;

    /// Reports something about this input that the user should know, but that loses no record.
    fn warn(&mut self, _message: &str) {}

    /// Whether only the number of records matters, so that a parser may skip costly checks.
    fn only_counts(&self) -> bool {
        false
    }
}

/// Collects records in memory, for tests and fuzz targets.
impl Sink for Vec<Vec<u8>> {
    fn begin(&mut self, _: Encoding) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.push(record.to_vec());
        Ok(())
    }
}

/// Reads one input to its end and says what it was, such as `jsonl (gzip)`.
///
/// `progress` is told each number of bytes read, as stored.
pub fn read(
    input: &Input,
    options: &Options,
    progress: &dyn Fn(u64),
    sink: &mut dyn Sink,
) -> Result<String> {
    read_source(open::open(input, progress)?, options, sink)
}

/// Like [`read`], for an input that is already open.
pub fn read_source(source: Source, options: &Options, sink: &mut dyn Sink) -> Result<String> {
    let named = options.from.or_else(|| detect::by_name(source.name()));
    let mut source = compression::unwrap(source, named)?;
    let format = match options.from {
        Some(format) => format,
        None if named.is_none() && source.at_end()? => return Ok("empty".into()),
        None => detect::by_content(&mut source, named)?,
    };
    (format.read)(&mut source, options, sink)?;
    Ok(match source.compression() {
        Some(compression) => format!("{} ({compression})", format.name),
        None => format.name.into(),
    })
}
