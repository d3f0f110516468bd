//! Draws a random [`Air`] that follows an [`AirSpec`].

mod constraints;
mod expressions;
mod interactions;

use rand::{rngs::StdRng, seq::SliceRandom};

use crate::{Air, AirSpec, Expr, Fill};

struct Generator<'a> {
    spec: &'a AirSpec,
    degree: usize,
    rng: &'a mut StdRng,
    air: Air,
    columns: Vec<Expr>,
    /// Columns that nothing reads yet. They are preferred, so that few stay unread.
    unread: Vec<Expr>,
    /// Whether the spec asks for a rotation that nothing has made yet.
    owes_rotation: bool,
    public_values: Vec<Expr>,
    selectors: [Expr; 3],
    /// Earlier expressions for later ones to share, by degree.
    shared: Vec<Vec<Expr>>,
}

pub(crate) fn random_air(
    name: String,
    spec: &AirSpec,
    configured_degree: usize,
    fill: Fill,
    rng: &mut StdRng,
) -> Air {
    let mut air = Air::new(name, spec.log_height);
    air.presence = spec.presence;
    let degree = spec.degree.unwrap_or(configured_degree);

    let mut columns = Vec::new();
    for _ in 0..spec.preprocessed {
        columns.push(air.preprocessed(fill.draw(rng, 1 << spec.log_height)));
    }
    for &width in &spec.cached {
        columns.extend(air.cached(width));
    }
    // Each of the other columns gets a constraint of its own.
    let free = spec
        .width
        .saturating_sub(spec.constraints)
        .max(spec.width.div_ceil(3));
    columns.extend(air.columns(free));
    let mut unread = columns.clone();
    unread.shuffle(rng);

    let mut generator = Generator {
        spec,
        degree,
        rng,
        public_values: (0..spec.public_values).map(|_| air.public()).collect(),
        selectors: air.selectors(),
        air,
        columns,
        unread,
        owes_rotation: spec.rotation,
        shared: vec![Vec::new(); degree + 1],
    };
    generator.add_constraints(spec.width - free);
    generator.add_interactions();
    generator.air
}
