//! Large tiles against small ones, at heights that a whole proof would take too long to reach.

use itertools::Itertools;
use openvm_stark_backend::p3_field::PrimeField32;
use rand::{Rng, SeedableRng, rngs::StdRng};

use super::{Columns, Encoded, Rows};
use crate::{
    Matrix,
    field::{F, Fp},
    probe::session,
    stack::StackView,
};

#[test]
fn large_tiles_give_the_codeword_of_small_ones() {
    let mut session = session();
    let rng = &mut StdRng::seed_from_u64(0);
    // From five levels in the first pass to all ten, and then a third pass.
    for (log_height, l_skip) in [
        (19, 0),
        (19, 7),
        (20, 1),
        (20, 3),
        (21, 2),
        (24, 4),
        (25, 4),
    ] {
        session.params.l_skip = l_skip;
        session.params.n_stack = log_height - l_skip;
        // One stacked column, in which a thread's words lie in several traces and past them.
        let mut matrix = |(log_rows, width): (usize, usize)| {
            let cell = |_| {
                Fp([F::ORDER_U32 - 1, rng.random_range(0..F::ORDER_U32)][rng.random_range(0..2)])
            };
            let cells = (0..width << log_rows).map(cell).collect_vec();
            Matrix::from_buffer(session.keep(&cells).unwrap().cast(), width)
        };
        let matrices = [(log_height - 2, 2), (log_height - 6, 23), (0, 5)].map(&mut matrix);
        let [small, large] = [false, true].map(|large_tiles| {
            let log_codeword = log_height + usize::from(log_height < 24);
            let codeword = Encoded {
                cells: session.runtime.device.alloc(1 << log_codeword).unwrap(),
                width: 1,
                log_height: log_codeword,
            };
            let columns = Columns {
                stack: StackView::of_traces(&session, [&matrices[..]]).unwrap(),
                first: 0,
                log_height,
                l_skip,
            };
            codeword
                .encode_with(&session, &columns, Rows::All, large_tiles)
                .unwrap();
            session
                .stream
                .download(&codeword.cells.cast::<u32>())
                .unwrap()
        });
        assert!(small == large, "2^{log_height} rows, l_skip {l_skip}");
    }
}
