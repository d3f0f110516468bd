//! Workers that are sent something else than their client has executed.

use std::sync::Arc;

use openvm_circuit::arch::execution_mode::Segment as VmSegment;
use vortica_openvm::{Config, Input, Program};
use vortica_openvm::{Keys, Run};
use vortica_pipeline::{Worker, WorkerOptions, messages::Sent};
use vortica_runtime::{
    Failure, InProcess, Inputs, Job, Object, Objects, Reports, Result, RunObjects, Transport,
    WorkerInfo, WorkerPool, Workers,
};
use vortica_sdk::Client;
use vortica_sdk::Control;

use crate::{
    guests::{ADD, input, instruction, looping, program_of, reading, repeated},
    quick::{config_from, device, text_with},
};

#[derive(Clone)]
enum Spoil {
    Cut(fn(&mut VmSegment)),
    Input(Input),
}

struct Spoiling<T>(T, Spoil);

/// A client whose workers prove on `device`, and get their work through `spoil`.
fn client(config: &Config, device: &str, spoil: Spoil) -> Client {
    let keys = Arc::new(Keys::new(config.clone()));
    let options = WorkerOptions {
        only: Some(keys.clone()),
        ..WorkerOptions::default()
    };
    let worker = Worker::open(device.parse().unwrap(), options).unwrap();
    let pool = Arc::new(worker.into_pool().unwrap());
    Client::new(keys, Arc::new(Spoiling(pool, spoil)))
}

impl Workers for Spoiling<Arc<WorkerPool>> {
    fn segment_bytes(&self) -> Result<u64> {
        Ok(1 << 32)
    }

    fn count(&self) -> usize {
        1
    }

    fn local(&self) -> Vec<WorkerInfo> {
        vec![self.0.info().clone()]
    }

    fn transport(&self, _: &dyn Fn() -> Result<[u8; 32]>) -> Result<Box<dyn Transport + '_>> {
        Ok(Box::new(Spoiling(
            InProcess::new(|_| Ok(self.0.clone())),
            self.1.clone(),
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
        if let (Inputs::Segment(segment, _), Spoil::Cut(spoil)) = (&mut job.inputs, &self.1) {
            let mut spec: (VmSegment, bool, u64) = bitcode::deserialize(&segment.spec).unwrap();
            spoil(&mut spec.0);
            segment.spec = bitcode::serialize(&spec).unwrap();
        }
        self.0.submit(&job)
    }

    fn put(&self, name: &str, object: Object) -> Result<()> {
        match &self.1 {
            Spoil::Input(other) if name == RunObjects::INPUT => {
                self.0.put(name, Object::new(Sent(other.clone())))
            }
            _ => self.0.put(name, object),
        }
    }

    fn remove(&self, name: &str) {
        self.0.remove(name);
    }

    fn open(&self, reports: Reports) -> Result<()> {
        self.0.open(reports)
    }

    fn slots(&self) -> usize {
        self.0.slots()
    }

    fn is_trusted(&self) -> bool {
        true
    }

    fn close(&self, failure: Option<&Failure>) {
        self.0.close(failure);
    }
}

#[test]
fn a_cut_whose_rows_are_not_its_segments_is_an_error() {
    let config = config_from(&text_with(""));
    let program = looping(&reading(), 100, &config);
    for (spoil, cause) in [
        (
            Spoil::Cut(|it| it.trace_heights.fill(1)),
            "more rows than it says",
        ),
        (
            Spoil::Cut(|it| it.trace_heights.fill(u32::MAX)),
            "do not fit the key",
        ),
        (
            Spoil::Cut(|it| it.trace_heights.truncate(3)),
            "do not fit the key",
        ),
    ] {
        let proved = client(&config, "cpu", spoil)
            .prove_app(&Run::new(&program, &input(&[400])), &Control::default());
        let error = proved.err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
}

#[test]
fn a_valid_proof_of_another_input_is_not_taken_for_the_runs() {
    let [own, other] = [90_u32, 7].map(|steps| {
        let mut input = Input::default();
        input.push_bytes(&steps.to_le_bytes());
        input
    });
    // Any guest whose path does not depend on its input has the same cuts for both.
    let config = config_from(&text_with(""));
    let client = client(&config, "cpu", Spoil::Input(other));
    let program = looping(&reading(), 2, &config);
    let error = client
        .prove_app(&Run::new(&program, &own), &Control::default())
        .err();
    assert!(
        matches!(&error, Some(vortica_openvm::Error::OtherRun { proved, executed }) if (proved[0], executed[0]) == (7, 90)),
        "{error:?}"
    );
}

/// A client that makes its first segment too long for the config's timestamps, which no program or config can do.
fn with_invalid_witness(device: &str) -> (Client, Program) {
    let config =
        config_from(&text_with("").replace("timestamp_max_bits = 29", "timestamp_max_bits = 18"));
    let program = program_of(
        &repeated(&[instruction(ADD, [4, 4, 1, 1, 0])], 40_000),
        &[],
        &config,
    );
    let lengthen = |it: &mut VmSegment| {
        if it.instret_start == 0 {
            it.num_insns = 110_000;
            let growing = it.trace_heights.iter_mut().filter(|rows| **rows > 1000);
            growing.for_each(|rows| *rows = (*rows).max(1 << 17));
        }
    };
    (client(&config, device, Spoil::Cut(lengthen)), program)
}

#[test]
fn a_check_and_a_failed_proof_name_the_segment_and_what_is_wrong_in_it() {
    let (client, program) = with_invalid_witness(&device());
    for error in [
        client
            .check(&Run::new(&program, &input(&[])), &Control::default())
            .err(),
        client
            .prove_app(&Run::new(&program, &input(&[])), &Control::default())
            .err(),
    ] {
        let said = error.unwrap().to_string();
        for text in ["segment 0 cannot be proved", "bus", "VmConnectorAir"] {
            assert!(said.contains(text), "no {text:?} in {said}");
        }
    }
}

#[test]
fn the_cpu_prover_says_where_to_get_a_diagnosis() {
    let (client, program) = with_invalid_witness("cpu");
    let error = client
        .prove_app(&Run::new(&program, &input(&[])), &Control::default())
        .err();
    assert!(
        matches!(
            error,
            Some(vortica_openvm::Error::UndiagnosedWitness { segment: 0 })
        ),
        "{error:?}"
    );
}
