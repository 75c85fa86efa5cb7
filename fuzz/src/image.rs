//! Decodes any file as an image, with crops of every kind, and shrinks it.

use recshard::fields::Value;
use recshard::{ErrorKind, FieldDecoder};
use recshard_media::{Crop, ImageField, Interpolation, Mode, shrink};

/// This keeps each input quick, and still lets a JPEG be scaled as it is decoded.
const MAX_PIXELS: u64 = 1 << 17;
const PNG_SIGNATURE: &[u8] = b"\x89PNG\r\n\x1a\n";

pub fn check(input: &[u8]) {
    let file = with_right_checksums(input);
    let seed = crc32fast::hash(input).into();
    let field = |height, width| ImageField::new("image", height, width).max_pixels(MAX_PIXELS);
    // The nearest pixels of the whole image need every row at its full size.
    let whole = field(4, 4).interpolation(Interpolation::Nearest);
    let is_sound = decodes(&whole, &file, seed);
    for field in [
        field(7, 5).crop(Crop::RANDOM).flip(true),
        field(3, 9).crop(Crop::Center { resize: Some(11) }).interpolation(Interpolation::Lanczos),
        field(2, 2).crop(Crop::Center { resize: None }).mode(Mode::Grey).normalize(&[0.5], &[0.5]),
    ] {
        assert!(decodes(&field, &file, seed) || !is_sound, "only {field:?} fails");
    }
    if is_sound && let Some(smaller) = shrink(&file, 3).expect("a sound image can be shrunk") {
        assert!(decodes(&whole, &smaller, seed));
    }
}

/// The buffers of a batch are reused, so the result must not depend on what they held.
fn decodes(field: &ImageField, file: &[u8], seed: u64) -> bool {
    let width = if field.dtype() == "f4" { 4 } else { 1 };
    let size = field.shape().iter().product::<u64>() as usize * width;
    let [one, other] = [0x00, 0xff].map(|stale| {
        let (mut out, mut scratch) = (vec![stale; size], vec![stale; 4 * MAX_PIXELS as usize]);
        let decoded = field.decode(Value::Bytes(file), seed, &mut out, &mut scratch);
        decoded.map(|()| out).map_err(|error| assert_eq!(error.kind(), ErrorKind::InvalidRecord))
    });
    assert_eq!(one, other);
    one.is_ok()
}

/// Mends the checksum of each chunk, if the file is a PNG.
fn with_right_checksums(input: &[u8]) -> Vec<u8> {
    let (mut file, mut start) = (input.to_vec(), PNG_SIGNATURE.len());
    while input.starts_with(PNG_SIGNATURE)
        && let Some(size) = input.get(start..).and_then(<[u8]>::first_chunk)
        && let end = start + 8 + u32::from_be_bytes(*size) as usize
        && let Some(checksum) = file.get_mut(end..end + 4)
    {
        checksum.copy_from_slice(&crc32fast::hash(&input[start + 4..end]).to_be_bytes());
        start = end + 4;
    }
    file
}
