//! What differs between the versions of `openvm-stark-backend`. A commit's version number does not tell
//! which form it has, so the compiler chooses by the types. It serves the drop-in too, and is unstable.

use openvm_stark_backend::{StarkProtocolConfig, memory_metering::ProvingMemoryConfig};

/// The model by which OpenVM cuts segments. That of 2.0.0 knows only of the codeword.
pub fn memory_model<SC: StarkProtocolConfig>(
    config: &SC,
    keeps_stacked_matrix: bool,
    keeps_codeword: bool,
    zerocheck_saves_memory: bool,
) -> ProvingMemoryConfig {
    let flags = [keeps_stacked_matrix, keeps_codeword, zerocheck_saves_memory];
    ProvingMemoryConfig::from_protocol_config::<SC>.make(config, flags)
}

/// `ProvingMemoryConfig::from_protocol_config`, in the version in which it takes so many flags.
trait MakeModel<SC, const FLAGS: usize> {
    fn make(self, config: &SC, flags: [bool; 3]) -> ProvingMemoryConfig;
}

impl<SC, T: Fn(&SC, bool) -> ProvingMemoryConfig> MakeModel<SC, 1> for T {
    fn make(self, config: &SC, [_, codeword, _]: [bool; 3]) -> ProvingMemoryConfig {
        self(config, codeword)
    }
}

impl<SC, T: Fn(&SC, bool, bool, bool) -> ProvingMemoryConfig> MakeModel<SC, 3> for T {
    fn make(self, config: &SC, [stacked, codeword, zerocheck]: [bool; 3]) -> ProvingMemoryConfig {
        self(config, stacked, codeword, zerocheck)
    }
}
