//! One run in several processes, for `vortica-cluster`. It changes as that crate needs.
//!
//! The [`Lead`] cuts the run into segments and writes an [`Order`]. Any [`Crew`] that has the order
//! and the program can then prove any node of the [`Tree`], given the results of its children. Nothing
//! here knows how those bytes travel.

mod crew;
mod hands;
mod lead;
mod order;
mod shift;

use openvm_circuit::arch::PreflightExecutor;
use openvm_stark_backend::{
    StarkEngine, p3_field::PrimeCharacteristicRing, p3_matrix::dense::RowMajorMatrix,
    prover::TraceCommitter,
};
use openvm_stark_sdk::config::app_params_with_100_bits_security;

use self::{crew::Team, order::Cut};
pub use self::{
    crew::{Assignment, Crew, Task},
    lead::{Checked, Finished, Lead},
    order::Order,
    shift::Shift,
};
pub use super::tree::{Node, Tree};
use super::{
    Progress, Prover,
    driver::{Job, Loaded},
    share::Room,
    traces::{AnyExecutor, Arena, Traces},
};
use crate::{
    Error, F, Keys, StockEngine,
    error::{attempt, guard},
};

/// What the lead and the crews need of a device, whatever its traces.
pub(super) trait Station {
    fn room(&self) -> Room;
    fn self_test(&self) -> Result<(), Error>;
    fn cut(&self, keys: &Keys, job: Job, progress: &mut dyn FnMut(Progress)) -> Result<Cut, Error>;
    fn into_crew(self: Box<Self>, keys: Keys, shift: &Shift) -> Result<Box<dyn Crew>, Error>;
}

impl<T: Traces> Station for Loaded<T>
where
    AnyExecutor: PreflightExecutor<F, Arena<T>>,
{
    fn room(&self) -> Room {
        self.room
    }

    fn self_test(&self) -> Result<(), Error> {
        const ACTION: &str = "test the device";
        let params = app_params_with_100_bits_security(12);
        let trace = RowMajorMatrix::new((1..=1 << 12).map(F::from_u32).collect(), 4);
        let stock = StockEngine::new(params.clone());
        let (expected, _) = attempt(ACTION, || stock.device().commit(&[&trace]))?;
        let commit = || self.traces.commit(&self.traces.engine(&params)?, trace);
        if guard(ACTION, commit)??.commitment != expected {
            return Err(Error::Proving(
                "the device and the CPU commit differently to one matrix".into(),
            ));
        }
        Ok(())
    }

    fn cut(&self, keys: &Keys, job: Job, progress: &mut dyn FnMut(Progress)) -> Result<Cut, Error> {
        let run = self.plan(keys, &job, progress)?;
        Ok(Cut {
            largest: run.largest,
            plan: run.plan,
            time: run.time,
        })
    }

    fn into_crew(self: Box<Self>, keys: Keys, shift: &Shift) -> Result<Box<dyn Crew>, Error> {
        Ok(Box::new(Team::start(*self, keys, shift)?))
    }
}

#[doc(hidden)]
impl Prover {
    /// Fails unless the device still computes, and computes right. It needs no keys.
    pub fn self_test(&self) -> Result<(), Error> {
        self.driver.self_test()
    }

    /// Divides the device among threads, for all crews of this process.
    pub fn shift(&self) -> Shift {
        Shift::new(self.driver.room(), self.threads)
    }

    /// Loads the app key and starts the threads. They end when the crew and its assignments are dropped.
    pub fn into_crew(self, shift: &Shift) -> Result<Box<dyn Crew>, Error> {
        guard("load the keys", || self.driver.into_crew(self.keys, shift))?
    }
}
