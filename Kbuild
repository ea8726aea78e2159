# SPDX-License-Identifier: GPL-2.0

obj-m := pmi_samples.o
pmi_samples-y := src/pmi_samples.o src/sys/shim.o src/sys/polling.o src/sys/perf/shim.o
ccflags-y := -I$(obj)

# As in arm64's C code, a function that calls nothing gets no frame. The usual sample is one.
rustflags-remove-y := -Cforce-frame-pointers=y
RUSTFLAGS_src/pmi_samples.o := -Cforce-frame-pointers=non-leaf

# What kernel::bindings lacks, and nothing that it has. Unformatted, since rustfmt may be absent.
pmi_bindgen_flags := --use-core --ctypes-prefix kernel::ffi --rust-target 1.85 --formatter none \
	--no-layout-tests --no-doc-comments --no-recursive-allowlist --no-prepend-enum-name \
	--allowlist-item 'pmi_.*|PMI_.*' \
	--allowlist-function 'perf_event_(read_value|release_kernel)|perf_allow_kernel' \
	--allowlist-function 'irq_work_(queue|sync)|ktime_get_mono_fast_ns' \
	--allowlist-function 'cgroup_get_from_id|cpus_read_(un)?lock|vfree' \
	--allowlist-var '__irq_regs|__per_cpu_offset' \
	$(foreach type,arm_pmu pmu_hw_events irq_work irqaction perf_sample_data, \
		--allowlist-type $(type) --opaque-type $(type))

# libclang refuses many of gcc's flags, so pass only those that shape types.
pmi_clang_flags = --target=aarch64-linux-gnu -w -DMODULE -D__BINDGEN__ -Wp,-MMD,$(depfile) \
	$(NOSTDINC_FLAGS) $(LINUXINCLUDE) -include $(srctree)/include/linux/compiler_types.h \
	-DKBUILD_MODNAME='"pmi_samples"' \
	$(filter -D% -std=% -fms-% -fshort-wchar -funsigned-char -m%-endian -fsanitize=kernel-address, \
		$(KBUILD_CPPFLAGS) $(KBUILD_CFLAGS) $(CFLAGS_KASAN))

quiet_cmd_pmi_bindgen = BINDGEN $@
      cmd_pmi_bindgen = $(BINDGEN) $< $(pmi_bindgen_flags) -o $@ -- $(pmi_clang_flags)

$(obj)/bindings_generated.rs: $(src)/src/sys/shim.h FORCE
	$(call if_changed_dep,pmi_bindgen)

# The shim asserts that the C compiler agrees with every offset and size that libclang gave.
quiet_cmd_pmi_layout = GEN     $@
      cmd_pmi_layout = tr ';' '\n' <$< | \
	sed -En 's/.*pub const (PMI_\w+) *: *pmi_layout *= *([0-9]+) *$$/static_assert(\1 == \2);/p' >$@; \
	test -s $@

$(obj)/layout_generated.h: $(obj)/bindings_generated.rs FORCE
	$(call if_changed,pmi_layout)

targets += bindings_generated.rs layout_generated.h
export PMI_BINDINGS := $(abspath $(obj))/bindings_generated.rs

$(obj)/src/pmi_samples.o: $(obj)/bindings_generated.rs
$(obj)/src/sys/shim.o: $(obj)/layout_generated.h
