"""Which settings `fidelbpe diff` shows, above all between releases that different versions of fidelbpe wrote."""

import json
import shutil
from pathlib import Path

import pytest
import yaml

from fidelbpe.config import parsing
from fidelbpe.config.settings import Config
from tests.support import FORMAT_1

FORMAT_1_RELEASE = FORMAT_1 / "store/releases/tokenizer/v1-816f2c64"


def todays_settings(**changes):
    """What a release would record today if it were made as the one of format 1 was, but for `changes`."""
    as_before = {"data": ["corpus.txt"], "vocab_size": 500, "recipe": "phrase", "train": {"digits": "runs"}}
    config = Config.model_validate(as_before | changes)
    return yaml.safe_load(parsing.to_yaml(config))


def folder_with(settings, *, name):
    folder = Path(name)
    folder.mkdir()
    shutil.copy(FORMAT_1_RELEASE / "tokenizer.json", folder)
    (folder / "training_config.yaml").write_text(yaml.safe_dump(settings))
    return folder


def changed_settings(cli, old, new):
    differences = json.loads(cli("diff", old, new, "--json").out)
    return differences["settings"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, {}),
        ({"seed": 1}, {"seed": {"old": 0, "new": 1}}),
        # Format 1 has no such key.
        ({"adapt": {"calibrate": False}}, {"adapt.calibrate": {"old": True, "new": False}}),
    ],
)
def test_a_key_that_an_old_release_lacks_is_shown_only_if_it_was_changed(cli, changes, expected):
    new = folder_with(todays_settings(**changes), name="new")
    assert changed_settings(cli, FORMAT_1_RELEASE, new) == expected


def test_the_keys_of_a_section_that_was_switched_off_are_shown(cli):
    new = folder_with(todays_settings(extend={"base": "gpt2", "add": 10}), name="new")
    assert changed_settings(cli, FORMAT_1_RELEASE, new)["extend.base"] == {"old": None, "new": "gpt2"}


def test_a_key_that_only_a_later_fidelbpe_knows_is_not_shown(cli):
    new = folder_with(todays_settings() | {"later": True}, name="new")
    assert changed_settings(cli, FORMAT_1_RELEASE, new) == {}


@pytest.mark.parametrize(("old_value", "new_value"), [(0, None), (False, None), (0, False)])
def test_zero_false_and_null_all_differ(cli, old_value, new_value):
    old = folder_with(todays_settings() | {"later": old_value}, name="old")
    new = folder_with(todays_settings() | {"later": new_value}, name="new")
    change = changed_settings(cli, old, new)["later"]
    assert change["old"] is old_value
    assert change["new"] is new_value
