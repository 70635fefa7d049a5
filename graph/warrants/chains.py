"""Reading a warrant: its signatures, and the task that its links lead to."""

import secrets
import threading
from collections.abc import Mapping

from joserfc.jwk import OKPKey

from narrowgate.graph.base import limits
from narrowgate.graph.base.digests import keyed_digest
from narrowgate.graph.base.edges import Edge
from narrowgate.graph.base.errors import Refused
from narrowgate.graph.base.values import Json, canonical_json
from narrowgate.graph.bundles.active import active_bundles
from narrowgate.graph.changes.fields import validate
from narrowgate.graph.changes.specs import TaskSpec
from narrowgate.graph.core.decide import RULES_VERSION
from narrowgate.graph.warrants import format
from narrowgate.graph.warrants.format import INVALID_WARRANT, from_seconds, hash_of
from narrowgate.graph.warrants.slices import graph_of

_LINK_CLAIMS = {"jti", "iat", "exp", "cnf", "par_hash", "del_depth", "del_max_depth", "scope"}
# It serves to shorten long values in a decision. Whatever else a digest is compared with is in the store.
_DIGEST = keyed_digest(secrets.token_bytes(32))


class Chain:
    """Raises Refused unless each link is signed by the holder before it, and the first part by `keys`.

    With no keys, the first is taken on trust, as a holder takes its own.
    """

    def __init__(self, warrant: str, keys: Mapping[str, OKPKey] | None) -> None:
        root, *links = format.check_length(warrant).split(format.SEPARATOR, limits.HANDOFFS + 1)
        self.lock = threading.Lock()  # a graph compiles as it is used
        where = "it"
        try:
            self._start(root, keys)
            for depth, link in enumerate(links, 1):
                where = f"its link {depth}"
                self._extend(link, depth)
        except Refused:
            raise
        except Exception:  # joserfc raises many kinds of error over a made-up header
            message = f"the warrant is not valid: {where} is malformed, or not as it was signed"
            raise Refused(INVALID_WARRANT, message) from None
        self.hash = hash_of(warrant)

    def _start(self, text: str, keys: Mapping[str, OKPKey] | None) -> None:
        claims = format.read_root(text, keys)
        if claims["rules"] > RULES_VERSION:  # its edges may restrict in a way that would be passed over here
            raise Refused(INVALID_WARRANT, "the warrant is of a newer release; upgrade narrowgate here")
        self.graph = graph_of(
            claims["tenant"], map(format.unpack, claims["edges"]), claims["revision"], _DIGEST
        )
        self.task_id: str = claims["task"]  # the gate's, whatever links follow
        self.audience: str = claims["aud"].removeprefix(format.AUDIENCE_PREFIX)
        self.issued_at = from_seconds(claims["iat"])
        self.expires_at = from_seconds(claims["exp"])
        self._hand_to(self.task_id, text, claims)

    def _extend(self, text: str, depth: int) -> None:
        """INVARIANT(link-narrows): a link is one more hop, so the walk intersects it with all above it."""
        (claims, signer), parent = format.read_held(format.LINK, text), self.task
        if (signer, claims["par_hash"], claims["del_depth"]) != (self.holder, self.last_hash, depth):
            message = f"the warrant is not valid: its link {depth} does not follow from the part before it"
            raise Refused(INVALID_WARRANT, message)
        if claims.keys() != _LINK_CLAIMS:  # its signer may believe that another claim restricts
            raise ValueError("a link has just these claims")
        self.check_handoff(claims["cnf"]["jkt"])
        left = min(claims["del_max_depth"] - depth, parent.max_handoffs - 1)
        data = validate(TaskSpec, {"scope": claims["scope"], "max_handoffs": left}).stored()
        self.expires_at = min(self.expires_at, from_seconds(claims["exp"]))
        task, number = f"task:link-{hash_of(text)[:16]}", -(2**32) - 2 * depth
        self.graph.add(
            Edge(
                number, parent.id, "delegates", task, None, canonical_json(data), None, self.expires_at, "", 0
            )
        )
        self.graph.add(Edge(number - 1, parent.agent, "performs", task, None, None, None, None, "", 0))
        self._hand_to(task, text, claims)

    def _hand_to(self, task_id: str, text: str, claims: Json) -> None:
        if (task := self.graph.tasks.get(task_id)) is None:
            raise ValueError("its chain makes no sense")
        self.task = task
        self.depth: int = claims["del_depth"]
        self.holder: str = claims["cnf"]["jkt"]
        self.last_hash = hash_of(text.rpartition(".")[0])  # of what was signed, as the draft has it

    def check_handoff(self, receiver: str) -> None:
        if receiver == self.holder:
            raise Refused("same_holder", "a link is for another key than the one that signs it")
        if self.task.max_handoffs == 0:
            raise Refused("handoff_limit", f"the warrant of {self.task_id} has no handoffs left")
        for bundle in active_bundles(self.graph):
            if bundle.orchestration or "handoff" in bundle.checkpoints.names:
                message = (
                    f"bundle {bundle.id} has rules on handoffs, which need the store; delegate at the gate"
                )
                raise Refused("needs_store", message)
