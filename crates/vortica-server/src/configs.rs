//! The limits on a client's config. Within them no config takes many times the memory or the time of OpenVM's own.

use vortica_openvm::Config;

use crate::error::{Kind, Result};

/// Fails unless the service proves under `config`.
pub fn check_cost(config: &Config) -> Result<()> {
    let (app, leaf, internal) = config.to_parts();
    let mut limits = Vec::new();
    for params in [&app.system_params, &leaf, &internal] {
        let whir = &params.whir;
        let grinding = [
            params.logup.pow_bits,
            whir.mu_pow_bits,
            whir.folding_pow_bits,
            whir.query_phase_pow_bits,
        ];
        limits.extend(grinding.map(|bits| ("pow_bits", bits, 24)));
        limits.extend([
            ("log_blowup", params.log_blowup, 4),
            (
                "l_skip + n_stack + log_blowup",
                params.log_stacked_height() + params.log_blowup,
                26,
            ),
            ("l_skip", params.l_skip, 8),
            ("whir.k", whir.k, 8),
            ("max_constraint_degree", params.max_constraint_degree, 9),
        ]);
    }
    let (vm, system) = (config.vm(), config.system());
    let memory = &system.memory_config;
    let tuples = [
        vm.rv32m.map(|it| it.range_tuple_checker_sizes),
        vm.bigint.map(|it| it.range_tuple_checker_sizes),
    ];
    let tuples = tuples
        .into_iter()
        .flatten()
        .map(|[first, second]| first as usize * second as usize);
    limits.extend(tuples.map(|it| ("the product of range_tuple_checker_sizes", it, 1 << 24)));
    limits.extend(
        memory
            .addr_spaces
            .iter()
            .map(|it| ("num_cells", it.num_cells, 1 << 30)),
    );
    limits.extend([
        ("num_public_values", system.num_public_values, 1 << 20),
        ("addr_space_height", memory.addr_space_height, 8),
        ("decomp", memory.decomp, 22),
        (
            "the number of deferral circuits",
            vm.deferral.as_ref().map_or(0, |it| it.circuits.len()),
            8,
        ),
    ]);
    match limits.into_iter().find(|(_, value, limit)| value > limit) {
        None => Ok(()),
        Some((key, value, limit)) => Err(Kind::Input.because(format_args!(
            "{key} is {value}, and the service takes at most {limit}, since more would hold up other programs; lower it, or use `vortica prove`"
        ))),
    }
}
