//! Checks each page of a column before it is decoded.
//!
//! A few bytes of a page can stand for millions of values, and the parquet crate aborts the process
//! if it cannot allocate them. So the pages pass through here, where a row over the limits, or a
//! batch for which there is no memory, becomes an error.

use std::sync::Arc;

use bytes::Bytes;
use parquet::arrow::arrow_reader::RowGroups;
use parquet::basic::{Encoding, Type};
use parquet::column::page::{Page, PageIterator, PageMetadata, PageReader};
use parquet::column::reader::ColumnReaderImpl;
use parquet::data_type::Int32Type;
use parquet::errors::Result;
use parquet::file::metadata::{ParquetMetaData, RowGroupMetaData};
use parquet::file::serialized_reader::SerializedPageReader;
use parquet::schema::types::{self, ColumnDescPtr, ColumnDescriptor};
use recshard::MAX_RECORD_SIZE;
use recshard::internal::varint;

use super::file::ParquetFile;
use super::levels::for_each_run;
use crate::row_error::RowError;

/// The most values that one row may have in one column.
const MAX_ROW_VALUES: u64 = 1 << 28;
/// The decoder's buffers grow by doubling, and are copied once more to make the lists.
const GROWTH: u64 = 3;
/// The size of a value's definition level and repetition level.
const LEVELS_SIZE: u64 = 4;

/// One row group, which is to be decoded `batch_rows` rows at a time.
pub struct CheckedGroup<'a> {
    pub file: &'a ParquetFile,
    pub metadata: &'a ParquetMetaData,
    pub place: usize,
    pub batch_rows: usize,
}

impl CheckedGroup<'_> {
    fn group(&self) -> &RowGroupMetaData {
        self.metadata.row_group(self.place)
    }

    pub fn pages(&self, column: usize) -> Result<Box<dyn PageReader>> {
        let chunk = self.group().column(column);
        let file = Arc::new(self.file.clone());
        Ok(Box::new(CheckedPages {
            pages: SerializedPageReader::new(file, chunk, self.num_rows(), None)?,
            file: self.file.clone(),
            column: chunk.column_descr_ptr(),
            tally: Tally { batch_rows: self.batch_rows as u64, ..Tally::default() },
        }))
    }
}

impl RowGroups for CheckedGroup<'_> {
    fn num_rows(&self) -> usize {
        self.group().num_rows() as usize
    }

    fn column_chunks(&self, column: usize) -> Result<Box<dyn PageIterator>> {
        Ok(Box::new(OneChunk(Some(self.pages(column)?))))
    }

    fn row_groups(&self) -> Box<dyn Iterator<Item = &RowGroupMetaData> + '_> {
        Box::new(std::iter::once(self.group()))
    }

    fn metadata(&self) -> &ParquetMetaData {
        self.metadata
    }
}

struct OneChunk(Option<Box<dyn PageReader>>);

impl Iterator for OneChunk {
    type Item = Result<Box<dyn PageReader>>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

impl PageIterator for OneChunk {}

/// Counts the values of a column by row and by batch.
#[derive(Default)]
struct Tally {
    batch_rows: u64,
    /// How many rows have started.
    rows: u64,
    /// The values so far in the last row, and in its batch.
    row: u64,
    batch: u64,
    /// The most values in any row so far, and the number of that row.
    longest_row: (u64, u64),
    /// The most values in any batch that the current page has a part in.
    largest_batch: u64,
}

impl Tally {
    /// Takes `count` values, of which either each or none starts a row.
    fn add(&mut self, starts_row: bool, count: u64) {
        if starts_row && count > 0 {
            let room = self.rows.next_multiple_of(self.batch_rows) - self.rows;
            self.batch += count.min(room);
            if count > room {
                let filled = self.batch_rows.min(count - room);
                self.largest_batch = self.largest_batch.max(self.batch).max(filled);
                self.batch = (count - room - 1) % self.batch_rows + 1;
            }
            (self.rows, self.row) = (self.rows + count, 1);
        } else {
            (self.row, self.batch) = (self.row + count, self.batch + count);
        }
        self.largest_batch = self.largest_batch.max(self.batch);
        if self.row > self.longest_row.0 {
            self.longest_row = (self.row, self.rows.saturating_sub(1));
        }
    }
}

struct CheckedPages {
    pages: SerializedPageReader<ParquetFile>,
    file: ParquetFile,
    column: ColumnDescPtr,
    tally: Tally,
}

impl CheckedPages {
    fn check(&mut self, page: &Page) -> Result<()> {
        let (count, width) = (u64::from(page.num_values()), decoded_width(&self.column));
        let Some((repetition, values)) = split(page, &self.column) else {
            return Ok(self.file.check_memory(count * width)?);
        };
        let rows_before = self.tally.rows;
        self.tally.largest_batch = 0;
        match self.column.max_rep_level() {
            0 => self.tally.add(true, count),
            max => for_each_run(&repetition, max, count, |new, count| self.tally.add(new, count)),
        }
        let Tally { rows, longest_row: (longest, row), largest_batch, .. } = self.tally;
        let is_fixed = self.column.physical_type() == Type::FIXED_LEN_BYTE_ARRAY;
        let fixed_size = if is_fixed { self.column.type_length().max(0) as u64 } else { 0 };
        if longest > MAX_ROW_VALUES {
            return self.refuse(row, &format!("has more than the {MAX_ROW_VALUES} values allowed"));
        } else if longest * fixed_size > MAX_RECORD_SIZE as u64 {
            return self.refuse(row, "is over the limit of 1 GiB");
        }
        let mut size = largest_batch.saturating_mul(width + LEVELS_SIZE);
        if matches!(page.encoding(), Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY)
        {
            // The lengths of all the page's values are decoded at once.
            self.file.check_memory(count * 8)?;
        }
        if page.encoding() == Encoding::DELTA_BYTE_ARRAY && !is_fixed {
            let (total, largest) = measure_prefixes(values.clone(), count)?;
            if total / (rows - rows_before + 1) > MAX_RECORD_SIZE as u64 {
                return self.refuse(rows_before, "or of a row near it is over the limit of 1 GiB");
            }
            size = size.saturating_add(total.min(largest.saturating_mul(largest_batch)));
            size = size.saturating_add(values.len() as u64);
        }
        Ok(self.file.check_memory(size.saturating_mul(GROWTH))?)
    }

    fn refuse(&self, row: u64, problem: &str) -> Result<()> {
        let column = self.column.path().parts().first().cloned().unwrap_or_default();
        Err(self.file.refuse(RowError::Invalid(format!(
            "the column {column:?} of row {row} {problem}; spread it over several rows, or leave \
             it out with --fields"
        )))
        .into())
    }
}

/// The most bytes that a decoded value takes, apart from the text that a view points to.
fn decoded_width(column: &ColumnDescriptor) -> u64 {
    let is_decimal = column.type_precision() > 0;
    let stored = match column.physical_type() {
        Type::BOOLEAN => 1,
        Type::INT32 | Type::FLOAT => 4,
        Type::INT64 | Type::DOUBLE => 8,
        Type::INT96 | Type::BYTE_ARRAY => 16,
        Type::FIXED_LEN_BYTE_ARRAY => column.type_length().max(0) as u64,
    };
    stored + if is_decimal { 32 } else { 0 }
}

/// The repetition levels and the values of a data page. `None` for a dictionary, and for a page
/// that is too damaged to be decoded.
fn split(page: &Page, column: &ColumnDescriptor) -> Option<(Bytes, Bytes)> {
    let mut rest = page.buffer().clone();
    let take = |rest: &mut Bytes, size: usize| (size <= rest.len()).then(|| rest.split_to(size));
    let repetition = match *page {
        Page::DictionaryPage { .. } => return None,
        Page::DataPageV2 { rep_levels_byte_len, def_levels_byte_len, .. } => {
            let repetition = take(&mut rest, rep_levels_byte_len as usize)?;
            take(&mut rest, def_levels_byte_len as usize).and(Some(repetition))?
        }
        Page::DataPage { rep_level_encoding, def_level_encoding, .. } => {
            let mut take_levels = |max_level: i16, encoding| match max_level {
                0 => Some(Bytes::new()),
                // The only other encoding is obsolete, and packs every level into its own bits.
                _ if encoding != Encoding::RLE => None,
                _ => {
                    let size = u32::from_le_bytes(*take(&mut rest, 4)?.first_chunk()?);
                    take(&mut rest, size as usize)
                }
            };
            let repetition = take_levels(column.max_rep_level(), rep_level_encoding)?;
            take_levels(column.max_def_level(), def_level_encoding).and(Some(repetition))?
        }
    };
    Some((repetition, rest))
}

/// The sum and the largest of the lengths that the `values` of a `DELTA_BYTE_ARRAY` page copy from
/// their predecessors. The page starts with those, so the parquet crate can read it as integers.
fn measure_prefixes(values: Bytes, most: u64) -> Result<(u64, u64)> {
    // The count follows the size of a block and the number of its parts.
    let mut header = &values[..];
    let count = (0..3).map(|_| varint::take_lenient(&mut header)).last();
    let count = count.flatten().filter(|&count| count <= most);
    let count = count.ok_or_else(|| std::io::Error::other("a page has a false count of values"))?;
    let page = Page::DataPage {
        buf: values,
        num_values: count as u32,
        encoding: Encoding::DELTA_BINARY_PACKED,
        def_level_encoding: Encoding::RLE,
        rep_level_encoding: Encoding::RLE,
        statistics: None,
    };
    let integer = types::Type::primitive_type_builder("length", Type::INT32).build()?;
    let column = ColumnDescriptor::new(Arc::new(integer), 0, 0, "length".into());
    let mut reader =
        ColumnReaderImpl::<Int32Type>::new(Arc::new(column), Box::new(OnePage(Some(page))));
    let (mut total, mut largest, mut lengths) = (0, 0, Vec::new());
    while count > 0 && reader.read_records(4096, None, None, &mut lengths)?.0 > 0 {
        for length in lengths.drain(..).map(|length| u64::from(length.unsigned_abs())) {
            (total, largest) = (total + length, length.max(largest));
        }
    }
    Ok((total, largest))
}

impl PageReader for CheckedPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        self.pages.get_next_page()?.map(|page| self.check(&page).map(|()| page)).transpose()
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.pages.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.pages.skip_next_page()
    }

    fn at_record_boundary(&mut self) -> Result<bool> {
        self.pages.at_record_boundary()
    }
}

impl Iterator for CheckedPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}

struct OnePage(Option<Page>);

impl PageReader for OnePage {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        Ok(self.0.take())
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        let about = PageMetadata { num_rows: None, num_levels: None, is_dict: false };
        Ok(self.0.as_ref().and(Some(about)))
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.get_next_page().map(drop)
    }
}

impl Iterator for OnePage {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.0.take().map(Ok)
    }
}

#[test]
fn a_tally_finds_the_longest_row_and_the_largest_batch() {
    let mut tally = Tally { batch_rows: 4, ..Tally::default() };
    // Rows 2 and 9 are long, and the batch of rows 8 to 11 is the largest.
    for (starts_row, count) in [(true, 3), (false, 50), (true, 7), (false, 99), (true, 20)] {
        tally.add(starts_row, count);
    }
    assert_eq!((tally.rows, tally.longest_row, tally.largest_batch), (30, (100, 9), 103));
}
