"""Where the history keeps its files."""

from pathlib import Path

from proctor._store.runs import state_directory


def database_file() -> Path:
    return state_directory() / "history.sqlite"


def queue_folder() -> Path:
    return state_directory() / "history-pending"


def queued_runs() -> list[Path]:
    """Summaries of local runs that are not in the database yet, oldest first. Each is named ID@REVISION.json."""
    return sorted(queue_folder().glob("[!.]*@*.json"))
