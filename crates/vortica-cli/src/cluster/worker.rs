//! `vortica worker`.

use vortica::Options;
use vortica_cluster::{Status, Worker};
use vortica_vm::Keys;

use super::{
    args::{Devices, WorkerArgs},
    supervisor,
};
use crate::{Chips, Result, console, settings::Settings};

/// Ends only with an error.
pub fn run(args: &WorkerArgs, chips: Chips) -> Result<()> {
    let keys = |config| Settings::read(&config, Some(&args.keys), None)?.into_keys();
    let (keys, server) = (args.config().map(keys).transpose()?, args.server.server());
    let devices = match &args.device {
        Devices::All => supervisor::cards()?,
        Devices::List(names) => names.clone(),
        Devices::One(device) => {
            let mut options = Options::default();
            options.max_device_memory = args.max_device_memory.map(|size| size.as_u64());
            let (open, threads) = (chips.opener(device.clone(), options)?, args.threads);
            let open = Box::new(move |keys: Keys| {
                let mut prover = open(keys)?;
                threads.inspect(|&threads| prover.set_threads(threads));
                Ok(prover)
            });
            // The client has shown what the guest prints.
            console::mute_guest();
            let metrics = args.metrics;
            let worker = Worker {
                server,
                open,
                keys,
                metrics,
            };
            console::say("error", worker.run());
            // SAFETY: it takes no pointers. It skips CUDA's exit handlers, which wait for the card.
            unsafe { libc::_exit(1) }
        }
    };
    // What would fail every worker is said once, and not for ever.
    drop(keys);
    Status::read(&server)?;
    supervisor::run(&devices, args.metrics)
}
