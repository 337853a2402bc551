"""One key for a test, whether a log, a JUnit file or a summary names it.

JUnit's `classname` and `name` hold the least, so the key is made of them: `tests.test_api.TestRoutes::test_get[v2]`.
"""

import functools
import re

_XDIST_GROUP = re.compile(r"(test\w*(?:\[.*\])?)@[^\]]+", re.DOTALL)


@functools.lru_cache(maxsize=1 << 16)  # one run after another has the same tests
def key_of(test_id: str) -> str:
    """The key of a pytest node id, a module's path, unittest's dotted id or a command's name."""
    address, bracket, parameters = test_id.replace("\0", "\ufffd").partition("[")
    path, *names = address.split("::")
    if not names and not path.endswith(".py"):
        owner, _, name = address.rpartition(".")
        dotted = owner and address.replace(".", "_").isidentifier()
        return f"{owner}::{name}{bracket}{parameters}" if dotted else address + bracket + parameters
    module = path.removesuffix(".py").replace("\\", "/").replace("/", ".")
    if not names:
        return module + bracket + parameters
    name = without_group(names.pop() + bracket + parameters)
    return f"{'.'.join([module, *names])}::{name}"


def without_group(name: str) -> str:
    """Under `--dist loadgroup`, xdist appends `@group` to a test's name."""
    return found[1] if "@" in name and (found := _XDIST_GROUP.fullmatch(name)) else name


def plain_id(test_id: str) -> str:
    """A node id without xdist's group."""
    if "@" not in test_id:
        return test_id
    head = test_id.partition("[")[0].rfind("::") + 2
    return test_id[:head] + without_group(test_id[head:]) if head > 1 else test_id


def likely_id(key: str) -> str:
    """The node id of a test that only JUnit has named, on the assumption that classes begin with a capital."""
    owner, colons, name = key.partition("::")
    parts = owner.split(".")
    classes = next((at for at, part in enumerate(parts) if at and part[:1].isupper()), len(parts))
    return "::".join(["/".join(parts[:classes]) + ".py", *parts[classes:], name]) if colons else key


def module_of_classname(classname: str) -> str:
    """`tests.test_api` of `tests.test_api.TestRoutes`. Where no part looks like a test module, the class stands in."""
    parts = classname.split(".")
    for position in reversed(range(len(parts))):
        if parts[position].startswith("test_") or parts[position].endswith("_test"):
            return ".".join(parts[: position + 1])
    return classname
