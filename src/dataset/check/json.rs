//! The reports as JSON, with the keys that `docs/cli.md` lists.

use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::protection::Protection;
use super::restore::Restored;
use super::validate::Report;
use crate::error::Error;

fn describe(problems: &[Error]) -> Value {
    let one = |problem: &Error| {
        json!({
            "file": problem.file(),
            "message": problem.message(),
            "offset": problem.offset(),
            "records": problem.records(),
        })
    };
    problems.iter().map(one).collect()
}

impl Serialize for Report {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = json!({
            "ok": self.is_ok(),
            "records": self.records,
            "lost_records": self.lost_records,
            "open_ended": self.open_ended,
            "restorable": self.restorable,
            "problems": describe(&self.problems),
        });
        for (key, warnings) in
            [("index_problems", &self.index_problems), ("parity_warnings", &self.parity_warnings)]
        {
            if !warnings.is_empty() {
                json[key] = describe(warnings);
            }
        }
        json.serialize(serializer)
    }
}

impl Serialize for Restored {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({
            "ok": self.unrestored.is_empty(),
            "restored": self.restored,
            "renewed": self.renewed,
            "unrestored": describe(&self.unrestored),
        })
        .serialize(serializer)
    }
}

impl Serialize for Protection {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        json!({
            "percent": self.share.percent(),
            "bytes": self.bytes,
            "max_loss": self.max_loss,
            "oversized": self.oversized,
            "unprotected": self.unprotected,
        })
        .serialize(serializer)
    }
}
