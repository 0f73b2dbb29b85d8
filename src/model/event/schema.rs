//! JSON Schemas for an event's data. A schema fetches nothing, and its patterns run in linear time.

use std::sync::Arc;
use std::{io, thread};

use jsonschema::error::ValidationErrorKind;
use jsonschema::{PatternOptions, ValidationError, Validator};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::model::error::{Error, ErrorKind, Result};
use crate::model::excerpt::excerpt;
use crate::model::json::data;
use crate::model::json::path;
use crate::model::limits;

pub const MAX_PROBLEMS: usize = 20;
const MAX_PROBLEM_LENGTH: usize = 200;

/// Allows a few hundred references at ordinary depths.
const MAX_REF_DEPTH: usize = 1500;
/// Generous for one level of the validator's recursion.
const STACK_PER_LEVEL: usize = 4 << 10;
/// This many levels fit on any thread's stack.
const LEVELS_ON_ANY_STACK: usize = 128;

#[derive(Clone, Debug)]
pub struct Schema {
    validator: Arc<Validator>,
    ref_depth: usize,
}

impl Schema {
    /// A fault in the schema is blamed on the field `schema`.
    pub fn parse(written: &RawValue) -> Result<Self> {
        data::check(written.get()).map_err(invalid)?;
        Self::read(written, MAX_REF_DEPTH)
    }

    /// A schema that is not enforced only describes, so it may have patterns, and a number of references, that could not be
    /// enforced safely. Such a one gives None.
    pub fn parse_for(written: &RawValue, is_enforced: bool) -> Result<Option<Self>> {
        match Self::parse(written) {
            Err(error) if !is_enforced && error.kind == ErrorKind::Validation => {
                data::check(written.get()).map_err(invalid)?;
                let mut schema = serde_json::from_str(written.get()).map_err(|_| error)?;
                blank_patterns(&mut schema);
                if ref_depth(&schema, 1) <= MAX_REF_DEPTH {
                    Self::of(&schema, MAX_REF_DEPTH)?;
                }
                Ok(None)
            }
            parsed => parsed.map(Some),
        }
    }

    /// One that was accepted before, whatever the limits on input are now.
    pub fn stored(written: &RawValue) -> Result<Self> {
        Self::read(written, usize::MAX)
    }

    fn read(written: &RawValue, max_ref_depth: usize) -> Result<Self> {
        let schema: Value = serde_json::from_str(written.get())
            .map_err(|error| invalid(format!("cannot be read: {error}")))?;
        Self::of(&schema, max_ref_depth)
    }

    fn of(schema: &Value, max_ref_depth: usize) -> Result<Self> {
        let ref_depth = ref_depth(schema, 1);
        if ref_depth > max_ref_depth {
            let limit = format!("their depths in the schema may add up to {max_ref_depth}");
            return Err(invalid(format!("has too many $refs: {limit}")));
        }
        // Compiling takes far more stack for each level than validating does.
        let validator = with_stack_for(16 * (ref_depth + depth(schema)), || compile(schema))
            .map_err(|error| {
                Error::unavailable(format!("The schema cannot be compiled now: {error}."))
            })?;
        Ok(Self { validator: Arc::new(validator.map_err(invalid)?), ref_depth })
    }

    /// Each fault in `data`, as a dotted path and a problem. A problem never quotes the data.
    pub fn check(&self, data: &str) -> Result<Vec<(String, String)>> {
        let data: Value = match serde_json::from_str(data) {
            Ok(data) => data,
            Err(error) => {
                let problem = format!("cannot be checked against the schema: {error}");
                return Ok(vec![("data".into(), problem)]);
            }
        };
        let problems = with_stack_for(self.ref_depth * (depth(&data) + 1), || {
            if self.validator.is_valid(&data) {
                return Vec::new();
            }
            let errors = self.validator.iter_errors(&data).take(MAX_PROBLEMS);
            errors.map(|error| describe(&error)).collect()
        });
        let busy = |error| format!("The data cannot be checked against its schema now: {error}.");
        problems.map_err(busy).map_err(Error::unavailable)
    }

    /// Refuses a sample that fails. `{}` stands for no sample.
    pub fn check_sample(&self, sample: &RawValue) -> Result<()> {
        match self.check(sample.get())?.first().filter(|_| sample.get() != "{}") {
            Some((path, problem)) => {
                Err(Error::invalid("sampleData", format!("fails the schema: {path} {problem}")))
            }
            None => Ok(()),
        }
    }
}

fn invalid(problem: String) -> Error {
    Error::invalid("schema", problem)
}

fn compile(schema: &Value) -> Result<Validator, String> {
    let options = jsonschema::options().offline().with_pattern_options(PatternOptions::regex());
    // Older drafts would otherwise enforce `contentEncoding`, `contentMediaType` and `format`.
    let options = ["base16", "base32", "base32hex", "base64", "base64url"]
        .into_iter()
        .fold(options, |options, encoding| options.without_content_encoding_support(encoding))
        .without_content_media_type_support("application/json");
    options.should_validate_formats(false).build(schema).map_err(|error| {
        let hint = match error.kind() {
            ValidationErrorKind::Referencing(_) => " (a $ref can only point inside the schema)",
            ValidationErrorKind::Format { .. } => {
                " (an enforced pattern can have no look-around, no back-reference, and no - straight after a class such as \\w)"
            }
            _ => "",
        };
        let problem = excerpt(&error.to_string(), MAX_PROBLEM_LENGTH);
        let place = excerpt(error.instance_path().as_str(), 100);
        format!("is not a usable JSON Schema at #{place}: {problem}{hint}")
    })
}

/// Leaves the schema sound if its patterns were all that was wrong.
fn blank_patterns(schema: &mut Value) {
    if let Some(Value::String(pattern)) = schema.get_mut("pattern") {
        pattern.clear();
    }
    if let Some(Value::Object(all)) = schema.get_mut("patternProperties") {
        let numbered = std::mem::take(all).into_iter().enumerate();
        *all = numbered.map(|(number, (_, schema))| (number.to_string(), schema)).collect();
    }
    match schema {
        Value::Array(elements) => elements.iter_mut().for_each(blank_patterns),
        Value::Object(members) => members.values_mut().for_each(blank_patterns),
        _ => {}
    }
}

/// The depths of all references, added up. The validator follows each at most once for one value,
/// so they make it recurse no more than this for each level of the data.
fn ref_depth(schema: &Value, level: usize) -> usize {
    let keywords = ["$ref", "$dynamicRef", "$recursiveRef"];
    let refers = keywords.iter().any(|keyword| schema.get(keyword).is_some());
    let inside: usize = children(schema).map(|child| ref_depth(child, level + 1)).sum();
    usize::from(refers) * level + inside
}

fn depth(value: &Value) -> usize {
    children(value).map(|child| 1 + depth(child)).max().unwrap_or(0)
}

fn children(value: &Value) -> impl Iterator<Item = &Value> {
    let members = value.as_object().into_iter().flat_map(|members| members.values());
    value.as_array().into_iter().flatten().chain(members)
}

/// Runs work that may recurse `levels` deep. Deep work gets its own thread, with a large enough stack.
fn with_stack_for<T: Send>(levels: usize, work: impl FnOnce() -> T + Send) -> io::Result<T> {
    if levels <= LEVELS_ON_ANY_STACK {
        return Ok(work());
    }
    thread::scope(|scope| {
        let worker = thread::Builder::new()
            .stack_size((1 << 20) + levels * STACK_PER_LEVEL)
            .spawn_scoped(scope, work)?;
        Ok(worker.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
}

fn describe(error: &ValidationError) -> (String, String) {
    let mut names = vec!["data".to_owned()];
    names.extend(error.instance_path().segments().map(|name| path::escape(&name.to_string())));
    let problem = match error.kind() {
        ValidationErrorKind::Required { property } => {
            names.extend(property.as_str().map(path::escape));
            "is required".into()
        }
        _ => {
            const SUBJECT: &str = "the value";
            let sentence = error.masked_with(SUBJECT).to_string();
            match sentence.strip_prefix(SUBJECT) {
                Some(predicate) => predicate.trim_start().into(),
                None => format!("does not fit the schema: {sentence}"),
            }
        }
    };
    (excerpt(&names.join("."), limits::PATH_CHARS), excerpt(&problem, MAX_PROBLEM_LENGTH))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn parse(schema: Value) -> Result<Schema, String> {
        Schema::parse(&serde_json::value::to_raw_value(&schema).unwrap())
            .map_err(|error| error.message)
    }

    #[test]
    fn names_each_place_and_repeats_no_value() {
        let items = json!({"items": {"type": "integer"}});
        let schema = parse(json!({"required": ["id"], "properties": {"items": items}})).unwrap();
        let huge = r#"{"id":1,"items":[123456789012345678901234567890]}"#;
        assert!(schema.check(huge).unwrap().is_empty());
        let mut problems = schema.check(r#"{"items":[1,"hunter2"]}"#).unwrap();
        problems.sort();
        let expected =
            [("data.id", "is required"), ("data.items.1", r#"is not of type "integer""#)];
        assert_eq!(problems, expected.map(|(place, problem)| (place.into(), problem.into())));
        let many = json!({"items": vec![true; 50]}).to_string();
        assert_eq!(schema.check(&many).unwrap().len(), MAX_PROBLEMS);
    }

    #[test]
    fn a_thread_that_cannot_start_is_no_fault_of_the_data() {
        let schema = parse(json!({})).unwrap();
        assert!(schema.check(r#"{"n":1e999}"#).unwrap()[0].1.contains("cannot be checked"));
        // No machine has the address space for this stack.
        let error = Schema { ref_depth: 1 << 48, ..schema }.check("{}").unwrap_err();
        assert_eq!(error.kind, ErrorKind::Unavailable);
    }

    #[test]
    fn an_older_draft_checks_no_format_or_content_either() {
        let encodings = ["base16", "base32", "base32hex", "base64", "base64url"];
        let mut rules = Vec::from(encodings.map(|name| json!({"contentEncoding": name})));
        rules.extend([json!({"contentMediaType": "application/json"}), json!({"format": "email"})]);
        let draft = "http://json-schema.org/draft-07/schema#";
        let schema = parse(json!({"$schema": draft, "properties": {"a": {"allOf": rules}}}));
        assert_eq!(schema.unwrap().check(r#"{"a":"?"}"#).unwrap(), []);
    }

    #[test]
    fn refuses_outside_references_and_backtracking() {
        for (schema, reason) in [
            (json!({"$ref": "file:///schema.json"}), "inside the schema"),
            (json!({"pattern": r"(a+)\1"}), "back-reference"),
            (json!({"type": "text"}), "#/type"),
        ] {
            assert!(parse(schema).unwrap_err().contains(reason), "{reason}");
        }
    }

    #[test]
    fn references_cannot_overflow_the_stack() {
        let chain = |length: usize, last: Value| {
            let link = |number: usize| {
                let next = format!("#/$defs/d{}", number + 1);
                (format!("d{number}"), json!({"allOf": [{"$ref": next}]}))
            };
            let links =
                Value::from_iter((0..length).map(link).chain([(format!("d{length}"), last)]));
            json!({"$defs": links, "$ref": "#/$defs/d0"})
        };
        let deep = format!("{}1{}", r#"{"a":"#.repeat(100), "}".repeat(100));
        let recursive = json!({"type": "object", "properties": {"a": {"$ref": "#"}}});
        assert_eq!(parse(recursive.clone()).unwrap().check(&deep).unwrap().len(), 1);
        for looping in [json!({"$ref": "#"}), chain(3, json!({"$ref": "#"}))] {
            assert_eq!(parse(looping).unwrap().check(&deep).unwrap(), []);
        }
        assert_eq!(parse(chain(290, recursive.clone())).unwrap().check(&deep).unwrap().len(), 1);
        assert!(parse(chain(4000, recursive)).unwrap_err().contains("too many $refs"));
    }
}
