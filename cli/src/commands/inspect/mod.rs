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
    let facts = Facts::gather(&args.paths.location()?.open(&reading())?, args)?;
    if args.json { console::print_json(&facts) } else { console::print(render::report(&facts)) }
}
