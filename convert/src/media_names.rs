//! The extensions of pictures, sounds and videos.

const MEDIA: [&str; 36] = [
    "aac", "aif", "aiff", "au", "avi", "avif", "bmp", "dcm", "dng", "exr", "flac", "gif", "heic",
    "jfif", "jp2", "jpe", "jpeg", "jpg", "jxl", "m4a", "mkv", "mov", "mp3", "mp4", "nii", "ogg",
    "opus", "pgm", "png", "ppm", "svg", "tif", "tiff", "wav", "webm", "webp",
];

pub fn is_media_extension(extension: &str) -> bool {
    MEDIA.iter().any(|known| known.eq_ignore_ascii_case(extension))
}
