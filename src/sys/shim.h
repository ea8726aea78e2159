/* SPDX-License-Identifier: GPL-2.0 */
/*
 * All the C that Rust calls. It is the same for every kernel, and includes none of a kernel's
 * structures. After a change here, run `make bindings`.
 */
#ifndef PMI_SHIM_H
#define PMI_SHIM_H

#include "polling.h"
#include "types.h"

struct arm_pmu;
struct cgroup;
struct delayed_work;
struct file;
struct hlist_node;
struct inode;
struct irq_work;
struct irqaction;
struct kvm_vcpu;
struct miscdevice;
struct module;
struct perf_event;
struct perf_sample_data;
struct pid_namespace;
struct poll_table_struct;
struct pt_regs;
struct task_struct;
struct vm_area_struct;
struct timer_list;
struct wait_queue_head;
struct work_struct;

#ifdef __BINDGEN__
/* A per-CPU variable. clang warns of a second declaration without the section. */
extern struct pt_regs *__irq_regs;
#endif

/* The kernel's own. shim.c includes its headers too, so the compiler checks these against them. */
extern unsigned long __per_cpu_offset[];
bool cancel_delayed_work_sync(struct delayed_work *work);
bool irq_work_queue(struct irq_work *work);
void irq_work_sync(struct irq_work *work);
u64 ktime_get_mono_fast_ns(void);
void misc_deregister(struct miscdevice *device);
u64 perf_event_read_value(struct perf_event *event, u64 *enabled, u64 *running);
int stream_open(struct inode *inode, struct file *file);
void synchronize_rcu(void);
void vfree(const void *address);
const void *free_irq(unsigned int irq, void *cookie);

extern char *pmi_param_delivery;
extern char *pmi_param_event;
extern unsigned long pmi_param_period;

/* Our part of perf_event_attr, without bit-fields, and the event's CPU */
struct pmi_attr {
	int cpu;
	u32 pmu_type;
	u32 code;
	u32 period;
	bool pinned;
	bool on_exec;
	bool exclude_user;
	bool exclude_kernel;
	bool exclude_host;
	bool exclude_guest;
};

typedef void (*pmi_callback)(struct perf_event *, struct perf_sample_data *, struct pt_regs *);

typedef void (*pmi_function)(void *);

typedef bool (*pmi_early_function)(struct pt_regs *, void *);

/* A counter, and the copies that children inherited */
struct pmi_family {
	u32 members;	/* those that are still attached to a task or a CPU */
	bool failed;	/* one found no free counter, and has stopped for good */
};

struct pmi_line {
	struct irqaction *action;
	u32 hwirq;
	bool ppi;
	bool level;
	bool nmi_capable;
};

struct pmi_hypervisor {
	bool el2;
	bool vhe;
	bool pkvm;
	bool under_kvm;
	u32 vmid_bits;
};

struct pmi_vcpu_facts {
	bool vhe;
	bool pkvm;
	bool nested;
	bool can_pin;
};

/* A VM's stage 2 tables. They are valid if @pinned, until pmi_unpin_guest(). */
struct pmi_stage2 {
	u64 root;
	u32 input_bits;
	int start_level;
	bool lpa2;
	bool pinned;
};

struct pmi_loaded {
	u64 word;
	bool read;
};

struct pmi_operations {
	int (*open)(struct inode *, struct file *);
	int (*release)(struct inode *, struct file *);
	ssize_t (*read)(struct file *, char *, size_t, loff_t *);
	long (*ioctl)(struct file *, unsigned int, unsigned long);
	int (*mmap)(struct file *, struct vm_area_struct *);
	__poll_t (*poll)(struct file *, struct poll_table_struct *);
};

int pmi_misc_register(struct miscdevice *device, struct module *owner, const char *name,
		      const struct pmi_operations *operations);

struct perf_event *pmi_event_create(const struct pmi_attr *attr, struct task_struct *task,
				    pmi_callback callback, void *context);
struct arm_pmu *pmi_event_pmu(struct perf_event *event);
void pmi_event_allow_swaps(struct perf_event *event);
void pmi_event_start(struct perf_event *event);
void pmi_restarts_wait(void);
void pmi_event_release(struct perf_event *event);
struct pmi_family pmi_event_family(struct perf_event *event);
void pmi_event_change(struct perf_event *event, void (*change)(void *, struct perf_event *),
		      void *argument);
bool pmi_task_has_event(struct task_struct *task, int cpu, u32 pmu_type, void *context);

bool pmi_pmu_has_cpu(struct arm_pmu *pmu, u32 cpu);
u64 pmi_pmu_indexes(struct arm_pmu *pmu);
struct pmi_line pmi_pmu_line(u32 irq, u32 cpu);
int pmi_share_line(u32 irq, irqreturn_t (*handler)(int, void *), void *cookie);
int pmi_early_request(u32 cpu, pmi_early_function from_user, pmi_early_function from_kernel,
		      void *data);
void pmi_early_free(u32 cpu);
bool pmi_early_uses_vector(void);
struct pmi_hypervisor pmi_hypervisor(void);
int pmi_may_sample(void);

void pmi_cpus_lock(void);
void pmi_cpus_unlock(void);
bool pmi_cpu_present(u32 cpu);
bool pmi_cpu_online(u32 cpu);
u32 pmi_cpu_speed(u32 cpu);
bool pmi_has_entry_mitigations(void);
u64 pmi_idle_ns(u32 cpu);
void pmi_interrupt_cpu(u32 cpu, pmi_function function, void *argument);
void pmi_visit_cpu(u32 cpu, pmi_function function, void *argument, u32 milliseconds);
unsigned long pmi_irq_save(void);
void pmi_irq_restore(unsigned long flags);
int pmi_hotplug_setup(int (*online)(unsigned int, struct hlist_node *),
		      int (*offline)(unsigned int, struct hlist_node *));
void pmi_hotplug_teardown(int state);
int pmi_hotplug_add(int state, struct hlist_node *node);
void pmi_hotplug_remove(int state, struct hlist_node *node);

struct task_struct *pmi_get_task(u32 id);
u32 pmi_threads(struct task_struct *task, struct task_struct **threads, u32 room);
bool pmi_task_is_setid(struct task_struct *task);
struct pid_namespace *pmi_get_foreign_pid_ns(void);
void pmi_put_pid_ns(struct pid_namespace *ns);
u32 pmi_current_id(struct pid_namespace *ns, bool process);
struct cgroup *pmi_cgroup_get(u64 id);
void pmi_cgroup_put(struct cgroup *cgroup);
bool pmi_current_in_cgroup(struct cgroup *cgroup);

bool pmi_interrupted_a_task(void);
u64 pmi_user_begin(void);
void pmi_user_end(void);
bool pmi_peek_user(u64 address, u64 *pair);
bool pmi_peek_kernel(u64 address, u64 *word);
bool pmi_copy_from_user(u64 *to, u64 address, size_t length);

struct pmi_vcpu_facts pmi_vcpu_facts(struct kvm_vcpu *vcpu);
u64 pmi_vcpu_vmid(struct kvm_vcpu *vcpu);
struct pmi_stage2 pmi_pin_guest(struct kvm_vcpu *vcpu);
void pmi_unpin_guest(struct kvm_vcpu *vcpu);
bool pmi_is_ram(u64 address);
struct pmi_loaded pmi_peek_physical(u64 address);

void *pmi_alloc_pages(size_t size);
size_t pmi_ram_size(void);
bool pmi_copy_to_user(void *to, const void *from, size_t length);
int pmi_map_pages(struct vm_area_struct *vma, void *pages);
u64 pmi_vma_offset(struct vm_area_struct *vma);

void pmi_bell_init(struct wait_queue_head *queue, struct irq_work *work,
		   void (*ring)(struct irq_work *));
void pmi_wake(struct wait_queue_head *queue);
int pmi_wait(struct wait_queue_head *queue, bool (*ready)(void *), void *argument);
void pmi_poll_wait(struct file *file, struct wait_queue_head *queue, struct poll_table_struct *table);
void pmi_timer_init(struct timer_list *timer, void (*run)(struct timer_list *));
void pmi_timer_set(struct timer_list *timer, u32 milliseconds);
void pmi_timer_cancel(struct timer_list *timer);
void pmi_work_init(struct delayed_work *work, void (*run)(struct work_struct *));
void pmi_work_queue(struct delayed_work *work, u32 milliseconds);

#endif /* PMI_SHIM_H */
