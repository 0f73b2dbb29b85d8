//! The catalog, with the schemas of its strict types compiled.

use std::collections::{BTreeSet, HashMap};
use std::ops::Bound;
use std::sync::{Arc, OnceLock};

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashSet;
use serde_json::value::RawValue;

use super::change::Change;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::event::catalog::{EventType, EventTypes};
use crate::model::event::schema::Schema;
use crate::model::subscription::pattern::{Pattern, Shape};
use crate::store::{Db, Store, Turn, catalog};

#[derive(Default)]
struct All {
    types: EventTypes,
    /// Worked out when it is first needed after a change.
    in_use: OnceLock<InUse>,
    enforced: HashMap<String, Arc<EnforcedSchema>>,
    samples: FxHashSet<String>,
}

/// The types that are not archived.
struct InUse {
    types: EventTypes,
    names: BTreeSet<String>,
}

pub struct Catalog(RwLock<All>);

/// A stored schema that no longer compiles lets no event through.
pub struct EnforcedSchema {
    written: Option<Box<RawValue>>,
    compiled: Mutex<Result<Schema>>,
}

impl EnforcedSchema {
    pub fn check(&self, data: &str) -> Result<Vec<(String, String)>> {
        match self.schema() {
            Ok(schema) => schema.check(data),
            Err(error) if error.kind == ErrorKind::Unavailable => Err(error),
            Err(error) => Ok(vec![("type".into(), format!("is strict, and its stored {error}"))]),
        }
    }

    /// Compiles again if the machine, not the schema, was at fault the last time.
    fn schema(&self) -> Result<Schema> {
        let mut compiled = self.compiled.lock();
        if compiled.as_ref().is_err_and(|error| error.kind == ErrorKind::Unavailable) {
            *compiled = compile(self.written.as_deref());
        }
        compiled.clone()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Saved {
    Created,
    Replaced,
}

impl Catalog {
    /// In the order in which they were added.
    pub fn types(&self) -> EventTypes {
        self.0.read().types.clone()
    }

    /// Without those that are archived. It is the same list until the catalog changes.
    pub fn types_in_use(&self) -> EventTypes {
        self.0.read().in_use().types.clone()
    }

    /// Whether the pattern names only types that are not in use.
    pub fn lacks(&self, pattern: &Pattern) -> bool {
        let (Shape::Exact(start) | Shape::Prefix(start)) = pattern.shape() else { return false };
        let all = self.0.read();
        let mut names =
            all.in_use().names.range::<str, _>((Bound::Included(start), Bound::Unbounded));
        !names.next().is_some_and(|name| pattern.matches(name))
    }

    pub fn enforced_schema(&self, event_type: &str) -> Option<Arc<EnforcedSchema>> {
        self.0.read().enforced.get(event_type).cloned()
    }

    /// A sample that is published is real. Does not block: if the write is lost, the next event after a restart repeats it.
    pub fn note_published(&self, store: &Store, name: &str) {
        if !self.0.read().samples.contains(name) {
            return;
        }
        let mut all = self.0.write();
        if !all.samples.remove(name) {
            return;
        }
        all.types_mut()
            .iter_mut()
            .filter(|known| known.name == name)
            .for_each(|known| Arc::make_mut(known).sample = false);
        drop(all);
        let name = name.to_owned();
        store.write_then(Turn::Data, move |tx| catalog::unmark_sample(tx, &name), drop);
    }

    pub fn load(db: &Db) -> Result<Arc<Self>> {
        let mut all = All::default();
        for event_type in catalog::all(db)? {
            let enforced = event_type.strict.then(|| compile(event_type.schema.as_deref()));
            if let Some(Err(error)) = &enforced {
                tracing::error!("events of the type {} are refused: {error}", event_type.name);
            }
            all.put(enforced, event_type);
        }
        Ok(Arc::new(Self(all.into())))
    }

    /// `enforced` is its compiled schema, if it is strict.
    pub fn save(
        self: &Arc<Self>,
        change: &Change,
        event_type: EventType,
        enforced: Option<Schema>,
    ) -> Result<Saved> {
        let is_new = self.types().iter().all(|known| known.name != event_type.name);
        catalog::put(change, &event_type)?;
        let this = self.clone();
        change.after_commit(move || this.0.write().put(enforced.map(Ok), event_type));
        Ok(if is_new { Saved::Created } else { Saved::Replaced })
    }

    pub fn delete(self: &Arc<Self>, change: &Change, name: String) -> Result<()> {
        catalog::remove(change, &name)?;
        let this = self.clone();
        change.after_commit(move || {
            let mut all = this.0.write();
            all.enforced.remove(&name);
            all.samples.remove(&name);
            all.types_mut().retain(|known| known.name != name);
        });
        Ok(())
    }
}

impl All {
    fn in_use(&self) -> &InUse {
        self.in_use.get_or_init(|| {
            let types =
                Vec::from_iter(self.types.iter().filter(|known| !known.is_archived()).cloned());
            let names = types.iter().map(|known| known.name.clone()).collect();
            InUse { types: types.into(), names }
        })
    }

    fn types_mut(&mut self) -> &mut Vec<Arc<EventType>> {
        self.in_use.take();
        Arc::make_mut(&mut self.types)
    }

    fn put(&mut self, enforced: Option<Result<Schema>>, event_type: EventType) {
        self.enforced.remove(&event_type.name);
        self.samples.remove(&event_type.name);
        self.samples.extend(event_type.sample.then(|| event_type.name.clone()));
        if let Some(schema) = enforced {
            let schema =
                EnforcedSchema { written: event_type.schema.clone(), compiled: schema.into() };
            self.enforced.insert(event_type.name.clone(), schema.into());
        }
        let (types, event_type) = (self.types_mut(), Arc::new(event_type));
        match types.iter_mut().find(|known| known.name == event_type.name) {
            Some(known) => *known = event_type,
            None => types.push(event_type),
        }
    }
}

fn compile(written: Option<&RawValue>) -> Result<Schema> {
    Schema::stored(written.ok_or_else(|| Error::invalid("schema", "cannot be read"))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schema_whose_thread_could_not_start_is_compiled_again() {
        let written = RawValue::from_string(r#"{"required": ["id"]}"#.into()).ok();
        let compiled = Mutex::new(Err(Error::unavailable("no thread")));
        let schema = EnforcedSchema { written, compiled };
        assert_eq!(schema.check(r#"{"id": 1}"#).unwrap(), []);
        assert_eq!(schema.check("{}").unwrap()[0].0, "data.id");
    }
}
