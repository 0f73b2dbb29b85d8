//! The API log: writing a call down, and searching.

use std::collections::HashMap;

use serde::Serialize;
use utoipa::ToSchema;

use super::Service;
use crate::model::access::Actor;
use crate::model::access::api_log::{ApiLog, LoggedCall, NOBODY};
use crate::model::access::audit::{DELETED_CLIENT, PROVIDER};
use crate::model::access::organisation;
use crate::model::access::scope::Scope;
use crate::model::error::Result;
use crate::model::input::{Input, parameter, request_query};
use crate::model::limits;
use crate::model::page::TimeRange;
use crate::model::time::Timestamp;
use crate::store::api_logs::{self, LogFilter, LogMatches};

request_query! {
    pub struct ApiLogQuery {
        #[param(minimum = 1, maximum = 1_000_000, default = 1)]
        page: u32,
        #[param(minimum = 1, maximum = 100, default = 20)]
        limit: u32,
        /// Part of a route or a path.
        route: String,
        method: String,
        #[param(minimum = 100, maximum = 599)]
        status_code: u16,
        request_id: String,
        /// A time or a date, included.
        from: String,
        to: String,
    }
}

#[derive(Serialize, ToSchema)]
pub struct ApiLogPage {
    pub data: Vec<ApiLog>,
    pub pagination: Pagination,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
pub struct Pagination {
    pub page: usize,
    pub limit: usize,
    pub total: usize,
    pub total_pages: usize,
}

impl Service {
    /// Successful publish calls are too many to log them all. Does not block.
    pub fn samples_publish(&self, actor: &Actor, at: Timestamp) -> bool {
        self.api_log.samples_publish(actor.organisation.key, at)
    }

    /// Does not block.
    pub fn log_call(&self, actor: Option<&Actor>, call: LoggedCall) {
        self.api_log.add(actor.map_or(NOBODY, |actor| actor.organisation.key), call);
    }

    pub fn list_api_logs(&self, actor: &Actor, query: Input<ApiLogQuery>) -> Result<ApiLogPage> {
        let reach = actor.authorise_reach(Scope::ApiLogsRead)?;
        let Input { fields, mut problems } = query;
        let mut number =
            |name, given, range| problems.parameter(name, given, parameter::number(range));
        let page = number("page", &fields.page, 1..=limits::API_LOG_PAGES).unwrap_or(1) as usize;
        let limit =
            number("limit", &fields.limit, 1..=limits::API_LOG_PAGE_ROWS).unwrap_or(20) as usize;
        let filter = LogFilter {
            status_code: number("statusCode", &fields.status_code, 100..=599),
            route: problems.parameter("route", &fields.route, parameter::text),
            method: problems.parameter("method", &fields.method, |text| Ok(text.to_uppercase())),
            request_id: problems.parameter("requestId", &fields.request_id, parameter::text),
            times: TimeRange::read(&mut problems, &fields.from, &fields.to),
        };
        let (rows, most) = ((page - 1) * limit..page * limit, limits::API_LOG_ROWS_ACROSS);
        if reach.tenant().is_none() && rows.end > most {
            problems.add(
                "page",
                format!("must end within {most} rows, across organisations: use from and to"),
            );
        }
        problems.finish()?;
        // On a full disk the newest rows are lost, and the rest can still be read.
        self.api_log.flush().ok();
        let (mut matches, mut data) = (LogMatches::default(), Vec::new());
        self.read_each(self.tenants_within(&reach)?, |db, tenant| {
            api_logs::search(db, &tenant, &filter, rows.end, &mut matches)
        })?;
        let total = matches.total;
        self.read_each(matches.run(rows), |db, found| {
            api_logs::get(db, &found).map(|row| data.extend(row))
        })?;
        if !actor.may_see_operators_calls() {
            self.conceal_operator(actor, &mut data)?;
        }
        let pagination = Pagination { page, limit, total, total_pages: total.div_ceil(limit) };
        Ok(ApiLogPage { data, pagination })
    }

    /// Names only the callers that are surely the reader's own, as the audit log does.
    fn conceal_operator(&self, reader: &Actor, rows: &mut [ApiLog]) -> Result<()> {
        let clients_of = |home| self.clients.of_organisation(home, i64::MAX.into(), usize::MAX);
        let own = reader.organisation.key;
        let mut operators = clients_of(self.tenants.organisation_by_id(organisation::DEFAULT)?.key);
        operators.retain(|client| client.scopes.has(Scope::OrganisationsAny));
        // A row has only a `clientId`, and a tenant could register the operator's. So the operator's come last, and win.
        let clients = [clients_of(own), operators].concat();
        let homes: HashMap<_, _> =
            clients.iter().map(|client| (&client.client_id, client.organisation)).collect();
        for ApiLog { call, .. } in rows {
            let label = match call.client_id.as_ref().map(|id| homes.get(id)) {
                None if call.is_by_admin_key() => None,
                None => continue,
                Some(Some(home)) if *home == own => continue,
                Some(Some(_)) => Some(PROVIDER.into()),
                Some(None) => Some(DELETED_CLIENT.into()),
            };
            (call.client_id, call.acting_user_id, call.ip_address) = (label, None, String::new());
        }
        Ok(())
    }
}
