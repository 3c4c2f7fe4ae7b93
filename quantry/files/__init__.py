"""Reading users' files in bounded time and memory, without the engine.

Uploads are checked inside the API's process, so these readers are our own where a library's has no
bound. `zipfile` loads a whole index before it can be counted, Protocol Buffers parses a whole model
with its weights, NumPy reads as much header as a file claims, and `json` holds a whole document.
Each reader here streams, counts as it goes, and stops at `quantry.catalog.limits`.
"""
