"""Which variables and arguments hold secrets, going by their names."""

import re
from collections.abc import Iterator, Mapping, Sequence

MASK = "***"
SAFE_VARIABLES = ("CI", "CUDA_VISIBLE_DEVICES", "LANG", "LC_ALL", "OMP_NUM_THREADS", "PYTHONHASHSEED", "TZ")

URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)([^/\s'\"]{1,500})(?=@)")
# An option's name has to end in the word, so that `--token-file` and `--tokenizer` are none.
SECRET_OPTION = (
    r"(?i:--?(?!no-)(?:[a-z0-9]{1,30}[-_.]){0,6}"
    r"(?:[a-z]{0,20}(?:password|passwd|passphrase|token|secret)|pass|pwd|credentials?|auth|dsn"
    r"|(?:api|access|secret|private|signing|license|encryption|auth|master|account|client|app)[-_]?key))"
)
SECRET_NAME = re.compile(
    r"TOKEN(?!IZ)|SECRET|PASSW|PASS(PHRASE)?(_|$)|CREDENTIAL|KEY(_|$)|AUTH(?!OR(_|$))|COOKIE|DSN|_PWD|_PAT$"
)


def may_name_a_secret(text: str) -> bool:
    """A quick test that saves most runs from compiling the patterns for options."""
    text = text.lower()
    return any(word in text for word in ("pass", "pwd", "token", "secret", "key", "auth", "credential", "dsn"))


def is_secret_name(name: str) -> bool:
    return SECRET_NAME.search(name.upper()) is not None


def is_secret(name: str, value: str) -> bool:
    return is_secret_name(name) or URL_PASSWORD.search(value) is not None


def masked(variables: Mapping[str, str]) -> dict[str, str]:
    return {name: MASK if is_secret(name, value) else value for name, value in variables.items()}


def secret_arguments(args: Sequence[str]) -> Iterator[tuple[int, str]]:
    """The position of each argument that ends in a secret, and the secret: `--token X`, `--token=X`, `API_KEY=X`."""
    for index, (before, word) in enumerate(zip(["", *args], args, strict=False)):
        if not may_name_a_secret(f"{before} {word}"):
            continue
        name, _, value = word.partition("=")
        if before.startswith("-") and not word.startswith("-") and re.fullmatch(SECRET_OPTION, before):
            value = word
        elif not (value and re.fullmatch(SECRET_OPTION, name)):
            if name.startswith("-"):  # as in --env=API_KEY=X
                name, _, value = value.partition("=")
            value = value if name.isidentifier() and is_secret_name(name) else ""
        if value:
            yield index, value
