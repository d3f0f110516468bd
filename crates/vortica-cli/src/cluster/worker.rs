//! `vortica worker`.

use vortica_cluster::{Status, Worker};

use super::{args::WorkerArgs, supervisor};
use crate::{Result, console::Console, settings::Settings};

/// Ends only with an error.
pub fn run(args: &WorkerArgs, console: &Console) -> Result<()> {
    let keys = |config| Settings::read(&config, Some(&args.keys), None)?.into_keys();
    let (keys, server) = (args.config().map(keys).transpose()?, args.server.server());
    if let Some(keys) = &keys {
        keys.security_bits()?;
    }
    if let Some(device) = args.device.one() {
        let worker = Worker::connect(&server, args.metrics)?;
        let pool = args.pool.start((device, args.devices), keys)?;
        crate::exit_at_once(console, Some(worker.run(pool)))
    }
    let devices = args.device.names()?;
    // What would fail every worker is said once, and not for ever.
    drop(keys);
    Status::read(&server)?;
    supervisor::run(&devices, args.metrics)
}
