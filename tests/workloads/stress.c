// SPDX-License-Identifier: MIT OR Apache-2.0
/*
 * stress SEED OPERATIONS: four processes make nearly valid requests of the device.
 *
 * Each operation draws its numbers from its own position in the sequence, so a seed gives the same
 * requests whatever the answers were. Between them, a worker waits until its streams have had an
 * overflow for each, so that the requests race the overflow path.
 */
#include "device.h"

#define WORKERS 4
#define CPUS 4
#define OVERHEAD 60

struct slot {
	int fd;
	/* Where the control page and the data of some CPU are mapped, if they are. */
	struct ring ring;
	/* Somebody has lied about an index, so what is read need not be records. */
	bool scribbled;
};

static struct slot slots[2];
static uint64_t state, closed_overflows;
/* Shared by the workers: what succeeded, to show that the run was not all refusals. */
static struct {
	uint64_t configured, started, mapped, samples, balanced, overflows;
} *reached;

#define REACHED(what, count) __atomic_fetch_add(&reached->what, count, __ATOMIC_RELAXED)

/* splitmix64 */
static uint64_t draw(uint64_t below)
{
	uint64_t z = state += 0x9e3779b97f4a7c15;

	z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
	z = (z ^ z >> 27) * 0x94d049bb133111eb;
	return (z ^ z >> 31) % below;
}

static uint32_t edge(void)
{
	static const uint32_t edges[] = { 0, 1, 2, 7, 8, 9, 100, 101, 127, 128, 4096, 65536,
					  1 << 29, INT32_MAX, 1U << 31, UINT32_MAX };

	return edges[draw(COUNT(edges))];
}

/* A refusal must be one that the ABI lists. */
static long attempt(long result)
{
	static const int listed[] = { EINVAL, EFAULT, ENOTTY, E2BIG,  EALREADY, ENOMEM, EBUSY,
				      ENOENT, ESRCH,  EAGAIN, EACCES, EIO,	EMFILE, ENODEV };

	for (size_t i = 0; result == -1; i++) {
		CHECK(i < COUNT(listed));
		if (errno == listed[i])
			break;
	}
	return result;
}

static void check_accounts(int fd, uint32_t cpu)
{
	struct pmi_stats stats = { .size = sizeof(stats), .cpu = cpu };

	if (attempt(ioctl(fd, PMI_IOC_STATS, &stats)) || stats.state != PMI_STATE_STOPPED)
		return;
	EQUAL(stats.overflows, stats.samples + stats.lost + stats.filtered);
	REACHED(balanced, stats.overflows > 0);
}

static struct pmi_config nearly_valid_config(void)
{
	struct pmi_config config = user_cycles(draw(8) ? 20000 + draw(400000) : 10000000);
	static const uint32_t filters[] = { 0, 0, PMI_EVENT_EXCLUDE_KERNEL, PMI_EVENT_EXCLUDE_USER,
					    PMI_EVENT_EXCLUDE_HOST, PMI_EVENT_EXCLUDE_GUEST };

	config.events[0].flags = filters[draw(COUNT(filters))];
	config.flags = !draw(3) * (PMI_CONFIG_STACKS | draw(2) * PMI_CONFIG_CHAINS) |
		       !draw(4) * PMI_CONFIG_JITTER | draw(2) * PMI_CONFIG_SPLIT_GUESTS |
		       draw(2) * PMI_CONFIG_GUESTS | draw(2) * PMI_CONFIG_PATIENT;
	config.ring_size = PAGE << 2 * draw(2);
	if (config.flags & PMI_CONFIG_CHAINS && draw(2))
		config.flags |= PMI_CONFIG_USER_STACKS, config.ring_size = PMI_MIN_COPYING_RING;
	config.max_overhead = OVERHEAD;
	config.cpus[0] = draw(4) ? 1UL << draw(CPUS) : draw(1 << CPUS);
	if (!draw(3))
		config = of_task(config, getpid());
	if (!draw(6))
		config.flags |= PMI_CONFIG_FREQUENCY, config.events[0].period = 1 + draw(500);
	else if (!draw(6))
		config.events[0].period = 1 + draw(100);
	if (!draw(4)) {
		config.events[config.nr_events++] = (struct pmi_event){ CYCLES, PMI_EVENT_COMPANION, 0 };
		config.window = draw(2) * 50000;
	}
	/* Spoil one word. Not the overhead, since 100% of a short period would be all that we ran. */
	if (draw(2)) {
		uint32_t *words = (uint32_t *)&config;

		words[draw(2) ? draw(13) : draw(sizeof(config) / 4)] = edge();
		config.max_overhead = config.max_overhead > 100 ? 101 : OVERHEAD;
	}
	return config;
}

static void configure(struct slot *slot)
{
	struct pmi_config config[16] = { nearly_valid_config() };
	long result = ioctl(slot->fd, PMI_IOC_CONFIGURE, config);

	/* A spoilt word can ask for this source, and the machine has no frame for it. */
	if (result && errno == EOPNOTSUPP)
		EQUAL(config->source, PMI_SOURCE_PCSR);
	else
		REACHED(configured, !attempt(result));
}

static void start(struct slot *slot)
{
	REACHED(started, !attempt(ioctl(slot->fd, PMI_IOC_START, 0)));
}

static void halt(struct slot *slot)
{
	attempt(ioctl(slot->fd, PMI_IOC_STOP, 0));
	check_accounts(slot->fd, PMI_ALL_CPUS);
}

static void unmap(struct slot *slot)
{
	if (slot->ring.control)
		munmap(slot->ring.control, PAGE);
	if (slot->ring.data)
		munmap(slot->ring.data, PAGE);
	slot->ring = (struct ring){};
}

static uint64_t overflows_of(struct slot *slot)
{
	struct pmi_stats stats = { .size = sizeof(stats), .cpu = PMI_ALL_CPUS };

	return ioctl(slot->fd, PMI_IOC_STATS, &stats) ? 0 : stats.overflows;
}

static void leave(struct slot *slot)
{
	uint64_t overflows = overflows_of(slot);

	closed_overflows += overflows;
	REACHED(overflows, overflows);
	close(slot->fd);
}

static void reopen(struct slot *slot)
{
	if (draw(2))
		halt(slot);
	leave(slot);
	unmap(slot);
	*slot = (struct slot){ .fd = open_device(O_NONBLOCK) };
	configure(slot);
	configure(slot);
	start(slot);
}

static void *map(struct slot *slot, int protection, uint64_t offset)
{
	void *at = (void *)attempt((long)mmap(NULL, PAGE, protection, MAP_SHARED, slot->fd, offset));

	REACHED(mapped, at != MAP_FAILED);
	return at == MAP_FAILED ? NULL : at;
}

static void remap(struct slot *slot)
{
	uint32_t cpu = draw(CPUS + 1);

	unmap(slot);
	slot->ring.control = map(slot, PROT_READ | PROT_WRITE, PMI_CONTROL_OFFSET(cpu));
	slot->ring.data = map(slot, draw(8) ? PROT_READ : PROT_WRITE, PMI_DATA_OFFSET(cpu) + PAGE * !draw(8));
}

static void scribble(struct slot *slot)
{
	struct pmi_control *control = slot->ring.control;

	slot->scribbled = true;
	if (control)
		*(draw(4) ? &control->tail : &control->head) = control->head - edge();
}

static void read_records(struct slot *slot)
{
	static uint64_t buffer[1024];
	struct pmi_stats stats = { .size = sizeof(stats), .cpu = PMI_ALL_CPUS };
	struct tally tally = {};

	/* Reading would start the default stream, at ten times the load of any other. */
	if (ioctl(slot->fd, PMI_IOC_STATS, &stats) || stats.state == PMI_STATE_NEW)
		return;

	long length = attempt(read(slot->fd, draw(16) ? buffer : NULL, draw(2) ? sizeof(buffer) : draw(500)));

	if (length > 0 && !slot->scribbled)
		tally_records(&tally, (char *)buffer, length);
	REACHED(samples, tally.samples);
}

static void ask(struct slot *slot)
{
	static const unsigned long requests[] = { PMI_IOC_INFO, PMI_IOC_STATS, PMI_IOC_REFUSAL,
						  PMI_IOC_SET_PERIOD, PMI_IOC_ENTRY, _IO(PMI_IOC_TYPE, 0x7f), 0 };
	uint32_t words[1024] = { draw(2) ? 144 : edge(), edge(), 0, draw(2) * edge() };

	attempt(ioctl(slot->fd, requests[draw(COUNT(requests))], draw(16) ? words : NULL));
}

static void ask_cpu(struct slot *slot)
{
	struct pmi_cpu_info info = { .size = sizeof(info), .cpu = draw(CPUS + 1) };

	attempt(ioctl(slot->fd, PMI_IOC_CPU_INFO, &info));
}

static void audit(struct slot *slot)
{
	check_accounts(slot->fd, draw(2) ? PMI_ALL_CPUS : draw(CPUS + 1));
}

static void set_period(struct slot *slot)
{
	struct pmi_period period = { sizeof(period), !draw(8), draw(2) ? edge() : draw(10000000) };

	attempt(ioctl(slot->fd, PMI_IOC_SET_PERIOD, &period));
}

static void look(struct slot *slot)
{
	CHECK(poll(&(struct pollfd){ slot->fd, POLLIN, 0 }, 1, 0) >= 0);
}

static void migrate(struct slot *)
{
	pin(draw(CPUS));
}

/* A child inherits the counters, races us on the same file, and is killed at it. */
static void fork_and_kill(struct slot *slot)
{
	uint64_t delay = draw(20);
	pid_t pid = fork();

	CHECK(pid >= 0);
	while (!pid) {
		read_records(slot);
		(draw(2) ? start : halt)(slot);
	}
	while (delay--)
		read_records(slot);
	kill(pid, SIGKILL);
	EQUAL(WTERMSIG(reap(pid)), SIGKILL);
}

/* In ten thousand. Whatever waits for another CPU takes a hundred times as long as the rest. */
static const struct {
	unsigned int weight;
	void (*run)(struct slot *);
} operations[] = {
	{ 2500, ask },	{ 2500, read_records }, { 1600, audit }, { 1500, configure },
	{ 1550, look }, { 200, remap },		{ 50, scribble }, { 25, set_period },
	{ 25, reopen }, { 15, start },		{ 10, halt },	  { 10, migrate },
	{ 8, ask_cpu }, { 7, fork_and_kill },
};

/* Keeps busy until this worker's streams have had @due overflows, and replaces any that stalls. */
static void keep_up(uint64_t due)
{
	for (uint64_t had = 0, has, stalls = 0;; had = has) {
		has = closed_overflows + overflows_of(&slots[0]) + overflows_of(&slots[1]);
		if (has >= due)
			return;
		if (had && has < had + 4 && ++stalls % 4 == 0)
			reopen(&slots[draw(COUNT(slots))]);
		else if (!has)
			reopen(&slots[0]);
		for (size_t i = 0; i < COUNT(slots); i++)
			read_records(&slots[i]);
		for (volatile int spin = 0; spin < 100000; spin++)
			;
	}
}

static void work(uint64_t seed, long count)
{
	for (size_t i = 0; i < COUNT(slots); i++)
		slots[i].fd = open_device(O_NONBLOCK);
	for (long n = 0; n < count; n++) {
		size_t chosen = 0;

		state = (seed << 40 | n) * 0xd1342543de82ef95;
		for (unsigned int roll = draw(10000); roll >= operations[chosen].weight; chosen++)
			roll -= operations[chosen].weight;
		operations[chosen].run(&slots[draw(COUNT(slots))]);
		if (n % 256 == 255 || n == count - 1)
			keep_up(n + 1);
	}
	for (size_t i = 0; i < COUNT(slots); i++)
		leave(&slots[i]);
}

int main(int argc, char **argv)
{
	pid_t workers[WORKERS];

	CHECK(argc == 3);
	reached = mmap(NULL, PAGE, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	for (int i = 0; i < WORKERS; i++)
		if (!(workers[i] = fork()))
			work(atol(argv[1]) * WORKERS + i, atol(argv[2]) / WORKERS), exit(0);
	for (int i = 0; i < WORKERS; i++)
		EQUAL(reap(workers[i]), 0);
	EQUAL(module_info().nr_streams, 0);
	printf("{\"configured\": %lu, \"started\": %lu, \"mapped\": %lu, \"samples\": %lu, \"balanced\": %lu, "
	       "\"overflows\": %lu}\n",
	       reached->configured, reached->started, reached->mapped, reached->samples, reached->balanced,
	       reached->overflows);
}
