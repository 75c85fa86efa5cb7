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

const PNG: &[u8] = b"\x89PNG\r\n\x1a\n and so on";

#[test]
fn a_folder_of_classes_comes_back_as_it_was() {
    let folder = Folder::new();
    let files = ["cat/a.png", "cat/b c.png", "dog/a.png"];
    for (number, name) in files.iter().enumerate() {
        std::fs::create_dir_all(folder.path(&format!("in/{name}")).parent().unwrap()).unwrap();
        folder.write(&format!("in/{name}"), [PNG, &[number as u8]].concat());
    }
    folder.run("convert in -o out --labels").ok();
    folder.run("cat out --to folder -o back").ok();
    assert_eq!(folder.list("back"), ["cat", "dog", "metadata.jsonl"]);
    for name in files {
        assert_eq!(folder.read(&format!("back/{name}")), folder.read(&format!("in/{name}")));
    }
    folder.run("convert back -o again").ok();
    assert_eq!(folder.records("again"), folder.records("out"));

    std::fs::create_dir(folder.path("dogs")).unwrap();
    folder.run("cat out --where label=1 --fields data,path --to folder -o dogs").ok();
    assert_eq!(folder.list("dogs"), ["dog"]);
}

#[test]
fn no_name_leads_out_of_the_folder_or_onto_another_file() {
    let long = "n".repeat(300);
    let names = ["../up", "/root/x", "a.png", "a.png", "a.png/b", "metadata.jsonl", "", &long];
    let contents = Vec::from_iter((0..8).map(|number| [PNG, &[number]].concat()));
    let records = names.iter().zip(&contents);
    let records =
        Vec::from_iter(records.map(|(n, c)| [("data", Value::Bytes(c)), ("path", Value::Text(n))]));
    let folder = dataset_of(&Vec::from_iter(records.iter().map(|record| &record[..])));
    folder.run("cat out --to folder -o back").exits(0, r#"the name "../up" became "%2e%2e/up""#);
    assert_eq!(folder.list(""), ["back", "out"]);

    let written = [
        "%2e%2e/up",
        "root/x",
        "a.png",
        "a-3.png",
        "000000004-0.png",
        "metadata-5.jsonl",
        "000000006-0.png",
        "000000007-0.png",
    ];
    let rows = String::from_utf8(folder.read("back/metadata.jsonl")).unwrap();
    for ((name, file), contents) in names.iter().zip(written).zip(&contents) {
        assert_eq!(&folder.read(&format!("back/{file}")), contents);
        let row = serde_json::json!({"file_name": file, "path": name}).to_string();
        assert_eq!(rows.contains(&row), *name != file, "{row} in {rows}");
    }
}

#[test]
fn several_files_of_a_record_are_named_in_its_row() {
    let mut frames = recshard::fields::ListBuilder::new();
    frames.push(Value::Bytes(PNG)).unwrap();
    let folder = dataset_of(&[&[
        ("__key__", Value::Text("k")),
        ("frames", Value::List(frames.finish())),
        ("hash", Value::Bytes(b"\0")),
        ("jpg", Value::Bytes(b"cut short")),
        ("mask", Value::Bytes(PNG)),
    ]]);
    folder.run("cat out --to folder -o back").ok();
    assert_eq!(folder.list("back"), ["k.frames.0.png", "k.jpg", "k.mask.png", "metadata.jsonl"]);
    assert_eq!(
        serde_json::from_slice::<serde_json::Value>(&folder.read("back/metadata.jsonl")).unwrap(),
        serde_json::json!({
            "__key__": "k", "file_name": "k.jpg", "frames_file_names": ["k.frames.0.png"],
            "hash": {"$bytes": "AA=="}, "mask_file_name": "k.mask.png",
        })
    );

    folder.run("convert back -o again").ok();
    let png = &folder.rows("out")[0]["mask"];
    assert_eq!(
        folder.rows("again"),
        serde_json::json!([{
            "__key__": "k", "data": folder.rows("out")[0]["jpg"], "path": "k.jpg", "frames": [png],
            "hash": {"$bytes": "AA=="}, "mask": png, "mask_path": "k.mask.png",
        }])
    );
    folder.run("cat again --to folder -o twice").ok();
    assert_eq!(folder.read("twice/metadata.jsonl"), folder.read("back/metadata.jsonl"));
}

#[test]
fn a_column_of_names_gives_files_or_text_and_never_some_of_each() {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("in")).unwrap();
    ["a", "b", "m"].iter().for_each(|name| folder.write(&format!("in/{name}.png"), PNG));
    let table = "file_name,mask_file_name,pair_file_name,raw_file_name\n\
                 a.png,m.png,b.png,a.nef\nb.png,,a.png,b.nef\n";
    folder.write("in/metadata.csv", table);
    folder.run("convert in -o out --shards 2").ok();
    let rows = folder.rows("out");
    assert_eq!((rows.as_array().unwrap().len(), &rows[0]["mask"]), (2, &rows[0]["data"]));
    assert_eq!(
        ["mask", "mask_path", "pair_file_name", "raw_file_name"].map(|name| rows[1][name].as_str()),
        [None, None, Some("a.png"), Some("b.nef")]
    );

    folder.write("in/metadata.csv", table.replace(",,", ",gone.png,"));
    folder.run("convert in -o bad").exits(1, "gone.png: the metadata column mask_file_name names");
    folder.write("in/metadata.csv", table.replace("mask_", "data_"));
    folder.run("convert in -o bad").exits(1, "the field data is taken");
}

#[test]
fn a_repeated_record_without_a_row_gets_a_file_of_its_own() {
    let record = [("data", Value::Bytes(PNG)), ("path", Value::Text("a.png"))];
    let folder = dataset_of(&[&record, &record]);
    folder.run("cat out --to folder -o back").ok();
    assert_eq!(folder.list("back"), ["a-1.png", "a.png", "metadata.jsonl"]);
}

#[test]
fn a_folder_appears_whole_or_not_at_all() {
    let folder = Folder::with_dataset();
    folder.run("cat out --to folder").exits(2, "give -o FOLDER");
    folder.run("cat out --to folder -o out --overwrite").exits(2, "a folder is never replaced");
    folder.run("convert in.jsonl -o table --parse-json").ok();
    folder.run("cat table --to folder -o back").exits(2, "no record holds a picture");
    folder.damage("out/part-00001-of-00003.recs", "\"id\": 50,");
    folder.run("cat out --to folder -o back").exits(1, "record 50");
    assert_eq!(folder.list(""), ["in.jsonl", "out", "table"]);

    folder.run("cat out --to folder -o back --skip-damaged").exits(4, "lost 1 record");
    assert_eq!(folder.list("back").len(), 99);
    assert_eq!(folder.read("back/000000007.json"), b"{\"id\": 7, \"square\": 49}");
}
