//! The device under test, and traces as lists of rows.

use itertools::Itertools;
use openvm_stark_backend::{p3_field::PrimeField32, p3_matrix::dense::RowMajorMatrix};
use openvm_stark_sdk::config::baby_bear_poseidon2::F;
use vortica::{DeviceChoice, kernels::from_montgomery};
use vortica_device::{Device, Stream};
use vortica_traces::{Context, Trace};

pub type Rows = Vec<Vec<u32>>;

pub fn device() -> Device {
    let named = std::env::var("VORTICA_DEVICE").map(|name| name.parse().unwrap());
    Device::open(named.unwrap_or(DeviceChoice::Emulated).target()).unwrap()
}

/// Each buffer is an allocation of its own, so that a sanitizer sees an overrun.
pub fn in_context<T>(work: impl FnOnce(&mut Context) -> T) -> T {
    let device = device();
    let mut kept = Vec::new();
    let stream = device.stream().unwrap();
    work(&mut Context {
        stream: &stream,
        allocate: &mut |words| device.alloc(words).inspect(|it| kept.push(it.clone())),
    })
}

pub fn download(stream: &Stream, trace: &Trace) -> Rows {
    let cells = stream.download(&trace.cells).unwrap();
    let row = |row| cells[row..].iter().step_by(trace.height);
    let value = |word: &u32| from_montgomery(*word).as_canonical_u32();
    (0..trace.height)
        .map(|it| row(it).map(value).collect())
        .collect()
}

pub fn rows_of(matrix: &RowMajorMatrix<F>) -> Rows {
    let rows = matrix.values.chunks(matrix.width);
    rows.map(|row| row.iter().map(F::as_canonical_u32).collect())
        .collect()
}

pub fn assert_equal(what: &str, ours: &Rows, theirs: &Rows) {
    assert_eq!(ours.len(), theirs.len(), "{what}: heights");
    for (index, (ours, theirs)) in ours.iter().zip(theirs).enumerate() {
        let cells = ours.iter().zip_eq(theirs).enumerate();
        let wrong = cells
            .filter(|(_, (ours, theirs))| ours != theirs)
            .take(8)
            .collect_vec();
        assert!(wrong.is_empty(), "{what}: row {index} has {wrong:?}");
    }
}
