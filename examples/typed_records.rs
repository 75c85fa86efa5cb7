//! Writes serde values into three shards and reads them back.
//!
//! `cargo run --example typed_records`

use recshard::{Dataset, Encoding, WriteOptions};
use serde::{Deserialize, Serialize};

#[derive(Debug, Serialize, Deserialize)]
struct Reading {
    station: String,
    celsius: f32,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let folder = tempfile::tempdir()?;

    let mut writer = WriteOptions::new().encoding(Encoding::Postcard).shards(3).create(&folder)?;
    for day in 0..1000_u16 {
        let celsius = 10.0 + 12.0 * (f32::from(day) / 58.0).sin();
        writer.write_value(&Reading { station: format!("ridge-{}", day % 4), celsius })?;
    }
    writer.finish()?;

    let dataset = Dataset::open(&folder)?;
    println!("record 500 of {}: {:?}", dataset.len(), dataset.get_value::<Reading>(500)?);

    let (mut records, mut warmest) = (dataset.iter(), f32::MIN);
    while let Some(reading) = records.next_value::<Reading>()? {
        warmest = warmest.max(reading.celsius);
    }
    println!("warmest: {warmest:.1}");
    Ok(())
}
