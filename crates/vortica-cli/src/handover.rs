//! Handing a run to `vortica-gpu`, which has OpenVM's GPU chips.
//!
//! Their memory pool takes the first visible card before `main`, and panics without one. So that
//! executable is started only once a card is known to be usable, and sees no other.

use std::{env, os::unix::process::CommandExt, path::PathBuf, process::Command};

use vortica::{DeviceChoice, device};
use vortica_vm::DeviceRequest;

use crate::{Error, Result};

const VISIBLE: &str = "CUDA_VISIBLE_DEVICES";
/// Tells `vortica-gpu` the number by which the user knows its one card.
const HANDED_CARD: &str = "VORTICA_HANDED_CARD";
/// The page of OpenVM's pool. Larger pages are mapped in fewer calls, and waste more of each buffer.
const PAGE_SIZE: (&str, usize) = ("VPMM_PAGE_SIZE", 4 << 20);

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

    // Cards are numbered by their place in the list of visible ones.
    let list = env::var(VISIBLE).ok();
    let entry = (list.as_deref()).and_then(|list| list.split(',').nth(card as usize));
    let mut command = Command::new(&path);
    command
        .args(env::args_os().skip(1))
        .env(
            VISIBLE,
            entry.map_or(card.to_string(), |name| name.trim().into()),
        )
        .env(HANDED_CARD, card.to_string());
    if env::var_os(PAGE_SIZE.0).is_none() {
        command.env(PAGE_SIZE.0, PAGE_SIZE.1.to_string());
    }
    let (path, cause) = (path.display(), command.exec());
    Err(Error::machine(format_args!(
        "cannot start {path}: {cause}; install it again, or pass --host-traces"
    )))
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

fn card(request: &DeviceRequest) -> Option<u32> {
    match request {
        DeviceRequest::Auto | DeviceRequest::Exactly(DeviceChoice::Auto) => Some(0),
        DeviceRequest::Exactly(DeviceChoice::Cuda(card)) => Some(*card),
        DeviceRequest::Exactly(DeviceChoice::Emulated) | DeviceRequest::Cpu => None,
    }
}
