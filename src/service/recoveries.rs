//! Recovering dead letters and missed events, for one subscription or many, and giving dead letters up.

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde::Serialize;
use utoipa::ToSchema;

use super::{PageQuery, Service};
use crate::model::access::Actor;
use crate::model::access::scope::Scope;
use crate::model::delivery::recovery::{
    Coverage, EVERY_ORGANISATION, KINDS, Recovery, RecoveryState, Search, Stage, Subscriptions,
};
use crate::model::error::{Error, Result};
use crate::model::id::{RecoveryId, SubscriptionId, SubscriptionKey};
use crate::model::input::{Field, Input, one_of_the_words, request_body, request_query};
use crate::model::limits;
use crate::model::page::{Page, TimeRange};
use crate::model::subscription::Subscription;
use crate::model::time::{Moment, Timestamp};
use crate::store::{Db, events, losses, recoveries, subscriptions};

one_of_the_words!(RecoveryKind = KINDS);

request_body! {
    pub struct RecoveryFields {
        /// A time or a date, included. Left out, all that is kept. A dead letter matches by its event or by its death.
        #[schema(example = "2026-08-26")]
        from: String,
        to: String,
        /// `missed` is every matching event that was never queued, even from before the subscription was made.
        /// `missed_while_disabled` is only those that it would have been sent had it been enabled.
        #[schema(min_items = 1, required, nullable = false, example = json!(["dead_letters", "missed_while_disabled"]))]
        include: Vec<String> as Vec<RecoveryKind>,
        /// For `POST /webhooks/recover`: only these subscriptions.
        #[schema(min_items = 1, max_items = 250)]
        subscription_ids: Vec<String>,
        /// Count, and queue nothing.
        dry_run: bool,
    }
}

request_query! {
    pub struct GiveUpQuery {
        /// A time or a date, included. A dead letter matches by its event or by its death.
        from: String,
        to: String,
    }
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
#[schema(as = Recovery)]
pub struct RecoveryView {
    /// Null for a dry run.
    pub id: Option<RecoveryId>,
    pub state: RecoveryState,
    /// Events found so far: those queued and those skipped.
    pub matched: u64,
    pub queued: u64,
    /// Of those queued, the dead letters.
    pub dead_letters: u64,
    /// Of those queued, the missed events.
    pub missed: u64,
    /// Dead letters whose event has succeeded or is waiting, and events that were erased or cannot be read.
    pub skipped: u64,
    /// Across organisations, the subscriptions that were left unfinished for lack of storage.
    pub subscriptions_without_space: u64,
    pub progress_percent: u8,
    /// The organisation's oldest event that is still stored. Nothing before it can be recovered.
    pub oldest_available: Option<Timestamp>,
    pub created_at: Timestamp,
    /// A job that is started with this leaves out all that was lost after the count.
    #[serde(skip)]
    pub as_of: Moment,
}

fn view(db: &Db, job: &Recovery) -> Result<RecoveryView> {
    let Search { queued, skipped, as_of, subscriptions_without_space, .. } = job.search;
    let oldest = events::first_from(db, job.coverage.organisation, 1)?;
    let oldest = oldest.map(|position| events::heading(db, position.key));
    Ok(RecoveryView {
        id: Some(job.id),
        state: job.state,
        matched: queued + skipped,
        queued,
        dead_letters: job.search.queued_dead,
        missed: job.search.queued_missed,
        skipped,
        subscriptions_without_space,
        progress_percent: job.search.progress_percent(),
        oldest_available: oldest.transpose()?.map(|event| event.timestamp),
        created_at: job.created_at,
        as_of,
    })
}

/// A request that has been checked.
struct Plan {
    coverage: Coverage,
    search: Search,
    is_dry_run: bool,
}

impl Service {
    /// Here and below, no `id` means every subscription in the caller's reach.
    pub fn recover(
        &self,
        actor: &Actor,
        id: Option<&str>,
        input: Input<RecoveryFields>,
    ) -> Result<RecoveryView> {
        let plan = self.plan(actor, id, input, self.clock.steady())?;
        if plan.is_dry_run { self.count_plan(plan, None) } else { self.start_plan(actor, plan) }
    }

    /// A dry run for a page. If the time runs out its state is `Running`, and its numbers are lower bounds.
    pub fn count_lost(
        &self,
        actor: &Actor,
        id: Option<&str>,
        input: Input<RecoveryFields>,
        time: Duration,
    ) -> Result<RecoveryView> {
        self.count_plan(self.plan(actor, id, input, self.clock.steady())?, Some(time))
    }

    /// Starts a job for no more than was counted at that moment.
    pub fn recover_as_counted(
        &self,
        actor: &Actor,
        id: Option<&str>,
        input: Input<RecoveryFields>,
        as_of: Moment,
    ) -> Result<RecoveryView> {
        let plan = self.plan(actor, id, input, as_of.clamp(Moment(1), self.clock.steady()))?;
        let has_changed = |one: &Arc<Subscription>| {
            one.id.key.0 < plan.search.end_key()
                && one.selection_revision.0 >= plan.search.end_key()
        };
        if self.covered(actor, &plan.coverage)?.iter().any(has_changed) {
            return Err(Error::conflict(
                "The patterns or the filter changed after the count, so nothing was sent.",
            ));
        }
        self.start_plan(actor, plan)
    }

    /// A quick count of what the subscription missed while it was disabled, and whether that is all.
    pub fn count_missed(&self, actor: &Actor, id: &str, time: Duration) -> Result<(u64, bool)> {
        let coverage = self.coverage(actor, Scope::WebhooksRead, Some(id))?;
        let search = Search { missed_while_disabled: true, ..Search::default() };
        let mut search = self.begin_search(search, TimeRange::default(), self.clock.steady());
        self.recoveries.count(&coverage, &mut search, Some(Instant::now() + time))?;
        Ok((search.queued, search.is_done()))
    }

    pub fn get_recovery(&self, actor: &Actor, id: &str, job_id: &str) -> Result<RecoveryView> {
        self.recovery_job(actor, Some(id), job_id)
    }

    pub fn get_organisation_recovery(&self, actor: &Actor, job_id: &str) -> Result<RecoveryView> {
        self.recovery_job(actor, None, job_id)
    }

    pub fn list_recoveries(
        &self,
        actor: &Actor,
        id: &str,
        query: Input<PageQuery>,
    ) -> Result<Page<RecoveryView>> {
        self.recovery_jobs(actor, Some(id), query)
    }

    pub fn list_organisation_recoveries(
        &self,
        actor: &Actor,
        query: Input<PageQuery>,
    ) -> Result<Page<RecoveryView>> {
        self.recovery_jobs(actor, None, query)
    }

    pub fn cancel_recovery(&self, actor: &Actor, id: &str, job_id: &str) -> Result<()> {
        self.get_recovery(actor, id, job_id)?;
        self.recoveries.cancel(actor.into(), job_id.parse::<RecoveryId>()?.key)
    }

    pub fn cancel_organisation_recovery(&self, actor: &Actor, job_id: &str) -> Result<()> {
        self.get_organisation_recovery(actor, job_id)?;
        self.recoveries.cancel(actor.into(), job_id.parse::<RecoveryId>()?.key)
    }

    fn recovery_job(&self, actor: &Actor, id: Option<&str>, job_id: &str) -> Result<RecoveryView> {
        let (own, job_id) =
            (self.coverage(actor, Scope::WebhooksReplay, id)?, job_id.parse::<RecoveryId>()?);
        self.store.read(|db| {
            let job = recoveries::get(db, job_id.key)?;
            let owner = job.coverage.organisation;
            let may_see = owner == own.organisation
                || owner == EVERY_ORGANISATION && actor.can(Scope::OrganisationsAny);
            let is_here =
                job.id == job_id && job.coverage.only_subscription() == own.only_subscription();
            if may_see && is_here { view(db, &job) } else { Err(RecoveryId::not_found()) }
        })
    }

    pub fn recovery_jobs(
        &self,
        actor: &Actor,
        id: Option<&str>,
        query: Input<PageQuery>,
    ) -> Result<Page<RecoveryView>> {
        let (own, paging) = (self.coverage(actor, Scope::WebhooksReplay, id)?, query.paging()?);
        self.store.read(|db| {
            let (before, count) = (paging.before(), paging.rows_to_read());
            let jobs =
                recoveries::list(db, own.organisation, own.only_subscription(), before, count)?;
            paging.page(jobs, |job| job.id.key).try_map(|job| view(db, &job))
        })
    }

    pub fn give_up_dead_letters(
        &self,
        actor: &Actor,
        id: &str,
        query: Input<GiveUpQuery>,
    ) -> Result<()> {
        self.give_up_as_counted(actor, id, query, self.clock.steady())
    }

    /// Those that died after that moment stay.
    pub fn give_up_as_counted(
        &self,
        actor: &Actor,
        id: &str,
        query: Input<GiveUpQuery>,
        as_of: Moment,
    ) -> Result<()> {
        let tenant = actor.authorise(Scope::WebhooksReplay)?;
        let subscription = self.tenants.subscription(&tenant, id.parse()?)?;
        let Input { fields, mut problems } = query;
        let times = TimeRange::read(&mut problems, &fields.from, &fields.to);
        problems.finish()?;
        let search = self.begin_search(Search::default(), times, as_of);
        self.recoveries.give_up(actor.into(), subscription.id.key, &search)
    }

    /// For a page to hand back as `as_of`.
    pub fn moment(&self) -> Moment {
        self.clock.steady()
    }

    fn start_plan(&self, actor: &Actor, plan: Plan) -> Result<RecoveryView> {
        let job = self.recoveries.start(actor.into(), plan.coverage, plan.search)?;
        self.store.read(|db| view(db, &job))
    }

    fn count_plan(&self, plan: Plan, time: Option<Duration>) -> Result<RecoveryView> {
        let Plan { coverage, mut search, .. } = plan;
        self.recoveries.count(&coverage, &mut search, time.map(|time| Instant::now() + time))?;
        let state =
            if search.is_done() { RecoveryState::Completed } else { RecoveryState::Running };
        let job = Recovery { id: (0, 0).into(), coverage, state, search, created_at: self.now() };
        Ok(RecoveryView { id: None, ..self.store.read(|db| view(db, &job))? })
    }

    fn begin_search(&self, search: Search, times: TimeRange, as_of: Moment) -> Search {
        let wall_lead_ms = self.clock.wall_lead_ms();
        Search { as_of, wall_lead_ms, stage: Stage::NextSubscription, ..search.between(times) }
    }

    fn coverage(&self, actor: &Actor, scope: Scope, id: Option<&str>) -> Result<Coverage> {
        let Some(id) = id else {
            let organisation = actor.authorise_reach(scope)?.key().unwrap_or(EVERY_ORGANISATION);
            return Ok(Coverage { organisation, subscriptions: Subscriptions::All });
        };
        let tenant = actor.authorise(scope)?;
        let key = self.tenants.subscription(&tenant, id.parse()?)?.id.key;
        Ok(Coverage { organisation: tenant.key, subscriptions: Subscriptions::One(key) })
    }

    fn plan(
        &self,
        actor: &Actor,
        id: Option<&str>,
        input: Input<RecoveryFields>,
        as_of: Moment,
    ) -> Result<Plan> {
        let mut coverage = self.coverage(actor, Scope::WebhooksReplay, id)?;
        let Input { fields, mut problems } = input;
        let from =
            problems.optional("from", fields.from.check(|text| Timestamp::parse_start(&text)));
        let to = problems.optional("to", fields.to.check(|text| Timestamp::parse_end(&text)));
        let times = TimeRange::checked(&mut problems, from, to);
        let include =
            if fields.include.is_absent() { Field::Value(Vec::new()) } else { fields.include };
        let search = problems.required("include", include.check(Search::including));
        let chosen = fields.subscription_ids.check(|ids| self.read_chosen(&coverage, &ids));
        if let Some(chosen) = problems.optional("subscriptionIds", chosen) {
            coverage.subscriptions = chosen;
        }
        let is_dry_run = problems.optional("dryRun", fields.dry_run).unwrap_or(false);
        let mut search = self.begin_search(problems.finish_with(search)?, times, as_of);
        search.may_read_any_event = actor.can(Scope::EventsRead);
        if search.missed && !search.may_read_any_event {
            self.check_reach(actor, &coverage, &search)?;
        }
        search.subscriptions =
            self.store.read(|db| recoveries::count_subscriptions(db, &coverage))?;
        Ok(Plan { coverage, search, is_dry_run })
    }

    fn read_chosen(&self, coverage: &Coverage, ids: &[String]) -> Result<Subscriptions, String> {
        if coverage.only_subscription().is_some() {
            return Err("is only for POST /webhooks/recover".into());
        }
        if !(1..=limits::CHOSEN_SUBSCRIPTIONS).contains(&ids.len()) {
            return Err(format!("must list 1 to {} subscriptions", limits::CHOSEN_SUBSCRIPTIONS));
        }
        let key_of = |(place, id): (usize, &String)| {
            let id = id.parse::<SubscriptionId>().ok();
            let live = id.and_then(|id| {
                self.tenants.live_subscription(id.key).ok().filter(|live| live.id == id)
            });
            let own = live.filter(|live| {
                [live.organisation, EVERY_ORGANISATION].contains(&coverage.organisation)
            });
            own.map(|own| own.id.key.0)
                .ok_or_else(|| format!("has no subscription's id at [{place}]"))
        };
        let mut keys = ids.iter().enumerate().map(key_of).collect::<Result<Vec<_>, _>>()?;
        keys.sort_unstable();
        keys.dedup();
        Ok(Subscriptions::Chosen(keys))
    }

    fn covered(&self, actor: &Actor, coverage: &Coverage) -> Result<Vec<Arc<Subscription>>> {
        let live = |key: SubscriptionKey| self.tenants.live_subscription(key).ok();
        match &coverage.subscriptions {
            Subscriptions::One(key) => Ok(Vec::from_iter(live(*key))),
            Subscriptions::Chosen(keys) => {
                Ok(keys.iter().filter_map(|key| live((*key).into())).collect())
            }
            Subscriptions::All => {
                let tenants =
                    self.tenants_within(&actor.authorise_reach(Scope::WebhooksReplay)?)?;
                let own = |tenant| {
                    self.tenants.subscriptions(
                        tenant,
                        SubscriptionKey(i64::MAX),
                        usize::MAX,
                        |_| true,
                    )
                };
                Ok(tenants.iter().flat_map(own).flatten().collect())
            }
        }
    }

    /// Sending events that a subscription never selected is a way to read them.
    fn check_reach(&self, actor: &Actor, coverage: &Coverage, search: &Search) -> Result<()> {
        if coverage.organisation == EVERY_ORGANISATION {
            return actor.authorise_reach(Scope::EventsRead).map(drop);
        }
        let latest = self.covered(actor, coverage)?.iter().map(|one| one.selection_revision).max();
        let Some(revision) = latest else { return Ok(()) };
        self.store.read(|db| {
            let sequences = losses::sequences(db, coverage.organisation, search, 0)?;
            let filter = events::EventFilter { sequences, times: search.times(), pattern: None, oldest_first: true };
            if events::list(db, coverage.organisation, &filter, 1)?.pop().is_none_or(|first| first.key.0 > revision.0) {
                return Ok(());
            }
            Err(Error::forbidden(format!(
                "Recovering missed events from before a subscription got its patterns and filter needs the scope \
                 events:read. Start after {}, or recover only dead letters and what was missed while it was disabled.",
                subscriptions::revised_at(db, revision)?
            )))
        })
    }
}
