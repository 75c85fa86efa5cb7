//! Where `convert` puts the records that parsers find.

use indicatif::{ProgressBar, WeakProgressBar};
use recshard::{Dataset, Encoding, ErrorKind, ShardInfo, WriteOptions, Writer};

use super::Args;
use crate::error::{Error, Result};
use crate::input::Sink;
use crate::{console, interrupt};

/// Ten thousand inputs with the same flaw should not fill the screen.
const MAX_WARNINGS: usize = 10;

#[derive(Default)]
pub struct Counter {
    pub records: u64,
}

impl Sink for Counter {
    fn begin(&mut self, _: Encoding) -> Result<()> {
        Ok(())
    }

    fn record(&mut self, _: &[u8]) -> Result<()> {
        self.records += 1;
        Ok(())
    }

    fn only_counts(&self) -> bool {
        true
    }
}

/// Starts its writer at the first record, so that an empty input has no say in the encoding.
pub struct DatasetSink<'a> {
    args: &'a Args,
    options: WriteOptions,
    /// A writer that only holds the destination until the real one starts.
    reservation: Option<Writer>,
    started: Option<Started>,
    /// The encoding of the dataset being appended to.
    existing: Option<Encoding>,
    /// The name and the encoding of the input being read.
    input: String,
    encoding: Encoding,
    bar: WeakProgressBar,
    warnings: usize,
    pub formats: Vec<String>,
}

struct Started {
    writer: Writer,
    encoding: Encoding,
    first_input: String,
}

impl<'a> DatasetSink<'a> {
    /// Fails on bad options or a destination that is taken, before any input is read.
    pub fn reserve(args: &'a Args) -> Result<Self> {
        let existing = args.append.then(|| Dataset::open(&args.output).ok()).flatten();
        let existing = existing.map(|dataset| dataset.encoding());
        let (options, encoding) =
            (args.write_options(), args.label.or(existing).unwrap_or_default());
        let reserved = options.clone().encoding(encoding).create(&args.output);
        let reserved = reserved.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => Error::Usage(format!("{error} (--overwrite, --append)")),
            _ => error.into(),
        });
        Ok(Self {
            reservation: Some(reserved?),
            args,
            options,
            started: None,
            existing,
            input: String::new(),
            encoding,
            bar: WeakProgressBar::new(),
            warnings: 0,
            formats: Vec::new(),
        })
    }

    pub fn expect(&mut self, records: u64) {
        self.options = self.options.clone().expected_records(records);
    }

    /// Warnings are printed around `bar`.
    pub fn follow(&mut self, bar: &ProgressBar) {
        self.bar = bar.downgrade();
    }

    /// Publishes the dataset. `new_bar` is called with the size of spooled records, if any wait.
    pub fn finish(
        mut self,
        new_bar: impl Fn(u64) -> ProgressBar,
    ) -> Result<(Encoding, Vec<ShardInfo>)> {
        let Started { writer, encoding, .. } = match self.started.take() {
            Some(started) => started,
            None => self.start(self.existing.unwrap_or(self.encoding))?,
        };
        interrupt::check()?;
        let mut bar = None;
        let shards = writer.finish_with(|done, total| {
            bar.get_or_insert_with(|| new_bar(total)).set_position(done);
            interrupt::check()
        })?;
        Ok((encoding, shards))
    }

    fn start(&mut self, encoding: Encoding) -> Result<Started> {
        self.reservation = None;
        let writer = self.options.clone().encoding(encoding).create(&self.args.output)?;
        Ok(Started { writer, encoding, first_input: self.input.clone() })
    }
}

impl Sink for DatasetSink<'_> {
    fn enter(&mut self, name: &str) {
        name.clone_into(&mut self.input);
    }

    fn detected(&mut self, description: &str) {
        if !self.formats.iter().any(|known| known == description) {
            self.formats.push(description.into());
        }
    }

    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.encoding = self.args.label.unwrap_or(encoding);
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        match &mut self.started {
            Some(started) if started.encoding == self.encoding => {
                Ok(started.writer.write(record)?)
            }
            Some(Started { encoding, first_input, .. }) => Err(Error::Usage(format!(
                "{} holds {} records, but {first_input} holds {encoding} records; \
                 convert them apart, or settle it with --from or --as",
                self.input, self.encoding,
            ))),
            None => {
                self.started = Some(self.start(self.encoding)?);
                self.record(record)
            }
        }
    }

    fn warn(&mut self, message: &str) {
        self.warnings += 1;
        let warning = match self.warnings {
            ..=MAX_WARNINGS => format!("warning: {}: {message}", self.input),
            count if count == MAX_WARNINGS + 1 => "further warnings are left out".into(),
            _ => return,
        };
        self.bar.upgrade().unwrap_or_else(ProgressBar::hidden).suspend(|| console::say(warning));
    }
}
