//! The AIRs of a config's segments, and which of them has the rows of each instruction.
//!
//! Other code takes an AIR's number from here, where it is found once by its name in the key.

use std::sync::Arc;

use itertools::Itertools;
use openvm_circuit::arch::{SystemConfig, VmCircuitConfig, VmExecutionConfig};
use openvm_circuit_primitives::range_tuple::RangeTupleCheckerAir;
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{AirRef, keygen::types::MultiStarkProvingKey};
use vortica_executor::{Curve, Isa, opcode};

use crate::{Error, F, Program, SC, Step, calls::attempt, guest::Phantoms};

const PROGRAM: &str = "ProgramAir";
const BOUNDARY: &str = "PersistentBoundaryAir";
const MERKLE: &str = "MemoryMerkleAir";
const POSEIDON2: &str = "Poseidon2PeripheryAir";
/// For the opcode of each hash, the AIR that proves its rounds, and for a deferral's, that of its permutations.
const ROUNDS: [(u32, &str); 5] = [
    (opcode::KECCAK_F, "KeccakfPermAir"),
    (opcode::SHA256, "Sha2BlockHasherVmAir<Sha256"),
    (opcode::SHA512, "Sha2BlockHasherVmAir<Sha512"),
    (opcode::DEFERRAL_CALL, "DeferralPoseidon2Air"),
    (opcode::DEFERRAL_OUTPUT, "DeferralPoseidon2Air"),
];
/// The other AIRs that grow with a segment and execute no instruction.
const HELPERS: [&str; 3] = [BOUNDARY, MERKLE, POSEIDON2];

/// A config's VM, without any chip.
pub struct Layout {
    /// The key of segments.
    pub pk: Arc<MultiStarkProvingKey<SC>>,
    /// The AIRs, in the order of the key.
    pub airs: Vec<AirRef<SC>>,
    /// By AIR, the height of a trace that does not grow. The program's is 0 here.
    pub fixed_heights: Vec<Option<u32>>,
    /// The AIR whose cached trace is the program.
    pub program_air: usize,
    /// The AIR that has the first and the last value of each touched leaf of memory.
    pub boundary_air: usize,
    pub(crate) merkle_air: usize,
    /// The AIR that hashes for memory's Merkle tree.
    pub poseidon2_air: usize,
    /// The AIRs that have a row for each instruction of an extension.
    pub(crate) extension_airs: Vec<usize>,
    /// The instructions, with the AIR of each.
    pub isa: Isa,
    /// What the phantom instructions do.
    pub phantoms: Phantoms,
    /// The VM's memory and public values.
    pub system: SystemConfig,
}

impl Layout {
    pub(crate) fn new(
        config: &SdkVmConfig,
        pk: Arc<MultiStarkProvingKey<SC>>,
    ) -> Result<Self, Error> {
        let airs = attempt(Step::BuildVm, || VmCircuitConfig::<SC>::create_airs(config))?;
        let airs = Vec::from_iter(airs.into_airs().map(|air| air as AirRef<SC>));
        let executors = attempt(Step::BuildVm, || {
            VmExecutionConfig::<F>::create_executors(config)
        })?;
        let fixed_heights = Vec::from_iter(airs.iter().map(|air| fixed_height(air, config)));
        let is_named = |air: usize, name: &str| pk.per_air[air].air_name.starts_with(name);
        let find = |name| (0..airs.len()).find(|&air| is_named(air, name));
        let unknown = || Error::OpenVm {
            step: Step::BuildVm,
            cause: "its AIRs are not those of a version of OpenVM that vortica knows".into(),
        };

        // Several AIRs of arithmetic have one name. But OpenVM adds the AIRs of instructions in the order of their
        // executors, and the key has them in reverse.
        let helpers = Vec::from_iter(HELPERS.into_iter().chain(ROUNDS.map(|(_, name)| name)));
        let of_executors = Vec::from_iter((0..airs.len()).rev().filter(|&air| {
            fixed_heights[air].is_none() && !helpers.iter().any(|name| is_named(air, name))
        }));
        if of_executors.len() != executors.executors.len() {
            return Err(unknown());
        }
        let opcodes = executors.instruction_lookup.iter();
        let opcodes =
            opcodes.map(|(opcode, &id)| (opcode.as_usize() as u32, of_executors[id as usize]));
        let of_extensions = opcodes.clone().filter(|it| it.0 >= opcode::KECCAK_F);
        let rounds = ROUNDS.map(|(opcode, name)| Some((opcode, find(name)?)));
        let moduli = config.modular.iter().flat_map(|it| &it.supported_moduli);
        let fp2_moduli = config.fp2.iter().flat_map(|it| &it.supported_moduli);
        let curves = config.ecc.iter().flat_map(|it| &it.supported_curves);
        let curves = curves.map(|curve| Curve {
            modulus: curve.modulus.to_bytes_le(),
            a: curve.a.to_bytes_le(),
        });
        let system = config.system.config.clone();
        Ok(Self {
            program_air: find(PROGRAM).ok_or_else(unknown)?,
            boundary_air: find(BOUNDARY).ok_or_else(unknown)?,
            merkle_air: find(MERKLE).ok_or_else(unknown)?,
            poseidon2_air: find(POSEIDON2).ok_or_else(unknown)?,
            extension_airs: of_extensions.map(|(_, air)| air).unique().collect(),
            isa: Isa {
                airs: opcodes.collect(),
                round_airs: rounds.into_iter().flatten().collect(),
                pointer_bits: system.memory_config.pointer_max_bits as u32,
                moduli: moduli.map(|it| it.to_bytes_le()).collect(),
                fp2_moduli: fp2_moduli.map(|(_, it)| it.to_bytes_le()).collect(),
                curves: curves.collect(),
            },
            phantoms: Phantoms::new(config),
            fixed_heights,
            system,
            airs,
            pk,
        })
    }

    pub(crate) fn has_deferrals(&self) -> bool {
        self.isa.airs.contains_key(&opcode::DEFERRAL_CALL)
    }

    /// The rows, by AIR, of a segment of `program` that executes nothing.
    pub fn empty_segment(&self, program: &Program) -> Vec<u32> {
        let mut rows = Vec::from_iter(self.fixed_heights.iter().map(|it| it.unwrap_or(0)));
        rows[self.program_air] = program.rows;
        rows
    }
}

/// The height of the trace of `air`, if that is the same in every segment.
fn fixed_height(air: &AirRef<SC>, config: &SdkVmConfig) -> Option<u32> {
    if let Some(tuples) = air.as_any().downcast_ref::<RangeTupleCheckerAir<2>>() {
        return Some(tuples.height());
    }
    Some(match air.name().split('<').next()? {
        PROGRAM => 0,
        "VmConnectorAir" => 2,
        "VariableRangeCheckerAir" => 2 << config.system.config.memory_config.decomp,
        "BitwiseOperationLookupAir" => 1 << 16,
        "DeferralCircuitCountAir" => match config.deferral.as_ref()?.circuits.len() {
            0 => 0,
            circuits => circuits.next_power_of_two() as u32,
        },
        _ => return None,
    })
}
