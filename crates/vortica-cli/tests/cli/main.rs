//! The command as its users meet it, in one test binary.
//!
//! Proofs run on `VORTICA_DEVICE`, or else on the emulated device. To run this binary on another
//! machine, point `VORTICA_TEST_BINARY` at the command and `VORTICA_TEST_GUESTS` at the guests. Those of
//! the cluster need `nats-server` on `PATH`.

mod aggregating;
mod bad_configs;
mod bad_guests;
mod bad_programs;
mod cache;
mod chain;
mod checking;
mod cluster;
mod devices;
mod errors;
mod executing;
mod fetching_nvrtc;
mod file_kinds;
mod host;
mod installing;
mod keygen;
mod process;
mod project;
mod proving;
mod refusals;
mod resuming;
mod sandbox;
mod security;
mod service;
mod streaming;
mod verifying;
