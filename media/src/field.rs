//! The decoder that makes one array of each batch from a field of images.

use std::str::FromStr;

use recshard::fields::Value;
use recshard::{Error, FieldDecoder, Result};

use crate::channels::{change_channels, normalize};
use crate::codecs::{DEFAULT_MAX_PIXELS, room};
use crate::crop::{Crop, Random};
use crate::errors::{argument, catch_panic};
use crate::geometry::Size;
use crate::picture::{Cutout, Picture};
use crate::raster::{Filter, Interpolation};

/// No side of the result may be longer.
const MAX_OUTPUT_SIDE: u32 = 16_384;

/// Pixels of four bytes are quicker to resize than those of three. With a greater reduction than
/// this, there are so many of them that their size costs more.
const PADDING_PAYS_BELOW: f64 = 2.5;

/// The channels of the result. Alpha is dropped, as by Pillow's `convert`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mode {
    /// Red, green and blue.
    #[default]
    Rgb,
    /// One channel of brightness.
    Grey,
}

/// Takes Pillow's names, `RGB` and `L`.
impl FromStr for Mode {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "RGB" => Ok(Self::Rgb),
            "L" => Ok(Self::Grey),
            _ => Err(argument(format_args!("mode is {name:?}, but must be \"RGB\" or \"L\""))),
        }
    }
}

/// A field of images, for [`BatchOptions::decode`](recshard::BatchOptions::decode). Its array has
/// the dimensions records, height, width and channels, and the type `u1` unless it is normalized.
///
/// The field holds JPEG, PNG or WebP files, or arrays of `u1` pixels. Random crops and flips depend
/// only on the epoch's seed and number and on the record's position. Wrong settings are refused when
/// the batches are made.
#[derive(Clone, Debug, PartialEq)]
#[must_use]
pub struct ImageField {
    name: String,
    size: Size,
    crop: Crop,
    flips: bool,
    mode: Mode,
    interpolation: Interpolation,
    max_pixels: u64,
    /// The means and the standard deviations.
    normalization: Option<(Vec<f32>, Vec<f32>)>,
}

impl ImageField {
    /// The images of the field `name`, in RGB and stretched to this size.
    pub fn new(name: impl Into<String>, height: u32, width: u32) -> Self {
        Self {
            name: name.into(),
            size: Size { width, height },
            crop: Crop::default(),
            flips: false,
            mode: Mode::default(),
            interpolation: Interpolation::default(),
            max_pixels: DEFAULT_MAX_PIXELS,
            normalization: None,
        }
    }

    /// Which part of each image to keep.
    pub fn crop(self, crop: Crop) -> Self {
        Self { crop, ..self }
    }

    /// Whether to flip half of the images from left to right.
    pub fn flip(self, flips: bool) -> Self {
        Self { flips, ..self }
    }

    /// Which channels to give.
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// How to resize.
    pub fn interpolation(self, interpolation: Interpolation) -> Self {
        Self { interpolation, ..self }
    }

    /// Refuses a larger image from its header. The default is [`DEFAULT_MAX_PIXELS`].
    pub fn max_pixels(self, max_pixels: u64) -> Self {
        Self { max_pixels, ..self }
    }

    /// Gives `(pixel / 255 - mean) / std` as `f4`. Each has one number, or one for each channel.
    pub fn normalize(self, mean: &[f32], std: &[f32]) -> Self {
        Self { normalization: Some((mean.to_vec(), std.to_vec())), ..self }
    }

    fn channels(&self) -> usize {
        if self.mode == Mode::Rgb { 3 } else { 1 }
    }

    fn check_normalization(&self, name: &str, numbers: &[f32], least: f32) -> Result<()> {
        let problem = if ![1, self.channels()].contains(&numbers.len()) {
            "must have one number, or one for each channel"
        } else if !numbers.iter().all(|number| (least..=1.0).contains(number)) {
            "is for pixels from 0 to 1, as in torchvision, so its numbers must lie between those"
        } else {
            return Ok(());
        };
        Err(argument(format_args!("{name} is {numbers:?}, but {problem}")))
    }

    fn decode_image(
        &self,
        value: Value,
        seed: u64,
        out: &mut [u8],
        scratch: &mut Vec<u8>,
    ) -> Result<()> {
        let (mut picture, mut random) = (Picture::open(value, self.max_pixels)?, Random::new(seed));
        let cutout = Cutout {
            is_flipped: random.below(2) == 1 && self.flips,
            region: self.crop.choose(picture.upright_size(), self.size, &mut random),
            size: self.size,
            filter: Filter { interpolation: self.interpolation, weighs_by_alpha: false },
        };
        if let Picture::Jpeg(jpeg) = &mut picture
            && cutout.region.reduction(self.size) < PADDING_PAYS_BELOW
        {
            jpeg.pad_pixels();
        }
        let own = picture.format().channels;
        if own == self.channels() && self.normalization.is_none() {
            return picture.render(cutout, out, scratch);
        }
        let mut pixels = Vec::new();
        picture.render(cutout, room(&mut pixels, self.size.pixels() * own)?, scratch)?;
        let Some((mean, std)) = &self.normalization else {
            change_channels(&pixels, own, out);
            return Ok(());
        };
        let levels = room(scratch, self.size.pixels() * self.channels())?;
        change_channels(&pixels, own, levels);
        match self.mode {
            Mode::Rgb => normalize::<3>(levels, mean, std, out),
            Mode::Grey => normalize::<1>(levels, mean, std, out),
        }
        Ok(())
    }
}

impl FieldDecoder for ImageField {
    fn field(&self) -> &str {
        &self.name
    }

    fn dtype(&self) -> &'static str {
        if self.normalization.is_some() { "f4" } else { "u1" }
    }

    fn shape(&self) -> Vec<u64> {
        vec![self.size.height.into(), self.size.width.into(), self.channels() as u64]
    }

    fn check(&self) -> Result<()> {
        let Size { width, height } = self.size;
        if width.min(height) == 0 || width.max(height) > MAX_OUTPUT_SIDE {
            return Err(argument(format_args!(
                "each side of size must be from 1 to {MAX_OUTPUT_SIDE}"
            )));
        } else if self.max_pixels == 0 {
            return Err(argument("max_pixels must be at least 1"));
        } else if let Some((mean, std)) = &self.normalization {
            self.check_normalization("mean", mean, 0.0)?;
            self.check_normalization("std", std, f32::MIN_POSITIVE)?;
        }
        self.crop.check(self.size)
    }

    fn decode(&self, value: Value, seed: u64, out: &mut [u8], scratch: &mut Vec<u8>) -> Result<()> {
        catch_panic(|| self.decode_image(value, seed, out, scratch))
    }
}
