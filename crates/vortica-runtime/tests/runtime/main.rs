//! The runtime on a fake machine, whose steps cost nothing.

mod children;
mod fake;
mod scheduling;
mod shuffled;
mod sizing;
