"""A gate and the reference's world, changed together."""

from collections import Counter
from datetime import UTC, datetime, timedelta

import pytest

from narrowgate import Gate, InvalidInput, Refused
from tests.properties import reference
from tests.properties.worlds import (
    AGENTS,
    GROUPS,
    PEOPLE,
    RESOURCES,
    ROLES,
    TENANT,
    TOOLS,
    any_call,
    chance,
    near,
    permission,
    some,
)

START = datetime(2026, 6, 1, tzinfo=UTC)
HOUR = 3600
TIMES = ("not_before", "expires_at")


def moment(seconds):
    return START + timedelta(seconds=seconds)


def dated(fields):
    return {name: moment(value) if name in TIMES else value for name, value in fields.items()}


class Mirror:
    """Each method named in WRITES makes one random change. `seen` counts what the run reached."""

    WRITES = (
        *("link", "link", "unlink", "sync", "grant", "grant", "revoke", "ban", "unban", "offer", "withdraw"),
        *(
            "offer",
            "offer",
            "load",
            "load",
            "unload",
            "start",
            "delegate",
            "delegate",
            "delegate",
            "close",
            "wait",
            "wait",
        ),
    )
    World = reference.World

    def __init__(self, rng, url=None, tenant=TENANT, seen=None):
        self.url, self.world, self.seen = url, self.World(tenant), Counter() if seen is None else seen
        self.gate = self.open()
        self.favourites = [self.favourite(rng) for _ in range(2)]
        self.stored = {}  # (key, who made it) -> what it carries
        self.revoked = set()
        self.models = {}
        self.allowed = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.gate.close()

    def open(self):
        return Gate(self.url, self.world.tenant, lambda: moment(self.world.now))

    def favourite(self, rng):
        return any_call(rng)

    def furnish(self, rng):
        """A tenant in working order, with a chain of tasks."""
        for name in TOOLS:
            self.offer(rng, name)
        for name in PEOPLE + AGENTS:
            self.add((name, "member", self.world.tenant), {})
        for _ in range(8):
            self.link(rng)
        for call in self.favourites:
            self.entitle(rng, call)
        self.start(rng)
        for _ in range(5):
            self.delegate(rng, careful=True)
        return self

    def entitle(self, rng, call):
        holders = rng.choice([[self.world.tenant], PEOPLE + AGENTS, GROUPS[:1]])
        for name in PEOPLE + AGENTS if holders == GROUPS[:1] else ():
            self.add((name, "member", GROUPS[0]), self.window(rng, 10))
        for holder in holders:
            self.grant(rng, holder, call)

    def live_a_little(self, rng, steps=10, without=()):
        for _ in range(steps):
            getattr(self, rng.choice([name for name in self.WRITES if name not in without]))(rng)
        return self

    # What the reference is told

    def versions(self, key):
        return [entry for entry in self.stored if entry[0] == key]

    def keys(self, *relations):
        return list(dict.fromkeys(key for key, _ in self.stored if key[1] in relations))

    def put(self, key, value):
        for entry in self.versions(key):
            del self.stored[entry]
            if entry[1] in self.models:
                self.revoked.add(key)
        self.stored[key, "call"] = value
        self.publish()

    def end(self, key):
        self.revoked.add(key)
        self.stored = {entry: value for entry, value in self.stored.items() if entry[0] != key}
        self.publish()

    def publish(self):
        def named(relation):
            return {key[2]: value for (key, _), value in self.stored.items() if key[1] == relation}

        self.world.tools, self.world.grants, self.world.bans = map(named, ("offers", "grant", "ban"))
        self.world.edges = {(*key, owner): value for (key, owner), value in self.stored.items() if key[0]}

    def note_task(self, task, agent, scope, expires_at, **fields):
        fixed = [p | {"actions": self.world.actions(p["actions"])} for p in scope]
        self.world.tasks[task] = {"agent": agent, "scope": fixed, "expires_at": expires_at, "origin": "agent"}
        self.world.tasks[task] |= fields

    # Standing rights

    def window(self, rng, percent=25):
        now = self.world.now
        ends, starts = (
            {"expires_at": now + rng.choice([20, 30, 60])},
            {"not_before": now + rng.choice([0, 10])},
        )
        return rng.choice([ends, starts, ends | starts]) if chance(rng, percent) else {}

    def any_link(self, rng):
        return rng.choice(
            [
                (rng.choice(PEOPLE + AGENTS), "member", rng.choice([*GROUPS, self.world.tenant])),
                (rng.choice(GROUPS), "member", rng.choice(GROUPS)),
                (rng.choice(RESOURCES), "contains", rng.choice(RESOURCES)),
                (rng.choice(RESOURCES), "contains", rng.choice(self.favourites)[1]),
                (rng.choice(ROLES), "includes", rng.choice([*ROLES, *(f"tool:{name}" for name in TOOLS)])),
            ]
        )

    def add(self, key, times):
        self.gate.add(*key, **dated(times))
        self.put(key, times)

    def link(self, rng):
        key = self.any_link(rng)
        self.add(key, self.window(rng) if key[1] == "member" else {})

    def take_away(self, rng, relations, call):
        for key in some(rng, self.keys(*relations), 1):
            call(*key) if key[0] else call(key[2])
            self.end(key)

    def unlink(self, rng):
        self.take_away(rng, ("member", "contains", "includes"), self.gate.remove)

    def sync(self, rng, name=None, groups=None):
        name, groups = name or rng.choice(PEOPLE + AGENTS), groups or rng.sample(GROUPS, rng.randrange(3))
        ttl = rng.choice([None, 20])
        self.gate.sync_principal(name, groups, ttl=ttl)
        self.stored = {
            (k, by): value for (k, by), value in self.stored.items() if (k[0], by) != (name, "sync")
        }
        for target in (self.world.tenant, *groups):
            self.stored[(name, "member", target), "sync"] = (
                {"expires_at": self.world.now + ttl} if ttl else {}
            )
        self.publish()

    def any_grant(self, rng, holder=None, call=None):
        made = permission(rng, self.world, call or rng.choice([*self.favourites, None]), resources=100)
        holder = holder or rng.choice([*PEOPLE, *AGENTS, *GROUPS, self.world.tenant])
        return made | {"to": holder} | self.window(rng, 12) | ({"human_only": True} if chance(rng, 7) else {})

    def any_ban(self, rng):
        made = self.any_grant(rng)
        return {name: made[name] for name in ("to", "actions", "resources")} | self.window(rng, 50)

    def grant(self, rng, holder=None, call=None):
        made, name = self.any_grant(rng, holder, call), f"g{rng.getrandbits(40)}"
        self.gate.grant(id=name, **dated(made))
        self.put((None, "grant", name), made)

    def ban(self, rng):
        made, name = self.any_ban(rng), f"b{rng.getrandbits(40)}"
        try:
            self.gate.ban(id=name, **dated(made))
        except InvalidInput as error:
            # The checks that follow show that nothing changed.
            assert "matches no name" in str(error)
        else:
            self.put((None, "ban", name), made)

    def revoke(self, rng):
        self.take_away(rng, ("grant",), self.gate.revoke)

    def unban(self, rng):
        self.take_away(rng, ("ban",), self.gate.unban)

    def definition(self, rng, name):
        return rng.choice(TOOLS[name])

    def offer(self, rng, name=None):
        name = name or rng.choice([name for name in TOOLS if name not in self.world.tools] or list(TOOLS))
        definition = self.definition(rng, name)
        self.gate.offer(name, **definition)
        self.put((None, "offers", name), definition)

    def withdraw(self, rng):
        self.take_away(rng, ("offers",), self.gate.withdraw)

    def wait(self, rng):
        # Ends fall on multiples of ten, so the clock often stops on one exactly.
        self.world.now += HOUR if chance(rng, 3) else rng.choice([10, 10, 20])

    # Model files

    def load(self, rng):
        """Most of what the file of this name said before, and some more."""
        name = rng.choice(["one", "two"])
        stated = {key: value for key, value in self.models.get(name, {}).items() if chance(rng, 75)}
        stated |= {self.any_link(rng): {} for _ in range(3)}
        stated[None, "grant", f"{name}{rng.randrange(3)}"] = self.any_grant(rng)
        if chance(rng, 20) and "ban" in self.WRITES:
            stated[None, "ban", name] = self.any_ban(rng)
        if chance(rng, 30) and (tool := rng.choice(list(TOOLS))) in self.world.tools:
            stated[None, "offers", tool] = self.world.tools[tool]
        if chance(rng, 25):
            holders = {"principal": rng.choice(PEOPLE), "agent": rng.choice(AGENTS), "origin": "system"}
            stated[None, "starts", self.new_id()] = holders | {"scope": self.any_scope(rng)}
        try:
            self.gate.load(self.as_model(stated), name)
        except InvalidInput:
            # It names something that is gone. The checks that follow show that nothing changed.
            self.seen["load refused"] += 1
        else:
            self.loaded(name, stated)
            self.seen["loaded"] += 1

    def as_model(self, stated):
        model = {"tenant": self.world.tenant, "principals": [], "grants": [], "bans": [], "tasks": []}
        model |= {
            "groups": {g: [] for g in GROUPS},
            "roles": {r: [] for r in ROLES},
            "resources": {},
            "tools": {},
        }
        for (source, relation, target), value in stated.items():
            if relation == "member":
                model["groups"].get(target, model["principals"]).append(source)
            elif source:
                model["roles" if relation == "includes" else "resources"].setdefault(source, []).append(
                    target
                )
            elif relation == "offers":
                model["tools"][target] = value
            else:
                model["tasks" if relation == "starts" else f"{relation}s"].append(
                    dated(value) | {"id": target}
                )
        return model

    def loaded(self, name, stated):
        tasks = {key[2]: value for key, value in stated.items() if key[1] == "starts"}
        self.stored = {entry: value for entry, value in self.stored.items() if entry[1] != name}
        self.stored |= {
            (k, name): v for k, v in stated.items() if k not in self.revoked and k[2] not in tasks
        }
        self.publish()
        for _, relation, task in self.models.get(name, ()):
            # An expired task has no edges left for the file to end.
            if relation == "starts" and task not in tasks and self.world.live(self.world.tasks[task]):
                self.world.tasks[task]["closed"] = True
        for task, fields in tasks.items():
            if task not in self.world.tasks:
                self.note_task(task, expires_at=self.world.now + HOUR, left=8, **fields)
        self.models[name] = stated

    def unload(self, rng):
        for name in some(rng, self.models, 1):
            self.gate.unload(name)
            self.loaded(name, {})
            del self.models[name]

    # Tasks

    def new_id(self):
        return f"task:{len(self.world.tasks)}"

    def any_scope(self, rng):
        calls = [call for call in self.favourites if chance(rng, 85)] + [None] * chance(rng, 30)
        return [permission(rng, self.world, call) for call in calls or [None]]

    def any_task(self, rng):
        """Mostly a live one, and the deeper the likelier."""
        tasks = list(self.world.tasks)
        weights = [0.3 if self.ended(task) else len(self.world.chain(task)) ** 2 for task in tasks]
        return rng.choices(tasks, weights)[0] if tasks else None

    def ended(self, task):
        chain = self.world.chain(task)
        if any(link.get("closed") for link in chain):
            return "task_closed"
        return None if all(map(self.world.live, chain)) else "task_expired"

    def objections(self, holders, scope):
        world = self.world
        bans = [ban for holder in holders for ban in world.standing(world.bans, holder)]
        return {
            "not_member": any(world.tenant not in world.reach(holder, "member") for holder in holders),
            "banned": any("*" in ban["actions"] and "*" in ban["resources"] for ban in bans),
            "unknown_tool": any(not world.actions(action) for p in scope for action in p["actions"]),
        }

    def refused(self, objections, call):
        """Whether the call is refused, as it must be, for the first objection that applies."""
        if reason := next((reason for reason, applies in objections.items() if applies), None):
            with pytest.raises(Refused) as refusal:
                call()
            assert refusal.value.reason == reason
            self.seen[f"refused {reason}"] += 1
        return bool(reason)

    def start(self, rng, ttl=None):
        principal, agent, scope = rng.choice(PEOPLE), rng.choice(AGENTS), self.any_scope(rng)
        origin, ttl = rng.choice([None, None, None, "system"]), ttl or rng.choice([None, None, None, 60])
        task, left = self.new_id(), rng.choice([8, 8, 8, 3])
        fields = {"principal": principal, "agent": agent, "scope": scope, "id": task, "max_handoffs": left}

        def call():
            self.gate.start_task(**fields, origin=origin, ttl=ttl, allow_same_scope=chance(rng, 70))

        if not self.refused(self.objections([principal, agent], scope), call):
            call()
            origin = origin or ("human" if principal.startswith("user:") else "system")
            self.note_task(
                task,
                agent,
                scope,
                self.world.now + (ttl or HOUR),
                principal=principal,
                origin=origin,
                left=left,
            )

    def delegate(self, rng, careful=False):
        world, parent = self.world, self.any_task(rng)
        if parent is None:
            return self.start(rng)
        if careful and chance(rng, 70):
            parent = list(world.tasks)[-1]
        chain, task, to, scope = world.chain(parent), self.new_id(), rng.choice(AGENTS), self.any_scope(rng)
        by = chain[-1]["agent"] if careful or chance(rng, 93) else rng.choice(AGENTS)
        ends = rng.choice([{}, {}, {}, {}, {"ttl": 40}, {"ttl": 2 * HOUR}, {"expires_at": world.now + 70}])
        last = min(link["expires_at"] for link in chain)
        clip = careful or chance(rng, 40)

        def call():
            return self.gate.delegate(parent, by=by, to=to, scope=scope, id=task, clip=clip, **dated(ends))

        objections = {
            "not_assignee": by != chain[-1]["agent"],
            self.ended(parent): self.ended(parent),
            **self.objections([chain[0]["principal"], *(link["agent"] for link in chain), to], scope),
            "handoff_limit": chain[-1]["left"] == 0,
            "outlives_parent": ends.get("expires_at", last) > last,
        }
        if self.refused(objections, call):
            return None
        try:
            made = call()
        except Refused as refusal:
            self.seen[f"refused {refusal.reason}"] += 1
            assert refusal.reason == "not_narrower" or (refusal.reason == "widens_scope" and not clip)
            return refusal.witness and self.confirm(refusal.witness, scope, chain)
        end = min(last, ends.get("expires_at", world.now + ends.get("ttl", 2 * HOUR)))
        assert made.expires_at == moment(end)
        return self.note_task(task, to, scope, end, parent=parent, left=chain[-1]["left"] - 1)

    def confirm(self, witness, scope, chain):
        def admits(permissions):
            return any(
                self.world.admits(
                    reference.own(p, chain[0]["principal"]), witness.action, witness.resource, witness.args
                )
                for p in permissions
            )

        assert admits(scope), witness
        assert not all(admits(link["scope"]) for link in chain), witness

    def close(self, rng):
        for task in some(rng, self.world.tasks, 1):
            self.gate.close_task(task)
            self.world.tasks[task]["closed"] = True

    # Questions

    def any_request(self, rng):
        task = self.any_task(rng) if chance(rng, 85) else rng.choice([None, None, None, "task:none"])
        subject = self.world.tasks[task]["agent"] if task in self.world.tasks else rng.choice(PEOPLE)
        action, resource, args = near(rng, rng.choice(self.favourites))
        return rng.choice(PEOPLE + AGENTS) if chance(rng, 4) else subject, action, resource, task, args

    def requests(self, rng, count):
        """New ones, and some that were allowed before, which is where a stale answer would show."""
        return [self.any_request(rng) for _ in range(count)] + self.allowed[-count:]

    def agree(self, request, gate=None):
        decision, reason = (gate or self.gate).check(*request), self.world.check(*request)
        assert (decision.reason, decision.allowed) == (reason, reason == "granted"), (
            request,
            decision.message,
        )
        self.seen[reason] += 1
        if decision.allowed:
            self.seen[f"allowed after {len(self.world.chain(request[3])) - 1} handoffs"] += 1
            self.allowed += [request] * (request not in self.allowed)
        return decision
