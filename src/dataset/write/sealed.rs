//! The last step of writing, for one dataset or for several that belong together.

use crate::dataset::publish::append::{self, Prepared, Published};
use crate::dataset::publish::destination::{Destination, left_unfinished};
use crate::dataset::read::open::OpenOptions;
use crate::error::{Error, Result};
use crate::format::manifest::{Manifest, ShardInfo};
use crate::storage::location::Location;
use crate::support::cancel::Cancel;
use crate::support::process::Owner;

const PARTLY_PUBLISHED: &str =
    "some of the datasets may be published and others missing, so repeat the write";

/// A dataset whose shards are complete, but which readers cannot see yet. It comes from
/// [`Writer::seal_with`](crate::Writer::seal_with), and dropping it removes what was written.
pub struct Sealed {
    /// `None` only while this is dropped.
    destination: Option<Box<dyn Destination>>,
    written: Manifest,
    cancel: Cancel,
    owner: Owner,
    /// The folder of the dataset that this extends, and how to read it to extend its parity.
    pub(super) appends_to: Option<(Location, OpenOptions)>,
}

impl Sealed {
    pub(super) fn new(
        mut destination: Box<dyn Destination>,
        written: Manifest,
        cancel: Cancel,
    ) -> Result<Self> {
        cancel.check()?;
        let written = destination.prepare(written)?;
        Ok(Self {
            destination: Some(destination),
            written,
            cancel,
            owner: Owner::current(),
            appends_to: None,
        })
    }

    /// The new shards.
    pub fn shards(&self) -> &[ShardInfo] {
        &self.written.shards
    }

    /// Publishes datasets that belong together, such as the splits of one input.
    ///
    /// If several replace old ones, all the old ones are first made unreadable. A failure or a
    /// kill can thus leave some missing, but never a new one beside one that it was to replace.
    /// If all are appends, it can leave some extended, and a repeat extends only the others.
    pub fn publish_all(datasets: Vec<Self>) -> Result<()> {
        let cancel = datasets.first().map(|first| first.cancel.clone()).unwrap_or_default();
        Self::publish_unconfirmed(datasets)?.confirm(&cancel).map(drop)
    }

    /// Like [`publish_all`](Self::publish_all), for a caller with more steps that can fail.
    #[doc(hidden)]
    pub fn publish_unconfirmed(mut datasets: Vec<Self>) -> Result<Published> {
        datasets.iter().try_for_each(Self::check_usable)?;
        let has_records = datasets.iter().flat_map(Self::shards).any(|shard| shard.records > 0);
        let are_appends = datasets.iter_mut().all(|one| one.destination().append_base().is_some());
        let published = if has_records && are_appends {
            append::publish(&mut Vec::from_iter(datasets.iter_mut().map(Self::prepared)))?
        } else {
            Self::replace_all(&mut datasets)?;
            Published::new(datasets.iter().map(|dataset| dataset.shards().to_vec()))
        };
        extend_parity(datasets);
        Ok(published)
    }

    fn replace_all(datasets: &mut [Self]) -> Result<()> {
        if let [only] = datasets {
            return only.destination().publish();
        }
        for place in 0..datasets.len() {
            if let Err(error) = datasets[place].destination().set_retired(true) {
                return Err(unretire(&mut datasets[..=place], error));
            }
        }
        for dataset in datasets {
            let published = dataset.destination().publish();
            published.map_err(|error| left_unfinished(error, PARTLY_PUBLISHED))?;
        }
        Ok(())
    }

    /// Publishes this dataset alone, and returns what was added to it.
    pub(crate) fn publish(self) -> Result<Manifest> {
        let (written, cancel) = (self.written.clone(), self.cancel.clone());
        let added = Self::publish_unconfirmed(vec![self])?.confirm(&cancel)?.remove(0);
        Ok(Manifest { shards: added.shards, ..written })
    }

    fn check_usable(&self) -> Result<()> {
        self.owner.may_write().and_then(|()| self.cancel.check())
    }

    fn prepared(&mut self) -> Prepared<'_> {
        (self.destination.as_deref_mut().expect("only `drop` takes it"), &self.written.shards)
    }

    fn destination(&mut self) -> &mut dyn Destination {
        self.prepared().0
    }
}

/// Protects the shards that were appended to protected datasets.
fn extend_parity(mut datasets: Vec<Sealed>) {
    let appended = Vec::from_iter(datasets.iter_mut().filter_map(|one| one.appends_to.take()));
    // This unlocks the folders.
    drop(datasets);
    appended.iter().for_each(|(folder, reading)| reading.protect_appended(folder));
}

/// Brings the old datasets back after `error`, while nothing new is published.
fn unretire(datasets: &mut [Sealed], mut error: Error) -> Error {
    for dataset in datasets {
        if dataset.destination().set_retired(false).is_err() {
            error = left_unfinished(error, "old datasets may be unreadable until you write again");
        }
    }
    error
}

impl Drop for Sealed {
    /// A forked child must leave its parent's files alone.
    fn drop(&mut self) {
        if !self.owner.is_current() {
            std::mem::forget(self.destination.take());
        }
    }
}
