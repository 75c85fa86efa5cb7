//! Writers whose sink fails or forgets, and writers that meet.

use std::cell::RefCell;
use std::io::{self, Write};
use std::sync::Barrier;

use recshard::{ErrorKind, IfExists, OpenOptions, StreamReader, SyncWrite, WriteOptions};

use crate::common::{Rows, assert_holds, layouts, records, scan, shard_of};

#[derive(Default)]
struct Medium {
    bytes: Vec<u8>,
    synced: usize,
    calls: usize,
}

/// Takes a few bytes at a time, is often interrupted, and fails once, at call `fails_at`.
struct Sink<'a> {
    medium: &'a RefCell<Medium>,
    fails_at: Option<usize>,
}

impl Sink<'_> {
    fn call(&self) -> io::Result<usize> {
        let number = self.medium.borrow().calls;
        self.medium.borrow_mut().calls += 1;
        if self.fails_at == Some(number) {
            return Err(io::ErrorKind::StorageFull.into());
        }
        Ok(number)
    }
}

impl Write for Sink<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let number = self.call()?;
        if number % 7 == 3 {
            return Err(io::ErrorKind::Interrupted.into());
        }
        self.medium.borrow_mut().bytes.write(&bytes[..bytes.len().min(1 + number % 5 * 20)])
    }

    fn flush(&mut self) -> io::Result<()> {
        self.call().map(drop)
    }
}

impl SyncWrite for Sink<'_> {
    fn sync(&mut self) -> io::Result<()> {
        self.call()?;
        let mut medium = self.medium.borrow_mut();
        medium.synced = medium.bytes.len();
        Ok(())
    }
}

fn salvage(bytes: &[u8]) -> Rows {
    scan(&OpenOptions::new().skip_damaged(true).open_source("cut", bytes.to_vec()).unwrap())
}

#[test]
fn short_and_interrupted_writes_change_no_byte() {
    for (name, options) in layouts() {
        let (options, rows, medium) = (options.chunk_size(300), records(40), RefCell::default());
        let mut writer = options.create_shard(Sink { medium: &medium, fails_at: None }).unwrap();
        rows.iter().for_each(|row| writer.write(row).unwrap());
        writer.finish().unwrap();
        assert_eq!(medium.borrow().bytes, shard_of(&options, &rows), "{name}");
    }
}

/// Carries on after errors as a careless caller would, and returns the outcome of each call.
fn write_regardless(options: &WriteOptions, sink: Sink) -> Vec<recshard::Result<()>> {
    let mut writer = options.create_shard(sink).unwrap();
    let mut outcomes = Vec::new();
    for (number, row) in records(30).iter().enumerate() {
        outcomes.push(writer.write(row));
        match number {
            10 => outcomes.push(writer.flush()),
            20 => outcomes.push(writer.sync()),
            _ => {}
        }
    }
    outcomes.push(writer.finish().map(drop));
    outcomes
}

#[test]
fn a_writer_stays_failed_and_its_shard_does_not_open() {
    for ((name, options), threads) in layouts().into_iter().zip([1, 2, 2, 1, 1, 2]) {
        let (options, whole) = (options.chunk_size(300).threads(threads), RefCell::default());
        let outcomes = write_regardless(&options, Sink { medium: &whole, fails_at: None });
        assert!(outcomes.iter().all(Result::is_ok));
        let whole = whole.into_inner();
        for at in 0..whole.calls {
            let medium = RefCell::default();
            let outcomes = write_regardless(&options, Sink { medium: &medium, fails_at: Some(at) });
            let first = outcomes.iter().position(Result::is_err).expect("the error was swallowed");
            for outcome in &outcomes[first..] {
                let cause = outcome.as_ref().unwrap_err().io_error().unwrap();
                assert_eq!(cause.kind(), io::ErrorKind::StorageFull, "{name} at {at}");
            }
            let Medium { bytes, calls, .. } = medium.into_inner();
            assert_eq!(calls, at + 1, "{name}: the sink was used after it failed");
            assert!(whole.bytes.starts_with(&bytes), "{name} at {at}");
            // The last call is the flush of a shard that is already whole.
            if calls < whole.calls {
                let streamed = StreamReader::new("cut", &bytes[..])
                    .and_then(|reader| reader.collect::<Result<Rows, _>>());
                assert_eq!(streamed.unwrap_err().kind(), ErrorKind::Corrupt, "{name} at {at}");
                let opened = OpenOptions::new().open_source("cut", bytes);
                assert_eq!(opened.err().map(|e| e.kind()), Some(ErrorKind::Corrupt), "{name}");
            }
        }
    }
}

#[test]
fn records_before_a_sync_survive_a_power_cut() {
    let rows = records(60);
    for (name, options) in layouts() {
        for synced in [1, 2, 17, 40] {
            let medium = RefCell::default();
            let sink = Sink { medium: &medium, fails_at: None };
            let mut writer = options.clone().chunk_size(300).create_shard(sink).unwrap();
            rows[..synced].iter().for_each(|row| writer.write(row).unwrap());
            writer.sync().unwrap();
            rows[synced..].iter().for_each(|row| writer.write(row).unwrap());
            writer.flush().unwrap();
            let Medium { bytes, synced: safe, .. } = &*medium.borrow();
            assert_eq!(salvage(&bytes[..*safe]), rows[..synced], "{name}");
            // Some unsynced bytes may have arrived, and the length may have run ahead of them.
            for kept in (*safe..bytes.len()).step_by(53) {
                let zeroed = [&bytes[..kept], &vec![0; bytes.len() - kept]].concat();
                for found in [salvage(&bytes[..kept]), salvage(&zeroed)] {
                    assert!(found.starts_with(&rows[..synced]), "{name}: {synced}, {kept}");
                    assert!(found.iter().all(|row| rows.contains(row)), "{name}: {synced}, {kept}");
                }
            }
        }
    }
}

#[test]
fn a_second_writer_is_turned_away_and_harms_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (path, rows) = (folder.path().join("set"), records(20));
    let mut first = WriteOptions::new().create(&path).unwrap();
    rows.iter().for_each(|row| first.write(row).unwrap());
    first.flush().unwrap();
    for if_exists in [IfExists::Fail, IfExists::Overwrite, IfExists::Append] {
        let second = WriteOptions::new().if_exists(if_exists).create(&path);
        assert_eq!(second.err().map(|error| error.kind()), Some(ErrorKind::Busy));
    }
    first.finish().unwrap();
    assert_holds(&path, &rows);
}

#[test]
fn of_two_writers_that_start_together_one_wins() {
    let folder = tempfile::tempdir().unwrap();
    for round in 0..100 {
        let (path, start) = (folder.path().join(format!("{round}/set")), Barrier::new(2));
        let create = || {
            start.wait();
            WriteOptions::new().sync(false).create(&path)
        };
        let pair = std::thread::scope(|scope| {
            [scope.spawn(create), scope.spawn(create)].map(|thread| thread.join().unwrap())
        });
        let errors = pair.each_ref().map(|writer| writer.as_ref().err().map(ToString::to_string));
        let ([Ok(mut winner), Err(error)] | [Err(error), Ok(mut winner)]) = pair else {
            panic!("both writers started, or neither: {errors:?}");
        };
        assert_eq!(error.kind(), ErrorKind::Busy, "{error}");
        winner.write("mine").unwrap();
        winner.finish().unwrap();
        assert_eq!(scan(&recshard::Dataset::open(&path).unwrap()), [b"mine"]);
    }
}
