"""Keys and tokens that can be told by their shape, wherever they stand in a text.

No quote or shell operator is hidden, so a made-up token cannot conceal from a reviewer that there is a
command. Each shape starts with a literal and scans a run once, which keeps the search linear and quick.
"""

import re
from itertools import pairwise

REDACTED = "[redacted]"
SHORTEST = 12  # no shape fits in fewer characters

_SECRET_NAMES = ("token", "password", "passwd", "secret", "apikey", "api_key", "api-key", "access_key")
_VALUE = r"[\w.~+/%!@#*^-]{8,}+={0,2}"
_WITH_DIGIT = rf"(?=[A-Za-z_-]*+[0-9])({_VALUE})(?![(\[])"
_PASSWORD = r"[^\s\"'`<>\\/@]{1,256}+(?:@[\w!$%*^~+=-]{1,64}+(?=@)){0,4}"  # never the host after it
_WITH_SLASH = r"[A-Za-z0-9+]{1,256}+/[A-Za-z0-9+/]{0,256}+={0,2}"
_DATABASES = ("postgres", "mysql", "mariadb", "mssql", "mongodb", "redis", "amqp")
_BETWEEN_OPERATORS = re.compile(r"[^;&|()]+")
_LINE_BREAK = r"(?:\s|\\[rn]){1,64}+"


def _word(start: str) -> str:
    """For a start that may also be the end of an ordinary word. An escape such as %20 is no word."""
    before = (r"(?<![A-Za-z0-9]{})", r"(?<=%[0-9A-Fa-f]{{2}}{})", r"(?<=\\[nrt]{})")
    return f"{start}(?:{'|'.join(each.format(start) for each in before)})"


def _after_secret_name(sign: str, gap: str = "") -> str:
    return f"{sign}(?i:{'|'.join(f'(?<={name}{gap}{sign})' for name in _SECRET_NAMES)})"


# Where a shape has a group, only that is hidden.
_SHAPES = (
    r"ng_[0-9a-f]++_[0-9a-f]{16}_[0-9a-f]++",  # our API keys
    r"eyJ(?:(?!eyJ)[\w-])*+\.[\w-]{16,}+\.[\w-]*+(?:\.[\w-]{8,}+){0,2}",  # JWTs, such as our task tokens
    r"gh[pousr]_[A-Za-z0-9]{20,}+",
    r"github_pat_\w{20,}+",
    r"gl(?:pat|ptt|rt|dt)-[\w-]{20,}+",
    r"A[KS]IA[A-Z0-9]{16}(?![A-Z0-9])",  # AWS
    r"AIza[\w-]{30,}+",  # Google
    r"ya29\.[\w-]{20,}+",
    r"GOCSPX-[\w-]{20,}+",
    r"x(?:ox[abeprs]|app)-[0-9][A-Za-z0-9-]{10,}+",  # Slack
    r"hooks\.slack\.com/services/([\w/]{20,}+)",
    _word("sk-") + r"(?:(?:proj|ant|svcacct|admin|or)-[\w-]{16,}+|[A-Za-z0-9]{20}[\w-]*+)",  # model providers
    *(_word(start) + r"(?:live|test)_[A-Za-z0-9]{16,}+" for start in ("sk_", "rk_")),  # Stripe
    r"whsec_[A-Za-z0-9+/]{20,}+",
    *(_word(start) + r"[A-Za-z0-9]{30,}+" for start in ("npm_", "hf_", "gsk_")),
    r"pypi-AgE[\w-]{20,}+",
    r"SG\.[\w-]{20,24}+\.[\w-]{20,}+",  # SendGrid
    r"hvs\.[\w-]{24,}+",  # Vault
    r"AccountKey=([A-Za-z0-9+/]{40,}+={0,2})",  # Azure
    rf"PRIVATE KEY(?: BLOCK)?-----(?:{_LINE_BREAK}[\w-]{{1,16}}: [\w,. -]{{1,60}}+){{0,2}}{_LINE_BREAK}"
    rf"((?:[A-Za-z0-9+/=]{{16,}}+(?:{_LINE_BREAK})?)++(?:[A-Za-z0-9+/=]++(?={_LINE_BREAK}(?:-----|=)))?)",
    *(rf"{b}(?i:earer) ((?=[A-Za-z-]*+[0-9._~+/=])[\w.~+/-]{{16,}}+={{0,2}})" for b in "Bb"),
    r": (?i:(?<=authorization: )(?:basic|bearer|token) )([\w.~+/-]{8,}+={0,2})",
    r": (?i:(?<=-api-key: ))([\w.~+/-]{8,}+={0,2})",
    rf"://[\w.%+~@-]{{0,128}}+:(?![0-9]{{1,5}}[?;&|)])({_PASSWORD})@",  # in a URL, where it is no port
    # Base64 gives a password slashes. Not for any scheme: in a web address, that would hide the path.
    *(
        rf"{start}[a-z0-9+]{{0,24}}+://[\w.%+~-]{{0,128}}+:(?![0-9]*+/)({_WITH_SLASH})@"
        for start in _DATABASES
    ),
    r"curl(?:(?!curl)[^\n]|(?<=\\)\n){0,1000}? (?:-[A-Za-z]{0,8}[uU] ?|--(?:proxy-)?user[ =])"
    r"[\"']?[\w.%+~@\\-]{1,128}+:([^\s\"'`<>\\]{1,256}+)",
    r"=(?i:(?<=[?&;]sig=)|(?<=signature=))([\w.~+/%-]{16,}+={0,2})",  # a signed URL
    _after_secret_name("=") + rf"[\"']?({_VALUE})(?![(\[])",
    *(_after_secret_name(quote) + rf": ?{quote}({_VALUE}){quote}" for quote in "\"'"),
    # As in YAML, an INI file or a command. Prose looks the same, so the value must have a digit.
    _after_secret_name(":") + rf" [\"']?{_WITH_DIGIT}",
    _after_secret_name("=", " ") + rf" [\"']?{_WITH_DIGIT}",
    rf"--(?:{'|'.join(_SECRET_NAMES)}) [\"']?{_WITH_DIGIT}",
)
_SECRET = re.compile("|".join(_SHAPES), re.ASCII)


def holds_secret(text: str | None) -> bool:
    return text is not None and len(text) >= SHORTEST and _SECRET.search(text) is not None


def scrub(text: str) -> str:
    return _SECRET.sub(_hidden, text) if len(text) >= SHORTEST else text


def _hidden(match: re.Match[str]) -> str:
    start, end = match.span(match.lastindex or 0)
    before, secret, after = (match.string[a:b] for a, b in pairwise((match.start(), start, end, match.end())))
    return scrub(before) + _BETWEEN_OPERATORS.sub(REDACTED, secret) + after
