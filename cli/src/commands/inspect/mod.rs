//! `recshard inspect`: `facts` gathers what a dataset holds, and `render` lays it out as text.

mod args;
mod facts;
mod media;
mod render;

pub use self::args::Args;
use self::facts::Facts;
use super::dataset::reading;
use crate::console;
use crate::error::Result;

pub fn run(args: &Args) -> Result<()> {
    let (opened, steps) = (args.paths.location()?.open(&reading()), args.paths.view_steps());
    if let (Err(_), Some(steps), false) = (&opened, &steps, args.json) {
        // This shows which sources a view needs, even if it does not open.
        console::print(render::steps(steps))?;
    }
    let facts = Facts::gather(&opened?, steps, args)?;
    if args.json { console::print_json(&facts) } else { console::print(render::report(&facts)) }
}
