from pathlib import Path

import pytest

from fidelbpe.storage import packaged
from tests.support import ROOT

EXAMPLES = ["configs/weekly.yaml", "./configs/crawl.yaml", "data/sample", "data/sample/amh.txt"]


@pytest.mark.parametrize("location", EXAMPLES)
def test_a_path_from_the_manual_works_in_an_empty_folder(location):
    assert packaged.or_example(location) == str(ROOT / location)


@pytest.mark.parametrize("location", EXAMPLES)
def test_ours_never_stands_in_for_a_file_that_the_users_own_folder_lacks(location):
    Path("configs").mkdir()
    Path("data").symlink_to("a-volume-that-is-not-mounted")
    assert packaged.or_example(location) == location


@pytest.mark.parametrize("location", ["configs/mine.yaml", "configs/../README.md", "data", "artifacts/ready/horn"])
def test_no_other_path_is_replaced(location):
    assert packaged.or_example(location) == location


@pytest.mark.parametrize(
    "command",
    [
        "train configs/crawl.yaml",
        "prepare configs/crawl.yaml --output clean.txt",
        "tokenize amharic --config configs/crawl.yaml --output shards",
        "extend amharic --config configs/crawl.yaml --add 5",
        "trim base --config configs/crawl.yaml --output small",
    ],
)
def test_each_command_says_that_it_reads_our_config(cli, command):
    ending_at_once = ["--set", "seed=none-at-all"]
    said = cli(*command.split(), *ending_at_once, code=2).err
    assert "There is no configs/crawl.yaml here" in said


@pytest.mark.parametrize(
    ("arguments", "location"),
    [(["configs/crawl.yaml"], "configs/crawl.yaml"), (["--data", "data/sample"], "data/sample")],
)
def test_the_error_in_a_folder_of_the_users_own_says_where_ours_is(cli, arguments, location):
    Path("configs").mkdir()
    Path("data").mkdir()
    error = cli("prepare", *arguments, "--output", "clean.txt", code=2).err
    assert f"name the one that comes with fidelbpe in full: {ROOT / location}" in error


def test_serve_settles_on_our_config_when_it_starts(cli, monkeypatch):
    followed = []
    monkeypatch.setattr("fidelbpe.server.serving.serve", lambda port, config_file, say: followed.append(config_file))
    said = cli("serve", "--config", "configs/weekly.yaml").err
    assert "There is no configs/weekly.yaml here" in said
    assert followed == [str(ROOT / "configs/weekly.yaml")]
