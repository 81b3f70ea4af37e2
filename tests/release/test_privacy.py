"""A release is what people share, so it holds no sentence, file name or folder of the user's.

Every name here that must stay private contains the word "telling".
"""

import json
import random
import re
import shutil
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.release import catalog, redacting, repeating
from fidelbpe.storage import manifests
from tests.release.hub_stand_in import REPO
from tests.support import (
    FORMAT_1,
    everything_in,
    made_up_word,
    model_at,
    model_of,
    prose,
    read_json,
    write,
    write_jsonl,
)

OPENING_LENGTH = 9


def sentences(count, seed):
    """Each opens with a word of its own. All end in a mark that cleaning replaces, and the first three come twice."""
    chance = random.Random(seed)
    lines = [f"{made_up_word(chance, OPENING_LENGTH)} {line}፡፡" for line in prose(count, seed)]
    return [*lines, *lines[:3]]


def leaks(folder, lines, tmp_path):
    content = everything_in(folder).decode(errors="ignore")
    openings = [line[:OPENING_LENGTH] for line in lines]
    secrets = ["telling", tmp_path.name, *openings]
    return [secret for secret in secrets if secret in content]


@pytest.fixture
def private():
    """Settings that name a file or a folder in every way that there is, and the sentences in those."""
    lines = sentences(400, seed=1)
    write("telling-folder/telling-diary.txt", lines[:200])
    write_jsonl("telling-folder/telling-chat.jsonl", [{"telling_field": line} for line in lines[200:]])
    write("telling-folder/telling-scan.pdf", ["passed over"])
    tiny = sentences(2, seed=2)
    write("telling-note.txt", tiny[:1])
    named = sentences(100, seed=3)
    write("telling-news.txt", named)
    evaluation = sentences(20, seed=4)
    write("telling-test.txt", evaluation)
    fidelbpe.train(prose(200), vocab_size=400, recipe="char").save("telling-rival")
    settings = {
        "sources": [
            {"path": "telling-folder"},
            {"path": "telling-note.txt"},
            {"path": "telling-news.txt", "name": "news"},
        ],
        "evaluate__files": str(Path("telling-test.txt").absolute()),
        "evaluate__reference": "telling-test.txt",
        "evaluate__compare": ["telling-rival", "amharic"],
        "train__forbid": ["telling"],
    }
    return settings, [*lines, *tiny, *named, *evaluation]


def test_nothing_private_reaches_a_destination_and_the_records_have_it_all(train, private, hub, tmp_path):
    settings, lines = private
    settings |= {"publish__to": "shared", "publish__hub": REPO, "out": "telling-store"}
    first = train(**settings)
    # The gates have more to say of the next two: one has another split, and the other follows a damaged release.
    train(**settings, vocab_size=1300, seed=1)
    for file in Path("telling-store/releases/tokenizer").glob("v2-*/tokenizer.*"):
        file.unlink()
    train(**settings, vocab_size=1400, gates__regression=False)

    assert len(catalog.versions("shared/tokenizer")) == 3
    for name, data in hub.files.items():
        write(f"from-the-hub/{name}", [data.decode(errors="ignore")])
    for folder in ("shared", "from-the-hub", "telling-store/releases"):
        assert leaks(folder, lines, tmp_path) == []

    public = read_json(f"{first['release']}/training_metrics.json")
    assert [source["name"] for source in public["corpus"]] == ["source 1", "source 2", "news"]
    assert [tokenizer["name"] for tokenizer in public["tokenizers"][2:]] == ["tokenizer 1", "amharic"]
    dropped = first["metrics"]["corpus"][0]["dropped"]
    assert dropped
    assert public["corpus"][0]["dropped"] == dropped
    card = Path(first["release"], "README.md").read_text("utf-8")
    assert "names and phrases that the corpus repeats" in card

    report = Path(first["report"])
    assert report.parent == Path("telling-store/records/tokenizer", first["version"]).absolute()
    assert f"telling-store/records/tokenizer/{first['version']}/report.html" in first["log"]
    assert "telling-diary.txt" in report.read_text("utf-8")
    assert len(leaks(report.parent, lines, tmp_path)) > 3


def test_an_extension_does_not_say_where_its_base_was(cli, trained, corpus, tmp_path):
    trained["gpt2"].save("telling-base")
    config_file = Path("telling-base/tokenizer_config.json")
    config = read_json(config_file) | {"name_or_path": "/home/telling"}
    config_file.write_text(json.dumps(config))
    cli("extend", "telling-base", "--name", "wider", "--data", corpus, "--add", 50, "--no-server")
    assert leaks("artifacts/releases", [], tmp_path) == []


def test_a_run_is_repeated_from_its_releases_config_and_the_records(train, private):
    settings, _ = private
    first = train(**settings)
    config_file = Path(first["release"], "training_config.yaml")
    in_another_store = train(config_file, out="other")
    assert in_another_store["version"] == first["version"]
    shutil.copy(config_file, "copy.yaml")
    assert not train("copy.yaml")["published"]
    repeated = repeating.config_of_run(None, {}, None)
    assert repeated.sources[0].path == "telling-folder"

    shutil.rmtree("artifacts/records")
    assert "leave out sources, train.forbid, evaluate.files" in train(config_file, code=2)
    with pytest.raises(fidelbpe.InputError, match="is lost"):
        repeating.config_of_run(None, {}, None)


def test_a_shared_config_takes_its_data_from_the_command(cli, train, corpus):
    first = train("--data", corpus, publish__to="shared")
    shared = f"shared/tokenizer/{first['version']}"
    shared_config = f"{shared}/training_config.yaml"
    write("data/other.txt", prose(50))
    assert "leave out data" in train(shared_config, out="theirs", code=2)
    theirs = train(shared_config, "--data", corpus, out="theirs")
    assert model_of(theirs) == model_of(first)

    differences = json.loads(cli("diff", first["release"], shared, "--json").out)
    assert differences["settings"] == {}
    assert differences["inputs"] == {"added": [], "removed": [], "changed": []}


def test_a_release_of_an_earlier_version_is_sent_without_its_quotations(train, hub):
    shutil.copytree(FORMAT_1, ".", dirs_exist_ok=True)
    home = "store/releases/tokenizer"
    old = catalog.read(f"{home}/{manifests.latest(home)}")
    assert b"corpus.txt" in old["report.html"]

    held = train(
        "--data",
        "corpus.txt",
        out="store",
        gates__min_gain=1,
        gates__regression=False,
        publish__to="shared",
        publish__hub=REPO,
    )
    assert not held["published"]
    assert len(held["uploaded"]) == 2
    assert b"corpus.txt" not in everything_in("shared")
    assert b"corpus.txt" not in b"".join(hub.files.values())
    assert "report.html" not in hub.files
    assert hub.files["README.md"].startswith(b"---\nlibrary_name")
    assert model_at("shared/tokenizer") == model_at(home)
    assert hub.files["tokenizer.json"] == old["tokenizer.json"]
    assert catalog.read(held["release"]) == old


def test_a_manifest_knows_its_inputs_by_digest(train, corpus):
    outcome = train("--data", corpus)
    files = catalog.read(outcome["release"])
    manifest = json.loads(files["manifest.json"])
    first_input, second_input = manifest["inputs"]
    assert re.fullmatch("[0-9a-f]{12}", first_input["name"])
    assert re.fullmatch("[0-9a-f]{12}", second_input["name"])

    # As fidelbpe 0.2.0 wrote it.
    del manifest["is_redacted"]
    first_input.update(source="telling-folder", name="telling.txt")
    files["manifest.json"] = json.dumps(manifest).encode()
    sent = redacting.fit_to_send(files)["manifest.json"].decode()
    assert "telling" not in sent
    assert first_input["sha256"] in sent
