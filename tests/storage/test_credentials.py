import base64

import pytest

from fidelbpe import InputError
from fidelbpe.storage import credentials
from tests.support import everything_in, prose, web_server


@pytest.mark.parametrize(
    ("location", "bare", "login", "query"),
    [
        ("http://me:two words@host/a.txt", "http://host/a.txt", "me:two words", ""),
        ("https://host/it's a.txt?sig=a b'c", "https://host/it's a.txt", "", "sig=a b'c"),
        ("s3://KEY:SEC/RET+x@bucket/a", "s3://bucket/a", "KEY:SEC/RET+x", ""),
        ("s3://KEY:12/RET@bucket", "s3://bucket", "KEY:12/RET", ""),
        ("http://me:p@ss@host:80/a@b.txt?to=c@d", "http://host:80/a@b.txt", "me:p@ss", "to=c@d"),
        ("http://me:pass?#@host/a.txt", "http://host/a.txt", "me:pass?#", ""),
        ("https://token@host/a.txt", "https://host/a.txt", "token", ""),
        ("zip://a.txt::https://me:pw@host/b.zip?sig=1", "zip://a.txt::https://host/b.zip", "me:pw", "sig=1"),
    ],
)
def test_credentials_are_parted_and_kept(location, bare, login, query):
    assert credentials.stripped(location) == bare
    assert credentials.stripped(bare) == bare
    last_link = bare.split("::")[-1]
    _, kept = credentials.restored(last_link)
    assert kept == credentials.Credentials(login=login, query=query)


@pytest.mark.parametrize(
    "location", ["hf://datasets/a/b@main/c.txt", "http://127.0.0.1:80/a@b/c.txt", "s3://bucket/part-?.txt", "a@b?c=d"]
)
def test_other_marks_are_no_credentials(location):
    assert credentials.stripped(location) == location
    assert not credentials.keyring


def test_a_password_that_could_end_in_two_places_is_refused_unseen():
    with pytest.raises(InputError, match="%40") as refusal:
        credentials.stripped("http://me:hunter@two/secret@host/a.txt")
    assert "hunter" not in str(refusal.value)
    assert "secret" not in str(refusal.value)


def test_the_server_gets_the_credentials_and_nothing_else_does(train):
    authorization = "Basic " + base64.b64encode(b"me:hunter2 /two").decode()

    def guarded_corpus(request, start_response):
        query = request["QUERY_STRING"]
        is_allowed = request.get("HTTP_AUTHORIZATION") == authorization and "hunter2" in query
        start_response("200 ." if is_allowed else "403 .", [])
        lines = prose(150, seed=query)
        return ["\n".join(lines).encode()]

    with web_server(guarded_corpus) as address:
        url = address.replace("://", "://me:hunter2 /two@") + "/it's a.txt?sig=hunter2"
        url_with_wrong_password = url.replace("/two", "/three")
        outcome = train("--data", url + "a", url + "b")
        error = train("--data", url_with_wrong_password + "a", code=2)

    sources = outcome["metrics"]["corpus"]
    assert [source["documents_out"] for source in sources] == [150, 150]
    assert "hunter2" not in str(outcome)
    assert "hunter2" not in error
    assert b"hunter2" not in everything_in("artifacts")


def test_a_key_in_an_s3_url_is_used_and_not_shown(cli, train, corpus, bucket):
    bucket_with_key = bucket.replace("://", "://testing:hunter2/x@")
    outcome = train("--data", corpus, out=bucket_with_key)
    assert outcome["release"].startswith(bucket)
    assert "hunter2" not in str(outcome)

    error = cli("releases", "--out", f"{bucket_with_key}-none", code=2).err
    assert "hunter2" not in error
