# SPDX-License-Identifier: MIT OR Apache-2.0
"""The man pages and shell completions."""

import re
import subprocess

from support import pmi


def test_every_command_has_a_page_with_its_flags(tmp_path):
    pmi("manuals", tmp_path)
    listing = pmi("--help").stdout.split("Commands:")[1].split("Options:")[0]
    commands = set(re.findall(r"^  (\w+)", listing, re.MULTILINE)) - {"help"}
    assert "doctor" in commands
    for command in commands:
        page = (tmp_path / f"man/man1/pmi-{command}.1").read_text().replace("\\-", "-")
        for flag in re.findall(r"^ {2,6}(?:-\w, )?(--[\w-]+)", pmi(command, "-h").stdout, re.M):
            assert flag in page


def test_bash_completes_commands_and_flags(tmp_path):
    pmi("manuals", tmp_path)

    def complete(*words):
        script = f"""
            . {tmp_path}/bash-completion/completions/pmi
            COMP_WORDS=({" ".join(words)}) COMP_CWORD={len(words) - 1}
            _pmi pmi {words[-1]} {words[-2]}
            echo "${{COMPREPLY[@]}}"
        """
        return subprocess.check_output(["bash", "-c", script], text=True).split()

    assert complete("pmi", "doc") == ["doctor"]
    assert complete("pmi", "doctor", "--js") == ["--json"]


def test_an_unwritable_folder_is_named():
    result = pmi("manuals", "/dev/null/share", check=False)
    assert result.returncode == 1 and "cannot write to /dev/null/share" in result.stderr
