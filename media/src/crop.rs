//! Chooses the part of an image that is kept, as torchvision's transforms do.

use recshard::Result;
use recshard::internal::derive;

use crate::errors::argument;
use crate::geometry::{Region, Size, Span};

/// A random crop is drawn this many times before the centre is taken.
const ATTEMPTS: usize = 10;

/// Which part of each image an [`ImageField`](crate::ImageField) keeps.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub enum Crop {
    /// All of it, stretched to the size.
    #[default]
    None,
    /// Its centre, as with torchvision's `Resize` and then `CenterCrop`.
    Center {
        /// The shorter side after resizing. By default the image just covers the size.
        resize: Option<u32>,
    },
    /// A random part, as with torchvision's `RandomResizedCrop`.
    Random {
        /// The least and the greatest share of the image's area.
        scale: (f64, f64),
        /// The least and the greatest width over height.
        ratio: (f64, f64),
    },
}

impl Crop {
    /// torchvision's default `scale`.
    pub const SCALE: (f64, f64) = (0.08, 1.0);
    /// torchvision's default `ratio`.
    pub const RATIO: (f64, f64) = (3.0 / 4.0, 4.0 / 3.0);
    /// A random part, with those defaults.
    pub const RANDOM: Self = Self::Random { scale: Self::SCALE, ratio: Self::RATIO };

    pub(crate) fn check(self, output: Size) -> Result<()> {
        let is_range = |(least, most): (f64, f64)| 0.0 <= least && least <= most && most > 0.0;
        let longer = output.width.max(output.height);
        Err(argument(match self {
            Self::Center { resize: Some(side) } if !(longer..=u16::MAX.into()).contains(&side) => {
                format!(
                    "resize is {side}, but must be from {longer}, the size of the crop, to 65535"
                )
            }
            Self::Random { scale, .. } if !(is_range(scale) && scale.1 <= 1.0) => {
                format!("scale is {scale:?}, but must be a least and a greatest share, from 0 to 1")
            }
            Self::Random { ratio, .. }
                if !(is_range(ratio) && ratio.0 > 0.0 && ratio.1.is_finite()) =>
            {
                format!("ratio is {ratio:?}, but must be a least and a greatest number above 0")
            }
            _ => return Ok(()),
        }))
    }

    /// The part of an upright `image` that is resized to `output`.
    pub(crate) fn choose(self, image: Size, output: Size, random: &mut Random) -> Region {
        match self {
            Self::None => Region::whole(image),
            Self::Center { resize: Some(side) } => {
                centre(image, image.with_shorter_side(side), output)
            }
            Self::Center { resize: None } => centre(image, covering(image, output), output),
            Self::Random { scale, ratio } => random_part(image, scale, ratio, random),
        }
    }
}

/// The least size with the shape of `image` that covers `output`.
fn covering(image: Size, output: Size) -> Size {
    let scale = |side: u32, by: u32, over: u32| u64::from(side) * u64::from(by) / u64::from(over);
    Size {
        width: output.width.max(scale(image.width, output.height, image.height) as u32),
        height: output.height.max(scale(image.height, output.width, image.width) as u32),
    }
}

/// What is left of `image` if it is `resized`, and `output` is then cut from the middle.
fn centre(image: Size, resized: Size, output: Size) -> Region {
    let of_axis = |own: u32, resized: u32, output: u32| {
        let start = (f64::from(resized - output) / 2.0).round_ties_even();
        Span { start, len: output.into() }.scaled(f64::from(own) / f64::from(resized))
    };
    Region {
        x: of_axis(image.width, resized.width, output.width),
        y: of_axis(image.height, resized.height, output.height),
        sees_surroundings: true,
    }
}

fn random_part(image: Size, scale: (f64, f64), ratio: (f64, f64), random: &mut Random) -> Region {
    let round = |side: f64| side.round_ties_even() as u32;
    let region = |x, y| Region { x, y, sees_surroundings: false };
    for _ in 0..ATTEMPTS {
        let area = image.pixels() as f64 * random.between(scale.0, scale.1);
        let shape = random.between(ratio.0.ln(), ratio.1.ln()).exp();
        let (width, height) = (round((area * shape).sqrt()), round((area / shape).sqrt()));
        if (1..=image.width).contains(&width) && (1..=image.height).contains(&height) {
            let mut place = |len, own: u32| Span::new(random.below(own - len + 1), len);
            return region(place(width, image.width), place(height, image.height));
        }
    }
    let width = round(f64::from(image.height) * ratio.1).clamp(1, image.width);
    let height = round(f64::from(image.width) / ratio.0).clamp(1, image.height);
    let middle = |len, own: u32| Span::new((own - len) / 2, len);
    region(middle(width, image.width), middle(height, image.height))
}

/// The random numbers of one sample.
pub(crate) struct Random {
    seed: u64,
    drawn: u64,
}

impl Random {
    pub fn new(seed: u64) -> Self {
        Self { seed, drawn: 0 }
    }

    fn bits(&mut self) -> u64 {
        self.drawn += 1;
        derive(self.seed, self.drawn)
    }

    fn between(&mut self, least: f64, most: f64) -> f64 {
        least + (most - least) * ((self.bits() >> 11) as f64 / (1_u64 << 53) as f64)
    }

    pub fn below(&mut self, limit: u32) -> u32 {
        (self.bits() % u64::from(limit)) as u32
    }
}
