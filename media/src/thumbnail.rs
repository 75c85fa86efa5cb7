//! Makes a small picture of an image, for a person to look at.

use recshard::Result;
use recshard::fields::Value;

use crate::codecs::{DEFAULT_MAX_PIXELS, jpeg, png, room};
use crate::errors::catch_panic;
use crate::geometry::{Region, Size};
use crate::picture::{Cutout, Picture};
use crate::raster::{Filter, Interpolation};

/// `image` as a JPEG or PNG file, upright and with no side longer than `side` pixels. It takes what
/// an [`ImageField`](crate::ImageField) does: the bytes of a file, or an array of pixels.
pub fn thumbnail(image: Value, side: u32) -> Result<Vec<u8>> {
    catch_panic(|| {
        let picture = Picture::open(image, DEFAULT_MAX_PIXELS)?;
        let (upright, format, mut pixels) = (picture.upright_size(), picture.format(), Vec::new());
        let factor = (f64::from(side) / f64::from(upright.width.max(upright.height))).min(1.0);
        let scale = |own: u32| ((f64::from(own) * factor).round() as u32).max(1);
        let size = Size { width: scale(upright.width), height: scale(upright.height) };
        let filter = Filter { interpolation: Interpolation::Bilinear, weighs_by_alpha: true };
        let cutout = Cutout { region: Region::whole(upright), size, filter, is_flipped: false };
        let is_jpeg = matches!(picture, Picture::Jpeg(_));
        picture.render(
            cutout,
            room(&mut pixels, size.pixels() * format.size())?,
            &mut Vec::new(),
        )?;
        if is_jpeg {
            jpeg::encode(&pixels, size, format)
        } else {
            png::encode(pixels, size, format, None)
        }
    })
}
