"""The key that signs checkpoints and exports. joserfc is imported late, as it would slow every command."""

from narrowgate.graph.base.values import Json, digest, from_json, to_json
from narrowgate.graph.engine.engine import Engine
from narrowgate.graph.store.history import History
from narrowgate.graph.store.secrets import read_secret, write_secret

KEY_NAME = "audit-key"


def signed(engine: Engine, content: Json) -> Json:
    """`content` with `public_key` and `signature`: a JWS whose payload is the digest of the rest."""
    from joserfc import jws
    from joserfc.jwk import OKPKey

    from narrowgate.graph.base.signatures import ALGORITHM, CURVE, REGISTRY

    with engine.writing("sign"):
        stored = read_secret(engine.connection, engine.tenant, KEY_NAME)
        if stored is None:
            stored = to_json(OKPKey.generate_key(CURVE).as_dict(private=True))
            write_secret(engine.connection, engine.tenant, KEY_NAME, stored)
        # A durable write also makes the earlier records durable, so no power cut takes what is signed here.
        write_secret(engine.connection, engine.tenant, "audit-last-signed", digest(content))
    content = content | {"public_key": _public_part(stored)}
    key = OKPKey.import_key(from_json(stored))
    return content | {
        "signature": jws.serialize_compact({"alg": ALGORITHM}, digest(content), key, registry=REGISTRY)
    }


def is_signed(content: Json) -> bool:
    """Whether it is as the holder of its own `public_key` signed it."""
    from joserfc import jws
    from joserfc.jwk import OKPKey

    from narrowgate.graph.base.signatures import REGISTRY

    rest = {name: value for name, value in content.items() if name != "signature"}
    try:
        found = jws.deserialize_compact(
            content["signature"], OKPKey.import_key(rest["public_key"]), registry=REGISTRY
        )
    except Exception:  # joserfc raises many kinds of error over a made-up key or header
        return False
    return found.payload == digest(rest).encode()


def public_key(history: History) -> Json | None:
    with history.connection.lock:
        stored = read_secret(history.connection, history.tenant, KEY_NAME)
    return None if stored is None else _public_part(stored)


def _public_part(stored: str) -> Json:
    key = from_json(stored)
    return {name: key[name] for name in ("kty", "crv", "x")}
