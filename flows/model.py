"""What `adapt-model` and `trim-model` share: finding a model, the texts to try it on, and writing it.

PyTorch comes with an extra, so the modules that need it are imported only once it is known to be there.
"""

import importlib.util
import random
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl
from pydantic import TypeAdapter

from fidelbpe import storage
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit
from fidelbpe.corpus.find.sources import unique
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.errors import InputError, missing_extra
from fidelbpe.evaluation.samples import Group, SampleLayout
from fidelbpe.extension import base_files
from fidelbpe.extension.mapping import TokenMap
from fidelbpe.extension.model_tokenizer import NewTokenizer, ShippedTokenizer
from fidelbpe.storage import folders, outputs
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.urls import without_folders
from fidelbpe.tasks.evaluate import draw_sample
from fidelbpe.tasks.runtime.run import Run
from fidelbpe.text import language_codes
from fidelbpe.weights import texts
from fidelbpe.weights.model_card import Adaptation
from fidelbpe.weights.texts import Text

if TYPE_CHECKING:
    from fidelbpe.tasks.model import Calibrated, Rework

_LIBRARIES = ("torch", "transformers", "safetensors", "accelerate")
# About a sentence: up to its final mark, or else up to a space, or else 140 characters.
_PASSAGE = r"(?s)\S.{20,140}?(?:[።!?]|\. |$)|\S.{0,140}(?:\s|$)|.{140}"
# A language is the corpus's own if it has this share of a source's documents.
_LEAST_LANGUAGE_SHARE = 0.1
_PASSAGES_TO_CHOOSE_FROM = 400


@dataclass(frozen=True)
class BaseModel:
    name: str
    path: Path
    files: list[Ref]
    tokenizer: ShippedTokenizer
    ids_in_configs: set[int]
    prompts: list[str]
    has_head: bool
    reads_tokens: bool  # And not sound or images alone.
    fixed_pad_id: int | None  # Some models count positions from the id of their padding token.

    def check_ids_can_move(self) -> None:
        if not self.reads_tokens:
            # Whisper, for one, works out its timestamps and its languages from their ids.
            raise InputError(f"{self.name} reads sound or images and not text, so its tokens can't be given other ids.")


def find_model(base: str, *, output: str) -> BaseModel:
    """Refuse what can't work, before any work."""
    if not all(importlib.util.find_spec(library) for library in _LIBRARIES):
        raise missing_extra("adapt", "Changing a model")
    from fidelbpe.weights import checking, layout, model_folder

    _check_output(output)
    folder = model_folder.find(base)
    model_layout = layout.layout_of(folder)
    tokenizer = ShippedTokenizer(base, base_files.read(str(folder.path)))
    _ = tokenizer.auto, tokenizer.backend  # Each raises if the tokenizer can't be used.

    files = []
    for name in (*folder.shards(), *tokenizer.shipped):
        path = str(folder.path / name)
        files.append(Ref(path, storage.digest(path)))
    return BaseModel(
        name=without_folders(base),
        path=folder.path,
        files=files,
        tokenizer=tokenizer,
        ids_in_configs=checking.ids_in_configs(folder, model_layout.config_with_defaults),
        prompts=folder.prompts(),
        has_head=model_layout.kind != "encoder",
        reads_tokens=model_layout.reads_tokens,
        fixed_pad_id=model_layout.fixed_pad_id,
    )


def _check_output(output: str) -> None:
    if storage.local_path(output) is None:
        raise InputError(f"{output} is not on this machine's disk. Write to a folder here, and upload that.")
    outputs.check_free(output, ours=outputs.half_written_files(output))
    folders.check_writable(output, flag="--output")


def rework_of(run: Run, model: BaseModel, tokenizer: NewTokenizer, *, most_rows: int | None = None) -> "Rework":
    """This puts copies of the tokenizer's files in the store, where every worker can read them."""
    from fidelbpe.tasks.model import Rework

    map_file = run.keep({"map.json": TypeAdapter(TokenMap).dump_json(tokenizer.token_map)})["map.json"]
    return Rework(
        name=model.name,
        path=model.path,
        base_files=model.files,
        unknown_id=model.tokenizer.auto.unk_token_id,
        tokenizer_files=run.keep(tokenizer.files),
        token_map=map_file,
        most_rows=most_rows,
    )


def write_checked(
    run: Run, rework: "Rework", calibrated: "Calibrated | None", *, tried_on: list[Text], config: Config, output: str
) -> Adaptation:
    from fidelbpe.tasks.model import write_model

    written = write_model.submit(
        run.workspace(output),
        rework,
        calibrated,
        texts=_with_unique_names(tried_on),
        gates=config.gates,
        runs_the_model=config.adapt.calibrate,
        output=storage.absolute(output),
    )
    return written.result().adaptation


# The texts that a model is tried on


def draw_lines(run: Run, groups: list[Group], *, label: str, sample_mb: float, seed: int) -> list[pl.Series]:
    """A sample of each group."""
    lines = draw_sample.submit(run.workspace(label), groups, sample_mb=sample_mb, seed=seed).result().lines.table()
    return [lines.filter(pl.col("group") == number)["text"] for number in range(len(groups))]


def as_passages(lines: pl.Series) -> list[str]:
    """The lines, cut into passages of about a sentence, and shuffled alike in every run."""
    matches = lines.str.extract_all(_PASSAGE).explode().drop_nulls()  # A line with no match leaves a null.
    return _shuffled(matches.str.strip_chars())


def _shuffled(texts: pl.Series) -> list[str]:
    shuffled = texts.to_list()
    random.Random(0).shuffle(shuffled)
    return shuffled


def texts_of(run: Run, layout: SampleLayout, config: Config, *, whole_lines: bool) -> tuple[list[Text], list[Text]]:
    """A text for each of the layout's subsets, and one for each of its evaluation files."""
    if not layout.groups:
        return [], []
    drawn = draw_lines(
        run, layout.groups, label="the text to measure on", sample_mb=config.evaluate.sample_mb, seed=config.seed
    )
    of_subsets = []
    of_files = []
    for name, group, lines in zip(layout.names, layout.groups, drawn, strict=True):
        passages = _shuffled(lines) if whole_lines else as_passages(lines)
        if passages and group.is_file:
            of_files.append(Text(name, passages[: texts.PASSAGES_MEASURED]))
        elif passages:
            of_subsets.append(Text(name, passages[:_PASSAGES_TO_CHOOSE_FROM]))
    return of_subsets, of_files


def own_languages(corpus: Corpus) -> set[str]:
    """The codes that the sources state, and those that were detected in much of one."""
    codes = set()
    for source in audit.of_sources(corpus.sources):
        if source.lang:
            codes.add(language_codes.canonical(source.lang))
        detected = Counter(source.languages)
        codes.update(code for code, count in detected.items() if count >= _LEAST_LANGUAGE_SHARE * detected.total())
    return codes


def _with_unique_names(tried_on: Sequence[Text]) -> list[Text]:
    """An evaluation file may be called "English"."""
    names = unique([text.name for text in tried_on])
    return [replace(text, name=name) for text, name in zip(tried_on, names, strict=True)]
