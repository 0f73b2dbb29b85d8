//! Input: a cursor, an iterator of Svix's API, an id or a time. Whatever is accepted must be read back from its own text.

#![no_main]

use hookwell::model::id::EventId;
use hookwell::model::page::Cursor;
use hookwell::model::time::Timestamp;
use hookwell::service::svix::attempts::{attempt_id, read_attempt_id};
use hookwell::service::svix::listing::Position;

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Ok(cursor) = input.parse::<Cursor>() {
        assert!(cursor.0 >= 0 && cursor.to_string().eq_ignore_ascii_case(input.trim()));
    }
    if let Ok(position) = input.parse::<Position>() {
        assert!(position.0 >= 0);
        assert_eq!(position.to_string().parse::<Position>().ok(), Some(position));
    }
    if let Some((delivery, number)) = read_attempt_id(input) {
        assert!(read_attempt_id(&attempt_id(delivery, number)) == Some((delivery, number)));
    }
    if let Ok(id) = input.parse::<EventId>() {
        assert!(id.to_string().eq_ignore_ascii_case(input.trim()));
    }
    if let (Ok(start), Ok(end)) = (Timestamp::parse_start(input), Timestamp::parse_end(input)) {
        assert!(start <= end);
        assert_eq!(Timestamp::parse_start(&start.to_string()), Ok(start));
    }
});
