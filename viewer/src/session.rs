//! What the server remembers between requests, and its answers about records.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use recshard::Cancel;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::cell::Limits;
use crate::failure::{Failure, Result};
use crate::opened::Opened;
use crate::pages::{Listing, Row};
use crate::record::{Record, read_each};
use crate::search::Search;
use crate::validation::Validation;

/// The records that were shown last are kept, since their thumbnails and media are asked for next.
const RECENT_RECORDS: usize = 256;
const RECENT_BYTES: usize = 192 << 20;
/// A record names this many of the stored records that it is made of.
const LISTED_ORIGINS: usize = 100;

pub struct Session {
    paths: Vec<PathBuf>,
    reader: Mutex<Arc<Reader>>,
    /// Whether no page has shown the dataset since it was opened.
    is_fresh: AtomicBool,
    pub validation: Mutex<Validation>,
}

impl Session {
    pub fn new(paths: Vec<PathBuf>) -> recshard::Result<Self> {
        let reader = Mutex::new(Reader::open(&paths)?);
        Ok(Self { paths, reader, is_fresh: true.into(), validation: Mutex::default() })
    }

    pub fn reader(&self) -> Arc<Reader> {
        Arc::clone(&self.reader.lock().unwrap())
    }

    /// Opens the dataset again, so that reloading the page shows an append or a restore.
    pub fn reload(&self) -> Result<Arc<Reader>> {
        if !self.is_fresh.swap(false, Ordering::Relaxed) {
            *self.reader.lock().unwrap() = Reader::open(&self.paths)?;
        }
        Ok(self.reader())
    }
}

#[derive(Deserialize)]
pub struct PageQuery {
    #[serde(default)]
    start: u64,
    seed: Option<u64>,
    field: Option<String>,
    #[serde(default)]
    value: String,
}

/// One opening of the dataset, and what has been read from it.
pub struct Reader {
    pub opened: Arc<Opened>,
    recent: Mutex<VecDeque<(u64, Arc<Record>)>>,
    last_search: Mutex<Option<Arc<Search>>>,
}

impl Reader {
    fn open(paths: &[PathBuf]) -> recshard::Result<Arc<Self>> {
        let opened = Arc::new(Opened::new(paths)?);
        Ok(Arc::new(Self { opened, recent: Mutex::default(), last_search: Mutex::default() }))
    }

    pub fn page(&self, query: PageQuery, cancel: &Cancel) -> Result<Value> {
        let (dataset, features) = (self.opened.dataset()?, self.opened.features()?);
        let search =
            query.field.map(|field| self.search(field, query.value, cancel)).transpose()?;
        let listing = match (&search, query.seed) {
            (Some(search), _) => Listing::Found(&search.indices),
            (None, Some(seed)) => Listing::Shuffled(seed),
            (None, None) => Listing::InOrder,
        };
        let mut rows = Vec::new();
        read_each(dataset, &listing.page(dataset, query.start)?, |index, record| {
            rows.push(Row::new(index, record.as_ref(), features, Limits::ROW));
            record.into_iter().for_each(|record| self.remember(index, record.into()));
        })?;
        Ok(json!({"total": listing.len(dataset), "rows": rows, "rebuilt": self.opened.rebuilt()}))
    }

    /// One record with all its fields and, in a view, the stored records that it is made of.
    pub fn whole(&self, index: u64) -> Result<Value> {
        let (dataset, features) = (self.opened.dataset()?, self.opened.features()?);
        if index >= dataset.len() {
            return Err(Failure::not_found(format!("there is no record {index}")));
        }
        let mut whole =
            json!(Row::new(index, self.record(index).as_deref(), features, Limits::WHOLE));
        if dataset.is_view() {
            let origins = dataset.origin(index)?;
            whole["origin_count"] = origins.len().into();
            whole["origins"] =
                origins.iter().take(LISTED_ORIGINS).map(ToString::to_string).collect();
        }
        Ok(whole)
    }

    pub fn record(&self, index: u64) -> recshard::Result<Arc<Record>> {
        if let Some((_, record)) = self.recent.lock().unwrap().iter().find(|(at, _)| *at == index) {
            return Ok(Arc::clone(record));
        }
        let dataset = self.opened.dataset()?;
        let record = Arc::new(Record::new(dataset.get(index)?, dataset.encoding()));
        self.remember(index, Arc::clone(&record));
        Ok(record)
    }

    /// The latest record always stays, so that seeking in a long video does not read it again.
    fn remember(&self, index: u64, record: Arc<Record>) {
        let mut recent = self.recent.lock().unwrap();
        recent.retain(|(at, _)| *at != index);
        recent.push_front((index, record));
        let mut bytes = 0;
        let fitting = recent.iter().take(RECENT_RECORDS).take_while(|(_, record)| {
            bytes += record.size;
            bytes <= RECENT_BYTES
        });
        let kept = fitting.count().max(1);
        recent.truncate(kept);
    }

    /// The last search is kept, so that paging through its results does not repeat it.
    fn search(&self, field: String, value: String, cancel: &Cancel) -> Result<Arc<Search>> {
        let last = self.last_search.lock().unwrap().clone();
        if let Some(last) = last.filter(|last| last.field == field && last.value == value) {
            return Ok(last);
        }
        let search = Arc::new(Search::run(&self.opened, field, value, cancel)?);
        *self.last_search.lock().unwrap() = Some(Arc::clone(&search));
        Ok(search)
    }
}
