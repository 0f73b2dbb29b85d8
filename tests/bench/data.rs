//! What is sent. No two events have the same values, so compression gains no more than it would on real ones.

use std::io::Write;
use std::ops::Range;
use std::sync::LazyLock;
use std::time::Instant;

use data_encoding::HEXLOWER;
use fastrand::Rng;

use crate::shape::Shape;

pub const TYPE: &str = "order.placed";
/// See `Shape::side_events`.
pub const SIDE_TYPE: &str = "stock.moved";

/// About 5 KB, as a web framework shows when it fails.
pub static ERROR_PAGE: LazyLock<String> = LazyLock::new(|| {
    let mut random = Rng::with_seed(1);
    let mut page =
        "<!doctype html><html><head><title>Something went wrong</title></head><body><ol>"
            .to_owned();
    while page.len() < 5000 {
        let (name, line) = (random.u32(..), random.u16(..900));
        page += &format!(
            r#"<li class="frame">at <code>handle_{name:x}</code> in app/handlers.py, line {line}</li>"#
        );
    }
    page + "</ol></body></html>"
});

/// The time that events carry.
pub fn now_us() -> u64 {
    static EPOCH: LazyLock<Instant> = LazyLock::new(Instant::now);
    EPOCH.elapsed().as_micros() as u64
}

/// The body of one publish call.
pub fn write_body(
    body: &mut Vec<u8>,
    shape: &Shape,
    numbers: Range<u64>,
    organisations: &[String],
) {
    let (opening, closing) = if shape.batch > 1 { (r#"{"events":["#, "]}") } else { ("", "") };
    let mut random = Rng::new();
    let (type_field, key_field) =
        if shape.as_messages { ("eventType", "eventId") } else { ("type", "idempotencyKey") };
    body.clear();
    body.extend_from_slice(opening.as_bytes());
    for number in numbers {
        if shape.side_events && number.is_multiple_of(10) {
            write!(body, r#"{{"type":"{SIDE_TYPE}","data":{{"left":{}}}}},"#, random.u16(..))
                .unwrap();
        }
        write!(body, r#"{{"{type_field}":"{TYPE}","#).unwrap();
        if shape.mixed_batches {
            write!(
                body,
                r#""organisationId":"{}","#,
                organisations[number as usize % organisations.len()]
            )
            .unwrap();
        }
        if shape.idempotency_keys {
            write!(body, r#""{key_field}":"{:032x}","#, random.u128(..)).unwrap();
        }
        if shape.ordering_keys > 0 {
            write!(body, r#""orderingKey":"key-{}","#, random.u64(..shape.ordering_keys)).unwrap();
        }
        if shape.channels > 0 {
            let channel = random.u64(..shape.channels);
            write!(body, r#""channels":["project-{channel}"],"tags":["order-{number}"],"#).unwrap();
        }
        if let Some(time) = shape.deliver_at {
            write!(body, r#""deliverAt":"{time}","#).unwrap();
        }
        let end = body.len() + shape.data_bytes[number as usize % shape.data_bytes.len()];
        match shape.blocked {
            true => write!(body, r#""orderingKey":"blocked","data":{{"#),
            false => write!(body, r#""data":{{"number":{number},"sent":{},"#, now_us()),
        }
        .unwrap();
        write_order(body, end, &mut random);
        body.extend_from_slice(b"}},");
    }
    body.pop();
    body.extend_from_slice(closing.as_bytes());
}

/// An order's members, with as many items as bring the body nearest to `end` bytes.
fn write_order(body: &mut Vec<u8>, end: usize, random: &mut Rng) {
    const HALF_AN_ITEM: usize = 55;
    write!(
        body,
        r#""status":"paid","total":{},"customer":{{"country":"GB","id":"cus_"#,
        random.u32(..1 << 20)
    )
    .unwrap();
    write_token(body, random);
    body.extend_from_slice(br#""},"items":["#);
    while body.len() + HALF_AN_ITEM < end {
        body.extend_from_slice(br#"{"sku":""#);
        write_token(body, random);
        body.extend_from_slice(br#"","description":"Part "#);
        write_token(body, random);
        write!(
            body,
            r#" in a gift box","price":{},"taxed":{}}},"#,
            random.u32(..1 << 20),
            random.bool()
        )
        .unwrap();
    }
    body.pop_if(|last| *last == b',');
    body.push(b']');
}

fn write_token(body: &mut Vec<u8>, random: &mut Rng) {
    let mut token = [0; 16];
    HEXLOWER.encode_mut(&random.u64(..).to_ne_bytes(), &mut token);
    body.extend_from_slice(&token);
}
