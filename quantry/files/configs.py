"""The configuration files of a model's folder, as far as Quantry reads them.

They are only data: no class or code that they name is ever loaded.
"""

import json
import posixpath
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, Field, ValidationError, model_validator

from quantry.catalog.limits import AUDIO_RATE, IMAGE_SIDE
from quantry.errors import InputError
from quantry.files.folders import ModelFolder
from quantry.files.wording import brief
from quantry.schemas.problem import explain

_Side = Annotated[int, Field(ge=1, le=IMAGE_SIDE)]
_Token = Annotated[int, Field(ge=0, lt=1 << 31)]
_Rate = Annotated[int, Field(ge=1000, le=AUDIO_RATE)]
_Count = Annotated[int, Field(ge=1, le=1 << 16)]


class _Config(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _null_is_absent(cls, given: Any) -> Any:
        is_object = isinstance(given, dict)
        return {k: v for k, v in given.items() if v is not None} if is_object else given


class Tokens(_Config):
    """The fields that config.json and generation_config.json share."""

    decoder_start_token_id: _Token | None = None
    forced_bos_token_id: _Token | None = None
    eos_token_id: _Token | list[_Token] = []


class TimmSettings(_Config):
    input_size: tuple[int, _Side, _Side]
    interpolation: str = "bicubic"
    crop_pct: float = Field(0.875, ge=0.1, le=1)
    mean: list[float] = [0.0]
    std: list[float] = [1.0]


class ModelConfig(Tokens):
    """config.json"""

    architectures: list[str] = []
    id2label: dict[int, str] = {}
    max_position_embeddings: int | None = None
    n_positions: int | None = None
    max_target_positions: int | None = None
    problem_type: str = ""
    prefix: str = ""
    task_specific_params: dict[str, dict[str, Any]] = {}
    pretrained_cfg: TimmSettings | None = None
    decoder: Tokens = Tokens()


class GenerationConfig(Tokens):
    """generation_config.json"""

    suppress_tokens: list[_Token] = []
    begin_suppress_tokens: list[_Token] = []
    num_beams: int = 1
    lang_to_id: dict[str, _Token] = {}
    task_to_id: dict[str, _Token] = {}
    no_timestamps_token_id: _Token | None = None
    language: str | None = None
    task: str = "transcribe"


class TokenizerConfig(_Config):
    """tokenizer_config.json"""

    model_max_length: float | None = None
    pad_token: str | dict[str, Any] = ""
    bos_token: str | dict[str, Any] = ""
    eos_token: str | dict[str, Any] = ""
    word_delimiter_token: str = "|"
    chat_template: str | list[dict[str, str]] = ""


class Sides(_Config):
    height: _Side | None = None
    width: _Side | None = None
    shortest_edge: _Side | None = None
    longest_edge: _Side | None = None


class ProcessorConfig(_Config):
    """preprocessor_config.json"""

    image_processor_type: str = ""
    feature_extractor_type: str = ""
    do_resize: bool = True
    size: _Side | Sides | None = None
    max_size: _Side | None = None
    resample: int = Field(2, ge=0, le=5)
    crop_pct: float | None = Field(None, ge=0.1, le=1)
    do_center_crop: bool = False
    crop_size: _Side | Sides | None = None
    do_rescale: bool = True
    rescale_factor: float = Field(1 / 255, gt=0)
    do_normalize: bool | None = None
    image_mean: float | list[float] | None = None
    image_std: float | list[float] | None = None
    do_flip_channel_order: bool = False
    sampling_rate: _Rate | None = None
    feature_size: int = Field(80, ge=1, le=1024)
    n_fft: _Count = 400
    hop_length: int = Field(160, ge=16, le=1 << 16)
    chunk_length: int = Field(30, ge=1, le=120)


class _GenaiDecoder(_Config):
    head_size: _Count | None = None


class _GenaiModel(_Config):
    context_length: int | None = None
    decoder: _GenaiDecoder = _GenaiDecoder()


class GenaiConfig(_Config):
    """genai_config.json"""

    model: _GenaiModel | None = None


class PoolingConfig(_Config):
    """1_Pooling/config.json of sentence-transformers, in either of its spellings."""

    pooling_mode: str | None = None
    pooling_mode_cls_token: bool = False
    pooling_mode_max_tokens: bool = False
    pooling_mode_lasttoken: bool = False

    @property
    def mode(self) -> str:
        """One of `cls`, `max`, `lasttoken` and `mean`."""
        flags = {
            "cls": self.pooling_mode_cls_token,
            "max": self.pooling_mode_max_tokens,
            "lasttoken": self.pooling_mode_lasttoken,
        }
        return next((name for name, on in flags.items() if on or name == self.pooling_mode), "mean")


class SentenceConfig(_Config):
    """sentence_bert_config.json"""

    max_seq_length: int | None = None
    do_lower_case: bool = False


class _VoiceAudio(_Config):
    sample_rate: _Rate = 22_050


class _VoiceEspeak(_Config):
    voice: str = Field("en-us", pattern=r"^[A-Za-z][A-Za-z0-9+_-]{0,38}$")


class _VoiceInference(_Config):
    noise_scale: float = 0.667
    length_scale: float = Field(1.0, gt=0, le=10)
    noise_w: float = 0.8


class VoiceConfig(_Config):
    """VOICE.onnx.json of Piper"""

    phoneme_id_map: dict[str, list[_Token]] = {}
    phoneme_type: str = "espeak"
    vowel_clusters: list[tuple[str, ...]] = []
    default_speaker_id: _Token = 0
    audio: _VoiceAudio = _VoiceAudio()
    espeak: _VoiceEspeak = _VoiceEspeak()
    inference: _VoiceInference = _VoiceInference()


Config = TypeVar("Config", bound=_Config)


@dataclass(frozen=True)
class Configs:
    """Reads each file when it is first needed. One that is missing has its default values."""

    folder: ModelFolder | None = None

    def has(self, name: str) -> bool:
        """Whether the folder has a file of this name."""
        return self.folder is not None and self.folder.find(name) is not None

    def read(self, name: str) -> bytes | None:
        """The content of the file of this name, if the folder has one."""
        return self.folder.read(name) if self.folder else None

    def parsed(self, name: str) -> Any:
        """The JSON in a file, or an empty object if there is no such file."""
        try:
            return json.loads(self.read(name) or "{}")
        except (ValueError, RecursionError) as error:
            raise invalid_config(name, f"It is not JSON: {brief(error)}.") from error

    def _as(self, kind: type[Config], name: str) -> Config:
        try:
            return kind.model_validate(self.parsed(name))
        except ValidationError as error:
            raise invalid_config(name, explain(error.errors()[:3])) from error

    @cached_property
    def model(self) -> ModelConfig:
        return self._as(ModelConfig, "config.json")

    @cached_property
    def generation(self) -> GenerationConfig:
        return self._as(GenerationConfig, "generation_config.json")

    @cached_property
    def tokenizer(self) -> TokenizerConfig:
        return self._as(TokenizerConfig, "tokenizer_config.json")

    @cached_property
    def processor(self) -> ProcessorConfig:
        return self._as(ProcessorConfig, "preprocessor_config.json")

    @cached_property
    def genai(self) -> GenaiConfig:
        return self._as(GenaiConfig, "genai_config.json")

    @cached_property
    def sentences(self) -> SentenceConfig:
        return self._as(SentenceConfig, "sentence_bert_config.json")

    @cached_property
    def pooling(self) -> PoolingConfig | None:
        name = "1_Pooling/config.json"
        return self._as(PoolingConfig, name) if self.has(name) else None

    @cached_property
    def voice(self) -> VoiceConfig | None:
        model = self.folder.layout.parts.get("model") if self.folder else None
        for name in (f"{posixpath.basename(model)}.json", "config.json") if model else ():
            if b"phoneme_id_map" in (self.read(name) or b""):
                return self._as(VoiceConfig, name)
        return None


def invalid_config(name: str, fault: str) -> InputError:
    """The error for a configuration file that cannot be used."""
    message = f"The folder's {name} cannot be used. {fault} Export or download it again."
    return InputError("invalid_config", message)
