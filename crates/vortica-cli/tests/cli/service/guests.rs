//! No guest and no config costs more than its share.

use std::thread;

use super::client::{Service, assert_error, expect, id, refused};
use crate::{process::eventually, sandbox::Sandbox};

/// `lui a1, 0x200`, and then for ever a print of so many bytes from address 0, or a hint of that many random words over 4.
const PRINTING: [u32; 3] = [0x0020_05b7, 0x0015_b00b, 0xffdf_f06f];
const DRAWING: [u32; 3] = [0x0008_05b7, 0x0020_358b, 0xffdf_f06f];

#[test]
fn slow_hints_count_toward_the_limit_and_hold_up_no_other_request() {
    let sandbox = Sandbox::with_case("slow-hints");
    let service = Service::start(&sandbox, "");
    let program = service.register("guest.elf");
    let endless = service.submit(&program, 1, &[]);
    service.wait_until_proving(&endless);
    let limited = service.submit(&program, 1, &[("max_instructions", "1000000")]);
    let quick = id(expect(202, service.submission(&program, 0).body("")));

    assert_error(
        &service.ended(&limited),
        "guest",
        "cost more than a limit of 1000000",
    );
    assert_eq!(service.ended(&quick)["state"], "done");
    assert_eq!(service.request(&endless)["state"], "proving");
    expect(200, service.cancellation(&endless));
    // Only the threads of requests bear this name.
    eventually(|| {
        let threads = std::fs::read_dir(format!("/proc/{}/task", service.id())).unwrap();
        let mut names = threads.filter_map(|it| std::fs::read(it.ok()?.path().join("comm")).ok());
        names.all(|it| it != b"request\n").then_some(())
    });
}

#[test]
fn large_prints_and_random_hints_take_no_memory_and_meet_the_limit() {
    let sandbox = Sandbox::with("fibonacci");
    sandbox.patch_guest("printing.elf", &PRINTING);
    sandbox.patch_guest("drawing.elf", &DRAWING);
    let service = Service::start(&sandbox, "--max-instructions 100000");
    let [printing, drawing] =
        ["printing.elf", "drawing.elf"].map(|it| service.submit(&service.register(it), 0, &[]));
    let printed = service.ended(&printing);
    assert_error(&printed, "guest", "cost more than");
    assert_eq!(printed["prints"].as_str().unwrap().len(), 4096);
    assert_error(&service.ended(&drawing), "guest", "has not ended after");
    assert!(service.memory("VmHWM") < 2 << 30);
}

#[test]
fn a_failed_request_has_its_guests_last_words_and_the_log_does_not() {
    let sandbox = Sandbox::with_case("panic-message");
    let service = Service::start(&sandbox, "");
    let request = service.ended(&service.submit(&service.register("guest.elf"), 0, &[]));
    assert_error(&request, "guest", "exited with code 1");
    assert_eq!(request["prints"], "the state root is unknown\n");
    assert!(!service.log().contains("state root"));
}

#[test]
fn a_costly_config_is_refused() {
    let sandbox = Sandbox::with("fibonacci");
    let service = Service::start(&sandbox, "");
    let quick = String::from_utf8(sandbox.read("quick.toml")).unwrap();
    let moduli = format!(
        "[app_vm_config.modular]\nsupported_moduli = {:?}\n",
        ["17"; 2000]
    );
    for (config, cause) in [
        (moduli + &quick, "has 2000 entries"),
        (
            quick.replace("log_blowup = 1", "log_blowup = 9"),
            "log_blowup is 9",
        ),
        (
            quick.replace("pow_bits = 4", "pow_bits = 30"),
            "pow_bits is 30",
        ),
        (
            quick.replace("num_queries = 4", "num_queries = 4000000000000"),
            "num_queries",
        ),
        (
            quick.replace("addr_space_height = 3", "addr_space_height = 25"),
            "addr_space_height is 25",
        ),
    ] {
        sandbox.write("costly.toml", config);
        let files = [("program", "guest.elf"), ("config", "costly.toml")];
        refused(service.registration(&files), (400, "input"), cause);
    }
}

/// Writes the guest again as `name`, with so many `bytes` of no-ops after its code.
fn pad_guest(sandbox: &Sandbox, name: &str, bytes: usize) {
    let mut elf = sandbox.read("guest.elf");
    let word =
        |elf: &[u8], at: usize| u32::from_le_bytes(elf[at..at + 4].try_into().unwrap()) as usize;
    // The first program header has the text's offset, and its lengths in the file and in memory.
    let header = word(&elf, 28);
    let (offset, length) = (word(&elf, header + 4), word(&elf, header + 16));
    let moved = elf.len().next_multiple_of(4096) + offset % 4096;
    elf.resize(moved, 0);
    elf.extend_from_within(offset..offset + length);
    elf.extend(0x13u32.to_le_bytes().repeat(bytes / 4));
    for (field, value) in [(4, moved), (16, length + bytes), (20, length + bytes)] {
        elf[header + field..][..4].copy_from_slice(&(value as u32).to_le_bytes());
    }
    sandbox.write(name, elf);
}

#[test]
fn programs_share_a_bound_on_memory_and_are_loaded_again_when_needed() {
    let sandbox = Sandbox::with("fibonacci");
    // Half of this is the room for one config's keys and one of these programs.
    let service = Service::start(&sandbox, "--max-memory 257MiB");
    pad_guest(&sandbox, "large.elf", 1 << 20);
    let files = [("program", "large.elf"), ("config", "quick.toml")];
    refused(
        service.registration(&files),
        (413, "too_large"),
        "--max-memory",
    );

    let program = service.register("guest.elf");
    pad_guest(&sandbox, "other.elf", 14_000);
    service.register("other.elf");
    service.assert_proved(&service.submit(&program, 5, &[]), 5);
    assert_eq!(
        service
            .log()
            .matches(&format!("program {program} is unloaded"))
            .count(),
        1
    );
}

#[test]
fn a_program_over_which_the_service_keeps_dying_is_set_aside() {
    let sandbox = Sandbox::with("fibonacci");
    let mut service = Service::start(&sandbox, "");
    // Its load cannot end while the workers are stopped, so each kill falls into it.
    service.freeze();
    let files = [("program", "guest.elf"), ("config", "quick.toml")];
    let program = id(expect(200, service.registration(&files)));
    let request = service.submit(&program, 1, &[]);
    service.process.says("is being prepared");
    drop(service);
    let store = rusqlite::Connection::open(sandbox.path("data/service.sqlite")).unwrap();
    assert_eq!(
        store.execute("UPDATE loads SET begun = begun + 2", []),
        Ok(1)
    );
    drop(store);

    let service = Service::start(&sandbox, "");
    assert_error(&service.program(&program), "input", "died 3 times");
    assert_error(&service.ended(&request), "input", "set aside");
    let removal = service.call(reqwest::Method::DELETE, &format!("/v1/programs/{program}"));
    assert_eq!(removal.send().unwrap().status(), 204);
    service.assert_proved(&service.submit(&service.register("guest.elf"), 1, &[]), 1);
}

#[test]
fn json_of_many_empty_items_takes_memory_in_proportion() {
    let sandbox = Sandbox::with("fibonacci");
    let service = &Service::start(&sandbox, "");
    let program = &service.register("guest.elf");
    let body = &format!(r#"{{"input":[{}""]}}"#, r#""","#.repeat(8 << 20));
    let before = service.memory("VmHWM");
    thread::scope(|scope| {
        for (media, status, cause) in [
            ("application/json", (413, "too_large"), "8388609 items"),
            ("text/plain", (400, "input"), "JSON form"),
        ] {
            let call = service.submission(program, 0).header("Content-Type", media);
            scope.spawn(move || refused(call.body(body.clone()), status, cause));
        }
    });
    assert!(service.memory("VmHWM") - before < 2 * 4 * body.len() as u64);
}
