"""Generate tf2_msgs with the rosidl wheels, since no wheel of it is published."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import geometry_msgs
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext


class Generate(build_ext):
    def run(self) -> None:
        wheels = Path(geometry_msgs.__file__).parents[4]
        build = Path(self.build_temp).resolve()
        prefix = build / "prefix"

        def cmake(*arguments: object) -> None:
            environment = {**os.environ, "AMENT_PREFIX_PATH": str(wheels)}
            subprocess.run(["cmake", *map(str, arguments)], env=environment, check=True)

        variables = {
            "CMAKE_PREFIX_PATH": wheels,
            "CMAKE_INSTALL_PREFIX": prefix,
            "CMAKE_BUILD_TYPE": "Release",
            "Python3_EXECUTABLE": sys.executable,
            "BUILD_TESTING": "OFF",
        }
        cmake("-S", ".", "-B", build, *(f"-D{name}={value}" for name, value in variables.items()))
        cmake("--build", build, "--target", "install", "--parallel", 2)
        (module,) = prefix.glob("lib/python*/site-packages/tf2_msgs")
        shutil.copytree(module, Path(self.build_lib) / module.name)
        for file in filter(Path.is_file, [*prefix.glob("lib/*.so"), *prefix.glob("share/**/*")]):
            self.distribution.data_files.append((str(file.parent.relative_to(prefix)), [str(file)]))


setup(
    name="pcreg-tf2-msgs",
    version="0.0.1",
    packages=[],
    data_files=[("share/tf2_msgs", ["package.xml"])],
    ext_modules=[Extension("tf2_msgs", [])],
    cmdclass={"build_ext": Generate},
)
