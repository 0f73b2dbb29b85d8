//! Input: a database file. Its last byte, if odd, makes the bytes after the first three pages its write-ahead log instead.
//! Whatever they hold, reading ends without a panic, and gives no more rows than the pages have room for.

#![no_main]

use std::convert::Infallible;

use hookwell::store::raw::{Image, Row, Trees};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let has_log = input.last().is_some_and(|byte| byte % 2 == 1);
    let (database, log) =
        input.split_at(if has_log { input.len().min(3 * 4096) } else { input.len() });
    let dir = tempfile::tempdir().unwrap();
    let path = dir.path().join("hookwell.db");
    std::fs::write(&path, database).unwrap();
    std::fs::write(path.with_extension("db-wal"), log).unwrap();

    let image = Image::open(&path).unwrap();
    let mut trees = Trees::new(&image);
    for root in 0..8 {
        let mut rows = 0;
        let mut visit = |row: Option<Row>| {
            rows += usize::from(row.is_some());
            Ok::<_, Infallible>(row.is_some_and(|row| row.values.len() % 2 == 0))
        };
        let Ok(()) =
            if root == 0 { trees.strays(true, &mut visit) } else { trees.walk(root, &mut visit) };
        assert!(rows <= input.len() / 2);
    }
    trees.pages_not_taken();
});
