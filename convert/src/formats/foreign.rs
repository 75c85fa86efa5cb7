//! The stores that are recognised but not read, each with the line of Python that converts it.

use std::fmt;

use super::loaders::{litdata, megatron};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Store {
    Lmdb,
    Hdf5,
    Lance,
    /// One file of Lance's, outside a dataset.
    LanceFile,
    ArrayRecord,
    Bagz,
    /// A Streaming dataset in a form that is not read.
    Streaming,
    /// A LitData dataset in a form that is not read.
    LitData,
}

/// The start of every Riegeli file, which an ArrayRecord file is.
const RIEGELI: &[u8] = b"\x83\xaf\x70\xd1\x0d\x88\x4a\x3f";
const HDF5: &[u8] = b"\x89HDF\r\n\x1a\n";
/// It follows the header of LMDB's first page.
const LMDB: &[u8] = b"\xde\xc0\xef\xbe";

impl Store {
    /// The store whose files start with `head`. Those of Lance and Bagz have no signature there.
    pub fn by_content(head: &[u8]) -> Option<Self> {
        let has = |magic: &[u8], places: &[usize]| {
            places.iter().any(|&at| head.get(at..).is_some_and(|rest| rest.starts_with(magic)))
        };
        // A block of the user's own may come before HDF5's signature, as it does in MATLAB's files.
        let signs = [
            (Self::Hdf5, has(HDF5, &[0, 512, 1024, 2048])),
            (Self::Lmdb, head.starts_with(&[0; 4]) && has(LMDB, &[12, 16, 24])),
            (Self::ArrayRecord, head.starts_with(RIEGELI)),
        ];
        signs.into_iter().find_map(|(store, is_there)| is_there.then_some(store))
    }

    /// The store that a file's name suggests.
    pub fn by_name(name: &str) -> Option<Self> {
        // A shard number may follow, as in `train.array_record-00000-of-00010`.
        match name.rsplit_once('.')?.1.split('-').next()?.to_ascii_lowercase().as_str() {
            "lmdb" => Some(Self::Lmdb),
            "mdb" if name == "data.mdb" || name == "lock.mdb" => Some(Self::Lmdb),
            "h5" | "hdf5" => Some(Self::Hdf5),
            "lance" => Some(Self::LanceFile),
            "array_record" | "arrayrecord" => Some(Self::ArrayRecord),
            "bagz" => Some(Self::Bagz),
            _ => None,
        }
    }

    /// Says how to convert the store at `path`, with the line of Python last so that it can be copied.
    pub fn recipe(self, path: &str) -> String {
        // A string of JSON is one of Python too.
        let path = serde_json::Value::from(path);
        let (setup, samples) = match self {
            Self::Lmdb => (
                format!(
                    "import lmdb, os, recshard; p = {path}; db = lmdb.open(p, subdir=os.path.isdir(p), readonly=True, lock=False)"
                ),
                r#"({"key": k, "value": v} for k, v in db.begin().cursor())"#,
            ),
            Self::Hdf5 => (
                format!(
                    "import h5py, recshard; f = h5py.File({path}); names = []; f.visit(names.append); names = [n for n in names if isinstance(f[n], h5py.Dataset)]"
                ),
                "(dict(zip(names, row)) for row in zip(*(f[n] for n in names), strict=True))",
            ),
            Self::Lance => (
                format!("import lance, recshard; table = lance.dataset({path})"),
                "table.scanner().to_reader()",
            ),
            Self::LanceFile => (
                format!("import lance.file, recshard; f = lance.file.LanceFileReader({path})"),
                "f.read_all().to_batches()",
            ),
            Self::ArrayRecord => (
                format!(
                    "import recshard; from array_record.python.array_record_module import ArrayRecordReader; f = ArrayRecordReader({path})"
                ),
                "(f.read() for _ in range(f.num_records()))",
            ),
            Self::Bagz => (format!("import bagz, recshard; f = bagz.Reader({path})"), "iter(f)"),
            Self::Streaming => (
                format!(
                    "import recshard, streaming; d = streaming.StreamingDataset(local={path}, batch_size=1)"
                ),
                "(d[i] for i in range(d.size))",
            ),
            Self::LitData => (
                format!("import litdata, recshard; d = litdata.StreamingDataset({path})"),
                "(d[i] for i in range(len(d)))",
            ),
        };
        format!("convert it in Python: {setup}; recshard.convert({samples}, \"out\")")
    }
}

impl fmt::Display for Store {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Lmdb => "an LMDB database",
            Self::Hdf5 => "an HDF5 file",
            Self::Lance => "a Lance dataset",
            Self::LanceFile => "a Lance file",
            Self::ArrayRecord => "an ArrayRecord file",
            Self::Bagz => "a Bagz file",
            Self::Streaming => "a Streaming dataset",
            Self::LitData => "a LitData dataset",
        })
    }
}

/// What to tell the user about an input that starts with `head`, if it is a store, or a file of another
/// loader that has come without the rest of its dataset.
pub fn describe(input: &str, head: &[u8]) -> Option<String> {
    if let Some(store) = Store::by_content(head) {
        return Some(format!("{store}, which is not read; {}", store.recipe(input)));
    } else if head.starts_with(megatron::MAGIC) {
        return Some("Megatron's index; give it as NAME.idx, with NAME.bin beside it".into());
    }
    let word = |at: usize| Some(u32::from_le_bytes(*head.get(at..)?.first_chunk()?) as usize);
    let table_end = word(0).filter(|&count| count > 0)?.checked_add(2)?.checked_mul(4)?;
    let config = head.get(table_end..).unwrap_or_default();
    let what = if config.starts_with(b"{\"column_") {
        "an MDS shard"
    } else if head.starts_with(litdata::FRAMED_MAGIC) || word(4) == Some(table_end) {
        "a LitData chunk"
    } else {
        return None;
    };
    Some(format!("{what}; give the folder that has it and its index.json"))
}
