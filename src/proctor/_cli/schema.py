"""`proctor schema`."""

import json

from proctor._cli.arguments import Parser
from proctor._config.schemas import settings_schema, summary_schema

SCHEMAS = {"summary": summary_schema, "settings": settings_schema}


def main(args: list[str]) -> int:
    parser = Parser("proctor schema", "Print the JSON Schema of a run's summary (--json), or of proctor.toml.")
    parser.add_argument("name", choices=list(SCHEMAS), metavar="summary|settings")
    print(json.dumps(SCHEMAS[parser.read(args).name](), indent=2))
    return 0
