"""python -m tests.frameworks.record SETUP...: record set-ups of rig/setups.py into tests/recordings."""

import argparse
import shutil
import tempfile

from tests.frameworks.environments import CHECKOUT
from tests.frameworks.launch import launch
from tests.frameworks.pins import PINS
from tests.frameworks.rig.setups import SETUPS

RECORDINGS = CHECKOUT / "tests" / "recordings"


def record(name):
    setup = SETUPS[name]
    with tempfile.TemporaryDirectory() as folder:
        launch(setup.environment, "-m", "rig.record", name, folder, *PINS[setup.environment], variables=setup.variables)
        shutil.rmtree(RECORDINGS / name, ignore_errors=True)
        shutil.copytree(folder, RECORDINGS / name)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("setups", nargs="+", choices=SETUPS, metavar="SETUP")
    for name in parser.parse_args().setups:
        record(name)
