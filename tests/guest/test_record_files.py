# SPDX-License-Identifier: MIT OR Apache-2.0
"""No run of pmi destroys, mixes or leaks what it writes."""

import json

import pytest
from pytest import approx
from support import dump, pmi

SCRIPT = r"""
await() { until [ -e "$1" ]; do sleep 0.01; done; }
record() { pmi record -e cycles:u "$@"; }

printf '#!/bin/sh\r\ntrue\r\n' >crlf
chmod +x crlf
echo first >kept
echo older >kept.old
attempt crlf record -o kept ./crlf
attempt crlf-stat pmi stat -o kept ./crlf

for command in stat topdown amu; do attempt $command pmi $command -- echo payload; done
attempt asked pmi stat --json -o - -- true
attempt alone pmi stat --json --timeout 1

echo secret >victim
mkdir -m 777 open private
cd open
su user -c 'mkfifo pmi.data pipe; ln -s /dev/null device'
su user -c 'ln -s /tmp/victim link; ln -s /tmp/private folder'
attempt default-pipe record true
for name in pipe device link folder/file; do attempt planted-${name%/*} record -o $name true; done
rm pmi.data
ln -s /dev/null pmi.data
attempt default-device record true
cd /tmp
ls -A private >private.listing
echo earlier >target
ln -s target own
record -o own true
[ -L own ]
mkfifo own-pipe
cat own-pipe >through-pipe &
record -o own-pipe true
wait

mkfifo gate
for n in 1 2 3; do attempt rival-$n record -o shared sh -c 'read -r go <gate' & done
until [ "$(cat rival-*.status 2>/dev/null | wc -l)" = 2 ]; do sleep 0.01; done
await shared
attempt latecomer record -o shared true
echo >gate
wait
echo left by a killed recorder >.revived.new
record -o revived true

echo plain >series
record --rotate 0.1 -o series loop 250000000
ls series.0* >first-run
record --rotate 0.1 -o series sh -c 'calls 200000000; read -r go <gate' &
await "series.$(printf %06d $(($(wc -l <first-run) + 1)))"
attempt second-rotation record --rotate 0.1 -o series true
echo >gate
wait
pmi report --json -i series >series.json

mkfifo unopened unread
exec 3<>unread
blocked() {
    name=$1; signal=$2; shift 2
    "$@" 2>$name.err &
    sleep 1
    kill -$signal $!
    if wait $!; then echo 0; else echo $?; fi >$name.status
}
blocked unopened TERM pmi record -e cycles:u -o unopened true
blocked unread HUP pmi record -e cycles:u -c 20000 -o unread loop 100000000000
blocked stalled-stat TERM pmi stat -I 1 >unread
blocked stalled-top TERM pmi top -e cycles:u -d 0.1 >unread
ls -A >listing
"""


@pytest.fixture(scope="module")
def run(guest):
    return guest(SCRIPT, exact=True)


def test_a_command_that_fails_at_exec_leaves_both_earlier_files(run):
    assert (run.text("kept"), run.text("kept.old")) == ("first\n", "older\n")
    for name in ("crlf", "crlf-stat"):
        assert run.attempt(name).status == 127 and "CRLF" in run.attempt(name).stderr
    assert not [name for name in run.text("listing").split() if name.startswith(".")]


@pytest.mark.parametrize("command", ["stat", "topdown", "amu"])
def test_a_commands_standard_output_holds_nothing_of_ours(run, command):
    attempt = run.attempt(command)
    assert (attempt.status, attempt.stdout) == (0, "payload\n")
    assert "cycles" in attempt.stderr.lower()


@pytest.mark.parametrize("name", ["asked", "alone"])
def test_counts_go_to_standard_output_on_request_or_without_a_command(run, name):
    assert json.loads(run.attempt(name).stdout)["type"] == "total"


@pytest.mark.parametrize("name", ["default-pipe", "default-device"])
def test_the_default_name_is_never_a_special_file(run, name):
    assert run.attempt(name).status == 1 and "no regular file" in run.attempt(name).stderr


@pytest.mark.parametrize("name", ["pipe", "device", "link", "folder"])
def test_nothing_is_written_through_what_another_user_planted(run, name):
    attempt = run.attempt(f"planted-{name}")
    assert attempt.status == 1 and "belongs to another user (1000)" in attempt.stderr
    assert (run.text("victim"), run.text("private.listing")) == ("secret\n", "")


def test_ones_own_link_and_pipe_are_written_through(run):
    assert run.dump("target").summary["complete"] and run.text("target.old") == "earlier\n"
    assert run.dump("through-pipe").summary["complete"]


def test_only_one_recorder_gets_a_file(run):
    attempts = [run.attempt(name) for name in ("rival-1", "rival-2", "rival-3", "latecomer")]
    assert sorted(attempt.status for attempt in attempts) == [0, 1, 1, 1]
    assert sum("another pmi is writing it" in attempt.stderr for attempt in attempts) == 3
    assert run.dump("shared").summary["complete"] and not (run / "shared.old").exists()
    assert run.dump("revived").summary["complete"]


def test_a_second_rotation_goes_on_numbering(run):
    files, first = sorted(run.share.glob("series.0*")), len(run.text("first-run").split())
    metadata = [dump(path).records[0] for path in files]
    assert first >= 3 and [each["part"] for each in metadata] == list(range(1, len(files) + 1))
    assert [each["command"][0] for each in metadata] == ["loop"] * first + ["sh"] * (
        len(files) - first
    )
    assert run.text("series.old") == "plain\n"
    assert "another pmi is writing it" in run.attempt("second-rotation").stderr


def test_report_reads_the_latest_rotation_whole(run):
    files = sorted(run.share.glob("series.0*"))[len(run.text("first-run").split()) :]
    counts = [len(dump(path).samples) for path in files]
    assert sum(map(bool, counts)) >= 2
    report = run.json("series.json")
    assert report["samples"] == sum(counts)
    text = pmi("report", "-i", run / "series", "--sysroot", run.root, "--by", "dso").stdout
    share = next(float(line.split("%")[0]) for line in text.splitlines() if line.endswith("calls"))
    assert share == approx(100, abs=2)


@pytest.mark.parametrize("name", ["unopened", "unread", "stalled-stat", "stalled-top"])
def test_a_signal_ends_a_run_whose_output_blocks(run, name):
    assert run.text(f"{name}.status") == "1\n" and "nothing reads it" in run.text(f"{name}.err")
