# SPDX-License-Identifier: MIT OR Apache-2.0
"""Stress, reloading, and what needs the debug kernel."""

import shutil

import pytest
from lab import products, vm
from lab.cache import CHECKOUT, LabError, output
from stress import stress
from support import KMEMLEAK


def planted(folder, kernel_name, file, old, new):
    """Builds `folder`/pmi_samples.ko from a copy of its source with one change."""
    copy = folder / "source"
    for name in ("src", "scripts"):
        shutil.copytree(CHECKOUT / name, copy / name)
    for name in ("Kbuild", "Makefile", "dkms.conf"):
        shutil.copy(CHECKOUT / name, copy)
    text = (copy / file).read_text()
    assert text.count(old) == 1
    (copy / file).write_text(text.replace(old, new))
    output(*products.make_module(vm.get_kernel(kernel_name), folder), "-C", copy)


def reload_script(loads):
    return f"""
    reload() {{
        for i in $(seq $1); do
            insmod /pmi_samples.ko
            head -c 384 /dev/pmi_samples >/dev/null
            rmmod pmi_samples
        done
    }}
    kilobytes() {{
        sleep 2
        awk '/^(SUnreclaim|VmallocUsed|Percpu)/ {{ sum += $2 }} END {{ print sum }}' /proc/meminfo
    }}
    reload 10
    kilobytes
    reload {loads}
    kilobytes
    modprobe pmi_samples
    """


def test_a_short_stress_run_is_clean(tmp_path):
    reached = stress(tmp_path, "entry", True, seed=1, operations=40_000, kernel="virt")
    assert all(count > 0 for count in reached.values()), reached


@pytest.mark.parametrize("loads", [40, pytest.param(1000, marks=pytest.mark.extended)])
def test_memory_stays_flat_over_loads(guest, loads):
    run = guest(reload_script(loads), load=None, exact=True, timeout=600 + loads)
    before, after = map(int, run.stdout.split())
    # The allocators' caches wander by a few pages. One leaked ring would be 1,024 of these.
    assert after - before < 512


def test_the_build_refuses_a_panic_on_the_overflow_path(tmp_path):
    old, new = "self.work.general.wrapping_add(1)", "self.work.general + 1"
    with pytest.raises(LabError, match="(?s)overflow path may reach.*panic"):
        planted(tmp_path, "virt", "src/overflow/sampler/pace.rs", old, new)
    assert not (tmp_path / "pmi_samples.ko").exists()


@pytest.mark.extended
def test_the_debug_kernel_catches_a_use_after_free_in_rust(guest, tmp_path):
    # A second counter now outlives the sampler that it points at.
    old = "        let context = state.context(tag).filter("
    forget = "core::mem::forget(unsafe { Counter::create(request, 1, Some(f.0), context) })"
    new = f"""
    if let (Scope::Task {{ .. }}, Some(f), Some(context)) =
        (request.scope, callback, state.context(tag)) {{ {forget}; }}
    {old}"""
    planted(tmp_path, "debug", "src/sys/perf/counter.rs", old, new)
    script = "insmod /share/pmi_samples.ko; pmi record -p $$ -c 100000 -- true; loop 100000000"
    with pytest.raises(vm.GuestError, match="KASAN: (slab-)?use-after-free in .*pmi"):
        guest(script, share=tmp_path, load=None, kernel="debug", append="panic_on_warn=1")


@pytest.mark.extended
def test_each_failed_allocation_is_enomem_and_rolled_back(guest):
    script = """
    mount -t debugfs none /sys/kernel/debug
    cd /sys/kernel/debug
    for kind in failslab fail_page_alloc; do
        echo N >$kind/ignore-gfp-wait
        echo 0 >$kind/verbose
    done
    echo 0 >fail_page_alloc/min-order
    cd /tmp
    device_faults
    rmmod pmi_samples
    """
    run = guest(script + KMEMLEAK, kernel="debug", timeout=1800)
    refused = {name: int(count) for name, count in map(str.split, run.stdout.splitlines())}
    assert len(refused) == 5 and all(refused.values()), refused


@pytest.mark.extended
def test_rings_work_with_64k_pages(guest):
    script = """
    grep -m1 KernelPageSize /proc/self/smaps
    device_requests wrong_mappings_are_refused_or_harmless
    device_reading a_full_ring_tells_its_exact_loss
    """
    assert guest(script, kernel="debug", exact=True, timeout=900).stdout.split()[1] == "64"
