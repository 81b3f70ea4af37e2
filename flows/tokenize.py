"""The flow `tokenize-corpus`."""

from typing import Literal, TypedDict

from prefect import flow, unmapped

from fidelbpe import storage
from fidelbpe.config import merging
from fidelbpe.corpus import token_shards
from fidelbpe.corpus.find import sources
from fidelbpe.errors import InputError
from fidelbpe.flows import corpus, ui
from fidelbpe.storage import credentials
from fidelbpe.storage.urls import without_folders
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks import run
from fidelbpe.tasks.ledger import StageAccount
from fidelbpe.tasks.tokenize import deliver, tokenize
from fidelbpe.tokenizer import Tokenizer, loading


class Shards(TypedDict):
    output: str
    splits: dict[str, Json]  # The documents and tokens of `train` and `heldout`.
    corpus: list[Json]
    stages: dict[str, StageAccount]


@flow(name="tokenize-corpus", persist_result=False)
def tokenize_corpus(
    model: str,
    output: str,
    data: list[str] | None = None,
    format: Literal["parquet", "bin"] = "parquet",
    out: str | None = None,
    config: str | None = None,
    settings: list[str] | None = None,
) -> Shards:
    """Write the cleaned, deduplicated corpus as token shards for pretraining.

    Args:
        model: The tokenizer: a release, a file, a Hub id, or amharic or horn.
        output: The folder or URL for the shards.
        data: Files, folders, globs or URLs of text. Defaults to ./data.
        format: Parquet with `input_ids`, or Megatron's .bin and .idx.
        out: The folder or URL for checkpoints. Defaults to "artifacts".
        config: A YAML or JSON config file. The other parameters override it.
        settings: Any other config keys, each as KEY=VALUE, like --set on the command line.
    """
    model, output = credentials.parted(model), credentials.parted(output)
    with ui.reporting():
        chosen = sources.with_data(merging.of_parameters(config, {"data": data, "out": out}, settings))
        tokenizer, folder, inputs = checked(model, output), storage.absolute(output), sources.find(chosen)
        ui.name_run(f"tokenize {without_folders(model)}")
        with run.started(chosen) as this_run:
            text = corpus.prepare(inputs, chosen)
            ui.show_corpus(chosen.name, text, config)
            packs = [pack for stream in text.sources for pack in stream.split]
            stored, labels = this_run.keep_model(tokenizer), [f"pack {number}" for number in range(len(packs))]
            shards = tokenize.map(packs, *map(unmapped, (stored, tokenizer.eos_id, format)), labels=labels)
            token_shards.begin(folder)
            for delivered in deliver.map(shards, range(len(shards)), unmapped(folder), labels=labels):
                delivered.result()

    done = [shard.result() for shard in shards]
    splits = {
        side: {
            key: sum(getattr(one.sides[side], key) for one in done if side in one.sides)
            for key in ("documents", "tokens")
        }
        for side in ("train", "heldout")
    }
    manifest = {
        "tokenizer": {"name": without_folders(model), "sha256": stored.file.sha256, "vocab_size": tokenizer.vocab_size},
        "eos_id": tokenizer.eos_id,
        "file_format": format,
        "dtype": token_shards.dtype_for(format, tokenizer.vocab_size),
        "splits": splits,
    }
    files = {name: ref.sha256 for number, one in enumerate(done) for name, ref in one.named(number).items()}
    token_shards.finish(folder, manifest, files)
    return Shards(output=output, splits=splits, corpus=text.audit(), stages=this_run.ledger.stages())


def checked(model: str, output: str) -> Tokenizer:
    token_shards.check_output(output)
    tokenizer = loading.load(model)
    if tokenizer.eos_id is None:
        raise InputError(f"{model} has no EOS token to put after each document.")
    return tokenizer
