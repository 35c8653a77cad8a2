"""Imports run one way, as the table in docs/architecture.md says. Those inside functions count too."""

import ast
import graphlib
import itertools
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PACKAGE = "online_markov"
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / PACKAGE).rglob("*.py")
}


def imported(node):
    """The dotted names that run-time imports under a node ask for."""
    if isinstance(node, ast.Import):
        yield from (alias.name for alias in node.names)
    elif isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        for alias in node.names:
            name = f"{node.module}.{alias.name}"
            yield name if name in MODULES else node.module
    else:
        is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
        for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
            yield from imported(child)


IMPORTS = {name: set(imported(ast.parse(path.read_bytes()))) for name, path in MODULES.items()}
OWN_IMPORTS = {name: others & MODULES.keys() for name, others in IMPORTS.items()}


def layers():
    """Each package's layer, read from the manual so that the two cannot part."""
    manual = (ROOT / "docs" / "architecture.md").read_text(encoding="utf-8")
    return {name: int(layer) for layer, name in re.findall(r"^\| (\d+) \| `(\w+)/` \|", manual, re.MULTILINE)}


def test_each_package_has_a_layer():
    assert set(layers()) == {name.split(".")[1] for name in MODULES if name != PACKAGE}


def test_a_package_imports_only_from_lower_layers():
    layer = layers()
    wrong = []
    for name, others in OWN_IMPORTS.items():
        for other in others:
            if PACKAGE in (name, other):  # the public names lead anywhere, so they would hide an import
                wrong.append((name, other))
                continue
            own, its = name.split(".")[1], other.split(".")[1]
            if own != its and layer[own] <= layer[its]:
                wrong.append((name, other))
    assert not wrong


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(OWN_IMPORTS).prepare()  # its CycleError names the circle


def test_the_package_needs_nothing_that_is_not_installed_with_it():
    tops = {name.split(".")[0] for name in itertools.chain(*IMPORTS.values())}
    assert not tops & {"training", "benchmarks", "tests", "examples"}
