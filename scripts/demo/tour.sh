# shellcheck shell=dash
# SPDX-License-Identifier: MIT OR Apache-2.0
#
# What `make demo` runs in the guest, with its results in /share.
set -e

show() {
	printf '\n$ %s\n' "$*"
	"$@" 2>&1
}

cat >workload <<'END'
#!/bin/sh
vmm calls 0 300 -name web &
vmm user 0x50001000 150 -name batch &
sql "CREATE TABLE t AS
       WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 30000)
       SELECT i, printf('%x', i * 2654435761 % 65521) AS word FROM n;
     CREATE INDEX words ON t(word);
     SELECT count(*) FROM t a JOIN t b USING (word) WHERE a.i < b.i;"
wait
END
chmod +x workload
cp /share/sql /bin

echo "Linux $(uname -r) in QEMU, where a cycle is one emulated instruction."
echo "The workload is SQLite beside two KVM guests."
show modprobe pmi_samples
show pmi record -g -e cycles -c 100000 -- ./workload
show pmi report -g --mode guest --guest-symbols web=/bin/vmm --by vm,symbol --limit 5
show pmi report --limit 12 --guest-symbols web=/bin/vmm --flamegraph flamegraph.svg
show pmi report --by vm
cp pmi.data flamegraph.svg /share
