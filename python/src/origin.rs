//! How a dataset or a view was made, which is all that its pickle holds.
//!
//! A loop can make a chain of any length, so nothing here recurses along one.

use std::sync::Arc;

use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::dataset::Dataset;
use crate::pickling::{Bounds, bounds_of};
use crate::source::Description;

/// A parent that is further than this from its datasets is kept only as its origin.
const MAX_OBJECT_DEPTH: usize = 8;

pub enum Origin {
    Opened(Description),
    Derived(Step),
}

/// A call that made a view of others.
pub struct Step {
    pub call: Call,
    pub parents: Vec<Parent>,
    /// How many steps lead here from the furthest dataset.
    depth: usize,
}

pub enum Call {
    /// `recshard.NAME(parents)`.
    Function(&'static str),
    /// `parent.NAME(*arguments)`.
    Method(&'static str, Py<PyTuple>),
    /// `parent.select(indices)`. They are mostly the view's own, so they take no more memory.
    Select(Arc<Vec<u64>>),
}

pub enum Parent {
    /// It is pickled as itself, so that views which are pickled together still share it.
    Object(Py<Dataset>),
    /// A slice of what this origin made. The view itself is freed once no other needs it.
    Deep(Arc<Origin>, Bounds),
}

impl Origin {
    pub fn derived(call: Call, parents: &[Bound<Dataset>]) -> Self {
        let keep = |parent: &Bound<Dataset>| match parent.get() {
            Dataset { source, view } if source.origin.depth() > MAX_OBJECT_DEPTH => {
                Parent::Deep(Arc::clone(&source.origin), bounds_of(view))
            }
            _ => Parent::Object(parent.clone().unbind()),
        };
        let deepest = parents.iter().map(|parent| parent.get().source.origin.depth()).max();
        let (parents, depth) = (parents.iter().map(keep).collect(), 1 + deepest.unwrap_or(0));
        Self::Derived(Step { call, parents, depth })
    }

    fn depth(&self) -> usize {
        match self {
            Self::Opened(_) => 0,
            Self::Derived(step) => step.depth,
        }
    }
}

impl Step {
    /// This step and all that its deep parents need, each once and after its own parents.
    pub fn with_ancestors(&self) -> Vec<&Self> {
        let (mut steps, mut seen) = (vec![self], std::collections::HashSet::new());
        let mut next = 0;
        while let Some(&step) = steps.get(next) {
            let parents = step.parents.iter().filter_map(Parent::step);
            steps.extend(parents.filter(|&parent| seen.insert(std::ptr::from_ref(parent))));
            next += 1;
        }
        steps.sort_by_key(|step| step.depth);
        steps
    }
}

impl Parent {
    pub fn step(&self) -> Option<&Step> {
        match self {
            Self::Deep(origin, _) if let Origin::Derived(step) = &**origin => Some(step),
            _ => None,
        }
    }
}

impl Drop for Step {
    fn drop(&mut self) {
        while let Some(parent) = self.parents.pop() {
            if let Parent::Deep(origin, _) = parent
                && let Some(Origin::Derived(mut step)) = Arc::into_inner(origin)
            {
                self.parents.append(&mut step.parents);
            }
        }
    }
}
