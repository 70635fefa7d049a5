"""Finding the calls that a change lets through. Each is put to `decide`, under both graphs."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, partial

from narrowgate.graph.analysis.diff.differences import Differences, below
from narrowgate.graph.analysis.diff.policy import telling_arguments
from narrowgate.graph.analysis.diff.proposals import CallFinder, Proposals
from narrowgate.graph.analysis.diff.trials import Trial, Trials
from narrowgate.graph.analysis.results import Widening, caller_text
from narrowgate.graph.analysis.view import View, request_for, rules_on_fields, table_outcomes, with_fields
from narrowgate.graph.base import limits, times
from narrowgate.graph.base.errors import InvalidInput, Witness
from narrowgate.graph.base.progress import counted
from narrowgate.graph.base.records import MUST_AUTHORIZE, DecisionRecord
from narrowgate.graph.base.values import Json
from narrowgate.graph.base.work import TooComplex, Work
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.core.chain import Chain
from narrowgate.graph.core.walk import GRANTED
from narrowgate.graph.engine.answers import answer_to
from narrowgate.graph.rights.tools import Tool
from narrowgate.graph.rules.kinds import permitted_tools
from narrowgate.graph.rules.repeats import KEY_ARGUMENT

ReadLedger = Callable[[str], Json | None]
_STRICTNESS = {"allow": 0, "allow_with_constraints": 0, "approval_required": 1, "deny": 2}
_GUESSES_A_TOOL = 20  # callers on whom to try a changed rule or template


def is_more_lenient(after: DecisionRecord, before: DecisionRecord) -> bool:
    """Of two decisions' records: a milder outcome, or the same with a constraint gone."""
    now, then = (_STRICTNESS[record["outcome"]] for record in (after, before))
    kept, had = ({c["name"] for c in record.get("constraints", ())} for record in (after, before))
    return now < then or (now == then and bool(had - kept - {MUST_AUTHORIZE}))


class WideningSearch:
    def __init__(self, changes: Differences, read_ledger: ReadLedger, opaque: set[str]) -> None:
        """`opaque` are the tools whose rules or templates changed in a way that can only be guessed at."""
        self.changes, self.read_ledger = changes, read_ledger
        self.old, self.new = changes.old, changes.new
        self.widenings: list[Widening] = []
        self.lifted: dict[str, str] = {}
        self.doubts: dict[str, None] = {}
        self.is_cut_short = False
        self._guesses = dict.fromkeys(opaque, _GUESSES_A_TOOL)
        self._finder = CallFinder(changes, Work(limits.ANALYSIS_STEPS), self.doubts.setdefault)
        self._shown: set[tuple[str, str]] = set()  # each holder and tool with a widening
        self._times = cache(self._times_of)
        self._timed_rules = cache(self._times_of_rules)

    def run(self) -> None:
        try:
            for trial in counted(Trials(self.changes, of_everyone=bool(self._guesses)), "comparing callers"):
                task = trial.new.task
                tools = self.new.graph.tools.keys() & (task.scope.by_action if task else self.new.graph.tools)
                for action in sorted(tools if self.changes.moved else tools & {*trial.tools, *self._guesses}):
                    if len(self.widenings) >= limits.WIDENINGS_SHOWN:
                        self.is_cut_short = True
                        return
                    self._try(trial, self.new.graph.tools[action])
        except TooComplex:
            self.doubts[f"the search is over the limit of {limits.ANALYSIS_STEPS:,} steps"] = None

    def _try(self, trial: Trial, tool: Tool) -> None:
        holders = [trial.holder] if trial.holder else trial.new.holders
        if trial.assumes and all((holder, tool.name) in self._shown for holder in holders):
            return
        for now in self._moments(trial, tool.name):
            self._finder.work.spend(8)
            after = self.new.needs(trial.new, tool.name, now)
            if after is None:
                continue
            proposals = Proposals(self._finder, trial, tool, now, after)
            for resource, ban in proposals.unbanned() if trial.holder else ():
                who = trial.holder if trial.holder in trial.new.holders else f"members of {trial.holder}"
                when = f" at {times.to_text(now)}" * (now != self.changes.now)
                self.lifted.setdefault(
                    ban, f"{ban} no longer keeps {who} from {tool.name} on {resource}{when}"
                )
            if widening := self._searched(proposals) or self._guessed(proposals):
                self.widenings.append(widening)
                groups = (self.new.graph.holder(holder, now).groups for holder in trial.new.holders)
                names = holders if trial.assumes else [name for each in groups for name in each]
                self._shown.update((name, tool.name) for name in names)
                self._guesses.pop(tool.name, None)
                return

    def _searched(self, proposals: Proposals) -> Widening | None:
        trial, action, now = proposals.trial, proposals.tool.name, proposals.now
        if "deny" in table_outcomes(self.new.graph, trial.new, action) or (
            trial.holder is None
            and not permitted_tools(self.new.graph, [action], trial.new.subject, trial.new.task)
        ):
            return None
        doubt = None
        for witness in proposals.calls(partial(self._graphs_differ, trial, now)):
            if widening := self._confirm(trial, now, witness):
                return widening
            witness = self._as_run(witness)[0]
            reason = self._decide(self.new, trial.new, now, witness)["reason"]
            who = caller_text(trial.new.subject, trial.new.task_id)
            doubt = doubt or (
                f"the graph now lets {who} call {witness}; that very call is answered no better than before "
                f"({reason}), but one like it may be"
            )
        if doubt:
            self.doubts[doubt] = None
        return None

    def _guessed(self, proposals: Proposals) -> Widening | None:
        trial, tool = proposals.trial, proposals.tool
        for witness in proposals.any_call() if self._guesses.get(tool.name) else ():
            self._guesses[tool.name] -= 1
            for call in _refitted(witness, self.old.graph.tools.get(tool.name, tool), tool):
                if widening := self._confirm(trial, proposals.now, call):
                    return widening
        return None

    def _confirm(self, trial: Trial, now: int, witness: Witness) -> Widening | None:
        for call in (call for each in self._as_run(witness) for call in self._to_get_past_policy(each)):
            after = self._decide(self.new, trial.new, now, call)
            before = self._decide(self.old, trial.old or trial.new, now, call, has_task=trial.old is not None)
            if is_more_lenient(after, before):
                return Widening(
                    subject=trial.new.subject,
                    task=trial.new.task_id,
                    **call.to_dict(),
                    at=times.to_text(now),
                    before=before["outcome"],
                    after=after["outcome"],
                    assumes=list(trial.assumes),
                )
        return None

    def _as_run(self, witness: Witness) -> list[Witness]:
        """The call with its template's fields, if a rule reads one."""
        tool = self.new.graph.tools[witness.action]
        rules = list(rules_on_fields([self.old.graph, self.new.graph], tool))
        spellings = with_fields(tool, witness.resource, witness.args, rules) if rules else [witness.args]
        return [Witness(witness.action, witness.resource, args) for args in spellings]

    def _to_get_past_policy(self, witness: Witness) -> Iterator[Witness]:
        """The call, and others like it that a rule may treat differently."""
        yield witness
        action, args = witness.action, witness.args
        bundles = [*active_bundles(self.old.graph), *active_bundles(self.new.graph)]
        if any(bundle.needs_idempotency_key(action) for bundle in bundles):
            args = {KEY_ARGUMENT: "example"} | args
            yield Witness(action, witness.resource, args)
        charges = self.old.graph.tools[action].charges if action in self.old.graph.tools else {}
        for name in (name for name in charges.values() if isinstance(name, str)):
            yield Witness(action, witness.resource, args | {name: -1})  # which no charged argument may be
        tool = self.new.graph.tools[action]
        for extra in telling_arguments(list(dict.fromkeys(bundles)), action):
            with suppress(InvalidInput):  # another value of a field names another resource, or none
                touched = tool.resources(witness.resource, args | extra)
                yield Witness(
                    action, witness.resource if witness.resource in touched else touched[0], args | extra
                )

    def _decide(
        self, view: View, caller: Chain, now: int, call: Witness, has_task: bool = True
    ) -> DecisionRecord:
        self._finder.work.spend(32)
        task = caller.task if has_task else None
        return answer_to(view.graph, request_for(caller, call), task, now, self.read_ledger).record

    def _graphs_differ(self, trial: Trial, now: int, call: Witness) -> bool:
        if self.new.walk(trial.new, call, now).reason != GRANTED:
            return False
        # What a tool charges is not the walk's concern.
        old_tool, tool = self.old.graph.tools.get(call.action), self.new.graph.tools[call.action]
        if old_tool and old_tool.charges != tool.charges and self._confirm(trial, now, call):
            return True
        return trial.old is None or self.old.walk(trial.old, call, now).reason != GRANTED

    def _moments(self, trial: Trial, action: str) -> list[int]:
        """Now, and each later moment at which something that bears on the call starts or ends."""
        moments = {trial.old.task.expires_at} if trial.old and trial.old.task else set()
        for holder in {*trial.new.holders, *(trial.old.holders if trial.old else ())}:
            memberships, with_rules = self._times(holder)
            moments = moments.union(memberships, *(self._timed_rules(name, action) for name in with_rules))
        now, end = self.changes.now, trial.new.task.expires_at if trial.new.task else times.NEVER
        return [now, *sorted(moment for moment in moments if now < moment < end)]

    def _times_of(self, holder: str) -> tuple[set[int], set[str]]:
        """When its memberships start and end, and those of its groups that have rules."""
        graphs = self.old.graph, self.new.graph
        groups = below([holder], *(graph.members for graph in graphs))
        edges = (edge for graph in graphs for name in groups for edge in graph.members.leaving(name))
        moments = {moment for edge in edges for moment in (edge.not_before, edge.expires_at) if moment}
        return moments, {name for name in groups if any(name in g.grants or name in g.bans for g in graphs)}

    def _times_of_rules(self, holder: str, action: str) -> set[int]:
        lists = (view.held(kind, holder) for view in (self.old, self.new) for kind in ("grant", "ban"))
        edges = (rule.edge for rules in lists for rule in rules.get(action, ()))
        return {moment for edge in edges for moment in (edge.not_before, edge.expires_at) if moment}


def _refitted(witness: Witness, old: Tool, new: Tool) -> Iterator[Witness]:
    """The call, and the same with an argument that the two definitions of its tool may read differently."""
    yield witness
    takes = new.args if new.args is not None else {*old.field_arguments, "another"}
    names = set(takes).difference(old.args if old.args is not None else takes)
    if old.spec.get("resource") != new.spec.get("resource"):
        names |= old.field_arguments | new.field_arguments
    path = witness.resource.partition(":")[2]
    for name in sorted(names):
        for value in (path, path.upper(), [path], f"{path}x"):
            yield Witness(witness.action, witness.resource, witness.args | {name: value})
