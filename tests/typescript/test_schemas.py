"""Both languages read a tool's JSON Schema alike."""

import json

from narrowgate.api.adapters.arguments import by_schema
from tests.enforce.test_schemas import DEFAULTS, DRAFTS, OPTIONS, VALUES, taking
from tests.typescript.conftest import run


def in_python(schema, args):
    read = by_schema(schema, args)
    return "refused" if read.objection else {"args": read.json, "sent": read.values}


def test_the_same_arguments_are_refused_authorized_and_sent(installed, tmp_path):
    (tmp_path / "any.json").write_text("{}")
    calls = [(field, {"x": value}) for field, good, bad in VALUES for value in good + bad]
    calls += [(field, given) for field, given, _ in DEFAULTS]
    calls += [
        ({"anyOf": [OPTIONS, {"properties": {"force": {"default": False}}}]}, {"x": {}}),
        ({"$ref": (tmp_path / "any.json").as_uri()}, {"x": 1}),
        ({"type": "text"}, {"x": 1}),
    ]
    cases = [(taking(field, **draft), args) for draft in DRAFTS for field, args in calls]
    cases += [
        (taking({"$ref": "#own", "$defs": {"own": OPTIONS | {"$anchor": "own"}}}), {"x": {}}),
        (taking({"$ref": "urn:own:tool#/$defs/Options"}, **{"$id": "urn:own:tool"}), {"x": {}}),
    ]

    answers = json.loads(run("node", "tests/read_schemas.mjs", folder=installed, given=json.dumps(cases)))

    assert [
        (case, answer) for case, answer in zip(cases, answers, strict=True) if answer != in_python(*case)
    ] == []
