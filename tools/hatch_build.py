"""The build hook that compiles `amsrecord/_base/loops.c`. Without a compiler it does nothing."""

import os
import shlex
import subprocess
import sysconfig
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

LIBRARY = "amsrecord/_base/libloops.so"
SOURCES = ["amsrecord/_base/loops.c", "native/core/amsrecord_crc.c"]
FLAGS = ["-O3", "-shared", "-fPIC", "-Inative", "-Inative/core"]


class CompileLoops(BuildHookInterface):
    def initialize(self, version, build_data):
        self.scratch = tempfile.TemporaryDirectory()
        target = Path(self.root if version == "editable" else self.scratch.name, LIBRARY)
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        compiler = shlex.split(os.environ.get("CC") or sysconfig.get_config_var("CC") or "cc")
        try:
            subprocess.run([*compiler, *FLAGS, *SOURCES, "-o", target], cwd=self.root, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(f"Loading will be slower, since nothing was compiled: {error}")
            return
        if version != "editable":
            platform = sysconfig.get_platform().replace("-", "_").replace(".", "_")
            build_data["force_include"][str(target)] = LIBRARY
            build_data.update(pure_python=False, tag=f"py3-none-{platform}")

    def finalize(self, version, build_data, artifact_path):
        self.scratch.cleanup()
