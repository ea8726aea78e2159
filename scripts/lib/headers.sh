# shellcheck shell=bash
# SPDX-License-Identifier: MIT OR Apache-2.0
#
# Reads facts about the kernel whose headers are in $kdir, for preflight and build-module.

: "${kdir:?}"

# die CAUSE [FIX...]
die() {
	echo "pmi: $1" >&2
	[ $# = 1 ] || printf '     %s\n' "${@:2}" >&2
	exit 1
}

# The value of CONFIG_$1, without quotes; nothing if it is not set.
option() {
	sed -En "s/^CONFIG_$1=\"?([^\"]*)\"?\$/\\1/p" "$kdir/.config"
}

# The value of macro $2 in include/generated/$1.
macro() {
	sed -En "s/^#define $2 \"?([^\"]*)\"?\$/\\1/p" "$kdir/include/generated/$1" 2>/dev/null || true
}

# The upstream series, such as 7.3.
upstream_series() {
	local code
	code=$(macro uapi/linux/version.h LINUX_VERSION_CODE)
	echo "$((code >> 16)).$((code >> 8 & 255))"
}

# need PROGRAM:PACKAGE...: stops with one command that installs all that are missing.
need() {
	local pair programs=() packages=()
	for pair; do
		command -v "${pair%:*}" >/dev/null && continue
		programs+=("${pair%:*}")
		packages+=("${pair##*:}")
	done
	[ ${#programs[@]} = 0 ] ||
		die "the build needs ${programs[*]}" "On Debian: sudo apt-get install ${packages[*]}"
}
