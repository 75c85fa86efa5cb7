//! Slices, iteration and typed batches from Rust.

use recshard::fields::{Array, Dtype, MapBuilder, Value};
use recshard::{
    BatchOptions, Columns, Dataset, Encoding, EpochOptions, EpochState, ErrorKind, Result,
    WriteOptions,
};

use crate::common::{Random, Rows, records, write};

fn table(folder: &std::path::Path, rows: u8) -> Dataset {
    let row = |n: u8| {
        let (mut record, pixels) = (MapBuilder::new(), [n, n, 0, 255]);
        let image = Array::new(Dtype::parse("u1").unwrap(), &[2, 2], &pixels).unwrap();
        record.insert("image", Value::Array(image)).unwrap();
        record.insert("label", Value::Int(n.into())).unwrap();
        record.insert("weight", Value::Float(f64::from(n) / 2.0)).unwrap();
        record.finish().unwrap().as_record().to_vec()
    };
    write(
        &WriteOptions::new().encoding(Encoding::Fields),
        folder,
        &Rows::from_iter((0..rows).map(row)),
    )
}

#[test]
fn slices_of_slices_agree_with_a_list() {
    let folder = tempfile::tempdir().unwrap();
    let dataset = write(&WriteOptions::new().shards(3), folder.path(), &records(60));
    for seed in 0..200 {
        let (mut random, mut view, mut list) = (Random::new(seed), dataset.clone(), records(60));
        for _ in 0..2 {
            let start = random.below(list.len() / 2 + 1);
            let end = start + random.below(list.len() - start + 1);
            let step = [-3, -1, 1, 2][random.below(4)];
            view = view.slice(start as u64..end as u64).unwrap().step_by(step).unwrap();
            list = list[start..end].to_vec();
            if step < 0 {
                list.reverse();
            }
            list = list.into_iter().step_by(step.unsigned_abs() as usize).collect();
        }
        assert_eq!(view.iter().collect::<Result<Rows>>().unwrap(), list);
        let batch = view.get_batch(&Vec::from_iter(0..view.len())).unwrap();
        assert!((&batch).into_iter().eq(&list));
        assert_eq!(batch.into_iter().collect::<Rows>(), list);
        assert_eq!(view.get(view.len()).unwrap_err().kind(), ErrorKind::OutOfRange);
    }
}

#[test]
fn batches_stack_cast_and_resume() {
    let folder = tempfile::tempdir().unwrap();
    let dataset = table(folder.path(), 10);
    let options = BatchOptions::new(4)
        .tensor(Columns::field("image"))
        .tensor(Columns::matrix(["weight", "image"]).dtype("f4"))
        .tensor(Columns::field("label").float_dtype("f4"));
    let mut batches = dataset.epoch(&EpochOptions::new()).unwrap().batches(&options).unwrap();
    let batch = batches.next().unwrap().unwrap();
    let [images, matrix, labels] = &batch.tensors[..] else { panic!("{batch:?}") };
    let first = batch.numbers[0] as f32;
    assert_eq!((images.dtype(), images.shape()), ("u1", &[4, 2, 2][..]));
    assert_eq!(matrix.as_slice::<f32>().unwrap()[..5], [first / 2.0, first, first, 0.0, 255.0]);
    assert!(labels.as_slice::<i64>().unwrap().iter().map(|&n| n as u64).eq(batch.numbers));
    assert!(labels.as_slice::<u64>().is_none());

    let state: EpochState = batches.state().to_string().parse().unwrap();
    let resumed = dataset.epoch(&EpochOptions::new().resume(&state)).unwrap();
    let tensors = |batch: Result<recshard::TypedBatch>| batch.unwrap().tensors;
    let rest = Vec::from_iter(batches.map(tensors));
    assert_eq!(rest.len(), 2);
    assert!(resumed.batches(&options).unwrap().map(tensors).eq(rest));
}

#[test]
fn a_cast_that_loses_a_value_names_the_record_and_the_column() {
    let folder = tempfile::tempdir().unwrap();
    let dataset = table(folder.path(), 4);
    for (column, dtype, record, value) in [("weight", "i8", 1, "0.5"), ("image", "i1", 0, "255")] {
        let options = BatchOptions::new(4).tensor(Columns::field(column).dtype(dtype));
        let mut batches =
            dataset.epoch(&EpochOptions::new().shuffle(false)).unwrap().batches(&options).unwrap();
        let error = batches.next().unwrap().unwrap_err();
        assert_eq!(error.records(), Some(record..record + 1));
        assert!(error.message().contains(&format!("{column:?} holds {value},")), "{error}");
        assert!(batches.next().is_none() && batches.state().start == 0);
    }
}
