#!/bin/sh
# SPDX-License-Identifier: MIT OR Apache-2.0
#
# cost.sh MODULES CASE...: measures each PROFILER:WORKLOAD:PERIOD:SAMPLES[:stacks], as root.
# MODULES has pmi_samples.ko and pmi_floor.ko. It prints one line for each case, for cost.py.
#
# Everything runs on CPU 0, so the workload's extra time is the whole system's cost.
set -eu
modules=$1
shift
sysctls=/proc/sys/kernel
default_rate=$(cat $sysctls/perf_event_max_sample_rate)
default_percent=$(cat $sysctls/perf_cpu_time_max_percent)
taskset -p 1 $$ >/dev/null
work=$(mktemp -d)
cd "$work"

# The rate cannot be written while the percentage is zero.
throttle() {
	echo 25 >$sysctls/perf_cpu_time_max_percent
	echo "$1" >$sysctls/perf_event_max_sample_rate
	echo "$2" >$sysctls/perf_cpu_time_max_percent
}

clean_up() {
	rmmod pmi_samples 2>/dev/null || true
	rmmod pmi_floor 2>/dev/null || true
	throttle "$default_rate" "$default_percent"
	rm -f data
}
trap 'clean_up; rm -r "$work"' EXIT

# PROGRAM: copies it, its loader and its libraries to local/. In QEMU they are the host's files, and
# the clock leaps while the guest waits for one.
copy_here() {
	mkdir local
	{
		command -v "$1"
		LD_TRACE_LOADED_OBJECTS=1 "$1" | grep -o '/[^ ]*'
	} | while read -r file; do cp -L "$file" local; done
}

# PROFILER COMMAND...: runs the command, and sets `kept` to the samples in `data`.
profile() {
	profiler=$1
	shift
	case $profiler in
	floor)
		insmod "$modules/pmi_floor.ko" period="$period"
		"$@"
		kept=-
		;;
	unread)
		# Nobody reads the ring, which holds every sample: the interrupt path alone.
		insmod "$modules/pmi_samples.ko" delivery=chained
		kept=$(unread "$period" "$@")
		;;
	perf-default | perf-lifted)
		[ "$profiler" = perf-default ] || throttle 100000000 0
		perf record -q -B -N --no-bpf-event -e cycles:u -c "$period" ${stacks:+-g} -o data -- "$@"
		kept=$(perf report -i data --stats 2>/dev/null | awk '/SAMPLE events/ { print $3; exit }')
		;;
	pmi-*)
		insmod "$modules/pmi_samples.ko" delivery="${profiler#pmi-}"
		pmi record -e cycles:u -c "$period" ${stacks:+-g} --max-overhead 100 -o data \
			-- "$@" 2>summary
		kept=$(sed -n 's/^[^0-9]*\([0-9,]*\) samples.*/\1/p' summary | tr -d ,)
		;;
	esac
}

for case in "$@"; do
	IFS=: read -r profiler workload period samples stacks <<END
$case
END
	case $workload in
	loop) set -- loop $((period * samples)) ;;
	calls) set -- calls $((period * samples)) ;;
	sqlite3)
		[ -d local ] || copy_here sqlite3
		set -- local/ld-linux* --library-path local local/sqlite3 :memory: "create table t as
			with recursive c(x) as (select 1 union all select x + 1 from c
			limit $((period * samples / 6000))) select x, x * 7919 % 65521 y from c;
			create index i on t(y)"
		;;
	esac
	if [ "$workload:$period:$samples" != "${measured:-}" ]; then
		measured=$workload:$period:$samples
		# The first run fills the caches.
		perf stat -x, -o counts -e cycles:u -- "$@"
		perf stat -x, -o counts -e cycles:u -- "$@"
		events=$(awk -F, '/cycles/ && $1 + 0 { sum += $1 } END { printf "%.0f", sum }' counts)
		stopwatch timing "$@"
		read -r base _ <timing
	fi
	profile "$profiler" stopwatch timing "$@"
	read -r elapsed peak <timing
	[ -e data ] && bytes=$(wc -c <data) || bytes=-
	echo "$case $events $base $elapsed $kept $bytes $peak"
	clean_up
done
