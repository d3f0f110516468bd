//! Copies, tables, arenas and the accounting of device memory.

mod common;

use common::{alone, device};
use vortica_device::{Arena, Buffer, Error, Memory, Pinned, sleep_in_waits};

fn words(len: usize, seed: u32) -> Vec<u32> {
    (0..len as u32)
        .map(|index| (index ^ seed).wrapping_mul(0x2545_f491))
        .collect()
}

#[test]
fn uploads_of_any_size_arrive_whole_while_others_are_in_flight() {
    let stream = device().stream().unwrap();
    // Around a slot of the staging ring, several times the ring, and small again.
    let lens = [
        0,
        1,
        1 << 19,
        (1 << 19) + 1,
        3_000_001,
        25_000_003,
        77,
        1 << 22,
        4_000_000,
        5,
    ];
    let buffers = lens.map(|len| device().alloc::<u32>(len + 1).unwrap().slice(1..));
    for (seed, buffer) in (0..).zip(&buffers) {
        stream.upload(buffer, &words(buffer.len(), seed)).unwrap();
    }
    for (seed, buffer) in (0..).zip(&buffers) {
        assert!(
            stream.download(buffer).unwrap() == words(buffer.len(), seed),
            "{buffer:?}"
        );
    }
}

#[test]
fn tables_stay_intact_until_their_stream_ends() {
    for _ in 0..2 {
        let stream = device().stream().unwrap();
        let lens = (0..300).map(|index| index * index).chain([3 << 20, 0, 1]);
        let tables: Vec<_> = lens
            .map(|len| stream.table(&words(len, len as u32)).unwrap())
            .collect();
        for table in tables {
            assert_eq!(table.ptr().address() % 16, 0);
            assert!(stream.download(&table).unwrap() == words(table.len(), table.len() as u32));
        }
    }
}

#[test]
fn copies_and_fills_touch_only_their_views() {
    let stream = device().stream().unwrap();
    let buffer = stream.table(&[1u32, 2, 3, 4, 5, 6]).unwrap();
    stream
        .copy(&buffer.slice(3..=4), &buffer.slice(..2))
        .unwrap();
    stream
        .fill_bytes(&buffer.cast::<u8>().slice(5..8), 0xff)
        .unwrap();
    // SAFETY: `buffer` outlives the view.
    let view = unsafe { Buffer::<u32>::borrowed(buffer.ptr().add(1).address(), 5) };
    assert_eq!(stream.download(&view).unwrap(), [0xffff_ff02, 3, 1, 2, 6]);
}

#[test]
fn copies_refuse_wrong_lengths_overlaps_and_counted_buffers() {
    let stream = device().stream().unwrap();
    let buffer = device().alloc::<u32>(4).unwrap();
    let counted = Arena::counting().take::<u32>(4).unwrap();
    for result in [
        stream.upload(&buffer, &[0; 5]),
        stream.copy(&buffer.slice(..1), &buffer.slice(2..)),
        stream.copy(&buffer.slice(..2), &buffer.slice(1..3)),
        stream.copy(&buffer, &counted),
        stream.upload(&counted, &[0; 4]),
        stream.fill_bytes(&counted, 0),
        stream.download(&counted).map(drop),
    ] {
        assert!(matches!(result, Err(Error::Misuse(_))), "{result:?}");
    }
}

#[test]
fn a_counting_arena_predicts_a_real_one_exactly() {
    let carve = |arena: &mut Arena| {
        let kept = arena.take::<u32>(65).unwrap().ptr().address();
        let scratch = arena.clone().take::<u8>(1).unwrap().ptr().address();
        arena.take::<u64>(0).unwrap();
        let next = arena.take::<[u32; 4]>(17).unwrap().ptr().address();
        assert_eq!([kept % 256, scratch - kept, next - kept], [0, 512, 512]);
    };
    let mut counting = Arena::counting();
    carve(&mut counting);
    let stream = device().stream().unwrap();
    let mut arena = stream.arena(counting.used()).unwrap();
    carve(&mut arena);

    assert_eq!(arena.used(), 1024);
    let exhausted = Error::ArenaExhausted {
        needed: 1280,
        capacity: 1024,
    };
    assert_eq!(arena.take::<u8>(1).unwrap_err(), exhausted);
    assert!(matches!(
        counting.take::<u64>(usize::MAX),
        Err(Error::ArenaExhausted { .. })
    ));
}

#[test]
fn a_block_is_reused_only_after_its_stream_and_its_buffers_are_gone() {
    alone(&[], || {
        let device = device();
        let lease = |bytes| {
            let stream = device.stream().unwrap();
            let buffer = stream.arena(bytes).unwrap().take::<u8>(1).unwrap();
            (buffer.ptr(), stream, buffer)
        };
        let (large, stream, _) = lease(8192);
        let (small, _, buffer) = lease(4096);
        let (third, ..) = lease(16384);
        assert!(small != large && third != large && third != small);
        drop((stream, buffer));

        assert_eq!(
            [lease(4097).0, lease(256).0, lease(16384).0],
            [large, small, third]
        );
        assert_eq!(device.memory().in_use, 8192 + 4096 + 16384);
        lease(20480);
        assert_eq!(
            device.memory(),
            Memory {
                in_use: 20480,
                peak: 8192 + 4096 + 16384
            }
        );
    });
}

#[test]
fn warm_streams_allocate_nothing_and_trimming_frees_everything() {
    alone(&[], || {
        let device = device();
        let work = || {
            let stream = device.stream().unwrap();
            stream.arena(1 << 20).unwrap();
            stream.table(&[7u32; 100]).unwrap();
            stream.table(&words(1 << 20, 0)).unwrap();
        };
        let view = device.alloc::<u32>(1000).unwrap().slice(10..20);
        work();
        let warm = device.memory();
        work();
        assert_eq!(device.memory(), warm);

        device.trim();
        assert_eq!(
            device.memory(),
            Memory {
                in_use: 4000,
                peak: warm.peak
            }
        );
        drop(view);
        device.reset_peak();
        assert_eq!(device.memory(), Memory::default());
    });
}

#[test]
fn running_out_of_memory_names_both_figures_and_is_recoverable() {
    let device = device();
    let total = device.info().total_bytes;
    let error = device.alloc::<u8>(2 * total as usize).unwrap_err();
    assert!(
        matches!(error, Error::OutOfMemory { requested, free } if requested == 2 * total && free <= total),
        "{error}"
    );
    let stream = device.stream().unwrap();
    assert!(matches!(
        device.alloc::<u64>(usize::MAX),
        Err(Error::OutOfMemory { .. })
    ));
    assert!(matches!(
        stream.arena(usize::MAX),
        Err(Error::OutOfMemory { .. })
    ));
    assert_eq!(
        stream.download(&stream.table(&[5u32]).unwrap()).unwrap(),
        [5]
    );
}

#[test]
fn scratch_memory_that_outlives_its_stream_goes_to_no_other() {
    let device = device();
    let stale = device.stream().unwrap().table(&[1_u32; 4]).unwrap();
    // Any of the idle lanes may be the one that it came from.
    let streams: Vec<_> = (0..20).map(|_| device.stream().unwrap()).collect();
    let tables: Vec<_> = streams
        .iter()
        .map(|it| it.table(&[2_u32; 4]).unwrap())
        .collect();
    streams[0].upload(&stale, &[3; 4]).unwrap();
    streams[0].synchronize().unwrap();
    for (stream, table) in streams.iter().zip(&tables) {
        assert_eq!(stream.download(table).unwrap(), [2; 4]);
    }
}

#[test]
fn pinned_words_arrive_whole_also_where_threads_sleep_in_their_waits() {
    alone(&[], || {
        let device = device();
        let expected = words(5_000_001, 1);
        for (sleeps, pinner) in [(false, Some(&device)), (true, Some(&device)), (true, None)] {
            sleep_in_waits(sleeps);
            let mut pinned = Pinned::new(pinner, expected.len()).unwrap();
            pinned.copy_from_slice(&expected);
            let stream = device.stream().unwrap();
            let buffer = device.alloc(expected.len() - 1).unwrap();
            // SAFETY: the words stay as they are until the stream has been synchronised.
            unsafe { stream.upload_in_place(&buffer, &pinned[1..]) }.unwrap();
            stream.synchronize().unwrap();
            pinned.fill(0);
            assert!(stream.download(&buffer).unwrap() == expected[1..]);
        }
    });
}

#[test]
fn transient_memory_lasts_as_long_as_its_stream_or_a_view() {
    alone(&[], || {
        let device = device();
        device.pool_memory();
        device.reserve(4 << 20).unwrap();
        let in_use = || device.memory().in_use;
        assert_eq!(in_use(), 0);

        let stream = device.stream().unwrap();
        // SAFETY: no other stream uses them.
        let [kept, dropped] =
            [1024, 2048].map(|bytes| unsafe { stream.transient::<u8>(bytes) }.unwrap());
        drop(dropped);
        assert_eq!(in_use(), 1024 + 2048);
        drop(stream);
        assert_eq!(in_use(), 1024);
        drop(kept);
        assert_eq!(in_use(), 0);

        let error = device.reserve(usize::MAX / 2).unwrap_err();
        assert!(matches!(error, Error::OutOfMemory { .. }), "{error}");
        assert_eq!(device.memory().in_use, 0);
    });
}
