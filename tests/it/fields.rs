use recshard::fields::{self, Array, Dtype, ListBuilder, MAX_DEPTH, MapBuilder, Value};
use recshard::{Encoding, ErrorKind, IfExists, WriteOptions};
use tempfile::tempdir;

use crate::common::*;

fn encode(entries: &[(&str, Value)]) -> Vec<u8> {
    let mut builder = MapBuilder::new();
    entries.iter().for_each(|&(name, value)| builder.insert(name, value).unwrap());
    builder.finish().unwrap().as_record().to_vec()
}

fn array<'a>(dtype: &'a str, shape: &'a [u64], data: &'a [u8]) -> Value<'a> {
    Value::Array(Array::new(Dtype::parse(dtype).unwrap(), shape, data).unwrap())
}

/// A record with every kind of value. It is in the golden files.
pub fn sample(number: u8) -> Vec<u8> {
    let mut list = ListBuilder::new();
    [Value::Text("é"), Value::Null].into_iter().for_each(|item| list.push(item).unwrap());
    let inner =
        encode(&[("min", Value::Int(i64::MIN.into())), ("max", Value::Int(u64::MAX.into()))]);
    encode(&[
        ("id", Value::Int(number.into())),
        ("odd", Value::Bool(number % 2 == 1)),
        ("half", Value::Float(f64::from(number) / 2.0)),
        ("raw", Value::Bytes(&[0, number])),
        ("pixels", array("u1", &[number.into(), 2], &vec![number; usize::from(number) * 2])),
        ("time", array("M8[s]", &[], &[number, 0, 0, 0, 0, 0, 0, 0])),
        ("tags", Value::List(list.finish())),
        ("range", Value::Map(fields::parse(&inner).unwrap())),
    ])
}

#[test]
fn values_come_back_whole_or_one_by_one() {
    let record = sample(3);
    let entries: Vec<_> = fields::parse(&record).unwrap().iter().collect();
    assert_eq!(encode(&entries), record);
    for (name, value) in entries {
        assert_eq!(fields::get(&record, name).unwrap(), Some(value));
    }
    assert_eq!(fields::get(&record, "pixels").unwrap(), Some(array("u1", &[3, 2], &[3; 6])));
    let Some(Value::Map(range)) = fields::get(&record, "range").unwrap() else { panic!() };
    assert_eq!(range.get("min"), Some(Value::Int(i64::MIN.into())));
    assert_eq!(fields::get(&record, "absent").unwrap(), None);
}

#[test]
fn the_encoding_is_canonical_and_as_the_spec_shows() {
    let (id, x) = (("id", Value::Int(300)), ("x", array("f4", &[1], &[0, 0, 0x80, 0x3f])));
    assert_eq!(encode(&[x, id]), encode(&[id, x]));
    let hex: Vec<String> = encode(&[x, id]).iter().map(|byte| format!("{byte:02x}")).collect();
    assert!(include_str!("../../SPEC.md").contains(&format!("`{}`", hex.join(" "))));
    assert_eq!(encode(&[("", Value::Float(-f64::NAN))]), encode(&[("", Value::Float(f64::NAN))]));

    let unsorted = b"\x01b\0\x01a\0";
    let other_nan = b"\0\x05\x01\0\0\0\0\0\xf8\x7f";
    for wrong in
        [&unsorted[..], b"\x01a\0\x01a\0", b"\0\x03\x80\0", other_nan, b"\0\x06\x01\xff", b"\0\x0b"]
    {
        assert_eq!(fields::parse(wrong).unwrap_err().kind(), ErrorKind::InvalidRecord);
    }
}

#[test]
fn whatever_parses_after_damage_encodes_to_the_same_bytes() {
    let (record, mut parsed) = (sample(2), 0);
    for bit in 0..record.len() * 8 {
        let mut damaged = record.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        if let Ok(map) = fields::parse(&damaged) {
            assert_eq!(encode(&map.iter().collect::<Vec<_>>()), damaged);
            parsed += 1;
        }
    }
    assert!((1..record.len() * 8).contains(&parsed));
}

#[test]
fn what_cannot_be_stored_is_refused() {
    let mut builder = MapBuilder::new();
    assert!(builder.insert("a", Value::Int(1 << 64)).is_err());
    (0..2).for_each(|_| builder.insert("a", Value::Null).unwrap());
    assert!(builder.finish().unwrap_err().message().contains("\"a\""));
    assert!(
        ["O", "f16", "U0", "S01", "M8[x]", "M8[", ""]
            .iter()
            .all(|name| Dtype::parse(name).is_err())
    );
    assert!(Array::new(Dtype::parse("f4").unwrap(), &[1 << 62, 4], &[]).is_err());

    let nest = |inner: Vec<u8>, _| encode(&[("a", Value::Map(fields::parse(&inner).unwrap()))]);
    let deepest = (1..MAX_DEPTH).fold(Vec::new(), nest);
    assert!(builder.insert("b", Value::Map(fields::parse(&deepest).unwrap())).is_err());
    assert!(fields::parse(&[&[0, 10, deepest.len() as u8], &deepest[..]].concat()).is_err());
}

#[test]
fn the_manifest_sums_up_all_records() {
    let folder = tempdir().unwrap();
    let options = WriteOptions::new().encoding(Encoding::Fields).if_exists(IfExists::Append);
    write(&options, folder.path(), &[sample(1)]);
    let late = encode(&[("late", Value::Text("")), ("id", Value::Null), ("half", Value::Int(1))]);
    let dataset = write(&options, folder.path(), &[sample(2), late]);
    let described =
        dataset.fields().unwrap().iter().map(|f| format!("{} {f} {}/{}", f.name, f.nulls, f.count));
    let expected = [
        "half mixed 0/3",
        "id int 1/3",
        "late text 0/1",
        "odd bool 0/2",
        "pixels array u1[?, 2] 0/2",
        "range map {max: int, min: int} 0/2",
        "raw bytes 0/2",
        "tags list of text 0/2",
        "time array M8[s][] 0/2",
    ];
    assert_eq!(described.collect::<Vec<_>>(), expected);

    let error = options.create(folder.path()).unwrap().write(b"\xff").unwrap_err();
    assert_eq!((error.kind(), error.records()), (ErrorKind::InvalidRecord, Some(0..1)));
}
