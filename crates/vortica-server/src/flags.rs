//! The settings of the service that its messages name.

use vortica_failure::settings::Setting;

pub const DATA_DIR: Setting = Setting("data_dir");
pub const EVM: Setting = Setting("evm");
pub const KEEP_RESULTS: Setting = Setting("keep_results");
pub const MAX_BODY: Setting = Setting("max_body");
pub const MAX_MEMORY: Setting = Setting("max_memory");
pub const MAX_PROGRAMS: Setting = Setting("max_programs");
pub const MAX_QUEUE: Setting = Setting("max_queue");
pub const MIN_FREE_DISK: Setting = Setting("min_free_disk");
pub const TOKEN_FILE: Setting = Setting("token_file");
