// SPDX-License-Identifier: MIT OR Apache-2.0
/* Races between CPUs, readers, requests and hotplug. For four CPUs, on the host's timers. */
#include "device.h"

#define CPUS 4
#define PERIOD 200000
#define RING_SIZE 65536

/* The kernel too, so that idle CPUs overflow as well, and no overflow is filtered. */
static struct pmi_config all_cycles(void)
{
	struct pmi_config config = user_cycles(PERIOD);

	config.events[0].flags = 0;
	config.max_overhead = 0;
	config.ring_size = RING_SIZE;
	return config;
}

static void visit_every_cpu(int fd)
{
	for (int cpu = 0; cpu < CPUS; cpu++) {
		CHECK(pin(cpu));
		spin_for_overflows(fd, cpu, 30);
	}
}

static uint64_t per_cpu[CPUS];

static void count_by_cpu(const struct pmi_sample *sample)
{
	CHECK(sample->header.cpu < CPUS);
	per_cpu[sample->header.cpu]++;
}

static void check_every_cpu(int fd)
{
	for (int cpu = 0; cpu < CPUS; cpu++) {
		CHECK(per_cpu[cpu] > 0);
		EQUAL(per_cpu[cpu], stats_of(fd, cpu).samples);
	}
}

static void read_delivers_four_rings(void)
{
	int fd = started(all_cycles());

	visit_every_cpu(fd);

	struct pmi_stats stats = stop(fd);

	EQUAL(read_all(fd, count_by_cpu).lost, stats.lost);
	check_every_cpu(fd);
}

static void mmap_delivers_four_rings(void)
{
	int fd = started(all_cycles());

	visit_every_cpu(fd);
	stop(fd);
	for (int cpu = 0; cpu < CPUS; cpu++) {
		struct tally tally = { .visit = count_by_cpu };

		drain_ring(map_ring(fd, cpu, RING_SIZE), &tally);
		EQUAL(tally.samples, per_cpu[cpu]);
	}
	check_every_cpu(fd);
}

static void a_set_of_cpus_is_kept_to(void)
{
	struct pmi_config config = all_cycles();

	config.cpus[0] = 0xa;

	int fd = started(config);

	spin_for_overflows(fd, 1, 5);
	spin_for_overflows(fd, 3, 5);
	stop(fd);
	read_all(fd, count_by_cpu);
	CHECK(!per_cpu[0] && per_cpu[1] && !per_cpu[2] && per_cpu[3]);
}

static void a_task_is_followed_across_cpus(void)
{
	int fd = started(of_task(all_cycles(), getpid()));

	visit_every_cpu(fd);
	stop(fd);
	EQUAL(read_all(fd, count_by_cpu).last.pid, getpid());
	check_every_cpu(fd);
}

static void *wait_for_ever(void *)
{
	pause();
	return NULL;
}

static long kernel_kilobytes(void)
{
	FILE *file = fopen("/proc/meminfo", "r");
	long kilobytes = 0;

	for (char line[128]; file && fgets(line, sizeof(line), file);)
		sscanf(line, "SUnreclaim: %ld", &kilobytes);
	CHECK(kilobytes && !fclose(file));
	return kilobytes;
}

/* What it takes to start on a new process with 400 threads. The stream is left running. */
static long kilobytes_to_follow(uint64_t cpus)
{
	pid_t pid = fork();

	if (!pid) {
		pthread_t thread;

		for (int i = 0; i < 400; i++)
			EQUAL(pthread_create(&thread, NULL, wait_for_ever, NULL), 0);
		raise(SIGSTOP);
		_exit(0);
	}
	CHECK(waitpid(pid, NULL, WUNTRACED) == pid);

	struct pmi_config config = of_task(all_cycles(), pid);

	config.cpus[0] = cpus;

	int fd = configured(config);
	long before = kernel_kilobytes();

	CHECK(!ioctl(fd, PMI_IOC_START, 0));

	long taken = kernel_kilobytes() - before;

	kill(pid, SIGKILL);
	reap(pid);
	return taken;
}

/* Three CPUs of the four need a counter each. */
static void a_thread_has_one_counter_for_all_cpus(void)
{
	long all = kilobytes_to_follow(0);

	BETWEEN(all, 200, kilobytes_to_follow(0x7) * 2 / 3);
}

static int ready[2];

static void sample_until_killed(void)
{
	int fd = started(getpid() % 2 ? all_cycles() : of_task(all_cycles(), getpid()));

	map_ring(fd, 0, RING_SIZE);
	spin_for_overflows(fd, PMI_ALL_CPUS, 1);
	EQUAL(write(ready[1], "r", 1), 1);
	for (struct tally tally = {};;)
		read_some(fd, &tally);
}

static void closing_stopping_or_dying_mid_overflow_releases_everything(void)
{
	char byte;

	CHECK(!pipe(ready));
	for (int round = 0; round < 100; round++) {
		if (round % 3 == 0) {
			pid_t pid = spawn(sample_until_killed);

			EQUAL(read(ready[0], &byte, 1), 1);
			kill(pid, SIGKILL);
			EQUAL(WTERMSIG(reap(pid)), SIGKILL);
			continue;
		}

		int fd = started(all_cycles());

		spin_for_overflows(fd, PMI_ALL_CPUS, 2);
		if (round % 3 == 1)
			stop(fd);
		close(fd);
	}
	check_idle(CPUS);
}

#define SEQUENCES (1 << 22)

static int stream;
/* How often each overflow was delivered, over all processes. */
static uint8_t (*delivered)[SEQUENCES];
static uint64_t *total;

static void mark_delivered(const struct pmi_sample *sample)
{
	CHECK(sample->sequence < SEQUENCES);
	EQUAL(__atomic_fetch_add(&delivered[sample->header.cpu][sample->sequence], 1, __ATOMIC_RELAXED), 0);
	__atomic_fetch_add(total, 1, __ATOMIC_RELAXED);
}

static void *read_a_duplicate(void *)
{
	int fd = dup(stream);

	read_all(fd, mark_delivered);
	close(fd);
	return NULL;
}

static void read_in_two_threads(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, read_a_duplicate, NULL);
	read_a_duplicate(NULL);
	pthread_join(thread, NULL);
}

static void *shared_memory(size_t size)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

static void many_readers_get_each_record_once(void)
{
	struct pmi_config config = all_cycles();

	config.wake_size = 200;
	delivered = shared_memory(CPUS * sizeof(*delivered));
	total = shared_memory(sizeof(*total));
	stream = started(config);

	/* Closing one descriptor of several ends nothing. */
	close(dup(stream));

	pid_t readers[] = { spawn(read_in_two_threads), spawn(read_in_two_threads) };

	spin_for_overflows(stream, PMI_ALL_CPUS, 2000);

	struct pmi_stats stats = stop(stream);

	EQUAL(reap(readers[0]) | reap(readers[1]), 0);
	EQUAL(*total, stats.samples);
	EQUAL(module_info().nr_streams, 1);
	close(stream);
	check_idle(CPUS);
}

static int configurations;

static void *make_requests(void *seed)
{
	struct pmi_config config = all_cycles();

	if (!ioctl(stream, PMI_IOC_CONFIGURE, &config))
		__atomic_fetch_add(&configurations, 1, __ATOMIC_RELAXED);
	else
		EQUAL(errno, EALREADY);
	for (int i = 0; i < 20; i++) {
		struct pmi_period period = { sizeof(period), 0, PERIOD + rand_r(seed) % PERIOD };

		CHECK(!ioctl(stream, rand_r(seed) % 2 ? PMI_IOC_START : PMI_IOC_STOP, 0));
		CHECK(!ioctl(stream, PMI_IOC_SET_PERIOD, &period));
	}
	return NULL;
}

static void racing_requests_are_serialised(void)
{
	unsigned int seeds[CPUS] = { 1, 2, 3, 4 };
	pthread_t threads[CPUS];

	stream = open_device(0);
	for (int i = 0; i < CPUS; i++)
		pthread_create(&threads[i], NULL, make_requests, &seeds[i]);
	for (int i = 0; i < CPUS; i++)
		pthread_join(threads[i], NULL);
	EQUAL(configurations, 1);

	struct pmi_stats stats = stop(stream);

	EQUAL(read_all(stream, NULL).samples, stats.samples);
	close(stream);
	check_idle(CPUS);
}

static void set_online(const char *online)
{
	write_file("/sys/devices/system/cpu/cpu3/online", online);
}

static void sampling_resumes_after_each_of_50_hotplugs(void)
{
	set_online("0");

	int fd = started(all_cycles());

	for (int round = 0; round < 50; round++) {
		set_online("1");
		spin_for_overflows(fd, 3, 2);
		EQUAL(cpu_info(3).counters_free, 6);
		set_online("0");
	}
	set_online("1");
	EQUAL(stop(fd).warnings, 0);
}

static void a_task_is_sampled_on_a_cpu_that_comes_back(void)
{
	set_online("0");

	int fd = started(of_task(all_cycles(), getpid()));

	for (int round = 0; round < 3; round++) {
		set_online("1");
		CHECK(pin(3));
		spin_for_overflows(fd, 3, 5);
		CHECK(pin(0));
		set_online("0");
	}
	set_online("1");
	EQUAL(stop(fd).warnings, 0);
}

int main(int, char **argv)
{
	static const struct scenario scenarios[] = {
		SCENARIO(read_delivers_four_rings),
		SCENARIO(mmap_delivers_four_rings),
		SCENARIO(a_set_of_cpus_is_kept_to),
		SCENARIO(a_task_is_followed_across_cpus),
		SCENARIO(a_thread_has_one_counter_for_all_cpus),
		SCENARIO(closing_stopping_or_dying_mid_overflow_releases_everything),
		SCENARIO(many_readers_get_each_record_once),
		SCENARIO(racing_requests_are_serialised),
		SCENARIO(sampling_resumes_after_each_of_50_hotplugs),
		SCENARIO(a_task_is_sampled_on_a_cpu_that_comes_back),
	};

	return run_scenario(scenarios, COUNT(scenarios), argv);
}
