//! The addresses that pages link to, as a browser must ask for them.

use super::assets;
use super::visit::Portal;
use crate::http::site::Site;
use crate::model::access::visit::UI_ROOT;

#[derive(Clone)]
pub struct Links {
    pub site: Site,
    pub root: String,
    /// If the address is a portal visitor's.
    pub portal: Option<Portal>,
}

impl Links {
    pub fn of(site: &Site) -> Self {
        Self { site: site.clone(), root: format!("{}{UI_ROOT}", site.base_path), portal: None }
    }

    pub fn start(&self) -> &str {
        self.portal.as_ref().map_or(&self.root, |portal| &portal.root)
    }

    /// The start of the addresses of an organisation's pages. A visitor has only one.
    pub fn pages_of(&self, organisation: &str) -> String {
        self.portal.as_ref().map_or_else(
            || format!("{}/orgs/{organisation}", self.root),
            |portal| portal.root.clone(),
        )
    }

    pub fn asset(&self, name: &str) -> String {
        format!("{}/assets/{}/{name}", self.root, *assets::VERSION)
    }
}
