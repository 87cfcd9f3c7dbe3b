"""Maps the four top-level folders into the one namespace `clicktide`."""

from setuptools import find_packages, setup

PARTS = ["schemas", "features", "models", "pipeline"]

setup(
    package_dir={f"clicktide.{part}": part for part in PARTS},
    packages=[
        f"clicktide.{name}"
        for name in find_packages(include=[*PARTS, *(f"{part}.*" for part in PARTS)])
    ],
    package_data={"": ["py.typed", "templates/*"]},
)
