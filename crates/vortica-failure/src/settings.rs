//! The settings that a message names as its remedy.
//!
//! A library knows a setting by a name such as `max_instructions`. A program with a command line says once how it
//! spells those names, and every message of its process then has its flags.

#![allow(missing_docs, reason = "the manual describes each setting")]

use std::{fmt, sync::OnceLock};

static SPELLING: OnceLock<fn(&str) -> String> = OnceLock::new();

/// Has every later message spell the name of a setting by `spelling`. Only the first call counts.
pub fn spell_with(spelling: fn(&str) -> String) {
    SPELLING.get_or_init(|| spelling);
}

/// A setting, by its name in a library.
pub struct Setting(pub &'static str);

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&SPELLING.get().map_or(self.0.into(), |spell| spell(self.0)))
    }
}

pub const AGG_PREFIX_PK: Setting = Setting("agg_prefix_pk");
pub const CHILD_PROOF: Setting = Setting("child_proof");
pub const CONFIG: Setting = Setting("config");
pub const DEVICE: Setting = Setting("device");
pub const INPUT: Setting = Setting("input");
pub const INPUT_FILE: Setting = Setting("input_file");
pub const LOG_STACKED_HEIGHT: Setting = Setting("log_stacked_height");
pub const MAX_DEVICE_MEMORY: Setting = Setting("max_device_memory");
pub const MAX_INSTRUCTIONS: Setting = Setting("max_instructions");
pub const MIN_SECURITY_BITS: Setting = Setting("min_security_bits");
pub const SEGMENT_MAX_MEMORY: Setting = Setting("segment_max_memory");
pub const WORK_DIR: Setting = Setting("work_dir");
