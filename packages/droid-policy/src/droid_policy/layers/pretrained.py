"""Models from transformers: fetched for a new run, and built again from their configuration for a checkpoint."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from droid_data.errors import UsageError

_UNUSED = ("id2label", "label2id", "_name_or_path")


@contextmanager
def fetching(flag: str, name: str) -> Iterator[str]:
    """Yields what to pass to `from_pretrained`, and turns its failures into one line."""
    folder = Path(name).expanduser()
    if name.startswith((".", "/", "~")) and not folder.is_dir():
        raise UsageError(f"{flag} {name} is not a folder; give one, or owner/name on the Hub")
    import transformers  # takes seconds, so only policies with a pretrained part pay for it

    logging = transformers.logging
    verbosity = logging.get_verbosity()
    logging.set_verbosity_error()  # it lists the heads that we leave out
    logging.disable_progress_bar()
    try:
        yield str(folder) if folder.is_dir() else name
    except (OSError, ValueError, ImportError) as error:
        cause = str(error).strip().partition("\n")[0]
        raise UsageError(f"{flag} {name} cannot be used: {cause}") from error
    finally:
        logging.set_verbosity(verbosity)


def describe_model(model: Any) -> str:
    """Its configuration, as JSON."""
    fields = json.loads(model.config.to_json_string(use_diff=False))
    return json.dumps({name: value for name, value in fields.items() if name not in _UNUSED})


def build_model(description: str, auto_class: str) -> Any:
    """In float32 and with random weights. Nothing is fetched, and only transformers' own code runs."""
    import transformers

    config = transformers.AutoConfig.for_model(**json.loads(description))
    return getattr(transformers, auto_class).from_config(config, trust_remote_code=False).float()
