//! The dialect, launches, readback and timelines behave alike on every device.

mod common;

use std::{sync::LazyLock, thread};

use common::{device, source};
use vortica_device::{
    Error, Grid, Module, Priority, Ptr, Result, SharedStruct, Source, Stream, Timeline,
    compile_for_architecture, shared_struct,
};

shared_struct! {
    #[derive(Default)]
    struct Params {
        values: Ptr<u32>,
        out: Ptr<u32>,
        flag: Ptr<u32>,
        token: u32,
        count: u32,
        offset: u32,
        unused: i32,
    }

    struct Inner {
        wide: u64,
        grid: [[u32; 2]; 3],
    }

    struct Outer {
        out: Ptr<u64>,
        rows: Ptr<[u32; 3]>,
        next: Ptr<Inner>,
        inner: [Inner; 2],
    }
}

fn kernels() -> Source {
    let structs = [
        Params::cpp_definition(),
        Inner::cpp_definition(),
        Outer::cpp_definition(),
    ];
    source(structs.concat() + include_str!("kernels.cu"))
}

static MODULE: LazyLock<Module> = LazyLock::new(|| device().compile(kernels(), Priority::Needed));

fn launch(stream: &Stream, name: &str, grid: Grid, params: Params) -> Result<()> {
    // SAFETY: each test gives its kernel the memory that the kernel's comment asks for.
    unsafe { stream.launch(&MODULE.kernel(name)?, grid, &params) }
}

fn grid(blocks: usize, threads: u32, shared_bytes: usize) -> Grid {
    Grid {
        blocks,
        threads,
        shared_bytes,
    }
}

fn scrambled(len: usize) -> Vec<u32> {
    (1..=len as u32)
        .map(|index| index.wrapping_mul(0x2545_f491).rotate_left(9))
        .collect()
}

/// Checks a kernel that rewrites `values`, twice, since the emulator alternates its thread order.
fn check_in_place(name: &str, grid: Grid, params: Params, per_block: impl Fn(&mut [u32])) {
    let input = scrambled(grid.blocks * grid.threads as usize);
    let mut expected = input.clone();
    expected
        .chunks_mut(grid.threads as usize)
        .for_each(per_block);
    for _ in 0..2 {
        let stream = device().stream().unwrap();
        let values = stream.table(&input).unwrap();
        launch(
            &stream,
            name,
            grid,
            Params {
                values: values.ptr(),
                ..params
            },
        )
        .unwrap();
        assert!(
            stream.download(&values).unwrap() == expected,
            "{name} on {grid:?}"
        );
    }
}

#[test]
fn barriers_order_shared_memory() {
    for (blocks, threads) in [(1, 1), (2, 33), (3, 1024), (700, 96)] {
        let params = Params {
            count: 5,
            ..Params::default()
        };
        check_in_place(
            "rotate",
            grid(blocks, threads, 4 * threads as usize),
            params,
            |block| {
                block.rotate_left(5 % block.len());
            },
        );
    }
}

#[test]
fn a_block_can_use_all_the_shared_memory_that_the_device_reports() {
    let bytes = device().info().shared_bytes;
    let params = Params {
        count: 1,
        offset: bytes / 4 - 64,
        ..Params::default()
    };
    check_in_place("rotate", grid(2, 64, bytes as usize), params, |block| {
        block.rotate_left(1)
    });
}

#[test]
fn barriers_do_not_wait_for_threads_that_exited() {
    for (offset, count) in [(0, 1), (0, 70), (45, 100), (192, 64), (255, 1)] {
        let params = Params {
            offset,
            count,
            ..Params::default()
        };
        check_in_place("reverse_some", grid(3, 256, 1024), params, |block| {
            let staying = &mut block[offset as usize..][..count as usize];
            let reversed: Vec<_> = staying.iter().rev().copied().collect();
            staying
                .iter_mut()
                .zip(reversed)
                .step_by(2)
                .for_each(|(old, new)| *old = new);
        });
    }
}

#[test]
fn shuffles_stay_within_a_warp() {
    check_in_place(
        "warp_sum",
        grid(5, 160, 0),
        Params {
            offset: 7,
            ..Params::default()
        },
        |block| {
            for warp in block.chunks_mut(32) {
                warp.fill(
                    warp.iter()
                        .fold(warp[7], |sum, value| sum.wrapping_add(*value)),
                );
            }
        },
    );
}

#[test]
fn host_threads_can_launch_at_once() {
    thread::scope(|scope| {
        for count in 1..6 {
            scope.spawn(move || {
                let params = Params {
                    count,
                    ..Params::default()
                };
                check_in_place("rotate", grid(300, 128, 512), params, |block| {
                    block.rotate_left(count as usize);
                });
            });
        }
    });
}

#[test]
fn atomics_lose_no_update_on_a_large_grid() {
    let stream = device().stream().unwrap();
    let input = scrambled(4096 * 256);
    let values = stream.table(&input).unwrap();
    let out = stream.table(&[0, 0, 0, !0, 0, 0, 0, 0]).unwrap();
    let params = Params {
        values: values.ptr(),
        out: out.ptr(),
        ..Params::default()
    };
    launch(&stream, "gather", grid(4096, 256, 0), params).unwrap();

    let sum: u64 = input.iter().copied().map(u64::from).sum();
    let least = *input.iter().min().unwrap();
    let expected = [
        sum as u32,
        (sum >> 32) as u32,
        input.len() as u32,
        least,
        2,
        1,
        !0,
        !0,
    ];
    assert_eq!(stream.download(&out).unwrap(), expected);
}

#[test]
fn integer_intrinsics_match_rust() {
    let stream = device().stream().unwrap();
    let input = [vec![0, 1, 1 << 31, !0], scrambled(60)].concat();
    let values = stream.table(&input).unwrap();
    let out = device().alloc::<[u32; 8]>(64).unwrap();
    let params = Params {
        values: values.ptr(),
        out: out.ptr().cast(),
        ..Params::default()
    };
    launch(&stream, "integers", grid(2, 32, 0), params).unwrap();

    let expected = input.iter().map(|&x| {
        let factor: u64 = [0x9e37_79b9, 0x85eb_ca6b][x as usize % 2];
        [
            ((u64::from(x) * factor) >> 32) as u32,
            ((i64::from(x as i32) * -77777) >> 32) as u32,
            x.reverse_bits(),
            x.leading_zeros(),
            (x.trailing_zeros() + 1) % 33,
            x.count_ones(),
            x.min(1 << 30),
            (x as i32).max(-5) as u32,
        ]
    });
    assert_eq!(stream.download(&out).unwrap(), expected.collect::<Vec<_>>());
}

#[test]
fn shared_structs_nest_and_point_to_arrays() {
    let stream = device().stream().unwrap();
    let inner = |wide, last| Inner {
        wide,
        grid: [[0, 0], [0, 0], [0, last]],
    };
    let out = stream.table(&[0u64]).unwrap();
    let params = Outer {
        out: out.ptr(),
        rows: stream.table(&[[0, 0, 0], [0, 0, 20]]).unwrap().ptr(),
        next: stream.table(&[inner(1 << 40, 0)]).unwrap().ptr(),
        inner: [inner(0, 0), inner(0, 300)],
    };
    // SAFETY: the one thread reads and writes within the tables above.
    unsafe {
        stream.launch(
            &MODULE.kernel("read_nested").unwrap(),
            grid(1, 1, 0),
            &params,
        )
    }
    .unwrap();
    assert_eq!(stream.download(&out).unwrap(), [(1 << 40) + 321]);
}

#[test]
fn a_readback_of_any_size_arrives() {
    let stream = device().stream().unwrap();
    for len in [4, 0, 1000, 1 << 20, 3].into_iter().chain(1..200) {
        let input = &scrambled(2 * len)[len..];
        let values = stream.table(input).unwrap().ptr();
        let readback = stream.readback::<u32>(len).unwrap();
        assert_eq!(readback.data.address() % 16, 0);
        let out = readback.data;
        let flag = readback.flag;
        let token = readback.token;
        let count = len as u32;
        let params = Params {
            values,
            out,
            flag,
            token,
            count,
            ..Params::default()
        };
        launch(&stream, "send", grid(1, 256, 0), params).unwrap();
        assert!(stream.receive(readback).unwrap() == input, "{len} words");
    }
}

#[test]
fn a_readback_that_is_never_sent_or_was_replaced_is_an_error() {
    let stream = device().stream().unwrap();
    let [replaced, unsent] = [(); 2].map(|()| stream.readback::<u32>(1).unwrap());
    assert!(
        stream
            .receive(replaced)
            .unwrap_err()
            .to_string()
            .contains("latest readback")
    );
    assert!(
        stream
            .receive(unsent)
            .unwrap_err()
            .to_string()
            .contains("without sending")
    );
}

#[test]
fn launches_beyond_a_limit_are_refused_and_empty_ones_do_nothing() {
    let stream = device().stream().unwrap();
    let too_much_shared = device().info().shared_bytes as usize + 1;
    for (grid, excess) in [
        (grid(1 << 31, 32, 0), "blocks"),
        (grid(1, 288, 0), "threads a block"),
        (grid(1, 32, too_much_shared), "bytes of shared memory"),
    ] {
        let error = launch(&stream, "gather", grid, Params::default()).unwrap_err();
        assert!(
            matches!(error, Error::LaunchTooLarge { what, .. } if what == excess),
            "{error}"
        );
    }
    launch(&stream, "gather", grid(0, 32, 0), Params::default()).unwrap();
    stream.synchronize().unwrap();
    assert!(matches!(
        MODULE.kernel("absent"),
        Err(Error::NoSuchKernel { .. })
    ));
}

#[test]
fn a_timeline_nests_kernels_in_stages_on_one_clock() {
    let timeline = Timeline::new();
    MODULE.wait().unwrap();
    for stage in ["first", "second"] {
        let stream = device().stream().unwrap();
        let params = Params {
            values: stream.table(&[0; 64]).unwrap().ptr(),
            ..Params::default()
        };
        launch(&stream, "rotate", grid(1, 64, 256), params).unwrap();
        stream.record_into(&timeline);
        let _span = stream.span(stage);
        launch(&stream, "warp_sum", grid(1, 64, 0), params).unwrap();
    }
    let totals = timeline.totals();
    assert!(
        matches!(&totals[..], [(name, 2, ms)] if name == "warp_sum" && *ms > 0.0),
        "{totals:?}"
    );

    let mut json = Vec::new();
    timeline.write_json(&mut json).unwrap();
    let trace: serde_json::Value = serde_json::from_slice(&json).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let events: Vec<_> = events.iter().filter(|event| event["ph"] == "X").collect();
    let start = |index: usize| events[index]["ts"].as_f64().unwrap();
    let end = |index: usize| start(index) + events[index]["dur"].as_f64().unwrap();
    let names: Vec<_> = events.iter().map(|event| &event["name"]).collect();
    assert_eq!(names, ["first", "warp_sum", "second", "warp_sum"]);
    assert_ne!(events[0]["tid"], events[1]["tid"]);
    assert!(
        start(0) <= start(1) && end(1) <= end(0) + 1e-3 && start(0) < start(2),
        "{events:?}"
    );
}

#[test]
fn the_dialect_compiles_for_every_supported_card() {
    let cubins = [75, 89, 90, 120].map(|sm| compile_for_architecture(&kernels(), sm).unwrap());
    for cubin in &cubins {
        assert!(cubin.starts_with(b"\x7fELF"));
        assert!(cubin.windows(10).any(|name| name == b"\0warp_sum\0"));
    }
    assert!(cubins.windows(2).all(|pair| pair[0] != pair[1]));
}
