use recshard::fields::{Array, Dtype, MapBuilder, Value};

use crate::support::{Folder, frames};

fn dataset_of(records: &[&[(&str, Value)]]) -> Folder {
    let encode = |fields: &&[(&str, Value)]| {
        let mut builder = MapBuilder::new();
        fields.iter().for_each(|&(name, value)| builder.insert(name, value).unwrap());
        builder.finish().unwrap().as_record().to_vec()
    };
    let folder = Folder::new();
    folder
        .pipe(
            frames(&Vec::from_iter(records.iter().map(encode))),
            "convert - -o out --from frames --as fields",
        )
        .ok();
    folder
}

fn array<'a>(dtype: &'a str, shape: &'a [u64], data: &'a [u8]) -> Value<'a> {
    Value::Array(Array::new(Dtype::parse(dtype).unwrap(), shape, data).unwrap())
}

#[test]
fn json_has_a_form_for_every_value() {
    let folder = dataset_of(&[
        &[
            ("a", Value::Bytes(b"\0\xff")),
            ("b", Value::Float(f64::NAN)),
            ("c", Value::Int(u64::MAX.into())),
        ],
        &[
            ("a", array("i1", &[2, 1], &[255, 1])),
            ("b", array("f2", &[], &[0, 0xfc])),
            ("c", array("u1", &[1, 0], &[])),
        ],
        &[("a", array("M8[ms]", &[], &[255; 8])), ("b", array("U2", &[], b"x\0\0\0\0\0\0\0"))],
        &[("$bytes", Value::Text("text"))],
    ]);
    let expected = r#"{"a":{"$bytes":"AP8="},"b":{"$float":"NaN"},"c":18446744073709551615}
{"a":[[-1],[1]],"b":{"$float":"-Infinity"},"c":[[]]}
{"a":"1969-12-31T23:59:59.999","b":"x"}
{"$map":{"$bytes":"text"}}
"#;
    assert_eq!(folder.run("cat out").ok().text(), expected);
    folder
        .run("cat out --to tfrecord")
        .exits(1, "record 0: tf.Example cannot hold the field \"c\"");
}

#[test]
fn names_from_records_never_leave_the_archive() {
    let keys = ["../up", "/etc/passwd", "a/../../b", "..", "same", "same"];
    let records =
        keys.map(|key| [("__key__", Value::Text(key)), ("x/../../y", Value::Bytes(b"1"))]);
    let folder = dataset_of(&records.each_ref().map(|record| &record[..]));
    let tar = folder.run("cat out --to tar").exits(0, "the key \"../up\" became").stdout;
    for entry in tar::Archive::new(&tar[..]).entries().unwrap() {
        let path = entry.unwrap().path().unwrap().into_owned();
        assert!(
            path.components().all(|part| matches!(part, std::path::Component::Normal(_))),
            "{path:?}"
        );
    }
    folder.pipe(tar, "convert - -o again").exits(0, "6 fields records");
}
