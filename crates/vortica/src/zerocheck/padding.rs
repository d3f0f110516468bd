//! The points of a round that lie in a trace's padding, and what they add to its sums.
//!
//! There the constraints are zero and LogUp's terms are constant. The last point is evaluated all the same if the AIR
//! reads a selector or the next row, which there is the first.

use std::ops::Range;

use openvm_stark_backend::p3_field::PrimeCharacteristicRing;

use super::Context;
use crate::{field::EF, program::fewest_points};

/// The points before the padding are rounded up to this part of all, which leaves a warp room for several steps.
const PARTS: usize = 32;

impl Context<'_> {
    /// Which of the 2^`log_points` points of trace `index` are not evaluated, when sums keep the low `kept` bits. They end
    /// with the trace, or one run of those bits before.
    pub(super) fn skipped_points(
        &self,
        index: usize,
        log_points: usize,
        kept: usize,
    ) -> Option<Range<usize>> {
        let trace = &self.statement.traces[index];
        let all = 1 << log_points;
        let first = self.rows.live[index]
            .div_ceil((1 << trace.log_lifted) / all)
            .next_multiple_of(fewest_points(kept).max(all / PARTS));
        (first < all).then(|| first..all - (usize::from(!trace.key.is_local) << kept))
    }
}

/// The sum of the monomials in `factors`, over the exponents in `range`.
pub(super) fn monomial_sum(factors: &[EF], range: Range<usize>) -> EF {
    let mut below = [EF::ZERO; 2];
    let mut all = EF::ONE;
    for (bit, &factor) in factors.iter().enumerate() {
        for (below, end) in below.iter_mut().zip([range.start, range.end]) {
            if end >> bit & 1 == 1 {
                *below = all + factor * *below;
            }
        }
        all += all * factor;
    }
    match range.end >> factors.len() {
        0 => below[1] - below[0],
        _ => all - below[0],
    }
}
