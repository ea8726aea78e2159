// SPDX-License-Identifier: MIT OR Apache-2.0

//! Adds a sample to the entry for its stack.

use pmi_processes::{Layout, ProcessId};
use pmi_recording::{Sample, State};

use super::entry::{Context, Entry, GuestTask, Link, Location, Mode, Place, Tick, Window};
use super::observed::Observed;
use super::Profile;

impl Profile {
    pub(super) fn add(&mut self, sample: &Sample) {
        // Only threads have a wall clock, and the idle task is none.
        let is_idle = self.about.off_cpu.is_some() && sample.tid == Some(0);
        if sample.event < self.about.events.len() && !is_idle {
            let process = self.machine.process_at(sample.pid, sample.time);
            let guest_part = self.guest_part(sample, process);
            self.count(&sample.into(), process, guest_part);
        }
    }

    pub(super) fn context<W>(&mut self, sample: &Observed<W>, process: ProcessId) -> Context {
        let tid = sample.tid.unwrap_or(u32::MAX);
        Context {
            event: sample.event,
            mode: sample.mode,
            state: sample.state,
            cpu: sample.cpu,
            process,
            tid,
            comm: self.machine.comm_at(sample.pid, tid, sample.time),
            cgroup: sample.cgroup,
            vmid: sample.vmid,
        }
    }

    /// `guest_part` is as [`Profile::guest_part`] gives it.
    pub(super) fn count<W>(
        &mut self,
        sample: &Observed<W>,
        process: ProcessId,
        guest_part: (u64, Option<ProcessId>),
    ) where
        W: ExactSizeIterator<Item = u64> + Clone,
    {
        if self
            .spans
            .as_ref()
            .is_some_and(|spans| !spans.iter().any(|span| span.contains(&sample.time)))
        {
            self.about.skipped += 1;
            return;
        }
        self.about.add(sample);
        let (in_guests, predecessor) = guest_part;
        let context = self.context(sample, process);
        let layout = self.machine.layout_at(process, sample.time);

        // The key is made of raw words, so a sample that was seen before needs no look-up of names.
        let pair = |high: u32, low: u32| (u64::from(high) << 32) | u64::from(low);
        let shape = [
            sample.event,
            ((sample.state as u8) << 4) | sample.mode as u8,
            sample.cut.is_some().into(),
            sample.window.is_some().into(),
        ];
        self.key.clear();
        self.key.extend([
            sample.pc,
            pair(process.0, context.tid),
            pair(context.comm.0, sample.cgroup.unwrap_or(0)),
            pair(
                layout.changes() as u32,
                self.names.kernel.epoch(sample.time) as u32,
            ),
            pair(
                u32::from_le_bytes(shape),
                ((sample.kernel_stack.len() as u32) << 16) | u32::from(sample.cpu),
            ),
            pair(
                sample.vmid.map_or(u32::MAX, u32::from),
                predecessor.map_or(u32::MAX, |id| id.0),
            ),
        ]);
        if self.about.has_stacks {
            self.key
                .extend([sample.kernel_link, sample.user_link].map(Option::unwrap_or_default));
        }
        if let Some(guest) = &sample.guest {
            let ((root, asid), code) = (guest.address_space, guest.code.unwrap_or(0));
            let (vectors, thread) = (guest.vectors.unwrap_or(0), guest.context.unwrap_or(0));
            (self.key).extend([root, vectors, pair(asid, code), thread.into()]);
        }
        let data = sample.operation.and_then(|operation| operation.data);
        let data = data.filter(|_| self.keeps_data);
        self.key.extend(data);
        self.key.extend(sample.window.map(|(pc, _)| pc));
        self.key.extend(sample.kernel_stack.clone());
        self.key.extend(sample.user_stack.clone());

        let index = match self.index.get(self.key.as_slice()) {
            Some(&index) => index,
            None => {
                let index = self.entries.len() as u32;
                let entry = self.new_entry(sample, context, layout);
                self.entries.push(Entry {
                    predecessor,
                    data,
                    ..entry
                });
                self.index.insert(self.key.as_slice().into(), index);
                index
            }
        };
        let entry = &mut self.entries[index as usize];
        entry.samples += 1;
        entry.sampled += sample.period;
        entry.weight += sample.period;
        entry.in_guests += in_guests;
        if let Some(operation) = &sample.operation {
            entry
                .operations
                .get_or_insert_default()
                .add(&operation.into());
        }
        if let (Some(window), Some((_, length))) = (&mut entry.window, sample.window) {
            let counts = std::iter::once(length.into()).chain(sample.counts.clone());
            for (sum, count) in window.counts.iter_mut().zip(counts) {
                *sum = sum.saturating_add(count);
            }
        }
        if self.keeps_timeline {
            self.timeline.push(Tick {
                time: sample.time,
                entry: index,
                period: sample.period,
            });
        }
    }

    fn new_entry<W>(&mut self, sample: &Observed<W>, context: Context, layout: Layout) -> Entry
    where
        W: Iterator<Item = u64> + Clone,
    {
        let is_user = matches!(context.mode, Mode::User | Mode::GuestUser);
        // The user's stack begins where its code stopped, which is no return address.
        let mut user_stack = sample.user_stack.clone();
        let entered = (!is_user).then(|| user_stack.next()).flatten();
        // In an exec, an exit or a switch of tasks, a guest no longer has the page tables of the
        // program that entered its kernel. Nothing of it can be read, and a name would be another's.
        let is_gone = sample.guest.is_some_and(|guest| guest.code.is_none())
            && sample.cut.is_some()
            && user_stack.clone().next().is_none();
        let entered = entered.filter(|_| !is_gone);
        let user_pc = is_user.then_some(sample.pc).or(entered);

        let guest = matches!(context.mode, Mode::GuestUser | Mode::GuestKernel).then(|| {
            let (spaces, vm, facts) = (&mut self.guest_spaces, context.process, sample.guest);
            let task = GuestTask {
                space: spaces.process(vm, facts.as_ref(), user_pc, is_user),
                thread: facts.and_then(|facts| facts.context),
                has_user_code: user_pc.is_some(),
            };
            (spaces.kernel(vm, facts.as_ref()), task)
        });
        let kernel = |address| Location {
            place: match guest {
                Some((kernel, _)) => Place::Guest(kernel),
                None => Place::Kernel(self.names.kernel.part_at(address, sample.time)),
            },
            address,
        };
        let user = |address| Location {
            place: match guest {
                Some((_, task)) => Place::Guest(task.space),
                None => (self.machine.find(layout, address)).map_or(Place::Unmapped, Place::Mapped),
            },
            address,
        };
        let own = |address| match context.mode {
            _ if address == 0 && context.state != State::Running => Location {
                place: Place::NoStack,
                address,
            },
            Mode::User | Mode::GuestUser => user(address),
            Mode::Kernel | Mode::GuestKernel => kernel(address),
            Mode::GuestOrEntry | Mode::Guest => Location {
                place: Place::GuestOrEntry,
                address: 0,
            },
        };
        // A return address is after its call, which can be in the next line or function.
        let call = |address: u64| address.saturating_sub(sample.call_size.into());

        let (mut stack, mut links) = (vec![own(sample.pc)], Vec::new());
        if !is_user {
            // On its way in and out, a kernel runs with the program's link register.
            let is_own = |link: &u64| (link ^ sample.pc) >> 63 == 0;
            links.extend(sample.kernel_link.filter(is_own).map(|link| Link {
                callee: 0,
                call: kernel(call(link)),
            }));
        }
        stack.extend(sample.kernel_stack.clone().map(call).map(kernel));
        stack.extend(entered.map(user));
        if user_pc.is_some() {
            let callee = stack.len() - 1;
            links.extend(sample.user_link.map(|link| Link {
                callee,
                call: user(call(link)),
            }));
        }
        stack.extend(user_stack.map(call).map(user));
        stack.extend(sample.cut.is_some().then_some(Location {
            place: Place::Truncated,
            address: 0,
        }));
        let window = sample.window.map(|(pc, _)| Window {
            opened_at: own(pc),
            counts: vec![0; 1 + self.about.companions.len()],
        });
        Entry {
            window: window.map(Box::new),
            links: links.into(),
            guest: sample.guest.and(guest).map(|(_, task)| task),
            ..Entry::new(context, stack.into())
        }
    }
}
