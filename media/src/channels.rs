//! Changes what the pixels of a resized image are made of.

/// Fills `out`, which has room for grey or for RGB, from `pixels` that have `own` channels.
pub fn change_channels(pixels: &[u8], own: usize, out: &mut [u8]) {
    match (own, out.len() * own / pixels.len()) {
        (1, 1) | (3, 3) => out.copy_from_slice(pixels),
        (1, _) => map(pixels, out, |[grey]| [grey; 3]),
        (2, 1) => map(pixels, out, |[grey, _]| [grey]),
        (2, _) => map(pixels, out, |[grey, _]| [grey; 3]),
        (3, _) => map(pixels, out, |colour| [brightness(colour)]),
        (_, 1) => map(pixels, out, |[red, green, blue, _]| [brightness([red, green, blue])]),
        _ => drop_alpha(pixels, out),
    }
}

fn map<const FROM: usize, const TO: usize>(
    pixels: &[u8],
    out: &mut [u8],
    of: impl Fn([u8; FROM]) -> [u8; TO],
) {
    for (out, pixel) in out.as_chunks_mut().0.iter_mut().zip(pixels.as_chunks().0) {
        *out = of(*pixel);
    }
}

/// Most photographs come this way. Each pixel is moved as one word, over the alpha of the one before.
fn drop_alpha(pixels: &[u8], out: &mut [u8]) {
    let Some((last, others)) = pixels.as_chunks::<4>().0.split_last() else { return };
    for (place, pixel) in others.iter().enumerate() {
        out[3 * place..3 * place + 4].copy_from_slice(pixel);
    }
    out[3 * others.len()..].copy_from_slice(&last[..3]);
}

/// These are the weights of ITU-R 601, in the fixed point that Pillow uses.
fn brightness(colour: [u8; 3]) -> u8 {
    let [red, green, blue] = colour.map(u32::from);
    ((19_595 * red + 38_470 * green + 7_471 * blue + (1 << 15)) >> 16) as u8
}

/// Fills `out` with `(pixel / 255 - mean) / std` as little-endian floats.
pub fn normalize<const CHANNELS: usize>(pixels: &[u8], mean: &[f32], std: &[f32], out: &mut [u8]) {
    let floats: [[_; 256]; CHANNELS] = std::array::from_fn(|channel| {
        let (mean, std) = (mean[channel % mean.len()], std[channel % std.len()]);
        std::array::from_fn(|level| ((level as f32 / 255.0 - mean) / std).to_le_bytes())
    });
    let out = out.as_chunks_mut::<4>().0.as_chunks_mut::<CHANNELS>().0;
    for (out, pixel) in out.iter_mut().zip(pixels.as_chunks::<CHANNELS>().0) {
        *out = std::array::from_fn(|channel| floats[channel][usize::from(pixel[channel])]);
    }
}
