"""The manual's examples run as written, and its tables and links match the code."""

import argparse
import os
import random
import re
import shlex
import shutil
import sys
from pathlib import Path

import polars as pl
import pytest
import yaml

import fidelbpe
from fidelbpe.cli import arguments, main
from fidelbpe.config import merging
from fidelbpe.config.section import Section
from fidelbpe.config.settings import Config
from fidelbpe.config.training import Extend
from tests import needs
from tests.corpus import test_crawls
from tests.support import BIN, ROOT, SAMPLE, run, write_jsonl

PAGES = {path.name: path for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")))}
# `.ci/run` runs the make targets itself.
NOT_QUICK = ("# Needs ", "# Runs until ", "make ")


def text(page):
    return PAGES[page].read_text("utf-8")


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)
    return [(language, code) for language, code in found if language in languages and not code.startswith(NOT_QUICK)]


@pytest.fixture(scope="module")
def after_make_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkout")
    shutil.copytree(SAMPLE, folder / "data/sample")
    shutil.copytree(ROOT / "configs", folder / "configs")
    [command] = re.findall(r"fidelbpe (train .*)", (ROOT / "Makefile").read_text())
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert main([*shlex.split(command), "--no-server"]) == 0
    return folder


def plain_commands(code):
    """The arguments of each line, if the block is only `fidelbpe` commands that need nothing of a shell."""
    lines = code.replace("\\\n", "").splitlines()
    unquoted = re.sub(r"'[^']*'", "", code)
    if re.search(r"[|<>*$&;#]", unquoted) or not all(line.startswith("fidelbpe ") for line in lines):
        return []
    return [shlex.split(line)[1:] for line in lines]


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "sh", "python")])
def test_examples_run(page, after_make_run, cli):
    """The README's run as they are typed. Elsewhere a plain command runs in this process, which is much quicker."""
    shutil.copytree(after_make_run, ".", dirs_exist_ok=True)
    Path(".venv").symlink_to(sys.prefix)
    env = {"PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}", "TIKTOKEN_CACHE_DIR": ""}
    for language, code in blocks(page, "sh", "python"):
        commands = [] if page == "README.md" else plain_commands(code)
        for command in commands:
            if command[0] == "train":
                command.append("--no-server")
            cli(*command)
        if not commands:
            program = ("bash", "-eo", "pipefail") if language == "sh" else (sys.executable,)
            assert "Traceback" not in run(*program, "-c", code, env=env).stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_example_configs_are_valid(page):
    for _, code in blocks(page, "yaml"):
        assert merging.validated(yaml.safe_load(code)) != Config()


def test_every_setting_is_listed_with_its_default_and_description():
    rows = re.findall(r"^\| `([\w.]+)` \| `?(.*?)`? \| (.*) \|$", text("configuration.md"), re.MULTILINE)
    fields = {}
    for name, value in Config(extend=Extend(base="base", add=1)):
        inner = type(value).model_fields if isinstance(value, Section) else {}
        fields |= {f"{name}.{key}": field for key, field in inner.items()} or {name: Config.model_fields[name]}
    defaults = {key: "required" if field.is_required() else field.default for key, field in fields.items()}
    assert {key: (yaml.safe_load(default), meaning) for key, default, meaning in rows} == {
        key: ([] if defaults[key] == () else defaults[key], field.description) for key, field in fields.items()
    }


def test_every_hidden_flag_is_listed():
    _, commands = arguments.parsers()
    flags = {flag for command in commands.values() for flag in command._option_string_actions if "_" in flag}
    assert flags == set(re.findall(r"`(--\w+_\w+)`", text("ethiobbpe.md")))


def test_links_lead_somewhere():
    for page, path in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text(page)):
            linked = path.parent / target if target else path
            assert linked.exists(), (page, target)
            if anchor:
                headings = re.findall(r"^#+ (.*)", re.sub(r"\]\(.*?\)", "", linked.read_text("utf-8")), re.MULTILINE)
                assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings], page
    assert all(f"(docs/{page})" in text("README.md") for page in PAGES if page != "README.md")


@needs.torch
def test_the_crawl_page_goes_from_junk_to_a_training_step(cli, capsys):
    pages = [test_crawls.framed(seed) for seed in range(60)]
    junk = [make(random.Random(0)) for _, make in test_crawls.JUNK.values()]
    write_jsonl("data/sample/crawl.jsonl", [{"text": page} for page in pages + junk])
    shutil.copytree(ROOT / "configs", "configs")
    for _, code in blocks("crawls.md", "sh"):
        for command in plain_commands(code):
            cli(*command)
    shards = pl.read_parquet("shards/*.parquet")
    texts = fidelbpe.load("artifacts/releases/crawl").decode_batch(shards["input_ids"].to_list())
    assert len(texts) == len(pages) and not any(test_crawls.MENU in each for each in texts)

    [training_step] = re.findall(r"^```python\n(.*?)^```", text("crawls.md"), re.DOTALL | re.MULTILINE)
    exec(training_step, {})
    before, after = re.search(r"from ([\d.]+) to ([\d.]+)", capsys.readouterr().out).groups()
    assert float(after) < float(before)


def described(command):
    """A command's entry in docs/commands.md, from what `--help` shows."""
    rows = []
    for action in command._actions:
        if action.help == argparse.SUPPRESS or action.dest == "help":
            continue
        value = "|".join(action.choices) if action.choices else action.metavar or action.dest.upper()
        words = [*action.option_strings, *([] if action.nargs == 0 else [value])]
        name = " ".join(words).replace("|", "\\|")
        rows.append(f"| `{name}` | {'yes' if action.required and action.nargs != '*' else ''} | {action.help} |")
    table = ["| Argument | Required | Meaning |", "|---|---|---|", *rows]
    return "\n".join([command.description, "", *table])


def test_the_reference_of_commands_is_what_help_shows():
    _, commands = arguments.parsers()
    entries = re.findall(r"^## `fidelbpe (\w+)`\n\n(.*?)\n(?=\n## |\Z)", text("commands.md"), re.DOTALL | re.MULTILINE)
    assert dict(entries) == {name: described(command) for name, command in commands.items()}
