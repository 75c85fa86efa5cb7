//! Decoded pixels, and their resizing.

use std::cell::RefCell;
use std::str::FromStr;

use fast_image_resize::images::{CroppedImage, Image, ImageRef};
use fast_image_resize::{FilterType, PixelType, ResizeAlg, ResizeOptions, Resizer};
use recshard::{Error, Result};

use crate::errors::{argument, bad_image};
use crate::geometry::{Region, Size, Span};

thread_local! {
    /// It keeps the buffer between its two passes.
    static RESIZER: RefCell<Resizer> = RefCell::default();
}

/// How pixels are combined in resizing. All but `Nearest` antialias, and each matches the filter of
/// that name in Pillow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Interpolation {
    /// Takes one pixel, as masks need.
    Nearest,
    /// torchvision's default.
    #[default]
    Bilinear,
    /// Sharper, and usual for vision transformers.
    Bicubic,
    /// The sharpest and slowest.
    Lanczos,
}

impl FromStr for Interpolation {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        match name {
            "nearest" => Ok(Self::Nearest),
            "bilinear" => Ok(Self::Bilinear),
            "bicubic" => Ok(Self::Bicubic),
            "lanczos" => Ok(Self::Lanczos),
            _ => Err(argument(format_args!(
                "interpolation is {name:?}, but must be \"nearest\", \"bilinear\", \"bicubic\" or \"lanczos\""
            ))),
        }
    }
}

/// What one pixel is made of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PixelFormat {
    /// 1 for grey and 3 for colour, and one more with alpha.
    pub channels: usize,
    /// Whether a channel has 16 bits, in the machine's byte order, and not 8.
    pub is_wide: bool,
}

impl PixelFormat {
    pub fn of_bytes(channels: usize) -> Self {
        Self { channels, is_wide: false }
    }

    pub fn size(self) -> usize {
        self.channels << u8::from(self.is_wide)
    }

    fn pixel_type(self) -> PixelType {
        use PixelType::*;
        [[U8, U8x2, U8x3, U8x4], [U16, U16x2, U16x3, U16x4]][usize::from(self.is_wide)]
            [self.channels - 1]
    }
}

/// The rows of an image from `first_row` on, as far as they were decoded.
pub struct Raster<'a> {
    pub data: &'a [u8],
    pub format: PixelFormat,
    /// The size of the whole image.
    pub size: Size,
    pub first_row: u32,
}

/// How a [`Raster`] is resized.
#[derive(Clone, Copy)]
pub struct Filter {
    pub interpolation: Interpolation,
    /// Whether transparent pixels give no colour to their neighbours. That suits a result that keeps
    /// its alpha.
    pub weighs_by_alpha: bool,
}

impl Raster<'_> {
    /// Resizes `region` to `output`, whose pixels fill `out` and have the raster's format.
    pub fn resize(
        &self,
        region: Region,
        output: Size,
        filter: Filter,
        out: &mut [u8],
    ) -> Result<()> {
        let (columns, rows) = region.pixels(self.size, output);
        let (Span { start: left, len: width }, Span { start: top, len: height }) =
            (region.x.within(&columns), region.y.within(&rows));
        let algorithm = match filter.interpolation {
            Interpolation::Nearest => ResizeAlg::Nearest,
            Interpolation::Bilinear => ResizeAlg::Convolution(FilterType::Bilinear),
            Interpolation::Bicubic => ResizeAlg::Convolution(FilterType::CatmullRom),
            Interpolation::Lanczos => ResizeAlg::Convolution(FilterType::Lanczos3),
        };
        let options = ResizeOptions::new().resize_alg(algorithm).use_alpha(filter.weighs_by_alpha);
        let (pixel_type, first) = (self.format.pixel_type(), self.first_row);
        let mut run = || -> Result<(), Box<dyn std::error::Error>> {
            let decoded = ImageRef::new(self.size.width, rows.end - first, self.data, pixel_type)?;
            // The resizer reads around its own crop box, so the pixels that must not count are cut first.
            let (across, down) = (columns.len() as u32, rows.len() as u32);
            let visible =
                CroppedImage::new(&decoded, columns.start, rows.start - first, across, down)?;
            let mut resized = Image::from_slice_u8(output.width, output.height, out, pixel_type)?;
            let options = options.crop(left, top, width, height);
            Ok(RESIZER
                .with_borrow_mut(|resizer| resizer.resize(&visible, &mut resized, &options))?)
        };
        run().map_err(|cause| bad_image(format_args!("the image cannot be resized: {cause}")))
    }
}
