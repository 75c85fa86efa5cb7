//! The types of option values. Each parses from the text that its flag takes.

use std::collections::HashSet;
use std::fmt;
use std::str::FromStr;

/// A character set, such as `windows-1252`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Charset(pub(crate) &'static encoding_rs::Encoding);

impl FromStr for Charset {
    type Err = &'static str;

    fn from_str(label: &str) -> Result<Self, Self::Err> {
        // Python's spellings are accepted too, such as `latin-1` and `utf-16-le`.
        let spellings = [label.into(), label.replace(['-', '_'], ""), label.replace("6-", "6")];
        let known =
            |label: &String| encoding_rs::Encoding::for_label_no_replacement(label.as_bytes());
        spellings
            .iter()
            .find_map(known)
            .map(Self)
            .ok_or("expected a name such as windows-1252 or utf-16le")
    }
}

impl fmt::Display for Charset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.name())
    }
}

/// What separates the cells of a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum Delimiter {
    /// One ASCII character, which is neither a double quote nor a line end.
    Byte(u8),
    /// Any run of spaces and tabs.
    Whitespace,
    /// Several characters, such as `::`, or one beyond ASCII. It is made by parsing them.
    #[non_exhaustive]
    Text {
        /// The characters in UTF-8, followed by zeros.
        bytes: [u8; 16],
    },
}

impl Delimiter {
    pub(crate) fn is_valid_byte(byte: u8) -> bool {
        byte.is_ascii() && !b"\"\r\n".contains(&byte)
    }

    /// The delimiter's text. For whitespace it is one space.
    pub(crate) fn as_bytes(&self) -> &[u8] {
        match self {
            Self::Byte(byte) => std::slice::from_ref(byte),
            Self::Whitespace => b" ",
            Self::Text { bytes } => &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())],
        }
    }
}

impl FromStr for Delimiter {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text.replace("\\t", "\t").as_bytes() {
            b"tab" => Ok(Self::Byte(b'\t')),
            b"whitespace" | b"\\s+" => Ok(Self::Whitespace),
            &[byte] if Self::is_valid_byte(byte) => Ok(Self::Byte(byte)),
            // A word or an escape such as `\x01` is more likely a mistake than a delimiter.
            several
                if (2..=16).contains(&several.len())
                    && !several.iter().any(|byte| b"\0\"\\\r\n".contains(byte))
                    && !several.iter().all(u8::is_ascii_alphabetic) =>
            {
                let mut bytes = [0; 16];
                bytes[..several.len()].copy_from_slice(several);
                Ok(Self::Text { bytes })
            }
            _ => {
                Err("expected `tab`, `whitespace`, or the characters themselves, such as ; or :: \
                      (up to 16 bytes, with no double quote or line end)")
            }
        }
    }
}

impl fmt::Display for Delimiter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whitespace => f.write_str("whitespace"),
            _ => f.write_str(&String::from_utf8_lossy(self.as_bytes())),
        }
    }
}

/// How quotes and other special characters are written inside a table's cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Escape {
    /// A quote inside quotes is doubled, as in RFC 4180. A backslash is an ordinary character.
    Double,
    /// Inside quotes, `\"` is a quote and `\\` is a backslash, as Spark writes them. A table that
    /// is plainly R's is read as with [`R`](Self::R).
    Backslash,
    /// Inside quotes, `\"` is a quote and any other backslash is itself, as R's `write.table` has it.
    R,
    /// A backslash escapes in any cell, and `\N` is null, as PostgreSQL and MySQL write them.
    Sql,
}

/// The type of a table's column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[non_exhaustive]
pub enum ColumnType {
    /// Each cell is kept as it is.
    Text,
    /// Each cell is an integer of up to 64 bits.
    Int,
    /// Each cell is a number, which is stored as a 64-bit float.
    Float,
    /// Each cell is `true`, `yes`, `1`, `false`, `no` or `0`.
    Bool,
}

impl fmt::Display for ColumnType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Int => "int",
            Self::Float => "float",
            Self::Bool => "bool",
        })
    }
}

/// The character between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum DecimalMark {
    /// One and a half is `1.5`.
    Point,
    /// One and a half is `1,5`.
    Comma,
}

/// The names of the datasets of a split, and the share of the records that each gets.
///
/// It parses from text such as `train=0.9,val=0.1`.
#[derive(Clone, Debug, PartialEq)]
pub struct Shares(pub(crate) Vec<(String, f64)>);

impl FromStr for Shares {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |part: &str| {
            let (name, share) = part.trim().split_once('=')?;
            let is_plain =
                !name.is_empty() && !name.starts_with('.') && !name.contains(['/', '\\', ':']);
            Some((name.to_owned(), share.parse().ok().filter(|&share| is_plain && share > 0.0)?))
        };
        let shares: Vec<(String, f64)> = (text.split(',').map(parse).collect::<Option<_>>())
            .ok_or("expected folder names and shares above zero, as in train=0.9,val=0.1")?;
        if shares.iter().map(|(name, _)| name).collect::<HashSet<_>>().len() < shares.len() {
            return Err("a name is given twice");
        }
        if (shares.iter().map(|(_, share)| share).sum::<f64>() - 1.0).abs() > 1e-6 {
            return Err("the shares must add up to 1");
        }
        Ok(Self(shares))
    }
}

impl fmt::Display for Shares {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = self.0.iter().map(|(name, share)| format!("{name}={share}"));
        f.write_str(&Vec::from_iter(parts).join(","))
    }
}

/// Parses `4096`, `64K`, `1.5GiB` or `100MB`.
///
/// As for `dd`, only KB, MB, GB and TB are powers of 1000.
pub fn parse_size(text: &str) -> Result<u64, String> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let unit = text[digits.len()..].to_ascii_lowercase();
    let power = |letter: &u8| b"kmgt".iter().position(|l| l == letter).map(|i| i as i32 + 1);
    let scale = match unit.as_bytes() {
        [] | [b'b'] => Some(1.0),
        [letter] | [letter, b'i', b'b'] => power(letter).map(|power| 1024f64.powi(power)),
        [letter, b'b'] => power(letter).map(|power| 1000f64.powi(power)),
        _ => None,
    };
    match digits.trim().parse::<f64>().ok().zip(scale).map(|(value, scale)| value * scale) {
        Some(bytes) if (1.0..u64::MAX as f64).contains(&bytes) => Ok(bytes as u64),
        _ => Err("expected a size above zero, such as 4096, 64KiB or 1.5GB".into()),
    }
}

/// Parses `COLUMN=TYPE`, or `TYPE` alone for all columns.
pub fn parse_column_type(text: &str) -> Result<(Option<String>, ColumnType), &'static str> {
    let (column, name) = text.rsplit_once('=').map_or((None, text), |(c, n)| (Some(c.into()), n));
    match name {
        "text" => Ok((column, ColumnType::Text)),
        "int" => Ok((column, ColumnType::Int)),
        "float" => Ok((column, ColumnType::Float)),
        "bool" => Ok((column, ColumnType::Bool)),
        _ => Err("expected text, int, float or bool"),
    }
}

/// Parses the name of a record encoding.
pub fn parse_encoding(name: &str) -> Result<recshard::Encoding, &'static str> {
    recshard::Encoding::from_name(name)
        .ok_or("expected bytes, text, json, pickle, postcard, tf.example or fields")
}

/// Parses `KEY=VALUE`.
pub fn parse_note(note: &str) -> Result<(String, String), &'static str> {
    let (key, value) =
        note.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes() {
        let good = [("12", 12), ("64k", 65_536), ("1.5 MiB", 3 << 19), ("2GB", 2_000_000_000)];
        for (text, bytes) in good {
            assert_eq!(parse_size(text), Ok(bytes));
        }
        for text in ["", "0", "-1", "1X", "MiB", "inf", "1e30", "1é"] {
            assert!(parse_size(text).is_err(), "{text}");
        }
    }
}
