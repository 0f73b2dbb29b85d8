//! A subscription's `auth` and `tls` to their controls, and back. A control has its field's path in the API.

use crate::http::ui::form::{Edits, Form};
use crate::model::input::{Field, Input};
use crate::model::subscription::credentials::{AuthFields, AuthView, TlsFields, TlsView};

const TYPE: &str = "auth.type";
const NO_TYPE: &str = "none";

pub fn write(form: &mut Form, auth: Option<&AuthView>, tls: Option<&TlsView>) {
    form.add(TYPE, auth.map_or(NO_TYPE, |auth| auth.kind.as_str()));
    let auth = auth.cloned().unwrap_or_default();
    form.add("auth.clientAuth", auth.client_auth.unwrap_or_default().as_str());
    for (name, text) in [
        ("auth.username", auth.username),
        ("auth.tokenUrl", auth.token_url),
        ("auth.clientId", auth.client_id),
        ("auth.scope", auth.scope),
        ("auth.audience", auth.audience),
        ("tls.clientCertificate", tls.and_then(|tls| tls.client_certificate.clone())),
        ("tls.caCertificate", tls.and_then(|tls| tls.ca_certificate.clone())),
    ] {
        form.add_lines(name, &text.unwrap_or_default());
    }
    let key = tls.and_then(|tls| tls.client_key.clone());
    let secrets = [
        ("auth.password", auth.password),
        ("auth.clientSecret", auth.client_secret),
        ("tls.clientKey", key),
    ];
    secrets.iter().filter(|(_, mask)| mask.is_some()).for_each(|(name, _)| form.keep_secret(name));
}

pub fn has_auth(form: &Form) -> bool {
    form.given(TYPE).is_some_and(|kind| kind != NO_TYPE)
}

/// The controls of the type that is not chosen are hidden, so what they hold is left out.
pub fn read_auth(edits: &mut Edits) -> Field<Input<AuthFields>> {
    let kind = edits.text(TYPE);
    let basic = AuthFields {
        kind: kind.clone(),
        username: edits.text("auth.username"),
        password: secret(edits, "auth.password"),
        ..AuthFields::default()
    };
    let oauth = AuthFields {
        kind: kind.clone(),
        token_url: edits.text("auth.tokenUrl"),
        client_id: edits.text("auth.clientId"),
        client_secret: secret(edits, "auth.clientSecret"),
        scope: edits.text("auth.scope"),
        audience: edits.text("auth.audience"),
        client_auth: edits.text("auth.clientAuth"),
        ..AuthFields::default()
    };
    if !has_auth(edits.form) {
        return if kind.is_absent() { Field::Absent } else { Field::Null };
    }
    let chosen = if edits.form.has(TYPE, "basic") { basic } else { oauth };
    let all = [
        &chosen.kind,
        &chosen.username,
        &chosen.password,
        &chosen.token_url,
        &chosen.client_id,
        &chosen.client_secret,
        &chosen.scope,
        &chosen.audience,
        &chosen.client_auth,
    ];
    if all.into_iter().all(Field::is_absent) { Field::Absent } else { Field::Value(chosen.into()) }
}

pub fn read_tls(edits: &mut Edits) -> Field<Input<TlsFields>> {
    let fields = TlsFields {
        client_certificate: edits.text("tls.clientCertificate"),
        client_key: secret(edits, "tls.clientKey"),
        ca_certificate: edits.text("tls.caCertificate"),
        ..TlsFields::default()
    };
    let all = [&fields.client_certificate, &fields.client_key, &fields.ca_certificate];
    if all.into_iter().all(Field::is_absent) { Field::Absent } else { Field::Value(fields.into()) }
}

fn secret(edits: &mut Edits, name: &str) -> Field<String> {
    edits.edited(name, edits.form.secret(name))
}
