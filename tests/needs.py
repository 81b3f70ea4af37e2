"""Marks for tests that need more than `make test` installs. `make test-tools` installs the rest."""

import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

STOCK = Path(sys.prefix, "stock")


def _needs(name, is_there):
    return pytest.mark.skipif(not is_there and not os.environ.get("SKIP_NOTHING"), reason=f"needs {name}")


chromium = _needs("Chromium", shutil.which("chromium"))
torch = _needs("PyTorch", importlib.util.find_spec("torch"))
peft = _needs("PyTorch and peft", importlib.util.find_spec("peft"))
sentence_transformers = _needs("sentence-transformers", importlib.util.find_spec("sentence_transformers"))
megatron = _needs("PyTorch and Megatron", (STOCK / "megatron").exists())
node = _needs("Node", (STOCK / "js").exists())
llama_cpp = _needs("llama.cpp", (STOCK / "llama").exists())
other_versions = _needs("the network, for other versions of the stock libraries", (STOCK / "transformers4").exists())
oldest_versions = _needs("the network and Python 3.12 or older", (STOCK / "oldest/transformers").exists())
