//! What the stages share on one device: compiled kernels, and the stream of a proof.

mod session;
mod sums;
mod unit;

pub(crate) use crate::kernel_file::{File, kernel_file};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;
pub(crate) use session::{BLOCK_WARPS, Session, Tallies, UNIT as SESSION_UNIT, WARP, strips};
pub(crate) use sums::{Completion, Sums};
pub(crate) use unit::{Unit, definitions};
use vortica_device::{Buffer, Device, Module, Priority, Target};

use crate::{Result, field::Fp};

/// The process-wide state of one device.
pub(crate) struct Runtime {
    pub device: Device,
    modules: Mutex<FxHashMap<&'static str, Module>>,
    /// The longest table of NTT twiddles that has been needed.
    pub twiddles: Mutex<Option<Buffer<Fp>>>,
}

impl Runtime {
    pub(crate) fn open(target: Target) -> Result<&'static Self> {
        static OPEN: Mutex<Vec<&Runtime>> = Mutex::new(Vec::new());
        let mut open = OPEN.lock();
        if let Some(runtime) = open.iter().find(|other| other.device.target() == target) {
            return Ok(runtime);
        }
        let runtime = Box::leak(Box::new(Self {
            device: Device::open(target)?,
            modules: Mutex::default(),
            twiddles: Mutex::default(),
        }));
        open.push(runtime);
        Ok(runtime)
    }

    /// The module of `unit`, which starts to compile on the first call.
    pub(crate) fn module(&self, unit: &Unit) -> Result<Module> {
        let mut modules = self.modules.lock();
        if let Some(module) = modules.get(unit.name) {
            return Ok(module.clone());
        }
        let module = self.device.compile(unit.source()?, Priority::Needed);
        modules.insert(unit.name, module.clone());
        Ok(module)
    }
}
