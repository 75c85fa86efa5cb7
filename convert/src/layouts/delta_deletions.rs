//! Deletion vectors, which say which rows of a Delta table's file have been deleted.

use std::io::{self, Read};

use recshard::Cancel;
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::tree::File;

/// It precedes a bitmap in Roaring's portable format.
const MAGIC: [u8; 4] = 1_681_511_377_u32.to_le_bytes();
/// How many characters a UUID takes in Z85.
const UUID_LENGTH: usize = 20;

/// A deletion vector as the log describes it.
#[derive(Debug, Deserialize, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct DeletionVector {
    storage_type: Option<String>,
    path_or_inline_dv: Option<String>,
    offset: Option<u64>,
    size_in_bytes: Option<u32>,
    cardinality: Option<u64>,
}

impl DeletionVector {
    /// Some checkpoints have a vector of empty values for a file that has none.
    pub fn is_empty(&self) -> bool {
        self.storage_type.as_deref().is_none_or(str::is_empty)
    }

    /// The path of its file from the table's folder. `None` if the log itself holds the vector.
    pub fn path(&self) -> Result<Option<String>, &'static str> {
        let text = self.path_or_inline_dv.as_deref().unwrap_or_default();
        let decode = || {
            let (folder, uuid) = text.split_at_checked(text.len().checked_sub(UUID_LENGTH)?)?;
            let uuid = u128::from_be_bytes(z85::decode(uuid).ok()?.try_into().ok()?);
            let mut uuid = format!("{uuid:032x}");
            [8, 13, 18, 23].into_iter().for_each(|at| uuid.insert(at, '-'));
            let slash = if folder.is_empty() { "" } else { "/" };
            Some(format!("{folder}{slash}deletion_vector_{uuid}.bin"))
        };
        match self.storage_type.as_deref() {
            Some("i") => Ok(None),
            Some("u") => {
                decode().map(Some).ok_or("has a damaged deletion vector; get a fresh copy")
            }
            _ => {
                Err("has deletion vectors outside its folder, as a shallow clone does; export the \
                      table as Parquet")
            }
        }
    }

    /// The numbers of the rows that are deleted from `part`. `file` is the one at [`path`](Self::path).
    pub fn load(&self, file: Option<&File>, part: &str, cancel: &Cancel) -> Result<RoaringTreemap> {
        let bytes = match file {
            Some(file) => self.read(file, cancel)?,
            None => self.path_or_inline_dv.as_ref().and_then(|text| z85::decode(text).ok()),
        };
        let parse =
            |bytes: Vec<u8>| RoaringTreemap::deserialize_from(bytes.strip_prefix(&MAGIC)?).ok();
        bytes.and_then(parse).filter(|rows| Some(rows.len()) == self.cardinality).ok_or_else(|| {
            let place = file.map_or("the Delta log".into(), File::to_string);
            Error::data(format!(
                "{part}: its deletion vector in {place} is damaged; get a fresh copy"
            ))
        })
    }

    /// The bytes between the vector's length and its checksum, if both are right.
    fn read(&self, file: &File, cancel: &Cancel) -> Result<Option<Vec<u8>>> {
        let (size, mut bytes) = (self.size_in_bytes.unwrap_or(0), Vec::new());
        let mut reader = file.reader(cancel, &|_| {})?;
        // A file starts with one byte for its version.
        io::copy(&mut reader.by_ref().take(self.offset.unwrap_or(1)), &mut io::sink())
            .and_then(|_| reader.take(u64::from(size) + 8).read_to_end(&mut bytes))
            .map_err(|cause| file.read_error(cause))?;
        let framed = bytes.strip_prefix(&size.to_be_bytes()).and_then(<[u8]>::split_last_chunk);
        let sound = framed.filter(|&(data, sum)| crc32fast::hash(data).to_be_bytes() == *sum);
        Ok(sound.map(|(data, _)| data.to_vec()))
    }
}
