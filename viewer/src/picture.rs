//! Makes small pictures of image files and of arrays.

use recshard::Result;
use recshard::fields::{Array, Dtype, Element, Value};

/// A shorter side than this marks a few rows of numbers, such as boxes, and no picture.
const MIN_SIDE: usize = 5;
const MAX_SIDE: usize = 4096;
/// `uint8` values that all lie below this are taken for a mask's classes, which would look black.
const MASK_VALUES: f64 = 32.0;

/// How the elements of an array form a picture.
#[derive(Clone, Copy)]
pub struct PixelLayout {
    height: usize,
    width: usize,
    channels: usize,
    has_channels_first: bool,
}

impl PixelLayout {
    /// That of an array of numbers by height and width, with up to 4 channels last or first.
    pub fn of(array: &Array) -> Option<Self> {
        let (height, width, channels, has_channels_first) =
            match Vec::from_iter(array.shape().map(|length| length as usize))[..] {
                [height, width] => (height, width, 1, false),
                [height, width, channels @ 1..=4] => (height, width, channels, false),
                [channels @ 1..=4, height, width] => (height, width, channels, true),
                _ => return None,
            };
        let fits = |side| (MIN_SIDE..=MAX_SIDE).contains(&side);
        ("buif".contains(array.dtype().kind()) && fits(height) && fits(width)).then_some(Self {
            height,
            width,
            channels,
            has_channels_first,
        })
    }
}

/// A JPEG or PNG file that shows `value`, with no side longer than `side` pixels.
pub fn thumbnail(value: Value, side: u32) -> Result<Vec<u8>> {
    if let Value::Array(array) = value
        && let Some(layout) = PixelLayout::of(&array)
    {
        let shape = [layout.height, layout.width, layout.channels].map(|length| length as u64);
        let pixels = pixels(&array, layout);
        let bytes = Array::new(Dtype::parse("u1")?, &shape, &pixels)?;
        return recshard_media::thumbnail(Value::Array(bytes), side);
    }
    recshard_media::thumbnail(value, side)
}

/// The array as bytes with the channels last. Its range is stretched from black to white, unless
/// it holds pixels already.
fn pixels(array: &Array, layout: PixelLayout) -> Vec<u8> {
    let values = array.elements().map(|element| as_float(&element).unwrap_or(f64::NAN));
    let finite = values.clone().filter(|value| value.is_finite());
    let (mut low, mut high) =
        finite.fold((f64::MAX, f64::MIN), |(low, high), value| (value.min(low), value.max(high)));
    if array.dtype().name() == "u1" && (high >= MASK_VALUES || low == high) {
        (low, high) = (0.0, 255.0);
    }
    let plane = layout.height * layout.width;
    let mut pixels = vec![0; plane * layout.channels];
    for (place, value) in values.enumerate() {
        let at = match layout.has_channels_first {
            true => place % plane * layout.channels + place / plane,
            false => place,
        };
        pixels[at] = ((value - low) / (high - low) * 255.0).round() as u8;
    }
    pixels
}

/// The element as a number, if it is one.
pub fn as_float(element: &Element) -> Option<f64> {
    match *element {
        Element::Bool(truth) => Some(truth.into()),
        Element::Int(int) => Some(int as f64),
        Element::Float(float) => Some(float),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pixels_of(dtype: &str, shape: &[u64], data: &[u8]) -> Option<Vec<u8>> {
        let array = Array::new(Dtype::parse(dtype).unwrap(), shape, data).unwrap();
        PixelLayout::of(&array).map(|layout| pixels(&array, layout))
    }

    #[test]
    fn pixels_stay_and_masks_are_stretched() {
        let (photo, mask) = (Vec::from_iter(100..125), [0, 1, 2, 3, 3].repeat(5));
        assert_eq!(pixels_of("u1", &[5, 5], &photo), Some(photo));
        assert_eq!(pixels_of("u1", &[5, 5], &mask), Some([0, 85, 170, 255, 255].repeat(5)));
        assert_eq!(pixels_of("u1", &[25, 1], &mask), None);
    }

    #[test]
    fn floats_with_their_channels_first_become_interleaved_bytes() {
        let planes = [-1.0f32, f32::NAN, 1.0].map(|value| value.to_le_bytes().repeat(25));
        assert_eq!(pixels_of("f4", &[3, 5, 5], &planes.concat()), Some([0, 0, 255].repeat(25)));
    }
}
