// SPDX-License-Identifier: MIT OR Apache-2.0

//! Which thread had a CPU at each time, by the kernel's log of context switches.

/// A process and one of its threads.
pub type Task = (u32, u32);

/// One CPU's switches, in order of time.
#[derive(Debug, Default)]
pub struct Tenants(Vec<(u64, Option<Task>)>);

impl Tenants {
    /// Notes who has the CPU from `time` on. `None` is a thread that is not followed.
    pub fn switch(&mut self, time: u64, task: Option<Task>) {
        let place = self.after(time);
        self.0.insert(place, (time, task));
    }

    fn after(&self, time: u64) -> usize {
        self.0.partition_point(|switch| switch.0 <= time)
    }

    /// The thread that a sample at `time` is of. Sampling starts just before a switch is logged,
    /// and stops just after, so a sample between two threads' turns belongs to the nearer.
    pub fn at(&self, time: u64) -> Option<Task> {
        let (before, after) = self.0.split_at(self.after(time));
        let (left_at, last) = match before {
            [.., (_, Some(task))] => return Some(*task),
            [.., (_, last), (left_at, None)] => (*left_at, *last),
            _ => (0, None),
        };
        match after.first() {
            Some(&(came_at, Some(next))) if last.is_none() || came_at - time < time - left_at => {
                Some(next)
            }
            _ => last,
        }
    }

    /// Forgets what no sample from `time` on can need.
    pub fn settle(&mut self, time: u64) {
        let needed = self.after(time).saturating_sub(2);
        self.0.drain(..needed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sample_between_two_turns_goes_to_the_nearer() {
        let (first, second) = (Some((1, 1)), Some((1, 2)));
        let mut tenants = Tenants::default();
        assert_eq!(tenants.at(5), None);
        for (time, task) in [(10, first), (100, second), (20, None), (110, None)] {
            tenants.switch(time, task);
        }
        let expected = [first, first, first, second, second, second];
        assert_eq!(
            [9, 15, 21, 99, 105, 111].map(|time| tenants.at(time)),
            expected
        );
        tenants.settle(21);
        assert_eq!(tenants.at(21), first);
    }
}
