// SPDX-License-Identifier: GPL-2.0

//! Fills the rings by polling other cores' PC-sample registers from one CPU.
//!
//! Each poll counts as an overflow, and one without a usable sample as filtered.

use crate::{
    abi::*,
    arch::pc_sample::{self, Host, Miss, Watch},
    config::CpuSet,
    driver::{Driver, Quota, Share},
    governor::Rate,
    lane::Lane,
    plan::Plan,
    record::{Header, Sample, SAMPLE_WORDS},
    ring::{Appended, Writer},
    sys::{
        self, cpu,
        frames::{CpusHeld, Page},
        kvm,
        memory::RingMemory,
        task,
        thread::{Job, Worker},
    },
};
use kernel::{prelude::*, sync::Arc};

const SECOND: u32 = 1_000_000_000;

/// One watched CPU.
struct Watched {
    lane: Arc<Lane>,
    ring: Writer<Arc<RingMemory>>,
    watch: Option<Watch<Arc<Page>>>,
    /// Whether the last start found it fit to poll.
    polled: bool,
}

/// What the polling thread works on.
struct Rounds {
    cpus: KVec<Watched>,
    plan: Arc<Plan>,
    host: Host,
    /// When the last round was, and when the next is due. Nothing before the first.
    times: Option<(u64, u64)>,
}

pub(super) struct Poller {
    // First, so that the thread has let go of the frames before CPUs may power down.
    worker: Worker<Rounds>,
    running: Option<(CpusHeld, Share)>,
    /// Two pollers would spoil each other's latched registers.
    turn: Quota,
}

impl Poller {
    pub(super) fn new(driver: &Driver, plan: &Arc<Plan>, lanes: &[Arc<Lane>]) -> Result<Self> {
        if driver.frames.is_empty() {
            return Err(sys::errno::not_supported());
        }
        let mut cpus = KVec::with_capacity(lanes.len(), GFP_KERNEL)?;
        for lane in lanes {
            let watched = Watched {
                lane: lane.clone(),
                ring: Writer::new(lane.memory.clone(), lane.cpu, plan.config.wake_size.into()),
                watch: driver.frames.watch(lane.cpu),
                polled: false,
            };
            cpus.push(watched, GFP_KERNEL)?;
        }
        let host = match kvm::hypervisor() {
            found if found.vhe => Host::Vhe(found.vmid_bits),
            found if found.el2 => Host::Nvhe(found.vmid_bits),
            _ => Host::NoEl2,
        };
        Ok(Self {
            worker: Worker::new(Rounds {
                cpus,
                plan: plan.clone(),
                host,
                times: None,
            })?,
            running: None,
            turn: driver.pollers.clone(),
        })
    }

    pub(super) fn start(&mut self, refusal: &mut pmi_refusal) -> Result {
        let Some(turn) = self.turn.take(1) else {
            refusal.reason = PMI_REFUSED_NO_POLLER;
            return Err(EBUSY);
        };
        let held = CpusHeld::new()?;
        let cpu = self.worker.stop().choose(&held, refusal)?;
        self.worker.start(cpu)?;
        self.running = Some((held, turn));
        Ok(())
    }

    pub(super) fn stop(&mut self) {
        let time = sys::monotonic_ns();
        for watched in &mut self.worker.stop().cpus {
            watched.ring.flush(time);
        }
        self.running = None;
    }
}

impl Rounds {
    /// Decides which CPUs to poll, and returns the one to poll from.
    fn choose(&mut self, held: &CpusHeld, refusal: &mut pmi_refusal) -> Result<u32> {
        let (named, mut unfit) = (self.plan.config.names_cpus, CpuSet::default());
        for watched in &mut self.cpus {
            let is_online = held.is_online(watched.lane.cpu);
            watched.polled = is_online && watched.has_samples(self.host);
            if !watched.polled && (is_online || named) {
                unfit.insert(watched.lane.cpu);
            }
        }
        let polled = self.cpus.iter().filter(|watched| watched.polled);
        let polled: CpuSet = polled.map(|watched| watched.lane.cpu).collect();
        if polled == CpuSet::default() || (named && unfit != CpuSet::default()) {
            (refusal.reason, refusal.cpus) = (PMI_REFUSED_NO_FRAME, unfit.0);
            return Err(ENODEV);
        }

        // A core that polled itself would only ever see the poller.
        let idle = cpu::present().find(|&cpu| held.is_online(cpu) && !polled.contains(cpu));
        let spared = polled
            .iter()
            .next()
            .filter(|_| !named && polled.iter().count() > 1);
        let Some(poller) = idle.or(spared) else {
            refusal.reason = PMI_REFUSED_NO_POLLER;
            return Err(EBUSY);
        };
        for watched in &mut self.cpus {
            if watched.lane.cpu == poller || unfit.contains(watched.lane.cpu) {
                watched.polled = false;
                watched.lane.warn(PMI_WARN_UNSUPPORTED);
            }
        }
        Ok(poller)
    }
}

impl Job for Rounds {
    fn step(&mut self) -> u64 {
        let now = sys::monotonic_ns();
        let mut interval = match self.plan.rate(0) {
            Some(Rate::Hertz(rate)) => u64::from(SECOND.checked_div(rate).unwrap_or(SECOND)),
            _ => SECOND.into(),
        };
        let (last, due) = *self.times.get_or_insert((now, now.wrapping_add(interval)));
        if now < due {
            return due;
        }
        let weight = u32::try_from(now.wrapping_sub(last)).unwrap_or(u32::MAX);
        for watched in self.cpus.iter_mut().filter(|watched| watched.polled) {
            watched.poll(&self.plan, self.host, now, weight);
        }

        if self.plan.config.has(PMI_CONFIG_JITTER) {
            // The low bits of the time are random enough, once a multiplication has spread them.
            let fraction = now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48;
            interval = interval * 3 / 4 + ((interval * fraction) >> 17);
        }
        // Rounds that are overdue are not made up for: the next one just weighs more.
        let (next, now_again) = (due.wrapping_add(interval), sys::monotonic_ns());
        let next = if next > now_again {
            next
        } else {
            now_again.wrapping_add(interval)
        };
        self.times = Some((now, next));
        next
    }

    fn rest(&mut self) {
        self.times = None;
        self.cpus
            .iter_mut()
            .filter_map(|cpu| cpu.watch.as_mut())
            .for_each(Watch::release);
    }
}

impl Watched {
    /// Tries the frames once. A core that has no sample just now may have one later.
    fn has_samples(&mut self, host: Host) -> bool {
        let Some(watch) = &mut self.watch else {
            return false;
        };
        let outcome = watch.poll(host);
        watch.release();
        let problem = match outcome {
            Err(Miss::WrongFrame) => "an address in pcsr= is not that of the frame",
            Err(Miss::Unimplemented) => "no PC samples; from Armv8.2, give the PMU's frame too",
            _ => return true,
        };
        pr_info!("cpu {}: {problem}\n", self.lane.cpu);
        false
    }

    fn poll(&mut self, plan: &Plan, host: Host, time: u64, weight: u32) {
        let accounts = &self.lane.accounts;
        let sequence = accounts.overflows.bump() as u32;
        let seen = self.watch.as_mut().and_then(|watch| watch.poll(host).ok());
        let Some(seen) = seen.filter(|seen| is_wanted(seen, plan)) else {
            accounts.filtered.bump();
            return;
        };
        let mode = match (seen.guest, seen.kernel) {
            (false, false) => PMI_MODE_USER,
            (false, true) => PMI_MODE_KERNEL,
            (true, false) => PMI_MODE_GUEST_USER,
            (true, true) => PMI_MODE_GUEST_KERNEL,
        };
        let vmid = seen.vmid.filter(|_| plan.vmid_mask != 0);
        let tid = seen.context.filter(|_| cfg!(CONFIG_PID_IN_CONTEXTIDR));
        let ids = tid.and_then(|tid| task::ids_of(tid, plan.opener.namespace.as_ref()));
        let sample = Sample {
            header: Header::new(PMI_RECORD_SAMPLE, self.lane.cpu, SAMPLE_WORDS)
                .with_mode(mode)
                .with_flags(vmid.map_or(0, |_| PMI_SAMPLE_VMID)),
            time,
            pc: seen.pc,
            ids: ids.unwrap_or((PMI_UNKNOWN_PID, PMI_UNKNOWN_PID)),
            period: weight,
            sequence,
            cgroup: 0,
            vmid: vmid.unwrap_or(0),
            skid: 0,
        };
        let appended = self.ring.append(&sample.words(), time);
        match appended {
            Appended::Lost => accounts.lost.bump(),
            _ => accounts.samples[0].bump(),
        };
        if appended == Appended::Filling {
            plan.opener.bell.ring();
        }
    }
}

fn is_wanted(seen: &pc_sample::Sample, plan: &Plan) -> bool {
    let level = if seen.kernel {
        PMI_EVENT_EXCLUDE_KERNEL
    } else {
        PMI_EVENT_EXCLUDE_USER
    };
    let world = if seen.guest {
        PMI_EVENT_EXCLUDE_GUEST
    } else {
        PMI_EVENT_EXCLUDE_HOST
    };
    plan.config.events[0].flags & (level | world) == 0
}
