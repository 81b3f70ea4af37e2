"""The pipeline, defined once. It runs the same under Prefect and with no server."""

import json
import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

from fidelbpe import loading, scripts
from fidelbpe.backends import JSON_FILE, JsonBackend
from fidelbpe.bpe import extension
from fidelbpe.config import Config
from fidelbpe.corpus import listing
from fidelbpe.errors import InputError
from fidelbpe.flows import corpus as corpus_stages
from fidelbpe.flows import learning, releasing
from fidelbpe.flows.corpus import Corpus
from fidelbpe.flows.engines import Engine
from fidelbpe.flows.learning import Entrant
from fidelbpe.flows.run import Run, started
from fidelbpe.jsonfile import Json
from fidelbpe.release import exports
from fidelbpe.release.publishing import Candidate
from fidelbpe.tokenizer import Tokenizer
from fidelbpe.urls import redact

log = logging.getLogger(__name__)
_USED_IN_EXTENDING = {"min_frequency", "temperature", "memory_gb"}


@dataclass(frozen=True)
class Plan:
    """A config whose inputs have been found and whose other tokenizers have loaded."""

    config: Config
    corpus: Corpus
    base: dict[str, bytes]
    rivals: dict[str, Tokenizer]


def plan(config: Config) -> Plan:
    if not config.data and not config.sources:
        data, remark = listing.default_data()
        log.info(remark)
        config = config.model_copy(update={"data": (data,)})
    rivals = {redact(model): loading.from_files(loading.read_files(model), model) for model in config.evaluate.compare}
    return Plan(config, corpus_stages.find(config), _base_files(config), rivals)


def train(
    planned: Plan,
    engine: AbstractContextManager[Engine],
    on_audit: Callable[[list[Json]], None] = lambda _: None,
) -> Json:
    """Run every stage. The result is what `fidelbpe train --json` prints."""
    with engine as execute, started(planned.config, execute) as run:
        corpus = corpus_stages.prepare(run, planned.config, planned.corpus)
        on_audit([source.audit() for source in corpus.sources])
        releases = [releasing.release(run, candidate) for candidate in list(_candidates(run, planned, corpus))]
    others = {found["name"]: found["release"] for found in releases}
    return releases[-1] | {"releases": others, "stages": run.stages}


def _candidates(run: Run, planned: Plan, corpus: Corpus) -> Iterator[Candidate]:
    """One for each language if asked, then the one that learns from every source."""
    config, base = planned.config, run.keep(planned.base) if planned.base else {}
    outsiders = [_outsider(run, name, tokenizer) for name, tokenizer in planned.rivals.items()]
    if config.extend:
        outsiders.insert(0, Entrant(redact(config.extend.base), "base", JSON_FILE, base[JSON_FILE]))
    siblings = []
    for lang in dict.fromkeys(stream.source.lang for stream in corpus.sources if config.per_language):
        own_config = _for_language(config, str(lang))
        own = replace(corpus, sources=[stream for stream in corpus.sources if stream.source.lang == lang])
        entrants = learning.entrants(run, own_config, own.sources, base)
        siblings.append(replace(entrants[0], role="sibling"))
        yield releasing.candidate(run, own_config, own, [*entrants, *outsiders], base)
    first, *rest = learning.entrants(run, config, corpus.sources, base)
    yield releasing.candidate(run, config, corpus, [first, *siblings, *rest, *outsiders], base)


def _for_language(config: Config, lang: str) -> Config:
    publish = config.publish.model_copy(update={"hub": config.publish.hub and f"{config.publish.hub}-{lang}"})
    sources = tuple(source for source in config.sources if source.lang == lang)
    return config.model_copy(
        update={
            "name": f"{config.name}-{lang}",
            "sources": sources,
            "per_language": False,
            "publish": publish,
        }
    )


def _outsider(run: Run, name: str, tokenizer: Tokenizer) -> Entrant:
    filename = tokenizer.backend.filename
    return Entrant(name, "other", filename, run.keep({filename: tokenizer.backend.data})[filename])


def _base_files(config: Config) -> dict[str, bytes]:
    if not config.extend:
        return {}
    name, usual = config.extend.base, Config()
    unused = [key for key in ("recipe", "vocab_size") if getattr(config, key) != getattr(usual, key)]
    unused += [f"train.{key}" for key in config.train.model_dump(exclude_defaults=True, exclude=_USED_IN_EXTENDING)]
    if unused:
        log.warning("An extension follows its base, so these settings have no effect: %s", ", ".join(unused))
    if config.extend.script not in ("auto", extension.ANY_SCRIPT):
        scripts.pattern(config.extend.script)
    companions = (*exports.INHERITED, exports.MODEL_CONFIG)
    files = loading.read_files(name, companions)
    backend = loading.from_files(files, name).backend
    if not isinstance(backend, JsonBackend):
        raise InputError(f"{redact(name)} is a SentencePiece model. Only byte-level BPE can be extended.")
    extension.check_base(json.loads(backend.data), redact(name))
    try:
        json.loads(files.get(exports.MODEL_CONFIG, b"{}"))
    except ValueError as error:
        raise InputError(f"{redact(name)}: {exports.MODEL_CONFIG} is not valid JSON ({error}).") from None
    return {JSON_FILE: backend.data} | {file: data for file, data in files.items() if file in companions}
