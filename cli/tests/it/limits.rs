//! Importing under limits on open files and on memory.

use std::io::{Cursor, Write};
use std::sync::Arc;

use arrow_array::{ArrayRef, BinaryArray, DictionaryArray, Int32Array, RecordBatch};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use serde_json::json;

use crate::support::{Folder, gzip, npy};

const HUGE: usize = 32 << 20;

/// The least address space, in MiB, in which the command converts a tiny input.
fn base_memory(folder: &Folder) -> usize {
    folder.write("tiny.txt", "a");
    let arguments = "convert tiny.txt -o tiny --overwrite --threads 1";
    let works =
        |size: &usize| folder.run_under(&format!("-v {}", size << 10), arguments).status == Some(0);
    (16..1024).step_by(8).find(works).unwrap()
}

fn parquet(column: ArrayRef) -> Vec<u8> {
    let (batch, mut file) = (RecordBatch::try_from_iter([("x", column)]).unwrap(), Vec::new());
    let options = ArrowWriterOptions::new().with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(&mut file, batch.schema(), options).unwrap();
    writer.write(&batch).unwrap();
    writer.close().unwrap();
    file
}

#[test]
fn more_arrays_are_joined_than_files_may_be_open() {
    let folder = Folder::new();
    let mut archive = zip::ZipWriter::new(Cursor::new(Vec::new()));
    let (mut fields, mut expected) = (String::new(), json!([{}, {}]));
    for n in 0..100 {
        let (name, fortran) = (format!("a{n}"), n % 2 == 0);
        let data = if fortran { [n, 2, 1, 3] } else { [n, 1, 2, 3] };
        let array = npy("|u1", fortran, "2, 2", &data);
        archive
            .start_file(format!("{name}.npy"), zip::write::SimpleFileOptions::default())
            .unwrap();
        archive.write_all(&array).unwrap();
        folder.write(&format!("{name}.npy"), if n % 3 == 0 { gzip(&array) } else { array });
        fields += &format!(" {name}.npy --field {name}");
        (expected[0][&name], expected[1][&name]) = (json!([n, 1]), json!([2, 3]));
    }
    let archive = archive.finish().unwrap().into_inner();
    folder.write("in.npz.gz", gzip(&archive));
    folder.write("in.npz", archive);
    for inputs in ["in.npz", "in.npz.gz", &fields] {
        folder.run_under("-n 40", &format!("convert {inputs} -o out --overwrite")).ok();
        assert_eq!(folder.rows("out"), expected);
    }
}

#[test]
fn a_huge_field_under_a_memory_cap_is_an_error() {
    let (folder, huge) = (Folder::new(), vec![b'a'; HUGE]);
    folder.write("in.csv", [b"x,y\n1,2\n1,", &huge[..]].concat());
    folder.write("in.npy", npy(">u8", false, &format!("1, {}", HUGE / 8), &huge));
    folder.write("in.parquet", parquet(Arc::new(BinaryArray::from_vec(vec![&huge]))));
    let (mut tar, mut header) = (tar::Builder::new(Vec::new()), tar::Header::new_gnu());
    header.set_size(HUGE as u64);
    tar.append_data(&mut header, "a.bin", &huge[..]).unwrap();
    folder.write("in.tar", tar.into_inner().unwrap());
    std::fs::create_dir(folder.path("files")).unwrap();
    folder.write("files/a", &huge);

    let base = base_memory(&folder);
    for input in ["in.csv", "in.npy", "in.parquet", "in.tar", "files"] {
        for spare in [16, 48, 80] {
            let arguments = format!("convert {input} -o out --overwrite --threads 1 --skip-bad");
            let run = folder.run_under(&format!("-v {}", (base + spare) << 10), &arguments);
            let is_refused = matches!(run.status, Some(1 | 3)) && run.stderr.contains("memory");
            let is_done = spare > 32 && run.status == Some(0);
            assert!(is_refused || is_done, "{input}, {spare} MiB: {}", run.stderr);
        }
    }
}

#[test]
fn a_parquet_dictionary_is_not_expanded_a_batch_at_a_time() {
    let folder = Folder::new();
    let entry = Arc::new(BinaryArray::from_vec(vec![&[7; 128 << 10]]));
    let column = DictionaryArray::new(Int32Array::from(vec![0; 1024]), entry);
    folder.write("in.parquet", parquet(Arc::new(column)));
    let limit = format!("-v {}", (base_memory(&folder) + 64) << 10);
    folder.run_under(&limit, "convert in.parquet -o out --threads 1").ok();
    assert_eq!(folder.shard_counts("out"), [1024]);
}
