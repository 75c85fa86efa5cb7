//! The sink that stands between every reader and the dataset. It adds the columns of a table's
//! parts to their rows, tells what the plan has found, and notices the inputs that yield no record.

use std::sync::Arc;

use recshard::Encoding;
use recshard::fields::{self, MapBuilder};

use super::json_columns;
use crate::error::{Error, Result};
use crate::input::{Checkpoints, Demand, Format, Report, Sink};
use crate::layouts::{Constant, Input, Origin, Plan};
use crate::options::Options;
use crate::row_error::RowError;
use crate::tree::Kind;

type Columns = [(String, Constant)];

pub struct PartSink<'a> {
    inner: &'a mut dyn Sink,
    plan: &'a Plan,
    /// The place of the current input, and the columns that its rows gain.
    place: usize,
    columns: &'a Columns,
    /// The origin of the last input that was started.
    origin: Option<&'a Arc<Origin>>,
    /// One for each input.
    tallies: Vec<Tally>,
    /// What the first input was taken for, and then whatever else one was.
    descriptions: Vec<String>,
    encoding: Encoding,
    /// Whether each record comes from several inputs, so that no path describes it.
    joins_inputs: bool,
    builder: MapBuilder,
    json: Vec<u8>,
    /// Whether the user knows that a column could not be added.
    has_warned: bool,
}

#[derive(Clone, Default)]
struct Tally {
    /// What the input was taken for, once it has been opened.
    format: Option<Box<str>>,
    has_records: bool,
}

impl<'a> PartSink<'a> {
    pub fn new(plan: &'a Plan, inner: &'a mut dyn Sink) -> Self {
        Self {
            inner,
            plan,
            place: 0,
            columns: &[],
            origin: None,
            tallies: vec![Tally::default(); plan.inputs.len()],
            descriptions: Vec::new(),
            encoding: Encoding::default(),
            joins_inputs: false,
            builder: MapBuilder::new(),
            json: Vec::new(),
            has_warned: false,
        }
    }

    /// Enters the input at `place`. With the first input of a tree, it passes on what the plan says
    /// about that tree.
    pub fn start(&mut self, place: usize) {
        let input = &self.plan.inputs[place];
        if let Some(origin) =
            input.origin().filter(|&new| self.origin.is_none_or(|old| !Arc::ptr_eq(old, new)))
        {
            self.origin = Some(origin);
            let name = origin.tree.name();
            self.inner.enter(&name);
            let left_out = origin.left_out.describe().map(|text| format!("; {text}"));
            if origin.is_one_input() || left_out.is_some() {
                self.inner.detected(&format!(
                    "{name} ({}{})",
                    origin.layout,
                    left_out.unwrap_or_default()
                ));
            }
            origin.unexpected.report(self.inner);
            origin.warnings.iter().for_each(|warning| self.inner.warn(warning));
        }
        self.move_to(place);
        self.inner.enter(&input.to_string());
        if place == 0 {
            self.plan.warnings.iter().for_each(|warning| self.inner.warn(warning));
        }
    }

    fn move_to(&mut self, place: usize) {
        let part = self.plan.inputs[place].part().filter(|_| !self.joins_inputs);
        (self.place, self.columns) = (place, part.map_or(&[][..], |part| &part.columns));
    }

    /// Notes that the current input, which has this format, will be read with others at the end.
    pub fn join_group(&mut self, format: &Format, options: &Options) -> Result<()> {
        self.tallies[self.place].format = Some(format.name.into());
        // Arrays are joined row by row, so no record is one input's alone.
        if !format.is_text {
            (self.joins_inputs, self.tallies[self.place].has_records) = (true, true);
            if options.array_fields.is_empty() {
                self.do_without_columns("arrays")?;
            }
        }
        Ok(())
    }

    /// Warns of each input that gave no record. A folder or an archive counts as one.
    pub fn warn_of_empty_inputs(self) {
        let origin = |input: &'a Input| input.origin().filter(|origin| origin.is_one_input());
        let are_one = |a: &'a Input, b: &'a Input| {
            origin(a).zip(origin(b)).is_some_and(|(a, b)| Arc::ptr_eq(a, b))
        };
        let (mut tallies, is_alone) = (&self.tallies[..], self.plan.inputs.len() == 1);
        let mut rest = &self.plan.inputs[..];
        while let Some(first) = rest.first() {
            let count = 1 + rest[1..].iter().take_while(|input| are_one(first, input)).count();
            let own;
            ((own, tallies), rest) = (tallies.split_at(count), &rest[count..]);
            let reason = match (first, own[0].format.as_deref()) {
                _ if own.iter().any(|tally| tally.has_records) => continue,
                (Input::Files(..), _) => {
                    "the folder has no files but those that are left out".into()
                }
                (Input::Nothing(_), _) if !is_alone => continue,
                _ if origin(first).is_some() => "no part of the table has a row".into(),
                (_, None) => continue,
                (_, Some("empty")) => "it is empty".into(),
                (_, Some(format)) => format!("it was read as {format}, and holds no rows"),
            };
            self.inner.enter(
                &origin(first).map_or_else(|| first.to_string(), |origin| origin.tree.name()),
            );
            self.inner.warn(&format!("there are no records, since {reason}"));
        }
    }

    fn detected(&mut self, description: String) {
        self.tallies[self.place].format.get_or_insert_with(|| description.as_str().into());
        if self.descriptions.contains(&description) {
            return;
        }
        // Where inputs differ, the summary names the first that was taken for something else.
        match self.descriptions.first() {
            Some(_) if self.place > 0 => {
                self.inner
                    .detected(&format!("{description} such as {}", self.plan.inputs[self.place]));
            }
            _ => self.inner.detected(&description),
        }
        self.descriptions.push(description);
    }

    fn warn_once(&mut self, message: &str) {
        if !std::mem::replace(&mut self.has_warned, true) {
            self.inner.warn(message);
        }
    }

    /// Deals with `records` that have no room for the columns of their part. That is an error where it
    /// would join splits or partitions that the user has not named one by one.
    fn do_without_columns(&mut self, records: &str) -> Result<()> {
        let (input, columns) = (&self.plan.inputs[self.place], std::mem::take(&mut self.columns));
        let mut others = self.plan.parts().flat_map(|part| &part.columns);
        let has_other_value = |(name, value): &&(String, Constant)| {
            let is_other = |(other, its): &(String, Constant)| {
                other == name && ![value, &Constant::Null].contains(&its)
            };
            *value != Constant::Null && others.any(is_other)
        };
        let Some((name, _)) = columns.iter().filter(|_| !self.has_warned).find(has_other_value)
        else {
            return Ok(());
        };
        let problem = format!(
            "the files differ in their {name}, and {records} have no room for such a column"
        );
        if input.origin().is_some_and(|origin| origin.tree.kind == Kind::Named) {
            self.warn_once(&format!("{problem}, so they are joined unmarked"));
            return Ok(());
        }
        Err(Error::usage(format!(
            "{input}: {problem}; choose some with --include, or join them with --unmarked"
        )))
    }

    fn record_with_columns(&mut self, record: &[u8]) -> Result<()> {
        let clash = match self.encoding {
            Encoding::Fields => {
                let added = add_fields(record, self.columns, &mut self.builder);
                let (record, clash) =
                    added.map_err(|error| error.at(&self.plan.inputs[self.place]))?;
                self.inner.record(record)?;
                clash
            }
            Encoding::Json if record.trim_ascii_start().starts_with(b"{") => {
                let clash = json_columns::add(record, self.columns, &mut self.json);
                self.inner.record(&self.json)?;
                clash
            }
            encoding => {
                self.do_without_columns(&format!("these {encoding} records"))?;
                return self.inner.record(record);
            }
        };
        if let Some(name) = clash.filter(|_| !self.has_warned) {
            self.warn_once(&format!(
                "the rows have a column {name} that differs from the {name} in the path; theirs is kept"
            ));
        }
        Ok(())
    }
}

/// The row with the columns that it lacks, and the name of any that it has with another value.
fn add_fields<'r, 'c>(
    record: &'r [u8],
    columns: &'c Columns,
    builder: &'r mut MapBuilder,
) -> Result<(&'r [u8], Option<&'c str>), RowError> {
    let (row, mut clash) = (fields::parse(record)?, None);
    builder.clear();
    for (name, constant) in columns {
        match row.get(name) {
            Some(own) if json_columns::differs(own, constant) => clash = Some(name.as_str()),
            Some(_) => {}
            None => builder.insert(name, constant.value())?,
        }
    }
    row.iter().try_for_each(|(name, value)| builder.insert(name, value))?;
    Ok((builder.finish()?.as_record(), clash))
}

impl Sink for PartSink<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.encoding = encoding;
        self.inner.begin(encoding)
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        self.tallies[self.place].has_records = true;
        match self.columns.is_empty() || self.demand().only_counts {
            true => self.inner.record(record),
            false => self.record_with_columns(record),
        }
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        // A row that is skipped is reported, which says why it is no record.
        self.tallies[self.place].has_records = true;
        self.inner.bad_row(error)
    }

    fn demand(&self) -> Demand {
        self.inner.demand()
    }

    fn offer_count(&mut self, records: u64) -> bool {
        let is_taken = self.inner.offer_count(records);
        self.tallies[self.place].has_records |= is_taken && records > 0;
        is_taken
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Place(place) => self.move_to(place),
            Report::Detected(description) => self.detected(description),
            Report::Columns(mut names) => {
                for (name, _) in self.columns {
                    names.extend((!names.contains(name)).then(|| name.clone()));
                }
                self.inner.report(Report::Columns(names));
            }
            report => self.inner.report(report),
        }
    }

    fn checkpoints(&mut self) -> Option<&mut dyn Checkpoints> {
        self.inner.checkpoints()
    }
}
