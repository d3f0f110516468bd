//! The runtime on a fake machine, whose steps cost nothing.

mod children;
mod fake;
mod plans;
mod scheduling;
mod shuffled;
