"""The commands that run the pipeline: train, extend, adapt, prepare, tokenize and serve."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fidelbpe.bpe import recipes
from fidelbpe.cli import arguments, ethiobbpe, interrupts, summary, terminal
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.corpus import audit
from fidelbpe.corpus.find import sources
from fidelbpe.report import tables
from fidelbpe.server import environment
from fidelbpe.text.markdown import Table

if TYPE_CHECKING:
    from fidelbpe.flows.releasing import Outcome


def train(args: Namespace) -> None:
    with terminal.reporting(with_bars=False):
        if args.config_file:
            ethiobbpe.adopt_config_file(args)
        config = merging.load(args.config, ethiobbpe.overrides(args) | arguments.overrides(args))
    with terminal.reporting(with_bars=not args.no_progress):
        outcome = _run(config, args.config, args.no_server)
        ethiobbpe.finish(args, config, outcome["release"])
    _summarize(outcome, args.json)


def extend(args: Namespace) -> None:
    from fidelbpe.extension import bases

    config = bases.named_after_base(merging.load(args.config, arguments.overrides(args)), "extended")
    with terminal.reporting():
        outcome = _run(config, args.config, args.no_server)
    _summarize(outcome, args.json)


@interrupts.stopping_soon()
def adapt(args: Namespace) -> None:
    config = merging.load(args.config, arguments.overrides(args))
    environment.configure()
    from fidelbpe.flows import adapt as flow
    from fidelbpe.weights import model_card

    with terminal.reporting():
        config = flow.checked(config, args.output)
        assert config.extend
        own = {"base": config.extend.base, "add": config.extend.add, "output": args.output}
        parameters = merging.as_parameters(config, ("data", "name", "out"), args.config) | own
        outcome = _call(flow.adapt_model, parameters, args.no_server, lambda: _plan(config))
    screen, model = terminal.console(stderr=args.json), outcome["model"]
    terminal.show(screen, [tables.brief(outcome["tokenizer"]["metrics"]["tokenizers"])])
    terminal.show(screen, [model_card.figures(model)] if model["bits_per_byte"] else [])
    screen.print()
    terminal.say(
        screen, f"Wrote {outcome['output']}, with {model['added']:,} new tokens ({model['method']}).", "bold green"
    )
    terminal.say(screen, model_card.NEEDS_TRAINING)
    if args.json:
        print(json.dumps(outcome, ensure_ascii=False))


@interrupts.stopping_soon()
def prepare(args: Namespace) -> None:
    config = merging.load(args.config, arguments.overrides(args))
    environment.configure()
    from fidelbpe.flows import prepare as flow

    with terminal.reporting():
        outcome = flow.prepare(config, args.until, args.output, args.rejects)
    screen = terminal.console(stderr=True)
    terminal.show(screen, audit.tables(outcome["corpus"]))
    screen.print()
    terminal.say(screen, f"Wrote {outcome['documents']:,} documents to {outcome['output']}", "bold green")
    if args.json:
        print(json.dumps(outcome, ensure_ascii=False))


@interrupts.stopping_soon()
def tokenize(args: Namespace) -> None:
    config = merging.load(args.config, arguments.overrides(args))
    environment.configure()
    from fidelbpe.flows import tokenize as flow

    parameters = merging.as_parameters(config, ("data", "out"), args.config)
    parameters |= {"model": args.model, "output": args.output, "format": args.format}
    with terminal.reporting():
        outcome = _call(
            flow.tokenize_corpus,
            parameters,
            args.no_server,
            lambda: (flow.checked(args.model, args.output), sources.find(sources.with_data(config))),
        )
    screen = terminal.console(stderr=args.json)
    rows = [(side, f"{found['documents']:,}", f"{found['tokens']:,}") for side, found in outcome["splits"].items()]
    terminal.show(screen, [Table("Token shards", ("Split", "Documents", "Tokens"), rows)])
    screen.print()
    terminal.say(screen, f"Wrote {outcome['output']}.", "bold green")
    if args.json:
        print(json.dumps(outcome, ensure_ascii=False))


def serve(args: Namespace) -> None:
    environment.configure()
    from fidelbpe.server import serving

    if args.config:
        merging.load(args.config, {})
    serving.serve(args.port, {"config": args.config} if args.config else {}, lambda line: print(line, flush=True))


@interrupts.stopping_soon()
def _run(config: Config, config_file: str | None, no_server: bool) -> "Outcome":
    environment.configure()
    from fidelbpe.flows.train import PARAMETERS, train_tokenizer

    recipes.named(config.recipe)
    config = sources.with_data(config)
    parameters = merging.as_parameters(config, PARAMETERS, config_file)
    return _call(train_tokenizer, parameters, no_server, lambda: _plan(config))


def _call(flow: Any, parameters: dict[str, Any], no_server: bool, check: Callable[[], object]) -> Any:
    if no_server:
        return flow.fn(**parameters)
    from fidelbpe.server import starting

    with terminal.silenced():
        check()  # A mistake should not wait for a server to start. The flow will say the rest.
    with starting.for_one_run():
        return flow(**parameters)


def _plan(config: Config) -> None:
    from fidelbpe.release import planning

    planning.plan(config)


def _summarize(outcome: "Outcome", as_json: bool) -> None:
    summary.show(terminal.console(stderr=as_json), outcome)
    if as_json:
        print(json.dumps(outcome, ensure_ascii=False))
