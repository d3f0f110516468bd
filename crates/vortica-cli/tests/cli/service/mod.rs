//! `vortica serve`, over real HTTP.

mod client;
mod limits;
mod requests;
mod surviving;
