"""A pytest plugin with GPUs that exist only in a fake NVML library."""

import importlib.metadata
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def fake_driver(root, tmp_path_factory):
    folder = tmp_path_factory.mktemp("driver")
    [header] = [
        file.locate()
        for file in importlib.metadata.files("nvidia-nvml-dev-cu12")
        if file.name == "nvml.h"
    ]
    source = Path(__file__).with_name("fake_nvml.cc")
    options = ["-std=c++23", "-shared", "-fPIC", f"-I{header.parent}", f"-I{root / 'src'}"]
    subprocess.run(["g++", *options, source, "-o", folder / "libnvidia-ml.so.1"], check=True)
    return folder


@pytest.fixture
def gpus(work, fake_driver, monkeypatch):
    folder = work.folder / "gpus"
    folder.mkdir()
    monkeypatch.setenv("LD_LIBRARY_PATH", str(fake_driver))
    monkeypatch.setenv("FAKE_GPUS", str(folder))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    return folder
