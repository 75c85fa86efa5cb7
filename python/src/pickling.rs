//! Pickles a dataset as the way that it was made, and makes it again.

use std::collections::HashMap;
use std::ptr;

use pyo3::prelude::*;
use pyo3::types::PyTuple;
use recshard::View;

use crate::dataset::Dataset;
use crate::decode;
use crate::errors::{self, Result};
use crate::origin::{Call, Origin, Parent, Step};
use crate::source::{Description, Source};

/// The first record, the step and the length of a slice.
pub type Bounds = (u64, i64, u64);

/// The name of a function or a method, the parents, and a method's other arguments.
type PickledStep<'py> = (String, Vec<PickledParent<'py>>, Option<Bound<'py, PyTuple>>);

#[derive(FromPyObject, IntoPyObject)]
pub enum PickledParent<'py> {
    Object(Bound<'py, Dataset>),
    /// A slice of what the step at this place made.
    Made(usize, Bounds),
}

pub fn bounds_of(view: &View) -> Bounds {
    let first = view.number(0).unwrap_or(0);
    (first, view.number(1).map_or(1, |second| second.wrapping_sub(first) as i64), view.len())
}

/// The `len` records of `view` that are `step` apart, from its record `first` on.
pub fn slice_of(view: &View, first: u64, step: i64, len: u64) -> recshard::Result<View> {
    let Some(steps) = len.checked_sub(1) else { return view.slice(..0) };
    let last = first.wrapping_add_signed(step.wrapping_mul(steps as i64));
    view.slice(first.min(last)..=first.max(last))?.step_by(step)
}

pub fn reduce<'py>(py: Python<'py>, dataset: &Dataset) -> PyResult<Bound<'py, PyTuple>> {
    let Dataset { source, view } = dataset;
    let (native, bounds @ (first, step, len)) = (py.import("recshard._native")?, bounds_of(view));
    match &*source.origin {
        Origin::Opened(description) => {
            let arguments =
                (description.clone(), source.view.identity().to_string(), first, step, len);
            (native.getattr("reopen")?, arguments).into_pyobject(py)
        }
        Origin::Derived(last) => {
            (native.getattr("rederive")?, (list_steps(py, last)?, bounds)).into_pyobject(py)
        }
    }
}

/// The steps as a flat list, since pickle would recurse into nested ones.
fn list_steps<'py>(py: Python<'py>, last: &Step) -> PyResult<Vec<PickledStep<'py>>> {
    let (mut places, mut listed) = (HashMap::new(), Vec::new());
    for step in last.with_ancestors() {
        let parents = step.parents.iter().map(|parent| match parent {
            Parent::Object(dataset) => PickledParent::Object(dataset.bind(py).clone()),
            Parent::Deep(_, bounds) => {
                PickledParent::Made(places[&parent.step().map(ptr::from_ref)], *bounds)
            }
        });
        let (name, arguments) = match &step.call {
            Call::Function(name) => (*name, None),
            Call::Method(name, arguments) => (*name, Some(arguments.bind(py).clone())),
            Call::Select(indices) => {
                let shape = [indices.len() as u64];
                let indices = decode::array(py, "i8", &shape, bytemuck::cast_slice(indices))?;
                ("select", Some(PyTuple::new(py, [indices])?))
            }
        };
        listed.push((name.into(), parents.collect(), arguments));
        places.insert(Some(ptr::from_ref(step)), listed.len() - 1);
    }
    Ok(listed)
}

/// Opens a pickled dataset.
#[pyfunction]
pub fn reopen(
    py: Python,
    description: Description,
    identity: &str,
    first: u64,
    step: i64,
    len: u64,
) -> Result<Dataset> {
    let source = Source::open(py, description)?;
    if source.view.identity().to_string() != identity {
        let problem = "was replaced or changed since it was pickled; open it again";
        return Err(errors::new("ChangedError", format_args!("{}: {problem}", source.name())));
    }
    Ok(Dataset { view: slice_of(&source.view, first, step, len)?, source: source.into() })
}

/// Makes a pickled view again: the slice `bounds` of what the last of `steps` makes.
#[pyfunction]
pub fn rederive<'py>(
    py: Python<'py>,
    steps: Vec<PickledStep<'py>>,
    bounds: Bounds,
) -> Result<Dataset> {
    // A view is freed after the last step that needs it.
    let mut last_uses = HashMap::new();
    for (at, (_, parents, _)) in steps.iter().enumerate() {
        for parent in parents {
            if let PickledParent::Made(place, _) = parent {
                last_uses.insert(*place, at);
            }
        }
    }
    let slice = |made: &HashMap<usize, Dataset>, place, (first, step, len): Bounds| {
        let whole = made.get(&place).ok_or_else(|| errors::argument("the pickle is of no view"))?;
        Result::Ok(Dataset { view: slice_of(&whole.view, first, step, len)?, ..whole.clone() })
    };
    let mut made = HashMap::new();
    for (at, (name, pickled, arguments)) in steps.iter().enumerate() {
        let mut parents = Vec::new();
        for parent in pickled {
            parents.push(match *parent {
                PickledParent::Object(ref dataset) => dataset.clone(),
                PickledParent::Made(place, bounds) => Bound::new(py, slice(&made, place, bounds)?)?,
            });
        }
        for parent in pickled {
            if let PickledParent::Made(place, _) = parent
                && last_uses[place] == at
            {
                made.remove(place);
            }
        }
        let view = match (arguments, &parents[..]) {
            (Some(arguments), [parent]) => parent.call_method1(name, arguments)?,
            _ => py.import("recshard._native")?.call_method1(name, (parents,))?,
        };
        made.insert(at, view.cast_into::<Dataset>().map_err(PyErr::from)?.get().clone());
    }
    slice(&made, steps.len().wrapping_sub(1), bounds)
}
