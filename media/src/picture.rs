//! An image of any kind, from which an upright part can be taken at any size.

use recshard::Result;
use recshard::fields::{Array, Value};

use crate::codecs::jpeg::Jpeg;
use crate::codecs::png::Png;
use crate::codecs::webp::WebP;
use crate::codecs::{Codec, Decoded, checked_size};
use crate::errors::bad_image;
use crate::geometry::{Region, Size};
use crate::orientation::Orientation;
use crate::raster::{Filter, Interpolation, PixelFormat, Raster};

pub enum Picture<'a> {
    Jpeg(Box<Jpeg<'a>>),
    Decoded(Decoded),
    /// Pixels that a record holds as an array.
    Array(Raster<'a>),
}

/// What is taken of a [`Picture`].
#[derive(Clone, Copy)]
pub struct Cutout {
    /// Where it lies in the upright image.
    pub region: Region,
    pub size: Size,
    pub filter: Filter,
    /// Whether it is then flipped from left to right.
    pub is_flipped: bool,
}

impl<'a> Picture<'a> {
    /// `value` is the bytes of a file, or an array of pixels.
    pub fn open(value: Value<'a>, max_pixels: u64) -> Result<Self> {
        let found = match value {
            Value::Bytes(file) => return Self::of_file(file, max_pixels),
            Value::Array(array) => return Self::of_array(array, max_pixels),
            // Hugging Face stores an image beside its path, and tf.Example in a list.
            Value::Map(map) if let Some(file @ Value::Bytes(_)) = map.get("bytes") => {
                return Self::open(file, max_pixels);
            }
            Value::List(list)
                if let [file @ Value::Bytes(_)] = Vec::from_iter(list.iter().take(2))[..] =>
            {
                return Self::open(file, max_pixels);
            }
            Value::Null => "null",
            Value::Text(_) => "text",
            Value::List(_) => "a list",
            Value::Map(_) => "a map",
            _ => "a number",
        };
        Err(bad_image(format_args!("it holds {found}, and not the bytes of an image")))
    }

    fn of_file(file: &'a [u8], max_pixels: u64) -> Result<Self> {
        Ok(match Codec::of(file)? {
            Codec::Jpeg => Self::Jpeg(Jpeg::open(file, max_pixels)?.into()),
            Codec::Png => Self::Decoded(Png::open(file, max_pixels, false)?.decode()?),
            Codec::WebP => Self::Decoded(WebP::open(file, max_pixels)?.decode()?),
        })
    }

    fn of_array(array: Array<'a>, max_pixels: u64) -> Result<Self> {
        let (dtype, shape) = (array.dtype().name(), Vec::from_iter(array.shape()));
        let (height, width, channels) = match (dtype, &shape[..]) {
            ("u1", [_]) => return Self::of_file(array.data(), max_pixels),
            ("u1", &[height, width]) => (height, width, 1),
            ("u1", &[height, width, channels @ 1..=4]) => (height, width, channels as usize),
            _ => {
                return Err(bad_image(format_args!(
                    "it holds an array of {dtype} with the shape {shape:?}, but pixels must be \
                     uint8, by height, width and up to 4 channels"
                )));
            }
        };
        let (size, format) =
            (checked_size(width, height, max_pixels)?, PixelFormat::of_bytes(channels));
        Ok(Self::Array(Raster { data: array.data(), format, size, first_row: 0 }))
    }

    fn header(&self) -> (Size, PixelFormat, Orientation) {
        match self {
            Self::Jpeg(jpeg) => (jpeg.size, jpeg.format, jpeg.orientation),
            Self::Decoded(decoded) => (decoded.size, decoded.format, decoded.orientation),
            Self::Array(raster) => (raster.size, raster.format, Orientation::default()),
        }
    }

    pub fn upright_size(&self) -> Size {
        let (size, _, orientation) = self.header();
        orientation.turn(size)
    }

    pub fn format(&self) -> PixelFormat {
        self.header().1
    }

    /// Fills `out` with the pixels of `cutout`, in the picture's own format. Turning comes last, when
    /// there are few pixels left to turn.
    pub fn render(mut self, cutout: Cutout, out: &mut [u8], scratch: &mut Vec<u8>) -> Result<()> {
        let (orientation, filter) = (self.header().2, cutout.filter);
        let region = orientation.stored_region(cutout.region, self.upright_size());
        let size = orientation.turn(cutout.size);
        match &mut self {
            Self::Jpeg(jpeg) => {
                let may_scale = filter.interpolation != Interpolation::Nearest;
                let (raster, region) = jpeg.decode(region, size, may_scale, scratch)?;
                raster.resize(region, size, filter, out)?;
            }
            Self::Decoded(decoded) => decoded.raster().resize(region, size, filter, out)?,
            Self::Array(raster) => raster.resize(region, size, filter, out)?,
        }
        orientation.then_flip(cutout.is_flipped).apply(out, cutout.size);
        Ok(())
    }
}
