//! Grammars and checksums that several readers or exporters share. Everything here is a pure
//! function over byte slices, and knows nothing of inputs or options.

pub mod pickle_scan;
pub mod tf_example;

/// The byte order mark of UTF-8.
pub const BOM: &[u8] = b"\xef\xbb\xbf";

/// The masked CRC-32C of TFRecord and of Snappy's framings.
pub fn masked_crc(bytes: &[u8]) -> u32 {
    crc32c::crc32c(bytes).rotate_right(15).wrapping_add(0xa282_ead8)
}
