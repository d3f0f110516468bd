//! All that depends only on the proving key, prepared once when the key is loaded.

use std::sync::Arc;

use itertools::Itertools;
use openvm_stark_backend::keygen::types::StarkVerifyingKey;
use vortica_compiler::{Air, Channel, Form, Forms, Regrouping, Round};
use vortica_device::Buffer;

use crate::{
    Options, Result, Tuning,
    field::{COORDINATES, F},
    program::{ChunkWeights, Listing, Mode, Program},
    runtime::Session,
};

/// The words of a stored leaf.
pub(crate) const LEAF_WORDS: usize = 1 + COORDINATES;

/// Whether GKR stores the denominators of `form`, since they would take longer to compute in each pass than to read.
pub(crate) fn stores_denominators(form: &Form, options: &Options) -> bool {
    options.keep_leaves && form.terms.len() > options.tuning.leaf_terms
}

/// The compiled constraints of one AIR, on the device.
///
/// As with [`crate::Matrix`], one that could not be transported holds the error.
#[derive(Clone)]
pub struct PreparedAir(pub(crate) Result<Arc<AirKey>>);

/// The terms of one channel that round 0 interpolates together.
pub(crate) struct Class {
    pub channel: Channel,
    /// The class has a slot for each of this many planes: the skip domain, and then its cosets.
    pub degree: usize,
    pub first_slot: usize,
}

/// One AIR's programs, as [`Listing`]s on the host or as [`Program`]s on the device.
pub(crate) struct AirKey<P = Program, List = Buffer<u32>> {
    pub air: Air,
    pub interactions: usize,
    pub constraints: usize,
    pub longest_message: usize,
    /// Whether the interactions read neither the next row nor a selector.
    pub has_local_interactions: bool,
    /// Whether the constraints do not either, so that the last row is like any other.
    pub is_local: bool,
    pub classes: Vec<Class>,
    /// The variables that `cosets` reads, a column's rotation beside the column.
    pub extended: List,
    /// The leaves of GKR, where they are stored.
    pub fractions: P,
    /// The leaves as linear forms, and the program for the derived columns that those read.
    pub forms: Forms,
    pub derived: P,
    /// Round 0 on the skip domain, where only LogUp is not zero.
    pub rows: P,
    /// Round 0 on the cosets.
    pub cosets: P,
    /// The multilinear rounds. A channel has one slot for each point.
    pub pairs: P,
    /// Gives the weights of `pairs`.
    pub regrouping: Regrouping,
}

impl<P, List> AirKey<P, List> {
    pub(crate) fn round0_slots(&self) -> usize {
        self.classes.iter().map(|class| class.degree).sum()
    }

    pub(crate) fn logup_classes(&self) -> impl Iterator<Item = &Class> {
        self.classes
            .iter()
            .filter(|class| class.channel != Channel::Constraints)
    }

    /// How many cosets round 0 extends the trace to.
    pub(crate) fn coset_count(&self) -> usize {
        self.classes
            .iter()
            .map(|class| class.degree - 1)
            .max()
            .unwrap_or(0)
    }

    pub(crate) fn programs(&self) -> [&P; 5] {
        [
            &self.fractions,
            &self.derived,
            &self.rows,
            &self.cosets,
            &self.pairs,
        ]
    }

    /// The columns that GKR adds to a trace of 2^`log_rows` rows in order to read its leaves as linear forms. `None` if it
    /// stores them whole instead, because the trace is short or that takes less memory.
    pub(crate) fn form_columns(&self, log_rows: usize, options: &Options) -> Option<usize> {
        let stored = self
            .forms
            .interactions
            .iter()
            .filter(|form| stores_denominators(form, options));
        let columns = self.forms.derived_columns() + COORDINATES * stored.count();
        (log_rows >= options.tuning.log_padding_tile && columns < LEAF_WORDS * self.interactions)
            .then_some(columns)
    }
}

impl AirKey {
    /// Starts to compile the kernels that a trace of 2^`log_rows` rows is worth, and returns their
    /// programs.
    pub(crate) fn request_kernels(&self, session: &Session, log_rows: usize) -> Vec<&Program> {
        let log_pairs = log_rows.saturating_sub(session.params.l_skip + 1);
        let leaves = if self.form_columns(log_rows, &session.options).is_some() {
            &self.derived
        } else {
            &self.fractions
        };
        [leaves, &self.rows, &self.cosets, &self.pairs]
            .into_iter()
            .zip([log_rows, log_rows, log_rows, log_pairs])
            .filter(|(program, log_points)| program.request(session, *log_points))
            .map(|(program, _)| program)
            .collect()
    }
}

impl AirKey<Listing, Vec<u32>> {
    pub(crate) fn compile<D>(
        vk: &StarkVerifyingKey<F, D>,
        degree: usize,
        tuning: &Tuning,
    ) -> Result<Self, vortica_compiler::Error> {
        let air = Air::new(vk, degree)?;
        let variables = air.variables();
        let modes = [
            Mode::Fractions,
            Mode::Fractions,
            Mode::Rows,
            Mode::Cosets,
            Mode::pairs(degree).0,
        ];
        let [mut fractions, mut derived, mut rows, mut cosets, mut pairs] =
            modes.map(|mode| Listing::new(mode, variables));

        for chunk in air.fractions(tuning.base_chunk) {
            fractions.push(chunk, [(0, 0)].into_iter(), ChunkWeights::Powers, tuning);
        }
        let (forms, chunks) = air.forms(tuning.base_chunk);
        for chunk in chunks {
            derived.push(chunk, [(0, 0)].into_iter(), ChunkWeights::Powers, tuning);
        }

        let mut classes = Vec::new();
        let mut first_slot = 0;
        for class in air.sums(tuning.base_chunk, Round::Univariate) {
            let is_constraints = class.channel == Channel::Constraints;
            let weights = if is_constraints {
                ChunkWeights::Powers
            } else {
                ChunkWeights::OfAir
            };
            let slots =
                |planes: std::ops::Range<usize>| planes.map(|plane| (plane, first_slot + plane));
            for chunk in class.chunks {
                if !is_constraints {
                    rows.push(chunk.clone(), slots(0..1), weights, tuning);
                }
                if class.degree > 1 {
                    cosets.push(chunk, slots(1..class.degree), weights, tuning);
                }
            }
            classes.push(Class {
                channel: class.channel,
                degree: class.degree,
                first_slot,
            });
            first_slot += class.degree;
        }

        let (sums, regrouping) = air.regrouped_sums(tuning.extension_chunk);
        for (channel, chunks) in sums {
            for chunk in chunks {
                let slots = (0..degree).map(|plane| (plane, channel as usize * degree + plane));
                pairs.push(chunk, slots, ChunkWeights::OfAir, tuning);
            }
        }

        let by_column = |&variable: &u32| (variable as usize % variables.columns.max(1), variable);
        let is_local = |program: &Listing| {
            program
                .variables_read()
                .all(|it| (it as usize) < variables.columns)
        };
        let dag = &vk.symbolic_constraints;
        Ok(Self {
            interactions: dag.interactions.len(),
            constraints: dag.constraints.num_constraints(),
            longest_message: dag
                .interactions
                .iter()
                .map(|i| i.message.len())
                .max()
                .unwrap_or(0),
            has_local_interactions: is_local(&fractions),
            is_local: is_local(&fractions) && is_local(&cosets) && is_local(&pairs),
            extended: cosets
                .variables_read()
                .sorted_by_key(by_column)
                .dedup()
                .collect(),
            air,
            classes,
            fractions,
            forms,
            derived,
            rows,
            cosets,
            pairs,
            regrouping,
        })
    }

    pub(crate) fn upload(self, session: &Session) -> Result<AirKey> {
        Ok(AirKey {
            air: self.air,
            interactions: self.interactions,
            constraints: self.constraints,
            longest_message: self.longest_message,
            has_local_interactions: self.has_local_interactions,
            is_local: self.is_local,
            classes: self.classes,
            extended: session.keep(&self.extended)?,
            fractions: self.fractions.upload(session)?,
            forms: self.forms,
            derived: self.derived.upload(session)?,
            rows: self.rows.upload(session)?,
            cosets: self.cosets.upload(session)?,
            pairs: self.pairs.upload(session)?,
            regrouping: self.regrouping,
        })
    }
}
