//! The tree over a run's children. It is binary throughout, since it retraces two Merkle trees: one over each circuit's calls, and
//! the one in the guest's memory over all circuits' accumulators.

use itertools::Itertools;
use openvm_recursion_circuit::utils::poseidon2_hash_slice;
use openvm_stark_sdk::config::baby_bear_poseidon2::poseidon2_compress_with_capacity;
use vortica_openvm::{Child, Circuit, Digest};
use vortica_runtime::JobId;

use super::{Absent, Jobs, Node, Task, Top, Work};

/// The layers up to the first of a circuit that verifies itself.
const LEAST_HEIGHT: usize = 3;

/// A subtree of the accumulators.
#[derive(Clone, Copy)]
enum Subtree {
    Proved(JobId),
    Absent(Absent),
}

impl Jobs {
    /// Adds all jobs for the `children` of a config whose circuits have these `commits`. `None` without any child.
    pub(super) fn add_deferrals(&mut self, children: &[Child], commits: &[Digest]) -> Option<Top> {
        children.first()?;
        let hooks = (0..commits.len().next_power_of_two()).map(|index| {
            let unused = || Absent::circuit(index, commits.get(index).copied().unwrap_or_default());
            self.add_hook(children, index)
                .map_or_else(|| Subtree::Absent(unused()), Subtree::Proved)
        });
        let mut layer = hooks.collect_vec();
        for height in 1.. {
            let pairs = layer
                .chunks(2)
                .map(|pair| self.add_over_hooks(pair, height));
            layer = pairs.collect();
            if let ([Subtree::Proved(id)], LEAST_HEIGHT..) = (&layer[..], height) {
                let layers = height + 1 - LEAST_HEIGHT;
                return Some(Top { id: *id, layers });
            }
        }
        unreachable!("each layer halves the one before")
    }

    /// Adds the jobs up to the hook of the circuit with this `index`, if that is called.
    fn add_hook(&mut self, children: &[Child], index: usize) -> Option<JobId> {
        let places = children
            .iter()
            .positions(|it| it.kind.index == index)
            .collect_vec();
        let kind = children[*places.first()?].kind;
        let mut add = |name, circuit, child, work, inputs| {
            self.add(
                name,
                Task::Node(Node {
                    circuit,
                    child,
                    work,
                }),
                inputs,
            )
        };
        let at = |height: usize| {
            kind.circuits()
                .get(height)
                .copied()
                .unwrap_or(Circuit::ChildRecursive)
        };
        let verify = |place| {
            add(
                "child",
                at(0),
                kind.verified(),
                Work::Child { place },
                Vec::new(),
            )
        };
        let mut layer = places.into_iter().map(verify).collect_vec();
        let mut height = 0;
        while layer.len() > 1 || height < LEAST_HEIGHT {
            let depth = (layer.len() > 1).then_some(height);
            let gather = |pair: &[JobId]| {
                add(
                    "deferral",
                    at(height + 1),
                    at(height),
                    Work::Gather { depth },
                    pair.to_vec(),
                )
            };
            layer = layer.chunks(2).map(gather).collect();
            height += 1;
        }
        Some(add(
            "hook",
            Circuit::Hook,
            Circuit::ChildRecursive,
            Work::Hook { index },
            layer,
        ))
    }

    fn add_over_hooks(&mut self, pair: &[Subtree], height: usize) -> Subtree {
        let mut proved = Vec::new();
        let mut absent = Vec::new();
        for subtree in pair {
            match *subtree {
                Subtree::Proved(id) => proved.push(id),
                Subtree::Absent(it) => absent.push(it),
            }
        }
        if let [left, right] = absent[..] {
            return Subtree::Absent(left.beside(right));
        }
        let over_hooks = [Circuit::Hook, Circuit::HookLeaf, Circuit::HookInternal];
        let node = Node::join(over_hooks, height, absent.pop());
        Subtree::Proved(self.add("deferral", Task::Node(node), proved))
    }
}

impl Absent {
    /// The two leaves of a circuit that is never called: its `commit`, and zeros.
    fn circuit(index: usize, commit: Digest) -> Self {
        let [inputs, outputs] =
            [commit, Digest::default()].map(|leaf| poseidon2_hash_slice(&leaf).0);
        Self {
            root: poseidon2_compress_with_capacity(inputs, outputs).0,
            depth: 1,
            index,
        }
    }

    fn beside(self, right: Self) -> Self {
        Self {
            root: poseidon2_compress_with_capacity(self.root, right.root).0,
            depth: self.depth + 1,
            index: self.index / 2,
        }
    }
}
