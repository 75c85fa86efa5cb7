//! Typed batches and columns against the plain parser, on records whose shape changes midway.

use recshard::fields::{self, Array, Dtype, ListBuilder, MapBuilder, Value};
use recshard::{
    BatchOptions, Column, Columns, Compression, Dataset, Encoding, EpochOptions, OpenOptions,
    Tensor, WriteOptions,
};

use crate::common::{Random, Rows, mapped, write};

/// Two of these share their first 16 stored bytes, which is as much as one comparison covers.
const SCALARS: [&str; 3] = ["b", "a_rather_long_name_1", "a_rather_long_name_2"];
const OTHERS: [&str; 4] = ["", "a_rather_long_name_0", "c", "zé"];

/// What the records of one run look like.
#[derive(Clone, Copy, Default)]
struct Style {
    others: usize,
    scalars: [usize; 3],
    vector: usize,
}

fn record(style: Style, random: &mut Random) -> Vec<u8> {
    let (mut record, small) = (MapBuilder::new(), random.below(100) as u8);
    for (name, kind) in SCALARS.into_iter().zip(style.scalars) {
        let (int, single) = (random.below(1 << 20) as i128 - 500, f32::from(small).to_le_bytes());
        let value = match kind {
            0 => Value::Bool(small < 50),
            1 => Value::Int(int),
            2 => Value::Float(int as f64 / 4.0),
            3 => Value::Array(Array::new(Dtype::parse("f4").unwrap(), &[], &single).unwrap()),
            4 => Value::Null,
            _ => continue,
        };
        record.insert(name, value).unwrap();
    }
    let (bytes, mut list) = ([small, 0, 7, 0, 9, 0], ListBuilder::new());
    bytes[..3].iter().for_each(|&byte| list.push(Value::Int(byte.into())).unwrap());
    let array = |dtype, shape, size| {
        Value::Array(Array::new(Dtype::parse(dtype).unwrap(), shape, &bytes[..size]).unwrap())
    };
    let vectors = [
        array("u1", &[3], 3),
        array("i2", &[3], 6),
        Value::List(list.finish()),
        array("u1", &[2], 2),
    ];
    record.insert("vector", vectors[style.vector]).unwrap();
    for (_, name) in (0..).zip(OTHERS).filter(|(bit, _)| style.others >> bit & 1 == 1) {
        record.insert(name, Value::Text(&"x".repeat(random.below(200)))).unwrap();
    }
    // The bulk makes an epoch long enough for several stretches.
    record.insert("w", Value::Bytes(&[0; 2000])).unwrap();
    record.finish().unwrap().as_record().to_vec()
}

/// One seed in four has values that no batch can hold.
fn records(seed: u64) -> Rows {
    let (mut random, mut style, mut rows) = (Random::new(seed), Style::default(), Rows::new());
    let faulty = usize::from(seed.is_multiple_of(4));
    while rows.len() < 1500 {
        rows.extend((0..1 + random.below(400)).map(|_| record(style, &mut random)));
        match random.below(3) {
            0 => style.others = random.below(16),
            1 => style.scalars[random.below(3)] = random.below(4 + 2 * faulty),
            _ => style.vector = random.below(3 + faulty),
        }
    }
    rows
}

/// The numbers of a value and the name of their type, by the plain parser.
fn parsed(record: &[u8], name: &str) -> Option<(Vec<f64>, &'static str)> {
    Some(match fields::parse(record).unwrap().iter().find(|entry| entry.0 == name)?.1 {
        Value::Bool(truth) => (vec![f64::from(truth)], "b1"),
        Value::Int(int) => (vec![int as f64], "i8"),
        Value::Float(float) => (vec![float], "f8"),
        Value::Array(array) => {
            let dtype =
                ["u1", "i2", "f4"].into_iter().find(|&name| name == array.dtype().name())?;
            (numbers(dtype, array.data()), dtype)
        }
        Value::List(list) => {
            let number = |item| if let Value::Int(int) = item { int as f64 } else { f64::NAN };
            (list.iter().map(number).collect(), "i8")
        }
        _ => return None,
    })
}

fn numbers(dtype: &str, data: &[u8]) -> Vec<f64> {
    let read = |bytes: &[u8]| match dtype {
        "b1" | "u1" => f64::from(bytes[0]),
        "i2" => f64::from(i16::from_le_bytes(bytes.try_into().unwrap())),
        "i8" => i64::from_le_bytes(bytes.try_into().unwrap()) as f64,
        "f4" => f64::from(f32::from_le_bytes(bytes.try_into().unwrap())),
        _ => f64::from_le_bytes(bytes.try_into().unwrap()),
    };
    data.chunks(dtype[1..].parse().unwrap()).map(read).collect()
}

/// What one array of each batch must be.
struct Model {
    names: Vec<&'static str>,
    dtype: Option<&'static str>,
    widths: Vec<usize>,
}

impl Model {
    fn new(names: &[&'static str]) -> Self {
        Self { names: names.to_vec(), dtype: None, widths: Vec::new() }
    }

    /// `None` if a value is missing or ragged.
    fn stack<'a>(&mut self, records: impl Iterator<Item = &'a Vec<u8>>) -> Option<Vec<f64>> {
        let mut all = Vec::new();
        for record in records {
            for (column, name) in self.names.iter().enumerate() {
                let (values, own) = parsed(record, name)?;
                self.widths.resize(self.widths.len().max(column + 1), values.len());
                (self.widths[column] == values.len()).then_some(())?;
                self.dtype = Some(match self.dtype.unwrap_or(own) {
                    known if known == own => own,
                    known if known.starts_with('f') || own.starts_with('f') => "f8",
                    _ => "i8",
                });
                all.extend(values);
            }
        }
        Some(all)
    }
}

fn contents(tensor: &Tensor) -> Vec<f64> {
    numbers(tensor.dtype(), tensor.data())
}

/// A lone shard has no summary of its fields, so the types are found as the records come.
fn lone_shard(seed: u64, folder: &std::path::Path, rows: &Rows) -> Dataset {
    let options = WriteOptions::new().encoding(Encoding::Fields).compression(Compression::None);
    let options = options.solid(seed % 3 == 2).chunk_size(100_000).shards(1).sync(false);
    let name = write(&options, folder, rows).shards()[0].name.clone();
    let open = if seed % 5 == 3 { OpenOptions::new() } else { mapped() };
    open.threads(1 + seed as usize % 3).open(folder.join(name)).unwrap()
}

#[test]
fn batches_agree_with_the_parser() {
    let (mut failures, mut widenings) = (0, 0);
    for seed in 0..40 {
        let (folder, rows, mut random) =
            (tempfile::tempdir().unwrap(), records(seed), Random::new(!seed));
        let dataset = lone_shard(seed, folder.path(), &rows);
        let order = EpochOptions::new().seed(seed);
        let order = match random.below(5) {
            0 => order,
            1 => order.window(2),
            2 => order.lanes(2).window(1),
            _ => order.shuffle(false),
        };
        let size = [1, 7, 64, 600][random.below(4)];
        let options = BatchOptions::new(size)
            .tensor(Columns::matrix(SCALARS))
            .tensor(Columns::field("vector"))
            .tensor(Columns::matrix(["vector", "b", "b"]).dtype("f4"));
        let mut models = [&SCALARS[..], &["vector"], &["vector", "b", "b"]].map(Model::new);
        // The batches start part of the way through a stretch.
        let mut epoch = dataset.epoch(&order).unwrap();
        epoch.by_ref().take(random.below(3)).for_each(drop);
        let indices = epoch.indices(u64::MAX).unwrap();
        let mut batches = epoch.batches(&options).unwrap();
        for wanted in indices.chunks(size) {
            let (records, before) = (wanted.iter().map(|&n| &rows[n as usize]), models[0].dtype);
            let expected: Option<Vec<_>> =
                models.iter_mut().map(|m| m.stack(records.clone())).collect();
            let Some(expected) = expected else {
                let error = batches.next().unwrap().unwrap_err();
                assert!(wanted.contains(&error.records().unwrap().start), "seed {seed}: {error}");
                failures += 1;
                break;
            };
            let batch = batches.next().unwrap().unwrap();
            assert_eq!(batch.numbers, wanted, "seed {seed}");
            assert!(batch.tensors.iter().map(contents).eq(expected), "seed {seed}");
            let dtypes = [models[0].dtype.unwrap(), models[1].dtype.unwrap(), "f4"];
            assert!(batch.tensors.iter().map(Tensor::dtype).eq(dtypes), "seed {seed}");
            widenings += usize::from(before.is_some() && before != models[0].dtype);
        }
        assert!(batches.next().is_none());
    }
    assert!(failures > 1 && widenings > 5, "{failures} failures, {widenings} widenings");
}

#[test]
fn columns_agree_with_the_parser() {
    for seed in 0..12 {
        let (folder, rows) = (tempfile::tempdir().unwrap(), records(seed));
        let view = lone_shard(seed, folder.path(), &rows);
        for name in ["b", SCALARS[2], "vector"] {
            let mut model = Model::new(&[name]);
            match (view.column(name).unwrap(), model.stack(rows.iter())) {
                (Column::Numbers(tensor), Some(expected)) => {
                    assert_eq!((contents(&tensor), Some(tensor.dtype())), (expected, model.dtype));
                }
                (Column::Values(values), None) => {
                    let value = |record| fields::get(record, name).unwrap();
                    assert!(values.iter().map(value).eq(rows.iter().map(|row| value(row))));
                }
                (column, _) => panic!("seed {seed}: {name} gave {column:?}"),
            }
        }
    }
}

#[test]
fn a_lost_record_makes_its_batch_shorter() {
    let (folder, rows) = (tempfile::tempdir().unwrap(), records(1));
    let options = WriteOptions::new().encoding(Encoding::Fields).compression(Compression::None);
    let shard =
        folder.path().join(&write(&options.shards(1), folder.path(), &rows).shards()[0].name);
    let mut bytes = std::fs::read(&shard).unwrap();
    let at = bytes.len() / 5;
    bytes[at] ^= 1;
    std::fs::write(&shard, bytes).unwrap();

    let options = BatchOptions::new(50).tensor(Columns::field("vector"));
    let view = OpenOptions::new().skip_damaged(true).open(&folder).unwrap();
    let (mut batches, mut seen) = (
        view.epoch(&EpochOptions::new().shuffle(false)).unwrap().batches(&options).unwrap(),
        Vec::new(),
    );
    let mut count = 0;
    for batch in batches.by_ref().map(Result::unwrap) {
        count += 1;
        let records = batch.numbers.iter().map(|&number| &rows[number as usize]);
        assert_eq!(Some(contents(&batch.tensors[0])), Model::new(&["vector"]).stack(records));
        assert!(batch.numbers.iter().all(|number| number / 50 == batch.numbers[0] / 50));
        seen.extend(batch.numbers);
    }
    assert_eq!(count, rows.len().div_ceil(50));
    let [gap] = batches.gaps() else { panic!("{:?}", batches.gaps()) };
    assert!((0..rows.len() as u64).filter(|number| !gap.records.contains(number)).eq(seen));
    assert!(view.column("vector").unwrap_err().kind() == recshard::ErrorKind::Corrupt);
}
