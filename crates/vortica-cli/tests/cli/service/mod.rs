//! `vortica serve`, over real HTTP.

pub mod client;
mod damage;
mod fleet;
mod guests;
mod limits;
mod privacy;
mod requests;
mod slow_clients;
mod stored;
mod surviving;
