//! Tests of the whole server, through its API and what it sends. Modules mirror the URLs.
//! Each test has its own server, database file, clock, name table and loopback receivers.

#[path = "../support/mod.rs"]
mod support;

mod alerts;
mod branding;
mod catalog;
mod catalog_import;
mod conventions;
mod events;
mod faults;
mod fixtures;
mod forms;
mod limits;
mod mail;
mod monitoring;
mod openapi;
mod organisations;
mod pages;
mod portal;
mod running;
mod short_form;
mod storage;
mod svix;
mod webhooks;
mod wire;
