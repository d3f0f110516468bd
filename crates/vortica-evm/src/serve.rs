//! Answering the requests of `vortica`, which are those of `vortica_openvm::evm`.

use std::{
    io::{self, BufReader},
    os::{fd::AsFd, unix::net::UnixStream},
    path::PathBuf,
    process,
    sync::mpsc,
    thread,
};

use openvm_sdk::{
    CpuSdk,
    prover::Halo2Prover,
    types::{EvmHalo2Verifier, EvmProof},
};
use serde::Serialize;
use vortica_failure::{ErrorKind, Failure, Retry};
use vortica_openvm::{
    calls::caught,
    evm::{EvmFiles, Request, VERSION, receive, send},
    wire,
};

use crate::files::{Params, SETUP, bad_file, read_contract, read_keys};

/// The bytes of a proof's two parts, as the contract takes them.
const ACCUMULATOR_BYTES: usize = 12 * 32;
const PROOF_BYTES: usize = 43 * 32;

/// What has been read so far. One process is only ever told of one set of files.
#[derive(Default)]
struct Loaded {
    prover: Option<(Halo2Prover, PathBuf)>,
    contract: Option<(EvmHalo2Verifier, PathBuf)>,
}

pub fn run(version: u32) -> Result<(), Failure> {
    if version != VERSION {
        return Err(bad_file(
            "vortica is of another release than vortica-evm; install both from one",
        ));
    }
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    let mut incoming = BufReader::new(socket.try_clone()?);
    let (sender, requests) = mpsc::channel::<(EvmFiles, Request<EvmProof>)>();
    // A thread of its own sees the caller's end at once, so that no proof goes on for nobody.
    thread::spawn(move || {
        while receive(&mut incoming).is_ok_and(|it| sender.send(it).is_ok()) {}
        process::exit(0)
    });
    let mut loaded = Loaded::default();
    for (files, request) in requests {
        match request {
            Request::LoadKeys { root_key, heights } => {
                answer(&socket, loaded.check_keys(&files, &root_key, &heights))
            }
            Request::Prove(root) => answer(&socket, loaded.prove(&files, &root)),
            Request::LoadContract => answer(&socket, loaded.contract(&files).map(|it| &it.1)),
            Request::Verify(proof) => answer(&socket, loaded.verify(&files, *proof)),
        }?;
    }
    Ok(())
}

fn answer(socket: &UnixStream, result: Result<impl Serialize, Failure>) -> io::Result<()> {
    send(socket, &result)
}

impl Loaded {
    fn prover(&mut self, files: &EvmFiles) -> Result<&(Halo2Prover, PathBuf), Failure> {
        let load = || {
            let (keys, path) = read_keys(files)?;
            let params = Params::new(&files.params_dir);
            let prover = caught(|| Ok::<_, String>(Halo2Prover::new(&params, keys)));
            Ok::<_, Failure>((prover.map_err(bad_file)?, path))
        };
        let loaded = self.prover.take().map_or_else(load, Ok)?;
        Ok(self.prover.insert(loaded))
    }

    fn contract(&mut self, files: &EvmFiles) -> Result<&(EvmHalo2Verifier, PathBuf), Failure> {
        let loaded = self
            .contract
            .take()
            .map_or_else(|| read_contract(files), Ok)?;
        Ok(self.contract.insert(loaded))
    }

    fn check_keys(
        &mut self,
        files: &EvmFiles,
        root_key: &[u8],
        heights: &[usize],
    ) -> Result<(), Failure> {
        let (prover, path) = self.prover(files)?;
        let keys = prover.pk();
        let circuit = &keys.verifier.circuit;
        let own_heights = circuit.log_heights_per_air.iter().map(|log| 1 << log);
        let problem = if wire::encode(&circuit.root_vk.pre_hash)? != root_key {
            "its keys are for other parameters, another number of public values or other dimensions of memory, or only one of it and the config has deferrals"
        } else if !own_heights.eq(heights.iter().copied()) {
            "its keys are for a root proof of other heights; give the --root-pk that they were made with"
        } else {
            return Ok(());
        };
        Err(bad_file(format_args!(
            "{} does not match: {problem}; {SETUP}",
            path.display()
        )))
    }

    fn prove(&mut self, files: &EvmFiles, root: &[u8]) -> Result<EvmProof, Failure> {
        let root = wire::decode("the root proof", root)?;
        let (prover, _) = self.prover(files)?;
        let proof = caught(|| prover.prove_for_evm(&root));
        proof.map_err(|cause| {
            // A panic may have left the prover half changed.
            self.prover = None;
            Failure::new(
                ErrorKind::Internal,
                Retry::Never,
                format!("halo2 has failed: {cause}"),
            )
        })
    }

    fn verify(&mut self, files: &EvmFiles, proof: EvmProof) -> Result<u64, Failure> {
        let (contract, folder) = self.contract(files)?;
        // The EVM gets all parts in one row, so with other lengths a public value could pass for a part of the proof.
        let lengths = (
            proof.proof_data.accumulator.len(),
            proof.proof_data.proof.len(),
        );
        let verdict = if lengths == (ACCUMULATOR_BYTES, PROOF_BYTES) {
            caught(|| CpuSdk::verify_evm_halo2_proof(contract, proof, None))
        } else {
            Err("its parts have the wrong lengths".into())
        };
        verdict.map_err(|cause| {
            let message = format!(
                "the contract in {} refuses the proof: it is damaged, or the contract is of other keys ({cause})",
                folder.display()
            );
            Failure::new(ErrorKind::InvalidProof, Retry::Never, message)
        })
    }
}
