//! Gives the native module the docstrings of its stub.
//!
//! Editors read the stub and `help()` reads the module, so this keeps one text for both. Each
//! docstring becomes a file such as `Dataset.take`, which the macro `docstring!` includes.

use std::path::PathBuf;
use std::{env, fs, io};

const STUB: &str = "recshard/_native.pyi";
const QUOTES: &str = "\"\"\"";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={STUB}");
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("Cargo sets it"));
    let (stub, mut class, mut name) = (fs::read_to_string(STUB)?, "", String::new());
    let mut lines = stub.lines();
    while let Some(line) = lines.next() {
        let indent = line.len() - line.trim_start().len();
        if let Some(summary) = line[indent..].strip_prefix(QUOTES) {
            let body = lines.by_ref().take_while(|line| line.trim() != QUOTES);
            let body = body.map(|line| line.get(indent..).unwrap_or_default());
            fs::write(
                out.join(&name),
                Vec::from_iter([summary].into_iter().chain(body)).join("\n"),
            )?;
        } else if let Some(("class" | "def", rest)) = line[indent..].split_once(' ') {
            let own = rest.split(['(', ':']).next().unwrap_or(rest);
            class = if indent == 0 { own } else { class };
            name = if indent == 0 { own.into() } else { format!("{class}.{own}") };
        }
    }
    Ok(())
}
