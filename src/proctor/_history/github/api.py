"""GitHub's REST API: paging, rate limits, and downloads that leave the token behind."""

import email.utils
import time
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

import httpx
import msgspec

from proctor import __version__
from proctor._history.documents import copy_within_limit
from proctor._model.errors import UsageError
from proctor._model.text import show_duration

T = TypeVar("T")

_MOST_REDIRECTS = 5
_MOST_WAITS = 6  # in a row, for one request
_LONGEST_WAIT = 3700.0  # a limit lasts an hour at most
_FIRST_BLIND_WAIT = 60.0  # GitHub asks for this where it gives no time
_PAUSES_AFTER_A_FAULT = (0.5, 1.0, 2.0)
_TIMEOUT = httpx.Timeout(60.0, connect=15.0)
_HINTS = {
    401: "check the token in GH_TOKEN or GITHUB_TOKEN",
    403: "GH_TOKEN or GITHUB_TOKEN must hold a token that may read the repository's actions",
    404: "check the name; a private repository needs a token in GH_TOKEN or GITHUB_TOKEN",
}


class ApiError(UsageError):
    def __init__(self, text: str, status: int = 0, at_api: bool = True) -> None:
        super().__init__(text)
        self.status = status
        self.at_api = at_api  # and not at the host of a download

    @property
    def is_gone(self) -> bool:
        return self.status in (404, 410)

    @property
    def is_lasting(self) -> bool:
        """Whether further requests would fare no better."""
        return self.at_api and self.status in (0, 401, 403, 429)


class Api:
    def __init__(
        self, url: str, token: str, say: Callable[[str], None], sleep: Callable[[float], None] = time.sleep
    ) -> None:
        try:
            self.url = httpx.URL(url.rstrip("/") + "/")
        except httpx.InvalidURL as error:
            raise UsageError(f"--api-url: {error}") from None
        if self.url.scheme not in ("http", "https") or not self.url.host or self.url.userinfo:
            raise UsageError("--api-url: give an address such as https://HOST/api/v3, without a user or a password")
        if not (token.isascii() and token.isprintable()) or " " in token:
            raise UsageError("the token in GH_TOKEN or GITHUB_TOKEN holds characters that no token has")
        self._token = token
        self._say = say
        self._sleep = sleep
        try:
            self._client = httpx.Client(timeout=_TIMEOUT, headers={"User-Agent": f"proctor/{__version__}"})
        except (OSError, ValueError, ImportError, httpx.InvalidURL) as error:
            raise UsageError(
                f"the proxy or the certificates that the environment names are unusable: {error}"
            ) from None

    def close(self) -> None:
        self._client.close()

    def get(self, path: str, shape: type[T]) -> T:
        return self._json(self._address(path), shape)[0]

    def pages(self, path: str, shape: type[T]) -> Iterator[T]:
        """Each page is asked for only when it is needed."""
        url, seen = self._address(path).copy_merge_params({"per_page": 100}), set()
        while url not in seen:
            seen.add(url)
            page, following = self._json(url, shape)
            yield page
            if following is None:
                return
            url = following

    def download(self, path: str, file: IO[bytes]) -> None:
        def save(response: httpx.Response) -> None:
            file.seek(0)
            file.truncate()
            copy_within_limit(response.iter_bytes(), file)

        self._fetch(self._address(path), save)

    def _address(self, path: str) -> httpx.URL:
        return self.url.join(path)

    def _json(self, url: httpx.URL, shape: type[T]) -> tuple[T, httpx.URL | None]:
        response = self._fetch(url, httpx.Response.read)
        try:
            following = response.links.get("next", {}).get("url")
            return msgspec.json.decode(response.content, type=shape), url.join(following) if following else None
        except (msgspec.DecodeError, UnicodeError, httpx.InvalidURL) as error:
            raise ApiError(f"{_shown(url)}: not an answer of GitHub's API ({error})", response.status_code) from None

    def _fetch(self, url: httpx.URL, take: Callable[[httpx.Response], object]) -> httpx.Response:
        """Each try begins at the API, since the address of a download is good for only a minute."""
        pauses, waits = list(_PAUSES_AFTER_A_FAULT), 0
        while True:
            try:
                response = self._follow(url, take)
            except ApiError:
                if not pauses:
                    raise
                self._sleep(pauses.pop(0))
                continue
            if response.is_success:
                return response
            if (wait := _wait_for_limit(response, waits)) is not None and waits < _MOST_WAITS:
                waits += 1
                self._say(f"GitHub's rate limit is reached; waiting {show_duration(wait)}")
                self._sleep(wait)
            elif pauses and (
                response.is_server_error or (response.status_code == 403 and not self._is_own(response.url))
            ):
                self._sleep(pauses.pop(0))
            else:
                raise self._refusal(response, limited=wait is not None)

    def _follow(self, url: httpx.URL, take: Callable[[httpx.Response], object]) -> httpx.Response:
        # httpx would keep the token on the way from http to https; here any change of origin drops it for good.
        trusted = True
        for _ in range(_MOST_REDIRECTS):
            trusted = trusted and self._is_own(url)
            try:
                with self._client.stream("GET", url, headers=self._headers() if trusted else {}) as response:
                    self._client.cookies.clear()
                    if response.has_redirect_location:
                        response.read()
                        url = url.join(response.headers["Location"])
                        continue
                    (take if response.is_success else httpx.Response.read)(response)
                    return response
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                reason = self._masked(str(error)) or type(error).__name__
                raise ApiError(f"{_shown(url)}: {reason}", at_api=trusted) from None
        raise ApiError(f"{_shown(url)}: too many redirects", at_api=False)

    def _is_own(self, url: httpx.URL) -> bool:
        return (url.scheme, url.host, url.port) == (self.url.scheme, self.url.host, self.url.port)

    def _headers(self) -> dict[str, str]:
        headers = {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        return headers | ({"Authorization": f"Bearer {self._token}"} if self._token else {})

    def _refusal(self, response: httpx.Response, limited: bool) -> ApiError:
        status, own = response.status_code, self._is_own(response.url)
        hint = "try again later" if limited else _HINTS.get(status) if own else None
        text = f"{_shown(response.url)}: {status} {self._masked(_message(response))[:200]}"
        return ApiError(f"{text}; {hint}" if hint else text, status, own)

    def _masked(self, text: str) -> str:
        return " ".join((text.replace(self._token, "***") if self._token else text).split())


def _shown(url: httpx.URL) -> str:
    """The query of a download's address is its signature."""
    return str(url.copy_with(query=None))


def _message(response: httpx.Response) -> str:
    try:
        return str(response.json()["message"])
    except (ValueError, LookupError, TypeError):
        return response.reason_phrase


def _wait_for_limit(response: httpx.Response, waits: int) -> float | None:
    """Seconds to wait, as GitHub's guide to rate limits has it; None if this is no rate limit."""
    headers = response.headers
    if response.status_code not in (403, 429):
        return None
    if (after := headers.get("retry-after", "")).isdecimal():
        return min(max(float(after), 1.0), _LONGEST_WAIT)
    if headers.get("x-ratelimit-remaining") == "0" and (reset := headers.get("x-ratelimit-reset", "")).isdecimal():
        return min(max(float(reset) - _server_time(response), 0.0) + 1.0, _LONGEST_WAIT)
    if response.status_code == 429 or "rate limit" in _message(response).lower():
        return _FIRST_BLIND_WAIT * (1 << waits)
    return None


def _server_time(response: httpx.Response) -> float:
    """The reset is by the server's clock, which ours need not match."""
    try:
        return email.utils.parsedate_to_datetime(response.headers["date"]).timestamp()
    except (KeyError, ValueError, TypeError):
        return time.time()
