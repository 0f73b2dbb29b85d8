//! Reading a request so that every wrong field is reported at once.

mod declare;
mod events;

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::de::value::MapDeserializer;
use serde::de::{Deserialize, Deserializer};
use serde_json::value::{RawValue, Value};
use url::form_urlencoded;

use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::event_type;
use crate::model::json::data;
use crate::model::json::text::JsonText;
use crate::model::limits;
pub(crate) use declare::{one_of_the_words, request_body, request_query};
pub use events::Events;

/// A refusal stays small, whatever was sent.
const MAX_PROBLEMS: usize = 1000;
const MAX_NAME_CHARS: usize = 100;

/// One field of a request. A value of the wrong kind does not stop the others being read.
#[derive(Clone, Debug, Default, derive_more::From)]
pub enum Field<T> {
    #[default]
    Absent,
    Null,
    #[from]
    Value(T),
    Wrong(String),
}

/// A field that replies have. It is ignored, so that a reply can be edited and sent back.
pub type ReadOnly = Field<Box<RawValue>>;

/// A type that a field may have, with its name for people.
pub trait Kind<'a>: Sized {
    const NAME: &'static str;

    fn field<D: Deserializer<'a>>(deserializer: D) -> Result<Field<Self>, D::Error>;

    fn wrong() -> Field<Self> {
        Field::Wrong(format!("must be {}", Self::NAME))
    }
}

/// Takes the text first, so that a value of another kind fails only its own field.
fn from_text<'a, T: Kind<'a>, D: Deserializer<'a>>(
    deserializer: D,
    read: impl FnOnce(JsonText<'a>) -> Option<T>,
) -> Result<Field<T>, D::Error> {
    let raw = JsonText::deserialize(deserializer)?;
    Ok(if raw.get() == "null" {
        Field::Null
    } else {
        read(raw).map_or_else(T::wrong, Field::Value)
    })
}

macro_rules! kinds {
    ($($kind:ty => $name:literal,)*) => {
        $(impl<'a> Kind<'a> for $kind {
            const NAME: &'static str = $name;

            fn field<D: Deserializer<'a>>(deserializer: D) -> Result<Field<Self>, D::Error> {
                from_text(deserializer, |raw| serde_json::from_str(raw.get()).ok())
            }
        })*
    };
}

kinds! {
    String => "a string",
    bool => "true or false",
    i64 => "a whole number",
    Vec<String> => "an array of strings",
    Vec<i64> => "an array of whole numbers",
    BTreeMap<String, String> => "an object whose values are strings",
    Box<RawValue> => "JSON",
}

impl<'de: 'a, 'a> Kind<'de> for JsonText<'a> {
    const NAME: &'static str = "JSON";

    fn field<D: Deserializer<'de>>(deserializer: D) -> Result<Field<Self>, D::Error> {
        from_text(deserializer, Some)
    }
}

/// An object with fields of its own.
impl<'a, T: Deserialize<'a>> Kind<'a> for Input<T> {
    const NAME: &'static str = "an object that gives each field once";

    fn field<D: Deserializer<'a>>(deserializer: D) -> Result<Field<Self>, D::Error> {
        from_text(deserializer, |raw| Self::from_json(raw.get()).ok())
    }
}

impl<'de, T: Kind<'de>> Deserialize<'de> for Field<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        T::field(deserializer)
    }
}

impl<T> Field<T> {
    pub fn is_absent(&self) -> bool {
        matches!(self, Self::Absent)
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Field<U> {
        self.check(|value| Ok(change(value)))
    }

    /// Applies a rule to the value, if there is one.
    pub fn check<U>(self, rule: impl FnOnce(T) -> Result<U, String>) -> Field<U> {
        match self {
            Self::Absent => Field::Absent,
            Self::Null => Field::Null,
            Self::Value(value) => rule(value).map_or_else(Field::Wrong, Field::Value),
            Self::Wrong(problem) => Field::Wrong(problem),
        }
    }
}

impl Field<String> {
    /// Text whose length, in characters, is in the range.
    pub fn length(self, range: RangeInclusive<usize>) -> Self {
        self.check(|text| match (range.contains(&text.chars().count()), range.into_inner()) {
            (true, _) => Ok(text),
            (false, (0, most)) => Err(format!("must be at most {most} characters")),
            (false, (least, most)) => Err(format!("must be {least} to {most} characters")),
        })
    }

    /// A name that people read, so it cannot be blank.
    pub fn name(self) -> Self {
        self.length(1..=limits::NAME_CHARS).check(|text| {
            if text.trim().is_empty() { Err("must not be blank".into()) } else { Ok(text) }
        })
    }

    pub fn event_type(self) -> Self {
        self.check(|name| event_type::check(&name).map(|()| name))
    }

    /// One of a few words.
    pub fn one_of<T: Copy>(self, choices: &[(&str, T)]) -> Field<T> {
        self.check(|text| choose(&text, choices))
    }
}

impl Field<Box<RawValue>> {
    /// An object that an event could have as its data.
    pub fn event_data(self) -> Self {
        self.check(|raw| data::check(raw.get()).map(|()| raw))
    }
}

impl Field<i64> {
    pub fn seconds(self, range: RangeInclusive<u32>) -> Field<Duration> {
        self.within(range).map(|seconds| Duration::from_secs(seconds.into()))
    }

    pub fn within<N: TryFrom<i64> + PartialOrd + Display>(
        self,
        range: RangeInclusive<N>,
    ) -> Field<N> {
        self.check(|number| {
            (N::try_from(number).ok().filter(|number| range.contains(number)))
                .ok_or_else(|| format!("must be from {} to {}", range.start(), range.end()))
        })
    }
}

pub fn choose<T: Copy>(text: &str, choices: &[(&str, T)]) -> Result<T, String> {
    let chosen = choices.iter().find(|(word, _)| *word == text);
    chosen.map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
        format!("must be one of: {}", words.join(", "))
    })
}

/// A request's fields, with what was already found wrong while reading them.
#[derive(Clone, Default)]
pub struct Input<T> {
    pub fields: T,
    pub problems: Problems,
}

impl<T> From<T> for Input<T> {
    fn from(fields: T) -> Self {
        Self { fields, problems: Problems::default() }
    }
}

impl<'a, T: Deserialize<'a>> Input<T> {
    /// Reads a body as a JSON object. An empty body is an empty object.
    pub fn from_body(body: &'a [u8]) -> Result<Self> {
        let unreadable = |cause| Error::new(ErrorKind::Validation, format!("The body {cause}."));
        let text =
            str::from_utf8(body).map_err(|error| unreadable(format!("is not UTF-8: {error}")))?;
        let text = text.trim_start_matches('\u{feff}');
        Self::from_json(if text.trim_start().is_empty() { "{}" } else { text }).map_err(unreadable)
    }

    pub fn from_json(text: &'a str) -> Result<Self, String> {
        if !text.trim_start().starts_with('{') {
            return Err("must be a JSON object".into());
        }
        let mut problems = Problems::default();
        let mut json = serde_json::Deserializer::from_str(text);
        let fields = serde_ignored::deserialize(&mut json, |name| problems.unknown(&name));
        let fields = fields.and_then(|fields| json.end().map(|()| fields));
        let fields = fields.map_err(|error| format!("is not valid JSON: {error}"))?;
        Ok(Self { fields, problems })
    }

    pub fn from_query(query: &'a str) -> Result<Self> {
        let mut problems = Problems::default();
        let pairs = form_urlencoded::parse(query.as_bytes());
        let pairs = MapDeserializer::new(pairs.map(|(name, text)| (name, Value::from(text))));
        match serde_ignored::deserialize(pairs, |name| problems.unknown(&name)) {
            Ok(fields) => Ok(Self { fields, problems }),
            Err(_) => Err(Error::invalid("query", "must give each parameter once")),
        }
    }
}

/// What is wrong with each field so far.
#[derive(Clone, Default)]
pub struct Problems(BTreeMap<String, String>);

impl Problems {
    pub fn add(&mut self, name: &str, problem: impl Into<String>) {
        if self.0.len() < MAX_PROBLEMS {
            let name = name.chars().take(MAX_NAME_CHARS).collect();
            self.0.entry(name).or_insert_with(|| problem.into());
        }
    }

    fn unknown(&mut self, name: &serde_ignored::Path) {
        self.add(&name.to_string(), "is not a known field");
    }

    /// Takes over the problems of a part of the request.
    pub fn nest(&mut self, part: impl Fn() -> String, inner: Self) {
        for (name, problem) in inner.0 {
            self.add(&format!("{}.{name}", part()), problem);
        }
    }

    pub fn check<T>(&mut self, name: &str, checked: Result<T, String>) -> Option<T> {
        checked.map_err(|problem| self.add(name, problem)).ok()
    }

    /// Takes over the wrong fields that an error names. Any other kind of error is passed on.
    pub fn absorb<T>(&mut self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(Error { kind: ErrorKind::Validation, details, .. }) if !details.is_empty() => {
                details.into_iter().for_each(|(name, problem)| self.add(&name, problem));
                Ok(None)
            }
            other => other.map(Some),
        }
    }

    pub fn optional<T>(&mut self, name: &str, field: Field<T>) -> Option<T> {
        match field {
            Field::Absent | Field::Null => None,
            Field::Value(value) => Some(value),
            Field::Wrong(problem) => self.check(name, Err(problem)),
        }
    }

    pub fn required<T>(&mut self, name: &str, field: Field<T>) -> Option<T> {
        match field {
            Field::Absent | Field::Null => self.check(name, Err("is required".into())),
            given => self.optional(name, given),
        }
    }

    /// Edits a value that must always be there.
    pub fn replace<T>(&mut self, name: &str, field: Field<T>, value: &mut T) {
        if !field.is_absent()
            && let Some(given) = self.required(name, field)
        {
            *value = given;
        }
    }

    /// Edits a value that `null` sets back to `cleared`.
    pub fn replace_or<T>(&mut self, name: &str, field: Field<T>, value: &mut T, cleared: T) {
        match field {
            Field::Null => *value = cleared,
            given => self.replace(name, given, value),
        }
    }

    /// Reads a query parameter. An empty one, as forms send, is absent.
    pub fn parameter<T>(
        &mut self,
        name: &str,
        given: &Option<String>,
        rule: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let text = given.as_deref().map(str::trim).filter(|text| !text.is_empty())?;
        self.check(name, rule(text))
    }

    pub fn finish(self) -> Result<()> {
        if self.0.is_empty() { Ok(()) } else { Err(Error::invalid_fields(self.0)) }
    }

    /// Gives a value that was built from required fields, if nothing was wrong.
    pub fn finish_with<T>(self, value: Option<T>) -> Result<T> {
        self.finish()?;
        value.ok_or_else(|| Error::internal("a value is missing, yet no field was wrong"))
    }
}

/// Rules for query parameters.
pub mod parameter {
    use std::ops::RangeInclusive;

    pub fn text(text: &str) -> Result<String, String> {
        Ok(text.to_owned())
    }

    /// For a search in any letter case.
    pub fn lower_case(text: &str) -> Result<String, String> {
        Ok(text.to_lowercase())
    }

    pub fn flag(text: &str) -> Result<bool, String> {
        super::choose(text, &[("true", true), ("false", false)])
    }

    pub fn number(range: RangeInclusive<i64>) -> impl FnOnce(&str) -> Result<i64, String> {
        move |text| {
            (text.parse().ok().filter(|number| range.contains(number))).ok_or_else(|| {
                format!("must be a whole number from {} to {}", range.start(), range.end())
            })
        }
    }
}
