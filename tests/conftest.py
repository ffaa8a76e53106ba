import re
from typing import NamedTuple

import pytest
from hypothesis import settings

from qmodel.cli import main

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


class Answer(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys, monkeypatch, tmp_path):
    """Runs the command line in this process, from an empty folder."""
    monkeypatch.chdir(tmp_path)

    def command(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as refusal:
            status = refusal.code
        return Answer(status, *capsys.readouterr())

    return command


@pytest.fixture
def refused(command):
    """Runs a command that must fail as the manual says, and gives its message."""

    def refused(*arguments):
        status, out, err = command(*arguments)
        # Any line before it says how a log was read.
        (message,) = re.findall(r"^qmodel[ \w]*: .*", err, re.M | re.S)
        assert (status, out) == (2, "") and len(message.splitlines()) <= 2
        return message

    return refused
