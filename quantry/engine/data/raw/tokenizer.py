"""A folder's tokenizer, and its chat template."""

import json
import re
from collections.abc import Sequence
from datetime import date
from typing import Any, NoReturn

from jinja2 import TemplateError
from jinja2.sandbox import ImmutableSandboxedEnvironment
from tokenizers import Tokenizer

from quantry.errors import InputError
from quantry.files.configs import Configs, invalid_config
from quantry.files.wording import brief

TOKENIZER_FILE = "tokenizer.json"
_TEMPLATE_FILE = "chat_template.jinja"
# Where a folder states no length, BERT's is the usual one. Attention over more than the greatest
# would take gigabytes for one sample.
_USUAL_TOKENS, _MOST_TOKENS = 512, 4096
_MOST_CHAT_CHARACTERS = 1 << 20
# Some templates write today's date, which would give other samples each day.
_TEMPLATE_DAY = date(2025, 1, 1)


class TextTokenizer:
    """Turns text into the tokens of a folder's model, and back."""

    def __init__(self, configs: Configs) -> None:
        self._configs = configs
        try:
            self._tokenizer = Tokenizer.from_buffer(configs.read(TOKENIZER_FILE) or b"")
        except Exception as error:  # the library raises nothing narrower
            raise invalid_config(TOKENIZER_FILE, f"{brief(error)}.") from error
        model, genai = configs.model, configs.genai.model
        stated = (
            configs.sentences.max_seq_length,
            configs.tokenizer.model_max_length,
            model.max_position_embeddings or model.n_positions,
            genai.context_length if genai else None,
        )
        lengths = [int(length) for length in stated if length and 8 <= length < 1e9]
        self.most_tokens = min(min(lengths, default=_USUAL_TOKENS), _MOST_TOKENS)
        self._tokenizer.no_padding()

    def encode(self, text: str, pair: str | None, most: int) -> tuple[list[int], list[int], bool]:
        """Gives the tokens, their segment numbers, and whether the text was cut short."""
        self._tokenizer.enable_truncation(most)
        found = self._tokenizer.encode(self._clean(text), pair and self._clean(pair))
        return found.ids, found.type_ids, bool(found.overflowing)

    def encode_whole(self, text: str) -> list[int]:
        """The tokens of a text of any length, with no special ones added."""
        self._tokenizer.no_truncation()
        return list(self._tokenizer.encode(self._clean(text), add_special_tokens=False).ids)

    @property
    def opening(self) -> list[int]:
        """The special tokens that start every text."""
        found = self._tokenizer.encode("a")
        return list(found.ids[: [*found.special_tokens_mask, 0].index(0)])

    @property
    def padding(self) -> int:
        """The token that fills up a short row of a batch."""
        return self._tokenizer.token_to_id(_content(self._configs.tokenizer.pad_token)) or 0

    def decode(self, tokens: Sequence[int], special: bool = False) -> str:
        """The text of some tokens, by default without the special ones."""
        return str(self._tokenizer.decode(list(tokens), skip_special_tokens=not special))

    def chat(self, messages: Any, where: str) -> str:
        """Write a conversation as the model was trained on it. The template runs in a sandbox."""
        config = self._configs.tokenizer
        given = (self._configs.read(_TEMPLATE_FILE) or b"").decode(errors="replace")
        listed = config.chat_template
        source = given or (listed if isinstance(listed, str) else listed[0].get("template", ""))
        if not source:
            message = f"The data has `messages` at {where}, and the folder has no chat template."
            raise InputError("no_chat_template", f"{message} Give plain text instead.")
        sandbox = ImmutableSandboxedEnvironment(
            trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
        )
        sandbox.filters["tojson"] = lambda value, **_: json.dumps(value, ensure_ascii=False)
        text = ""
        try:
            template = sandbox.from_string(re.sub(r"\{%-?\s*(end)?generation\s*-?%\}", "", source))
            for piece in template.generate(
                messages=json.loads(messages) if isinstance(messages, str) else messages,
                bos_token=_content(config.bos_token),
                eos_token=_content(config.eos_token),
                raise_exception=_refuse,
                strftime_now=_TEMPLATE_DAY.strftime,
            ):
                if len(text := text + piece) > _MOST_CHAT_CHARACTERS:
                    break
        except Exception as error:  # a template can raise anything
            message = f"The chat template fails on the `messages` at {where}: {brief(error)}"
            raise InputError("invalid_chat", message) from error
        return text

    def _clean(self, text: str) -> str:
        text = text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair
        return text.lower() if self._configs.sentences.do_lower_case else text


def _content(token: str | dict[str, Any]) -> str:
    return token if isinstance(token, str) else str(token.get("content", ""))


def _refuse(message: str) -> NoReturn:
    raise TemplateError(message)
