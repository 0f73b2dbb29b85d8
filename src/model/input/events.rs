//! A batch's array of events. It is the bulk of its request, so it is split as it is first read.

use std::fmt;

use serde::de::{Deserializer, Error, MapAccess, SeqAccess, Visitor};

use super::{Field, Kind};
use crate::model::json::text::JsonText;
use crate::model::limits;

/// Each is still text. Past the limit, one more is kept and the rest are skipped.
#[derive(Clone)]
pub struct Events<'a>(pub Vec<JsonText<'a>>);

impl<'de: 'a, 'a> Kind<'de> for Events<'a> {
    const NAME: &'static str = "an array of events";

    fn field<D: Deserializer<'de>>(deserializer: D) -> Result<Field<Self>, D::Error> {
        deserializer.deserialize_any(Self(Vec::new()))
    }
}

macro_rules! wrong_kinds {
    ($($visit:ident($kind:ty)),*) => {$(
        fn $visit<E: Error>(self, _: $kind) -> Result<Field<Self>, E> {
            Ok(Self::wrong())
        }
    )*};
}

impl<'de: 'a, 'a> Visitor<'de> for Events<'a> {
    type Value = Field<Self>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> Result<Field<Self>, A::Error> {
        while let Some(event) = items.next_element()? {
            if self.0.len() <= limits::BATCH_EVENTS {
                self.0.push(event);
            }
        }
        Ok(Field::Value(self))
    }

    fn visit_unit<E: Error>(self) -> Result<Field<Self>, E> {
        Ok(Field::Null)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Field<Self>, A::Error> {
        while members.next_entry::<String, JsonText>()?.is_some() {}
        Ok(Self::wrong())
    }

    wrong_kinds!(visit_bool(bool), visit_i64(i64), visit_u64(u64), visit_f64(f64), visit_str(&str));
}
