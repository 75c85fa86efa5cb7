//! WebP, whose decoder gives only whole images.

use std::io::Cursor;

use image_webp::{ColorType, WebPDecoder, WebPEncoder};
use recshard::Result;

use super::{Decoded, checked_size, room};
use crate::errors::{bad_image, cut_short, invalid};
use crate::geometry::Size;
use crate::orientation::Orientation;
use crate::raster::PixelFormat;

/// A file whose headers have been read.
pub struct WebP<'a> {
    decoder: WebPDecoder<Cursor<&'a [u8]>>,
    pub size: Size,
    pub is_lossy: bool,
}

impl<'a> WebP<'a> {
    pub fn open(file: &'a [u8], max_pixels: u64) -> Result<Self> {
        // The header states how many bytes follow its first eight.
        let stated =
            file.get(4..).and_then(<[u8]>::first_chunk).map(|size| u32::from_le_bytes(*size));
        if stated.is_none_or(|stated| file.len() - 8 < stated as usize) {
            return Err(cut_short("WebP"));
        }
        let mut decoder =
            WebPDecoder::new(Cursor::new(file)).map_err(|cause| invalid("WebP", cause))?;
        // This limits the notes, for which the decoder would reserve as much as their headers state.
        decoder.set_memory_limit(file.len());
        let (width, height) = decoder.dimensions();
        let size = checked_size(width.into(), height.into(), max_pixels)?;
        Ok(Self { is_lossy: decoder.is_lossy(), decoder, size })
    }

    pub fn is_animated(&self) -> bool {
        self.decoder.is_animated()
    }

    /// Of an animation, this gives the first frame.
    pub fn decode(mut self) -> Result<Decoded> {
        let format = PixelFormat::of_bytes(3 + usize::from(self.decoder.has_alpha()));
        let mut data = Vec::new();
        let buffer = room(&mut data, self.size.pixels() * format.size())?;
        self.decoder.read_image(buffer).map_err(|cause| invalid("WebP", cause))?;
        let notes = self.decoder.exif_metadata().map_err(|cause| invalid("WebP", cause))?;
        Ok(Decoded {
            data,
            format,
            size: self.size,
            orientation: Orientation::of_exif(notes.as_deref()),
        })
    }
}

/// Encodes RGB or RGBA `pixels` without loss.
pub fn encode(pixels: &[u8], size: Size, format: PixelFormat) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let colours = if format.channels == 3 { ColorType::Rgb8 } else { ColorType::Rgba8 };
    WebPEncoder::new(&mut file)
        .encode(pixels, size.width, size.height, colours)
        .map_err(bad_image)?;
    Ok(file)
}
