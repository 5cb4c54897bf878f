"""The Fréchet distance against SciPy's matrix root."""

import subprocess
import warnings

import numpy as np
import pytest
import scipy.linalg
from model_checks import noise
from safetensors.torch import save_file


def features(name, count, width):
    """Correlated, far from zero, and with a dimension that never changes."""
    values = noise(name, (count, width)) @ noise(name + " mixing", (width, width)) / width**0.5
    values[:, 0] = 0
    return (values + 20 + 0.1 * noise(name + " mean", (width,))).float()


def ours(build, folder, a, b):
    batches = {
        f"{name}{i}": batch.clone()
        for name, values in {"a": a, "b": b}.items()
        for i, batch in enumerate(values.tensor_split([0, 1, 4]))
    }
    save_file(batches, folder / "features")
    command = [build / "tests/frechet_probe", folder / "features"]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def with_root(a, b, trace_of_root):
    a, b = a.double().numpy(), b.double().numpy()
    spread = a.var(0, ddof=1).sum() + b.var(0, ddof=1).sum()
    return np.square(a.mean(0) - b.mean(0)).sum() + spread - 2 * trace_of_root(a, b)


def scipys_root(a, b):
    with warnings.catch_warnings(action="ignore", category=scipy.linalg.LinAlgWarning):
        return scipy.linalg.sqrtm(np.cov(a.T) @ np.cov(b.T)).real.trace()


def root_from_samples(a, b):
    """Needs no covariance, and so stays accurate where those are singular."""
    products = (a - a.mean(0)) @ (b - b.mean(0)).T
    return scipy.linalg.svdvals(products).sum() / ((len(a) - 1) * (len(b) - 1)) ** 0.5


@pytest.mark.parametrize("counts", [(300, 200), (10, 200), (20, 7), (2, 2)])
def test_equals_scipys(build, tmp_path, counts):
    a, b = features("a", counts[0], 48), features("b", counts[1], 48)
    distance = float(ours(build, tmp_path, a, b).stdout)
    assert distance == pytest.approx(with_root(a, b, scipys_root), rel=1e-6)
    assert distance == pytest.approx(with_root(a, b, root_from_samples), rel=1e-9)


def test_a_set_is_at_no_distance_from_itself(build, tmp_path):
    a = features("a", 10, 48)
    assert 0 <= float(ours(build, tmp_path, a, a.flip(0)).stdout) < 1e-9


def test_names_what_has_no_distance(build, tmp_path):
    a = features("a", 10, 8)
    for b, message in [
        (a[:1], "two samples or more in each set, not 1"),
        (a[:, :5], "one width, not of 8 and 5"),
        (a / 0, "needs finite features"),
    ]:
        assert message in ours(build, tmp_path, a, b).stderr
