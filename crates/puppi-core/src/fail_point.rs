//! Named steps at which tests break an operation. Ordinary builds compile them to nothing.

use std::io;

/// Under test, `FAILPOINTS=name=return(kill)` ends the process here with no clean-up, and
/// `return(28)` fails the step with that OS error, which is a full disk.
#[inline]
pub fn step(_name: &str) -> io::Result<()> {
    fail::fail_point!(_name, |action: Option<String>| match action.and_then(|action| action.parse().ok()) {
        Some(code) => Err(io::Error::from_raw_os_error(code)),
        None => std::process::exit(137),
    });
    Ok(())
}

/// Arms the steps that `FAILPOINTS` names.
pub fn arm() {
    if fail::has_failpoints() {
        std::mem::forget(fail::FailScenario::setup());
    }
}
