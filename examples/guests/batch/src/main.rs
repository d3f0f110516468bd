//! Verifies n aggregated proofs of one program, where n is four bytes, little-endian. It reveals the SHA-256 hash of that
//! program's commitment, its VM's commitment, and then the public values of each proof.

#![cfg_attr(target_os = "zkvm", no_std, no_main)]

use openvm::io::{read, read_vec, reveal_bytes32};
use openvm_verify_stark_guest::verify_stark_unchecked;
use sha2::{Digest, Sha256};

openvm::entry!(main);

fn main() {
    let n = u32::from_le_bytes(
        read_vec()
            .try_into()
            .expect("the input should have four bytes"),
    );
    let mut hash = Sha256::new();
    let mut program = None;
    for _ in 0..n {
        // The prover appends an item for each child proof: the commitment by which the guest asks for it.
        let input_commit: [u8; 32] = read();
        // The proof is valid, but "unchecked": it may be of any program. So the hash says which one it was.
        let child = verify_stark_unchecked::<0>(&input_commit);
        let commits = [child.app_exe_commit, child.app_vm_commit];
        match program {
            None => hash.update(program.insert(commits).as_flattened()),
            Some(first) => assert!(commits == first, "a proof is of another program"),
        }
        hash.update(child.user_public_values);
    }
    reveal_bytes32(hash.finalize().into());
}
