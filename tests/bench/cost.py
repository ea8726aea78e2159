# SPDX-License-Identifier: MIT OR Apache-2.0
"""What the benchmark of a sample's cost measures, and how its lines become tables."""

from dataclasses import dataclass

PROFILERS = {
    "perf-default": "`perf record`",
    "perf-lifted": "`perf record`, throttling lifted",
    "pmi-perf": "`pmi record`, `perf` delivery",
    "pmi-shared": "`pmi record`, `shared`",
    "pmi-chained": "`pmi record`, `chained`",
    "pmi-entry": "`pmi record`, `entry`",
    "unread-entry": "`entry`, ring unread",
    "unread-chained": "`chained`, ring unread",
    "floor": "The floor",
}
#: These need a kernel with our patches.
PATCHED = ("pmi-shared", "pmi-entry", "unread-entry")
RECORDERS = ["perf-lifted", "pmi-perf", "pmi-chained"]

#: Each table's cases, as cost.sh takes them. 600,000 samples wrap the default ring seven times.
TABLES = {
    "headline": [f"{name}:loop:1000:600000" for name in PROFILERS if name not in PATCHED],
    "stacks": [f"{name}:calls:1000:250000:fp" for name in RECORDERS],
    "dwarf": [f"{name}:calls:250000:4000:dwarf" for name in ("perf-lifted", "pmi-chained")],
    "sqlite3": [f"{name}:sqlite3:1000:100000" for name in ("perf-default", *RECORDERS)],
    "periods": [
        f"{name}:loop:{period}:{samples}"
        for period, samples in ((100, 500_000), (10_000, 25000), (100_000, 12000))
        for name in ("perf-lifted", "pmi-chained")
    ],
    "memory": [f"pmi-chained:loop:1000:{samples}" for samples in (100_000, 1_000_000)],
}


@dataclass(frozen=True)
class Measurement:
    case: str
    events: int
    alone_ns: int
    sampled_ns: int
    kept: int | None
    file_bytes: int | None
    peak_kilobytes: int
    report_cycles: int | None

    @classmethod
    def parse(cls, line):
        case, *numbers = line.split()
        return cls(case, *(None if number == "-" else int(number) for number in numbers))

    def row(self, cycles_per_ns):
        profiler, workload, period, *_ = self.case.split(":")
        # With default flags, the rate says what is due.
        due = self.events / int(period) if period.isdigit() else self.sampled_ns / 250_000
        cost = (self.sampled_ns - self.alone_ns) * cycles_per_ns / (self.kept or due)
        return [
            PROFILERS[profiler],
            workload,
            f"{int(period):,}" if period.isdigit() else period,
            f"{self.kept:,}" if self.kept else "none",
            f"{cost:,.0f}",
            f"{self.kept / due:.1%}" if self.kept else "none",
            f"{self.file_bytes / self.kept:.1f}" if self.file_bytes else "no file",
            f"{self.peak_kilobytes:,}" if self.file_bytes else "no recorder",
            *([f"{self.report_cycles / self.kept:,.0f}"] if self.report_cycles else []),
        ]


def print_table(title, header, rows):
    print(f"\n## {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |", flush=True)


def print_costs(title, lines, unit, cycles_per_ns=1.0):
    header = ["Profiler", "Workload", "Period", "Samples", f"{unit} a sample", "Kept"]
    header += ["Bytes a sample", "Recorder's KiB"]
    rows = [Measurement.parse(line).row(cycles_per_ns) for line in lines]
    print_table(title, [*header, "To report a sample"][: len(rows[0])], rows)
