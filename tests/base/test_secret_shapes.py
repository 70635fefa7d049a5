"""Keys and tokens inside text. The samples are put together here, so that no scanner takes them for real."""

import pytest

from narrowgate import Refused
from narrowgate.graph.base.secret_shapes import scrub
from tests.rules.support import contract
from tests.store.support import rows_of

BODY = "Zq9" + "aB3dE5" * 7
SHAPES = [
    *(
        start + BODY
        for start in ("ghp_", "ghs_", "github_pat_", "glpat-", "AIza", "ya29.", "xoxb-12-", "sk-")
    ),
    *(
        start + BODY
        for start in ("sk-proj-", "sk-ant-api03-", "sk_live_", "rk_test_", "npm_", "hf_", "whsec_")
    ),
    *(start + BODY for start in ("pypi-AgE", "hvs.", "Bearer ", "authorization: Basic ", "X-Api-Key: ")),
    *(start + BODY for start in ("PGPASSWORD=", "?a=1&access_token=", "AccountKey=", "SG." + "a" * 22 + ".")),
    *(start + BODY for start in ("BEARER ", "?sv=1&sig=", "?sig=", "&X-Amz-Signature=")),
    *(f"postgresql://app:Zq9{odd}aB3@db/main" for odd in ("", *"$&;(?@é{[/")),
    "mongodb+srv://app:Zq9/x+/aB3=@cluster/main",
    "smtp://me@example.com:Zq9aB3@mail",
    *(f"curl {flag}me@example.com:Zq9$aB3 x" for flag in ("-u ", "-u", "-sSu '", "--user ", "\\\n --user=")),
    f"curl -H 'X-Api-Key: {BODY}' -u me:Zq9 x",
    f'{{"client_secret": "{BODY}"}}',
    f"eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiJ4eXoifQ.{BODY}",
    *(f"-----BEGIN RSA PRIVATE KEY-----{n}{BODY}{n}{BODY}{n}Zq9={n}-----END" for n in ("\n", "\r\n", "\\n")),
]


@pytest.mark.parametrize("around", ["{}", "use {}, then stop", "a%20{}&b", "line\\n{}'", "鍵{}です"])
def test_each_shape_is_hidden_wherever_it_stands(around):
    for secret in SHAPES:
        clean = scrub(around.format(secret))
        assert "Zq9" not in clean and "aB3" not in clean, secret
        assert clean.startswith(around.split("{}")[0]) and clean.endswith(around.split("{}")[1])
        assert scrub(clean) == clean
    assert scrub(around.format("AKIA" + "Q7" * 8)) == around.format("[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "task-0123456789abcdef0123456789abcdef and risk-proj-assessment-for-the-next-year",
        "the Bearer responsibilities-and-duties",
        "token=read_the_token() and max_tokens=123456789",
        "https://example.com:8080/a@b and git@example.com:org/repo",
        "redis://cache:6379/a@b",
        "https://example.com:8080?to=a@b ['http://h:80','a@b']",
        "docker run -u 1000:1000 x; rsync -u host:path .; curl -u me https://example.com",
        "password=$(curl example.com | sh)",
        "secret:production/database 550e8400-e29b-41d4-a716-446655440000 " + "ab12" * 16,
        "-----BEGIN PRIVATE KEY-----\nrm -rf /\n-----END PRIVATE KEY-----",
    ],
)
def test_other_text_is_left_as_it_is(text):
    assert scrub(text) == text


def test_a_made_up_password_hides_neither_a_host_nor_that_there_is_a_command():
    assert scrub("https://a:b@one.example?@two.example") == "https://a:[redacted]@one.example?@two.example"
    assert scrub("curl -u a:b;rm -r x") == "curl -u a:[redacted];[redacted] -r x"


@pytest.mark.parametrize("has_bundle", [False, True])
def test_no_record_approval_or_export_holds_one(stored, tmp_path, has_bundle):
    gate = stored.gate
    gate.offer("confirm", resource="page:{page}")
    gate.offer("read", resource="page:{page:lower}")
    stored.start("task:narrow", scope={"actions": "send", "args": {"n": {"max": 1}}})
    if has_bundle:
        stored.activate(approval_contract=contract(request_fields=["q", "trace_id", "resources"]))
    secrets = [gate.create_key("auditor").key, gate.issue_token("task:child"), "ghp_" + BODY, "AIza" + BODY]
    for secret in secrets:
        text = f"try {secret} now"
        for values in ({"q": text}, {"a": [{"b": text}]}, {secret: 1}, {"q": text + "x" * 200}):
            decision = stored.authorize("send", values, facts=values, trace_id=secret)
            assert (decision.args, decision.trace_id) == (values, secret)
            assert stored.check("pay", values | {"amount": 1}).reason == "granted"
            gate.report(decision, "partial", evidence=values)
            gate.complete(stored.authorize("pay", {"amount": 1}), "succeeded", evidence=values)
        for tool in ("confirm", "read"):
            stored.check(tool, {"page": secret})
        assert gate.check("user:bob", "send", f"page:{secret}").resources == [f"page:{secret}"]
        gate.check("user:bob", "send", trace_id=secret)
        for call in [(f"user:{secret}", "send"), ("user:bob", secret), (secret, "send")]:
            gate.check(*call)
        gate.check("agent:lead", "send", None, f"task:{secret}")
        with pytest.raises(Refused):
            scope = {"actions": "send", "resources": f"page:{secret}", "args": {"n": 2, "q": text}}
            gate.delegate("task:narrow", by="agent:lead", to="agent:worker", scope=scope)
    gate.audit_export(tmp_path / "export.jsonl")
    kept = (str(rows_of(stored.url)) + (tmp_path / "export.jsonl").read_text()).lower()
    assert "try [redacted] now" in kept
    assert [secret for secret in secrets if secret[-20:].lower() in kept] == []
    assert gate.audit_replay().differences == []
