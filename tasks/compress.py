import tokenizers

from fidelbpe import jsonfile, loading
from fidelbpe.backends import JSON_FILE
from fidelbpe.bpe import extension
from fidelbpe.config import Compress
from fidelbpe.jsonfile import Json
from fidelbpe.release import exports, reloading
from fidelbpe.store import Job, Writer
from fidelbpe.tasks.checkpointing import checkpointed

_CHECKED_LINES = 2000


@checkpointed("compress", version=1)
def compress(job: Job, out: Writer) -> Json:
    """Make every exported form, then reload each and compare its ids."""
    settings = job.settings
    base = {name: ref.read() for name, ref in zip(settings["base_files"], job.inputs["base"], strict=True)}
    tokenizer = loading.from_files({settings["model"]: job.inputs["model"][0].read()}, settings["model"])
    files, left_out = exports.build(tokenizer, Compress(**settings["compress"]))
    if base:
        old, new = (tokenizers.Tokenizer.from_buffer(side[JSON_FILE]) for side in (base, files))
        files |= exports.inherit(files, base, tokenizer)
        files[exports.NEW_TOKENS_FILE] = jsonfile.versioned({"old_ids": extension.old_ids(old, new)})
    texts = job.inputs["sample"][0].table("text")["text"]
    lines = texts.gather_every(len(texts) // _CHECKED_LINES + 1).to_list()
    broken = {}
    for form, why in reloading.mismatches(files, tokenizer, [*reloading.PROBES, *lines]).items():
        # tiktoken has another regex engine, and a base may be laid out in ways that a form can't hold.
        if form == exports.TIKTOKEN_FILE or (base and not form.startswith(JSON_FILE)):
            files, left_out[form] = reloading.without(files, form), why
        else:
            broken[form] = why
    for name, data in sorted(files.items()):
        out.put(name, data)
    return {"left_out": left_out, "broken": broken}
