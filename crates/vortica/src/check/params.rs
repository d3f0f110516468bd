//! The system parameters that have proofs.

use openvm_stark_backend::SystemParams;

use crate::{Error, Result, field::TWO_ADICITY, ntt::LOG_TILE};

/// The most bits of work that one field element can show.
const MAX_GRINDING_BITS: usize = 30;
/// A key stores each AIR's degree in a byte.
const MAX_DEGREE: usize = u8::MAX as usize;

pub(crate) fn check_params(params: &SystemParams) -> Result<()> {
    let whir = &params.whir;
    let degree = params.max_constraint_degree;
    let log_height = params.l_skip.saturating_add(params.n_stack);
    let log_codeword = log_height.saturating_add(params.log_blowup);
    let grinding = [
        params.logup.pow_bits,
        whir.mu_pow_bits,
        whir.folding_pow_bits,
        whir.query_phase_pow_bits,
    ];
    let problem = if log_codeword > TWO_ADICITY {
        format!(
            "a codeword of 2^{log_codeword} rows is above the field's limit of 2^{TWO_ADICITY}; lower the stacked height or the blowup"
        )
    } else if params.l_skip > LOG_TILE {
        format!("l_skip is {}, above the limit of {LOG_TILE}", params.l_skip)
    } else if log_height == 0 || whir.rounds.is_empty() {
        "a proof needs a stacked height of 2 or more, and at least one WHIR round".to_owned()
    } else if whir.k.saturating_mul(whir.rounds.len()) > log_height {
        format!(
            "WHIR has {} rounds that fold {} variables each, but there are only {log_height}",
            whir.rounds.len(),
            whir.k
        )
    } else if whir.k == 0 && whir.rounds.len() > params.log_blowup + 1 {
        "WHIR rounds that fold nothing halve the codeword to below its message; use fewer"
            .to_owned()
    } else if !(1..=MAX_DEGREE).contains(&degree) {
        format!("the constraint degree is {degree}, but must be from 1 to {MAX_DEGREE}")
    } else if grinding.iter().any(|&bits| bits > MAX_GRINDING_BITS) {
        format!("grinding is limited to {MAX_GRINDING_BITS} bits")
    } else {
        return Ok(());
    };
    Err(Error::Parameters(problem))
}
