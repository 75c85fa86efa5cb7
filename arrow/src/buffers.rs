//! The memory of one column while it is filled.

use std::mem::{replace, take};

use arrow_buffer::{BooleanBuffer, Buffer, NullBuffer, NullBufferBuilder};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType};
use recshard::internal::CellKind;

use crate::{Error, Result};

/// Arrow's layout for any of the types that a form can have.
#[derive(Debug)]
pub struct Buffers {
    pub data_type: DataType,
    /// The items of a list, or the members of a struct.
    pub children: Vec<Buffers>,
    nulls: NullBufferBuilder,
    /// Numbers are little-endian here, and a bool takes a byte.
    data: Vec<u8>,
    width: usize,
    /// Where each list, text or byte string ends, after a first 0.
    offsets: Vec<i32>,
}

impl Buffers {
    pub fn new(data_type: &DataType) -> Self {
        let children = match data_type {
            DataType::List(item) => vec![Self::new(item.data_type())],
            DataType::Struct(members) => members.iter().map(|m| Self::new(m.data_type())).collect(),
            _ => Vec::new(),
        };
        Self {
            data_type: data_type.clone(),
            children,
            nulls: NullBufferBuilder::new(0),
            data: Vec::new(),
            width: data_type.primitive_width().unwrap_or(1),
            offsets: vec![0],
        }
    }

    /// The bytes of one number or bool.
    #[inline]
    pub fn width(&self) -> usize {
        self.width
    }

    /// About how many bytes the values take.
    pub fn size(&self) -> usize {
        let own = self.data.len() + size_of_val(&self.offsets[1..]) + self.nulls.len() / 8;
        own + self.children.iter().map(Self::size).sum::<usize>()
    }

    /// About how many bytes a null takes.
    pub fn null_size(&self) -> usize {
        match self.data_type {
            DataType::Utf8 | DataType::Binary | DataType::List(_) => size_of::<i32>(),
            DataType::Struct(_) => 1 + self.children.iter().map(Self::null_size).sum::<usize>(),
            _ => self.width,
        }
    }

    /// Makes room for `times` as much as the column holds, so that it need not be moved as it grows.
    /// This is a guess, so a failure is left for the push that really needs the memory.
    pub fn reserve(&mut self, times: f64) {
        let scaled = |len: usize| (len as f64 * times) as usize;
        _ = self.data.try_reserve_exact(scaled(self.data.len()));
        _ = self.offsets.try_reserve_exact(scaled(self.offsets.len() - 1));
        self.children.iter_mut().for_each(|child| child.reserve(times));
    }

    /// Adds numbers or bools that already have the column's type.
    #[inline(always)]
    pub fn push_fixed(&mut self, values: &[u8], count: usize) -> Result<()> {
        match count {
            1 => self.nulls.append_non_null(),
            _ => self.nulls.append_n_non_nulls(count),
        }
        self.extend(values)
    }

    /// Adds one number of eight bytes, unless the column would have to grow.
    #[inline(always)]
    pub fn push_if_room(&mut self, number: [u8; 8]) -> bool {
        let has_room = self.data.capacity() - self.data.len() >= 8;
        if has_room {
            self.data.extend_from_slice(&number);
            self.nulls.append_non_null();
        }
        has_room
    }

    /// Adds an integer, a date or a time that is in the range of the column's type.
    pub fn push_int(&mut self, int: i128) -> Result<()> {
        self.push_fixed(&int.to_le_bytes()[..self.width], 1)
    }

    pub fn push_bytes(&mut self, bytes: &[u8]) -> Result<()> {
        self.push_length(bytes.len() as u64)?;
        self.extend(bytes)
    }

    /// Adds a list of this length, whose items the caller gives to the child.
    pub fn push_length(&mut self, length: u64) -> Result<()> {
        self.nulls.append_non_null();
        self.push_offset(length)
    }

    /// Adds a struct, whose members the caller gives to the children.
    pub fn push_struct(&mut self) {
        self.nulls.append_non_null();
    }

    pub fn push_null(&mut self) -> Result<()> {
        self.nulls.append_null();
        match self.data_type {
            DataType::Utf8 | DataType::Binary | DataType::List(_) => self.push_offset(0),
            DataType::Struct(_) => self.children.iter_mut().try_for_each(Self::push_null),
            _ => self.extend(&[0; 16][..self.width()]),
        }
    }

    #[inline(always)]
    fn extend(&mut self, bytes: &[u8]) -> Result<()> {
        if self.data.capacity() - self.data.len() < bytes.len() {
            self.data.try_reserve(bytes.len())?;
        }
        self.data.extend_from_slice(bytes);
        Ok(())
    }

    fn push_offset(&mut self, length: u64) -> Result<()> {
        let start = self.offsets[self.offsets.len() - 1];
        let Some(end) = i32::try_from(length).ok().and_then(|n| n.checked_add(start)) else {
            return Err(Error::invalid(
                "it is too large for a column; read the records themselves",
            ));
        };
        self.offsets.try_reserve(1)?;
        self.offsets.push(end);
        Ok(())
    }

    /// A column of this type that has `words` as its numbers, but for the cells that have no value.
    pub fn of_words(&self, words: Vec<u64>, kinds: &[CellKind]) -> Result<ArrayData, ArrowError> {
        let has_value = |kind: CellKind| !matches!(kind, CellKind::Absent | CellKind::Null);
        // With no early exit, the compiler can use vector instructions.
        let is_full = kinds.iter().fold(true, |is_full, &kind| is_full & has_value(kind));
        let valid = || BooleanBuffer::collect_bool(kinds.len(), |row| has_value(kinds[row]));
        let builder = ArrayData::builder(self.data_type.clone()).len(words.len());
        let builder = builder.nulls((!is_full).then(|| NullBuffer::new(valid())));
        builder.add_buffer(Buffer::from_vec(words)).build()
    }

    /// Hands the values over, and leaves the column empty.
    pub fn finish(&mut self) -> Result<ArrayData, ArrowError> {
        let (mut data, offsets) = (take(&mut self.data), replace(&mut self.offsets, vec![0]));
        // A whole table is many of these, so spare room would add up.
        if data.capacity() - data.len() > data.len() / 4 {
            data.shrink_to_fit();
        }
        if cfg!(target_endian = "big") {
            data.chunks_mut(self.width()).for_each(<[u8]>::reverse);
        }
        let buffers = match self.data_type {
            DataType::Struct(_) => vec![],
            DataType::List(_) => vec![Buffer::from_vec(offsets)],
            DataType::Utf8 | DataType::Binary => vec![Buffer::from_vec(offsets), data.into()],
            DataType::Boolean => {
                vec![BooleanBuffer::collect_bool(data.len(), |at| data[at] != 0).into_inner()]
            }
            _ => vec![data.into()],
        };
        let children = self.children.iter_mut().map(Self::finish).collect::<Result<_, _>>()?;
        let builder = ArrayData::builder(self.data_type.clone()).len(self.nulls.len());
        let builder = builder.nulls(self.nulls.finish()).buffers(buffers).child_data(children);
        builder.align_buffers(true).build()
    }
}
