//! Saved states of epochs. The files in `testdata/states/` are never regenerated.

use std::collections::BTreeMap;

use recshard::{Dataset, Encoding, Epoch, EpochOptions, EpochState, Mix, WriteOptions, fields};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::common::{Rows, testdata, write};

#[derive(Deserialize)]
struct Saved {
    source: String,
    state: Value,
    /// The indices of the records that come next.
    next: Vec<u64>,
}

fn load<T: DeserializeOwned>(name: &str) -> BTreeMap<String, T> {
    serde_json::from_slice(&std::fs::read(testdata("states").join(name)).unwrap()).unwrap()
}

fn resume(source: &str, state: &EpochState) -> Epoch {
    let [plain, fields] =
        ["v1/dataset", "v1/fields"].map(|at| Dataset::open(testdata(at)).unwrap());
    let part = |start, end| plain.slice(start..end).unwrap();
    let options = EpochOptions::new().resume(state);
    let epoch = match source {
        "dataset" => plain.epoch(&options),
        "slice" => part(5, 40).epoch(&options),
        "selection" => Dataset::concat(vec![plain; 2])
            .and_then(|twice| twice.select(Vec::from_iter((11..=50).rev()))?.epoch(&options)),
        "fields" => Dataset::concat(vec![fields; 8]).and_then(|all| all.epoch(&options)),
        "mix" => Mix::new([plain.clone(), part(0, 9)]).and_then(|mix| {
            mix.weights(0, &[3.0, 1.0])?.weights(10, &[1.0, 1.0])?.length(40)?.epoch(&options)
        }),
        "mix by lengths" => Mix::new([part(0, 96), part(600, 632), part(1100, 1116)])
            .and_then(|mix| mix.epoch(&options)),
        other => panic!("there is no source {other}"),
    };
    epoch.unwrap()
}

#[test]
fn states_saved_as_json_or_by_postcard_resume_with_the_same_records() {
    let mut all = load::<Saved>("epochs-1.json");
    // These mixes go on in version 2 of their order. The Python tests check how.
    all.retain(|_, saved| saved.source != "mix");
    all.extend(load("mixes-2.json"));
    let binaries = ["postcard-1.json", "postcard-2.json"].map(load::<String>);
    assert_eq!(all.len(), 10);
    for (name, Saved { source, state: json, next }) in all {
        let state = EpochState::deserialize(&json).unwrap();
        let [old, current] = binaries.each_ref().map(|binary| from_hex(&binary[&name]));
        assert_eq!(postcard::to_stdvec(&state).unwrap(), current, "{name}");
        for bytes in [old, current] {
            // What follows the state in a checkpoint must be left alone.
            let followed = [bytes, vec![9]].concat();
            assert_eq!(postcard::from_bytes(&followed), Ok((state.clone(), 9_u8)), "{name}");
            assert!(postcard::from_bytes::<EpochState>(&followed[..followed.len() - 2]).is_err());
        }
        let epoch = resume(&source, &state);
        assert_eq!(epoch.indices(12).unwrap(), next, "{name}");
        assert_eq!(serde_json::to_value(epoch.state()).unwrap(), json, "{name}");
    }
}

#[test]
fn states_with_planned_batches_resume_with_the_same_records() {
    let all = load::<Saved>("planned-1.json");
    assert_eq!(all.len(), 2);
    for (name, Saved { source, state: json, next }) in all {
        let state = EpochState::deserialize(&json).unwrap();
        let followed = postcard::to_stdvec(&(&state, 9_u8)).unwrap();
        assert_eq!(postcard::from_bytes(&followed), Ok((state.clone(), 9_u8)), "{name}");
        let epoch = resume(&source, &state);
        assert_eq!(epoch.indices(12).unwrap(), next, "{name}");
        assert_eq!(serde_json::to_value(epoch.state()).unwrap(), json, "{name}");
    }
}

fn from_hex(text: &str) -> Vec<u8> {
    let byte = |at| u8::from_str_radix(&text[at..at + 2], 16).unwrap();
    (0..text.len()).step_by(2).map(byte).collect()
}

#[test]
fn the_field_to_group_by_may_have_a_long_name() {
    let (folder, name) = (tempfile::tempdir().unwrap(), "é".repeat(100));
    let record =
        |n: usize| fields::to_record(&BTreeMap::from([(&name, "x".repeat(n % 7))])).unwrap();
    let options = WriteOptions::new().encoding(Encoding::Fields);
    let dataset = write(&options, folder.path(), &Rows::from_iter((0..40).map(record)));
    let mut epoch = dataset.epoch(&EpochOptions::new().by_length(&name, 4)).unwrap();
    epoch.nth(7).unwrap().unwrap();
    let state = epoch.state();
    assert_eq!(state.by_length(), Some((&*name, 4)));
    let binary = postcard::from_bytes(&postcard::to_stdvec(&state).unwrap()).unwrap();
    for copy in [binary, state.to_string().parse().unwrap()] {
        let resumed = dataset.epoch(&EpochOptions::new().resume(&copy)).unwrap();
        assert_eq!(resumed.indices(u64::MAX).unwrap(), epoch.indices(u64::MAX).unwrap());
    }
}
