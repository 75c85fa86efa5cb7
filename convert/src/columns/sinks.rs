//! The sinks that find the common types of columns, and that give records those types.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};

use recshard::Encoding;
use recshard::fields::{self, MapBuilder};
use recshard::internal::CommonTypes;

use super::given::GivenTypes;
use crate::error::{Error, Result};
use crate::input::{Checkpoints, Demand, Report, Sink, cannot_copy};
use crate::options::Options;
use crate::row_error::RowError;

/// Finds the common types, and keeps no record.
pub struct Survey<'a> {
    options: &'a Options,
    encoding: Encoding,
    types: CommonTypes,
}

impl<'a> Survey<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self { options, encoding: Encoding::default(), types: CommonTypes::default() }
    }

    /// The types of the columns that are kept, and whose values differ.
    pub fn changes(self) -> Option<CommonTypes> {
        let kept = &self.options.fields;
        self.types.changes(|name| kept.is_empty() || kept.iter().any(|kept| kept == name))
    }
}

impl Sink for Survey<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.encoding = encoding;
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        if self.encoding == Encoding::Fields {
            self.types.observe(fields::parse(record)?);
        }
        Ok(())
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        if self.options.skip_bad { Ok(()) } else { Err(error) }
    }

    fn demand(&self) -> Demand {
        Demand { skips_bad_rows: self.options.skip_bad, only_counts: false }
    }
}

/// Gives each record the types of `--type`, and then the common types. A record that cannot have them
/// exactly is a bad row.
pub struct Conform<'a> {
    inner: &'a mut dyn Sink,
    given: GivenTypes<'a>,
    changes: Option<&'a CommonTypes>,
    builder: MapBuilder,
    encoding: Encoding,
    /// The name of the current input, and how many rows it has had.
    input: String,
    rows: u64,
}

impl<'a> Conform<'a> {
    pub fn new(
        given: GivenTypes<'a>,
        changes: Option<&'a CommonTypes>,
        inner: &'a mut dyn Sink,
    ) -> Self {
        let (builder, encoding) = (MapBuilder::new(), Encoding::default());
        Self { inner, given, changes, builder, encoding, input: String::new(), rows: 0 }
    }

    /// Fails if `--type` names a field that no record has had.
    pub fn finish(self) -> Result<()> {
        let has_resumed = self.inner.checkpoints().is_some_and(|run| run.has_resumed());
        if has_resumed { Ok(()) } else { self.given.check() }
    }
}

impl Sink for Conform<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.encoding = encoding;
        self.inner.begin(encoding)
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        let Self { inner, given, changes, builder, encoding, input, rows } = self;
        let row = std::mem::replace(rows, *rows + 1);
        if *encoding != Encoding::Fields && given.is_empty() {
            return inner.record(record);
        } else if *encoding != Encoding::Fields {
            return Err(Error::usage(format!(
                "{input}: --type needs records with fields, and these are {encoding}; \
                 see --parse-json and --parse-example"
            )));
        }
        let (conformed, remedy) = match (given.apply(record), changes) {
            (Ok(record), Some(changes)) => (
                fields::parse(record).and_then(|record| changes.conform(record, builder)),
                "its column needs that type, so give it another with --type",
            ),
            (outcome, _) => (outcome, "change its --type"),
        };
        match conformed.map_err(RowError::from) {
            Ok(record) => inner.record(record),
            Err(RowError::Invalid(problem)) => inner.bad_row(Error::data(format!(
                "{input}: row {row}: {problem}; {remedy}, or see --skip-bad"
            ))),
            Err(error) => Err(error.at(input)),
        }
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        self.rows += 1;
        self.inner.bad_row(error)
    }

    fn demand(&self) -> Demand {
        self.inner.demand()
    }

    fn report(&mut self, mut report: Report) {
        match &mut report {
            Report::Enter(name) => (self.input, self.rows) = (name.clone(), 0),
            // Records that change do not keep their digest.
            Report::Dataset(_, digest) => *digest = None,
            _ => {}
        }
        self.inner.report(report);
    }

    fn checkpoints(&mut self) -> Option<&mut dyn Checkpoints> {
        self.inner.checkpoints()
    }
}

/// Keeps the records of a pipe in a temporary file until their common types are known.
pub struct Spool<'a> {
    inner: &'a mut dyn Sink,
    survey: Survey<'a>,
    file: BufWriter<File>,
    /// The calls to repeat, each with the number of records that follow it.
    calls: Vec<(Call, u64)>,
}

enum Call {
    Begin(Encoding),
    Report(Report),
}

fn spool_error(cause: io::Error) -> Error {
    cannot_copy("the input", cause)
}

impl<'a> Spool<'a> {
    pub fn new(options: &'a Options, inner: &'a mut dyn Sink) -> Result<Self> {
        let file = BufWriter::new(tempfile::tempfile().map_err(spool_error)?);
        Ok(Self { inner, survey: Survey::new(options), file, calls: Vec::new() })
    }

    pub fn replay(self) -> Result<()> {
        let mut file = self.file.into_inner().map_err(|error| spool_error(error.into_error()))?;
        file.rewind().map_err(spool_error)?;
        let (mut file, mut record) = (BufReader::new(file), Vec::new());
        let (cancel, changes) = (&self.survey.options.cancel, self.survey.changes());
        let mut sink = Conform::new(GivenTypes::default(), changes.as_ref(), self.inner);
        for (call, records) in self.calls {
            match call {
                Call::Begin(encoding) => sink.begin(encoding)?,
                Call::Report(report) => sink.report(report),
            }
            for _ in 0..records {
                cancel.check()?;
                let mut size = [0; 8];
                file.read_exact(&mut size).map_err(spool_error)?;
                record.clear();
                let mut next = file.by_ref().take(u64::from_le_bytes(size));
                next.read_to_end(&mut record).map_err(spool_error)?;
                sink.record(&record)?;
            }
        }
        Ok(())
    }
}

impl Sink for Spool<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.calls.push((Call::Begin(encoding), 0));
        self.survey.begin(encoding)
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.calls.last_mut().expect("`begin` comes before the records").1 += 1;
        self.file.write_all(&(record.len() as u64).to_le_bytes()).map_err(spool_error)?;
        self.file.write_all(record).map_err(spool_error)?;
        self.survey.record(record)
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        self.inner.bad_row(error)
    }

    fn demand(&self) -> Demand {
        self.survey.demand()
    }

    fn report(&mut self, report: Report) {
        self.calls.push((Call::Report(report), 0));
    }
}
