//! The traces of one module, on their way from the host to the card.

use super::{
    VerifierError,
    joining::{self, Layout},
    modules::{ByChild, Heights},
};
use crate::{AirTrace, Context, HostTrace};

/// The traces of the AIRs from the `first` on, as the host has made them.
pub(super) enum Made<'a> {
    Whole {
        first: usize,
        traces: Vec<HostTrace>,
    },
    Parts {
        first: usize,
        layouts: &'a [Layout],
        children: Vec<Vec<HostTrace>>,
    },
}

impl<'a> Made<'a> {
    pub fn whole(first: usize, traces: Vec<HostTrace>) -> Self {
        Self::Whole { first, traces }
    }

    pub fn parts<M>(module: &'a ByChild<M>, children: Vec<Vec<HostTrace>>) -> Self {
        Self::Parts {
            first: module.placed.airs.start,
            layouts: &module.layouts,
            children,
        }
    }

    /// Queues the upload, and returns the number of the first AIR with the traces.
    pub fn upload(
        self,
        context: &mut Context,
        heights: Heights,
    ) -> Result<(usize, Vec<AirTrace>), VerifierError> {
        Ok(match self {
            Self::Whole { first, traces } => (first, context.upload_traces(traces)?),
            Self::Parts {
                first,
                layouts,
                children,
            } => {
                let heights = heights.map(|it| &it[first..]);
                let traces = joining::join(context, layouts, &children, heights)?;
                // Freeing hundreds of megabytes would hold up the next upload.
                rayon::spawn(move || drop(children));
                (first, traces)
            }
        })
    }
}
