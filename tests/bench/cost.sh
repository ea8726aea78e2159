#!/bin/sh
# SPDX-License-Identifier: MIT OR Apache-2.0
#
# cost.sh MODULES CASE...: measures each PROFILER:WORKLOAD:PERIOD:SAMPLES[:fp|dwarf], as root.
# A PERIOD of `default` takes no flags but `-o`, and `all` adds `-a`. Both aim at 4,000 a second.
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
# shellcheck disable=SC2086 # The flags are several words.
profile() {
	profiler=$1
	shift
	case $profiler in
	floor)
		insmod "$modules/pmi_floor.ko" period="$period"
		"$@"
		kept=-
		;;
	unread-*)
		# Nobody reads the ring, which holds every sample: the interrupt path alone.
		insmod "$modules/pmi_samples.ko" delivery="${profiler#unread-}"
		kept=$(unread "$period" "$@")
		;;
	perf-default | perf-lifted)
		[ "$profiler" = perf-default ] || throttle 100000000 0
		perf record -q -B -N --no-bpf-event $flags -o data -- "$@"
		reader="perf report --stdio --children --no-inline"
		kept=$(perf report -i data --stats 2>/dev/null | awk '/SAMPLE events/ { print $3; exit }')
		;;
	pmi-*)
		insmod "$modules/pmi_samples.ko" delivery="${profiler#pmi-}"
		pmi record $flags $unbounded -o data -- "$@" 2>summary
		reader="pmi report --stdio -g"
		kept=$(sed -n 's/^[^0-9]*\([0-9,]*\) samples.*/\1/p' summary | tr -d ,)
		;;
	esac
}

# The kernel frees a profiler's buffers for many seconds after it has ended, in the next one's time.
settle() {
	sleep 30
}

# EVENT COMMAND...: the cycles of a second run, in all of its processes.
cycles_of() {
	counted=$1
	shift
	for _ in 1 2; do perf stat -x, -o counts -e "$counted" -- "$@" >/dev/null; done
	awk -F, '/cycles/ && $1 + 0 { sum += $1 } END { printf "%.0f", sum }' counts
}

for case in "$@"; do
	IFS=: read -r profiler workload period samples stacks <<END
$case
END
	unbounded=
	case $period in
	default) flags='' period=250000 ;;
	all) flags=-a period=250000 ;;
	*) flags="-e cycles:u -c $period" unbounded="--max-overhead 100" ;;
	esac
	flags="$flags ${stacks:+--call-graph $stacks}"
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
		events=$(cycles_of cycles:u "$@")
		settle
		stopwatch timing "$@"
		read -r base _ <timing
	fi
	settle
	profile "$profiler" stopwatch timing "$@"
	read -r elapsed peak <timing
	[ -e data ] && bytes=$(wc -c <data) || bytes=-
	reporting=-
	if [ "$stacks" = dwarf ]; then
		# shellcheck disable=SC2086 # It has several words.
		reporting=$(cycles_of cycles $reader -i data)
		$reader -i data | grep -q outer || { echo "$profiler found no callers" >&2; exit 1; }
	fi
	echo "$case $events $base $elapsed $kept $bytes $peak $reporting"
	clean_up
done
