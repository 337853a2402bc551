"""Probes for a `Service`'s `ready` and `health`. Any callable that takes the service and returns a truth serves too."""

from collections.abc import Callable
from contextlib import closing, suppress

from proctor.testing._arguments import Regex, checked_regex
from proctor.testing._service.service import Probe, Service

__all__ = ["grpc", "http", "log", "port"]

_HOST = "127.0.0.1"
_PATIENCE = 5.0  # for one answer; the service's own limits hold meanwhile
_BODY_PATIENCE = 0.03
_SERVING = b"\x08\x01"  # grpc.health.v1.HealthCheckResponse(status=SERVING)


def port(number: int | None = None) -> Probe:
    """Passes when the service's port, or port `number`, accepts a connection."""
    import socket

    if number is not None and not (isinstance(number, int) and 0 < number < 65536):
        raise _misuse("port", "a port number", number)

    def accepts(service: Service) -> bool:
        with socket.socket() as connection:
            connection.settimeout(_PATIENCE)
            return connection.connect_ex((_HOST, number or service.port)) == 0

    return _named(accepts, f"ready.port({number or ''})")


def log(regex: Regex) -> Probe:
    """Passes once the running server has written a match. What it wrote before a restart does not count."""
    if isinstance(regex, Service):
        raise _misuse("log", "a regular expression", regex)
    pattern = checked_regex("ready.log", regex)
    return _named(lambda service: service._lifecycle.log.search(pattern), f"ready.log({pattern.pattern!r})")


def http(path: str = "/") -> Probe:
    """Passes when a GET of `path` on the service's port gives a status from 200 to 399. No proxy is used."""
    from http.client import HTTPConnection, HTTPException
    from urllib.parse import quote

    if not isinstance(path, str) or "://" in path.partition("?")[0]:
        raise _misuse("http", "a path such as '/health'", path)
    target = quote(path if path.startswith("/") else f"/{path}", safe="/?&=%:@,+;$!*'()")

    def answers(service: Service) -> bool:
        try:
            with closing(HTTPConnection(_HOST, service.port, timeout=_PATIENCE)) as connection:
                connection.request("GET", target, headers={"Connection": "close"})
                stream = connection.sock
                with connection.getresponse() as response:
                    with suppress(OSError, HTTPException):  # hanging up early would put a traceback in many a log
                        stream.settimeout(_BODY_PATIENCE)
                        response.read(1 << 20)
                    return 200 <= response.status < 400
        except (OSError, HTTPException):
            return False

    return _named(answers, f"ready.http({path!r})")


def grpc(service_name: str = "") -> Probe:
    """Passes when the standard health check says SERVING, or, if the server has none, as soon as it answers a call.

    With a `service_name`, only SERVING will do. Needs the grpcio package.
    """
    if not isinstance(service_name, str) or len(service_name.encode()) > 127:
        raise _misuse("grpc", "the name of a gRPC service", service_name)
    try:
        import grpc as grpcio
    except ImportError as error:
        raise ImportError("ready.grpc() needs the grpcio package") from error

    name = service_name.encode()
    request = b"\x0a" + bytes([len(name)]) + name if name else b""  # grpc.health.v1.HealthCheckRequest(service=name)
    # A shared subchannel would remember the refusals, and make this probe and the test's own client wait out a backoff.
    options = [("grpc.use_local_subchannel_pool", 1), ("grpc.enable_http_proxy", 0)]

    def serves(service: Service) -> bool:
        with grpcio.insecure_channel(f"ipv4:{_HOST}:{service.port}", options) as channel:
            check: Callable[..., object] = channel.unary_unary("/grpc.health.v1.Health/Check")
            try:
                return check(request, timeout=_PATIENCE) == _SERVING
            except grpcio.RpcError as error:
                answered = (grpcio.StatusCode.UNIMPLEMENTED, grpcio.StatusCode.UNAUTHENTICATED)
                return not name and error.code() in answered

    return _named(serves, f"ready.grpc({service_name!r})" if name else "ready.grpc()")


def _named(probe: Probe, name: str) -> Probe:
    probe.__name__ = name
    return probe


def _misuse(name: str, wanted: str, given: object) -> Exception:
    if isinstance(given, Service):
        return TypeError(f"ready.{name} makes a probe, and must be called: write ready.{name}(...)")
    return ValueError(f"ready.{name} takes {wanted}, not {given!r}")
