//! Fills values of unlike shapes up to one that holds them all.

use super::number::{Cast, Number, NumberType, cast_all};
use super::stack::append;
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::Value;
use crate::storage::map::usable_memory;

/// A padded batch up to this size is made without asking how much memory there is.
const SMALL_BATCH: u64 = 64 << 20;

/// Grows `largest` to hold `shape`, and returns whether they have as many dimensions. An empty list
/// does not say what its items would look like, so a shape that ends in 0 may have fewer.
pub(super) fn enclose(largest: &mut Vec<u64>, shape: &[u64]) -> bool {
    let shorter = if largest.len() < shape.len() { &largest[..] } else { shape };
    if largest.len() != shape.len() && shorter.last() != Some(&0) {
        return false;
    }
    largest.resize(largest.len().max(shape.len()), 0);
    largest.iter_mut().zip(shape).for_each(|(most, &length)| *most = length.max(*most));
    true
}

/// Fails if a padded array of this `shape`, with elements of `element_size` bytes, would take more
/// than half of the memory. The system may grant such an allocation, and kill the process later.
pub fn check_padded_size(shape: &[u64], element_size: u64) -> Result<()> {
    let size = shape.iter().copied().fold(element_size, u64::saturating_mul);
    if size <= SMALL_BATCH || size <= usable_memory().min(isize::MAX as u64) / 2 {
        return Ok(());
    }
    let problem = format!("padding gives a batch the shape {shape:?}, which needs too much memory");
    let remedy = "use smaller batches, or batch like shapes together with by_length or bucket";
    Err(Error::new(ErrorKind::TooLarge, problem).with_remedy(remedy))
}

/// Writes values into room of a larger shape, as the type `T`.
pub(super) struct Padder<T> {
    pad: [u8; 8],
    may_round: bool,
    number_type: std::marker::PhantomData<T>,
}

impl<T: Cast> Padder<T> {
    /// `None` if `T` does not hold `pad`.
    pub(super) fn new(pad: Number, may_round: bool) -> Option<Self> {
        let mut bytes = [0; 8];
        let fits = T::write(pad, true, &mut bytes[..size_of::<T>()]);
        fits.then_some(Self { pad: bytes, may_round, number_type: std::marker::PhantomData })
    }

    /// `room` is zeroed and has `shape`, which [encloses](enclose) that of `value`. Fails with the
    /// first number that would change.
    pub(super) fn write(
        &self,
        value: Value,
        shape: &[u64],
        mut room: &mut [u8],
    ) -> Result<(), Number> {
        match value {
            _ if room.is_empty() => {}
            Value::List(list) if shape.len() > 1 => {
                let size = room.len() / shape[0] as usize;
                for item in list.iter() {
                    self.write(item, &shape[1..], room.split_off_mut(..size).unwrap_or_default())?;
                }
            }
            Value::Array(array) if shape.len() > 1 => {
                let from = NumberType::from_name(array.dtype().name()).expect("it was measured");
                let own = Vec::from_iter(array.shape());
                return self.write_array(from, array.data(), &own, shape, room);
            }
            _ => append::<T>(value, self.may_round, &mut room)?,
        }
        self.fill(room);
        Ok(())
    }

    /// Likewise for the elements `data` of an array with the shape `own`.
    fn write_array(
        &self,
        from: NumberType,
        data: &[u8],
        own: &[u64],
        shape: &[u64],
        mut room: &mut [u8],
    ) -> Result<(), Number> {
        if data.is_empty() || own[1..] == shape[1..] {
            let used = room.split_off_mut(..data.len() / from.size() * size_of::<T>());
            cast_all::<T>(from, data, self.may_round, used.unwrap_or_default())?;
        } else {
            let size = room.len() / shape[0] as usize;
            for row in data.chunks_exact(data.len() / own[0] as usize) {
                let room = room.split_off_mut(..size).unwrap_or_default();
                self.write_array(from, row, &own[1..], &shape[1..], room)?;
            }
        }
        self.fill(room);
        Ok(())
    }

    fn fill(&self, room: &mut [u8]) {
        if self.pad != [0; 8] {
            let pad = &self.pad[..size_of::<T>()];
            room.chunks_exact_mut(size_of::<T>()).for_each(|slot| slot.copy_from_slice(pad));
        }
    }
}
