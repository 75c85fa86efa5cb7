//! PNG. It is decoded whole, since its orientation and its checksums may follow its last row.

use std::io::{Cursor, ErrorKind};

use png::{BitDepth, ColorType, Decoder, DecodingError, Encoder, Reader, Transformations};
use recshard::Result;

use super::{Decoded, checked_size, room};
use crate::errors::{bad_image, cut_short, invalid};
use crate::geometry::Size;
use crate::orientation::Orientation;
use crate::raster::PixelFormat;

/// A file whose headers have been read.
pub struct Png<'a> {
    reader: Reader<Cursor<&'a [u8]>>,
    pub size: Size,
}

/// The colours of an image whose pixels are indices.
pub struct Palette {
    colours: Vec<u8>,
    alphas: Option<Vec<u8>>,
}

impl<'a> Png<'a> {
    /// It will give colours of 8 bits or, if it `is_exact`, the indices of a palette and all 16 bits.
    pub fn open(file: &'a [u8], max_pixels: u64, is_exact: bool) -> Result<Self> {
        let mut decoder = Decoder::new(Cursor::new(file));
        decoder.set_ignore_text_chunk(true);
        decoder.set_ignore_iccp_chunk(true);
        let header = decoder.read_header_info().map_err(refusal)?;
        let size = checked_size(header.width.into(), header.height.into(), max_pixels)?;
        let transformations = match header.color_type {
            _ if !is_exact => Transformations::normalize_to_color8(),
            ColorType::Indexed => Transformations::IDENTITY,
            _ => Transformations::EXPAND,
        };
        decoder.set_transformations(transformations);
        Ok(Self { reader: decoder.read_info().map_err(refusal)?, size })
    }

    pub fn is_animated(&self) -> bool {
        self.reader.info().is_animated()
    }

    /// The palette, if the pixels will be its indices.
    pub fn palette(&self) -> Option<Palette> {
        let info = self.reader.info();
        (self.reader.output_color_type().0 == ColorType::Indexed).then(|| Palette {
            colours: info.palette.as_deref().unwrap_or_default().to_vec(),
            alphas: info.trns.as_deref().map(<[u8]>::to_vec),
        })
    }

    /// Of an animation, this gives the first frame.
    pub fn decode(mut self) -> Result<Decoded> {
        let (mut data, size) = (Vec::new(), self.size);
        let buffer = room(&mut data, self.reader.output_buffer_size().unwrap_or(usize::MAX))?;
        let frame = self.reader.next_frame(buffer).map_err(refusal)?;
        if (frame.width, frame.height) != (size.width, size.height) {
            return Err(invalid("PNG", "its first frame does not fill the image"));
        }
        self.reader.finish().map_err(refusal)?;
        match frame.bit_depth as usize {
            8 => {}
            16 => swap_to_or_from_big_endian(&mut data),
            bits => data = unpack(&data, frame.line_size, bits, size),
        }
        let is_wide = frame.bit_depth == BitDepth::Sixteen;
        let format = PixelFormat { channels: frame.color_type.samples(), is_wide };
        let orientation = Orientation::of_exif(self.reader.info().exif_metadata.as_deref());
        Ok(Decoded { data, format, size, orientation })
    }
}

/// Gives a byte to each index of fewer `bits`.
fn unpack(data: &[u8], stride: usize, bits: usize, size: Size) -> Vec<u8> {
    let index = |row: &[u8], x: usize| row[x * bits / 8] << (x * bits % 8) >> (8 - bits);
    data.chunks(stride)
        .flat_map(|row| (0..size.width as usize).map(move |x| index(row, x)))
        .collect()
}

fn swap_to_or_from_big_endian(data: &mut [u8]) {
    for sample in data.as_chunks_mut().0 {
        *sample = u16::from_be_bytes(*sample).to_ne_bytes();
    }
}

fn refusal(error: DecodingError) -> recshard::Error {
    match error {
        DecodingError::IoError(error) if error.kind() == ErrorKind::UnexpectedEof => {
            cut_short("PNG")
        }
        error => invalid("PNG", error),
    }
}

pub fn encode(
    mut pixels: Vec<u8>,
    size: Size,
    format: PixelFormat,
    palette: Option<Palette>,
) -> Result<Vec<u8>> {
    use ColorType::*;
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, size.width, size.height);
    encoder.set_color([Grayscale, GrayscaleAlpha, Rgb, Rgba][format.channels - 1]);
    if format.is_wide {
        encoder.set_depth(BitDepth::Sixteen);
        swap_to_or_from_big_endian(&mut pixels);
    }
    if let Some(Palette { colours, alphas }) = palette {
        encoder.set_color(Indexed);
        encoder.set_palette(colours);
        alphas.into_iter().for_each(|alphas| encoder.set_trns(alphas));
    }
    let mut writer = encoder.write_header().map_err(bad_image)?;
    writer.write_image_data(&pixels).and_then(|()| writer.finish()).map_err(bad_image)?;
    Ok(file)
}
