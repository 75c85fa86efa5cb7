//! Opens an input's stored bytes.

use std::fs::File;
use std::io::{self, Read};

use recshard::Cancel;

use super::location::Input;
use super::pipe::Pipe;
use crate::error::{Error, Result};
use crate::input::Source;

/// A pointer of Git LFS is smaller than this.
pub const LARGEST_POINTER: u64 = 1024;

pub fn open<'a>(
    input: &'a Input,
    cancel: &'a Cancel,
    progress: &'a dyn Fn(u64),
) -> Result<Source<'a>> {
    let source = Source::new(input.to_string(), raw(input, cancel, progress)?);
    Ok(match input {
        Input::File { path, .. } => source.backed_by(path),
        _ => source,
    })
}

/// Like [`open`], with no buffer. Each error of the reader wraps an [`Error`].
pub fn raw<'a>(
    input: &'a Input,
    cancel: &'a Cancel,
    progress: &'a dyn Fn(u64),
) -> Result<impl Read + 'a> {
    let unreadable = |cause| Error::reading(input, cause);
    let reader: Box<dyn Read> = match input {
        Input::File { path, size, .. } => {
            let file = File::open(path).map_err(unreadable)?;
            Box::new(SizedFile { file, size: *size, offset: 0, ended: false })
        }
        Input::Pipe(path) => {
            let path = path.clone();
            Box::new(Pipe::spawn(|| File::open(path)).map_err(unreadable)?)
        }
        #[cfg(feature = "object-store")]
        Input::Remote { url, .. } => {
            let (url, cancel) = (url.clone(), cancel.clone());
            let download = move || {
                recshard::internal::Download::open(&url.to_string_lossy(), &cancel)
                    .map_err(io::Error::other)
            };
            Box::new(Pipe::spawn(download).map_err(unreadable)?)
        }
        Input::Stdin => Box::new(Pipe::spawn(|| Ok(io::stdin())).map_err(unreadable)?),
        _ => unreachable!("the others are not streams of bytes"),
    };
    Ok(RawReader { input, reader, cancel, progress })
}

/// Refuses the few lines that Git LFS leaves in place of a file. `start` is how the file starts.
pub fn refuse_pointer(input: &Input, start: &[u8]) -> Result<()> {
    if start.len() as u64 > LARGEST_POINTER || !start.starts_with(b"version https://git-lfs") {
        return Ok(());
    }
    Err(Error::data(format!(
        "{input}: this is a Git LFS pointer; fetch the data with `git lfs pull`"
    )))
}

/// Takes a short read that reaches the known size for the end, which saves a system call.
struct SizedFile {
    file: File,
    size: u64,
    offset: u64,
    ended: bool,
}

impl Read for SizedFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.ended {
            return Ok(0);
        }
        let count = self.file.read(buffer)?;
        self.offset += count as u64;
        self.ended = count < buffer.len() && self.offset == self.size;
        Ok(count)
    }
}

/// Reports progress, and marks its errors so that no decompressor above is blamed for them.
struct RawReader<'a> {
    input: &'a Input,
    reader: Box<dyn Read>,
    cancel: &'a Cancel,
    progress: &'a dyn Fn(u64),
}

impl Read for RawReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let outcome = self.reader.read(buffer);
            // The check follows the read because Ctrl-C also ends the program that feeds a pipe,
            // and that must not pass for the end of the input.
            self.cancel.check().map_err(|cause| io::Error::other(Error::from(cause)))?;
            match outcome {
                Ok(count) => {
                    (self.progress)(count as u64);
                    return Ok(count);
                }
                Err(cause) if cause.kind() == io::ErrorKind::Interrupted => {}
                Err(cause) => return Err(io::Error::other(Error::reading(self.input, cause))),
            }
        }
    }
}
