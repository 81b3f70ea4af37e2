import ast
import graphlib
import json
import os
import shutil
import sys
import sysconfig
import zipfile
from functools import partial
from pathlib import Path

import pytest

from fidelbpe.tasks.runtime import keys
from tests.support import ROOT, SAMPLE, model_of, run

FOLDERS = {"src/fidelbpe": "fidelbpe", "flows": "fidelbpe.flows", "tasks": "fidelbpe.tasks"}


def paths_by_module():
    paths = {}
    for folder, package in FOLDERS.items():
        for path in (ROOT / folder).rglob("*.py"):
            parts = path.relative_to(ROOT / folder).with_suffix("").parts
            paths[".".join([package, *parts])] = path
    return paths


MODULES = paths_by_module()
# Each may import only those after it. flows/serving.py is a promised alias, which stands with the commands.
LAYERS = """
    __main__ cli compat __init__ api flows.serving server flows tasks plan release report evaluation method
    weights extension bpe corpus tokenizer config storage text errors version
""".split()  # noqa: SIM905


def layer(module):
    inside = module.removeprefix("fidelbpe").removeprefix(".") or "__init__"
    return next(level for level, name in enumerate(LAYERS) if f"{inside}.".startswith(f"{name}."))


def import_graph():
    names = (module.removesuffix(".__init__") for module in MODULES)
    return {name: keys.imported_by(name) - {name} for name in names}


def imports(path):
    """The modules that a file imports, anywhere in it. `from a import b` imports a.b if that is a module of ours."""
    names = set()
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                member = f"{node.module}.{alias.name}"
                is_module = member in MODULES or f"{member}.__init__" in MODULES
                names.add(member if is_module else node.module)
    return names


def test_a_key_sees_every_import_that_python_does():
    for module, path in MODULES.items():
        name = module.removesuffix(".__init__")
        assert keys._imports(name) >= imports(path), name


def test_imports_run_down_the_layers():
    edges = [(module, target) for module, targets in import_graph().items() for target in targets]
    assert len(edges) > 300
    assert [(module, target) for module, target in edges if layer(target) < layer(module)] == []


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(import_graph()).prepare()  # It raises CycleError.


def test_only_flows_tasks_and_the_server_import_prefect():
    layers = set()
    for module, path in MODULES.items():
        if any(name.startswith("prefect") for name in imports(path)):
            layers.add(module.split(".")[1])
    assert layers == {"flows", "tasks", "server"}


def test_only_the_packages_face_is_loose():
    loose = {path.stem for path in (ROOT / "src/fidelbpe").glob("*.py")}
    assert loose == {"__init__", "__main__", "api", "compat", "errors", "method", "plan", "version"}


@pytest.fixture
def checkout(tmp_path):
    copy = tmp_path / "checkout"
    built_files = shutil.ignore_patterns("__pycache__", "*.egg-info")
    for name in ("src", "flows", "tasks", "configs", "data/sample", "artifacts/ready"):
        shutil.copytree(ROOT / name, copy / name, ignore=built_files)
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, copy)
    return copy


def installed(requirement):
    """Runs a Python with this fidelbpe alone, in an empty folder.

    It borrows the dependencies, and -S keeps the editable install out.
    """
    offline = ("--no-deps", "--no-build-isolation", "--no-index")
    run(sys.executable, "-m", "pip", "install", *offline, "--target", "site", requirement)
    search_path = os.pathsep.join([os.path.abspath("site"), sysconfig.get_path("purelib")])
    Path("empty").mkdir()
    return partial(run, sys.executable, "-S", env={"PYTHONPATH": search_path}, cwd="empty")


def borrow_compiled_loops():
    """Compiling them again would take longer than all the rest. Numba knows a source file by its size and date."""
    for module, source in MODULES.items():
        installed_source = Path("site", *module.split(".")).with_suffix(".py")
        shutil.copystat(source, installed_source)
        for compiled in source.parent.glob(f"__pycache__/{source.stem}.*.nb[ci]"):
            shutil.copy(compiled, installed_source.parent / "__pycache__")


def test_the_wheel_trains_in_an_empty_folder(checkout, train):
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", checkout)
    [wheel] = Path("dist").iterdir()
    packed = set(zipfile.ZipFile(wheel).namelist())
    sources = {module.replace(".", "/") + ".py" for module in MODULES}
    assert sources <= packed
    assert "fidelbpe/py.typed" in packed

    python = installed(wheel)
    expected = model_of(train("--data", SAMPLE, vocab_size=32_000))
    borrow_compiled_loops()
    done = python(Path("site/bin/fidelbpe").absolute(), "train", "--no-server", "--json")
    assert "packaged sample" in done.stderr
    assert "Traceback" not in done.stderr
    assert model_of(json.loads(done.stdout)) == expected

    inspected = python("-m", "fidelbpe", "inspect", "amharic", "ሰላም ለዓለም።")
    assert "ሰላም" in inspected.stdout
    as_in_the_readme = ("prepare", "configs/crawl.yaml", "--data", "data/sample", "--output", "clean.jsonl")
    prepared = python("-m", "fidelbpe", *as_in_the_readme)
    assert prepared.stderr.count("reads the one that comes with fidelbpe") == 2
    for name in ("flows", "tasks"):
        importing = python("-c", f"import {name}", check=False)
        assert f"No module named '{name}'" in importing.stderr


def test_it_installs_from_a_git_url(checkout):
    run("git", "init", cwd=checkout)
    run("git", "add", ".", cwd=checkout)
    run("git", "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test", cwd=checkout)
    python = installed(f"git+{checkout.as_uri()}")
    script = (
        "from fidelbpe.corpus.find import sources; from fidelbpe.flows import train; "
        "print(train.__file__); print(sources.sample_folder())"
    )
    flow_file, sample_folder = python("-c", script).stdout.splitlines()
    site = Path("site").absolute()
    assert Path(flow_file).is_relative_to(site)
    assert Path(sample_folder).is_relative_to(site)
