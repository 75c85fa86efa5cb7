//! Shrinks the images of records on all threads, and hands the records back in order.

use recshard::Encoding;
use recshard::fields::{self, ListBuilder, Map, MapBuilder, Value};
use recshard::internal::{Pool, Task};
use recshard_media::{is_image, shrink};

/// The fields that tell a user which sample a record is.
const NAME_FIELDS: [&str; 3] = ["path", "__key__", "file_name"];

/// What [`shrink`](crate::Options::shrink) has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Shrunk {
    /// How many JPEG, PNG and WebP images there were.
    pub images: u64,
    /// How many of them were made smaller.
    pub shrunk: u64,
    /// How many could not be decoded, and so were stored as they are.
    pub undecodable: u64,
    /// The bytes of all the images as they were read.
    pub bytes_before: u64,
    /// Their bytes as they are stored.
    pub bytes_after: u64,
}

impl Shrunk {
    fn add(&mut self, other: Self) {
        self.images += other.images;
        self.shrunk += other.shrunk;
        self.undecodable += other.undecodable;
        self.bytes_before += other.bytes_before;
        self.bytes_after += other.bytes_after;
    }
}

pub struct Shrinker {
    side: u32,
    pool: Pool<Job>,
    /// How many records have been pushed.
    pushed: u64,
    pub total: Shrunk,
}

/// One record on its way to a dataset.
pub struct Job {
    pub record: Vec<u8>,
    /// The place of that dataset among those of a split.
    pub dataset: usize,
    /// The name of the record's input, and what went wrong with its images.
    pub input: String,
    pub warnings: Vec<String>,
    /// Set if the record could not be put together again.
    pub error: Option<recshard::Error>,
    encoding: Encoding,
    number: u64,
    side: u32,
    counts: Shrunk,
}

impl Shrinker {
    pub fn new(side: u32, threads: usize) -> Self {
        Self { side, pool: Pool::new(threads), pushed: 0, total: Shrunk::default() }
    }

    /// Whether a record should be popped before another is pushed.
    pub fn is_full(&self) -> bool {
        self.pool.is_full()
    }

    pub fn push(&mut self, record: &[u8], encoding: Encoding, dataset: usize, input: &str) {
        let job = Job {
            record: record.to_vec(),
            dataset,
            input: input.into(),
            warnings: Vec::new(),
            error: None,
            encoding,
            number: self.pushed,
            side: self.side,
            counts: Shrunk::default(),
        };
        self.pushed += 1;
        self.pool.push(job, record.len());
    }

    /// The oldest record, once its images are shrunk.
    pub fn pop(&mut self) -> Option<Job> {
        self.pool.pop().inspect(|job| self.total.add(job.counts))
    }
}

impl Task for Job {
    type State = ();

    fn run(&mut self, (): &mut ()) {
        let record = std::mem::take(&mut self.record);
        let mut name = None;
        let smaller = match self.encoding {
            Encoding::Fields => fields::parse(&record).and_then(|map| {
                name = NAME_FIELDS.iter().find_map(|field| match map.get(field) {
                    Some(Value::Text(name)) => Some(format!("{name:?}")),
                    _ => None,
                });
                Ok(self.shrink_map(map)?.finish()?.as_record().to_vec())
            }),
            Encoding::Bytes => Ok(self.shrink_file(&record).unwrap_or(record)),
            _ => Ok(record),
        };
        match smaller {
            Ok(record) => self.record = record,
            Err(error) => self.error = Some(error),
        }
        for warning in &mut self.warnings {
            let name =
                name.clone().unwrap_or_else(|| format!("record {} of this run", self.number));
            *warning = format!("{name}: {warning}, so it is stored as it is");
        }
    }
}

impl Job {
    fn shrink_file(&mut self, file: &[u8]) -> Option<Vec<u8>> {
        if !is_image(file) {
            return None;
        }
        let smaller = shrink(file, self.side).unwrap_or_else(|error| {
            self.counts.undecodable += 1;
            self.warnings.push(error.to_string());
            None
        });
        self.counts.add(Shrunk {
            images: 1,
            shrunk: smaller.is_some().into(),
            undecodable: 0,
            bytes_before: file.len() as u64,
            bytes_after: smaller.as_deref().unwrap_or(file).len() as u64,
        });
        smaller
    }

    fn shrink_map(&mut self, map: Map) -> recshard::Result<MapBuilder> {
        let mut smaller = MapBuilder::new();
        for (name, value) in map.iter() {
            self.shrink_value(value, &mut |value| smaller.insert(name, value))?;
        }
        Ok(smaller)
    }

    /// Gives `take` the `value` with all its images shrunk.
    fn shrink_value(
        &mut self,
        value: Value,
        take: &mut dyn FnMut(Value) -> recshard::Result<()>,
    ) -> recshard::Result<()> {
        match value {
            Value::Bytes(file) => {
                take(Value::Bytes(self.shrink_file(file).as_deref().unwrap_or(file)))
            }
            Value::Map(map) => take(Value::Map(self.shrink_map(map)?.finish()?)),
            Value::List(list) => {
                let mut smaller = ListBuilder::new();
                for item in list.iter() {
                    self.shrink_value(item, &mut |item| smaller.push(item))?;
                }
                take(Value::List(smaller.finish()))
            }
            other => take(other),
        }
    }
}
