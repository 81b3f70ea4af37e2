import json
import os
import random
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, make_server

import fidelbpe

ROOT = Path(__file__).parent.parent
CASES = ROOT / "tests/cases"
SAMPLE = ROOT / "data/sample"
# A store and its corpus, as fidelbpe 0.1.0 wrote them.
FORMAT_1 = ROOT / "tests/formats/1"
# Where the releases of a run with the default `out` and `name` are.
HOME = "artifacts/releases/tokenizer"
STAGES = ["ingest", "normalize", "dedupe", "count", "train", "evaluate", "compress", "publish"]
BIN = Path(sys.executable).parent
FIDELBPE = [sys.executable, "-m", "fidelbpe"]
BYTE_LEVEL = ["balanced", "phrase", "word", "gpt2"]
RUSSIAN = ["Сегодня утром шёл дождь.", "Это слово знают все.", "Мы купили кофе и чай."]
MARATHI = ["आज सकाळी पाऊस पडला.", "मुले शाळेत पुस्तके वाचत आहेत.", "वार्\u200dयाने दार उघडले."]


def cases(name):
    return read_jsonl(CASES / "text" / name)


def sample(lang="amh"):
    return (SAMPLE / f"{lang}.txt").read_text("utf-8").splitlines()


def prose(count, seed=0, lang="amh"):
    """Distinct lines, each of a few runs of words from the sample."""
    chance = random.Random(seed)
    words = " ".join(sample(lang)).split()

    def line():
        chosen = []
        for _ in range(6):
            start = chance.randrange(len(words))
            chosen += words[start : start + chance.randint(1, 3)]
        return " ".join(chosen)

    return [line() for _ in range(count)]


def made_up_word(chance, length):
    return "".join(chance.choices("ሀለመረሰቀበተነከወዘየደገጠፈ", k=length))


def unrelated_words_and(town, *, seed=0):
    """Lines of random words that end in a town's two-word name, which is thus the only real phrase in them."""
    chance = random.Random(seed)
    words = [f" {first}{second}" for first in "bcdfg" for second in "aeiou"]
    return ["".join(chance.choices(words, k=40)) + f" {town}" for _ in range(1500)]


def write(path, lines):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines), "utf-8")
    return path


def write_jsonl(path, records):
    return write(path, (json.dumps(record, ensure_ascii=False) for record in records))


def lose(*paths):
    """Delete these files and folders."""
    for path in map(Path, paths):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def read_json(path):
    return json.loads(Path(path).read_bytes())


def read_jsonl(path):
    return [json.loads(line) for line in Path(path).read_text("utf-8").split("\n") if line]


def model_of(outcome):
    """The tokenizer.json of a run's release."""
    return Path(outcome["release"], "tokenizer.json").read_bytes()


def model_at(place):
    """The tokenizer.json that someone gets who loads from there."""
    return fidelbpe.load(place).backend.data


def redone(outcome):
    """The stages of a run that were not wholly cached."""
    return [stage for stage, account in outcome["stages"].items() if not account["cached"]]


def run(*command, env=None, check=True, **options):
    done = subprocess.run(
        list(map(str, command)),
        env={**os.environ, **(env or {})},
        capture_output=True,
        encoding="utf-8",
        timeout=400,
        **options,
    )
    assert not check or done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_for(condition, seconds=180, pause=0.1):
    deadline = time.monotonic() + seconds
    while True:
        result = condition()
        if result:
            return result
        assert time.monotonic() < deadline, "timed out"
        time.sleep(pause)


@contextmanager
def background(*command, log, env=None, cwd=None):
    with open(log, "wb") as output:
        process = subprocess.Popen(
            list(map(str, command)),
            env={**os.environ, **(env or {})},
            cwd=cwd,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


_DYING_RUN = """
import os, re, signal, sys
from fidelbpe import storage
from fidelbpe.cli import main
operation, pattern, *command = sys.argv[1:]
do = getattr(storage, operation)
def do_or_die(location, *arguments, **options):
    if re.search(pattern, location):
        os.kill(os.getpid(), signal.SIGKILL)
    do(location, *arguments, **options)
setattr(storage, operation, do_or_die)
main(command)
"""


def run_until_write(pattern, *arguments, operation="write"):
    """Run a real command, and SIGKILL it if it is about to write to (or move) a location that matches."""
    return run(sys.executable, "-c", _DYING_RUN, operation, pattern, *arguments, check=False)


def kill_at_write(pattern, *arguments, operation="write"):
    done = run_until_write(pattern, *arguments, operation=operation)
    assert done.returncode == -signal.SIGKILL, done.stderr


def copy_of_the_package(folder):
    """An environment whose `fidelbpe` is a copy that a test may change, with the compiled code kept."""
    package = Path(folder, "fidelbpe").absolute()
    for source, target in (("src/fidelbpe", ""), ("flows", "flows"), ("tasks", "tasks")):
        shutil.copytree(ROOT / source, package / target)
    return package, {"PYTHONPATH": str(package.parent)}


@contextmanager
def web_server(application):
    """A WSGI application on loopback. Yields its address."""
    with make_server("127.0.0.1", 0, application, handler_class=_Quiet) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


def files_in(folder):
    """The bytes of each file that is directly in it, by name."""
    return {path.name: path.read_bytes() for path in Path(folder).iterdir() if path.is_file()}


def everything_in(folder):
    """The bytes of all the files under it, in which to look for what must not be there."""
    content = b"".join(path.read_bytes() for path in Path(folder).rglob("*") if path.is_file())
    assert content, f"There is nothing in {folder} to search."
    return content
