//! Calling OpenVM's code, which reports some bad input by panicking. Whatever a call has changed is not to be used
//! after a failure.

use std::fmt::Display;

use vortica_failure::{catch_panic, one_line};

use crate::{Error, Step};

/// Gives an error or a panic of `call` as text.
pub fn caught<T, E: Display>(call: impl FnOnce() -> Result<T, E>) -> Result<T, String> {
    let result = catch_panic(call).map_err(|panic| panic.to_string())?;
    result.map_err(|error| one_line(&error.to_string()))
}

/// Gives an error or a panic of `call` as the failure of `step`.
pub fn attempt<T, E: Display>(step: Step, call: impl FnOnce() -> Result<T, E>) -> Result<T, Error> {
    guard(step, call)?.map_err(|error| Error::OpenVm {
        step,
        cause: one_line(&error.to_string()),
    })
}

/// Gives a panic of `call` as the failure of `step`.
pub fn guard<T>(step: Step, call: impl FnOnce() -> T) -> Result<T, Error> {
    catch_panic(call).map_err(|panic| {
        if panic.is_exhaustion {
            return Error::OutOfHostMemory;
        }
        let cause = panic.to_string();
        Error::OpenVm { step, cause }
    })
}
