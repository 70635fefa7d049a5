"""Tasks with like scopes share a base: the first one's data, against which each packs only what differs.

A base serves one block of edge ids, so finding out that none needs it any more costs no index.
"""

import re
import zlib
from collections.abc import Iterable

from sqlalchemy import LargeBinary, bindparam, case, cast, delete, func, literal_column, select

from narrowgate.graph.base.edges import Edge
from narrowgate.graph.store.connection import TENANT, Connection, Statement
from narrowgate.graph.store.packing import pack_against, pack_data
from narrowgate.graph.store.tables import BASES, EDGES

_EDGES_IN_A_BLOCK = 2_048
_SIZES, _SETS_OF_TOOLS = 2**5, 2**27
_IDS_IN_A_BLOCK = _SIZES * _SETS_OF_TOOLS
_WORTH_SHARING = 400  # packed bytes; for fewer, the look-up costs more than it saves
_ACTIONS = re.compile(r'"actions":\[[^\]]*')

_B, _E = BASES.c, EDGES.c
_OF_THE_EDGE = select(_B.packed).where(_B.tenant == _E.tenant, _B.id == _E.base).scalar_subquery()
_OR_DAMAGED = func.coalesce(_OF_THE_EDGE, cast(literal_column("''"), LargeBinary))
# In the statement that reads the edge, so that an archiving cannot come between the two.
PACKED_DATA = _E.packed, case((_E.base.is_not(None), _OR_DAMAGED)).label("packed_base")
_READ = Statement(select(_B.packed).where(_B.tenant == TENANT, _B.id == bindparam("base")))
_INSERT = Statement(BASES.insert().inline())
_IN_USE = select(_E.base).where(
    _E.tenant == TENANT, _E.id.between(bindparam("first_edge"), bindparam("last_edge")), _E.base.is_not(None)
)
_DELETE_UNUSED = Statement(
    delete(BASES).where(
        _B.tenant == TENANT, _B.id.between(bindparam("first"), bindparam("last")), _B.id.not_in(_IN_USE)
    )
)


def pack_shared(
    connection: Connection, tenant: str, edge: Edge
) -> tuple[str | None, bytes | None, int | None]:
    """The edge's columns `data`, `packed` and `base`. For use inside the transaction that adds it."""
    data, alone = pack_data(edge.data)
    if edge.data is None or alone is None or len(alone) < _WORTH_SHARING:
        return data, alone, None
    number = edge.id // _EDGES_IN_A_BLOCK * _IDS_IN_A_BLOCK + _likeness(edge.relation, edge.data)
    rows = connection.rows(_READ, in_tenant=tenant, base=number)
    if not rows:
        connection.execute(connection.sql(_INSERT), (tenant, number, alone))
    packed = pack_against(edge.data, rows[0][0] if rows else alone)
    return (None, packed, number) if packed and len(packed) < len(alone) else (None, alone, None)


def _likeness(relation: str, data: str) -> int:
    """Like scopes name the same tools, and a wrong guess at that only packs less well.

    The size is no guess: every read of an edge fetches and unpacks its base, so that is under twice as long.
    """
    tools = zlib.crc32("".join([relation, *_ACTIONS.findall(data)]).encode())
    return len(data.encode()).bit_length() * _SETS_OF_TOOLS + tools % _SETS_OF_TOOLS


def delete_unused(connection: Connection, tenant: str, removed_edges: Iterable[int]) -> None:
    """For use inside the tenant's transaction that removed them."""
    for block in {edge // _EDGES_IN_A_BLOCK for edge in removed_edges}:
        connection.run(
            _DELETE_UNUSED,
            in_tenant=tenant,
            first=block * _IDS_IN_A_BLOCK,
            last=(block + 1) * _IDS_IN_A_BLOCK - 1,
            first_edge=block * _EDGES_IN_A_BLOCK,
            last_edge=(block + 1) * _EDGES_IN_A_BLOCK - 1,
        )
