// SPDX-License-Identifier: MIT OR Apache-2.0

//! The flags that ask for SPE, and what they come to.

use anyhow::{ensure, Context, Result};
use pmi_capture::source::{SpeFilter, SpeRequest, SpeSource, SpeUnit};
use pmi_client::Config;
use pmi_events::Spec;

use super::values::up_to;

const DEFAULT_PERIOD: u32 = 1 << 16;
/// SPE's own limit.
const MAX_LATENCY: u32 = 4095;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Kind {
    #[value(alias = "load")]
    Loads,
    #[value(alias = "store")]
    Stores,
    #[value(alias = "branch")]
    Branches,
}

#[derive(clap::Args)]
pub(super) struct SpeFlags {
    /// With SPE, keep only these kinds of operation; implies --source spe
    #[arg(
        long,
        value_name = "KINDS",
        value_enum,
        ignore_case = true,
        value_delimiter = ','
    )]
    operations: Vec<Kind>,

    /// With SPE, keep only operations that take this long, up to 4095; implies --source spe
    #[arg(long, value_name = "CYCLES", value_parser = up_to(MAX_LATENCY))]
    min_latency: Option<u32>,
}

impl SpeFlags {
    pub(super) fn any(&self) -> bool {
        !self.operations.is_empty() || self.min_latency.is_some()
    }

    /// `event` is the one that `-e` named, if any.
    pub(super) fn open(
        &self,
        event: Option<Spec>,
        period: Option<u32>,
        config: Config,
    ) -> Result<SpeSource> {
        let mut filter = match &event {
            None => SpeFilter::default(),
            Some(spec) => (SpeFilter::of_event(spec.code).filter(|_| spec.kernel.is_none()))
                .with_context(|| {
                    format!(
                        "SPE picks operations, and cannot select {}; use `--source spe` without -e, or \
                         an event such as instructions, l1d_cache_refill, dtlb_walk or br_mis_pred",
                        spec.name
                    )
                })?,
        };
        if !self.operations.is_empty() {
            let kinds = [Kind::Loads, Kind::Stores, Kind::Branches];
            [filter.loads, filter.stores, filter.branches] =
                kinds.map(|kind| self.operations.contains(&kind));
        }
        filter.min_latency = self.min_latency.unwrap_or(0);

        let mut spec = event.unwrap_or_else(|| {
            let mut spec = Spec::default();
            spec.name = "operations".into();
            spec
        });
        ensure!(
            !spec.exclude_host,
            "SPE does not see guests; drop the G from {}",
            spec.name
        );
        if !pmi_counting::may_count_kernel() {
            spec.default_to_user();
        }
        let units = SpeUnit::all();
        ensure!(
            !units.is_empty(),
            "exact samples take SPE, which this machine lacks or its kernel does not drive. A guest \
             never has it, and a host needs `modprobe arm_spe_pmu` and no KPTI; `pmi doctor` shows \
             whether the cores have it. Without it, drop :p or --source spe"
        );
        Ok(SpeSource::open(SpeRequest {
            units,
            spec,
            filter,
            period: period.unwrap_or(DEFAULT_PERIOD),
            config,
        })?)
    }
}
