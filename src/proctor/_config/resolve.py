"""Merges layers of options into the settings of a run."""

from collections.abc import Iterable

from msgspec.structs import replace

from proctor._config.file import SettingsFile, load_settings_file
from proctor._config.options import OPTIONS, RESET, Layer
from proctor._model.errors import UsageError
from proctor._model.experiment import IN_PROCESS
from proctor._model.settings import Settings

_SUBJECTS = {option.field: option.subject for option in OPTIONS if option.subject}


def resolve(*layers: Layer, file: SettingsFile | None = None) -> Settings:
    """The settings file, then the profile, then the layers: the later wins."""
    file = file or load_settings_file()
    profile = merge([file.options, *layers]).profile
    return merge([file.options, *file.profile_layers(profile), *layers, {"profile": profile}])


def for_a_command(settings: Settings, own: Layer) -> Settings:
    """The settings for `exec`. A command is one test, so only its `own` options can ask for a higher `--min-ran`."""
    if unusable := [field for field in IN_PROCESS if field in own]:
        raise UsageError(f"--{unusable[0].replace('_', '-')} acts inside pytest or unittest, and not on a command")
    lowered = {field: min(getattr(settings, field), 1) for field in ("min_ran", "min_ran_per_module")}
    return replace(settings, **{field: count for field, count in lowered.items() if field not in own})


def merge(layers: Iterable[Layer]) -> Settings:
    """The later layer wins. Options that may be repeated add up, so `--env A=2` replaces only an earlier `A`."""
    merged: Layer = {}
    named: dict[str, dict[str, str]] = {field: {} for field in _SUBJECTS}
    for layer in layers:
        for field, value in layer.items():
            if field == "locks":
                merged[field] = merged.get(field, {}) | value
            elif field == "overrides":
                merged[field] = merged.get(field, ()) + value
            elif field not in _SUBJECTS:
                merged[field] = value
            else:
                for item in value:
                    if item is RESET:
                        named[field].clear()
                    else:
                        named[field][_SUBJECTS[field](item)] = value[item] if field == "env" else item
    merged |= {field: tuple(items.values()) for field, items in named.items()}
    merged["env"] = named["env"]
    return Settings(**merged)
