//! Calls the decoders and the encoders, and checks each file against the limits before it is decoded.

pub mod jpeg;
pub mod png;
pub mod webp;

use recshard::Result;
use recshard::internal::try_reserve;

use crate::errors::bad_image;
use crate::geometry::Size;
use crate::media_type::MediaType;
use crate::orientation::Orientation;
use crate::raster::{PixelFormat, Raster};

/// By default, an image with more pixels is refused. This is where Pillow starts to warn of a
/// decompression bomb.
pub const DEFAULT_MAX_PIXELS: u64 = 89_478_485;
/// No side of an image may be longer. This is JPEG's own limit.
pub const MAX_SIDE: u32 = 65_535;

#[derive(Clone, Copy)]
pub enum Codec {
    Jpeg,
    Png,
    WebP,
}

impl Codec {
    /// Goes by the content, since names often lie.
    pub fn of(file: &[u8]) -> Result<Self> {
        let found = match MediaType::of(file).map(MediaType::name) {
            Some("image/jpeg") => return Ok(Self::Jpeg),
            Some("image/png") => return Ok(Self::Png),
            Some("image/webp") => return Ok(Self::WebP),
            Some(other) => format!("the file is {other}"),
            None if file.is_empty() => "the file is empty".into(),
            None => {
                format!("the file starts with \"{}\"", file[..file.len().min(12)].escape_ascii())
            }
        };
        Err(bad_image(format_args!("{found}, and only JPEG, PNG and WebP can be decoded")))
    }
}

/// An image that was decoded whole.
pub struct Decoded {
    pub data: Vec<u8>,
    pub format: PixelFormat,
    pub size: Size,
    pub orientation: Orientation,
}

impl Decoded {
    pub fn raster(&self) -> Raster<'_> {
        Raster { data: &self.data, format: self.format, size: self.size, first_row: 0 }
    }
}

/// The size that a header states, if it is within the limits.
pub fn checked_size(width: u64, height: u64, max_pixels: u64) -> Result<Size> {
    let limit = if width.saturating_mul(height) > max_pixels {
        format!("max_pixels is {max_pixels}")
    } else if width.min(height) == 0 || width.max(height) > MAX_SIDE.into() {
        format!("a side must have from 1 to {MAX_SIDE}")
    } else {
        return Ok(Size { width: width as u32, height: height as u32 });
    };
    Err(bad_image(format_args!("the image has {width} x {height} pixels, but {limit}")))
}

/// The first `size` bytes of `buffer`, which grows if it must.
pub fn room(buffer: &mut Vec<u8>, size: usize) -> Result<&mut [u8]> {
    if let Some(more @ 1..) = size.checked_sub(buffer.len()) {
        try_reserve(buffer, more)?;
        buffer.resize(size, 0);
    }
    Ok(&mut buffer[..size])
}
