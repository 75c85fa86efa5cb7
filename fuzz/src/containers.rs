//! Arrow files and streams, and ZIP archives.

use std::panic;
use std::sync::Once;

use recshard_convert::internal::{Source, read_source};
use recshard_convert::{Options, is_catching_panics};

use crate::parsers::{collect, parse};

/// libFuzzer's hook would abort even on those panics of the arrow crates that become errors.
pub(crate) fn allow_caught_panics() {
    static HOOK: Once = Once::new();
    HOOK.call_once(|| {
        let abort = panic::take_hook();
        panic::set_hook(Box::new(move |info| {
            if !is_catching_panics() {
                abort(info);
            }
        }));
    });
}

/// Also with `--arrays`.
pub fn arrow(bytes: &[u8]) {
    allow_caught_panics();
    parse("arrow", bytes);
    let mut options = Options::default();
    (options.format, options.arrays) = (Some("arrow".into()), true);
    collect(|sink| read_source(Source::new("x", bytes), &options, sink));
}

/// Every member is read as lines, whatever its name.
pub fn zip(bytes: &[u8]) {
    let mut options = Options::default();
    options.format = Some("lines".into());
    collect(|sink| read_source(Source::new("x", bytes), &options, sink));
}
