"""A hand-written torch_npu extension. Set USE_NINJA=1 to compile with ninja."""

import glob
import os
from importlib.util import find_spec

# Importing torch_npu needs CANN, and torch imports it unless told otherwise. The build needs only its files.
os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension

torch_npu = os.path.dirname(find_spec("torch_npu").origin)
headers = ["", "third_party/acl/inc", "third_party/op-plugin", "third_party/op-plugin/op_plugin/include"]
major, minor = torch.__version__.split(".")[:2]

setup(
    name="scaled_ops",
    version="1.0",
    packages=["scaled_ops"],
    ext_modules=[
        CppExtension(
            "scaled_ops._C",
            sources=sorted(glob.glob("csrc/*.cpp")),
            include_dirs=[os.path.join(torch_npu, "include", folder) for folder in headers],
            define_macros=[("CURRENT_VERSION", f"V{major}R{minor}")],
            extra_compile_args=["-O2", "-g0"],
            library_dirs=[os.path.join(torch_npu, "lib")],
            libraries=["torch_npu"],
        )
    ],
    cmdclass={"build_ext": BuildExtension.with_options(use_ninja=os.environ.get("USE_NINJA") == "1")},
)
