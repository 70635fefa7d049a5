"""`{user}` and `{principal}`: each principal gets their own, and a name is only ever text."""

import json
import sqlite3
from contextlib import closing

import pytest

from narrowgate import Gate, InvalidInput, Refused

ALICE, BOB, CRON = "user:alice", "user:bob", "svc:cron"
EVERYTHING = {"to": "tenant:acme", "actions": "*", "resources": "*"}


def model(*grants, people=(), **more):
    return {
        "tenant": "acme",
        "principals": list(dict.fromkeys([ALICE, BOB, CRON, "agent:a", "agent:b", *people])),
        "tools": ["read"],
        "grants": [EVERYTHING | grant for grant in grants],
        **more,
    }


def gate_with(*grants, url=None, **more):
    gate = Gate(url)
    gate.load(model(*grants, **more))
    return gate


def ban(resources, to="tenant:acme"):
    return [{"id": "no", "to": to, "actions": "read", "resources": resources}]


def start(gate, principal, **permission):
    return gate.start_task(principal=principal, agent="agent:a", scope=[{"actions": "read", **permission}])


def test_one_grant_gives_each_their_own_also_through_a_shared_agent():
    gate = gate_with({"resources": ["mailbox:{user}", "home:{principal}/**"]})
    tasks = {name: start(gate, name) for name in (ALICE, BOB, CRON)}
    own = {"mailbox:alice": ALICE, "mailbox:bob": BOB, "home:user:bob/a": BOB, "home:svc:cron/a": CRON}
    own |= dict.fromkeys(["mailbox:cron", "mailbox:a", "mailbox:{user}", "home:agent:a", "mailbox:q7x"])
    for _ in range(3):  # the later rounds take the shortcuts
        for resource, owner in own.items():
            for name, task in tasks.items():
                assert gate.check(name, "read", resource).allowed is (name == owner)
                assert gate.check("agent:a", "read", resource, task).allowed is (name == owner)
    assert gate.audit_replay().ok


def test_an_agents_own_grants_and_bans_are_bound_to_whom_it_works_for():
    gate = gate_with(
        {"to": ALICE}, {"to": BOB}, {"id": "own", "to": "agent:a", "resources": "mailbox:{user}/**"}
    )
    hers, his = start(gate, ALICE), start(gate, BOB)
    assert gate.check("agent:a", "read", "mailbox:alice/keys", hers)
    assert gate.check("agent:a", "read", "mailbox:alice/keys", his).reason == "no_grant"
    gate.ban(to="agent:a", actions="read", resources="mailbox:{user}/keys")
    assert gate.check("agent:a", "read", "mailbox:alice/keys", hers).reason == "banned"
    assert gate.check("agent:a", "read", "mailbox:bob/a", his)
    gate.revoke("own")
    assert "grant own to agent:a covered it" in gate.check("agent:a", "read", "mailbox:bob/a", his).message


def test_a_principal_is_a_pattern_of_its_own():
    gate = gate_with({"resources": ["{principal}", "{principal}/inbox"]}, bans=ban("{principal}/inbox", BOB))
    assert gate.check(CRON, "read", CRON) and gate.check(ALICE, "read", "user:alice/inbox")
    assert not gate.check(ALICE, "read", BOB)
    assert gate.check(BOB, "read", "user:bob/inbox").reason == "banned"


@pytest.mark.parametrize(
    ("constraint", "hers", "his"),
    [
        ("{user}", "alice", "bob"),
        ("{principal}", ALICE, BOB),
        ([{"to": "{user}"}], [{"to": "alice"}], [{"to": "bob"}]),
        ({"one_of": ["all", "{user}@acme.example"]}, "alice@acme.example", "bob@acme.example"),
        ({"none_of": "{user}"}, "bob", "alice"),
        ({"glob": "{user}/*"}, "alice/fix", "bob/fix"),
        ({"path_under": "/home/{user}"}, "/home/alice/a", "/home/bob/a"),
        ({"path_under": "C:\\Users\\{user}"}, "C:\\Users\\alice\\a", "C:\\Users\\bob\\a"),
        ({"url_under": "https://a.example/{user}"}, "https://a.example/alice/1", "https://a.example/bob"),
        ({"url_under": "https://{user}.a.example"}, "https://alice.a.example/", "https://bob.a.example/"),
        ({"email_domain": "{user}.example"}, "x@alice.example", "x@bob.example"),
        ({"command": "finger {user}"}, "finger alice", "finger bob"),
        ({"max_length": 2, "each": {"each": "{user}"}}, [["alice"]], [["bob"]]),
    ],
)
def test_every_operator_on_text_takes_them(constraint, hers, his):
    gate = gate_with({"args": {"x": constraint}})
    for value, owner in ((hers, ALICE), (his, BOB)):
        for name in (ALICE, BOB, CRON):
            assert gate.check(name, "read", args={"x": value}).allowed is (name == owner)


@pytest.mark.parametrize(
    ("name", "constraint", "value"),
    [
        ("alice/x", {"path_under": "/home/{user}"}, "/home/alice/x/a"),
        ("/", {"path_under": "/{user}"}, "/etc"),
        ("alice/x", {"glob": "/home/{user}/*"}, "/home/alice/x/a"),
        ("alice/x", "/home/{user}", "/home/alice/x"),
        ("alice\uff0fx", "/home/{user}", "/home/alice\uff0fx"),
        ("\u2025", {"path_under": "/home/{user}"}, "/home/\u2025/a"),
        ("\u0301", "jose{user}", "jos\u00e9"),
        ("~alice", {"glob": "{user}/*"}, "~alice/a"),
        ("C:", {"glob": "{user}/*"}, "C:/a"),
        ("alice.", {"path_under": "C:/Users/{user}"}, "C:/Users/alice/a"),
        ("alice:x", {"path_under": "C:/Users/{user}"}, "C:/Users/alice/a"),
        ("con", {"path_under": "C:/Users/{user}"}, "C:/Users/con/a"),
        ("%61lice", {"url_under": "https://a.example/{user}"}, "https://a.example/alice"),
        ("alice;x", {"url_under": "https://a.example/{user}"}, "https://a.example/alice;x"),
        ("alice?x", {"glob": "https://a.example/{user}/*"}, "https://a.example/alice?x/"),
        ("evil.com#", {"glob": "https://{user}.a.example/*"}, "https://evil.com#.a.example/"),
        ("a@evil.com", {"url_under": "https://{user}.a.example"}, "https://evil.com.a.example"),
        ("x.alice", {"url_under": "https://{user}.a.example"}, "https://x.alice.a.example"),
        ("Alice", {"url_under": "https://{user}.a.example"}, "https://alice.a.example"),
        ("Alice", {"email_domain": "{user}.example"}, "x@alice.example"),
        ("a@evil.com,b", "{user}@acme.example", "a@evil.com,b@acme.example"),
        ("alice+x", "{user}@acme.example", "alice+x@acme.example"),
        ("alice bob", {"command": "finger {user}"}, "finger alice bob"),
        ("-l", {"command": "finger {user}"}, "finger -l alice"),
        ("'alice'", {"command": "finger {user}"}, "finger alice"),
        ("[a-z]lice", {"glob": "{user}"}, "alice"),
        ("{principal}", "{user}", "user:{principal}"),
        ("[a-z]lice", {"path_under": "/home/{user}"}, "/home/[a-z]lice/a"),
        ("{alice,bob}", {"path_under": "/home/{user}"}, "/home/{alice,bob}/a"),
        ("alic?", {"path_under": "C:\\Users\\{user}"}, "C:\\Users\\alic?\\a"),
        ("%2e%2e", {"glob": "/users/{user}/*"}, "/users/%2e%2e/admin"),
        ("alice#", {"glob": "*/users/{user}/*"}, "https://a.example/users/alice#/"),
        ("evil.com", {"glob": "//{user}/*"}, "//evil.com/"),
        ("x' or ''='", "owner = '{user}'", "owner = 'x' or ''=''"),
        ('x", "owner": "alice', '{"owner": "{user}"}', '{"owner": "x", "owner": "alice"}'),
        ("x.alice", {"glob": "*@{user}.example"}, "a@x.alice.example"),
    ],
)
def test_no_name_is_read_as_syntax(name, constraint, value):
    gate = gate_with({"args": {"x": constraint}})
    gate.sync_principal(f"user:{name}", [])
    assert gate.check(f"user:{name}", "read", args={"x": value}).reason == "no_grant"
    assert start(gate, f"user:{name}", args={"x": constraint})


@pytest.mark.parametrize(
    ("name", "pattern"),
    [
        ("evil.com#", "url:https://{user}.a.example/**"),
        ("x.alice", "https://{user}.a.example/**"),
        ("x.alice", "uri:Desk://{user}.a.example/**"),
        ("%2e%2e", "https://a.example/users/{user}/**"),
        ("a&to=alice", "url:https://a.example/send?from={user}"),
        ("alice?", "s3://bucket/{user}/**"),
        ("alic?", "file:/home/{user}/**"),
        ("[a-z]lice", "file:{user}/**"),
        ("alice.", "file:\\\\server\\homes\\{user}\\**"),
    ],
)
def test_no_name_is_read_as_syntax_in_a_pattern(name, pattern):
    gate = gate_with({"id": "own", "resources": pattern}, people=[f"user:{name}"])
    resource = pattern.replace("**", "a")
    assert gate.check(ALICE, "read", resource.replace("{user}", "alice"))
    denial = gate.check(f"user:{name}", "read", resource.replace("{user}", name))
    assert denial.message.endswith(f"user:{name} cannot fill the placeholder of own")


@pytest.mark.parametrize(
    ("name", "operator", "text"),
    [
        ("Al.ice", "equals", "@{user}"),
        ("Al.ice", "url_under", "https://a.example/@{user}"),
        ("a_b.com#EXT#@acme.example", "path_under", "/home/{user}"),
        ("o'neil", "equals", 'owner = "{user}"'),
        ("auth0|1", "url_under", "https://a.example/users/{user}"),
    ],
)
def test_a_name_fits_where_its_characters_mean_nothing(name, operator, text):
    gate = gate_with({"args": {"x": {operator: text}}}, people=[f"user:{name}"])
    assert gate.check(f"user:{name}", "read", args={"x": text.replace("{user}", name)})


@pytest.mark.parametrize(
    "name", ["{user}", "a}{b", "a@evil.com", "o'neil jr", "auth0|1", "jose\u0301", "a?", "a:b"]
)
def test_an_odd_name_still_gets_its_own_and_no_more(name):
    who = f"user:{name}"
    gate = gate_with({"resources": "mailbox:{user}/**", "args": {"x": "{user}"}}, people=[who])
    assert gate.check(who, "read", f"mailbox:{name}/1", args={"x": name})
    assert not gate.check(who, "read", "mailbox:alice/1", args={"x": name})
    assert not gate.check(who, "read", f"mailbox:{name}/1", args={"x": "alice"})
    (right,) = gate.what_can(who).rights
    assert gate.check(who, "read", right.example.resource, args=right.example.args)
    task = start(gate, who)
    assert gate.check("agent:a", "read", f"mailbox:{name}/1", task, args={"x": name})
    again = gate.start_task(principal=who, agent="agent:a", scope=gate.suggest(task).scope)
    assert gate.check("agent:a", "read", f"mailbox:{name}/1", again, args={"x": name})


@pytest.mark.parametrize("name", ["*", "a*", "..", "a/../b", "a\\b"])
def test_a_wildcard_or_a_way_up_is_nobodys_name(name):
    gate = gate_with({"resources": "mailbox:{user}/**"})
    with pytest.raises(InvalidInput):
        gate.sync_principal(f"user:{name}", [])
    assert gate.check(f"user:{name}", "read", "mailbox:alice").reason == "invalid_request"


@pytest.mark.parametrize("grant", [{"resources": "m:" + "{user}" * 9}, {"args": {"x": "{user}" * 100_000}}])
def test_too_many_are_refused(grant):
    with pytest.raises(InvalidInput, match="limit of 8 placeholders"):
        gate_with(grant)


def test_a_slash_in_a_name_reaches_into_nobodys_folder():
    gate = gate_with(
        {"resources": ["mailbox:{user}/**", "file:{user}/**"]}, people=["user:alice/x", "user:C:"]
    )
    assert not gate.check("user:alice/x", "read", "mailbox:alice/x/1")
    assert not gate.check("user:C:", "read", "file:C:/a")
    assert gate.tools("user:alice/x") == []


@pytest.mark.parametrize(
    ("who", "resource", "is_banned"),
    [
        *[(ALICE, "claim:alice/1", True), (ALICE, "claim:bob/1", False), (ALICE, "doc:1", False)],
        *[(CRON, "claim:bob/1", True), (CRON, "doc:1", False)],
        *[("user:a/b", "claim:a/b/1", True), ("user:a/b", "claim:bob/1", True)],
        *[("user:Eve", "claim:eve/1", True), ("user:Eve", "claim:Eve/1", True)],
    ],
)
def test_a_ban_that_cannot_be_filled_covers_every_name(who, resource, is_banned):
    gate = gate_with({}, people=[who], bans=ban("claim:{user}/*"))
    assert gate.check(who, "read", resource).reason == ("banned" if is_banned else "granted")


def test_a_service_keeps_what_does_not_rest_on_user():
    args = {"a": {"one_of": ["{user}", "all"]}, "b": {"none_of": ["{user}", "x"], "optional": True}}
    gate = gate_with({"resources": ["box:{user}", "box:all"], "args": args})
    assert gate.check(CRON, "read", "box:all", args={"a": "all"})
    assert not gate.check(CRON, "read", "box:all", args={"a": "all", "b": "y"})
    assert "svc:cron cannot fill its placeholder" in start(gate, CRON, resources="box:{user}").warnings[0]


@pytest.mark.parametrize(
    "text", ["{usr}", "{User}", "{ user }", "{principle}", "{user_id}", "{{user}", "${user}"]
)
def test_a_misspelt_placeholder_is_refused(text):
    with pytest.raises(InvalidInput, match=r"is not a placeholder; write \{user\} or \{principal\}"):
        gate_with({"args": {"x": {"each": {"none_of": [text]}}}})
    with pytest.raises(InvalidInput, match=r"reserved for \{user\} and|write \{user\}, with no \$"):
        gate_with({"resources": f"mailbox:{text}"})


@pytest.mark.parametrize(
    ("constraint", "message"),
    [({"user": None}, "in quotes"), ({"cidr": "10.0.0.{user}"}, r"10.0.0.\{user\}. is not a network")],
)
def test_a_placeholder_that_cannot_work_is_refused(constraint, message):
    with pytest.raises(InvalidInput, match=message):
        gate_with({"args": {"x": constraint}})


def test_other_braces_are_text():
    args = {"a": '{"id": "{id}"}', "b": {"each": "{user}", "placeholders": False}}
    gate = gate_with({"resources": "doc:{{user}}{{{user}}}", "args": args})
    call = {"a": '{"id": "{id}"}', "b": ["{user}"]}
    assert gate.check(ALICE, "read", "doc:{user}{alice}", args=call)
    assert not gate.check(ALICE, "read", "doc:{user}{alice}", args=call | {"b": ["alice"]})


def test_what_was_stored_before_placeholders_is_still_text(tmp_path):
    path, grant = tmp_path / "store.db", {"id": "old", "args": {"x": "<before>"}}
    gate_with(grant, url=path).close()
    with closing(sqlite3.connect(path)) as store, store:
        (data,) = store.execute("SELECT data FROM edges WHERE label = 'old'").fetchone()
        data = json.dumps(json.loads(data) | {"args": {"x": {"equals": "{user}"}}})
        store.execute("UPDATE edges SET data = ? WHERE label = 'old'", [data])
    with Gate(path) as gate:
        assert gate.check(ALICE, "read", args={"x": "{user}"})
        assert not gate.check(ALICE, "read", args={"x": "alice"})
        again = model(grant | {"args": {"x": "{user}"}})
        assert gate.preview(again).verdict == "widens"
        assert "was plain text" in gate.load(again).warnings[0]


def test_a_handoff_is_compared_for_its_principal():
    gate = gate_with({})
    task = start(gate, ALICE, resources=["mailbox:{user}/**", "doc:1"], args={"x": {"glob": "{user}-*"}})

    def hand_on(**permission):
        return gate.delegate(task, by="agent:a", to="agent:b", scope=[{"actions": "read", **permission}])

    assert hand_on(resources="mailbox:alice/a", args={"x": "{user}-1"})
    assert gate.check(
        "agent:b", "read", "mailbox:alice", hand_on(resources="mailbox:{user}"), args={"x": "alice-"}
    )
    with pytest.raises(Refused, match="gives up no call"):
        hand_on(**task.scope[0])
    with pytest.raises(Refused) as refusal:
        hand_on(resources="doc:{user}")
    assert refusal.value.witness.resource == "doc:alice"


@pytest.mark.parametrize("clip", [False, True])
def test_a_handoff_that_a_service_cannot_fill_gives_nothing(clip):
    gate = gate_with({})
    scope = [{"actions": "read", "resources": "mailbox:{user}"}]
    child = gate.delegate(start(gate, CRON), by="agent:a", to="agent:b", scope=scope, clip=clip)
    for resource in ("mailbox:cron", "mailbox:{user}", None):
        assert gate.check("agent:b", "read", resource, child).reason == "outside_scope"


def test_a_profile_takes_them():
    plain = {"equals": "{user}", "placeholders": False}
    args = {"x": "{user}", "y": {"each": plain}, "z": {"each": "{user}", "placeholders": False}}
    scope = [{"actions": "read", "resources": "mailbox:{user}", "args": args}]
    gate = gate_with({}, profiles={"mail": {"principal": BOB, "agent": "agent:a", "scope": scope}})
    task = gate.start_task(profile="mail")
    call = {"x": "bob", "y": ["{user}"], "z": ["{user}"]}
    assert gate.check("agent:a", "read", "mailbox:bob", task, args=call)
    assert not gate.check("agent:a", "read", "mailbox:alice", task, args=call)


def flowing(known):
    label = {"from": {"actions": "read", "resources": "pay:{user}"}, "deny": "post"}
    tools = {
        "read": {"mode": "read"},
        "post": {"trusted": True},
        "send": {"args": "to", "targets": {"to": "email"}},
    }
    return model(
        {}, tools=tools, flow={"unvouched": "deny", "known": {"email": known}, "labels": {"pay": label}}
    )


def test_flow_takes_them():
    gate = Gate()
    gate.load(flowing("{user}@acme.example"))
    for name, is_own in ((ALICE, True), (BOB, False)):
        task = start(gate, name, actions="*")
        assert gate.authorize("agent:a", "read", "pay:alice", task)
        assert (
            gate.authorize("agent:a", "send", None, task, args={"to": "alice@acme.example"}).allowed is is_own
        )
        assert (gate.check("agent:a", "post", None, task).reason == "label_denied") is is_own
    assert Gate.diff(flowing("{user}@acme.example"), flowing("someone@acme.example")).verdict == "widens"
    assert Gate.diff(flowing({"glob": "*@acme.example"}), flowing("{user}@acme.example")).is_safe


def test_the_questions_know_whose_is_whose():
    gate = gate_with({"id": "own", "resources": ["mailbox:{user}", "drafts:{user}"]})
    task = start(gate, BOB)
    assert [(a.subject, a.task) for a in gate.who_can("read", "mailbox:bob")] == [
        ("agent:a", task.id),
        (BOB, None),
    ]
    assert gate.what_can("agent:a", task).rights[0].resources == ["drafts:bob", "mailbox:bob"]
    assert gate.what_can(CRON).rights == []
    assert {each.principal for each in gate.blast_radius("own").reach} == {ALICE, BOB}
    assert "mailbox:{user}" in str(gate.explain(gate.check(BOB, "read", "mailbox:bob").id))
    assert gate.unused().grants[0].resources == ["drafts:{user}"]


def test_lint_reads_them():
    tools = {"read": {"resource": "mailbox:{name:lower}"}}
    grant = {"id": "g", "actions": "read", "resources": "mailbox:{user}"}
    assert gate_with(grant, tools=tools).lint() == []
    assert "cannot fill" in gate_with(grant | {"to": CRON}, tools=tools).lint()[0].message
    assert "banned from all" in gate_with(grant, tools=tools, bans=ban("mailbox:{user}")).lint()[0].message
    with pytest.raises(InvalidInput, match="did you mean mailbox:"):
        gate_with(grant, tools=tools, bans=ban("mailbx:{user}"))


@pytest.mark.parametrize(
    ("old", "new", "gains"),
    [
        ({"resources": "m:*"}, {"resources": "m:{user}"}, None),
        ({"resources": "m:{user}/**"}, {"resources": "m:{user}/inbox"}, None),
        ({"resources": "m:{user}"}, {"resources": "m:*"}, CRON),
        ({"resources": "m:alice"}, {"resources": "m:{user}"}, BOB),
        (
            {"resources": ["m:alice", "m:bob", "m:newcomer", "m:someone"]},
            {"resources": "m:{user}"},
            "agent:a",
        ),
        ({"resources": "m:user:{user}"}, {"resources": "m:{principal}"}, CRON),
        ({"args": {"x": {"none_of": "{principal}"}}}, {"args": {"x": BOB}}, BOB),
    ],
)
def test_diff_tries_each_name(old, new, gains):
    diff = Gate.diff(model(old), model(new))
    assert diff.verdict == ("widens" if gains else "no_widening")
    assert not gains or diff.widenings[0].subject.startswith(gains)


def test_diff_tries_an_agent_for_each_principal():
    old, new = (
        model({"to": BOB}, {"to": "agent:a", "args": {"x": x}}) for x in ({"none_of": "{user}"}, "bob")
    )
    assert "user:bob starts" in Gate.diff(old, new).widenings[0].assumes[0]


def test_diff_doubts_an_exclusion_that_goes_for_someone_who_may_yet_join():
    old, new = (model({"args": {"x": x}}) for x in ({"none_of": "{principal}"}, "user:carol"))
    assert Gate.diff(old, new).verdict == "undecided"
