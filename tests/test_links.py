"""Every relative link in the Markdown files leads to a file, and to a heading that it has."""

import re
from urllib.parse import unquote, urlsplit

from markdown_it import MarkdownIt
from support import REPOSITORY

PAGES = [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md"), *REPOSITORY.glob("examples/*/*.md")]


def tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text(encoding="utf-8"))


def links(page):
    inline = (child for token in tokens(page) for child in token.children or ())
    targets = (child.attrs.get("href") or child.attrs.get("src") for child in inline)
    return [target for target in targets if target and not urlsplit(target).scheme]


def anchors(page):
    """As GitHub makes them."""
    parsed = tokens(page)
    titles = (parsed[index + 1].content for index, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def target(page, link):
    path = unquote(urlsplit(link).path)
    return (page.parent / path).resolve() if path else page


def resolves(page, link):
    file, anchor = target(page, link), urlsplit(link).fragment
    return file.exists() and (not anchor or anchor in anchors(file))


def test_every_link_resolves():
    broken = [f"{page.name}: {link}" for page in PAGES for link in links(page) if not resolves(page, link)]
    assert broken == []


def test_the_readme_links_to_every_page_of_the_manual():
    readme = REPOSITORY / "README.md"
    linked = {target(readme, link) for link in links(readme)}
    assert {page.resolve() for page in REPOSITORY.glob("docs/*.md")} - linked == set()
