//! Brings what an earlier run copied up to date, where a `PUT` cannot.

use anyhow::Result;
use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use ureq::http::Method;

use super::{Import, escaped, has_header, header_names, name_endpoint, text};
use crate::model::id::SubscriptionId;

impl Import {
    /// Takes a uid from the application that has lost it at Svix.
    ///
    /// One that Svix does not have keeps it, since it may have been made here, or have come from another Svix.
    pub(super) fn free_application_uid(&self, listed: &Value) -> Result<()> {
        let uid = &listed["uid"];
        if uid.is_null() {
            return Ok(());
        }
        let holder = self.target.get(&format!("/app/{}", escaped(uid)))?.unwrap_or_default();
        if holder["uid"] != *uid || holder["id"] == listed["id"] {
            return Ok(());
        }
        let thing = format!("application {}", text(&listed["id"]));
        let lost = format!("its uid {}, which {} has here", text(uid), text(&holder["id"]));
        let path = format!("/app/{}", escaped(&holder["id"]));
        if self.source.get(&path)?.is_ok_and(|there| there["id"] == holder["id"]) {
            self.kept(
                &thing,
                &lost,
                self.target.send(Method::PATCH, &path, &json!({"uid": null}))?,
            );
        } else {
            self.note(&thing, &lost);
        }
        Ok(())
    }

    /// Disables the imported endpoints that Svix no longer has, and frees the uids that it has changed.
    pub(super) fn retire_endpoints(
        &self,
        application: &str,
        list: &str,
        listed: &[Value],
    ) -> Result<()> {
        let uids = FxHashMap::from_iter(listed.iter().map(|one| (text(&one["id"]), &one["uid"])));
        let here = self.kept(application, "which endpoints are gone", self.target.all(list)?);
        for one in here.into_iter().flatten() {
            let (id, uid) = (text(&one["id"]), &one["uid"]);
            let is_gone = !uids.contains_key(id) && id.parse::<SubscriptionId>().is_err();
            let (thing, path) = name_endpoint(application, list, &one);
            let change = |fields| self.target.send(Method::PATCH, &path, &fields);
            if is_gone && (one["disabled"] != true || !uid.is_null()) {
                let changed = change(json!({"disabled": true, "uid": null}))?;
                if self.kept(&thing, "its deletion", changed).is_some() {
                    self.disabled.lock().push(thing);
                }
            } else if !uid.is_null() && uids.get(id).is_some_and(|new| *new != uid) {
                self.kept(&thing, "its uid", change(json!({"uid": null}))?);
            }
        }
        Ok(())
    }

    /// A header whose value Svix hides stays as it was set here. Gives the headers that were here before.
    pub(super) fn update_headers(
        &self,
        thing: &str,
        endpoint: &str,
        wanted: &Value,
    ) -> Result<Value> {
        let path = format!("{endpoint}/headers");
        let present = self.target.get(&path)?.unwrap_or_default();
        let removed =
            Vec::from_iter(header_names(&present).filter(|name| !has_header(wanted, name)));
        let changes = json!({"headers": wanted["headers"], "deleteHeaders": removed});
        self.kept(thing, "its headers", self.target.send(Method::PATCH, &path, &changes)?);
        Ok(present)
    }

    pub(super) fn update_secret(&self, thing: &str, endpoint: &str, key: &Value) -> Result<()> {
        let path = format!("{endpoint}/secret");
        let current = self.kept(thing, "its secret", self.target.get(&path)?);
        if current.is_some_and(|current| current["key"] != *key) {
            let rotated =
                self.target.send(Method::POST, &format!("{path}/rotate"), &json!({"key": key}))?;
            self.kept(thing, "its secret", rotated);
        }
        Ok(())
    }
}
