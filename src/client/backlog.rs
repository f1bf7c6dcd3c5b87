//! The server's news that waits for the picture: each entity's until the time at which that entity
//! is drawn.
//!
//! The news of one entity keeps its order of arrival, which the Replicator has made a safe one.
//! Reliable events keep theirs across entities too: one that is due takes those before it along,
//! with the state that they follow.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, VecDeque},
};

use rustc_hash::FxHashMap;

use crate::ids::Entity;
use crate::mail::{ProxyState, ReceivedEvent};

/// Replica times are kept in these parts of a frame, so that they can be ordered.
const STEPS: f64 = 256.0;
/// When a queue is looked at that nobody has asked about yet.
const AT_ONCE: i64 = i64::MIN;

/// The capacity for queues above which an empty backlog gives its memory back.
const MAX_IDLE_QUEUES: usize = 1_024;

pub(super) enum News {
    State(ProxyState),
    Event(ReceivedEvent),
}

impl News {
    pub fn subject(&self) -> Subject {
        match self {
            Self::State(state) => Some(state.entity),
            Self::Event(event) => event.entity,
        }
    }
}

pub(super) struct Item {
    /// The server's frame that the news is of.
    pub frame: u64,
    pub news: News,
    /// Counts the items in their order of arrival, from 1.
    pub number: u64,
}

/// The entity that news is about. An event may be about none.
type Subject = Option<Entity>;

/// When to look at a queue. Alarms are ordered by their fields, from the first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Alarm {
    /// The replica time, in [`STEPS`].
    at: i64,
    /// The number of the queue's first item, so that alarms of one time keep the order of arrival.
    number: u64,
    /// Whose queue it is.
    subject: Subject,
}

/// The news of one subject.
#[derive(Default)]
struct Queue {
    /// The items in their order of arrival. There is always at least one.
    items: VecDeque<Item>,
    /// When the first item is looked at next.
    alarm: i64,
    /// The items up to this number do not wait.
    hurried: u64,
}

#[derive(Default)]
pub(super) struct Backlog {
    /// The queue of each subject that has news waiting.
    queues: FxHashMap<Subject, Queue>,
    /// The alarms, earliest first. One whose time differs from its queue's `alarm` has been
    /// replaced.
    alarms: BinaryHeap<Reverse<Alarm>>,
    /// The subject of each reliable event that waits, by its number.
    reliable: BTreeMap<u64, Subject>,
    /// The number of the newest item.
    count: u64,
}

impl Backlog {
    pub fn push(&mut self, frame: u64, news: News, is_reliable: bool) {
        let subject = news.subject();
        self.count += 1;
        if is_reliable {
            self.reliable.insert(self.count, subject);
        }
        let items = &mut self.queues.entry(subject).or_default().items;
        items.push_back(Item {
            frame,
            news,
            number: self.count,
        });
        if items.len() == 1 {
            self.set_alarm(subject, AT_ONCE);
        }
    }

    pub fn has(&self, entity: Entity) -> bool {
        self.queues.contains_key(&Some(entity))
    }

    /// The first state that waits for this entity.
    pub fn next_state(&self, entity: Entity) -> Option<(&Item, &ProxyState)> {
        let mut items = self.queues.get(&Some(entity))?.items.iter();
        items.find_map(|item| match &item.news {
            News::State(state) => Some((item, state)),
            News::Event(_) => None,
        })
    }

    /// Has an entity's queue looked at by this replica time, as its delay may have shrunk.
    pub fn look_by(&mut self, entity: Entity, replica: f64) {
        let alarm = (replica * STEPS) as i64;
        if self
            .queues
            .get(&Some(entity))
            .is_some_and(|queue| alarm < queue.alarm)
        {
            self.set_alarm(Some(entity), alarm);
        }
    }

    /// What has come so far for this entity waits no longer.
    pub fn hurry(&mut self, entity: Entity) {
        if let Some(queue) = self.queues.get_mut(&Some(entity)) {
            queue.hurried = self.count;
            self.set_alarm(Some(entity), AT_ONCE);
        }
    }

    /// Takes an entity's first item, due or not, if that is a state.
    pub fn take_first_state(&mut self, entity: Entity) -> Option<ProxyState> {
        let items = &mut self.queues.get_mut(&Some(entity))?.items;
        let first = items.pop_front_if(|item| matches!(item.news, News::State(_)))?;
        self.set_alarm(Some(entity), AT_ONCE);
        match first.news {
            News::State(state) => Some(state),
            News::Event(_) => None,
        }
    }

    /// Drops the states of an entity, as a newer one has been applied. Its events wait no longer.
    pub fn supersede(&mut self, entity: Entity) {
        if let Some(queue) = self.queues.get_mut(&Some(entity)) {
            queue
                .items
                .retain(|item| matches!(item.news, News::Event(_)));
            self.hurry(entity);
        }
    }

    /// Takes what is due by `replica` time. `due_at` gives the replica time at which an item shows.
    pub fn take_due(&mut self, replica: f64, due_at: impl Fn(&Item) -> f64) -> Vec<Item> {
        let now = (replica * STEPS) as i64;
        let mut due = Vec::new();
        while let Some(&Reverse(Alarm { at, subject, .. })) = self.alarms.peek()
            && at <= now
        {
            self.alarms.pop();
            let Some(queue) = self.queues.get(&subject) else {
                continue;
            };
            if queue.alarm != at {
                continue;
            }
            let first = &queue.items[0];
            // It is asked again each time, as its entity's delay may have grown meanwhile.
            let shows_at = if first.number <= queue.hurried {
                AT_ONCE
            } else {
                (due_at(first) * STEPS) as i64
            };
            if shows_at > now {
                self.set_alarm(subject, shows_at);
                continue;
            }
            let number = first.number;
            if self.reliable.contains_key(&number) {
                self.take_reliable_until(number, &mut due);
            } else {
                self.take_until(subject, number, &mut due);
            }
        }
        due.sort_unstable_by_key(|item| item.number);
        if self.queues.is_empty() && self.queues.capacity() > MAX_IDLE_QUEUES {
            *self = Self {
                count: self.count,
                ..Self::default()
            };
        }
        due
    }

    /// Moves the reliable events up to and including `number` into `due`, each with what is before
    /// it in its queue.
    fn take_reliable_until(&mut self, number: u64, due: &mut Vec<Item>) {
        while let Some(event) = self.reliable.first_entry()
            && *event.key() <= number
        {
            let (event_number, subject) = event.remove_entry();
            self.take_until(subject, event_number, due);
        }
    }

    /// Moves a queue's items up to and including `number` into `due`.
    fn take_until(&mut self, subject: Subject, number: u64, due: &mut Vec<Item>) {
        if let Some(queue) = self.queues.get_mut(&subject) {
            while let Some(item) = queue.items.pop_front_if(|item| item.number <= number) {
                due.push(item);
            }
            self.set_alarm(subject, AT_ONCE);
        }
    }

    /// Says when a queue is looked at next. One that has become empty ends here.
    fn set_alarm(&mut self, subject: Subject, alarm: i64) {
        let Some(queue) = self.queues.get_mut(&subject) else {
            return;
        };
        match queue.items.front() {
            Some(first) => {
                queue.alarm = alarm;
                self.alarms.push(Reverse(Alarm {
                    at: alarm,
                    number: first.number,
                    subject,
                }));
            }
            None => {
                self.queues.remove(&subject);
            }
        }
    }
}
