// SPDX-License-Identifier: MIT OR Apache-2.0

//! Follows each thread from state to state, and adds up its time in each.
//!
//! A thread runs, leaves its CPU, sleeps, is woken, waits, and runs again. Each such round becomes
//! one [`Round`], so the rounds of a thread cover its life without gap or overlap.

use std::collections::{HashMap, HashSet};

use pmi_recording::State;

/// Something that happened to a thread.
#[derive(Debug)]
pub(super) enum What {
    Born,
    Exec,
    Exit,
    /// It is about to leave its CPU. This is the sample of where.
    Leaving(Box<[u8]>),
    Preempted,
    Blocked,
    Woken,
    Resumed,
    /// A ring was full, so anything may have happened to any thread.
    Loss,
}

#[derive(Debug)]
pub(super) struct Change {
    pub(super) time: u64,
    pub(super) cpu: u32,
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) what: What,
}

/// A thread's time up to `end`.
#[derive(Debug)]
pub(super) struct Round<'a> {
    pub(super) pid: u32,
    pub(super) tid: u32,
    pub(super) cpu: u32,
    pub(super) end: u64,
    /// Nanoseconds in each of [`State::ALL`].
    pub(super) spent: [u64; 4],
    /// The sample of where it left its CPU.
    pub(super) sample: Option<&'a [u8]>,
}

pub(super) type Emit<'a> = &'a mut dyn FnMut(Round);

struct Thread {
    pid: u32,
    tid: u32,
    cpu: u32,
    state: State,
    /// Whether `state` is from /proc, which does not tell running from waiting, and is read late.
    is_guess: bool,
    /// Up to here, its time is in `spent` or has been emitted.
    since: u64,
    spent: [u64; 4],
    sample: Option<Box<[u8]>>,
}

impl Thread {
    fn new(pid: u32, tid: u32, state: State, since: u64) -> Self {
        Self {
            pid,
            tid,
            cpu: 0,
            state,
            is_guess: false,
            since,
            spent: [0; 4],
            sample: None,
        }
    }

    fn advance(&mut self, time: u64) {
        self.spent[self.state as usize] += time.saturating_sub(self.since);
        self.since = self.since.max(time);
    }

    fn emit(&mut self, emit: Emit) {
        let spent = std::mem::take(&mut self.spent);
        let was_off = spent[State::Asleep as usize] + spent[State::Waiting as usize] > 0;
        if spent != [0; 4] {
            emit(Round {
                pid: self.pid,
                tid: self.tid,
                cpu: self.cpu,
                end: self.since,
                spent,
                sample: self.sample.as_deref().filter(|_| was_off),
            });
        }
    }

    fn enter(&mut self, state: State, time: u64, emit: Emit) {
        self.advance(time);
        // A round has its states in order, so going back to an earlier one ends it.
        if state < self.state {
            self.emit(emit);
        }
        if state < State::Asleep {
            self.sample = None;
        }
        (self.state, self.is_guess) = (state, false);
    }

    fn close(&mut self, time: u64, emit: Emit) {
        self.advance(time);
        self.emit(emit);
    }
}

#[derive(Default)]
pub(super) struct Threads {
    living: HashMap<u32, Thread>,
    /// A thread still switches after its exit is logged. It stays here until its id is used again.
    gone: HashSet<u32>,
    /// No time before this counts.
    pub(super) start: u64,
}

impl Threads {
    /// Adds a thread that was there from the start, in the state that /proc gives.
    pub(super) fn adopt(&mut self, pid: u32, tid: u32, state: State) {
        let thread = Thread {
            is_guess: true,
            ..Thread::new(pid, tid, state, self.start)
        };
        self.living.insert(tid, thread);
    }

    /// Changes must come in order of time. One that comes twice does no harm.
    pub(super) fn apply(&mut self, change: Change, emit: Emit) {
        let Change { pid, tid, cpu, .. } = change;
        let time = change.time.max(self.start);
        let first_state = match change.what {
            What::Loss => {
                let doubt = |thread: &mut Thread| thread.enter(State::Unknown, time, emit);
                return self.living.values_mut().for_each(doubt);
            }
            What::Exit => {
                self.gone.insert(tid);
                let thread = self.living.remove(&tid);
                return thread.into_iter().for_each(|mut it| it.close(time, emit));
            }
            What::Woken => {
                let thread = self.living.get_mut(&tid);
                let sleeper =
                    thread.filter(|it| matches!(it.state, State::Asleep | State::Unknown));
                return (sleeper.into_iter()).for_each(|it| it.enter(State::Waiting, time, emit));
            }
            What::Born => {
                self.gone.remove(&tid);
                State::Waiting
            }
            What::Exec => {
                // Another thread of the process has taken over the id of its first.
                if self.gone.remove(&tid) {
                    self.close_where(time, emit, |thread| thread.pid == pid);
                }
                State::Running
            }
            _ if self.gone.contains(&tid) => return,
            _ => State::Running,
        };
        let new = || Thread::new(pid, tid, first_state, time);
        let thread = self.living.entry(tid).or_insert_with(new);
        if thread.is_guess {
            thread.state = match (&change.what, thread.state) {
                (What::Born, _) | (What::Resumed, State::Running) => State::Waiting,
                (What::Resumed, state) => state,
                _ => State::Running,
            };
        }
        thread.cpu = cpu;
        match change.what {
            // What it ran before belongs to the program that it was then.
            What::Exec => thread.close(time.saturating_sub(1), emit),
            What::Leaving(sample) => thread.sample = Some(sample),
            What::Preempted => thread.enter(State::Waiting, time, emit),
            What::Blocked => thread.enter(State::Asleep, time, emit),
            What::Resumed => thread.enter(State::Running, time, emit),
            What::Born | What::Exit | What::Woken | What::Loss => {}
        }
    }

    fn close_where(&mut self, time: u64, emit: Emit, has_ended: impl Fn(&Thread) -> bool) {
        self.living.retain(|_, thread| {
            let has_ended = has_ended(thread);
            if has_ended {
                thread.close(time, emit);
            }
            !has_ended
        });
    }

    /// Ends the threads whose exits may have been lost, if they do not `exist`.
    pub(super) fn bury(&mut self, time: u64, emit: Emit, exists: impl Fn(u32) -> bool) {
        self.close_where(time, emit, |thread| {
            thread.state == State::Unknown && !exists(thread.tid)
        });
    }

    /// Emits every thread's time up to `time`, so that a long sleep is not known only at its end.
    pub(super) fn flush(&mut self, time: u64, emit: Emit) {
        for thread in self.living.values_mut() {
            thread.close(time, emit);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::What::*;
    use super::*;

    /// The rounds of thread 1 up to time 100, each with its end and the first byte of its sample.
    fn rounds(mut threads: Threads, changes: Vec<(u64, What)>) -> Vec<(u64, [u64; 4], Option<u8>)> {
        let mut rounds = Vec::new();
        let mut emit = |round: Round| {
            rounds.push((round.end, round.spent, round.sample.map(|bytes| bytes[0])));
        };
        for (time, what) in changes {
            let (cpu, pid, tid) = (0, 1, 1);
            let change = Change {
                time,
                cpu,
                pid,
                tid,
                what,
            };
            threads.apply(change, &mut emit);
        }
        threads.flush(100, &mut emit);
        rounds
    }

    #[test]
    fn a_life_is_split_at_each_switch_and_wake_up_and_ends_at_its_exit() {
        let changes = vec![
            (10, Born),
            (12, Resumed),
            (15, Woken),
            (20, Leaving([7].into())),
            (20, Blocked),
            (20, Blocked),
            (50, Woken),
            (55, Resumed),
            (60, Preempted),
            (70, Resumed),
            (80, Exit),
            (81, Blocked),
        ];
        let expected = [
            (12, [0, 0, 0, 2], None),
            (55, [8, 0, 30, 5], Some(7)),
            (70, [5, 0, 0, 10], None),
            (80, [10, 0, 0, 0], None),
        ];
        assert_eq!(rounds(Threads::default(), changes), expected);
    }

    #[test]
    fn after_a_loss_the_state_and_the_stack_are_unknown() {
        let changes = vec![
            (0, Exec),
            (10, Leaving([7].into())),
            (10, Blocked),
            (30, Loss),
            (90, Blocked),
        ];
        let expected = [(30, [10, 0, 20, 0], Some(7)), (100, [0, 60, 10, 0], None)];
        assert_eq!(rounds(Threads::default(), changes), expected);
    }

    #[test]
    fn the_first_switch_corrects_what_proc_said() {
        let first = |state, what| {
            let mut threads = Threads {
                start: 10,
                ..Threads::default()
            };
            threads.adopt(1, 1, state);
            rounds(threads, vec![(30, what)])[0].1
        };
        assert_eq!(first(State::Running, Resumed), [0, 0, 0, 20]);
        assert_eq!(first(State::Asleep, Resumed), [0, 0, 20, 0]);
        assert_eq!(first(State::Asleep, Blocked), [20, 0, 70, 0]);
    }
}
