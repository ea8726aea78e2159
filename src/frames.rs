// SPDX-License-Identifier: GPL-2.0

//! The PC-sample frames that the user has named. They are mapped at load, and not yet touched.

use crate::{
    arch::pc_sample::Watch,
    frame_list::{self, Entry},
    sys::{
        cpu,
        frames::{self, Clock, Page},
    },
};
use kernel::{prelude::*, sync::Arc};

struct Core {
    cpu: u32,
    debug: Arc<Page>,
    pmu: Option<Arc<Page>>,
    _clock: Option<Clock>,
}

pub(crate) struct Frames(KVec<Core>);

impl Frames {
    pub(crate) fn new() -> Result<Self> {
        let (mut all, mut uses_tree) = (Self(KVec::new()), false);
        for entry in frame_list::parse(frames::parameter()) {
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
            let Some(node) = frames::debug_node(cpu).filter(|_| self.find(cpu).is_none()) else {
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
        let node = frames::debug_node(cpu).filter(|node| node.address == debug);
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

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn watch(&self, cpu: u32) -> Option<Watch<Arc<Page>>> {
        self.find(cpu)
            .map(|core| Watch::new(core.debug.clone(), core.pmu.clone()))
    }
}
