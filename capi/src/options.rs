//! Reads lists of "name=value" into the library's options. The names are those of Python.

use std::ffi::c_char;
use std::fmt::Display;
use std::str::FromStr;

use recshard::{
    BatchOptions, Columns, EpochOptions, IfExists, Number, OpenOptions, PackOptions, WriteOptions,
};

use crate::pointers::text;
use crate::status::{Result, invalid_argument};

/// The options that have not been taken yet.
pub(crate) struct Options<'a>(Vec<(&'a str, &'a str)>);

impl<'a> Options<'a> {
    /// `list` must be null, or valid up to a null pointer.
    pub(crate) unsafe fn read(mut list: *const *const c_char) -> Result<Self> {
        let mut options = Vec::new();
        // SAFETY: the caller vouches for each item up to the null pointer, where this stops.
        unsafe {
            while let Some(&item) = list.as_ref().filter(|item| !item.is_null()) {
                let item = text(item, "options")?;
                let malformed =
                    || invalid_argument(format!("the option {item:?} is not name=value"));
                options.push(item.split_once('=').ok_or_else(malformed)?);
                list = list.add(1);
            }
        }
        Ok(Self(options))
    }

    fn take_all(&mut self, name: &str) -> Vec<&'a str> {
        self.0.extract_if(.., |option| option.0 == name).map(|(_, value)| value).collect()
    }

    /// The last value of `name`.
    fn take<T: FromStr<Err: Display>>(&mut self, name: &str) -> Result<Option<T>> {
        let parse = |value: &str| {
            value.parse().map_err(|error| invalid_argument(format!("{name}={value}: {error}")))
        };
        self.take_all(name).pop().map(parse).transpose()
    }

    fn apply<O, T: FromStr<Err: Display>>(
        &mut self,
        to: O,
        name: &str,
        set: fn(O, T) -> O,
    ) -> Result<O> {
        Ok(self.take(name)?.into_iter().fold(to, set))
    }

    fn finish<O>(self, options: O) -> Result<O> {
        let unknown =
            |(name, _): &(&str, _)| invalid_argument(format!("there is no option {name:?}"));
        self.0.first().map(unknown).map_or(Ok(options), Err)
    }

    pub(crate) fn for_opening(mut self) -> Result<OpenOptions> {
        let mut options = OpenOptions::new().mmap_and_copy(self.take("mmap")?.unwrap_or(false));
        options = self.apply(options, "skip_damaged", OpenOptions::skip_damaged)?;
        options = self.apply(options, "max_lost", OpenOptions::max_lost)?;
        options = self.apply(options, "threads", OpenOptions::threads)?;
        let cache_size = self.take("cache_size")?.unwrap_or(10 << 30);
        if let Some(folder) = self.take::<String>("cache")? {
            options = options.cache(folder, cache_size);
        }
        self.finish(options)
    }

    pub(crate) fn for_writing(mut self) -> Result<WriteOptions> {
        let mut options = self.apply(WriteOptions::new(), "encoding", WriteOptions::encoding)?;
        options = self.apply(options, "compression", WriteOptions::compression)?;
        options = self.apply(options, "solid", WriteOptions::solid)?;
        options = self.apply(options, "chunk_size", WriteOptions::chunk_size)?;
        options = self.apply(options, "name", |options, name: String| options.name(name))?;
        options = self.apply(options, "shuffle_memory", WriteOptions::shuffle_memory)?;
        options = self.apply(options, "sync", WriteOptions::sync)?;
        options = self.apply(options, "threads", WriteOptions::threads)?;
        options = options.shards_or_size(self.take("shards")?, self.take("shard_size")?)?;
        let seed = self.take("seed")?.unwrap_or(0);
        if self.take("shuffle")? == Some(true) {
            options = options.shuffle(seed);
        }
        let (overwrite, append) = (self.take("overwrite")?, self.take("append")?);
        options = options
            .if_exists(IfExists::from_switches(overwrite == Some(true), append == Some(true))?);
        for note in self.take_all("metadata") {
            let malformed = || invalid_argument("expected metadata=KEY=VALUE");
            let (key, value) = note.split_once('=').ok_or_else(malformed)?;
            options = options.metadata(key, value);
        }
        self.finish(options)
    }

    pub(crate) fn for_an_epoch(mut self) -> Result<EpochOptions> {
        let (rank, world_size) = (self.take("rank")?, self.take("world_size")?);
        let mut options = EpochOptions::new().rank(rank.unwrap_or(0), world_size.unwrap_or(1));
        options = self.apply(options, "seed", EpochOptions::seed)?;
        options = self.apply(options, "epoch", EpochOptions::epoch)?;
        options = self.apply(options, "start", EpochOptions::start)?;
        options = self.apply(options, "tail", EpochOptions::tail)?;
        options = self.apply(options, "shuffle", EpochOptions::shuffle)?;
        options = self.apply(options, "window", EpochOptions::window)?;
        options = self.apply(options, "lanes", EpochOptions::lanes)?;
        options = match (self.take::<String>("by_length")?, self.take("group")?) {
            (Some(field), Some(group)) => options.by_length(field, group),
            (None, None) => options,
            _ => return Err(invalid_argument("give by_length and group together")),
        };
        options = self.apply(options, "resume", |options, state| options.resume(&state))?;
        self.finish(options)
    }

    pub(crate) fn for_a_pack(mut self) -> Result<PackOptions> {
        let mut options = self.apply(PackOptions::new(), "segments", PackOptions::segments)?;
        options =
            self.apply(options, "separator", |options, token: i128| options.separator(token))?;
        self.finish(options)
    }

    pub(crate) fn for_batches(mut self, size: usize) -> Result<BatchOptions> {
        let options = self.apply(BatchOptions::new(size), "drop_last", BatchOptions::drop_last)?;
        self.finish(options)
    }

    pub(crate) fn for_a_tensor(mut self) -> Result<Columns> {
        let mut columns = match (&self.take_all("field")[..], &self.take_all("column")[..]) {
            ([field], []) => Columns::field(*field),
            ([], names @ [_, ..]) => Columns::matrix(names.iter().copied()),
            _ => {
                return Err(invalid_argument(
                    "a tensor needs either one field=NAME, or column=NAME for each column",
                ));
            }
        };
        columns = self.apply(columns, "dtype", |columns, dtype: String| columns.dtype(dtype))?;
        for pad in self.take_all("pad") {
            columns = match pad.rsplit_once('=') {
                None => columns.pad(padding(pad)?),
                Some((name, value)) if columns.names().iter().any(|own| own == name) => {
                    columns.pad_field(name, padding(value)?)
                }
                Some((name, _)) => {
                    return Err(invalid_argument(format!(
                        "pad={pad}: the tensor has no field {name:?}"
                    )));
                }
            };
        }
        self.finish(columns)
    }
}

fn padding(text: &str) -> Result<Number> {
    let integer =
        text.parse::<i64>().map(Number::from).or_else(|_| text.parse::<u64>().map(Number::from));
    let number = integer.or_else(|_| text.parse::<f64>().map(Number::from));
    number.map_err(|_| invalid_argument(format!("cannot pad with {text:?}, which is not a number")))
}
