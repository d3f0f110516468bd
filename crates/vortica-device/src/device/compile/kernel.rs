//! A loaded kernel and the limits on its launches.

use std::{fmt, sync::Arc};

use crate::{
    Device, Error, Grid, Result, Target,
    backend::{Function, Image},
};

const MAX_BLOCKS: usize = i32::MAX as usize;
const MAX_PARAMS_BYTES: usize = 4096;

/// A kernel that can be launched. It keeps its module loaded.
#[derive(Clone)]
pub struct Kernel(Arc<Loaded>);

struct Loaded {
    name: String,
    target: Target,
    function: Function,
    _image: Arc<dyn Image>,
}

impl Kernel {
    pub(super) fn find(device: &Device, image: Arc<dyn Image>, name: &str) -> Result<Option<Self>> {
        let Some(function) = image.function(name)? else {
            return Ok(None);
        };
        let name = name.into();
        let target = device.target();
        Ok(Some(Self(Arc::new(Loaded {
            name,
            target,
            function,
            _image: image,
        }))))
    }

    pub(crate) fn name(&self) -> &str {
        &self.0.name
    }

    /// The function, if it can be launched like this.
    pub(crate) fn checked(
        &self,
        device: &Device,
        grid: Grid,
        params_bytes: usize,
    ) -> Result<&Function> {
        let Loaded {
            name,
            target,
            function,
            ..
        } = &*self.0;
        if *target != device.target() {
            let used = device.target();
            return Err(Error::Misuse(format!(
                "`{name}` of {target} was launched on {used}"
            )));
        }
        if grid.threads == 0 {
            return Err(Error::Misuse(format!(
                "`{name}` was launched with empty blocks"
            )));
        }
        for (what, requested, limit) in [
            ("blocks", grid.blocks, MAX_BLOCKS),
            (
                "threads a block",
                grid.threads as usize,
                function.max_threads as usize,
            ),
            (
                "bytes of shared memory",
                grid.shared_bytes,
                function.max_shared_bytes,
            ),
            ("bytes of parameters", params_bytes, MAX_PARAMS_BYTES),
        ] {
            if requested > limit {
                return Err(Error::LaunchTooLarge {
                    kernel: name.clone(),
                    what,
                    requested,
                    limit,
                });
            }
        }
        Ok(function)
    }

    /// Adds this kernel's name to the error of its launch.
    pub(crate) fn blame(&self, error: Error) -> Error {
        let named = |reason| format!("{reason}, at the launch of `{}`", self.name());
        match error {
            Error::Fault { reason } => Error::Fault {
                reason: named(reason),
            },
            Error::Misuse(reason) => Error::Misuse(named(reason)),
            other => other,
        }
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Kernel({})", self.name())
    }
}
