//! The sink that writes records into datasets and publishes them.

use std::collections::BTreeMap;
use std::path::Path;

use recshard::internal::{Earlier, Features, Published, Resumed, Run};
use recshard::{Digest, Encoding, Sealed, Writer};

use super::outcome::{Outcome, Written};
use super::position::{Marks, Position, Saved, Tally};
use super::shrink::Shrinker;
use super::split::Splitter;
use super::target::{self, Target, destinations};
use crate::error::{Error, Result};
use crate::event::{Event, Stage, Warning};
use crate::field_choice::FieldChoice;
use crate::input::{Checkpoints, Demand, Report, Sink};
use crate::options::Options;

/// Warnings are limited, since thousands of inputs may share one flaw.
const MAX_WARNINGS: usize = 10;

/// Starts its writers at the first record, so that an empty input has no say in the encoding.
pub struct DatasetSink<'a> {
    output: &'a Path,
    options: &'a Options,
    report: &'a dyn Fn(Event),
    /// The reserved destinations. The first record turns them into `writers`.
    targets: Vec<Target>,
    writers: Vec<Writer>,
    splitter: Splitter,
    shrinker: Option<Shrinker>,
    fields: FieldChoice<'a>,
    /// The encoding of the first record, and the name of its input.
    started: Option<(Encoding, String)>,
    /// The name of the input being read.
    input: String,
    /// The encoding of the input being read.
    encoding: Encoding,
    notes: BTreeMap<String, Vec<u8>>,
    /// Why the input being read cannot be joined to those before it.
    clash: Option<Error>,
    tally: Tally,
    /// Where the run is in its inputs, if it can be resumed.
    position: Option<Position>,
    warnings: usize,
    outcome: Outcome,
}

impl<'a> DatasetSink<'a> {
    /// Fails on bad options or a destination that is taken, before any input is read. With a
    /// `request`, it goes on from an earlier run that had the same.
    pub fn reserve(
        output: &'a Path,
        options: &'a Options,
        request: Option<&dyn Run>,
        report: &'a dyn Fn(Event),
    ) -> Result<Self> {
        let (mut targets, mut shares, mut outcome) = (Vec::new(), Vec::new(), Outcome::default());
        for (split, path, share) in destinations(output, options) {
            if request.is_none() {
                targets.push(Target::reserve(options, &path, share)?);
            }
            shares.push(share);
            let shards = Vec::new();
            outcome.datasets.push(Written {
                split,
                path,
                shards,
                was_finished: false,
                protection: None,
            });
        }
        let mut sink = Self {
            output,
            options,
            report,
            targets,
            writers: Vec::new(),
            splitter: Splitter::new(&shares, options.seed),
            shrinker: options.shrink.map(|side| Shrinker::new(side.get(), options.thread_count())),
            fields: FieldChoice::new(&options.fields),
            started: None,
            input: String::new(),
            encoding: options.record_encoding.unwrap_or_default(),
            notes: BTreeMap::new(),
            clash: None,
            tally: Tally::default(),
            position: None,
            warnings: 0,
            outcome,
        };
        if let Some(request) = request {
            sink.resume(request)?;
        }
        Ok(sink)
    }

    fn resume(&mut self, request: &dyn Run) -> Result<()> {
        let (marks, output) = (Marks::default(), self.output.display());
        let saved = |earlier: &Earlier| {
            serde_json::from_value::<Saved>(earlier.reader.clone()).map_err(|_| {
                Error::usage(format!("{output}: another program began this; leave out --resume"))
            })
        };
        let (options, resumed) = target::resume(self.options, self.output, request, &marks)?;
        match resumed {
            Resumed::Fresh(reservation, obstacle) => {
                if let Some(obstacle) = obstacle {
                    let warning = format!("{output}: {obstacle}, so the conversion starts again");
                    (self.report)(Event::Warning(Warning(warning)));
                }
                self.targets.push(Target { options, reservation });
                self.position = Some(Position::new(marks, None, 0));
            }
            Resumed::Partly(reservation, earlier) => {
                let stored = earlier.shards.iter().map(|shard| shard.records).sum();
                self.position = Some(Position::new(marks, Some(saved(&earlier)?), stored));
                self.targets.push(Target { options, reservation });
                self.input = "an earlier input".into();
                self.start(earlier.encoding)?;
            }
            Resumed::Finished(earlier) => {
                self.tally = saved(&earlier)?.0.tally;
                self.outcome.encoding = earlier.encoding;
                self.outcome.datasets[0].shards = earlier.shards;
                self.outcome.datasets[0].was_finished = true;
                self.outcome.was_finished = true;
            }
        }
        Ok(())
    }

    /// Whether an earlier run has published the dataset, so that nothing is left to read.
    pub fn was_finished(&self) -> bool {
        self.outcome.was_finished
    }

    /// Whether the writers have started, which settles the sizes of the shards.
    pub fn has_started(&self) -> bool {
        self.started.is_some()
    }

    /// Tells the writer how many records will come. It must not be called for a split.
    pub fn expect(&mut self, records: u64) {
        self.targets[0].options = self.targets[0].options.clone().expected_records(records);
    }

    /// Seals the datasets and publishes them together, unless an earlier run did so. The caller
    /// confirms what is published.
    pub fn finish(mut self, input_count: usize) -> Result<(Outcome, Option<Published>)> {
        if self.position.as_mut().is_some_and(|position| !position.end(&mut self.tally)) {
            return Err(Error::data(format!(
                "{}: the inputs end before the records that are kept; start again without --resume",
                self.output.display()
            )));
        }
        self.fields.check(&self.tally.found_fields)?;
        self.outcome.formats = std::mem::take(&mut self.tally.formats);
        self.outcome.skipped_rows = self.tally.skipped_rows;
        if self.was_finished() {
            return Ok((self.outcome, None));
        }
        self.finish_shrinking()?;
        if self.started.is_none() {
            self.start(self.targets[0].reservation.encoding().unwrap_or(self.encoding))?;
        }
        self.options.cancel.check()?;
        let mut all = Vec::new();
        for (writer, dataset) in self.writers.drain(..).zip(&mut self.outcome.datasets) {
            let mut has_started = false;
            let sealed = writer.seal_with(|done, total| {
                if !std::mem::replace(&mut has_started, true) {
                    (self.report)(Event::Started { stage: Stage::Sharding, total: Some(total) });
                }
                (self.report)(Event::Progress(done));
                self.options.cancel.check()
            })?;
            if has_started {
                (self.report)(Event::Finished);
            }
            dataset.shards = sealed.shards().to_vec();
            all.push(sealed);
        }
        if self.tally.datasets == input_count
            && self.options.fields.is_empty()
            && self.shrinker.is_none()
        {
            self.outcome.unchanged_digest = Some(self.check_digest()?);
        }
        let published = Sealed::publish_unconfirmed(all)?;
        for (dataset, added) in self.outcome.datasets.iter_mut().zip(&published.datasets) {
            (dataset.shards, dataset.was_finished) = (added.shards.clone(), added.is_repeat);
        }
        self.outcome.was_finished = published.datasets.iter().all(|added| added.is_repeat);
        Ok((self.outcome, Some(published)))
    }

    /// Writes the oldest record that the shrinker has, and returns whether there was one.
    fn write_shrunk(&mut self) -> Result<bool> {
        let Some(job) = self.shrinker.as_mut().and_then(Shrinker::pop) else { return Ok(false) };
        if let Some(error) = job.error {
            return Err(Error::data(format!("{}: {error}", job.input)));
        }
        job.warnings.iter().for_each(|warning| self.warn_of(&job.input, warning));
        self.writers[job.dataset].write(&job.record)?;
        Ok(true)
    }

    fn finish_shrinking(&mut self) -> Result<()> {
        while self.write_shrunk()? {}
        self.outcome.shrunk = self.shrinker.as_ref().map(|shrinker| shrinker.total);
        if self.outcome.shrunk.is_some_and(|total| total.images == 0) && !self.has_resumed() {
            return Err(Error::usage(format!(
                "{}: --shrink does not apply, since no record has a JPEG, PNG or WebP image; leave it out",
                self.input
            )));
        }
        Ok(())
    }

    fn start(&mut self, encoding: Encoding) -> Result<()> {
        for (key, value) in &self.options.metadata {
            self.notes.insert(key.clone(), value.clone().into());
        }
        for target in std::mem::take(&mut self.targets) {
            self.writers.push(target.start(encoding, &self.notes)?);
        }
        self.started = Some((encoding, self.input.clone()));
        self.outcome.encoding = encoding;
        Ok(())
    }

    /// Notes count only until the writers have started.
    fn add_notes(&mut self, notes: impl IntoIterator<Item = (String, Vec<u8>)>) {
        for (key, value) in notes {
            match (key == Features::KEY).then(|| Features::parse(&value)).flatten() {
                Some(features) => self.add_features(features),
                None if self.started.is_none() => drop(self.notes.insert(key, value)),
                None => {}
            }
        }
        if self.started.is_none() {
            self.fields.narrow_columns(&mut self.notes);
        }
    }

    /// The features of every input count, since its labels must mean what the earlier ones do.
    fn add_features(&mut self, mut features: Features) {
        self.fields.narrow_features(&mut features);
        match self.tally.features.join(&features) {
            Ok(true) if self.started.is_none() => {
                self.notes.insert(Features::KEY.into(), self.tally.features.to_json().into());
            }
            Ok(true) if !self.has_resumed() => self.warn(
                "the first input lacks some of its class names or media types, so those are not kept",
            ),
            Ok(_) => {}
            Err(problem) => {
                let remedy = "convert the inputs apart, or leave that field out with --fields";
                self.clash = Some(Error::data(format!("{}: {problem}; {remedy}", self.input)));
            }
        }
    }

    fn warn(&mut self, message: &str) {
        self.warn_of(&self.input.clone(), message);
    }

    fn warn_of(&mut self, input: &str, message: &str) {
        self.warnings += 1;
        match self.warnings {
            ..=MAX_WARNINGS => {
                (self.report)(Event::Warning(Warning(format!("{input}: {message}"))))
            }
            count if count == MAX_WARNINGS + 1 => (self.report)(Event::MoreWarnings),
            _ => {}
        }
    }

    /// Checks that what was written has the digest of the input datasets, and returns it.
    fn check_digest(&self) -> Result<Digest> {
        let read = self.tally.digest;
        let shards = self.outcome.datasets.iter().flat_map(|dataset| &dataset.shards);
        let written: Digest = shards.map(|shard| shard.digest).sum();
        if read != written {
            return Err(Error::data(format!(
                "{}: the digest is {written}, but the inputs state {read}, so nothing was \
                 published; validate them",
                self.output.display()
            )));
        }
        Ok(written)
    }
}

impl Sink for DatasetSink<'_> {
    fn begin(&mut self, encoding: Encoding) -> Result<()> {
        self.encoding = self.options.record_encoding.unwrap_or(encoding);
        Ok(())
    }

    fn record(&mut self, record: &[u8]) -> Result<()> {
        if let Some(clash) = &self.clash {
            return Err(clash.clone());
        }
        if self.position.as_mut().is_some_and(Position::pass_record) {
            self.fields.apply(record, self.encoding, &self.input, &mut self.tally.found_fields)?;
            return Ok(self.options.cancel.check()?);
        }
        match &self.started {
            Some((encoding, _)) if *encoding == self.encoding => {}
            Some((encoding, first_input)) => {
                return Err(Error::usage(format!(
                    "{} holds {} records, but {first_input} holds {encoding} records; \
                     convert them apart, or settle it with --from or --as",
                    self.input, self.encoding,
                )));
            }
            None => self.start(self.encoding)?,
        }
        let found = &mut self.tally.found_fields;
        let record = self.fields.apply(record, self.encoding, &self.input, found)?;
        let dataset = self.splitter.next_dataset();
        let Some(shrinker) = &mut self.shrinker else {
            return Ok(self.writers[dataset].write(record)?);
        };
        shrinker.push(record, self.encoding, dataset, &self.input);
        while self.shrinker.as_ref().is_some_and(Shrinker::is_full) && self.write_shrunk()? {}
        Ok(())
    }

    fn bad_row(&mut self, error: Error) -> Result<()> {
        if !self.options.skip_bad {
            return Err(error);
        }
        self.tally.skipped_rows += 1;
        (self.report)(Event::SkippedRow(error));
        Ok(())
    }

    fn demand(&self) -> Demand {
        Demand { skips_bad_rows: self.options.skip_bad, only_counts: false }
    }

    fn report(&mut self, report: Report) {
        match report {
            Report::Enter(name) => self.input = name,
            Report::Place(_) => {}
            Report::Detected(format) if self.tally.formats.contains(&format) => {}
            Report::Detected(format) => self.tally.formats.push(format),
            Report::Warning(message) => self.warn(&message),
            Report::Columns(names) => {
                self.add_notes([(
                    "columns".into(),
                    serde_json::Value::from(names).to_string().into(),
                )]);
            }
            Report::Note(key, value) => self.add_notes([(key, value)]),
            Report::Dataset(notes, digest) => {
                self.add_notes(notes);
                if let Some(digest) = digest {
                    self.tally.datasets += 1;
                    self.tally.digest = self.tally.digest + digest;
                }
            }
        }
    }

    fn checkpoints(&mut self) -> Option<&mut dyn Checkpoints> {
        self.position.is_some().then_some(self)
    }
}

impl Checkpoints for DatasetSink<'_> {
    fn skip_input(&mut self, place: usize) -> bool {
        self.position.as_mut().is_some_and(|position| position.enter_input(place, &mut self.tally))
    }

    fn skip_part(&mut self) -> bool {
        self.position.as_mut().is_some_and(|position| position.enter_part(&mut self.tally))
    }

    fn keep(&mut self, key: &str, state: serde_json::Value) {
        if let Some(position) = &mut self.position {
            position.keep(key, state);
        }
    }

    fn recall(&self, key: &str) -> Option<serde_json::Value> {
        self.position.as_ref()?.recall(key)
    }

    fn has_resumed(&self) -> bool {
        self.position.as_ref().is_some_and(Position::has_resumed)
    }
}
