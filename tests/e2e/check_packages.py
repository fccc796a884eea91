"""Each way to install Smelt, from a fresh clone of HEAD, and then used as a new user would.

The clone, this checkout and the toolchain are out of sight meanwhile, in a mount namespace. That
needs `unshare` and user namespaces; the plugin needs the system's CMake and C++ compiler.
"""

import os
import shlex
import shutil
import subprocess
import tarfile

import pytest

from tests.programs import ROOT

SYSTEM_PATH = "/usr/bin:/bin"
MODEL = """
<ir_version: 8, opset_import: ["" : 17]>
g (float[N, 2] x) => (float[N, 2] y) <float[2, 2] w = {1, 2, 3, -4}> {
  same = Identity(x)
  product = MatMul(same, w)
  y = Relu(product)
}"""
JOB = """
smelt optimize model.onnxtxt -o small.onnx --verify
smelt compile small.onnx -o bundle --verify
smelt bench bundle --dim N=3 --seconds 0
python -c '
import smelt
for model in smelt.load("bundle"), smelt.compile("model.onnxtxt", "another").load():
    print("result", model.run({"x": [[1, 1]]})[0].tolist())'
"""
PLUGIN = """
smelt plugin new mine
cd mine
cmake -B build
cmake --build build
smelt plugin check build/plugins/mine.so example.onnxtxt --random 3
"""


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    subprocess.check_call(["git", "clone", "--quiet", ROOT, folder])
    return folder


@pytest.fixture(scope="module")
def packages(clone):
    subprocess.check_call([clone / "dev", "package"])
    return clone / "build/dist"


@pytest.fixture
def pip_install(tmp_path):
    """Into a new environment of the system's Python."""
    subprocess.check_call(
        [shutil.which("python3", path=SYSTEM_PATH), "-m", "venv", tmp_path / "env"]
    )
    return lambda what: subprocess.check_call([tmp_path / "env/bin/pip", "install", "-q", what])


@pytest.fixture
def as_user(clone, tmp_path):
    def run(script, prefix=None):
        home = tmp_path / "home"
        home.mkdir(exist_ok=True)
        (home / "model.onnxtxt").write_text(MODEL)
        environment = {"HOME": home, "PATH": f"{tmp_path}/env/bin:{SYSTEM_PATH}"}
        if prefix:
            environment["PATH"] = f"{prefix}/bin:{environment['PATH']}"
            environment["PYTHONPATH"] = prefix / "python"
        hidden = (clone, ROOT, os.environ["SMELT_CACHE"])
        hide = "".join(f"mount -t tmpfs none {shlex.quote(str(path))}\n" for path in hidden)
        command = ["unshare", "--map-root-user", "--mount", "bash", "-ec", hide + script]
        return subprocess.check_output(command, cwd=home, env=environment, text=True)

    return run


def assert_did_the_job(output):
    assert output.count("result [[4.0, 0.0]]") == 2


def test_the_demo(clone):
    output = subprocess.check_output([clone / "dev", "demo"], text=True)
    assert "Relative L2 error" in output


def test_an_installation(clone, pip_install, as_user, tmp_path):
    prefix = tmp_path / "my prefix"
    subprocess.check_call([clone / "dev", "install", prefix])
    pip_install("numpy")
    assert_did_the_job(as_user(JOB, prefix))


def test_the_archive_and_a_plugin_built_against_it(packages, pip_install, as_user, tmp_path):
    with tarfile.open(next(packages.glob("*.tar.gz"))) as archive:
        archive.extractall(tmp_path / "unpacked", filter="data")
    prefix = next((tmp_path / "unpacked").iterdir())
    pip_install("numpy")
    assert_did_the_job(as_user(JOB, prefix))
    assert "pass mine passes on 4 models" in as_user(PLUGIN, prefix)


def test_the_wheel(packages, pip_install, as_user):
    pip_install(next(packages.glob("*.whl")))
    assert_did_the_job(as_user(JOB))


def test_pip_install_from_git(clone, pip_install, as_user):
    pip_install(f"git+{clone.as_uri()}")
    assert_did_the_job(as_user(JOB))
