"""Both languages find a secret in the same texts. Each has its own patterns, as their syntax differs."""

import json
import re
from itertools import product
from pathlib import Path

from narrowgate.api.enforce import secrets
from tests.typescript.conftest import PACKAGE, run

JOINS = ["", *" \n=:_-/", "  ", ": ", " = ", "  =", '": "', '\\":\\"', "='", " is ", " was "]
STARTS = ["", *"aé1 _", "\\n", "\\r", "\\t", "\\b", "%3D", "%3d", "%3"]
ENDS = ["", *"aé1 _@"]
SECRETS = ["postgres", "Admin", "pass", "1234", "añejo", "a1", "a.b", 'a"b\\', 'ä"b', "a-😀", "a\x7f\nb"]


def words_in(path):
    """A name for a password that only one of the files learns is among them."""
    text = path.read_text("utf-8")
    endings = re.findall(r"([a-z]+)\(\?:([a-z|]+)\)", text)
    return {*re.findall("[a-z]+", text), *(stem + end for stem, ends in endings for end in ends.split("|"))}


def cases():
    words = sorted(words_in(Path(secrets.__file__)) | words_in(PACKAGE / "src/results.ts"))
    for word, join in product([*words, "PassWord"], JOINS):
        yield f"{word}{join}postgres", "postgres"
    for secret in [*SECRETS, *("x" * length for length in range(1, 40))]:
        forms = {
            secret,
            secret.upper(),
            *(json.dumps(secret, ensure_ascii=each)[1:-1] for each in (True, False)),
        }
        for start, form, end in product([*STARTS, "key=", ":"], sorted(forms), ENDS):
            yield start + form + end, secret
    yield "key: PASSWORD password", "password"


def test_the_same_texts_show_a_secret(installed):
    pairs = list(cases())
    answers = json.loads(run("node", "tests/find_secrets.mjs", folder=installed, given=json.dumps(pairs)))
    assert set(answers) == {True, False}
    assert [pair for pair, answer in zip(pairs, answers, strict=True) if answer != secrets.shows(*pair)] == []
