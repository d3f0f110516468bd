//! The commitments that tie deferral circuits to a program and to its verifier.

use itertools::{Itertools, iproduct};
use openvm_circuit::arch::DEFAULT_MAX_NUM_PUBLIC_VALUES;
use openvm_continuations::CommitBytes;
use openvm_sdk_config::deferral::SupportedDeferral;

use super::{Keys, commit_to_three};
use crate::{ChildKind, Circuit, Digest, Error};

impl Keys {
    /// What a config names the deferral circuit of this `kind` by. It is in the program's initial memory, and so in its commitment.
    pub fn circuit_commit(&self, kind: ChildKind) -> Result<Digest, Error> {
        self.commit_to_chain(kind.circuits(), Circuit::ChildRecursive)
    }

    /// The entries of an `openvm.toml` for circuits of these `kinds`.
    pub fn deferral_table(&self, kinds: &[ChildKind]) -> Result<String, Error> {
        let entry = |&kind| {
            let commit = CommitBytes::from(self.circuit_commit(kind)?);
            Ok(format!(
                "[[app_vm_config.deferral.circuits]]\ndef_type = \"VerifyStark\"\ncommit = \"{commit}\"\n"
            ))
        };
        kinds.iter().map(entry).collect()
    }

    /// What a verifier knows the hooks under a proof by.
    pub(crate) fn hook_commit(&self) -> Result<Digest, Error> {
        use Circuit::*;
        self.commit_to_chain([Hook, HookLeaf, HookInternal], Recursive)
    }

    /// The [`hook_commit`](Self::hook_commit), if the config has deferrals.
    pub(crate) fn own_hook_commit(&self) -> Result<Option<Digest>, Error> {
        self.config
            .has_deferrals()
            .then(|| self.hook_commit())
            .transpose()
    }

    /// The commitment to three circuits, of which each is verified by the next, and the third by the one `above`.
    fn commit_to_chain(
        &self,
        [first, second, third]: [Circuit; 3],
        above: Circuit,
    ) -> Result<Digest, Error> {
        Ok(commit_to_three([
            self.vk_commit(first, second)?,
            self.vk_commit(second, third)?,
            self.vk_commit(third, above)?,
        ]))
    }

    /// The commitment that the config has for each of its deferral circuits.
    pub fn configured_commits(&self) -> Vec<Digest> {
        let circuits = self.config.deferral_circuits().iter();
        circuits.map(|it| it.commit.into()).collect()
    }

    /// Whether the config has the circuit of this `kind` in its place.
    pub(crate) fn has_circuit(&self, kind: ChildKind) -> Result<bool, Error> {
        Ok(match self.config.deferral_circuits().get(kind.index) {
            Some(found) if found.def_type == SupportedDeferral::VerifyStark => {
                found.commit == self.circuit_commit(kind)?.into()
            }
            _ => false,
        })
    }

    /// The kinds of the config's deferral circuits, as far as they are found without a child. That is so where the children
    /// reveal as many bytes as this config's guests, or as OpenVM's do by default.
    pub fn usual_child_kinds(&self) -> Result<Vec<ChildKind>, Error> {
        let counts = [
            self.config.system().num_public_values,
            DEFAULT_MAX_NUM_PUBLIC_VALUES,
        ];
        let mut kinds = Vec::new();
        for index in 0..self.config.deferral_circuits().len() {
            for (public_values, has_deferrals) in
                iproduct!(counts.into_iter().dedup(), [false, true])
            {
                let kind = ChildKind {
                    index,
                    has_deferrals,
                    public_values,
                };
                if self.has_circuit(kind)? {
                    kinds.push(kind);
                    break;
                }
            }
        }
        Ok(kinds)
    }
}
