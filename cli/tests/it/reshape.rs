use crate::support::{Folder, jsonl};

fn digest(folder: &Folder, dataset: &str) -> String {
    folder.run(&format!("inspect {dataset} --json")).ok().json()["digest"].as_str().unwrap().into()
}

#[test]
fn datasets_are_resharded_shuffled_and_merged_with_their_digest_unchanged() {
    let folder = Folder::with_dataset();
    let unchanged = format!("the digest is unchanged: {}", digest(&folder, "out"));
    folder.run("convert out -o two --shards 2 --solid --metadata by=test").exits(0, &unchanged);
    assert_eq!(folder.records("two"), folder.records("out"));
    for (name, seed) in [("a", 1), ("b", 1), ("c", 2)] {
        folder
            .run(&format!("convert two -o {name} --shuffle --seed {seed} --shards 3"))
            .exits(0, &unchanged);
    }
    assert_eq!(folder.read("a/manifest.json"), folder.read("b/manifest.json"));
    assert!(
        folder.records("a") != folder.records("c") && folder.records("a") != folder.records("out")
    );
    folder.run("convert a c -o merged").exits(0, "200 json records").exits(0, "unchanged");
    assert_eq!(folder.run("inspect merged --json").ok().json()["metadata"]["by"], "test");
    folder.run("convert out -o d --seed 1").exits(2, "--shuffle");
}

#[test]
fn a_split_is_disjoint_whole_and_reproducible() {
    let folder = Folder::new();
    for (name, seed) in [("a", 0), ("b", 0), ("c", 1)] {
        folder
            .pipe(
                jsonl(0..1000),
                &format!("convert - -o {name} --seed {seed} --split train=0.8,val=0.15,test=0.05"),
            )
            .ok();
    }
    let parts = ["train", "val", "test"].map(|part| folder.records(&format!("a/{part}")));
    assert_eq!(parts.each_ref().map(Vec::len), [800, 150, 50]);
    let (mut dealt, mut all) =
        (parts.concat(), Vec::from_iter(jsonl(0..1000).lines().map(Vec::from)));
    dealt.sort();
    all.sort();
    assert_eq!(dealt, all);
    assert!(folder.records("b/val") == parts[1] && folder.records("c/val") != parts[1]);
    // Pinned, since a later release must hold out the same records.
    assert_eq!(digest(&folder, "a/test"), "8f5714402f9c32801e6d966e87190368");
    folder.pipe("{}\n{", "convert - -o bad --split a=0.5,b=0.5").exits(1, "line 2");
    assert_eq!(folder.list("bad"), [""; 0]);
    folder.run("convert - -o d --split a=0.5,b=0.4").exits(2, "add up to 1");
    folder.run("convert - -o d --split ../a=0.5,b=0.5").exits(2, "folder names");
}
