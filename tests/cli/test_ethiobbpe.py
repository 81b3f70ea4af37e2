import gzip
import json
from pathlib import Path

import pytest

import fidelbpe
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
        assert verdict in result.out and "always written" in result.err
    vocabulary = json.loads(gzip.decompress(Path("models/AmharicBible/vocab.json.gz").read_bytes()))
    assert len(vocabulary) == fidelbpe.load("models/AmharicBible").vocab_size


def test_the_other_flags_act(cli):
    flags = (
        "--files data/bible.txt --model_save_dir old --vocab_size 900 --min_frequency 3 --special_tokens [A] [B] "
        "--lowercase --save_config used.json --use_checkpoint --checkpoint_dir store --no_compression "
        "--no_progress --no_prefix_space"
    )
    result = cli("train", *flags.split(), "--no-server")
    tokenizer = fidelbpe.load("old/tokenizer")
    assert list(tokenizer.backend.specials) == ["[A]", "[B]"] and tokenizer.encode("AB") == tokenizer.encode("ab")
    assert "lowercases" in result.out and "ingest: " not in result.err
    assert Path("store/releases").exists() and not list(Path("old/tokenizer").glob("*.gz"))
    assert "Nothing new" in cli("train", "--config_file", "used.json", "--no-server").out


def test_its_config_files_are_understood(cli):
    Path("old.json").write_text(
        json.dumps({"vocab_size": 800, "model_name": "Old", "data_dir": "data", "dropout": None})
    )
    assert "dropout" in cli("train", "--config_file", "old.json", "--no-server").err
    assert fidelbpe.load("models/Old").vocab_size == 800


def test_its_flags_stay_out_of_the_help(cli, capsys):
    with pytest.raises(SystemExit):
        cli("train", "--help")
    assert "--data_dir" not in capsys.readouterr().out


def test_its_classes():
    trainer = EthioBBPETrainer(BBPEConfig(vocab_size=900, model_name="Mine"))
    with pytest.raises(fidelbpe.InputError, match="train"):
        trainer.encode("ሰላም")
    trainer.train()
    assert trainer.decode(trainer.encode("ሰላም ነው")) == "".join(trainer.tokenize("ሰላም ነው")) == "ሰላም ነው"
    assert fidelbpe.load(trainer.save()).vocab_size == 900 and Path("models/Mine/vocab.json.gz").exists()
