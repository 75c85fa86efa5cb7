//! Reserves the destination of a dataset, before anything is written.

use std::path::Path;

use super::writer::{Part, Writer};
use crate::dataset::publish::destination::{Destination, check_append};
use crate::dataset::publish::resumable::Publisher;
use crate::error::Result;
use crate::format::encoding::Encoding;
use crate::shard::write::options::WriteOptions;
use crate::storage::location::Location;
use crate::support::cancel::Cancel;
use crate::support::process::Owner;

/// A place that is held for a dataset whose encoding or metadata is not known yet.
pub struct Reservation {
    /// `None` once a writer has it.
    destination: Option<Box<dyn Destination>>,
    location: Location,
    owner: Owner,
    cancel: Cancel,
    pub(crate) part: Option<Part>,
}

impl WriteOptions {
    /// Starts a dataset in the folder `path`, which is created if need be. Fails at once if
    /// there is a dataset that is not to be replaced or extended, or another writer. In an object
    /// store, which has no locks, the second of two writers fails when it finishes.
    pub fn create(&self, path: impl AsRef<Path>) -> Result<Writer> {
        self.reserve(path)?.start(self)
    }

    /// The first half of [`create`](Self::create). It settles `name`, `if_exists`, `sync`, `store`
    /// and `cancel`, and leaves the other settings to [`Reservation::start`].
    pub fn reserve(&self, path: impl AsRef<Path>) -> Result<Reservation> {
        self.check()?;
        self.cancel.check()?;
        let location = self.locate(path)?;
        let destination = Publisher::begin(&location, self)?.into_destination();
        Ok(Reservation::new(destination, &location, &self.cancel))
    }
}

impl Reservation {
    pub(crate) fn new(
        destination: Box<dyn Destination>,
        location: &Location,
        cancel: &Cancel,
    ) -> Self {
        Self {
            destination: Some(destination),
            location: location.clone(),
            owner: Owner::current(),
            cancel: cancel.clone(),
            part: None,
        }
    }

    /// The encoding of the dataset that is to be appended to, if there is one.
    pub fn encoding(&self) -> Option<Encoding> {
        self.destination.as_ref()?.encoding()
    }

    /// Starts writing.
    pub fn start(mut self, options: &WriteOptions) -> Result<Writer> {
        self.owner.may_write().and_then(|()| options.check())?;
        check_append(self.encoding(), options.metadata.encoding)
            .map_err(|error| error.in_file(&self.location))?;
        let appends_to = self.encoding().map(|_| self.location.clone());
        let destination = self.destination.take().expect("only this takes it");
        let options = options.clone().cancel(&self.cancel);
        let mut writer = Writer::new(destination, self.location.to_string(), &options)?;
        (writer.part, writer.appends_to) = (self.part.take(), appends_to);
        Ok(writer)
    }
}

impl Drop for Reservation {
    /// A forked child must leave its parent's files alone.
    fn drop(&mut self) {
        if !self.owner.is_current() {
            std::mem::forget(self.destination.take());
        }
    }
}
