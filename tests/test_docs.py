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
# A block that starts with one of these is not run here. `.ci/run` runs the make targets itself.
NOT_QUICK = ("# Needs ", "# Runs until ", "make ")


def text(page):
    return PAGES[page].read_text("utf-8")


def all_blocks(page):
    """The language and the code of each fenced block."""
    return re.findall(r"^```(\w+)\n(.*?)^```", text(page), re.DOTALL | re.MULTILINE)


def blocks(page, *languages):
    """Those in these languages that are quick to run."""
    return [
        (language, code)
        for language, code in all_blocks(page)
        if language in languages and not code.startswith(NOT_QUICK)
    ]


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
    needs_a_shell = re.search(r"[|<>*$&;#]", unquoted)
    is_only_fidelbpe = all(line.startswith("fidelbpe ") for line in lines)
    if needs_a_shell or not is_only_fidelbpe:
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
            done = run(*program, "-c", code, env=env)
            assert "Traceback" not in done.stderr


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_example_configs_are_valid(page):
    for _, code in blocks(page, "yaml"):
        assert merging.validated(yaml.safe_load(code)) != Config()


def fields_by_key():
    """Every setting's pydantic field, under a key such as `seed` or `train.digits`."""
    with_every_section = Config(extend=Extend(base="base", add=1))
    fields = {}
    for name, value in with_every_section:
        if isinstance(value, Section):
            for key, field in type(value).model_fields.items():
                fields[f"{name}.{key}"] = field
        else:
            fields[name] = Config.model_fields[name]
    return fields


def default_as_listed(field):
    if field.is_required():
        return "required"
    if field.default == ():
        return []
    return field.default


def test_every_setting_is_listed_with_its_default_and_description():
    rows = re.findall(r"^\| `([\w.]+)` \| `?(.*?)`? \| (.*) \|$", text("configuration.md"), re.MULTILINE)
    listed = {key: (yaml.safe_load(default), meaning) for key, default, meaning in rows}
    in_the_code = {key: (default_as_listed(field), field.description) for key, field in fields_by_key().items()}
    assert listed == in_the_code


def test_every_hidden_flag_is_listed():
    """The hidden flags are EthioBBPE's, which alone have an underscore."""
    _, commands = arguments.parsers()
    hidden = set()
    for command in commands.values():
        hidden |= {flag for flag in command._option_string_actions if "_" in flag}
    listed = set(re.findall(r"`(--\w+_\w+)`", text("ethiobbpe.md")))
    assert "--data_dir" in hidden
    assert listed == hidden


def anchors_in(path):
    """Those that GitHub makes of the page's headings."""
    without_link_targets = re.sub(r"\]\(.*?\)", "", path.read_text("utf-8"))
    anchors = []
    for heading in re.findall(r"^#+ (.*)", without_link_targets, re.MULTILINE):
        without_punctuation = re.sub(r"[^\w -]", "", heading)
        anchors.append(without_punctuation.lower().replace(" ", "-"))
    return anchors


def test_links_lead_somewhere():
    linked_from_the_readme = set()
    for page, path in PAGES.items():
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", text(page)):
            linked = path.parent / target if target else path
            assert linked.exists(), (page, target)
            if anchor:
                assert anchor in anchors_in(linked), page
            elif page == "README.md":
                linked_from_the_readme.add(linked)
    assert linked_from_the_readme >= set(ROOT.glob("docs/*.md"))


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
    assert len(texts) == len(pages)
    assert not any(test_crawls.MENU in each for each in texts)

    [training_step] = [code for language, code in all_blocks("crawls.md") if language == "python"]
    exec(training_step, {})
    printed = capsys.readouterr().out
    loss_before, loss_after = re.search(r"from ([\d.]+) to ([\d.]+)", printed).groups()
    assert float(loss_after) < float(loss_before)


def row_for(action):
    words = list(action.option_strings)
    takes_a_value = action.nargs != 0
    if takes_a_value and action.choices:
        words.append("|".join(action.choices))
    elif takes_a_value:
        words.append(action.metavar or action.dest.upper())
    name = " ".join(words).replace("|", "\\|")
    required = "yes" if action.required and action.nargs != "*" else ""
    return f"| `{name}` | {required} | {action.help} |"


def described(command):
    """A command's entry in docs/commands.md, from what `--help` shows."""
    lines = [command.description, "", "| Argument | Required | Meaning |", "|---|---|---|"]
    for action in command._actions:
        if action.help != argparse.SUPPRESS and action.dest != "help":
            lines.append(row_for(action))
    return "\n".join(lines)


def test_the_reference_of_commands_is_what_help_shows():
    _, commands = arguments.parsers()
    entries = re.findall(r"^## `fidelbpe (\w+)`\n\n(.*?)\n(?=\n## |\Z)", text("commands.md"), re.DOTALL | re.MULTILINE)
    assert dict(entries) == {name: described(command) for name, command in commands.items()}
