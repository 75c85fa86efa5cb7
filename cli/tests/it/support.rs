//! Runs the binary in a folder of its own.

use std::fs;
use std::io::Write;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

pub fn frames(records: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let frame = |record: &[u8]| [&(record.len() as u64).to_le_bytes(), record].concat();
    records.iter().flat_map(|record| frame(record.as_ref())).collect()
}

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn npy(descr: &str, fortran: bool, shape: &str, data: &[u8]) -> Vec<u8> {
    let order = if fortran { "True" } else { "False" };
    let header = format!("{{'descr': '{descr}', 'fortran_order': {order}, 'shape': ({shape})}}\n");
    [&b"\x93NUMPY\x01\0"[..], &[header.len() as u8, 0], header.as_bytes(), data].concat()
}

/// JSON Lines in which each record is a function of its number.
pub fn jsonl(numbers: std::ops::Range<u32>) -> String {
    numbers.map(|i| format!("{{\"id\": {i}, \"square\": {}}}\n", i * i)).collect()
}

/// The words that start the binary, which under an emulator begin with that.
fn program() -> Vec<String> {
    let runner = std::env::var("RECSHARD_TEST_RUNNER");
    runner.into_iter().chain([env!("CARGO_BIN_EXE_recshard").into()]).collect()
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With the dataset `out`: `jsonl(0..100)` in three uncompressed shards.
    pub fn with_dataset() -> Self {
        let folder = Self::new();
        folder.write("in.jsonl", jsonl(0..100));
        folder.run("convert in.jsonl -o out --shards 3 --name part --compression none").ok();
        folder
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Flips a bit where `text` first occurs in a file.
    pub fn damage(&self, name: &str, text: &str) {
        let mut bytes = self.read(name);
        let at = memchr::memmem::find(&bytes, text.as_bytes()).unwrap();
        bytes[at] ^= 1;
        self.write(name, bytes);
    }

    /// The sorted names in a subfolder; none if it does not exist.
    pub fn list(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).into_iter().flatten();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
        names.sort();
        names
    }

    /// The arguments are split at spaces.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(program()[0].clone());
        command.args(&program()[1..]);
        command.args(arguments.split_whitespace()).current_dir(self.0.path());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    pub fn run(&self, arguments: &str) -> Run {
        self.pipe(b"", arguments)
    }

    /// `limit` is the arguments of `ulimit`.
    #[cfg(unix)]
    pub fn run_under(&self, limit: &str, arguments: &str) -> Run {
        let mut shell = Command::new("sh");
        shell.arg("-c").arg(format!("ulimit {limit} && exec \"$0\" \"$@\" {arguments}"));
        // Each further arena of glibc would take 64 MiB of the address space.
        shell.args(program()).env("MALLOC_ARENA_MAX", "1");
        shell.current_dir(self.0.path()).output().unwrap().into()
    }

    pub fn pipe(&self, input: impl AsRef<[u8]>, arguments: &str) -> Run {
        let mut child = self.command(arguments).spawn().unwrap();
        let (mut stdin, input) = (child.stdin.take().unwrap(), input.as_ref());
        std::thread::scope(|scope| {
            // The command may stop reading early.
            scope.spawn(move || stdin.write_all(input).ok());
            child.wait_with_output().unwrap().into()
        })
    }

    pub fn records(&self, dataset: &str) -> Vec<Vec<u8>> {
        recshard::Dataset::open(self.path(dataset)).unwrap().iter().map(Result::unwrap).collect()
    }

    /// The records as `cat --to jsonl` prints them, in one array.
    pub fn rows(&self, dataset: &str) -> Value {
        let run = self.run(&format!("cat {dataset} --to jsonl")).ok();
        run.text().lines().map(|line| serde_json::from_str::<Value>(line).unwrap()).collect()
    }

    pub fn shard_counts(&self, dataset: &str) -> Vec<u64> {
        let report = self.run(&format!("inspect {dataset} --json")).ok().json();
        let shards = report["shards"].as_array().unwrap();
        shards.iter().map(|shard| shard["records"].as_u64().unwrap()).collect()
    }
}

pub struct Run {
    pub status: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        let stderr = String::from_utf8(output.stderr).unwrap();
        Self { status: output.status.code(), stdout: output.stdout, stderr }
    }
}

impl Run {
    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0, "")
    }

    #[track_caller]
    pub fn exits(self, status: i32, message: &str) -> Self {
        assert_eq!(self.status, Some(status), "{}", self.stderr);
        assert!(self.stderr.contains(message), "{message:?} is not in {:?}", self.stderr);
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.stdout).unwrap()
    }
}
