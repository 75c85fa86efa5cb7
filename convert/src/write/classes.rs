//! Keeps inputs whose labels stand for different classes from being joined.

use std::sync::Arc;

use recshard::internal::Features;
use serde::{Deserialize, Serialize};

/// The features of the inputs so far. It is copied at each checkpoint, so the copies share them.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Features", into = "Features")]
pub struct KnownFeatures(Arc<Features>);

impl KnownFeatures {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_json(&self) -> String {
        self.0.to_json()
    }

    /// Takes in the features of the next input, and returns whether any of them is new.
    pub fn join(&mut self, later: &Features) -> Result<bool, String> {
        let mut joined = Features::clone(&self.0);
        joined.join(later)?;
        let is_new = joined != *self.0;
        if is_new {
            self.0 = Arc::new(joined);
        }
        Ok(is_new)
    }
}

impl From<Features> for KnownFeatures {
    fn from(features: Features) -> Self {
        Self(Arc::new(features))
    }
}

impl From<KnownFeatures> for Features {
    fn from(known: KnownFeatures) -> Self {
        Arc::unwrap_or_clone(known.0)
    }
}
