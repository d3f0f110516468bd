//! The cuts and the segment proofs of a run on disk, so that a run that is cut short can go on.
//!
//! Each run has a folder of its own, named by a hash of all that decides its proofs. A file is a magic
//! string that ends in its version, a SHA-256, and its contents in bitcode. The hash covers the run, the
//! file's name and the cuts that the file depends on. A file that fails it counts as missing.
//!
//! | Version | Cuts | `segment-N` depends on |
//! |---|---|---|
//! | 2 | `cut-N` for each segment, which depends on the cuts before it | The cuts up to its own |
//! | 1 | `plan`, for the whole run. A folder that has one stays in this version | The whole plan |

use std::{
    fs::{self, File, Permissions, TryLockError},
    io,
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use openvm_circuit::arch::{execution_mode::Segment as VmSegment, instructions::exe::VmExe};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use vortica_failure::settings::WORK_DIR;
use vortica_openvm::{
    Circuit, Error, F, Keys, OutputFile, Run, SegmentSpec,
    files::{DRAFT_PREFIX, GIB, Readers, create_folder, read},
    wire::{self, Hash},
};
use vortica_pipeline::{
    NodeProof,
    messages::{Plain, decode_segment, encode_segment},
};
use vortica_runtime::{self as runtime, Failure, JobId, Object, Segment, Store};

const VERSION_1: &[u8] = b"vortica work 1";
const VERSION_2: &[u8] = b"vortica work 2";
/// What a file that depends on no cut has in place of their hash.
const NO_CUTS: Hash = [0; 32];

/// The file `plan` of version 1.
#[derive(Deserialize)]
struct Plan {
    segment_max_memory: u64,
    segments: Vec<VmSegment>,
}

pub(super) struct WorkDir {
    folder: PathBuf,
    run: Hash,
    magic: &'static [u8],
    /// Each segment so far, with the hash of the cuts that its proof depends on.
    cuts: Mutex<Vec<(Segment, Hash)>>,
    /// The file is locked, so that no second process works here.
    _lock: File,
}

impl WorkDir {
    /// Opens the folder of this run under `root`, and makes it if it is new. A stored cut counts as missing unless
    /// its rows are ones that `is_usable`.
    pub fn open(
        root: &Path,
        keys: &Keys,
        Run { program, input, .. }: &Run,
        is_usable: &dyn Fn(&[u32]) -> bool,
    ) -> Result<Self, Error> {
        let limit = keys.config().segment_max_memory();
        let name = |exe: &VmExe<F>| {
            let key = keys.proving(Circuit::App)?.vk_pre_hash;
            let run = wire::hash(&wire::encode(&(key, exe, input.items(), limit))?);
            Ok::<_, Error>((run, root.join(format!("run-{}", hex::encode(&run[..12])))))
        };
        let (mut run, mut folder) = name(program.exe())?;
        // The name of a folder of version 1 covers the zeros of an ELF too, which take long to add.
        let mut folders = fs::read_dir(root).into_iter().flatten().flatten();
        if !folder.exists()
            && folders.any(|it| it.path().join("plan").exists())
            && let Some(exe) = program.with_zeros()
            && let earlier = name(&exe)?
            && earlier.1.exists()
        {
            (run, folder) = earlier;
        }
        let lock = take(&folder).map_err(|error| match error {
            TryLockError::WouldBlock => Error::Failed(Failure::fatal(format!(
                "another process is proving this run in {}; wait for it, or pass another {WORK_DIR}",
                folder.display()
            ))),
            TryLockError::Error(cause) => Error::Write {
                path: folder.clone(),
                cause,
            },
        })?;
        let mut this = Self {
            folder,
            run,
            magic: VERSION_1,
            cuts: Mutex::default(),
            _lock: lock,
        };
        let plan = this.load::<Plan>("plan", NO_CUTS);
        match plan.filter(|it| it.segments.iter().all(|it| is_usable(&it.trace_heights))) {
            Some(plan) => this.adopt(plan)?,
            None => {
                this.magic = VERSION_2;
                this.read_cuts(is_usable)?;
            }
        }
        Ok(this)
    }

    fn adopt(&mut self, plan: Plan) -> Result<(), Error> {
        let hash = wire::hash(&wire::encode(&plan.segments)?);
        let count = plan.segments.len();
        for (segment, number) in plan.segments.into_iter().zip(1..) {
            let spec = SegmentSpec {
                segment,
                last: number == count,
                max_memory: plan.segment_max_memory,
            };
            self.cuts.get_mut().push((encode_segment(&spec)?, hash));
        }
        Ok(())
    }

    /// Reads the cuts up to the first that is missing. Those after it are made again, and if they come out the same,
    /// the proofs that depend on them still count.
    fn read_cuts(&self, is_usable: &dyn Fn(&[u32]) -> bool) -> Result<(), Error> {
        for index in 0.. {
            let spec = self.load::<SegmentSpec>(&cut_name(index), self.cuts_before(index));
            let Some(spec) = spec.filter(|it| is_usable(&it.segment.trace_heights)) else {
                break;
            };
            self.add_cut(index, encode_segment(&spec)?);
        }
        Ok(())
    }

    /// The hash of the first `count` cuts.
    fn cuts_before(&self, count: usize) -> Hash {
        count
            .checked_sub(1)
            .map_or(NO_CUTS, |last| self.cuts.lock()[last].1)
    }

    fn add_cut(&self, index: usize, segment: Segment) {
        let hash = wire::hash(&[&self.cuts_before(index), &segment.spec[..]].concat());
        self.cuts.lock().push((segment, hash));
    }

    fn checksum(&self, name: &str, cuts: Hash, contents: &[u8]) -> Hash {
        let parts = [&self.run, &cuts, name.as_bytes(), contents].map(wire::hash);
        wire::hash(parts.as_flattened())
    }

    fn load<T: DeserializeOwned>(&self, name: &str, cuts: Hash) -> Option<T> {
        let bytes = read(&self.folder.join(name), GIB).ok()?;
        let (checksum, contents) = bytes.strip_prefix(self.magic)?.split_first_chunk()?;
        (*checksum == self.checksum(name, cuts, contents))
            .then(|| wire::decode("a file of the work folder", contents).ok())?
    }

    fn store(&self, name: &str, cuts: Hash, value: &impl Serialize) -> Result<(), Error> {
        let contents = wire::encode(value)?;
        let bytes = [self.magic, &self.checksum(name, cuts, &contents), &contents].concat();
        let file = OutputFile::for_readers(&self.folder.join(name), &[], Readers::Owner)?;
        file.write(|out| out.write_all(&bytes))
    }
}

/// A folder keeps only the proofs of segments, which app proofs and aggregated proofs share.
impl Store for WorkDir {
    fn segments(&self) -> Vec<Segment> {
        self.cuts.lock().iter().map(|(it, _)| it.clone()).collect()
    }

    fn keep_segment(&self, index: usize, segment: &Segment) -> runtime::Result<()> {
        let spec = decode_segment(segment)?;
        self.store(&cut_name(index), self.cuts_before(index), &spec)?;
        self.add_cut(index, segment.clone());
        Ok(())
    }

    fn may_have(&self, id: JobId) -> bool {
        id.is_segment() && self.folder.join(proof_name(id)).exists()
    }

    fn proof(&self, id: JobId) -> runtime::Result<Option<Object>> {
        let proof = self.load::<NodeProof>(&proof_name(id), self.cuts_before(id.index + 1));
        Ok(proof.map(Plain).map(Object::new))
    }

    fn keep_proof(&self, id: JobId, proof: &Object) -> runtime::Result<()> {
        if id.is_segment() {
            let _span = tracing::info_span!("store_segment").entered();
            let proof = <NodeProof>::of(proof)?;
            self.store(&proof_name(id), self.cuts_before(id.index + 1), &proof.0)?;
        }
        Ok(())
    }
}

/// Makes a run's `folder` this process's, and returns its lock. Proofs show parts of the guest's memory, so only the
/// owner may read them.
fn take(folder: &Path) -> Result<File, TryLockError> {
    let private = Readers::Owner.file_mode();
    let open_lock = || {
        create_folder(folder, Readers::Owner)?;
        let mut options = File::options();
        options
            .write(true)
            .create(true)
            .truncate(true)
            .mode(private)
            .open(folder.join("lock"))
    };
    let lock = open_lock().map_err(TryLockError::Error)?;
    lock.try_lock()?;
    let tidy = || -> io::Result<()> {
        for entry in fs::read_dir(folder)?.flatten() {
            if entry
                .file_name()
                .to_string_lossy()
                .starts_with(DRAFT_PREFIX)
            {
                // A process that was killed had half written it.
                fs::remove_file(entry.path())?;
            } else if entry.file_type()?.is_file() {
                // Another user's file stays as that user has left it.
                let _ = fs::set_permissions(entry.path(), Permissions::from_mode(private));
            }
        }
        Ok(())
    };
    tidy().map_err(TryLockError::Error)?;
    Ok(lock)
}

fn cut_name(index: usize) -> String {
    format!("cut-{index}")
}

fn proof_name(segment: JobId) -> String {
    format!("segment-{}", segment.index)
}
