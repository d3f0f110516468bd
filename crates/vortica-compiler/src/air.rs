//! From a verifying key to programs.

use itertools::Itertools;
use openvm_stark_backend::{
    interaction::Interaction, keygen::types::StarkVerifyingKey, p3_field::PrimeCharacteristicRing,
};

use crate::{
    Chunk, EF, F,
    chunk::{Builder, Limits, cut},
    cluster::cluster,
    collapse::{LogUpSum, Seed},
    factor::{Term, weighted_sum},
    forms::Forms,
    graph::{Graph, Id, Node},
    import::{import, import_interactions, used_by_interactions},
    regroup::{Regrouper, Regrouping},
    rewrite::rewrite,
    shorten::Shortener,
    weights::Weight,
};

/// A key that key generation cannot have made.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A node names a cell, public value or node that does not exist.
    #[error("node {0} of its constraints refers to something that does not exist")]
    Dangling(usize),
    /// An expression exceeds the degree that the key states.
    #[error("it has an expression of degree {found}, above the limit of {limit}")]
    Degree {
        /// The expression's degree.
        found: usize,
        /// The key's limit.
        limit: usize,
    },
}

/// How a program numbers what it reads: the columns in the order preprocessed, cached, common;
/// then, if the AIR rotates, the same columns one row on; then the three selectors.
#[derive(Clone, Copy, Debug)]
pub struct Variables {
    /// The columns of all parts.
    pub columns: usize,
    /// Whether the AIR reads the next row.
    pub rotates: bool,
}

impl Variables {
    /// Those of the AIR of `vk`.
    pub fn of<D>(vk: &StarkVerifyingKey<F, D>) -> Self {
        Self {
            columns: vk.params.width.total_width(),
            rotates: vk.params.need_rot,
        }
    }

    /// The number of `is_first_row`. `is_transition` and `is_last_row` follow it.
    pub fn first_selector(&self) -> usize {
        self.columns << usize::from(self.rotates)
    }

    /// How many variables there are.
    pub fn count(&self) -> usize {
        self.first_selector() + 3
    }
}

/// One of an AIR's three sums, in the order in which the protocol batches them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Channel {
    /// Σ eq(ξ, σ) · count over the interactions σ, weighted by [`Air::logup_weights`].
    Numerator,
    /// Σ eq(ξ, σ) · (the β-hash of message and bus), weighted by [`Air::logup_weights`].
    Denominator,
    /// Σ λ^i · constraint i. The weights are the powers of λ.
    Constraints,
}

/// The rounds that a program is shaped for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Round {
    /// Round 0, where a class of degree d is evaluated on d − 1 cosets. Terms are split into
    /// classes by degree wherever that saves work.
    Univariate,
    /// The later rounds, which have few points. A channel is one class, and long terms are cut up.
    Multilinear,
}

/// The terms of one channel that are evaluated as a polynomial of one degree.
#[derive(Clone, Debug)]
pub struct Class {
    /// The sum that the terms belong to.
    pub channel: Channel,
    /// A bound on their degree, at least 1.
    pub degree: usize,
    /// The chunks, whose results add up to the class.
    pub chunks: Vec<Chunk>,
}

/// What decides the memory of an AIR's interactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InteractionSizes {
    /// As for [`Forms::derived_columns`].
    pub derived_columns: usize,
    /// Whether they are known to read neither the next row nor a selector.
    pub are_local: bool,
}

impl InteractionSizes {
    /// Those of the AIR of `vk`. It leaves out the constraints, and so is far quicker than [`Air::new`].
    pub fn of<D>(vk: &StarkVerifyingKey<F, D>) -> Result<Self, Error> {
        let variables = Variables::of(vk);
        let used = used_by_interactions(vk);
        let mut graph = Graph::default();
        let ids = import(&mut graph, vk, variables, |node| used[node])?;
        let root = |&index: &usize| ids.get(index).copied().ok_or(Error::Dangling(index));
        let forms = Forms::new(&graph, variables, &import_interactions(vk, root)?);
        let is_remote =
            |id| matches!(graph.node(id), Node::Variable(it) if it as usize >= variables.columns);
        Ok(Self {
            derived_columns: forms.derived_columns(),
            are_local: !(0..graph.len() as Id).any(is_remote),
        })
    }
}

/// The simplified constraints and interactions of one AIR.
pub struct Air {
    graph: Graph,
    variables: Variables,
    constraints: Vec<Id>,
    interactions: Vec<Interaction<Id>>,
    numerator: LogUpSum,
    denominator: LogUpSum,
}

impl Air {
    /// Simplifies the AIR of `vk`, whose expressions may have degree up to `max_degree`.
    pub fn new<D>(vk: &StarkVerifyingKey<F, D>, max_degree: usize) -> Result<Self, Error> {
        let variables = Variables::of(vk);
        let mut graph = Graph::default();
        let ids = import(&mut graph, vk, variables, |_| true)?;
        let root = |&index: &usize| {
            let id = *ids.get(index).ok_or(Error::Dangling(index))?;
            match graph.degree(id) {
                found if found > max_degree => Err(Error::Degree {
                    found,
                    limit: max_degree,
                }),
                _ => Ok(id),
            }
        };
        let dag = &vk.symbolic_constraints;
        let constraints = dag.constraints.constraint_idx.iter().map(root);
        let constraints: Vec<_> = constraints.try_collect()?;
        let interactions = import_interactions(vk, root)?;

        let mut counts = Vec::new();
        let mut fields = Vec::new();
        for (interaction, expressions) in interactions.iter().enumerate() {
            let seed = |(power, node)| Seed {
                node,
                interaction,
                power,
            };
            let bus = graph.constant(bus_term(expressions));
            counts.push(seed((0, expressions.count)));
            let message = expressions.message.iter().copied();
            fields.extend(message.chain([bus]).enumerate().map(seed));
        }
        Ok(Self {
            numerator: LogUpSum::new(&mut graph, counts),
            denominator: LogUpSum::new(&mut graph, fields),
            constraints: rewrite(&mut graph, &constraints),
            graph,
            variables,
            interactions,
        })
    }

    /// The numbering of what the programs read.
    pub fn variables(&self) -> Variables {
        self.variables
    }

    #[cfg(test)]
    pub(crate) fn constraint_degrees(&self) -> impl Iterator<Item = usize> {
        self.constraints.iter().map(|&id| self.graph.degree(id))
    }

    /// The terms of each channel, less the linear constraints.
    fn channels(&self) -> [(Channel, Vec<Term>); 3] {
        let numerators = self.numerator.atoms();
        let constraints = terms(&self.constraints, 0).filter(|t| self.graph.degree(t.node) > 1);
        [
            (Channel::Numerator, terms(numerators, 0).collect_vec()),
            (
                Channel::Denominator,
                terms(self.denominator.atoms(), numerators.len()).collect_vec(),
            ),
            (Channel::Constraints, constraints.collect_vec()),
        ]
    }

    /// The sums of the multilinear rounds, as chunks of about `chunk_size` operations whose weights all come from
    /// the [`Regrouping`]. It changes as the prover does.
    #[doc(hidden)]
    pub fn regrouped_sums(&self, chunk_size: usize) -> ([(Channel, Vec<Chunk>); 3], Regrouping) {
        let logup = self.numerator.atoms().len() + self.denominator.atoms().len();
        let given = logup + self.constraints.len();
        let mut regrouper = Regrouper::new(self.graph.clone(), given, chunk_size);
        let sums = self.channels().map(|(channel, terms)| {
            let first = if channel == Channel::Constraints {
                logup
            } else {
                0
            };
            let weighted = |term: Term| (term.node, Weight::given(first + term.weight));
            (
                channel,
                regrouper.chunks(terms.into_iter().map(weighted).collect()),
            )
        });
        (sums, regrouper.finish())
    }

    /// The zerocheck's sums, in chunks of about `chunk_size` operations.
    ///
    /// Linear constraints are left out: one that holds on every row holds on every extension of
    /// the rows.
    pub fn sums(&self, chunk_size: usize, round: Round) -> Vec<Class> {
        let mut graph = self.graph.clone();
        let mut classes = Vec::new();
        for (channel, mut terms) in self.channels() {
            let mut limits = Limits::thrifty(chunk_size);
            match round {
                Round::Univariate => terms = cluster(&graph, &terms, chunk_size),
                Round::Multilinear => {
                    limits.allowance = 2 * self.graph.len();
                    let whole = terms.iter().map(|term| (term.node, term.weight)).collect();
                    let pieces = Shortener::new(&mut graph, chunk_size)
                        .pieces(whole)
                        .into_iter();
                    terms = pieces.map(|(node, weight)| Term { node, weight }).collect();
                }
            }
            let mut classify = |key| classify(&mut graph, channel, &terms, limits, key);
            classes.extend(match round {
                Round::Univariate => {
                    let merged = classify(|degree| degree.min(2));
                    let split = classify(|degree| degree);
                    std::cmp::min_by_key(merged, split, |classes| coset_work(classes))
                }
                Round::Multilinear => classify(|_| 0),
            });
        }
        classes
    }

    /// The weights of the two LogUp channels, given the weight of each interaction and the powers
    /// of β up to the longest message.
    pub fn logup_weights(&self, interaction_weights: &[EF], beta_powers: &[EF]) -> Vec<EF> {
        let mut weights = self.numerator.weights(interaction_weights, beta_powers);
        weights.extend(self.denominator.weights(interaction_weights, beta_powers));
        weights
    }

    /// The program that emits one fraction for each interaction, in chunks of about `chunk_size`
    /// operations. Its weights are the powers of β. It leaves out [`Air::fraction_biases`].
    pub fn fractions(&self, chunk_size: usize) -> Vec<Chunk> {
        let roots = self.interactions.iter().map(|interaction| {
            let message = interaction.message.iter().copied();
            message.chain([interaction.count])
        });
        let chunk = |range: std::ops::Range<usize>| {
            let mut builder = Builder::default();
            for index in range {
                let interaction = &self.interactions[index];
                for (power, &field) in interaction.message.iter().enumerate() {
                    if !matches!(self.graph.node(field), Node::Constant(_)) {
                        builder.term(&self.graph, field, power);
                    }
                }
                builder.fraction(&self.graph, interaction.count, index);
            }
            builder.finish()
        };
        let ranges = cut(&self.graph, roots, Limits::thrifty(chunk_size));
        ranges.into_iter().map(chunk).collect()
    }

    /// The interactions as linear forms, and the program for their derived columns, in chunks of about `chunk_size`
    /// operations. The forms leave out [`Air::fraction_biases`]. They change as the prover does.
    #[doc(hidden)]
    pub fn forms(&self, chunk_size: usize) -> (Forms, Vec<Chunk>) {
        let forms = Forms::new(&self.graph, self.variables, &self.interactions);
        let program = forms.program(&self.graph, chunk_size);
        (forms, program)
    }

    /// For each interaction, the part of its denominator that is the same on every row: α, the
    /// bus and the constant fields.
    pub fn fraction_biases(&self, alpha: EF, beta_powers: &[EF]) -> Vec<EF> {
        let bias = |interaction: &Interaction<Id>| {
            let mut sum = alpha + beta_powers[interaction.message.len()] * bus_term(interaction);
            for (&field, &power) in interaction.message.iter().zip(beta_powers) {
                if let Node::Constant(value) = self.graph.node(field) {
                    sum += power * value;
                }
            }
            sum
        };
        self.interactions.iter().map(bias).collect()
    }
}

/// The value that follows a message in its hash.
fn bus_term(interaction: &Interaction<Id>) -> F {
    F::from_u32(u32::from(interaction.bus_index) + 1)
}

/// One term for each node, with consecutive weights from `first_weight` on.
fn terms(nodes: &[Id], first_weight: usize) -> impl Iterator<Item = Term> {
    let term = |(&node, weight)| Term { node, weight };
    nodes.iter().zip(first_weight..).map(term)
}

/// One class for each value that `key` gives to the degrees of `terms`.
fn classify(
    graph: &mut Graph,
    channel: Channel,
    terms: &[Term],
    limits: Limits,
    key: fn(usize) -> usize,
) -> Vec<Class> {
    let graded = terms
        .iter()
        .map(|&term| (graph.degree(term.node).max(1), term));
    let groups = graded.into_group_map_by(|&(degree, _)| key(degree));
    let class = |(_, group): (usize, Vec<(usize, Term)>)| {
        let (degrees, terms): (Vec<_>, Vec<_>) = group.into_iter().unzip();
        Class {
            channel,
            degree: degrees.into_iter().fold(1, usize::max),
            chunks: weighted_sum(graph, &terms, limits),
        }
    };
    groups
        .into_iter()
        .sorted_by_key(|(key, _)| *key)
        .map(class)
        .collect()
}

/// The operations that `classes` cost for one row of round 0.
fn coset_work(classes: &[Class]) -> usize {
    /// What a chunk pays to weight its result and add it up, in operations.
    const CHUNK_OVERHEAD: usize = 16;
    let work = |class: &Class| {
        let cosets = class.degree - usize::from(class.channel == Channel::Constraints);
        let cost = |chunk: &Chunk| chunk.size() + chunk.variables().len() + CHUNK_OVERHEAD;
        cosets * class.chunks.iter().map(cost).sum::<usize>()
    };
    classes.iter().map(work).sum()
}
