//! Keeps `include/recshard.h` current. With `RECSHARD_WRITE_HEADER=1`, this test writes it.

use std::path::Path;
use std::{env, fs};

#[test]
fn the_header_is_what_cbindgen_makes_of_the_source() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let config = cbindgen::Config::from_file(root.join("cbindgen.toml")).unwrap();
    let builder = cbindgen::Builder::new().with_config(config).with_src(root.join("src/lib.rs"));
    let (mut generated, path) = (Vec::new(), root.join("include/recshard.h"));
    builder.generate().unwrap().write(&mut generated);
    if env::var_os("RECSHARD_WRITE_HEADER").is_some() {
        fs::write(&path, &generated).unwrap();
    }
    assert!(fs::read(path).unwrap() == generated, "run this test with RECSHARD_WRITE_HEADER=1");
}
