//! The traces of what WHIR opens: the rows of the commitments, and the Merkle path from each query to its root.

use std::{iter::zip, mem::offset_of};

use openvm_recursion_circuit::{system::Preflight, transcript::merkle_verify::MerkleVerifyCols};
use openvm_stark_backend::{
    SystemParams,
    p3_field::{BasedVectorSpace, PrimeCharacteristicRing, PrimeField32},
    proof::WhirProof,
};
use openvm_stark_sdk::config::baby_bear_poseidon2::{
    BabyBearPoseidon2Config as SC, CHUNK, D_EF, F,
};
use vortica::kernels::{self, as_words, from_montgomery};
use vortica_device::{
    Buffer, Device, Module, Ptr, Result, SharedStruct, Source, Stream, shared_struct,
};

use super::{
    COMPRESS_BUS, PERMUTE_BUS,
    remainders::{Digested, reduced_powers},
};
use crate::{
    context::{self, Columns, Context, Trace, threads},
    poseidon2::Inputs,
};

/// The columns of the two traces. OpenVM does not show the struct of the first.
pub(super) const ROWS_WIDTH: usize = 89;
pub(super) const PATHS_WIDTH: usize = 37;
/// In the trace of rows, the first column of the sponge's state before its permutation.
const STATE_COLUMN: usize = 49;
/// The words of a sponge's state.
const STATE: usize = 16;

shared_struct! {
    /// The part of an opened row that one permutation absorbs.
    struct Chunk {
        pub commitment: u32,
        /// The chunk's place among those of its commitment.
        pub index: u32,
        pub length: u32,
        /// The chunk's first column, counted through all commitments.
        pub first_column: u32,
    }

    /// Rows that have the same chunks, by query and then by coset.
    struct OpenedRows {
        pub chunks: Ptr<Chunk>,
        /// For each column, its power of μ and then the remainder of its power of X.
        pub powers: Ptr<u32>,
        /// For each chunk of each row: its values, the sponge's state after it, and the sum up to its end.
        pub values: Ptr<u32>,
        pub states: Ptr<u32>,
        pub sums: Ptr<u32>,
        pub remainders: Ptr<u32>,
        pub count: u32,
        pub chunk_count: u32,
    }

    struct RowsTrace {
        pub rows: OpenedRows,
        pub trace: Columns,
        /// OpenVM's trace of the remainders, which has one row for each opened row.
        pub remainders: Columns,
        pub first_row: u32,
        pub first_short_row: u32,
        pub cosets: u64,
    }

    /// One query of one commitment.
    struct Path {
        /// The final state of each coset's hash lies `leaf_stride` words after the one before.
        pub first_leaf: u32,
        pub leaf_stride: u32,
        pub first_sibling: u32,
        pub siblings: u32,
        pub first_row: u32,
        /// The transcript's sample, whose low bits are the query's index.
        pub sample: u32,
        pub round: u32,
        pub commitment: u32,
    }

    struct PathsTrace {
        pub trace: Columns,
        pub paths: Ptr<Path>,
        pub first_states: Ptr<u32>,
        pub later_states: Ptr<u32>,
        pub siblings: Ptr<u32>,
        pub count: u32,
        pub first_row: u32,
        pub proof: u32,
        pub cosets: u32,
    }
}

pub(crate) fn source() -> std::result::Result<Source, vortica::Error> {
    let text = [
        kernels::poseidon2_prelude()?,
        context::prelude(),
        Chunk::cpp_definition(),
        OpenedRows::cpp_definition(),
        RowsTrace::cpp_definition(),
        Path::cpp_definition(),
        PathsTrace::cpp_definition(),
        include_str!("openings.cu").into(),
    ];
    Ok(Source {
        name: "opening_traces".into(),
        text: text.concat(),
    })
}

/// Opened rows on the host, with each chunk padded.
struct Rows {
    chunks: Vec<Chunk>,
    values: Vec<F>,
}

impl Rows {
    /// For rows of commitments with these `widths`.
    fn new(widths: impl Iterator<Item = usize>, count: usize) -> Self {
        let mut chunks = Vec::new();
        let mut before = 0;
        for (commitment, width) in widths.enumerate() {
            chunks.extend((0..width.div_ceil(CHUNK)).map(|index| Chunk {
                commitment: commitment as u32,
                index: index as u32,
                length: CHUNK.min(width - index * CHUNK) as u32,
                first_column: (before + index * CHUNK) as u32,
            }));
            before += width;
        }
        Self {
            values: Vec::with_capacity(count * chunks.len() * CHUNK),
            chunks,
        }
    }

    /// Adds one commitment's part of a row. It takes the room of its `width`, whatever a faulty proof holds.
    fn push(&mut self, values: &[F], width: usize) {
        let end = self.values.len() + width.next_multiple_of(CHUNK);
        self.values.extend_from_slice(values);
        self.values.resize(end, F::ZERO);
    }
}

/// What one proof opens, laid out for the card.
pub(super) struct Openings {
    /// The commitments' rows, and the values of the later rounds as rows of their coefficients.
    first: Rows,
    later: Rows,
    powers: Vec<F>,
    paths: Vec<Path>,
    siblings: Vec<F>,
    path_rows: usize,
    cosets: usize,
}

impl Openings {
    pub fn new(params: &SystemParams, proof: &WhirProof<SC>, preflight: &Preflight) -> Self {
        let cosets = 1 << params.k_whir();
        let commitments = &proof.initial_round_opened_rows;
        let widths = Vec::from_iter(commitments.iter().map(|it| it[0][0].len()));
        let mu = preflight.stacking.stacking_batching_challenge;
        let powers =
            zip(mu.powers(), reduced_powers(mu)).take(widths.iter().sum::<usize>().max(D_EF));
        let mut own = Self {
            first: Rows::new(
                widths.iter().copied(),
                cosets * params.whir.rounds[0].num_queries,
            ),
            later: Rows::new([D_EF].into_iter(), 0),
            powers: powers
                .flat_map(|(power, reduced)| {
                    [power.as_basis_coefficients_slice(), &reduced].concat()
                })
                .collect(),
            paths: Vec::new(),
            siblings: Vec::new(),
            path_rows: 0,
            cosets,
        };
        let rounds = params.whir.rounds.iter().enumerate();
        let queries =
            rounds.flat_map(|(round, it)| (0..it.num_queries).map(move |query| (round, query)));
        for ((round, query), &sample) in zip(queries, &preflight.whir.queries) {
            let Some(later) = round.checked_sub(1) else {
                let mut end = own.first.values.len() / CHUNK;
                for (commitment, &width) in widths.iter().enumerate() {
                    assert!(width > 0, "a commitment has columns");
                    end += width.div_ceil(CHUNK);
                    let siblings = &proof.initial_round_merkle_proofs[commitment][query];
                    own.add_path(
                        (end - 1, own.first.chunks.len()),
                        siblings,
                        sample,
                        (round, commitment),
                    );
                }
                for (coset, (rows, &width)) in
                    itertools::iproduct!(0..cosets, zip(commitments, &widths))
                {
                    own.first.push(&rows[query][coset], width);
                }
                continue;
            };
            let siblings = &proof.codeword_merkle_proofs[later][query];
            own.add_path(
                (own.later.values.len() / CHUNK, 1),
                siblings,
                sample,
                (round, 0),
            );
            for value in &proof.codeword_opened_values[later][query][..cosets] {
                own.later.push(value.as_basis_coefficients_slice(), D_EF);
            }
        }
        own
    }

    /// The leaves are given by the chunk that ends the first, and the chunks from one to the next.
    fn add_path(
        &mut self,
        (first_leaf, stride): (usize, usize),
        siblings: &[[F; CHUNK]],
        sample: F,
        (round, commitment): (usize, usize),
    ) {
        self.paths.push(Path {
            first_leaf: (first_leaf * STATE) as u32,
            leaf_stride: (stride * STATE) as u32,
            first_sibling: self.siblings.len() as u32,
            siblings: siblings.len() as u32,
            first_row: self.path_rows as u32,
            sample: sample.as_canonical_u32(),
            round: round as u32,
            commitment: commitment as u32,
        });
        self.siblings.extend_from_slice(siblings.as_flattened());
        // One row joins any two nodes below the query's, one takes in each sibling, and one shows the root.
        self.path_rows += self.cosets - 1 + siblings.len() + 1;
    }
}

/// Opened rows on the card, with their hashing queued.
struct HashedRows {
    params: OpenedRows,
    values: Buffer<u32>,
    states: Buffer<u32>,
    remainders: Buffer<u32>,
}

/// One proof's openings on the card.
pub(super) struct Hashed {
    first: HashedRows,
    later: HashedRows,
    /// The Merkle paths, which have no trace yet, and no place in one.
    paths: PathsTrace,
    path_rows: usize,
}

impl Hashed {
    /// Waits for the hashing.
    pub fn download(&self, stream: &Stream) -> Result<Digested> {
        fn elements<const N: usize>(words: Vec<u32>) -> Vec<[F; N]> {
            words
                .as_chunks()
                .0
                .iter()
                .map(|it| it.map(from_montgomery))
                .collect()
        }
        Ok(Digested {
            remainders: elements(stream.download(&self.first.remainders)?),
            later_states: elements(stream.download(&self.later.states)?),
        })
    }

    fn trace_rows(&self) -> usize {
        self.first.values.len() / CHUNK
    }
}

pub(super) struct OpeningsTracer(Module);

impl OpeningsTracer {
    pub fn new(device: &Device) -> std::result::Result<Self, vortica::Error> {
        Ok(Self(context::load(device, source()?)?))
    }

    /// Uploads the openings of each proof, and queues the hashing of their rows.
    #[tracing::instrument(name = "upload_openings", skip_all)]
    pub fn hash(&self, context: &mut Context, proofs: Vec<Openings>) -> Result<Vec<Hashed>> {
        let hash = |own: Openings| {
            let powers = context.upload(as_words(&own.powers))?.ptr();
            let first = self.hash_rows(context, &own.first, powers)?;
            let later = self.hash_rows(context, &own.later, powers)?;
            let paths = PathsTrace {
                paths: context.upload(&own.paths)?.ptr(),
                first_states: first.states.ptr(),
                later_states: later.states.ptr(),
                siblings: context.upload(as_words(&own.siblings))?.ptr(),
                count: own.paths.len() as u32,
                cosets: own.cosets as u32,
                ..bytemuck::Zeroable::zeroed()
            };
            Ok(Hashed {
                first,
                later,
                paths,
                path_rows: own.path_rows,
            })
        };
        proofs.into_iter().map(hash).collect()
    }

    fn hash_rows(
        &self,
        context: &mut Context,
        rows: &Rows,
        powers: Ptr<u32>,
    ) -> Result<HashedRows> {
        let all_chunks = rows.values.len() / CHUNK;
        let count = all_chunks / rows.chunks.len();
        let values = context.upload(as_words(&rows.values))?;
        let states = context.buffer(all_chunks * STATE)?;
        let remainders = context.buffer(count * D_EF)?;
        let params = OpenedRows {
            chunks: context.stream.table(&rows.chunks)?.ptr(),
            powers,
            values: values.ptr(),
            states: states.ptr(),
            sums: context.buffer(all_chunks * D_EF)?.ptr(),
            remainders: remainders.ptr(),
            count: count as u32,
            chunk_count: rows.chunks.len() as u32,
        };
        // SAFETY: each buffer was sized from these counts, and there are powers for all columns.
        unsafe { context.launch((&self.0, "hash_rows"), threads(count), &params) }?;
        Ok(HashedRows {
            params,
            values,
            states,
            remainders,
        })
    }

    /// Queues the traces of the rows and of the paths, each of at least so many rows, and lists their lookups.
    /// `short` is OpenVM's trace of the remainders.
    pub fn trace(
        &self,
        context: &mut Context,
        proofs: &[Hashed],
        short: &Trace,
        least_heights: [usize; 2],
    ) -> Result<([Trace; 2], Vec<Inputs>)> {
        let used: [usize; 2] = [
            proofs.iter().map(Hashed::trace_rows).sum(),
            proofs.iter().map(|it| it.path_rows).sum(),
        ];
        let rows = context.zeroed_trace(used[0].max(least_heights[0]), ROWS_WIDTH)?;
        let paths = context.zeroed_trace(used[1].max(least_heights[1]), PATHS_WIDTH)?;
        let mut lookups = vec![
            Inputs::in_trace(&rows, STATE_COLUMN, used[0], PERMUTE_BUS),
            Inputs::in_trace(
                &paths,
                offset_of!(MerkleVerifyCols<u8>, left),
                used[1],
                COMPRESS_BUS,
            ),
        ];
        let mut first_row = 0;
        let mut first_short_row = 0;
        let mut first_path_row = 0;
        for (number, proof) in zip(0.., proofs) {
            let of_rows = RowsTrace {
                rows: proof.first.params,
                trace: rows.columns(),
                remainders: short.columns(),
                first_row,
                first_short_row,
                cosets: proof.paths.cosets.into(),
            };
            let of_paths = PathsTrace {
                trace: paths.columns(),
                first_row: first_path_row,
                proof: number,
                ..proof.paths
            };
            first_row += proof.trace_rows() as u32;
            first_short_row += proof.first.params.count;
            first_path_row += proof.path_rows as u32;
            assert!(first_short_row as usize <= short.height);
            // SAFETY: the traces have these rows and the kernels' widths, and each path lies within its buffers.
            unsafe {
                context.launch(
                    (&self.0, "opened_rows"),
                    threads(proof.trace_rows()),
                    &of_rows,
                )?;
                context.launch(
                    (&self.0, "merkle_paths"),
                    threads(of_paths.count as usize),
                    &of_paths,
                )?;
            }
            lookups.push(Inputs::in_buffer(&proof.later.values, CHUNK, COMPRESS_BUS));
        }
        Ok(([rows, paths], lookups))
    }
}
