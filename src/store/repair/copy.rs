//! Copies each row that can be read and has the shape of its table, and notes where rows are missing.
//!
//! The definitions are Hookwell's own. The damaged file only says where each table starts, so other programs' tables are left behind.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Result, ensure};
use rusqlite::types::{Type, ValueRef};
use rusqlite::{Connection, params_from_iter};

use crate::model::error;
use crate::model::id::Key;
use crate::store::Db;
use crate::store::sqlite::install;
use crate::store::sqlite::migrations::{self, APPLICATION_ID, CURRENT};
use crate::store::sqlite::raw::{Image, Row, Trees};

/// These are built again, or else do not outlast a restore either.
const LEFT_BEHIND: [&str; 9] = [
    "delayed_deliveries",
    "event_types",
    "idempotency_keys",
    "index_blocks",
    "limited_starts",
    "scrubbing",
    "sign_ins",
    "usage_log",
    "used_revisions",
];

/// What is left of a deleted row must not open anything.
const GRANT_ACCESS: [&str; 2] = ["clients", "client_keys"];

/// Indexes that tell of rows that are lost, each with the temporary table of `value` and `key` that it is copied to.
const WITNESSES: [(&str, &str); 5] = [
    ("sqlite_autoindex_organisations_1", "known_organisations"),
    ("subscriptions_by_organisation", "known_subscriptions"),
    ("clients_by_organisation", "known_clients"),
    ("client_keys_by_client", "known_client_keys"),
    ("sqlite_autoindex_catalog_1", "known_types"),
];

/// The shortest event takes over 40 bytes.
const MOST_EVENTS_A_PAGE: i64 = 100;

/// By table, the keys among which rows may be missing. A table that was read whole has no entry.
type Missing = BTreeMap<String, Vec<Range<Key>>>;

pub(super) struct Copied {
    pub holes: Missing,
    pub has_damaged_log: bool,
    /// The pages that gave no rows cannot have held more.
    pub most_events_lost: i64,
}

/// The damaged file's own list of its tables and indexes: the root page and the definition of each.
type Schema = BTreeMap<String, (u32, String)>;

/// Leaves the copy in today's format. `bookmark` is a key that the database once held.
pub(super) fn all(
    image: &Image,
    source: &Path,
    bookmark: Option<Key>,
    connection: &Connection,
) -> Result<Copied> {
    let (db, mut trees) = (Db::bare(connection), Trees::new(image));
    let header =
        image.header().filter(|header| header.application_id.cast_signed() == APPLICATION_ID);
    let stated = header.map(|header| header.user_version as usize);
    stated.map_or(Ok(()), |version| migrations::refuse_newer(version, source))?;
    let schema = read_schema(&mut trees)?;
    let formats = (1..=CURRENT).map(format).collect::<Result<Vec<_>>>()?;
    let likeness = |version: &usize| {
        let is_same =
            |table: &&Table| schema.get(&table.name).is_some_and(|(_, sql)| *sql == table.sql);
        (formats[version - 1].iter().filter(is_same).count(), stated == Some(*version))
    };
    let version = (1..=CURRENT).max_by_key(likeness).unwrap_or(CURRENT);
    migrations::run(connection, 0..version)?;

    // A row keeps the columns that its table had when it was written.
    let was_written = |table: &Table, columns: usize| {
        let mut earlier = formats[..version].iter().flatten();
        columns == table.columns.len()
            || earlier.any(|old| old.name == table.name && old.columns.len() == columns)
    };
    let take = |table: &Table, row: &Row| -> error::Result<bool> {
        Ok(was_written(table, row.values.len()) && table.fits(row) && table.insert(&db, row)?)
    };
    let tables = Vec::from_iter(
        formats[version - 1].iter().filter(|table| !LEFT_BEHIND.contains(&&*table.name)),
    );
    let mut holes = BTreeMap::new();
    for table in &tables {
        let found = walk(&mut trees, root(&schema, &table.name), |row| take(table, row))?;
        holes.extend((!found.is_empty()).then(|| (table.name.clone(), found)));
    }
    // A frame that is lost from the log can leave any table with an older page, which hides newer ones.
    let has_damaged_log = image.has_damaged_log() || lost_end(&db, &holes, bookmark)?.is_some();
    let lacking = Vec::from_iter(
        tables.iter().filter(|table| has_damaged_log || holes.contains_key(&table.name)),
    );
    if !lacking.is_empty() {
        // A few tables have the same shape. Each gets the row, and later finds out whether it has its owner.
        trees.strays::<error::Error>(has_damaged_log, &mut |row| {
            let Some(row) = row else { return Ok(false) };
            lacking.iter().try_fold(false, |is_taken, table| Ok(take(table, &row)? || is_taken))
        })?;
    }
    // The file itself may have had some of what the log has lost.
    if let Some(keys) = lost_end(&db, &holes, bookmark)? {
        holes.entry("events".into()).or_default().push(keys);
    }
    for (index, table) in WITNESSES {
        connection.execute_batch(&format!(
            "CREATE TEMP TABLE {table} (value, key INTEGER PRIMARY KEY)"
        ))?;
        let sql = format!("INSERT OR IGNORE INTO {table} (value, key) VALUES (?, ?)");
        walk(&mut trees, root(&schema, index), |row| match row.values {
            [value, ValueRef::Integer(key)] => Ok(db.execute(&sql, (value, key))? == 1),
            _ => Ok(false),
        })?;
    }
    let has_any = "SELECT 1 FROM organisations UNION ALL SELECT 1 FROM subscriptions UNION ALL SELECT 1 FROM events";
    ensure!(
        db.value::<bool>(has_any, [])?.is_some(),
        "{} holds no organisation, subscription or event that can be read: restore a backup",
        source.display()
    );
    migrations::run(connection, version..CURRENT)?;
    Ok(Copied {
        holes,
        has_damaged_log,
        most_events_lost: MOST_EVENTS_A_PAGE * trees.pages_not_taken() as i64,
    })
}

/// The keys of the last commits, if they are gone. Once the log and its index are deleted, only the bookmark tells.
fn lost_end(db: &Db, holes: &Missing, bookmark: Option<Key>) -> error::Result<Option<Range<Key>>> {
    let has_install = db.value::<bool>("SELECT 1 FROM install", [])?.is_some();
    let Some(bookmark) = bookmark.filter(|_| has_install) else { return Ok(None) };
    let mut known =
        ["events", "deliveries"].into_iter().filter_map(|table| holes.get(table)).flatten();
    let reached = install::last_key(db)?;
    let is_lost = reached < bookmark && !known.any(|hole| hole.contains(&bookmark));
    Ok(is_lost.then_some(reached..Key::MAX))
}

fn read_schema(trees: &mut Trees) -> error::Result<Schema> {
    let mut schema = Schema::new();
    let mut take = |row: &Row| {
        let [ValueRef::Text(b"table" | b"index"), name, _, ValueRef::Integer(root), sql] =
            row.values
        else {
            return false;
        };
        let [name, sql] = [name, sql].map(|text| text.as_str().unwrap_or_default().to_owned());
        schema.entry(name).or_insert((*root as u32, sql));
        true
    };
    if !walk(trees, Some(1), |row| Ok(take(row)))?.is_empty() {
        trees.strays::<error::Error>(false, &mut |row| Ok(row.is_some_and(|row| take(&row))))?;
    }
    Ok(schema)
}

/// None if it is lost, or if another has the same one.
fn root(schema: &Schema, name: &str) -> Option<u32> {
    let (root, _) = schema.get(name)?;
    (schema.values().filter(|(other, _)| other == root).count() == 1).then_some(*root)
}

/// Gives the holes.
fn walk(
    trees: &mut Trees,
    root: Option<u32>,
    mut take: impl FnMut(&Row) -> error::Result<bool>,
) -> error::Result<Vec<Range<Key>>> {
    let (mut holes, mut next, mut is_in_a_hole) = (Vec::new(), 0, root.is_none());
    if let Some(root) = root {
        trees.walk::<error::Error>(root, &mut |row| {
            let is_taken = row.as_ref().map_or(Ok(false), &mut take)?;
            if let Some(key) = row.filter(|_| is_taken).and_then(|row| row.rowid) {
                holes.extend(
                    std::mem::take(&mut is_in_a_hole).then_some(next.min(key)..next.max(key)),
                );
                next = key.saturating_add(1);
            }
            is_in_a_hole |= !is_taken;
            Ok(is_taken)
        })?;
    }
    holes.extend(is_in_a_hole.then_some(next..Key::MAX));
    Ok(holes)
}

struct Table {
    name: String,
    sql: String,
    has_rowid: bool,
    /// In the order in which a row stores them.
    columns: Vec<Column>,
    /// For each number of columns, less one.
    inserts: Vec<String>,
}

struct Column {
    name: String,
    kind: Type,
    may_be_null: bool,
    /// A row stores a null in its place.
    is_rowid: bool,
}

/// The tables of a format.
fn format(version: usize) -> Result<Vec<Table>> {
    let model = Connection::open_in_memory()?;
    migrations::run(&model, 0..version)?;
    let db = Db::bare(&model);
    let sql = "SELECT name, sql, NOT wr FROM sqlite_schema JOIN pragma_table_list USING (name)";
    let tables = db.all(sql, [], |row| <(String, String, bool)>::try_from(row))?;
    let tables = tables.into_iter().map(|(name, sql, has_rowid)| {
        let columns = "SELECT name, type, NOT \"notnull\", ?2 AND pk AND type = 'INTEGER' FROM pragma_table_info(?1)
                       ORDER BY iif(?2 OR NOT pk, 1000 + cid, pk)";
        let columns = db.all(columns, (&name, has_rowid), |row| {
            let (name, kind, may_be_null, is_rowid): (String, String, bool, bool) = row.try_into()?;
            let kind = match kind.as_str() {
                "INTEGER" => Type::Integer,
                "TEXT" => Type::Text,
                _ => Type::Blob,
            };
            Ok(Column { name, kind, may_be_null, is_rowid })
        })?;
        let insert = |count: usize| {
            let names = Vec::from_iter(columns[..count].iter().map(|column| column.name.as_str()));
            format!("INSERT OR IGNORE INTO {name} ({}) VALUES ({})", names.join(", "), vec!["?"; count].join(", "))
        };
        let inserts = (1..=columns.len()).map(insert).collect();
        Ok(Table { name, sql, has_rowid, columns, inserts })
    });
    tables.collect()
}

impl Table {
    fn fits(&self, row: &Row) -> bool {
        let fits = |(column, value): (&Column, &ValueRef)| match value.data_type() {
            Type::Null => column.may_be_null || column.is_rowid,
            kind => kind == column.kind && !column.is_rowid,
        };
        row.rowid.is_some() == self.has_rowid
            && row.values.len() <= self.columns.len()
            && self.columns.iter().zip(row.values).all(fits)
            && (row.is_live || !GRANT_ACCESS.contains(&&*self.name))
    }

    /// False if the row breaks a constraint, or has the key of another.
    fn insert(&self, db: &Db, row: &Row) -> error::Result<bool> {
        let values = self.columns.iter().zip(row.values).map(|(column, value)| {
            row.rowid.filter(|_| column.is_rowid).map_or(*value, ValueRef::Integer)
        });
        Ok(db.execute(&self.inserts[row.values.len() - 1], params_from_iter(values))? == 1)
    }
}
