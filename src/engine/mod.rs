//! Publishing, scheduling and sending, on plain threads.
//!
//! An event that was acknowledged is on disk with its deliveries, and each of those is attempted
//! until it succeeds, dies or is cancelled. "In flight" lives only in memory: after a crash,
//! whatever is unfinished is simply due again.
//!
//! Imports go rightwards only: `upkeep → delivery → publish → mail → registry → dispatch → egress`.

pub mod delivery;
pub mod dispatch;
pub mod egress;
pub mod mail;
pub mod publish;
pub mod registry;
pub mod upkeep;

use std::sync::Arc;
use std::time::Duration;

use crate::model::clock::Clock;
use crate::model::subscription::retry::RetrySchedule;
use crate::store::Store;
use delivery::{Attempter, ManualAttempts, Pulls, Recorder};
use dispatch::{BulkChanges, Dispatcher};
use egress::Egress;
use mail::{Mail, MailServer};
use publish::{Alerts, DiskBudget, Intake, Publisher};
use registry::{Catalog, Clients, CurrentBranding, Organisations, Subscriptions, Tenants};
use upkeep::{ApiLog, BackupSchedule, Periods, Recoveries, Upkeep};

pub struct Options {
    pub disable_after: Duration,
    pub retention: Duration,
    pub retry_schedule: RetrySchedule,
    pub hold_deliveries: bool,
    pub sending_threads: u32,
    pub mail_server: Option<MailServer>,
    pub backups: Option<Arc<BackupSchedule>>,
}

/// What the service calls. Each part owns its state.
#[derive(Clone)]
pub struct Parts {
    pub(crate) clock: Clock,
    pub(crate) store: Arc<Store>,
    pub(crate) egress: Arc<Egress>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) tenants: Arc<Tenants>,
    pub(crate) organisations: Arc<Organisations>,
    pub(crate) subscriptions: Arc<Subscriptions>,
    pub(crate) clients: Arc<Clients>,
    pub(crate) catalog: Arc<Catalog>,
    pub(crate) branding: Arc<CurrentBranding>,
    pub(crate) mail: Option<Arc<Mail>>,
    pub(crate) budget: Arc<DiskBudget>,
    pub(crate) publisher: Arc<Publisher>,
    pub(crate) manual: Arc<ManualAttempts>,
    pub(crate) pulls: Arc<Pulls>,
    pub(crate) recoveries: Arc<Recoveries>,
    pub(crate) api_log: Arc<ApiLog>,
    pub(crate) backups: Option<Arc<BackupSchedule>>,
}

/// Starts the parts, and stops them in order.
pub struct Engine {
    parts: Parts,
    upkeep: Upkeep,
}

impl Engine {
    pub fn start(
        options: Options,
        store: Store,
        egress: Egress,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        let store = Arc::new(store);
        Self::assemble(options, store.clone(), egress.into(), clock).inspect_err(|_| store.close())
    }

    fn assemble(
        options: Options,
        store: Arc<Store>,
        egress: Arc<Egress>,
        clock: Clock,
    ) -> anyhow::Result<Self> {
        let Options {
            disable_after,
            retention,
            retry_schedule,
            hold_deliveries,
            sending_threads,
            mail_server,
            backups,
        } = options;
        let dispatcher = Dispatcher::new(&store, &clock, sending_threads, hold_deliveries);
        let bulk = BulkChanges::new(&dispatcher);

        // However long the queue is, none of it is read here.
        let tenants = Arc::<Tenants>::default();
        let (clients, catalog) = (store.read(Clients::load)?, store.read(Catalog::load)?);
        let organisations =
            store.read(|db| Organisations::load(db, &tenants, &clients, &dispatcher, &bulk))?;
        let subscriptions =
            Subscriptions::load(&store, &tenants, &dispatcher, &bulk, &retry_schedule)?;

        let intake = Intake::new(&tenants, &dispatcher);
        let budget = DiskBudget::new(&store, &tenants, hold_deliveries);
        let mail = mail_server.map(Mail::new).map(Arc::new);
        let alerts = Alerts::new(&tenants, &intake, &bulk, &budget, mail.clone());
        let recorder = Recorder::new(
            &store,
            &dispatcher,
            &subscriptions,
            &alerts,
            &bulk,
            &budget,
            disable_after,
        );
        let attempter = Attempter::new(&store, &tenants, &egress, &clock);
        let parts = Parts {
            branding: store.read(CurrentBranding::load)?,
            mail,
            backups,
            publisher: Publisher::new(&store, &tenants, &intake, &budget, &clock),
            manual: ManualAttempts::new(&store, &tenants, &intake, &dispatcher, &budget),
            pulls: Pulls::new(&store, &tenants, &dispatcher, &recorder, &clock),
            recoveries: Recoveries::new(&store, &tenants, &intake, &dispatcher, &budget)?,
            api_log: ApiLog::new(&store, &tenants),
            clock,
            store,
            egress,
            dispatcher,
            tenants,
            organisations,
            subscriptions,
            clients,
            catalog,
            budget,
        };

        let Parts { store, tenants, dispatcher, clock, budget, .. } = &parts;
        let mut tasks = vec![
            upkeep::check_writing(),
            upkeep::close_idle_connections(&parts.egress),
            parts.api_log.task(),
            upkeep::count_new_rows(),
            upkeep::measure_usage(),
            upkeep::report_damage(&alerts),
            upkeep::review_health(&alerts),
            upkeep::continue_bulk_changes(&bulk),
            upkeep::release_delayed(tenants, dispatcher),
            parts.recoveries.task(),
        ];
        if !hold_deliveries {
            tasks.extend(
                parts.mail.iter().map(|mail| upkeep::send_mail(mail, tenants, &parts.branding)),
            );
            let periods = Periods::new(tenants, retention);
            tasks.push(upkeep::watch_queues(tenants, dispatcher, &alerts, &periods));
            tasks.push(upkeep::prune_audit_log());
            tasks.extend(upkeep::pruning(&periods, budget));
            tasks.extend(parts.backups.iter().map(|backups| backups.task(&alerts)));
        }
        tasks.extend([
            upkeep::finish_erasures(tenants, dispatcher),
            upkeep::scrub_old_pages(),
            upkeep::empty_log(),
            upkeep::shrink_file(),
        ]);
        dispatcher.start(
            Box::new(move |permit, queued, built| attempter.attempt(permit, queued, built)),
            move || recorder.submit(),
        )?;
        Ok(Self { upkeep: Upkeep::start(store, clock, tasks)?, parts })
    }

    pub fn parts(&self) -> Parts {
        self.parts.clone()
    }

    /// Returns once both the writer and the scheduler have answered.
    pub fn heartbeat(&self) {
        self.parts.store.between_commits(|_| ());
        self.parts.dispatcher.ask(|_, _| ());
    }

    /// Waits until nothing that is due remains, upkeep included.
    pub fn settle(&self) {
        loop {
            let attempts = self.parts.dispatcher.wait_until_quiet();
            self.upkeep.run_all_now();
            if self.parts.dispatcher.wait_until_quiet() == attempts {
                return;
            }
        }
    }

    /// Starts no more attempts, and waits until those in flight are recorded and upkeep has ended. Events are still taken.
    pub fn wind_down(&mut self) {
        self.parts.dispatcher.hold();
        // A test or replay that was let in just before reaches the scheduler with its write.
        self.parts.store.wait_for_earlier_writes();
        self.parts.dispatcher.wait_until_quiet();
        self.upkeep.stop();
    }

    /// Long polls answer with what they have, from now on.
    pub fn end_waits(&self) {
        self.parts.tenants.dismiss_listeners();
        self.parts.pulls.end_waits();
    }

    /// Closes the database. It follows `wind_down`.
    pub fn stop(&mut self) {
        self.parts.dispatcher.stop();
        if let Err(error) = self.parts.api_log.flush() {
            tracing::error!("cannot write the last of the API log: {error}");
        }
        self.parts.store.close();
    }
}
