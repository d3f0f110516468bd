//! Budgets, failures and leaks. A device's memory is counted for the whole process, so these tests
//! have one to themselves, and take turns.

#[path = "prover/device.rs"]
mod device;

use std::{env, thread};

use openvm_stark_backend::{StarkEngine, proof::Proof, prover::DeviceDataTransporter};
use parking_lot::{Mutex, MutexGuard};
use vortica::{
    BabyBearPoseidon2Engine as Engine, DeviceChoice, Error, GeneratedKernels, Options, Tuning,
    device::{Device, faults},
};
use vortica_testkit::{AirSpec, Case, CaseSpec, Config, Shape, first_difference};

struct Fixture {
    case: Case,
    expected: Proof<Config>,
    device: Device,
    _turn: MutexGuard<'static, ()>,
}

impl Fixture {
    /// One proof has been made, so twiddles and streams are in place.
    fn new(log_height: usize, options: Options) -> Self {
        static TURN: Mutex<()> = Mutex::new(());
        let air = AirSpec {
            interactions: 12,
            ..AirSpec::with_all_parts(log_height)
        };
        let case = Case::new(&CaseSpec::new(
            Shape::production(log_height).params(),
            [air],
        ));
        let fixture = Self {
            _turn: TURN.lock(),
            expected: case.reference_proof().unwrap(),
            device: Device::open(options.device.target()).unwrap(),
            case,
        };
        fixture.prove(options).unwrap();
        fixture
    }

    /// A whole proof, from a new engine and key. If there is one, it must be the reference's.
    fn prove(&self, options: Options) -> Result<(), Error> {
        prove(&self.case, &self.expected, options)
    }

    /// What stays on the device once its caches are emptied.
    fn held(&self) -> u64 {
        self.device.trim();
        self.device.memory().in_use
    }

    /// The most bytes held during a proof.
    fn peak(&self, options: Options) -> Result<u64, Error> {
        self.device.trim();
        self.device.reset_peak();
        self.prove(options).map(|()| self.device.memory().peak)
    }
}

fn prove(case: &Case, expected: &Proof<Config>, options: Options) -> Result<(), Error> {
    let proof = case.prove(&Engine::with_options(case.params().clone(), options)?)?;
    assert_eq!(first_difference(expected, &proof), None);
    Ok(())
}

fn lean() -> Options {
    let mut options = device::options();
    options.keep_codeword = false;
    options.keep_leaves = false;
    options
}

fn within(bytes: u64) -> Options {
    let mut options = device::options();
    options.max_device_memory = Some(bytes);
    options
}

#[test]
fn a_tighter_budget_recomputes_more_until_the_proof_is_refused_with_its_figures() {
    let fixture = Fixture::new(12, device::options());
    // Under these thresholds the leaves are kept where there is room.
    let within = |bytes| {
        let mut options = within(bytes);
        options.tuning = Tuning::small();
        options
    };
    let roomy = fixture.peak(within(u64::MAX)).unwrap();
    let mut peaks = vec![roomy];
    let refusal = loop {
        let budget = peaks[peaks.len() - 1] - 1;
        match fixture.peak(within(budget)) {
            Ok(peak) => {
                assert!(peak <= budget, "{peak} of {budget}");
                peaks.push(peak);
            }
            Err(error) => break error,
        }
    };
    assert!(peaks.len() >= 3, "{peaks:?}");
    let Error::NoRoom {
        needed,
        free,
        limited,
    } = refusal
    else {
        panic!("{refusal}");
    };
    assert_eq!((needed, limited), (free + 1, true));
    let message = refusal.to_string();
    for text in [&needed.to_string(), &free.to_string(), "max_device_memory"] {
        assert!(message.contains(text), "{message}");
    }
}

#[test]
fn a_proof_keeps_what_fits_its_working_memory_and_is_never_refused_for_it() {
    let fixture = Fixture::new(12, device::options());
    let peak = |working_memory| {
        let mut options = device::options();
        options.working_memory = working_memory;
        options.tuning = Tuning::small();
        fixture.peak(options).unwrap()
    };
    let (least, most) = (peak(Some(0)), peak(None));
    // The rest of a peak is the same under every plan.
    let rest = least - leanest_block(&fixture);
    let aims = (1..8).map(|eighths| least - rest + (most - least) * eighths / 8);
    let mut peaks = vec![least];
    for aim in aims {
        let found = peak(Some(aim));
        assert!(
            found - rest <= aim.next_multiple_of(4096),
            "{found} for {aim}"
        );
        peaks.push(found);
    }
    assert_eq!(peak(Some(most)), most);
    peaks.dedup();
    assert!(
        peaks.is_sorted() && peaks.len() >= 3,
        "{peaks:?} up to {most}"
    );
}

/// The working memory of the plan that keeps nothing.
fn leanest_block(fixture: &Fixture) -> u64 {
    let mut options = within(0);
    options.tuning = Tuning::small();
    match fixture.prove(options) {
        Err(Error::NoRoom { needed, .. }) => needed,
        other => panic!("{other:?}"),
    }
}

#[test]
fn proofs_that_share_a_budget_take_turns() {
    const THREADS: usize = 3;
    let fixture = Fixture::new(12, device::options());
    let Fixture { case, expected, .. } = &fixture;
    let engine = Engine::with_options(case.params().clone(), device::options()).unwrap();
    let key = engine.device().transport_pk_to_device(&case.pk);
    let traces = || engine.device().transport_proving_ctx_to_device(&case.ctx);
    let contexts: [_; THREADS] = std::array::from_fn(|_| traces());

    // Every thread's stream is in the cache before the budget is measured.
    fixture.device.trim();
    let streams: [_; THREADS] = std::array::from_fn(|_| fixture.device.stream().unwrap());
    streams
        .iter()
        .for_each(|stream| drop(stream.table(&[0_u32]).unwrap()));
    drop(streams);
    fixture.device.reset_peak();
    engine.prove(&key, traces()).unwrap();
    let budget = fixture.device.memory().peak;

    let engine = Engine::with_options(case.params().clone(), within(budget)).unwrap();
    thread::scope(|scope| {
        for ctx in contexts {
            scope.spawn(|| {
                let proof = engine.prove(&key, ctx).unwrap();
                assert_eq!(first_difference(expected, &proof), None);
            });
        }
    });
    assert_eq!(fixture.device.memory().peak, budget);
}

#[test]
fn dropping_key_and_engine_frees_all_that_they_held() {
    let fixture = Fixture::new(8, device::options());
    let before = fixture.held();
    let engine = Engine::with_options(fixture.case.params().clone(), device::options()).unwrap();
    let key = engine.device().transport_pk_to_device(&fixture.case.pk);
    let traces = engine
        .device()
        .transport_proving_ctx_to_device(&fixture.case.ctx);
    engine.prove(&key, traces).unwrap();
    assert!(fixture.held() > before);
    drop((key, engine));
    assert_eq!(fixture.held(), before);
}

/// From the key's transport to the last opening. The lean plan has no other to fall back on.
#[test]
fn a_failure_at_any_point_is_an_error_that_leaks_and_spoils_nothing() {
    let options = || {
        let mut options = lean();
        options.device = DeviceChoice::Emulated;
        options
    };
    let fixture = Fixture::new(6, options());
    let before = fixture.held();
    let points = (0..).take_while(|&point| {
        faults::fail_after(point);
        let outcome = fixture.prove(options());
        let survived = faults::disarm();
        assert_eq!(outcome.is_ok(), survived, "at point {point}: {outcome:?}");
        assert_eq!(fixture.held(), before, "at point {point}");
        fixture.prove(options()).unwrap();
        !survived
    });
    assert!(points.count() > 100);
}

#[test]
fn a_thread_that_panics_with_work_queued_leaves_its_memory_to_the_next_proof() {
    let fixture = Fixture::new(8, device::options());
    let before = fixture.held();
    let budget = fixture.peak(device::options()).unwrap();
    let device = fixture.device.clone();
    let thread: thread::JoinHandle<()> = thread::spawn(move || {
        let stream = device.stream().unwrap();
        let bytes = stream
            .arena(budget as usize)
            .unwrap()
            .take::<u8>(1 << 16)
            .unwrap();
        stream.fill_bytes(&bytes, 1).unwrap();
        std::panic::resume_unwind(Box::new(()))
    });
    thread.join().unwrap_err();
    fixture.prove(within(budget)).unwrap();
    assert_eq!(fixture.held(), before);
}

/// Four threads go round the same cases, with a new engine and key for each proof.
/// `VORTICA_TEST_PROOFS` says how many proofs.
#[test]
fn a_long_life_with_changing_keys_repeats_itself_and_keeps_nothing() {
    const THREADS: usize = 4;
    let proofs: usize = env::var("VORTICA_TEST_PROOFS").map_or(48, |text| text.parse().unwrap());
    let fixture = Fixture::new(8, device::options());
    let options = || {
        let mut options = device::options();
        options.generated_kernels = GeneratedKernels::Background;
        options
    };
    let first = |seed: usize| {
        let log_height = if proofs > 1000 {
            10 + seed % 9
        } else {
            4 + seed % 5
        };
        let airs = [AirSpec::with_all_parts(log_height), AirSpec::new(seed % 4)];
        let mut spec = CaseSpec::new(Shape::production(log_height).params(), airs);
        spec.seed = seed as u64;
        let case = Case::new(&spec);
        let proof = case
            .prove(&Engine::with_options(spec.params, options()).unwrap())
            .unwrap();
        case.verify(&proof).unwrap();
        (case, proof)
    };
    let cases: Vec<_> = (0..(proofs / 8).clamp(1, 27)).map(first).collect();
    let before = fixture.held();
    thread::scope(|scope| {
        for thread in 0..THREADS {
            let turns = cases
                .iter()
                .cycle()
                .take(proofs)
                .skip(thread)
                .step_by(THREADS);
            scope.spawn(move || {
                turns.for_each(|(case, proof)| prove(case, proof, options()).unwrap())
            });
        }
    });
    assert_eq!(fixture.held(), before);
}
