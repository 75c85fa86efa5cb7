use std::path::{Path, PathBuf};

use recshard::{Compression, Dataset, OpenOptions, StreamReader, WriteOptions};

pub type Rows = Vec<Vec<u8>>;

/// A seeded generator (xorshift64*).
pub struct Random(u64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) | 1)
    }

    pub fn below(&mut self, bound: usize) -> usize {
        self.0 ^= self.0 >> 12;
        self.0 ^= self.0 << 25;
        self.0 ^= self.0 >> 27;
        (self.0.wrapping_mul(0x2545_f491_4f6c_dd1d) >> 32) as usize % bound
    }

    pub fn bytes(&mut self, len: usize) -> Vec<u8> {
        (0..len).map(|_| self.below(256) as u8).collect()
    }
}

/// Record `number` of the golden files and of most tests: empty, random or compressible.
pub fn record(number: usize) -> Vec<u8> {
    match number % 10 {
        3 => Vec::new(),
        7 => Random::new(number as u64).bytes(number % 50 + 1),
        _ => format!(
            "{{\"id\": {number}, \"station\": \"north-ridge-{}\", \"note\": \"{}\"}}",
            number % 7,
            "calm and clear ".repeat(number % 4)
        )
        .into_bytes(),
    }
}

pub fn records(count: usize) -> Rows {
    (0..count).map(record).collect()
}

/// Every codec in every layout.
pub fn layouts() -> Vec<(String, WriteOptions)> {
    let codecs = [
        ("none", Compression::None),
        ("snappy", Compression::Snappy),
        ("zstd", Compression::Zstd(3)),
    ];
    let both = |(codec, compression)| {
        [("direct", false), ("solid", true)].map(|(layout, solid)| {
            let options = WriteOptions::new().compression(compression).solid(solid).sync(false);
            (format!("{layout}-{codec}"), options)
        })
    };
    codecs.into_iter().flat_map(both).collect()
}

pub fn testdata(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata").join(name)
}

pub fn shard_of(options: &WriteOptions, records: &[Vec<u8>]) -> Vec<u8> {
    let mut shard = Vec::new();
    let mut writer = options.create_shard(&mut shard).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    shard
}

pub fn write(options: &WriteOptions, path: &Path, records: &[Vec<u8>]) -> Dataset {
    let mut writer = options.create(path).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    Dataset::open(path).unwrap()
}

pub fn scan(dataset: &Dataset) -> Rows {
    dataset.iter().collect::<Result<_, _>>().unwrap()
}

pub fn mapped() -> OpenOptions {
    // SAFETY: tests change no file while they have it mapped.
    unsafe { OpenOptions::new().mmap(true) }
}

/// The names and contents of a folder's files.
pub fn files_in(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let read = |entry: std::fs::DirEntry| {
        (entry.file_name().into_string().unwrap(), std::fs::read(entry.path()).unwrap_or_default())
    };
    let mut files: Vec<_> = folder.read_dir().unwrap().map(|entry| read(entry.unwrap())).collect();
    files.sort();
    files
}

/// Reads the dataset at `path` in every way there is.
pub fn assert_holds(path: &Path, expected: &[Vec<u8>]) {
    let count = expected.len();
    let plain = OpenOptions::new;
    for options in
        [plain(), mapped(), plain().mmap_and_copy(true), plain().skip_damaged(true).threads(1)]
    {
        let dataset = options.open(path).unwrap();
        assert_eq!(dataset.len(), count as u64);
        assert_eq!(dataset.digest(), expected.iter().map(|r| recshard::Digest::of(r)).sum());
        assert_eq!(scan(&dataset), expected);
        for (number, record) in (0..).zip(expected) {
            assert_eq!(&dataset.get(number).unwrap(), record);
        }
        let mut random = Random::new(count as u64);
        for size in [count.min(2), 2 * count] {
            let numbers: Vec<u64> = (0..size).map(|_| random.below(count) as u64).collect();
            let batch = dataset.get_batch(&numbers).unwrap();
            assert!(batch.iter().eq(numbers.iter().map(|&n| &expected[n as usize][..])));
        }
        let (start, end) = (count / 3, count - count / 4);
        let part: Rows =
            dataset.range(start as u64..end as u64).unwrap().map(Result::unwrap).collect();
        assert_eq!(part, expected[start..end]);
    }
    let stream = |shard: &recshard::ShardInfo| {
        let file = if path.is_dir() { path.join(&shard.name) } else { path.to_owned() };
        StreamReader::new("pipe", std::fs::File::open(file).unwrap()).unwrap().map(Result::unwrap)
    };
    assert_eq!(
        Dataset::open(path).unwrap().shards().iter().flat_map(stream).collect::<Rows>(),
        expected
    );
    let report = OpenOptions::new().validate(path, |_, _| {}).unwrap();
    assert!(report.is_ok() && report.records == count as u64, "{report:?}");
}
