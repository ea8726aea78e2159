// SPDX-License-Identifier: GPL-2.0

//! The source that polls. Each poll counts as an overflow, and one that gives no sample as filtered.

use super::{
    cores::{Cores, Page},
    registers::{Host, Miss, Watch},
};
use crate::{
    abi::*,
    ring::record::{Header, Sample, SAMPLE_WORDS},
    stream::{
        buffer::CpuBuffer,
        config::CpuSet,
        emit::Emitter,
        mode::Mode,
        plan::Plan,
        quota::{Claim, Quota},
        rate::{Jitter, NS_PER_SECOND},
        source::{Refused, Source},
    },
    sys::{
        cpu, kvm,
        mmio::CpusHeld,
        task,
        thread::{Job, Worker},
        time,
    },
};
use kernel::{prelude::*, sync::Arc};

/// One polled CPU.
struct Watched {
    emitter: Emitter,
    watch: Watch<Arc<Page>>,
}

/// What the polling thread works on.
struct Rounds {
    cpus: KVec<Watched>,
    plan: Arc<Plan>,
    host: Host,
    jitter: Jitter,
    /// When the last round was, and when the next is due. `None` before the first.
    times: Option<(u64, u64)>,
}

struct Running {
    // First, so that the thread has let go of the frames before CPUs may power down.
    _worker: Worker<Rounds>,
    _held: CpusHeld,
    _turn: Claim,
}

pub(super) struct Poller {
    running: Option<Running>,
    cores: Arc<Cores>,
    pollers: Quota,
    plan: Arc<Plan>,
    buffers: KVec<Arc<CpuBuffer>>,
}

fn refused(error: Error, reason: u32, cpus: CpuSet) -> Refused {
    let details = pmi_refusal {
        reason,
        cpus: cpus.0,
        ..Default::default()
    };
    Refused { error, details }
}

impl Poller {
    pub(super) fn new(
        cores: Arc<Cores>,
        pollers: Quota,
        plan: &Arc<Plan>,
        all: &[Arc<CpuBuffer>],
    ) -> Result<Self> {
        let mut buffers = KVec::new();
        buffers.extend_from_slice(all, GFP_KERNEL)?;
        Ok(Self {
            running: None,
            cores,
            pollers,
            plan: plan.clone(),
            buffers,
        })
    }

    /// The CPUs to poll, and the one to poll from.
    fn choose(&self, held: &CpusHeld, host: Host) -> Result<(CpuSet, u32), Refused> {
        let config = &self.plan.config;
        let (mut fit, mut unfit) = (CpuSet::default(), CpuSet::default());
        for cpu in config.cpus() {
            if held.is_online(cpu) && self.has_samples(cpu, host) {
                fit.insert(cpu);
            } else if held.is_online(cpu) || config.names_cpus {
                unfit.insert(cpu);
            }
        }
        if fit == CpuSet::default() || (config.names_cpus && unfit != CpuSet::default()) {
            return Err(refused(ENODEV, PMI_REFUSED_NO_FRAME, unfit));
        }

        // A core that polled itself would only ever see the poller.
        let idle = cpu::present().find(|&cpu| held.is_online(cpu) && !fit.contains(cpu));
        let may_spare = !config.names_cpus && fit.iter().count() > 1;
        let poller = idle.or(fit.iter().next().filter(|_| may_spare));
        let poller = poller.ok_or(refused(EBUSY, PMI_REFUSED_NO_POLLER, CpuSet::default()))?;
        for buffer in &self.buffers {
            if buffer.cpu == poller || unfit.contains(buffer.cpu) {
                buffer.warn(PMI_WARN_UNSUPPORTED);
            }
        }
        Ok((fit.iter().filter(|&cpu| cpu != poller).collect(), poller))
    }

    /// Tries the frames once. A core that has no sample just now may have one later.
    fn has_samples(&self, cpu: u32, host: Host) -> bool {
        let Some(mut watch) = self.cores.watch(cpu) else {
            return false;
        };
        let outcome = watch.poll(host);
        watch.release();
        let problem = match outcome {
            Err(Miss::WrongFrame) => "an address in pcsr= is not that of the frame",
            Err(Miss::Unimplemented) => "no PC samples; from Armv8.2, give the PMU's frame too",
            _ => return true,
        };
        pr_info!("cpu {cpu}: {problem}\n");
        false
    }
}

impl Source for Poller {
    fn start(&mut self) -> Result<(), Refused> {
        let turn = self.pollers.claim(1);
        let turn = turn.ok_or(refused(EBUSY, PMI_REFUSED_NO_POLLER, CpuSet::default()))?;
        let held = CpusHeld::new()?;
        let host = match kvm::hypervisor() {
            found if found.vhe => Host::Vhe(found.vmid_bits),
            found if found.el2 => Host::Nvhe(found.vmid_bits),
            _ => Host::NoEl2,
        };
        let (polled, poller) = self.choose(&held, host)?;
        let mut cpus = KVec::new();
        for buffer in self.buffers.iter().filter(|one| polled.contains(one.cpu)) {
            let watched = Watched {
                emitter: Emitter::new(&self.plan, buffer),
                watch: self.cores.watch(buffer.cpu).ok_or(ENODEV)?,
            };
            cpus.push(watched, GFP_KERNEL)?;
        }
        let rounds = Rounds {
            cpus,
            plan: self.plan.clone(),
            host,
            jitter: Jitter::new(self.plan.config.has(PMI_CONFIG_JITTER).then_some(1)),
            times: None,
        };
        self.running = Some(Running {
            _worker: Worker::start(rounds, poller)?,
            _held: held,
            _turn: turn,
        });
        Ok(())
    }

    fn stop(&mut self) {
        self.running = None;
    }
}

impl Job for Rounds {
    fn step(&mut self) -> u64 {
        let now = time::monotonic_ns();
        let rate = self.plan.rate(0);
        let interval = rate.map_or(u32::MAX, |rate| rate.period_at(NS_PER_SECOND));
        let first = (now, now.wrapping_add(interval.into()));
        let (last, due) = *self.times.get_or_insert(first);
        if now < due {
            return due;
        }
        let weight = u32::try_from(now.wrapping_sub(last)).unwrap_or(u32::MAX);
        for watched in &mut self.cpus {
            watched.poll(&self.plan, self.host, now, weight);
        }

        // Rounds that are overdue are not made up for: the next one just weighs more.
        let interval = self.jitter.vary(interval).into();
        let (next, now_again) = (due.wrapping_add(interval), time::monotonic_ns());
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
        self.cpus.iter_mut().for_each(|cpu| cpu.watch.release());
    }
}

impl Watched {
    fn poll(&mut self, plan: &Plan, host: Host, time: u64, weight: u32) {
        let sequence = self.emitter.count_overflow();
        let Ok(seen) = self.watch.poll(host) else {
            return self.emitter.filter();
        };
        let mode = Mode::new(seen.guest, !seen.kernel);
        if !mode.is_counted_by(&plan.config.events[0]) {
            return self.emitter.filter();
        }
        let vmid = seen.vmid.filter(|_| plan.vmid_mask != 0);
        let tid = seen.context.filter(|_| task::IS_IN_CONTEXTIDR);
        let ids = tid.and_then(|tid| task::ids_of(tid, plan.opener.namespace.as_deref()));
        let sample = Sample {
            header: Header::new(PMI_RECORD_SAMPLE, self.emitter.buffer.cpu, SAMPLE_WORDS)
                .with_mode(mode as u32)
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
        self.emitter.emit(0, &sample.words(), time);
    }
}
