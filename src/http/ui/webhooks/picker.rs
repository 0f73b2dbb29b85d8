//! What the catalog offers the subscription form: types by group, and their fields.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use crate::http::ui::catalog::by_category;
use crate::model::event::catalog::EventType;
use crate::model::event::event_type;
use crate::model::subscription::pattern::{Pattern, SEPARATORS};

/// An imported catalog can have tens of thousands, which would make the form slow.
const MAX_OFFERED_FIELDS: usize = 1000;

pub struct Picker<'a> {
    pub catalog: &'a [Arc<EventType>],
    pub groups: Vec<Group<'a>>,
}

pub struct Group<'a> {
    pub name: &'a str,
    /// A pattern for these types and no others, if there is one.
    pub pattern: Option<String>,
    pub types: Vec<&'a EventType>,
}

impl Group<'_> {
    pub fn is_alerts(&self) -> bool {
        self.types.iter().all(|known| event_type::is_reserved(&known.name))
    }

    pub fn offers(&self, pattern: &str) -> bool {
        self.pattern.as_deref() == Some(pattern)
            || self.types.iter().any(|known| known.name == pattern)
    }
}

impl<'a> Picker<'a> {
    pub fn of(catalog: &'a [Arc<EventType>]) -> Self {
        let group = |(name, types): (&'a str, Vec<&'a EventType>)| {
            let pattern =
                types[0].name.find(SEPARATORS).map(|end| format!("{}*", &types[0].name[..=end]));
            let covers_exactly = |pattern: &String| {
                let Ok(pattern) = pattern.parse::<Pattern>() else { return false };
                catalog.iter().all(|known| pattern.matches(&known.name) == (known.category == name))
            };
            Group { name, pattern: pattern.filter(covers_exactly), types }
        };
        let groups = by_category(catalog.iter().map(Arc::as_ref));
        Self { catalog, groups: groups.into_iter().map(group).collect() }
    }

    /// Whether the pattern has a tick box, or must be typed.
    pub fn offers(&self, pattern: &str) -> bool {
        pattern == "*" || self.groups.iter().any(|group| group.offers(pattern))
    }

    /// Before any pattern is chosen, all but the alerts.
    pub fn matching(&self, patterns: &[String]) -> Vec<&'a EventType> {
        let any = ["*".to_owned()];
        let patterns = if patterns.is_empty() { &any } else { patterns };
        let patterns: Vec<Pattern> = patterns.iter().filter_map(|text| text.parse().ok()).collect();
        let is_chosen = |name| patterns.iter().any(|pattern| pattern.matches(name));
        self.catalog.iter().map(Arc::as_ref).filter(|known| is_chosen(&known.name)).collect()
    }

    pub fn all_fields(&self) -> BTreeSet<&'a str> {
        fields_of(self.catalog.iter().map(Arc::as_ref))
    }
}

/// Where there are too many, the deepest are left out. They can still be typed.
pub fn fields_of<'a>(types: impl IntoIterator<Item = &'a EventType>) -> BTreeSet<&'a str> {
    let mut fields: HashSet<_> =
        types.into_iter().flat_map(|known| &known.fields).map(String::as_str).collect();
    let depth = |field: &str| field.matches('.').count();
    let mut depths: Vec<_> = fields.iter().map(|field| depth(field)).collect();
    depths.sort_unstable();
    if let Some(&too_deep) = depths.get(MAX_OFFERED_FIELDS) {
        fields.retain(|field| depth(field) < too_deep.max(1));
    }
    fields.into_iter().collect()
}
