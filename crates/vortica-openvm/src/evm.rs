//! The EVM worker: a separate executable that has halo2 and an EVM, which are too large to link here. It gets requests as JSON on
//! a socket that is its standard input, answers each, and keeps its keys loaded between them.

use std::{
    io::{self, BufRead, BufReader, Write},
    os::{fd::OwnedFd, unix::net::UnixStream},
    path::PathBuf,
    process::{Child, Command, Stdio},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use vortica_failure::Failure;

use crate::{Error, EvmProof, Keys, RootProof, wire};

/// The executable's name, by which it is found on `PATH`.
pub const EXECUTABLE: &str = "vortica-evm";
/// The version of the requests and answers, which is the executable's one argument after `serve`.
pub const VERSION: u32 = 1;

/// The files of `cargo openvm setup --evm`. Each one that is not named is where that command puts it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct EvmFiles {
    /// The keys of both halo2 circuits.
    pub halo2_pk: Option<PathBuf>,
    /// The folder of the KZG parameters.
    pub params_dir: Option<PathBuf>,
    /// The folder of the contract.
    pub evm_verifier: Option<PathBuf>,
}

/// What the EVM worker is asked. It answers with a `Result` of the type named here, or of a [`Failure`]. The worker reads a proof as
/// the SDK's type `P`, which has the same JSON.
#[derive(Serialize, Deserialize)]
pub enum Request<P = EvmProof> {
    /// Load the keys, which must be for root proofs under the key of this hash and of these heights: `()`.
    LoadKeys {
        /// The encoded hash of the root's verifying key.
        root_key: Vec<u8>,
        /// The height of each of the root's traces.
        heights: Vec<usize>,
    },
    /// Make the SNARK of this encoded root proof: an [`EvmProof`].
    Prove(Vec<u8>),
    /// Read the contract: the `PathBuf` of its folder.
    LoadContract,
    /// Have the contract verify this proof: the gas that it takes, as a `u64`.
    Verify(Box<P>),
}

/// A process of the EVM worker. It is started when it is first needed, and again after it has died.
pub struct EvmWorker {
    files: EvmFiles,
    process: Mutex<Option<Process>>,
}

struct Process {
    child: Child,
    socket: BufReader<UnixStream>,
}

impl EvmWorker {
    /// Starts the process, and so fails at once if the executable is not installed. It reads no file yet.
    pub fn start(files: EvmFiles) -> Result<Self, Error> {
        Ok(Self {
            process: Mutex::new(Some(Process::start()?)),
            files,
        })
    }

    /// Starts one that is to verify, and so fails at once also if the contract is missing.
    pub fn with_contract(files: EvmFiles) -> Result<Self, Error> {
        let worker = Self::start(files)?;
        worker.load_contract().map(|_| worker)
    }

    /// Loads halo2's keys and parameters. It fails unless they are for the root proofs of `keys`, with these `heights`.
    pub fn load_keys(&self, keys: &Keys, heights: &[usize]) -> Result<(), Error> {
        self.ask(&Request::LoadKeys {
            root_key: wire::encode(&keys.root()?.vk_pre_hash)?,
            heights: heights.to_vec(),
        })
    }

    /// Makes the SNARK of `root`. That takes a CPU minutes, and one is made at a time.
    pub fn prove(&self, root: &RootProof) -> Result<EvmProof, Error> {
        self.ask(&Request::Prove(wire::encode(&root.0)?))
    }

    /// Reads the contract, and returns its folder.
    pub fn load_contract(&self) -> Result<PathBuf, Error> {
        self.ask(&Request::LoadContract)
    }

    /// The gas that the contract takes to accept `proof`, for the program and the VM that the proof itself names.
    pub fn verify(&self, proof: &EvmProof) -> Result<u64, Error> {
        self.ask(&Request::Verify(Box::new(proof.clone())))
    }

    fn ask<T: DeserializeOwned>(&self, request: &Request) -> Result<T, Error> {
        let mut slot = self.process.lock();
        let running = slot.take().and_then(|mut it| it.is_running().then_some(it));
        let mut process = running.map_or_else(Process::start, Ok)?;
        let answer: Result<T, Failure> = process.exchange(&(&self.files, request)).map_err(|cause| {
            let _ = process.child.kill();
            let end = process.child.wait().map_or_else(|it| it.to_string(), |it| it.to_string());
            Failure::transient(format!(
                "{EXECUTABLE} has ended ({end}) without an answer ({cause}); see whether the host ran out of memory, and whether it is of this release"
            ))
        })?;
        *slot = Some(process);
        Ok(answer?)
    }
}

impl Process {
    fn start() -> Result<Self, Error> {
        let (ours, theirs) = UnixStream::pair().map_err(Failure::from)?;
        let mut command = Command::new(EXECUTABLE);
        command
            .args(["serve", &VERSION.to_string()])
            .stdin(OwnedFd::from(theirs));
        // halo2's libraries print to both outputs, and ours are for the result and its errors.
        let child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map_err(Error::NoEvmWorker)?;
        Ok(Self {
            child,
            socket: BufReader::new(ours),
        })
    }

    fn is_running(&mut self) -> bool {
        matches!(self.child.try_wait(), Ok(None))
    }

    fn exchange<T: DeserializeOwned>(&mut self, request: &impl Serialize) -> io::Result<T> {
        send(self.socket.get_ref(), request)?;
        receive(&mut self.socket)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// Writes one message, as a line.
pub fn send(mut socket: &UnixStream, message: &impl Serialize) -> io::Result<()> {
    socket.write_all((serde_json::to_string(message)? + "\n").as_bytes())
}

/// Reads what [`send`] has written.
pub fn receive<T: DeserializeOwned>(socket: &mut impl BufRead) -> io::Result<T> {
    let mut line = String::new();
    socket.read_line(&mut line)?;
    Ok(serde_json::from_str(&line)?)
}
