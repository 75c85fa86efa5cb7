//! Reads with `mmap_and_copy` are right even if a mapped file changes under them.

use std::io::{Seek, SeekFrom, Write};

use recshard::{
    Compression, Dataset, Encoding, EpochOptions, ErrorKind, OpenOptions, WriteOptions,
};

use crate::common::{Random, write};

/// Flips the first byte of `record` in the file, in place.
fn change_in_place(dataset: &Dataset, folder: &std::path::Path, record: &[u8]) {
    let path = folder.join(&dataset.shards()[0].name);
    let bytes = std::fs::read(&path).unwrap();
    let at = bytes.windows(record.len()).position(|window| window == record).unwrap();
    let mut file = std::fs::File::options().write(true).open(path).unwrap();
    file.seek(SeekFrom::Start(at as u64)).unwrap();
    file.write_all(&[record[0] ^ 1]).unwrap();
}

#[test]
fn a_change_after_the_check_never_reaches_a_copy() {
    for size in [20, 9000] {
        let folder = tempfile::tempdir().unwrap();
        let records = Vec::from_iter((0..4).map(|seed| Random::new(seed).bytes(size)));
        write(&WriteOptions::new().compression(Compression::None), folder.path(), &records);
        let copying = OpenOptions::new().mmap_and_copy(true).open(folder.path()).unwrap();

        let (mut owned, mut lent) = (copying.iter(), copying.iter());
        let mut epoch = copying.epoch(&EpochOptions::new().shuffle(false)).unwrap();
        let batch = copying.get_batch(&[1]).unwrap();
        owned.next().unwrap().unwrap();
        lent.next_record().unwrap();
        epoch.next_sample().unwrap();
        change_in_place(&copying, folder.path(), &records[1]);

        assert_eq!(owned.next().unwrap().unwrap(), records[1]);
        assert_eq!(lent.next_record().unwrap().unwrap(), records[1]);
        assert_eq!(epoch.next_sample().unwrap().unwrap().record, records[1]);
        assert_eq!(batch[0], records[1]);
        assert_eq!(copying.iter().nth(1).unwrap().unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(copying.get(1).unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(copying.get(2).unwrap(), records[2]);
    }
}

#[test]
fn a_value_is_decoded_from_a_checked_copy() {
    let folder = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().compression(Compression::None).encoding(Encoding::Postcard);
    let mut writer = options.create(folder.path()).unwrap();
    ["first", "second"].iter().for_each(|text| writer.write_value(text).unwrap());
    writer.finish().unwrap();
    let dataset = OpenOptions::new().mmap_and_copy(true).open(folder.path()).unwrap();
    let mut records = dataset.iter();
    assert_eq!(records.next_value::<String>().unwrap().unwrap(), "first");
    change_in_place(&dataset, folder.path(), b"second");
    assert_eq!(records.next_value::<String>().unwrap().unwrap(), "second");
}
