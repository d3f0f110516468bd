//! Finding the compilers, their messages, their workers, and the cache on disk.

mod common;

use std::{
    collections::BTreeSet,
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process, thread,
    time::Duration,
};

use common::{alone, device, is_child, passes_with, rerun, source};
use vortica_device::{
    Device, Error, Grid, Module, Priority, Source, Target, compile_for_architecture, probe,
};

fn storing(value: u32) -> Source {
    source(format!(
        "using Out = u32*;\nKERNEL(store, Out, 1, 1) {{ *p = {value}; }}"
    ))
}

fn stored_by(module: &Module) -> u32 {
    let stream = device().stream().unwrap();
    let out = stream.table(&[0u32]).unwrap();
    let kernel = module.kernel("store").unwrap();
    // SAFETY: the one thread writes one word.
    unsafe {
        stream.launch(
            &kernel,
            Grid {
                blocks: 1,
                threads: 1,
                shared_bytes: 0,
            },
            &out.ptr(),
        )
    }
    .unwrap();
    stream.download(&out).unwrap()[0]
}

fn cached_files(cache: &Path) -> Vec<PathBuf> {
    fs::read_dir(cache.join("kernels"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect()
}

#[test]
fn a_compile_error_names_the_source_and_quotes_the_compiler() {
    let broken = Source {
        name: "broken".into(),
        text: "\n\nu32 f() { return nonsense; }".into(),
    };
    let module = device().compile(broken.clone(), Priority::Background);
    for error in [
        module.wait().unwrap_err(),
        compile_for_architecture(&broken, 90).unwrap_err(),
    ] {
        let message = error.to_string();
        assert!(
            message.contains("`broken`") && message.contains("nonsense"),
            "{message}"
        );
        assert!(
            message.contains("source.cu:3:") || message.contains("source.cu(3)"),
            "{message}"
        );
    }
    assert!(module.is_ready());
}

#[test]
fn equal_sources_share_a_module() {
    let first = device().compile(storing(1), Priority::Background);
    assert_eq!(stored_by(&first), 1);
    assert!(
        device()
            .compile(storing(1), Priority::Background)
            .is_ready()
    );
    assert_eq!(
        stored_by(&device().compile(storing(2), Priority::Needed)),
        2
    );
}

#[test]
fn waiting_overtakes_background_work_and_dropped_work_is_skipped() {
    let cache = tempfile::tempdir().unwrap();
    alone(&[("VORTICA_CACHE_DIR", cache.path().as_ref())], || {
        let count = 100 * thread::available_parallelism().unwrap().get() as u32;
        let background = |value| device().compile(storing(value), Priority::Background);
        let modules: Vec<_> = (0..count).map(background).collect();
        assert_eq!(stored_by(modules.last().unwrap()), count - 1);
        drop(modules);
        let last = background(count);
        while !last.is_ready() {
            thread::sleep(Duration::from_millis(10));
        }
        let compiled = cached_files(&probe().cache_dir.unwrap()).len();
        assert!(
            compiled < count as usize / 2,
            "{compiled} of {count} were compiled"
        );
    });
}

#[test]
fn a_damaged_or_unwritable_cache_costs_only_a_compilation() {
    if is_child() {
        return assert_eq!(
            stored_by(&device().compile(storing(3), Priority::Needed)),
            3
        );
    }
    let folder = tempfile::tempdir().unwrap();
    let cache = folder.path().join("with spaces; [and] $signs");
    let run = |cache: &Path| passes_with(&[("VORTICA_CACHE_DIR", cache.as_ref())]);
    run(&cache);
    let [file] = cached_files(&cache).try_into().unwrap();
    let inode = || file.metadata().unwrap().ino();
    let good = fs::read(&file).unwrap();
    let written = inode();
    run(&cache);
    assert_eq!(inode(), written, "a hit rewrote the file");

    let mut flipped = good.clone();
    flipped[good.len() / 2] ^= 1;
    for damaged in [&[], &good[..20], &good[..good.len() - 1], &flipped] {
        fs::write(&file, damaged).unwrap();
        run(&cache);
        assert!(
            fs::read(&file).unwrap() != damaged,
            "the damaged file was kept"
        );
    }
    // No user can create a folder inside a file.
    run(&file);
}

#[test]
fn processes_that_share_a_cache_leave_one_whole_file_for_each_source() {
    const SOURCES: std::ops::Range<u32> = 20..24;
    if is_child() {
        for value in SOURCES {
            let module = device().compile(storing(value), Priority::Needed);
            assert_eq!(stored_by(&module), value);
        }
        return;
    }
    let cache = tempfile::tempdir().unwrap();
    let run = || passes_with(&[("VORTICA_CACHE_DIR", cache.path().as_ref())]);
    // A child runs the test that its thread is named after.
    let name = thread::current().name().unwrap().to_owned();
    thread::scope(|scope| {
        let other = thread::Builder::new().name(name);
        other.spawn_scoped(scope, run).unwrap();
        run();
    });
    let inodes = || {
        let files = cached_files(cache.path()).into_iter();
        BTreeSet::from_iter(files.map(|file| file.metadata().unwrap().ino()))
    };
    let written = inodes();
    assert_eq!(written.len(), SOURCES.len());
    run();
    assert_eq!(inodes(), written, "a file was not whole");
}

#[test]
fn exit_during_a_compilation_keeps_its_status() {
    const DELAY: &str = "EXIT_DELAY_MS";
    if is_child() {
        let steps = "a = __umulhi(a, b) + p[b % 64]; b = min(a * b, b - 7);\n".repeat(20_000);
        let slow = source(format!(
            "using Out = u32*;\nKERNEL(slow, Out, 1, 1) {{ u32 a = p[0], b = p[1]; {steps} *p = a; }}"
        ));
        compile_for_architecture(&storing(4), 90).unwrap();
        for sm in [89, 90] {
            let slow = slow.clone();
            thread::spawn(move || compile_for_architecture(&slow, sm));
        }
        thread::sleep(Duration::from_millis(
            env::var(DELAY).unwrap().parse().unwrap(),
        ));
        process::exit(42);
    }
    for delay in ["0", "30", "200", "1500"] {
        let output = rerun().env(DELAY, delay).output().unwrap();
        assert_eq!(output.status.code(), Some(42), "{output:?}");
    }
}

#[test]
fn a_missing_driver_or_card_is_an_error_with_a_remedy() {
    alone(&[("CUDA_VISIBLE_DEVICES", "".as_ref())], || {
        let error = Device::open(Target::Cuda(0)).unwrap_err();
        match probe().driver {
            Ok(_) => assert_eq!(error, Error::NoSuchCard { index: 0, count: 0 }),
            Err(_) => assert!(matches!(error, Error::NoDriver { .. }), "{error}"),
        }
        assert!(error.to_string().contains("nvidia-smi"), "{error}");
        assert_eq!(probe().cards, Err(error));
    });
}

#[test]
fn a_chosen_nvrtc_that_is_absent_or_broken_is_an_error() {
    if is_child() {
        let error = compile_for_architecture(&storing(5), 90).unwrap_err();
        assert!(matches!(error, Error::NoNvrtc { .. }), "{error}");
        assert!(
            error
                .to_string()
                .contains(&env::var("VORTICA_NVRTC").unwrap()),
            "{error}"
        );
        return assert_eq!(probe().nvrtc, Err(error));
    }
    let temporary = tempfile::tempdir().unwrap();
    let folder = temporary.path().canonicalize().unwrap();
    let library = folder.join("libnvrtc.so.13");
    let run = || [&folder, &library].map(|path| passes_with(&[("VORTICA_NVRTC", path.as_ref())]));
    run();
    fs::write(&library, "not a library").unwrap();
    run();
}

#[test]
fn nvrtc_is_found_in_a_python_environment() {
    if is_child() {
        let cubin = compile_for_architecture(&storing(6), 90).unwrap();
        return assert!(cubin.starts_with(b"\x7fELF"));
    }
    let environment = tempfile::tempdir().unwrap();
    let package = environment
        .path()
        .join("lib/python3.12/site-packages/nvidia/cu13/lib");
    fs::create_dir_all(&package).unwrap();
    let nvrtc = probe().nvrtc.unwrap();
    let link = package.join(format!("libnvrtc.so.{}", nvrtc.version.major));
    std::os::unix::fs::symlink(nvrtc.path, link).unwrap();
    let path = environment.path().as_os_str();
    passes_with(&[
        ("VORTICA_NVRTC", "".as_ref()),
        ("VIRTUAL_ENV", path),
        ("VORTICA_CACHE_DIR", path),
    ]);
}

#[test]
fn an_architecture_that_nvrtc_lacks_is_an_error() {
    let error = compile_for_architecture(&storing(7), 30).unwrap_err();
    assert!(
        matches!(error, Error::UnsupportedArchitecture { sm: 30, .. }),
        "{error}"
    );
}
