//! Descriptions of a case, from which a seed picks one.

use openvm_stark_backend::{
    SystemParams, WhirConfig, WhirProximityStrategy, WhirRoundConfig,
    interaction::LogUpSecurityParameters, p3_field::PrimeField32,
};

use crate::{F, Fill, Presence};

/// System parameters with toy security.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shape {
    /// The univariate round covers `2^l_skip` rows.
    pub l_skip: usize,
    /// The logarithm of the stacked height: `l_skip + n_stack`.
    pub log_height: usize,
    /// WHIR folds, and a query opens, `2^k` rows.
    pub k: usize,
    /// The logarithm of the code's inverse rate.
    pub log_blowup: usize,
    /// The configured constraint degree.
    pub degree: usize,
    /// WHIR runs at least once, and stops before its polynomial gets shorter than this.
    pub log_final_len: usize,
    /// Queries in each WHIR round.
    pub queries: usize,
    /// Grinding bits before the LogUp challenges, WHIR's batching, each fold, and the queries.
    pub grinding: [usize; 4],
}

impl Shape {
    /// The shape of OpenVM's app proofs, at another height.
    pub fn production(log_height: usize) -> Self {
        Self {
            l_skip: 4,
            log_height,
            k: 4,
            log_blowup: 1,
            degree: 3,
            log_final_len: 1,
            queries: 5,
            grinding: [4, 3, 2, 5],
        }
    }

    /// The parameters, with no bound on stacked width or trace heights that a test could reach.
    pub fn params(&self) -> SystemParams {
        let [
            logup_bits,
            mu_pow_bits,
            folding_pow_bits,
            query_phase_pow_bits,
        ] = self.grinding;
        let foldable = self.log_height.saturating_sub(self.log_final_len);
        let rounds = foldable.checked_div(self.k).unwrap_or(0).max(1);
        let round = WhirRoundConfig {
            num_queries: self.queries,
        };
        SystemParams {
            l_skip: self.l_skip,
            n_stack: self.log_height - self.l_skip,
            w_stack: 1 << 20,
            log_blowup: self.log_blowup,
            whir: WhirConfig {
                k: self.k,
                rounds: vec![round; rounds],
                mu_pow_bits,
                query_phase_pow_bits,
                folding_pow_bits,
                proximity: WhirProximityStrategy::UniqueDecoding,
            },
            logup: LogUpSecurityParameters {
                max_interaction_count: F::ORDER_U32,
                log_max_message_length: 7,
                pow_bits: logup_bits,
            },
            max_constraint_degree: self.degree,
        }
    }
}

/// The outline of a random AIR. It needs a constraint or an interaction.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AirSpec {
    /// The trace has `2^log_height` rows.
    pub log_height: usize,
    /// Columns of the common trace.
    pub width: usize,
    /// Preprocessed columns.
    pub preprocessed: usize,
    /// Columns of each cached trace.
    pub cached: Vec<usize>,
    /// Public values.
    pub public_values: usize,
    /// The highest degree, which something reaches; `None` for the configured one.
    pub degree: Option<usize>,
    /// Constraints. Those that happen to be equal count once in the key.
    pub constraints: usize,
    /// Interactions.
    pub interactions: usize,
    /// How many of the interactions another AIR receives, as in [`crate::Air::export`].
    pub exported: usize,
    /// The most fields in a message.
    pub message_len: usize,
    /// Whether anything reads the next row.
    pub rotation: bool,
    /// Whether selectors appear anywhere, or only as factors of constraints, as in OpenVM's AIRs.
    /// With neither this nor rotation, the interactions that are not exported must come in pairs.
    pub free_selectors: bool,
    /// Whether the key requires the AIR, and the proof has it.
    pub presence: Presence,
}

impl AirSpec {
    /// A small AIR with constraints, interactions, public values and rotation.
    pub fn new(log_height: usize) -> Self {
        Self {
            log_height,
            width: 11,
            preprocessed: 0,
            cached: Vec::new(),
            public_values: 2,
            degree: None,
            constraints: 8,
            interactions: 4,
            exported: 0,
            message_len: 4,
            rotation: true,
            free_selectors: true,
            presence: Presence::Optional,
        }
    }

    /// Like [`AirSpec::new`], with a preprocessed trace, two cached ones, and a receiver.
    pub fn with_all_parts(log_height: usize) -> Self {
        Self {
            preprocessed: 2,
            cached: vec![3, 1],
            constraints: 12,
            interactions: 6,
            exported: 1,
            ..Self::new(log_height)
        }
    }
}

/// The outline of a [`crate::Case`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CaseSpec {
    /// The system parameters.
    pub params: SystemParams,
    /// The AIRs, in the key's order. Receivers follow them.
    pub airs: Vec<AirSpec>,
    /// What goes into free cells.
    pub fill: Fill,
    /// Picks the constraints, interactions and cells.
    pub seed: u64,
}

impl CaseSpec {
    /// Random cells, and seed zero.
    pub fn new(params: SystemParams, airs: impl IntoIterator<Item = AirSpec>) -> Self {
        Self {
            params,
            airs: airs.into_iter().collect(),
            fill: Fill::Random,
            seed: 0,
        }
    }
}
