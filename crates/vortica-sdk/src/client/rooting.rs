//! Root and EVM proofs: as the last jobs of a run, or from an aggregated proof that was made earlier.

use std::time::SystemTime;

use openvm_stark_backend::proof::Proof;
use vortica_openvm::{
    AccumulatorPath, Arity, Baseline, Error, EvmProof, Input, Program, ProofKind, RootProof,
    RootSC, RootVerifier, Run, StarkProof, StarkVerifier, evm::EvmWorker,
};
use vortica_pipeline::{Root, Task, messages::Goal, root_heights};
use vortica_runtime::Outcome;

use super::{
    Client, Control,
    finish::{conclude, last_output},
    run::{ClientRun, Given},
};
use crate::Proved;

/// What a root or EVM proof is made from.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// A run, whose segments are aggregated in a tree of this arity.
    Run(&'a Run, Arity),
    /// An aggregated proof of this program.
    Proof(&'a Program, &'a StarkProof),
}

impl Client {
    /// Proves `source` up to the root, whose traces have the heights that OpenVM's halo2 circuit takes.
    pub fn prove_root(
        &self,
        source: Source,
        control: &Control,
    ) -> Result<(Proved<RootProof>, Baseline), Error> {
        self.prove_beyond_stark(
            source,
            ProofKind::Root,
            control,
            |run, outcome, baseline| {
                let output = last_output::<Proof<RootSC>>(&outcome)?;
                let proof = RootProof(output.proof);
                let verdict = RootVerifier::new(&self.keys)?.verify(&proof, &baseline.commits());
                conclude(run, outcome, output.cells, proof, verdict)
            },
        )
    }

    /// Proves `source` up to the SNARK, which a worker with the need `evm` makes. The contract of `evm` has accepted it.
    pub fn prove_evm(
        &self,
        source: Source,
        evm: &EvmWorker,
        control: &Control,
    ) -> Result<(Proved<EvmProof>, Baseline), Error> {
        self.prove_beyond_stark(source, ProofKind::Evm, control, |run, outcome, baseline| {
            let output = last_output::<Vec<u8>>(&outcome)?;
            let proof = EvmProof::from_bytes(&output.proof, "the worker's result".as_ref())?;
            let verdict = evm
                .verify(&proof)
                .and_then(|_| proof.statement(&self.keys, &baseline.commits()));
            conclude(run, outcome, output.cells, proof, verdict)
        })
    }

    /// The height of each of the root's traces. The first call under a config has the workers prove a guest that exits at once.
    pub fn root_heights(&self, control: &Control) -> Result<&[usize], Error> {
        let is_local = !self.workers.local().is_empty();
        self.keys.root_heights(is_local, || {
            // The guest reads nothing, but its input keeps a cluster from taking two clients' runs for one.
            let mut input = Input::default();
            input.push_bytes(format!("{:?}", SystemTime::now()).as_bytes());
            let run = Run::new(&Program::that_exits(self.keys.config())?, &input);
            let control = Control {
                cancellation: control.cancellation.clone(),
                ..Control::default()
            };
            let (proved, _) = self.prove_stark(&run, Arity::MAX, &control)?;
            Ok(root_heights(self.keys.clone(), &proved.proof)?)
        })
    }

    fn prove_beyond_stark<P>(
        &self,
        source: Source,
        kind: ProofKind,
        control: &Control,
        finish: impl FnOnce(&ClientRun, Outcome, &Baseline) -> Result<Proved<P>, Error>,
    ) -> Result<(Proved<P>, Baseline), Error> {
        let without_input;
        let mut run = match source {
            Source::Run(run, arity) => ClientRun::new(self, run, Goal::Prove(kind), Some(arity))?,
            Source::Proof(program, proof) => {
                without_input = Run::new(program, &Input::default());
                let mut run = ClientRun::new(self, &without_input, Goal::Prove(kind), None)?;
                let verifier = StarkVerifier::for_keys(&self.keys, self.baseline(program)?)?;
                run.given = Some(Given {
                    public_values: verifier.verify(proof)?.public_values,
                    proof,
                });
                run
            }
        };
        self.keys.root_security_bits()?;
        let program = &run.run.program;
        run.after.push(Task::Root(Root {
            heights: self.root_heights(control)?.to_vec(),
            path: AccumulatorPath::of(program, self.keys.config())?,
        }));
        run.after
            .extend((kind == ProofKind::Evm).then_some(Task::Evm));
        run.coordinate(control, |outcome| {
            let baseline = self.baseline(program)?;
            Ok((finish(&run, outcome, &baseline)?, baseline))
        })
    }
}
