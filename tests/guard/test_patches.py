import importlib
import sys
import types

import pytest

from agent_capture.sdk import patches
from agent_capture.sdk.patches import Patch

SOURCE = "class Base:\n    def greet(self): return 'hello'\nclass Client(Base): pass\n"


@pytest.fixture(autouse=True)
def _own_patches(monkeypatch):
    monkeypatch.setattr(patches, "ALL", [])


@pytest.fixture
def library(monkeypatch):
    module = types.ModuleType("library")
    exec(SOURCE, vars(module))
    monkeypatch.setitem(sys.modules, "library", module)
    return module


def shouting(original):
    return lambda self: original(self).upper() + "!"


@pytest.mark.parametrize("owner", ["Base", "Client"])
def test_a_patch_is_applied_once_and_leaves_no_trace(library, owner):
    before = dict(vars(getattr(library, owner)))
    patch = Patch(f"library:{owner}.greet", "a reason")
    patch.apply(shouting)
    patch.apply(shouting)
    assert (library.Client().greet(), library.Client.greet.__name__) == ("HELLO!", "greet")
    patch.undo()
    assert dict(vars(getattr(library, owner))) == before


def test_a_patch_waits_for_its_module(tmp_path, monkeypatch):
    (tmp_path / "later_library.py").write_text(SOURCE)
    monkeypatch.syspath_prepend(tmp_path)
    with Patch("later_library:Base.greet", "a reason").applied(shouting):
        module = importlib.import_module("later_library")
        assert module.Base().greet() == "HELLO!"
    assert module.Base().greet() == "hello"


def test_somebody_elses_later_patch_survives_and_ours_is_not_doubled(library):
    patch = Patch("library:Base.greet", "a reason")
    patch.apply(shouting)
    ours = library.Base.greet
    library.Base.greet = lambda self: f"<{ours(self)}>"
    patch.undo()
    patch.apply(shouting)
    assert library.Base().greet() == "<HELLO!>"


@pytest.mark.parametrize("target", ["library:Gone.greet", "library:Base.gone"])
def test_a_version_without_the_target_is_left_alone(library, target):
    patch = Patch(target, "a reason")
    patch.apply(shouting)
    assert not patch.is_applied


def test_only_the_guards_patches_outlast_the_last_set_up(library):
    Patch("library:Base.greet", "a reason", lasting=True).apply(shouting)
    Patch("library:Client.greet", "a reason").apply(shouting)
    assert library.Client().greet() == "HELLO!!"
    patches.undo_all()
    assert library.Client().greet() == "HELLO!"
