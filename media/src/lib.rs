//! Turns the JPEG, PNG and WebP files in [`recshard`]'s records into batches of pixels.
//!
//! An [`ImageField`] decodes, crops, resizes and flips on the threads that read an epoch.
//! [`shrink`] makes a file smaller before it is stored, [`thumbnail`] makes one to look at, and
//! [`MediaType`] tells what a file is.
//!
//! ```
//! use recshard::{BatchOptions, Columns, Dataset, EpochOptions};
//! use recshard_media::{Crop, ImageField};
//! # use recshard::fields::{MapBuilder, Value};
//! # let folder = tempfile::tempdir()?;
//! # let options = recshard::WriteOptions::new().encoding(recshard::Encoding::Fields);
//! # let (mut writer, mut jpeg) = (options.create(&folder)?, Vec::new());
//! # jpeg_encoder::Encoder::new(&mut jpeg, 90).encode(&[128; 4096], 64, 64, jpeg_encoder::ColorType::Luma)?;
//! # for label in 0..8 {
//! #     let mut record = MapBuilder::new();
//! #     record.insert("jpg", Value::Bytes(&jpeg))?;
//! #     record.insert("label", Value::Int(label))?;
//! #     writer.write(record.finish()?.as_record())?;
//! # }
//! # writer.finish()?;
//!
//! let photo = ImageField::new("jpg", 32, 32).crop(Crop::RANDOM).flip(true);
//! let options = BatchOptions::new(4).decode(photo).tensor(Columns::field("label"));
//! for batch in Dataset::open(&folder)?.epoch(&EpochOptions::new())?.batches(&options)? {
//!     let pixels = &batch?.tensors[0];
//!     assert_eq!((pixels.dtype(), pixels.shape()), ("u1", &[4, 32, 32, 3][..]));
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// A module imports only from those after it in this list: field, shrink, thumbnail, check, picture,
// codecs, raster, channels, crop, orientation, geometry, media_type, errors.

#![warn(missing_docs)]
#![forbid(unsafe_code)]

mod channels;
mod check;
mod codecs;
mod crop;
mod errors;
mod field;
mod geometry;
mod media_type;
mod orientation;
mod picture;
mod raster;
mod shrink;
mod thumbnail;

pub use check::check_images;
pub use codecs::{DEFAULT_MAX_PIXELS, MAX_SIDE};
pub use crop::Crop;
pub use field::{ImageField, Mode};
pub use media_type::MediaType;
pub use raster::Interpolation;
pub use shrink::{is_image, shrink};
pub use thumbnail::thumbnail;
