//! The traces of modular, Fp2 and curve instructions, and their lookups.

use std::{
    any::Any,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering},
    },
};

use derive_more::From;
use itertools::{Itertools, izip, repeat_n};
use num_bigint::BigUint;
use openvm_algebra_circuit::{
    AlgebraCpuProverExt, Fp2Extension, Fp2ExtensionExecutor, ModularExtension,
    ModularExtensionExecutor,
};
use openvm_circuit::{
    arch::{
        AirInventory, Arena, DenseRecordArena, ExecutorInventory, MatrixRecordArena,
        PreflightExecutor, SystemConfig, VmBuilder, VmCircuitConfig, VmCircuitExtension,
        VmExecutionConfig, VmExecutionExtension, VmProverExtension, VmState,
        instructions::{VmOpcode, instruction::Instruction},
    },
    derive::AnyEnum,
    system::{SystemCpuBuilder, SystemExecutor, memory::online::TracingMemory},
};
use openvm_circuit_primitives::bitwise_op_lookup::BitwiseOperationLookupChip;
use openvm_ecc_circuit::{
    CurveConfig, EccCpuProverExt, WeierstrassExtension, WeierstrassExtensionExecutor,
};
use openvm_stark_backend::p3_air::BaseAir;
use openvm_stark_sdk::config::baby_bear_poseidon2::{
    BabyBearPoseidon2Config as SC, BabyBearPoseidon2CpuEngine as Engine, F,
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica_traces::{Lookups, ModularTracer};

use crate::device::{assert_equal, device, download, in_context, rows_of};

/// The primes of secp256k1, P-256, BN254 and BLS12-381, and others that OpenVM has no code for: 2^61 − 1,
/// 2^255 − 19, the least above 2^256, and that of P-384.
const PRIMES: [&str; 8] = [
    "fffffffffffffffffffffffffffffffffffffffffffffffffffffffefffffc2f",
    "ffffffff00000001000000000000000000000000ffffffffffffffffffffffff",
    "30644e72e131a029b85045b68181585d97816a916871ca8d3c208c16d87cfd47",
    "1a0111ea397fe69a4b1ba7b6434bacd764774b84f38512bf6730d2a0f6b0f6241eabfffeb153ffffb9feffffffffaaab",
    "1fffffffffffffff",
    "7fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffed",
    "10000000000000000000000000000000000000000000000000000000000000129",
    "fffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffffeffffffff0000000000000000ffffffff",
];

/// The first opcodes of the three extensions.
const MODULAR: usize = 0x500;
const CURVE: usize = 0x600;
const FP2: usize = 0x710;

/// An opcode, and the numbers of its two operands.
type Call = (usize, [Vec<BigUint>; 2]);

/// The executors of the system and of the three extensions.
#[derive(AnyEnum, From)]
#[allow(clippy::large_enum_variant)]
enum Executor {
    #[any_enum]
    System(SystemExecutor<F>),
    #[any_enum]
    Modular(ModularExtensionExecutor),
    #[any_enum]
    Fp2(Fp2ExtensionExecutor),
    #[any_enum]
    Curve(WeierstrassExtensionExecutor),
}

fn primes() -> impl Iterator<Item = BigUint> {
    PRIMES
        .iter()
        .map(|hex| BigUint::parse_bytes(hex.as_bytes(), 16).unwrap())
}

fn limbs(prime: &BigUint) -> usize {
    if prime.bits() <= 256 { 32 } else { 48 }
}

/// 0, 1, p − 1 and two at random, all below p.
fn operands(prime: &BigUint, rng: &mut StdRng) -> Vec<BigUint> {
    let mut random = || BigUint::from_bytes_le(&[0; 64].map(|_| rng.random())) % prime;
    vec![0u8.into(), 1u8.into(), prime - 1u8, random(), random()]
}

/// Executes `calls`, and gives the records of each of `count` executors.
fn record<A: Arena>(
    (executors, count): (&ExecutorInventory<Executor>, usize),
    limbs: usize,
    calls: &[Call],
    widths: &[usize],
) -> Vec<A>
where
    ModularExtensionExecutor: PreflightExecutor<F, A>,
    Fp2ExtensionExecutor: PreflightExecutor<F, A>,
    WeierstrassExtensionExecutor: PreflightExecutor<F, A>,
{
    let memory = TracingMemory::new(&executors.config().memory_config);
    let mut state = VmState::new_with_defaults(0, memory, Vec::<Vec<F>>::new(), 0);
    let mut arenas = (0..count)
        .map(|it| A::with_capacity(calls.len(), widths[it]))
        .collect_vec();
    let mut rng = StdRng::seed_from_u64(7);
    for (opcode, operands) in calls {
        // The result goes over the first operand or elsewhere, at times long after the last access.
        let base = rng.random_range(0..31u32) << 24;
        let pointers = [base + rng.random_range(0..2) * 2048, base, base + (1 << 24)];
        state
            .memory
            .increment_timestamp_by(rng.random_range(0..2) << 18);
        for (register, pointer) in (4..).step_by(4).zip(pointers) {
            // SAFETY: both address spaces hold bytes.
            unsafe { state.memory.data.write(1, register, pointer.to_le_bytes()) };
        }
        for (pointer, numbers) in pointers[1..].iter().zip(operands) {
            let bytes = numbers
                .iter()
                .flat_map(|it| it.to_bytes_le().into_iter().pad_using(limbs, |_| 0));
            for (at, byte) in (*pointer..).zip(bytes) {
                // SAFETY: as above.
                unsafe { state.memory.data.write(2, at, [byte]) };
            }
        }
        let opcode = VmOpcode::from_usize(*opcode);
        let id = executors.instruction_lookup[&opcode] as usize;
        let instruction = Instruction::from_usize(opcode, [4, 8, 12, 1, 2]);
        let state = state.into_mut(&mut arenas[id]);
        match &executors.executors[id] {
            Executor::Modular(it) => it.execute(state, &instruction),
            Executor::Fp2(it) => it.execute(state, &instruction),
            Executor::Curve(it) => it.execute(state, &instruction),
            Executor::System(_) => unreachable!(),
        }
        .unwrap();
    }
    arenas
}

/// Compares the trace of each AIR that `calls` reach, of which there must be `expected`.
fn compare<X, Chips>(extension: (X, Chips), prime: &BigUint, calls: &[Call], expected: usize)
where
    X: VmExecutionExtension<F, Executor: Into<Executor>> + VmCircuitExtension<SC>,
    Chips: VmProverExtension<Engine, MatrixRecordArena<F>, X>,
{
    let system = SystemConfig::default();
    let (extension, prover) = extension;
    let executors = VmExecutionConfig::<F>::create_executors(&system).unwrap();
    let executors: ExecutorInventory<Executor> = executors.extend::<F, _, _>(&extension).unwrap();
    let mut airs: AirInventory<SC> = system.create_airs().unwrap();
    extension.extend_circuit(&mut airs).unwrap();
    let chips = VmBuilder::<Engine>::create_chip_complex(&SystemCpuBuilder, &system, airs, &());
    let mut chips = chips.unwrap().inventory;
    prover.extend_prover(&extension, &mut chips).unwrap();

    let places = &chips.executor_idx_to_insertion_idx;
    let airs = chips.airs().ext_airs();
    let widths = places
        .iter()
        .map(|&place| BaseAir::<F>::width(&*airs[place]))
        .collect_vec();
    let all = (&executors, places.len());
    let limbs = limbs(prime);
    let dense = record::<DenseRecordArena>(all, limbs, calls, &widths);
    let matrices = record::<MatrixRecordArena<F>>(all, limbs, calls, &widths);
    let range = chips.range_checker().unwrap();
    let pairs = chips
        .find_chip::<Arc<BitwiseOperationLookupChip<8>>>()
        .next()
        .unwrap();

    let used = izip!(places, dense, matrices).filter(|(_, dense, _)| !dense.is_empty());
    let checked = used.map(|(&place, dense, matrix)| {
        let what = format!("AIR {place} modulo {prime:x}");
        let theirs = chips.chips()[place]
            .generate_proving_ctx(matrix)
            .common_main;
        let tracer = ModularTracer::new(&device(), &system.memory_config, airs[place].as_any());
        let tracer = tracer.unwrap().expect(&what);
        in_context(|context| {
            let mut zeros = |len| {
                let buffer = (context.allocate)(len).unwrap();
                context
                    .stream
                    .fill_bytes(&buffer, 0)
                    .map(|()| buffer)
                    .unwrap()
            };
            let lookups = Lookups {
                range: zeros(range.count.len()),
                byte_pairs: zeros(pairs.count_range.len()),
            };
            let ours = tracer.trace(context, dense.allocated(), &lookups).unwrap();
            assert_equal(&what, &download(context.stream, &ours), &rows_of(&theirs));
            for (ours, theirs) in [
                (&lookups.range, &range.count),
                (&lookups.byte_pairs, &pairs.count_range),
            ] {
                let take = |count: &AtomicU32| count.swap(0, Ordering::Relaxed);
                let counts = [
                    context.stream.download(ours).unwrap(),
                    theirs.iter().map(take).collect(),
                ];
                let [ours, theirs] = counts.map(|it| vec![it]);
                assert_equal(&format!("lookups of {what}"), &ours, &theirs);
            }
        });
    });
    assert_eq!(checked.count(), expected);
}

#[test]
fn modular_traces_are_openvms() {
    let mut rng = StdRng::seed_from_u64(1);
    for prime in primes() {
        let call = |opcode, a: &BigUint, b: &BigUint| {
            (MODULAR + opcode, [a, b].map(|it| vec![it.clone()]))
        };
        let mut calls = [2, 5, 7]
            .map(|setup| call(setup, &prime, &BigUint::ZERO))
            .to_vec();
        let mut values = operands(&prime, &mut rng);
        // One whose top limbs are the modulus's.
        values.push(&prime - 1000u32);
        for (a, b) in values.iter().cartesian_product(&values) {
            calls.extend([0, 1, 3, 6].map(|opcode| call(opcode, a, b)));
            calls.extend((*b != BigUint::ZERO).then(|| call(4, a, b)));
        }
        // Arithmetic also takes numbers that are not reduced.
        let greatest = BigUint::from_bytes_le(&vec![u8::MAX; limbs(&prime)]);
        for other in [&greatest, &values[1], &values[3]] {
            calls.extend([0, 1, 3, 4].map(|opcode| call(opcode, &greatest, other)));
            calls.extend([1, 4].map(|opcode| call(opcode, other, &greatest)));
        }
        calls.extend_from_within(..);
        let extension = ModularExtension::new(vec![prime.clone()]);
        compare((extension, AlgebraCpuProverExt), &prime, &calls, 3);
    }
}

#[test]
fn fp2_traces_are_openvms() {
    let mut rng = StdRng::seed_from_u64(2);
    // Only then is i² = −1 a field.
    for prime in primes().filter(|prime| prime.bit(1)) {
        let setup = [vec![prime.clone(), BigUint::ZERO], vec![BigUint::ZERO; 2]];
        let mut calls = [2, 5].map(|opcode| (FP2 + opcode, setup.clone())).to_vec();
        let values = operands(&prime, &mut rng);
        for numbers in repeat_n(&values[..4], 4)
            .multi_cartesian_product()
            .step_by(3)
        {
            let [a, b] =
                [&numbers[..2], &numbers[2..]].map(|it| it.iter().copied().cloned().collect_vec());
            let opcodes = if b == setup[1] {
                &[0, 1, 3][..]
            } else {
                &[0, 1, 3, 4]
            };
            calls.extend(opcodes.iter().map(|it| (FP2 + it, [a.clone(), b.clone()])));
        }
        let extension = Fp2Extension::new(vec![("Fp2".into(), prime.clone())]);
        compare((extension, AlgebraCpuProverExt), &prime, &calls, 2);
    }
}

#[test]
fn curve_traces_are_openvms_with_their_padding() {
    let mut rng = StdRng::seed_from_u64(3);
    for (index, prime) in primes().enumerate() {
        let values = operands(&prime, &mut rng);
        let a = match index {
            0 | 2 | 3 => BigUint::ZERO,
            1 | 7 => &prime - 3u8,
            _ => values[4].clone(),
        };
        let setup = [vec![prime.clone(), a.clone()], vec![values[1].clone(); 2]];
        let mut calls = [1, 3]
            .map(|opcode| (CURVE + opcode, setup.clone()))
            .to_vec();
        // The formulas do not ask that points lie on the curve.
        for numbers in repeat_n(&values, 4).multi_cartesian_product().step_by(3) {
            let points =
                [&numbers[..2], &numbers[2..]].map(|it| it.iter().copied().cloned().collect_vec());
            calls.extend((numbers[0] != numbers[2]).then(|| (CURVE, points.clone())));
            calls.extend((*numbers[1] != BigUint::ZERO).then_some((CURVE + 2, points)));
        }
        let curve = CurveConfig::new("Point".into(), prime.clone(), prime.clone(), a, 7u8.into());
        let extension = WeierstrassExtension::new(vec![curve]);
        compare((extension, EccCpuProverExt), &prime, &calls, 2);
    }
}

#[test]
fn arithmetic_with_an_even_modulus_is_left_to_openvm() {
    let system = SystemConfig::default();
    let mut airs: AirInventory<SC> = system.create_airs().unwrap();
    let extension = ModularExtension::new(vec![BigUint::from(1u8) << 255]);
    extension.extend_circuit(&mut airs).unwrap();
    let tracer = |air: &dyn Any| ModularTracer::new(&device(), &system.memory_config, air).unwrap();
    let ours = airs
        .ext_airs()
        .iter()
        .map(|air| tracer(air.as_any()).is_some());
    // The comparison comes last.
    assert_eq!(
        ours.positions(|it| it).collect_vec(),
        [airs.ext_airs().len() - 1]
    );
}
