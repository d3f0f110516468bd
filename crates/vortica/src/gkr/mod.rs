//! LogUp-GKR: one fraction for each interaction and row, added up a binary tree, and a sumcheck for
//! each layer on the way down.
//!
//! Level 0 is the leaves, most of which are computed from the traces whenever a pass reads them. Of the
//! others only even levels are stored, in under 11 bytes for each leaf, and a layer works in the memory
//! of the levels above it, which are finished by then.

mod host;
mod input;
mod launch;
mod layer;
mod level;
mod params;
mod reading;
mod tiles;

use host::Fraction;
use itertools::Itertools;
use layer::Layer;
use level::{HIGHEST_COMPACT, Level};
use openvm_stark_backend::{
    p3_field::PrimeCharacteristicRing,
    proof::{GkrLayerClaims, GkrProof},
};
pub(crate) use params::UNITS;
use reading::Reading;
use tiles::Tiles;
use vortica_device::{Arena, Buffer};

use crate::{
    Error, Hash, Options, Result,
    channel::Channel,
    check::Statement,
    field::{EF, Ext},
    padding::TraceRows,
    program::Spills,
    runtime::Tallies,
};

/// What the zerocheck needs from this stage.
pub(crate) struct Challenges {
    /// The powers of β, which hashes a message, up to the longest message.
    pub beta_powers: Vec<EF>,
    /// The point at which GKR leaves its claims on the leaves.
    pub xi: Vec<EF>,
}

pub(crate) struct Buffers {
    leaves: input::Buffers,
    /// Levels 2, 4, … one after another.
    upper: Buffer<Ext>,
    /// A layer's weights, and the high table of those for its kept tiles.
    weights: Buffer<Ext>,
    kept_weights: Buffer<Ext>,
    tallies: Tallies,
    spills: Spills,
}

impl Buffers {
    /// `live` has each trace's rows before its padding.
    pub(crate) fn carve(
        arena: &mut Arena,
        statement: &Statement,
        live: &[usize],
        options: &Options,
    ) -> Result<Self> {
        let leaves = input::Buffers::carve(arena, statement, live, options)?;
        let kept_leaves = leaves.len(statement);
        let depth = statement.gkr_depth();
        let log_tile = options.tuning.log_padding_tile;
        let mut stored = 0;
        let mut upper = 0;
        for level in (0..depth).step_by(2) {
            let all = statement.fractions.div_ceil(1 << level);
            let kept = if level <= HIGHEST_COMPACT {
                kept_leaves.div_ceil(1 << level)
            } else {
                all
            };
            stored += if level == 0 { 0 } else { 2 * kept };
            upper = upper.max(stored + layer::work_size(kept, all, log_tile.saturating_sub(level)));
        }
        let tile = 1 << log_tile;
        let tiles = (1usize << depth).div_ceil(tile);
        // The programs are finished before the first upper level, so their spills can lie in those.
        let mut shared = arena.clone();
        let upper = arena.take(upper)?;
        let spills = Spills::carve(&mut shared, leaves.programs(statement), options)?;
        if shared.used() > arena.used() {
            *arena = shared;
        }
        Ok(Self {
            leaves,
            upper,
            weights: arena.take((tile + tiles).max(2 << depth.div_ceil(2)))?,
            kept_weights: arena.take(tiles)?,
            tallies: Tallies::carve(arena, launch::SUMS)?,
            spills,
        })
    }
}

pub(crate) fn prove<H: Hash>(
    channel: &mut Channel<H>,
    statement: &Statement,
    rows: &TraceRows,
    buffers: &Buffers,
) -> Result<(GkrProof<H::Config>, Challenges)> {
    let session = channel.session;
    let mut proof = GkrProof {
        logup_pow_witness: channel.grind(session.params.logup.pow_bits)?,
        q0_claim: EF::ONE,
        claims_per_layer: Vec::new(),
        sumcheck_polys: Vec::new(),
    };
    // α shifts every denominator, and β hashes each message.
    let alpha = channel.sample();
    let beta = channel.sample();
    let longest = statement.traces.iter().map(|t| t.key.longest_message).max();
    let beta_powers: Vec<EF> = beta.powers().take(longest.unwrap_or(0) + 1).collect_vec();
    let mut xi = Vec::new();
    let depth = statement.gkr_depth();
    if depth == 0 {
        return Ok((proof, Challenges { beta_powers, xi }));
    }

    // The layer with v variables has its children on level depth − 1 − v.
    buffers.tallies.clear(session)?;
    let host_variables = session.options.tuning.host_variables.min(depth - 1);
    let challenges = (alpha, &beta_powers[..]);
    let leaves = buffers.leaves.fill(
        session,
        statement,
        &rows.tables,
        &buffers.spills,
        challenges,
    )?;
    let tiles = Tiles::new(session, statement, &buffers.leaves.kept_rows)?;
    let lowest = Level::of_leaves(&leaves, tiles.as_ref());
    let mut even_levels = vec![(lowest, buffers.upper.clone())];
    for below in 0..(depth - 1 - host_variables) / 2 {
        let (level, free) = &even_levels[below];
        let above = level.ascend(session, free)?;
        let free = free.slice(2 * above.len()..);
        even_levels.push((above, free));
    }
    let children = |variables: usize| {
        let level = depth - 1 - variables;
        let reading = Reading {
            paired: level % 2 == 1,
            binding: None,
        };
        (&even_levels[level / 2], reading)
    };
    let ((level, _), reading) = children(host_variables);
    let mut top = vec![level.export(session, reading, 2 << host_variables)?];
    while top[0].len() > 1 {
        top.insert(0, top[0].chunks(2).map(|pair| pair[0] + pair[1]).collect());
    }

    let root = top[0][0];
    if root.p != EF::ZERO {
        return Err(Error::UnbalancedBus);
    }
    channel.observe([&root.q]);
    proof.q0_claim = root.q;
    let mut pair = [top[1][0], top[1][1]];
    for variables in 0..depth {
        if variables > 0 {
            let mut layer = Layer::new(channel, &xi, pair);
            let remainder = match top.get(variables + 1) {
                Some(children) => children.clone(),
                None => {
                    let ((level, free), reading) = children(variables);
                    layer.on_device(level.clone(), reading, buffers, free)?
                }
            };
            pair = layer.on_host(remainder);
            proof.sumcheck_polys.push(layer.polynomials);
            xi = layer.rho;
        }
        let [left, right]: [Fraction; 2] = pair;
        channel.observe([&left.p, &left.q, &right.p, &right.q]);
        proof.claims_per_layer.push(GkrLayerClaims {
            p_xi_0: left.p,
            p_xi_1: right.p,
            q_xi_0: left.q,
            q_xi_1: right.q,
        });
        // μ merges the claims on the two children into one on the layer below.
        xi.insert(0, channel.sample());
    }
    Ok((proof, Challenges { beta_powers, xi }))
}
