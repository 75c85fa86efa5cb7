//! Turns Python's values into those of `fields`.

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyBytes, PyDict, PyFloat, PyInt, PyList, PyString, PyTuple};
use recshard::fields::{Array, Dtype, ListBuilder, MAX_DEPTH, MapBuilder, Value};

/// Why a value was not stored.
pub enum Refusal {
    Value {
        /// The names that lead to it, innermost first.
        path: Vec<String>,
        class: &'static str,
        problem: String,
    },
    /// An exception that says nothing about the value, such as one from a signal handler.
    Interruption(Box<PyErr>),
}

type Result<T = ()> = std::result::Result<T, Refusal>;

fn refuse(class: &'static str, problem: impl ToString) -> Refusal {
    Refusal::Value { path: Vec::new(), class, problem: problem.to_string() }
}

impl From<recshard::Error> for Refusal {
    fn from(error: recshard::Error) -> Self {
        refuse("RecordError", error)
    }
}

impl From<PyErr> for Refusal {
    fn from(error: PyErr) -> Self {
        // Looking at the error runs Python code, so a signal handler may raise here too.
        let judge = |py: Python| -> PyResult<Self> {
            let error = error.into_value(py).into_bound(py);
            let module = py.import("recshard._signals")?;
            if module.call_method1("is_interruption", (&error,))?.is_truthy()? {
                return Err(PyErr::from_value(error.into_any()));
            }
            let is_type = error.is_instance_of::<pyo3::exceptions::PyTypeError>();
            let problem = error.str()?.to_string_lossy().into_owned();
            Ok(refuse(if is_type { "RecordTypeError" } else { "RecordError" }, problem))
        };
        Python::attach(judge).unwrap_or_else(|error| Self::Interruption(error.into()))
    }
}

/// The value of an integer of 64 bits, signed or not.
#[inline]
pub fn integer(object: &Bound<PyAny>) -> Option<i128> {
    let signed = object.extract::<i64>().map(i128::from);
    signed.or_else(|_| object.extract::<u64>().map(i128::from)).ok()
}

/// `depth` counts the maps and lists around the entries, `dict` included.
pub fn insert_all(dict: &Bound<PyDict>, out: &mut MapBuilder, depth: usize) -> Result {
    // A list of the items, since converting one can run code that changes the dict.
    for item in dict.items() {
        let (key, value): (Bound<PyAny>, Bound<PyAny>) = item.extract()?;
        let Ok(name) = key.cast::<PyString>() else {
            return Err(refuse(
                "RecordTypeError",
                format_args!("the key {} is no str; make it one", key.repr()?.to_string_lossy()),
            ));
        };
        let name = name.to_str()?;
        lend(&value, depth, &mut |value| out.insert(name, value)).map_err(|mut refusal| {
            if let Refusal::Value { path, .. } = &mut refusal {
                path.push(name.into());
            }
            refusal
        })?;
    }
    Ok(())
}

fn lend(
    object: &Bound<PyAny>,
    depth: usize,
    take: &mut dyn FnMut(Value) -> recshard::Result<()>,
) -> Result {
    static SIMPLIFY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
    if depth > MAX_DEPTH {
        return Err(refuse(
            "RecordError",
            format_args!("lists and dicts may nest at most {MAX_DEPTH} deep"),
        ));
    }
    if object.is_none() {
        take(Value::Null)?;
    } else if let Ok(truth) = object.cast::<PyBool>() {
        take(Value::Bool(truth.is_true()))?;
    } else if object.is_instance_of::<PyInt>() {
        let problem = "the integer does not fit 64 bits; store it as text";
        take(Value::Int(integer(object).ok_or_else(|| refuse("RecordError", problem))?))?;
    } else if let Ok(float) = object.cast::<PyFloat>() {
        take(Value::Float(float.value()))?;
    } else if let Ok(text) = object.cast::<PyString>() {
        take(Value::Text(text.to_str()?))?;
    } else if let Ok(bytes) = object.cast::<PyBytes>() {
        take(Value::Bytes(bytes.as_bytes()))?;
    } else if let Ok(dict) = object.cast::<PyDict>() {
        let mut map = MapBuilder::new();
        insert_all(dict, &mut map, depth + 1)?;
        take(Value::Map(map.finish()?))?;
    } else if object.is_instance_of::<PyList>() || object.is_instance_of::<PyTuple>() {
        let mut list = ListBuilder::new();
        for item in object.try_iter()? {
            lend(&item?, depth + 1, &mut |item| list.push(item))?;
        }
        take(Value::List(list.finish()))?;
    } else {
        let simple =
            SIMPLIFY.import(object.py(), "recshard._values", "simplify")?.call1((object,))?;
        if !simple.is_instance_of::<PyTuple>() {
            return lend(&simple, depth, take);
        }
        let (dtype, shape, data): (String, Vec<u64>, Bound<PyBytes>) = simple.extract()?;
        take(Value::Array(Array::new(Dtype::parse(&dtype)?, &shape, data.as_bytes())?))?;
    }
    Ok(())
}
