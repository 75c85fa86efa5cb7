//! Files written by released versions. They are never regenerated.

use recshard::Dataset;

use crate::common::*;

#[test]
fn version_1_shards_open_whole() {
    for (name, _) in layouts() {
        assert_holds(&testdata(&format!("v1/{name}.recs")), &records(60));
    }
    assert_holds(&testdata("v1/empty.recs"), &[]);
}

#[test]
fn a_version_1_dataset_opens_whole() {
    let path = testdata("v1/dataset");
    assert_holds(&path, &records(1200));
    let dataset = Dataset::open(path).unwrap();
    assert!(dataset.chunks(0).unwrap()[0].dictionary);
    assert_eq!(dataset.metadata().unwrap()["origin"], b"golden");
    assert_eq!(dataset.identity().to_string(), "f0ea289b4a66b4ef0e90f33243937eb0");
}

#[test]
fn version_1_fields_open_whole() {
    let path = testdata("v1/fields");
    assert_holds(&path, &(0..4).map(crate::fields::sample).collect::<Rows>());
    assert_eq!(Dataset::open(path).unwrap().fields().unwrap()[3].to_string(), "array u1[?, 2]");
}

#[test]
fn version_2_shards_open_whole_alone_and_beside_version_1() {
    for name in ["packed-zstd.recs", "packed-snappy.recs", "mixed"] {
        assert_holds(&testdata("v2").join(name), &crate::packed::rows(300));
    }
    let mixed = Dataset::open(testdata("v2/mixed")).unwrap();
    let chunks = (0..3).flat_map(|shard| mixed.chunks(shard).unwrap());
    assert!(chunks.map(|chunk| chunk.layout).eq(["direct", "packed", "direct", "packed"]));
}
