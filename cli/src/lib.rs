//! The `recshard` command, as a library so that other programs can carry it.

mod commands;
mod console;
mod error;
mod interrupt;
mod text;

use std::ffi::OsString;

use clap::Parser;

use error::Error;

/// Runs the command line `args`, whose first item is the program's name, and returns the exit
/// status.
///
/// This is meant to be all that a process does: `convert` installs handlers for SIGINT and SIGTERM
/// and a panic hook, which stay in place, and the other commands count on those signals ending the
/// process.
pub fn run(args: impl IntoIterator<Item = OsString>) -> u8 {
    let outcome = match commands::Cli::try_parse_from(args) {
        Ok(cli) => cli.run(),
        Err(usage) if usage.use_stderr() => {
            // If standard error is closed, there is nowhere to complain.
            let _ = usage.print();
            return 2;
        }
        Err(help) => help.print().map_err(Error::writing_stdout),
    };
    match outcome {
        Ok(()) | Err(Error::OutputClosed) => 0,
        Err(error @ Error::Differs) => error.status(),
        Err(error @ Error::Incomplete(_)) => {
            console::say(format_args!("warning: {error}"));
            error.status()
        }
        Err(error) => {
            console::say(format_args!("error: {error}"));
            error.status()
        }
    }
}
