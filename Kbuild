# SPDX-License-Identifier: GPL-2.0

obj-m := pmi_samples.o
pmi_shims := $(addprefix src/sys/,shim.o early.o guest.o misc.o polling.o perf/shim.o perf/restart.o)
pmi_samples-y := $(pmi_shims)
# Before Linux 5.18 the kernel was C89, and until 6.5 it warned of late declarations.
ccflags-y := -I$(obj) $(if $(filter -std=gnu89,$(KBUILD_CFLAGS)),-std=gnu11) \
	-Wno-declaration-after-statement

# Where the Rust sources find what is generated below.
export PMI_GENERATED := $(abspath $(obj))

# probes.h: what this kernel has, and which functions it exports.
pmi_probes := $(shell sed -n 's/^.ifdef PROBE_//p' $(src)/src/sys/probes.c)
pmi_exports := arch_freq_scale cgroup_get_from_id kvm_arm_hyp_service_available perf_allow_cpu \
	perf_allow_kernel
pmi_define = if $(2); then echo '$(pound)define PMI_$(1) 1'; else echo '$(pound)define PMI_$(1) 0'; fi

quiet_cmd_pmi_probe = PROBE   $*
      cmd_pmi_probe = $(call pmi_define,$*,$(CC) $(c_flags) -w -fsyntax-only -DPROBE_$* $< 2>$@.log) >$@

$(pmi_probes:%=$(obj)/probes/%.h): $(obj)/probes/%.h: $(src)/src/sys/probes.c FORCE
	$(call if_changed,pmi_probe)

quiet_cmd_pmi_probes = GEN     $@
      cmd_pmi_probes = { cat $(real-prereqs); $(foreach name,$(pmi_exports), \
	$(call pmi_define,EXPORTS_$(name),grep -qw $(name) $(objtree)/Module.symvers);) } >$@

$(obj)/probes.h: $(pmi_probes:%=$(obj)/probes/%.h) FORCE
	$(call if_changed,pmi_probes)

# constants.rs: the offsets, sizes and flags that the C compiler finds for constants.c.
quiet_cmd_pmi_constants = GEN     $@
      cmd_pmi_constants = sed -n 's/^[[:space:]]*\.ascii[[:space:]]*"\(pub const .*\)"/\1/p' $< >$@

pmi_constants := src/sys/constants src/runtime/constants
$(pmi_constants:%=$(obj)/%.rs): %.rs: %.s FORCE
	$(call if_changed,pmi_constants)

$(addprefix $(obj)/,$(pmi_shims) $(pmi_constants:=.s)): $(obj)/probes.h
targets += $(pmi_probes:%=probes/%.h) probes.h $(pmi_constants:=.s) $(pmi_constants:=.rs)

# As in arm64's C code, a function that calls nothing gets no frame. The usual sample is one.
pmi_rustflags := -Cforce-frame-pointers=non-leaf

ifeq ($(PMI_RUNTIME),stand-in)
include $(src)/src/runtime/Kbuild
else
pmi_samples-y += src/pmi_samples.o
rustflags-remove-y := -Cforce-frame-pointers=y
RUSTFLAGS_src/pmi_samples.o := $(pmi_rustflags)
$(obj)/src/pmi_samples.o: $(obj)/src/sys/constants.rs
endif
