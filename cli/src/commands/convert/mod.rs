//! `recshard convert`: its flags, its progress bars and its summary. The work is done by the
//! `recshard-convert` crate.

mod args;
mod report;

use indicatif::ProgressBar;
use recshard_convert::{Conversion, Event, Stage, is_catching_panics, preview};

pub use self::args::Args;
use crate::error::{Error, Result};
use crate::{console, interrupt};

pub fn run(args: &Args) -> Result<()> {
    let mut options = args.options()?;
    options.cancel = interrupt::cancel();
    let print_panic = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        if !is_catching_panics() {
            print_panic(panic);
        }
    }));
    let Some(output) = args.output.as_ref().filter(|_| !args.dry_run) else {
        return console::print(preview(&args.inputs, &options)?.to_string());
    };
    let conversion = Conversion::plan(&args.inputs, output, &options)?;
    // Until here there is nothing to clean up, so a signal may simply end the process.
    interrupt::catch().map_err(Error::Io)?;
    let mut bar = ProgressBar::hidden();
    let mut has_warned = false;
    let warned = &mut has_warned;
    let outcome = conversion.run(move |event| match event {
        Event::Started { stage, total } if !args.quiet => {
            bar = console::progress(label(stage), total)
        }
        Event::Progress(done) => bar.set_position(done),
        Event::Finished => bar = ProgressBar::hidden(),
        Event::Warning(warning) => {
            *warned = true;
            bar.suspend(|| console::say(format_args!("warning: {warning}")));
        }
        Event::MoreWarnings => bar.suspend(|| console::say("further warnings are left out")),
        Event::SkippedRow(error) => bar.suspend(|| console::say(format_args!("skipped: {error}"))),
        _ => {}
    })?;
    report::summarize(&outcome, args, has_warned)
}

fn label(stage: Stage) -> &'static str {
    match stage {
        Stage::Hashing => "Hashing",
        Stage::Surveying => "Surveying",
        Stage::Counting => "Counting",
        Stage::Sharding => "Sharding",
        Stage::Protecting => "Protecting",
        _ => "Converting",
    }
}
