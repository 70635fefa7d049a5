"""Verifying a proof and deciding from a warrant at depth 4, against Tenuo's `check_chain`."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from bench import peers
from bench.timing import Contender, Target, over_runs, race, show
from bench.workload import calls, scope, start_chain
from narrowgate import Gate, HolderKey, Verifier

DEPTH, ROUNDS, AUDIENCE = 4, 20, "service"
WAYS = {"handed on at the gate": 0, "handed on by links": DEPTH - 1}


def verifying(links: int, *, is_seen: bool) -> Contender:
    """Each call has a proof of its own, signed ahead. At first sight it has a warrant of its own too."""
    moment = datetime.now(UTC)

    def clock() -> datetime:
        """Stopped, as Tenuo's is, so that the proofs stay fresh."""
        return moment

    keys = [HolderKey(clock=clock) for _ in range(links + 1)]
    asked = calls(DEPTH, True, count=100 if is_seen else 10)
    with Gate(clock=clock) as gate:
        _, task = start_chain(gate, DEPTH - links)

        def new_warrant() -> str:
            warrant = gate.issue_warrant(task, audience=AUDIENCE, holder=keys[0].public)
            for number in range(links):
                narrower = scope(DEPTH - links + number)
                warrant = keys[number].hand_on(warrant, to=keys[number + 1].public, scope=narrower)
            return warrant

        verifier, seen, work = Verifier(gate.jwks(), audience=AUDIENCE, clock=clock), new_warrant(), []
        for tool, path, args in asked * (ROUNDS + 1):
            warrant, resource = seen if is_seen else new_warrant(), f"doc:{path}"
            work.append(
                (
                    warrant.encode(),
                    tool,
                    resource,
                    args,
                    keys[-1].prove(warrant, tool, args, resource=resource),
                )
            )

    def ask(_: object) -> object:
        warrant, tool, resource, args, proof = work.pop()
        # Decoded here, as from a request: Python would remember the hash of a text that it has seen.
        return verifier.check(warrant.decode(), tool, args, proof=proof, resource=resource)

    return Contender(ask, range(len(asked)))


def once(folder: Path) -> Iterator[Target]:
    contenders = {"tenuo": peers.tenuo_chain(DEPTH, True)}
    for way, links in WAYS.items():
        contenders[way] = verifying(links, is_seen=True)
        contenders[f"first sight, {links} links"] = verifying(links, is_seen=False)
    show(took := race(contenders, ROUNDS))
    for way in WAYS:
        ratio = took["tenuo"].mean / took[way].mean
        yield Target(f"a warrant {way}: times as fast as tenuo", ratio, 1, at_least=True)


def run(folder: Path) -> Iterator[Target]:
    return over_runs(once, folder)
