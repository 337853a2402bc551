"""The script that a test's interpreter is started with: `python boot.py RUNNER script|module`."""


def _start() -> object:
    import importlib.machinery
    import importlib.util
    import os
    import sys

    if sys.version_info < (3, 10):  # noqa: UP036
        version = sys.version.split()[0]
        print(f"proctor: {sys.executable} is Python {version}, and proctor needs 3.10 or later", file=sys.stderr)
        return 4
    here = os.path.dirname(os.path.abspath(__file__))
    runner, style = sys.argv[1:]
    scripts = os.path.dirname(sys.executable)
    if sys.path and os.path.realpath(sys.path[0]) == os.path.realpath(here):  # absent under -P and -I
        sys.path[0] = os.getcwd() if style == "module" else scripts
    # Loaded under another name, so that nothing else of proctor's environment becomes importable.
    spec = importlib.machinery.ModuleSpec("_proctor", None, is_package=True)
    spec.submodule_search_locations = [os.path.dirname(here)]
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    importlib.import_module("_proctor._agent.garbage").pause()
    return importlib.import_module("_proctor._agent.main").main(runner, style)


if __name__ == "__main__":
    raise SystemExit(_start())
