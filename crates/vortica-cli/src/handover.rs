//! Handing a run to `vortica-gpu`, which has OpenVM's GPU chips.
//!
//! Their memory pool takes the first visible card before `main`, and panics without one. So that
//! executable is started only once a card is known to be usable, and sees no other.

use std::{
    env,
    fmt::Display,
    fs::File,
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::Command,
};

use elf::{ElfStream, endian::LittleEndian};
use vortica::{
    DeviceChoice,
    device::{self, Version},
};
use vortica_vm::DeviceRequest;

use crate::{Error, Result};

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";
/// Tells `vortica-gpu` the number by which the user knows its one card.
const HANDED_CARD: &str = "VORTICA_HANDED_CARD";
/// The size of the pages of OpenVM's pool that a user counts in `VPMM_PAGES`. Without that variable,
/// `vortica-gpu` chooses larger ones.
const PAGE_SIZE: (&str, usize) = ("VPMM_PAGE_SIZE", 4 << 20);
/// A kernel that is loaded at its first use waits for the proofs that run then.
const MODULE_LOADING: (&str, &str) = ("CUDA_MODULE_LOADING", "EAGER");

/// The `vortica-gpu` beside this executable.
pub fn installed() -> Option<PathBuf> {
    let path = env::current_exe().ok()?.with_file_name("vortica-gpu");
    path.is_file().then_some(path)
}

/// Replaces this process by `vortica-gpu`, if that is installed and the card is usable.
pub fn try_gpu_chips(request: &DeviceRequest) -> Result<()> {
    let (Some(path), Some(card)) = (installed(), card(request)) else {
        return Ok(());
    };
    let found = device::probe();
    if found.nvrtc.is_err() || !found.cards.is_ok_and(|cards| (card as usize) < cards.len()) {
        return Ok(());
    }
    check_driver(&path, found.driver?)?;
    let cause = command(&path, card).args(env::args_os().skip(1)).exec();
    Err(cannot_start(&path, cause))
}

/// Fails unless the `vortica-gpu` at `path` starts, and its chips run on each of so many `cards`.
pub fn test(path: &Path, driver: Version, cards: usize) -> Result<()> {
    check_driver(path, driver)?;
    for card in 0..cards as u32 {
        let test = command(path, card)
            .args(["test-chips", &format!("--device=cuda:{card}")])
            .output();
        let test = test.map_err(|cause| cannot_start(path, cause))?;
        if !test.status.success() {
            let said = String::from_utf8_lossy(&test.stderr);
            return Err(
                match said.lines().find_map(|it| it.strip_prefix("error: ")) {
                    Some(cause) => Error::machine(cause),
                    None => cannot_start(
                        path,
                        format_args!("on cuda:{card} it ends with {}", test.status),
                    ),
                },
            );
        }
    }
    Ok(())
}

fn cannot_start(path: &Path, cause: impl Display) -> Error {
    Error::machine(format_args!(
        "cannot start {}: {cause}; install it again, or pass --host-traces",
        path.display()
    ))
}

/// An executable whose CUDA runtime is newer than the `driver` would abort before it could say so.
fn check_driver(path: &Path, driver: Version) -> Result<()> {
    match runtime_release(path) {
        Some(release) if release > driver.major => Err(Error::machine(format_args!(
            "{} is built with CUDA {release}, and the driver supports only {driver}; update the driver, run \
             scripts/install on this machine, or pass --host-traces",
            path.display()
        ))),
        _ => Ok(()),
    }
}

/// The major release of the `libcudart` that an executable links.
fn runtime_release(path: &Path) -> Option<u32> {
    let mut elf = ElfStream::<LittleEndian, _>::open_stream(File::open(path).ok()?).ok()?;
    let section = *elf.section_header_by_name(".dynstr").ok()??;
    let mut names = elf.section_data(&section).ok()?.0.split(|&byte| byte == 0);
    names.find_map(|name| {
        str::from_utf8(name.strip_prefix(b"libcudart.so.")?)
            .ok()?
            .parse()
            .ok()
    })
}

/// Starts the `vortica-gpu` at `path` for this `card`.
fn command(path: &Path, card: u32) -> Command {
    // Cards are numbered by their place in the list of visible ones.
    let list = env::var(VISIBLE).ok();
    let entry = (list.as_deref()).and_then(|list| list.split(',').nth(card as usize));
    let mut command = Command::new(path);
    command
        .env(
            VISIBLE,
            entry.map_or(card.to_string(), |name| name.trim().into()),
        )
        .env(HANDED_CARD, card.to_string());
    if env::var_os("VPMM_PAGES").is_some() && env::var_os(PAGE_SIZE.0).is_none() {
        command.env(PAGE_SIZE.0, PAGE_SIZE.1.to_string());
    }
    if env::var_os(MODULE_LOADING.0).is_none() {
        command.env(MODULE_LOADING.0, MODULE_LOADING.1);
    }
    command
}

/// In `vortica-gpu`: the user's number for its card, if `request` is for that card.
pub fn own_card(request: &DeviceRequest) -> Result<u32> {
    let handed = env::var(HANDED_CARD)
        .ok()
        .and_then(|card| card.parse().ok());
    let own = handed.unwrap_or(0);
    if card(request) != Some(own) {
        return Err(Error::input(
            "vortica-gpu proves on the first card only; run vortica for any other --device",
        ));
    }
    Ok(own)
}

/// The number of the card that `request` is for, if it is for one.
pub fn card(request: &DeviceRequest) -> Option<u32> {
    match request {
        DeviceRequest::Auto | DeviceRequest::Exactly(DeviceChoice::Auto) => Some(0),
        DeviceRequest::Exactly(DeviceChoice::Cuda(card)) => Some(*card),
        DeviceRequest::Exactly(DeviceChoice::Emulated) | DeviceRequest::Cpu => None,
    }
}
