//! The drop-in over the pool and streams of `openvm-cuda-common`. `compat/test` runs these on a
//! card, or on the emulated device and a stand-in for CUDA.

use std::{sync::Arc, thread};

use openvm_cuda_backend::{
    BabyBearBn254Poseidon2GpuEngine, BabyBearPoseidon2GpuEngine as Engine, GpuBackend,
    base::DeviceMatrix, data_transporter::*, monomial::ExpandedMonomials, prelude::F,
};
use openvm_cuda_common::{copy::MemCopyH2D, stream::GpuDeviceCtx};
use openvm_stark_backend::{
    StarkEngine,
    air_builders::symbolic::{
        SymbolicExpressionDag, SymbolicExpressionNode as Node,
        symbolic_variable::{Entry, SymbolicVariable},
    },
    p3_field::PrimeCharacteristicRing,
    p3_matrix::dense::RowMajorMatrix,
    prover::{
        ColMajorMatrix, DeviceDataTransporter, DeviceMultiStarkProvingKey, Prover, ProverBackend,
        ProvingContext, TraceCommitter,
    },
};
use vortica_testkit::{AirSpec, Bn254ReferenceEngine, Case, CaseSpec, Shape, first_difference};

// Ahead of the static copy that `openvm-cuda-common` brings, so that the stand-in can take its place.
#[link(name = "cudart")]
unsafe extern "C" {}

mod upstream {
    openvm_backend_tests::backend_test_suite!(super::Engine);
}

fn case(seed: u64) -> Case {
    let airs = [
        AirSpec::with_all_parts(6),
        AirSpec::new(4),
        AirSpec::with_all_parts(1),
    ];
    Case::new(&CaseSpec {
        seed,
        ..CaseSpec::new(Shape::production(6).params(), airs)
    })
}

fn key(engine: &Engine, case: &Case) -> DeviceMultiStarkProvingKey<GpuBackend> {
    engine.device().transport_pk_to_device(&case.pk)
}

/// The traces, with the copies of the common ones still queued on the engine's stream.
fn traces(engine: &Engine, case: &Case) -> ProvingContext<GpuBackend> {
    let mut ctx = engine.device().transport_proving_ctx_to_device(&case.ctx);
    for ((_, air), (_, host)) in ctx.per_trace.iter_mut().zip(&case.ctx.per_trace) {
        air.common_main =
            transport_matrix_h2d_col_major(&host.common_main, &engine.device().device_ctx).unwrap();
    }
    ctx
}

#[test]
fn whole_and_staged_proofs_of_traces_in_flight_equal_the_reference() {
    let case = case(0);
    let expected = case.reference_proof().unwrap();
    for keeps_codeword in [true, false] {
        let mut engine = Engine::new(case.params().clone());
        engine.device_mut().config.vortica.keep_codeword = keeps_codeword;
        let pk = key(&engine, &case);
        let whole = engine.prove(&pk, traces(&engine, &case)).unwrap();
        assert_eq!(first_difference(&expected, &whole), None);
        let staged = engine.prover().prove(&pk, traces(&engine, &case)).unwrap();
        assert_eq!(first_difference(&expected, &staged), None);
    }
}

/// The expected values are what `openvm-cuda-backend` 2.0.1 returns.
#[test]
fn openvm_gets_the_originals_model_of_memory() {
    let flags = |engine: &Engine| {
        let it = engine.proving_memory_config();
        [
            it.cache_stacked_matrix,
            it.cache_rs_code_matrix,
            it.zerocheck_save_memory,
        ]
    };
    let case = case(0);
    for (log_blowup, saves_memory) in [(1, true), (2, false)] {
        let mut params = case.params().clone();
        params.log_blowup = log_blowup;
        let mut engine = Engine::new(params);
        assert_eq!(flags(&engine), [false, false, saves_memory]);
        engine.device_mut().set_cache_rs_code_matrix(true);
        let config = engine.device_mut().prover_config_mut();
        config.cache_stacked_matrix = true;
        config.zerocheck_save_memory = !saves_memory;
        assert_eq!(flags(&engine), [true, true, !saves_memory]);
    }
}

#[test]
fn an_airs_buffer_has_the_values_that_its_constraints_hold_at_once() {
    let cell = |column| {
        Node::Variable(SymbolicVariable::new(
            Entry::Main {
                part_index: 0,
                offset: 0,
            },
            column,
        ))
    };
    let product = |left_idx, right_idx| Node::Mul {
        left_idx,
        right_idx,
        degree_multiple: 0,
    };
    let case = case(0);
    let mut air = key(&Engine::new(case.params().clone()), &case)
        .per_air
        .remove(0);
    let mut size = |constraints: &[usize]| {
        let dag = &mut air.vk.symbolic_constraints.constraints;
        dag.nodes = vec![
            Node::IsFirstRow,
            cell(0),
            cell(1),
            product(1, 2),
            cell(2),
            product(3, 4),
            product(0, 5),
            product(1, 4),
        ];
        dag.constraint_idx = constraints.to_vec();
        GpuBackend::constraint_eval_buffer_size(&air)
    };
    // A selector takes no room, and the last constraint keeps the first cell alive.
    assert_eq!([size(&[]), size(&[6]), size(&[6, 7])], [0, 2, 3]);
}

#[test]
fn a_bn254_proof_equals_the_reference() {
    let case = case(1);
    let expected = case.prove_with_hash_of(&Bn254ReferenceEngine::new(case.params().clone()));
    let proof =
        case.prove_with_hash_of(&BabyBearBn254Poseidon2GpuEngine::new(case.params().clone()));
    assert_eq!(first_difference(&expected, &proof), None);
}

#[test]
fn five_threads_share_the_card() {
    let prove = |seed| {
        let case = case(seed);
        let expected = case.reference_proof().unwrap();
        for _ in 0..3 {
            let engine = Engine::new(case.params().clone());
            let proof = engine.prove(&key(&engine, &case), traces(&engine, &case));
            assert_eq!(first_difference(&expected, &proof.unwrap()), None);
        }
    };
    thread::scope(|scope| {
        for seed in 10..15 {
            scope.spawn(move || prove(seed));
        }
    });
}

#[test]
fn a_commitment_keeps_its_trace_and_a_proof_lets_go_of_its_own() {
    let case = case(2);
    let engine = Engine::new(case.params().clone());
    let ctx = traces(&engine, &case);
    let trace = ctx.per_trace[0].1.common_main.clone();
    engine.prove(&key(&engine, &case), ctx).unwrap();
    assert_eq!(trace.strong_count(), 1);
    let committed = TraceCommitter::<GpuBackend>::commit(engine.device(), &[&trace]).unwrap();
    assert_eq!(trace.strong_count(), 2);
    drop(committed);
    assert_eq!(trace.strong_count(), 1);
}

#[test]
fn a_matrix_with_too_few_cells_and_a_changed_key_are_refused() {
    let case = case(3);
    let engine = Engine::new(case.params().clone());
    let mut pk = key(&engine, &case);
    let mut ctx = traces(&engine, &case);
    let short = [F::ONE; 7]
        .to_device_on(&engine.device().device_ctx)
        .unwrap();
    ctx.per_trace[0].1.common_main = DeviceMatrix::new(Arc::new(short), 4, 2);
    let error = engine.prove(&pk, ctx).unwrap_err().to_string();
    assert!(error.contains("only 7 cells"), "{error}");

    pk.per_air.pop();
    let error = engine
        .prove(&pk, traces(&engine, &case))
        .unwrap_err()
        .to_string();
    assert!(error.contains("transport it again"), "{error}");
}

#[test]
fn debug_accepts_valid_traces_on_the_card() {
    let air = AirSpec {
        free_selectors: false,
        ..AirSpec::with_all_parts(4)
    };
    let case = Case::new(&CaseSpec::new(Shape::production(4).params(), [air]));
    let engine = Engine::new(case.params().clone());
    let mut ctx = traces(&engine, &case);
    engine.debug(&case.airs(), &ctx);

    let mut wrong = case.ctx.per_trace[0].1.common_main.clone();
    wrong.values.iter_mut().for_each(|cell| *cell += F::ONE);
    ctx.per_trace[0].1.common_main =
        transport_matrix_h2d_col_major(&wrong, &engine.device().device_ctx).unwrap();
    let debug = std::panic::AssertUnwindSafe(|| engine.debug(&case.airs(), &ctx));
    assert!(std::panic::catch_unwind(debug).is_err());
}

fn numbered(height: u32, width: u32) -> RowMajorMatrix<F> {
    RowMajorMatrix::new(
        (0..height * width).map(F::from_u32).collect(),
        width as usize,
    )
}

#[test]
fn matrices_travel_both_ways_in_both_orders() {
    let device_ctx = &GpuDeviceCtx::for_current_device().unwrap();
    for rows in [numbered(1, 1), numbered(64, 35), numbered(1 << 16, 9)] {
        let columns = ColMajorMatrix::from_row_major(&rows);
        let uploaded = transport_matrix_h2d_row(&rows, device_ctx).unwrap();
        assert!(
            transport_matrix_d2h_col_major(&uploaded, device_ctx)
                .unwrap()
                .values
                == columns.values
        );
        let uploaded_too = transport_matrix_h2d_col_major(&columns, device_ctx).unwrap();
        assert!(transport_matrix_d2h_row_major(&uploaded_too, device_ctx).unwrap() == rows);
        assert_eq_device_matrix(&uploaded, &uploaded_too, device_ctx);
    }
}

#[test]
#[should_panic(expected = "row 2, column 1")]
fn the_assertion_names_the_cell_that_differs() {
    let device_ctx = &GpuDeviceCtx::for_current_device().unwrap();
    let mut rows = numbered(4, 3);
    let uploaded = transport_matrix_h2d_row(&rows, device_ctx).unwrap();
    rows.values[7] += F::ONE;
    assert_eq_host_and_device_matrix(Arc::new(rows), &uploaded, device_ctx);
}

#[test]
fn monomials_that_cancel_or_repeat_are_not_counted() {
    let left_idx = 0;
    let right_idx = 1;
    let degree_multiple = 1;
    let nodes = vec![
        Node::<F>::IsFirstRow,
        Node::IsLastRow,
        Node::Add {
            left_idx,
            right_idx,
            degree_multiple,
        },
        Node::Sub {
            left_idx,
            right_idx,
            degree_multiple,
        },
        Node::Mul {
            left_idx: 2,
            right_idx: 3,
            degree_multiple: 2,
        },
        Node::Mul {
            left_idx: 0,
            right_idx: 0,
            degree_multiple: 2,
        },
    ];
    // a² − b², a² and a + b.
    let dag = SymbolicExpressionDag {
        nodes,
        constraint_idx: vec![4, 5, 2],
    };
    let headers = ExpandedMonomials::from_dag(&dag).headers;
    let shapes = Vec::from_iter(
        headers
            .iter()
            .map(|header| (header.num_vars, header.num_terms)),
    );
    assert_eq!(shapes, [(1, 1), (2, 2), (1, 1), (2, 1)]);
}
