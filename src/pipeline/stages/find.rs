//! Finds the records that have one of some values in a field, and hashes values for the key index.

use std::collections::HashMap;
use std::sync::Arc;

use crate::format::fields::{self, Array, Dtype, Element, Value};
use crate::format::key_index::{Entry, key_hash};
use crate::format::measure::normal_form;
use crate::pipeline::stage::{RecordFailure, Samples, Stage};

/// NumPy's units of time that have a fixed length, and that length in attoseconds.
const TIME_UNITS: [(&str, i128); 11] = [
    ("W", 604_800 * SECOND),
    ("D", 86_400 * SECOND),
    ("h", 3600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", SECOND / 1000),
    ("us", SECOND / 1_000_000),
    ("ns", 1_000_000_000),
    ("ps", 1_000_000),
    ("fs", 1000),
    ("as", 1),
];
const SECOND: i128 = 10_i128.pow(18);

/// The values that a search looks for in one field.
pub(crate) struct Wanted {
    pub field: String,
    /// The normal form of each value, and its places in the caller's list.
    places: HashMap<Vec<u8>, Vec<usize>>,
    /// The size of the longest of those forms.
    longest: usize,
}

impl Wanted {
    pub(crate) fn new(field: &str, values: &[Value]) -> Self {
        let mut places = HashMap::<_, Vec<_>>::new();
        for (place, &value) in values.iter().enumerate() {
            let mut add = |value: Value| {
                let mut form = Vec::new();
                normal_form(value, &mut form);
                places.entry(form).or_default().push(place);
            };
            add(value);
            in_other_units(value, add);
        }
        let longest = places.keys().map(Vec::len).max().unwrap_or(0);
        Self { field: field.into(), places, longest }
    }

    /// The hashes under which a key index lists the values, sorted.
    pub(crate) fn hashes(&self) -> Vec<u64> {
        let mut hashes = Vec::from_iter(self.places.keys().map(|form| key_hash(form)));
        hashes.sort_unstable();
        hashes
    }

    /// The places of the wanted values that equal `value`. `form` is a buffer to reuse.
    fn places_of(&self, value: Value, form: &mut Vec<u8>) -> &[usize] {
        let least_size = match value {
            Value::Text(text) => text.len(),
            Value::Bytes(bytes) => bytes.len(),
            Value::Array(array) => array.elements().len(),
            _ => 0,
        };
        if least_size > self.longest {
            return &[];
        }
        normal_form(value, form);
        self.places.get(form).map_or(&[], Vec::as_slice)
    }
}

/// If `value` is one time or duration, gives `take` the same in each other unit that holds it exactly.
fn in_other_units(value: Value, mut take: impl FnMut(Value)) -> Option<()> {
    let Value::Array(array) = value else { return None };
    let element = array.elements().next().filter(|_| array.shape().next().is_none())?;
    let (Element::Time(ticks, unit) | Element::Duration(ticks, unit)) = element else {
        return None;
    };
    let &(_, length) = TIME_UNITS.iter().find(|(name, _)| *name == unit)?;
    for (other, other_length) in TIME_UNITS.into_iter().filter(|(name, _)| *name != unit) {
        // Each unit is a whole number of every shorter one.
        let converted = match (ticks, i128::from(ticks)) {
            (i64::MIN, not_a_time) => Some(not_a_time),
            (_, ticks) if length > other_length => ticks.checked_mul(length / other_length),
            (_, ticks) => {
                let ratio = other_length / length;
                (ticks % ratio == 0).then_some(ticks / ratio)
            }
        };
        if let Some(ticks) = converted.and_then(|ticks| i64::try_from(ticks).ok()) {
            let name = format!("{}8[{other}]", array.dtype().kind());
            take(Value::Array(
                Array::new(Dtype::parse(&name).ok()?, &[], &ticks.to_le_bytes()).ok()?,
            ));
        }
    }
    Some(())
}

pub(crate) struct FindStage(pub Arc<Wanted>);

#[derive(Default)]
pub(crate) struct Hits {
    /// The place of a wanted value, and the index of a record that has it.
    pub found: Vec<(usize, u64)>,
    /// Whether any of the records has the field at all.
    pub has_field: bool,
}

impl Stage for FindStage {
    type Output = Hits;
    type State = Vec<u8>;

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn fields(&self) -> Option<&[String]> {
        Some(std::slice::from_ref(&self.0.field))
    }

    fn output_size(&self, _: u64) -> u64 {
        size_of::<(usize, u64)>() as u64
    }

    fn run(&self, samples: &Samples, form: &mut Vec<u8>) -> Result<Hits, RecordFailure> {
        let mut hits = Hits::default();
        for (place, record) in samples.records().enumerate() {
            let value = fields::get(record, &self.0.field);
            if let Some(value) = value.map_err(|error| RecordFailure::from_error(place, error))? {
                hits.has_field = true;
                let wanted = self.0.places_of(value, form);
                hits.found.extend(wanted.iter().map(|&wanted| (wanted, samples.index(place))));
            }
        }
        Ok(hits)
    }
}

/// Makes the key index's entry for each record that has this field.
pub(crate) struct HashStage(pub String);

impl Stage for HashStage {
    /// How many records there were, and their entries.
    type Output = (u64, Vec<Entry>);
    type State = Vec<u8>;

    fn batch_size(&self) -> Option<usize> {
        None
    }

    fn output_size(&self, _: u64) -> u64 {
        size_of::<Entry>() as u64
    }

    fn run(&self, samples: &Samples, form: &mut Vec<u8>) -> Result<Self::Output, RecordFailure> {
        let mut entries = Vec::with_capacity(samples.len());
        for (place, record) in samples.records().enumerate() {
            let value = fields::get(record, &self.0);
            if let Some(value) = value.map_err(|error| RecordFailure::from_error(place, error))? {
                normal_form(value, form);
                entries.push(Entry { hash: key_hash(form), number: samples.index(place) });
            }
        }
        Ok((samples.len() as u64, entries))
    }
}
