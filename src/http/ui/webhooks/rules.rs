//! The filter builder: a flat list of rules, to and from a filter's JSON. Values keep their exact text.

use std::iter::zip;

use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;

use super::rule_values::{FieldTypes, json_of};
use crate::http::ui::form::{Edits, Form};
use crate::model::error::{Error, Result};
use crate::model::input::Field;
use crate::model::json::literal::same_json;
use crate::model::json::path::Path;
use crate::model::limits::{FILTER_PREDICATES, PATH_CHARS};

/// `missing` is the builder's word for `exists` with the value false.
pub const OPERATORS: [(&str, &str); 12] = [
    ("eq", "is"),
    ("neq", "is not"),
    ("in", "is one of"),
    ("nin", "is none of"),
    ("contains", "contains"),
    ("startsWith", "starts with"),
    ("gt", "is more than"),
    ("gte", "is at least"),
    ("lt", "is less than"),
    ("lte", "is at most"),
    ("exists", "is present"),
    ("missing", "is missing"),
];

#[derive(Debug, Default)]
pub struct Row<'a> {
    pub field: &'a str,
    pub operator: &'a str,
    pub value: &'a str,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Predicate<'a> {
    field: String,
    op: String,
    #[serde(borrow)]
    value: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Group<'a> {
    And(#[serde(borrow)] Vec<Predicate<'a>>),
    Or(#[serde(borrow)] Vec<Predicate<'a>>),
}

pub fn rows(form: &Form) -> Vec<Row<'_>> {
    let [fields, operators, values] =
        ["ruleField", "ruleOperator", "ruleValue"].map(|name| form.all(name));
    let rows = zip(fields, zip(operators, values)).map(|(field, (operator, value))| Row {
        field: field.trim(),
        operator,
        value: value.trim(),
    });
    rows.filter(|row| !row.field.is_empty() || !row.value.is_empty()).collect()
}

fn value_json(row: &Row, types: &FieldTypes) -> Result<String, String> {
    let path =
        Path::parse(row.field, PATH_CHARS).map_err(|problem| format!("its field {problem}"))?;
    json_of(types.at(&path), row.operator, row.value)
}

/// The rules as a filter, a rule a line, and empty if there are none. Or else the first wrong rule's place, and its problem.
fn built_json(form: &Form, types: &FieldTypes) -> Result<String, (usize, String)> {
    let rule = |(place, row): (usize, Row)| {
        if place == FILTER_PREDICATES {
            return Err((place, format!("can have at most {FILTER_PREDICATES} rules")));
        }
        let mistake = |reason| (place, format!("has a mistake in rule {}: {reason}", place + 1));
        let value = value_json(&row, types).map_err(mistake)?;
        let operator = if row.operator == "missing" { "exists" } else { row.operator };
        Ok(format!(
            r#"{{"field": {}, "op": {}, "value": {value}}}"#,
            json!(row.field),
            json!(operator)
        ))
    };
    let rules =
        rows(form).into_iter().enumerate().map(rule).collect::<Result<Vec<_>, _>>()?.join(",\n  ");
    let join = if form.has("ruleJoin", "or") { "or" } else { "and" };
    Ok(if rules.is_empty() { rules } else { format!("{{\"{join}\": [\n  {rules}\n]}}") })
}

pub fn read(edits: &mut Edits, types: &FieldTypes) -> Field<Box<RawValue>> {
    let form = edits.form;
    if form.has("filterMode", "json") {
        return edits.edited("filterRules", form.json("filterRules"));
    }
    // What rules mean depends on the catalog, which may change. Untouched ones must keep the meaning that they had.
    if !edits.is_edited("filterRules", &(form.get("ruleJoin"), rows(form))) {
        return Field::Absent;
    }
    match built_json(form, types) {
        Ok(json) => Form::default().with("filterRules", json).json("filterRules"),
        Err((_, problem)) => Field::Wrong(problem),
    }
}

/// The field, the comparison, and the plainest text that reads back as the same value. None if there is no such text.
fn as_typed(predicate: Predicate, types: &FieldTypes) -> Option<[String; 3]> {
    let (field, json) = (predicate.field, predicate.value.map_or("null", RawValue::get));
    let operator = match (predicate.op.as_str(), json) {
        ("exists", "false") => return Some([field, "missing".into(), String::new()]),
        ("exists", "true" | "null") => return Some([field, "exists".into(), String::new()]),
        ("missing", _) => return None,
        (operator, _) => OPERATORS.iter().find(|(known, _)| *known == operator)?.0,
    };
    let items = serde_json::from_str::<Vec<&RawValue>>(json);
    let items =
        items.map_or_else(|_| vec![json], |all| all.into_iter().map(RawValue::get).collect());
    let bare = |json: &&str| serde_json::from_str(json).unwrap_or_else(|_| (*json).to_owned());
    let reads_back = |typed: &String| {
        let read = value_json(&Row { field: &field, operator, value: typed.trim() }, types);
        !typed.contains(char::is_control) && read.is_ok_and(|read| same_json(&read, json))
    };
    let texts = [items.iter().map(bare).collect::<Vec<String>>().join(", "), items.join(", ")];
    let typed = texts.into_iter().find(reads_back)?;
    Some([field, operator.into(), typed])
}

fn as_rules(filter: Option<&str>, types: &FieldTypes) -> Option<(&'static str, Vec<[String; 3]>)> {
    let Some(json) = filter else { return Some(("and", Vec::new())) };
    let flat = serde_json::from_str(json)
        .or_else(|_| serde_json::from_str(json).map(|one| Group::And(vec![one])));
    let (join, predicates) = match flat.ok()? {
        Group::And(predicates) => ("and", predicates),
        Group::Or(predicates) => ("or", predicates),
    };
    let fits = |predicate: &Predicate| {
        !predicate.field.is_empty() && !predicate.field.contains(char::is_control)
    };
    if predicates.len() > FILTER_PREDICATES || !predicates.iter().all(fits) {
        return None;
    }
    let rules: Option<_> =
        predicates.into_iter().map(|predicate| as_typed(predicate, types)).collect();
    Some((join, rules?))
}

fn clear(form: &mut Form) {
    for name in ["filterMode", "filterRules", "ruleJoin", "ruleField", "ruleOperator", "ruleValue"]
    {
        form.remove(name);
    }
}

fn write_json(form: &mut Form, json: &str) {
    clear(form);
    form.add("filterMode", "json");
    form.add_lines("filterRules", json);
}

/// Puts a filter in the builder if that can show it, and otherwise leaves it as JSON.
pub fn write(form: &mut Form, filter: Option<&str>, types: &FieldTypes) {
    let Some((join, rules)) = as_rules(filter, types) else {
        return write_json(form, filter.unwrap_or_default());
    };
    clear(form);
    form.add("filterMode", "rules");
    form.add("ruleJoin", join);
    for rule in rules {
        zip(["ruleField", "ruleOperator", "ruleValue"], rule)
            .for_each(|(name, text)| form.add(name, text));
    }
}

/// Carries the filter over to the way of writing it that was asked for. If that would lose anything, it stays as it is.
pub fn switch_mode(mut form: Form, types: &FieldTypes) -> Result<Form> {
    let is_json = form.has("filterMode", "json");
    if !is_json && form.has("intent", "filter.json") {
        match built_json(&form, types) {
            Ok(json) => write_json(&mut form, &json),
            Err((_, problem)) => return form.refused(Error::invalid("filterRules", problem)),
        }
    } else if is_json && form.has("intent", "filter.rules") {
        let json = form.given("filterRules");
        write(&mut form, json.as_deref(), types);
        if form.has("filterMode", "json") {
            let problem =
                "stays as JSON, since rules can show only a valid, flat list of plain comparisons";
            return form.refused(Error::invalid("filterRules", problem));
        }
    }
    Ok(form)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn written(operator: &str, value: &str) -> (String, Form) {
        let filter = format!(
            "{{\"or\": [\n  {{\"field\": \"a\", \"op\": \"{operator}\", \"value\": {value}}}\n]}}"
        );
        let mut form = Form::default();
        write(&mut form, Some(&filter), &FieldTypes::of(&[]));
        (filter, form)
    }

    #[test]
    fn every_value_reads_back_as_it_was() {
        let scalars = [
            r#""plain""#,
            r#""1""#,
            "1",
            "1.10",
            "9007199254740993",
            r#""null""#,
            r#"" a ""#,
            r#""""#,
            r#""a\nb""#,
        ];
        let lists = [r#"["a","b"]"#, r#"["a,b"]"#, r#"[1,"1"]"#, r#"["[x"]"#];
        let cases =
            scalars.map(|value| ("eq", value)).into_iter().chain(lists.map(|value| ("in", value)));
        for (operator, value) in
            cases.chain([("startsWith", r#""12""#), ("exists", "false"), ("exists", "true")])
        {
            let (filter, form) = written(operator, value);
            assert_eq!(built_json(&form, &FieldTypes::of(&[])), Ok(filter));
        }
    }

    #[test]
    fn text_needs_no_quotes_and_what_rules_cannot_say_stays_json() {
        assert_eq!(written("in", r#"["Examples",2]"#).1.get("ruleValue"), "Examples, 2");
        for (operator, value) in
            [("eq", "null"), ("in", "[]"), ("eq", "[1]"), ("contains", "7"), ("like", "1")]
        {
            let (filter, form) = written(operator, value);
            assert_eq!(
                [form.get("filterMode"), form.get("filterRules")],
                ["json", filter.as_str()]
            );
        }
    }
}
