//! The brand's logo and colours, as files. They need no sign-in, and their addresses change when they do.

use axum::extract::{Path, State};
use axum::http::StatusCode;
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};

use super::assets::FOR_GOOD;
use super::links::Links;
use crate::model::branding::{Branding, Color, Palette};
use crate::model::delivery::fingerprint;
use crate::service::Service;

impl Links {
    pub fn logo_of(&self, branding: &Branding) -> Option<String> {
        let version = fingerprint(branding.logo.as_ref()?.as_bytes());
        Some(format!("{}/assets/{version:x}/brand/logo", self.root))
    }

    /// The brand's if this is a visitor's page and it has one.
    pub fn brand_logo(&self) -> Option<String> {
        self.logo_of(&self.portal.as_ref()?.branding)
    }

    /// A brand with no logo does not get Hookwell's.
    pub fn icon(&self) -> Option<String> {
        self.brand_logo().or_else(|| (!self.is_branded()).then(|| self.asset("logo.svg")))
    }

    pub fn accent_styles(&self) -> Option<String> {
        let color = self.portal.as_ref()?.branding.accent_color.as_ref()?;
        Some(self.asset(&format!("brand/accent/{}", color.trim_start_matches('#'))))
    }
}

pub async fn logo(State(service): State<Service>) -> Response {
    let Some(logo) = service.public_branding().logo_image() else {
        return StatusCode::NOT_FOUND.into_response();
    };
    ([(CONTENT_TYPE, &*logo.media_type()), (CACHE_CONTROL, FOR_GOOD)], logo.bytes).into_response()
}

pub async fn accent(Path((_version, digits)): Path<(String, String)>) -> Response {
    let Ok(fill) = Color::parse(&format!("#{digits}")) else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let (light, dark, ink, hover) =
        (Palette::light(fill), Palette::dark(fill), fill.ink(), fill.hovered());
    let styles = format!(
        ":root {{ --accent: light-dark({}, {}); --accent-soft: light-dark({}, {}); \
         --accent-fill: {fill}; --accent-hover: {hover}; --accent-ink: {ink}; }}\n",
        light.text, dark.text, light.soft, dark.soft
    );
    ([(CONTENT_TYPE, "text/css"), (CACHE_CONTROL, FOR_GOOD)], styles).into_response()
}
