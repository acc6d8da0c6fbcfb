"""Instructions to the tensors that the policy's graph takes, once for each instruction."""

import functools
from pathlib import Path

import numpy as np

from droid_deploy.bundle.manifest import TEXT_MODEL, TOKENIZER
from droid_deploy.bundle.session import Session
from droid_deploy.errors import DeployError, MismatchError, import_extra

_REMEMBERED = 1024


class TextEncoder:
    def __init__(self, folder: Path, provider: str, threads: int | None) -> None:
        tokenizers = import_extra("tokenizers", "text")
        try:
            self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / TOKENIZER))
        except Exception as error:  # it raises nothing narrower
            raise DeployError(f"cannot load {folder / TOKENIZER}: {error}") from error
        self._session = Session(folder / TEXT_MODEL, provider, threads or 1)
        self.encode = functools.lru_cache(_REMEMBERED)(self._encode)

    def _encode(self, instruction: str) -> dict[str, np.ndarray]:
        tokens = self._tokenizer.encode(instruction)
        if tokens.overflowing:
            raise MismatchError(f"the instruction is over the {len(tokens.ids)} tokens that the text encoder reads")
        feeds = {"input_ids": tokens.ids, "attention_mask": tokens.attention_mask}
        return self._session.run({name: np.array([values], dtype=np.int64) for name, values in feeds.items()})
