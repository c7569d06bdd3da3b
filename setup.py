from glob import glob

from setuptools import find_packages, setup

NAME = "pcreg_ros"

setup(
    name=NAME,
    version="0.2.0",
    description="Point cloud registration for ROS 2 with no guess and no tuning",
    license="Apache-2.0",
    python_requires=">=3.10",
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    package_data={NAME: ["py.typed", "models/shipped/*"]},
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    # ROS is never listed here: it must come from the robot's own distribution.
    install_requires=[
        "numpy>=1.21",
        "scipy>=1.8",
        "torch>=2.1",
        "numba>=0.57,!=0.58.0",  # that one claims to work with numpy 1.21, and does not
        "safetensors>=0.4",
        "pyyaml",
        "typer>=0.29",
        "tqdm",
        "threadpoolctl>=3",
        "matplotlib>=3.6",
        "rosbags>=0.11",
        "mcap",
        "lz4",
        "laspy[lazrs]>=2.4",
        "backports.zstd; python_version < '3.14'",
        "python-neo-lzf",
    ],
    extras_require={
        "open3d": ["open3d>=0.19"],
        "train": ["open3d>=0.19", "torch>=2.9", "h5py", "scikit-learn"],
        "export": ["torch>=2.9", "onnx", "onnxscript", "onnxruntime"],
        "test": ["pytest", "hypothesis"],
    },
    entry_points={
        "console_scripts": [f"pcreg = {NAME}.cli:main", f"registration_node = {NAME}.ros.main:main"]
    },
    zip_safe=False,
)
