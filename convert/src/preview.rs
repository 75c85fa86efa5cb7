//! What `--dry-run` prints: the plan, and the columns of the first records.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use recshard::fields::{self, Field};
use recshard::internal::Summary;
use recshard::{Cancel, Encoding};

use crate::columns::ColumnTypes;
use crate::error::{Error, ErrorKind, Result};
use crate::field_choice::FieldChoice;
use crate::input::{Demand, Report, Sink};
use crate::layouts::{Input, Origin, Plan};
use crate::options::Options;
use crate::read;
use crate::text::{count, escape, number};

/// The columns are those of this many records, or of as many as take `SAMPLE_BYTES`.
const SAMPLE_RECORDS: u64 = 10_000;
const SAMPLE_BYTES: usize = 64 << 20;
/// A list shows this many items, and counts the others.
const SHOWN: usize = 20;

/// What a conversion would read and write. It displays as lines that are safe on a terminal.
#[derive(Debug)]
pub struct Preview {
    plan: Plan,
    encoding: Encoding,
    formats: Vec<String>,
    warnings: Vec<String>,
    fields: Vec<Field>,
    /// How many records were looked at, and whether those are all.
    records: u64,
    is_whole: bool,
}

impl Preview {
    pub(crate) fn new(plan: Plan, options: &Options) -> Result<Self> {
        let mut sample = Sample {
            options,
            choice: FieldChoice::new(&options.fields),
            encoding: Encoding::default(),
            input: String::new(),
            formats: Vec::new(),
            warnings: Vec::new(),
            summary: Summary::new(),
            records: 0,
            bytes: 0,
        };
        let read = |sink: &mut dyn Sink| read::read(&plan, options, &|_| {}, sink);
        let is_whole = match ColumnTypes::find(&plan, options, &read)?.read(&mut sample, &read) {
            Err(error) if error.kind() == ErrorKind::Cancelled && sample.is_full() => false,
            outcome => outcome.map(|()| true)?,
        };
        let Sample { encoding, mut formats, mut warnings, summary, records, .. } = sample;
        // What the plan says about each tree has lines of its own.
        for origin in origins(&plan) {
            let (name, unexpected) =
                (origin.tree.name(), origin.unexpected.describe().unwrap_or_default());
            formats.retain(|format| !format.starts_with(&format!("{name} ({}", origin.layout)));
            warnings.retain(|warning| *warning != format!("{name}: {unexpected}"));
        }
        let fields = summary.finish().unwrap_or_default();
        Ok(Self { plan, encoding, formats, warnings, fields, records, is_whole })
    }
}

fn origins(plan: &Plan) -> Vec<&Arc<Origin>> {
    let mut origins = Vec::from_iter(plan.inputs.iter().filter_map(Input::origin));
    origins.dedup_by(|a, b| Arc::ptr_eq(a, b));
    origins
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let layouts = origins(&self.plan)
            .into_iter()
            .map(|origin| format!("{}: {}", origin.tree.name(), origin.layout));
        list(f, "layout", layouts.collect())?;
        let (mut files, mut splits, mut classes) =
            (Vec::new(), BTreeMap::<_, u64>::new(), Vec::new());
        for input in &self.plan.inputs {
            match input {
                Input::Part(part, _) => {
                    files.push(part.file.to_string());
                    *splits.entry(part.split.as_deref()).or_default() += 1;
                }
                Input::Files(samples, _) => {
                    for (file, split) in &samples.items {
                        files.push(if files.len() < SHOWN {
                            file.to_string()
                        } else {
                            String::new()
                        });
                        *splits.entry(split.as_deref()).or_default() += 1;
                    }
                    let labels = samples.classes.iter().flat_map(|classes| &classes.labels);
                    classes.extend(labels.map(|(class, label)| format!("{label}  {class}")));
                }
                Input::Dataset { .. } => files.push(input.to_string()),
                Input::Nothing(_) => {}
            }
        }
        list(f, "files", files)?;
        list(f, "format", self.formats.clone())?;
        if splits.keys().any(Option::is_some) {
            let line = |(split, files): (Option<&str>, u64)| {
                format!("{}: {}", split.unwrap_or("none"), count(files, "file"))
            };
            list(f, "splits", splits.into_iter().map(line).collect())?;
        }
        list(f, "classes", classes)?;
        let records = count(self.records, &format!("{} record", self.encoding));
        list(
            f,
            "records",
            vec![if self.is_whole {
                records
            } else {
                format!("more than the {records} that were looked at")
            }],
        )?;
        let column = |field: &Field| format!("{}: {field}", field.name);
        for (place, field) in self.fields.iter().enumerate() {
            line(f, if place == 0 { "columns" } else { "" }, &column(field))?;
        }
        let accounts = origins(&self.plan)
            .into_iter()
            .flat_map(|origin| [&origin.left_out, &origin.unexpected]);
        list(f, "left out", accounts.flat_map(|account| account.kinds()).collect())?;
        list(f, "warnings", self.warnings.clone())
    }
}

fn line(f: &mut fmt::Formatter<'_>, title: &str, text: &str) -> fmt::Result {
    writeln!(f, "{title:9} {}", escape(text))
}

fn list(f: &mut fmt::Formatter<'_>, title: &str, items: Vec<String>) -> fmt::Result {
    for (place, item) in items.iter().take(SHOWN).enumerate() {
        line(f, if place == 0 { title } else { "" }, item)?;
    }
    match items.len().saturating_sub(SHOWN) {
        0 => Ok(()),
        more => line(f, "", &format!("and {} more", number(more as u64))),
    }
}

/// Looks at the first records, and then stops the reading.
struct Sample<'a> {
    options: &'a Options,
    choice: FieldChoice<'a>,
    encoding: Encoding,
    input: String,
    formats: Vec<String>,
    warnings: Vec<String>,
    summary: Summary,
    records: u64,
    bytes: usize,
}

impl Sample<'_> {
    fn is_full(&self) -> bool {
        self.records >= SAMPLE_RECORDS || self.bytes >= SAMPLE_BYTES
    }

    fn warn(&mut self, warning: String) {
        self.warnings.extend((self.warnings.len() < SHOWN).then_some(warning));
    }
}

impl Sink for Sample<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.encoding = self.options.record_encoding.unwrap_or(encoding);
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        if self.is_full() {
            let stop = Cancel::new();
            stop.cancel();
            return Ok(stop.check()?);
        }
        (self.records, self.bytes) = (self.records + 1, self.bytes + record.len());
        let record = self.choice.apply(record, self.encoding, &self.input, &mut Vec::new())?;
        if self.encoding == Encoding::Fields {
            self.summary.observe(fields::parse(record)?);
        }
        Ok(())
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        if !self.options.skip_bad {
            return Err(error);
        }
        self.warn(format!("skipped: {error}"));
        Ok(())
    }

    fn demand(&self) -> Demand {
        Demand { skips_bad_rows: self.options.skip_bad, only_counts: false }
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Enter(name) => self.input = name,
            Report::Detected(format) if !self.formats.contains(&format) => {
                self.formats.push(format)
            }
            Report::Warning(warning) => self.warn(format!("{}: {warning}", self.input)),
            _ => {}
        }
    }
}
