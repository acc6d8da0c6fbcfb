"""The frozen text encoder, its tokenizer, and its store of the instructions that it has read."""

import itertools
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from droid_data import Part
from droid_data.errors import UsageError
from tokenizers import Tokenizer
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from droid_policy.hardware import choose_precision
from droid_policy.layers.pretrained import build_model, describe_model, fetching

DEFAULT_TEXT_ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
MAX_TOKENS = 128
_AUTO_CLASS = "AutoModelForTextEncoding"
_STORE_BYTES = 1536 * 2**20  # about 130,000 instructions of 15 tokens, with the default encoder
_LENGTH_STEP = 4
_FEW_INSTRUCTIONS, _READ_AHEAD = 20_000, 256


class TextEncoder(nn.Module):
    def __init__(self, model: Any, tokenizer: Tokenizer) -> None:
        super().__init__()
        self.model, self.size = model.float().requires_grad_(False).eval(), model.config.hidden_size
        self.tokenizer = tokenizer
        tokenizer.enable_truncation(MAX_TOKENS)
        tokenizer.enable_padding(length=MAX_TOKENS)
        self._store: OrderedDict[tuple[str, torch.dtype], Tensor] = OrderedDict()
        self._stored_bytes = 0
        self._expected: Iterator[str] = iter(())

    @classmethod
    def fetch(cls, name: str) -> "TextEncoder":
        import transformers

        with fetching("--text-encoder", name) as source:
            model = getattr(transformers, _AUTO_CLASS).from_pretrained(source, trust_remote_code=False)
            tokenizer = transformers.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
            if not tokenizer.is_fast or len(tokenizer) <= len(tokenizer.all_special_ids):
                raise ValueError("it has no tokenizer.json")
        return cls(model, tokenizer.backend_tokenizer)

    @classmethod
    def rebuild(cls, model: str, tokenizer: str) -> "TextEncoder":
        return cls(build_model(model, _AUTO_CLASS), Tokenizer.from_str(tokenizer))

    def describe(self) -> dict[str, str]:
        return {"model": describe_model(self.model), "tokenizer": self.tokenizer.to_str()}

    def train(self, mode: bool = True) -> "TextEncoder":
        self.training = mode  # the frozen model itself never drops out
        return self

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> dict[str, Tensor]:
        """From int64 (batch, length) to "tokens", (batch, length, size), and "mask", which is 0 at padding."""
        layers = self.model(input_ids=input_ids, attention_mask=attention_mask, output_hidden_states=True).hidden_states
        # The last layer blends the sentence into every word. The first keeps "red" the same in any sentence.
        first, last = (functional.layer_norm(each, (self.size,)) for each in (layers[0], layers[-1]))
        return {"tokens": (first + last) / 2, "mask": attention_mask.float()}

    def expect(self, parts: Sequence[Part]) -> None:
        """Name the training data. If it has few instructions, each first use reads some others along with it.

        A pass over a hundred sentences takes little longer than a pass over ten.
        """
        instructions: dict[str, None] = {}
        for part in parts:
            table, paraphrases = part.dataset.episodes, part.dataset.profile.paraphrases
            for row in table.rows_of(part.episodes):
                instructions |= dict.fromkeys(each for task in table.tasks[row] for each in paraphrases(task))
                if len(instructions) > _FEW_INSTRUCTIONS:
                    return
        self._expected = iter(instructions)

    def encode(self, instructions: Sequence[str]) -> dict[str, Tensor]:
        """What `forward` gives, padded only to the longest. The model runs on an instruction's first use."""
        dtype, device = torch.bfloat16 if self.training else torch.float32, self.model.device
        if any((each, dtype) not in self._store for each in instructions):
            wanted = [*instructions, *itertools.islice(self._expected, _READ_AHEAD * self.training)]
            self._read([each for each in dict.fromkeys(wanted) if (each, dtype) not in self._store], dtype)
        rows = [self._store[each, dtype] for each in instructions]
        for each in instructions:
            self._store.move_to_end((each, dtype))
        while self._stored_bytes > _STORE_BYTES:
            self._stored_bytes -= self._store.popitem(last=False)[1].nbytes
        tokens, lengths = pad_sequence(rows, batch_first=True), torch.tensor([len(row) for row in rows])
        mask = torch.arange(tokens.shape[1]) < lengths[:, None]
        return {"tokens": tokens.to(device), "mask": mask.to(device, torch.float32)}

    @torch.no_grad()
    def _read(self, instructions: Sequence[str], dtype: torch.dtype) -> None:
        # Padding that depended on the other instructions would change the rounding, and so a resumed run's weights.
        def padded_length(instruction: str) -> int:
            return -(-lengths[instruction] // _LENGTH_STEP) * _LENGTH_STEP

        encodings, device = {each: self.tokenizer.encode(each) for each in instructions}, self.model.device
        lengths = {each: max(sum(encoding.attention_mask), 1) for each, encoding in encodings.items()}
        if not self.training and any(encoding.overflowing for encoding in encodings.values()):
            raise UsageError(f"an instruction may have at most {MAX_TOKENS} tokens")
        for length, members in itertools.groupby(sorted(instructions, key=padded_length), padded_length):
            group = list(members)
            ids = torch.tensor([encodings[each].ids[:length] for each in group])
            mask = (torch.arange(length) < torch.tensor([[lengths[each]] for each in group])).long()
            with torch.autocast(
                device.type, torch.bfloat16, self.training and choose_precision("auto", device) == "bf16"
            ):
                tokens = self(ids.to(device), mask.to(device))["tokens"].cpu()
            for instruction, row in zip(group, tokens, strict=True):
                self._store[instruction, dtype] = kept = row[: lengths[instruction]].to(dtype, copy=True)
                self._stored_bytes += kept.nbytes
