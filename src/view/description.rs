//! How a dataset was made, as data that serde can store, and how to make it again from that.
//!
//! A loop can make a chain of views of any length, so nothing here recurses along one.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Arc, OnceLock};

use serde::{Deserialize, Serialize};

use super::Dataset;
use super::appended::CatalogLink;
use super::kind::Summary;
use super::pack::pack;
use super::pack_options::{PackArguments, PackedField};
use crate::dataset::read::StoredDataset;
use crate::dataset::read::open::{Mapping, OpenOptions};
use crate::error::{Error, ErrorKind, Result};
use crate::format::hash::Digest;
use crate::storage::location::absolute;
use crate::support::index_set::IndexSet;
use crate::support::slice::Slice;

/// How a [`Dataset`] was opened, and which views were made of it. It holds absolute paths, the
/// options for reading and the identity of each stored dataset, but no record and no credential.
///
/// Store it with serde, and give it to [`OpenOptions::open_described`]. It is for handing a dataset
/// to another process of the same release.
///
/// ```
/// # use recshard::{Dataset, OpenOptions};
/// # let folder = tempfile::tempdir()?;
/// # let mut writer = recshard::Writer::create(&folder)?;
/// # for number in 0..10_u8 { writer.write([number])?; }
/// # writer.finish()?;
/// let chosen = Dataset::open(&folder)?.select(vec![7, 2])?;
/// let json = serde_json::to_string(&chosen.description()?)?;
/// assert_eq!(OpenOptions::new().open_described(&serde_json::from_str(&json)?)?.get(0)?, [7]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Each comes after its parents. The last makes what the dataset is a slice of.
    pub(super) steps: Vec<ListedStep>,
    pub(super) slice: Slice,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct ListedStep {
    pub step: Step,
    /// The places of the steps that made its parents, and which slice of each it takes.
    pub parents: Vec<(usize, Slice)>,
    pub note: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Step {
    Open(Box<OpenArguments>),
    /// The stored dataset at this place among those that were split off.
    Given(usize),
    /// A stored dataset as it was when it had only this many shards.
    BeforeAppend(usize),
    Select(Arc<Vec<u64>>),
    Drop(Arc<IndexSet>),
    /// The records that are null, and the fields that they have.
    Blank(Arc<IndexSet>, Vec<String>),
    SelectColumns(Vec<String>),
    Concat,
    Zip,
    /// A pack that joins and cuts one field, and has no positions.
    Pack {
        field: String,
        length: u64,
        separator: Option<i128>,
        segments: bool,
    },
    /// Any other pack.
    PackFields(Box<PackArguments>),
}

impl Step {
    /// The kind and the arguments of a view, as its identity hashes them. Saved states hold the
    /// identity, so these must never change.
    pub(super) fn spelling(&self) -> (&str, String) {
        match self {
            Self::Open(_) | Self::Given(_) | Self::BeforeAppend(_) => ("open", String::new()),
            Self::Select(all) => ("select", Digest::of(bytemuck::cast_slice(all)).to_string()),
            Self::Drop(set) => ("drop", digest_of(set).to_string()),
            Self::Blank(set, names) => {
                ("blank", format!("{} {}", digest_of(set), serde_json::json!(names)))
            }
            Self::SelectColumns(names) => ("select_columns", serde_json::json!(names).to_string()),
            Self::Concat => ("concat", String::new()),
            Self::Zip => ("zip", String::new()),
            Self::Pack { field, length, separator, segments } => {
                let separator = separator.map_or("none".into(), |token| token.to_string());
                ("pack", format!("{length} {separator} {segments} {field}"))
            }
            Self::PackFields(arguments) => ("pack", arguments.spelling()),
        }
    }

    /// `None` unless it makes a pack.
    pub(super) fn pack_arguments(&self) -> Option<PackArguments> {
        match *self {
            Self::Pack { ref field, length, separator, segments } => {
                let fields =
                    vec![PackedField { name: field.into(), separator, pad: 0, first: None }];
                Some(PackArguments { fields, length, segments, positions: false, whole: None })
            }
            Self::PackFields(ref arguments) => Some(PackArguments::clone(arguments)),
            _ => None,
        }
    }
}

/// The sum of the hashes of the members, each as 8 little-endian bytes.
fn digest_of(set: &IndexSet) -> Digest {
    set.iter().map(|index| Digest::of(&index.to_le_bytes())).sum()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct OpenArguments {
    paths: Vec<AnyPath>,
    identity: Digest,
    len: u64,
    mmap: Mapping,
    skip_damaged: bool,
    max_lost: Option<u64>,
    threads: usize,
    cache: Option<(AnyPath, u64)>,
    #[serde(skip)]
    pub catalog: CatalogLink,
}

/// Serde stores a `PathBuf` only if it is text.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum AnyPath {
    Text(String),
    Native(OsString),
}

impl From<PathBuf> for AnyPath {
    fn from(path: PathBuf) -> Self {
        path.into_os_string().into_string().map_or_else(Self::Native, Self::Text)
    }
}

impl AnyPath {
    fn to_path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            Self::Native(native) => native.into(),
        }
    }
}

/// A step with its parents, as an open dataset keeps it. Unlike the views themselves, which may be
/// rebalanced and freed, it says exactly which calls were made, and so gives the same identity.
pub(super) struct Recipe {
    step: Step,
    parents: Vec<(Arc<Recipe>, Slice)>,
    /// The call that has led to this step, such as `unique text`. It is no part of the identity.
    pub note: OnceLock<String>,
}

impl Recipe {
    /// `None` if a parent has no recipe.
    pub(super) fn new(step: Step, parents: &[Dataset]) -> Option<Arc<Self>> {
        let parents = parents.iter().map(|one| Some((one.summary().recipe.clone()?, one.slice)));
        Some(Arc::new(Self {
            step,
            parents: parents.collect::<Option<_>>()?,
            note: OnceLock::new(),
        }))
    }

    /// For the stored dataset of this `summary`, which `options` have opened at `paths`.
    pub(super) fn opened(
        options: &OpenOptions,
        paths: Vec<PathBuf>,
        &Summary { identity, len, ref first_dataset, .. }: &Summary,
    ) -> Result<Arc<Self>> {
        // The keys of a store of the caller's own do not depend on the working folder.
        let fixed = |path| if options.store.is_set() { Ok(path) } else { absolute(path) };
        let paths = paths.into_iter().map(|path| fixed(path).map(AnyPath::from));
        let paths = paths.collect::<Result<_>>()?;
        let cache = match &options.cache {
            Some(cache) => Some((absolute(&cache.folder)?.into(), cache.limit)),
            None => None,
        };
        let OpenOptions { mmap, skip_damaged, max_lost, threads, .. } = *options;
        let arguments = OpenArguments {
            paths,
            identity,
            len,
            mmap,
            skip_damaged,
            max_lost,
            threads,
            cache,
            catalog: CatalogLink(Arc::downgrade(&first_dataset.catalog)),
        };
        Ok(Arc::new(Self {
            step: Step::Open(arguments.into()),
            parents: Vec::new(),
            note: OnceLock::new(),
        }))
    }

    /// The description of this `slice` of what it makes.
    pub(super) fn describe(&self, slice: Slice) -> Description {
        let (mut steps, mut places) = (Vec::new(), HashMap::new());
        // Each recipe, and whether its parents are listed already.
        let mut pending = vec![(self, false)];
        while let Some((recipe, is_ready)) = pending.pop() {
            if places.contains_key(&std::ptr::from_ref(recipe)) {
                continue;
            } else if !is_ready {
                pending.push((recipe, true));
                pending.extend(recipe.parents.iter().rev().map(|(parent, _)| (&**parent, false)));
                continue;
            }
            let parents =
                recipe.parents.iter().map(|(parent, slice)| (places[&Arc::as_ptr(parent)], *slice));
            steps.push(ListedStep {
                step: recipe.step.clone(),
                parents: parents.collect(),
                note: recipe.note.get().cloned(),
            });
            places.insert(std::ptr::from_ref(recipe), steps.len() - 1);
        }
        Description { steps, slice }
    }
}

impl Drop for Recipe {
    fn drop(&mut self) {
        while let Some((parent, _)) = self.parents.pop() {
            if let Some(mut parent) = Arc::into_inner(parent) {
                self.parents.append(&mut parent.parents);
            }
        }
    }
}

impl Description {
    /// Takes out the stored datasets, so that several descriptions can share them, and gives a
    /// description of each. [`OpenOptions::open_described_over`] puts the two together again.
    #[doc(hidden)]
    pub fn split_off_stored(&mut self) -> Vec<Self> {
        let mut stored = Vec::new();
        for listed in &mut self.steps {
            if let Step::Open(arguments) = &listed.step {
                let slice = Slice::of(0..arguments.len, 1);
                stored.push(Self { steps: vec![listed.clone()], slice });
                listed.step = Step::Given(stored.len() - 1);
            }
        }
        stored
    }
}

impl OpenOptions {
    /// Opens the dataset that `description` describes, and makes its views again. It is an error if
    /// a stored dataset has been replaced or appended to since.
    ///
    /// The description says how to read, and mapped files are [copied from](Self::mmap_and_copy).
    /// These options give the rest: the store, and the callbacks for rebuilding and cancelling.
    pub fn open_described(&self, description: &Description) -> Result<Dataset> {
        self.open_described_over(description, &[])
    }

    /// Like [`open_described`](Self::open_described), with the `stored` datasets that were split off.
    #[doc(hidden)]
    pub fn open_described_over(
        &self,
        description: &Description,
        stored: &[Dataset],
    ) -> Result<Dataset> {
        let Description { steps, slice } = description;
        // A view is freed after the last step that needs it.
        let (mut last_uses, mut made) = (HashMap::new(), HashMap::new());
        for (at, step) in steps.iter().enumerate() {
            last_uses.extend(step.parents.iter().map(|&(place, _)| (place, at)));
        }
        for (at, ListedStep { step, parents, note }) in steps.iter().enumerate() {
            let datasets = parents.iter().map(|(place, slice)| slice_of(made.get(place), *slice));
            let dataset = match step {
                Step::Given(place) => stored.get(*place).cloned().ok_or_else(invalid)?,
                _ => self.apply_step(step, datasets.collect::<Result<_>>()?)?,
            };
            for (place, _) in parents.iter().filter(|(place, _)| last_uses[place] == at) {
                made.remove(place);
            }
            made.insert(at, note.iter().cloned().fold(dataset, Dataset::with_note));
        }
        slice_of(made.get(&steps.len().wrapping_sub(1)), *slice)
    }

    pub(super) fn apply_step(&self, step: &Step, parents: Vec<Dataset>) -> Result<Dataset> {
        match (step, &parents[..]) {
            (Step::Open(arguments), []) => self.open_again(arguments),
            (&Step::BeforeAppend(shards), [parent]) => parent.before_append(shards),
            (Step::Concat, _) => Dataset::concat(parents),
            (Step::Zip, _) => Dataset::zip(parents),
            (Step::Select(indices), [parent]) => parent.select(Arc::clone(indices)),
            (Step::SelectColumns(names), [parent]) => parent.select_columns(names),
            (Step::Drop(set), [parent]) => parent.without(Arc::clone(set)),
            (Step::Blank(set, names), [parent]) => parent.with_blanks(Arc::clone(set), names),
            (_, [parent]) if let Some(arguments) = step.pack_arguments() => {
                pack(parent, arguments, &self.cancel)
            }
            _ => Err(invalid()),
        }
    }

    /// The dataset of an `Open` step that this process has made. It is opened again only if no view
    /// reads from it any more, as from a zip's part that was left out.
    pub(super) fn revive(&self, step: &Step, arguments: &OpenArguments) -> Result<Dataset> {
        let Some(catalog) = arguments.catalog.0.upgrade() else {
            return self.open_again(arguments);
        };
        let recipe = Recipe::new(step.clone(), &[]);
        Ok(Dataset::from_stored(Summary {
            recipe,
            ..Summary::of_stored(StoredDataset { catalog })
        }))
    }

    fn open_again(&self, arguments: &OpenArguments) -> Result<Dataset> {
        let OpenArguments { mmap, skip_damaged, max_lost, threads, .. } = *arguments;
        let mut options =
            Self { mmap, skip_damaged, max_lost, threads, ..self.clone().mmap_and_copy(false) };
        if let Some((folder, limit)) = &arguments.cache {
            options = options.cache(folder.to_path(), *limit);
        }
        let dataset = options.open_shards(arguments.paths.iter().map(AnyPath::to_path))?;
        if dataset.identity() == arguments.identity {
            return Ok(dataset);
        }
        let problem = "was replaced or changed since it was pickled or described";
        let error = Error::new(ErrorKind::Changed, problem);
        Err(error.in_file(dataset.name()).with_remedy("open it again"))
    }
}

fn slice_of(whole: Option<&Dataset>, slice: Slice) -> Result<Dataset> {
    whole.and_then(|whole| Some(whole.narrow(slice.within(whole.len())?))).ok_or_else(invalid)
}

fn invalid() -> Error {
    Error::argument("the description of the dataset is not valid")
}
