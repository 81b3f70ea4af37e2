import gzip
import json
from pathlib import Path

import pytest

import fidelbpe
from fidelbpe.cli import arguments, ethiobbpe
from fidelbpe.compat import BBPEConfig, EthioBBPETrainer
from tests.support import prose, write


@pytest.fixture(autouse=True)
def data():
    write("data/bible.txt", prose(300))


def test_its_usual_command_runs_twice(cli):
    flags = (
        "--data_dir ./data --vocab_size 8000 --model_name AmharicBible --compression_format gzip "
        "--compression_level 9 --enable_quantization --quantization_bits 8 --max_checkpoints 3"
    )
    for verdict in ("Published", "Nothing new to publish"):
        result = cli("train", *flags.split(), "--no-server")
        assert verdict in result.out
        assert "always written" in result.err

    with gzip.open("models/AmharicBible/vocab.json.gz") as file:
        vocabulary = json.load(file)
    assert len(vocabulary) == fidelbpe.load("models/AmharicBible").vocab_size


def test_the_other_flags_act(cli):
    flags = (
        "--files data/bible.txt --model_save_dir old --vocab_size 900 --min_frequency 3 --special_tokens [A] [B] "
        "--lowercase --save_config used.json --use_checkpoint --checkpoint_dir store --no_compression "
        "--no_progress --no_prefix_space"
    )
    result = cli("train", *flags.split(), "--no-server")
    assert "lowercases" in result.out
    assert "ingest: " not in result.err
    assert Path("store/releases").exists()
    assert not list(Path("old/tokenizer").glob("*.gz"))

    tokenizer = fidelbpe.load("old/tokenizer")
    assert list(tokenizer.backend.specials) == ["[A]", "[B]"]
    assert tokenizer.encode("AB") == tokenizer.encode("ab")

    repeated = cli("train", "--config_file", "used.json", "--no-server")
    assert "Nothing new" in repeated.out


def test_its_config_files_are_understood(cli):
    settings = {"vocab_size": 800, "model_name": "Old", "data_dir": "data", "dropout": None}
    Path("old.json").write_text(json.dumps(settings))

    result = cli("train", "--config_file", "old.json", "--no-server")
    assert "dropout" in result.err
    assert fidelbpe.load("models/Old").vocab_size == 800


def test_a_flag_wins_over_its_config_file_even_if_it_is_zero():
    Path("old.json").write_text(json.dumps({"max_checkpoints": 5}))
    args = arguments.parse(["train", "--config_file", "old.json", "--max_checkpoints", "0"])
    ethiobbpe.adopt_config_file(args)
    assert args.max_checkpoints == 0


def test_its_flags_stay_out_of_the_help(cli, capsys):
    with pytest.raises(SystemExit):
        cli("train", "--help")
    shown = capsys.readouterr().out
    assert "--vocab-size" in shown
    assert "--data_dir" not in shown


def test_its_classes():
    trainer = EthioBBPETrainer(BBPEConfig(vocab_size=900, model_name="Mine"))
    with pytest.raises(fidelbpe.InputError, match="train"):
        trainer.encode("ሰላም")

    trainer.train()
    text = "ሰላም ነው"
    assert trainer.decode(trainer.encode(text)) == text
    assert "".join(trainer.tokenize(text)) == text

    folder = trainer.save()
    assert fidelbpe.load(folder).vocab_size == 900
    assert Path("models/Mine/vocab.json.gz").exists()
