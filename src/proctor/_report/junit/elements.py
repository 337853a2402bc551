"""Well-formed XML from any text. Strings, not a tree, so that a report of any size streams."""

import re
from collections.abc import Mapping

# What XML 1.0 forbids, and DEL, are spelt as pytest spells them: #x07.
_ILLEGAL = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f\ud800-\udfff\ufffe\uffff]")


def escape(text: str) -> str:
    if not text.isprintable():
        text = _ILLEGAL.sub(lambda found: f"#x{ord(found[0]):02X}", text)
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace("\r", "&#13;")


def opening(tag: str, attributes: Mapping[str, str]) -> str:
    return f"<{tag}{_attributes(attributes)}>"


def element(tag: str, attributes: Mapping[str, str], content: str = "") -> str:
    """`content` is XML already."""
    return f"<{tag}{_attributes(attributes)}>{content}</{tag}>" if content else f"<{tag}{_attributes(attributes)} />"


def attribute_name(name: str) -> str:
    """The nearest name that every parser takes: none with a namespace, and none that starts with a digit."""
    name = re.sub(r"[^A-Za-z0-9_.\xc0-\xd6\xd8-\xf6\xf8-\xff-]", "_", name)
    return name if re.match(r"(?!xmlns$)[^0-9.-]", name) else f"_{name}"


def _attributes(attributes: Mapping[str, str]) -> str:
    return "".join([f' {name}="{_quoted(value)}"' for name, value in attributes.items()])


def _quoted(value: str) -> str:
    return escape(value).replace('"', "&quot;").replace("\n", "&#10;").replace("\t", "&#09;")
