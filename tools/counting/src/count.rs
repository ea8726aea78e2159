// SPDX-License-Identifier: MIT OR Apache-2.0

//! Adds up counters' readings, and scales those that had a counter for only part of the time.

/// What one counter says: its count, and nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Reading {
    pub value: u64,
    /// For how long there was something to count.
    pub enabled: u64,
    /// For how much of that the event had a counter.
    pub running: u64,
}

impl Reading {
    pub fn since(&self, earlier: &Reading) -> Reading {
        Reading {
            value: self.value.saturating_sub(earlier.value),
            enabled: self.enabled.saturating_sub(earlier.enabled),
            running: self.running.saturating_sub(earlier.running),
        }
    }
}

/// One event's count over some CPUs or threads.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Count {
    raw: u64,
    scaled: u128,
    enabled: u128,
    running: u128,
    /// The part of `enabled` from counters that never had a turn.
    starved: u128,
    supported: bool,
    lacking: bool,
}

impl Count {
    pub(crate) fn add(&mut self, reading: Reading) {
        let enabled = u128::from(reading.enabled.max(reading.running));
        let (value, running) = (u128::from(reading.value), u128::from(reading.running));
        self.supported = true;
        self.raw = self.raw.saturating_add(reading.value);
        self.enabled += enabled;
        self.running += running;
        match (value * enabled).checked_div(running) {
            Some(scaled) => self.scaled = self.scaled.saturating_add(scaled),
            None => self.starved += enabled,
        }
    }

    /// Notes CPUs that cannot count this event.
    pub(crate) fn add_unsupported(&mut self) {
        self.lacking = true;
    }

    /// The estimate for the whole time; `None` if the event is unsupported or never had a counter.
    pub fn value(&self) -> Option<u64> {
        let whole = match self.starved {
            0 => self.scaled,
            _ => (self.scaled.saturating_mul(self.enabled))
                .checked_div(self.enabled - self.starved)?,
        };
        self.supported.then(|| whole.try_into().unwrap_or(u64::MAX))
    }

    /// What the counters counted, before scaling.
    pub fn raw(&self) -> Option<u64> {
        self.value().map(|_| self.raw)
    }

    /// The share of the time for which the event had a counter, from 0 to 1.
    pub fn share(&self) -> Option<f64> {
        self.supported.then(|| match self.enabled {
            0 => 1.0,
            enabled => self.running as f64 / enabled as f64,
        })
    }

    /// For how many nanoseconds it had a counter, added up over its CPUs or threads.
    pub fn running(&self) -> u64 {
        self.running.try_into().unwrap_or(u64::MAX)
    }

    /// How far to trust [`Count::value`].
    pub fn status(&self) -> Status {
        match self.value() {
            None if self.supported => Status::NotCounted,
            None => Status::Unsupported,
            Some(_) if self.lacking => Status::Partial,
            Some(_) if self.running < self.enabled => Status::Scaled,
            Some(_) => Status::Counted,
        }
    }
}

/// How a count came about, from the most trustworthy to the least.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, serde::Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Status {
    /// It had a counter all the time.
    Counted,
    /// It shared counters, and is an estimate.
    Scaled,
    /// It leaves out CPUs that lack the event.
    Partial,
    /// It never had a counter.
    NotCounted,
    /// None of the CPUs has the event.
    Unsupported,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sum(readings: &[(u64, u64, u64)]) -> (Option<u64>, Status) {
        let mut count = Count::default();
        for &(value, enabled, running) in readings {
            count.add(Reading {
                value,
                enabled,
                running,
            });
        }
        (count.value(), count.status())
    }

    #[test]
    fn each_counter_is_scaled_by_its_own_share() {
        assert_eq!(sum(&[(7, 10, 10)]), (Some(7), Status::Counted));
        assert_eq!(sum(&[(7, 10, 10), (5, 40, 10)]), (Some(27), Status::Scaled));
        assert_eq!(sum(&[(u64::MAX, u64::MAX, 1); 2]).0, Some(u64::MAX));
    }

    #[test]
    fn time_without_a_counter_is_never_taken_for_zero() {
        assert_eq!(sum(&[]), (None, Status::Unsupported));
        assert_eq!(sum(&[(0, 10, 0)]), (None, Status::NotCounted));
        assert_eq!(sum(&[(0, 10, 0), (7, 10, 10)]), (Some(14), Status::Scaled));
        assert_eq!(sum(&[(0, 0, 0)]), (Some(0), Status::Counted));
    }
}
