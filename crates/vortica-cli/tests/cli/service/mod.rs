//! `vortica serve`, over real HTTP.

mod client;
mod limits;
mod privacy;
mod requests;
mod stored;
mod surviving;
