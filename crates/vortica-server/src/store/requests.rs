//! The tables of requests, inputs and proofs.

use rusqlite::{
    Connection, OptionalExtension, Params, Row, params,
    types::{Type, ValueRef},
};
use serde_json::{from_value, json};
use sha2::{Digest, Sha256};
use vortica_failure::Cause;

use super::{
    Store,
    checksums::{Hash, damaged, hash_of_input, hash_of_proof, is_intact, seal},
};
use crate::{
    error::{Kind, Result},
    input::RawInput,
    request::{Ending, Request, State, Submission, Time, now},
};

/// Which requests to list.
#[derive(Clone, Copy)]
pub struct Filter<'a> {
    pub state: Option<State>,
    pub label: Option<&'a str>,
    /// The id of a request, before which they were submitted.
    pub before: Option<&'a str>,
    pub limit: u32,
}

impl Store {
    /// Stores a new request, unless one has the submission's idempotency key. Returns the id of either, and
    /// whether it is new. `admit` may refuse a new one, given the number of those that have not ended. What is stored as its
    /// `input` has the proofs that the submission only names.
    pub fn add_request(
        &self,
        submission: &Submission,
        input: &RawInput,
        admit: impl FnOnce(u64) -> Result<()>,
    ) -> Result<(String, bool)> {
        let Submission {
            program,
            options,
            idempotency_key,
            ..
        } = submission;
        let fingerprint = idempotency_key.as_ref().map(|_| fingerprint(submission));
        let contents = hash_of_input(input.is_json, &input.bytes);
        let mut connection = self.connection.lock();
        let transaction = connection.transaction()?;
        let query = "SELECT id, fingerprint = ?2 FROM requests WHERE idempotency_key = ?1";
        let earlier = transaction.query_row(query, params![idempotency_key, fingerprint], |row| {
            row.try_into()
        });
        match earlier.optional()? {
            Some((id, true)) => return Ok((id, false)),
            Some((id, false)) => {
                return Err(Kind::KeyReused.because(format_args!(
                    "request {id} has this Idempotency-Key, and another program, kind or input; use a new key"
                )));
            }
            None => admit(count_open(&transaction)?)?,
        }
        if !transaction
            .prepare_cached("SELECT 1 FROM programs WHERE id = ?")?
            .exists([program])?
        {
            return Err(
                Kind::NotFound.because("the program has just been removed; register it again")
            );
        }
        let id = hex::encode(rand::random::<[u8; 16]>());
        let now = now();
        transaction.execute(
            "INSERT INTO requests (id, state, program, kind, label, priority, max_instructions, idempotency_key,
                fingerprint, submitted_at, deadline_at, contents) VALUES (?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            params![
                id,
                program,
                options.kind.to_string(),
                options.label,
                options.priority,
                options.max_instructions.map(|it| it as i64),
                idempotency_key,
                fingerprint,
                now,
                options.deadline_seconds.map(|it| now + it),
                contents,
            ],
        )?;
        let number = transaction.last_insert_rowid();
        seal(&transaction, number)?;
        transaction.execute(
            "INSERT INTO inputs VALUES (?, ?, ?)",
            params![number, input.is_json, &input.bytes[..]],
        )?;
        transaction.commit()?;
        Ok((id, true))
    }

    pub fn has_idempotency_key(&self, key: &str) -> Result<bool> {
        let connection = self.connection.lock();
        Ok(connection
            .prepare_cached("SELECT 1 FROM requests WHERE idempotency_key = ?")?
            .exists([key])?)
    }

    /// The number of requests that have not ended.
    pub fn open_requests(&self) -> Result<u64> {
        count_open(&self.connection.lock())
    }

    pub fn request(&self, id: &str) -> Result<Option<Request>> {
        Ok(self.select("id = ?", [id])?.pop())
    }

    /// The newest first.
    pub fn newest_requests(&self, filter: Filter) -> Result<Vec<Request>> {
        let Filter {
            state,
            label,
            before,
            limit,
        } = filter;
        // Only a plain comparison can use the index of labels.
        let labelled = if label.is_some() {
            "label = ?4"
        } else {
            "?4 IS NULL"
        };
        self.select(
            &format!("{labelled} AND (?1 IS NULL OR state = ?1) AND (?2 IS NULL OR number < (SELECT number FROM requests WHERE id = ?2))
                ORDER BY number DESC LIMIT ?3"),
            params![state.map(|it| it.to_string()), before, limit, label],
        )
    }

    /// The first of those that have not ended, in the order in which they should start.
    pub fn first_open_requests(&self, limit: u32) -> Result<Vec<Request>> {
        self.select(
            "state = 'queued' ORDER BY priority DESC, number LIMIT ?",
            [limit],
        )
    }

    /// The requests that have not ended, though their deadline has passed.
    pub fn late_requests(&self, now: Time) -> Result<Vec<Request>> {
        self.select("state = 'queued' AND deadline_at <= ?", [now])
    }

    /// A request whose row is damaged is among them as failed, and is stored so if it had not ended.
    fn select(&self, condition: &str, values: impl Params) -> Result<Vec<Request>> {
        let mut connection = self.connection.lock();
        let mut unreadable = Vec::new();
        let read = |row: &Row| {
            read_request(row).or_else(|_| {
                let request = damaged_request(row);
                if row.get_ref("ended_at")? == ValueRef::Null {
                    unreadable.push((row.get("number")?, request.id.clone()));
                }
                Ok(request)
            })
        };
        let query = format!("SELECT * FROM requests WHERE {condition}");
        let requests = (connection.prepare_cached(&query)?.query_map(values, read)?)
            .collect::<Result<_, _>>()?;
        for (number, id) in unreadable {
            // If that fails too, the request still shows as failed, and is passed over.
            let _ = self.end_damaged(&mut connection, number, id);
        }
        Ok(requests)
    }

    /// Counts an attempt at a request. Returns `false` if it has ended.
    pub fn begin_attempt(&self, id: &str) -> Result<bool> {
        let update = "UPDATE requests SET attempts = attempts + 1, started_at = ? WHERE id = ? AND state = 'queued'";
        Ok(self.connection.lock().execute(update, params![now(), id])? > 0)
    }

    /// A request's input, or `None` once the request has ended.
    pub fn input(&self, id: &str) -> Result<Option<RawInput>> {
        let query =
            "SELECT is_json, bytes, contents FROM requests LEFT JOIN inputs ON request = number
            WHERE id = ? AND state = 'queued'";
        let columns = |row: &Row| <(Option<bool>, Option<Vec<u8>>, Option<Hash>)>::try_from(row);
        let found = self.connection.lock().query_row(query, [id], columns);
        match found.optional()? {
            None => Ok(None),
            Some((Some(is_json), Some(bytes), Some(hash)))
                if hash == hash_of_input(is_json, &bytes) =>
            {
                let bytes = bytes.into();
                Ok(Some(RawInput { is_json, bytes }))
            }
            Some(_) => Err(damaged("input")),
        }
    }

    /// Only the first ending of a request counts. Returns whether this was it, which it is not if the entry is damaged.
    pub fn end_request(&self, id: &str, ending: &Ending) -> Result<bool> {
        let mut connection = self.connection.lock();
        let query = "SELECT * FROM requests WHERE id = ? AND state = 'queued'";
        let found =
            connection.query_row(query, [id], |row| Ok((row.get("number")?, is_intact(row))));
        let Some((number, is_intact)) = found.optional()? else {
            return Ok(false);
        };
        if is_intact {
            self.end(&mut connection, number, ending)?;
        } else {
            self.end_damaged(&mut connection, number, id.to_owned())?;
        }
        Ok(is_intact)
    }

    fn end_damaged(&self, connection: &mut Connection, number: i64, id: String) -> Result<()> {
        self.end(connection, number, &damaged("entry").into())?;
        self.found_damaged.lock().push(id);
        Ok(())
    }

    /// The ids and endings of the requests that have ended for a damaged entry since the last call.
    pub fn take_damaged(&self) -> impl Iterator<Item = (String, Ending)> {
        let ids = std::mem::take(&mut *self.found_damaged.lock());
        ids.into_iter().map(|id| (id, damaged("entry").into()))
    }

    /// Stores the `ending`, and erases the input.
    fn end(&self, connection: &mut Connection, number: i64, ending: &Ending) -> Result<()> {
        let (run, proof, error, prints) = match ending {
            Ending::Done(run, proof) => (Some(json!(run)), Some(&proof[..]), None, None),
            Ending::Failed(error, prints) => (None, None, Some(json!(error)), prints.as_ref()),
            Ending::Cancelled => (None, None, None, None),
        };
        let transaction = connection.transaction()?;
        transaction.execute(
            "UPDATE requests SET state = ?, ended_at = ?, run = ?, error = ?, prints = ?, contents = ? WHERE number = ?",
            params![ending.state().to_string(), now(), run, error, prints, proof.map(hash_of_proof), number],
        )?;
        seal(&transaction, number)?;
        transaction.execute("DELETE FROM inputs WHERE request = ?", [number])?;
        if let Some(proof) = proof {
            transaction.execute("INSERT INTO proofs VALUES (?, ?)", params![number, proof])?;
        }
        transaction.commit()?;
        self.erase_deleted(connection);
        Ok(())
    }

    /// Removes some of the requests that ended before `time`: few enough not to hold up other calls, or to
    /// need much room in the log.
    pub fn expire(&self, time: Time) -> Result<()> {
        let removal = "DELETE FROM requests WHERE number IN (SELECT number FROM requests WHERE ended_at < ? LIMIT 16)";
        let connection = self.connection.lock();
        if connection.prepare_cached(removal)?.execute([time])? > 0 {
            self.erase_deleted(&connection);
        }
        Ok(())
    }
}

fn count_open(connection: &Connection) -> Result<u64> {
    let mut query =
        connection.prepare_cached("SELECT count(*) FROM requests WHERE state = 'queued'")?;
    Ok(query.query_row([], |row| row.get::<_, i64>(0))? as u64)
}

/// A hash of what decides the proof.
fn fingerprint(
    Submission {
        program,
        options,
        input,
        ..
    }: &Submission,
) -> [u8; 32] {
    let head = format!("{program} {} {} ", options.kind, input.is_json);
    Sha256::new_with_prefix(head)
        .chain_update(&input.bytes)
        .finalize()
        .into()
}

fn read_request(row: &Row) -> rusqlite::Result<Request> {
    fn unreadable(cause: impl Into<Cause>) -> rusqlite::Error {
        rusqlite::Error::FromSqlConversionFailure(0, Type::Text, cause.into())
    }
    if !is_intact(row) {
        return Err(unreadable("its checksum differs"));
    }
    let run: Option<_> = from_value(row.get("run")?).map_err(unreadable)?;
    Ok(Request {
        id: row.get("id")?,
        state: row
            .get_ref("state")?
            .as_str()?
            .parse()
            .map_err(unreadable)?,
        program: row.get("program")?,
        kind: row.get_ref("kind")?.as_str()?.parse().map_err(unreadable)?,
        label: row.get("label")?,
        priority: row.get("priority")?,
        max_instructions: row
            .get::<_, Option<i64>>("max_instructions")?
            .map(|it| it as u64),
        attempts: row.get("attempts")?,
        submitted_at: row.get("submitted_at")?,
        deadline_at: row.get("deadline_at")?,
        started_at: row.get("started_at")?,
        ended_at: row.get("ended_at")?,
        expires_at: None,
        progress: None,
        error: from_value(row.get("error")?).map_err(unreadable)?,
        prints: row.get("prints")?,
        run: run.unwrap_or_default(),
    })
}

/// Nothing of it is believed but its id and its times.
fn damaged_request(row: &Row) -> Request {
    Request {
        id: row.get("id").unwrap_or_default(),
        state: State::Failed,
        submitted_at: row.get("submitted_at").unwrap_or_default(),
        ended_at: row.get("ended_at").unwrap_or_default(),
        error: Some(damaged("entry")),
        ..Request::default()
    }
}
