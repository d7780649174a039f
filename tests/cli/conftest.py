import json
from typing import NamedTuple

import pytest

from agent_capture.cli import main


class Result(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def ids(self):
        return [record["id"] for record in self.json]

    def assert_refused(self, cause, code=2):
        assert (self.code, self.out) == (code, "")
        assert self.err.startswith("error: ") and self.err.count("\n") == 1 and cause in self.err, self.err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as ending:
            main([str(argument) for argument in arguments])
        return Result(ending.value.code, *capsys.readouterr())

    return run
