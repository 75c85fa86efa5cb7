"""The C library as it is installed, and the Julia package over it. `cargo test` builds it."""

import os
import shutil
import subprocess
import sys

import pytest
from support import ROOT, blocks, conformance, lacking

import recshard

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the linker's flags are Linux's")

CAPI = ROOT / "capi"
WARNINGS = ["-Wall", "-Wextra", "-pedantic", "-Werror"]


def run(*command, **options):
    if not shutil.which(command[0]):
        lacking(command[0])
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    built = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "debug" / "deps"
    run(ROOT / "scripts" / "install-c", prefix, built)
    yield prefix
    shutil.rmtree(prefix)


@pytest.fixture
def build(prefix, tmp_path):
    def build(source, compiler=("cc", "-std=c99"), static=False):
        search = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib" / "pkgconfig")}
        query = ["--cflags", "--libs", *["--static"] * static]
        flags = run("pkg-config", *query, "recshard", env=search).split()
        if static:
            flags[flags.index("-lrecshard_c")] = "-l:librecshard_c.a"
            flags.append("-Wl,--strip-debug,--gc-sections")
        else:
            flags.append(f"-Wl,-rpath,{prefix / 'lib'}")
        run(*compiler, *WARNINGS, "-pthread", source, *flags, "-o", tmp_path / "program")
        return tmp_path / "program"

    return build


def under_valgrind(*command, **options):
    checks = [
        "--error-exitcode=99",
        "--leak-check=full",
        "--errors-for-leak-kinds=definite,indirect",
    ]
    suppressions = f"--suppressions={ROOT / 'scripts' / 'valgrind.supp'}"
    return run("valgrind", "--quiet", *checks, suppressions, *command, **options)


def test_the_example_runs_clean_under_valgrind(build, out):
    printed = under_valgrind(build(CAPI / "examples" / "train.c"), out)
    assert printed == "100 records, whose labels add up to 450\n"
    assert recshard.open(out)[99]["image"].tolist() == [[0, 0, 0], [0, 0, 99]]


def test_every_function_runs_clean_under_valgrind(build, tmp_path):
    printed = under_valgrind(build(CAPI / "tests" / "interface.c"), ROOT / "testdata", cwd=tmp_path)
    assert printed == recshard.__version__ + "\n"


def test_the_static_library_reads_the_golden_and_damaged_files(build):
    program = build(CAPI / "tests" / "conformance.c", static=True)
    printed = run(program, *(f"./{name}" for name in conformance()), cwd=ROOT / "testdata")
    assert printed.splitlines() == [f"./{line}" for line in conformance().values()]


def test_the_manuals_example_compiles_as_cpp(build, tmp_path):
    (tmp_path / "main.cpp").write_text("".join(blocks("docs/c.md", "c")))
    program = build(tmp_path / "main.cpp", compiler=("c++", "-std=c++11"))
    assert run(program, cwd=tmp_path) == "9 bytes\n"


@pytest.fixture
def julia(prefix, tmp_path):
    settings = {"RECSHARD_LIBRARY": str(prefix / "lib" / "librecshard_c.so")}
    flags = ["--startup-file=no", "--optimize=0", f"--project={CAPI / 'julia'}"]
    return lambda script: run("julia", *flags, script, cwd=tmp_path, env=os.environ | settings)


def test_the_julia_package(julia):
    assert "Fail" not in julia(CAPI / "julia" / "test" / "runtests.jl")


def test_the_julia_manual_writes_what_python_reads(julia, tmp_path):
    (tmp_path / "manual.jl").write_text("".join(blocks("docs/julia.md", "julia")))
    julia(tmp_path / "manual.jl")
    assert recshard.open(tmp_path / "images")[0]["image"].tolist() == [[1, 2, 3], [4, 5, 6]]
