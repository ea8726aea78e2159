# shellcheck shell=dash
# SPDX-License-Identifier: MIT OR Apache-2.0
#
# What a default recording costs apart from its samples. Each line has perf's figure and then pmi's,
# and the first four start with the time without either, and end with that of a stopped `pmi record`.
set -e
modprobe pmi_samples

# COMMAND...: the nanoseconds that it leaves in the file `timing`, at the least in $runs runs, or three.
least() {
	for _ in $(seq "${runs:-3}"); do
		"$@" >/dev/null 2>&1
		cut -d' ' -f1 timing
	done | sort -n | head -n 1
}

# COMMAND...: runs it once the kernel has freed the last profiler's buffers.
settled() {
	sleep 30
	"$@"
}

# COMMAND...: leaves only what the kernel does for pmi.
stopped() {
	# shellcheck disable=SC2016 # The inner shell expands it.
	pmi record -- sh -c 'kill -STOP $PPID; "$@"; kill -CONT $PPID' sh "$@"
}

slowdown() {
	for recorder in env 'perf record --' 'pmi record --' stopped; do
		# shellcheck disable=SC2086 # It has several words.
		least settled $recorder stopwatch timing "$@"
	done | xargs
}

# shellcheck disable=SC2016 # The inner shell expands it.
slowdown sh -c 'for i in $(seq 200); do /bin/loop 2; done'
slowdown reprotect 8000
slowdown ordinary switches 10000 0 0 0
# Long enough to include the work that pmi puts off for up to a second, and for one run to do.
# shellcheck disable=SC2016
runs=1 slowdown sh -c 'for i in $(seq 2200); do /bin/loop 2; done'
for tool in perf pmi; do least stopwatch timing $tool record true; done | xargs
stat -c %s perf.data pmi.data | xargs
