-- Format 2, second part: these definitions replace those of the same names, and no row is touched.
-- So each may only add columns at the end, relax a constraint, or narrow an index in a way that keeps every older row.
--
-- A `routine` row is on the common path, where a commit only appends. SQLite's indexes leave it out,
-- and `index_blocks` and `idempotency_keys` catch up with it later. No row of format 1 is routine.

CREATE TABLE install (
    only_row          INTEGER PRIMARY KEY CHECK (only_row = 1),
    -- The secret that signs cursors, or in format 1 a constant. It is sealed with the master key, to recognise a wrong one.
    key_check         BLOB NOT NULL,
    -- A key is the steady microsecond of its making, or one more than the last key.
    -- Events, deliveries and attempts may have higher keys than this.
    last_key          INTEGER NOT NULL,
    -- Wall time less steady time, so that steady time can carry on after a restart.
    wall_lead_ms      INTEGER NOT NULL,
    -- The extremes of a key's millisecond less its row's wall time: they turn times into key ranges.
    least_key_lead_ms INTEGER NOT NULL,
    most_key_lead_ms  INTEGER NOT NULL,
    -- Deliveries and attempts up to this key are counted in `health` and `metrics`.
    counted_through   INTEGER NOT NULL,
    -- Events and deliveries up to this key are in `index_blocks` and `idempotency_keys`,
    indexed_through   INTEGER NOT NULL DEFAULT 0,
    -- except that those up to this key, which format 1 wrote, are not.
    format_1_through  INTEGER NOT NULL DEFAULT 0,
    -- Random, so that nobody can choose idempotency keys whose hashes collide.
    hash_seed         INTEGER NOT NULL DEFAULT 0,
    -- Random, and new each time that a copy goes into service. `hookwell.bookmark` holds it too.
    takeover          INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE organisations (
    key                   INTEGER PRIMARY KEY,
    id                    TEXT NOT NULL UNIQUE,
    name                  TEXT NOT NULL,
    allow_private_targets INTEGER NOT NULL,
    created_at            INTEGER NOT NULL,
    -- A deleted row stays, holding its id, until all that it owns is erased.
    deleted               INTEGER NOT NULL DEFAULT 0,
    status                TEXT NOT NULL DEFAULT 'active',
    -- Its limits. Null is none.
    events_per_minute     INTEGER,
    attempts_per_minute   INTEGER,
    subscriptions         INTEGER,
    storage_bytes         INTEGER,
    retention_seconds     INTEGER,
    -- These two are JSON.
    metadata              TEXT NOT NULL DEFAULT '{}',
    contact_emails        TEXT NOT NULL DEFAULT '[]',
    -- JSON: its uid in the Svix API, and whether it was made there.
    svix                  TEXT NOT NULL DEFAULT '{}',
    updated_at            INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE TABLE health (
    subscription         INTEGER PRIMARY KEY,
    -- The numbers of its deliveries in the states P, B, L and R, and in D. The first lacks the rows after
    -- `install.counted_through`: each delivery there is one more, and each routine attempt one fewer.
    waiting              INTEGER NOT NULL DEFAULT 0,
    dead                 INTEGER NOT NULL DEFAULT 0 CHECK (dead >= 0),
    last_success_at      INTEGER,
    last_failure_at      INTEGER,
    failing              INTEGER NOT NULL DEFAULT 0,
    -- Steady: when `trouble` needs another look.
    review_at            INTEGER,
    trouble              TEXT,
    -- No routine delivery with a lower key is pending.
    pending_from         INTEGER NOT NULL DEFAULT 0,
    -- The highest key of a routine delivery that has succeeded.
    last_routine_success INTEGER NOT NULL DEFAULT 0,
    -- A recovery has queued all that it missed, while disabled, before this key.
    recovered_before     INTEGER NOT NULL DEFAULT 0
) STRICT;

-- An event's first deliveries have the keys that follow its own, in the order of their subscriptions' keys.
CREATE TABLE events (
    key             INTEGER PRIMARY KEY,
    salt            INTEGER NOT NULL,
    organisation    INTEGER NOT NULL,
    -- Zero for a test, which is not routine.
    sequence        INTEGER NOT NULL,
    created_at      INTEGER NOT NULL,
    deliveries      INTEGER NOT NULL,
    type            TEXT NOT NULL,
    idempotency_key TEXT,
    ordering_key    TEXT,
    schema_version  TEXT,
    -- Only in rows of format 1. With neither this nor `packed`, the data has been erased.
    data            TEXT,
    routine         INTEGER NOT NULL DEFAULT 0,
    -- A JSON array of names.
    channels        TEXT,
    -- No delivery is due before the wall clock shows it.
    deliver_at      INTEGER,
    -- The publisher's `traceparent` and `tracestate`, with a space between.
    trace           TEXT,
    -- A JSON array of names.
    tags            TEXT,
    -- From the Svix API: a hash of the call's client and Idempotency-Key.
    request_hash    INTEGER,
    data_bytes      INTEGER,
    -- Of all that a request's body is made from.
    checksum        INTEGER,
    -- zstd of the data. Last, so that the other columns can be read without it.
    packed          BLOB
) STRICT;

CREATE INDEX events_by_sequence ON events (organisation, sequence, type) WHERE NOT routine;
CREATE UNIQUE INDEX events_by_idempotency_key ON events (organisation, idempotency_key)
    WHERE idempotency_key IS NOT NULL AND NOT routine;

-- A row keeps its size through its life, so that recording a result never splits a page.
CREATE TABLE deliveries (
    key            INTEGER PRIMARY KEY,
    salt           INTEGER NOT NULL,
    event          INTEGER NOT NULL,
    subscription   INTEGER NOT NULL,
    -- Waiting:  P pending, B blocked behind another of its ordering group, L delayed until its event's time, R retry scheduled.
    -- Finished: S succeeded, D dead letter, X dead letter since replayed, T failed test, C cancelled.
    state          TEXT NOT NULL,
    -- Steady: when it falls due while it waits; afterwards, when it finished.
    state_at       INTEGER NOT NULL,
    attempt_count  INTEGER NOT NULL,
    -- A hash of the event's type, to filter by it within an index.
    type_hash      INTEGER NOT NULL,
    -- A hash of the ordering key, while an ordered delivery waits.
    ordering_group INTEGER,
    -- Steady: the receiver's Retry-After or, before any attempt, the end of a delay.
    not_before     INTEGER,
    generation     INTEGER NOT NULL,
    replay_of      INTEGER,
    created_at     INTEGER NOT NULL,
    -- An unordered first delivery is routine while it is pending, and if its first attempt succeeds.
    -- Anything else that happens to it ends that for good.
    routine        INTEGER NOT NULL DEFAULT 0,
    -- Its own key until it has an attempt. Null in rows of format 1.
    last_attempt   INTEGER,
    -- Those of `attempt_count` that the schedule does not count.
    unspent_attempts INTEGER NOT NULL DEFAULT 0,
    -- Those of them that met a 429's wait or a fault of Hookwell's own, which are limited.
    excused_attempts INTEGER NOT NULL DEFAULT 0
) STRICT;

CREATE INDEX deliveries_pending ON deliveries (subscription, key, type_hash) WHERE NOT routine AND state = 'P';
CREATE INDEX deliveries_by_state ON deliveries (subscription, state, key, type_hash) WHERE NOT routine AND state <> 'P';
CREATE INDEX deliveries_by_event ON deliveries (event, subscription) WHERE NOT routine;

CREATE TABLE attempts (
    key                INTEGER PRIMARY KEY,
    delivery           INTEGER NOT NULL,
    -- The subscription. Null for a test, which stays out of the metrics.
    counts_for         INTEGER,
    number             INTEGER NOT NULL,
    started_at         INTEGER NOT NULL,
    duration_ms        INTEGER NOT NULL,
    -- It failed and made a dead letter.
    exhausted          INTEGER NOT NULL,
    status_code        INTEGER,
    -- Null if it succeeded.
    error              TEXT,
    -- The request is not stored: these and the event give it again.
    revision           INTEGER NOT NULL,
    -- A list of tagged signatures of any length. In rows of format 1, those of one key.
    signature          BLOB,
    -- Only in rows of format 1.
    previous_signature BLOB,
    body_hash          INTEGER NOT NULL,
    -- These two only in rows of format 1.
    response_headers   TEXT,
    response_body      TEXT,
    -- The one attempt of a routine delivery.
    routine            INTEGER NOT NULL DEFAULT 0,
    -- Null if no answer came.
    usual_answer       INTEGER,
    -- zstd of the answer, with the usual one as its dictionary. Null if they are the same.
    answer_difference  BLOB
) STRICT;

CREATE INDEX attempts_by_delivery ON attempts (delivery) WHERE NOT routine;
