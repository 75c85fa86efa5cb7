//! The `fields` encoding, on any bytes: what it accepts is the one way to spell those values.

use recshard::fields::{self, Array, ListBuilder, Map, MapBuilder, Value};
use recshard::internal::Shape;

pub fn run(record: &[u8]) {
    let alone = fields::get(record, "id");
    // The record is read with the shape of one of its prefixes, and then with its own.
    let mut shape = Shape::new(["id"]);
    let shaped = [&record[..record.len() / 2], record, record]
        .map(|record| shape.read(record).and_then(|row| row.get(0)).ok());
    assert_eq!(format!("{:?}", shaped[1]), format!("{:?}", shaped[2]));
    let Ok(map) = fields::parse(record) else { return };
    assert_eq!(format!("{:?}", shaped[1]), format!("{:?}", Some(map.get("id"))));
    assert_eq!(rebuild(map), record);
    assert_eq!(alone.is_ok_and(|id| id.is_some()), map.iter().any(|(name, _)| name == "id"));
}

fn rebuild(map: Map) -> Vec<u8> {
    let mut builder = MapBuilder::new();
    for (name, value) in Vec::from_iter(map.iter()).into_iter().rev() {
        lend_rebuilt(value, &mut |value| builder.insert(name, value).unwrap());
    }
    builder.finish().unwrap().as_record().to_vec()
}

fn lend_rebuilt(value: Value, take: &mut dyn FnMut(Value)) {
    match value {
        Value::Map(map) => take(Value::Map(fields::parse(&rebuild(map)).unwrap())),
        Value::List(list) => {
            let mut builder = ListBuilder::new();
            list.iter()
                .for_each(|item| lend_rebuilt(item, &mut |item| builder.push(item).unwrap()));
            take(Value::List(builder.finish()));
        }
        Value::Array(array) => {
            let shape = Vec::from_iter(array.shape());
            take(Value::Array(Array::new(array.dtype(), &shape, array.data()).unwrap()));
        }
        plain => take(plain),
    }
}
