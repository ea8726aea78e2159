// SPDX-License-Identifier: MIT OR Apache-2.0

//! Adds a sample to the entry for its stack.

use pmi_recording::Sample;

use super::entry::{Context, Entry, Location, Mode, Place, Tick, Window};
use super::Profile;

impl Profile {
    pub(super) fn add(&mut self, sample: &Sample) {
        if sample.event >= self.about.events.len() {
            return;
        }
        self.about.add(sample);
        let process = self.machine.process_at(sample.pid, sample.time);
        let tid = sample.tid.unwrap_or(u32::MAX);
        let context = Context {
            event: sample.event as u8,
            mode: sample.mode.into(),
            cpu: sample.cpu as u16,
            process,
            tid,
            comm: self.machine.comm_at(sample.pid, tid, sample.time),
            cgroup: sample.cgroup,
            vmid: sample.vmid,
        };
        let mappings = self.machine.mappings_at(process, sample.time);
        let (in_guests, predecessor) = self.guest_part(sample, process);

        // The key is made of raw words, so a sample that was seen before needs no look-up of names.
        let pair = |high: u32, low: u32| (u64::from(high) << 32) | u64::from(low);
        let shape = [
            context.event,
            sample.mode as u8,
            sample.kernel_stack.len() as u8,
            sample.window.is_some().into(),
        ];
        self.key.clear();
        self.key.extend([
            sample.pc,
            pair(process.0, tid),
            pair(context.comm.0, sample.cgroup.unwrap_or(0)),
            pair(mappings as u32, self.names.kernel.epoch(sample.time) as u32),
            pair(u32::from_le_bytes(shape), sample.cpu),
            pair(
                sample.vmid.map_or(u32::MAX, u32::from),
                predecessor.map_or(u32::MAX, |id| id.0),
            ),
        ]);
        self.key.extend(sample.window.map(|window| window.pc));
        self.key.extend(sample.kernel_stack.clone());
        self.key.extend(sample.user_stack.clone());

        let index = match self.index.get(self.key.as_slice()) {
            Some(&index) => index,
            None => {
                let index = self.entries.len() as u32;
                self.entries.push(Entry {
                    predecessor,
                    ..self.new_entry(sample, context, mappings)
                });
                self.index.insert(self.key.as_slice().into(), index);
                index
            }
        };
        let entry = &mut self.entries[index as usize];
        entry.samples += 1;
        entry.sampled += u64::from(sample.period);
        entry.weight += u64::from(sample.period);
        entry.in_guests += in_guests;
        if let (Some(window), Some(closed)) = (&mut entry.window, sample.window) {
            let counts = std::iter::once(closed.length.into()).chain(sample.counts.clone());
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

    fn new_entry(&self, sample: &Sample, context: Context, mappings: usize) -> Entry {
        let kernel = |address| Location {
            place: Place::Kernel(self.names.kernel.part_at(address, sample.time)),
            address,
        };
        let user = |address| Location {
            place: (self.machine.find(context.process, mappings, address))
                .map_or(Place::Unmapped, Place::Mapped),
            address,
        };
        let own = |address| match context.mode {
            Mode::User => user(address),
            Mode::Kernel => kernel(address),
            Mode::GuestOrEntry => Location {
                place: Place::GuestOrEntry,
                address: 0,
            },
            _ => Location {
                place: Place::Guest(context.process),
                address,
            },
        };
        // A return address is after its call, which can be in the next line or function.
        let call = |address: u64| address.saturating_sub(if sample.aarch32() { 2 } else { 4 });

        let mut stack = vec![own(sample.pc)];
        stack.extend(sample.kernel_stack.clone().map(call).map(kernel));
        let mut user_stack = sample.user_stack.clone();
        if context.mode != Mode::User {
            stack.extend(user_stack.next().map(user));
        }
        stack.extend(user_stack.map(call).map(user));
        let window = sample.window.map(|window| Window {
            opened_at: own(window.pc),
            counts: vec![0; 1 + self.about.companions.len()],
        });
        Entry {
            window: window.map(Box::new),
            ..Entry::new(context, stack.into())
        }
    }
}
