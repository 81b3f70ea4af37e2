"""Runs in containers, behind proxies and at a keyboard."""

import os
import shutil
import signal
import sqlite3
import sys
from pathlib import Path

import pytest

from fidelbpe.tasks.runtime import progress
from tests.support import FIDELBPE, background, copy_of_the_package, prose, redone, run, wait_for, web_server, write

_SLOW_TRAINING = """
import sys, time
from fidelbpe.bpe.learn import journal
from fidelbpe.cli import main
def learn_slowly(*arguments, **options):
    print("learning", flush=True)
    time.sleep(300)
journal.learn = learn_slowly
sys.exit(main(sys.argv[1:]))
"""


def interrupt_training(corpus, *flags, env=None):
    """Press Ctrl-C while a task is running that would take five minutes. Returns the log."""
    command = ["train", "--data", corpus, "--vocab-size", 1200, *flags]
    log_file = Path("log")
    with background(sys.executable, "-c", _SLOW_TRAINING, *command, log=log_file, env=env) as process:
        wait_for(lambda: "learning" in log_file.read_text() or process.poll() is not None)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait(timeout=30) == 128 + signal.SIGINT
    log = log_file.read_text()
    assert "Finished work is kept" in log
    assert "Traceback" not in log
    return log


def test_ctrl_c_does_not_wait_for_the_running_task(train, corpus):
    interrupt_training(corpus, "--no-server")
    resumed = train("--data", corpus)
    assert set(redone(resumed)).isdisjoint(["ingest", "normalize", "dedupe"])


def test_a_temporary_server_ignores_a_proxy_and_the_users_database_and_stops_at_ctrl_c(train, corpus):
    database = Path("mine.db").absolute()
    sqlite3.connect(database).close()
    write("prefect.toml", ["[server.database]", f'connection_url = "sqlite+aiosqlite:///{database}"'])
    proxied_requests = []

    def bad_gateway(request, start_response):
        proxied_requests.append(request)
        start_response("502 .", [])
        return []

    with web_server(bad_gateway) as proxy:
        env = {"HTTP_PROXY": proxy, "http_proxy": proxy, "NO_PROXY": "", "no_proxy": ""}
        env["PREFECT_API_DATABASE_CONNECTION_URL"] = f"sqlite+aiosqlite:///{database}"
        log = interrupt_training(corpus, env=env)
    assert "temporary Prefect server" in log
    assert proxied_requests == []
    assert database.stat().st_size == 0
    resumed = train("--data", corpus)
    assert set(redone(resumed)).isdisjoint(["ingest", "normalize", "dedupe"])


def test_a_server_that_needs_credentials_says_so(corpus):
    def guarded(request, start_response):
        is_open_to_all = request["PATH_INFO"].endswith("/health")
        start_response("200 ." if is_open_to_all else "401 .", [])
        return [b"{}"]

    with web_server(guarded) as address:
        done = run(*FIDELBPE, "train", "--data", corpus, env={"PREFECT_API_URL": f"{address}/api"}, check=False)
    assert done.returncode == 2
    assert "PREFECT_API_AUTH_STRING" in done.stderr
    assert "Traceback" not in done.stderr


def test_training_needs_no_folder_for_compiled_code():
    package, env = copy_of_the_package("copy")
    for cache in list(package.rglob("__pycache__")):
        shutil.rmtree(cache)
    # A file in a folder's place stops root too, which permissions would not.
    for folder in [package, *filter(Path.is_dir, package.rglob("*"))]:
        (folder / "__pycache__").touch()
    env |= dict.fromkeys(("HOME", "XDG_CACHE_HOME"), str(package / "__pycache__"))
    script = """
import logging, fidelbpe
logging.basicConfig(level="INFO")
print(fidelbpe.train(["abab ab"] * 3, vocab_size=262, recipe="gpt2").vocab_size)
"""
    done = run(sys.executable, "-c", script, env=env)
    assert done.stdout == "262\n"
    assert done.stderr.count("Compiling the loops") == 1


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="needs CPU affinity")
def test_the_worker_count_follows_cpu_affinity():
    script = """
import os
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
from fidelbpe.config.settings import Config
from fidelbpe.tasks.runtime import runners
print(runners.worker_count(Config()))
"""
    assert run(sys.executable, "-c", script).stdout == "1\n"


def test_every_progress_bar_completes_and_names_its_stage(train):
    share_done = {}

    def watch(event):
        if isinstance(event, progress.Advanced):
            share_done[event.step] = event.done / event.total

    with progress.watching(watch):
        train("--data", write("a.txt", prose(900)), vocab_size=3000)
    assert set(share_done.values()) == {1}
    assert share_done.keys() >= {"merges for tokenizer", "dedupe-sign", "dedupe-match", "dedupe-judge", "dedupe-split"}
