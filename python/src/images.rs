//! Reads a `recshard.ImageField`.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyType;
use recshard::FieldDecoder;
use recshard_media::{Crop, ImageField};

use crate::errors::Result;

/// The attributes of the Python class, which has checked their types.
#[derive(FromPyObject)]
struct Settings {
    field: String,
    size: (u32, u32),
    crop: Option<String>,
    flip: bool,
    resize: Option<u32>,
    scale: Option<(f64, f64)>,
    ratio: Option<(f64, f64)>,
    mode: String,
    interpolation: String,
    max_pixels: u64,
    mean: Option<Vec<f32>>,
    std: Option<Vec<f32>>,
}

pub fn is_image_field(value: &Bound<PyAny>) -> PyResult<bool> {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    value.is_instance(CLASS.import(value.py(), "recshard._images", "ImageField")?)
}

/// Unless it `normalizes`, the field gives bytes even if it has a mean.
pub fn read_image_field(value: &Bound<PyAny>, normalizes: bool) -> Result<ImageField> {
    let given: Settings = value.extract()?;
    let crop = match given.crop.as_deref() {
        None => Crop::None,
        Some("center") => Crop::Center { resize: given.resize },
        Some(_) => Crop::Random {
            scale: given.scale.unwrap_or(Crop::SCALE),
            ratio: given.ratio.unwrap_or(Crop::RATIO),
        },
    };
    let field = ImageField::new(given.field, given.size.0, given.size.1)
        .crop(crop)
        .flip(given.flip)
        .mode(given.mode.parse()?)
        .interpolation(given.interpolation.parse()?)
        .max_pixels(given.max_pixels);
    Ok(match given.mean.zip(given.std).filter(|_| normalizes) {
        Some((mean, std)) => field.normalize(&mean, &std),
        None => field,
    })
}

/// Raises an ArgumentError unless the settings of this `recshard.ImageField` can be used.
#[pyfunction]
pub fn check_image_field(field: &Bound<PyAny>) -> Result<()> {
    Ok(read_image_field(field, true)?.check()?)
}
