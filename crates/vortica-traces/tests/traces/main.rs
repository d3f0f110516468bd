//! Our traces against those of OpenVM's CPU chips, on the device that `VORTICA_DEVICE` names, or else the
//! emulated one.

mod device;
mod memory;
mod modular;
mod recursion;

use itertools::Itertools;
use rayon::prelude::*;
use vortica_device::compile_for_architecture;

#[test]
fn every_kernel_compiles_for_every_architecture() {
    let sources = vortica_traces::sources().unwrap();
    let jobs = sources.iter().cartesian_product([75, 89, 90, 120]);
    jobs.collect_vec().into_par_iter().for_each(|(source, sm)| {
        match compile_for_architecture(source, sm) {
            Ok(cubin) => assert!(cubin.starts_with(b"\x7fELF")),
            Err(error) => panic!("{} for sm_{sm}: {error}", source.name),
        }
    });
}
