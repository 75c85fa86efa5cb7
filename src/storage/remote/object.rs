//! One version of a remote object, read by range or as a stream.

use std::collections::VecDeque;
use std::io::{self, Read};
use std::ops::Range;
use std::sync::Mutex;

use bytes::{Buf, Bytes};
use http::StatusCode;
use object_store::{GetOptions, ObjectMeta};
use once_cell::race::OnceBox;

use super::Remote;
use super::client::Pending;
use super::hub::ContentHash;
use super::listings::Listed;
use super::transport::last_status;
use crate::error::{Error, Result};
use crate::storage::ByteSource;
use crate::storage::location::tail_size;
use crate::storage::merge::{self, Request};
use crate::support::cancel::Cancel;

/// How many requests one read has under way at once.
const CONCURRENCY: usize = 8;
/// The ranges of a [`Download`].
const FIRST_RANGE: u64 = 128 << 10;
const LARGEST_RANGE: u64 = 8 << 20;
const RANGES_AHEAD: usize = 4;

pub(super) struct Object {
    remote: Remote,
    size: u64,
    /// The ETag of the first response, which every later one must have too.
    e_tag: OnceBox<Option<String>>,
    /// The end of the object, which came with opening it and serves the first read.
    tail: Mutex<Option<Bytes>>,
}

pub(super) type PendingRange = Pending<(Bytes, ObjectMeta)>;

pub(super) fn short_response() -> io::Error {
    io::Error::other("the server sent fewer bytes than were asked for")
}

impl Object {
    /// Takes the size on trust, and makes no request.
    pub(super) fn with_size(remote: &Remote, size: u64) -> Self {
        Self { remote: remote.clone(), size, e_tag: OnceBox::new(), tail: Mutex::new(None) }
    }

    fn from_meta(remote: &Remote, meta: ObjectMeta) -> Self {
        Self { e_tag: OnceBox::with_value(meta.e_tag.into()), ..Self::with_size(remote, meta.size) }
    }

    /// If the size is `expected`, one request also fetches the tail. It uses a plain range, since
    /// Azure has no suffix ranges.
    pub(super) fn open(remote: &Remote, expected: Option<u64>) -> io::Result<Self> {
        let request_tail =
            |size| Self::with_size(remote, size).request(size - tail_size(size)..size)?.wait();
        let failure = match expected.filter(|&size| size > 0).map(request_tail) {
            Some(Ok((tail, meta))) => {
                let is_tail =
                    Some(meta.size) == expected && tail.len() as u64 == tail_size(meta.size);
                return Ok(Self {
                    tail: is_tail.then_some(tail).into(),
                    ..Self::from_meta(remote, meta)
                });
            }
            Some(Err(error)) if error.kind() != io::ErrorKind::Other => {
                return Err(remote.explain_denial(error));
            }
            // The range may lie beyond the end of a shard that was cut.
            failure => failure.and_then(Result::err),
        };
        let options = GetOptions { head: true, ..remote.get_options() };
        let head = remote
            .start(|store, key| async move { Ok(store.get_opts(&key, options).await?.meta) })?;
        let meta = head.wait().map_err(|error| remote.explain_denial(error))?;
        match failure {
            Some(error) if Some(meta.size) == expected => Err(error),
            _ => Ok(Self::from_meta(remote, meta)),
        }
    }

    pub(super) fn e_tag(&self) -> Option<String> {
        self.e_tag.get().cloned().flatten()
    }

    pub(super) fn request(&self, range: Range<u64>) -> io::Result<PendingRange> {
        // A weak tag never satisfies If-Match.
        let if_match = self.e_tag().filter(|tag| !tag.starts_with("W/"));
        // A small file on the Hub is asked for as its own client does, which any mirror can answer.
        let is_whole = self.remote.bucket.is_hub() && range == (0..self.size);
        let range = (!is_whole).then(|| range.into());
        let options = GetOptions { if_match, range, ..self.remote.get_options() };
        self.remote.start(|store, key| async move {
            let found = match store.get_opts(&key, options.clone()).await {
                // Some stores refuse an ETag in its quotes. `receive` compares the tags itself.
                Err(refusal @ object_store::Error::Precondition { .. }) => {
                    let options = GetOptions { if_match: None, ..options };
                    let found = store.get_opts(&key, options).await;
                    // A range beyond the end means that a shorter object has taken its place.
                    // A custom store tells no status, so its refusal stands.
                    found.map_err(|error| match last_status() {
                        None | Some(StatusCode::RANGE_NOT_SATISFIABLE) => refusal,
                        Some(_) => error,
                    })?
                }
                found => found?,
            };
            let meta = found.meta.clone();
            Ok((found.bytes().await?, meta))
        })
    }

    /// The bytes of `range`, if they come from the version that was opened.
    fn receive(&self, pending: PendingRange, range: &Range<u64>) -> io::Result<Bytes> {
        let changed = || io::Error::other(Error::changed());
        let (bytes, meta) = pending.wait().map_err(|error| match error.kind() {
            io::ErrorKind::NotFound | io::ErrorKind::AlreadyExists => changed(),
            _ => self.remote.explain_denial(error),
        })?;
        // On the Hub, the commit in the URL names the version.
        let is_same = self.remote.bucket.is_hub()
            || *self.e_tag.get_or_init(|| meta.e_tag.clone().into()) == meta.e_tag;
        if meta.size != self.size || !is_same {
            return Err(changed());
        }
        if bytes.len() as u64 == range.end - range.start {
            Ok(bytes)
        } else {
            Err(short_response())
        }
    }

    fn download(&self, requests: Vec<Request>, buffer: &mut [u8]) -> io::Result<()> {
        let (mut waiting, mut in_flight) = (requests.into_iter(), VecDeque::new());
        loop {
            for request in waiting.by_ref().take(CONCURRENCY - in_flight.len()) {
                in_flight.push_back((self.request(request.range.clone())?, request));
            }
            let Some((pending, Request { range, pieces })) = in_flight.pop_front() else {
                return Ok(());
            };
            let bytes = self.receive(pending, &range)?;
            for (piece, at) in pieces {
                let bytes = &bytes
                    [(piece.start - range.start) as usize..(piece.end - range.start) as usize];
                buffer[at..at + bytes.len()].copy_from_slice(bytes);
            }
        }
    }
}

impl ByteSource for Object {
    fn size(&self) -> u64 {
        self.size
    }

    fn read_at(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        let tail = self.tail.try_lock().ok().and_then(|mut tail| tail.take());
        if let Some(tail) = tail
            && let Some(start) = offset.checked_sub(self.size - tail.len() as u64)
        {
            buffer.copy_from_slice(&tail[start as usize..][..buffer.len()]);
            return Ok(());
        }
        self.read_ranges(std::slice::from_ref(&(offset..offset + buffer.len() as u64)), buffer)
    }

    fn read_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        self.download(merge::plan(ranges, merge::MAX_GAP), buffer)
    }

    fn read_exact_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        self.download(merge::plan(ranges, merge::TINY_GAP), buffer)
    }

    fn read_separate_ranges(&self, ranges: &[Range<u64>], buffer: &mut [u8]) -> io::Result<()> {
        self.download(merge::plan(ranges, 0), buffer)
    }
}

/// Any remote file as a stream, for the inputs of `recshard convert`. It reads ahead in ranges,
/// which start small in case only the head is wanted.
pub struct Download {
    object: Object,
    requested: u64,
    in_flight: VecDeque<(PendingRange, Range<u64>)>,
    current: Bytes,
    /// The hash of what has arrived, for a file on the Hub that is read from its start.
    hash: Option<ContentHash>,
}

impl Download {
    /// Finds the file's size and version. This call and every read end with `cancel`.
    pub fn open(url: &str, cancel: &Cancel) -> Result<Self> {
        let remote = Remote::from_url(url, cancel)?;
        let object = Object::open(&remote, None);
        Ok(Self::of(object.map_err(|error| Error::io("open", error).in_file(&remote))?))
    }

    /// Like [`open`](Self::open). On the Hub it makes no request, since the listing still holds.
    pub fn open_listed(file: &Listed, cancel: &Cancel) -> Result<Self> {
        let remote = Remote::from_url(&file.url, cancel)?;
        if !remote.bucket.is_hub() {
            return Self::open(&file.url, cancel);
        }
        let e_tag = OnceBox::with_value(file.e_tag.clone().into());
        Ok(Self::of(Object { e_tag, ..Object::with_size(&remote, file.size) }))
    }

    fn of(object: Object) -> Self {
        let listed_hash = object.e_tag().filter(|_| object.remote.bucket.is_hub());
        let hash = listed_hash.map(|expected| ContentHash::new(&expected, object.size));
        Self { object, requested: 0, in_flight: VecDeque::new(), current: Bytes::new(), hash }
    }

    /// Leaves out the bytes before `offset`. It must come before the first read.
    pub fn start_at(&mut self, offset: u64) {
        self.requested = offset;
        self.hash.take_if(|_| offset > 0);
    }

    /// The size of the file.
    pub fn size(&self) -> u64 {
        self.object.size()
    }

    /// The ETag of the version that is read, if the server gave one.
    pub fn e_tag(&self) -> Option<String> {
        self.object.e_tag()
    }
}

impl Read for Download {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.is_empty() {
            let ahead = if self.requested == 0 { 1 } else { RANGES_AHEAD };
            while self.in_flight.len() < ahead && self.requested < self.size() {
                let size = (4 * self.requested).clamp(FIRST_RANGE, LARGEST_RANGE);
                let range = self.requested..self.size().min(self.requested + size);
                self.requested = range.end;
                self.in_flight.push_back((self.object.request(range.clone())?, range));
            }
            if let Some((pending, range)) = self.in_flight.pop_front() {
                let bytes = self.object.receive(pending, &range)?;
                if let Some(hash) = &mut self.hash {
                    hash.update(&bytes);
                }
                // The last range is held back if the check fails, since a reader may stop within it.
                if let Some(hash) = self.hash.take_if(|_| range.end == self.object.size) {
                    hash.check()?;
                }
                self.current = bytes;
            }
        }
        (&mut self.current).reader().read(buffer)
    }
}

#[test]
fn a_cancel_ends_the_wait_and_the_request() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let (url, cancel) = (format!("http://{}/file", server.local_addr().unwrap()), Cancel::new());
    let open = || Download::open(&url, &cancel).err().unwrap().kind();
    std::thread::scope(|scope| {
        let waiting = scope.spawn(open);
        let (mut connection, _) = server.accept().unwrap();
        connection.read_exact(&mut [0; 4]).unwrap();
        cancel.cancel();
        assert_eq!(waiting.join().unwrap(), crate::ErrorKind::Cancelled);
        // The client hangs up long before it would count the request as stalled.
        connection.set_read_timeout(Some(std::time::Duration::from_secs(10))).unwrap();
        connection.read_to_end(&mut Vec::new()).unwrap();
    });
    assert_eq!(open(), crate::ErrorKind::Cancelled);
    server.set_nonblocking(true).unwrap();
    assert!(server.accept().is_err());
}
