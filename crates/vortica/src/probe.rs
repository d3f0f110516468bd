//! Runs a few lines of kernel code on many cases, for the tests of arithmetic.

use bytemuck::Pod;
use rand::{Rng, SeedableRng, rngs::StdRng};
use vortica_device::{Priority, Ptr, shared_struct};

use crate::{
    DeviceChoice, Hash, Options,
    runtime::{Runtime, Session, definitions},
};

pub(crate) const CASES: usize = 20_000;

shared_struct! {
    struct Probe {
        pub words: Ptr<u32>,
    }
}

/// Cases whose word i is below `bound(i)`, and mostly at one end of that range.
pub(crate) fn edge_cases(bound: impl Fn(usize) -> u64) -> Vec<[u32; 16]> {
    let rng = &mut StdRng::seed_from_u64(0);
    let case = |index: usize| {
        std::array::from_fn(|i| {
            let top = bound(i) - 1;
            let any = rng.random_range(0..bound(i));
            let low_bits_set = top - (top + 1) % (1 << rng.random_range(1..28));
            let choices = [top, 0, top - 1, 1, low_bits_set, any];
            choices[rng.random_range(0..=index % choices.len())] as u32
        })
    };
    (0..CASES).map(case).collect()
}

/// On the device that `VORTICA_DEVICE` names, or else on the emulated one.
pub(crate) fn session() -> Session {
    let device = match DeviceChoice::from_env().unwrap() {
        DeviceChoice::Auto => DeviceChoice::Emulated,
        named => named,
    };
    let runtime = Runtime::open(device.target()).unwrap();
    let params = openvm_stark_sdk::config::app_params_with_100_bits_security(20);
    Session::new(runtime, &params, &Options::default()).unwrap()
}

/// Runs `body` on each case, which it reads and overwrites as the array `u32 words[]`.
pub(crate) fn probe<H: Hash, Case: Pod>(cases: &[Case], body: &str) -> Vec<Case> {
    assert_eq!(cases.len(), CASES);
    let session = session();
    let length = size_of::<Case>() / size_of::<u32>();
    let mut source = H::unit().source().unwrap();
    source.text += &definitions!(Probe);
    source.text += &format!(
        "KERNEL(probe, Probe, 256, 1) {{
            if (thread_index() >= {CASES}) return;
            u32 (&words)[{length}] = *(u32 (*)[{length}])(p.words + {length} * thread_index());
            {body}
        }}"
    );
    let module = session.runtime.device.compile(source, Priority::Needed);
    let words = session.keep(cases).unwrap();
    let params = Probe {
        words: words.ptr().cast(),
    };
    // SAFETY: each of the first `CASES` threads touches its own case.
    unsafe { session.launch_from(&module, "probe", session.threads(CASES), &params) }.unwrap();
    session.stream.download(&words).unwrap()
}
