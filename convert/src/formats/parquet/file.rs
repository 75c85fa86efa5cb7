//! A Parquet file that refuses a page for which there is no memory.
//!
//! The parquet crate aborts the process if it cannot allocate a page. It asks for each page's
//! header first, and that starts with the page's sizes.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Seek, SeekFrom};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use parquet::errors::Result;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};
use recshard::internal::varint;

use crate::panics;

/// Only pages of at least this size get a trial allocation.
const LARGE_PAGE: usize = 4 << 20;
/// In Thrift's compact protocol, this byte announces that the next field is a 32-bit integer.
const NEXT_I32: u8 = 0x15;
/// The size of a footer's signature, which is a nonce and an AES-GCM tag.
const SIGNATURE: u32 = 28;

#[derive(Clone)]
pub struct ParquetFile {
    /// Threads take turns, since they share the position in the file.
    file: Arc<Mutex<File>>,
    /// Errors lose their type on their way through the parquet crate, so this one is kept here.
    lacked_memory: Arc<AtomicBool>,
}

impl ParquetFile {
    pub fn new(file: File) -> Self {
        Self { file: Arc::new(Mutex::new(file)), lacked_memory: Arc::default() }
    }

    fn lock(&self) -> MutexGuard<'_, File> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn lacked_memory(&self) -> bool {
        self.lacked_memory.load(Ordering::Relaxed)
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

    fn check_memory(&self, size: usize) -> io::Result<()> {
        let mut trial = Vec::<u8>::new();
        if size >= LARGE_PAGE && trial.try_reserve_exact(size).is_err() {
            self.lacked_memory.store(true, Ordering::Relaxed);
            return Err(io::ErrorKind::OutOfMemory.into());
        }
        // The compiler may otherwise leave out an allocation that is never used.
        std::hint::black_box(&mut trial);
        Ok(())
    }
}

/// What a page takes in memory, as stored and decompressed together.
fn page_size(mut header: &[u8]) -> Option<usize> {
    let mut take_field = || {
        header = header.strip_prefix(&[NEXT_I32])?;
        let zigzag = varint::take_lenient(&mut header).filter(|&n| n < 1 << 35)?;
        Some(zigzag >> 1)
    };
    let (_kind, plain, stored) = (take_field()?, take_field()?, take_field()?);
    usize::try_from(plain + stored).ok()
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
        self.check_memory(length)?;
        self.lock().get_bytes(start, length)
    }
}
