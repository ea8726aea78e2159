// SPDX-License-Identifier: GPL-2.0
/* KVM's macros and inline functions, for guest.rs. Without KVM there is no vCPU to call them with. */

#include "shim.h"

#include <linux/mm.h>
#include <linux/uaccess.h>

#include <asm/virt.h>

#include "compat.h"

#ifdef CONFIG_KVM
#include <linux/kvm_host.h>

#include <asm/kvm_emulate.h>
#include <asm/kvm_pgtable.h>
#endif

/* The lock was a plain spinlock before 5.18, and it sleeps under PREEMPT_RT. */
#if defined(CONFIG_KVM) && defined(KVM_HAVE_MMU_RWLOCK) && !defined(CONFIG_PREEMPT_RT)
#define CAN_PIN 1
#else
#define CAN_PIN 0
#endif

struct pmi_vcpu_facts pmi_vcpu_facts(struct kvm_vcpu *vcpu)
{
	return (struct pmi_vcpu_facts){
		.vhe = is_kernel_in_hyp_mode(),
		.pkvm = is_protected_kvm_enabled(),
		.can_pin = CAN_PIN,
#if defined(CONFIG_KVM) && PMI_HAS_NESTED
		.nested = vcpu_has_nv(vcpu),
#endif
	};
}

u64 pmi_vcpu_vmid(struct kvm_vcpu *vcpu)
{
#ifdef CONFIG_KVM
	struct kvm_s2_mmu *mmu = READ_ONCE(vcpu->arch.hw_mmu);

#if PMI_HAS_VMID_ID
	return mmu ? atomic64_read(&mmu->vmid.id) : 0;
#else
	return mmu ? READ_ONCE(mmu->vmid.vmid) : 0;
#endif
#else
	return 0;
#endif
}

/* The architecture's own trylock never waits, and leaves out lockdep, which an NMI must not enter. */
struct pmi_stage2 pmi_pin_guest(struct kvm_vcpu *vcpu)
{
#if CAN_PIN
	struct kvm_s2_mmu *mmu = &vcpu->kvm->arch.mmu;

	if (!arch_read_trylock(&vcpu->kvm->mmu_lock.raw_lock))
		return (struct pmi_stage2){};
	if (mmu->pgt)
		return (struct pmi_stage2){
			.root = mmu->pgd_phys,
			.input_bits = mmu->pgt->ia_bits,
			.start_level = mmu->pgt->start_level,
#ifdef kvm_lpa2_is_enabled
			.lpa2 = kvm_lpa2_is_enabled(),
#endif
			.pinned = true,
		};
	pmi_unpin_guest(vcpu);
#endif
	return (struct pmi_stage2){};
}

void pmi_unpin_guest(struct kvm_vcpu *vcpu)
{
#if CAN_PIN
	arch_read_unlock(&vcpu->kvm->mmu_lock.raw_lock);
#endif
}

bool pmi_is_ram(u64 address)
{
#if CAN_PIN
	return pfn_is_map_memory(PHYS_PFN(address));
#else
	return false;
#endif
}

/* An interrupt handler cannot sleep, so a fault goes straight to the fixup. */
struct pmi_loaded pmi_peek_physical(u64 address)
{
#if CAN_PIN
	u64 word;

	__get_kernel_nofault(&word, (u64 *)__va(address), u64, out);
	return (struct pmi_loaded){ .word = word, .read = true };
out:
#endif
	return (struct pmi_loaded){};
}
