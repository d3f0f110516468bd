//! One key and one set of buffers, used in more than one way.

use openvm_stark_backend::{
    StarkEngine,
    p3_field::PrimeField32,
    prover::{DeviceDataTransporter, MatrixDimensions},
};
use vortica::{Matrix, device::Buffer};
use vortica_testkit::{AirSpec, Fill, Presence, Shape};

use crate::parity::{Setting, assert_same, case, reference};

#[test]
fn one_key_with_new_heights_and_public_values_on_each_proof() {
    let cached = AirSpec {
        cached: vec![2],
        ..AirSpec::new(6)
    };
    let mut case = case(Shape::production(9), [cached, AirSpec::new(6)]);
    for setting in Setting::ALL {
        let engine = setting.engine(case.params());
        let pk = engine.device().transport_pk_to_device(&case.pk);
        let heights = [
            [Some(9), Some(5)],
            [Some(1), Some(8)],
            [None, Some(3)],
            [Some(7), Some(7)],
        ];
        for (seed, heights) in (0..).zip(heights) {
            case.redraw(Fill::Random, seed, |id, air| {
                air.log_height = heights[id].unwrap_or(0);
                air.presence = heights[id].map_or(Presence::Absent, |_| Presence::Optional);
            });
            let ctx = engine.device().transport_proving_ctx_to_device(&case.ctx);
            let proof = engine.prove(&pk, ctx).unwrap();
            assert_same(
                &reference(&case),
                &proof,
                &format!("{setting:?}, {heights:?}"),
            );
        }
    }
}

#[test]
fn borrowed_traces_at_an_odd_offset_are_proved_twice_in_place() {
    let case = case(Shape::production(10), [10, 6, 1].map(AirSpec::new));
    let expected = reference(&case);
    for setting in Setting::INTERPRETED {
        let engine = setting.engine(case.params());
        let prover = engine.device();
        let pk = prover.transport_pk_to_device(&case.pk);
        let device = prover.device().unwrap();
        let stream = device.stream().unwrap();
        let owners: Vec<Buffer<u32>> = case
            .ctx
            .common_main_traces()
            .map(|(_, trace)| {
                let cells = trace.values.iter().map(PrimeField32::to_unique_u32);
                let words: Vec<u32> = [u32::MAX].into_iter().chain(cells).collect();
                let owner = device.alloc(words.len()).unwrap();
                stream.upload(&owner, &words).unwrap();
                owner
            })
            .collect();
        stream.synchronize().unwrap();
        for turn in 0..2 {
            let mut ctx = prover.transport_proving_ctx_to_device(&case.ctx);
            for ((_, trace), owner) in ctx.per_trace.iter_mut().zip(&owners) {
                // SAFETY: the words after the first lie within `owner`, which outlives the proof.
                let cells =
                    unsafe { Buffer::borrowed(owner.ptr().add(1).address(), owner.len() - 1) };
                trace.common_main = Matrix::from_buffer(cells, trace.common_main.width());
            }
            let proof = engine.prove(&pk, ctx).unwrap();
            assert_same(&expected, &proof, &format!("{setting:?}, turn {turn}"));
        }
    }
}
