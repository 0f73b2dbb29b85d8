//! Sends the mail that is due, an organisation at a time.
//!
//! A fault of the mail server leaves the queue as it is. A fault with one organisation puts off that one alone.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::runner::{Run, Task};
use crate::engine::mail::{Letter, Mail, Notice, Session, Verdicts};
use crate::engine::registry::{CurrentBranding, Tenants};
use crate::model::access::organisation::Organisation;
use crate::model::error::{Error, ErrorKind, Result};
use crate::model::id::{Key, OrganisationKey};
use crate::model::mail::{Mailing, Outcome, QUIET};
use crate::model::time::Moment;
use crate::store::{Db, health, mail};

/// Mail servers limit how many messages one connection may carry.
const ORGANISATIONS_PER_CONNECTION: u32 = 20;
const FIRST_WAIT: Duration = Duration::from_secs(5);
const LONGEST_WAIT: Duration = Duration::from_mins(5);

/// Why sending ended early.
#[derive(derive_more::From)]
enum Fault {
    Server(anyhow::Error),
    Own(Error),
}

struct Outage {
    cause: String,
    wait: Duration,
    until: Moment,
}

struct Mailer {
    mail: Arc<Mail>,
    tenants: Arc<Tenants>,
    branding: Arc<CurrentBranding>,
    /// Until it has worked, the server is tried even with nothing to send, so a wrong password shows at the start.
    is_server_proven: bool,
    outage: Option<Outage>,
    session: Option<Session>,
}

/// What an organisation's contacts have yet to hear.
struct Round {
    mailing: Mailing,
    newest: Key,
    messages: Vec<(Vec<String>, Vec<Notice>)>,
}

pub fn send_mail(
    mail: &Arc<Mail>,
    tenants: &Arc<Tenants>,
    branding: &Arc<CurrentBranding>,
) -> Task {
    let mut mailer = Mailer {
        mail: mail.clone(),
        tenants: tenants.clone(),
        branding: branding.clone(),
        is_server_proven: false,
        outage: None,
        session: None,
    };
    Task::new("mail", move |run| mailer.send_all_due(run))
}

impl Mailer {
    fn send_all_due(&mut self, run: &Run) -> Result<()> {
        while self.outage.as_ref().is_none_or(|outage| outage.until <= run.clock.steady()) {
            let now = run.clock.steady();
            let due = run.store.read(|db| mail::due(db, now, ORGANISATIONS_PER_CONNECTION))?;
            if due.is_empty() && self.is_server_proven {
                break;
            }
            let visited = self.send_on_one_connection(run, due);
            self.hang_up(run)?;
            match visited {
                Ok(()) => self.note_working(),
                Err(Fault::Server(cause)) => {
                    self.note_outage(cause.to_string(), run.clock.steady())
                }
                Err(Fault::Own(error)) => return Err(error),
            }
        }
        Ok(())
    }

    fn note_working(&mut self) {
        if self.outage.take().is_some() {
            tracing::info!("the mail server works again");
        }
        self.is_server_proven = true;
        self.mail.is_failing.store(false, Relaxed);
    }

    fn note_outage(&mut self, cause: String, now: Moment) {
        let earlier = self.outage.take();
        if earlier.as_ref().is_none_or(|earlier| earlier.cause != cause) {
            tracing::error!(cause, "the mail server cannot be used, so mail waits");
        }
        let wait = earlier.map_or(FIRST_WAIT, |earlier| LONGEST_WAIT.min(earlier.wait * 2));
        (self.outage, self.is_server_proven) =
            (Some(Outage { cause, wait, until: now + wait }), false);
        self.mail.is_failing.store(true, Relaxed);
    }

    fn send_on_one_connection(
        &mut self,
        run: &Run,
        due: Vec<OrganisationKey>,
    ) -> Result<(), Fault> {
        self.with_session(run, |_| ())?;
        for key in due {
            match self.send_to_contacts(run, key) {
                Err(Fault::Own(error)) if error.kind != ErrorKind::Unavailable => {
                    // Its session may be in the middle of a message.
                    self.session = None;
                    // An organisation that is not found is being erased, and its mail with it.
                    if error.kind != ErrorKind::NotFound {
                        tracing::error!(
                            "an organisation's mail cannot be written, and waits: {error}"
                        );
                    }
                    run.step(move |tx| mail::postpone(tx, key, tx.now + QUIET))?;
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    fn send_to_contacts(&mut self, run: &Run, key: OrganisationKey) -> Result<(), Fault> {
        let organisation = self.tenants.organisation(key)?;
        let Round { mut mailing, newest, messages } =
            run.store.read(|db| self.read_round(db, &organisation))?;
        let mut outcomes = BTreeMap::new();
        for (contacts, notices) in messages {
            match self.send(run, &organisation, &contacts, notices) {
                Ok(verdicts) => outcomes.extend(self.report(&organisation, verdicts)),
                // What the others have had must still be saved.
                Err(Fault::Server(_)) if !outcomes.is_empty() => {
                    outcomes.extend(contacts.into_iter().map(|one| (one, Outcome::Interrupted)));
                }
                Err(fault) => return Err(fault),
            }
        }
        for address in mailing.conclude(newest, &outcomes, run.clock.steady()) {
            let organisation = &organisation.id;
            tracing::error!(
                organisation,
                address,
                "mail was deferred for three days, and is dropped"
            );
        }
        Ok(run.step(move |tx| mail::save(tx, key, &mailing))?)
    }

    fn read_round(&self, db: &Db, organisation: &Organisation) -> Result<Round> {
        let (mailing, mut messages) = (mail::mailing(db, organisation.key)?, Vec::new());
        for (told, contacts) in mailing.groups(&organisation.contact_emails) {
            let mut notices = Vec::new();
            for alerted in mail::alerted_after(db, organisation.key, told)? {
                if let Ok(subscription) = self.tenants.live_subscription(alerted.subscription) {
                    let health = health::stored(db, alerted.subscription)?;
                    notices.push(Notice::new(&subscription, &health, alerted.was_disabled));
                }
            }
            messages.extend((!notices.is_empty()).then_some((contacts, notices)));
        }
        Ok(Round { mailing, newest: mail::newest_alert(db, organisation.key)?, messages })
    }

    fn send(
        &mut self,
        run: &Run,
        organisation: &Organisation,
        contacts: &[String],
        notices: Vec<Notice>,
    ) -> Result<Verdicts, Fault> {
        let (contacts, key) = (contacts.to_vec(), organisation.key);
        let begun = self.with_session(run, move |session| session.begin(&contacts))?;
        let (accepted, mut verdicts) = begun.inspect_err(|_| self.session = None)?;
        if !accepted.is_empty() {
            let branding = self.branding.get();
            let letter = Letter::new(&self.mail.server, &branding, organisation, notices);
            let message = letter.format(&accepted, run.clock.wall())?;
            // If a crash leaves it unknown whether the message went, the next still keeps its distance.
            run.step(move |tx| mail::postpone(tx, key, tx.now + QUIET))?;
            self.tenants.organisation(key)?;
            verdicts
                .extend(self.with_session(run, move |session| session.finish(accepted, &message))?);
        }
        if verdicts.values().any(|(outcome, _)| *outcome != Outcome::Sent) {
            self.hang_up(run)?;
        }
        Ok(verdicts)
    }

    fn report(&self, organisation: &Organisation, verdicts: Verdicts) -> Vec<(String, Outcome)> {
        let organisation = &organisation.id;
        for (address, (outcome, cause)) in &verdicts {
            match outcome {
                Outcome::Sent => {}
                Outcome::Refused => {
                    tracing::error!(
                        organisation,
                        address,
                        cause,
                        "mail was refused, and is dropped"
                    );
                }
                _ => tracing::warn!(organisation, address, cause, "mail will be tried again"),
            }
            let total = if *outcome == Outcome::Sent { &self.mail.sent } else { &self.mail.failed };
            total.fetch_add(1, Relaxed);
        }
        verdicts.into_iter().map(|(address, (outcome, _))| (address, outcome)).collect()
    }

    /// Connects first, if need be.
    fn with_session<T: Send + 'static>(
        &mut self,
        run: &Run,
        work: impl FnOnce(&mut Session) -> T + Send + 'static,
    ) -> Result<T, Fault> {
        let (session, mail) = (self.session.take(), self.mail.clone());
        let (output, session) = run.wait_on_thread(move || {
            let mut session = session.map_or_else(|| mail.server.connect(), Ok)?;
            anyhow::Ok((work(&mut session), session))
        })??;
        self.session = Some(session);
        Ok(output)
    }

    fn hang_up(&mut self, run: &Run) -> Result<()> {
        self.session.take().map_or(Ok(()), |session| run.wait_on_thread(|| session.close()))
    }
}
