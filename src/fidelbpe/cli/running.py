"""The commands that run the pipeline: train, extend, adapt, trim, prepare, tokenize and serve.

Each resolves its config and makes its plan first, so that a mistake does not wait for a server to start.
With --json, stdout is kept for the JSON, and the summary goes to stderr.
Prefect reads its settings when it is imported, so the flows are imported after `environment.configure`.
The summary's imports are slow too, and come after a temporary server has been launched.
In a checkout, `fidelbpe.flows` and `fidelbpe.tasks` are the folders flows/ and tasks/ beside src/.
"""

import json
import os
from argparse import Namespace
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from logging import LogRecord
from typing import TYPE_CHECKING, Any, TypeVar

from fidelbpe.cli import arguments, ethiobbpe, interrupts, terminal
from fidelbpe.config import merging
from fidelbpe.config.settings import Config
from fidelbpe.errors import InputError
from fidelbpe.server import environment, processes
from fidelbpe.server.processes import ServerProcess
from fidelbpe.storage import packaged
from fidelbpe.storage.versioned import Json
from fidelbpe.tasks.runtime import progress

if TYPE_CHECKING:
    from fidelbpe.flows.publish import Outcome

T = TypeVar("T")


def train(args: Namespace) -> None:
    with terminal.reporting(with_bars=False):
        # `train` also takes the flags of EthioBBPE, such as --config_file. Ours win over them.
        if args.config_file:
            ethiobbpe.adopt_config_file(args)
        overrides = ethiobbpe.overrides(args) | arguments.overrides(args)
    config = _load_config(args.config, overrides)
    with terminal.reporting(with_bars=not args.no_progress):
        outcome = _train(config, args)
        # What EthioBBPE's flags ask for afterwards, such as a copy in --model_save_dir.
        ethiobbpe.finish(args, config, outcome.publication.folder)
    _show_training(outcome, args)


def extend(args: Namespace) -> None:
    from fidelbpe.extension import bases

    config = _load_config(args.config, arguments.overrides(args))
    config = bases.named_after_base(config, "extended")
    with terminal.reporting():
        outcome = _train(config, args)
    _show_training(outcome, args)


def _show_training(outcome: "Outcome", args: Namespace) -> None:
    from fidelbpe.cli import summary

    summary.show_training(terminal.console(stderr=args.json), outcome)
    if args.json:
        _print_json(outcome.to_json())


@interrupts.stopping_soon()
def _train(config: Config, args: Namespace) -> "Outcome":
    with _getting_ready(args) as start:
        from fidelbpe.cli import warming
        from fidelbpe.flows.train import train_as_planned, train_tokenizer
        from fidelbpe.plan import make_plan

        with start.planning():
            plan = make_plan(config, config_file=args.config)
        if "save_config" in args:  # Only `train` has EthioBBPE's flags.
            ethiobbpe.check_outputs(args, plan)
        if args.no_server:
            return train_as_planned(plan)
        parameters = _parameters(plan.config, named=("data", "name", "out", "vocab_size", "recipe"))
        if start.temporary_server:
            warming.load_compiled_code()  # The server is not ready yet.
        return start.on_a_server(lambda: train_as_planned(plan), recorded_as=train_tokenizer, parameters=parameters)


@interrupts.stopping_soon()
def adapt(args: Namespace) -> None:
    if (args.add is None) == (args.to is None):
        raise InputError("Give either --add, the number of tokens to add, or --to, the tokenizer to follow.")
    extending = {} if args.to else {"extend.base": args.base, "extend.add": args.add}
    config = _load_config(args.config, arguments.overrides(args) | extending)
    with terminal.reporting(), _getting_ready(args) as start:
        from fidelbpe.cli import summary
        from fidelbpe.flows.adapt import adapt_as_planned, adapt_model, plan_adapting

        with start.planning():
            plan = plan_adapting(config, config_file=args.config, base=args.base, to=args.to, output=args.output)
        if args.no_server:
            adapted = adapt_as_planned(plan)
        else:
            parameters = _parameters(plan.config, named=("data", "name", "out"))
            parameters |= {"base": args.base, "add": args.add, "to": args.to, "output": args.output}
            adapted = start.on_a_server(lambda: adapt_as_planned(plan), recorded_as=adapt_model, parameters=parameters)
    summary.show_adapting(terminal.console(stderr=args.json), adapted)
    if args.json:
        _print_json(adapted.to_json())


@interrupts.stopping_soon()
def trim(args: Namespace) -> None:
    config = _load_config(args.config, arguments.overrides(args))
    with terminal.reporting(), _getting_ready(args) as start:
        from fidelbpe.cli import summary
        from fidelbpe.flows.trim import plan_trimming, trim_as_planned, trim_model

        with start.planning():
            plan = plan_trimming(config, config_file=args.config, base=args.base, output=args.output)
        if args.no_server:
            trimmed = trim_as_planned(plan)
        else:
            parameters = _parameters(plan.config, named=("data", "out")) | {"base": args.base, "output": args.output}
            trimmed = start.on_a_server(lambda: trim_as_planned(plan), recorded_as=trim_model, parameters=parameters)
    summary.show_model(terminal.console(stderr=args.json), trimmed.model, output=trimmed.output)
    if args.json:
        _print_json(asdict(trimmed))


@interrupts.stopping_soon()
def prepare(args: Namespace) -> None:
    config = _load_config(args.config, arguments.overrides(args))
    environment.configure()
    from fidelbpe.cli import summary
    from fidelbpe.flows.prepare import prepare_to_file

    with terminal.reporting():
        prepared = prepare_to_file(
            config, config_file=args.config, until=args.until, output=args.output, rejects=args.rejects
        )
    summary.show_preparing(terminal.console(stderr=True), prepared)
    if args.json:
        _print_json(asdict(prepared))


@interrupts.stopping_soon()
def tokenize(args: Namespace) -> None:
    config = _load_config(args.config, arguments.overrides(args))
    with terminal.reporting(), _getting_ready(args) as start:
        from fidelbpe.cli import summary
        from fidelbpe.flows.tokenize import plan_tokenizing, tokenize_as_planned, tokenize_corpus

        with start.planning():
            plan = plan_tokenizing(
                config, config_file=args.config, model=args.model, output=args.output, file_format=args.format
            )
        if args.no_server:
            written = tokenize_as_planned(plan)
        else:
            parameters = _parameters(plan.config, named=("data", "out"))
            parameters |= {"model": args.model, "output": args.output, "format": args.format}
            written = start.on_a_server(
                lambda: tokenize_as_planned(plan), recorded_as=tokenize_corpus, parameters=parameters
            )
    summary.show_tokenizing(terminal.console(stderr=args.json), written)
    if args.json:
        _print_json(asdict(written))


def serve(args: Namespace) -> None:
    environment.configure()
    from fidelbpe.server import serving

    config_file = args.config
    if config_file:
        with terminal.reporting(with_bars=False):
            # Settled now, or a `configs` folder that is made later would hide the package's copy from the weekly run.
            config_file = packaged.or_example(config_file)
            # It is loaded only so that a mistake in it shows now, and not in the weekly run.
            merging.load(config_file, {})
    serving.serve(args.port, config_file, say=_print_at_once)


def _load_config(config_file: str | None, overrides: Mapping[str, Any]) -> Config:
    """Reading a config can log too, such as that it is the package's copy."""
    with terminal.reporting(with_bars=False):
        return merging.load(config_file, overrides)


def _print_at_once(line: str) -> None:
    print(line, flush=True)


def _parameters(config: Config, *, named: Sequence[str]) -> Json:
    """The config as a flow's parameters. The `named` keys have one each, and the rest go in `settings`."""
    from fidelbpe.release import repeating

    return repeating.parameters_for(config, named=named)


@dataclass
class _Start:
    """What a command has under way before its flow run begins."""

    temporary_server: ServerProcess | None
    planning_log: list[LogRecord] = field(default_factory=list)

    @contextmanager
    def planning(self) -> Iterator[None]:
        """What is logged inside this opens the run's log."""
        with progress.remembering() as self.planning_log:
            yield

    def on_a_server(self, work: Callable[[], T], *, recorded_as: Any, parameters: Json) -> T:
        """Do the work in this process. The server shows it as a run of the flow `recorded_as` with `parameters`."""
        from fidelbpe.flows import ui
        from fidelbpe.server import connecting

        with connecting.for_one_run(self.temporary_server):
            return ui.record_as_run(work, deployed=recorded_as, parameters=parameters, planning_log=self.planning_log)


@contextmanager
def _getting_ready(args: Namespace) -> Iterator[_Start]:
    """A temporary server takes as long to start as our imports and the plan do, so it is launched before them."""
    environment.configure()
    if args.no_server or os.environ.get("PREFECT_API_URL"):
        yield _Start(temporary_server=None)
        return
    with processes.temporary() as server:
        yield _Start(temporary_server=server)


def _print_json(document: Json) -> None:
    print(json.dumps(document, ensure_ascii=False))
