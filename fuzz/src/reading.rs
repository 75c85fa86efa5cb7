//! Reads by each path, and checks what must hold of any input at all.

use std::collections::BTreeMap;

use recshard::fields::{self, Value};
use recshard::{
    BatchOptions, Columns, Dataset, EpochOptions, Error, ErrorKind, OpenOptions, StreamReader,
};

/// A few bytes can hold millions of records. Reading stops after this many, or this many bytes.
const MAX_RECORDS: usize = 4096;
const MAX_BYTES: usize = 4 << 20;

/// For the readers and writers that are compared with those on one thread.
pub const THREADS: usize = 3;

/// What one way of reading returned.
#[derive(Debug, Default)]
pub struct Reading {
    pub records: BTreeMap<u64, Vec<u8>>,
    bytes: usize,
    /// How many records lie in gaps.
    pub lost: u64,
    /// Whether a gap stands for an unknown number more.
    pub open_ended: bool,
    /// Whether it got to the end, with or without gaps.
    pub finished: bool,
    pub error: Option<Error>,
}

impl Reading {
    /// Returns whether there is room for more.
    fn keep(&mut self, number: u64, record: Vec<u8>) -> bool {
        self.bytes += record.len();
        self.records.insert(number, record);
        self.records.len() < MAX_RECORDS && self.bytes < MAX_BYTES
    }

    fn fail(&mut self, error: Error) {
        check_error(&error);
        self.error = Some(error);
    }

    pub fn is_clean(&self) -> bool {
        self.error.is_none() && self.lost == 0 && !self.open_ended
    }

    pub fn assert_same_as(&self, other: &Self) {
        assert!(self.records == other.records, "other records");
        assert_eq!((self.lost, self.finished), (other.lost, other.finished));
    }

    pub fn assert_agrees_with(&self, other: &Self) {
        for (number, record) in &self.records {
            assert!(other.records.get(number).is_none_or(|r| r == record), "record {number}");
        }
    }
}

pub fn strict() -> OpenOptions {
    OpenOptions::new().threads(1)
}

pub fn tolerant() -> OpenOptions {
    strict().skip_damaged(true)
}

/// Bad content is never blamed on storage or on the caller, and the file is named.
pub fn check_error(error: &Error) {
    use ErrorKind::{Corrupt, TooLarge, Unsupported};
    assert!(matches!(error.kind(), Corrupt | Unsupported | TooLarge), "{error:?}");
    assert!(error.file().is_some_and(|file| error.to_string().contains(file)), "{error:?}");
}

/// Scans, and checks that gets and batches give the same records.
pub fn dataset(opened: recshard::Result<Dataset>) -> Reading {
    let mut reading = Reading::default();
    match opened {
        Ok(dataset) => {
            scan(&dataset, &mut reading);
            pick(&dataset, &mut reading);
            stack(&dataset, &reading);
            let chunks = (0..dataset.shards().len()).map(|place| dataset.chunks(place).err());
            chunks.chain([dataset.metadata().err()]).flatten().for_each(|e| check_error(&e));
        }
        Err(error) => reading.fail(error),
    }
    reading
}

/// Every number must be that of one record returned, or lie in one gap.
fn scan(dataset: &Dataset, reading: &mut Reading) {
    let mut records = dataset.iter();
    let (mut next, mut gaps_seen) = (0, 0);
    loop {
        let record = records.next();
        for gap in &records.gaps()[gaps_seen..] {
            assert_eq!(gap.records.start, next, "{gap}");
            assert!(gap.bytes.start <= gap.bytes.end, "{gap}");
            next = gap.records.end;
            reading.lost += gap.lost();
            reading.open_ended |= gap.open_ended;
        }
        gaps_seen = records.gaps().len();
        match record {
            Some(Ok(record)) => {
                assert_eq!(records.next_number(), next + 1);
                if !reading.keep(next, record) {
                    return;
                }
                next += 1;
            }
            Some(Err(error)) => return reading.fail(error),
            None => break,
        }
    }
    assert_eq!(next, dataset.len(), "records and gaps do not add up");
    reading.finished = true;
}

/// Checks that arrays of the first fields have the numbers that the records have.
fn stack(dataset: &Dataset, reading: &Reading) {
    let first = reading.records.values().next().filter(|_| reading.is_clean() && reading.finished);
    let Some(first) = first.and_then(|record| fields::parse(record).ok()) else { return };
    for (name, _) in first.iter().take(4) {
        let options = BatchOptions::new(8).tensor(Columns::field(name).dtype("f8"));
        let batches = dataset.epoch(&EpochOptions::new()).and_then(|all| all.batches(&options));
        for batch in batches.into_iter().flatten().map_while(Result::ok) {
            for (index, number) in
                batch.indices.iter().zip(batch.tensors[0].as_slice::<f64>().unwrap())
            {
                match fields::get(&reading.records[index], name) {
                    Ok(Some(Value::Float(float))) => assert_eq!(float.to_bits(), number.to_bits()),
                    Ok(Some(Value::Int(int))) => assert_eq!(int as f64, *number),
                    _ => {}
                }
            }
        }
    }
}

/// Adds any record that a get finds beyond the place where the scan stopped.
fn pick(dataset: &Dataset, reading: &mut Reading) {
    let len = dataset.len();
    assert_eq!(dataset.get(len).map_err(|error| error.kind()), Err(ErrorKind::OutOfRange));
    if reading.bytes >= MAX_BYTES {
        return;
    }
    let step = len.div_ceil(16).max(1) as usize;
    let numbers: Vec<u64> = (0..len).step_by(step).chain(len.checked_sub(1)).collect();
    let mut found = Vec::new();
    for &number in numbers.iter().rev() {
        match (dataset.get(number), reading.records.get(&number)) {
            (Ok(record), scanned) => {
                assert!(scanned.is_none_or(|scanned| *scanned == record), "record {number}");
                found.push(number);
                if !reading.keep(number, record) {
                    return;
                }
            }
            (Err(error), scanned) => {
                assert!(scanned.is_none(), "only a scan finds record {number}: {error}");
                check_error(&error);
            }
        }
    }
    let batch = dataset.get_batch(&found).expect("each of these was found by a get");
    assert!(batch.iter().eq(found.iter().map(|number| &reading.records[number][..])));
    assert_eq!(dataset.get_batch(&numbers).is_ok(), found.len() == numbers.len());
}

pub fn stream(shard: &[u8]) -> Reading {
    let mut reading = Reading::default();
    let outcome = StreamReader::new("x", shard).and_then(|reader| {
        for (number, record) in (0..).zip(reader) {
            if !reading.keep(number, record?) {
                return Ok(false);
            }
        }
        Ok(true)
    });
    match outcome {
        Ok(finished) => reading.finished = finished,
        Err(error) => reading.fail(error),
    }
    reading
}
