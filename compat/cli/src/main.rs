//! `vortica-gpu`: the `vortica` command with OpenVM's GPU chips. `vortica` starts it where it can run.

mod traces;

use std::process::ExitCode;

use vortica_cli::Chips;
use vortica_vm::Prover;

use crate::traces::GpuTraces;

/// jemalloc's settings. Each segment's records are written to fresh memory, which is quicker in huge pages.
// SAFETY: jemalloc declares this symbol weakly, as a pointer to a C string.
#[unsafe(export_name = "_rjem_malloc_conf")]
static MALLOC_CONF: &[u8; 11] = b"thp:always\0";

fn main() -> ExitCode {
    vortica_cli::main(Chips::Gpu(|keys, card, options| {
        Prover::with_traces(keys, GpuTraces::open(card, options)?)
    }))
}
