//! What `diagnose` says of wrong witnesses.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use openvm_stark_backend::{
    StarkEngine,
    p3_field::{PrimeCharacteristicRing, PrimeField32},
    prover::{DeviceDataTransporter, MatrixDimensions},
};
use vortica::Diagnosis;
use vortica_testkit::{Air, Case, CaseSpec, F, Fill, Shape};

use crate::parity::Setting;

const LOG_HEIGHT: usize = 7;
const BUS: u16 = 5;

fn diagnose(case: &Case) -> Diagnosis {
    let engine = Setting::Default.engine(case.params());
    let device = engine.device();
    let key = device.transport_pk_to_device(&case.pk);
    device
        .diagnose(&key, &device.transport_proving_ctx_to_device(&case.ctx))
        .unwrap()
}

/// AIR 0 has the columns a, b and a · b, and sends [a] b times. AIR 1 receives that.
fn product_case(fill: Fill) -> Case {
    let mut air = Air::new("Product", LOG_HEIGHT);
    let inputs = air.columns(2);
    let product = air.product(&inputs);
    air.define(product);
    air.export(BUS, &inputs[..1], inputs[1]);
    Case::from_airs(Shape::production(8).params(), vec![air], fill, 0)
}

fn cell(case: &mut Case, air: usize, row: usize, column: usize) -> &mut F {
    let trace = &mut case.ctx.per_trace[air].1.common_main;
    let height = trace.height();
    &mut trace.values[column * height + row]
}

#[test]
fn a_broken_constraint_is_written_out_with_its_cells() {
    let mut case = product_case(Fill::Random);
    assert!(diagnose(&case).is_clean());
    *cell(&mut case, 0, 99, 2) += F::ONE;
    *cell(&mut case, 0, 41, 2) += F::from_u8(7);

    let diagnosis = diagnose(&case);
    assert_eq!(diagnosis.messages, []);
    let [broken] = &diagnosis.constraints[..] else {
        panic!("{diagnosis}");
    };
    assert_eq!(
        (broken.place.air, broken.place.row, broken.rows),
        (0, 41, 2)
    );
    assert!([7, F::ORDER_U32 - 7].contains(&broken.value), "{diagnosis}");
    assert!(
        broken.expression.contains("main[0] * main[1]"),
        "{diagnosis}"
    );
    let expected = (0..3).map(|column| {
        let value = cell(&mut case, 0, 41, column).as_canonical_u32();
        (format!("main[{column}]"), value)
    });
    assert_eq!(
        BTreeMap::from_iter(broken.cells.clone()),
        expected.collect()
    );
    assert!(
        diagnosis.to_string().contains("row 41 breaks constraint 0"),
        "{diagnosis}"
    );
}

#[test]
fn an_unbalanced_message_comes_with_the_rows_that_send_and_receive_it() {
    let mut case = product_case(Fill::Random);
    // Row 9 now sends its message 3 times more often, and still satisfies the constraint.
    let a = *cell(&mut case, 0, 9, 0);
    *cell(&mut case, 0, 9, 1) += F::from_u8(3);
    *cell(&mut case, 0, 9, 2) += a * F::from_u8(3);

    let diagnosis = diagnose(&case);
    assert_eq!(diagnosis.constraints, []);
    let [message] = &diagnosis.messages[..] else {
        panic!("{diagnosis}");
    };
    assert_eq!((message.bus, message.surplus, message.omitted), (BUS, 3, 0));
    assert_eq!(message.fields, [a.as_canonical_u32()]);
    let mut rows: Vec<_> = message
        .occurrences
        .iter()
        .map(|it| (it.place.air, it.place.row))
        .collect();
    rows.sort();
    assert_eq!(rows, [(0, 9), (1, 9)]);
    let text = diagnosis.to_string();
    assert!(
        text.contains("is sent 3× more than it is received"),
        "{text}"
    );
}

#[test]
fn a_message_on_every_row_and_faults_on_every_row_give_a_short_report() {
    let mut case = product_case(Fill::Constant(F::ONE));
    *cell(&mut case, 0, 0, 1) -= F::ONE;
    let diagnosis = diagnose(&case);
    let message = &diagnosis.messages[0];
    assert_eq!((message.surplus, message.occurrences.len()), (-1, 16));
    // The row whose count is now zero sends nothing.
    assert_eq!(message.omitted, (2 << LOG_HEIGHT) - 1 - 16);

    let mut case = product_case(Fill::Random);
    (0..1 << LOG_HEIGHT).for_each(|row| *cell(&mut case, 0, row, 0) += F::ONE);
    let diagnosis = diagnose(&case);
    assert_eq!(diagnosis.constraints[0].rows, 1 << LOG_HEIGHT);
    assert_eq!(diagnosis.messages.len(), 8);
}

/// The stock verifier is the oracle: a witness is clean exactly if its proof verifies.
#[test]
fn random_witnesses_are_clean_exactly_if_they_prove() {
    let mut constraints = 0;
    let mut messages = 0;
    for seed in 0..24 {
        let mut case = Case::new(&CaseSpec::from_seed(seed));
        assert!(
            diagnose(&case).is_clean(),
            "seed {seed}: {}",
            diagnose(&case)
        );

        let air = seed as usize % case.ctx.per_trace.len();
        let cells = &mut case.ctx.per_trace[air].1.common_main.values;
        let at = seed as usize * 7919 % cells.len();
        cells[at] += F::ONE;
        let diagnosis = diagnose(&case);
        let proof = case.prove(&Setting::Default.engine(case.params()));
        let verifies = proof.is_ok_and(|proof| case.verify(&proof).is_ok());
        assert_eq!(diagnosis.is_clean(), verifies, "seed {seed}: {diagnosis}");
        assert!(
            diagnosis.constraints.iter().all(|it| it.value != 0),
            "{diagnosis}"
        );
        constraints += diagnosis.constraints.len();
        messages += diagnosis.messages.len();
    }
    assert!(constraints > 0 && messages > 0);
}

#[test]
fn debug_panics_with_the_diagnosis() {
    let mut case = product_case(Fill::Random);
    let engine = Setting::Default.engine(case.params());
    let debug = |case: &Case| {
        let ctx = engine.device().transport_proving_ctx_to_device(&case.ctx);
        catch_unwind(AssertUnwindSafe(|| engine.debug(&case.airs(), &ctx)))
    };
    debug(&case).unwrap();
    *cell(&mut case, 0, 41, 2) += F::ONE;
    let panic = debug(&case).unwrap_err();
    let text = panic.downcast_ref::<String>().unwrap();
    assert!(
        text.contains("row 41 breaks constraint 0:\n  main[2] - main[0] * main[1] = 1, not 0"),
        "{text}"
    );
}
