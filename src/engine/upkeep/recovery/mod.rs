//! Recovery jobs. Each step finds some lost events in a read, then queues those that are still lost in a short write.

mod finder;

use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::json;

use self::finder::{Finder, Lost, matching_dead_letter};
use super::runner::{Run, Stride, Task};
use crate::engine::dispatch::{Dispatcher, Wakeup};
use crate::engine::publish::{BYTES_TO_SEND_AGAIN, DiskBudget, FreeSpace, Intake};
use crate::engine::registry::{Author, Recipient, Tenants};
use crate::model::access::audit::{Changes, Entry};
use crate::model::access::organisation::SYSTEM;
use crate::model::delivery::State;
use crate::model::delivery::recovery::{
    Coverage, EVERY_ORGANISATION, Loss, Recovery, RecoveryState, Search, Stage,
};
use crate::model::error::{Error, Result, if_found};
use crate::model::id::{OrganisationKey, RecoveryKey, SubscriptionKey};
use crate::model::limits;
use crate::store::{Db, Progress, Store, Tx, events, health, losses, queue, recoveries};

const READ_TIME: Duration = Duration::from_millis(4);
/// Queueing these takes the writer about 2 ms.
const EVENTS_A_STEP: usize = 128;
const SUBSCRIPTIONS_A_STEP: usize = 24;
const GIVEN_UP_A_STEP: usize = 256;
const RETRY_AFTER: Duration = Duration::from_secs(5);

/// What was found in one subscription, and the job as it stands after that. Its totals are only this piece's.
struct Piece {
    job: Recovery,
    found: Vec<Lost>,
}

pub struct Recoveries {
    store: Arc<Store>,
    tenants: Arc<Tenants>,
    intake: Arc<Intake>,
    dispatcher: Arc<Dispatcher>,
    budget: Arc<DiskBudget>,
    wakeup: Arc<Wakeup>,
}

impl Recoveries {
    pub fn new(
        store: &Arc<Store>,
        tenants: &Arc<Tenants>,
        intake: &Arc<Intake>,
        dispatcher: &Arc<Dispatcher>,
        budget: &Arc<DiskBudget>,
    ) -> Result<Arc<Self>> {
        let (store, tenants, intake) = (store.clone(), tenants.clone(), intake.clone());
        let (dispatcher, budget) = (dispatcher.clone(), budget.clone());
        let this = Self { store, tenants, intake, dispatcher, budget, wakeup: Arc::default() };
        for (_, key) in this.store.read(recoveries::running)? {
            if let Some(held) = this.held_by(&this.store.read(|db| recoveries::get(db, key))?) {
                this.dispatcher
                    .tell(|scheduler, now| scheduler.await_recovery(held, key, true, now));
            }
        }
        Ok(this.into())
    }

    pub fn task(self: &Arc<Self>) -> Task {
        let this = self.clone();
        let task = Task::new("recovery", move |run| {
            run.in_turns(
                || run.store.read(recoveries::running),
                |key, stride| this.step(run, key, stride),
            )
        });
        task.woken_by(&self.wakeup)
    }

    pub fn start(
        self: &Arc<Self>,
        author: Author,
        coverage: Coverage,
        search: Search,
    ) -> Result<Recovery> {
        let (this, organisation) = (self.clone(), coverage.organisation);
        // A refusal costs the writer nothing.
        self.store.read(|db| self.check_limit(db, organisation))?;
        let job = self.store.write(move |tx| {
            coverage
                .only_subscription()
                .map(|key| this.tenants.live_subscription(key))
                .transpose()?;
            this.check_limit(tx, organisation)?;
            recoveries::forget_one_beyond(tx, organisation, limits::ENDED_RECOVERIES)?;
            let (state, created_at) = (RecoveryState::Running, tx.wall);
            let job = Recovery { id: tx.new_id(), coverage, state, search, created_at };
            author.record(tx, "recovery.start", this.audit_entry(&job)?)?;
            this.save(tx, &job, job.search.subscription.into()).map(|()| job)
        })?;
        self.wakeup.wake();
        Ok(job)
    }

    /// A job for all organisations goes to the log of `system`, which only operators can read.
    fn audit_entry(&self, job: &Recovery) -> Result<Entry> {
        let entry = match job.coverage.only_subscription() {
            Some(key) => Entry::of_subscription(&*self.tenants.live_subscription(key)?),
            None if job.coverage.organisation == EVERY_ORGANISATION => {
                Entry::new(self.tenants.organisation_by_id(SYSTEM)?.key).about(job.id)
            }
            None => Entry::new(job.coverage.organisation).about(job.id),
        };
        let mut given = given_times(&job.search);
        (given["jobId"], given["include"]) = (json!(job.id), json!(job.search.included()));
        Ok(entry.with(Changes::given(&given)))
    }

    fn check_limit(&self, db: &Db, organisation: OrganisationKey) -> Result<()> {
        let spare = limits::SPARE_RECOVERIES;
        let most = spare + self.tenants.subscription_count(organisation).unwrap_or(0);
        if recoveries::count_running(db, organisation)? < most {
            return Ok(());
        }
        let message = format!(
            "{most} recovery jobs are running, which is the limit: one for each subscription, and {spare} more. \
             Wait for one to end, or cancel one."
        );
        Err(Error::rate_limited(message, RETRY_AFTER))
    }

    /// What it has queued stays queued.
    pub fn cancel(self: &Arc<Self>, author: Author, key: RecoveryKey) -> Result<()> {
        let this = self.clone();
        self.store.write(move |tx| match recoveries::get(tx, key)? {
            job if job.state != RecoveryState::Running => Ok(()),
            job => {
                author.record(tx, "recovery.cancel", this.audit_entry(&job)?)?;
                let current = job.search.subscription.into();
                this.save(tx, &Recovery { state: RecoveryState::Cancelled, ..job }, current)
            }
        })
    }

    /// Counts what a job would do, in short reads. With a deadline the count is a quick one, and may stop before it is done.
    pub fn count(
        &self,
        coverage: &Coverage,
        search: &mut Search,
        deadline: Option<Instant>,
    ) -> Result<()> {
        while !search.is_done() && deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let found = self.store.read(|db| {
                Finder {
                    is_quick: deadline.is_some(),
                    ..self.finder(db, coverage, search, usize::MAX)
                }
                .find()
            })?;
            found.into_iter().for_each(|lost| search.count(lost.loss, 1));
        }
        Ok(())
    }

    /// Cancels the dead letters that the search matches, in short writes.
    pub fn give_up(
        &self,
        author: Author,
        subscription: SubscriptionKey,
        search: &Search,
    ) -> Result<()> {
        let entry = Entry::of_subscription(&*self.tenants.live_subscription(subscription)?)
            .with(Changes::given(&given_times(search)));
        let (mut after, mut unrecorded) = (0, Some((author, entry)));
        loop {
            let (last, keys) = self.store.read(|db| {
                let (all, mut keys) = (
                    losses::dead_letters(db, subscription, State::Dead, after, GIVEN_UP_A_STEP)?,
                    Vec::new(),
                );
                for &key in &all {
                    keys.extend(
                        db.sound(matching_dead_letter(db, search, key))?.flatten().map(|_| key),
                    );
                }
                Ok((all.last().copied(), keys))
            })?;
            let Some(last) = last else { return Ok(()) };
            after = last.0;
            if !keys.is_empty() {
                let (tenants, first) = (self.tenants.clone(), unrecorded.take());
                self.store.write(move |tx| {
                    tenants.live_subscription(subscription)?;
                    first
                        .map(|(author, entry)| author.record(tx, "dead_letters.give_up", entry))
                        .transpose()?;
                    let given_up =
                        keys.into_iter().map(|key| losses::give_up(tx, key).map(i64::from));
                    health::add_dead(tx, subscription, -given_up.sum::<Result<i64>>()?)
                })?;
            }
        }
    }

    fn finder<'a>(
        &'a self,
        db: &'a Db<'a>,
        coverage: &'a Coverage,
        search: &'a mut Search,
        most: usize,
    ) -> Finder<'a> {
        let (tenants, until) = (&self.tenants, Instant::now() + READ_TIME);
        Finder { db, tenants, coverage, search, until, most, is_quick: false, found: Vec::new() }
    }

    /// A job that must wait for space is done for now.
    fn step(self: &Arc<Self>, run: &Run, key: RecoveryKey, stride: Stride) -> Result<Progress> {
        let mut pieces = self.store.read(|db| self.find_pieces(db, key, stride))?;
        if pieces.is_empty() {
            return Ok(Progress::Done);
        }
        if stride == Stride::Skip {
            for Piece { job, found } in &mut pieces {
                job.search.skipped += found.drain(..).count() as u64;
            }
        }
        let this = self.clone();
        run.step(move |tx| {
            for piece in pieces {
                if this.commit_piece(tx, piece)? == Progress::Done {
                    return Ok(Progress::Done);
                }
            }
            Ok(Progress::More)
        })
    }

    /// Subscriptions that have lost little share a step, or a job for thousands would spend its time on commits and pauses.
    fn find_pieces(&self, db: &Db, key: RecoveryKey, stride: Stride) -> Result<Vec<Piece>> {
        let Some(mut job) = running_job(db, key)? else { return Ok(Vec::new()) };
        let mut most = if stride == Stride::Usual { EVENTS_A_STEP } else { 1 };
        let (until, mut pieces) = (Instant::now() + READ_TIME, Vec::new());
        loop {
            job.search = job.search.without_totals();
            let found =
                Finder { until, ..self.finder(db, &job.coverage, &mut job.search, most) }.find()?;
            most = most.saturating_sub(found.len());
            pieces.push(Piece { job: job.clone(), found });
            let has_room =
                most > 0 && pieces.len() < SUBSCRIPTIONS_A_STEP && Instant::now() < until;
            if !has_room || job.search.stage != Stage::NextSubscription {
                return Ok(pieces);
            }
        }
    }

    fn commit_piece(&self, tx: &Tx, Piece { mut job, found }: Piece) -> Result<Progress> {
        let Some(before) = running_job(tx, job.id.key)? else { return Ok(Progress::Done) };
        job.search.add_totals_of(&before.search);
        let (previous, current) =
            (before.search.subscription.into(), job.search.subscription.into());
        if self.has_space(tx, current, &found)? {
            self.queue(tx, &mut job.search, &found)?;
        } else if job.coverage.organisation == EVERY_ORGANISATION
            && self.store.check_disk(tx, 0).is_ok()
        {
            // One organisation's lack of space must not hold up the recovery of the others.
            job.search.subscriptions_without_space += 1;
            if job.search.is_within_a_subscription() {
                job.search.leave_subscription();
            }
        } else {
            self.hold_order(
                tx,
                job.id.key,
                job.coverage.only_subscription().unwrap_or(previous),
                false,
            );
            return Ok(Progress::Done);
        }
        if job.search.is_done() {
            let is_deleted = |key| self.tenants.live_subscription(key).is_err();
            job.state = match job.coverage.only_subscription().is_some_and(is_deleted) {
                true => RecoveryState::Cancelled,
                false => RecoveryState::Completed,
            };
        }
        self.save(tx, &job, previous)?;
        if !found.is_empty() {
            self.dispatcher.look_at_disk_after(tx, current);
        }
        Ok(Progress::done_if(job.search.is_done()))
    }

    /// Dead letters may go on over budget, since sending them is how space is freed.
    fn has_space(&self, tx: &Tx, subscription: SubscriptionKey, found: &[Lost]) -> Result<bool> {
        if found.iter().any(|lost| lost.loss == Loss::Missed)
            && let Ok(live) = self.tenants.live_subscription(subscription)
        {
            let bytes = found.len() as u64 * BYTES_TO_SEND_AGAIN;
            return Ok(matches!(
                self.budget.make_space(tx, live.organisation, bytes)?,
                FreeSpace::Enough
            ));
        }
        Ok(found.is_empty() || self.store.check_disk(tx, 0).is_ok())
    }

    /// A replay, another job or early pruning may have come between the read and this write.
    fn queue(&self, tx: &Tx, search: &mut Search, found: &[Lost]) -> Result<()> {
        let subscription = search.subscription.into();
        let Ok(live) = self.tenants.live_subscription(subscription) else { return Ok(()) };
        let recipient = Recipient { subscription, ordered: live.settings.ordered };
        self.intake.add(tx, |additions| {
            for &Lost { loss, event } in found {
                let all = queue::generations(tx, event, subscription)?;
                match if_found(events::heading(tx, event))? {
                    Some(event)
                        if loss.stands(all.iter().map(|one| one.state))
                            && !event.content.erased =>
                    {
                        additions.send_again(&event, recipient, all.last())?;
                        search.count(loss, 1);
                    }
                    _ => search.skipped += u64::from(loss == Loss::DeadLetter),
                }
            }
            Ok(())
        })?;
        let has_all_missed = matches!(search.stage, Stage::NextSubscription | Stage::Done)
            && search.wants_missed()
            && search.is_for_all_time()
            && search.subscriptions_without_space == 0;
        if has_all_missed {
            losses::note_recovered_before(tx, subscription, search.end_key())?;
        }
        Ok(())
    }

    /// `previous` is the subscription that the job was at.
    fn save(&self, tx: &Tx, job: &Recovery, previous: SubscriptionKey) -> Result<()> {
        let (held, previous) =
            (self.held_by(job), job.coverage.only_subscription().unwrap_or(previous));
        if held != Some(previous) {
            self.hold_order(tx, job.id.key, previous, false);
        }
        if let Some(held) = held {
            self.hold_order(tx, job.id.key, held, true);
        }
        recoveries::save(tx, job)
    }

    /// An ordered subscription waits while it is searched, since an earlier event of any key may yet be found.
    fn held_by(&self, job: &Recovery) -> Option<SubscriptionKey> {
        let current =
            job.search.is_within_a_subscription().then_some(job.search.subscription.into());
        let live =
            self.tenants.live_subscription(job.coverage.only_subscription().or(current)?).ok()?;
        (job.state == RecoveryState::Running && live.settings.ordered).then_some(live.id.key)
    }

    fn hold_order(&self, tx: &Tx, job: RecoveryKey, subscription: SubscriptionKey, awaits: bool) {
        self.dispatcher.tell_after(tx, move |scheduler, now| {
            scheduler.await_recovery(subscription, job, awaits, now)
        });
    }
}

fn given_times(search: &Search) -> serde_json::Value {
    json!({"from": search.times().from, "to": search.times().to})
}

/// None once it has ended, or has gone with its subscription.
fn running_job(db: &Db, key: RecoveryKey) -> Result<Option<Recovery>> {
    Ok(if_found(recoveries::get(db, key))?.filter(|job| job.state == RecoveryState::Running))
}
