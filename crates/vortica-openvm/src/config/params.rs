//! The parameters that each circuit is proved under.

use openvm_recursion_circuit::system::check_param_compatibility;
use openvm_sdk::config::AggregationSystemParams;
use openvm_stark_backend::SystemParams;
use openvm_stark_sdk::config::{
    MAX_APP_LOG_STACKED_HEIGHT, app_params_with_100_bits_security,
    hook_params_with_100_bits_security, root_params_with_100_bits_security,
};

use super::{Config, check_params};
use crate::{Error, calls::caught, circuits::ParamSet};

impl ParamSet {
    /// Whether `params` are OpenVM's for this set. Those of segments count at any stacked height.
    pub fn is_standard(self, params: &SystemParams) -> bool {
        let height = params.log_stacked_height().min(MAX_APP_LOG_STACKED_HEIGHT);
        *params
            == match self {
                Self::App => app_params_with_100_bits_security(height),
                Self::Leaf => AggregationSystemParams::default().leaf,
                Self::Internal => AggregationSystemParams::default().internal,
                Self::Hook => hook_params_with_100_bits_security(),
                Self::Root => root_params_with_100_bits_security(),
            }
    }
}

impl Config {
    /// The parameters of `set`. Hooks and roots have OpenVM's where aggregation has. Otherwise they take those of internal
    /// nodes, since no config can name theirs.
    pub(crate) fn params_of(&self, set: ParamSet) -> Result<SystemParams, Error> {
        let is_standard = self.has_standard_aggregation();
        Ok(match set {
            ParamSet::App => self.params().clone(),
            ParamSet::Leaf => self.aggregation()?.leaf.clone(),
            ParamSet::Hook if is_standard => hook_params_with_100_bits_security(),
            ParamSet::Root if is_standard => root_params_with_100_bits_security(),
            _ => self.aggregation()?.internal.clone(),
        })
    }

    /// The parameters for aggregation, if OpenVM's circuits can work with them.
    fn aggregation(&self) -> Result<&AggregationSystemParams, Error> {
        let AggregationSystemParams { leaf, internal } = &self.aggregation;
        let check = || {
            for params in [leaf, internal] {
                check_params(params).map_err(|problem| format!("in its parameters, {problem}"))?;
            }
            let compatible = || {
                check_param_compatibility(self.params(), leaf, internal);
                Ok::<_, String>(())
            };
            caught(compatible).map_err(|_| {
                "each pow_bits must be zero for the app, leaves and internal nodes alike or for \
                 none, and the last two need like numbers of WHIR rounds"
                    .to_owned()
            })
        };
        check().map_err(Error::NoAggregation)?;
        Ok(&self.aggregation)
    }
}
