// SPDX-License-Identifier: GPL-2.0 OR MIT

//! Who serves an interrupt, against a PMU with a branch record buffer. QEMU has none.

use crate::overflow::delivery::dispatch::{dispatch, Interrupt, Served};

#[derive(Default)]
struct Model {
    has_branch_users: bool,
    /// Whose counters have overflowed.
    pending: Served,
    /// An overflow pauses the buffer.
    is_paused: bool,
    our_samples: u32,
    relays: u32,
}

impl Interrupt for &mut Model {
    fn has_branch_users(&mut self) -> bool {
        self.has_branch_users
    }

    fn serve_ours(&mut self) -> Served {
        let found = self.pending;
        self.our_samples += u32::from(std::mem::take(&mut self.pending.ours));
        found
    }

    /// arm-pmu restarts the PMU, and with it the buffer, only if it finds an overflow.
    fn relay(self) -> bool {
        let Served { ours, others } = std::mem::take(&mut self.pending);
        self.relays += 1;
        self.our_samples += u32::from(ours);
        self.is_paused &= !(ours || others);
        ours || others
    }
}

fn interrupt(has_branch_users: bool, ours: bool, others: bool) -> (Model, bool) {
    let mut model = Model {
        has_branch_users,
        pending: Served { ours, others },
        is_paused: has_branch_users && (ours || others),
        ..Default::default()
    };
    let is_handled = dispatch(&mut model);
    (model, is_handled)
}

#[test]
fn every_overflow_is_served_once_and_leaves_branch_records_running() {
    for case in 0..8 {
        let [branches, ours, others] = [1, 2, 4].map(|bit| case & bit != 0);
        let (model, is_handled) = interrupt(branches, ours, others);
        assert!(!model.is_paused, "case {case}");
        assert!(!model.pending.ours && !model.pending.others, "case {case}");
        assert_eq!(
            (model.our_samples, is_handled),
            (ours.into(), ours || others)
        );
    }
}

#[test]
fn arm_pmu_is_left_out_when_only_we_have_overflowed() {
    assert_eq!(interrupt(false, true, false).0.relays, 0);
}
