//! How many bits of security a key gives, by the backend's own calculator.

use openvm_stark_backend::{
    StarkProtocolConfig, keygen::types::MultiStarkVerifyingKey, soundness::SoundnessCalculator,
};
use serde::{Deserialize, Serialize};

use super::Keys;
use crate::{
    Circuit, Error, ProofKind,
    calls::caught,
    circuits::ParamSet,
    config::{STANDARD_SECURITY_BITS, check_params},
};

/// The security of one circuit's key.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Strength {
    set: ParamSet,
    /// Rounded down.
    bits: u32,
    has_standard_params: bool,
}

impl Strength {
    pub fn of<SC: StarkProtocolConfig>(
        vk: &MultiStarkVerifyingKey<SC>,
        set: ParamSet,
    ) -> Result<Self, Error> {
        let params = &vk.inner.params;
        // The calculator asserts on some parameters, and would give others a meaningless figure.
        check_params(params).map_err(Error::BadParams)?;
        let bits =
            caught(|| Ok::<_, String>(SoundnessCalculator::calculate_from_vk(vk).total_bits));
        Ok(Self {
            set,
            // The cast makes 0 of a figure that is negative or no number.
            bits: bits.map_err(Error::BadParams)? as u32,
            has_standard_params: set.is_standard(params),
        })
    }

    /// The key's bits, unless they are below the `minimum`.
    ///
    /// The calculator's bound is cautious, and falls a little short of 100 for OpenVM's own parameters on a very
    /// large VM. Those always count as what they are made for.
    pub fn demand(self, minimum: u32) -> Result<u32, Error> {
        let Self { set, bits, .. } = self;
        if bits >= minimum || self.has_standard_params && minimum <= STANDARD_SECURITY_BITS {
            return Ok(bits);
        }
        let key = match set {
            ParamSet::App => "segments",
            ParamSet::Leaf => "aggregation's leaves",
            ParamSet::Internal => "aggregation's internal nodes",
            ParamSet::Hook => "deferrals' hooks",
            ParamSet::Root => "root proofs",
        };
        Err(Error::TooLittleSecurity { key, bits, minimum })
    }
}

impl Keys {
    /// The security of app proofs, in bits. It fails if that is below the config's minimum.
    pub fn app_security_bits(&self) -> Result<u32, Error> {
        self.strength(Circuit::App)?
            .demand(self.config.min_security_bits()?)
    }

    /// The security of aggregated proofs, which is that of the weakest key under them. It fails if that is below
    /// the config's minimum.
    pub fn stark_security_bits(&self) -> Result<u32, Error> {
        // A weak app key is refused before aggregation's keys are made.
        self.app_security_bits()?;
        weakest(&self.strengths()?, self.config.min_security_bits()?)
    }

    /// The security of root proofs. It fails if that is below the config's minimum.
    pub fn root_security_bits(&self) -> Result<u32, Error> {
        let under = self.stark_security_bits()?;
        let root = Strength::of(&self.root()?.get_vk(), ParamSet::Root)?;
        Ok(under.min(root.demand(self.config.min_security_bits()?)?))
    }

    /// The security of whatever can be proved under these keys, without making OpenVM's own keys for aggregation.
    /// It fails if that is below the config's minimum.
    pub fn security_bits(&self) -> Result<u32, Error> {
        if self.config.has_standard_aggregation() {
            return Ok(self.app_security_bits()?.min(STANDARD_SECURITY_BITS));
        }
        self.stark_security_bits()
    }

    pub(crate) fn strength(&self, circuit: Circuit) -> Result<Strength, Error> {
        Strength::of(&*self.verifying(circuit)?, circuit.param_set())
    }

    /// The strength of each circuit's key.
    pub(crate) fn strengths(&self) -> Result<Vec<Strength>, Error> {
        let circuits = self.circuits(ProofKind::Stark).iter();
        circuits.map(|&it| self.strength(it)).collect()
    }
}

/// The least bits among `keys`, unless one of them has fewer than the `minimum`.
pub(crate) fn weakest(keys: &[Strength], minimum: u32) -> Result<u32, Error> {
    keys.iter()
        .try_fold(u32::MAX, |least, key| Ok(least.min(key.demand(minimum)?)))
}
