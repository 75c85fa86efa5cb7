//! Writes any table, and holds what is read against what was written.

use arbitrary::{Result, Unstructured};
use recshard::fields::{Array, Dtype, MapBuilder, Value};
use recshard::{Encoding, WriteOptions};

use crate::reading::{self, strict};
use crate::reseal;

/// Long names leave room for a long schema.
const NAMES: [&str; 3] = ["a", "a column whose name is longer than any of its values", "z"];

pub fn run(input: &[u8]) {
    let records = table(&mut Unstructured::new(input)).expect("choices that run out are zeros");
    let mut file = Vec::new();
    let options = WriteOptions::new().encoding(Encoding::Fields).threads(1);
    let mut writer = options.create_shard(&mut file).unwrap();
    records.iter().for_each(|record| writer.write(record).unwrap());
    let size = writer.finish().unwrap().record_bytes;

    assert!(size > reseal::MAX_DECODED as u64 || reseal::variants(&file).len() == 1);
    assert!(strict().validate_stream("x", &file[..]).unwrap().is_ok());
    let read = reading::dataset(strict().open_source("x", file));
    assert!(read.finished && read.records.values().eq(&records));
}

/// Each column has a style, and numbers that lie in steps from a base. Any value may break with them.
fn table(input: &mut Unstructured) -> Result<Vec<Vec<u8>>> {
    let columns: [(u8, u64, u64, u8); 3] = input.arbitrary()?;
    let mut records = Vec::new();
    while !input.is_empty() && records.len() < 2000 {
        let mut record = MapBuilder::new();
        for (name, (style, base, step, digits)) in NAMES.into_iter().zip(columns) {
            let (style, number) = match input.arbitrary::<u8>()? {
                0 => input.arbitrary()?,
                1 => continue,
                code => (style, base.wrapping_add((step >> (step % 64)).wrapping_mul(code.into()))),
            };
            let (bytes, power) = (number.to_le_bytes(), 10_f64.powi(i32::from(digits % 24)));
            let scalar = |name| {
                let dtype = Dtype::parse(name).unwrap();
                Value::Array(Array::new(dtype, &[], &bytes[..dtype.size()]).unwrap())
            };
            let value = match style % 12 {
                0 => Value::Int(number.into()),
                1 => Value::Int((number as i64).into()),
                2 => Value::Float(number as i64 as f64 / power),
                3 => Value::Float(f64::from(number as i32) / power),
                4 => Value::Float(((f64::from(number as i16) / power) as f32).into()),
                5 => Value::Float(f64::from_bits(number)),
                6 => Value::Float(f32::from_bits(number as u32).into()),
                7 => scalar("M8[ns]"),
                8 => scalar("u2"),
                9 => Value::Bytes(&bytes[..number as usize % 2]),
                10 => Value::Bool(number % 2 == 1),
                _ => Value::Null,
            };
            record.insert(name, value).unwrap();
        }
        records.push(record.finish().unwrap().as_record().to_vec());
    }
    Ok(records)
}
