//! Keeps concats of concats shallow, so that a loop of `concat` makes a view that is quick to read.
//!
//! Putting all their parts into one list would take time for each part in every round of the loop.
//! They are arranged as a balanced tree (an AVL tree) of pairs instead, which shares all but a few
//! nodes with the tree of the round before. The records, the shard ranges and the chunks stay as
//! they are, and so does every order.

use super::Dataset;
use super::concat::Concat;
use crate::support::slice::Slice;

/// Parts that have the same records as `parts`, with the concats among them taken apart.
pub(super) fn rebalance(parts: &[Dataset]) -> Vec<Dataset> {
    let root = parts.iter().filter_map(trim).reduce(join);
    match root.as_ref().and_then(halves) {
        Some(halves) => halves.into(),
        None => {
            vec![root.unwrap_or_else(|| {
                Dataset::from_stored(parts[0].summary().first_dataset.clone(), None)
                    .narrow(Slice::of(0..0, 1))
            })]
        }
    }
}

/// The same records, as a tree of the parts that they lie in. `None` if there are no records.
fn trim(view: &Dataset) -> Option<Dataset> {
    match view.as_view::<Concat>() {
        _ if view.is_empty() => None,
        Some(concat) if view.slice.step == 1 && (!view.is_whole() || concat.parts.len() == 1) => {
            concat.parts_in(view.slice.range()).filter_map(|part| trim(&part)).reduce(join)
        }
        _ => Some(view.clone()),
    }
}

fn halves(view: &Dataset) -> Option<[Dataset; 2]> {
    let concat = view.as_view::<Concat>().filter(|_| view.is_whole())?;
    <&[Dataset; 2]>::try_from(&concat.parts[..]).ok().cloned()
}

/// How many levels of pairs the view has.
pub(super) fn height(view: &Dataset) -> usize {
    view.as_view::<Concat>().filter(|_| view.is_whole()).map_or(0, |concat| concat.height)
}

/// The halves of `view`, if that is more than `margin` levels higher than `other`.
fn halves_if_higher(view: &Dataset, other: &Dataset, margin: usize) -> Option<[Dataset; 2]> {
    (height(view) > height(other) + margin).then(|| halves(view))?
}

fn join(left: Dataset, right: Dataset) -> Dataset {
    if let Some([outer, inner]) = halves_if_higher(&left, &right, 1) {
        rotate(outer, join(inner, right))
    } else if let Some([inner, outer]) = halves_if_higher(&right, &left, 1) {
        rotate(join(left, inner), outer)
    } else {
        pair(left, right)
    }
}

/// A pair of two trees whose heights differ by two at most.
fn rotate(left: Dataset, right: Dataset) -> Dataset {
    if let Some([outer, inner]) = halves_if_higher(&left, &right, 1) {
        match halves_if_higher(&inner, &outer, 0) {
            Some([first, second]) => pair(pair(outer, first), pair(second, right)),
            None => pair(outer, pair(inner, right)),
        }
    } else if let Some([inner, outer]) = halves_if_higher(&right, &left, 1) {
        match halves_if_higher(&inner, &outer, 0) {
            Some([first, second]) => pair(pair(left, first), pair(second, outer)),
            None => pair(pair(left, inner), outer),
        }
    } else {
        pair(left, right)
    }
}

fn pair(left: Dataset, right: Dataset) -> Dataset {
    Concat::inner(vec![left, right], None)
}
