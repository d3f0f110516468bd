//! The registered programs. Those that were used last stay loaded.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, HashSet},
    path::Path,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use crossbeam_channel::{Receiver, Sender, unbounded};
use once_cell::sync::OnceCell;
use parking_lot::Mutex;
use serde::Serialize;
use tracing::{info, warn};
use utoipa::ToSchema;
use vortica_openvm::{
    Baseline, Config, ExeCommit, KeyFile, KeyKind, Keys, Program, files::as_text,
};
use vortica_runtime::Workers;
use vortica_sdk::Client;

use crate::flags::{MAX_MEMORY, MAX_PROGRAMS};
use crate::{
    Settings,
    configs::check_cost,
    error::{Error, Kind, Result, caught},
    store::{ProgramFiles, Store},
};

/// The wait before a program is prepared again, after a fault of the machine.
const RETRY_DELAY: Duration = Duration::from_secs(2);
/// A program over which the service has died so often in a row is not loaded again.
const MAX_LOADS: u32 = 3;
/// About the memory for the keys of one config.
const KEYS_BYTES: u64 = 128 << 20;

pub struct Programs {
    workers: Arc<dyn Workers>,
    limit: usize,
    /// The bytes for all that are loaded.
    room: u64,
    segment_max_memory: Option<u64>,
    min_security_bits: u32,
    entries: Mutex<BTreeMap<String, Arc<Entry>>>,
    /// Held for a whole registration or removal, so that only one program at a time takes the cores.
    changing: Mutex<()>,
    /// Held while a program is loaded, so that each finds the room that it has made.
    loading: Mutex<()>,
    unprepared: (Sender<String>, Receiver<String>),
}

pub struct Entry {
    id: String,
    /// Equal for programs that have the same keys.
    pub keys_id: String,
    /// The program, and when it was last used.
    loaded: Mutex<Option<(Arc<Loaded>, Instant)>>,
    facts: OnceCell<Facts>,
    prepared: OnceCell<Result<ExeCommit>>,
    /// It is known once the keys for aggregation have been made.
    pub baseline: OnceCell<Baseline>,
}

/// What the first load has shown.
struct Facts {
    config: Option<String>,
    log_stacked_height: usize,
    security_bits: u32,
    warnings: Vec<String>,
}

pub struct Loaded {
    /// The client, which the programs that have the same keys share.
    pub client: Client,
    pub program: Program,
    bytes: u64,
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
    /// OpenVM's commitment to its VM. It comes with `baseline`.
    app_vm_commit: Option<String>,
    /// OpenVM's `.baseline.json`, once it is ready or, without a card, once it has an aggregated proof.
    #[schema(value_type = Option<Object>)]
    baseline: Option<serde_json::Value>,
    /// The `openvm.toml` that it was registered with, if any, once it is loaded.
    config: Option<String>,
    /// Once it is loaded.
    log_stacked_height: Option<usize>,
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
            loaded: Mutex::default(),
            facts: OnceCell::new(),
            baseline: OnceCell::new(),
            prepared: OnceCell::new(),
        }
    }

    /// The program for a new use, if it is loaded.
    fn lend(&self) -> Option<Arc<Loaded>> {
        let mut loaded = self.loaded.lock();
        let (loaded, used) = loaded.as_mut()?;
        *used = Instant::now();
        Some(loaded.clone())
    }

    pub fn report(&self) -> ProgramReport {
        let prepared = self.prepared.get().map(Result::as_ref);
        let exe_commit = prepared.and_then(Result::ok).map(ToString::to_string);
        let (facts, baseline) = (self.facts.get(), self.baseline.get());
        ProgramReport {
            id: self.id.clone(),
            ready: exe_commit.is_some(),
            exe_commit,
            app_vm_commit: baseline.map(Baseline::app_vm_commit),
            baseline: baseline.map(Baseline::to_json),
            config: facts.and_then(|it| it.config.clone()),
            log_stacked_height: facts.map(|it| it.log_stacked_height),
            security_bits: facts.map(|it| it.security_bits),
            error: prepared.and_then(Result::err).cloned(),
            warnings: facts.map_or_else(Vec::new, |it| it.warnings.clone()),
        }
    }
}

impl Programs {
    /// The programs that are registered in `store`. None is loaded yet.
    pub fn new(store: &Store, workers: Arc<dyn Workers>, settings: &Settings) -> Result<Self> {
        let programs = Self {
            workers,
            limit: settings.max_programs,
            room: settings.memory() / 2,
            segment_max_memory: settings.segment_max_memory,
            min_security_bits: settings.min_security_bits,
            entries: Mutex::default(),
            changing: Mutex::default(),
            loading: Mutex::default(),
            unprepared: unbounded(),
        };
        for (id, keys_id, deaths) in store.programs()? {
            let entry = Entry::new(id, keys_id);
            if deaths >= MAX_LOADS {
                let _ = entry.prepared.set(Err(Kind::Input.because(format_args!(
                    "the service has died {deaths} times in a row while loading the program, so it is set aside; see whether the \
                     host ran out of memory, and to try again, remove the program and register it again"
                ))));
            }
            programs.insert(entry);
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
        self.read(&entry, files)?;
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

    /// Reads the program from `store`, unless it is loaded.
    pub fn load(&self, store: &Store, entry: &Entry) -> Result<Arc<Loaded>> {
        if let Some(Err(error)) = entry.prepared.get() {
            return Err(error.clone());
        }
        entry.lend().map_or_else(
            || self.read(entry, &store.program(&entry.id)?.ok_or_else(unknown)?),
            Ok,
        )
    }

    fn read(&self, entry: &Entry, files: &ProgramFiles) -> Result<Arc<Loaded>> {
        let _loading = self.loading.lock();
        if let Some(loaded) = entry.lend() {
            return Ok(loaded);
        }
        let entries = Vec::from_iter(self.entries.lock().values().cloned());
        let mut same_keys = entries.iter().filter(|it| it.keys_id == entry.keys_id);
        let client = same_keys.find_map(|it| Some(it.loaded.lock().as_ref()?.0.client.clone()));
        let client = client.map_or_else(|| self.open_client(files), Ok)?;
        let bytes = Program::memory_for(&files.program);
        self.make_room(entries, bytes)?;
        let config = client.keys().config();
        let program = Program::from_bytes(&files.program, Path::new("program"), config)?;
        let facts = Facts {
            config: files.config.as_ref().map(|it| as_text(it).into_owned()),
            log_stacked_height: config.params().log_stacked_height(),
            security_bits: client.keys().security_bits()?,
            warnings: config.warnings().to_vec(),
        };
        client.load(&program)?;
        entry.facts.get_or_init(|| facts);
        let loaded = Arc::new(Loaded {
            client,
            program,
            bytes,
        });
        *entry.loaded.lock() = Some((loaded.clone(), Instant::now()));
        Ok(loaded)
    }

    /// Unloads those of the `entries` that were used longest ago, until a program of so many `bytes` fits. One that is in use stays.
    fn make_room(&self, mut entries: Vec<Arc<Entry>>, bytes: u64) -> Result<()> {
        let Some(mut left) = self.room.checked_sub(KEYS_BYTES + bytes) else {
            let [needed, room] = [KEYS_BYTES + bytes, self.room].map(ByteSize::b);
            return Err(Kind::TooLarge.because(format_args!(
                "the program would take {needed} of memory, and all programs together have {room}, which is half of {MAX_MEMORY}; raise that"
            )));
        };
        entries.sort_by_cached_key(|it| Reverse(it.loaded.lock().as_ref().map(|(_, used)| *used)));
        let mut keys = HashSet::new();
        for entry in &entries {
            entry.loaded.lock().take_if(|(loaded, _)| {
                let bytes = loaded.bytes + KEYS_BYTES * u64::from(!keys.contains(&entry.keys_id));
                let stays = bytes <= left || Arc::strong_count(loaded) > 1;
                if stays {
                    left = left.saturating_sub(bytes);
                    keys.insert(&entry.keys_id);
                } else {
                    info!("program {} is unloaded until it is needed", entry.id);
                }
                !stays
            });
        }
        Ok(())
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
        check_cost(&config)?;
        let keys = Keys::matching(config, key_file.as_slice())?;
        check_cost(keys.config())?;
        Ok(Client::new(Arc::new(keys), self.workers.clone()))
    }

    fn prepare(&self, store: &Store, entry: &Entry) -> Result<ExeCommit> {
        if let Some(known) = entry.prepared.get() {
            return known.clone();
        }
        store.begin_load(&entry.id);
        info!("program {} is being prepared", entry.id);
        let prepared = caught(|| {
            let loaded = self.load(store, entry)?;
            let (commit, baseline) = loaded.client.prepare(&loaded.program)?;
            if let Some(baseline) = baseline {
                entry.baseline.get_or_init(|| baseline);
            }
            Ok(commit)
        });
        store.forget_load();
        prepared
    }

    /// Prepares each program in turn, while the process lives.
    pub fn prepare_all(&self, store: &Store) {
        for entry in self.unprepared.1.iter().filter_map(|id| self.get(&id).ok()) {
            while self.workers.count() == 0 {
                thread::sleep(RETRY_DELAY);
            }
            let prepared = self.prepare(store, &entry);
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
