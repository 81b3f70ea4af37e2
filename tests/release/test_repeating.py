from fidelbpe.config import merging
from fidelbpe.release import repeating


def test_the_config_that_a_refusal_names_has_no_gate_that_was_lifted_for_one_run(train, corpus):
    train("--data", corpus, vocab_size=900, gates__keep_ids=True)
    repeated = repeating.config_of_run(None, {}, ["gates.regression=false"])
    assert not repeated.gates.regression

    _, config_file = repeating.offer_as_config(repeated).split("this config: ")
    offered = merging.load(config_file, {})
    assert offered.vocab_size == 900
    assert offered.gates.regression
    assert offered.gates.keep_ids
