//! Reads the arguments `features`, `labels`, `dtype` and `pad`, and hands arrays over in their form.

use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyList, PyMapping, PyString};
use recshard::{BatchOptions, Columns, FieldDecoder, Number, Tensor};
use recshard_media::ImageField;

use crate::errors::{self, Result};
use crate::images::{is_image_field, read_image_field};
use crate::{decode, encode};

const CHOICES: &str =
    "give a column's name, a list of names, an ImageField, a list of those, or a dict of any";

/// The arrays that a batch has, and how they are handed over.
pub struct Choices {
    /// One for the features, and then one for any labels.
    forms: Vec<Form>,
    /// In the order in which the forms have them.
    arrays: Vec<Array>,
    images: ImageForm,
}

/// How decoded images are handed over.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ImageForm {
    /// As NumPy arrays that are finished.
    Arrays,
    /// As `Images`, for a loader to cast and to turn.
    ForHost,
    /// As `Images` of bytes, which a loader also normalizes once they are on its device.
    ForDevice,
}

enum Form {
    Array,
    List(usize),
    Dict(Vec<(String, Form)>),
}

struct Array {
    columns: Columns,
    /// The library's field and Python's, if the one column is decoded and not stacked.
    image: Option<(ImageField, Py<PyAny>)>,
    /// Its key, if it is in a dict.
    output: Option<String>,
    is_label: bool,
    /// A type that only Python can cast to, such as a complex or a big-endian one.
    python_dtype: Option<Py<PyAny>>,
    /// Whether it gets that type even if it has no floats.
    casts_integers: bool,
}

impl Choices {
    pub fn read(
        features: &Bound<PyAny>,
        labels: Option<&Bound<PyAny>>,
        dtype: Option<&Bound<PyAny>>,
        pad: Option<&Bound<PyAny>>,
        images: ImageForm,
    ) -> Result<Self> {
        let mut choices = Self { forms: Vec::new(), arrays: Vec::new(), images };
        choices.add(features, false)?;
        labels.into_iter().try_for_each(|labels| choices.add(labels, true))?;
        dtype.into_iter().try_for_each(|dtype| choices.set_dtype(dtype))?;
        pad.into_iter().try_for_each(|pad| choices.set_pad(pad))?;
        Ok(choices)
    }

    /// `options` with these arrays.
    pub fn apply(&self, options: BatchOptions) -> BatchOptions {
        self.arrays.iter().fold(options, |options, array| match &array.image {
            Some((field, _)) => options.decode(field.clone()),
            None => options.tensor(array.columns.clone()),
        })
    }

    fn add(&mut self, value: &Bound<PyAny>, is_label: bool) -> Result<()> {
        let form = match value.cast::<PyMapping>() {
            Ok(dict) => {
                let (argument, mut entries) =
                    (if is_label { "labels" } else { "features" }, Vec::new());
                for key in keys_of(argument, dict)? {
                    let form = self.add_arrays(&dict.get_item(&key)?, Some(&key), is_label)?;
                    entries.push((key, form));
                }
                if entries.is_empty() {
                    return Err(errors::argument(format_args!("{argument} is an empty dict")));
                }
                Form::Dict(entries)
            }
            Err(_) => self.add_arrays(value, None, is_label)?,
        };
        self.forms.push(form);
        Ok(())
    }

    fn add_arrays(
        &mut self,
        value: &Bound<PyAny>,
        output: Option<&str>,
        is_label: bool,
    ) -> Result<Form> {
        if self.add_array(value, output, is_label)? {
            return Ok(Form::Array);
        }
        let mut count = 0;
        for item in value.try_iter()? {
            if !self.add_array(&item?, output, is_label)? {
                return Err(errors::argument(CHOICES));
            }
            count += 1;
        }
        Ok(Form::List(count))
    }

    /// Returns `false` if `value` is a list of several arrays.
    fn add_array(
        &mut self,
        value: &Bound<PyAny>,
        output: Option<&str>,
        is_label: bool,
    ) -> Result<bool> {
        let (columns, image) = if is_image_field(value)? {
            let field = read_image_field(value, self.images != ImageForm::ForDevice)?;
            (Columns::field(field.field()), Some((field, value.clone().unbind())))
        } else {
            let Some(columns) = read_columns(value)? else { return Ok(false) };
            (columns, None)
        };
        let (output, casts_integers) = (output.map(String::from), !is_label);
        self.arrays.push(Array {
            columns,
            image,
            output,
            is_label,
            python_dtype: None,
            casts_integers,
        });
        Ok(true)
    }

    /// `dtype` is a type, or a dict with one for some outputs or fields.
    fn set_dtype(&mut self, dtype: &Bound<PyAny>) -> Result<()> {
        let Ok(by_name) = dtype.cast::<PyMapping>() else {
            return self.arrays.iter_mut().try_for_each(|array| array.cast(dtype, !array.is_label));
        };
        let keys = self.checked_keys("dtype", by_name)?;
        for array in &mut self.arrays {
            let mut dtypes = Vec::new();
            for field in array.columns.names() {
                dtypes.extend(array.key_of(field, &keys).map(|k| by_name.get_item(k)).transpose()?);
            }
            let Some(first) = dtypes.first() else { continue };
            let mut is_one = dtypes.len() == array.columns.names().len();
            for other in &dtypes {
                is_one &= other.eq(first)?;
            }
            if !is_one {
                return Err(errors::argument(format_args!(
                    "the matrix of {:?} has one type, so dtype must give the same to all its fields",
                    array.columns.names()
                )));
            }
            array.cast(first, true)?;
        }
        Ok(())
    }

    /// `pad` is a number, or a dict with one for some outputs or fields.
    fn set_pad(&mut self, pad: &Bound<PyAny>) -> Result<()> {
        let Ok(by_name) = pad.cast::<PyMapping>() else {
            let number = read_number(pad)?;
            for array in &mut self.arrays {
                array.change(|columns| columns.pad(number));
            }
            return Ok(());
        };
        let keys = self.checked_keys("pad", by_name)?;
        for array in &mut self.arrays {
            for field in array.columns.names().to_vec() {
                if let Some(key) = array.key_of(&field, &keys) {
                    let number = read_number(&by_name.get_item(key)?)?;
                    array.change(|columns| columns.pad_field(&field, number));
                }
            }
        }
        Ok(())
    }

    /// The keys of `dict`, each of which must name an output or a field, and leave no doubt which.
    fn checked_keys(&self, argument: &str, dict: &Bound<PyMapping>) -> Result<Vec<String>> {
        let keys = keys_of(argument, dict)?;
        let is_field = |key: &String| self.arrays.iter().any(|array| array.reads(key));
        // Such a key is the output of one field, and also the name of another.
        let has_two_meanings = |key: &String| {
            is_field(key) && self.arrays.iter().any(|one| one.is_named(key) && !one.reads(key))
        };
        let has_own_key =
            |array: &Array| keys.iter().any(|key| array.is_named(key) && !has_two_meanings(key));
        for key in &keys {
            if !is_field(key) && !self.arrays.iter().any(|array| array.is_named(key)) {
                return Err(errors::argument(format_args!(
                    "{argument} has the key {key:?}, which is no output or field of features or labels"
                )));
            } else if has_two_meanings(key)
                && !self.arrays.iter().filter(|array| array.reads(key)).all(has_own_key)
            {
                return Err(errors::argument(format_args!(
                    "{argument} has the key {key:?}, which is both an output and the field of \
                     another output; give that other output a key of its own, or rename one"
                )));
            }
        }
        Ok(keys)
    }

    /// The features, and then the labels if there are any.
    pub fn to_python<'py>(
        &self,
        py: Python<'py>,
        tensors: Vec<Tensor>,
    ) -> Result<Vec<Bound<'py, PyAny>>> {
        let mut arrays = Vec::new();
        for (array, tensor) in self.arrays.iter().zip(tensors) {
            let is_cast = array.casts_integers || tensor.dtype().starts_with('f');
            let mut value = decode::tensor(py, tensor)?;
            if let Some((_, field)) = &array.image {
                let class = py.import("recshard._images")?.getattr("Images")?;
                value = class.call1((value, field, &array.python_dtype))?;
                if self.images == ImageForm::Arrays {
                    value = value.call_method0("to_array")?;
                }
            } else if let Some(dtype) = array.python_dtype.as_ref().filter(|_| is_cast) {
                value = py.import("recshard._values")?.call_method1("cast", (value, dtype))?;
            }
            arrays.push(value);
        }
        let mut arrays = arrays.into_iter();
        self.forms.iter().map(|form| form.fill(py, &mut arrays)).collect()
    }
}

impl Form {
    fn fill<'py>(
        &self,
        py: Python<'py>,
        arrays: &mut std::vec::IntoIter<Bound<'py, PyAny>>,
    ) -> Result<Bound<'py, PyAny>> {
        Ok(match self {
            Self::Array => arrays.next().expect("a batch has all its arrays"),
            Self::List(count) => PyList::new(py, arrays.by_ref().take(*count))?.into_any(),
            Self::Dict(entries) => {
                let dict = PyDict::new(py);
                for (key, form) in entries {
                    dict.set_item(key, form.fill(py, arrays)?)?;
                }
                dict.into_any()
            }
        })
    }
}

impl Array {
    fn is_named(&self, key: &String) -> bool {
        self.output.as_ref() == Some(key)
    }

    fn reads(&self, field: &String) -> bool {
        self.columns.names().contains(field)
    }

    /// The one of `keys` that applies to its `field`. That of its output goes before the field's.
    fn key_of<'a>(&self, field: &String, keys: &'a [String]) -> Option<&'a String> {
        keys.iter().find(|key| self.is_named(key)).or_else(|| keys.iter().find(|key| *key == field))
    }

    fn change(&mut self, change: impl FnOnce(Columns) -> Columns) {
        self.columns = change(std::mem::replace(&mut self.columns, Columns::field("")));
    }

    fn cast(&mut self, dtype: &Bound<PyAny>, casts_integers: bool) -> Result<()> {
        if let Some((_, field)) = &self.image {
            let module = dtype.py().import("recshard._values")?;
            let planned = module.call_method1("plan_image_cast", (field, dtype, casts_integers))?;
            self.python_dtype = (!planned.is_none()).then(|| planned.unbind());
            return Ok(());
        }
        let plan = dtype.py().import("recshard._values")?.call_method1("plan_cast", (dtype,))?;
        let (name, python_dtype): (Option<String>, _) = plan.extract()?;
        (self.python_dtype, self.casts_integers) = (python_dtype, casts_integers);
        match name {
            Some(name) if casts_integers => self.change(|columns| columns.dtype(name)),
            Some(name) => self.change(|columns| columns.float_dtype(name)),
            None => {}
        }
        Ok(())
    }
}

fn keys_of(argument: &str, dict: &Bound<PyMapping>) -> Result<Vec<String>> {
    let refusal = |key| errors::argument(format_args!("{argument} has the key {key}, not a name"));
    dict.keys()?.iter().map(|key| key.extract().map_err(|_| refusal(key.clone()))).collect()
}

/// A name or a list of names, and `None` for a list of anything else.
fn read_columns(value: &Bound<PyAny>) -> PyResult<Option<Columns>> {
    if let Ok(name) = value.cast::<PyString>() {
        return Ok(Some(Columns::field(name.to_str()?)));
    } else if !value.hasattr("__getitem__")? || value.cast::<PyMapping>().is_ok() {
        return Err(PyTypeError::new_err(CHOICES));
    }
    let mut names = Vec::new();
    for item in value.try_iter()? {
        let Ok(name) = item?.cast_into::<PyString>() else { return Ok(None) };
        names.push(name.to_str()?.to_owned());
    }
    Ok(Some(Columns::matrix(names)))
}

/// An integer stays one, since a float would round a large one.
fn read_number(value: &Bound<PyAny>) -> PyResult<Number> {
    encode::integer(value)
        .map_or_else(|| value.extract().map(Number::Float), |int| Ok(Number::Int(int)))
}

/// Raises a RecordError if a padded array of this shape would need too much memory.
#[pyfunction]
pub fn check_padded_size(shape: Vec<u64>, element_size: u64) -> Result<()> {
    Ok(recshard::internal::check_padded_size(&shape, element_size)?)
}
