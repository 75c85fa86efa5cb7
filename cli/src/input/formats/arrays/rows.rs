//! Reads a stored array row by row.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};

use super::element::Element;
use crate::input::{Error, Result, Source};

/// How much of a column-major array is gathered at a time.
const BLOCK_SIZE: usize = 32 << 20;

/// What an array's header says.
#[derive(Clone, Debug)]
pub struct Layout {
    pub element: Element,
    pub rows: u64,
    pub row_shape: Vec<u64>,
    row_size: usize,
    is_column_major: bool,
}

impl Layout {
    /// An array of no dimensions is one row.
    pub fn new(
        source: &Source,
        element: Element,
        shape: &[u64],
        is_column_major: bool,
    ) -> Result<Self> {
        let (&rows, row_shape) = shape.split_first().unwrap_or((&1, &[]));
        // Rows of no bytes cost a header nothing to claim.
        let is_possible = |&size: &usize| {
            rows.checked_mul(size as u64).is_some() && (size > 0 || rows <= 1 << 20)
        };
        let row_size = element.size_of(row_shape).filter(is_possible).ok_or_else(|| {
            source.invalid_at(
                "header",
                format_args!("the shape {shape:?} has rows over 1 GiB, or too many"),
            )
        })?;
        let is_column_major = is_column_major && row_size > element.size();
        Ok(Self { element, rows, row_shape: row_shape.to_vec(), row_size, is_column_major })
    }
}

pub struct Rows<'a> {
    pub layout: Layout,
    /// Just past the header, at first.
    source: Source<'a>,
    next: u64,
    /// For a column-major array: its data, and some of its rows with the first one's number.
    gathered: Option<(File, Vec<u8>, u64)>,
}

impl<'a> Rows<'a> {
    pub fn new(source: Source<'a>, layout: Layout) -> Self {
        Self { layout, source, next: 0, gathered: None }
    }

    pub fn name(&self) -> &str {
        self.source.name()
    }

    pub fn remaining(&self) -> u64 {
        self.layout.rows - self.next
    }

    /// Lends the next row, which must exist.
    pub fn with_next<T>(&mut self, visit: impl FnOnce(&Layout, &[u8]) -> T) -> Result<T> {
        let size = self.layout.row_size;
        if self.layout.is_column_major {
            self.gather()?;
        } else if !self.source.require(size)? {
            return Err(self.wrong_size("ends"));
        }
        self.next += 1;
        if let Some((_, block, first)) = &self.gathered {
            return Ok(visit(
                &self.layout,
                &block[(self.next - 1 - first) as usize * size..][..size],
            ));
        }
        let result = visit(&self.layout, &self.source.window()[..size]);
        self.source.advance(size);
        Ok(result)
    }

    /// Checks that nothing follows, which also verifies any checksum around the array.
    pub fn finish(mut self) -> Result<()> {
        if self.source.at_end()? { Ok(()) } else { Err(self.wrong_size("goes on")) }
    }

    fn wrong_size(&self, how: &str) -> Error {
        self.source.invalid(format_args!(
            "the header promises {} rows of {} bytes, but the data {how} here; \
             it is damaged, or holds more than one array",
            self.layout.rows, self.layout.row_size
        ))
    }

    fn gather(&mut self) -> Result<()> {
        let Layout { rows, row_size, ref row_shape, ref element, .. } = self.layout;
        if self.gathered.is_none() {
            let start = self.source.offset();
            let file = self.source.seekable()?;
            match (self.source.offset() - start).cmp(&(rows * row_size as u64)) {
                std::cmp::Ordering::Less => return Err(self.wrong_size("ends")),
                std::cmp::Ordering::Greater => return Err(self.wrong_size("goes on up to")),
                std::cmp::Ordering::Equal => self.gathered = Some((file, Vec::new(), 0)),
            }
        }
        let Some((file, block, first)) = &mut self.gathered else { return Ok(()) };
        if self.next < *first + (block.len() / row_size) as u64 {
            return Ok(());
        }
        let count = (rows - self.next).min((BLOCK_SIZE / row_size).max(1) as u64) as usize;
        let size = element.size();
        let mut run = vec![0; count * size];
        *first = self.next;
        block.resize(count * row_size, 0);
        for column in 0..(row_size / size) as u64 {
            let read = file.seek(SeekFrom::Start((column * rows + *first) * size as u64));
            read.and_then(|_| file.read_exact(&mut run))
                .map_err(|cause| Error::reading(self.source.name(), cause))?;
            // The same indices, with the last and not the first changing fastest.
            let transpose = |(place, rest), &n| (place * n + rest % n, rest / n);
            let place = row_shape.iter().fold((0, column), transpose).0 as usize * size;
            for (row, value) in block.chunks_mut(row_size).zip(run.chunks(size)) {
                row[place..place + size].copy_from_slice(value);
            }
        }
        Ok(())
    }
}
