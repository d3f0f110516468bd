//! Refusing a config that cannot work, before OpenVM hangs, panics or exhausts memory over it. Each problem
//! names its key.

use num_bigint::BigUint;
use openvm_circuit::{
    arch::{ADDR_SPACE_OFFSET, MemoryCellType, SystemConfig},
    system::memory::{CHUNK, merkle::public_values::PUBLIC_VALUES_AS},
};
use openvm_sdk_config::SdkVmConfig;
use openvm_stark_backend::{SystemParams, p3_field::TwoAdicField};
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica_executor::{ACCUMULATOR_CELLS, Space};
use vortica_failure::settings::SEGMENT_MAX_MEMORY;

use crate::F;

/// OpenVM cuts segments every thousand instructions at most, and wants room for twice as many rows.
pub(super) const MIN_LOG_STACKED_HEIGHT: usize = 11;
/// A proof-of-work witness is one field element.
const MAX_GRINDING_BITS: usize = 30;
/// Unique decoding at the rate 1/2 needs 309 queries for 128 bits.
const MAX_QUERIES: usize = 4096;
const MAX_MODULUS_BITS: u64 = 384;
/// An instruction has seven bits for its modulus and for one of eight operations.
const MAX_MODULI: usize = 16;
/// OpenVM and our traces hold the tree over all address spaces, used or not. At this height it takes 2 GiB.
const MAX_ADDRESS_SPACE_HEIGHT: usize = 25;
/// OpenVM's limit on the deferral circuits of one VM.
pub(crate) const MAX_DEFERRAL_CIRCUITS: usize = 512;
/// Half of all numbers are no squares modulo a prime.
const NON_RESIDUE_TRIALS: usize = 512;

/// The tables that `app_vm_config` may have.
const TABLES: &str =
    "system, rv32i, rv32m, io, keccak, sha2, bigint, modular, fp2, ecc, pairing and deferral";

/// The warning for a `key` that OpenVM does not read.
pub(super) fn ignored(key: &str) -> Option<String> {
    let advice = match key.split('.').collect::<Vec<_>>()[..] {
        // Configs that are in use keep these from OpenVM 1.x. None of them decides a result or its security now: a
        // guest for 1.x is told by its instructions, and the parameters that apply are judged.
        ["openvm_version" | "app_fri_params" | "leaf_fri_params" | "compiler_options"]
        | ["app_vm_config", "native" | "castf"] => return None,
        ["app_vm_config", "sha256"] => {
            "that is its name in OpenVM 1.x, and 2.0 calls it sha2".into()
        }
        ["app_vm_config", _] => format!("the tables of app_vm_config are {TABLES}"),
        [.., "segmentation_max_memory"] => format!("pass {SEGMENT_MAX_MEMORY}"),
        _ => "correct its spelling, or remove it".to_owned(),
    };
    Some(format!(
        "the key {key:?} is unknown, and has no effect; {advice}"
    ))
}

/// Refuses parameters with which OpenVM would overflow, exhaust memory or grind for ever.
pub(crate) fn check_params(params: &SystemParams) -> Result<(), String> {
    let whir = &params.whir;
    let height = params.l_skip.saturating_add(params.n_stack);
    let grinding = [
        params.logup.pow_bits,
        whir.mu_pow_bits,
        whir.folding_pow_bits,
        whir.query_phase_pow_bits,
    ];
    if height < MIN_LOG_STACKED_HEIGHT {
        Err(format!(
            "l_skip + n_stack must be at least {MIN_LOG_STACKED_HEIGHT}"
        ))
    } else if height.saturating_add(params.log_blowup) > F::TWO_ADICITY {
        Err(format!(
            "l_skip + n_stack + log_blowup must be at most {}",
            F::TWO_ADICITY
        ))
    } else if !(1..=height).contains(&whir.k.saturating_mul(whir.rounds.len())) {
        Err("whir.k times the number of whir.rounds must be from 1 to l_skip + n_stack".into())
    } else if grinding.iter().any(|&bits| bits > MAX_GRINDING_BITS) {
        Err(format!("no pow_bits may be above {MAX_GRINDING_BITS}"))
    } else if whir.rounds.iter().any(|it| it.num_queries > MAX_QUERIES) {
        Err(format!("no num_queries may be above {MAX_QUERIES}"))
    } else if params.w_stack < 2 {
        Err("w_stack must be at least 2".into())
    } else if params.log_blowup == 0 {
        Err("log_blowup must be at least 1".into())
    } else if params.max_constraint_degree > u8::MAX.into() {
        Err("max_constraint_degree must be at most 255".into())
    } else if params.logup.log_max_message_length >= u32::BITS {
        Err("logup.log_max_message_length must be below 32; OpenVM's is 7".into())
    } else {
        Ok(())
    }
}

/// Refuses parameters of segments that [`check_params`] refuses, or that do not serve the VM's own AIRs.
pub(super) fn check_app_params(params: &SystemParams) -> Result<(), String> {
    check_params(params)?;
    require(
        params.max_constraint_degree >= 3,
        "max_constraint_degree must be at least 3",
    )?;
    require(
        params.logup.log_max_message_length >= 4,
        "logup.log_max_message_length is too small for the VM's messages; OpenVM's is 7",
    )
}

/// Refuses a VM under which some run could be executed and not proved.
pub(super) fn check_vm(vm: &SdkVmConfig) -> Result<(), String> {
    check_system(vm.as_ref(), vm.rv32i.is_some())
        .map_err(|problem| format!("app_vm_config.system.config.{problem}"))?;

    check_deferrals(vm)?;

    let modular = vm.modular.iter().flat_map(|it| &it.supported_moduli);
    let fp2 = vm
        .fp2
        .iter()
        .flat_map(|it| &it.supported_moduli)
        .map(|it| &it.1);
    let ecc = vm
        .ecc
        .iter()
        .flat_map(|it| &it.supported_curves)
        .map(|it| &it.modulus);
    for (key, moduli) in [
        ("modular.supported_moduli", Vec::from_iter(modular.clone())),
        ("fp2.supported_moduli", fp2.collect()),
        ("ecc.supported_curves", ecc.collect()),
    ] {
        if moduli.len() > MAX_MODULI {
            return Err(format!(
                "app_vm_config.{key} has {} entries, and a guest's instructions can name {MAX_MODULI}; leave out those that it does not use",
                moduli.len()
            ));
        }
        if let Some(place) = moduli
            .iter()
            .position(|it| !(2..=MAX_MODULUS_BITS).contains(&it.bits()))
        {
            return Err(format!(
                "modulus {} of app_vm_config.{key} must be above 1, and have at most {MAX_MODULUS_BITS} bits",
                place + 1
            ));
        }
    }
    if let Some((place, modulus)) = modular.enumerate().find(|(_, it)| !has_non_residue(it)) {
        return Err(format!(
            "modulus {} of app_vm_config.modular.supported_moduli, {modulus}, must be an odd prime; OpenVM would \
             search for ever for a number that is no square modulo it",
            place + 1
        ));
    }

    let mut curves = vm.ecc.iter().flat_map(|it| &it.supported_curves);
    if let Some(place) = curves.position(|it| it.a >= it.modulus) {
        return Err(format!(
            "curve {} of app_vm_config.ecc.supported_curves must have an `a` below its modulus",
            place + 1
        ));
    }

    for (table, sizes, usual) in [
        (
            "rv32m",
            vm.rv32m.map(|it| it.range_tuple_checker_sizes),
            [256, 2048],
        ),
        (
            "bigint",
            vm.bigint.map(|it| it.range_tuple_checker_sizes),
            [256, 8192],
        ),
    ] {
        let (Some([first, second]), key) = (
            sizes,
            format!("app_vm_config.{table}.range_tuple_checker_sizes"),
        ) else {
            continue;
        };
        let rows = u64::from(first) * u64::from(second);
        if first.min(second) < 2 || !rows.is_power_of_two() || rows > 1 << F::TWO_ADICITY {
            return Err(format!(
                "{key} must be two powers of two above 1, such as {usual:?}, with a product of at most 2^{}",
                F::TWO_ADICITY
            ));
        } else if first < usual[0] || second < usual[1] {
            return Err(format!(
                "{key} is below {usual:?}, so some multiplications would have no proof; raise it, or leave it out"
            ));
        }
    }
    Ok(())
}

fn check_deferrals(vm: &SdkVmConfig) -> Result<(), String> {
    let Some(circuits) = vm.deferral.as_ref().map(|it| it.circuits.len()) else {
        return Ok(());
    };
    require(
        circuits <= MAX_DEFERRAL_CIRCUITS,
        &format!(
            "app_vm_config.deferral.circuits may have at most {MAX_DEFERRAL_CIRCUITS} entries"
        ),
    )?;
    let spaces = &vm.system.config.memory_config.addr_spaces;
    require(
        spaces.get(Space::Accumulators as usize).is_some_and(|it| {
            it.layout == MemoryCellType::F { size: 4 }
                && it.num_cells >= circuits * ACCUMULATOR_CELLS
        }),
        "app_vm_config.system.config.memory_config.addr_spaces must have a fifth entry, with layout.F.size = 4 and \
         16 cells for each deferral circuit",
    )
}

fn check_system(system: &SystemConfig, has_rv32i: bool) -> Result<(), String> {
    let memory = &system.memory_config;
    let public_values = system.num_public_values;
    let timestamp_bits = memory.timestamp_max_bits;
    let limb_bits = memory.decomp;
    require(
        public_values >= CHUNK && public_values.is_power_of_two(),
        "num_public_values must be a power of two, and at least 8",
    )?;
    require(
        memory
            .addr_spaces
            .get(PUBLIC_VALUES_AS as usize)
            .is_some_and(|it| it.num_cells >= public_values),
        "memory_config.addr_spaces must have a fourth entry, whose num_cells is at least num_public_values",
    )?;
    require(
        memory.addr_spaces.iter().all(|it| it.num_cells <= 1 << 32),
        "memory_config.addr_spaces may have no num_cells above 2^32",
    )?;
    require(
        (16..=30).contains(&memory.pointer_max_bits)
            && public_values <= 1 << memory.pointer_max_bits,
        "memory_config.pointer_max_bits must be from 16 to 30, and reach all public values; OpenVM's is 29",
    )?;
    let [none, registers, heap, revealed, ..] = &memory.addr_spaces[..] else {
        unreachable!("the fourth entry has been found");
    };
    require(
        none.num_cells == 0
            && [registers, heap, revealed]
                .iter()
                .all(|it| it.layout == MemoryCellType::U8)
            && registers.num_cells >= 128
            && heap.num_cells.is_multiple_of(CHUNK),
        "memory_config.addr_spaces must begin as RV32's do: an empty one, and then in the layout U8 at least 128 \
         cells for the registers, a multiple of 8 for memory, and the public values",
    )?;
    require(
        (2..=MAX_ADDRESS_SPACE_HEIGHT).contains(&memory.addr_space_height),
        &format!(
            "memory_config.addr_space_height must be from 2 to {MAX_ADDRESS_SPACE_HEIGHT}; OpenVM's is 3"
        ),
    )?;
    require(
        memory.addr_spaces.len() <= ADDR_SPACE_OFFSET as usize + (1 << memory.addr_space_height),
        "memory_config.addr_spaces may have no more than 1 + 2^addr_space_height entries",
    )?;
    require(
        limb_bits < F::TWO_ADICITY && (limb_bits >= 16 || !has_rv32i),
        "memory_config.decomp must be from 16 to 26; OpenVM's is 17",
    )?;
    require(
        (limb_bits + 1..=29.min(2 * limb_bits)).contains(&timestamp_bits),
        "memory_config.timestamp_max_bits must be above decomp, and at most 29 and twice decomp",
    )
}

fn require(holds: bool, problem: &str) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| problem.to_owned())
}

/// Whether OpenVM finds its quadratic non-residue. It knows one for three of four odd moduli, prime or not, and
/// otherwise draws numbers until one meets Euler's criterion.
fn has_non_residue(modulus: &BigUint) -> bool {
    let lowest = modulus.iter_u32_digits().next().unwrap_or(0);
    if lowest % 4 == 3 || lowest % 8 == 5 {
        return true;
    }
    let minus_one = modulus - 1_u8;
    let mut rng = StdRng::seed_from_u64(0);
    let mut candidates =
        (0..NON_RESIDUE_TRIALS).map(|_| BigUint::from(rng.random::<u128>()) % modulus);
    candidates.any(|it| {
        it > 1_u8.into() && it != minus_one && it.modpow(&(&minus_one >> 1), modulus) == minus_one
    })
}
