//! The command line: a file for each command, whose `Options` carry its help.

mod backup;
mod check;
mod client;
mod completions;
mod demo;
mod health;
mod import;
mod listen;
mod login;
mod man;
mod publish;
mod restore;
mod rotate_master_key;
mod serve;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

/// A self-hosted webhook sender
///
/// Publish an event once. Hookwell stores it, signs it, delivers it to every matching
/// subscription, retries failures and records each attempt.
#[derive(Parser)]
#[command(name = "hookwell", version, max_term_width = 100)]
#[command(after_help = r#"To begin:
  hookwell serve     # then open the link that it prints, and add a subscription
  hookwell publish --type document.created --data '{"document_id": "doc_1"}'

Each command's --help has examples. A running server has its API reference at /api/v1/docs."#)]
enum Command {
    Serve(Box<serve::Options>),
    Demo(demo::Options),
    Login(login::Options),
    Publish(Box<publish::Options>),
    Listen(listen::Options),
    Import(import::Options),
    Health(health::Options),
    Backup(backup::Options),
    Restore(restore::Options),
    Check(check::Options),
    RotateMasterKey(rotate_master_key::Options),
    Completions(completions::Options),
    Man(man::Options),
}

pub fn run() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Serve(options) => serve::run(*options),
        Command::Demo(options) => demo::run(options),
        Command::Login(options) => login::run(options),
        Command::Publish(options) => publish::run(*options),
        Command::Listen(options) => listen::run(options),
        Command::Import(options) => import::run(options),
        Command::Health(options) => health::run(options),
        Command::Backup(options) => backup::run(options),
        Command::Restore(options) => restore::run(options),
        Command::Check(options) => check::run(options),
        Command::RotateMasterKey(options) => rotate_master_key::run(options),
        Command::Completions(options) => completions::run(options, Command::command()),
        Command::Man(options) => man::run(options, Command::command()),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error:#}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}
