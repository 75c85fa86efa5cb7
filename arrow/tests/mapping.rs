//! Records become the documented columns, and come back as the same bytes.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int8Type;
use arrow_array::*;
use arrow_schema::{DataType, TimeUnit};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use recshard::fields::{self, Dtype, ListBuilder, MapBuilder, Value};
use recshard::{Dataset, Encoding, WriteOptions};
use recshard_arrow::{BatchBuilder, BatchRecords, ErrorKind, Note, Result, Types};

/// The record whose one field is `x`. The tests hold every value in this form.
fn record(value: Value) -> Vec<u8> {
    let mut map = MapBuilder::new();
    map.insert("x", value).unwrap();
    map.finish().unwrap().as_record().to_vec()
}

fn value(record: &[u8]) -> Value<'_> {
    fields::get(record, "x").unwrap().unwrap()
}

fn array(dtype: &str, shape: &[u64], data: &[u8]) -> Vec<u8> {
    record(Value::Array(fields::Array::new(Dtype::parse(dtype).unwrap(), shape, data).unwrap()))
}

fn time(dtype: &str, ticks: i64) -> Vec<u8> {
    array(dtype, &[], &ticks.to_le_bytes())
}

/// The notes of a real dataset of these records, after a trip through JSON.
fn notes(records: &[Vec<u8>]) -> Vec<Note> {
    let folder = tempfile::tempdir().unwrap();
    let options = WriteOptions::new().encoding(Encoding::Fields).sync(false).threads(1);
    let mut writer = options.create(folder.path()).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    writer.finish().unwrap();
    let dataset = Dataset::open(folder.path()).unwrap();
    let notes = Note::all(dataset.encoding(), dataset.fields(), dataset.len()).unwrap();
    serde_json::from_str(&serde_json::to_string(&notes).unwrap()).unwrap()
}

fn to_batch(records: &[Vec<u8>], notes: &[Note], types: Types) -> Result<RecordBatch> {
    let mut builder = BatchBuilder::new(notes, types);
    records.iter().try_for_each(|record| builder.push(record))?;
    builder.finish()
}

/// Restores the first cell of `column` as a field that held `old`.
fn restore(old: Vec<u8>, column: impl Array + 'static) -> Result<Vec<u8>> {
    let batch = RecordBatch::try_from_iter([("x", Arc::new(column) as ArrayRef)]).unwrap();
    BatchRecords::new(batch, &notes(&[old])).get(0).map(Vec::from)
}

/// A type of values, so that most generated columns are not of mixed type.
#[derive(Clone, Debug)]
enum Shape {
    Plain(u8),
    Array(&'static str, usize),
    List(Box<Shape>),
    Map(Vec<Shape>),
    Either(Box<Shape>, Box<Shape>),
}

const DTYPES: &[&str] = &[
    "b1", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "S3", "U1",
    "M8[D]", "M8[s]", "M8[ms]", "M8[us]", "M8[ns]", "M8[M]", "m8[s]", "m8[ns]", "m8[h]",
];

fn shapes() -> impl Strategy<Value = Shape> {
    let arrays = (prop::sample::select(DTYPES), 0..3usize).prop_map(|(t, n)| Shape::Array(t, n));
    prop_oneof![(0..6u8).prop_map(Shape::Plain), arrays].prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| Shape::List(item.into())),
            vec(inner.clone(), 1..4).prop_map(Shape::Map),
            (inner.clone(), inner).prop_map(|(a, b)| Shape::Either(a.into(), b.into())),
        ]
    })
}

fn arrays(dtype: &'static str, dimensions: usize) -> impl Strategy<Value = Vec<u8>> {
    let parsed = Dtype::parse(dtype).unwrap();
    let element = any::<[u8; 8]>().prop_map(move |mut bytes| {
        match parsed.kind() {
            'b' => bytes[0] &= 1,
            // These bits make no NaN, whose payload a wider float need not keep.
            'f' => bytes[parsed.size() - 1] &= 0xbf,
            'M' => bytes = i64::from(i64::from_le_bytes(bytes) as i32).to_le_bytes(),
            _ => {}
        }
        bytes[..parsed.size()].to_vec()
    });
    // An empty list hides the lengths below it, so only the last dimension may be empty.
    (vec(1..3u64, dimensions), any::<bool>(), vec(element, 4)).prop_map(
        move |(mut shape, is_empty, elements)| {
            if let (Some(last), true) = (shape.last_mut(), is_empty) {
                *last = 0;
            }
            array(dtype, &shape, &elements[..shape.iter().product::<u64>() as usize].concat())
        },
    )
}

/// Whole maps, in which any member may be absent.
fn maps(members: &[Shape]) -> impl Strategy<Value = Vec<u8>> + use<> {
    let members = Vec::from_iter(members.iter().map(|m| prop::option::weighted(0.9, values(m))));
    members.prop_map(|members| {
        let mut map = MapBuilder::new();
        for (name, member) in ["b", "$bytes", "a", "é\""].into_iter().zip(&members) {
            member.iter().for_each(|member| map.insert(name, value(member)).unwrap());
        }
        map.finish().unwrap().as_record().to_vec()
    })
}

fn values(shape: &Shape) -> BoxedStrategy<Vec<u8>> {
    let present = match shape {
        Shape::Plain(0) => any::<bool>().prop_map(|b| record(Value::Bool(b))).boxed(),
        Shape::Plain(1) => any::<i64>().prop_map(|n| record(Value::Int(n.into()))).boxed(),
        Shape::Plain(2) => any::<u64>().prop_map(|n| record(Value::Int(n.into()))).boxed(),
        Shape::Plain(3) => prop::num::f64::ANY.prop_map(|f| record(Value::Float(f))).boxed(),
        Shape::Plain(4) => vec(any::<char>(), 0..4)
            .prop_map(|text| record(Value::Text(&String::from_iter(text))))
            .boxed(),
        Shape::Plain(_) => vec(any::<u8>(), 0..4).prop_map(|b| record(Value::Bytes(&b))).boxed(),
        Shape::Array(dtype, dimensions) => arrays(dtype, *dimensions).boxed(),
        Shape::List(item) => vec(values(item), 0..3)
            .prop_map(|items| {
                let mut list = ListBuilder::new();
                items.iter().for_each(|item| list.push(value(item)).unwrap());
                record(Value::List(list.finish()))
            })
            .boxed(),
        Shape::Map(members) => {
            maps(members).prop_map(|map| record(Value::Map(fields::parse(&map).unwrap()))).boxed()
        }
        Shape::Either(a, b) => prop_oneof![values(a), values(b)].boxed(),
    };
    prop_oneof![9 => present, 1 => Just(record(Value::Null))].boxed()
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(11),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn records_come_back_as_the_same_bytes(
        records in vec(shapes(), 1..5).prop_flat_map(|members| vec(maps(&members), 1..6)),
    ) {
        let notes = notes(&records);
        for types in [Types::Spark, Types::Native] {
            let batch = match to_batch(&records, &notes, types) {
                Err(error) if types == Types::Native && error.message.contains("2^63") => continue,
                batch => batch.unwrap(),
            };
            let mut rows = BatchRecords::new(batch, &notes);
            for (row, record) in records.iter().enumerate() {
                prop_assert_eq!(rows.get(row).unwrap(), &record[..]);
            }
        }
    }
}

#[test]
fn spark_gets_only_the_types_that_it_has() {
    use DataType as T;
    let timestamp = |unit| T::Timestamp(unit, None);
    let cases = [
        (record(Value::Int(1 << 63)), T::UInt64, T::Decimal128(20, 0)),
        (array("u1", &[1], &[255]), T::new_list(T::UInt8, true), T::new_list(T::Int16, true)),
        (array("f2", &[], &[0, 0x3c]), T::Float16, T::Float32),
        (time("M8[s]", 1), timestamp(TimeUnit::Second), timestamp(TimeUnit::Microsecond)),
        (time("M8[ns]", 1), timestamp(TimeUnit::Nanosecond), T::Int64),
        (time("m8[s]", 1), T::Duration(TimeUnit::Second), T::Int64),
        (array("c8", &[], &[0; 8]), T::Utf8, T::Utf8),
    ];
    for (record, native, spark) in cases {
        let notes = notes(&[record]);
        let of = |types| BatchBuilder::new(&notes, types).schema().field(0).data_type().clone();
        assert_eq!((of(Types::Native), of(Types::Spark)), (native, spark));
    }
}

#[test]
fn a_field_of_mixed_type_is_json_text() {
    let records =
        [record(Value::Null), vec![], record(Value::Float(1e-7)), array("S1", &[1], b"a")];
    let batch = to_batch(&records, &notes(&records), Types::Spark).unwrap();
    let array = r#"{"$array":["|S1",[1],{"$bytes":"YQ=="}]}"#;
    let texts = Vec::from_iter(batch.column(0).as_string::<i32>());
    assert_eq!(texts, [Some("null"), None, Some("1e-7"), Some(array)]);
}

#[test]
fn text_that_spells_no_value_is_refused() {
    let deep = "[".repeat(100_000);
    let texts = ["", "+1", "1 2", "[1,]", "nan", r#"{"$bytes": "YQ==""#, r#"{"$map": {}"#, &deep];
    for text in texts {
        let error = restore(array("c8", &[], &[0; 8]), StringArray::from(vec![text])).unwrap_err();
        assert_eq!((error.kind, error.path), (ErrorKind::Mismatch, vec!["x".into()]), "{text:.9}");
    }
}

#[test]
fn a_changed_column_is_cast_only_without_loss() {
    let decimal = |n| Decimal128Array::from(vec![n]).with_precision_and_scale(5, 2).unwrap();
    let (byte, single) = (|n| array("u1", &[], &[n]), |f: f32| array("f4", &[], &f.to_le_bytes()));
    let day = |n| Date32Array::from(vec![n]);
    let cases = [
        (restore(byte(0), decimal(25_000)), Some(byte(250))),
        (restore(byte(0), decimal(25_600)), None),
        (restore(single(0.0), decimal(25)), Some(single(0.25))),
        (restore(single(0.0), decimal(10)), None),
        (restore(single(0.0), Int32Array::from(vec![(1 << 24) + 1])), None),
        (restore(time("i8", 0), Float64Array::from(vec![2f64.powi(63)])), None),
        (restore(time("M8[M]", 0), day(-31)), Some(time("M8[M]", -1))),
        (restore(time("M8[M]", 0), day(30)), None),
        (restore(time("M8[Y]", 0), day(365)), Some(time("M8[Y]", 1))),
        (restore(time("M8[h]", 0), day(2)), Some(time("M8[h]", 48))),
    ];
    for (place, (outcome, expected)) in cases.into_iter().enumerate() {
        assert_eq!(
            outcome.map_err(|e| e.kind),
            expected.ok_or(ErrorKind::Mismatch),
            "case {place}"
        );
    }
}

#[test]
fn a_dictionary_is_read_as_its_values() {
    let column =
        DictionaryArray::<Int8Type>::new(vec![1].into(), Arc::new(Int8Array::from(vec![3, 4])));
    assert_eq!(restore(array("u1", &[], &[0]), column), Ok(array("u1", &[], &[4])));
}

#[test]
fn a_builder_that_met_a_value_it_cannot_hold_stays_failed() {
    for unfit in [record(Value::Text("1")), time("M8[s]", i64::MAX)] {
        let fit = time("M8[s]", 1);
        let mut builder = BatchBuilder::new(&notes(std::slice::from_ref(&fit)), Types::Spark);
        let error = builder.push(&unfit).unwrap_err();
        assert_eq!(error.path, ["x"]);
        assert_eq!((builder.push(&fit), builder.finish()), (Err(error.clone()), Err(error)));
    }
}

#[test]
fn columns_follow_the_notes_and_each_batch_starts_empty() {
    let mut map = MapBuilder::new();
    ["a", "b", "c"].into_iter().for_each(|name| map.insert(name, Value::Text(name)).unwrap());
    let record = map.finish().unwrap().as_record().to_vec();
    let all = notes(std::slice::from_ref(&record));
    let mut builder = BatchBuilder::new(&[all[2].clone(), all[0].clone()], Types::Native);
    let column = |name| (name, Arc::new(StringArray::from(vec![name])) as ArrayRef, true);
    let expected = RecordBatch::try_from_iter_with_nullable([column("c"), column("a")]).unwrap();
    for _ in 0..2 {
        builder.push(&record).unwrap();
        assert_eq!(builder.finish().unwrap(), expected);
    }
}
