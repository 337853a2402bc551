"""What a job asks of `_agent.experiments`, inside each process that runs tests."""

from typing import Any

from proctor._model.job import Job
from proctor._model.settings import Settings

# The settings that act inside a Python process, and so mean nothing for `exec`.
IN_PROCESS = ("pin_seed", "pin_date", "switch_interval", "listing_order", "ulimit", "unset_env")


def experiment_spec(job: Job) -> dict[str, Any]:
    """Empty when nothing is asked, so that the agent need not even import the package."""
    settings = job.settings
    asked = {
        "seeds": None if settings.pin_seed is None else [settings.pin_seed],
        "date": settings.pin_date,
        "switch_interval": settings.switch_interval,
        "listing_order": settings.listing_order,
        "limits": resource_limits(settings),
        "variables": list(settings.unset_env),
    }
    return {key: value for key, value in asked.items() if value} | job.experiment


def resource_limits(settings: Settings) -> dict[str, int]:
    """By name; -1 is as high as the system allows."""
    pairs = (item.partition("=") for item in settings.ulimit)
    return {name: -1 if value == "max" else int(value) for name, _, value in pairs}
