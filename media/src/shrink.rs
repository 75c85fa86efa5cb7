//! Makes an image file smaller, so that it is quicker to read and to decode.

use recshard::Result;

use crate::codecs::jpeg::{self, Jpeg};
use crate::codecs::png::{self, Png};
use crate::codecs::webp::{self, WebP};
use crate::codecs::{Codec, Decoded, room};
use crate::errors::{argument, catch_panic};
use crate::geometry::{Region, Size};
use crate::picture::{Cutout, Picture};
use crate::raster::{Filter, Interpolation, PixelFormat};

/// Shrinking is how very large photographs become usable, so it takes those of 200 megapixels too.
const MAX_PIXELS: u64 = 1 << 28;
/// A lossless image with no more values than this is taken for a mask, whose values are classes.
const MAX_MASK_VALUES: usize = 64;

/// Whether `file` starts as a JPEG, a PNG or a WebP file does.
pub fn is_image(file: &[u8]) -> bool {
    Codec::of(file).is_ok()
}

/// The image `file`, upright and with a shorter side of `side` pixels. It is `None` if that side is
/// no longer already, or if the file is an animation.
///
/// JPEG and opaque lossy WebP become JPEG of quality 90. Other files keep their format, their alpha,
/// their palette and their 16 bits. An image with a palette or with up to 64 values gains no new
/// ones, so that a mask stays one. Notes such as EXIF and colour profiles are not kept.
pub fn shrink(file: &[u8], side: u32) -> Result<Option<Vec<u8>>> {
    if side == 0 {
        return Err(argument("an image cannot be shrunk to 0 pixels"));
    }
    catch_panic(|| match Codec::of(file)? {
        Codec::Jpeg => shrink_jpeg(Jpeg::open(file, MAX_PIXELS)?, side),
        Codec::Png => shrink_png(Png::open(file, MAX_PIXELS, true)?, side),
        Codec::WebP => shrink_webp(WebP::open(file, MAX_PIXELS)?, side),
    })
}

fn shrink_jpeg(file: Jpeg, side: u32) -> Result<Option<Vec<u8>>> {
    if file.size.shorter_side() <= side {
        return Ok(None);
    }
    let (pixels, size, format) = resize(Picture::Jpeg(file.into()), side, false)?;
    jpeg::encode(&pixels, size, format).map(Some)
}

fn shrink_png(file: Png, side: u32) -> Result<Option<Vec<u8>>> {
    if file.size.shorter_side() <= side || file.is_animated() {
        return Ok(None);
    }
    let (palette, decoded) = (file.palette(), file.decode()?);
    let is_mask = palette.is_some() || has_few_values(&decoded);
    let (pixels, size, format) = resize(Picture::Decoded(decoded), side, is_mask)?;
    png::encode(pixels, size, format, palette).map(Some)
}

fn shrink_webp(file: WebP, side: u32) -> Result<Option<Vec<u8>>> {
    if file.size.shorter_side() <= side || file.is_animated() {
        return Ok(None);
    }
    let (is_lossy, decoded) = (file.is_lossy, file.decode()?);
    let is_mask = !is_lossy && has_few_values(&decoded);
    let (pixels, size, format) = resize(Picture::Decoded(decoded), side, is_mask)?;
    // The WebP encoder is lossless, so it would often make a photograph larger than it was.
    let encode = if is_lossy && format.channels == 3 { jpeg::encode } else { webp::encode };
    encode(&pixels, size, format).map(Some)
}

fn has_few_values(image: &Decoded) -> bool {
    let (mut values, mut last) = (Vec::new(), None);
    for pixel in image.data.chunks(image.format.size()) {
        if last.replace(pixel) != Some(pixel) && !values.contains(&pixel) {
            values.push(pixel);
            if values.len() > MAX_MASK_VALUES {
                return false;
            }
        }
    }
    true
}

fn resize(picture: Picture, side: u32, is_mask: bool) -> Result<(Vec<u8>, Size, PixelFormat)> {
    let (upright, format, mut pixels) = (picture.upright_size(), picture.format(), Vec::new());
    let size = upright.with_shorter_side(side);
    let interpolation = if is_mask { Interpolation::Nearest } else { Interpolation::Bicubic };
    let filter = Filter { interpolation, weighs_by_alpha: true };
    let cutout = Cutout { region: Region::whole(upright), size, filter, is_flipped: false };
    picture.render(cutout, room(&mut pixels, size.pixels() * format.size())?, &mut Vec::new())?;
    Ok((pixels, size, format))
}
