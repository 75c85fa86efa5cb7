//! What a conversion will read: which files, in what order, with what constant columns, and what is
//! left out.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use recshard::fields::{Array, Dtype, Value};

use super::media::Files;
use super::selection::Selection;
use super::splits;
use crate::error::Result;
use crate::input::{LeftOut, Sink, Source};
use crate::options::Options;
use crate::options::scope::Scope;
use crate::text;
use crate::tree::{File, Kind, Tree};

#[derive(Debug, Default)]
pub struct Plan {
    /// In the order in which they are read.
    pub inputs: Vec<Input>,
    /// What to tell the user about the inputs together.
    pub warnings: Vec<String>,
    /// What the layouts have met that some flag applies to.
    pub scopes: BTreeSet<Scope>,
}

#[derive(Debug)]
pub enum Input {
    /// A file of rows.
    Part(Part, Arc<Origin>),
    /// Files that are a record each.
    Files(Box<Files>, Arc<Origin>),
    /// A table that has no parts.
    Nothing(Arc<Origin>),
    /// The folder of a dataset, or shards that were named one after another.
    Dataset { paths: Vec<PathBuf>, size: u64 },
}

/// The tree that inputs come from, and what a layout has made of it.
#[derive(Debug)]
pub struct Origin {
    pub tree: Arc<Tree>,
    /// The layout, such as `a Delta table of 3 parts`.
    pub layout: String,
    /// The files that are expected beside the data, such as markers. The summary counts them.
    pub left_out: LeftOut,
    /// The other files that are left out, of which the user is warned.
    pub unexpected: LeftOut,
    pub warnings: Vec<String>,
}

/// A file of rows, and what its place in the tree adds to them.
#[derive(Clone, Debug)]
pub struct Part {
    pub file: File,
    pub split: Option<Arc<str>>,
    /// The keys and values of its `key=value` folders. They become `columns` once all the inputs are
    /// known, and so does the split.
    pub partitions: Vec<(String, Option<String>)>,
    /// The columns that each row gains, unless it has them.
    pub columns: Vec<(String, Constant)>,
    /// `None` if the file's content and name tell its format.
    pub decoder: Option<Arc<dyn Decoder>>,
}

/// Reads parts that make sense only together with what their layout knows.
pub trait Decoder: fmt::Debug + Send + Sync {
    /// Gives `sink` the records of a part. `source` has the bytes as they are stored.
    fn read(&self, source: Source, options: &Options, sink: &mut dyn Sink) -> Result<()>;

    /// The name of the parts' format, which decides the flags that apply.
    fn format(&self) -> &'static str;

    /// All that decides the records besides the part's bytes, so that `--resume` notices a change.
    fn fingerprint(&self) -> serde_json::Value;
}

/// What a layout makes of a tree.
pub enum Claim {
    /// The name of the layout, such as `a Delta table`, and the parts in order.
    Parts(&'static str, Vec<Part>),
    Files(Files),
}

impl Claim {
    /// Parts whose paths say nothing.
    pub fn of_files(layout: &'static str, files: Vec<File>) -> Self {
        Self::Parts(layout, files.into_iter().map(Part::new).collect())
    }
}

impl Part {
    pub fn new(file: File) -> Self {
        Self { file, split: None, partitions: Vec::new(), columns: Vec::new(), decoder: None }
    }
}

impl Plan {
    pub(super) fn add(&mut self, claim: Claim, selection: Selection) {
        let Selection { tree, left_out, unexpected, warnings, mut scopes, .. } = selection;
        let layout = match &claim {
            Claim::Parts(name, parts) => {
                format!("{name} of {}", text::count(parts.len() as u64, "part"))
            }
            Claim::Files(files) => files.describe(),
        };
        self.scopes.append(&mut scopes);
        // The folder `train` may be given beside the folder `test`.
        let root_split = tree.is_whole().then(|| splits::of_root(&tree.root)).flatten();
        let origin = Arc::new(Origin { tree, layout, left_out, unexpected, warnings });
        let first = self.inputs.len();
        match claim {
            Claim::Parts(_, parts) if parts.is_empty() => self.inputs.push(Input::Nothing(origin)),
            Claim::Parts(_, parts) => {
                self.inputs.extend(parts.into_iter().map(|part| Input::Part(part, origin.clone())));
            }
            Claim::Files(files) => self.inputs.push(Input::Files(files.into(), origin)),
        }
        self.inputs[first..].iter_mut().for_each(|input| input.default_to_split(&root_split));
    }

    /// The stored size of all the inputs. It is `None` unless they can be read more than once.
    pub fn size(&self) -> Option<u64> {
        self.inputs.iter().map(Input::size).sum()
    }

    pub fn parts(&self) -> impl Iterator<Item = &Part> + Clone {
        self.inputs.iter().filter_map(Input::part)
    }

    pub(super) fn parts_mut(&mut self) -> impl Iterator<Item = &mut Part> {
        self.inputs.iter_mut().filter_map(|input| match input {
            Input::Part(part, _) => Some(part),
            _ => None,
        })
    }
}

impl Input {
    /// The stored size. It is `None` for a stream.
    pub fn size(&self) -> Option<u64> {
        match self {
            Self::Part(part, _) => (!part.file.is_stream()).then(|| part.file.size()),
            Self::Files(files, _) => Some(files.items.iter().map(|(file, _)| file.size()).sum()),
            Self::Nothing(_) => Some(0),
            Self::Dataset { size, .. } => Some(*size),
        }
    }

    pub fn part(&self) -> Option<&Part> {
        if let Self::Part(part, _) = self { Some(part) } else { None }
    }

    pub fn origin(&self) -> Option<&Arc<Origin>> {
        match self {
            Self::Part(_, origin) | Self::Files(_, origin) | Self::Nothing(origin) => Some(origin),
            Self::Dataset { .. } => None,
        }
    }

    /// The path or URL of the file, or of the folder that has the files.
    pub fn location(&self) -> PathBuf {
        match self {
            Self::Part(part, _) => part.file.location(),
            Self::Files(_, origin) | Self::Nothing(origin) => origin.tree.root.clone(),
            Self::Dataset { paths, .. } => paths[0].clone(),
        }
    }

    /// The split of each file.
    pub(super) fn splits_mut(&mut self) -> impl Iterator<Item = &mut Option<Arc<str>>> {
        let (of_part, of_files) = match self {
            Self::Part(part, _) => (Some(&mut part.split), &mut [][..]),
            Self::Files(files, _) => (None, &mut files.items[..]),
            _ => (None, &mut [][..]),
        };
        of_part.into_iter().chain(of_files.iter_mut().map(|(_, split)| split))
    }

    /// Gives `split` to the files that have none.
    pub(super) fn default_to_split(&mut self, split: &Option<Arc<str>>) {
        self.splits_mut().filter(|own| own.is_none()).for_each(|own| own.clone_from(split));
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Part(part, _) => part.file.fmt(f),
            Self::Files(_, origin) | Self::Nothing(origin) => f.write_str(&origin.tree.name()),
            Self::Dataset { paths, .. } => paths[0].display().fmt(f),
        }
    }
}

impl Origin {
    /// Whether there is nothing to tell the user about it.
    pub fn is_quiet(&self) -> bool {
        self.left_out.is_empty() && self.unexpected.is_empty() && self.warnings.is_empty()
    }

    /// Whether the user thinks of the files as one input, and not as an input each.
    pub fn is_one_input(&self) -> bool {
        self.tree.is_whole() || self.tree.kind == Kind::Matches { is_specific: false }
    }
}

/// The value that a column has in all the rows of a part.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub enum Constant {
    Null,
    Bool(bool),
    Int(i64),
    /// The bits of an `f64`.
    Float(u64),
    Text(String),
    /// A NumPy type of times, and the little-endian count of its unit.
    Time(&'static str, [u8; 8]),
}

impl Constant {
    pub fn float(value: f64) -> Self {
        Self::Float(value.to_bits())
    }

    pub fn value(&self) -> Value<'_> {
        match self {
            Self::Null => Value::Null,
            Self::Bool(truth) => Value::Bool(*truth),
            Self::Int(int) => Value::Int((*int).into()),
            Self::Float(bits) => Value::Float(f64::from_bits(*bits)),
            Self::Text(text) => Value::Text(text),
            Self::Time(dtype, ticks) => Value::Array(
                Dtype::parse(dtype)
                    .and_then(|dtype| Array::new(dtype, &[], ticks))
                    .expect("a time takes eight bytes"),
            ),
        }
    }
}
