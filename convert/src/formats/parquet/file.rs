//! A Parquet file that refuses a page for which there is no memory.
//!
//! The parquet crate aborts the process if it cannot allocate a page. It asks for each page's
//! header first, and that starts with the page's sizes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};
use recshard::internal::varint;

use crate::panics;
use crate::row_error::RowError;

/// Only sizes of at least this get a trial allocation.
const LARGE_SIZE: u64 = 4 << 20;
/// In Thrift's compact protocol, this byte announces that the next field is a 32-bit integer.
const NEXT_I32: u8 = 0x15;
/// The size of a footer's signature, which is a nonce and an AES-GCM tag.
const SIGNATURE: u32 = 28;

#[derive(Clone)]
pub struct ParquetFile {
    /// Threads take turns, since they share the position in the file.
    file: Arc<Mutex<File>>,
    /// Errors lose their type on their way through the parquet crate, so a refusal is kept here.
    refusal: Arc<Mutex<Option<RowError>>>,
}

impl ParquetFile {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(Mutex::new(file)), refusal: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, File> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The same file with a refusal of its own, for one reading of one row group.
    pub fn fork(&self) -> Self {
        Self { file: Arc::clone(&self.file), refusal: Arc::default() }
    }

    /// Keeps `reason`, and returns an error with which to stop the parquet crate.
    pub fn refuse(&self, reason: RowError) -> io::Error {
        *self.refusal.lock().unwrap_or_else(PoisonError::into_inner) = Some(reason);
        io::ErrorKind::OutOfMemory.into()
    }

    pub fn take_refusal(&self) -> Option<RowError> {
        self.refusal.lock().unwrap_or_else(PoisonError::into_inner).take()
    }

    /// The last `N` bytes, if they can be read.
    fn tail<const N: usize>(&self) -> Option<[u8; N]> {
        self.get_bytes(self.len().checked_sub(N as u64)?, N).ok()?.first_chunk().copied()
    }

    pub fn has_encrypted_footer(&self) -> bool {
        self.tail() == Some(*b"PARE")
    }

    /// Whether the footer is plain but signed, as it is when only columns are encrypted. Its Thrift
    /// data then ends before the signature, so it also decodes without those bytes.
    pub fn has_signed_footer(&self) -> bool {
        let decode_unsigned = || {
            let length = u32::from_le_bytes(*self.tail::<8>()?.first_chunk()?);
            let start = self.len().checked_sub(u64::from(length) + 8)?;
            let unsigned = self.get_bytes(start, length.checked_sub(SIGNATURE)? as usize).ok()?;
            panics::catch(|| ParquetMetaDataReader::decode_metadata(&unsigned).ok())?
        };
        decode_unsigned().is_some()
    }

    /// Fails unless `size` bytes can be allocated.
    pub fn check_memory(&self, size: u64) -> io::Result<()> {
        let mut trial = Vec::<u8>::new();
        if size >= LARGE_SIZE
            && trial.try_reserve_exact(size.try_into().unwrap_or(usize::MAX)).is_err()
        {
            return Err(self.refuse(RowError::NoMemory));
        }
        // The compiler may otherwise leave out an allocation that is never used.
        std::hint::black_box(&mut trial);
        Ok(())
    }
}

/// What a page takes in memory, as stored and decompressed together.
fn page_size(mut header: &[u8]) -> Option<u64> {
    let mut take_field = || {
        header = header.strip_prefix(&[NEXT_I32])?;
        let zigzag = varint::take_lenient(&mut header).filter(|&n| n < 1 << 35)?;
        Some(zigzag >> 1)
    };
    let (_kind, plain, stored) = (take_field()?, take_field()?, take_field()?);
    Some(plain + stored)
}

impl Length for ParquetFile {
    fn len(&self) -> u64 {
        self.lock().len()
    }
}

/// Reads on from an offset of its own.
pub struct FileCursor {
    file: ParquetFile,
    offset: u64,
}

impl Read for FileCursor {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut file = self.file.lock();
        file.seek(SeekFrom::Start(self.offset))?;
        file.read(buffer).inspect(|&count| self.offset += count as u64)
    }
}

impl ChunkReader for ParquetFile {
    type T = BufReader<FileCursor>;

    fn get_read(&self, start: u64) -> Result<Self::T> {
        let mut reader = BufReader::new(FileCursor { file: self.clone(), offset: start });
        self.check_memory(page_size(reader.fill_buf()?).unwrap_or(0))?;
        Ok(reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes> {
        self.check_memory(length as u64)?;
        self.lock().get_bytes(start, length)
    }
}
