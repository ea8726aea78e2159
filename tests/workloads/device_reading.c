// SPDX-License-Identifier: MIT OR Apache-2.0
/* Reading, waking, losses and task targets. For one CPU under --exact. */
#include <sys/stat.h>

#include "device.h"

static void samples_name_their_task_and_time(void)
{
	int fd = started(user_cycles(1000));
	int64_t before = now();

	spin(20 * MS);

	int64_t after = now();
	struct stat root;

	stop(fd);

	struct tally tally = read_all(fd, NULL);

	EQUAL(tally.streams, 1);
	EQUAL(tally.last.header.size, 48);
	EQUAL(tally.last.header.mode, PMI_MODE_USER);
	EQUAL(tally.last.header.flags, 0);
	EQUAL(tally.last.pid, getpid());
	EQUAL(tally.last.tid, gettid());
	CHECK(!stat("/sys/fs/cgroup", &root));
	EQUAL(tally.last.cgroup, root.st_ino);
	/* A timer tick may come between, which takes a sanitizer's kernel this long. */
	BETWEEN(tally.first.time, before - MS, before + MS);
	BETWEEN(tally.last.time, after - MS, after + MS);
}

static void check_order(const struct pmi_sample *sample)
{
	static struct pmi_sample last;

	CHECK(sample->sequence > last.sequence && sample->time >= last.time);
	last = *sample;
}

static void a_full_ring_tells_its_exact_loss(void)
{
	struct pmi_config config = user_cycles(1000);
	struct tally tally = { .visit = check_order };

	config.ring_size = PAGE;

	int fd = started(config);
	struct ring ring = map_ring(fd, 0, PAGE);

	/* One loss that a sample follows, and one that none does. */
	spin(3000000);
	drain_ring(ring, &tally);
	spin(3000000);

	struct pmi_stats stats = stop(fd);

	drain_ring(ring, &tally);
	CHECK(stats.lost > 3000);
	EQUAL(tally.lost, stats.lost);
	EQUAL(tally.samples, stats.samples);
}

static void a_wild_tail_hurts_only_its_stream(void)
{
	struct pmi_config config = user_cycles(1000);
	int bystander = started(of_task(config, getpid()));
	struct tally tally = {};

	config.ring_size = PAGE;

	int fd = started(config);
	struct ring ring = map_ring(fd, 0, PAGE);
	int64_t offsets[] = { 8, 1LL << 40, -3, -1 - PAGE, -2LL * PAGE, INT64_MIN };

	read_some(fd, &tally);
	for (size_t i = 0; i < COUNT(offsets); i++) {
		ring.control->tail = ring.control->head + offsets[i];
		spin(200000);
		ring.control->tail = ring.control->head + offsets[i] + (offsets[i] == 8 ? 2 * PAGE : 0);
		FAILS(read_some(fd, &tally), EIO);
	}
	for (int i = 0; i < 100000; i++)
		*(volatile __u64 *)&ring.control->tail = ring.control->head - random() % (2 * PAGE);
	CHECK(stop(fd).lost > 0);

	struct pmi_stats stats = stop(bystander);

	CHECK(stats.samples > 1200 && !stats.lost);
	EQUAL(read_all(bystander, NULL).samples, stats.samples);
}

static void ignore(int)
{
}

static void reads_give_whole_records_or_an_errno(void)
{
	int fd = configured(user_cycles(1000));
	struct pmi_stream stream;
	char buffer[100];

	FAILS(read(fd, buffer, sizeof(buffer)), EINVAL);
	EQUAL(read(fd, &stream, sizeof(stream)), sizeof(stream));
	EQUAL(stream.magic, PMI_STREAM_MAGIC);
	EQUAL(stream.delivery, module_info().delivery);
	EQUAL(stream.config.events[0].period, 1000);

	sigaction(SIGALRM, &(struct sigaction){ .sa_handler = ignore }, NULL);
	ualarm(50000, 50000);
	FAILS(read(fd, buffer, sizeof(buffer)), EINTR);
	ualarm(0, 0);
	fcntl(fd, F_SETFL, O_NONBLOCK);
	FAILS(read(fd, buffer, sizeof(buffer)), EAGAIN);

	CHECK(!ioctl(fd, PMI_IOC_START, 0));
	spin(100000);

	struct pmi_stats stats = stop(fd);
	char *pages = mmap(NULL, 2 * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	mprotect(pages + PAGE, PAGE, PROT_NONE);
	FAILS(read(fd, pages + PAGE - 100, 1000), EFAULT);
	FAILS(read(fd, buffer, 47), EINVAL);
	EQUAL(read(fd, buffer, sizeof(buffer)), 96);
	EQUAL(read_all(fd, NULL).samples, stats.samples - 2);
}

static void a_stop_delivers_the_rest_and_then_the_end(void)
{
	int fd = started(user_cycles(10000));
	struct pollfd ready = { fd, POLLIN, 0 };

	spin(55000);
	EQUAL(stop(fd).overflows, 5);
	EQUAL(poll(&ready, 1, 0), 1);
	EQUAL(ready.revents, POLLIN | POLLHUP);

	struct tally tally = read_all(fd, NULL);

	CHECK(tally.samples > 0);
	EQUAL(tally.samples, stats_of(fd, 0).samples);
	EQUAL(tally.totals, 1);
	EQUAL(read_some(fd, &tally), 0);
}

static void one_sample_wakes_a_reader_within_100_ms(void)
{
	int fd = started(of_task(user_cycles(100000), getpid()));
	struct pollfd ready = { fd, POLLIN, 0 };
	struct tally tally = {};

	EQUAL(poll(&ready, 1, 300), 0);
	for (int i = 0; i < 10; i++) {
		spin(210000);
		EQUAL(poll(&ready, 1, 1000), 1);
		tally.samples = 0;
		CHECK(read_some(fd, &tally) > 0 && tally.samples);
		BETWEEN(now() - tally.first.time, 0, 100 * MS);
		usleep(i * 7000);
	}
}

static void spin_long(void)
{
	spin(30 * MS);
}

static void the_fill_mark_wakes_a_reader(void)
{
	struct pmi_config config = user_cycles(10000);

	config.wake_size = 100 * 48;

	int fd = started(config);
	struct ring ring = map_ring(fd, 0, PMI_DEFAULT_RING_SIZE);
	pid_t child = spawn(spin_long);

	/* Outrank the child, so that waking is running. */
	CHECK(!sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){ 1 }));
	for (int i = 0; i < 5; i++) {
		ring.control->tail = ring.control->head;
		EQUAL(poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, 1000), 1);
		/* The first round may find a backlog's mark. */
		if (i)
			BETWEEN(ring.control->head - ring.control->tail, 100 * 48, 102 * 48);
	}
	reap(child);
}

static int gate[2];

static void wait_at_gate(void)
{
	char byte;

	EQUAL(read(gate[0], &byte, 1), 1);
}

static void spin_a_million(void)
{
	spin(1000000);
}

static void *gated_thread(void *)
{
	wait_at_gate();
	spin_a_million();
	return NULL;
}

/* A thread from before the start, this one, a child and an orphan: a million instructions each. */
static void family(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, gated_thread, NULL);
	raise(SIGSTOP);
	gated_thread(NULL);
	pthread_join(thread, NULL);
	reap(spawn(spin_a_million));
	if (!fork())
		usleep(200000), spin_a_million();
}

static uint64_t weights[4], tids[4];

static void weigh_by_thread(const struct pmi_sample *sample)
{
	size_t i = 0;

	while (i < COUNT(tids) && tids[i] && tids[i] != sample->tid)
		i++;
	CHECK(i < COUNT(tids) && sample->pid != (uint32_t)getpid());
	tids[i] = sample->tid;
	weights[i] += sample->period;
}

static void threads_and_children_are_followed_to_their_end(void)
{
	CHECK(!pipe(gate));

	pid_t pid = spawn(family);

	CHECK(waitpid(pid, NULL, WUNTRACED) == pid);

	int fd = started(of_task(of_task(user_cycles(1000), pid), pid));

	kill(pid, SIGCONT);
	EQUAL(write(gate[1], "go", 2), 2);
	spin_a_million();
	read_all(fd, weigh_by_thread);
	for (size_t i = 0; i < COUNT(weights); i++)
		BETWEEN(weights[i], 990000, 1010000);
	EQUAL(stats_of(fd, 0).state, PMI_STATE_STOPPED);
	EQUAL(stats_of(fd, 0).warnings, 0);
	EQUAL(cpu_info(0).counters_free, 7);
}

static const char *program;

static void exec_as_user(void)
{
	CHECK(!setuid(1000));
	wait_at_gate();
	spin_a_million();
	execl(program, program, "1000000", NULL);
}

static struct pmi_stats sample_exec(const char *path, uint32_t flags)
{
	program = path;
	CHECK(!pipe(gate));

	pid_t pid = spawn(exec_as_user);
	struct pmi_config config = of_task(user_cycles(10000), pid);

	config.flags = flags;

	int fd = started(config);

	EQUAL(write(gate[1], "g", 1), 1);
	read_all(fd, NULL);
	return stop(fd);
}

static void on_exec_leaves_out_what_comes_before(void)
{
	EQUAL(sample_exec("/bin/loop", 0).overflows, 200);
	EQUAL(sample_exec("/bin/loop", PMI_CONFIG_ON_EXEC).overflows, 100);
}

static void a_setuid_program_is_not_sampled_and_that_is_said(void)
{
	EQUAL(system("cp /bin/loop /setuid && chmod 4755 /setuid"), 0);

	struct pmi_stats stats = sample_exec("/setuid", 0);

	EQUAL(stats.overflows, 100);
	EQUAL(stats.warnings, PMI_WARN_DETACHED);
}

static uint64_t insiders, outsiders;

static void sort_by_namespace(const struct pmi_sample *sample)
{
	CHECK(sample->pid == 1 || sample->pid == PMI_UNKNOWN_PID);
	*(sample->pid == 1 ? &insiders : &outsiders) += 1;
}

static void sample_in_namespace(void)
{
	int fd = started(user_cycles(10000));

	spin_a_million();
	EQUAL(write(gate[1], "g", 1), 1);
	spin_for_overflows(fd, 0, 5000);
	stop(fd);
	read_all(fd, sort_by_namespace);
	CHECK(insiders >= 90 && outsiders >= 90);
}

static void pids_are_those_of_the_openers_namespace(void)
{
	CHECK(!pipe(gate) && !unshare(CLONE_NEWPID));

	pid_t pid = spawn(sample_in_namespace);

	gated_thread(NULL);
	EQUAL(reap(pid), 0);
}

static uint64_t leaf_link, whole_chains;
static unsigned int wanted_frames, wanted_end;

/* It calls nothing, and so has no frame. */
static __attribute__((noipa, target("omit-leaf-frame-pointer"))) void leaf(void)
{
	asm volatile("mov %0, x30" : "=r"(leaf_link));
	spin(1000000);
}

static __attribute__((noipa)) void descend(int depth)
{
	if (depth)
		descend(depth - 1);
	else
		leaf();
	asm volatile("");
}

static void check_chain(const struct pmi_sample *sample)
{
	const struct pmi_chain *chain = (const void *)(sample + 1);
	const __u64 *frames = (const void *)(chain + 1);
	unsigned int recursive = 0;

	EQUAL(sample->header.flags & (PMI_SAMPLE_DETAIL | PMI_SAMPLE_EXTENDED), PMI_SAMPLE_EXTENDED);
	EQUAL(chain->extension.tag, PMI_EXTENSION_CHAIN);
	EQUAL(sample->header.size, sizeof(*sample) + chain->extension.size);
	EQUAL(chain->extension.size, sizeof(*chain) + 8 * chain->nr_user);
	if (chain->user_link != leaf_link)
		return;
	while (recursive < chain->nr_user && frames[recursive] == frames[0])
		recursive++;
	whole_chains += recursive == wanted_frames && chain->extension.value == wanted_end;
}

static void chains_are_deep_and_have_the_link_register(void)
{
	static const struct {
		unsigned int asked, frames, end;
	} cases[] = { { PMI_MAX_CHAIN_DEPTH, 1000, PMI_END_ROOT }, { 0, 256, PMI_END_DEPTH } };

	for (size_t i = 0; i < COUNT(cases); i++) {
		struct pmi_config config = user_cycles(20000);

		config.flags = PMI_CONFIG_STACKS | PMI_CONFIG_CHAINS;
		config.stack_depth = cases[i].asked;

		int fd = started(config);

		descend(1000);
		stop(fd);
		wanted_frames = cases[i].frames, wanted_end = cases[i].end, whole_chains = 0;
		read_all(fd, check_chain);
		BETWEEN(whole_chains, 49, 51);
	}
}

int main(int, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(samples_name_their_task_and_time),
		SCENARIO(a_full_ring_tells_its_exact_loss),
		SCENARIO(a_wild_tail_hurts_only_its_stream),
		SCENARIO(reads_give_whole_records_or_an_errno),
		SCENARIO(a_stop_delivers_the_rest_and_then_the_end),
		SCENARIO(one_sample_wakes_a_reader_within_100_ms),
		SCENARIO(the_fill_mark_wakes_a_reader),
		SCENARIO(threads_and_children_are_followed_to_their_end),
		SCENARIO(on_exec_leaves_out_what_comes_before),
		SCENARIO(a_setuid_program_is_not_sampled_and_that_is_said),
		SCENARIO(chains_are_deep_and_have_the_link_register),
		SCENARIO(pids_are_those_of_the_openers_namespace),
	};

	return run_scenario(scenarios, COUNT(scenarios), argv);
}
