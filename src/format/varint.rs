//! Unsigned LEB128 integers.

/// Appends `value` in its shortest form.
#[inline]
pub fn put(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

/// Writes `value` at the start of `out`, which must have room, and returns its length.
#[inline]
pub(crate) fn write(out: &mut [u8], mut value: u64) -> usize {
    let mut len = 0;
    while value >= 0x80 {
        (out[len], len, value) = (value as u8 | 0x80, len + 1, value >> 7);
    }
    out[len] = value as u8;
    len + 1
}

/// The number of bytes that [`put`] appends.
pub fn len(value: u64) -> usize {
    (value | 1).ilog2() as usize / 7 + 1
}

/// Takes an integer off the front of `bytes`. Only the shortest form is valid.
#[inline]
pub fn take(bytes: &mut &[u8]) -> Option<u64> {
    decode::<true>(bytes)
}

/// Takes an integer as protobuf does: padding is valid, and bits beyond the 64th are dropped.
#[inline]
pub fn take_lenient(bytes: &mut &[u8]) -> Option<u64> {
    decode::<false>(bytes)
}

#[inline]
fn decode<const STRICT: bool>(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (at, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * at);
        if byte < 0x80 {
            *bytes = &bytes[at + 1..];
            let padded = at > 0 && byte == 0;
            let overflows = at == 9 && byte > 1;
            return (!STRICT || !(padded || overflows)).then_some(value);
        }
    }
    None
}

#[test]
fn only_the_lenient_form_may_be_padded() {
    assert_eq!(take(&mut &[0x85, 0][..]), None);
    assert_eq!(take_lenient(&mut &[0x85, 0][..]), Some(5));
}
