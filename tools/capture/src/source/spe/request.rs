// SPDX-License-Identifier: MIT OR Apache-2.0

//! Says what SPE is to sample, and spells that as the driver's folder in sysfs describes.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use pmi_client::perf::{self, sys};
use pmi_client::{cpus, Config};
use pmi_events::Spec;
use pmi_recording::Event;

use crate::perf_support::idle_event;
use crate::Error;

const DEVICES: &str = "/sys/bus/event_source/devices";
/// SPE counts operations in steps of this.
const PERIOD_STEP: u32 = 256;

/// The SPE of one kind of core.
#[derive(Clone, Debug)]
pub struct SpeUnit {
    folder: PathBuf,
    pmu_type: u32,
    pub(super) cpus: Vec<u32>,
}

impl SpeUnit {
    /// Those that the kernel drives.
    pub fn all() -> Vec<Self> {
        Self::all_in(Path::new(DEVICES))
    }

    fn all_in(devices: &Path) -> Vec<Self> {
        let entries = fs::read_dir(devices).into_iter().flatten().flatten();
        let ours =
            entries.filter(|entry| entry.file_name().as_encoded_bytes().starts_with(b"arm_spe"));
        let unit = |folder: PathBuf| {
            let read = |name| fs::read_to_string(folder.join(name)).ok();
            Some(Self {
                pmu_type: read("type")?.trim().parse().ok()?,
                cpus: cpus::parse_list(read("cpumask")?.trim()).ok()?,
                folder,
            })
        };
        ours.filter_map(|entry| unit(entry.path())).collect()
    }

    /// Puts `value` where the file `format/NAME` says, as in `config2:0-11`.
    fn set(&self, attributes: &mut sys::perf_event_attr, name: &str, value: u64) -> io::Result<()> {
        let unsupported = || io::Error::from_raw_os_error(libc::EOPNOTSUPP);
        let text = fs::read_to_string(self.folder.join("format").join(name));
        let text = text.map_err(|_| unsupported())?;
        let (word, bits) = text.trim().split_once(':').ok_or_else(unsupported)?;
        let (low, high) = bits.split_once('-').unwrap_or((bits, bits));
        let bit = |text: &str| text.parse::<u32>().ok().filter(|&bit| bit < 64);
        let (low, high) = bit(low).zip(bit(high)).ok_or_else(unsupported)?;
        if value > (u64::MAX >> (63 - high)) >> low {
            return Err(unsupported());
        }
        // Each word is set at most once in full, and else only `config` is added to.
        match word {
            "config" => attributes.config |= value << low,
            "config1" => attributes.__bindgen_anon_3.config1 = value << low,
            "config2" => attributes.__bindgen_anon_4.config2 = value << low,
            _ => return Err(unsupported()),
        }
        Ok(())
    }
}

/// Which of the operations that SPE picks are kept. Without a kind, all kinds are.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[allow(missing_docs)]
pub struct SpeFilter {
    pub loads: bool,
    pub stores: bool,
    pub branches: bool,
    /// Bits of the events packet, all of which must be set.
    pub events: u64,
    /// In cycles.
    pub min_latency: u32,
}

impl SpeFilter {
    /// The operations that the PMUv3 event `code` counts, if SPE can select those.
    pub fn of_event(code: u16) -> Option<Self> {
        const RETIRED: u64 = 1 << 1;
        let ((loads, stores, branches), events) = match code {
            pmi_events::INSTRUCTIONS => ((false, false, false), RETIRED),
            // L1D_CACHE_REFILL, DTLB_WALK, BR_MIS_PRED and _RETIRED, LL_CACHE_MISS and _RD
            0x03 => ((false, false, false), 1 << 3),
            0x34 => ((false, false, false), 1 << 5),
            0x10 => ((false, false, false), 1 << 7),
            0x22 => ((false, false, false), (1 << 7) | RETIRED),
            0x33 => ((false, false, false), 1 << 9),
            0x37 => ((true, false, false), 1 << 9),
            // LD_RETIRED and _SPEC, ST_RETIRED and _SPEC, MEM_ACCESS, BR_RETIRED
            0x06 => ((true, false, false), RETIRED),
            0x70 => ((true, false, false), 0),
            0x07 => ((false, true, false), RETIRED),
            0x71 => ((false, true, false), 0),
            0x13 => ((true, true, false), 0),
            0x21 => ((false, false, true), RETIRED),
            _ => return None,
        };
        Some(Self {
            loads,
            stores,
            branches,
            events,
            min_latency: 0,
        })
    }
}

/// What an [`SpeSource`](super::SpeSource) samples.
#[derive(Clone, Debug, Default)]
pub struct SpeRequest {
    /// From [`SpeUnit::all`].
    pub units: Vec<SpeUnit>,
    /// Its name and its modes.
    pub spec: Spec,
    /// Which operations are kept.
    pub filter: SpeFilter,
    /// Operations from one that is picked to the next.
    pub period: u32,
    /// The processes, the CPUs and the ring, as the device would be asked for them.
    pub config: Config,
}

impl SpeRequest {
    /// As the driver rounds it.
    pub(super) fn period(&self) -> u32 {
        (self.period / PERIOD_STEP).max(1) * PERIOD_STEP
    }

    pub(super) fn describe(&self) -> Event {
        Event {
            name: self.spec.name.clone(),
            code: u32::MAX,
            through_perf: true,
            period: self.period().into(),
            exclude_user: self.spec.exclude_user,
            exclude_kernel: self.spec.exclude_kernel,
            exclude_guest: true,
            ..Event::default()
        }
    }

    /// Makes an event follow the targets, and put the thread and the time on each of its notices.
    fn follow(&self, mut attributes: sys::perf_event_attr) -> sys::perf_event_attr {
        attributes.sample_type = (sys::PERF_SAMPLE_TID | sys::PERF_SAMPLE_TIME).into();
        attributes.set_sample_id_all(1);
        attributes.clockid = libc::CLOCK_MONOTONIC;
        attributes.set_use_clockid(1);
        attributes.set_disabled(1);
        attributes.set_enable_on_exec(self.config.on_exec.into());
        attributes.set_inherit((!self.config.pids.is_empty()).into());
        attributes
    }

    pub(super) fn switches(&self) -> sys::perf_event_attr {
        let mut attributes = self.follow(idle_event());
        attributes.set_context_switch(1);
        attributes
    }

    pub(super) fn attributes(
        &self,
        unit: &SpeUnit,
        trace_size: usize,
    ) -> io::Result<sys::perf_event_attr> {
        let mut attributes = self.follow(perf::attributes(unit.pmu_type, 0));
        attributes.__bindgen_anon_1.sample_period = self.period().into();
        attributes.aux_watermark = trace_size as u32 / 4;
        attributes.set_exclude_user(self.spec.exclude_user.into());
        attributes.set_exclude_kernel(self.spec.exclude_kernel.into());
        let filter = &self.filter;
        let fields = [
            ("ts_enable", 1),
            // Without it, the picks could lock onto a loop.
            ("jitter", 1),
            ("load_filter", filter.loads.into()),
            ("store_filter", filter.stores.into()),
            ("branch_filter", filter.branches.into()),
            ("event_filter", filter.events),
            ("min_latency", filter.min_latency.into()),
        ];
        for (name, value) in fields.into_iter().filter(|field| field.1 != 0) {
            unit.set(&mut attributes, name, value)?;
        }
        Ok(attributes)
    }

    /// Names the cause of a failure to open it, and the fix.
    pub(super) fn explain(&self, cause: io::Error) -> Error {
        let fix = match (cause.kind(), cause.raw_os_error().unwrap_or(0)) {
            (ErrorKind::PermissionDenied, _) => "; run it with sudo",
            (_, libc::EBUSY) => "; another profiler is using SPE",
            (_, libc::ENOENT) => "; none of the sampled CPUs has SPE",
            (_, libc::EOPNOTSUPP) => "; this SPE lacks that filter, so use plain `--source spe`",
            _ => "",
        };
        Error::Event {
            event: self.spec.name.clone(),
            cause,
            fix,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_is_spelled_as_the_drivers_formats_say() {
        let devices = tempfile::tempdir().unwrap();
        let folder = devices.path().join("arm_spe_0");
        fs::create_dir_all(folder.join("format")).unwrap();
        fs::create_dir(devices.path().join("armv8_pmuv3_0")).unwrap();
        for (name, text) in [
            ("type", "11"),
            ("cpumask", "0-1,4"),
            ("format/ts_enable", "config:0"),
            ("format/jitter", "config:16"),
            ("format/load_filter", "config:33"),
            ("format/event_filter", "config1:0-63"),
            ("format/min_latency", "config2:0-11"),
        ] {
            fs::write(folder.join(name), format!("{text}\n")).unwrap();
        }
        let [unit] = &SpeUnit::all_in(devices.path())[..] else {
            panic!("not one unit");
        };
        assert_eq!((unit.pmu_type, &unit.cpus[..]), (11, &[0, 1, 4][..]));

        let mut request = SpeRequest {
            filter: SpeFilter::of_event(0x06).unwrap(),
            period: 1000,
            ..SpeRequest::default()
        };
        request.filter.min_latency = 4095;
        let found = request.attributes(unit, 1 << 20).unwrap();
        // SAFETY: Each member of these unions is a 64-bit integer.
        let rest = unsafe {
            let (first, second) = (found.__bindgen_anon_3, found.__bindgen_anon_4);
            [
                first.config1,
                second.config2,
                found.__bindgen_anon_1.sample_period,
            ]
        };
        assert_eq!((found.config, rest), (0x2_0001_0001, [2, 4095, 768]));

        request.filter.min_latency = 4096;
        assert!(request.attributes(unit, 1 << 20).is_err());
        request.filter = SpeFilter::of_event(0x07).unwrap();
        assert!(request.attributes(unit, 1 << 20).is_err());
    }
}
