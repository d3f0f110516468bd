//! How many bits of security are demanded.

use std::env;

use openvm_stark_sdk::config::SECURITY_BITS_TARGET;

use crate::Error;

const VARIABLE: &str = "VORTICA_MIN_SECURITY_BITS";
/// What OpenVM's own parameters are made for, and the least that is accepted by default.
pub(crate) const STANDARD_SECURITY_BITS: u32 = SECURITY_BITS_TARGET as u32;

/// The least bits that are accepted: those that were `chosen`, or those of `VORTICA_MIN_SECURITY_BITS`, or 100.
pub fn min_security_bits(chosen: Option<u32>) -> Result<u32, Error> {
    let variable = env::var_os(VARIABLE).unwrap_or_default();
    match (chosen, variable.to_string_lossy().trim()) {
        (Some(bits), _) => Ok(bits),
        (None, "") => Ok(STANDARD_SECURITY_BITS),
        (None, text) => text
            .parse()
            .map_err(|_| Error::BadSecurityVariable(text.into())),
    }
}
