# SPDX-License-Identifier: MIT OR Apache-2.0
"""Samples in KVM guests: their PCs, their modes and their VMIDs."""

from collections import defaultdict

import pytest

GUESTS = {0x40000: "guest-kernel", 0x50000: "guest-user"}
SCRIPT = """
two='vmm spin 0x40000 40 & vmm user 0x50000 40; wait'
for filter in "" :G :H :uG; do
    pmi record -a -e cycles$filter -c 50000 -o "data$filter" -- sh -c "$two"
done
pmi record -e cycles:G -c 400000 -o brief -- sh -c 'for i in $(seq 20); do vmm spin 4096 1; done; :'
"""


@pytest.fixture(scope="module", params=["neoverse-n1", "cortex-a72"], ids=["vhe", "nvhe"])
def run(request, guest, delivery):
    return guest(SCRIPT, exact=True, cpu=request.param, **delivery)


def test_two_guests_have_two_vmids_each_with_its_own_pcs(run):
    seen = defaultdict(list)
    for sample in run.dump("data").samples:
        if sample["mode"].startswith("guest"):
            seen[sample["vmid"]].append((int(sample["pc"], 16) & ~7, sample["mode"], sample["pid"]))
        else:
            assert sample["vmid"] is None
    assert len(seen) == 2 and all(0 < vmid < 256 for vmid in seen)
    assert all(len(set(places)) == 1 and len(places) > 100 for places in seen.values())
    assert {places[0][0]: places[0][1] for places in seen.values()} == GUESTS


def test_a_guests_timer_offset_does_not_shift_the_times(run):
    # One VM follows another, so each one's virtual count is near where the last one's stopped.
    recording = run.dump("brief")
    born = {r["pid"]: r["time"] for r in recording.records if r["type"] == "fork"}
    ended = {r["pid"]: r["time"] for r in recording.records if r["type"] == "exit"}
    assert len({s["pid"] for s in recording.samples}) == 20
    assert all(born[s["pid"]] < s["time"] < ended[s["pid"]] for s in recording.samples)


@pytest.mark.parametrize(
    "modifiers, modes",
    [("G", {"guest-kernel", "guest-user"}), ("H", {"kernel", "user"}), ("uG", {"guest-user"})],
)
def test_filters_keep_only_their_own_modes(run, modifiers, modes):
    assert {s["mode"] for s in run.dump(f"data:{modifiers}").samples} == modes
