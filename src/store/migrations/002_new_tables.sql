-- Format 2, first part: the tables that are new or gone. It takes time only for deliveries that wait in order.

-- The index of routine rows by owner: an organisation's events, or a subscription's deliveries.
-- A block holds a run of one owner's entries. The newest entries are only in memory.
CREATE TABLE index_blocks (
    key            INTEGER PRIMARY KEY,
    owner          INTEGER NOT NULL,
    -- An event's position is its sequence, and a delivery's is its key.
    first_position INTEGER NOT NULL,
    last_position  INTEGER NOT NULL,
    -- The event types in it, with spaces between.
    types          TEXT NOT NULL,
    -- Four bytes for each channel and tag of each entry's event: a hash of the name, and the entry's place in the block.
    marks          BLOB NOT NULL,
    -- For each entry, varints: the rise in position, the rise in key, and the number of its type.
    entries        BLOB NOT NULL
) STRICT;

CREATE INDEX index_blocks_by_owner ON index_blocks (owner, last_position, first_position, types);

-- The index of routine events by a hash of their organisation and idempotency key.
CREATE TABLE idempotency_keys (
    hash  INTEGER NOT NULL,
    event INTEGER NOT NULL,
    PRIMARY KEY (hash, event)
) STRICT, WITHOUT ROWID;

-- What stays of an event with an idempotency key that was pruned early, so that a repeat is still known. It holds no text.
CREATE TABLE receipts (
    key             INTEGER PRIMARY KEY,
    salt            INTEGER NOT NULL,
    organisation    INTEGER NOT NULL,
    sequence        INTEGER NOT NULL,
    created_at      INTEGER NOT NULL,
    deliveries      INTEGER NOT NULL,
    -- Two hashes of the idempotency key: that of the index, and another.
    key_hash        INTEGER NOT NULL,
    key_check       INTEGER NOT NULL,
    content_hash    INTEGER NOT NULL
) STRICT;

-- A receiver's usual answer. Attempts keep only how theirs differed from it.
CREATE TABLE answers (
    -- That of the first attempt that it served. It serves others for an hour.
    key          INTEGER PRIMARY KEY,
    subscription INTEGER NOT NULL,
    -- The delivery that first got it, whose data it may echo. Zero from the erasing of that data until the answer is replaced.
    delivery     INTEGER NOT NULL,
    -- zstd of the headers, a zero byte and the body.
    packed       BLOB NOT NULL
) STRICT;

CREATE INDEX answers_by_subscription ON answers (subscription);
CREATE INDEX answers_by_delivery ON answers (delivery);

-- The waiting deliveries of ordered subscriptions, in the order of their events.
CREATE TABLE ordered_deliveries (
    subscription   INTEGER NOT NULL,
    ordering_group INTEGER NOT NULL,
    -- The event's key or, if the delivery was delayed, a key taken when it fell due.
    event          INTEGER NOT NULL,
    delivery       INTEGER NOT NULL,
    was_delayed    INTEGER NOT NULL DEFAULT 0,
    PRIMARY KEY (subscription, ordering_group, event, delivery)
) STRICT, WITHOUT ROWID;

CREATE INDEX ordered_after_delay ON ordered_deliveries (delivery) WHERE was_delayed;

-- The deliveries in the state L, in the order in which they fall due.
CREATE TABLE delayed_deliveries (
    organisation   INTEGER NOT NULL,
    deliver_at     INTEGER NOT NULL,
    delivery       INTEGER NOT NULL,
    -- The group that it joins, if its subscription is ordered by then.
    ordering_group INTEGER NOT NULL,
    PRIMARY KEY (organisation, deliver_at, delivery)
) STRICT, WITHOUT ROWID;

INSERT INTO ordered_deliveries (subscription, ordering_group, event, delivery)
SELECT subscription, line, event, key FROM deliveries INDEXED BY deliveries_in_line WHERE line IS NOT NULL;

DROP INDEX deliveries_in_line;

-- Changes to many rows that are under way.
CREATE TABLE bulk_changes (
    key      INTEGER PRIMARY KEY,
    kind     TEXT NOT NULL,
    -- A subscription, or for 'erase' an organisation.
    subject  INTEGER NOT NULL,
    position INTEGER NOT NULL,
    UNIQUE (subject, kind)
) STRICT;

INSERT INTO bulk_changes (key, kind, subject, position)
SELECT key, CASE kind WHEN 'hasten' THEN 'retry now' WHEN 'hasten politely' THEN 'retry when allowed' ELSE kind END, subject, position
FROM chores;

DROP TABLE chores;
DROP TABLE event_types;

-- The server's retry schedule when it first read subscriptions of format 1. Those that had these delays follow the server.
CREATE TABLE upgrade (
    only_row       INTEGER PRIMARY KEY CHECK (only_row = 1),
    retry_schedule TEXT NOT NULL
) STRICT;

-- Alerts past an organisation's allowance. Each row goes out as one event, a minute after its key.
CREATE TABLE held_alerts (
    key              INTEGER PRIMARY KEY,
    organisation     INTEGER NOT NULL,
    type             TEXT NOT NULL,
    -- That of the first alert.
    data             TEXT NOT NULL,
    subscriptions    INTEGER NOT NULL,
    -- A JSON array of the first hundred.
    subscription_ids TEXT NOT NULL,
    dead_letters     INTEGER NOT NULL,
    UNIQUE (organisation, type)
) STRICT;

ALTER TABLE recoveries RENAME TO format_1_recoveries;

CREATE TABLE recoveries (
    key          INTEGER PRIMARY KEY,
    salt         INTEGER NOT NULL,
    -- Zero for a job across organisations.
    organisation INTEGER NOT NULL,
    -- Null for a job that covers several.
    subscription INTEGER,
    state        TEXT NOT NULL CHECK (state IN ('running', 'completed', 'cancelled')),
    created_at   INTEGER NOT NULL,
    -- It looks for missed events from this key on. Null if it looks for none.
    first_event  INTEGER,
    search       TEXT NOT NULL,
    -- While it runs, a JSON array of the subscriptions' keys, unless it covers one or all.
    chosen       TEXT
) STRICT;

INSERT INTO recoveries (key, salt, organisation, subscription, state, created_at, first_event, search)
SELECT r.key, r.salt, s.organisation, r.subscription, r.state, r.created_at, 0, r.search
FROM format_1_recoveries r JOIN subscriptions s ON s.key = r.subscription;

DROP TABLE format_1_recoveries;

CREATE INDEX recoveries_by_subscription ON recoveries (subscription, organisation);
CREATE INDEX recoveries_running ON recoveries (organisation, first_event) WHERE state = 'running';
CREATE INDEX recoveries_ended ON recoveries (organisation) WHERE state <> 'running';

-- The bytes that each organisation holds: the sum of these entries, and of the history that is newer than the last.
CREATE TABLE usage_log (
    number INTEGER PRIMARY KEY,
    -- An `Entry` of `store/usage/ledger.rs`, in postcard's encoding.
    entry  BLOB NOT NULL
) STRICT;

-- The revisions that an attempt was made with, up to `install.counted_through`. Those of format 1 are left out.
CREATE TABLE used_revisions (
    key INTEGER PRIMARY KEY
) STRICT;

-- The operator's branding, as JSON. There is one row, or none.
CREATE TABLE branding (
    key    INTEGER PRIMARY KEY CHECK (key = 1),
    fields TEXT NOT NULL
) STRICT;

-- For mail: each subscription's newest alert, and its newest `disabled` alert or 0. They are keys, so they rise with time.
CREATE TABLE mail_alerts (
    subscription     INTEGER PRIMARY KEY,
    organisation     INTEGER NOT NULL,
    newest           INTEGER NOT NULL,
    newest_disabling INTEGER NOT NULL
) STRICT;

CREATE INDEX mail_alerts_by_organisation ON mail_alerts (organisation, newest);

CREATE TABLE mailings (
    organisation INTEGER PRIMARY KEY,
    -- Null while its contacts have heard of every alert.
    due_at       INTEGER,
    -- JSON: how far each contact has heard, and when the next message may go.
    progress     TEXT NOT NULL
) STRICT;

CREATE INDEX mailings_due ON mailings (due_at) WHERE due_at IS NOT NULL;

-- JSON: who a portal link is for.
ALTER TABLE sign_ins ADD COLUMN user TEXT;

-- Who changed what. Its rows last a year.
CREATE TABLE audit_log (
    key          INTEGER PRIMARY KEY,
    salt         INTEGER NOT NULL,
    organisation INTEGER NOT NULL,
    created_at   INTEGER NOT NULL,
    -- JSON, as is `changes`.
    actor        TEXT NOT NULL,
    action       TEXT NOT NULL,
    target_id    TEXT,
    target_name  TEXT,
    ip_address   TEXT,
    changes      TEXT NOT NULL
) STRICT;

CREATE INDEX audit_log_by_organisation ON audit_log (organisation);
CREATE INDEX audit_log_by_action ON audit_log (organisation, action);
CREATE INDEX audit_log_by_target ON audit_log (target_id);

-- Erased events whose deliveries are still to be cancelled and cleared of answers.
CREATE TABLE erasures (
    event    INTEGER PRIMARY KEY,
    -- The last delivery that has been.
    position INTEGER NOT NULL
) STRICT;

-- Alerts that repeat something erased: those with keys from `since` to `key`, in the organisation and in `system`.
CREATE TABLE alerts_to_erase (
    key          INTEGER PRIMARY KEY,
    organisation INTEGER NOT NULL,
    since        INTEGER NOT NULL,
    -- A hash of the error that they quote, or of the id of the organisation that they are about.
    mark         INTEGER NOT NULL
) STRICT;

-- Where the files may still hold erased bytes.
CREATE TABLE scrubbing (
    what     TEXT PRIMARY KEY,
    -- For 'log', a key taken at the last erasing write. For 'old pages', the last of those that format 1 may have written.
    position INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

INSERT INTO scrubbing (what, position) SELECT 'old pages', page_count FROM pragma_page_count, install;

-- JSON: how a portal visit looks, and where it leads back to.
ALTER TABLE sign_ins ADD COLUMN visit TEXT;
-- Ended before its time. The row is kept, so that its visitor can be sent back.
ALTER TABLE sign_ins ADD COLUMN has_ended INTEGER;
