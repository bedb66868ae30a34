"""The rules of docs/development.md that import-linter cannot check."""

import ast
import importlib
import inspect
import re
from collections import Counter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
MODULES = sorted((ROOT / "whitener_edge").rglob("*.py"))
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PUBLIC = {
    module: re.findall(r"`(\w+)`", names)
    for module, names in re.findall(
        r"^\| `(whitener_edge[\w.]*)` \|([^|]*)\|", (ROOT / "docs/python.md").read_text(), re.M
    )
}


def dotted(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


def test_no_folder_but_cli_has_more_than_13_modules():
    counts = Counter(dotted(path.parent) for path in MODULES)
    assert {folder for folder, count in counts.items() if count > 13} <= {"whitener_edge.cli"}


def test_no_two_classes_share_a_name():
    counts = Counter(
        node.name.lstrip("_")
        for path in MODULES
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in counts.items() if count > 1] == []


def test_the_manual_lists_exactly_the_public_names():
    stated = {
        dotted(path): sorted(ast.literal_eval(found[1]))
        for path in MODULES
        if (found := re.search(r"^__all__ = (\[[^]]*\])", path.read_text(), re.M))
    }
    assert stated == {module: sorted(names) for module, names in PUBLIC.items()}


def test_the_manual_and_the_examples_import_only_public_names():
    text = "\n".join(path.read_text() for path in [*PAGES, *(ROOT / "examples").glob("*.py")])
    imported = {
        (module, name)
        for module, names in re.findall(r"^from (whitener_edge\S*) import (.+)$", text, re.M)
        for name in names.split(", ")
    }
    assert imported
    assert imported <= {(module, name) for module, names in PUBLIC.items() for name in names}


@pytest.mark.parametrize("module", PUBLIC)
def test_each_public_class_and_function_explains_its_arguments(module):
    if module.endswith("holoscan"):
        pytest.importorskip("holoscan", reason="needs Holoscan")
    for name in PUBLIC[module]:
        public = getattr(importlib.import_module(module), name)
        (definition,) = ast.parse(inspect.getsource(public)).body
        docstring = ast.get_docstring(definition)
        assert docstring, name
        function = vars(public).get("__init__") if inspect.isclass(public) else public
        if function and not definition.decorator_list:  # a dataclass explains its fields in place
            arguments = set(inspect.signature(function).parameters) - {"self"}
            assert arguments <= set(re.findall(r"\w+", docstring)), name


@pytest.mark.parametrize(
    "page",
    [*PAGES, ROOT / "CHANGELOG.md", *sorted(ROOT.glob("whitener_edge/models/*/README.md"))],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_the_links_of_a_page_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.+)$", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in titles]
