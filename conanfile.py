"""The Conan 2 recipe. Meson builds hads, on the system's libraries."""

import json
import re
from pathlib import Path
from typing import Any

from conan import ConanFile
from conan.errors import ConanInvalidConfiguration
from conan.tools.build import check_min_cppstd
from conan.tools.files import copy, rmdir
from conan.tools.gnu import PkgConfig
from conan.tools.layout import basic_layout
from conan.tools.meson import Meson, MesonToolchain

# A package's contents must follow from its options, so no feature is left to Meson's `auto`.
FEATURES = {
    "sqlite": True,
    "postgresql": True,
    "mariadb": True,
    "zookeeper": False,
    "dns": False,
    "zeromq": False,
    "prometheus": False,
}
DEFAULTS = {"shared": False, **FEATURES}

# The defaults in meson.build outrank a build type, so each type is spelled out.
OPTIMIZATION = {"Debug": "0", "Release": "3", "RelWithDebInfo": "2", "MinSizeRel": "s"}
WITH_DEBUG_INFORMATION = ("Debug", "RelWithDebInfo")


class Hads(ConanFile):
    name = "hads"
    description = "One data source over many database nodes"
    license = "Apache-2.0"
    package_type = "library"
    # Conan replaces these two declarations with objects of its own.
    settings: Any = ("os", "arch", "compiler", "build_type")
    options: Any = dict.fromkeys(DEFAULTS, (True, False))
    default_options = DEFAULTS
    exports_sources = (
        "LICENSE",
        "meson.build",
        "meson_options.txt",
        "include/*",
        "listeners/*",
        "packaging/*",
        "selectors/*",
        "src/*",
    )

    def set_version(self) -> None:
        project = Path(self.recipe_folder, "meson.build").read_text(encoding="utf-8")
        self.version = re.findall(r"^  version: '(.+)',$", project, re.MULTILINE)[0]

    def validate(self) -> None:
        if self.settings.os != "Linux":
            raise ConanInvalidConfiguration("hads runs on Linux only")
        check_min_cppstd(self, 20)

    def layout(self) -> None:
        basic_layout(self)

    def generate(self) -> None:
        build_type = str(self.settings.build_type)
        toolchain = MesonToolchain(self)
        toolchain.buildtype = None
        toolchain.cpp_std = "c++20"
        toolchain.project_options.update(
            auto_features="disabled",
            unity="on",
            optimization=OPTIMIZATION[build_type],
            debug=build_type in WITH_DEBUG_INFORMATION,
        )
        for feature in FEATURES:
            if self.options.get_safe(feature):
                toolchain.project_options[feature] = "enabled"
        toolchain.generate()

    def build(self) -> None:
        meson = Meson(self)
        meson.configure()
        meson.build()

    def package(self) -> None:
        build, package = Path(self.build_folder), Path(self.package_folder)
        self.run(f'meson install -C "{build}" --no-rebuild --destdir "{package}"')
        copy(self, "LICENSE", self.source_folder, package / "licenses")
        copy(self, "library.json", build / "packaging", package / "res")
        # Conan's generators write these files for the consumer.
        rmdir(self, package / "lib/cmake")
        rmdir(self, package / "lib/pkgconfig")

    def package_info(self) -> None:
        self.cpp_info.libs = ["hads"]
        self.cpp_info.system_libs = ["pthread"]
        if self.options.get_safe("shared"):
            return
        # A static library leaves its own dependencies for the program to link.
        library = json.loads(Path(self.package_folder, "res/library.json").read_bytes())
        self.cpp_info.system_libs += library["plain_libraries"].split()
        for name in library["modules"].split():
            module = PkgConfig(self, name)
            self.cpp_info.system_libs += module.libs
            self.cpp_info.libdirs += module.libdirs
