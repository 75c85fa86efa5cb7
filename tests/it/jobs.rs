use recshard::{Cancel, Dataset, Encoding, ErrorKind, IfExists, Job, Receipt, WriteOptions};

use crate::common::*;

fn options() -> WriteOptions {
    WriteOptions::new().sync(false).chunk_size(500)
}

/// Both the job and the receipt travel as JSON, as they would between processes.
fn task(job: &Job, part: u32, records: &[Vec<u8>], options: &WriteOptions) -> Receipt {
    let job: Job = serde_json::from_value(serde_json::json!(job)).unwrap();
    let mut writer = job.reserve(part).unwrap().start(options).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    serde_json::from_value(serde_json::json!(writer.finish_part().unwrap())).unwrap()
}

#[test]
fn repeated_empty_and_abandoned_tasks_leave_each_record_once() {
    let (folder, all, text) =
        (tempfile::tempdir().unwrap(), records(60), options().encoding(Encoding::Text));
    let job = options().begin_job(&folder).unwrap();
    let mut killed = job.reserve(0).unwrap().start(&text).unwrap();
    killed.write("lost").and_then(|()| killed.flush()).unwrap();
    // Unlike a killed writer, a forgotten one keeps its file open, and Windows may not delete that.
    if cfg!(windows) {
        drop(killed)
    } else {
        std::mem::forget(killed)
    }
    let mut receipts = vec![task(&job, 2, &all[40..], &text), task(&job, 1, &[], &options())];
    let missing = job.commit(3, receipts.clone()).unwrap_err();
    assert!(
        missing.to_string().contains("part 0 of 3 has no receipt")
            && Dataset::open(&folder).is_err()
    );

    receipts.extend([0, 0].map(|part| task(&job, part, &all[..40], &text)));
    assert_eq!(job.commit(3, receipts.clone()).unwrap().len(), 2);
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 3);
    assert!(job.commit(3, receipts).is_err() && job.reserve(0).is_err());
    assert_holds(folder.path(), &all);

    let job = options().if_exists(IfExists::Append).begin_job(&folder).unwrap();
    assert_eq!(job.commit(0, []).unwrap(), []);
    assert_holds(folder.path(), &all);
}

#[test]
fn a_commit_checks_its_receipts() {
    let parent = tempfile::tempdir().unwrap();
    let path = parent.path().join("new");
    let [job, other] =
        [&path, &parent.path().join("other")].map(|path| options().begin_job(path).unwrap());
    let [good, text] = [(0, options()), (1, options().encoding(Encoding::Text))]
        .map(|(part, o)| task(&job, part, &records(9), &o));
    for (parts, receipts) in [
        (1, vec![task(&other, 0, &[], &options())]),
        (1, vec![good.clone(), text.clone()]),
        (2, vec![good.clone(), text]),
    ] {
        assert_eq!(job.commit(parts, receipts).unwrap_err().kind(), ErrorKind::InvalidArgument);
    }
    let waiting = std::fs::read_dir(&path).unwrap().next().unwrap().unwrap().path();
    std::fs::read_dir(waiting)
        .unwrap()
        .for_each(|shard| std::fs::write(shard.unwrap().path(), "cut").unwrap());
    assert_eq!(job.commit(1, [good]).unwrap_err().kind(), ErrorKind::Corrupt);
    job.abort().unwrap();
    assert!(!path.exists());
}

#[test]
fn a_cancel_stops_writers_and_commits_and_keeps_the_parts() {
    let (folder, cancel) = (tempfile::tempdir().unwrap(), Cancel::new());
    let job = options().begin_job(&folder).unwrap();
    let (stoppable, receipt) = (job.with_cancel(&cancel), task(&job, 0, &records(9), &options()));
    let mut part = stoppable.reserve(1).unwrap().start(&options()).unwrap();
    let writer = options().cancel(&cancel).create(&folder).unwrap();
    cancel.cancel();
    assert_eq!(part.write("late").unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(writer.finish().unwrap_err().kind(), ErrorKind::Cancelled);
    assert_eq!(stoppable.commit(1, [receipt.clone()]).unwrap_err().kind(), ErrorKind::Cancelled);
    assert!(Dataset::open(&folder).is_err());
    job.commit(1, [receipt]).unwrap();
    assert_holds(folder.path(), &records(9));
}

#[test]
fn splits_are_even_and_fall_between_chunks_whatever_the_shards() {
    for shards in [1, 3, 40] {
        let folder = tempfile::tempdir().unwrap();
        let mut writer = options().shards(shards).create(&folder).unwrap();
        (0..1000).for_each(|_| writer.write([0; 42]).unwrap());
        writer.finish().unwrap();
        let dataset = Dataset::open(&folder).unwrap();
        let edges = Vec::from_iter(
            (0..shards).flat_map(|s| dataset.chunks(s).unwrap()).map(|chunk| chunk.first_record),
        );
        let parts = dataset.split(.., 7).unwrap();
        assert!(
            parts.iter().all(|part| edges.contains(&part.start)
                && (133..=153).contains(&(part.end - part.start)))
        );
        assert!(parts.into_iter().flatten().eq(0..1000));
        assert!(dataset.split(3..25, 99).unwrap().into_iter().flatten().eq(3..25));
        assert_eq!(dataset.split(5..5, 2).unwrap(), []);
    }
}
