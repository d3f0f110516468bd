//! `worker`, `prove --nats` and `status`, against a real `nats-server` on loopback.

mod access;
mod failing;
mod faulty;
mod replicas;
pub mod rig;
mod running;
mod stranger;
mod surviving;
