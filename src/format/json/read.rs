//! Turns JSON text into values, and refuses whatever that would change.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::tokens::{Checker, SyntaxError, Tokens};
use crate::error::{Error, ErrorKind, Result};
use crate::format::fields::cast::Take;
use crate::format::fields::{Array, Dtype, List, ListBuilder, MAX_DEPTH, MapBuilder, Value};
use crate::support::buffer::try_reserve;

/// Every integer up to this is a float exactly.
const MAX_EXACT: u64 = 1 << f64::MANTISSA_DIGITS;
/// This many digits tell any two floats apart.
const FLOAT_DIGITS: usize = 17;

/// Reads one JSON text. An object that has a tag as its only key but spells no value is a map.
#[derive(Debug)]
pub struct Parser<'a> {
    tokens: Tokens<'a>,
    arrays: bool,
    has_tags: bool,
}

impl<'a> Parser<'a> {
    /// With `arrays`, lists of numbers become arrays.
    pub fn new(text: &'a [u8], arrays: bool) -> Self {
        Self { tokens: Tokens::new(text), arrays, has_tags: true }
    }

    /// For text that another program wrote for itself, in which every object is a map.
    pub fn without_tags(text: &'a [u8]) -> Self {
        Self { has_tags: false, ..Self::new(text, false) }
    }

    /// Makes the record of a text that is an object.
    pub fn record(mut self, record: &mut MapBuilder) -> Result<&[u8]> {
        if !self.tokens.skip(b'{') {
            return Err(invalid("the value is not an object, so it has no fields"));
        }
        record.clear();
        self.object(1, record)?;
        self.tokens.end().map_err(not_json)?;
        Ok(record.finish().map_err(duplicate_key)?.as_record())
    }

    /// Gives `take` the value of the text, which is to be a field of a record.
    pub fn field(mut self, take: Take) -> Result<()> {
        self.value(1, take)?;
        self.tokens.end().map_err(not_json)
    }

    /// Gives `take` the next value, which lies inside `depth` objects and arrays.
    fn value(&mut self, depth: usize, take: Take) -> Result<()> {
        let first = self.tokens.peek();
        if first == Some(b'{')
            && self.has_tags
            && let Some(taken) = self.tagged(take)
        {
            taken
        } else if depth >= MAX_DEPTH && matches!(first, Some(b'{' | b'[')) {
            Err(invalid(format!("it nests more than {MAX_DEPTH} deep")))
        } else if self.tokens.skip(b'{') {
            let mut map = MapBuilder::new();
            self.object(depth + 1, &mut map)?;
            take(Value::Map(map.finish().map_err(duplicate_key)?))
        } else if self.tokens.skip(b'[') {
            let (mut list, mut has_more) = (ListBuilder::new(), !self.tokens.skip(b']'));
            while has_more {
                self.value(depth + 1, &mut |item| list.push(item))?;
                has_more = self.tokens.has_more(b']').map_err(not_json)?;
            }
            if self.arrays {
                lend_array(list.finish(), take)
            } else {
                take(Value::List(list.finish()))
            }
        } else {
            match self.tokens.scalar().map_err(not_json)? {
                quoted @ [b'"', ..] => take(Value::Text(&unquote(quoted)?)),
                b"null" => take(Value::Null),
                word @ (b"true" | b"false") => take(Value::Bool(word == b"true")),
                word => take(number(str::from_utf8(word).unwrap_or_default())?),
            }
        }
    }

    /// Reads what follows a `{`.
    fn object(&mut self, depth: usize, map: &mut MapBuilder) -> Result<()> {
        let mut inside = self.tokens;
        let is_wrapped = self.has_tags
            && matches!(inside.key(), Ok(br#""$map""#))
            && inside.peek() == Some(b'{')
            && {
                let mut after = inside;
                after.value(&mut Checker::default()).is_ok() && after.skip(b'}')
            };
        if is_wrapped {
            inside.skip(b'{');
            self.tokens = inside;
        }
        let mut has_more = !self.tokens.skip(b'}');
        while has_more {
            let name = unquote(self.tokens.key().map_err(not_json)?)?;
            self.value(depth, &mut |value| map.insert(&name, value))
                .map_err(|error| with_prefix(&format!("{name:.60}"), error))?;
            has_more = self.tokens.has_more(b'}').map_err(not_json)?;
        }
        if is_wrapped {
            self.tokens.skip(b'}');
        }
        Ok(())
    }

    /// Reads the next object if it spells bytes, a float or an array, and otherwise reads nothing.
    fn tagged(&mut self, take: Take) -> Option<Result<()>> {
        let mut tokens = self.tokens;
        let (name, shape, data): (Cow<str>, Vec<u64>, Vec<u8>);
        let value = match key_after(&mut tokens, b'{')? {
            br#""$bytes""# => {
                data = base64(&mut tokens)?;
                Value::Bytes(&data)
            }
            br#""$float""# => Value::Float(not_finite(&string(&mut tokens)?)?),
            br#""$array""# => {
                expect(&mut tokens, b"[")?;
                name = string(&mut tokens)?;
                expect(&mut tokens, b",")?;
                shape = serde_json::from_slice(tokens.value(&mut Checker::default()).ok()?).ok()?;
                expect(&mut tokens, b",")?;
                key_after(&mut tokens, b'{').filter(|key| key == br#""$bytes""#)?;
                data = base64(&mut tokens)?;
                expect(&mut tokens, b"}]")?;
                let dtype = Dtype::parse(name.trim_start_matches(['<', '|'])).ok()?;
                Value::Array(Array::new(dtype, &shape, &data).ok()?)
            }
            _ => return None,
        };
        expect(&mut tokens, b"}")?;
        self.tokens = tokens;
        Some(take(value))
    }
}

fn expect(tokens: &mut Tokens, marks: &[u8]) -> Option<()> {
    marks.iter().all(|&mark| tokens.skip(mark)).then_some(())
}

fn key_after<'a>(tokens: &mut Tokens<'a>, mark: u8) -> Option<&'a [u8]> {
    expect(tokens, &[mark]).and_then(|()| tokens.key().ok())
}

fn string<'a>(tokens: &mut Tokens<'a>) -> Option<Cow<'a, str>> {
    Tokens::unquote(tokens.scalar().ok()?)
}

fn base64(tokens: &mut Tokens) -> Option<Vec<u8>> {
    BASE64_STANDARD.decode(string(tokens)?.as_bytes()).ok()
}

fn unquote(token: &[u8]) -> Result<Cow<'_, str>> {
    Tokens::unquote(token).ok_or_else(|| match str::from_utf8(token) {
        Ok(_) => invalid("a string holds a lone surrogate, which UTF-8 cannot store"),
        Err(_) => invalid("a string is not UTF-8"),
    })
}

fn invalid(problem: impl Into<String>) -> Error {
    Error::new(ErrorKind::InvalidRecord, problem.into())
}

fn not_json(fault: SyntaxError) -> Error {
    invalid(format!("invalid JSON at byte {}: {}", fault.index, fault.problem))
}

fn with_prefix(prefix: &str, error: Error) -> Error {
    Error::new(error.kind(), format!("{prefix}: {error}"))
}

fn duplicate_key(error: Error) -> Error {
    with_prefix("duplicate key", error)
}

fn not_finite(word: &str) -> Option<f64> {
    word.parse().ok().filter(|_| matches!(word, "NaN" | "Infinity" | "-Infinity"))
}

/// The integer or the float that `word` spells. It is an error if 64 bits would lose some of it.
pub fn number(word: &str) -> Result<Value<'static>> {
    let range = i128::from(i64::MIN)..=i128::from(u64::MAX);
    let value = match word.bytes().any(|byte| matches!(byte, b'.' | b'e' | b'E')) {
        true => float(word).map(Value::Float),
        false => word.parse().ok().filter(|int| range.contains(int)).map(Value::Int),
    };
    value
        .or_else(|| not_finite(word).map(Value::Float))
        .ok_or_else(|| invalid(format!("the number {word:.60} does not fit 64 bits without loss")))
}

/// The float that `word` spells, unless that loses digits which printing a float cannot have made.
fn float(word: &str) -> Option<f64> {
    let float = word.parse::<f64>().ok().filter(|float| float.is_finite())?;
    // Some programs print a last digit that is not the nearest, so ordinary numbers need not match.
    let is_ordinary = float.is_normal() && float.abs() < MAX_EXACT as f64;
    if is_ordinary && word.len() <= FLOAT_DIGITS {
        return Some(float);
    }
    let digits = significant_digits(word);
    let is_kept = digits.is_empty()
        || (is_ordinary && digits.len() <= FLOAT_DIGITS)
        || digits == significant_digits(&format!("{float:e}"))
        // No float has more than 767 significant digits.
        || digits == significant_digits(&format!("{float:.*e}", digits.len().min(800) - 1));
    is_kept.then_some(float)
}

fn significant_digits(number: &str) -> String {
    let mantissa = number.split(['e', 'E']).next().unwrap_or_default();
    mantissa.trim_matches(['-', '0', '.']).replace('.', "")
}

/// Gives `take` an array if the list holds only numbers, or only arrays of one shape. Its type is
/// `i8`, or `f8` if any number is a float. A list that neither holds exactly stays a list.
fn lend_array(list: List, take: Take) -> Result<()> {
    let shape_of = |item: Value| match item {
        Value::Int(_) | Value::Float(_) => Some(Vec::new()),
        Value::Array(array) if matches!(array.dtype().name(), "i8" | "f8") => {
            Some(Vec::from_iter(array.shape()))
        }
        _ => None,
    };
    let Some(inner) = list.iter().next().and_then(shape_of) else { return take(Value::List(list)) };
    let has_floats = list.iter().any(|item| match item {
        Value::Array(array) => array.dtype().kind() == 'f',
        other => matches!(other, Value::Float(_)),
    });
    let int_bytes = |int: i64| match has_floats {
        true => (int.unsigned_abs() <= MAX_EXACT).then_some((int as f64).to_le_bytes()),
        false => Some(int.to_le_bytes()),
    };
    let (mut elements, mut count) = (Vec::<[u8; 8]>::new(), 0);
    for item in list.iter() {
        try_reserve(
            &mut elements,
            if let Value::Array(a) = item { a.data().len() / 8 } else { 1 },
        )?;
        let added = match item {
            _ if shape_of(item).as_ref() != Some(&inner) => None,
            Value::Int(int) => {
                i64::try_from(int).ok().and_then(int_bytes).map(|b| elements.push(b))
            }
            Value::Float(float) => {
                elements.push(float.to_le_bytes());
                Some(())
            }
            Value::Array(array) => array.data().as_chunks().0.iter().try_for_each(|&bytes| {
                let is_float = array.dtype().kind() == 'f';
                elements.push(if is_float { bytes } else { int_bytes(i64::from_le_bytes(bytes))? });
                Some(())
            }),
            _ => None,
        };
        if added.is_none() {
            return take(Value::List(list));
        }
        count += 1;
    }
    let dtype = Dtype::parse(if has_floats { "f8" } else { "i8" })?;
    let shape = [&[count], &inner[..]].concat();
    take(Value::Array(Array::new(dtype, &shape, elements.as_flattened())?))
}
