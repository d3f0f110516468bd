//! Which columns the reduction treats together.

use openvm_stark_backend::SystemParams;

use super::launch::Span;
use crate::stack::Dimensions;

/// Neighbouring columns of one matrix. They share their kernels, so they are combined by λ first.
pub(super) struct Group {
    pub span: Span,
    pub commitment: usize,
    /// The index of its first column among those of all commitments.
    pub first_column: usize,
    /// The real height of a trace shorter than the skip domain, and otherwise that domain's.
    pub log_run: usize,
    pub rotates: bool,
}

/// The groups of all commitments, tallest first, and otherwise in stacking order.
pub(super) fn groups(
    commitments: &[Vec<(Dimensions, bool)>],
    params: &SystemParams,
    max_width: usize,
) -> Vec<Group> {
    let mut groups = Vec::new();
    let mut first_cell = 0usize;
    let mut first_column = 0;
    for (commitment, matrices) in commitments.iter().enumerate() {
        for &(size, rotates) in matrices {
            let variables = size.log_height.saturating_sub(params.l_skip);
            for column in (0..size.width).step_by(max_width) {
                let width = max_width.min(size.width - column);
                groups.push(Group {
                    span: Span {
                        first_cell,
                        width,
                        variables,
                    },
                    commitment,
                    first_column,
                    log_run: size.log_height.min(params.l_skip),
                    rotates,
                });
                first_cell += width << (params.l_skip + variables);
                first_column += width;
            }
        }
        first_cell = first_cell.next_multiple_of(1 << params.log_stacked_height());
    }
    groups.sort_by_key(|group| std::cmp::Reverse(group.span.variables));
    groups
}

/// Joins the spans of `groups`, which have one height, wherever they touch.
pub(super) fn joined_spans(groups: &[Group]) -> impl Iterator<Item = Span> {
    let joined = |groups: &[Group]| Span {
        width: groups.iter().map(|group| group.span.width).sum(),
        ..groups[0].span
    };
    groups
        .chunk_by(|a, b| a.commitment == b.commitment)
        .map(joined)
}
