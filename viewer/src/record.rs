//! Reads records, and gives those of every encoding the same form: values with names.

use recshard::fields::{self, MapBuilder, Value};
use recshard::internal::json::Parser;
use recshard::{Dataset, Encoding, ErrorKind, Result};
use recshard_convert::internal::decode_tf_example;

pub struct Record {
    /// Its size as it was written.
    pub size: usize,
    bytes: Vec<u8>,
    encoding: Encoding,
}

impl Record {
    /// A JSON object and a `tf.Example` become fields, unless that would change a value.
    pub fn new(bytes: Vec<u8>, encoding: Encoding) -> Self {
        let (size, mut map) = (bytes.len(), MapBuilder::new());
        let as_fields = match encoding {
            Encoding::Json => Parser::without_tags(&bytes).record(&mut map).ok(),
            Encoding::TfExample if decode_tf_example(&bytes, &mut map).is_ok() => {
                map.finish().ok().map(|map| map.as_record())
            }
            _ => None,
        };
        match as_fields {
            Some(record) => Self { size, bytes: record.to_vec(), encoding: Encoding::Fields },
            None => Self { size, bytes, encoding },
        }
    }

    pub fn as_map(&self) -> Option<fields::Map<'_>> {
        (self.encoding == Encoding::Fields).then(|| fields::parse(&self.bytes).ok())?
    }

    /// Its fields. A record without any is one value, named after its encoding.
    pub fn fields(&self) -> Vec<(&str, Value<'_>)> {
        if let Some(map) = self.as_map() {
            return map.iter().collect();
        }
        let value = match (self.encoding, str::from_utf8(&self.bytes)) {
            (Encoding::Text | Encoding::Json, Ok(text)) => Value::Text(text),
            _ => Value::Bytes(&self.bytes),
        };
        vec![(self.encoding.name(), value)]
    }

    /// The value at `path`: a place among the fields, then a place in each list or map on the way.
    pub fn value_at(&self, path: &[usize]) -> Option<Value<'_>> {
        let (&first, rest) = path.split_first()?;
        rest.iter().try_fold(self.fields().get(first)?.1, |value, &place| match value {
            Value::List(list) => list.iter().nth(place),
            Value::Map(map) => map.iter().nth(place).map(|(_, value)| value),
            _ => None,
        })
    }
}

/// Gives `take` the record at each of the `indices` in turn, or the error of one that is damaged.
pub fn read_each(
    dataset: &Dataset,
    indices: &[u64],
    mut take: impl FnMut(u64, Result<Record>),
) -> Result<()> {
    let record = |bytes| Record::new(bytes, dataset.encoding());
    let (mut records, mut done) = (dataset.select(indices.to_vec())?.iter(), 0);
    while done < indices.len() {
        let (next, place) = match records.next() {
            Some(Ok(bytes)) => (Some(bytes), records.next_number() as usize - 1),
            Some(Err(error)) if error.kind() != ErrorKind::Corrupt => return Err(error),
            _ => (None, indices.len()),
        };
        // Reading a record that was passed over on its own tells what is wrong with it.
        for &index in &indices[done..place] {
            take(index, dataset.get(index).map(record));
        }
        if let Some(bytes) = next {
            take(indices[place], Ok(record(bytes)));
        }
        done = place + 1;
    }
    Ok(())
}
