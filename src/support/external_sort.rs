//! Sorts more rows of bytes than fit in memory, through one temporary file.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, SeekFrom, Write};
use std::ops::Range;

use super::buffer::try_reserve;
use crate::error::{Error, Result};

/// Rows go to the file once they take about this much.
pub(crate) const SORT_MEMORY: usize = 64 << 20;
const BUFFER_SIZE: usize = 32 << 10;

pub(crate) struct ExternalSort {
    memory: usize,
    bytes: Vec<u8>,
    rows: Vec<Row>,
    file: Option<File>,
    /// Where each sorted run lies in the file. A row there follows its length.
    runs: Vec<Range<u64>>,
}

struct Row {
    /// Its first eight bytes, which decide most comparisons.
    prefix: u64,
    start: u32,
    len: u32,
}

impl ExternalSort {
    /// `memory` must be less than 1 GiB, and each row less than 2 GiB.
    pub(crate) fn new(memory: usize) -> Self {
        Self { memory, bytes: Vec::new(), rows: Vec::new(), file: None, runs: Vec::new() }
    }

    pub(crate) fn push(&mut self, row: &[u8]) -> Result<()> {
        if self.bytes.len() + self.rows.len() * size_of::<Row>() >= self.memory {
            self.write_run().map_err(failure)?;
        }
        try_reserve(&mut self.bytes, row.len())?;
        try_reserve(&mut self.rows, 1)?;
        let mut prefix = [0; 8];
        prefix.iter_mut().zip(row).for_each(|(to, byte)| *to = *byte);
        let (start, len) = (self.bytes.len() as u32, row.len() as u32);
        self.rows.push(Row { prefix: u64::from_be_bytes(prefix), start, len });
        self.bytes.extend_from_slice(row);
        Ok(())
    }

    /// Gives `visit` all the rows, in the order of their bytes.
    pub(crate) fn for_each(mut self, mut visit: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        if self.file.is_none() {
            return sorted(&mut self.rows, &self.bytes).try_for_each(visit);
        }
        let file = self.write_run().and_then(|file| file.try_clone()).map_err(failure)?;
        let open = |range| BufReader::with_capacity(BUFFER_SIZE, Run { file: &file, range });
        let mut runs = Vec::from_iter(std::mem::take(&mut self.runs).into_iter().map(open));
        drop(self);
        let mut heads = BinaryHeap::new();
        for (place, run) in runs.iter_mut().enumerate() {
            heads.extend(next_row(run, Vec::new())?.map(|row| Reverse((row, place))));
        }
        while let Some(Reverse((row, place))) = heads.pop() {
            visit(&row)?;
            heads.extend(next_row(&mut runs[place], row)?.map(|row| Reverse((row, place))));
        }
        Ok(())
    }

    fn write_run(&mut self) -> io::Result<&File> {
        let file = self.file.take().map_or_else(tempfile::tempfile, Ok)?;
        let mut out = BufWriter::with_capacity(BUFFER_SIZE, &file);
        for row in sorted(&mut self.rows, &self.bytes) {
            out.write_all(&(row.len() as u32).to_le_bytes())?;
            out.write_all(row)?;
        }
        out.flush()?;
        drop(out);
        let start = self.runs.last().map_or(0, |run| run.end);
        self.runs.push(start..start + (self.bytes.len() + 4 * self.rows.len()) as u64);
        self.rows.clear();
        self.bytes.clear();
        Ok(self.file.insert(file))
    }
}

fn sorted<'a>(rows: &'a mut [Row], bytes: &'a [u8]) -> impl Iterator<Item = &'a [u8]> {
    let of = move |row: &Row| &bytes[row.start as usize..][..row.len as usize];
    rows.sort_unstable_by(|a, b| a.prefix.cmp(&b.prefix).then_with(|| of(a).cmp(of(b))));
    rows.iter().map(of)
}

/// What is left of one run.
struct Run<'a> {
    file: &'a File,
    range: Range<u64>,
}

impl Read for Run<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.file.seek(SeekFrom::Start(self.range.start))?;
        let size = self.file.take(self.range.end - self.range.start).read(out)?;
        self.range.start += size as u64;
        Ok(size)
    }
}

/// The next row of `run`, in the memory of `row`.
fn next_row(run: &mut BufReader<Run>, mut row: Vec<u8>) -> Result<Option<Vec<u8>>> {
    if run.buffer().is_empty() && run.get_ref().range.is_empty() {
        return Ok(None);
    }
    let mut len = [0; 4];
    run.read_exact(&mut len).map_err(failure)?;
    row.resize(u32::from_le_bytes(len) as usize, 0);
    run.read_exact(&mut row).map_err(failure)?;
    Ok(Some(row))
}

fn failure(error: io::Error) -> Error {
    Error::io("sort in a temporary file", error)
        .in_file(std::env::temp_dir().display())
        .with_remedy("set TMPDIR to a folder with more room")
}

#[test]
fn rows_come_back_sorted_whatever_the_memory() {
    let row = |n: u64| {
        (n % 700).wrapping_mul(0x9e37_79b9_7f4a_7c15).to_le_bytes().repeat(2)[..n as usize % 17]
            .to_vec()
    };
    let mut expected = Vec::from_iter((0..2000).map(row));
    expected.sort();
    for memory in [1, 999, SORT_MEMORY] {
        let (mut sort, mut found) = (ExternalSort::new(memory), Vec::new());
        (0..2000).for_each(|n| sort.push(&row(n)).unwrap());
        let keep = |row: &[u8]| {
            found.push(row.to_vec());
            Ok(())
        };
        sort.for_each(keep).unwrap();
        assert_eq!(found, expected);
    }
}
