//! A `Description` makes the same dataset again, or else fails.

use std::path::Path;

use recshard::{
    Dataset, Description, Encoding, ErrorKind, IfExists, OpenOptions, PackOptions, Result,
    WriteOptions, fields,
};
use serde_json::json;

use crate::common::{Rows, records, scan, shard_of, write};

fn documents(path: &Path, count: u16) -> Dataset {
    let record = |n: u16| {
        fields::to_record(&json!({"id": n, "tokens": Vec::from_iter(n..n + n % 5)})).unwrap()
    };
    let options = WriteOptions::new().encoding(Encoding::Fields).shards(2).sync(false);
    write(&options, path, &Rows::from_iter((0..count).map(record)))
}

#[track_caller]
fn assert_is_made_again(dataset: &Dataset) {
    let description = dataset.description().unwrap();
    let json = serde_json::from_str(&serde_json::to_string(&description).unwrap()).unwrap();
    let binary = postcard::from_bytes(&postcard::to_stdvec(&description).unwrap()).unwrap();
    for copy in [json, binary] {
        let again = OpenOptions::new().open_described(&copy).unwrap();
        assert_eq!((again.identity(), again.name()), (dataset.identity(), dataset.name()));
        assert_eq!(scan(&again), scan(dataset));
        assert!(again.description().unwrap() == description);
    }
}

#[test]
fn every_kind_of_view_is_made_again() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let paths = ["a", "b"].map(|name| folder.path().join(name));
    let (a, b) = (documents(&paths[0], 30), documents(&paths[1], 11));
    let packing = PackOptions::new().separator(-1).segments(true);
    let mut views = vec![
        OpenOptions::new().open(paths[0].join("*.recs"))?,
        OpenOptions::new().open_all(&paths)?,
        OpenOptions::new().skip_damaged(true).threads(1).open(&paths[1])?,
        a.slice(4..4)?,
        a.slice(3..20)?.step_by(-3)?,
        a.step_by(2)?.select(vec![7, 2, 7])?,
        a.select_columns(["id"])?,
        Dataset::concat([a.slice(25..)?, b.clone(), a.clone()])?,
        Dataset::zip([a.slice(..11)?.select_columns(["id"])?, b.select_columns(["tokens"])?])?,
        a.pack("tokens", 4, &PackOptions::new())?,
        b.pack("tokens", 3, &packing)?.slice(1..)?,
        a,
    ];
    views.push(Dataset::concat(views.clone())?.step_by(-2)?);
    views.iter().for_each(assert_is_made_again);
    Ok(())
}

#[test]
fn a_chain_of_thousands_of_views_is_made_again() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let stored = write(&WriteOptions::new(), folder.path(), &records(5));
    let (mut grown, mut rotated) = (stored.clone(), stored.clone());
    for number in 0..3000 {
        grown = Dataset::concat([grown, stored.slice(number % 5..=number % 5)?])?;
        rotated = rotated.select(vec![1, 2, 3, 4, 0])?;
    }
    [grown, rotated].iter().for_each(assert_is_made_again);
    Ok(())
}

#[test]
fn a_parent_that_is_used_twice_is_described_once() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut view = write(&WriteOptions::new(), folder.path(), &records(5));
    for _ in 0..40 {
        view = Dataset::concat([view.clone(), view])?;
    }
    assert!(postcard::to_stdvec(&view.description()?).unwrap().len() < 3000);
    let again = OpenOptions::new().open_described(&view.description()?)?;
    assert_eq!((again.len(), again.identity()), (5 << 40, view.identity()));
    Ok(())
}

#[test]
fn a_dataset_that_was_replaced_or_appended_to_is_refused() -> Result<()> {
    for if_exists in [IfExists::Overwrite, IfExists::Append] {
        let folder = tempfile::tempdir()?;
        let stored = write(&WriteOptions::new(), folder.path(), &records(5));
        let description = stored.select(vec![1])?.description()?;
        write(&WriteOptions::new().if_exists(if_exists), folder.path(), &records(6)[1..]);
        let error = OpenOptions::new().open_described(&description).unwrap_err();
        assert_eq!((error.kind(), error.file()), (ErrorKind::Changed, Some(stored.name())));
    }
    Ok(())
}

#[test]
fn a_shard_in_memory_has_no_description() -> Result<()> {
    let shard = shard_of(&WriteOptions::new(), &records(5));
    let view = OpenOptions::new().open_source("memory", shard)?.select(vec![1])?;
    assert_eq!(view.description().unwrap_err().kind(), ErrorKind::InvalidArgument);
    Ok(())
}

#[test]
fn an_edited_description_is_an_error() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let view = write(&WriteOptions::new(), folder.path(), &records(5)).select(vec![4, 0])?;
    for (place, value) in [
        ("/steps", json!([])),
        ("/slice/len", json!(3)),
        ("/slice/step", json!(0)),
        ("/steps/1/parents", json!([])),
        ("/steps/1/parents/0/0", json!(1)),
        ("/steps/1/parents/0/1/len", json!(u64::MAX)),
        ("/steps/1/step/select/0", json!(5)),
    ] {
        let mut edited = serde_json::to_value(view.description()?).unwrap();
        *edited.pointer_mut(place).unwrap() = value;
        let edited: Description = serde_json::from_value(edited).unwrap();
        assert!(OpenOptions::new().open_described(&edited).is_err(), "{place}");
    }
    Ok(())
}
