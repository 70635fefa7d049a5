"""Fetching a call's secret, and finding it in text without taking ordinary words for it."""

import json
import re
from collections.abc import Mapping

from narrowgate.api.enforce.calls import Resolver
from narrowgate.api.enforce.waiting import Blocking
from narrowgate.graph.base.terms import CredentialBinding

_LONGEST_WORD = 16
# Products' default passwords, which are also the names of their users, databases and folders.
DEFAULT_PASSWORDS = (
    r"postgres(ql)?|mysql|mariadb|mongo(db)?|redis|neo4j|rabbitmq|clickhouse|elastic(search)?|keycloak"
    r"|grafana|wordpress|supabase|cassandra|minioadmin|admin(istrator)?|root|guest|test(ing)?|example|default"
    r"|database|localhost|development|password|secret"
)
_AS_A_PASSWORD = r"""(?i:pass(?:word|wd)?|pwd|secret|token|key|bearer)(?:[\\"']*\s?[=:]\s?| is | )[\\"']*"""
_WORD_START, _WORD_END = r"(?:(?<![^\W_])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))", r"(?![^\W_])"


async def resolve(
    resolver: Resolver, binding: CredentialBinding, wait: Blocking
) -> tuple[str | None, list[str] | None]:
    """The secret, and its scopes if a token response states them. A resolver's error may quote a secret."""
    try:
        answer = await wait.call(resolver, binding)
        token = answer if isinstance(answer, Mapping) else {"access_token": answer}
        secret, scopes = token["access_token"], token["scope"].split() if "scope" in token else None
    except Exception:
        return None, None
    return (secret, scopes) if isinstance(secret, str) and secret else (None, None)


def shows(text: str, secret: str) -> bool:
    return secret_pattern(secret).search(text) is not None


def is_word(secret: str) -> bool:
    return len(secret) <= _LONGEST_WORD and (secret.isalpha() or secret.isdigit())


def secret_pattern(secret: str) -> re.Pattern[str]:
    """Its first group is the text that leads up to the secret, and is no part of it."""
    in_json = json.dumps(secret)[1:-1], json.dumps(secret, ensure_ascii=False)[1:-1]
    forms = "|".join(map(re.escape, dict.fromkeys([*in_json, secret])))
    if re.fullmatch(DEFAULT_PASSWORDS, secret, re.IGNORECASE):
        return re.compile(rf"({_AS_A_PASSWORD}|:(?=(?:{forms})@))(?:{forms}){_WORD_END}")
    if is_word(secret):
        return re.compile(rf"(){_WORD_START}(?:{forms}){_WORD_END}")
    return re.compile(f"()(?:{forms})")
