//! A worker that is sent a cut whose rows are not those of its segment.

use std::{num::NonZeroUsize, sync::Arc};

use openvm_circuit::arch::{Arena, DenseRecordArena, execution_mode::Segment as VmSegment};
use vortica_runtime::{
    Error, InProcess, Inputs, Job, Object, Objects, Reports, Result, Segment, Transport,
    WorkerPool, Workers,
};
use vortica_vm::traces::make_room;

use crate::{
    checkpoints::input,
    executors::{looping, prover, reading},
};

type Spoil = fn(&mut Vec<u32>);

struct Spoiling<T>(T, Spoil);

impl Workers for Spoiling<Arc<WorkerPool>> {
    fn segment_bytes(&self) -> Result<u64> {
        Ok(1 << 32)
    }

    fn count(&self) -> usize {
        1
    }

    fn transport(&self, _: &dyn Fn() -> Result<[u8; 32]>) -> Result<Box<dyn Transport + '_>> {
        Ok(Box::new(Spoiling(
            InProcess::new(|_| Ok(self.0.clone())),
            self.1,
        )))
    }
}

impl Objects for Spoiling<InProcess<'_>> {
    fn get(&self, name: &str) -> Result<Option<Object>> {
        self.0.get(name)
    }
}

impl Transport for Spoiling<InProcess<'_>> {
    fn submit(&self, job: &Job) -> Result<()> {
        let mut job = job.clone();
        if let Inputs::Segment(segment, _) = &mut job.inputs {
            let mut spec: (VmSegment, bool, u64) = bitcode::deserialize(&segment.spec).unwrap();
            self.1(&mut spec.0.trace_heights);
            segment.spec = bitcode::serialize(&spec).unwrap();
        }
        self.0.submit(&job)
    }

    fn put(&self, name: &str, object: Object) -> Result<()> {
        self.0.put(name, object)
    }

    fn remove(&self, name: &str) {
        self.0.remove(name);
    }

    fn open(&self, first: &Segment, reports: Reports) -> Result<()> {
        self.0.open(first, reports)
    }

    fn slots(&self) -> usize {
        self.0.slots()
    }

    fn is_trusted(&self) -> bool {
        true
    }

    fn close(&self, failure: Option<&Error>) {
        self.0.close(failure);
    }
}

#[test]
fn a_wrong_cut_is_an_error_for_either_recorder() {
    let mut prover = prover("", None);
    let pool = Arc::new(prover.clone().into_pool(true, NonZeroUsize::MIN).unwrap());
    let spoilers: [(Spoil, _); 3] = [
        (|rows| rows.fill(1), "more rows than it says"),
        (|rows| rows.fill(u32::MAX), "do not fit the key"),
        (|rows| rows.truncate(3), "do not fit the key"),
    ];
    for (spoil, cause) in spoilers {
        prover.set_workers(Arc::new(Spoiling(pool.clone(), spoil)));
        for is_known in [true, false] {
            let proved = prover.prove_app(
                &looping(&reading(), 100, is_known),
                &input(&[400]),
                &mut |_| {},
            );
            let error = proved.err().unwrap().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}

#[test]
fn an_arena_for_a_card_has_room_for_the_longest_records_until_it_holds_more_than_it_was_made_for() {
    let mut arena = DenseRecordArena::with_capacity(4, 10);
    let made_for = arena.records_buffer.get_ref().len();
    for _ in 0..4 {
        make_room(&mut arena, made_for, 2).unwrap();
        let free = arena.records_buffer.get_ref().len() - arena.records_buffer.position() as usize;
        assert!(free >= 2 * 1023 * 32);
        arena.alloc_bytes(40);
    }
    arena.alloc_bytes(400);
    assert_eq!(make_room(&mut arena, made_for, 2), None);
}
