//! The table of programs.

use rusqlite::{OptionalExtension, params};
use sha2::{Digest, Sha256};

use super::Store;
use crate::error::{Kind, Result};

/// What a registration gives.
pub struct ProgramFiles {
    pub program: Vec<u8>,
    pub config: Option<Vec<u8>>,
    pub log_stacked_height: Option<u32>,
    pub agg_prefix_pk: Option<Vec<u8>>,
}

impl ProgramFiles {
    /// A hash of all of them.
    pub fn id(&self) -> String {
        hex::encode(
            Sha256::new_with_prefix(self.keys_id())
                .chain_update(&self.program)
                .finalize(),
        )
    }

    /// A hash of those that decide the keys.
    pub fn keys_id(&self) -> String {
        let height = self.log_stacked_height.map(|it| it.to_le_bytes().to_vec());
        let parts = [&self.config, &height, &self.agg_prefix_pk]
            .map(|part| part.as_ref().map(Sha256::digest).unwrap_or_default());
        hex::encode(Sha256::digest(parts.concat()))
    }

    pub fn bytes(&self) -> u64 {
        let others = [&self.config, &self.agg_prefix_pk].into_iter().flatten();
        others
            .chain([&self.program])
            .map(|it| it.len() as u64)
            .sum()
    }
}

impl Store {
    /// Each program's id, the id of its keys, and how often in a row the service has died while loading it. The oldest is first.
    pub fn programs(&self) -> Result<Vec<(String, String, u32)>> {
        let connection = self.connection.lock();
        let mut query = connection.prepare("SELECT id, keys_id, coalesce(begun, 0) FROM programs LEFT JOIN loads ON loads.program = id ORDER BY programs.rowid")?;
        Ok(query
            .query_map([], |row| row.try_into())?
            .collect::<Result<_, _>>()?)
    }

    pub fn program(&self, id: &str) -> Result<Option<ProgramFiles>> {
        let query =
            "SELECT program, config, log_stacked_height, agg_prefix_pk FROM programs WHERE id = ?";
        let files = self.connection.lock().query_row(query, [id], |row| {
            Ok(ProgramFiles {
                program: row.get(0)?,
                config: row.get(1)?,
                log_stacked_height: row.get(2)?,
                agg_prefix_pk: row.get(3)?,
            })
        });
        match files.optional()? {
            Some(files) if files.id() != id => Err(Kind::Input.because(
                "the program is damaged in the service's store; check the service's disk, remove the program, and register it again",
            )),
            files => Ok(files),
        }
    }

    /// Counts a load of a program, until it is [forgotten](Self::forget_load). On a full disk it counts none.
    pub fn begin_load(&self, id: &str) {
        let update = "INSERT INTO loads VALUES (?, 1) ON CONFLICT DO UPDATE SET begun = begun + 1";
        let mut loading = self.loading.lock();
        *loading = Some(id.to_owned());
        let _ = self.connection.lock().execute(update, [id]);
    }

    /// Says that the service has outlived the latest load, or is being stopped on purpose.
    pub fn forget_load(&self) {
        if let Some(id) = self.loading.lock().take() {
            let _ = (self.connection.lock()).execute("DELETE FROM loads WHERE program = ?", [id]);
        }
    }

    pub fn add_program(&self, files: &ProgramFiles) -> Result<()> {
        let values = params![
            files.id(),
            files.keys_id(),
            files.log_stacked_height,
            files.config,
            files.agg_prefix_pk,
            files.program
        ];
        self.connection
            .lock()
            .execute("INSERT INTO programs VALUES (?, ?, ?, ?, ?, ?)", values)?;
        Ok(())
    }

    /// The requests that have ended keep their proofs.
    pub fn remove_program(&self, id: &str) -> Result<()> {
        let connection = self.connection.lock();
        let query = "SELECT count(*) FROM requests WHERE state = 'queued' AND program = ?";
        let open: i64 = connection.query_row(query, [id], |row| row.get(0))?;
        if open > 0 {
            return Err(Kind::Conflict.because(format_args!(
                "{open} of the program's requests have not ended; wait for them, or cancel them"
            )));
        }
        connection.execute("DELETE FROM programs WHERE id = ?", [id])?;
        self.erase_deleted(&connection);
        Ok(())
    }
}
