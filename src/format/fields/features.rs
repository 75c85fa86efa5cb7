//! The note `features`, which says what the values of fields mean: the names of their classes, or
//! their media type. SPEC.md describes its JSON.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

/// What is known of each field, by name. Most fields have no entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Features(pub BTreeMap<String, Feature>);

/// What the values of a field mean. If the field holds lists, this describes their items.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Feature {
    /// The names of the classes that the field's integers stand for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub classes: Vec<String>,
    /// The integer of each class, unless the classes are numbered from 0 on.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub labels: Vec<u64>,
    /// What the field's bytes encode, such as `image/*`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub media_type: Option<String>,
    /// The field beside this one that has the name of the file, where one is known.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path_field: Option<String>,
    /// How Hugging Face described the media, with options such as a sampling rate.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub huggingface: Option<serde_json::Value>,
    /// The features of the entries of the field's maps.
    #[serde(skip_serializing_if = "Features::is_empty")]
    pub fields: Features,
}

impl Features {
    /// The key of the note in a dataset's metadata.
    pub const KEY: &str = "features";

    /// The features among a dataset's notes. A user's own note of that name is none.
    pub fn of_notes(notes: &BTreeMap<String, Vec<u8>>) -> Self {
        notes.get(Self::KEY).and_then(|note| Self::parse(note)).unwrap_or_default()
    }

    /// Reads the note. It is `None` unless each entry says something about its field.
    pub fn parse(note: &[u8]) -> Option<Self> {
        let features: Self = serde_json::from_slice(note).ok()?;
        features.0.values().all(|feature| *feature != Feature::default()).then_some(features)
    }

    /// The text of the note.
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("all keys are text")
    }

    /// Whether nothing is known of any field.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Each feature that has classes or a media type, with the names that lead to it.
    pub fn leaves(&self) -> Vec<(Vec<&str>, &Feature)> {
        let mut leaves = Vec::new();
        for (name, feature) in &self.0 {
            if !feature.classes.is_empty() || feature.media_type.is_some() {
                leaves.push((vec![name.as_str()], feature));
            }
            for (mut path, inner) in feature.fields.leaves() {
                path.insert(0, name);
                leaves.push((path, inner));
            }
        }
        leaves
    }

    /// Takes in the features of records that follow those of `self`. If a label would then have two
    /// meanings, or one that `self` lacks, the error describes the first such label.
    pub fn join(&mut self, later: &Self) -> Result<(), String> {
        let known = HashMap::<_, _>::from_iter(self.leaves());
        for (path, feature) in later.leaves() {
            if let Some(problem) = known.get(&path).and_then(|known| known.difference(feature)) {
                let field = path.join(".");
                return Err(format!("the class names of the field {field:?} differ: {problem}"));
            }
        }
        self.add_missing(later);
        Ok(())
    }

    fn add_missing(&mut self, other: &Self) {
        for (name, feature) in &other.0 {
            let own = self.0.entry(name.clone()).or_insert_with(|| feature.clone());
            own.fields.add_missing(&feature.fields);
        }
    }
}

impl Feature {
    /// The feature of a field whose integers are the labels of these classes.
    pub fn of_classes(classes: impl IntoIterator<Item = (String, u64)>) -> Self {
        let (classes, mut labels): (Vec<_>, Vec<_>) = classes.into_iter().unzip();
        if labels.iter().copied().eq(0..labels.len() as u64) {
            labels.clear();
        }
        Self { classes, labels, ..Self::default() }
    }

    /// Each label with the name of its class.
    pub fn labelled_classes(&self) -> impl Iterator<Item = (u64, &str)> {
        let label = |place: usize| self.labels.get(place).copied().unwrap_or(place as u64);
        self.classes.iter().enumerate().map(move |(place, name)| (label(place), name.as_str()))
    }

    fn difference(&self, later: &Self) -> Option<String> {
        let known = HashMap::<_, _>::from_iter(self.labelled_classes());
        later.labelled_classes().find_map(|(label, name)| match known.get(&label) {
            Some(old) if *old == name => None,
            Some(old) => Some(format!("{label} is {name:?} here, but {old:?} in earlier records")),
            // A class that is named by its own number needs no entry.
            None if known.is_empty() || name.parse() == Ok(label) => None,
            None => Some(format!("{label} is {name:?} here, but no class in earlier records")),
        })
    }
}
