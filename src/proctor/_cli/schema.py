"""`proctor schema`."""

import json

import click

from proctor._config.schemas import settings_schema, summary_schema

SCHEMAS = {"summary": summary_schema, "settings": settings_schema}


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("name", type=click.Choice(list(SCHEMAS)))
def command(name: str) -> None:
    """Print the JSON Schema of a run's summary (--json), or of the settings (proctor.toml)."""
    click.echo(json.dumps(SCHEMAS[name](), indent=2))


def main(args: list[str]) -> int:
    return command.main(args, prog_name="proctor schema", standalone_mode=False) or 0
