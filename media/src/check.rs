//! Finds the images of a dataset that cannot be decoded.

use recshard::fields::{self, Value};
use recshard::{Dataset, Error, ErrorKind, RecordFailure, Report, Result, Samples, Stage};

use crate::codecs::DEFAULT_MAX_PIXELS;
use crate::errors::{bad_image, catch_panic};
use crate::geometry::Region;
use crate::picture::Picture;

/// This many images make one task, so that a few large ones already keep all the threads busy.
const IMAGES_PER_TASK: usize = 8;

/// Decodes every image of `field` whole, on all of the dataset's threads, and adds those that fail to
/// the `report` of its validation. What passes here passes in an [`ImageField`](crate::ImageField) with
/// any crop and the default `max_pixels`.
///
/// `progress` is told how many records are done, and its error ends the check.
pub fn check_images(
    dataset: &Dataset,
    field: &str,
    report: &mut Report,
    mut progress: impl FnMut(u64) -> Result<()>,
) -> Result<()> {
    dataset.require_field(field)?;
    let undecodable = report.undecodable.get_or_insert_default();
    for part in dataset.pipe(DecodeWhole([field.into()]))? {
        let Checked { end, failures } = part?;
        for (index, error) in failures {
            undecodable.push(index);
            report.problems.push(dataset.name_record(error, index));
            report.restorable = false;
        }
        progress(end)?;
    }
    Ok(())
}

/// The outcome of one task.
struct Checked {
    /// The index after its last record.
    end: u64,
    failures: Vec<(u64, Error)>,
}

struct DecodeWhole([String; 1]);

impl Stage for DecodeWhole {
    type Output = Checked;
    type State = Vec<u8>;

    fn batch_size(&self) -> Option<usize> {
        Some(IMAGES_PER_TASK)
    }

    fn fields(&self) -> Option<&[String]> {
        Some(&self.0)
    }

    fn run(&self, samples: &Samples, scratch: &mut Vec<u8>) -> Result<Checked, RecordFailure> {
        let (mut checked, [field]) =
            (Checked { end: samples.index(samples.len() - 1) + 1, failures: Vec::new() }, &self.0);
        for (place, record) in samples.records().enumerate() {
            let value = fields::get(record, field)
                .and_then(|value| value.ok_or_else(|| bad_image("it is missing")));
            match value.and_then(|value| catch_panic(|| decode_whole(value, scratch))) {
                Ok(()) => {}
                Err(error) if error.kind() == ErrorKind::InvalidRecord => {
                    let error = bad_image(format_args!("the field {field:?}: {}", error.message()));
                    checked.failures.push((samples.index(place), error));
                }
                Err(error) => return Err(RecordFailure::from_error(place, error)),
            }
        }
        Ok(checked)
    }
}

fn decode_whole(value: Value, scratch: &mut Vec<u8>) -> Result<()> {
    match Picture::open(value, DEFAULT_MAX_PIXELS)? {
        Picture::Jpeg(mut jpeg) => {
            jpeg.decode(Region::whole(jpeg.size), jpeg.size, false, scratch).map(drop)
        }
        Picture::Decoded(_) | Picture::Array(_) => Ok(()),
    }
}
