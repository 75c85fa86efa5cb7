//! The standard traits of errors and options.

use std::error::Error as _;
use std::fmt::{Debug, Display};
use std::io;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::str::FromStr;

use recshard::{
    Compression, Dataset, Encoding, Error, ErrorKind, IfExists, Job, OpenOptions, Tail,
    WriteOptions,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

fn check_text<T>(value: T, text: &str)
where
    T: FromStr<Err = Error> + Display + Serialize + DeserializeOwned + PartialEq + Debug,
{
    assert_eq!(value.to_string(), text);
    assert_eq!(text.parse::<T>().unwrap(), value);
    assert_eq!(serde_json::to_value(&value).unwrap(), text);
    assert_eq!(serde_json::from_value::<T>(text.into()).unwrap(), value);
    assert_eq!("other".parse::<T>().unwrap_err().kind(), ErrorKind::InvalidArgument);
    assert!(serde_json::from_value::<T>("other".into()).is_err());
}

#[test]
fn an_option_has_one_spelling_as_text_and_in_serde() {
    check_text(Compression::Zstd(-7), "zstd:-7");
    check_text(Encoding::TfExample, "tf.example");
    check_text(Tail::Pad, "pad");
    check_text(IfExists::Overwrite, "overwrite");
    let error = "x".parse::<Tail>().unwrap_err();
    assert_eq!(error.to_string(), r#"unknown tail "x"; choose keep, drop or pad"#);
}

#[test]
fn an_error_passes_through_io_error_unchanged() {
    let folder = tempfile::tempdir().unwrap();
    let missing = Dataset::open(folder.path().join("missing")).unwrap_err();
    let source = missing.source().unwrap().downcast_ref::<io::Error>().unwrap();
    assert_eq!(source.kind(), io::ErrorKind::NotFound);
    let corrupt = OpenOptions::new().open_source("noise", vec![7; 200]).unwrap_err();
    assert!(corrupt.source().is_none());
    let interrupted = Error::from(io::Error::from(io::ErrorKind::Interrupted));
    assert_eq!(interrupted.kind(), ErrorKind::Io);

    for (error, kind) in [
        (missing, io::ErrorKind::NotFound),
        (corrupt, io::ErrorKind::InvalidData),
        (interrupted, io::ErrorKind::Other),
    ] {
        let converted = io::Error::from(error.clone());
        assert_eq!((converted.kind(), converted.to_string()), (kind, error.to_string()));
        let back = Error::from(converted);
        assert_eq!((back.kind(), back.file()), (error.kind(), error.file()));
    }
}

/// Options cross threads and `catch_unwind`, whatever store they hold.
const _: fn() = || {
    fn crosses<T: Send + Sync + UnwindSafe + RefUnwindSafe>() {}
    crosses::<(OpenOptions, WriteOptions, Job)>();
};
