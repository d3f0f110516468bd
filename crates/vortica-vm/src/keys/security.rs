//! How many bits of security a key gives, by the backend's own calculator, and how many are demanded.

use std::env;

use openvm_sdk::config::AggregationSystemParams;
use openvm_stark_backend::{keygen::types::MultiStarkVerifyingKey, soundness::SoundnessCalculator};
use openvm_stark_sdk::config::SECURITY_BITS_TARGET;
use serde::{Deserialize, Serialize};
use vortica_runtime::{FIRST_RECURSIVE, LEAF};

use super::Keys;
use crate::{
    Error, SC,
    config::{check_params, is_standard_for_app},
    error::caught,
};

const VARIABLE: &str = "VORTICA_MIN_SECURITY_BITS";
/// What OpenVM's own parameters are made for, and the least that is accepted by default.
const STANDARD_SECURITY_BITS: u32 = SECURITY_BITS_TARGET as u32;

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

/// The security of the key for one level of the tree.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Strength {
    level: usize,
    /// Rounded down.
    bits: u32,
    has_standard_params: bool,
}

impl Strength {
    pub fn of(vk: &MultiStarkVerifyingKey<SC>, level: usize) -> Result<Self, Error> {
        let params = &vk.inner.params;
        // The calculator asserts on some parameters, and would give others a meaningless figure.
        check_params(params).map_err(Error::BadParams)?;
        let bits =
            caught(|| Ok::<_, String>(SoundnessCalculator::calculate_from_vk(vk).total_bits));
        let standard = AggregationSystemParams::default();
        Ok(Self {
            level,
            // The cast makes 0 of a figure that is negative or no number.
            bits: bits.map_err(Error::BadParams)? as u32,
            has_standard_params: match level {
                0 => is_standard_for_app(params),
                LEAF => *params == standard.leaf,
                _ => *params == standard.internal,
            },
        })
    }

    /// The key's bits, unless they are below the `minimum`.
    ///
    /// The calculator's bound is cautious, and falls a little short of 100 for OpenVM's own parameters on a very
    /// large VM. Those always count as what they are made for.
    pub fn demand(self, minimum: u32) -> Result<u32, Error> {
        let Self { level, bits, .. } = self;
        if bits >= minimum || self.has_standard_params && minimum <= STANDARD_SECURITY_BITS {
            return Ok(bits);
        }
        let key = match level {
            0 => "segments",
            LEAF => "aggregation's leaves",
            _ => "aggregation's internal nodes",
        };
        Err(Error::TooLittleSecurity { key, bits, minimum })
    }
}

impl Keys {
    /// The security of app proofs, in bits. It fails if that is below the config's minimum.
    pub fn app_security_bits(&self) -> Result<u32, Error> {
        self.strength(0)?.demand(self.config.min_security_bits()?)
    }

    /// The security of aggregated proofs, which is that of the weakest key under them. It fails if that is below
    /// the config's minimum.
    pub fn stark_security_bits(&self) -> Result<u32, Error> {
        // A weak app key is refused before aggregation's keys are made.
        self.app_security_bits()?;
        weakest(&self.strengths()?, self.config.min_security_bits()?)
    }

    /// The security of whatever can be proved under these keys, without making OpenVM's own keys for aggregation.
    /// It fails if that is below the config's minimum.
    pub fn security_bits(&self) -> Result<u32, Error> {
        if self.config.has_standard_aggregation() {
            return Ok(self.app_security_bits()?.min(STANDARD_SECURITY_BITS));
        }
        self.stark_security_bits()
    }

    pub(crate) fn strength(&self, level: usize) -> Result<Strength, Error> {
        Strength::of(self.verifying(level)?, level)
    }

    /// The strength of each level's key, from the segments up.
    pub(crate) fn strengths(&self) -> Result<Vec<Strength>, Error> {
        (0..=FIRST_RECURSIVE)
            .map(|level| self.strength(level))
            .collect()
    }
}

/// The least bits among `keys`, unless one of them has fewer than the `minimum`.
pub(crate) fn weakest(keys: &[Strength], minimum: u32) -> Result<u32, Error> {
    (keys.iter()).try_fold(u32::MAX, |least, key| Ok(least.min(key.demand(minimum)?)))
}
