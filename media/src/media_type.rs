//! Tells a picture, a sound or a video from its first bytes.

use infer::MatcherType;

/// A BMP file states its own size at this place.
const BMP_SIZE: std::ops::Range<usize> = 2..6;
/// No sound is shorter than this many bytes, though other values may start as one does.
const LEAST_SOUND: usize = 64;

/// The kind of a picture, a sound or a video.
///
/// ```
/// let kind = recshard_media::MediaType::of(b"\x89PNG\r\n\x1a\n").unwrap();
/// assert_eq!((kind.name(), kind.extension()), ("image/png", "png"));
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct MediaType {
    name: &'static str,
    extension: &'static str,
}

impl MediaType {
    /// The kind that `file` starts as, or `None` for any other bytes.
    pub fn of(file: &[u8]) -> Option<Self> {
        let found = infer::get(file)?;
        let is_certain = match (found.matcher_type(), found.extension()) {
            // Arrays of small integers start as icons and MPEG streams do.
            (_, "ico" | "mpg" | "aac") => false,
            (_, "bmp") => file.get(BMP_SIZE) == Some(&(file.len() as u32).to_le_bytes()),
            (MatcherType::Audio, _) => file.len() >= LEAST_SOUND,
            (MatcherType::Image | MatcherType::Video, _) => true,
            _ => false,
        };
        is_certain.then(|| Self { name: found.mime_type(), extension: found.extension() })
    }

    /// Its media type, such as `image/jpeg`.
    pub fn name(self) -> &'static str {
        self.name
    }

    /// The usual extension of its files, such as `jpg`.
    pub fn extension(self) -> &'static str {
        self.extension
    }
}
