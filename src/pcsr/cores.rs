// SPDX-License-Identifier: GPL-2.0

//! The cores whose register frames the user has named. They are mapped at load, and not yet touched.

use super::{
    parameter::{self, Entry, FRAME_SIZE},
    registers::{Frame, Watch},
};
use crate::sys::{
    cpu,
    mmio::{self, Clock, Mmio},
};
use kernel::{prelude::*, sync::Arc};

pub(super) type Page = Mmio<FRAME_SIZE>;

impl Frame for Arc<Page> {
    fn read32(&self, offset: usize) -> u32 {
        Page::read32(self, offset)
    }

    fn read64(&self, offset: usize) -> u64 {
        Page::read64(self, offset)
    }

    fn write32(&self, offset: usize, value: u32) {
        Page::write32(self, offset, value)
    }
}

struct Core {
    cpu: u32,
    debug: Arc<Page>,
    pmu: Option<Arc<Page>>,
    _clock: Option<Clock>,
}

pub(super) struct Cores(KVec<Core>);

impl Cores {
    pub(super) fn new(given: &[u8]) -> Result<Self> {
        let (mut all, mut uses_tree) = (Self(KVec::new()), false);
        for entry in parameter::parse(given) {
            match entry {
                Ok(Entry::DeviceTree) => uses_tree = true,
                Ok(Entry::Cpu { cpu, debug, pmu }) => all.add(cpu, debug, pmu)?,
                Err(_) => {
                    pr_err!(
                        "pcsr= takes dt and CPU:DEBUG[:PMU], with addresses such as 0xfe430000\n"
                    );
                    return Err(EINVAL);
                }
            }
        }
        if uses_tree {
            all.add_from_tree()?;
        }
        Ok(all)
    }

    fn add_from_tree(&mut self) -> Result {
        for cpu in cpu::present() {
            let Some(node) = mmio::debug_node(cpu).filter(|_| self.find(cpu).is_none()) else {
                continue;
            };
            if node.unusable {
                pr_err!(
                    "cpu {cpu}: cannot power its debug frame; keep it on, and give its address\n"
                );
                return Err(ENODEV);
            }
            self.add(cpu, node.address, None)?;
        }
        if self.is_empty() {
            pr_err!("the device tree has no arm,coresight-cpu-debug node; give addresses\n");
            return Err(ENODEV);
        }
        Ok(())
    }

    fn add(&mut self, cpu: u32, debug: u64, pmu: Option<u64>) -> Result {
        if self.find(cpu).is_some() || !cpu::present().any(|present| present == cpu) {
            pr_err!("pcsr= names cpu {cpu} twice, or there is no such CPU\n");
            return Err(EINVAL);
        }
        let map = |address| {
            Page::map(address).inspect_err(|_| {
                pr_err!(
                    "cannot claim {address:#x}; see /proc/iomem, and unload coresight_cpu_debug\n"
                )
            })
        };
        // A frame that the user names needs its clock as much as one that the tree does.
        let node = mmio::debug_node(cpu).filter(|node| node.address == debug);
        let core = Core {
            cpu,
            debug: map(debug)?,
            pmu: pmu.map(map).transpose()?,
            _clock: node.map(|node| node.clock.enable()).transpose()?,
        };
        Ok(self.0.push(core, GFP_KERNEL)?)
    }

    fn find(&self, cpu: u32) -> Option<&Core> {
        self.0.iter().find(|core| core.cpu == cpu)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn watch(&self, cpu: u32) -> Option<Watch<Arc<Page>>> {
        self.find(cpu)
            .map(|core| Watch::new(core.debug.clone(), core.pmu.clone()))
    }
}
