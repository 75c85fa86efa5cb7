//! The dataset that is shown, and what is known of it without reading records.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use recshard::fields::{Field, Kind};
use recshard::internal::Features;
use recshard::{Dataset, Error, ErrorKind, OpenOptions, Result, ShardInfo, ViewStep};
use serde_json::{Value, json};

/// A page has at most this many records and, unless it has only one, about this many bytes.
const PAGE_RECORDS: u64 = 48;
const PAGE_BYTES: u64 = 96 << 20;

pub struct Opened {
    name: String,
    /// The error of a dataset that is too damaged to open. It can still be validated.
    dataset: Result<Dataset>,
    /// How a saved view was made.
    steps: Option<Vec<ViewStep>>,
    /// The stored datasets: the one that is shown, or those of a saved view.
    pub sources: Vec<Source>,
    features: OnceLock<Features>,
    /// The faults that parity has made up for so far.
    rebuilt: Arc<Mutex<Vec<String>>>,
}

pub struct Source {
    /// A folder, or shard files.
    pub paths: Vec<PathBuf>,
    pub dataset: Result<Dataset>,
}

impl Opened {
    pub fn new(paths: &[PathBuf]) -> Result<Self> {
        let rebuilt = Arc::new(Mutex::new(Vec::new()));
        let shared = Arc::clone(&rebuilt);
        let options = OpenOptions::new()
            .skip_damaged(true)
            .on_rebuild(move |fault| shared.lock().unwrap().push(fault.to_string()));
        let dataset = options.open_shards(paths);
        let steps = if let [path] = paths { options.view_steps(path).ok().flatten() } else { None };
        let sources = match &steps {
            Some(steps) => sources_of(steps, &options),
            None => vec![Source { paths: paths.to_vec(), dataset: dataset.clone() }],
        };
        let name = match &dataset {
            Ok(dataset) if steps.is_none() => dataset.name().into(),
            Err(error) if !is_damaged_dataset(error, paths) => return Err(error.clone()),
            _ => paths[0].display().to_string(),
        };
        Ok(Self { name, dataset, steps, sources, features: OnceLock::new(), rebuilt })
    }

    pub fn dataset(&self) -> Result<&Dataset> {
        self.dataset.as_ref().map_err(Error::clone)
    }

    /// The class names and media types of the fields. The first call opens a shard.
    pub fn features(&self) -> Result<&Features> {
        if let Some(features) = self.features.get() {
            return Ok(features);
        }
        let features = Features::of_notes(&self.dataset()?.metadata()?);
        Ok(self.features.get_or_init(|| features))
    }

    pub fn rebuilt(&self) -> Vec<String> {
        self.rebuilt.lock().unwrap().clone()
    }

    fn shards(&self) -> impl Iterator<Item = &ShardInfo> {
        self.sources.iter().flat_map(|source| &source.dataset).flat_map(Dataset::shards)
    }

    pub fn stored_bytes(&self) -> u64 {
        self.shards().map(|shard| shard.bytes).sum()
    }

    /// What every screen needs. This reads nothing.
    pub fn summary(&self) -> Value {
        let mut summary = json!({
            "name": self.name,
            "view": self.steps,
            "shards": self.shards().count(),
            "bytes": self.stored_bytes(),
        });
        match &self.dataset {
            Err(error) => summary["error"] = error.to_string().into(),
            Ok(dataset) => {
                summary["records"] = dataset.len().into();
                summary["record_bytes"] = dataset.record_bytes().into();
                summary["encoding"] = dataset.encoding().name().into();
                summary["page_size"] = page_size(dataset).into();
                summary["keys"] = searchable_fields(dataset).into();
                if self.steps.is_none() {
                    summary["digest"] = json!(dataset.digest());
                }
            }
        }
        summary
    }
}

/// The fields that a person might type a value of.
fn searchable_fields(dataset: &Dataset) -> Vec<&str> {
    let fields = dataset.fields().unwrap_or_default().iter();
    let is_simple = |field: &&Field| match field.kind {
        Kind::Array => field.shape.as_ref().is_some_and(Vec::is_empty),
        kind => !matches!(kind, Kind::List | Kind::Map),
    };
    let mut fields = Vec::from_iter(fields.filter(is_simple));
    fields.sort_by_key(|field| field.kind == Kind::Bytes);
    fields.into_iter().map(|field| field.name.as_str()).collect()
}

pub fn page_size(dataset: &Dataset) -> u64 {
    (PAGE_BYTES / dataset.record_size().max(1)).clamp(1, PAGE_RECORDS)
}

/// Whether there is something at `paths` for `validate` to report on, though it fails to open.
fn is_damaged_dataset(error: &Error, paths: &[PathBuf]) -> bool {
    let has_no_shard = |path: &PathBuf| {
        let is_shard = |path: PathBuf| path.extension().is_some_and(|end| end == "recs");
        match path.read_dir() {
            Ok(entries) => !entries.flatten().any(|entry| is_shard(entry.path())),
            Err(_) => path.is_file() && !is_shard(path.clone()),
        }
    };
    error.kind() == ErrorKind::Corrupt && !paths.iter().all(has_no_shard)
}

fn sources_of(steps: &[ViewStep], options: &OpenOptions) -> Vec<Source> {
    let mut all = Vec::from_iter(steps.iter().map(|step| &step.paths).filter(|p| !p.is_empty()));
    all.sort();
    all.dedup();
    let open =
        |paths: &Vec<_>| Source { paths: paths.clone(), dataset: options.open_shards(paths) };
    all.into_iter().map(open).collect()
}
