"""fidelbpe replaces only what it wrote itself, or the one file that was named as output, and never an input."""

import json
import os
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.storage import outputs
from tests.support import files_in, model_at, prose, read_json, write


def list_as_an_earlier_version_did(folder):
    """Its list of the files that it had saved held only their names."""
    list_file = Path(folder, outputs.LIST)
    names = read_json(list_file)["files"]
    list_file.write_text(json.dumps({"format": 1, "files": names}))


def test_export_leaves_a_models_own_tokenizer_alone(cli):
    for name in ("tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        write(f"model/{name}", ["theirs"])
    before = files_in("model")
    assert "tokenizer.json, tokenizer_config.json" in cli("export", "amharic", "model", code=2).err
    assert files_in("model") == before
    assert len(os.listdir("model")) == 3


def test_export_names_only_what_it_wrote(cli):
    write("model/model.safetensors", ["theirs"])
    write("model/README.md", ["theirs"])
    said = cli("export", "amharic", "model").out
    assert "tokenizer.json" in said
    assert "model.safetensors" not in said
    assert "README.md" not in said
    assert Path("model/README.md").read_text() == "theirs\n"


def test_the_credits_of_an_earlier_export_go_with_its_tokenizer(cli, trained):
    cli("export", "amharic", "out")
    assert Path("out/README.md").exists()
    trained["word"].save("out")
    assert not Path("out/README.md").exists()


def test_a_file_that_was_changed_since_it_was_saved_is_not_replaced(trained):
    trained["word"].save("out")
    write("out/tokenizer_config.json", ['{"chat_template": "mine"}'])
    with pytest.raises(fidelbpe.InputError, match=r"would replace: tokenizer_config\.json\."):
        trained["phrase"].save("out")
    assert model_at("out/tokenizer.json") == trained["word"].backend.data


def test_a_folder_that_an_earlier_version_saved_is_replaced(trained):
    trained["word"].save("out")
    list_as_an_earlier_version_did("out")
    trained["phrase"].save("out")
    assert model_at("out") == trained["phrase"].backend.data


@pytest.mark.parametrize("output", ["link/a.txt", "d/../d/a.txt", "soft.txt", "hard.txt", "file://{here}/d/a.txt"])
def test_an_input_is_not_replaced_under_another_name(cli, output):
    write("d/a.txt", prose(20) * 2)  # With copies, so that the prepared text would differ.
    before = Path("d/a.txt").read_bytes()
    os.symlink("d", "link")
    os.symlink("d/a.txt", "soft.txt")
    os.link("d/a.txt", "hard.txt")
    error = cli("prepare", "--data", "d", "--output", output.format(here=os.getcwd()), code=2).err
    assert "one of the inputs" in error
    assert Path("d/a.txt").read_bytes() == before


def test_two_outputs_may_not_be_one_file_under_two_names(cli, corpus):
    os.symlink(".", "here")
    error = cli("prepare", "--data", corpus, "--output", "a.jsonl", "--rejects", "here/a.jsonl", code=2).err
    assert "same file" in error


def test_a_saved_config_does_not_replace_an_input(cli, corpus):
    before = files_in(corpus)
    error = cli("train", "--data", corpus, "--save_config", corpus / "a.txt", "--no-server", code=2).err
    assert "one of the inputs" in error
    assert files_in(corpus) == before


@pytest.mark.parametrize("kind", ["link", "mount point", "new disk", "working folder"])
def test_an_empty_folder_that_cannot_be_renamed_is_filled(kind, monkeypatch):
    real = Path("real").absolute()
    real.mkdir()
    inode = real.stat().st_ino
    folder = str(real)
    if kind == "link":
        folder = "link"
        os.symlink("real", "link")
    elif kind == "mount point":
        monkeypatch.setattr(Path, "is_mount", lambda path: path == real)
    elif kind == "new disk":
        (real / "lost+found").mkdir()
    else:
        monkeypatch.chdir(real)

    outputs.check_free(folder, ours=set())
    with outputs.replacing(folder, ours=set(), stand_ins={"config.json": b"not yet"}) as draft:
        write(f"{draft}/config.json", ["whole"])
        write(f"{draft}/templates/chat.jinja", ["whole"])
    assert files_in(real) == {"config.json": b"whole\n"}
    assert (real / "templates/chat.jinja").exists()
    if kind == "link":
        assert Path(folder).is_symlink()
    else:
        assert real.stat().st_ino == inode
    assert not list(real.parent.rglob("*.unfinished"))


def test_another_programs_pointer_at_a_destination_is_not_replaced(train, corpus):
    theirs = write("shared/tokenizer/latest.json", ['{"build": 7}'])
    assert "did not write" in train("--data", corpus, publish__to="shared", code=2)
    assert theirs.read_text() == '{"build": 7}\n'


def test_a_file_that_an_earlier_version_saved_is_not_replaced_once_edited(trained):
    trained["word"].save("out")
    list_as_an_earlier_version_did("out")
    edited = write("out/tokenizer_config.json", ["{}"])
    a_minute_later = edited.stat().st_mtime + 60
    os.utime(edited, (a_minute_later, a_minute_later))
    with pytest.raises(fidelbpe.InputError, match=r"would replace: tokenizer_config\.json\."):
        trained["phrase"].save("out")
    assert edited.read_text() == "{}\n"


def test_a_users_file_that_is_named_like_a_draft_stays(trained):
    mine = write("out/chapter.unfinished", ["mine"])
    trained["word"].save("out")
    assert mine.exists()


def test_an_export_onto_itself_loses_nothing(cli):
    cli("export", "amharic", "out")
    before = files_in("out")
    cli("export", "out", "out")
    assert files_in("out") == before


def test_the_sample_does_not_replace_a_prepared_corpus(cli):
    assert "packaged sample" in cli("prepare", "--output", "first.txt").err
    mine = write("mine.txt", ["mine"])
    assert "No data was named" in cli("prepare", "--output", mine, code=2).err
    assert mine.read_text() == "mine\n"
