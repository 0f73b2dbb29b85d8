//! Filters. A rule that was accepted can be evaluated on any event, and one evaluator answers both
//! "does it match?" and "why not?".

mod instant;
mod parse;
mod rule;
#[cfg(test)]
mod tests;

use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::Value;
use serde_json::value::RawValue;
use utoipa::ToSchema;

pub use self::parse::OPERATORS;
use self::parse::Parser;
use self::rule::{Field, Rule};
use super::fit::Samples;
use crate::model::excerpt::excerpt;
use crate::model::input::one_of_the_words;
use crate::model::json::data::{self, Data};
use crate::model::json::index::Node;
use crate::model::json::literal::{Literal, same_json};
use crate::model::json::path::Path;
use crate::model::limits::{DATA_DEPTH, FILTER_DEPTH, FILTER_PREDICATES, PATH_CHARS};

/// An element can be two bytes long, and testing one takes as long as reading dozens.
const PASSES_FOR_WILDCARD: usize = 16;
const MAX_SEEN_CHARS: usize = 100;

/// It is displayed in words, and serialised as it was written.
#[derive(Clone, Debug, derive_more::Display, Serialize)]
#[display("{rule}")]
#[serde(transparent)]
pub struct Filter {
    written: Arc<RawValue>,
    #[serde(skip)]
    rule: Arc<Rule>,
    #[serde(skip)]
    passes: usize,
    #[serde(skip)]
    memory_bytes: usize,
    /// Of its JSON value, so that large filters are told apart without being read again.
    #[serde(skip)]
    hash: u64,
}

/// Why an event did not pass.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mismatch {
    /// The part of the filter that does not hold, such as `data.folder is "Examples"`.
    pub rule: String,
    /// The field's JSON, shortened. None if it is missing, or the part looks at several fields.
    pub seen: Option<String>,
}

/// Either `field`, `op` and `value`, or one of `and`, `or` and `not`. At most 8 deep, with 100
/// predicates.
#[derive(ToSchema)]
#[schema(example = json!({"field": "data.folder", "op": "eq", "value": "Contracts"}))]
pub struct FilterRule {
    /// A dotted path in the event's data, with `*` for each element of an array, or `event` for its type.
    #[schema(nullable = false)]
    pub field: Option<String>,
    #[schema(nullable = false)]
    pub op: Option<FilterOperator>,
    pub value: Option<Value>,
    #[schema(nullable = false, no_recursion)]
    pub and: Option<Vec<FilterRule>>,
    #[schema(nullable = false, no_recursion)]
    pub or: Option<Vec<FilterRule>>,
    #[schema(nullable = false, no_recursion)]
    pub not: Option<Box<FilterRule>>,
}

one_of_the_words!(FilterOperator = OPERATORS);

impl Filter {
    pub fn parse(written: &RawValue) -> Result<Self, String> {
        data::check(written.get())?;
        Self::compile(written, FILTER_DEPTH, FILTER_PREDICATES, PATH_CHARS)
    }

    fn compile(
        written: &RawValue,
        max_depth: usize,
        max_predicates: usize,
        max_path_chars: usize,
    ) -> Result<Self, String> {
        let mut parser =
            Parser { max_depth, max_predicates, max_path_chars, predicates: 0, memory_bytes: 0 };
        let json = Data::new(written.get());
        let rule = parser.rule(json.root(), "", 1)?;
        let passes = rule.predicates().into_iter().map(|predicate| match predicate.only_field() {
            Some(Field::Data(path)) if path.has_wildcard() => PASSES_FOR_WILDCARD,
            _ => 1,
        });
        Ok(Self {
            passes: passes.sum(),
            rule: rule.into(),
            memory_bytes: 2 * json.text().len() + parser.memory_bytes,
            hash: FxBuildHasher.hash_one(Literal::of(json.root())),
            written: written.to_owned().into(),
        })
    }

    /// Judging an event takes at most as long as reading its data this many times.
    pub fn passes(&self) -> usize {
        self.passes
    }

    pub fn memory_bytes(&self) -> usize {
        self.memory_bytes
    }

    pub fn matches(&self, event_type: &str, data: &Data) -> bool {
        self.rule.unmet(event_type, data).is_none()
    }

    pub fn mismatch(&self, event_type: &str, data: &Data) -> Option<Mismatch> {
        let unmet = self.rule.unmet(event_type, data)?;
        let seen = unmet.only_field().and_then(|field| match field {
            Field::EventType => Some(format!("\"{event_type}\"")),
            Field::Data(path) => seen(path, data.root()),
        });
        Some(Mismatch { rule: excerpt(&unmet.to_string(), 500), seen })
    }

    /// A sentence for each rule that fits none of the samples.
    pub fn misfits(&self, samples: &Samples) -> impl Iterator<Item = String> {
        self.rule.predicates().into_iter().filter_map(|rule| {
            let Rule::Predicate { field: Field::Data(path), condition, wording } = rule else {
                return None;
            };
            let reason = samples.misfit(path, &|seen| condition.suits(seen))?;
            Some(format!("The filter has the rule “{wording}”, but {reason}."))
        })
    }
}

/// What the path leads to, shortened. With `*` it is a list.
fn seen(path: &Path, root: Node) -> Option<String> {
    let mut found = Vec::new();
    path.any(root, |value| {
        found.extend(value.map(|value| excerpt(value.text(), MAX_SEEN_CHARS)));
        found.len() > MAX_SEEN_CHARS
    });
    let list = Some(found.join(",")).filter(|list| !list.is_empty())?;
    Some(if path.has_wildcard() { excerpt(&format!("[{list}]"), MAX_SEEN_CHARS) } else { list })
}

impl PartialEq for Filter {
    fn eq(&self, other: &Self) -> bool {
        self.hash == other.hash && same_json(self.written.get(), other.written.get())
    }
}

/// A stored filter is held only to a depth that protects the stack.
impl<'de> Deserialize<'de> for Filter {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let written = Box::<RawValue>::deserialize(deserializer)?;
        Self::compile(&written, DATA_DEPTH, usize::MAX, usize::MAX).map_err(de::Error::custom)
    }
}
