//! One organisation against the rest, in the simulation.

use super::simulation::{Body, Receiver, World, key_of};
use super::supplies::BODIES_BYTES;
use super::tests::{ALL, QUICK, longest_wait_of_a_steady_subscription};
use super::{Allowance, MOST_THREADS};

const LARGE: Body = Body { bytes: 2 << 20, build_ms: 0, is_shared: false };

fn subscribe_costly(world: &mut World, organisation: i64, receiver: Receiver, body: Body) -> usize {
    let subscription = world.subscribe(organisation, receiver);
    world.configure(subscription, |policy| policy.elaborate = true);
    world.subscriptions[subscription].body = body;
    subscription
}

fn crowd(world: &mut World, count: usize, receiver: Receiver, body: Body) {
    for _ in 0..count {
        let subscription = subscribe_costly(world, 1, receiver, body);
        world.publish(subscription, 1);
    }
}

#[test]
fn large_bodies_that_hang_keep_to_their_share_of_memory_even_after_a_restart() {
    let mut world = World::new(1, MOST_THREADS);
    crowd(&mut world, 5000, Receiver::Hangs, LARGE);
    let (own_small, anothers_large) = (
        world.subscribe(1, QUICK),
        subscribe_costly(&mut world, 2, QUICK, Body { bytes: 1 << 20, ..LARGE }),
    );
    assert!(longest_wait_of_a_steady_subscription(&mut world, own_small, 1) <= 25);
    world.crash();
    assert!(longest_wait_of_a_steady_subscription(&mut world, anothers_large, 20) <= 25);
    assert!((BODIES_BYTES / 2..BODIES_BYTES).contains(&world.most_bytes), "{}", world.most_bytes);
}

#[test]
fn a_shared_body_counts_once() {
    let mut world = World::new(2, MOST_THREADS);
    crowd(&mut world, 300, Receiver::Hangs, Body { is_shared: true, ..LARGE });
    world.tick(0, ALL);
    assert_eq!(world.scheduler.sending(), 300);
}

#[test]
fn deliveries_that_wait_for_memory_all_go_in_the_end() {
    let mut world = World::new(3, MOST_THREADS);
    for organisation in 0..100 {
        let subscription = subscribe_costly(&mut world, organisation, QUICK, LARGE);
        world.publish(subscription, 10);
    }
    (0..100).for_each(|_| world.tick(20, ALL));
    assert_eq!((world.waiting(), world.starts), (0, 1000));
    assert!(world.holds_nothing() && world.most_bytes <= BODIES_BYTES);
}

#[test]
fn slow_templates_take_half_of_the_processors_and_delay_no_other_organisations() {
    let mut world = World::new(4, MOST_THREADS);
    crowd(&mut world, 1000, QUICK, Body { bytes: 100, build_ms: 50, is_shared: false });
    let other = subscribe_costly(&mut world, 2, QUICK, Body::default());
    assert!(longest_wait_of_a_steady_subscription(&mut world, other, 5) <= 25);
    assert_eq!(world.most_building, 1);
}

#[test]
fn one_organisations_unwritten_results_stop_only_itself() {
    let mut world = World::new(5, MOST_THREADS);
    world.writer_works = false;
    crowd(&mut world, 10_000, Receiver::Answers { after_ms: 1 }, Body::default());
    (0..100).for_each(|_| world.tick(1, 100));
    assert_eq!(world.starts, 2100);
    let other = world.subscribe(2, QUICK);
    world.publish(other, 1);
    world.tick(1, ALL);
    assert_eq!(world.subscriptions[other].attempts, 1);
}

#[test]
fn the_unwritten_failures_of_many_organisations_stop_no_healthy_one() {
    let mut world = World::new(5, MOST_THREADS);
    world.writer_works = false;
    for number in 0..10_000 {
        let subscription = world.subscribe(1 + number % 100, Receiver::Refuses);
        world.publish(subscription, 1);
    }
    (0..100).for_each(|_| world.tick(1, 100));
    assert!(world.starts <= 600, "{}", world.starts);
    let healthy = world.subscribe(101, QUICK);
    world.publish(healthy, 1);
    world.tick(1, ALL);
    assert_eq!(world.subscriptions[healthy].attempts, 1);
}

#[test]
fn organisations_take_turns_at_reading_the_disk() {
    let mut world = World::new(6, MOST_THREADS);
    crowd(&mut world, 100, QUICK, Body::default());
    let other = world.subscribe(2, QUICK);
    world.publish(other, 1);
    world.crash();
    let first_two = [(); 2].map(|()| world.scheduler.next_refill(world.now).unwrap().subscription);
    assert_eq!(first_two, [key_of(0), key_of(other)]);
}

#[test]
fn subscriptions_take_turns_at_their_organisations_attempts_a_minute() {
    let mut world = World::new(7, MOST_THREADS);
    let limit = |attempts| Allowance { attempts_per_minute: attempts, ..Allowance::default() };
    let attempts =
        |world: &World| world.subscriptions.iter().map(|one| one.attempts).collect::<Vec<_>>();
    world.allow(1, limit(Some(5)));
    for _ in 0..5 {
        let subscription = world.subscribe(1, QUICK);
        world.publish(subscription, 10);
    }
    for minute in 1..=3 {
        (0..61).for_each(|second| world.tick(if second == 0 { 1 } else { 1000 }, ALL));
        assert_eq!(attempts(&world), [minute; 5]);
    }
    world.tick(1, ALL);
    world.crash();
    world.tick(1000, ALL);
    assert_eq!(world.starts, 20);
    assert_eq!(
        world.scheduler.throttled_until(key_of(0), world.now).unwrap().0 - world.now.0,
        59_001
    );

    world.allow(1, limit(None));
    (0..10).for_each(|_| world.tick(20, ALL));
    assert_eq!(world.waiting(), 0);
}
