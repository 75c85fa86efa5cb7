use crate::support::Folder;

#[test]
fn every_help_has_examples() {
    let folder = Folder::new();
    for command in ["", "convert", "inspect", "validate", "cat", "completions"] {
        assert!(folder.run(&format!("{command} --help")).ok().text().contains("Examples:"));
    }
}

#[test]
fn completions_know_the_flags() {
    assert!(Folder::new().run("completions bash").ok().text().contains("--shard-size"));
}

#[test]
fn wrong_usage_exits_2_and_writes_nothing() {
    let folder = Folder::new();
    for flags in [
        "--shards 0",
        "--shards 2 --shard-size 1M",
        "--shard-size lots",
        "--compression lz4",
        "--compression zstd:99",
        "--from xml",
        "--overwrite --append",
        "--threads 0",
        "--name a/b",
        "--metadata novalue",
        "-",
        ".",
    ] {
        folder.pipe("{}\n", &format!("convert - {flags} -o out")).exits(2, "error");
        assert!(folder.list("").is_empty(), "{flags}");
    }
    folder.run("").exits(2, "Usage");
}

#[test]
fn a_missing_path_exits_3() {
    for command in ["inspect", "validate", "cat", "convert -o out"] {
        for path in ["nowhere", "no*.recs"] {
            Folder::new().run(&format!("{command} {path}")).exits(3, path);
        }
    }
}

#[test]
fn messages_escape_control_characters() {
    Folder::new().run("convert \x1b[2J -o out").exits(3, "\\x1b[2J");
}
