//! The emulator exposes the mistakes that a card might forgive, or that would hang it.

mod common;

use common::{alone, source};
use vortica_device::{Device, Error, Grid, Priority, Result, Target, faults};

fn emulator() -> Device {
    Device::open(Target::Emulated).unwrap()
}

/// Runs `body` on two blocks of 64 threads with 256 bytes of shared memory `s`, and returns the
/// 128 words at `p`.
fn run(body: &str) -> Result<Vec<u32>> {
    let text = format!(
        "using Out = u32*;\nKERNEL(test, Out, 64, 1) {{
            u32 t = threadIdx.x, *s = shared_memory<u32>(), *out = p + 64 * blockIdx.x + t;
            {body}
        }}"
    );
    let kernel = emulator()
        .compile(source(text), Priority::Needed)
        .kernel("test")?;
    let stream = emulator().stream()?;
    let out = stream.table(&[0u32; 128])?;
    // SAFETY: the kernels err only in ways that the emulator catches.
    unsafe {
        stream.launch(
            &kernel,
            Grid {
                blocks: 2,
                threads: 64,
                shared_bytes: 256,
            },
            &out.ptr(),
        )?
    };
    stream.download(&out)
}

#[test]
fn mistakes_in_a_kernel_are_errors_and_the_next_launch_works() {
    for (body, cause) in [
        ("if (t % 2) __syncthreads(); else __syncwarp();", "deadlock"),
        ("s[t + 1] = 0;", "outside its 256 bytes"),
        ("s[i32(t) - 1] = 0;", "outside its 256 bytes"),
        (
            "*reinterpret_cast<uint4*>(p + 2) = make_uint4(t, t, t, t);",
            "misaligned",
        ),
        (
            "uint2 pair = *reinterpret_cast<uint2*>(p + 1); *out = pair.y;",
            "misaligned",
        ),
        ("__syncthreads(); if (t == 40) __trap();", "trapped"),
    ] {
        let error = run(body).unwrap_err();
        let message = error.to_string();
        assert!(matches!(error, Error::Fault { .. }), "{message}");
        assert!(
            message.contains(cause) && message.contains("`test`"),
            "{message}"
        );
        assert_eq!(run("__syncthreads(); *out = 9;").unwrap(), [9; 128]);
    }
}

#[test]
fn a_missing_barrier_shows_in_one_of_two_launches() {
    for writer in [0, 63] {
        let body = format!("if (t == {writer}) s[0] = 1; __syncwarp(); *out = s[0];");
        let correct = [(); 2].map(|()| run(&body).unwrap() == [1; 128]);
        assert_ne!(correct[0], correct[1]);
    }
}

#[test]
fn fresh_memory_and_exited_lanes_are_poison() {
    const POISON: [u32; 128] = [0xa5a5_a5a5; 128];
    assert_eq!(run("*out = s[t]; s[t] = 0;").unwrap(), POISON);
    let from_exited = run("if (t % 2) return; out[0] = out[1] = __shfl_xor_sync(~0u, t, 1);");
    assert_eq!(from_exited.unwrap(), POISON);
    for _ in 0..2 {
        let stream = emulator().stream().unwrap();
        for buffer in [
            emulator().alloc::<u32>(128),
            stream.arena(512).unwrap().take(128),
        ] {
            let buffer = buffer.unwrap();
            assert_eq!(stream.download(&buffer).unwrap(), POISON);
            stream.fill_bytes(&buffer, 0).unwrap();
        }
    }
}

#[test]
fn a_thread_can_keep_as_much_local_memory_as_on_a_card() {
    let body = "volatile u32 local[128 << 10];
        for (u32 i = 0; i < 128 << 10; i += 64) local[i] = t;
        __syncthreads();
        *out = 1;
        for (u32 i = 0; i < 128 << 10; i += 64) *out &= local[i] == t;";
    assert_eq!(run(body).unwrap(), [1; 128]);
}

#[test]
fn parameters_of_another_size_are_refused() {
    let module = emulator().compile(source("KERNEL(test, u64, 1, 1) {}"), Priority::Needed);
    let stream = emulator().stream().unwrap();
    let kernel = module.kernel("test").unwrap();
    // SAFETY: the kernel does nothing.
    let result = unsafe {
        stream.launch(
            &kernel,
            Grid {
                blocks: 1,
                threads: 1,
                shared_bytes: 0,
            },
            &0u32,
        )
    };
    assert!(matches!(result, Err(Error::Misuse(_))), "{result:?}");
}

#[test]
fn an_injected_fault_fails_exactly_one_operation() {
    let operations = || {
        emulator().alloc::<u32>(1)?;
        emulator().stream()?.arena(1)?;
        run("*out = 1;")
    };
    let outcomes = [0, 1, 2, 3, 4].map(|successes| {
        faults::fail_after(successes);
        let outcome = match operations() {
            Err(Error::OutOfMemory { .. }) => "allocation",
            Err(Error::Fault { .. }) => "launch",
            other => other.map(|_| "none").unwrap(),
        };
        assert_eq!(faults::disarm(), outcome == "none");
        assert_eq!(operations().unwrap(), [1; 128]);
        outcome
    });
    assert_eq!(
        outcomes,
        ["allocation", "allocation", "allocation", "launch", "none"]
    );
}

#[test]
fn a_missing_cpp_compiler_is_an_error_with_a_remedy() {
    alone(&[("CXX", "/no such/compiler".as_ref())], || {
        let message = Device::open(Target::Emulated).unwrap_err().to_string();
        assert!(
            message.contains("`/no such/compiler`") && message.contains("g++"),
            "{message}"
        );
    });
}
