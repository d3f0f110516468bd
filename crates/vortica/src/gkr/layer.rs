//! The sumcheck of one layer: Σ_y eq(ξ, y) · (p0 q1 + p1 q0 + λ q0 q1)(y).
//!
//! eq is factored out of each round polynomial, which leaves a quadratic. The device finds two
//! rounds at a time, and the host finishes.

use openvm_stark_backend::{
    p3_field::PrimeCharacteristicRing, poly_common::evals_eq_hypercube_serial,
};
use vortica_device::Buffer;

use super::{
    Buffers,
    host::{Fraction, Quadratic, Remainder},
    launch::{self, Nodes, Pass},
    level::Level,
    reading::{GROUP, Reading},
};
use crate::{
    Hash, Result,
    channel::Channel,
    field::{EF, Ext},
    poly::{Ratios, SplitTable, eq, line},
};

pub(super) struct Layer<'a, 'c, H: Hash> {
    channel: &'a mut Channel<'c, H>,
    xi: &'a [EF],
    /// Batches the numerator's claim with the denominator's.
    lambda: EF,
    /// eq(ξ, ρ) over the variables bound so far.
    bound_eq: EF,
    /// The sum over the other variables, without `bound_eq`.
    claim: EF,
    /// The challenges so far.
    pub rho: Vec<EF>,
    pub polynomials: Vec<[EF; 3]>,
}

impl<'a, 'c, H: Hash> Layer<'a, 'c, H> {
    /// `above` are the two children that the layer above has ended with.
    pub(super) fn new(channel: &'a mut Channel<'c, H>, xi: &'a [EF], above: [Fraction; 2]) -> Self {
        let lambda = channel.sample();
        let [left, right] = above.map(|child| child.p + lambda * child.q);
        Self {
            lambda,
            claim: line(left, right, xi[0]),
            channel,
            xi,
            bound_eq: EF::ONE,
            rho: Vec::new(),
            polynomials: Vec::new(),
        }
    }

    /// Sends a round polynomial, given without its eq factors, and returns the challenge.
    fn round(&mut self, quadratic: Quadratic) -> EF {
        let xi = self.xi[self.rho.len()];
        let slope = self.bound_eq * (xi.double() - EF::ONE);
        let mut factor = self.bound_eq * xi - slope;
        let polynomial = quadratic.at_1_2_3().map(|value| {
            factor += slope;
            factor * value
        });
        self.channel.observe(&polynomial);
        self.polynomials.push(polynomial);
        let challenge = self.channel.sample();
        self.bound_eq *= eq(xi, challenge);
        self.claim = quadratic.at(challenge);
        self.rho.push(challenge);
        challenge
    }

    /// Runs rounds until few variables are left, and returns the children over those. `work` is
    /// free memory.
    pub(super) fn on_device(
        &mut self,
        mut level: Level,
        mut reading: Reading,
        buffers: &Buffers,
        work: &Buffer<Ext>,
    ) -> Result<Vec<Fraction>> {
        let session = self.channel.session;
        let variables = self.xi.len();
        let ratios = Ratios::new(self.xi)?;
        // On a compact level, the low table is over the variables within a tile.
        let low_bits = level.tiles.map_or(variables / 2, |(_, log_tile)| {
            log_tile - usize::from(reading.paired) - 1
        });
        let weights = SplitTable::new(session, &buffers.weights, &ratios.ratios, low_bits)?;
        let mut kept_weights = level
            .tiles
            .map(|(tiles, _)| launch::kept_weights(session, &weights, tiles, &buffers.kept_weights))
            .transpose()?;
        let nodes = match level.tiles {
            Some((_, log_tile)) if stays_compact(log_tile) => level.len(),
            _ => level.whole_len(),
        };
        let half = first_binding_size(nodes.div_ceil(reading.nodes_per_group()));
        let halves = [work.slice(half..), work.slice(..half)];

        while variables - self.rho.len() > session.options.tuning.host_variables {
            let second = self.rho.len() + 1;
            let rest = self.rho.len() + 2;
            if level
                .tiles
                .is_some_and(|(_, log_tile)| 1 << log_tile < reading.nodes_per_group())
            {
                level = level.whole();
                kept_weights = None;
            }
            let [groups, whole_groups] =
                [level.len(), level.whole_len()].map(|it| it.div_ceil(reading.nodes_per_group()));
            let child_padding = level.padding().exp_power_of_2(reading.paired.into());
            let memory = &halves[self.rho.len() / 2 % 2];
            let pass = Pass {
                lambda: self.lambda,
                weights: kept_weights.as_ref().unwrap_or(&weights),
                log_weight_stride: rest,
                bound: reading
                    .binding
                    .map(|_| Nodes::within(memory, groups * GROUP, child_padding)),
                tallies: &buffers.tallies,
            };
            let sums = level.source.two_rounds(session, reading, &pass)?;
            if let Some(nodes) = pass.bound {
                level = level.derived(nodes, reading.log_nodes_per_child());
                reading = Reading::default();
            }

            // The groups that only fill the tree are constant.
            let padding =
                self.lambda * child_padding.square() * eq_from(&self.xi[rest..], whole_groups);
            let scale = ratios.scale(rest..variables);
            let sum = |a: usize, b: usize| match (a, b) {
                (0, 0) => EF::ZERO,
                (0..2, 0..2) => sums[3 * a + b - 1] * scale + padding,
                _ => sums[3 * a + b - 1] * scale,
            };
            let mut in_first = [0, 1, 2].map(|b| Quadratic([0, 1, 2].map(|a| sum(a, b))));
            // The corner (0, 0) has what the other three leave of the claim.
            let first = self.rho.len();
            let xi = self.xi[second];
            let [low, high] = [0, 1].map(|b| line(sum(0, b), sum(1, b), self.xi[first]));
            in_first[0].0[0] = (self.claim - line(low, high, xi)) / ratios.scale(first..rest);

            let r = self.round(Quadratic(
                [0, 1, 2].map(|a| line(in_first[0].0[a], in_first[1].0[a], xi)),
            ));
            let s = self.round(Quadratic(in_first.map(|quadratic| quadratic.at(r))));
            let both = r * s;
            reading.binding = Some([r - both, s - both, both]);
        }
        level.export(session, reading, 2 << (variables - self.rho.len()))
    }

    /// Runs the remaining rounds, and returns the two children at the point ρ.
    pub(super) fn on_host(&mut self, children: Vec<Fraction>) -> [Fraction; 2] {
        let mut remainder = Remainder::new(children, self.lambda);
        let mut weights =
            evals_eq_hypercube_serial(self.xi.get(self.rho.len() + 1..).unwrap_or_default());
        while self.rho.len() < self.xi.len() {
            let challenge = self.round(remainder.round(weights.iter().copied()));
            remainder.bind(challenge);
            weights = weights
                .chunks(2)
                .map(|pair| pair.iter().copied().sum())
                .collect();
        }
        remainder.finish()
    }
}

/// The memory that the first binding of a layer of `groups` groups writes, in elements.
fn first_binding_size(groups: usize) -> usize {
    2 * GROUP * groups.div_ceil(4)
}

/// Whether the first binding of a compact level with tiles of 2^`log_tile` nodes is always compact too.
fn stays_compact(log_tile: usize) -> bool {
    1 << log_tile >= Reading::WIDEST_GROUP
}

/// The free memory that a layer needs, in elements. Its level has `kept` of `all` nodes, in tiles of 2^`log_tile`.
pub(super) fn work_size(kept: usize, all: usize, log_tile: usize) -> usize {
    let first = if stays_compact(log_tile) { kept } else { all };
    first_binding_size(first.div_ceil(GROUP)) + first_binding_size(all.div_ceil(4 * GROUP))
}

/// Σ eq(point, y) over all y ≥ `first`.
fn eq_from(point: &[EF], first: usize) -> EF {
    if first >> point.len() != 0 {
        return EF::ZERO;
    }
    let higher = |sum: EF, (bit, &x): (usize, &EF)| match first >> bit & 1 {
        0 => line(sum, EF::ONE, x),
        _ => sum * x,
    };
    point.iter().enumerate().fold(EF::ONE, higher)
}
