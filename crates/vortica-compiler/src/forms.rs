//! Interactions as linear forms in columns, from which GKR computes its leaves whenever it reads them.
//!
//! Most fields of a message are a cell, or a sum of two. Any other expression becomes a derived column, which is computed
//! once and shared by all interactions that have it.

use openvm_stark_backend::{interaction::Interaction, p3_field::PrimeCharacteristicRing};
use rustc_hash::FxHashMap;

use crate::{
    Chunk, F, Variables,
    chunk::{Builder, Limits, cut},
    graph::{Graph, Id, Node},
};

/// A multiple of a column. The derived columns follow those of the trace.
#[derive(Clone, Copy, Debug)]
pub struct Multiple {
    /// The number of the column.
    pub column: usize,
    /// What its cell is multiplied by.
    pub factor: F,
}

/// One interaction.
#[derive(Clone, Debug)]
pub struct Form {
    /// The count is this, if there is any, plus `count_offset`.
    pub count: Option<Multiple>,
    /// The constant part of the count.
    pub count_offset: F,
    /// The summands of the fields, each with the place of its field in the message.
    pub terms: Vec<(usize, Multiple)>,
    /// The constant parts of the fields that are not constants altogether, each with its place.
    pub offsets: Vec<(usize, F)>,
}

/// The interactions of one AIR.
pub struct Forms {
    /// One for each interaction.
    pub interactions: Vec<Form>,
    /// The expression of each derived column.
    derived: Vec<Id>,
}

/// An expression as a constant plus multiples of two cells at most, or of one other node.
#[derive(Clone, Copy)]
struct Linear {
    terms: [Option<(Id, F)>; 2],
    offset: F,
}

impl Linear {
    fn of(id: Id, factor: F) -> Self {
        Self {
            terms: [Some((id, factor)), None],
            offset: F::ZERO,
        }
    }

    fn terms(self) -> impl Iterator<Item = (Id, F)> {
        self.terms.into_iter().flatten()
    }
}

impl Forms {
    pub(crate) fn new(
        graph: &Graph,
        variables: Variables,
        interactions: &[Interaction<Id>],
    ) -> Self {
        let column_of = |id| match graph.node(id) {
            Node::Variable(it) => Some(it as usize).filter(|&it| it < variables.columns),
            _ => None,
        };
        let roots = interactions
            .iter()
            .flat_map(|it| it.message.iter().chain([&it.count]));
        let linear = linear_nodes(graph, roots.max().map_or(0, |id| id + 1), |id| {
            column_of(id).is_some()
        });

        let mut derived = Vec::new();
        let mut numbers = FxHashMap::default();
        let mut multiple = |(id, factor): (Id, F)| {
            let derive = || {
                derived.push(id);
                variables.columns + derived.len() - 1
            };
            let column = column_of(id).unwrap_or_else(|| *numbers.entry(id).or_insert_with(derive));
            Multiple { column, factor }
        };
        let form = |interaction: &Interaction<Id>| {
            let mut count = linear[interaction.count as usize];
            if count.terms().count() > 1 {
                let (sum, factor) = graph.unscaled(interaction.count);
                count = Linear::of(sum, factor);
            }
            let mut form = Form {
                count: count.terms().next().map(&mut multiple),
                count_offset: count.offset,
                terms: Vec::new(),
                offsets: Vec::new(),
            };
            for (place, &id) in interaction.message.iter().enumerate() {
                let field = linear[id as usize];
                form.terms
                    .extend(field.terms().map(|term| (place, multiple(term))));
                if field.offset != F::ZERO && !matches!(graph.node(id), Node::Constant(_)) {
                    form.offsets.push((place, field.offset));
                }
            }
            form
        };
        Self {
            interactions: interactions.iter().map(form).collect(),
            derived,
        }
    }

    /// The number of derived columns.
    pub fn derived_columns(&self) -> usize {
        self.derived.len()
    }

    /// The program that emits each derived column as the count of a fraction without a message.
    pub(crate) fn program(&self, graph: &Graph, chunk_size: usize) -> Vec<Chunk> {
        let chunk = |range: std::ops::Range<usize>| {
            let mut builder = Builder::default();
            range.for_each(|index| builder.fraction(graph, self.derived[index], index));
            builder.finish()
        };
        let roots = self.derived.iter().map(|&id| [id]);
        let ranges = cut(graph, roots, Limits::thrifty(chunk_size));
        ranges.into_iter().map(chunk).collect()
    }
}

/// The linear form of each node below `end`.
fn linear_nodes(graph: &Graph, end: Id, is_cell: impl Fn(Id) -> bool) -> Vec<Linear> {
    let mut nodes: Vec<Linear> = Vec::with_capacity(end as usize);
    for id in 0..end {
        let node = graph.node(id);
        let whole = Linear::of(id, F::ONE);
        let mut terms = Vec::new();
        let mut offset = F::ZERO;
        for (summand, by) in node.summands() {
            let summand = nodes[summand as usize];
            terms.extend(summand.terms().map(|(id, factor)| (id, factor * by)));
            offset += summand.offset * by;
        }
        nodes.push(match (node, &terms[..]) {
            (Node::Constant(offset), _) => Linear {
                terms: [None; 2],
                offset,
            },
            (_, &[only]) => Linear {
                terms: [Some(only), None],
                offset,
            },
            (_, &[a, b]) if is_cell(a.0) && is_cell(b.0) => Linear {
                terms: [Some(a), Some(b)],
                offset,
            },
            _ => whole,
        });
    }
    nodes
}
