"""The gRPC interface of both servers. Messages are JSON, so that nothing needs to be generated."""

import json
from concurrent.futures import ThreadPoolExecutor

import grpc

SERVICE = "example.Jobs"


def encode(message):
    return json.dumps(message).encode()


def serve(port, methods, *more_handlers):
    """Serve {method name: function of a request} on a loopback port, until the process is ended."""

    def handler(method):
        return grpc.unary_unary_rpc_method_handler(lambda request, _: method(request), json.loads, encode)

    jobs = grpc.method_handlers_generic_handler(SERVICE, {name: handler(method) for name, method in methods.items()})
    server = grpc.server(ThreadPoolExecutor(4), [jobs, *more_handlers])
    server.add_insecure_port(f"127.0.0.1:{port}")
    server.start()
    server.wait_for_termination()


class Client:
    def __init__(self, port):
        self.channel = grpc.insecure_channel(f"127.0.0.1:{port}", [("grpc.enable_http_proxy", 0)])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.channel.close()

    def submit(self, numbers, seconds=0):
        """Ask for the sum of `numbers`, which takes `seconds` to work out. Returns the job's id."""
        return self._call("Submit", {"numbers": numbers, "seconds": seconds})

    def status(self, job):
        return self._call("Status", job)

    def cancel(self, job):
        return self._call("Cancel", job)

    def _call(self, method, request):
        return self.channel.unary_unary(f"/{SERVICE}/{method}", encode, json.loads)(request, timeout=30)
