//! Why a proof could not be made.

use openvm_cuda_common::error::CudaError;

/// An error of the prover. Its text names the cause and the remedy.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ProverError {
    /// Vortica's prover or its device failed.
    #[error(transparent)]
    Vortica(#[from] vortica::Error),
    /// Work that was queued before the proof failed.
    #[error("the stream that makes the traces failed: {0}; restart the process")]
    StreamSynchronize(CudaError),
    /// A matrix has fewer cells than its dimensions say.
    #[error(
        "a matrix of {height} rows and {width} columns has only {cells} cells on the card; if its \
         upload failed, free some of the card's memory"
    )]
    MissingCells {
        /// The matrix's rows.
        height: usize,
        /// The matrix's columns.
        width: usize,
        /// The length of its buffer.
        cells: usize,
    },
    /// Vortica and the backend disagree on the small proof that is made at the first use.
    #[error(
        "this openvm-stark-backend has another protocol than Vortica proves: a trial proof has \
         failed ({0}); update Vortica, or take it out with `scripts/patch --undo`"
    )]
    OtherProtocol(String),
    /// A key was changed after its transport, or a commitment is in use elsewhere.
    #[error("{0}")]
    Misuse(&'static str),
}
