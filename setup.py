"""Put the start-up files at the top of site-packages, where Python runs them. The rest is in pyproject.toml."""

from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py


# Files run in the order of their names, and this one must follow the `__editable__` one that puts `src` on the path.
START_FILES = {
    "datasets_dtypes.pth": "import _datasets_dtypes_hook; _datasets_dtypes_hook.start()\n",
    "datasets_dtypes.start": "_datasets_dtypes_hook:start\n",  # PEP 829's successor to the line above
}


class BuildWithStartFiles(build_py):
    def run(self) -> None:
        super().run()
        # An editable wheel takes nothing from the build folder, so write where it is being put together.
        folder = Path(self.get_finalized_command("install").install_lib if self.editable_mode else self.build_lib)
        folder.mkdir(parents=True, exist_ok=True)
        for name, line in START_FILES.items():
            (folder / name).write_text(line, encoding="utf-8")


setup(cmdclass={"build_py": BuildWithStartFiles})
