//! The registered programs, which stay loaded.

use std::{collections::BTreeMap, path::Path, sync::Arc, thread, time::Duration};

use crossbeam_channel::{Receiver, Sender, unbounded};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use serde::Serialize;
use tracing::{info, warn};
use utoipa::ToSchema;
use vortica_openvm::{Config, ExeCommit, KeyFile, KeyKind, Keys, Program};
use vortica_runtime::Workers;
use vortica_sdk::Client;

use crate::flags::MAX_PROGRAMS;
use crate::{
    Settings,
    error::{Error, Kind, Result, caught},
    store::{ProgramFiles, Store},
};

/// The wait before a program is prepared again, after a fault of the machine.
const RETRY_DELAY: Duration = Duration::from_secs(2);

pub struct Programs {
    workers: Arc<dyn Workers>,
    limit: usize,
    segment_max_memory: Option<u64>,
    min_security_bits: u32,
    entries: Mutex<BTreeMap<String, Arc<Entry>>>,
    /// Held for a whole registration or removal, so that only one program at a time takes the cores.
    changing: Mutex<()>,
    unprepared: (Sender<String>, Receiver<String>),
}

pub struct Entry {
    id: String,
    /// Equal for programs that have the same keys.
    pub keys_id: String,
    loaded: OnceCell<Loaded>,
    prepared: OnceCell<Result<ExeCommit>>,
}

pub struct Loaded {
    /// The client, which the programs that have the same keys share.
    pub client: Client,
    pub program: Program,
    security_bits: u32,
}

/// A registered program.
#[derive(Serialize, ToSchema)]
#[schema(as = Program)]
pub struct ProgramReport {
    /// A hash of what was registered.
    id: String,
    /// Whether its keys and kernels are ready. A request that comes sooner is slower.
    ready: bool,
    /// OpenVM's commitment to it, once it is ready.
    exe_commit: Option<String>,
    /// The security of its proofs, rounded down, once it is loaded.
    security_bits: Option<u32>,
    /// Why it will never be ready.
    error: Option<Error>,
    /// The keys of its config that have no effect.
    warnings: Vec<String>,
}

impl Entry {
    fn new(id: String, keys_id: String) -> Self {
        Self {
            id,
            keys_id,
            loaded: OnceCell::new(),
            prepared: OnceCell::new(),
        }
    }

    pub fn report(&self) -> ProgramReport {
        let prepared = self.prepared.get().map(Result::as_ref);
        let exe_commit = prepared.and_then(Result::ok).map(ToString::to_string);
        let loaded = self.loaded.get();
        ProgramReport {
            id: self.id.clone(),
            ready: exe_commit.is_some(),
            exe_commit,
            security_bits: loaded.map(|it| it.security_bits),
            error: prepared.and_then(Result::err).cloned(),
            warnings: loaded
                .map_or_else(Vec::new, |it| it.client.keys().config().warnings().to_vec()),
        }
    }
}

impl Programs {
    /// The programs that are registered in `store`. None is loaded yet.
    pub fn new(store: &Store, workers: Arc<dyn Workers>, settings: &Settings) -> Result<Self> {
        let programs = Self {
            workers,
            limit: settings.max_programs,
            segment_max_memory: settings.segment_max_memory,
            min_security_bits: settings.min_security_bits,
            entries: Mutex::default(),
            changing: Mutex::default(),
            unprepared: unbounded(),
        };
        for (id, keys_id) in store.programs()? {
            programs.insert(Entry::new(id, keys_id));
        }
        Ok(programs)
    }

    fn insert(&self, entry: Entry) -> Arc<Entry> {
        let entry = Arc::new(entry);
        self.entries.lock().insert(entry.id.clone(), entry.clone());
        let _ = self.unprepared.0.send(entry.id.clone());
        entry
    }

    pub fn get(&self, id: &str) -> Result<Arc<Entry>> {
        self.entries.lock().get(id).cloned().ok_or_else(unknown)
    }

    pub fn reports(&self) -> Vec<ProgramReport> {
        self.entries.lock().values().map(|it| it.report()).collect()
    }

    /// How many are still being prepared.
    pub fn unprepared(&self) -> usize {
        self.entries
            .lock()
            .values()
            .filter(|it| it.prepared.get().is_none())
            .count()
    }

    /// Stores `files` if they load, unless they are there already. `admit` may refuse new ones.
    pub fn register(
        &self,
        store: &Store,
        files: &ProgramFiles,
        admit: impl FnOnce() -> Result<()>,
    ) -> Result<Arc<Entry>> {
        let id = files.id();
        let _changing = self.changing.lock();
        if let Ok(known) = self.get(&id) {
            return Ok(known);
        }
        admit()?;
        if self.entries.lock().len() >= self.limit {
            return Err(Kind::Conflict.because(format_args!(
                "the service has {} programs, its limit; remove one with DELETE /v1/programs/ID, or raise {MAX_PROGRAMS}",
                self.limit
            )));
        }
        let entry = Entry::new(id, files.keys_id());
        entry.loaded.get_or_try_init(|| self.read(files))?;
        store.add_program(files)?;
        info!("program {} is registered", entry.id);
        Ok(self.insert(entry))
    }

    pub fn remove(&self, store: &Store, id: &str) -> Result<()> {
        let _changing = self.changing.lock();
        self.get(id)?;
        store.remove_program(id)?;
        self.entries.lock().remove(id);
        Ok(())
    }

    /// Reads the program from `store`, if that has not been done since the service started.
    pub fn load<'a>(&self, store: &Store, entry: &'a Entry) -> Result<&'a Loaded> {
        entry
            .loaded
            .get_or_try_init(|| self.read(&store.program(&entry.id)?.ok_or_else(unknown)?))
    }

    fn read(&self, files: &ProgramFiles) -> Result<Loaded> {
        let keys_id = files.keys_id();
        let entries = self.entries.lock().clone();
        let mut same_keys = entries.values().filter(|it| it.keys_id == keys_id);
        let client = match same_keys.find_map(|it| it.loaded.get()) {
            Some(other) => other.client.clone(),
            None => self.open_client(files)?,
        };
        let program =
            Program::from_bytes(&files.program, Path::new("program"), client.keys().config())?;
        let security_bits = client.keys().security_bits()?;
        client.load(&program)?;
        Ok(Loaded {
            client,
            program,
            security_bits,
        })
    }

    fn open_client(&self, files: &ProgramFiles) -> Result<Client> {
        let mut config = match &files.config {
            Some(bytes) => Config::from_bytes(bytes, Path::new("config"))?,
            None => Config::default(),
        };
        if let Some(height) = files.log_stacked_height {
            config.set_log_stacked_height(height as usize)?;
        }
        if let Some(bytes) = self.segment_max_memory {
            config.set_segment_max_memory(bytes);
        }
        config.set_min_security_bits(self.min_security_bits);
        let read_key = |bytes: &Vec<u8>| {
            KeyFile::from_bytes(KeyKind::AggPrefixPk, bytes, Path::new("agg_prefix_pk"))
        };
        let key_file = files.agg_prefix_pk.as_ref().map(read_key).transpose()?;
        let keys = Keys::matching(config, key_file.as_slice())?;
        Ok(Client::new(Arc::new(keys), self.workers.clone()))
    }

    /// Prepares each program in turn, while the process lives.
    pub fn prepare_all(&self, store: &Store) {
        for entry in self.unprepared.1.iter().filter_map(|id| self.get(&id).ok()) {
            while self.workers.count() == 0 {
                thread::sleep(RETRY_DELAY);
            }
            let prepared = caught(|| {
                let loaded = self.load(store, &entry)?;
                Ok(loaded.client.prepare(&loaded.program)?)
            });
            let id = &entry.id;
            match &prepared {
                Ok(_) => info!("program {id} is ready"),
                Err(error) if error.kind == Kind::Machine => {
                    warn!("program {id} will be prepared again: {:?}", error.message);
                    thread::sleep(RETRY_DELAY);
                    let _ = self.unprepared.0.send(id.clone());
                    continue;
                }
                Err(error) => warn!("program {id} cannot be proved: {:?}", error.message),
            }
            let _ = entry.prepared.set(prepared);
        }
    }
}

fn unknown() -> Error {
    Kind::NotFound.because("no program has this id; register it with POST /v1/programs")
}
