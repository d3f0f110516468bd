//! Calling OpenVM's code, which reports some bad input by panicking.

use std::{
    fmt::Display,
    panic::{AssertUnwindSafe, catch_unwind},
};

use vortica_runtime::{describe_panic, is_exhaustion};

use super::Error;

pub(crate) fn one_line(text: &str) -> String {
    text.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Runs OpenVM's code, which may panic on bad input, and gives either kind of failure as text.
/// Whatever `step` changed is not to be used after a failure.
pub(crate) fn caught<T, E: Display>(step: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => result.map_err(|error| one_line(&error.to_string())),
        Err(payload) => Err(describe_panic(&*payload)),
    }
}

/// [`caught`], for a failure that is best described as "cannot `action`".
pub(crate) fn attempt<T, E: Display>(
    action: &'static str,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T, Error> {
    let cause = match catch_unwind(AssertUnwindSafe(step)) {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => one_line(&error.to_string()),
        Err(payload) if is_exhaustion(&*payload) => return Err(Error::OutOfHostMemory(action)),
        Err(payload) => describe_panic(&*payload),
    };
    Err(Error::OpenVm { action, cause })
}

/// [`attempt`], for a step that fails only by panicking or whose result needs a closer look.
pub(crate) fn guard<T>(action: &'static str, step: impl FnOnce() -> T) -> Result<T, Error> {
    attempt(action, || Ok::<_, std::convert::Infallible>(step()))
}
