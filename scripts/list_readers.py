"""Write the list of the frameworks' readers: each class in that package whose name ends in `Reader`.

The list is written out, and not found when the package is imported, because tools that freeze an application follow
import statements only. A reader that they left out would leave its framework's spans less guarded.

Usage: python scripts/list_readers.py [the package's folder]
"""

import ast
import sys
from pathlib import Path

FRAMEWORKS = Path(__file__).parents[1] / "src/agent_capture/readers/frameworks"

TEMPLATE = '''\
"""The readers of single frameworks. `make generate` writes this list: do not edit it."""

from agent_capture.readers.base import Reader
from agent_capture.readers.frameworks import (
{modules}
)

FRAMEWORK_READERS: tuple[type[Reader], ...] = (
{readers}
)
'''


def readers_in(module: Path) -> list[str]:
    """Return the names of a module's readers. It is not imported, as the old list may no longer be."""
    classes = [node.name for node in ast.parse(module.read_bytes()).body if isinstance(node, ast.ClassDef)]
    return [name for name in classes if name.endswith("Reader")]


def render(package: Path) -> str:
    modules = sorted(package.glob("[!_]*.py"))
    readers = sorted((name, module.stem) for module in modules for name in readers_in(module))
    return TEMPLATE.format(
        modules="\n".join(f"    {module.stem}," for module in modules),
        readers="\n".join(f"    {module}.{name}," for name, module in readers),
    )


if __name__ == "__main__":
    package = Path(sys.argv[1]) if sys.argv[1:] else FRAMEWORKS
    (package / "__init__.py").write_text(render(package))
