# SPDX-License-Identifier: MIT OR Apache-2.0
"""VMs in reports: their names, their split from the host, and their functions."""

import bisect
import json
import re
from collections import Counter

import pytest
from lab import vm
from pytest import approx
from reports import on_board, shares, tool
from support import symbols

#: Where a static program's code is, so that the VMM has a symbol at its guest's address.
ADDRESS = 0x400400
SCRIPT = f"""
pmi record -o three.data --guest -c 100003 -- sh -c '
    vmm spin {ADDRESS} 240 -name web
    vmm user {ADDRESS} 120 -name guest=db,debug-threads=on
    vmm spin {ADDRESS} 40'

for mode in exits halt; do
    guest="vmm $mode {ADDRESS} 100 -name $mode"
    pmi stat --json -o $mode.json -e cycles:G,cycles:H -- $guest
    pmi record -o $mode.data --guest -g -c 100003 -- $guest
done
pmi record -o system.data --guest -a -c 100003 -- vmm exits {ADDRESS} 100 -name exits
# By default the split is sampled: 2,400 samples bring its standard error to 0.6 points.
for mode in exits halt; do
    pmi stat --json -o default-$mode.json -e cycles:G,cycles:H -- vmm $mode {ADDRESS} 600
    pmi record -o default-$mode.data -- vmm $mode {ADDRESS} 600
done
pmi record -o default-system.data -a -- vmm exits {ADDRESS} 600
# The outer recorder leaves one counter.
pmi record -o outer.data -c 2000000000 -e r8:u,r8:u,r8:u,r8:u,r8:u,r8:u -- \\
    pmi record -o rough.data -- vmm exits {ADDRESS} 100
"""


@pytest.fixture(scope="module")
def board(guest, tmp_path_factory):
    return on_board(guest, tmp_path_factory.mktemp("share"), SCRIPT)


def test_vms_are_ranked_by_name_and_split_three_ways(board):
    rows = board.rows("three", "vm")
    assert [row["vm"] for row in rows] == ["web", "db", "vmm", "[host]"]
    web, db, unnamed, host = rows
    assert (web["guest_kernel_percent"], web["guest_user_percent"]) == (approx(57, abs=5), 0)
    assert (db["guest_user_percent"], db["guest_kernel_percent"]) == (approx(28, abs=4), 0)
    assert (host["pid"], host["vmid"], host["host_percent"]) == (None, None, host["percent"])

    guests = [s for s in board.dump("three.data").samples if s["mode"].startswith("guest")]
    seen = {(sample["pid"], sample["vmid"]) for sample in guests}
    assert {(row["pid"], row["vmid"]) for row in (web, db, unnamed)} == seen
    for row in rows:
        parts = (row[f"{part}_percent"] for part in ("guest_user", "guest_kernel", "host"))
        assert sum(parts) == approx(row["percent"])
    text = board.pmi("report", "three", "--by", "vm").stdout
    assert re.search(rf"% +{web['pid']} +{web['vmid']} +web\n", text)
    assert list(board.shares("three", "vm", "--vm", f"DB,{web['pid']}")) == ["web", "db"]


def test_a_guests_pc_never_gets_a_hosts_symbol(board):
    assert any(ADDRESS in extent for extent in symbols(board.root / "bin/vmm").values())
    rows = board.rows("three", "dso,symbol", "--mode", "guest")
    assert [(row["dso"], row["symbol"]) for row in rows] == [("[guest]", "[guest]")]


def test_symbols_go_to_the_vm_that_they_were_given_for(board, tmp_path):
    (tmp_path / "web.map").write_bytes(f"\ufeff\r\n{ADDRESS:016X} T idle_loop\r\n\r\n".encode())
    # This has a function at the address where db runs, but other code.
    elf = board.root / "bin/vmm"
    given = ["--guest-symbols", f"web={tmp_path}/web.map", "--guest-symbols", f"db={elf}"]
    rows = board.rows("three", "vm,symbol", "--mode", "guest", *given)
    names = {row["vm"]: row["symbol"] for row in rows}
    assert names == {"web": "idle_loop", "db": "[guest]", "vmm": "[guest]"}
    given = ["--guest-symbols", f"db={tmp_path}/web.map"]
    rows = board.rows("three", "vm,symbol", "--mode", "guest", *given)
    assert [row["vm"] for row in rows if row["symbol"] == "idle_loop"] == ["db"]


@pytest.mark.parametrize("flag", ["", "default-"], ids=["guest", "default"])
@pytest.mark.parametrize("name, mode", [("exits",) * 2, ("halt",) * 2, ("system", "exits")])
def test_the_reported_split_is_the_counted_one(board, flag, name, mode):
    name = flag + name
    in_guest, in_host = (count["value"] for count in board.json(f"{flag}{mode}.json")["counts"])
    counted = 100 * in_guest / (in_guest + in_host)
    report = board.report(name, "mode")
    reported = sum(row["percent"] for row in report["rows"] if row["mode"].startswith("guest"))
    print(f"{name}: the guest's share is {counted:.2f}% counted, {reported:.2f}% reported")
    assert counted < 30
    assert reported == approx(counted, abs=2)
    periods = sum(sample["period"] for sample in board.dump(f"{name}.data").samples)
    assert report["events"][0]["weight"] == periods


def test_exports_follow_the_corrected_split(board):
    in_guest = sum(board.shares("exits", "symbol", "--mode", "guest").values())
    lines = board.pmi("export", "exits", "-f", "folded").stdout.splitlines()
    weights = {stack: int(weight) for stack, weight in (line.rsplit(" ", 1) for line in lines)}
    assert 100 * weights["VM exits;[guest]"] / sum(weights.values()) == approx(in_guest)
    profile = json.loads(board.pmi("export", "exits", "-f", "firefox").stdout)
    assert sum(sum(t["samples"]["weight"]) for t in profile["threads"]) == sum(weights.values())


def test_without_a_spare_counter_no_sample_is_claimed_for_the_guest(board):
    assert "no counter was spare" in board.pmi("report", "rough").stdout
    names = ("rough", "exits", "default-exits")
    assert [board.report(n, "vm")["guest_split"] for n in names] == ["sampled", *["counted"] * 2]
    (row,) = (r for r in board.rows("rough", "mode,symbol") if r["mode"] not in ("user", "kernel"))
    assert (row["mode"], row["symbol"]) == ("guest-or-entry", "[guest or entry]")
    assert row["percent"] > 5
    assert not board.rows("rough", "symbol", "--mode", "guest")


def test_the_default_split_adds_nothing_to_a_sample(board):
    recording = board.dump("default-exits.data")
    assert [event["name"] for event in recording.records[0]["events"]] == ["cycles"]
    assert not any(sample["counts"] for sample in recording.samples)


def test_vms_that_share_a_vmid_keep_their_labels_under_nvhe(guest, tmp_path):
    # There are 255 VMIDs of 8 bits. Each VM's name is the address at which it spins.
    script = """
    pmi record -e cycles:G -c 50021 -- sh -c '
        for n in $(seq 270); do vmm spin $((n * 4096)) 1 -name $((n * 4096)); done'
    """
    board = on_board(guest, tmp_path, script, cpu="cortex-a72")
    rows = board.rows("pmi", "vm,address", "--mode", "guest")
    assert len({row["pid"] for row in rows}) > len({row["vmid"] for row in rows}) > 200
    # The recorder can miss the arguments of a process that ends at once.
    named = [row for row in rows if row["vm"] != "vmm"]
    assert named and "sh" not in {row["vm"] for row in named}
    assert all(int(row["address"], 16) - int(row["vm"]) in (0, 4) for row in named)
    assert set(Counter(row["pid"] for row in rows).values()) <= {1, 2}


def test_without_el2_everything_is_the_hosts(guest, tmp_path):
    board = on_board(guest, tmp_path, "pmi record -c 10007 -- loop 1000000", el2=False)
    (row,) = board.rows("pmi", "vm")
    assert (row["vm"], row["vmid"], row["host_percent"]) == ("[host]", None, 100)


def test_a_linux_guests_kernel_functions_are_named(guest, tmp_path):
    kernel = vm.get_kernel("virt")
    script = "pmi record --guest -c 100003 -- ./linux_vmm Image linux_vmm.dtb -name linux"
    board = on_board(guest, tmp_path, script, ["linux_vmm", "linux_vmm.dtb", kernel.image])
    (linux,) = board.rows("pmi", "vm", "--vm", "linux")
    assert linux["guest_kernel_percent"] > 30

    listing = tool("aarch64-linux-gnu-nm", "-n", kernel.build / "vmlinux").splitlines()
    table = [(int(f[0], 16), f[2]) for f in map(str.split, listing) if f[1] in "tTW"]
    starts = [start for start, _ in table]
    pcs = [int(s["pc"], 16) for s in board.dump().samples if s["mode"] == "guest-kernel"]
    expected = Counter(starts[bisect.bisect_right(starts, pc) - 1] for pc in pcs if pc >> 63)

    for file in ("vmlinux", "System.map"):
        given = ["--guest-symbols", f"linux={kernel.build / file}", "--mode", "guest"]
        found = shares(board.rows("pmi", "symbol", *given), "symbol", "samples")
        assert found.pop("[guest]", 0) < len(pcs) / 10
        assert len(found) > 50
        for start, samples in expected.most_common(5):
            aliases = [name for address, name in table if address == start]
            assert sum(found.get(name, 0) for name in aliases) == samples, aliases
