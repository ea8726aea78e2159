// SPDX-License-Identifier: MIT OR Apache-2.0

//! Looks a CPU's voltage up in its table of operating points.

use std::fs;
use std::path::Path;

/// A measured clock may come out this much above the operating point that gave it.
const TOLERANCE: f64 = 1.02;

/// The volts of the slowest operating point that delivers `hertz`, or else of the fastest.
/// `tables` is the `opp` folder of debugfs.
pub fn opp_voltage(tables: &Path, cpu: u32, hertz: f64) -> Option<f64> {
    let point = |folder: &Path| {
        let number = |name| {
            fs::read_to_string(folder.join(name))
                .ok()?
                .trim()
                .parse::<u64>()
                .ok()
        };
        let microvolts = number("supply-0/u_volt_target").filter(|&n| n > 0)?;
        Some((number("rate_hz")?, microvolts))
    };
    let folders = fs::read_dir(tables.join(format!("cpu{cpu}")))
        .ok()?
        .flatten();
    let mut points: Vec<_> = folders.filter_map(|entry| point(&entry.path())).collect();
    points.sort_unstable();
    let enough = points
        .iter()
        .find(|point| point.0 as f64 * TOLERANCE >= hertz);
    Some(enough.or(points.last())?.1 as f64 / 1e6)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_slowest_sufficient_point_gives_the_voltage() {
        let tables = tempfile::tempdir().unwrap();
        for (rate, microvolts) in [(1_800_000_000, 1_200_000), (600_000_000, 825_000)] {
            let point = tables.path().join(format!("cpu4/opp:{rate}"));
            fs::create_dir_all(point.join("supply-0")).unwrap();
            fs::write(point.join("rate_hz"), format!("{rate}\n")).unwrap();
            fs::write(
                point.join("supply-0/u_volt_target"),
                format!("{microvolts}\n"),
            )
            .unwrap();
        }
        let volts = [1e8, 6.05e8, 7e8, 3e9].map(|hertz| opp_voltage(tables.path(), 4, hertz));
        assert_eq!(volts, [0.825, 0.825, 1.2, 1.2].map(Some));
        assert_eq!(opp_voltage(tables.path(), 0, 1e9), None);
    }
}
