//! `hookwell import`: copies another sender's configuration, as a client of both.

mod calls;
mod svix;

use anstream::println;
use anyhow::{Context, Result, ensure};
use url::Url;

use self::calls::{Source, Target};
use self::svix::Import;
use super::client::{ClientOptions, server_url};
use crate::app::key_variable;

/// Copy event types, applications and endpoints from a running Svix
///
/// They keep their ids, uids, secrets, headers and channels. Messages are not copied. Svix's token
/// is read from SVIX_AUTH_TOKEN, and nothing there is changed. Run it again to carry on after an
/// interruption, or to copy later changes. It exits with 1 if anything could not be carried over.
#[derive(clap::Args)]
#[command(after_help = "Example:
  SVIX_AUTH_TOKEN=… hookwell import svix --from https://svix.example.com")]
pub struct Options {
    /// The sender to copy from
    sender: Sender,
    /// Its address, without /api/v1
    #[arg(long, value_name = "URL", value_parser = server_url)]
    from: Url,
    /// Read everything, and change nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    client: ClientOptions,
}

#[derive(Clone, clap::ValueEnum)]
enum Sender {
    Svix,
}

pub fn run(options: Options) -> Result<()> {
    let Options { sender: Sender::Svix, from, dry_run, client } = options;
    let token = key_variable("SVIX_AUTH_TOKEN")?.context("set SVIX_AUTH_TOKEN to Svix's token")?;
    let source = Source::new(client.server.at(from.clone()).bearing(token.trim())?, from);
    let import = Import::new(source, Target::new(client.client()?, dry_run));
    let outcome = import.everything();

    let mut left_out = import.left_out.lock();
    println!("{} {}.", if dry_run { "Would copy" } else { "Copied" }, import.counts());
    print_list("Disabled, since Svix no longer has them:", &mut import.disabled.lock());
    print_list("Not carried over:", &mut left_out);
    outcome.context("the import stopped, and can be run again")?;
    ensure!(left_out.is_empty(), "not everything can be carried over: see the list above");
    Ok(())
}

fn print_list(heading: &str, lines: &mut [String]) {
    if !lines.is_empty() {
        println!("{heading}");
        lines.sort();
        // Svix's text must not reach the terminal as control characters.
        lines.iter().for_each(|line| println!("  {}", line.replace(char::is_control, " ")));
    }
}
