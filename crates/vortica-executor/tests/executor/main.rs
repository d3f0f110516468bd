//! The compiled code and the recorder against OpenVM's interpreter.
#![cfg(target_arch = "x86_64")]

mod comparison;
mod faults;
mod generator;
mod guests;
mod machine;
mod random;
