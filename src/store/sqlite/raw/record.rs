//! A row's values, in SQLite's record format (<https://sqlite.org/fileformat2.html#record_format>).

use rusqlite::types::ValueRef;

use super::pages::varint;

/// None unless the values fill the record exactly, and each is of a kind that Hookwell stores.
pub(super) fn values(record: &[u8]) -> Option<Vec<ValueRef<'_>>> {
    let (mut at, mut values) = (0, Vec::new());
    let header_bytes = usize::try_from(varint(record, &mut at)?).ok()?;
    let (header, mut body) = record.split_at_checked(header_bytes)?;
    while at < header.len() {
        let kind = usize::try_from(varint(header, &mut at)?).ok()?;
        let length = match kind {
            0 | 8 | 9 => 0,
            1..=4 => kind,
            5 => 6,
            6 => 8,
            7 | 10 | 11 => return None,
            _ => (kind - 12) / 2,
        };
        let bytes = body.split_off(..length)?;
        values.push(match kind {
            0 => ValueRef::Null,
            1..=6 => ValueRef::Integer(integer(bytes)),
            8 | 9 => ValueRef::Integer(kind as i64 - 8),
            _ if kind.is_multiple_of(2) => ValueRef::Blob(bytes),
            _ => ValueRef::Text(str::from_utf8(bytes).ok()?.as_bytes()),
        });
    }
    body.is_empty().then_some(values)
}

fn integer(bytes: &[u8]) -> i64 {
    bytes[1..]
        .iter()
        .fold(i64::from(bytes[0].cast_signed()), |sum, byte| sum << 8 | i64::from(*byte))
}
