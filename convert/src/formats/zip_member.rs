//! The members of a ZIP archive. They are read by position because the zip crate opens only one at
//! a time, and a join needs several.

use std::fmt::Display;
use std::io::{self, BufReader, Read, Seek, SeekFrom};

use bzip2::bufread::BzDecoder;
use flate2::CrcReader;
use flate2::bufread::DeflateDecoder;
use zip::{CompressionMethod, ZipArchive};

use super::region::Region;
use crate::error::{Error, Result};
use crate::input::Source;

#[derive(Clone, Debug)]
pub struct Member {
    pub name: String,
    pub is_link: bool,
    /// The size once it is decompressed.
    pub size: u64,
    start: u64,
    stored: u64,
    method: CompressionMethod,
    is_encrypted: bool,
    crc: u32,
}

/// Lists the files of `archive`, in its order. Errors name it `input`, and call it a `kind`.
pub fn list(input: &str, kind: &str, archive: Region) -> Result<Vec<Member>> {
    let damaged = |cause: &dyn Display| {
        Error::data(format!("{input}: directory: the {kind} is damaged or cut short ({cause})"))
    };
    let mut zip = ZipArchive::new(BufReader::new(archive.clone())).map_err(|e| damaged(&e))?;
    if zip.offset() > 0 {
        return Err(damaged(&"its directory leaves data out, as when archives are joined"));
    }
    // The zip crate keeps only one of the members that share a name.
    if count_entries(archive, zip.central_directory_start()).map_err(|e| damaged(&e))? != zip.len()
    {
        return Err(damaged(&"members share a name, or are not counted"));
    }
    let mut members = Vec::new();
    for index in 0..zip.len() {
        let entry = zip.by_index_raw(index).map_err(|e| damaged(&e))?;
        if !entry.is_dir() {
            members.push(Member {
                name: entry.name().map_err(|e| damaged(&e))?.into(),
                is_link: entry.is_symlink(),
                size: entry.size(),
                start: entry.data_start().ok_or_else(|| damaged(&"a member has no data"))?,
                stored: entry.compressed_size(),
                method: entry.compression(),
                is_encrypted: entry.encrypted(),
                crc: entry.crc32(),
            });
        }
    }
    Ok(members)
}

/// Counts the headers of the central directory, which begins at `start`.
fn count_entries(archive: Region, start: u64) -> io::Result<usize> {
    let (mut archive, mut header, mut count) = (BufReader::new(archive), [0; 46], 0);
    archive.seek(SeekFrom::Start(start))?;
    loop {
        archive.read_exact(&mut header[..4])?;
        if !header.starts_with(b"PK\x01\x02") {
            return Ok(count);
        }
        archive.read_exact(&mut header[4..])?;
        // A name, extra fields and a comment follow.
        for &length in header[28..34].as_chunks().0 {
            archive.seek_relative(u16::from_le_bytes(length).into())?;
        }
        count += 1;
    }
}

impl Member {
    /// Opens the member, decompressed and checked. `input` names the archive in errors.
    pub fn open(&self, input: &str, archive: &Region) -> Result<Source<'static>> {
        self.open_as(format!("{input}: {}", self.name), archive)
    }

    /// Like [`open`](Self::open), under the given `name`.
    pub fn open_as(&self, name: String, archive: &Region) -> Result<Source<'static>> {
        let refuse = |what| Error::data(format!("{name}: {what}; unpack the archive first"));
        let capacity = self.stored.clamp(1, 64 << 10) as usize;
        let stored = BufReader::with_capacity(capacity, archive.slice(self.start, self.stored));
        let plain: Box<dyn Read> = if self.is_encrypted {
            return Err(refuse("the member is encrypted"));
        } else if self.method == CompressionMethod::STORE {
            Box::new(stored)
        } else if self.method == CompressionMethod::DEFLATE {
            Box::new(DeflateDecoder::new(stored))
        } else if self.method == CompressionMethod::BZIP2 {
            Box::new(BzDecoder::new(stored))
        } else {
            return Err(refuse("the member's compression is neither deflate nor bzip2"));
        };
        Ok(Source::new(name, CrcChecker(CrcReader::new(plain), self.crc)).inside("ZIP"))
    }
}

/// A reader that fails at its end unless the bytes had the expected CRC.
struct CrcChecker<R>(CrcReader<R>, u32);

impl<R: Read> Read for CrcChecker<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        match self.0.read(out)? {
            0 if self.0.crc().sum() != self.1 => {
                Err(io::Error::other("its checksum does not match"))
            }
            count => Ok(count),
        }
    }
}
