# SPDX-License-Identifier: MIT OR Apache-2.0
"""A guest's stacks, processes and names, as its host sees them."""

import json
from collections import Counter

import pytest
from lab import vm
from pytest import approx
from reports import on_board, programs, shares
from support import PSEUDO_NMI, RECENT_CPU

NVHE = "kvm-arm.mode=nvhe"
#: The bits of a page and of an address: each number of levels, and roots that are full or not.
GEOMETRIES = [(12, 30), (12, 39), (12, 44), (12, 48), (12, 52)]
GEOMETRIES += [(14, 36), (14, 47), (14, 48), (14, 52), (16, 29), (16, 42), (16, 48), (16, 52)]
MODES = ["user", "kernel"]
PAGED = "".join(
    f"pmi record -g -e cycles:G -o {mode}-{page}-{bits}.data paged_vmm {mode} {page} {bits} 5"
    f" >{mode}-{page}-{bits}\n"
    for mode in MODES
    for page, bits in GEOMETRIES
)
HOSTILE = """
for page in 12 14 16; do
    for mode in cyclic random; do
        pmi record -g -e cycles:G -F 20000 -o $mode-$page.data paged_vmm $mode $page 48 {ms}
    done
done
"""
LINUX = """
pmi record -g -o linux.data -c 20011 ./linux_vmm Image linux_programs.dtb guest.cpio -name web
pmi record -o flat.data ./linux_vmm Image linux_programs.dtb guest.cpio -name web
pmi record -g -o calls.data vmm calls 0 40 -name bare
pmi record -g -o host.data --no-guest -c 100003 --jitter vmm exits 0x1000 100
"""


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("", id="vhe"),
        pytest.param(f"{NVHE} {PSEUDO_NMI}", id="nvhe-nmi"),
        pytest.param(NVHE, id="nvhe", marks=pytest.mark.extended),
        pytest.param(PSEUDO_NMI, id="vhe-nmi", marks=pytest.mark.extended),
    ],
)
def board(request, guest, tmp_path_factory):
    files = ["linux_vmm", "linux_programs.dtb", "guest.cpio", vm.get_kernel("virt").image]
    script = PAGED + HOSTILE.format(ms=20) + LINUX
    share = tmp_path_factory.mktemp("share")
    return on_board(guest, share, script, files, cpu=RECENT_CPU, append=request.param, smp=1)


def symbols_of(*files):
    kernel = vm.get_kernel("virt").build
    paths = [programs() / name if name.startswith("guest") else kernel / name for name in files]
    return [word for path in paths for word in ("--guest-symbols", f"web={path}")]


def folded(board, name, *flags):
    lines = board.pmi("export", name, "-f", "folded", *flags).stdout.splitlines()
    pairs = (line.rsplit(" ", 1) for line in lines)
    return [(stack.split(";"), int(weight)) for stack, weight in pairs]


def in_guests(run, name):
    return [s for s in run.dump(f"{name}.data").samples if s["mode"].startswith("guest-")]


@pytest.mark.parametrize("mode", MODES)
def test_frames_are_read_from_where_at_says(board, mode):
    for page, bits in GEOMETRIES:
        name = f"{mode}-{page}-{bits}"
        spin, *callers = board.text(name).split()
        samples = [s for s in in_guests(board, name) if s["pc"] == spin]
        assert len(samples) > 5, name
        assert all(sample["stack"][mode] == callers for sample in samples), name


def check_hostile(run):
    for page in (12, 14, 16):
        ends = Counter(sample["stack"]["end"] for sample in in_guests(run, f"cyclic-{page}"))
        assert ends["depth"] > 10 and ends["bad-frame"] + ends["unreadable"] > 10, ends
        stacks = [sample["stack"] for sample in in_guests(run, f"random-{page}")]
        assert any(stack["kernel"] for stack in stacks)
        assert any(stack["end"] == "unreadable" for stack in stacks)


def test_cyclic_and_random_tables_end_the_walk(board):
    check_hostile(board)


@pytest.mark.extended
@pytest.mark.parametrize("append", [PSEUDO_NMI, NVHE], ids=["vhe-nmi", "nvhe"])
def test_cyclic_and_random_tables_leave_the_debug_kernel_clean(guest, append):
    options = {"kernel": "debug", "cpu": RECENT_CPU, "append": append, "timeout": 900}
    check_hostile(guest(HOSTILE.format(ms=200), **options))


@pytest.mark.parametrize("heavy, percent", [("first_heavy", 75), ("second_heavy", 50)])
def test_each_caller_in_a_linux_guest_has_its_true_share(board, heavy, percent):
    flags = symbols_of("guest-first", "guest-second")
    flags += ["--dso", f"[guest guest-{heavy.split('_')[0]}]"]
    stacks = [pair for pair in folded(board, "linux", *flags) if pair[0][-1] == "work"]
    callers = shares([{"by": s[-2], "weight": weight} for s, weight in stacks], "by", "weight")
    assert set(callers) == {heavy, "light"}
    assert 100 * callers[heavy] / sum(callers.values()) == approx(percent, abs=2)
    assert all(s[0] == "VM web" and s[1] == "_start" and s[-3] == "main" for s, _ in stacks)


@pytest.mark.parametrize("file", ["vmlinux", "System.map"])
def test_a_kernel_with_kaslr_is_named_and_leads_into_its_programs(board, file):
    vectors = Counter(s["guest"]["vectors"] for s in in_guests(board, "linux")).most_common(1)[0][0]
    listing = (vm.get_kernel("virt").build / "System.map").read_text()
    assert f"{vectors.removeprefix('0x')} T vectors" not in listing

    stacks = folded(board, "linux", *symbols_of(file, "guest-first", "guest-second"))
    # Late in a switch of tasks, the page tables are the next one's.
    asking = [(s, w) for s, w in stacks if "__arm64_sys_newuname" in s and "__schedule" not in s]
    whole = [(s, weight) for s, weight in asking if "ask_kernel" in s]
    assert len(whole) > 3 and len(whole) == len(asking)
    for stack, _ in whole:
        start = stack.index("main")
        assert stack[start : start + 4] == ["main", "ask_kernel", "__uname", "el0t_64_sync"]
    assert any(s[0] == "VM web" and "kvm_arch_vcpu_ioctl_run" in s for s, _ in stacks)


@pytest.mark.parametrize(
    ("place", "depth"), [("el0t_64_sync", 1), ("load_elf_binary", None)], ids=["entry", "exec"]
)
def test_no_program_is_named_where_the_guests_registers_do_not_show_it(board, place, depth):
    flags = symbols_of("System.map", "guest-first", "guest-second")
    lines = board.pmi("script", "linux", "--json", "--mode", "guest-kernel", *flags).stdout
    cut = []
    for line in lines.splitlines():
        stack = json.loads(line)["stack"]
        names = [frame["symbol"] for frame in stack]
        if names[-1] == "[truncated]" and place in names[:depth]:
            cut.append({frame["dso"] for frame in stack[:-1]})
    assert len(cut) > 3
    assert not set.union(*cut) & {"[guest guest-first]", "[guest guest-second]"}


@pytest.mark.parametrize("name", ["linux", "flat"])
def test_a_guests_processes_are_told_apart_and_keep_their_own_names(board, name):
    flags = ["--mode", "guest-user", "--min-percent", 2]
    rows = board.rows(name, "pid,dso", *flags, *symbols_of("guest-first", "guest-second"))
    assert [row["dso"] for row in rows] == ["[guest guest-first]", "[guest guest-second]"]
    assert rows[0]["weight"] / rows[1]["weight"] == approx(2, rel=0.1)
    assert len({row["guest_process"] for row in rows} - {None}) == 2
    assert len({row["pid"] for row in rows}) == 1

    rows = board.rows(name, "tid,dso", *flags, *symbols_of("guest-second"))
    assert [row["dso"] for row in rows] == ["[guest]", "[guest guest-second]"]


def test_another_build_at_the_same_address_names_nothing(board):
    report = board.report("linux", "dso", "--mode", "guest", *symbols_of("guest-rebuilt"))
    assert [row["dso"] for row in report["rows"]] == ["[guest]"]
    assert any("the very build" in warning for warning in report["warnings"])


def test_a_guest_without_an_mmu_has_its_stacks(board):
    flags = ["--guest-symbols", board.root / "bin/vmm", "--mode", "guest"]
    weights = {";".join(s): weight for s, weight in folded(board, "calls", *flags)}
    under = {
        name: weights[f"VM bare;guest_main;{name};checksum"] for name in ("serve", "log_request")
    }
    assert under["serve"] / under["log_request"] == approx(3, rel=0.2)


def test_no_guest_leaves_only_the_hosts_work(board):
    assert set(board.shares("host", "mode")) == {"user", "kernel"}
