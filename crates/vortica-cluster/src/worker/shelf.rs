//! The keys, programs and runs that a worker keeps loaded.

use std::{num::NonZeroUsize, sync::Arc};

use lru::LruCache;
use parking_lot::Mutex;
use vortica_vm::{
    Error as VmError, Keys,
    split::{Assignment, Crew, Order},
};

use super::device::Device;
use crate::{
    Result,
    messages::{Record, RunId},
    nats::{Link, blocking},
};

const CONFIGS: NonZeroUsize = NonZeroUsize::new(2).unwrap();
const RUNS: NonZeroUsize = NonZeroUsize::new(4).unwrap();

enum Crews {
    /// That of the keys that the worker was started with.
    Only(Arc<dyn Crew>),
    /// One for each config.
    Recent(LruCache<[u8; 32], Arc<dyn Crew>>),
}

pub struct Shelf {
    device: Arc<Device>,
    /// Locked while a run is loaded.
    crews: tokio::sync::Mutex<Crews>,
    runs: Mutex<LruCache<RunId, Arc<dyn Assignment>>>,
}

impl Shelf {
    pub fn new(device: Arc<Device>, keys: Option<Keys>) -> Result<Self> {
        let crews = match keys {
            Some(keys) => Crews::Only(device.crew(keys)?.into()),
            None => Crews::Recent(LruCache::new(CONFIGS)),
        };
        Ok(Self {
            device,
            crews: crews.into(),
            runs: Mutex::new(LruCache::new(RUNS)),
        })
    }

    pub async fn get(&self, link: &Link, record: &Record) -> Result<Arc<dyn Assignment>> {
        let loaded = || self.runs.lock().get(&record.id).cloned();
        if let Some(run) = loaded() {
            return Ok(run);
        }
        let mut crews = self.crews.lock().await;
        if let Some(run) = loaded() {
            return Ok(run);
        }
        let order = Order::decode(&object(link, "the run's order", &record.order).await?)?;
        let crew = self.crew(&mut crews, &order).await?;
        let program = match crew.has_program(&order) {
            true => Vec::new(),
            false => object(link, "the run's program", &record.program).await?,
        };
        let run = blocking(move || crew.take(order, &program)).await?;
        self.runs.lock().put(record.id.clone(), run.clone());
        Ok(run)
    }

    async fn crew(&self, crews: &mut Crews, order: &Order) -> Result<Arc<dyn Crew>> {
        let recent = match crews {
            Crews::Only(crew) => return Ok(crew.clone()),
            Crews::Recent(recent) => recent,
        };
        if let Some(crew) = recent.get(&order.config_hash()) {
            return Ok(crew.clone());
        }
        if recent.len() == CONFIGS.get() {
            // A run keeps its crew alive.
            recent.pop_lru();
            self.runs.lock().clear();
        }
        let (device, keys) = (self.device.clone(), Keys::new(order.config()?));
        let crew: Arc<dyn Crew> = blocking(move || device.crew(keys)).await?.into();
        recent.put(order.config_hash(), crew.clone());
        Ok(crew)
    }
}

/// An object that the job cannot do without.
pub async fn object(link: &Link, what: &'static str, name: &str) -> Result<Vec<u8>> {
    let cause = "the store does not have it".to_owned();
    Ok((link.fetch(name).await?).ok_or(VmError::BadMessage { what, cause })?)
}
