//! Opens leaves of a committed codeword.

use vortica_device::{Arena, Buffer, Ptr, Stream, shared_struct};

use crate::{
    Hash, Result,
    field::Fp,
    hash::{Digest, Node, Tree},
    ntt::{CODEWORD_SOURCE, Codeword, Encoded},
    runtime::{Session, Unit, definitions, kernel_file},
};

pub(crate) static UNIT: Unit = Unit {
    name: "open",
    definitions: || definitions!(Codeword, Node, OpenRows, OpenPaths),
    files: &[CODEWORD_SOURCE, kernel_file!("commit/open.cu")],
};

shared_struct! {
    struct OpenRows {
        pub codeword: Codeword,
        pub indices: Ptr<u32>,
        pub rows: Ptr<Fp>,
        pub total_width: u64,
        pub first_column: u64,
        pub queries: u32,
        pub log_leaf_rows: u32,
    }

    struct OpenPaths {
        pub nodes: Ptr<Node>,
        pub indices: Ptr<u32>,
        pub paths: Ptr<Node>,
        pub queries: u32,
        pub log_leaves: u32,
    }
}

/// Room for the rows and Merkle paths of the queries to one tree.
pub(crate) struct Openings {
    rows: Buffer<Fp>,
    paths: Buffer<Node>,
    queries: usize,
    width: usize,
    log_leaf_rows: usize,
    log_leaves: usize,
}

impl Openings {
    pub(crate) fn carve(
        arena: &mut Arena,
        queries: usize,
        width: usize,
        log_height: usize,
        log_leaf_rows: usize,
    ) -> Result<Self> {
        let log_leaves = log_height - log_leaf_rows;
        Ok(Self {
            rows: arena.take((queries * width) << log_leaf_rows)?,
            paths: arena.take(queries * log_leaves)?,
            queries,
            width,
            log_leaf_rows,
            log_leaves,
        })
    }

    /// Gathers the rows of the leaves at `indices`, in the columns from `first_column` on.
    pub(crate) fn gather_rows(
        &self,
        session: &Session,
        indices: &Buffer<u32>,
        codeword: &Encoded,
        first_column: usize,
    ) -> Result<()> {
        assert!(first_column + codeword.width <= self.width && indices.len() == self.queries);
        let params = OpenRows {
            codeword: codeword.view(),
            indices: indices.ptr(),
            rows: self.rows.ptr(),
            total_width: self.width as u64,
            first_column: first_column as u64,
            queries: self.queries as u32,
            log_leaf_rows: self.log_leaf_rows as u32,
        };
        let grid = session.threads((self.queries * codeword.width) << self.log_leaf_rows);
        // SAFETY: the kernel masks each index to a leaf, and the columns fit as asserted.
        unsafe { session.launch(&UNIT, "open_rows", grid, &params) }
    }

    /// Gathers the paths of the leaves at `indices`.
    pub(crate) fn gather_paths(
        &self,
        session: &Session,
        indices: &Buffer<u32>,
        tree: &Tree,
    ) -> Result<()> {
        assert!(tree.log_leaves == self.log_leaves && indices.len() == self.queries);
        let params = OpenPaths {
            nodes: tree.nodes.ptr(),
            indices: indices.ptr(),
            paths: self.paths.ptr(),
            queries: self.queries as u32,
            log_leaves: self.log_leaves as u32,
        };
        // SAFETY: the indices were sampled with `log_leaves` bits, and `paths` has a node for
        // each query and level.
        unsafe {
            session.launch(
                &UNIT,
                "open_paths",
                session.threads(self.paths.len()),
                &params,
            )
        }
    }

    /// For each query, its rows, each as `row` makes it.
    pub(crate) fn rows<T>(&self, stream: &Stream, row: impl Fn(&[Fp]) -> T) -> Result<Vec<Vec<T>>> {
        let cells = stream.download(&self.rows)?;
        let leaves = cells.chunks(self.width << self.log_leaf_rows);
        Ok(leaves
            .map(|leaf| leaf.chunks(self.width).map(&row).collect())
            .collect())
    }

    /// For each query, its Merkle path.
    pub(crate) fn paths<H: Hash>(&self, stream: &Stream) -> Result<Vec<Vec<Digest<H>>>> {
        let mut nodes = stream.download(&self.paths)?.into_iter().map(H::digest);
        let path = |_| nodes.by_ref().take(self.log_leaves).collect();
        Ok((0..self.queries).map(path).collect())
    }
}
