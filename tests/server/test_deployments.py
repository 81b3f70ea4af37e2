"""A real `fidelbpe serve`, and on its server a real worker for prefect.yaml.

Starting a server is slow, so every test that needs one is in this file and shares it.
"""

import base64
import json
import pickle
import re
import shutil
import signal
import sys
import urllib.error
import urllib.request
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from distributed import Client
from prefect.settings import PREFECT_API_URL, temporary_settings

import fidelbpe
from fidelbpe import storage
from fidelbpe.release import catalog
from fidelbpe.server import environment
from fidelbpe.server.automation import register_automation
from tests import needs
from tests.server.served import Server, eventually
from tests.support import (
    BIN,
    FIDELBPE,
    ROOT,
    STAGES,
    background,
    free_port,
    is_listening,
    kill_at_write,
    model_of,
    prose,
    read_jsonl,
    redone,
    run,
    wait_for,
    write,
)

pytestmark = pytest.mark.filterwarnings("ignore")
MANUAL = "train-tokenizer/manual"
WEEKLY = "train-tokenizer/weekly"
TRIM = "trim-model/manual"
DEPLOYMENTS = (MANUAL, WEEKLY, TRIM, "adapt-model/manual", "tokenize-corpus/manual")


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("served"))
    write(server.folder / "data/a.txt", prose(300))
    try:
        server.start()
        server.as_first_registered = {name: server.deployment(name) for name in DEPLOYMENTS}
        yield server
    finally:
        server.stop()


def state_names(tasks):
    return {task["state_name"] for task in tasks}


def test_serve_registers_the_deployments_and_the_automation(server):
    parameters = server.deployment(MANUAL)["parameter_openapi_schema"]["properties"]
    assert list(parameters) == ["config", "data", "name", "out", "vocab_size", "recipe", "settings"]
    assert all(parameter["description"] for parameter in parameters.values())

    weekly = server.deployment(WEEKLY)
    assert weekly["schedules"][0]["schedule"]["timezone"]
    assert weekly["global_concurrency_limit"]["limit"] == 1

    automation = server.automation()
    assert automation["actions"][0]["state"] == "CRASHED"
    assert automation["trigger"]["within"] == 90


def test_a_deployment_with_no_data_says_why_once_and_keeps_its_typed_name(server):
    flow_run = server.run_deployment(MANUAL, {"data": ["nowhere"]}, run_name="my-run-2")
    assert flow_run["state_type"] == "FAILED"
    assert flow_run["name"] == "my-run-2"
    log = server.log_of(flow_run)
    assert "Traceback" not in log
    assert "Traceback" not in server.log.read_text()
    assert log.count("There is no file or folder nowhere") == 1
    assert "Its report is http" not in log


def release_shown(server, flow_run):
    return server.artifacts_of(flow_run)["tokenizer-release"]


def test_each_outcome_is_worded_as_what_it_is(server, corpus, tmp_path):
    store = str(tmp_path / "store")
    parameters = {"data": [str(corpus)], "out": store, "vocab_size": 1500}

    published = server.run_deployment(MANUAL, parameters)
    log = server.log_of(published)
    assert re.search(r"Published tokenizer v1-\w+ \(1,500 tokens\)", log)
    assert re.findall(r"Stage (\w+) took \d+\.\d s", log) == STAGES
    assert log.count("Finished in state") == 1
    assert release_shown(server, published)["description"].startswith("Published as v1-")
    stages_shown = server.artifacts_of(published)["tokenizer-stages"]["data"]
    assert re.findall(r"\| (\w+) \| [\d.]+ s \|", stages_shown) == STAGES

    unchanged = server.run_deployment(MANUAL, parameters)
    log = server.log_of(unchanged)
    assert "Nothing new to publish" in log
    assert "Published" not in log
    assert re.findall(r"Stage (\w+) was cached", log) == STAGES
    assert release_shown(server, unchanged)["description"].startswith("Nothing changed")

    held = server.run_deployment(MANUAL, parameters | {"vocab_size": 1510, "settings": ["gates.min_gain=0.5"]})
    log = server.log_of(held)
    assert "Held, and not published" in log
    assert "Published" not in log
    for kind in ("release", "metrics", "chart"):
        description = server.artifacts_of(held)[f"tokenizer-{kind}"]["description"]
        assert description.startswith("Held, not published: 1,510 tokens")
        assert "v1-" not in description
    assert "Open the report of the release that stays" in release_shown(server, held)["data"]

    refused = server.run_deployment(MANUAL, parameters | {"vocab_size": 500}, run_name="my-run-2")
    assert refused["state_type"] == "FAILED"
    log = server.log_of(refused)
    assert log.count("A gate failed") == 1
    assert "Its report is http" in log
    assert "Traceback" not in log
    assert re.findall(r"Stage (\w+) ", log) == STAGES[:-1]
    shown = release_shown(server, refused)
    assert shown["description"].startswith("Refused, not published")
    failed_task = server.failed_tasks_of(refused)[0]
    for place in (log, shown["data"], refused["state"]["message"], failed_task["state"]["message"]):
        assert "add `gates.regression=false` to `settings`" in place
        assert "from 1,500 tokens to 500" in place
        assert not re.search(r"--[a-z]", place)  # A deployment has no flags to set.


def test_a_refused_repeat_names_a_config_with_which_its_advice_can_be_followed(server, train, corpus, tmp_path):
    store = str(tmp_path / "artifacts")
    train("--data", corpus, gates__keep_ids=True)
    write(corpus / "c.txt", prose(300, lang="eng"))
    refused = server.run_deployment(MANUAL, {"out": store})
    [config] = re.findall(r"give it this config: (\S+)", refused["state"]["message"])
    assert "give it this config" in release_shown(server, refused)["data"]

    grown = train(config, train__grow=100)
    assert grown["published"]
    assert grown["metrics"]["previous"]["same_ids"]
    assert any("keeps its meaning" in gate for gate in grown["metrics"]["gates_passed"])


def test_each_language_gets_its_figures_and_its_report(server, tmp_path):
    sources = []
    for lang in ("amh", "eng"):
        path = write(tmp_path / f"{lang}.txt", prose(200, lang=lang))
        sources.append({"path": str(path), "lang": lang})
    settings = [f"sources={json.dumps(sources)}", "per_language=true", "evaluate.baseline=false"]
    flow_run = server.run_deployment(MANUAL, {"name": "two", "vocab_size": 800, "out": "two", "settings": settings})
    log = server.log_of(flow_run)
    artifacts = server.artifacts_of(flow_run)
    for name in ("two-amh", "two-eng", "two"):
        assert f"Published {name} v1-" in log
        assert "Chars/token" in artifacts[f"{name}-metrics"]["data"]
        assert re.search(rf"\(http://\S+/{name}/v1-\w+/report.html\)", artifacts[f"{name}-release"]["data"])


def test_a_run_links_to_its_report_and_nothing_else_is_served(server):
    flow_run = server.run_deployment(MANUAL, {"name": "አማርኛ", "vocab_size": 900, "out": "linked"})

    [link] = re.findall(r"Its report is (http://127\.0\.0\.1:\S+)", server.log_of(flow_run))
    with urllib.request.urlopen(link) as page:
        assert "tokenizer report" in page.read().decode()
    for other_file in ("tokenizer.json", "../latest.json"):
        with pytest.raises(urllib.error.HTTPError, match="404"):
            urllib.request.urlopen(link.replace("report.html", other_file))

    [release] = [artifact for key, artifact in server.artifacts_of(flow_run).items() if key.endswith("-release")]
    assert link in release["data"]
    assert release["key"].startswith("amar")
    assert "900 tokens" in release["description"]


def test_a_commands_parameters_repeat_it_and_every_task_is_in_the_graph(server, corpus, tmp_path):
    options = ["--set", "train.digits=single", "--set", f"publish.to={tmp_path}/copy", "--out", tmp_path / "store"]
    options += ["--set", "train.byte_fallback=true"]
    run(*FIDELBPE, "train", "--data", corpus, "--vocab-size", 900, *options, env=server.env)

    by_command = server.last_run()
    assert by_command["name"].startswith("tokenizer 20")
    # The command warned of this while it made its plan, before there was a run.
    assert "does not use train.byte_fallback" in server.log_of(by_command)
    tasks = server.tasks_of(by_command, last_task="upload")
    without_upstream = [task for task in tasks if not any(task["task_inputs"].values())]
    assert {task["name"].split()[0] for task in without_upstream} == {"ingest"}

    by_deployment = server.run_deployment(MANUAL, by_command["parameters"])
    assert state_names(server.tasks_of(by_deployment)) == {"Cached"}


def test_the_tokenize_deployment_writes_the_ids_of_the_prepared_text(server, cli, corpus, tmp_path):
    parameters = {"model": "amharic", "data": [str(corpus)], "output": str(tmp_path / "shards")}
    flow_run = server.run_deployment("tokenize-corpus/manual", parameters)
    assert flow_run["state_type"] == "COMPLETED", flow_run["state"]["message"]

    cli("prepare", "--data", corpus, "--output", "prepared.jsonl")
    documents = read_jsonl("prepared.jsonl")
    tokenizer = fidelbpe.load("amharic")
    for split in ("train", "heldout"):
        texts = [document["text"] for document in documents if document["split"] == split]
        shards = pl.read_parquet(f"shards/{split}-*.parquet")
        assert texts
        assert shards["input_ids"].to_list() == tokenizer.encode_batch(texts, eos=True)

    artifacts = server.artifacts_of(flow_run)
    assert set(artifacts) == {f"tokenize-amharic-{kind}" for kind in ("audit", "stages", "shards")}
    held_out_ids = pl.read_parquet("shards/heldout-*.parquet")["input_ids"]
    held_out_tokens = held_out_ids.list.len().sum()
    shown = artifacts["tokenize-amharic-shards"]["data"]
    assert f"{held_out_tokens:,} held-out ones to {tmp_path}/shards" in shown


def save_tiny_english_model(folder):
    import transformers

    tokenizer = fidelbpe.train(prose(200, lang="eng"), vocab_size=400, recipe="gpt2")
    tokenizer.save(folder)
    config = transformers.LlamaConfig(
        vocab_size=tokenizer.vocab_size,
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        bos_token_id=tokenizer.bos_id,
        eos_token_id=tokenizer.eos_id,
    )
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


@needs.torch
def test_the_adapt_deployment_writes_a_model_with_rows_for_the_new_tokens(server, tmp_path):
    from transformers import AutoModelForCausalLM, AutoTokenizer

    save_tiny_english_model("base")
    parameters = {
        "base": str(tmp_path / "base"),
        "add": 200,
        "output": str(tmp_path / "adapted"),
        "settings": ["adapt.calibrate=false"],  # It would take longer than all the rest.
    }
    flow_run = server.run_deployment("adapt-model/manual", parameters)
    assert flow_run["state_type"] == "COMPLETED", flow_run["state"]["message"]

    assert {"adapt-base-model", "adapt-base-stages", "base-adapted-release"} <= set(server.artifacts_of(flow_run))

    old_tokenizer = AutoTokenizer.from_pretrained("base")
    new_tokenizer = AutoTokenizer.from_pretrained("adapted")
    [amharic] = prose(1, seed=5)
    assert len(new_tokenizer) == len(old_tokenizer) + 200
    assert len(new_tokenizer.encode(amharic)) < len(old_tokenizer.encode(amharic)) / 2

    old_rows = AutoModelForCausalLM.from_pretrained("base").get_input_embeddings().weight
    new_rows = AutoModelForCausalLM.from_pretrained("adapted").get_input_embeddings().weight
    assert len(new_rows) >= len(new_tokenizer)
    assert new_rows[: len(old_rows)].equal(old_rows)


@needs.torch
def test_the_trim_deployment_writes_a_smaller_model(server, tmp_path):
    save_tiny_english_model("base")
    data = write(tmp_path / "english.txt", prose(3, lang="eng"))
    parameters = {"base": str(tmp_path / "base"), "data": [str(data)], "output": str(tmp_path / "trimmed")}
    flow_run = server.run_deployment("trim-model/manual", parameters)
    assert flow_run["state_type"] == "COMPLETED", flow_run["state"]["message"]
    assert flow_run["name"].startswith("base-trimmed")
    assert set(server.artifacts_of(flow_run)) == {f"trim-base-{kind}" for kind in ("audit", "stages", "model")}
    assert f"Wrote {tmp_path}/trimmed" in server.log_of(flow_run)
    assert fidelbpe.load("trimmed").vocab_size < fidelbpe.load("base").vocab_size


def test_bad_input_fails_the_run_at_once(server):
    write("a.jsonl", ["{oops"] * 20)
    command = run(*FIDELBPE, "train", "--data", "a.jsonl", env=server.env, check=False)
    assert command.returncode == 2
    assert "Traceback" not in command.stderr

    flow_run = server.last_run()
    assert flow_run["state_type"] == "FAILED"

    [failed_task] = server.failed_tasks_of(flow_run)
    assert failed_task["run_count"] == 1


@pytest.fixture
def with_impatient_automation(server):
    """It allows 15 seconds of silence. That is less than the time between heartbeats, so runs must be short."""
    environment.bypass_proxy(server.api_url)
    with temporary_settings({PREFECT_API_URL: server.api_url}):
        register_automation(silence=timedelta(seconds=15))
        assert server.automation()["trigger"]["within"] == 15
        yield
        register_automation()


@pytest.mark.usefixtures("with_impatient_automation")
def test_a_run_that_falls_silent_is_marked_crashed_and_one_that_completes_is_not(server, cli, monkeypatch):
    write("a.txt", prose(50))
    fidelbpe.train(prose(50), vocab_size=400).save("model")
    command = ("tokenize", "model", "--data", "a.txt")
    cli(*command, "--output", "warm-up", "--no-server")  # With its checkpoints there, the next run is short.

    monkeypatch.setenv("PREFECT_API_URL", server.api_url)
    run(*FIDELBPE, *command, "--output", "whole")
    completed_run = server.last_run()
    kill_at_write("cut-short.*/train-", *command, "--output", "cut-short")
    killed_run = server.once_ended(server.last_run())

    assert killed_run["state_type"] == "CRASHED"
    assert killed_run["state"]["message"] == "The run stopped sending heartbeats."
    eventually(lambda: killed_run["id"] in server.runs_that_tripped_the_automation())

    # The completed run has been silent for even longer.
    assert completed_run["id"] not in server.runs_that_tripped_the_automation()
    assert server.once_ended(completed_run)["state_type"] == "COMPLETED"


def test_dask_survives_a_killed_worker_and_shares_only_the_store_on_s3(server, train, corpus, bucket):
    port = free_port()
    address = f"tcp://127.0.0.1:{port}"
    dask = [sys.executable, "-m", "dask"]
    on_loopback = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    worker = [*dask, "worker", address, *on_loopback, "--no-nanny", "--nthreads", 1]

    # /proc/self/cwd is another folder for each process, as a temporary folder is on each machine.
    private_folder = "/proc/self/cwd/private"
    env = server.env | {"TMPDIR": private_folder, "PREFECT_LOCAL_STORAGE_PATH": private_folder}
    Path("private").mkdir()
    write("worker/private", ["not a folder"])

    options = ["--data", corpus, "--vocab-size", 1200, "--out", bucket, "--set", "shard_mb=0.03"]
    on_dask = ["--set", "runner=dask", "--set", f"scheduler={address}"]
    log = Path("run.log")
    with (
        background(*dask, "scheduler", *on_loopback, "--port", port, log="scheduler.log"),
        background(*worker, "--name", "doomed", log="doomed.log", cwd="worker") as doomed,
        background(*worker, log="other.log", cwd="worker"),
    ):
        wait_for(lambda: is_listening(port))
        with Client(address) as client:
            client.wait_for_workers(2)
            workers = client.scheduler_info()["workers"]
            [doomed_address] = [at for at, details in workers.items() if details["name"] == "doomed"]
            with background(*FIDELBPE, "train", *options, *on_dask, log=log, env=env) as command:
                # The worker dies in the middle of the run, and with a task in hand.
                wait_for(lambda: "normalize: " in log.read_text() or command.poll())
                wait_for(lambda: client.processing()[doomed_address] or command.poll(), pause=0.02)
                doomed.send_signal(signal.SIGKILL)
                assert command.wait(300) == 0, log.read_text()
        again = run(*FIDELBPE, "train", *options, *on_dask, "--json", env=env)

    outcome = json.loads(again.stdout)
    assert redone(outcome) == []
    without_dask = train("--data", corpus)
    assert storage.read(f"{outcome['release']}/tokenizer.json") == model_of(without_dask)


class Trap:
    """Unpickling it makes the file `sprung`."""

    def __reduce__(self):
        return Path.touch, (Path("sprung").absolute(),)


def pickled_result(key):
    """A task's result as Prefect would store it, with the trap for its value."""
    payload = base64.encodebytes(pickle.dumps(Trap())).decode()
    metadata = {"storage_key": key, "serializer": {"type": "pickle"}}
    return json.dumps({"metadata": metadata, "result": payload})


def test_a_planted_pickle_is_never_loaded(server, train, corpus, tmp_path):
    expected_model = model_of(train("--data", corpus))
    prefects_results = tmp_path / "results"
    for checkpoint in Path("artifacts/checkpoints").iterdir():
        write(prefects_results / checkpoint.name, [pickled_result(checkpoint.name)])
    counts = list(Path("artifacts/checkpoints").glob("count-*"))
    assert counts
    for checkpoint in counts:
        write(checkpoint / "manifest.json", [pickled_result(checkpoint.name)])

    env = server.env | {"PREFECT_LOCAL_STORAGE_PATH": str(prefects_results)}
    command = run(*FIDELBPE, "train", "--data", corpus, "--vocab-size", 1200, "--json", env=env)
    assert not Path("sprung").exists()
    assert model_of(json.loads(command.stdout)) == expected_model


def a_run_in_its_first_task(server):
    """The server is told of a run and a task as if they had begun, since a real task would end too soon."""
    running = {"type": "RUNNING"}
    flow_run = server.call("POST", f"{server.deployment_path(MANUAL)}/create_flow_run", {"state": running})
    task = {"flow_run_id": flow_run["id"], "task_key": "ingest", "dynamic_key": "0", "state": running}
    server.call("POST", "/task_runs/", task)
    return flow_run


def test_after_a_restart_the_schedule_fires_with_what_was_set_and_repeats_the_latest_settings(server, train, corpus):
    store = server.folder / "artifacts"
    by_hand = train("--data", corpus, out=str(store), vocab_size=1500, name="mine", train__digits="single")
    write(corpus / "c.txt", prose(300, seed=3))

    weekly_path = server.deployment_path(WEEKLY)
    server.call("PATCH", weekly_path, {"parameters": {"name": "mine"}})
    server.call("PATCH", server.deployment_path(MANUAL), {"parameters": {"vocab_size": 900}})
    [added] = server.call("POST", f"{weekly_path}/schedules", [{"schedule": {"interval": 10}, "active": False}])
    trigger = server.automation()["trigger"]
    chosen = {"description": "Ours.", "tags": ["nightly"], "job_variables": {"env": {"A": "1"}}}
    server.call("PATCH", server.deployment_path(TRIM), chosen | {"concurrency_limit": 3})
    server.call("PATCH", weekly_path, {"concurrency_limit": 2})
    stopped_run = a_run_in_its_first_task(server)

    server.stop()
    config_file = write(server.folder / "once.yaml", ["name: once"])
    server.start("--config", config_file)
    assert server.deployment(WEEKLY)["parameters"] == {"name": "mine", "config": str(config_file)}
    assert server.once_ended(stopped_run)["state_type"] in ("CRASHED", "CANCELLED")
    assert state_names(server.tasks_so_far(stopped_run)) == {"Crashed"}

    server.stop()
    server.start()
    trim = server.deployment(TRIM)
    assert {key: trim[key] for key in chosen} == chosen
    assert trim["global_concurrency_limit"]["limit"] == 3

    weekly = server.deployment(WEEKLY)
    assert weekly["global_concurrency_limit"]["limit"] == 2
    assert weekly["parameters"] == {"name": "mine"}
    assert server.deployment(MANUAL)["parameters"] == {"vocab_size": 900}
    assert len(weekly["schedules"]) == 2
    [kept] = [entry for entry in weekly["schedules"] if "interval" in entry["schedule"]]
    assert kept["schedule"] == added["schedule"]
    # Under a new id, the trigger would have forgotten the runs that it was watching.
    assert server.automation()["trigger"]["id"] == trigger["id"]

    schedule_path = f"{weekly_path}/schedules/{kept['id']}"
    server.call("PATCH", schedule_path, {"active": True})
    scheduled_runs = eventually(lambda: server.started_runs_of(WEEKLY))
    server.call("DELETE", schedule_path)  # One run is enough.
    flow_run = server.once_ended(scheduled_runs[0])
    assert flow_run["state_type"] == "COMPLETED"
    assert flow_run["auto_scheduled"]

    latest = fidelbpe.load(store / "releases/mine")
    assert latest.backend.data != model_of(by_hand)
    assert latest.vocab_size == 1500
    assert len(latest.encode("2016")) == 4  # As train.digits=single asked.


def essentials(deployment):
    """What `fidelbpe serve` and prefect.yaml must agree on."""
    return {
        "description": deployment["description"],
        "entrypoint": deployment["entrypoint"],
        "schedules": [entry["schedule"] for entry in deployment["schedules"]],
        "is_limited": bool(deployment["global_concurrency_limit"]),
    }


# This test stays last, since it takes the deployments away from `fidelbpe serve` and gives them to a work pool.
def test_a_worker_runs_prefect_yaml_to_a_release(server):
    as_served = [essentials(server.as_first_registered[name]) for name in DEPLOYMENTS]
    server.call("DELETE", server.deployment_path(TRIM))  # An earlier test has changed it.
    shutil.copy(ROOT / "prefect.yaml", server.folder)
    server.prefect("work-pool", "create", "fidelbpe", "--type", "process")
    server.prefect("deploy", "--all")
    assert [essentials(server.deployment(name)) for name in DEPLOYMENTS] == as_served
    assert server.deployment(MANUAL)["work_pool_name"] == "fidelbpe"

    with background(BIN / "prefect", "worker", "start", "--pool", "fidelbpe", env=server.env, log="worker.log"):
        watching = ("--watch", "--watch-interval", 1)
        server.prefect("deployment", "run", MANUAL, *watching, "-p", "out=store", "-p", "vocab_size=900")
        flow_run = server.last_run()
        assert state_names(server.tasks_of(flow_run)) == {"Completed"}

    assert flow_run["work_pool_name"] == "fidelbpe"
    assert len(catalog.versions(str(server.folder / "store/releases/tokenizer"))) == 1
    assert "ingest a.txt" in {task["name"] for task in server.tasks_of(flow_run)}
    artifact_keys = {f"tokenizer-{kind}" for kind in ("audit", "metrics", "chart", "release")}
    assert artifact_keys <= set(server.artifacts_of(flow_run))
