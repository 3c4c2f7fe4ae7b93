"""Where a job's quantized parts go: to one file, or into a folder that replaces the upload's."""

import posixpath
from pathlib import Path

from quantry.engine.model_io.save import data_file
from quantry.files.bundles import external_files, rename_data
from quantry.files.folders import ModelFolder, inside


class ResultFiles:
    """The paths to save the parts at."""

    def __init__(self, output: Path, folder: ModelFolder | None) -> None:
        self._output, self._folder = output, folder
        self.paths = [output]
        if folder:
            output.mkdir(exist_ok=True)
            self.paths = [inside(output, name) for name in folder.layout.parts.values()]

    def complete(self) -> None:
        """Once the parts are saved, give their data its former name, and copy the other files."""
        if self._folder is None:
            return
        folder, replaced = self._folder, set[str]()
        for name, path in zip(folder.layout.parts.values(), self.paths, strict=True):
            former = list(external_files(folder.files[name].file))
            replaced |= {name, *(posixpath.join(posixpath.dirname(name), one) for one in former)}
            if len(former) == 1 and "/" not in former[0] and data_file(path).exists():
                rename_data(path, former[0])
        for name, member in folder.kept.items():
            if name not in replaced and not (self._output / name).exists():
                member.copy_to(inside(self._output, name))
