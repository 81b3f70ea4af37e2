from tests.support import prose, write


def test_a_new_source_is_explained_without_the_tasks_own_numbering(train):
    first = {"path": str(write("a.txt", prose(200))), "name": "first"}
    second = {"path": str(write("b.txt", prose(200, seed=1))), "name": "second"}
    train(sources=[first])
    log = train(sources=[first, second], gates__regression=False)["log"]
    assert "evaluate was not reused: the input of tokenizer changed" in log
    assert "dedupe-judge was not reused: the input of corpus changed" in log
