//! Gives the datasets of a conversion their parity.

use recshard::OpenOptions;

use super::outcome::Outcome;
use crate::error::{Error, ErrorKind, Result};
use crate::event::{Event, Stage};
use crate::options::Options;

const UNPROTECTED: &str = "; the dataset is published, so finish with `recshard protect`";

pub fn protect(mut outcome: Outcome, options: &Options, report: &dyn Fn(Event)) -> Result<Outcome> {
    let Some(share) = options.parity else { return Ok(outcome) };
    let reading = OpenOptions::new().threads(options.threads.map_or(0, Into::into));
    let reading = reading.cancel(&options.cancel);
    for dataset in &mut outcome.datasets {
        let mut has_started = false;
        let protection = reading.protect(&dataset.path, share, |done, total| {
            if !std::mem::replace(&mut has_started, true) {
                report(Event::Started { stage: Stage::Protecting, total: Some(total) });
            }
            report(Event::Progress(done));
        });
        dataset.protection = Some(protection.map_err(|cause| {
            // The kind `Cancelled` would promise that nothing was published.
            match Error::from(cause) {
                error if error.kind() == ErrorKind::Cancelled => {
                    error.into_io(&format!("{}: interrupted", dataset.path.display()))
                }
                error => error,
            }
            .with_suffix(UNPROTECTED)
        })?);
        report(Event::Finished);
    }
    Ok(outcome)
}
