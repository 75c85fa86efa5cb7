//! Tables, whose chunks are packed.

use std::fs;

use recshard::fields::{Array, Dtype, ListBuilder, MapBuilder, Value};
use recshard::{BatchOptions, Column, Columns, Compression, Dataset, Encoding, EpochOptions};
use recshard::{ErrorKind, OpenOptions, Result, WriteOptions};

use crate::anatomy::{self, HEADER, PACKED};
use crate::common::*;
use crate::read_helpers::Victim;

pub fn options() -> WriteOptions {
    WriteOptions::new().encoding(Encoding::Fields).sync(false)
}

fn wide(random: &mut Random) -> u64 {
    (random.below(1 << 32) as u64) << 32 | random.below(1 << 32) as u64
}

fn scalar<'a>(dtype: &'a str, bytes: &'a [u8]) -> Value<'a> {
    Value::Array(Array::new(Dtype::parse(dtype).unwrap(), &[], bytes).unwrap())
}

/// Row `number` of the golden tables. It has a column for each kind of number, and listed values.
pub fn row(number: usize) -> Vec<u8> {
    let (mut random, mut row) = (Random::new(number as u64), MapBuilder::new());
    let time = (1_700_000_000_000_000 + 60_000_000 * random.below(5000) as i64).to_le_bytes();
    let price = match number % 50 {
        11 => Value::Null,
        22 => Value::Float(f64::NAN),
        33 => Value::Float(-0.0),
        44 => Value::Float(1e300),
        _ => Value::Float((random.below(20_000) as f64 - 5000.0) / 100.0),
    };
    let values = [
        ("city", Value::Text(["Oslo", "Lima", "Zürich"][random.below(3)])),
        ("double", Value::Float(wide(&mut random) as f64 / 3e18 - 3.0)),
        ("hash", Value::Int(wide(&mut random).into())),
        ("id", Value::Int(number as i128 - 100)),
        ("price", price),
        ("single", Value::Float((wide(&mut random) as f32 / 3e18 - 3.0).into())),
        ("sold", Value::Bool(random.below(2) == 1)),
        ("time", scalar("M8[us]", &time)),
        ("weight", Value::Float(((random.below(9000) as f64 / 10.0) as f32).into())),
        ("year", Value::Int(2026)),
    ];
    let kept = values.into_iter().filter(|&(name, _)| name != "sold" || !number.is_multiple_of(9));
    kept.for_each(|(name, value)| row.insert(name, value).unwrap());
    row.finish().unwrap().as_record().to_vec()
}

pub fn rows(count: usize) -> Rows {
    (0..count).map(row).collect()
}

fn layouts_of(dataset: &Dataset) -> Vec<&'static str> {
    let chunks = (0..dataset.shards().len()).flat_map(|shard| dataset.chunks(shard).unwrap());
    let mut layouts = Vec::from_iter(chunks.map(|chunk| chunk.layout));
    layouts.dedup();
    layouts
}

/// The versions in the header and in the footer.
fn versions(shard: &[u8]) -> [usize; 2] {
    [anatomy::word(shard, 8), anatomy::word(shard, shard.len() - 24)]
}

/// Adds a value of the `style` of column, or at times one of the values that break a style.
fn add_value(row: &mut MapBuilder, name: &str, style: usize, rarity: usize, random: &mut Random) {
    let (bits, small) = (wide(random), random.below(2000) as i64 - 1000);
    let (bytes, mut list) = (small.wrapping_mul(86_400).to_le_bytes(), ListBuilder::new());
    list.push(Value::Int((small % 2).into())).unwrap();
    let styles = [
        Value::Int(small.into()),
        Value::Int(bits.into()),
        Value::Int((bits as i64).into()),
        Value::Int((i64::MAX - 1000 + small).into()),
        Value::Int((i64::MIN + 1000 + small).into()),
        Value::Int(i128::from(small) * 1_000_003 + 17),
        Value::Int(1 << (bits % 64)),
        Value::Float(small as f64 / 100.0),
        Value::Float(small as f64 * 0.01),
        Value::Float(small as f64 / 1e22),
        Value::Float(small as f64 * 1e12),
        Value::Float((small as f32 / 8.0 + 0.1).into()),
        Value::Float(((small as f64 / 10.0) as f32).into()),
        Value::Float(f64::from_bits(bits)),
        Value::Float(f32::from_bits(bits as u32).into()),
        Value::Bool(small < 0),
        Value::Text(["", "a", "a text of more than sixteen bytes"][bits as usize % 3]),
        scalar("M8[s]", &bytes),
        scalar("i2", &bytes[1..3]),
        scalar("f4", &bytes[..4]),
        Value::List(list.finish()),
        Value::Null,
    ];
    let least = i64::MIN.to_le_bytes();
    let odd = [0.0, -0.0, f64::NAN, f64::INFINITY, f64::MIN, 5e-324].map(Value::Float);
    let odd = [
        &odd[..],
        &[Value::Int(u64::MAX.into()), Value::Int(i64::MIN.into()), scalar("M8[s]", &least)],
        &styles,
    ]
    .concat();
    match random.below(rarity) {
        0 => {}
        1 => row.insert(name, odd[random.below(odd.len())]).unwrap(),
        _ => row.insert(name, styles[style % styles.len()]).unwrap(),
    }
}

#[test]
fn every_value_comes_back_bit_for_bit() {
    let mut packed = 0;
    for seed in 0..60 {
        let (mut random, folder) = (Random::new(seed), tempfile::tempdir().unwrap());
        let names = ["", "a", "b", "a name of more than sixteen bytes", "é", "f", "g"];
        let columns = Vec::from_iter(
            names.map(|name| (name, random.below(100), [12, 300, 1 << 30][random.below(3)])),
        );
        let columns = &columns[..3 + random.below(5)];
        let records = Rows::from_iter((0..200 + random.below(900)).map(|_| {
            let mut row = MapBuilder::new();
            for &(name, style, rarity) in columns {
                add_value(&mut row, name, style, rarity, &mut random);
            }
            row.finish().unwrap().as_record().to_vec()
        }));
        let compression = [Compression::Zstd(3), Compression::Snappy][seed as usize % 2];
        let options = options().compression(compression).chunk_size(30_000 << random.below(3));
        let dataset = write(&options, folder.path(), &records);
        packed += usize::from(layouts_of(&dataset).contains(&"packed"));
        assert_holds(folder.path(), &records);
    }
    assert!(packed > 50, "{packed}");
}

#[test]
fn a_table_is_packed_only_where_that_is_smaller() {
    let constant = vec![row(1); 3000];
    let texts = Rows::from_iter((0..3000).map(|n| {
        recshard::fields::to_record(&std::collections::BTreeMap::from([("id", format!("row {n}"))]))
            .unwrap()
    }));
    for (options, records, layout) in [
        (options(), rows(3000), "packed"),
        (options().solid(true), rows(3000), "packed"),
        (options().solid(true), constant, "solid"),
        (options().compression(Compression::None), rows(3000), "direct"),
        (options().encoding(Encoding::Bytes), rows(3000), "direct"),
        (options(), texts, "direct"),
        (options(), rows(15), "direct"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let dataset = write(&options, folder.path(), &records);
        assert_eq!(layouts_of(&dataset), [layout]);
        let shard = fs::read(folder.path().join(&dataset.shards()[0].name)).unwrap();
        assert_eq!(versions(&shard), [if layout == "packed" { 2 } else { 1 }; 2]);
        assert!(layout != "packed" || anatomy::chunks(&shard).iter().all(|chunk| chunk.kind != 2));
        assert_holds(folder.path(), &records);
    }
}

#[test]
fn the_bytes_do_not_depend_on_the_threads() {
    let of = |threads| shard_of(&options().chunk_size(40_000).threads(threads), &rows(3000));
    assert!(of(1) == of(4));
}

#[test]
fn a_shard_that_turns_to_packing_says_so_in_its_footer() {
    let (folder, records) = (tempfile::tempdir().unwrap(), rows(600));
    let mut writer = options().create(folder.path().join("set")).unwrap();
    for (number, record) in records.iter().enumerate() {
        writer.write(record).unwrap();
        (number == 2).then(|| writer.flush().unwrap());
    }
    let shard = folder.path().join("set").join(&writer.finish().unwrap()[0].name);
    assert_eq!(versions(&fs::read(shard).unwrap()), [1, 2]);
    assert_holds(&folder.path().join("set"), &records);
    OpenOptions::new().protect(folder.path().join("set"), Default::default(), |_, _| {}).unwrap();
}

#[test]
fn malformed_records_are_stored_as_they_are() {
    let tail = |bytes: &[u8]| [&row(7)[..], bytes].concat();
    let nan = [&b"\x01z\x05"[..], &u64::MAX.to_le_bytes()].concat();
    for odd in
        [&b"\x01a\x00"[..], b"\x04year\x00", b"\x01z\x03\x80\x00", b"\x01z", b"\x01\xff\x00", &nan]
    {
        let mut records = rows(400);
        records[200] = tail(odd);
        let shard = shard_of(&options(), &records);
        assert_eq!(scan(&OpenOptions::new().open_source("x", shard).unwrap()), records);
    }
}

/// Two chunks, each with two whole groups and a short one.
fn small_victim() -> Victim {
    let record = |number: usize| {
        let (mut row, value) = (MapBuilder::new(), Random::new(number as u64).below(500) as f64);
        row.insert("a measurement", Value::Float(value / 10.0)).unwrap();
        row.insert("b", if number.is_multiple_of(5) { Value::Null } else { Value::Bool(true) })
            .unwrap();
        row.finish().unwrap().as_record().to_vec()
    };
    let victim = Victim::new(&options().chunk_size(35 * 34), (0..70).map(record).collect());
    let kinds = Vec::from_iter(anatomy::data_chunks(&victim.shard).iter().map(|chunk| chunk.kind));
    assert_eq!(kinds, [PACKED; 2]);
    victim
}

#[test]
fn a_flipped_bit_costs_its_group_or_in_the_head_its_chunk() {
    let victim = small_victim();
    let (chunks, mut costs) = (anatomy::data_chunks(&victim.shard), Vec::new());
    // The rest of a shard is as in any other layout, so one bit of each byte will do there.
    let is_swept = |bit: &usize| {
        bit % 8 == bit / 8 % 8 || (chunks[0].at + HEADER..chunks[0].end).contains(&(bit / 8))
    };
    for bit in (0..victim.shard.len() * 8).filter(is_swept) {
        let mut damaged = victim.shard.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        let lost = victim.lost(&damaged);
        assert_eq!(lost, anatomy::records_at(&chunks, bit / 8), "bit {bit}");
        costs.push(lost.len());
    }
    costs.sort();
    costs.dedup();
    assert_eq!(costs, [0, 3, 16, 35]);
}

#[test]
fn a_cut_costs_the_groups_that_it_reaches() {
    let victim = small_victim();
    let chunks = anatomy::data_chunks(&victim.shard);
    for len in 0..victim.shard.len() {
        let rows = chunks.iter().flat_map(|chunk| chunk.records.clone().zip(&chunk.stored));
        let cut = rows.filter(|(_, group)| len < group.end).map(|(number, _)| number);
        assert_eq!(victim.lost(&victim.shard[..len]), Vec::from_iter(cut), "cut to {len}");
    }
}

#[test]
fn a_group_in_another_place_is_refused_and_inserted_bytes_cost_one_group() {
    let victim = small_victim();
    let chunks = anatomy::data_chunks(&victim.shard);
    for from in [&chunks[0].stored[16], &chunks[1].stored[0]] {
        let mut damaged = victim.shard.clone();
        damaged.copy_within(from.clone(), chunks[0].stored[0].start);
        assert_eq!(victim.lost(&damaged), Vec::from_iter(0..16));
    }
    let mut damaged = victim.shard.clone();
    damaged.insert(chunks[0].stored[16].start + 5, 0xff);
    assert_eq!(victim.lost(&damaged), Vec::from_iter(16..32));
}

/// The arrays and the indices of each batch, or the error that ends them.
fn batches(dataset: &Dataset, epoch: &EpochOptions, arrays: &[Columns]) -> Vec<String> {
    let options = arrays.iter().cloned().fold(BatchOptions::new(50), BatchOptions::tensor);
    let describe = |batch: Result<recshard::TypedBatch>| match batch {
        Ok(batch) => {
            let arrays = batch.tensors.iter().map(|t| (t.dtype(), t.shape(), t.data()));
            format!("{:?} {:?} {:?}", batch.indices, batch.is_filler, Vec::from_iter(arrays))
        }
        Err(error) => format!("{:?} {}", error.kind(), error.message()),
    };
    dataset.epoch(epoch).unwrap().batches(&options).unwrap().map(describe).collect()
}

#[test]
fn batches_and_columns_are_those_of_the_same_records_unpacked() {
    let (folder, mut records) = (tempfile::tempdir().unwrap(), rows(4000));
    let mut late = MapBuilder::new();
    for (name, value) in recshard::fields::parse(&records[3500]).unwrap().iter() {
        late.insert(name, if name == "year" { Value::Null } else { value }).unwrap();
    }
    records[3500] = late.finish().unwrap().as_record().to_vec();
    let stored = options().chunk_size(50_000).shards(2);
    let paths = ["packed", "direct"].map(|name| folder.path().join(name));
    assert_eq!(layouts_of(&write(&stored, &paths[0], &records)), ["packed"]);
    write(&stored.compression(Compression::None), &paths[1], &records);

    let views: [fn(Dataset) -> Result<Dataset>; 6] = [
        Ok,
        |all| all.slice(77..3901)?.step_by(3),
        |all| all.select(Vec::from_iter((0..4000).rev().filter(|n| n % 7 != 0))),
        |all| all.drop([5, 2000]),
        |all| Dataset::concat([all.slice(3000..)?, all.slice(..1500)?]),
        |all| {
            let names = ["double", "hash", "id", "single", "time", "year"];
            Dataset::zip([all.select_columns(names)?, all.select_columns(["weight"])?])
        },
    ];
    let numbers = || Columns::matrix(["weight", "double", "id", "single", "id"]);
    let arrays = [
        vec![numbers().dtype("f4"), Columns::field("hash")],
        vec![numbers(), Columns::field("id").dtype("i2")],
        vec![Columns::field("year")],
        vec![Columns::field("id").dtype("u2")],
    ];
    let epochs = [
        EpochOptions::new(),
        EpochOptions::new().shuffle(false),
        EpochOptions::new().exclude([3, 900]),
    ];
    for (view, reading) in views
        .iter()
        .zip([OpenOptions::new(), mapped(), OpenOptions::new().mmap_and_copy(true)].iter().cycle())
    {
        let [packed, direct] =
            paths.each_ref().map(|path| view(reading.open(path).unwrap()).unwrap());
        for (arrays, epoch) in
            arrays.iter().flat_map(|arrays| epochs.iter().map(move |epoch| (arrays, epoch)))
        {
            assert!(batches(&packed, epoch, arrays) == batches(&direct, epoch, arrays));
        }
        for name in ["double", "hash", "id", "time", "weight", "year"] {
            let contents = |dataset: &Dataset| match dataset.column(name).unwrap() {
                Column::Numbers(tensor) => {
                    (tensor.dtype().to_string(), vec![tensor.data().to_vec()])
                }
                Column::Elements { dtype, data, .. } => (dtype, vec![data]),
                Column::Values(values) => (String::new(), values.into_iter().collect()),
                _ => unreachable!(),
            };
            assert!(contents(&packed) == contents(&direct), "{name}");
        }
    }
}

#[test]
fn no_batch_or_column_has_a_value_of_a_damaged_group() {
    let (folder, records) = (tempfile::tempdir().unwrap(), rows(4000));
    let dataset = write(&options().chunk_size(50_000), folder.path(), &records);
    let file = folder.path().join(&dataset.shards()[0].name);
    let mut shard = fs::read(&file).unwrap();
    let chunk = anatomy::data_chunks(&shard).into_iter().nth_back(1).unwrap();
    let lost = anatomy::records_at(std::slice::from_ref(&chunk), chunk.stored[40].start);
    OpenOptions::new().protect(&folder, Default::default(), |_, _| {}).unwrap();
    shard[chunk.stored[40].start] ^= 1;
    fs::write(&file, shard).unwrap();

    let ids = |dataset: Dataset, shuffle| -> Result<Vec<i64>> {
        let options = BatchOptions::new(64).tensor(Columns::field("id"));
        let epoch = EpochOptions::new().shuffle(shuffle).tail(recshard::Tail::Keep);
        let mut ids = Vec::new();
        for batch in dataset.epoch(&epoch)?.batches(&options)? {
            ids.extend(batch?.tensors[0].as_slice::<i64>().unwrap().iter().map(|id| id + 100));
        }
        ids.sort();
        Ok(ids)
    };
    let healed = mapped().on_rebuild(|_| {}).open(&folder).unwrap();
    assert_eq!(ids(healed, true).unwrap(), Vec::from_iter(0..4000));
    for (name, _) in files_in(folder.path()).iter().filter(|(name, _)| name.contains("parity")) {
        fs::remove_file(folder.path().join(name)).unwrap();
    }
    for (reading, shuffle) in [(mapped(), true), (OpenOptions::new(), true), (mapped(), false)] {
        let strict = reading.open(&folder).unwrap();
        assert_eq!(strict.column("id").unwrap_err().kind(), ErrorKind::Corrupt);
        assert_eq!(ids(strict, shuffle).unwrap_err().kind(), ErrorKind::Corrupt);
        let kept = ids(reading.skip_damaged(true).open(&folder).unwrap(), shuffle).unwrap();
        assert_eq!(kept, Vec::from_iter((0..4000).filter(|&id| !lost.contains(&(id as usize)))));
    }
}
