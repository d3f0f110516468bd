//! Brings a store to the latest format. A new one goes through every step too, so all stores are alike.

use rusqlite::Transaction;

use super::checksums::{hash_of_input, hash_of_proof, seal};

/// The latest format, as the database's `user_version` has it.
pub(super) const VERSION: i64 = 3;

/// Returns the version that the store had. One of a later version stays as it is.
pub(super) fn migrate(transaction: &Transaction) -> rusqlite::Result<i64> {
    let version = transaction.pragma_query_value(None, "user_version", |row| row.get(0))?;
    if version < 1 {
        transaction.execute_batch(include_str!("version_1.sql"))?;
    }
    if version < 2 {
        transaction.execute_batch(include_str!("version_2.sql"))?;
        add_checksums(transaction)?;
    }
    if version < 3 {
        transaction.execute_batch(include_str!("version_3.sql"))?;
    }
    Ok(version)
}

fn add_checksums(transaction: &Transaction) -> rusqlite::Result<()> {
    let mut numbers = transaction.prepare("SELECT number FROM requests")?;
    let numbers: Vec<i64> = numbers
        .query_map([], |row| row.get(0))?
        .collect::<Result<_, _>>()?;
    let query = "SELECT is_json, inputs.bytes, proofs.bytes FROM requests
        LEFT JOIN inputs ON inputs.request = number LEFT JOIN proofs ON proofs.request = number WHERE number = ?";
    for number in numbers {
        let contents = transaction.query_row(query, [number], |row| {
            Ok(match row.get(0)? {
                Some(is_json) => Some(hash_of_input(is_json, row.get_ref(1)?.as_blob()?)),
                None => row.get_ref(2)?.as_blob_or_null()?.map(hash_of_proof),
            })
        });
        // What cannot be read gets no hash, and so shows as damaged when it is asked for.
        let update = "UPDATE requests SET contents = ? WHERE number = ?";
        transaction.execute(update, (contents.unwrap_or_default(), number))?;
        seal(transaction, number)?;
    }
    Ok(())
}
