// SPDX-License-Identifier: MIT OR Apache-2.0
/* The device's ioctls, mappings, limits and permissions. For one CPU under --exact. */
#include <sys/stat.h>

#include "device.h"

static void info_describes_the_machine(void)
{
	int fd = configured(user_cycles(1000));
	struct pmi_info info = module_info();
	struct pmi_cpu_info cpu = cpu_info(0);

	EQUAL(info.abi_version, 1);
	EQUAL(info.flags, PMI_INFO_EL2 | PMI_INFO_VHE);
	EQUAL(info.nr_cpus, 1);
	EQUAL(info.vmid_bits, 16);
	EQUAL(info.page_size, PAGE);
	EQUAL(info.nr_streams, 1);

	/* A Neoverse N1: six counters and the cycle counter, PMUv3p1. */
	EQUAL(cpu.midr >> 4 & 0xfff, 0xd0c);
	EQUAL(cpu.id_aa64dfr0 >> 8 & 0xf, 4);
	EQUAL(cpu.pmcr >> 11 & 0x1f, 6);
	EQUAL(cpu.counters, 7);
	EQUAL(cpu.counters_free, 7);
	EQUAL(cpu.pmceid >> CYCLES & 1, 1);
	EQUAL(cpu.hwirq, cpu.flags & PMI_CPU_PPI ? 23 : 232);
	EQUAL(cpu.flags & ~PMI_CPU_PPI, PMI_CPU_ONLINE | PMI_CPU_PMU | PMI_CPU_INTERRUPT);
	CHECK(!ioctl(fd, PMI_IOC_START, 0));
	EQUAL(cpu_info(0).counters_free, 6);
	cpu.cpu = 1;
	FAILS(ioctl(fd, PMI_IOC_CPU_INFO, &cpu), EINVAL);
}

static void a_stream_goes_through_its_states(void)
{
	struct pmi_config config = user_cycles(1000);
	int fd = open_device(0);

	EQUAL(stats_of(fd, PMI_ALL_CPUS).state, PMI_STATE_NEW);
	FAILS(ioctl(fd, PMI_IOC_START, 0), EINVAL);
	CHECK(!ioctl(fd, PMI_IOC_CONFIGURE, &config));
	EQUAL(config.ring_size, PMI_DEFAULT_RING_SIZE);
	EQUAL(config.cpus[0], 1);
	FAILS(ioctl(fd, PMI_IOC_CONFIGURE, &config), EALREADY);
	EQUAL(stats_of(fd, 0).state, PMI_STATE_CONFIGURED);
	for (int run = 1; run <= 2; run++) {
		spin(1000000);
		CHECK(!ioctl(fd, PMI_IOC_START, 0) && !ioctl(fd, PMI_IOC_START, 0));
		EQUAL(stats_of(fd, 0).state, PMI_STATE_RUNNING);
		spin(100000);
		BETWEEN(stop(fd).overflows, 100 * run, 101 * run);
		EQUAL(stats_of(fd, 0).state, PMI_STATE_STOPPED);
		EQUAL(read_all(fd, NULL).totals, 1);
	}
}

static void a_newer_caller_may_append_zeroes(void)
{
	struct {
		struct pmi_config config;
		uint64_t future[20];
	} grown = { user_cycles(1000), { [19] = 1 } };
	int fd = open_device(0);

	grown.config.size = sizeof(grown);
	FAILS(ioctl(fd, PMI_IOC_CONFIGURE, &grown), E2BIG);
	grown.future[19] = 0;
	CHECK(!ioctl(fd, PMI_IOC_CONFIGURE, &grown));
	EQUAL(grown.config.size, sizeof(grown.config));
}

static void bad_requests_get_their_errno_and_change_nothing(void)
{
	static const struct pmi_config read_only = {
		.size = sizeof(read_only), .nr_events = 1, .events = { { CYCLES, 0, 1000 } },
	};
	int fd = open_device(0);

#define REFUSED(member, value, error)                                \
	do {                                                         \
		struct pmi_config config = user_cycles(1000);        \
		config.member = value;                               \
		FAILS(ioctl(fd, PMI_IOC_CONFIGURE, &config), error); \
	} while (0)
	REFUSED(events[0].period, 0, EINVAL);
	REFUSED(events[0].period, 1ULL << 31, EINVAL);
	REFUSED(events[0].period, (1ULL << 32) + 1000, EINVAL);
	REFUSED(events[0].period, 1ULL << 63, EINVAL);
	REFUSED(events[0].flags, 1U << 31, EINVAL);
	REFUSED(ring_size, 1U << 31, EINVAL);
	REFUSED(flags, 1U << 31, EINVAL);
	REFUSED(cpus[0], 2, EINVAL);
	REFUSED(size, 8, EINVAL);
	REFUSED(size, ~0U, EINVAL);
	REFUSED(cgroup, 0x7fffffff, ENOENT);
	FAILS(ioctl(fd, PMI_IOC_CONFIGURE, NULL), EFAULT);
	FAILS(ioctl(fd, PMI_IOC_CONFIGURE, &read_only), EFAULT);
	FAILS(ioctl(fd, PMI_IOC_INFO, -PAGE), EFAULT);
	FAILS(ioctl(fd, _IO(PMI_IOC_TYPE, 0xff), 0), ENOTTY);
	EQUAL(stats_of(fd, PMI_ALL_CPUS).state, PMI_STATE_NEW);
	check_idle(1);

	fd = configured(of_task(user_cycles(1000), 30000));
	FAILS(ioctl(fd, PMI_IOC_START, 0), ESRCH);
	FAILS(ioctl(fd, PMI_IOC_START, 1), EINVAL);
	FAILS(ioctl(fd, PMI_IOC_SET_PERIOD, &((struct pmi_period){ 16, 0, 0 })), EINVAL);
	FAILS(ioctl(fd, PMI_IOC_SET_PERIOD, &((struct pmi_period){ 16, 1, 1000 })), EINVAL);
	EQUAL(stats_of(fd, PMI_ALL_CPUS).state, PMI_STATE_CONFIGURED);
}

static void check_longest_period(const struct pmi_sample *sample)
{
	BETWEEN(sample->period, PMI_MAX_PERIOD, PMI_MAX_PERIOD + 10LL * MS);
}

/* QEMU's cycle counter runs on in idle, so sleeping is the quick way to many cycles. */
static void the_longest_period_is_honoured_past_32_bits(void)
{
	struct pmi_config config = user_cycles(PMI_MAX_PERIOD);

	config.events[0].flags = 0;

	int fd = started(config);

	sleep(7);
	EQUAL(stop(fd).samples, 3);
	CHECK(read_all(fd, check_longest_period).weight > 1ULL << 32);
}

static void the_period_changes_while_running(void)
{
	int fd = started(user_cycles(PMI_MAX_PERIOD));

	spin(500000);
	CHECK(!ioctl(fd, PMI_IOC_SET_PERIOD, &((struct pmi_period){ 16, 0, 1000 })));
	spin(1000000);
	BETWEEN(stats_of(fd, 0).overflows, 999, 1001);
	CHECK(!ioctl(fd, PMI_IOC_SET_PERIOD, &((struct pmi_period){ 16, 0, 50000 })));
	spin(10000000);
	/* The old period may go on for a millisecond. */
	BETWEEN(stop(fd).overflows, 1198, 2200);

	struct tally tally = read_all(fd, NULL);

	EQUAL(tally.last.period, 50000);
	BETWEEN(tally.weight, 11500000 - 50000, 11500000 + 2000);
}

static void *try_map(int fd, size_t size, int protection, int flags, uint64_t offset)
{
	return mmap(NULL, size, protection, flags, fd, offset);
}

static struct ring victim;

static void scribble(void)
{
	*(volatile char *)victim.data = 1;
}

static void wrong_mappings_are_refused_or_harmless(void)
{
	struct pmi_config config = user_cycles(1000);
	size_t size = config.ring_size = 4 * PAGE;
	uint64_t data = PMI_DATA_OFFSET(0);
	int fd = open_device(0), rw = PROT_READ | PROT_WRITE;

	FAILS(try_map(fd, PAGE, rw, MAP_SHARED, 0), EINVAL);
	fd = started(config);
	FAILS(try_map(fd, 2 * PAGE, rw, MAP_SHARED, 0), EINVAL);
	FAILS(try_map(fd, PAGE, rw, MAP_PRIVATE, 0), EINVAL);
	FAILS(try_map(fd, PAGE, rw, MAP_SHARED, PAGE), EINVAL);
	FAILS(try_map(fd, PAGE, rw, MAP_SHARED, PMI_CONTROL_OFFSET(1)), EINVAL);
	FAILS(try_map(fd, PAGE, rw, MAP_SHARED, 1ULL << 62), EINVAL);
	FAILS(try_map(fd, size / 2, PROT_READ, MAP_SHARED, data), EINVAL);
	FAILS(try_map(fd, size * 2, PROT_READ, MAP_SHARED, data), EINVAL);
	FAILS(try_map(fd, size, rw, MAP_SHARED, data), EACCES);

	victim = map_ring(fd, 0, size);
	FAILS(mprotect(victim.data, size, rw), EACCES);
	FAILS(mprotect(victim.control, PAGE, PROT_READ | PROT_EXEC), EACCES);
	FAILS(mremap(victim.data, size, 2 * size, MREMAP_MAYMOVE), EFAULT);
	EQUAL(WTERMSIG(reap(spawn(scribble))), SIGSEGV);
	CHECK(!munmap(victim.data + PAGE, PAGE));
	spin(100000);

	struct pmi_stats stats = stop(fd);

	CHECK(stats.samples >= 100);
	EQUAL(read_all(fd, NULL).samples, stats.samples);
}

static void streams_and_ring_memory_are_limited(void)
{
	struct pmi_config small = user_cycles(1000), huge = small;
	int fd = open_device(0), last = -1;

	/* With its control page, that is over a quarter of this machine. */
	huge.ring_size = PMI_MAX_RING_SIZE;
	FAILS(ioctl(fd, PMI_IOC_CONFIGURE, &huge), ENOMEM);
	small.ring_size = PAGE;
	for (int i = 0; i < PMI_MAX_STREAMS; i++)
		last = configured(small);
	FAILS(ioctl(fd, PMI_IOC_CONFIGURE, &small), EMFILE);
	close(last);
	CHECK(!ioctl(fd, PMI_IOC_CONFIGURE, &small));
}

static struct pmi_config many_cycles(uint32_t events)
{
	struct pmi_config config = user_cycles(100000);

	while (config.nr_events < events)
		config.events[config.nr_events++] = config.events[0];
	return config;
}

static struct pmi_refusal refusal_of(int fd)
{
	struct pmi_refusal refusal = { .size = sizeof(refusal) };

	CHECK(!ioctl(fd, PMI_IOC_REFUSAL, &refusal));
	return refusal;
}

static void too_many_events_are_refused_with_the_number_free(void)
{
	int holder = started(many_cycles(5));

	for (int task = 0; task < 2; task++) {
		int fd = configured(task ? of_task(many_cycles(3), getpid()) : many_cycles(3));

		FAILS(ioctl(fd, PMI_IOC_START, 0), EBUSY);
		EQUAL(refusal_of(fd).reason, PMI_REFUSED_COUNTERS);
		EQUAL(refusal_of(fd).counters_free, 2);
		EQUAL(refusal_of(fd).cpus[0], 1);
		EQUAL(stats_of(fd, 0).overflows, 0);
	}
	EQUAL(cpu_info(0).counters_free, 2);
	EQUAL(stop(holder).warnings, 0);
}

static void a_missing_event_is_refused(void)
{
	struct pmi_config config = many_cycles(2);

	config.events[1].code = 0x03;

	int fd = configured(config);

	FAILS(ioctl(fd, PMI_IOC_START, 0), ENOENT);
	EQUAL(refusal_of(fd).reason, PMI_REFUSED_EVENT);
	EQUAL(refusal_of(fd).event, 1);
}

/* Counters of a CPU outrank those of a task. */
static void a_stolen_counter_is_reported(void)
{
	int task = started(of_task(user_cycles(1000), getpid()));

	started(many_cycles(7));
	EQUAL(stop(task).warnings, PMI_WARN_NO_COUNTER);
}

static void open_as_user(void)
{
	CHECK(!setuid(1000));
	FAILS(open(DEVICE, O_RDONLY), EACCES);
}

static void privilege_is_needed_whatever_the_mode(void)
{
	struct stat node;

	CHECK(!stat(DEVICE, &node));
	EQUAL(node.st_mode & 0777, 0600);
	CHECK(!chmod(DEVICE, 0666));
	write_file("/proc/sys/kernel/perf_event_paranoid", "-1");
	EQUAL(reap(spawn(open_as_user)), 0);
	CHECK(!chmod(DEVICE, 0600));
}

static int unload(void)
{
	return syscall(SYS_delete_module, "pmi_samples", O_NONBLOCK);
}

static void block_in_read(void)
{
	read_all(configured(user_cycles(1000)), NULL);
}

/* The harness shows that it succeeds afterwards. */
static void unloading_is_refused_while_in_use(void)
{
	int fd = open_device(0);

	FAILS(unload(), EWOULDBLOCK);
	close(fd);

	pid_t reader = spawn(block_in_read);

	while (!module_info().nr_streams)
		usleep(1000);
	FAILS(unload(), EWOULDBLOCK);
	kill(reader, SIGKILL);
	reap(reader);

	struct ring ring = map_ring(fd = started(user_cycles(1000)), 0, PMI_DEFAULT_RING_SIZE);

	close(fd);
	FAILS(unload(), EWOULDBLOCK);
	munmap(ring.control, PAGE);
	FAILS(unload(), EWOULDBLOCK);
	munmap(ring.data, ring.size);
	check_idle(1);
}

int main(int, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(info_describes_the_machine),
		SCENARIO(a_stream_goes_through_its_states),
		SCENARIO(a_newer_caller_may_append_zeroes),
		SCENARIO(bad_requests_get_their_errno_and_change_nothing),
		SCENARIO(the_longest_period_is_honoured_past_32_bits),
		SCENARIO(the_period_changes_while_running),
		SCENARIO(wrong_mappings_are_refused_or_harmless),
		SCENARIO(streams_and_ring_memory_are_limited),
		SCENARIO(too_many_events_are_refused_with_the_number_free),
		SCENARIO(a_missing_event_is_refused),
		SCENARIO(a_stolen_counter_is_reported),
		SCENARIO(privilege_is_needed_whatever_the_mode),
		SCENARIO(unloading_is_refused_while_in_use),
	};

	return run_scenario(scenarios, COUNT(scenarios), argv);
}
