//! What the targets share.

use hookwell::model::json::data;
use serde_json::Value;
use serde_json::value::RawValue;

/// `text`, if the server would accept it as an event's data.
pub fn accepted_data(text: &str) -> Option<&str> {
    let raw: &RawValue = serde_json::from_str(text).ok()?;
    data::check(raw.get()).ok().map(|()| raw.get())
}

/// What a path's names lead to, worked out on serde_json's tree for comparison.
pub fn follow<'a>(root: &'a Value, names: &[String]) -> Vec<&'a Value> {
    names.iter().fold(vec![root], |values, name| {
        let children = values.into_iter().flat_map(|value| match value {
            Value::Array(elements) => {
                let is_picked = |index: usize| name == "*" || index.to_string() == *name;
                (0..elements.len())
                    .filter(|&index| is_picked(index))
                    .map(|index| &elements[index])
                    .collect()
            }
            _ => Vec::from_iter(value.get(name)),
        });
        children.collect()
    })
}
