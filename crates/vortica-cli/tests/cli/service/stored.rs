//! A store of version 1, as commit 3095e14 left it when it was killed. It has a request in every state.

use std::fs;

use super::client::{Service, assert_error, expect, id};
use crate::sandbox::{Sandbox, assert_private};

/// The Fibonacci guest under the quick config, and the `guest.vmexe` of the case `vmexe-space`.
const PROGRAM: &str = "d5e5b08abf9af89efd1cd760a75d3d9ea14ea959b589c1472874e29fc973c9ea";
const BAD_PROGRAM: &str = "7737f495d5425f77d0fdb3f2a0d4e8a6c0e3211fb6863d414b41e40d55f982d8";

const DONE: &str = "dd8b9a747ee63758a2b491fb28bcf7b1";
const FAILED: &str = "34d5a48cc55760773ee0b1c664331e96";
const PROVING: &str = "63dfa9939fb34fd0eff9678ef152ecb9";
const CANCELLED: &str = "da91bbf19c7a7024befe457d57a26719";
/// The input of this request is in JSON.
const QUEUED: &str = "679b149de8ad80286443b3125b50f4ff";
const OF_BAD_PROGRAM: &str = "100666d160f8b0fe87cc0d9221e3dca7";

/// Opens the store of a service that has ended, and takes it back to the first format.
pub fn as_version_1(sandbox: &Sandbox) -> rusqlite::Connection {
    let store = rusqlite::Connection::open(sandbox.path("data/service.sqlite")).unwrap();
    let columns = ["contents", "prints", "checksum"]
        .map(|it| format!("ALTER TABLE requests DROP COLUMN {it};"));
    let rest = "DROP INDEX requests_by_label; DROP TABLE loads; PRAGMA user_version = 1";
    store.execute_batch(&(columns.concat() + rest)).unwrap();
    store
}

#[test]
fn a_store_of_version_1_opens_whole_and_becomes_private() {
    let sandbox = Sandbox::with("fibonacci");
    let files: [(_, &[u8]); 2] = [
        (
            "data/service.sqlite",
            include_bytes!("../store_1/service.sqlite.zst"),
        ),
        (
            "data/service.sqlite-wal",
            include_bytes!("../store_1/service.sqlite-wal.zst"),
        ),
    ];
    fs::create_dir(sandbox.path("data")).unwrap();
    for (name, bytes) in files {
        sandbox.write(name, zstd::decode_all(bytes).unwrap());
    }

    // This start ends after the migration, and before any request is begun.
    sandbox.assert_refused(
        "serve --data-dir data --listen 0 --nats 127.0.0.1:1",
        "NATS",
    );
    let service = Service::start(&sandbox, "--keep-results 1000years");
    assert_eq!(service.assert_proved(DONE, 90)["label"], "done");
    assert_error(&service.request(FAILED), "guest", "has not ended after 1 ");
    assert_eq!(service.request(CANCELLED)["state"], "cancelled");
    assert_eq!(service.assert_proved(PROVING, 3)["attempts"], 2);
    assert_eq!(service.assert_proved(QUEUED, 7)["priority"], 5);
    assert_error(&service.ended(OF_BAD_PROGRAM), "input", "an address space");

    assert_eq!(service.register("guest.elf"), PROGRAM);
    let again = service
        .submission(PROGRAM, 90)
        .header("Idempotency-Key", "ninety");
    assert_eq!(id(expect(202, again)), DONE);
    let bad = expect(200, service.get(&format!("/v1/programs/{BAD_PROGRAM}")));
    assert_error(&bad, "input", "an address space");
    assert_private(&sandbox.path("data"));
}
