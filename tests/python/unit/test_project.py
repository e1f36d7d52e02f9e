"""The checks that keep the project in shape: its layout, its cache label and its skips."""

import ast
import graphlib
import re
import shutil
import sys

import check_layout
import pytest
import reader_digest


@pytest.fixture
def copy(root, tmp_path):
    return shutil.copytree(root / "src", tmp_path / "copy" / "src").parent


@pytest.mark.parametrize(
    ("file", "included", "objection"),
    [
        ("store/store.cpp", "model/run_view.h", "store may not include model"),
        ("analysis/hang.cpp", "journal/format.h", "analysis may not include journal"),
        ("recorder/api.cpp", "net/url.h", "recorder may not include net"),
        ("sql/views.cpp", "store/sqlite/database.h", "only store/sqlite/ may know"),
        ("base/text.cpp", "../api/runs.h", "without '..'"),
        ("extras/thing.cpp", "base/text.h", "is not listed"),
    ],
)
def test_an_include_against_the_layout_fails_the_check(work, root, copy, file, included, objection):
    (copy / "src" / file).parent.mkdir(exist_ok=True)
    (copy / "src" / file).write_text(f'#include "{included}"\n')
    check = work.spawn(sys.executable, root / "scripts/check_layout.py", copy)
    [line] = work.wait(check, exit_code=1).stderr.splitlines()
    assert line.startswith(f"src/{file}:1: ")
    assert objection in line


@pytest.mark.parametrize("file", ["src/cli/extra.cpp", "python/extra.py", "web/src/extra.ts"])
def test_a_name_of_the_schema_may_not_be_repeated(copy, file):
    (copy / file).parent.mkdir(parents=True, exist_ok=True)
    (copy / file).write_text('kind == "slow_rank"\n')
    [problem] = check_layout.repeated_names(copy)
    assert problem.startswith(f'{file}:1: "slow_rank"')


def test_each_fact_of_the_schema_is_recorded_under_that_name(root):
    own = (root / "src/schema/facts.h").read_text().split("LLM Foundry")[0]
    facts = re.findall(r'"(\w+) [A-Z]+"', own)
    writers = [*(root / "python").rglob("*.py"), root / "src/model/facts.cpp"]
    code = "".join(path.read_text() for path in writers)
    assert facts
    assert [fact for fact in facts if f'"{fact}"' not in code] == []


def test_the_cache_label_follows_the_analysis_and_not_the_edges(copy):
    def label_after_editing(file):
        with (copy / "src" / file).open("a") as source:
            source.write("\n")
        return reader_digest.digest_of_readers(copy)

    label = reader_digest.digest_of_readers(copy)
    assert label_after_editing("cli/main.cpp") == label
    assert label_after_editing("analysis/thresholds.h") != label


def test_the_python_package_has_no_import_circle(root):
    """Imports inside functions count too, since they are how a circle is usually hidden."""
    files = {
        ".".join(path.relative_to(root / "python").with_suffix("").parts): path
        for path in (root / "python/stepwatch").rglob("*.py")
    }
    imports = {
        module: {
            name
            for node in ast.walk(ast.parse(path.read_text()))
            if isinstance(node, ast.ImportFrom)
            for name in (node.module, *(f"{node.module}.{alias.name}" for alias in node.names))
            if name in files
        }
        for module, path in files.items()
    }
    order = list(graphlib.TopologicalSorter(imports).static_order())
    assert order.index("stepwatch._run") < order.index("stepwatch._current")


@pytest.mark.parametrize(
    ("test", "passes"),
    [
        ("def test(): pytest.skip('there is no NVIDIA GPU')", True),
        ("def test(): pytest.skip('not today')", False),
        ("@pytest.mark.skip\ndef test(): pass", False),
        ("@pytest.mark.xfail\ndef test(): 1 / 0", False),
        ("pytest.importorskip('no_such_package')", False),
    ],
)
def test_only_a_listed_skip_passes(work, root, test, passes):
    file = work.plain_script(f"import pytest\n{test}\n", "test_it.py")
    env = {"PYTHONPATH": str(root / "tests/python"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    session = work.spawn(sys.executable, "-m", "pytest", "-p", "skips", file, env=env)
    is_refused = "not in tests/allowed-skips.txt" in session.communicate()[0]
    assert (session.returncode == 0, is_refused) == (passes, not passes)
