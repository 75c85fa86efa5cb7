//! The accidents that befall files.

use arbitrary::{Result, Unstructured};

use crate::reseal::mix;

/// Does one to `file`. New bytes never come from the fuzzer, which would learn to forge checksums.
pub fn inflict(file: &mut Vec<u8>, foreign: &[u8], choices: &mut Unstructured) -> Result<()> {
    let kind = choices.int_in_range(0..=6)?;
    let start = choices.int_in_range(0..=file.len())?;
    let length = usize::from(choices.arbitrary::<u16>()?);
    let end = file.len().min(start + length);
    match kind {
        0 => file.iter_mut().skip(start).take(1).for_each(|byte| *byte ^= 1 << (length % 8)),
        1 => file[start..end].fill(0),
        2 => file.truncate(start),
        3 => drop(file.splice(start..start, (start..end + 1).map(|i| mix(i as u64) as u8))),
        4 => drop(file.drain(start..end)),
        _ => {
            let from = if kind == 5 { start } else { choices.int_in_range(0..=foreign.len())? };
            let block = foreign.iter().skip(from);
            file[start..end].iter_mut().zip(block).for_each(|(byte, new)| *byte = *new);
        }
    }
    Ok(())
}
