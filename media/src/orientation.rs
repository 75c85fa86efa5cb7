//! How the stored pixels of a file must be turned to be upright, which cameras note in EXIF.

use exif::{In, Tag};

use crate::geometry::{Region, Size};

/// The steps from the stored pixels to the upright ones, in the order of the fields.
#[derive(Clone, Copy, Debug, Default)]
pub struct Orientation {
    transposes: bool,
    flips_x: bool,
    flips_y: bool,
}

impl Orientation {
    /// The pixels count as upright if the notes are missing or unreadable, as they do in Pillow.
    pub fn of_exif(notes: Option<&[u8]>) -> Self {
        let number = notes.and_then(read_tag).unwrap_or(1);
        Self {
            transposes: matches!(number, 5..=8),
            flips_x: matches!(number, 2 | 3 | 6 | 7),
            flips_y: matches!(number, 3 | 4 | 7 | 8),
        }
    }

    /// These steps, and then a flip from left to right if `flips`.
    pub fn then_flip(self, flips: bool) -> Self {
        Self { flips_x: self.flips_x != flips, ..self }
    }

    /// The upright size of a stored one, or the reverse.
    pub fn turn(self, size: Size) -> Size {
        if self.transposes { Size { width: size.height, height: size.width } } else { size }
    }

    /// Where a `region` of the `upright` image lies in the stored one.
    pub fn stored_region(self, region: Region, upright: Size) -> Region {
        let x = if self.flips_x { region.x.mirrored(upright.width) } else { region.x };
        let y = if self.flips_y { region.y.mirrored(upright.height) } else { region.y };
        if self.transposes { Region { x: y, y: x, ..region } } else { Region { x, y, ..region } }
    }

    /// Turns stored `pixels` in place, into an image of the size `upright`.
    pub fn apply(self, pixels: &mut [u8], upright: Size) {
        match pixels.len() / upright.pixels() {
            1 => self.apply_to(pixels, upright),
            2 => self.apply_to(pixels.as_chunks_mut::<2>().0, upright),
            3 => self.apply_to(pixels.as_chunks_mut::<3>().0, upright),
            4 => self.apply_to(pixels.as_chunks_mut::<4>().0, upright),
            6 => self.apply_to(pixels.as_chunks_mut::<6>().0, upright),
            _ => self.apply_to(pixels.as_chunks_mut::<8>().0, upright),
        }
    }

    fn apply_to<P: Copy>(self, pixels: &mut [P], upright: Size) {
        let (width, height) = (upright.width as usize, upright.height as usize);
        if self.transposes {
            let stored = pixels.to_vec();
            for (y, row) in pixels.chunks_mut(width).enumerate() {
                let column = stored[y..].iter().step_by(height);
                row.iter_mut().zip(column).for_each(|(pixel, own)| *pixel = *own);
            }
        }
        // Reversing all the pixels flips both axes.
        if self.flips_y {
            pixels.reverse();
        }
        if self.flips_x != self.flips_y {
            pixels.chunks_mut(width).for_each(<[P]>::reverse);
        }
    }
}

fn read_tag(notes: &[u8]) -> Option<u32> {
    // Some writers of PNG and WebP keep the prefix that only JPEG should have.
    let notes = notes.strip_prefix(b"Exif\0\0").unwrap_or(notes);
    let parsed = exif::Reader::new().continue_on_error(true).read_raw(notes.to_vec());
    let parsed = parsed.or_else(|error| error.distill_partial_result(drop)).ok()?;
    parsed.get_field(Tag::Orientation, In::PRIMARY)?.value.get_uint(0)
}
