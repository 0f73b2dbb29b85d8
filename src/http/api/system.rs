//! `/healthz` and `/metrics`

use std::fmt;

use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::registry::Registry;
use utoipa_axum::routes;

use super::call::{ApiCall, Reply, Routes};
use crate::http::blocking::blocking;
use crate::model::durations::Distribution;
use crate::model::error::Error;
use crate::service::Service;
use crate::service::system::{Metric, Reading};

pub fn routes() -> Routes {
    Routes::new().routes(routes!(get_health)).routes(routes!(get_metrics))
}

/// Check the server's health
#[utoipa::path(
    get, path = "/healthz", tag = "System",
    responses((status = 200, description = "Ready, and able to write.", body = String, content_type = "text/plain")),
)]
async fn get_health(State(service): State<Service>) -> Reply {
    blocking(move || service.check_health()).await.map(|()| "ok\n".into_response())
}

/// Get Prometheus metrics
#[utoipa::path(
    get, path = "/metrics", tag = "System", security(("bearer" = ["system:read"])),
    responses((status = 200, description = "Prometheus text.", body = String, content_type = "text/plain")),
)]
async fn get_metrics(call: ApiCall) -> Reply {
    let (mut registry, mut page) = (Registry::with_prefix("hookwell"), String::new());
    registry.register_collector(Box::new(Scrape(call.run(Service::metrics).await?)));
    prometheus_text::encode(&mut page, &registry).map_err(Error::internal)?;
    Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], page).into_response())
}

#[derive(Debug)]
struct Scrape(Vec<Metric>);

impl Collector for Scrape {
    fn encode(&self, mut page: DescriptorEncoder) -> fmt::Result {
        for Metric { name, help, reading } in &self.0 {
            // The library puts the suffix back.
            let (name, kind) = match (name.strip_suffix("_total"), reading) {
                (Some(stem), _) => (stem, MetricType::Counter),
                (None, Reading::Histogram(_)) => (*name, MetricType::Histogram),
                (None, _) => (*name, MetricType::Gauge),
            };
            let mut metric = page.encode_descriptor(name, help, None, kind)?;
            match reading {
                Reading::Number(count) if matches!(kind, MetricType::Counter) => {
                    ConstCounter::new(*count).encode(metric)?;
                }
                Reading::Number(value) => metric.encode_gauge(value)?,
                Reading::ByCause(counts) => {
                    for (cause, count) in counts {
                        let labels = [("cause", <&str>::from(cause))];
                        ConstCounter::new(*count).encode(metric.encode_family(&labels)?)?;
                    }
                }
                Reading::Histogram(Distribution { buckets, total_seconds }) => {
                    let count = buckets.iter().map(|(_, count)| count).sum();
                    metric.encode_histogram::<NoLabelSet>(*total_seconds, count, buckets, None)?;
                }
            }
        }
        Ok(())
    }
}
