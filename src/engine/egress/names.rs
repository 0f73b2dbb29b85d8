//! Name look-ups, cached briefly. The system's resolver cannot be interrupted, so each name that is being resolved has one thread of its own
//! and callers wait for it only until their deadline.

use std::collections::HashMap;
use std::net::{IpAddr, ToSocketAddrs};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{io, thread};

use parking_lot::{Condvar, Mutex};

use super::failure::Failure;
use super::gate::{Gate, Pass};
use crate::model::id::OrganisationKey;
use crate::model::share::Holdings;

pub type Lookup = Arc<dyn Fn(&str) -> io::Result<Vec<IpAddr>> + Send + Sync>;

const ANSWER_LIFE: Duration = Duration::from_secs(10);
const FAILURE_LIFE: Duration = Duration::from_secs(1);
const TIMED_OUT: Failure = Failure::Timeout("the name look-up");
const THREAD_STACK_BYTES: usize = 256 * 1024;

pub struct Names {
    lookup: Lookup,
    /// So that one organisation's names that hang leave room for the others'.
    threads: Gate,
    queries: Mutex<HashMap<String, Arc<Query>>>,
}

#[derive(Default)]
struct Query {
    answer: Mutex<Option<Answer>>,
    answered: Condvar,
}

struct Answer {
    addresses: Result<Vec<IpAddr>, Arc<io::Error>>,
    expires: Instant,
}

impl Query {
    fn has_expired(&self, now: Instant) -> bool {
        self.answer.lock().as_ref().is_some_and(|answer| answer.expires <= now)
    }

    fn finish(&self, found: io::Result<Vec<IpAddr>>) {
        let (addresses, life): (Result<_, Arc<io::Error>>, _) = match found {
            Ok(addresses) if addresses.is_empty() => {
                (Err(io::Error::other("it has no address").into()), FAILURE_LIFE)
            }
            Ok(addresses) => (Ok(addresses), ANSWER_LIFE),
            Err(error) => (Err(error.into()), FAILURE_LIFE),
        };
        *self.answer.lock() = Some(Answer { addresses, expires: Instant::now() + life });
        self.answered.notify_all();
    }
}

impl Names {
    pub fn new(lookup: Option<Lookup>, most_threads: usize) -> Self {
        let system =
            |host: &str| Ok((host, 0).to_socket_addrs()?.map(|found| found.ip()).collect());
        Self {
            lookup: lookup.unwrap_or_else(|| Arc::new(system)),
            threads: Gate::new(Holdings::new(most_threads, most_threads - most_threads / 4)),
            queries: Mutex::default(),
        }
    }

    /// At least one address.
    pub fn resolve(
        &self,
        host: &str,
        organisation: OrganisationKey,
        deadline: Instant,
    ) -> Result<Vec<IpAddr>, Failure> {
        let known = self.queries.lock().get(host).cloned();
        let query = match known.filter(|query| !query.has_expired(Instant::now())) {
            Some(query) => query,
            None => self
                .join_or_start(host, self.threads.enter(organisation, deadline).ok_or(TIMED_OUT)?),
        };
        let mut answer = query.answer.lock();
        query.answered.wait_while_until(&mut answer, |answer| answer.is_none(), deadline);
        let answer = answer.as_ref().ok_or(TIMED_OUT)?;
        answer.addresses.clone().map_err(|cause| Failure::Lookup { host: host.to_owned(), cause })
    }

    /// Makes the next caller ask again, unless a look-up is under way.
    pub fn forget(&self, host: &str) {
        let mut queries = self.queries.lock();
        if queries.get(host).is_some_and(|query| query.answer.lock().is_some()) {
            queries.remove(host);
        }
    }

    pub fn reap(&self, now: Instant) {
        self.queries.lock().retain(|_, query| !query.has_expired(now));
    }

    /// Another caller may have begun one while this one waited for its pass.
    fn join_or_start(&self, host: &str, pass: Pass) -> Arc<Query> {
        let mut queries = self.queries.lock();
        if let Some(query) = queries.get(host).filter(|query| !query.has_expired(Instant::now())) {
            return query.clone();
        }
        let query = Arc::<Query>::default();
        queries.insert(host.to_owned(), query.clone());
        drop(queries);
        if let Err(error) = self.start(host.to_owned(), query.clone(), pass) {
            query.finish(Err(error));
        }
        query
    }

    fn start(&self, host: String, query: Arc<Query>, pass: Pass) -> io::Result<()> {
        let lookup = self.lookup.clone();
        thread::Builder::new().name("lookup".into()).stack_size(THREAD_STACK_BYTES).spawn(
            move || {
                // A query that never ended would keep its host from being looked up again.
                let found = catch_unwind(AssertUnwindSafe(|| lookup(&host)));
                drop(pass);
                query
                    .finish(found.unwrap_or_else(|_| Err(io::Error::other("the resolver failed"))));
            },
        )?;
        Ok(())
    }
}
