"""GitHub's REST API: paging, rate limits, and downloads that leave the token behind."""

import email.utils
import io
import re
import time
import urllib.request
from collections.abc import Callable, Iterator
from typing import IO, TypeVar
from urllib.parse import unquote, urljoin

import msgspec
import urllib3
from urllib3.util import parse_url

from proctor import __version__
from proctor._history.readers.files import copy_within_limit
from proctor._model.errors import UsageError
from proctor._model.text import show_duration

T = TypeVar("T")

_MOST_REDIRECTS = 5
_MOST_WAITS = 6  # for rate limits, in one request
_LONGEST_WAIT = 3700.0  # a limit lasts an hour at most
_FIRST_WAIT = 60.0  # GitHub asks for this where it gives no time
_PAUSES_AFTER_A_FAULT = (0.5, 1.0, 2.0)
# No X-GitHub-Api-Version: a request that names a retired version fails, and one that names none gets a supported one.
_HEADERS = {"Accept": "application/vnd.github+json", "Accept-Encoding": "gzip", "User-Agent": f"proctor/{__version__}"}
_REQUEST = {"retries": False, "timeout": 60.0, "preload_content": False, "enforce_content_length": True}
_NEXT_PAGE = re.compile(r'<([^>]*)>\s*;\s*rel="?next\b')
_HINTS = {
    401: "check the token in GH_TOKEN or GITHUB_TOKEN",
    403: "GH_TOKEN or GITHUB_TOKEN must hold a token that may read the repository's actions",
    404: "check the name; a private repository needs a token in GH_TOKEN or GITHUB_TOKEN",
}


class ApiError(UsageError):
    def __init__(self, url: str, text: str, status: int = 0, at_api: bool = True) -> None:
        super().__init__(f"{url.partition('?')[0]}: {text}")  # the query of a download's address is its signature
        self.is_gone = status in (404, 410)
        self.is_lasting = at_api and status in (0, 401, 403, 429)  # further requests would fail too


class Api:
    def __init__(
        self, url: str, token: str, say: Callable[[str], None], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        self._url = url.rstrip("/") + "/"
        if not re.fullmatch(r"https?://[^/@\s?#]+/[^\s?#]*", self._url):
            raise UsageError("--api-url: give an address such as https://HOST/api/v3, without a user or a password")
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise UsageError("the token in GH_TOKEN or GITHUB_TOKEN holds characters that no token has")
        self._token = token
        self._say = say
        self._sleep = sleep
        self._pools = {"": urllib3.PoolManager()}  # by proxy

    def items(self, path: str, key: str | None, item_type: type[T]) -> Iterator[T]:
        """The list that each page holds under `key`, or is. A page is asked for only when it is needed."""
        url, seen = f"{self._url}{path}{'&' if '?' in path else '?'}per_page=100", set()
        while url not in seen:
            seen.add(url)
            response = self._fetch(url, body := io.BytesIO())
            try:
                page = msgspec.json.decode(body.getvalue())
                yield from [msgspec.convert(item, item_type) for item in (page[key] if key else page)]
            except (msgspec.MsgspecError, UnicodeError, LookupError, TypeError) as error:
                raise ApiError(url, f"not an answer of GitHub's API ({error})", response.status) from None
            if following := _NEXT_PAGE.search(response.headers.get("link", "")):
                url = urljoin(url, following[1])

    def download(self, path: str, file: IO[bytes]) -> None:
        self._fetch(self._url + path, file)

    def _fetch(self, url: str, file: IO[bytes]) -> "urllib3.BaseHTTPResponse":
        """Each try begins at the API, since the address of a download is good for only a minute."""
        pauses, waits = list(_PAUSES_AFTER_A_FAULT), 0
        while True:
            try:
                response, last_url, at_api = self._follow_redirects(url, file)
            except ApiError:
                if not pauses:
                    raise
                self._sleep(pauses.pop(0))
                continue
            if (status := response.status) < 300:
                return response
            file.seek(0)
            message = _message(file.read(1 << 16)) or response.reason or ""
            if (wait := _wait_for_limit(response, message, waits)) is not None and waits < _MOST_WAITS:
                waits += 1
                self._say(f"GitHub's rate limit is reached; waiting {show_duration(wait)}")
                self._sleep(wait)
            elif pauses and (status >= 500 or (status == 403 and not at_api)):
                self._sleep(pauses.pop(0))
            else:
                hint = "try again later" if wait else _HINTS.get(status) if at_api else None
                text = f"{status} {self._masked(message)[:200]}" + (f"; {hint}" if hint else "")
                raise ApiError(last_url, text, status, at_api)

    def _follow_redirects(self, url: str, file: IO[bytes]) -> tuple["urllib3.BaseHTTPResponse", str, bool]:
        """Writes the body to `file`. Once a request has left the API's scheme, host and port, none has the token."""
        at_api = True
        for _ in range(_MOST_REDIRECTS):
            try:
                at_api = at_api and parse_url(url)[:4] == parse_url(self._url)[:4]
                headers = _HEADERS | ({"Authorization": f"Bearer {self._token}"} if at_api and self._token else {})
                response = self._pool(url).urlopen("GET", url, redirect=False, headers=headers, **_REQUEST)
                with response:
                    file.truncate(file.seek(0))
                    copy_within_limit(response.stream(), file)
                if not (location := response.get_redirect_location()):
                    return response, url, at_api
                url = urljoin(url, location)
            except (urllib3.exceptions.HTTPError, ValueError) as error:
                raise ApiError(url, self._masked(str(error)), at_api=at_api) from None
        raise ApiError(url, "too many redirects", at_api=False)

    def _pool(self, url: str) -> urllib3.PoolManager:
        """urllib3 trusts the system's certificates by itself, but does not read the proxy from the environment."""
        address, proxies = parse_url(url), urllib.request.getproxies()
        proxy = proxies.get(address.scheme or "") or proxies.get("all", "")
        if not proxy or urllib.request.proxy_bypass(address.netloc or ""):
            return self._pools[""]
        if proxy not in self._pools:
            parsed = parse_url(proxy if "://" in proxy else f"http://{proxy}")
            login = urllib3.make_headers(proxy_basic_auth=parsed.auth and unquote(parsed.auth))
            self._pools[proxy] = urllib3.ProxyManager(parsed._replace(auth=None).url, proxy_headers=login)
        return self._pools[proxy]

    def _masked(self, text: str) -> str:
        text = re.sub(r"(?<=://)\S*@", "***@", text)  # a proxy's password
        return " ".join((text.replace(self._token, "***") if self._token else text).split())


def _message(body: bytes) -> str:
    try:
        return str(msgspec.json.decode(body)["message"])
    except (msgspec.DecodeError, ValueError, LookupError, TypeError):
        return ""


def _wait_for_limit(response: "urllib3.BaseHTTPResponse", message: str, waits: int) -> float | None:
    """Seconds to wait, as GitHub's guide to rate limits has it; None if this is no rate limit."""
    headers = response.headers
    if response.status not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return min(max(float(after), 1.0), _LONGEST_WAIT)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        date = email.utils.parsedate_tz(headers.get("date"))  # the reset is by the server's clock, not ours
        return min(max(float(reset) - (email.utils.mktime_tz(date) if date else time.time()), 0.0) + 1.0, _LONGEST_WAIT)
    return _FIRST_WAIT * (1 << waits) if response.status == 429 or "rate limit" in message.lower() else None
