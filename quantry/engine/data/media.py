"""Pictures and sounds for a report: small, and encoded anew, so that no user's file is shown."""

import io
from base64 import b64encode

import numpy as np

from quantry.engine.data.samples import Caption
from quantry.engine.tensors.arrays import Array

# These are judgements. They keep five examples to a few hundred kB.
HEARD_SECONDS = 8
_LONGEST_SIDE, _RATE = 320, 16_000
_MOST_CHARACTERS = 400


def media_of(caption: Caption) -> dict[str, str]:
    """The fields `picture` and `sound`, as far as the sample has them."""
    picture = {"picture": _jpeg(caption.picture())} if caption.picture else {}
    return picture | ({"sound": mp3(*caption.sound())} if caption.sound else {})


def shortened(text: str) -> str:
    """A sample's text, or an answer, cut to what a report shows."""
    text = text.encode(errors="replace").decode()  # a file's name may be any bytes
    return text if len(text) <= _MOST_CHARACTERS else f"{text[: _MOST_CHARACTERS - 1]}…"


def _jpeg(pixels: Array) -> str:
    from PIL import Image

    picture = Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.save(buffer := io.BytesIO(), "JPEG", quality=80)
    return b64encode(buffer.getvalue()).decode()


def mp3(sound: Array, rate: int) -> str:
    """The start of a sound in base64, without the silence that pads it."""
    import soundfile
    import soxr

    values = np.trim_zeros(np.ravel(sound)[: HEARD_SECONDS * rate].astype(np.float32), "b")
    values = np.pad(values / max(np.abs(values).max(initial=0), 1), (0, rate // 10))
    soundfile.write(buffer := io.BytesIO(), soxr.resample(values, rate, _RATE), _RATE, format="MP3")
    return b64encode(buffer.getvalue()).decode()
