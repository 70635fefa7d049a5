import json

import pytest

pytest.importorskip("jsonschema_rs")

from narrowgate.api.enforce.schemas import as_run

ID = "0a1b2c3d-0000-4000-8000-00000000abcd"
OPTIONS = {"type": "object", "properties": {"force": {"type": "boolean", "default": True}}}
REF = {"$ref": "#/$defs/Options"}
DRAFTS = [
    {},
    {"$schema": "http://json-schema.org/draft-07/schema#"},
    {"$schema": "http://json-schema.org/draft-03/schema#"},
    {"$schema": "urn:own", "$id": "urn:tool"},
]


def taking(field, **more):
    return {"type": "object", "properties": {"x": field}, "$defs": {"Options": OPTIONS}} | more


def text(format):
    return {"type": "string", "format": format}


VALUES = [
    ({"type": "integer"}, [900, 2**70], ["0900", "900", True, 9.5]),
    ({"type": "boolean"}, [False], ["false", 0]),
    ({"type": "number"}, [1.5, 2**53, 10**22], ["1.5", 2**53 + 1]),
    ({"multipleOf": 0.01}, [19.99, 0.07, 1.1, 4.35, 100], [19.999]),
    ({"multipleOf": 0.1}, [0.3, 0.7], [0.35]),
    ({"pattern": r"^\p{L}+$"}, ["Zoë", "東京"], ["a1"]),
    ({"pattern": r"^\p{L}{1,255}$"}, ["Zoë"], ["a1"]),
    ({"pattern": r"^(?<year>\d{4})$"}, ["2030"], ["٢٠٣٠", "2030\n"]),
    ({"pattern": r"^(?!\.)\S+$"}, ["a"], [".a"]),
    ({"type": "string", "pattern": r"^[\w-.]+$"}, ["a-b.c"], [1]),
    ({"type": "integer", "description": None, "required": True, "exclusiveMinimum": True}, [1], ["1"]),
    (text("uuid"), [ID], [ID.upper(), ID.replace("-", ""), f"{{{ID}}}", f"urn:uuid:{ID}"]),
    ({"anyOf": [text("uuid4"), {"type": "null"}]}, [ID, None], [ID.upper()]),
    ({"items": text("uuid")}, [[ID]], [[ID, ID.upper()]]),
    ({"propertyNames": text("uuid")}, [{ID: 1}], [{ID.upper(): 1}]),
    ({"additionalProperties": text("uuid")}, [{"a": ID}], [{"a": ID.upper()}]),
    ({"anyOf": [text("date"), text("date-time")]}, ["2030-01-31", "2030-01-31T09:30:00Z"], ["86400"]),
    ({"anyOf": [text("uuid"), {"type": "string"}]}, [ID, "main"], [1]),
    (text("date"), ["2030-01-31"], ["2030-01-31T00:00:00", "86400"]),
    (text("date-time"), ["2030-01-31T09:30:00.000Z", "2030-01-31T09:30:00"], ["2030-01-31 09:30:00z"]),
    (text("ipv6"), ["::1"], ["0:0:0:0:0:0:0:1", "::A"]),
    (text("email"), ["Ann@example.com"], ["ann@EXAMPLE.com", "Ann <ann@example.com>"]),
    (text("uri"), ["https://example.com", "https://example.com/é"], ["https://EXAMPLE.com:443/a/../b"]),
    (text("uri"), ["https://example.com?q=1", "https://example.com#top"], ["https://example.com:443?q"]),
    ({"items": [{"type": "integer"}], "additionalItems": text("uuid")}, [[1, ID]], [["1"], [1, "x"]]),
    ({"type": "any", "minimum": 1}, ["a", 1], [0]),
    (text("path"), ["/a/b", "a/", ".", "./", "/", "./a/"], ["/a//b", "/a/./b"]),
    (text("ipvanynetwork"), ["10.0.0.0/8", "fe80::/64"], ["10.0.0.0/255.0.0.0", "FE80::/64"]),
    ({"id": "old", "nullable": True, "$async": True, "allOf": [{"type": "integer"}]}, [1], ["1"]),
    (text("unheard-of"), ["Any Thing"], [1]),
]


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize(("field", "good", "bad"), VALUES)
def test_only_what_a_tool_reads_as_written_is_accepted(draft, field, good, bad):
    for value in good:
        assert as_run(taking(field, **draft), {"x": value}) == ({"x": value}, None)
    for value in bad:
        objection = as_run(taking(field, **draft), {"x": value})[1]
        assert objection.reason == "invalid_arguments" and objection.message.startswith("x")


DEFAULTS = [
    (OPTIONS, {"x": {}}, {"force": True}),
    (OPTIONS, {"x": {"force": False}}, {"force": False}),
    (REF, {"x": {}}, {"force": True}),
    (REF, {}, {"force": True}),
    ({"allOf": [REF], "default": {}}, {}, {"force": True}),
    ({"anyOf": [REF, {"type": "null"}]}, {"x": {}}, {"force": True}),
    ({"anyOf": [REF, {"type": "null"}], "default": None}, {}, None),
    ({"items": REF}, {"x": [{}, {"force": False}]}, [{"force": True}, {"force": False}]),
    ({"additionalProperties": REF}, {"x": {"a/b": {}}}, {"a/b": {"force": True}}),
    ({"patternProperties": {"^a": REF}}, {"x": {"a": {}, "b": {}}}, {"a": {"force": True}, "b": {}}),
    ({"if": {"required": ["a"]}, "then": REF}, {"x": {"a": 1}}, {"a": 1, "force": True}),
    ({"if": {"required": ["a"]}, "then": REF}, {"x": {"b": 1}}, {"b": 1}),
    ({"properties": {"a b/~é": REF}}, {"x": {}}, {"a b/~é": {"force": True}}),
    ({"type": "object", "properties": {"inner": REF}}, {}, {"inner": {"force": True}}),
    ({"type": "string", "default": None}, {}, None),
    (
        {"properties": {"toString": {"default": 1}, "a%b": REF}},
        {"x": {}},
        {"toString": 1, "a%b": {"force": True}},
    ),
    ({"$ref": "#"}, {"x": {}}, {}),
    ({"$ref": "#", "default": {}}, {}, {}),
]


@pytest.mark.parametrize("draft", DRAFTS)
@pytest.mark.parametrize(("field", "given", "run"), DEFAULTS)
def test_defaults_are_filled_in_at_every_depth(draft, field, given, run):
    before = json.dumps(given)
    args, objection = as_run(taking(field, **draft), given)
    assert (args.get("x"), objection) == (run, None) and json.dumps(given) == before


def test_a_default_that_depends_on_the_servers_choice_of_branch_must_be_given():
    schema = taking({"anyOf": [OPTIONS, {"properties": {"force": {"default": False}}}]})
    assert "x.force: must be given" in as_run(schema, {"x": {}})[1].message
    assert as_run(schema, {"x": {"force": False}})[1] is None


def test_a_reference_is_never_fetched(tmp_path):
    (tmp_path / "any.json").write_text("{}")
    objection = as_run(taking({"$ref": (tmp_path / "any.json").as_uri()}), {"x": 1})[1]
    assert "cannot be applied" in objection.message


def test_an_objection_names_the_rule_and_never_the_value():
    objection = as_run(taking({"maxLength": 3}), {"x": "hunter22"})[1]
    assert objection.message == "x: must meet maxLength: 3"
