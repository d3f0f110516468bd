//! How the large values of a run are encoded for another process.

use std::{iter::zip, sync::Arc};

use itertools::Itertools;
use openvm_circuit::arch::instructions::exe::VmExe;
use openvm_stark_backend::p3_field::PrimeField32;
use rayon::prelude::*;
use serde::{Serialize, de::DeserializeOwned};
use vortica_openvm::{
    F, Input,
    checkpoint::{Checkpoint, PAGE_BYTES, PageId, Position},
    files::StoredCode,
};
use vortica_runtime::{Cause, Payload};

/// Pages that are compressed together. Groups are worked on in parallel.
const GROUP_PAGES: usize = 256;
/// The fastest level that still codes entropy. Guest memory is mostly zeros and pointers.
const ZSTD_LEVEL: i32 = 1;
/// 8 GiB, which is more than any config's memory. It bounds what a message can make us allocate.
const MAX_PAGES: usize = 1 << 21;

/// An object of the runtime that is encoded by serde.
#[derive(Clone)]
pub struct Plain<T>(pub T);

/// An object of the runtime that has an encoding of its own.
#[derive(Clone)]
pub struct Sent<T>(pub T);

impl<T: Serialize + DeserializeOwned + Send + Sync + 'static> Payload for Plain<T> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend(bitcode::serialize(&self.0)?);
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        Ok(Self(bitcode::deserialize(bytes)?))
    }
}

/// Only a program's instructions travel. Its initial memory comes with the first checkpoint.
impl Payload for Sent<Arc<VmExe<F>>> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
        out.extend(bitcode::serialize(&self.0.program)?);
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let program = bitcode::deserialize::<StoredCode>(bytes)?.unpack()?;
        Ok(Self(Arc::new(VmExe::new(program))))
    }
}

/// The first frame has the children, and each further one the bytes of an item.
impl Payload for Sent<Input> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
        push_frame(out, &bitcode::serialize(self.0.children().list())?);
        for item in self.0.items() {
            let bytes = item.iter().map(|byte| byte.as_canonical_u32() as u8);
            push_frame(out, &bytes.collect_vec());
        }
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let frames = frames(bytes)?;
        let (children, items) = frames.split_first().ok_or("it is empty")?;
        let mut input = Input::of_children(bitcode::deserialize(children)?);
        items.iter().for_each(|item| input.push_bytes(item));
        Ok(Self(input))
    }
}

impl vortica_runtime::Checkpoint for Sent<Arc<Checkpoint>> {
    fn then(&self, later: &Self) -> Self {
        Self(Arc::new(self.0.then(&later.0)))
    }

    fn bytes(&self) -> u64 {
        (self.0.pages.len() * PAGE_BYTES) as u64
    }
}

/// One frame has the position, the hints and the ids of the pages. Each further one has a group of pages, in zstd.
impl Payload for Sent<Arc<Checkpoint>> {
    fn encode(&self, out: &mut Vec<u8>) -> Result<(), Cause> {
        let ids = self.0.pages.iter().map(|(id, _)| *id).collect_vec();
        push_frame(
            out,
            &bitcode::serialize(&(&self.0.position, &self.0.hints, ids))?,
        );
        let groups = self.0.pages.par_chunks(GROUP_PAGES).map(|group| {
            let pages = group.iter().map(|(_, page)| **page).collect_vec();
            zstd::bulk::compress(pages.as_flattened(), ZSTD_LEVEL)
        });
        let groups: Vec<_> = groups.collect::<Result<_, _>>()?;
        groups.iter().for_each(|it| push_frame(out, it));
        Ok(())
    }

    fn decode(bytes: &[u8]) -> Result<Self, Cause> {
        let frames = frames(bytes)?;
        let (head, groups) = frames.split_first().ok_or("it is empty")?;
        let (position, hints, ids): (Position, _, Vec<PageId>) = bitcode::deserialize(head)?;
        if ids.len() > MAX_PAGES
            || ids.len().div_ceil(GROUP_PAGES) != groups.len()
            || !ids.is_sorted_by(|a, b| a < b)
        {
            return Err("its list of pages is malformed".into());
        }
        let groups = ids.par_chunks(GROUP_PAGES).zip(groups).map(|(ids, group)| {
            let bytes = zstd::bulk::decompress(group, ids.len() * PAGE_BYTES)?;
            if bytes.len() != ids.len() * PAGE_BYTES {
                return Err(Cause::from("a group of pages is cut short"));
            }
            let pages = bytes.as_chunks().0.iter().map(|page| Arc::new(*page));
            Ok(zip(ids.iter().copied(), pages).collect_vec())
        });
        let groups: Vec<_> = groups.collect::<Result<_, _>>()?;
        let pages = groups.into_iter().flatten().collect();
        Ok(Self(Arc::new(Checkpoint {
            position,
            pages,
            hints,
        })))
    }
}

/// Appends `bytes` behind their length. Bulk data goes so, since serde would visit every byte.
fn push_frame(out: &mut Vec<u8>, bytes: &[u8]) {
    out.extend((bytes.len() as u64).to_le_bytes());
    out.extend_from_slice(bytes);
}

/// What calls of [`push_frame`] have appended.
fn frames(mut bytes: &[u8]) -> Result<Vec<&[u8]>, Cause> {
    let mut frames = Vec::new();
    while !bytes.is_empty() {
        let (length, mut rest) = bytes.split_first_chunk().ok_or("it is cut short")?;
        let frame = rest.split_off(..u64::from_le_bytes(*length) as usize);
        frames.push(frame.ok_or("it is cut short")?);
        bytes = rest;
    }
    Ok(frames)
}
