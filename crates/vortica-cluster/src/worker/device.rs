//! The one device of a worker.

use std::panic::{AssertUnwindSafe, catch_unwind};

use vortica_vm::{
    Config, DeviceUsed, Error, Keys, Prover, panic_message,
    split::{Crew, Shift},
};

/// Opens a prover on the worker's device, each time that other keys are needed.
pub type Open = Box<dyn Fn(Keys) -> Result<Prover, Error> + Send + Sync>;

pub struct Device {
    open: Open,
    pub used: DeviceUsed,
    pub shift: Shift,
}

impl Device {
    pub fn open(open: Open) -> Result<Self, Error> {
        let prover = open(Keys::new(Config::default()))?;
        prover.self_test()?;
        Ok(Self {
            used: prover.device().clone(),
            shift: prover.shift(),
            open,
        })
    }

    pub fn crew(&self, keys: Keys) -> Result<Box<dyn Crew>, Error> {
        self.prover(keys)?.into_crew(&self.shift)
    }

    /// After some faults a CUDA context fails every call, until its process ends.
    pub fn test(&self) -> Result<(), Error> {
        let test = || self.prover(Keys::new(Config::default()))?.self_test();
        catch_unwind(AssertUnwindSafe(test))
            .unwrap_or_else(|panic| Err(Error::Proving(panic_message(&*panic).into())))
    }

    /// `auto` must not move to the CPU when the card fails.
    fn prover(&self, keys: Keys) -> Result<Prover, Error> {
        let prover = (self.open)(keys)?;
        let DeviceUsed {
            id,
            fallback_reason,
            ..
        } = prover.device();
        if *id != self.used.id {
            let reason = fallback_reason
                .as_deref()
                .unwrap_or("another has taken its place");
            return Err(Error::Proving(
                format!("{} is gone: {reason}", self.used.id).into(),
            ));
        }
        Ok(prover)
    }
}
