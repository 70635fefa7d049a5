"""Whatever is wrong with a warrant or a proof is a denial."""

import subprocess
import sys
from concurrent.futures import Future, ThreadPoolExecutor

import jwt
import pytest
from joserfc.jwa import EdDSAAlgorithm

from narrowgate import HolderKey, InvalidInput, Refused, Verifier
from narrowgate.graph.base import limits
from narrowgate.graph.warrants import chains, format, issuing
from tests.warrants.conftest import AUDIENCE, REFUND, decoded, encoded, link, proof_for, signed


def at_most(amount):
    return {"actions": "refund", "args": {"amount": {"max": amount}}}


@pytest.fixture
def chain(desk):
    """A warrant and two links, and the three keys."""
    keys, warrant = [desk.key, desk.new_key(), desk.new_key()], desk.issue()
    for giver, receiver, most in zip(keys, keys[1:], (100, 50), strict=False):
        warrant = giver.hand_on(warrant, to=receiver.public, scope=at_most(most))
    assert desk.check(warrant, key=keys[-1])
    return warrant, keys


def reason_for(desk, text, key, genuine):
    return desk.verifier.check(text, "refund", REFUND, proof=proof_for(text, key, genuine)).reason


def changed(text):
    for at, letter in enumerate(text):
        yield text[:at] + chr(ord(letter) ^ 1) + text[at + 1 :]


def test_any_changed_byte_of_a_warrant_is_denied(desk, chain):
    warrant, keys = chain
    assert reason_for(desk, warrant, keys[-1], warrant) == "granted"
    # A warrant is read before its proof, so these need none of their own.
    assert {desk.verifier.check(text, "refund", REFUND).reason for text in changed(warrant)} == {
        "invalid_warrant"
    }


def test_any_changed_byte_of_a_proof_is_denied(desk):
    warrant = desk.issue()
    proof = desk.key.prove(warrant, "refund", REFUND)
    assert {desk.verifier.check(warrant, "refund", REFUND, proof=p).reason for p in changed(proof)} == {
        "invalid_proof"
    }
    assert desk.verifier.check(warrant, "refund", REFUND, proof=proof)


@pytest.mark.parametrize("order", ["0", "01", "02", "021", "102", "12", "2", "0112", "0122", "0012"])
def test_a_dropped_or_reordered_link_is_denied(desk, chain, order):
    warrant, keys = chain
    text = "~".join(warrant.split("~")[int(at)] for at in order)
    expected = "wrong_holder" if "012".startswith(order) else "invalid_warrant"
    assert reason_for(desk, text, keys[-1], warrant) == expected


def test_a_link_does_not_move_to_another_warrant_of_its_signer(desk, chain):
    warrant, keys = chain
    moved = desk.issue() + warrant[warrant.index("~") :]
    assert reason_for(desk, moved, keys[-1], warrant) == "invalid_warrant"


def test_only_the_last_holder_can_prove_or_link(desk, chain):
    warrant, keys = chain
    for key in (*keys[:-1], desk.new_key()):
        assert desk.check(warrant, key=key).reason == "wrong_holder"
        forged = link(warrant, key, receiver := desk.new_key(), "refund")
        assert reason_for(desk, forged, receiver, warrant) == "invalid_warrant"


def test_another_audience_is_denied(desk):
    warrant, desk.verifier = desk.issue(), desk.new_verifier(audience="mail")
    assert desk.check(warrant).reason == "wrong_audience"


def test_another_tenant_is_denied(desk, new_desk):
    other = new_desk(tenant="other")
    theirs = other.issue()
    assert desk.check(theirs, key=other.key).reason == "invalid_warrant"
    both = {"keys": desk.gate.jwks()["keys"] + other.gate.jwks()["keys"]}
    desk.verifier = Verifier(both, audience=AUDIENCE, tenant="acme", clock=desk.clock)
    assert desk.check(theirs, key=other.key).reason == "wrong_tenant"
    assert desk.check(desk.issue())


@pytest.mark.parametrize("algorithm", ["none", "None", "HS256", None])
@pytest.mark.parametrize("keeps_signature", [False, True])
def test_alg_none_is_denied(desk, chain, algorithm, keeps_signature):
    def unsigned(part):
        _, payload, signature = part.split(".")
        return f"{encoded(decoded(part, 0) | {'alg': algorithm})}.{payload}.{signature * keeps_signature}"

    warrant, keys = chain
    root, first, last = warrant.split("~")
    assert reason_for(desk, unsigned(root), keys[0], root) == "invalid_warrant"
    assert reason_for(desk, f"{root}~{first}~{unsigned(last)}", keys[-1], warrant) == "invalid_warrant"
    proof = unsigned(keys[-1].prove(warrant, "refund", REFUND))
    assert desk.verifier.check(warrant, "refund", REFUND, proof=proof).reason == "invalid_proof"


def test_no_part_passes_for_another(desk):
    task = desk.start()
    warrant, token = desk.issue(task), desk.gate.issue_token(task, audience=AUDIENCE)
    assert desk.gate.introspect(warrant) is None
    assert reason_for(desk, token, desk.key, warrant) == "invalid_warrant"
    for kind in (format.LINK, format.PROOF):
        assert (
            reason_for(desk, signed(kind, decoded(warrant), desk.key), desk.key, warrant) == "invalid_warrant"
        )
    as_link = signed(format.LINK, decoded(desk.key.prove(warrant, "refund", REFUND)), desk.key)
    assert desk.verifier.check(warrant, "refund", REFUND, proof=as_link).reason == "invalid_proof"


def test_a_service_that_verifies_task_tokens_does_not_take_a_warrant_for_one(desk):
    task = desk.start()
    warrant, token = desk.issue(task), desk.gate.issue_token(task, audience=AUDIENCE)
    key = jwt.PyJWKSet.from_dict(desk.gate.jwks()).keys[0]
    terms = {"algorithms": ["EdDSA"], "issuer": "narrowgate", "audience": AUDIENCE}
    terms["options"] = {"verify_exp": False, "verify_iat": False}  # the desk has its own clock
    assert jwt.decode(token, key, **terms)["task"] == task.id
    with pytest.raises(jwt.InvalidAudienceError):
        jwt.decode(warrant, key, **terms)


def test_a_verifier_that_is_older_than_the_gate_denies(desk, monkeypatch):
    warrant = desk.issue()
    proof = desk.key.prove(warrant, "refund", REFUND)
    monkeypatch.setattr(chains, "RULES_VERSION", chains.RULES_VERSION - 1)
    decision = desk.verifier.check(warrant, "refund", REFUND, proof=proof)
    assert decision.reason == "invalid_warrant" and "upgrade" in decision.message


@pytest.mark.parametrize(
    ("proved", "called"),
    [
        (("refund", REFUND), ("read", REFUND)),
        (("refund", REFUND), ("refund", REFUND | {"amount": 41})),
        (("refund", REFUND), ("refund", REFUND | {"note": None})),
        (("refund", REFUND), ("refund", REFUND | {"order_id": "900"})),
        (("refund", REFUND | {"n": 2**70}), ("refund", REFUND | {"n": 2**70 + 1})),
        (("refund", REFUND | {"n": 1}), ("refund", REFUND | {"n": True})),
    ],
)
def test_a_proof_is_for_one_call(desk, proved, called):
    warrant = desk.issue()
    assert (
        desk.verifier.check(warrant, *called, proof=desk.key.prove(warrant, *proved)).reason
        == "invalid_proof"
    )


def test_a_proof_is_for_one_warrant_and_resource(desk):
    warrant = desk.issue()
    proof = desk.key.prove(warrant, "read", resource="order:900")
    for text, resource in ((desk.issue(), "order:900"), (warrant, "order:901"), (warrant, None)):
        assert desk.verifier.check(text, "read", proof=proof, resource=resource).reason == "invalid_proof"
    assert desk.verifier.check(warrant, "read", proof=proof, resource="order:900")


def test_a_proof_survives_a_trip_through_json(desk):
    warrant = desk.issue()
    proof = desk.key.prove(warrant, "refund", {"order_id": 900, "amount": 40.0, "tags": (1e23, "é")})
    assert desk.verifier.check(warrant, "refund", {"tags": [10**23, "é"]} | REFUND, proof=proof)


def test_a_replayed_proof_is_denied(desk):
    warrant = desk.issue()
    proof = desk.key.prove(warrant, "refund", REFUND)

    def reason(_=None):
        return desk.verifier.check(warrant, "refund", REFUND, proof=proof).reason

    with ThreadPoolExecutor(8) as threads:
        assert sorted(threads.map(reason, range(32))) == ["granted"] + ["replayed_proof"] * 31
    desk.verifier.trust(desk.gate.jwks())
    desk.wait(59)
    assert reason() == "replayed_proof"
    desk.wait(1)
    assert reason() == "stale_proof"
    assert desk.check(warrant)  # which forgets the first
    desk.wait(-30)
    assert reason() == "stale_proof"


def test_workers_can_share_what_they_have_seen(desk):
    seen = {}

    def first_use(name, seconds):
        return name not in seen and not seen.update({name: seconds})

    def broken(name, seconds):
        raise ConnectionError

    warrant = desk.issue()
    proof = desk.key.prove(warrant, "refund", REFUND)
    workers = [desk.new_verifier(first_use=each) for each in (broken, first_use, first_use)]
    reasons = [worker.check(warrant, "refund", REFUND, proof=proof).reason for worker in workers]
    assert reasons == ["internal_error", "granted", "replayed_proof"]
    assert min(seen.values()) >= limits.PROOF_SECONDS


def test_an_answer_that_is_yet_to_come_is_no_first_use(desk):
    async def seen_before(name, seconds):
        return False

    with pytest.raises(InvalidInput, match="not async"):
        desk.new_verifier(first_use=seen_before)
    for first_use in (lambda *given: seen_before(*given), lambda *_: Future()):
        desk.verifier = desk.new_verifier(first_use=first_use)
        decision = desk.check(desk.issue())
        assert decision.reason == "internal_error" and "must not be async" in decision.message


def test_a_full_memory_denies_until_proofs_go_stale(desk, monkeypatch):
    monkeypatch.setattr(limits, "REMEMBERED_PROOFS", 2)
    warrant = desk.issue()
    assert [desk.check(warrant).reason for _ in range(3)] == ["granted", "granted", "too_many_proofs"]
    desk.wait(60)
    assert desk.check(warrant)


def test_clocks_may_differ_a_little_and_an_early_one_lifts_no_ban(desk):
    desk.gate.ban(to="user:alice", actions="read", resources="*", not_before=desk.now)
    warrant, issued = desk.issue(), desk.now
    for behind, reasons in ((30, ["granted", "banned"]), (31, ["invalid_warrant"] * 2)):
        desk.now = issued
        proofs = {action: desk.key.prove(warrant, action, REFUND) for action in ("refund", "read")}
        desk.wait(-behind)
        assert [desk.verifier.check(warrant, a, REFUND, proof=p).reason for a, p in proofs.items()] == reasons
    desk.wait(100)
    proof = desk.key.prove(warrant, "refund", REFUND)
    desk.wait(-31)
    assert desk.verifier.check(warrant, "refund", REFUND, proof=proof).reason == "stale_proof"


def test_an_oversized_warrant_is_refused_before_it_is_parsed(desk, monkeypatch):
    warrant, parsed = desk.issue(), []
    monkeypatch.setattr(format.jws, "extract_compact", lambda *args, **options: parsed.append(args))
    assert desk.verifier.check(warrant + "~" * limits.WARRANT_LENGTH, "refund").reason == "warrant_too_large"
    assert parsed == []


@pytest.mark.parametrize(
    "junk", [None, 7, b"a.b.c", [], "", "~", "a.b.c", "\ud800", "e30.e30.", "W10.W10.AA"]
)
def test_junk_is_a_denial(desk, junk):
    warrant = desk.issue()
    proof = desk.key.prove(warrant, "refund", REFUND)
    decisions = [
        desk.verifier.check(junk, "refund", REFUND, proof=proof),
        desk.verifier.check(warrant, junk, REFUND, proof=proof),
        desk.verifier.check(warrant, "refund", junk, proof=proof),
        desk.verifier.check(warrant, "refund", REFUND, proof=junk),
    ]
    assert {decision.to_dict()["outcome"] for decision in decisions} == {"deny"}
    assert "internal_error" not in {decision.reason for decision in decisions}
    for call in (
        lambda: desk.gate.issue_warrant(desk.start(), audience=AUDIENCE, holder=junk),
        lambda: Verifier(junk, audience=AUDIENCE),
        lambda: HolderKey({"d": junk}),
    ):
        with pytest.raises(InvalidInput):
            call()


def test_a_warrant_ends_in_five_minutes_or_with_its_task(desk):
    usual, short = desk.issue(), desk.issue(desk.start(ttl=90.5), ttl="1h")
    for seconds, expected in (
        (90.4, [True, True]),
        (0.1, [True, False]),
        (209.4, [True, False]),
        (0.1, [False] * 2),
    ):
        desk.wait(seconds)
        assert [desk.check(each).reason for each in (usual, short)] == [
            "granted" if is_live else "warrant_expired" for is_live in expected
        ]


def test_an_ended_task_gets_no_warrant(desk):
    desk.gate.close_task(task := desk.start())
    with pytest.raises(Refused, match="task_closed"):
        desk.issue(task)


def test_a_revoked_key_ends_warrants_that_were_seen_before(desk):
    warrant = desk.issue()
    for revoke, reason in ((False, "granted"), (True, "invalid_warrant")):
        desk.gate.rotate_signing_key(revoke=revoke)
        desk.verifier.trust(desk.gate.jwks())
        assert desk.check(warrant).reason == reason


def test_a_revoked_key_ends_a_warrant_that_was_being_issued(desk, monkeypatch):
    task, packed = desk.start(), issuing._packed

    def overtaken(edges):
        found = packed(edges)
        desk.gate.close_task(task)
        desk.gate.rotate_signing_key(revoke=True)
        return found

    monkeypatch.setattr(issuing, "_packed", overtaken)
    warrant = desk.issue(task)
    desk.verifier.trust(desk.gate.jwks())
    assert desk.check(warrant).reason == "invalid_warrant"


def test_a_chain_seen_before_costs_one_signature_and_the_memory_of_them_is_bounded(desk, chain, monkeypatch):
    warrant, keys = chain
    counted, verify = [], EdDSAAlgorithm.verify
    monkeypatch.setattr(EdDSAAlgorithm, "verify", lambda *args: counted.append(1) or verify(*args))
    assert desk.check(warrant, key=keys[-1]) and len(counted) == 1
    monkeypatch.setattr(limits, "REMEMBERED_WARRANT_BYTES", len(warrant))
    assert desk.check(desk.issue())
    counted.clear()
    assert desk.check(warrant, key=keys[-1]) and len(counted) == 4


def test_issuing_is_logged_without_the_warrant(desk):
    warrant = desk.issue(task := desk.start())
    (record,) = desk.gate.log(kind="warrant", task=task.id).records
    assert (record.details["warrant"], record.details["audience"]) == (decoded(warrant)["jti"], AUDIENCE)
    assert warrant.rpartition(".")[2] not in str(record.to_dict())
    assert desk.gate.audit_verify() and desk.gate.audit_replay()


def test_a_verifier_loads_no_store_and_no_server():
    code = "import sys; from narrowgate import HolderKey, Verifier; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert "joserfc" in loaded.split()
    assert {"sqlalchemy", "sqlite3", "fastapi", "httpx"}.isdisjoint(loaded.split())
