"""Filling a draft folder with a changed model, and opening it as a user would before it may appear."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from fidelbpe.config.releasing import Gates
from fidelbpe.errors import FidelError, GateError, InputError
from fidelbpe.extension import completing, stock_loading
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.weights import building, checking, scoring, writing
from fidelbpe.weights.model_card import BASE, Adaptation
from fidelbpe.weights.model_folder import ModelFolder
from fidelbpe.weights.rows import Change, FittedRows
from fidelbpe.weights.scoring import Scores
from fidelbpe.weights.texts import Text

log = logging.getLogger(__name__)

# A smaller loss is not worth naming.
_NOTICEABLE_LOSS = 0.01


@dataclass(frozen=True)
class Trial:
    """What a result is held to."""

    texts: Sequence[Text]
    gates: Gates
    runs_the_model: bool


@dataclass(frozen=True)
class _Opened:
    kind: str
    problems: set[str]
    scores: Scores  # Empty if the model was not run.
    outputs: torch.Tensor | None = None  # The base's, on some tokens that are kept.


def deliver(
    change: Change, tokenizer_files: Mapping[str, bytes], methods: Mapping[str, FittedRows], trial: Trial, draft: Path
) -> Adaptation:
    """Write the model with each method's rows in turn, until one does no harm."""
    base_tokenizer = tokenizer_in(change.base.path)
    with running(InputError, "The base"):
        base = _open_base(change, base_tokenizer, trial)

    harms_by_method = {}
    for method, fitted in methods.items():
        writing.write_weights(change, fitted, draft)
        writing.write_the_rest(change, tokenizer_files, draft)
        with running(FidelError, "Nothing was written, because the result"):
            tokenizer = tokenizer_in(draft)
            result = _open_result(change, draft, tokenizer, trial, base=base)
        harms = _harms(result.scores, base.scores, trial)
        if not harms:
            ids_changed = scoring.retokenized(
                trial.texts, change.token_map, tokenizer=tokenizer, base_tokenizer=base_tokenizer
            )
            renamed = _renamed_specials(change, tokenizer, base_tokenizer)
            return _adaptation(change, method, result, base, ids_changed=ids_changed, renamed=renamed)
        harms_by_method[method] = harms
        if len(harms_by_method) < len(methods):
            log.info("The rows by '%s' do harm, so others are tried: %s.", method, harms[0])
    raise GateError(_refusal(harms_by_method, trial.gates))


def _refusal(harms_by_method: dict[str, list[str]], gates: Gates) -> str:
    lines = [f"Nothing was written, because the model got worse by more than gates.margin = {gates.margin:g}:"]
    for method, harms in harms_by_method.items():
        which = f"with rows by '{method}': " if len(harms_by_method) > 1 else ""
        lines += [f"  - {which}{harm}" for harm in harms]
    lines.append("If that is meant, add --set gates.no_harm=false.")
    return "\n".join(lines)


def tokenizer_in(folder: Path) -> Any:
    transformers = stock_loading.quiet_transformers()
    return transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False, local_files_only=True)


@contextmanager
def running(error_type: type[FidelError], subject: str) -> Iterator[None]:
    """`transformers` and PyTorch raise any type of error, with a long traceback through their own code."""
    try:
        yield
    except FidelError:
        raise
    except Exception as error:
        raise error_type(
            f"{subject} can't be loaded or run on text: {building.first_line(error)}. "
            "To go on without running it, add --set adapt.calibrate=false."
        ) from None


def _open_base(change: Change, tokenizer: Any, trial: Trial) -> _Opened:
    loaded = building.load(change.base.path, to_run=trial.runs_the_model)
    if not trial.runs_the_model:
        return _Opened(loaded.kind, loaded.problems, Scores())
    outputs = checking.outputs_on_kept_tokens(change, loaded, is_base=True)
    return _Opened(loaded.kind, loaded.problems, scoring.scores(loaded, tokenizer, trial.texts), outputs)


def _open_result(change: Change, draft: Path, tokenizer: Any, trial: Trial, *, base: _Opened) -> _Opened:
    _refuse(checking.problems_in_configs(change))
    _refuse(checking.problems_in_files(change, ModelFolder(draft)))
    meant = completing.opened((draft / JSON_FILE).read_bytes())
    _refuse(checking.problems_in_tokenizer(change, tokenizer, meant=meant))

    loaded = building.load(draft, to_run=trial.runs_the_model)
    _refuse(sorted(loaded.problems - base.problems))
    if not trial.runs_the_model:
        return _Opened(loaded.kind, loaded.problems, Scores())
    _refuse(checking.problems_in_a_forward_pass(change, loaded, base_outputs=base.outputs))
    return _Opened(loaded.kind, loaded.problems, scoring.scores(loaded, tokenizer, trial.texts))


def _refuse(problems: Iterable[str]) -> None:
    lines = [f"  - {problem}" for problem in problems]
    if lines:
        raise GateError("\n".join(["Nothing was written, because the result would be broken:", *lines]))


def _harms(result: Scores, base: Scores, trial: Trial) -> list[str]:
    """What gates.no_harm has against the result, in words."""
    if not trial.gates.no_harm:
        return []
    losses = scoring.losses(result, base)
    harms = []
    for text in trial.texts:
        # It is written with `not`, so that a NaN counts as harm.
        if text.is_guarded and text.name in losses and not losses[text.name] <= trial.gates.margin:
            harms.append(scoring.in_words(text.name, result, base))
    return harms


def _renamed_specials(change: Change, tokenizer: Any, base_tokenizer: Any) -> dict[str, str | None]:
    """Each of the base's special tokens that the result lacks, with its stand-in if it has one."""
    renamed = {}
    for old_id, token in base_tokenizer.added_tokens_decoder.items():
        new_id = change.token_map.new_ids.get(old_id)
        stand_in = None if new_id is None else tokenizer.convert_ids_to_tokens(new_id)
        if token.special and stand_in != token.content:
            renamed[token.content] = stand_in
    return renamed


def _adaptation(
    change: Change,
    method: str,
    result: _Opened,
    base: _Opened,
    *,
    ids_changed: list[str],
    renamed: dict[str, str | None],
) -> Adaptation:
    token_map = change.token_map
    losses = scoring.losses(result.scores, base.scores)
    scored_worse = [name for name, loss in losses.items() if not loss <= _NOTICEABLE_LOSS]
    bits_per_byte = {}
    if result.scores.bits_per_byte:
        bits_per_byte = {BASE: base.scores.bits_per_byte, method: result.scores.bits_per_byte}
    return Adaptation(
        kind=result.kind,
        auto_class=change.layout.loading_class,
        added=len(token_map.pieces),
        removed=token_map.base_size - len(token_map.new_ids),
        vocab_size=token_map.size,
        keeps_ids=token_map.keeps_ids,
        method=method,
        renamed_special_tokens=renamed,
        bits_per_byte=bits_per_byte,
        cosine=scoring.cosines(result.scores, base.scores),
        ids_changed=ids_changed,
        scored_worse=scored_worse,
        worse_on=list(dict.fromkeys(scored_worse + ids_changed)),
    )
