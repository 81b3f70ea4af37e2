"""What a training run is to do, resolved once.

`make_plan` checks all that can be checked before any work. Once the corpus is prepared, `Plan.jobs_for` says which
tokenizers to learn from it, and how. Whether one starts from a base is settled here, and no task needs to know why.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from fidelbpe import storage
from fidelbpe.bpe import chat, recipes
from fidelbpe.bpe.count import mixing
from fidelbpe.bpe.count.counts import Counting
from fidelbpe.bpe.count.mixing import Mix
from fidelbpe.config.input import Input
from fidelbpe.config.settings import Config
from fidelbpe.config.training import Train
from fidelbpe.corpus import audit
from fidelbpe.corpus.find import listing, sources
from fidelbpe.corpus.find.sources import SourceFiles
from fidelbpe.corpus.prepared import Corpus
from fidelbpe.errors import InputError
from fidelbpe.evaluation import samples, token_counts
from fidelbpe.evaluation.metrics import Role
from fidelbpe.evaluation.token_counts import CountedText
from fidelbpe.extension import base_files, bases, stock_loading
from fidelbpe.extension.appending import ANY_SCRIPT
from fidelbpe.extension.bases import Base
from fidelbpe.method import Afresh, Appending, BaseSplitting, Method
from fidelbpe.release import catalog, growing, licences, places, provenance, served, training_config
from fidelbpe.release.candidate import Contender, Growth
from fidelbpe.release.served import Release
from fidelbpe.storage import folders
from fidelbpe.storage.checkpoints import Ref
from fidelbpe.storage.urls import without_folders
from fidelbpe.tokenizer import Tokenizer, loading, stored
from fidelbpe.tokenizer.backends import JSON_FILE
from fidelbpe.tokenizer.stored import KeepFiles, StoredModel

log = logging.getLogger(__name__)

# The stock recipe has 256 bytes and 4 special tokens before it learns anything.
SMALLEST_BASELINE = 260


@dataclass(frozen=True)
class Job:
    """One tokenizer to learn, measure and export."""

    config: Config
    corpus: Corpus
    method: Method
    counted_text: CountedText  # In which its tokens are counted.
    first_new_id: int = 0  # Those before it are a base's.
    growth: Growth | None = None
    # What it is measured against.
    baseline: Afresh | None = None
    other_sizes: Sequence[Afresh] = ()
    other_recipes: Sequence[Afresh] = ()
    rivals: Sequence[Contender] = ()  # Those that need no training.
    faces_siblings: bool = False  # Whether the run's tokenizers for single languages are among them.
    # What its files are made with.
    inherited_files: dict[str, Ref] | None = None  # The base's files, if it starts from a base.
    chat_template: str | None = None
    is_checked_in_transformers: bool = False

    @property
    def has_memory_for_two(self) -> bool:
        """Whether the baseline may train at the same time. On a large corpus, one training can take all the budget."""
        text_bytes = sum(shard.bytes for shard in self.counted_text.shards)
        return text_bytes <= mixing.max_line_bytes(self.config.train.memory_gb)


@dataclass(frozen=True)
class Plan:
    """A config whose inputs have been found, whose other tokenizers have loaded and whose destinations answer."""

    config: Config
    config_file: str | None
    inputs: list[SourceFiles]
    base: Base | None  # The tokenizer that `extend.base` names.
    to_compare: dict[str, Tokenizer]  # The tokenizers that `evaluate.compare` names, by location.

    def jobs_for(self, corpus: Corpus, keep: KeepFiles) -> list[Job]:
        """With `per_language`, a job for each language. Then the one that learns from every source.

        `keep` copies outside files, such as a base's, into the store, where every worker can read them.
        """
        jobs = []
        if self.config.per_language:
            for lang in corpus.languages:
                config = _with_recipe_of_latest_release(self.config.for_language(lang))
                recipes.named(config.recipe).check(config.train, config.vocab_size)
                if config.normalize.detects_language:
                    # Its language was not known when the plan was made.
                    _check_places(config)
                jobs.append(self._job(config, corpus.in_language(lang), keep))
        whole = self._job(self.config, corpus, keep)
        jobs.append(replace(whole, faces_siblings=True))
        return jobs

    def _job(self, config: Config, corpus: Corpus, keep: KeepFiles) -> Job:
        if not corpus.trainable:
            raise InputError(
                f"No text is left to train '{config.name}' on: it all repeats other sources or evaluation files."
            )
        if config.train.grow:
            job = self._growing_job(config, corpus, keep)
        else:
            job = self._first_job(config, corpus, keep)

        rivals = list(job.rivals)
        for number, (location, tokenizer) in enumerate(self.to_compare.items(), start=1):
            model = stored.keep_model(tokenizer, keep)
            public_name = location if base_files.is_public(location) else f"tokenizer {number}"
            rivals.append(Contender(without_folders(location), Role.OTHER, model, public_name))
        return replace(job, rivals=rivals)

    def _first_job(self, config: Config, corpus: Corpus, keep: KeepFiles) -> Job:
        """A job that starts from no release of its own name."""
        if self.base:
            return _job_on_base(config, corpus, self.base, keep, has_new_text=True)
        return _job_afresh(config, corpus)

    def _growing_job(self, config: Config, corpus: Corpus, keep: KeepFiles) -> Job:
        """With `train.grow` a tokenizer starts from its latest release, once it has one."""
        releases = _being_served(config)
        versions = [release.version for release in releases]
        latest = growing.release_to_grow(releases, places.store(config.out, config.name))
        if latest is None:
            return replace(self._first_job(config, corpus, keep), growth=Growth(served=versions, base=None))

        if config.evaluate.sizes or config.evaluate.recipes or config.evaluate.model_size:
            log.warning("train.grow follows %s, so no other size or recipe is compared.", latest.version)
        script = self.base.script if self.base else ANY_SCRIPT
        base = growing.as_base(latest, config, script)
        if latest.recipe in recipes.RECIPES:
            # The grown release must name the recipe that it really has, since the next run goes by that.
            config = _following(config, latest.recipe)
        job = _job_on_base(config, corpus, base, keep, has_new_text=growing.has_new_text(corpus, latest, config))
        return replace(job, growth=Growth(served=versions, base=latest.version))


def make_plan(config: Config, config_file: str | None) -> Plan:
    """`config_file` is the file that the config came from, if any."""
    config = training_config.completed(config, config_file)
    folders.check_writable(config.out, flag="--out")
    config = _with_recipe_of_latest_release(config)
    recipe = recipes.named(config.recipe)
    # If `train.chat_template` names a file, the file's text takes its place.
    config = config.model_copy(update={"train": chat.with_template_read(config.train)})
    if not config.extend:  # An extension follows its base, and not the recipe.
        smallest_size = min([config.vocab_size, *config.evaluate.sizes])
        recipe.check(config.train, smallest_size)
        for other_recipe in config.evaluate.recipes:
            recipes.named(other_recipe).check(config.train, config.vocab_size)
        for note in recipe.ignored(config.train):
            log.warning(note)
    licences.check(config.publish)

    if not config.data and not config.sources:
        is_first_try = not config_file and _serves_only_the_sample(config)
        config = sources.with_default_data(config, allow_sample=is_first_try)
    to_compare = {location: loading.load(location) for location in config.evaluate.compare}
    inputs = sources.find(config)
    base = bases.from_config(config)

    for published in _each_tokenizer(config):
        _check_places(published)
    return Plan(config, config_file, inputs, base, to_compare)


def _each_tokenizer(config: Config) -> list[Config]:
    """The config itself, and with `per_language` that of each language which its sources state."""
    if not config.per_language:
        return [config]
    stated_languages = {source.lang for source in config.sources if source.lang}
    return [config, *(config.for_language(lang) for lang in sorted(stated_languages))]


def _being_served(config: Config) -> list[Release]:
    store = places.store(config.out, config.name)
    destinations = places.destinations(config.publish, config.name)
    return served.being_served(store, destinations)


def _with_recipe_of_latest_release(config: Config) -> Config:
    """A run that names no recipe keeps that of its name's release, so a new default changes nobody's retraining."""
    if "recipe" in config.model_fields_set or config.extend:
        return config
    for release in _releases_to_follow(config):
        if release.recipe not in recipes.RECIPES:
            continue  # It is an extension, or the record of its recipe is lost.
        if release.recipe != config.recipe:
            log.info("No recipe was given, so %s keeps %s, as in %s.", config.name, release.recipe, release.version)
        return _following(config, release.recipe)
    return config


def _releases_to_follow(config: Config) -> Iterator[Release]:
    """Those that are served, and then the store's others that were not rolled back, the newest first."""
    yield from _being_served(config)
    store = places.store(config.out, config.name)
    withdrawn = store.pointer().withdrawn
    for version in reversed(store.versions()):
        if version not in withdrawn:
            yield Release(store, version)


def _following(config: Config, recipe: str) -> Config:
    """The config with a release's recipe. It doesn't count as named, so each language's name can follow its own."""
    following = config.model_copy(update={"recipe": recipe})
    if "recipe" not in config.model_fields_set:
        following.model_fields_set.remove("recipe")
    return following


def _serves_only_the_sample(config: Config) -> bool:
    """True also if nothing is served under this name yet."""
    sample_files = listing.list_files(sources.sample_folder(), Input()).files
    sample_digests = {storage.digest(file.url) for file in sample_files}
    served_digests = [provenance.digests_of(release.inputs) for release in _being_served(config)]
    return all(digests == sample_digests for digests in served_digests)


def _check_places(config: Config) -> None:
    """Warn of damaged releases in the store, and refuse a destination that can't be written to."""
    releases_folder = places.store(config.out, config.name).label
    catalog.warn_of_damage(releases_folder)
    for destination in places.destinations(config.publish, config.name):
        destination.check()


def _job_afresh(config: Config, corpus: Corpus) -> Job:
    # `grow` changes nothing until there is a release to grow, so it is kept out of the checkpoint's key.
    settings = config.train.model_copy(update={"grow": 0})
    method = _afresh(config, corpus, recipe=config.recipe, settings=settings)
    other_recipes = [recipe for recipe in dict.fromkeys(config.evaluate.recipes) if recipe != config.recipe]
    # The baseline is the recipe gpt2, so that recipe would only be compared with itself.
    has_baseline = config.evaluate.baseline and config.recipe != "gpt2"
    return Job(
        config,
        corpus,
        method,
        counted_text=_text_to_count(config, corpus, [config.recipe, *other_recipes]),
        baseline=_baseline(config, corpus) if has_baseline else None,
        other_sizes=[replace(method, vocab_size=size) for size in _other_sizes(config)],
        other_recipes=[_afresh(config, corpus, recipe=recipe, settings=settings) for recipe in other_recipes],
        chat_template=chat.template_of(config.train),
    )


def _other_sizes(config: Config) -> list[int]:
    """Advice on a size needs some to choose from, so `evaluate.model_size` alone tries half and twice ours."""
    sizes = set(config.evaluate.sizes)
    if config.evaluate.model_size and not sizes:
        least_size = recipes.named(config.recipe).least_size(config.train)
        sizes = {max(config.vocab_size // 2, least_size), config.vocab_size * 2}
    return sorted(sizes - {config.vocab_size})


def _afresh(config: Config, corpus: Corpus, *, recipe: str, settings: Train) -> Afresh:
    counting = recipes.named(recipe).counting(settings)
    mix = _weighted_mix(corpus, settings, counting)
    return Afresh(recipe=recipe, vocab_size=config.vocab_size, settings=settings, mix=mix, seed=config.seed)


def _baseline(config: Config, corpus: Corpus) -> Afresh:
    """Stock BPE on the same mix of the sources. Even a pair seen once may merge, to reach the size."""
    settings = Train(memory_gb=config.train.memory_gb, temperature=config.train.temperature, min_frequency=1)
    method = _afresh(config, corpus, recipe="gpt2", settings=settings)
    return replace(method, vocab_size=max(config.vocab_size, SMALLEST_BASELINE))


def _text_to_count(config: Config, corpus: Corpus, recipe_names: Sequence[str | None]) -> CountedText:
    shards = samples.all_training_text(corpus).shards
    return token_counts.text_to_count(shards, recipes=recipe_names, seed=config.seed)


def _job_on_base(config: Config, corpus: Corpus, base: Base, keep: KeepFiles, *, has_new_text: bool) -> Job:
    files = keep(base.files)
    model = StoredModel(JSON_FILE, files[JSON_FILE])
    script = base.script
    if script == "auto":
        source_audits = audit.of_sources(corpus.sources)
        script = audit.main_script(source_audits) or ANY_SCRIPT
    # Only a base that one of our recipes trained has an origin. Any other cuts the text into pieces itself.
    counting = base.origin.counting if base.origin else None
    method = Appending(
        base=model,
        add=base.add,
        has_new_text=has_new_text,
        script=script,
        by_association=base.origin is not None and base.origin.learns_by_association,
        splitting=counting or BaseSplitting(model, script),
        settings=config.train,
        mix=_weighted_mix(corpus, config.train, counting),
        seed=config.seed,
    )
    return Job(
        config,
        corpus,
        method,
        counted_text=_text_to_count(config, corpus, [base.origin.recipe if base.origin else None]),
        first_new_id=model.stock().get_vocab_size(),
        rivals=[Contender(base.name, Role.BASE, model, base.public_name)],
        inherited_files=files,
        is_checked_in_transformers=stock_loading.is_installed(),
    )


def _weighted_mix(corpus: Corpus, settings: Train, counting: Counting | None) -> Mix:
    weights = [subset.weight for subset in corpus.trainable]
    sizes = [subset.training_bytes for subset in corpus.trainable]
    return mixing.mix(weights, sizes, settings, counting)
