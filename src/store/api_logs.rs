//! The API log. An organisation's rows lie together, so that a search reads only its own.

use std::ops::Range;

use rusqlite::params;

use super::sqlite::columns::Columns;
use super::{Db, Progress, Tx};
use crate::model::access::Tenant;
use crate::model::access::api_log::{ApiLog, LoggedCall, NOBODY};
use crate::model::access::organisation;
use crate::model::error::Result;
use crate::model::id::{ApiLogId, Key, OrganisationKey};
use crate::model::page::TimeRange;

const ROWS_OF_AN_ORGANISATION: i64 = 100_000;
const ROWS_OF_NOBODY: i64 = 10_000;

pub fn insert(tx: &Tx, organisation: OrganisationKey, call: &LoggedCall) -> Result<()> {
    let last =
        tx.value("SELECT max(number) FROM api_logs WHERE organisation = ?", [organisation])?;
    let number: i64 = last.unwrap_or(0) + 1;
    let id: ApiLogId = tx.new_id();
    tx.execute(
        "INSERT INTO api_logs (organisation, number, key, created_at, status_code, method, route, request_id,
             path, salt, duration_ms, client_id, acting_user_id, ip_address, error_message)
         VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        params![
            organisation,
            number,
            id.key,
            call.created_at,
            call.status_code,
            call.method,
            call.route,
            call.request_id,
            call.path,
            id.salt,
            call.duration_ms,
            call.client_id,
            call.acting_user_id,
            call.ip_address,
            call.error_message
        ],
    )?;
    let kept = if organisation == NOBODY { ROWS_OF_NOBODY } else { ROWS_OF_AN_ORGANISATION };
    let trim = "DELETE FROM api_logs WHERE organisation = ? AND number = ?";
    tx.execute(trim, (organisation, number - kept)).map(drop)
}

#[derive(Default)]
pub struct LogFilter {
    pub route: Option<String>,
    pub method: Option<String>,
    pub status_code: Option<i64>,
    pub request_id: Option<String>,
    pub times: TimeRange,
}

/// The newest of the rows that have matched so far, and how many have matched in all.
#[derive(Default)]
pub struct LogMatches {
    newest: Vec<LogMatch>,
    pub total: usize,
}

pub struct LogMatch {
    key: Key,
    tenant: Tenant,
    owner: OrganisationKey,
    number: i64,
}

impl LogMatches {
    fn keep(&mut self, count: usize) {
        self.newest.sort_by_key(|row| -row.key);
        self.newest.truncate(count);
    }

    /// Newest first.
    pub fn run(mut self, rows: Range<usize>) -> impl Iterator<Item = LogMatch> {
        self.keep(rows.end);
        self.newest.into_iter().skip(rows.start)
    }
}

/// Adds the tenant's matching rows. At least the newest `kept` stay in `matches`.
pub fn search(
    db: &Db,
    tenant: &Tenant,
    filter: &LogFilter,
    kept: usize,
    matches: &mut LogMatches,
) -> Result<()> {
    let sql = "
        SELECT key, number FROM api_logs
        WHERE organisation = ?1
          AND created_at BETWEEN ?2 AND ?3
          AND (?4 IS NULL OR status_code = ?4)
          AND (?5 IS NULL OR method = ?5)
          AND (?6 IS NULL OR request_id = ?6)
          AND (?7 IS NULL OR instr(route, ?7) OR instr(path, ?7))
        ORDER BY number DESC";
    let LogFilter { route, method, status_code, request_id, times } = filter;
    for owner in
        [tenant.key].into_iter().chain((tenant.id == organisation::DEFAULT).then_some(NOBODY))
    {
        let values =
            params![owner, times.first(), times.last(), status_code, method, request_id, route];
        let rows: Vec<(Key, i64)> = db.all(sql, values, |row| row.try_into())?;
        matches.total += rows.len();
        let newest = rows.into_iter().take(kept);
        let newest =
            newest.map(|(key, number)| LogMatch { key, tenant: tenant.clone(), owner, number });
        matches.newest.extend(newest);
    }
    if matches.newest.len() > 2 * kept {
        matches.keep(kept);
    }
    Ok(())
}

pub fn get(db: &Db, found: &LogMatch) -> Result<Option<ApiLog>> {
    let sql = "
        SELECT key, salt, request_id, route, path, method, status_code, duration_ms, client_id,
               acting_user_id, ip_address, error_message, created_at
        FROM api_logs WHERE organisation = ? AND number = ?";
    db.one(sql, (found.owner, found.number), |row| {
        let mut row = Columns::of(row);
        let id = row.id()?;
        let call = LoggedCall {
            request_id: row.take()?,
            route: row.take()?,
            path: row.take()?,
            method: row.take()?,
            status_code: row.take()?,
            duration_ms: row.take()?,
            client_id: row.take()?,
            acting_user_id: row.take()?,
            ip_address: row.take()?,
            error_message: row.take()?,
            created_at: row.take()?,
        };
        Ok(ApiLog { id, organisation_id: found.tenant.id.clone(), call })
    })
}

/// Whether the owner has a row with a key below `before`.
pub fn has_old_rows(db: &Db, owner: OrganisationKey, before: Key) -> Result<bool> {
    let sql = "SELECT key < ? FROM api_logs WHERE organisation = ? ORDER BY number LIMIT 1";
    Ok(db.value(sql, (before, owner))?.unwrap_or(false))
}

/// Removes some of an owner's rows with keys below `before`.
pub fn prune(tx: &Tx, owner: OrganisationKey, before: Key) -> Result<Progress> {
    let sql = "
        DELETE FROM api_logs
        WHERE organisation = ?1 AND key < ?2
          AND number < (SELECT min(number) + 200 FROM api_logs WHERE organisation = ?1)";
    Ok(Progress::done_if(tx.execute(sql, (owner, before))? == 0))
}
