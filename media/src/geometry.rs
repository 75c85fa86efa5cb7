//! Sizes of images, and the parts of them that are resized.

use std::ops::Range;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    pub width: u32,
    pub height: u32,
}

impl Size {
    pub fn pixels(self) -> usize {
        self.width as usize * self.height as usize
    }

    pub fn shorter_side(self) -> u32 {
        self.width.min(self.height)
    }

    /// The same shape with this shorter `side`. The longer one is rounded down, as in torchvision.
    pub fn with_shorter_side(self, side: u32) -> Self {
        let scale = |own| u64::from(own) * u64::from(side) / u64::from(self.shorter_side());
        Self { width: scale(self.width) as u32, height: scale(self.height) as u32 }
    }
}

/// A stretch of one axis, in pixels. Its ends need not be whole.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Span {
    pub start: f64,
    pub len: f64,
}

impl Span {
    pub fn new(start: u32, len: u32) -> Self {
        Self { start: start.into(), len: len.into() }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { start: self.start * factor, len: self.len * factor }
    }

    /// The same stretch, counted from the other end of an axis of `len` pixels.
    pub fn mirrored(self, len: u32) -> Self {
        Self { start: f64::from(len) - self.start - self.len, ..self }
    }

    /// The pixels that it touches, and `margin` more on each side, on an axis of `len`.
    pub fn pixels(self, margin: f64, len: u32) -> Range<u32> {
        let start = ((self.start - margin) as u32).min(len - 1);
        start..((self.start + self.len + margin).ceil() as u32).clamp(start + 1, len)
    }

    /// The part of it that lies in `pixels`, counted from their start.
    pub fn within(self, pixels: &Range<u32>) -> Self {
        let start = (self.start - f64::from(pixels.start)).max(0.0);
        // Rounding must not carry the end beyond the last pixel.
        let room =
            (pixels.len() as f64 - start) * if start.fract() == 0.0 { 1.0 } else { 1.0 - 1e-12 };
        Self { start, len: self.len.min(room) }
    }
}

/// The part of an image that becomes the result.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Region {
    pub x: Span,
    pub y: Span,
    /// Whether the pixels around it count, as they do when an image is resized before it is cropped.
    pub sees_surroundings: bool,
}

impl Region {
    pub fn whole(size: Size) -> Self {
        Self { x: Span::new(0, size.width), y: Span::new(0, size.height), sees_surroundings: false }
    }

    pub fn scaled(self, factor: f64) -> Self {
        Self { x: self.x.scaled(factor), y: self.y.scaled(factor), ..self }
    }

    /// How many of its pixels become one pixel of `output`, on the axis where that is fewer.
    pub fn reduction(self, output: Size) -> f64 {
        (self.x.len / f64::from(output.width)).min(self.y.len / f64::from(output.height))
    }

    /// The columns and the rows of an `image` that resizing it to `output` may read.
    pub fn pixels(self, image: Size, output: Size) -> (Range<u32>, Range<u32>) {
        /// The widest filter, Lanczos, reaches this many pixels of the output to each side.
        const REACH: f64 = 3.0;
        let of_axis = |span: Span, len, output: u32| {
            let margin = REACH * (span.len / f64::from(output)).max(1.0);
            span.pixels(if self.sees_surroundings { margin } else { 0.0 }, len)
        };
        (of_axis(self.x, image.width, output.width), of_axis(self.y, image.height, output.height))
    }
}
