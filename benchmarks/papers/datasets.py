"""The data sets of Do et al.'s Table 1: from a folder, from OpenML, or from MOA's generators."""

import importlib.util
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy.io import arff
from sklearn.datasets import fetch_openml

from consensa._utils.atomic import replacing
from consensa.errors import InputError

# File stem under --data -> name on OpenML.
REAL = {
    "chess_krvk": "kr-vs-k",
    "electricity": "electricity",
    "letter": "letter",
    "penbased": "pendigits",
    "skin_nonskin": "skin-segmentation",
}

# The paper gives only each set's shape. Options are MOA's defaults, except where that shape
# (RBF) or an error far below the default 5% of label noise (Hyperplane) rules them out.
SYNTHETIC = {
    "agrawal": "AgrawalGenerator",
    "asset_f2": "AssetNegotiationGenerator -f 2",
    "asset_f3": "AssetNegotiationGenerator -f 3",
    "asset_f4": "AssetNegotiationGenerator -f 4",
    "hyperplane": "HyperplaneGenerator -n 0",
    "random_tree": "RandomTreeGenerator",
    "rbf": "RandomRBFGenerator -a 50 -c 4",
    "sine": "SineGenerator",
    "stagger": "STAGGERGenerator",
    "waveform": "WaveformGenerator",
}


@dataclass(frozen=True)
class Dataset:
    name: str
    X: np.ndarray
    y: np.ndarray


def load(name: str, data: Path | None, cache: Path, synthetic_rows: int) -> Dataset:
    """A data set of Table 1, with categories and classes coded 0, 1, ... in sorted order."""
    if name in SYNTHETIC:
        table = _generate(name, synthetic_rows, cache / "moa")
    elif data is None:
        table = _download(name, cache / "openml")
    elif (path := data / f"{name}.parquet").exists():
        table = pl.read_parquet(path)
    else:
        raise InputError(f"There is no {path}. Leave out --data to fetch it from OpenML.")
    features = table[:, :-1].with_columns((~pl.selectors.numeric()).rank("dense") - 1)
    y = np.unique(table[:, -1].to_numpy(), return_inverse=True)[1]
    return Dataset(name, features.to_numpy(order="c").astype(float), y)


def _download(name: str, home: Path) -> pl.DataFrame:
    found = fetch_openml(REAL[name], version=1, data_home=str(home), as_frame=True)
    columns = {**dict(found.data.items()), "target": found.target}
    return pl.DataFrame({key: column.tolist() for key, column in columns.items()})


def _generate(name: str, rows: int, folder: Path) -> pl.DataFrame:
    path = folder / f"{name}-{rows}.arff"
    if not path.exists():
        # Locating the wheel is enough: importing capymoa would start a second Java runtime.
        wheel = importlib.util.find_spec("capymoa")
        if wheel is None or wheel.origin is None or shutil.which("java") is None:
            raise InputError(f'{name} needs java and the study extra: pip install ".[study]"')
        jar = Path(wheel.origin).parent / "jar" / "moa.jar"
        folder.mkdir(parents=True, exist_ok=True)
        with replacing(path) as temporary:
            task = f"WriteStreamToARFFFile -s (generators.{SYNTHETIC[name]}) -m {rows}"
            command = ["java", "-cp", str(jar), "moa.DoTask", f"{task} -f {temporary.name}"]
            subprocess.run(command, cwd=folder, check=True, capture_output=True)
    records, _ = arff.loadarff(path)
    return pl.DataFrame({column: records[column].tolist() for column in records.dtype.names})
