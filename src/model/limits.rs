//! Every fixed limit that a caller can meet. Each is the largest value allowed, and the manual states it.

use std::time::Duration;

// Events.
pub const DATA_BYTES: usize = 1 << 20;
pub const DATA_DEPTH: usize = 100;
pub const EVENT_TYPE_CHARS: usize = 128;
/// For idempotency keys and ordering keys.
pub const EVENT_KEY_CHARS: usize = 255;
pub const SCHEMA_VERSION_CHARS: usize = 64;
pub const EVENT_CHANNELS: usize = 10;
pub const EVENT_TAGS: usize = 5;
pub const CHANNEL_CHARS: usize = 128;
/// How far ahead `deliverAt` may be.
pub const DELAY_DAYS: u32 = 30;
/// A longer one loses some of its members.
pub const TRACESTATE_CHARS: usize = 512;
pub const BATCH_EVENTS: usize = 1000;
pub const BATCH_BYTES: usize = 16 << 20;
pub const BATCH_DELIVERIES: usize = 100_000;

// An OpenAPI file for the catalog.
pub const IMPORT_BYTES: usize = 16 << 20;
pub const IMPORT_TYPES: usize = 2000;
/// For one type's schema, with all that it refers to.
pub const IMPORT_SCHEMA_BYTES: usize = 1 << 20;
/// For the schemas and samples of all its types, each of which has its own copy of what it refers to.
pub const IMPORT_CATALOG_BYTES: usize = 64 << 20;
/// The keys and values that YAML aliases may stand for.
pub const IMPORT_ALIASED_VALUES: usize = 250_000;

// Requests.
/// For any body but an event or a batch.
pub const BODY_BYTES: usize = 256 << 10;
pub const BODY_TIME: Duration = Duration::from_secs(30);
/// For callers with kept-alive connections to be told that the server is stopping. Nobody waits meanwhile.
pub const TIME_TO_LEAVE_AT_A_STOP: Duration = Duration::from_secs(1);
/// Once a stopping server takes no more connections, for a request from its start. New callers wait meanwhile.
pub const TIME_TO_ARRIVE_AT_A_STOP: Duration = Duration::from_millis(500);
/// For names, and for ids that callers choose, such as `externalId`.
pub const NAME_CHARS: usize = 255;
pub const DESCRIPTION_CHARS: usize = 500;
pub const URL_CHARS: usize = 1024;
/// Of the answers that the Svix API keeps for repeated calls.
pub const REPEATABLE_ANSWER_BYTES: usize = 16 << 20;
/// How long the Svix API knows a call by its `Idempotency-Key`.
pub const TIME_TO_REPEAT_A_CALL: Duration = Duration::from_hours(12);
pub const PAGE_ROWS: i64 = 250;
pub const API_LOG_PAGE_ROWS: i64 = 100;
pub const API_LOG_PAGES: i64 = 1_000_000;
/// How far down the API log of all organisations a page can end.
pub const API_LOG_ROWS_ACROSS: usize = 100_000;
pub const EVENT_WAIT_SECONDS: i64 = 60;
pub const SEARCH_CHARS: usize = 1000;
/// In the search box.
pub const SEARCH_WORDS: usize = 20;
pub const SEARCH_MS: i64 = 2000;
pub const METRICS_DAYS: u32 = 366;

// A subscription.
pub const PATTERNS: usize = 200;
pub const SUBSCRIPTION_CHANNELS: usize = 100;
pub const FILTER_DEPTH: usize = 8;
pub const FILTER_PREDICATES: usize = 100;
pub const PROJECTED_FIELDS: usize = 200;
/// For a dotted path in a filter or a projection.
pub const PATH_CHARS: usize = 256;
pub const HEADERS: usize = 32;
pub const HEADER_NAME_CHARS: usize = 128;
pub const HEADER_VALUE_CHARS: usize = 4096;
/// For each text in `auth`.
pub const CREDENTIAL_CHARS: usize = 4096;
pub const ACCESS_TOKEN_BYTES: usize = 16 << 10;
/// For each field of `tls`.
pub const PEM_BYTES: usize = 32 << 10;
pub const TEMPLATE_BYTES: usize = 32 << 10;
pub const TEMPLATE_OUTPUT_BYTES: usize = 2 << 20;
pub const RETRIES: usize = 20;
/// For one delivery: the 429s with `Retry-After`, and faults of Hookwell's own, that spend no attempt.
pub const EXCUSED_ATTEMPTS: u32 = 20;
/// It has room for the most that Svix takes, 65,535 a second.
pub const RATE_PER_MINUTE: u32 = 4_000_000;
pub const TIMEOUT_SECONDS: u32 = 60;
pub const CONCURRENCY: u32 = 256;
pub const SECRET_CHARS: usize = 256;
/// Each one makes every request longer, and costs a pass over its body.
pub const SIGNING_SECRETS: usize = 5;
/// For both the delay before a new secret signs and the grace of the old one.
pub const ROTATION_SECONDS: u32 = 7 * 86_400;

// A pull.
pub const PULL_DELIVERIES: u32 = 1000;
/// Of an answer's bodies together. Any one body is smaller.
pub const PULL_BYTES: usize = 4 << 20;
pub const PULL_WAIT_SECONDS: u32 = 60;

// An organisation.
pub const ORGANISATION_ID_CHARS: usize = 128;
pub const SUBSCRIPTIONS: usize = 10_000;
pub const METADATA_KEYS: usize = 50;
pub const CONTACT_EMAILS: usize = 10;
/// For `limits.eventsPerMinute` and `limits.attemptsPerMinute`.
pub const OWN_RATE_PER_MINUTE: u32 = 1_000_000_000;
pub const OWN_STORAGE_BYTES: u64 = 1 << 50;
/// For `--retention` too.
pub const RETENTION_SECONDS: u64 = 100 * 366 * 86_400;
/// The memory that its subscriptions' patterns, filters, projections, templates, headers and credentials take.
pub const RULES_BYTES: usize = 64 << 20;
pub const UNREAD_ANSWER_BYTES: usize = 32 << 20;
pub const WAIT_FOR_A_TURN: Duration = Duration::from_secs(30);
pub const CLIENTS: usize = 10_000;
/// Of one value's JSON in the audit log.
pub const AUDIT_VALUE_CHARS: usize = 2000;
pub const KEYS_PER_CLIENT: usize = 100;
/// Of all its clients together.
pub const KEYS: usize = 50_000;
pub const PORTAL_LINK_SECONDS: u32 = 7 * 86_400;
/// Replays count as tests, here and below.
pub const TESTS_AT_ONCE: usize = 32;
pub const TESTS_AT_ONCE_ON_SERVER: usize = 128;

// Recovery.
/// An organisation may run one job for each of its subscriptions, and this many more.
pub const SPARE_RECOVERIES: usize = 100;
/// An organisation's older ones are forgotten before their time.
pub const ENDED_RECOVERIES: usize = 20_000;
pub const CHOSEN_SUBSCRIPTIONS: usize = 250;

// Branding.
/// As base64 in a form, it must fit in `BODY_BYTES`.
pub const LOGO_BYTES: usize = 128 << 10;
