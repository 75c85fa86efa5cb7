use std::process::ExitCode;

fn main() -> ExitCode {
    recshard_cli::run(std::env::args_os()).into()
}
