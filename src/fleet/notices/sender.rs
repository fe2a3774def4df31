//! One node's part in delivering one limit's notices. It does no I/O: it names steps, and is told how they ended.
//!
//! A notice is filed in the outbox, claimed, posted and finished. Every node that knows of it keeps it until the outbox
//! says that it is sent, so it outlasts both the death of a node and the loss of the outbox.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use tollgate_outbound::Backoff;

use super::notice::{DAY, Notice, NoticeId, SECOND};
use super::outbox::{Status, Write};
use super::remembered::Remembered;

pub(super) const MAX_WAITING: usize = 100_000;
const MAX_REMEMBERED: usize = 400_000;
/// For each lane.
const MAX_IN_FLIGHT: usize = 32;
pub(super) const POST_TIMEOUT: Duration = Duration::from_secs(10);
/// A claim lasts this long beyond the pause before the next attempt, which is enough to post and to finish.
const CLAIM_MARGIN: u64 = 2 * POST_TIMEOUT.as_secs() * SECOND;
const BACKOFF: Backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(300));
const PAUSE_AFTER_OUTBOX_FAILS: u64 = SECOND;
const GIVE_UP_AFTER: u64 = DAY;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Action {
    Write(Write),
    Post,
}

pub(super) struct Step {
    pub(super) notice: Arc<Notice>,
    pub(super) action: Action,
    lane: Lane,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Outcome {
    Written(Status),
    Delivered,
    /// The outbox or the receiver did not say yes. The step may have had its effect all the same.
    Failed,
}

/// Steps that only write have a lane of their own, so that a receiver that hangs does not keep notices unfiled.
#[derive(Clone, Copy)]
enum Lane {
    Writing,
    Posting,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    New,
    Filed,
    Delivered,
}

struct Waiting {
    notice: Arc<Notice>,
    stage: Stage,
    attempts: u32,
    /// How long it rests if the present attempt fails.
    pause: u64,
    /// When its next step is due. `None` while one is in flight.
    due: Option<u64>,
}

#[derive(Default)]
struct Queue {
    due: BTreeSet<(u64, NoticeId)>,
    in_flight: usize,
}

/// What a node that stops does with the notices that it holds.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Parting {
    /// It leaves them in the outbox, or posts them if that fails.
    HandOver,
    /// No other node reads the outbox, so each gets one more attempt.
    LastAttempt,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Counts {
    pub(super) sent: u64,
    pub(super) dropped: u64,
}

#[derive(Default)]
pub(super) struct Sender {
    waiting: HashMap<NoticeId, Waiting>,
    /// By lane.
    queues: [Queue; 2],
    sent: Remembered<MAX_REMEMBERED>,
    rests_until: u64,
    parting: Option<Parting>,
    pub(super) counts: Counts,
}

impl Stage {
    fn lane(self) -> Lane {
        if self == Self::Filed { Lane::Posting } else { Lane::Writing }
    }
}

impl Sender {
    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }

    /// Takes a notice that is due. It is made only if it is news.
    pub(super) fn offer(&mut self, id: NoticeId, notice: impl FnOnce() -> Notice, now: u64) {
        if self.sent.contains(id) || self.waiting.contains_key(&id) {
            return;
        }
        if self.waiting.len() >= MAX_WAITING {
            self.counts.dropped += 1;
            return;
        }
        self.admit(Arc::new(notice()), Stage::New, now);
    }

    /// Takes a notice that the outbox holds and no node has claimed.
    pub(super) fn adopt(&mut self, notice: Arc<Notice>, now: u64) {
        match self.waiting.get(&notice.id) {
            Some(&Waiting { stage, due: Some(due), .. }) => self.schedule(notice.id, stage, due.min(now)),
            Some(_) => {}
            None if self.waiting.len() >= MAX_WAITING || self.parting.is_some() => {}
            // The outbox has gone back to before it was sent.
            None if self.sent.contains(notice.id) => self.admit(notice, Stage::Delivered, now),
            None => self.admit(notice, Stage::Filed, now),
        }
    }

    fn admit(&mut self, notice: Arc<Notice>, stage: Stage, now: u64) {
        let id = notice.id;
        self.waiting.insert(id, Waiting { notice, stage, attempts: 0, pause: 0, due: None });
        self.schedule(id, stage, now);
    }

    fn schedule(&mut self, id: NoticeId, stage: Stage, due: u64) {
        let Some(waiting) = self.waiting.get_mut(&id) else { return };
        if let Some(before) = waiting.due.replace(due) {
            self.queues.iter_mut().for_each(|queue| _ = queue.due.remove(&(before, id)));
        }
        waiting.stage = stage;
        // Handing over must not wait behind posts that hang.
        let lane = if self.parting == Some(Parting::HandOver) { Lane::Writing } else { stage.lane() };
        self.queues[lane as usize].due.insert((due, id));
    }

    /// Makes every notice's last steps due.
    pub(super) fn part(&mut self, parting: Parting) {
        (self.parting, self.rests_until) = (Some(parting), 0);
        let resting = self.waiting.iter().filter(|(_, waiting)| waiting.due.is_some());
        for (id, stage) in resting.map(|(id, waiting)| (*id, waiting.stage)).collect::<Vec<_>>() {
            self.schedule(id, stage, 0);
        }
    }

    /// The next step to begin, if one is due. Each must come back through [`complete`](Self::complete).
    pub(super) fn next_step(&mut self, now: u64) -> Option<Step> {
        let is_ready = |lane: &Lane| {
            let Queue { due, in_flight } = &self.queues[*lane as usize];
            *in_flight < MAX_IN_FLIGHT && due.first().is_some_and(|(due, _)| *due <= now)
        };
        let lane =
            [Lane::Writing, Lane::Posting].into_iter().find(is_ready).filter(|_| now >= self.rests_until)?;
        let queue = &mut self.queues[lane as usize];
        let waiting = self.waiting.get_mut(&queue.due.pop_first()?.1)?;
        queue.in_flight += 1;
        waiting.due = None;
        let write = match waiting.stage {
            Stage::New => Write::File,
            Stage::Delivered => Write::Finish,
            Stage::Filed if self.parting == Some(Parting::HandOver) => Write::Claim { until: 0 },
            Stage::Filed if now > waiting.notice.due_since + GIVE_UP_AFTER => Write::Discard,
            Stage::Filed => {
                waiting.pause = BACKOFF.pause(waiting.attempts).as_micros() as u64;
                waiting.attempts += 1;
                Write::Claim { until: now + waiting.pause + CLAIM_MARGIN }
            }
        };
        Some(Step { notice: waiting.notice.clone(), action: Action::Write(write), lane })
    }

    /// Takes how a step ended. It may give one that follows at once.
    pub(super) fn complete(&mut self, step: Step, outcome: Outcome, now: u64) -> Option<Step> {
        let Waiting { stage, pause, .. } = *self.waiting.get(&step.notice.id)?;
        let (id, hands_over) = (step.notice.id, self.parting == Some(Parting::HandOver));
        let next = match (step.action, outcome) {
            (_, Outcome::Written(Status::Sent)) => {
                self.sent.insert(&step.notice, now);
                None
            }
            (_, Outcome::Delivered) => {
                self.sent.insert(&step.notice, now);
                self.counts.sent += 1;
                Some((Stage::Delivered, now))
            }
            (Action::Write(Write::Claim { until: 1.. }), Outcome::Written(Status::Written)) => {
                if !hands_over {
                    return Some(Step { action: Action::Post, ..step });
                }
                Some((Stage::Filed, now))
            }
            (Action::Write(Write::Discard), Outcome::Written(Status::Written)) => self.count_as_dropped(),
            (_, Outcome::Written(_)) if hands_over => None,
            (Action::Write(Write::File), Outcome::Written(Status::Written)) => Some((Stage::Filed, now)),
            (_, Outcome::Written(_)) => Some((Stage::Filed, now + pause.max(SECOND))),
            (Action::Post, Outcome::Failed) => match (self.parting, step.lane) {
                (None, _) => Some((stage, now + pause)),
                // The post began before the node was told to stop.
                (Some(Parting::HandOver), Lane::Posting) => Some((stage, now)),
                _ => self.count_as_dropped(),
            },
            (_, Outcome::Failed) => match (self.parting, stage) {
                (None, _) => {
                    self.rests_until = now + PAUSE_AFTER_OUTBOX_FAILS;
                    Some((stage, now))
                }
                (_, Stage::Delivered) => None,
                _ => return Some(Step { action: Action::Post, ..step }),
            },
        };
        self.queues[step.lane as usize].in_flight -= 1;
        match next {
            Some((stage, due)) => self.schedule(id, stage, due),
            None => _ = self.waiting.remove(&id),
        }
        None
    }

    fn count_as_dropped(&mut self) -> Option<(Stage, u64)> {
        self.counts.dropped += 1;
        None
    }
}
