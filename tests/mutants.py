"""Break the engine in one way at a time, and show that the properties notice: python -m tests.mutants [NAME...]

Each mutant is made in a temporary copy of the package. Exits 1 if one survives or no longer applies.
"""

# ruff: noqa: E501 (one mutant a line)

import io
import multiprocessing
import os
import shutil
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
FAILED = 10  # not 1, which is also how a process that crashes exits
MACHINE, RELATED = "ever_widens and grants", "ever_widens and relations"
WARM, BANS, HANDOFFS, TAKEN = "warm_graph", "bans_agree", "just_when_it_widens", "taken_away"
FLOW, LABELS, TEXT = "flow_only_restricts", "sheds_a_label", "only_stood_in_text"
WARRANTS = "a_warrant_agrees"
WORD = "agents_word"

# name: (text that occurs once in all of graph/, what replaces it, the properties that must fail)
# fmt: off
MUTANTS = {
    "skip-ancestors": ("in self.chain.hops:", "in self.chain.hops[-1:]:", MACHINE),
    "skip-the-root": ("in self.chain.hops:", "in self.chain.hops[1:] or self.chain.hops:", MACHINE),
    "skip-the-principal": ("parent else (self.principal,)", "parent else ()", MACHINE),
    "skip-middle-agents": ("parent.holders if parent", "parent.holders[:1] if parent", MACHINE),
    "outlive-the-parent": ("min(edge.expires_at, parent.expires_at)", "edge.expires_at", MACHINE),
    "inherit-human-origin": ('origin: str = "agent"', "origin: str = parent.origin", MACHINE),
    "use-pass-only-scope": ("self.chain.may_use(permission, hop.agent) and ", "", MACHINE),
    "edge-counts-at-its-end": ("now < self.expires_at", "now <= self.expires_at", MACHINE),
    "max-is-exclusive": ("low <= value <= high", "low <= value < high", MACHINE),
    "stale-standing": ("self._holders.pop(holder, None)", "pass", MACHINE),
    "stale-roles": ("self._roles_of.clear()", "pass", TAKEN),
    "no-catch-up": ("self.history.move(self.graph, self._head, head)", "self.graph.revision = head.revision", MACHINE),
    "sync-keeps-old-groups": ("draft.end([edge], RENEWAL if edge.target in targets else owner)", "pass", TAKEN),
    "reload-undoes-revocation": ("if key in revoked:", "if False:", TAKEN),
    "relation-of-the-principal": ("relations.index(), holder, relation", "relations.index(), 'user:ann', relation", RELATED),
    "stale-tuples": ("self._index.remove(edge.id, tuple_of(edge))", "self.edges[edge.id] = edge", RELATED),
    "ignore-bans": ("if with_bans else None", "if False else None", BANS),
    "recursion-misses-bans": ("shown is None and below:", "False:", BANS),
    "stale-shortcuts": ("-> None:\n        self.shortcuts.clear()", "-> None:", WARM),
    "shortcut-never-ends": (" and shortcut.since <= now < shortcut.until", "", WARM),
    "shortcut-over-timed-grant": ("if grant.is_timed:", "if False:", WARM),
    "shortcut-joins-ranges": ("max(lows), min(highs)", "min(lows), max(highs)", WARM),
    "path-without-containers": ("self._edges + self._containment", "self._edges", "path_of_an_allow"),
    "tools-ignores-scopes": ("name) for hop in chain.hops)", "name) for hop in ())", "filter_and_tools"),
    "agents-fill-placeholders": ("working_for(names[0])", "working_for(name)", MACHINE),
    "unfilled-ban-lifts": ("    if not fits:\n        anyone", "    if False:\n        anyone", MACHINE),
    "tenants-share-edges": ("*PACKED_DATA).where(_E.tenant == TENANT)", "*PACKED_DATA).where(_E.tenant >= TENANT)", "one_tenant"),
    "narrowing-skips-ancestors": ("for hop in reversed(chain):", "for hop in chain[-1:]:", HANDOFFS),
    "narrowing-misses-a-bound": (" and self.bounds[1] <= wide.bounds[1]", "", HANDOFFS),
    "narrowing-misses-depth": ("max(stars, default=0) + 1", "1", HANDOFFS),
    "narrowing-inherits-nothing": ("read=read, ", "", HANDOFFS),
    "budget-of-the-leaf-only": ("in task.chain if task and", "in task.chain[-1:] if task and", "spending"),
    "budget-stops-short": ("name), amount) > Decimal(", "name), amount) >= Decimal(", "spending"),
    "bundle-skips-children": ("for a in actors if a.subject", "for a in actors[-1:] if a.subject", "leniently"),
    "policy-runs-for-the-leaf": ("actors[first:]", "actors[-1:]", "leniently"),
    "policy-overrides-the-graph": ("if verdict.reason == GRANTED:\n            for", 'if verdict.reason == "no_grant" and restrictions[0].bound:\n            verdict = verdict._replace(reason=GRANTED)\n        if verdict.reason == GRANTED:\n            for', "no_set_of_bundles"),
    "flow-overrides-the-graph": ("if verdict.reason == GRANTED:\n            for", 'if verdict.reason == "outside_scope" and graph.flow:\n            verdict = verdict._replace(reason=GRANTED)\n        if verdict.reason == GRANTED:\n            for', FLOW),
    "result-vouches-for-named": ("[] if each.must_be_named else [", "[", FLOW),
    "handoff-sheds-labels": ("self.run, self.sealed = parent.run,", "self.run, self.sealed = edge.id,", LABELS),
    "next-turn-sheds-labels": ("return earlier.run", "return earlier.root.edge.id + 1", LABELS),
    "seal-keeps-every-label": ("task.spaces[-1] if label == UNTRUSTED else task.run", "task.spaces[-1]", LABELS),
    "any-field-vouches": ('vouching_values(kept["fields"], settlement.result)', '[(f, v) for f in kept["fields"] for v in texts_in(settlement.result)]', TEXT),
    "word-settles": ('if status == "unknown" or not is_hearsay else ()', "", WORD),
    "word-is-final": ('"said" if is_hearsay else "status"', '"status"', WORD),
    "word-is-a-request": (" and not IS_HEARSAY.get():", ":", WORD),
    "echo-vouches": ('stood = set(kept["arguments"])', "stood = set()", TEXT),
    "warrant-drops-bans": ("graph, [*self._grants, *self._bans]", "graph, [*self._grants]", WARRANTS),
    "warrant-drops-banned-containers": ("self._covering(resting, self._near)", "iter(())", WARRANTS),
    "warrant-drops-what-recursion-meets": ("self._leading_to_banned(resting)", "()", WARRANTS),
    "warrant-drops-where-paths-lead": ("self._kinds_on_disk.intersection(", "frozenset().intersection(", "warrant_agrees and real_paths"),
    "warrant-drops-later-edges": ("first = max(self._start, edge.not_before or self._start)", "first = self._start", WARRANTS),
    "warrant-drops-exclusions": ("goals += [wire.source] if wire.source else []", "goals += [wire.source] if wire.source and wire.source[1].relation != 'blocked' else []", WARRANTS),
    "warrant-drops-bundles": ("(*self._bundles(), *self._flow())", "self._flow()", WARRANTS),
    "offline-skips-labels": ("if not tool.trusted:\n            raise", "if False:\n            raise", "under_flow_a_warrant"),
    "link-is-not-walked": ("        self.task = task\n", "        self.task = task.root\n", "no_links_allow"),
}
# fmt: on


def _run_pytest(folder, selection, profile):
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True  # or a mutant of the same size might outlive its source
    os.environ |= {"HYPOTHESIS_PROFILE": profile, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    options = ["-x", "--tb=no", "-p", "no:cacheprovider", "-k", selection]
    with redirect_stdout(io.StringIO()):
        code = pytest.main([str(ROOT / "tests" / "properties"), *options])
    sys.exit(FAILED if code == pytest.ExitCode.TESTS_FAILED else code)


def run_properties(folder, selection, profile="mutants"):
    """0 if they pass, or FAILED, with the package in `folder` in place of the installed one."""
    context = multiprocessing.get_context("forkserver")
    # Importing these takes longer than catching most mutants.
    context.set_forkserver_preload(
        ["hypothesis.stateful", "pytest", "networkx", "sqlmodel", "alembic.command"]
    )
    process = context.Process(target=_run_pytest, args=(folder, selection, profile))
    process.start()
    process.join()
    return process.exitcode


def places(graph, text):
    """The files under `graph` that hold `text`, each as often as it does."""
    return [path for path in graph.rglob("*.py") for _ in range(path.read_text().count(text))]


def fate(folder, old, new, selection):
    found = places(folder / "narrowgate" / "graph", old)
    if len(found) != 1:
        return f"FOUND {len(found)} TIMES"
    path = found[0]
    source = path.read_text()
    path.write_text(source.replace(old, new))
    try:
        # The examples shift with the source, so a mutant may slip past one short run by luck.
        for profile, caught in (("mutants", "caught"), ("more-mutants", "caught, with more")):
            if code := run_properties(folder, selection, profile):
                return caught if code == FAILED else "DID NOT RUN"
        return "SURVIVED"
    finally:
        path.write_text(source)


def main(names):
    if unknown := set(names) - set(MUTANTS):
        sys.exit(f"no mutant is called {', '.join(sorted(unknown))}")
    chosen, caught = {name: MUTANTS[name] for name in names or MUTANTS}, 0
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        shutil.copytree(ROOT / "src" / "narrowgate", folder / "narrowgate")
        # Otherwise every mutant would seem to be caught.
        if run_properties(folder, " or ".join({f"({mutant[-1]})" for mutant in chosen.values()})):
            sys.exit("the properties fail with no mutant")
        for name, mutant in chosen.items():
            caught += (result := fate(folder, *mutant)).startswith("caught")
            print(f"{name:28} {result:18} {mutant[-1]}", flush=True)
    print(f"{caught} of {len(chosen)} caught")
    return int(caught < len(chosen))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
