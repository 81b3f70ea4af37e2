import ast
import graphlib
import json
import os
import shutil
import sys
import sysconfig
import zipfile
from pathlib import Path

import pytest

from fidelbpe.tasks.runtime import keys
from tests.support import ROOT, SAMPLE, model_of, run

FOLDERS = {"src/fidelbpe": "fidelbpe", "flows": "fidelbpe.flows", "tasks": "fidelbpe.tasks"}
MODULES = {
    ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts]): path
    for folder, package in FOLDERS.items()
    for path in (ROOT / folder).rglob("*.py")
}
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
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield node.module


def test_a_key_sees_every_import_that_python_does():
    for module, path in MODULES.items():
        name = module.removesuffix(".__init__")
        expected = set()
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                expected.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                for alias in node.names:
                    member = f"{node.module}.{alias.name}"
                    is_module = member in MODULES or f"{member}.__init__" in MODULES
                    expected.add(member if is_module else node.module)
        assert keys._imports(name) >= expected, name


def test_imports_run_down_the_layers():
    edges = [(module, target) for module, targets in import_graph().items() for target in targets]
    assert len(edges) > 300
    assert [(module, target) for module, target in edges if layer(target) < layer(module)] == []


def test_no_modules_import_each_other_in_a_circle():
    graphlib.TopologicalSorter(import_graph()).prepare()


def test_only_flows_tasks_and_the_server_import_prefect():
    users = {module for module, path in MODULES.items() if any(name.startswith("prefect") for name in imports(path))}
    assert {module.split(".")[1] for module in users} == {"flows", "tasks", "server"}


def test_only_the_packages_face_is_loose():
    loose = {path.stem for path in (ROOT / "src/fidelbpe").glob("*.py")}
    assert loose == {"__init__", "__main__", "api", "compat", "errors", "method", "plan", "version"}


@pytest.fixture
def checkout(tmp_path):
    for name in ("src", "flows", "tasks", "configs", "data/sample", "artifacts/ready"):
        shutil.copytree(
            ROOT / name, tmp_path / "checkout" / name, ignore=shutil.ignore_patterns("__pycache__", "*.egg-info")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, tmp_path / "checkout")
    return tmp_path / "checkout"


def installed(requirement):
    """A Python with this fidelbpe alone. It borrows the dependencies, and -S keeps the editable install out."""
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        "site",
        requirement,
    )
    return [sys.executable, "-S"], {
        "PYTHONPATH": os.pathsep.join([os.path.abspath("site"), sysconfig.get_path("purelib")])
    }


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
    assert {f"{module.replace('.', '/')}.py" for module in MODULES} | {"fidelbpe/py.typed"} <= set(
        zipfile.ZipFile(wheel).namelist()
    )
    python, env = installed(wheel)
    Path("empty").mkdir()
    expected = model_of(train("--data", SAMPLE, vocab_size=32_000))
    borrow_compiled_loops()
    done = run(*python, Path("site/bin/fidelbpe").absolute(), "train", "--no-server", "--json", env=env, cwd="empty")
    assert "packaged sample" in done.stderr and "Traceback" not in done.stderr
    assert model_of(json.loads(done.stdout)) == expected
    inspected = run(*python, "-m", "fidelbpe", "inspect", "amharic", "ሰላም ለዓለም።", env=env, cwd="empty")
    assert "ሰላም" in inspected.stdout
    as_in_the_readme = ("prepare", "configs/crawl.yaml", "--data", "data/sample", "--output", "clean.jsonl")
    prepared = run(*python, "-m", "fidelbpe", *as_in_the_readme, env=env, cwd="empty")
    assert prepared.stderr.count("reads the one that comes with fidelbpe") == 2
    for name in ("flows", "tasks"):
        assert "ModuleNotFoundError" in run(*python, "-c", f"import {name}", env=env, cwd="empty", check=False).stderr


def test_it_installs_from_a_git_url(checkout):
    for command in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "Test"],
    ):
        run("git", *command, cwd=checkout)
    python, env = installed(f"git+{checkout.as_uri()}")
    script = (
        "import fidelbpe.flows.train as flow, fidelbpe.corpus.find.sources as files; print(flow.__file__, "
        "files.sample_folder())"
    )
    assert [
        Path(path).relative_to(Path.cwd()).parts[0] for path in run(*python, "-c", script, env=env).stdout.split()
    ] == ["site"] * 2
