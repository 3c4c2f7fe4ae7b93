"""How a folder says to start, steer and end a generated text."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from quantry.engine.context import Context
from quantry.engine.data.samples import Sample, Samples
from quantry.engine.tasks.interface import Task
from quantry.engine.tensors.arrays import Array
from quantry.files.configs import GenerationConfig, ModelConfig
from quantry.files.wording import listed

# These are judgements, which stop a model that repeats itself without end. Half a minute of quick
# speech has 150 tokens, and a translation is seldom twice as long as its source.
_MOST_TOKENS, _SPARE_TOKENS = 160, 16


@dataclass(frozen=True)
class Prompts:
    """The settings of greedy decoding."""

    config: GenerationConfig
    model: ModelConfig
    context: Context
    first: int
    ends: frozenset[int]

    @classmethod
    def of(cls, task: Task) -> "Prompts":
        config, model = task.setup.configs.generation, task.setup.configs.model
        sources = (config, model, model.decoder)
        starts = [
            one.decoder_start_token_id for one in sources if one.decoder_start_token_id is not None
        ]
        ends = [np.ravel(one.eos_token_id).tolist() for one in sources if one.eos_token_id != []]
        if not starts or not ends:
            raise task.mismatch("its folder gives no `decoder_start_token_id` or `eos_token_id`")
        return cls(config, model, task.context, starts[0], frozenset(ends[0]))

    @property
    def remarks(self) -> list[str]:
        """Sentences on how this differs from what the folder's own library may do."""
        said = [
            "Both models decode greedily"
            + ", and not with beams" * (self.config.num_beams > 1)
            + "."
        ]
        if self.config.lang_to_id and self._language is None:
            said.append("Each finds the language of a recording by itself.")
        return said

    @property
    def _language(self) -> int | None:
        name = self.config.language or ""
        return self.config.lang_to_id.get(name, self.config.lang_to_id.get(f"<|{name}|>"))

    def start(self, logits_after: Callable[[Array], Array]) -> list[int]:
        """The tokens before the text. A model of many languages is asked which one it hears."""
        config, language = self.config, self._language
        if config.lang_to_id and language is None:
            scores = logits_after(np.array([[self.first]]))[0, -1]
            known = [token for token in config.lang_to_id.values() if token < len(scores)]
            language = max(known, key=scores.__getitem__, default=None)
        task = config.task_to_id.get(config.task) if config.lang_to_id else None
        forced = (
            self.model.forced_bos_token_id
            if config.forced_bos_token_id is None
            else config.forced_bos_token_id
        )
        tokens = (self.first, forced, language, task, config.no_timestamps_token_id)
        return [token for token in tokens if token is not None]

    def allowed(self, logits: Array, step: int) -> Array:
        """The logits, in which the tokens that may not come at this step have none."""
        config, scores = self.config, logits.astype(np.float32)
        banned = np.array(config.suppress_tokens + config.begin_suppress_tokens * (step == 0), int)
        scores[banned[banned < len(scores)]] = -np.inf
        if config.no_timestamps_token_id is not None:
            scores[config.no_timestamps_token_id + 1 :] = -np.inf
        return scores

    def most_tokens(self, sample: Sample, prompt: int) -> int:
        """The most tokens that an answer to this sample may have."""
        source = sample.feed.get("input_ids")
        most = (
            _MOST_TOKENS if source is None else min(2 * source.size + _SPARE_TOKENS, _MOST_TOKENS)
        )
        positions = self.model.max_target_positions or self.model.max_position_embeddings
        return max(min(most, (positions or most + prompt) - prompt), 1)

    def check(self, samples: Samples) -> None:
        """Warns if the model is told its task by a prefix, as T5 is, and the texts have none."""
        stated = (one.get("prefix") for one in self.model.task_specific_params.values())
        prefixes = [prefix for prefix in stated if isinstance(prefix, str) and prefix]
        texts = [one.shown for sample in samples.first(8) for one in sample.captions]
        if prefixes and texts and not self.model.prefix and not any(":" in text for text in texts):
            self.context.warn(
                "no_task_prefix",
                f"The texts start with none of the model's prefixes, {listed(prefixes)}, so the "
                "verdict is about its answers to bare texts. Start each as your program does.",
            )
