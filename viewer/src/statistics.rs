//! The overview: the fields' types, and histograms from a sample of the records.

use std::collections::{BTreeMap, HashMap};

use recshard::fields::{Field, Value};
use recshard::internal::{Feature, Features, Summary};
use recshard::{Cancel, Dataset, EpochOptions, Result};
use recshard_media::MediaType;
use serde::Serialize;
use serde_json::json;

use crate::cell::{class_name, file_bytes, spell};
use crate::opened::Opened;
use crate::picture::as_float;
use crate::record::{Record, read_each};

/// The sample has at most this many records and, unless it has only one, about this many bytes.
const SAMPLE_RECORDS: u64 = 1000;
const SAMPLE_BYTES: u64 = 64 << 20;
/// Where a lone record costs a download or a whole chunk, the sample is this many runs of neighbours.
const RUNS: u64 = 40;
/// Only this many fields get a histogram.
const MAX_FIELDS: usize = 100;
const BINS: usize = 20;
/// A field with no more distinct values than this is counted by value, as labels are.
const MAX_LABELS: usize = 24;
const MAX_LABEL_BYTES: usize = 60;

pub fn overview(opened: &Opened, cancel: &Cancel) -> Result<serde_json::Value> {
    let (dataset, features) = (opened.dataset()?, opened.features()?);
    let (indices, runs) = sample_indices(dataset)?;
    let mut sample = Sample::new(features);
    // The sample is read in parts, so that it stops soon after the page has moved on.
    for part in indices.chunks(250) {
        cancel.check()?;
        read_each(dataset, part, |_, record| record.iter().for_each(|record| sample.add(record)))?;
    }
    // The counts in the summary of a view are those of its sources.
    let listed = dataset.fields().filter(|_| !dataset.is_view()).map(<[Field]>::to_vec);
    let counted = if listed.is_some() { dataset.len() } else { sample.sizes.len() as u64 };
    let fields = listed.or(sample.summary.finish()).unwrap_or_default();
    let fields = fields.iter().map(|field| {
        json!({
            "name": field.name,
            "type": field.to_string(),
            "nulls": field.nulls,
            "absent": counted.saturating_sub(field.count),
            "media": sample.columns.get(&field.name).map(|column| &column.media),
        })
    });
    let fields = Vec::from_iter(fields);
    let classes = features.leaves().into_iter().filter(|(_, feature)| !feature.classes.is_empty());
    let classes = classes.map(|(path, feature)| {
        json!({"field": path.join("."), "names": Vec::from_iter(feature.labelled_classes())})
    });
    let notes = dataset.metadata()?.into_iter();
    let notes = notes.filter(|(key, _)| key != Features::KEY || features.is_empty());
    let notes = notes.map(|(key, note)| (key, String::from_utf8_lossy(&note).into_owned()));
    let sizes = Histogram::of_numbers("Record size", "bytes", &sample.sizes);
    let histograms = sample.columns.iter().filter_map(|(name, column)| column.histogram(name));
    Ok(json!({
        "sampled": sample.sizes.len(),
        "unreadable": indices.len() - sample.sizes.len(),
        "runs": runs,
        "counted": counted,
        "fields": fields,
        "classes": Vec::from_iter(classes),
        "notes": Vec::from_iter(notes),
        "histograms": Vec::from_iter(sizes.into_iter().chain(histograms)),
    }))
}

/// The sample's indices, ascending, and how many runs they form if they are not drawn one by one.
fn sample_indices(dataset: &Dataset) -> Result<(Vec<u64>, Option<u64>)> {
    let len = dataset.len();
    let count = (SAMPLE_BYTES / dataset.record_size().max(1)).clamp(1, SAMPLE_RECORDS);
    if count >= len {
        return Ok((Vec::from_iter(0..len), None));
    } else if count > RUNS && (dataset.is_remote() || dataset.suggested_lanes(false)?.is_some()) {
        let runs = (0..RUNS).map(|run| run * (len / RUNS)).flat_map(|at| at..at + count / RUNS);
        return Ok((runs.collect(), Some(RUNS)));
    }
    let mut indices = dataset.epoch(&EpochOptions::new())?.indices(count)?;
    indices.sort_unstable();
    Ok((indices, None))
}

struct Sample<'a> {
    features: &'a Features,
    summary: Summary,
    sizes: Vec<f64>,
    columns: BTreeMap<String, Column>,
}

impl<'a> Sample<'a> {
    fn new(features: &'a Features) -> Self {
        Self { features, summary: Summary::new(), sizes: Vec::new(), columns: BTreeMap::new() }
    }

    fn add(&mut self, record: &Record) {
        self.sizes.push(record.size as f64);
        // The one value of a record without fields is as long as the record.
        let Some(map) = record.as_map() else { return };
        self.summary.observe(map);
        for (name, value) in map.iter() {
            if self.columns.len() < MAX_FIELDS || self.columns.contains_key(name) {
                self.columns.entry(name.into()).or_default().add(value, self.features.0.get(name));
            }
        }
    }
}

/// What the sample has in one field.
#[derive(Default)]
struct Column {
    /// The values of numbers, and the lengths of all else, by their unit.
    measures: BTreeMap<&'static str, Vec<f64>>,
    labels: HashMap<String, u64>,
    /// Whether some value is no label.
    has_other_values: bool,
    has_classes: bool,
    /// How many files there are of each media type.
    media: BTreeMap<&'static str, u64>,
}

impl Column {
    fn add(&mut self, value: Value, feature: Option<&Feature>) {
        let length = |unit, length: usize| Some((unit, length as f64));
        let (measure, label) = match value {
            Value::Null => return,
            Value::Bool(_) => (None, Some(spell(value))),
            Value::Int(int) => (Some(("value", int as f64)), Some(spell(value))),
            Value::Float(float) => (Some(("value", float)), None),
            Value::Text(text) => (
                length("characters", text.chars().count()),
                (text.len() <= MAX_LABEL_BYTES).then(|| text.into()),
            ),
            Value::Bytes(bytes) => (length("bytes", bytes.len()), None),
            Value::List(list) => (length("items", list.iter().count()), None),
            Value::Array(array) => match array.shape().next() {
                Some(first) => (length("items", first as usize), None),
                None => (
                    array.elements().next().as_ref().and_then(as_float).map(|x| ("value", x)),
                    "biu".contains(array.dtype().kind()).then(|| spell(value)),
                ),
            },
            _ => (None, None),
        };
        if let Some((unit, measure)) = measure.filter(|(_, measure)| measure.is_finite()) {
            self.measures.entry(unit).or_default().push(measure);
        }
        if let Some(kind) = file_bytes(value).and_then(MediaType::of) {
            *self.media.entry(kind.name()).or_default() += 1;
        }
        let class = class_name(value, feature);
        self.has_classes |= class.is_some();
        match class.map(String::from).or(label) {
            Some(label) => *self.labels.entry(label).or_default() += 1,
            None => self.has_other_values = true,
        }
    }

    fn histogram(&self, name: &str) -> Option<Histogram> {
        let repeats = self.labels.values().any(|&count| count > 1);
        let has_few_values = repeats && self.labels.len() <= MAX_LABELS;
        if !self.has_other_values && (self.has_classes || has_few_values) {
            let mut counts = Vec::from_iter(self.labels.clone());
            counts.sort_by(|a, b| b.1.cmp(&a.1).then_with(|| a.0.cmp(&b.0)));
            return Some(Histogram::Labels { name: name.into(), counts });
        }
        let (unit, numbers) = self.measures.iter().max_by_key(|(_, numbers)| numbers.len())?;
        Histogram::of_numbers(name, unit, numbers)
    }
}

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "lowercase")]
enum Histogram {
    /// How often each label occurs, the most frequent first.
    Labels { name: String, counts: Vec<(String, u64)> },
    /// `counts` are those of bins that are `width` wide, from `min` on.
    Numbers {
        name: String,
        unit: &'static str,
        min: f64,
        median: f64,
        max: f64,
        width: f64,
        counts: Vec<u64>,
    },
}

impl Histogram {
    fn of_numbers(name: &str, unit: &'static str, numbers: &[f64]) -> Option<Self> {
        let mut sorted = numbers.to_vec();
        sorted.sort_by(f64::total_cmp);
        let (min, max) = (*sorted.first()?, *sorted.last()?);
        // Dividing first keeps the widest range of floats finite.
        let share = |number: f64| number / BINS as f64 - min / BINS as f64;
        let (width, bins) = match sorted.iter().all(|number| number.fract() == 0.0) {
            // Each bin of whole numbers must span equally many of them.
            true if max - min < 1e15 => {
                let width = ((max - min + 1.0) / BINS as f64).ceil();
                (width, ((max - min) / width) as usize + 1)
            }
            _ => (share(max), if min == max { 1 } else { BINS }),
        };
        let mut counts = vec![0; bins];
        for number in &sorted {
            counts[(((number - min) / width) as usize).min(bins - 1)] += 1;
        }
        let median = sorted[sorted.len() / 2];
        Some(Self::Numbers { name: name.into(), unit, min, median, max, width, counts })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn counts(numbers: &[f64]) -> Vec<u64> {
        match Histogram::of_numbers("", "", numbers) {
            Some(Histogram::Numbers { counts, .. }) => counts,
            other => panic!("{other:?}"),
        }
    }

    #[test]
    fn even_whole_numbers_give_even_bins() {
        assert_eq!(counts(&Vec::from_iter((0..30).map(f64::from))), [2; 15]);
    }

    #[test]
    fn every_number_is_in_a_bin() {
        for numbers in [&[0.5][..], &[7.0, 7.0], &[f64::MIN, 0.0, f64::MAX], &[0.0, 5e-324]] {
            assert_eq!(counts(numbers).iter().sum::<u64>(), numbers.len() as u64);
        }
    }
}
