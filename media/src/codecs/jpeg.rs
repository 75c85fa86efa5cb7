//! JPEG, of which only as much is decoded as a region needs.
//!
//! Decoding stops at the region's last row. An image that is reduced 8 times or more is decoded at
//! a quarter or an eighth of its size. libjpeg-turbo could also skip columns, but its crates need
//! CMake or NASM.

use std::ops::Range;

use jpeg_encoder::{ColorType, Encoder, SamplingFactor};
use recshard::Result;
use zune_jpeg::errors::DecodeErrors;
use zune_jpeg::zune_core::bytestream::ZCursor;
use zune_jpeg::zune_core::colorspace::ColorSpace;
use zune_jpeg::zune_core::options::{DecoderOptions, JpegScale};
use zune_jpeg::{JpegDecoder, ScanlineReadStatus};

use super::{MAX_SIDE, checked_size, room};
use crate::errors::{bad_image, cut_short, invalid};
use crate::geometry::{Region, Size};
use crate::orientation::Orientation;
use crate::raster::{PixelFormat, Raster};

const END_MARKER: [u8; 2] = [0xff, 0xd9];
/// The scales at which the decoder may work, the smallest first. Half is slower than the full size,
/// for which it has vector code and can stop at the last row that is needed.
const SCALES: [(JpegScale, f64); 2] = [(JpegScale::Eighth, 8.0), (JpegScale::Quarter, 4.0)];
/// The decoder's own scaling aliases, so the resizer must have this much reduction left to hide that.
const LEAST_REDUCTION: f64 = 2.0;
const QUALITY: u8 = 90;

/// A file whose headers have been read.
pub struct Jpeg<'a> {
    file: &'a [u8],
    decoder: JpegDecoder<ZCursor<&'a [u8]>>,
    pub size: Size,
    pub format: PixelFormat,
    pub orientation: Orientation,
}

impl<'a> Jpeg<'a> {
    pub fn open(file: &'a [u8], max_pixels: u64) -> Result<Self> {
        let most = MAX_SIDE as usize;
        let options = DecoderOptions::default().set_max_width(most).set_max_height(most);
        // Stray bytes between the headers are common and harmless, so only the pixels are read strictly.
        let mut decoder =
            JpegDecoder::new_with_options(ZCursor::new(file), options.set_strict_mode(false));
        decoder.decode_headers().map_err(refusal)?;
        let (width, height) = decoder.dimensions().unwrap_or_default();
        let size = checked_size(width as u64, height as u64, max_pixels)?;
        // The rows below a crop are never decoded, so this is what shows that the file is whole.
        let scans =
            decoder.inner_reader().position().ok().and_then(|start| file.get(start as usize..));
        if scans.and_then(|scans| memchr::memmem::rfind(scans, &END_MARKER)).is_none() {
            return Err(cut_short("JPEG"));
        }
        let colours = match decoder.input_colorspace() {
            Some(ColorSpace::Luma) => ColorSpace::Luma,
            _ => ColorSpace::RGB,
        };
        decoder.set_options(options.set_strict_mode(true).jpeg_set_out_colorspace(colours));
        let orientation = Orientation::of_exif(decoder.exif().map(Vec::as_slice));
        Ok(Self {
            file,
            decoder,
            size,
            format: PixelFormat::of_bytes(colours.num_components()),
            orientation,
        })
    }

    /// Gives each pixel an opaque fourth byte, if the file has the colours of most photographs.
    pub fn pad_pixels(&mut self) {
        if self.decoder.input_colorspace() == Some(ColorSpace::YCbCr) {
            self.format.channels = 4;
            self.decoder
                .set_options(self.decoder.options().jpeg_set_out_colorspace(ColorSpace::RGBA));
        }
    }

    /// The pixels from which `region` is resized to `output`, and where it lies in them. If it
    /// `may_scale`, they can be fewer than are stored.
    pub fn decode<'b>(
        &mut self,
        region: Region,
        output: Size,
        may_scale: bool,
        scratch: &'b mut Vec<u8>,
    ) -> Result<(Raster<'b>, Region)> {
        let suits = |(_, by): &&(JpegScale, f64)| {
            may_scale && region.reduction(output) >= LEAST_REDUCTION * by
        };
        if let Some(&(scale, by)) = SCALES.iter().find(suits)
            && let Some((width, height)) = self.decoder.scaled_dimensions(scale)
        {
            let size = Size { width: width as u32, height: height as u32 };
            let len = size.pixels() * self.format.size();
            if self.decoder.decode_scaled_into(scale, room(scratch, len)?).is_ok() {
                let raster =
                    Raster { data: &scratch[..len], format: self.format, size, first_row: 0 };
                return Ok((raster, region.scaled(1.0 / by)));
            }
            // Scaling also refuses faults that follow the last row, so the rows decide on every file.
            let options = *self.decoder.options();
            self.decoder = Self::open(self.file, u64::MAX)?.decoder;
            self.decoder.set_options(options);
        }
        Ok((self.decode_rows(region.pixels(self.size, output).1, scratch)?, region))
    }

    fn decode_rows<'b>(
        &mut self,
        rows: Range<u32>,
        scratch: &'b mut Vec<u8>,
    ) -> Result<Raster<'b>> {
        let stride = self.size.width as usize * self.format.size();
        let data = room(scratch, rows.len() * stride)?;
        let (first, mut lines) = (rows.start as usize, self.decoder.scanline_output());
        lines.start().map_err(refusal)?;
        while let at = lines.output_scanline()
            && at < rows.end as usize
        {
            let status = match at.checked_sub(first) {
                None => lines.skip_scanlines(first - at),
                Some(done) => lines.read_scanlines(&mut data[done * stride..], stride),
            };
            if !matches!(status.map_err(refusal)?, ScanlineReadStatus::RowsProcessed { rows: 1.. })
            {
                return Err(cut_short("JPEG"));
            }
        }
        Ok(Raster { data, format: self.format, size: self.size, first_row: rows.start })
    }
}

fn refusal(error: DecodeErrors) -> recshard::Error {
    if error.is_recoverable_eof() { cut_short("JPEG") } else { invalid("JPEG", error) }
}

/// The `pixels` are grey or RGB.
pub fn encode(pixels: &[u8], size: Size, format: PixelFormat) -> Result<Vec<u8>> {
    let mut file = Vec::new();
    let mut encoder = Encoder::new(&mut file, QUALITY);
    encoder.set_sampling_factor(SamplingFactor::R_4_2_0);
    encoder.set_chroma_subsampling_method(jpeg_encoder::ChromaSubsamplingMethod::Average);
    let colours = if format.channels == 1 { ColorType::Luma } else { ColorType::Rgb };
    encoder.encode(pixels, size.width as u16, size.height as u16, colours).map_err(bad_image)?;
    Ok(file)
}
