//! Tracks where in the inputs each record comes from, so that a later run can go on from there.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use recshard::Digest;
use recshard::internal::ReaderState;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::classes::KnownFeatures;

/// What a conversion has learned of its inputs so far.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    pub formats: Vec<String>,
    pub skipped_rows: u64,
    /// How many inputs are datasets, and the sum of their digests.
    pub datasets: usize,
    pub digest: Digest,
    /// Which of the chosen fields some record has had.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub found_fields: Vec<bool>,
    #[serde(default, skip_serializing_if = "KnownFeatures::is_empty")]
    pub features: KnownFeatures,
}

/// The start of an input, or of a part of one.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Mark {
    /// The number of the input, and that of the part from 1 on.
    place: (usize, u64),
    /// How many records come before it.
    records: u64,
    pub tally: Tally,
}

/// A mark, with what the reader of its input has kept.
pub type Saved = (Mark, BTreeMap<String, Value>);
type Kept = Arc<BTreeMap<String, Value>>;

/// The marks from the last one that the shards have reached. The writer's thread shares them.
#[derive(Clone, Default)]
pub struct Marks(Arc<Mutex<VecDeque<(Mark, Kept)>>>);

impl Marks {
    fn lock(&self) -> MutexGuard<'_, VecDeque<(Mark, Kept)>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl ReaderState for Marks {
    fn advance(&mut self, records: u64) {
        let mut marks = self.lock();
        while marks.get(1).is_some_and(|(mark, _)| mark.records <= records) {
            marks.pop_front();
        }
    }

    fn save(&self) -> Value {
        serde_json::json!(self.lock().front().map(|(mark, kept)| (mark, &**kept)))
    }
}

pub struct Position {
    marks: Marks,
    place: (usize, u64),
    records: u64,
    kept: Kept,
    /// Where an earlier run left off, until this one has come that far.
    target: Option<Saved>,
    /// How many records the earlier run has stored.
    stored: u64,
}

impl Position {
    pub fn new(marks: Marks, target: Option<Saved>, stored: u64) -> Self {
        Self { marks, place: (0, 0), records: 0, kept: Kept::default(), target, stored }
    }

    pub fn has_resumed(&self) -> bool {
        self.stored > 0
    }

    /// Moves to an input, and returns whether all its records are stored.
    pub fn enter_input(&mut self, index: usize, tally: &mut Tally) -> bool {
        self.kept = match &self.target {
            Some((mark, _)) if index < mark.place.0 => return true,
            Some((_, kept)) => Arc::new(kept.clone()),
            None => Kept::default(),
        };
        self.move_to((index, 0), tally);
        false
    }

    /// Moves to the next part of the input, and returns whether all its records are stored.
    pub fn enter_part(&mut self, tally: &mut Tally) -> bool {
        self.move_to((self.place.0, self.place.1 + 1), tally);
        self.target.is_some()
    }

    /// Moves past the last input, and returns whether every stored record has been passed.
    pub fn end(&mut self, tally: &mut Tally) -> bool {
        self.move_to((usize::MAX, 0), tally);
        self.target.is_none() && self.records >= self.stored
    }

    fn move_to(&mut self, place: (usize, u64), tally: &mut Tally) {
        self.place = place;
        if let Some((mark, _)) = self.target.take_if(|(mark, _)| mark.place == place) {
            (self.records, *tally) = (mark.records, mark.tally);
        }
        if self.target.is_none() {
            let mark = Mark { place, records: self.records, tally: tally.clone() };
            let kept = if place.0 == usize::MAX { Kept::default() } else { self.kept.clone() };
            let mut marks = self.marks.lock();
            marks.pop_back_if(|(last, _)| last.records == mark.records);
            marks.push_back((mark, kept));
        }
    }

    /// Counts a record, and returns whether it is stored already.
    #[inline]
    pub fn pass_record(&mut self) -> bool {
        self.records += 1;
        self.target.is_some() || self.records <= self.stored
    }

    pub fn keep(&mut self, key: &str, state: Value) {
        Arc::make_mut(&mut self.kept).insert(key.into(), state);
        if let Some((_, kept)) = self.marks.lock().back_mut() {
            *kept = self.kept.clone();
        }
    }

    pub fn recall(&self, key: &str) -> Option<Value> {
        self.kept.get(key).cloned()
    }
}
