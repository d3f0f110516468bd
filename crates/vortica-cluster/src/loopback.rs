//! Telling a call from this machine from one that a web page makes in its browser.
//!
//! A page can point its own domain at a loopback address and then read what is served there. The browser still sends
//! that domain as the `Host`, which the page cannot change.

use std::net::IpAddr;

use axum::http::{HeaderMap, header::HOST};

/// Whether a call names another host than this machine. Only a browser could be led to do so, and it always names one.
pub fn has_foreign_host(headers: &HeaderMap) -> bool {
    let mut hosts = headers.get_all(HOST).iter();
    hosts.any(|host| !host.to_str().is_ok_and(is_loopback_host))
}

/// Whether the header `Host` names this machine by `localhost` or by a loopback address, with or without a port.
fn is_loopback_host(host: &str) -> bool {
    let name = match host.rsplit_once(':') {
        Some((name, port)) if port.parse::<u16>().is_ok() => name,
        _ => host,
    };
    let address = name.trim_start_matches('[').trim_end_matches(']').parse();
    name.eq_ignore_ascii_case("localhost")
        || address.is_ok_and(|it: IpAddr| it.to_canonical().is_loopback())
}
