//! Outlines that several users share: one for each seed, the mixed one, and the many-AIR one.

use openvm_stark_backend::SystemParams;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use crate::{AirSpec, CaseSpec, Fill, Presence, Shape};

impl CaseSpec {
    /// A small case in which everything varies. Half of the seeds have the production shape.
    pub fn from_seed(seed: u64) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let shape = random_shape(rng);
        let mut airs: Vec<_> = (0..rng.random_range(1..=6))
            .map(|_| random_air(rng, &shape))
            .collect();
        if rng.random_bool(0.1) {
            for air in &mut airs {
                air.constraints = air.constraints.max(1);
                air.interactions = 0;
                air.exported = 0;
            }
        }
        if airs.iter().all(|air| air.presence == Presence::Absent) {
            airs[0].presence = Presence::Optional;
        }
        Self {
            params: shape.params(),
            airs,
            fill: if rng.random_bool(0.1) {
                Fill::Extremes
            } else {
                Fill::Random
            },
            seed,
        }
    }

    /// The production shape at a stacked height of 2^13, with every kind of AIR, tall and short.
    pub fn mixed() -> Self {
        let airs = [
            AirSpec::with_all_parts(2),
            AirSpec {
                presence: Presence::Required,
                ..AirSpec::new(13)
            },
            AirSpec {
                width: 30,
                constraints: 24,
                ..AirSpec::with_all_parts(9)
            },
            AirSpec {
                presence: Presence::Absent,
                ..AirSpec::new(5)
            },
            AirSpec {
                interactions: 0,
                rotation: false,
                ..AirSpec::new(11)
            },
            AirSpec {
                constraints: 0,
                exported: 2,
                ..AirSpec::new(9)
            },
            AirSpec {
                degree: Some(1),
                ..AirSpec::new(4)
            },
            AirSpec {
                degree: Some(2),
                rotation: false,
                ..AirSpec::new(0)
            },
        ];
        Self::new(Shape::production(13).params(), airs)
    }

    /// `count` distinct AIRs of the configured degree, with 2^4 to 2^12 rows, 10 to 100 columns,
    /// and interactions.
    pub fn many_airs(params: SystemParams, count: usize) -> Self {
        let rng = &mut StdRng::seed_from_u64(count as u64);
        let airs = (0..count).map(|_| {
            let width = rng.random_range(10..=100);
            AirSpec {
                width,
                constraints: rng.random_range(width / 3..=2 * width / 3),
                interactions: 2 * rng.random_range(1..=width / 6),
                free_selectors: false,
                message_len: 8,
                public_values: rng.random_range(0..=2),
                rotation: rng.random(),
                ..AirSpec::new(rng.random_range(4..=12))
            }
        });
        Self::new(params, airs)
    }
}

fn random_shape(rng: &mut StdRng) -> Shape {
    let shape = if rng.random() {
        Shape::production(rng.random_range(4..=14))
    } else {
        let l_skip = rng.random_range(0..=6);
        let k = rng.random_range(1..=5);
        Shape {
            l_skip,
            k,
            log_blowup: rng.random_range(1..=3),
            degree: rng.random_range(1..=6),
            ..Shape::production(rng.random_range(l_skip.max(k)..=11))
        }
    };
    Shape {
        log_final_len: rng.random_range(0..=4),
        queries: rng.random_range(1..=8),
        grinding: [(); 4].map(|()| rng.random_range(0..=5)),
        ..shape
    }
}

fn random_air(rng: &mut StdRng, shape: &Shape) -> AirSpec {
    let (constraints, interactions) = match rng.random_range(0..8) {
        0 => (0, rng.random_range(1..=9)),
        1 => (rng.random_range(1..=20), 0),
        _ => (rng.random_range(1..=20), rng.random_range(1..=9)),
    };
    let cached_parts = *[0, 0, 0, 0, 1, 1, 2, 3].choose(rng).expect("not empty");
    AirSpec {
        log_height: rng.random_range(0..=shape.log_height.min(10)),
        width: rng.random_range(1..=24),
        preprocessed: if rng.random_bool(0.25) {
            rng.random_range(1..=4)
        } else {
            0
        },
        cached: (0..cached_parts).map(|_| rng.random_range(1..=4)).collect(),
        public_values: rng.random_range(0..=3),
        degree: rng
            .random_bool(0.3)
            .then(|| rng.random_range(1..=shape.degree)),
        constraints,
        interactions,
        exported: rng.random_range(0..=interactions.min(2)),
        message_len: rng.random_range(1..=9),
        rotation: rng.random_bool(0.7),
        free_selectors: true,
        presence: match rng.random_range(0..8) {
            0 => Presence::Absent,
            1 | 2 => Presence::Required,
            _ => Presence::Optional,
        },
    }
}
